"""Schedulers beside the optimum, on the same problems."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxran import bounds
from jaxran.cell.batch import cell_keys
from jaxran.learn import draw
from jaxran.learn.objectives import embb_outcome, urllc_outcome
from jaxran.run.chunks import (
    Progress,
    as_key,
    chunk_size,
    key_words,
    map_rows,
    no_progress,
    on_devices,
)
from jaxran.scenario import Scenario
from jaxran.schedulers.attention import Slice
from jaxran.settings import as_pytree
from jaxran.slices import pick

MAX_PROBLEMS = 100_000
_AT_ONCE = 64
_TIMED_S = 0.3


class Scores(NamedTuple):
    """What a scheduler, or the bound, achieved on each problem."""

    users: np.ndarray  # [problems] satisfied or served
    second: np.ndarray  # [problems] the second aim: Mbit/s for eMBB, punctures for URLLC
    flagged: np.ndarray  # [problems] a scheduler's violations; for the bound, ran out of time
    decisions_per_s: float


def draw_problems(key: Array, slice: Slice, scenario: Scenario, count: int) -> Any:
    """Problems from random standard configs, stacked on the finest grid. eMBB's have no margin."""

    def one(key_data: Array, scenario: Scenario) -> Any:
        key = as_key(key_data)
        if slice == "embb":
            return draw.embb_problem(key, scenario)[0]
        return draw.urllc_problem(key, scenario)

    many, keys = on_devices(one), key_words(cell_keys(key, 0, count))
    return map_rows(many, keys, scenario, chunk_size(count, _AT_ONCE))


def score_bound(problems: Any, seconds: float, progress: Progress = no_progress) -> Scores:
    """The eMBB upper bound or the URLLC optimum of each problem, with `seconds` for each."""
    rows, began = [], time.perf_counter()
    for index in range(len(jax.tree.leaves(problems)[0])):
        problem = pick(problems, index)
        if hasattr(problem, "gain"):
            embb = bounds.embb_bound(problem, seconds)
            rows.append((embb.satisfied, embb.rate_mbps, not embb.proved))
        else:
            urllc = bounds.urllc_optimum(problem, seconds)
            rows.append((urllc.served_bound, urllc.punctures, not urllc.proved))
        progress(1)
    users, second, flagged = map(np.array, zip(*rows, strict=True))
    return Scores(users, second, flagged, len(rows) / (time.perf_counter() - began))


def score_scheduler(key: Array, scheduler: Any, problems: Any) -> Scores:
    """Judge a scheduler's answers with the referee, and time them in batches on all devices."""

    def judged(row: tuple[Array, Any], scheduler: Any) -> tuple[Array, Array, Array]:
        words, problem = row
        allocation = scheduler(as_key(words), problem)
        if hasattr(problem, "gain"):
            embb = embb_outcome(problem, allocation)
            return embb.satisfied, embb.rate_mbps, embb.violation
        urllc = urllc_outcome(problem, allocation)
        return urllc.served, urllc.punctures, urllc.violation

    many, scheduler = on_devices(judged), jax.device_put(as_pytree(scheduler))
    count, size = len(jax.tree.leaves(problems)[0]), _AT_ONCE * jax.local_device_count()
    rows = (key_words(cell_keys(key, 0, count)), problems)
    users, second, flagged = map_rows(many, rows, scheduler, size)

    batch, calls, began = pick(rows, np.arange(size) % count), 0, time.perf_counter()
    while time.perf_counter() - began < _TIMED_S:
        jax.block_until_ready(many(batch, scheduler))
        calls += 1
    return Scores(users, second, flagged, calls * size / (time.perf_counter() - began))


def compare(scores: Mapping[str, Scores], bound: Scores) -> dict[str, dict[str, Any]]:
    """Each scheduler against the bound. The second aim is compared where the users match it."""

    def figures(own: Scores) -> dict[str, Any]:
        matched = own.users == bound.users
        return {
            "users": own.users.mean(),
            "users_of_bound": _ratio(own.users.sum(), bound.users.sum()),
            "second": own.second.mean(),
            "second_of_bound": _ratio(own.second[matched].sum(), bound.second[matched].sum()),
            "matched_share": matched.mean(),
            "flagged": int(own.flagged.sum()),
            "decisions_per_s": own.decisions_per_s,
        }

    return {name: figures(own) for name, own in {**scores, "bound": bound}.items()}


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
