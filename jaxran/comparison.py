"""Any schedulers or policies on the same cells, with paired intervals of their differences."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from jax.tree_util import Partial

from jaxran import checks
from jaxran.cell import flow_summary, series
from jaxran.cell.batch import MAX_CELLS, Batch, cell_keys, cells_per_sample, samples_for
from jaxran.cell.lanes import structure_of
from jaxran.cell.metrics import Metrics
from jaxran.errors import unknown
from jaxran.ric.arguments import Preset, unpacked
from jaxran.ric.controller import Controller
from jaxran.ric.env import SlicingEnv
from jaxran.ric.episodes import FIXED, EpisodeRunner, Policy, PolicyInput, following
from jaxran.scenario import Scenario
from jaxran.scheduling.env import SchedulingEnv
from jaxran.settings import as_pytree
from jaxran.slices import SliceConfig
from jaxran.sweep import paired

MAX_STEPS = 10**9  # cells x the slots or the intervals whose rewards are kept


class Measure(NamedTuple):
    """One metric in each cell."""

    values: np.ndarray
    whole: np.ndarray | None = None  # what each is a share of, if it is one


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `compare` found."""

    table: pd.DataFrame  # by metric and policy: mean, difference, and its low and high limits
    cells: pd.DataFrame  # each metric by policy and cell
    baseline: str

    def __repr__(self) -> str:
        title = f"Means, and differences from {self.baseline} with paired 95 % intervals"
        return f"{title}\n{self.table.to_string(float_format='{:.4g}'.format, na_rep='')}"

    def plot(self, path: str | PathLike[str], metrics: Any = None) -> None:
        """Draw the differences as a PNG: in these metrics, or else in those of the whole cell."""
        from jaxran.report.policy_plots import plot_paired

        known = self.table.index.unique("metric")
        names = (
            [x for x in known if "." not in x] if metrics is None else np.ravel(metrics).tolist()
        )
        for name in set(names) - set(known):
            raise unknown("metric", name, known)
        rows = {name: self.table.loc[name].drop(self.baseline) for name in names}
        limits = {name: rows[name][["difference", "low", "high"]].to_numpy() for name in names}
        plot_paired(Path(path), limits, list(rows[names[0]].index), self.baseline)


def compare(
    key: Array,
    where: Scenario | Preset | SchedulingEnv | SlicingEnv,
    policies: Mapping[str, Any],
    *,
    cells: int = 64,
    slots: int | None = None,
    config: SliceConfig | None = None,
    baseline: str | None = None,
) -> Comparison:
    """Play each policy with the same users, fading and packets. Call it from the host.

    Args:
        key: It fixes the cells.
        where: A scenario, a preset, or an environment, whose reward is then compared too.
        policies: By name. In a `SlicingEnv` each is a `Controller`, an action to repeat, or a
            function `(key, observation) -> action`. Elsewhere it is a scheduler of the lane (by
            default the first), its name, or a dictionary of those by lane. `env.scheduler` makes
            one of a policy.
        cells: How many. Coupled cells round up to whole networks, and intervals are across those.
        slots: The slots of 1 ms in each run or interval, after a warm-up. By default they are the
            environment's, or 1000.
        config: For a scenario or a preset. By default the preset's, or else `SliceConfig()`.
        baseline: The policy that the others are measured from; by default the first.

    Returns:
        A result that prints as a table. Its `table` has a row for each metric and policy, with the
        `mean`, its `difference` from the baseline's, and that difference's 95 % limits `low` and
        `high`. Its `cells` has a row for each policy and cell, and `plot(path)` draws the
        differences. Throughputs are in Mbit/s, and `users_satisfied` and `loss` are shares.

    Example:
        result = compare(key, jaxran.preset("xr"), {"fair": "nr_fair", "mine": my_scheduler})
        print(result)
        result.plot("comparison.png")
    """
    is_named = isinstance(policies, Mapping) and all(isinstance(name, str) for name in policies)
    checks.require(
        is_named and len(policies) > 1, "policies must map two names or more to policies"
    )
    if (baseline := baseline or next(iter(policies))) not in policies:
        raise unknown("baseline", baseline, policies)
    changes = {k: v for k, v in {"slots": slots, "config": config}.items() if v is not None}
    if isinstance(where, SlicingEnv):
        checks.require(config is None, "config has no effect in a SlicingEnv, whose actions set it")
    is_env = isinstance(where, SlicingEnv | SchedulingEnv)
    env: Any = where.but(**changes) if is_env else SchedulingEnv(where, **changes)  # type: ignore[union-attr, arg-type]
    scenario, steps = env.default_params.scenario, env.default_params.max_steps_in_episode
    cells = checks.size(
        "cells", cells, 1, min(MAX_CELLS, MAX_STEPS // steps if is_env else MAX_CELLS)
    )
    keys = cell_keys(key, 0, samples_for(cells, scenario))
    if isinstance(env, SlicingEnv):
        runner = EpisodeRunner(env, len(keys))
        found = {name: _controlled(runner, keys, each) for name, each in policies.items()}
    else:
        found = {name: _scheduled(env, keys, each, is_env) for name, each in policies.items()}
    by_cell = {k: pd.DataFrame({m: x.values for m, x in own.items()}) for k, own in found.items()}
    return Comparison(
        _table(found, baseline, cells_per_sample(scenario)),
        pd.concat(by_cell, names=["policy", "cell"]),
        baseline,
    )


def _table(found: dict[str, dict[str, Measure]], baseline: str, together: int) -> pd.DataFrame:
    names, tables = list(found), {}
    first = np.full(len(names), names.index(baseline))
    for metric, (_, whole) in found[baseline].items():
        values = np.array([found[name][metric].values for name in names], float)
        weights = (
            np.array([found[x][metric].whole for x in names], float)
            if whole is not None
            else 1 + 0 * values
        )
        mean = np.sum(values * weights, axis=1) / np.maximum(weights.sum(axis=1), 1e-300)
        cells = paired.Cells(values, weights, np.full(len(names), together))
        half, apart = paired.half_width(cells, first, whole is not None), mean - mean[first]
        columns = {"mean": mean, "difference": apart, "low": apart - half, "high": apart + half}
        tables[metric] = pd.DataFrame(columns, names)
    return pd.concat(tables, names=["metric", "policy"])


def _scheduled(env: SchedulingEnv, keys: Array, entry: Any, rewarded: bool) -> dict[str, Measure]:
    params, by_lane = (
        env.default_params,
        entry if isinstance(entry, Mapping) else {env.lane.name: entry},
    )
    schedulers = params.schedulers | unpacked(params.scenario, None, by_lane)[2]
    drawn = jax.vmap(env.distribution.sample, (0, None))(keys, params.scenario)
    batch = Batch(keys, params.scenario, params.config, **schedulers, vary=jax.device_get(drawn))
    if not rewarded:
        return measures(batch.simulate(env.slots, warm_up=True), params.scenario)
    metrics, rewards = batch.record(env.slots, series.Each(env.reward))
    return {"reward": Measure(rewards.mean(axis=1, dtype=float))} | measures(
        metrics, params.scenario
    )


def measures(metrics: Metrics, scenario: Scenario) -> dict[str, Measure]:
    """What `compare` measures in each cell: of the whole cell, and then of each flow."""
    values, flows, found = flow_summary.per_cell(metrics, scenario), scenario.all_flows(), {}
    names = [name for name in flows if structure_of(scenario).lane_of(name)]

    def total(metric: str, names: list[str]) -> Any:
        return sum(values[flow_summary.full_name(name, metric)] for name in names)

    for prefix, own in {"": names, **{f"flows.{name}.": [name] for name in names}}.items():
        found[f"{prefix}users_satisfied"] = _share(total("satisfied", own), total("present", own))
        found[f"{prefix}throughput_mbps"] = Measure(total("throughput_mbps", own))
        if any(flows[name].has_packets for name in own):
            lost = total("lost", own) + total("undrawn", own)
            found[f"{prefix}loss"] = _share(lost, total("arrived", own))
    return found


def _controlled(runner: EpisodeRunner, keys: Array, entry: Any) -> dict[str, Measure]:
    env, choice = runner.env, 0
    if isinstance(entry, Controller):
        policy = following(entry.for_env(env))
    elif callable(entry):
        act = _of_each_cell if env.cell_axes else _of_one_cell
        policy = Policy(Partial(act, as_pytree(entry)))
    elif env.bounds is None:
        env.check_action(entry)
        policy, choice = FIXED, entry
    else:
        policy = Policy(Partial(_repeated, np.broadcast_to(entry, env.bounds.shape)))
    params = env.default_params
    record = runner.play(policy, params, keys, choice, params.max_steps_in_episode)
    means = ["reward", "embb_throughput_mbps", "embb_ssr", "urllc_ssr"]
    means += [name for name in record if name.endswith(".throughput_mbps")]
    arrived = record["urllc_arrived"].astype(float)
    loss = _share(np.sum(record["urllc_loss"] * arrived, axis=1), arrived.sum(axis=1))
    return {name: Measure(record[name].mean(axis=1, dtype=float)) for name in means} | {
        "loss": loss
    }


def _of_one_cell(act: Any, memory: Any, seen: PolicyInput) -> tuple[Any, Array]:
    return memory, act(jax.random.fold_in(seen.key, 2), seen.observation)  # the step splits its key


def _of_each_cell(act: Any, memory: Any, seen: PolicyInput) -> tuple[Any, Array]:
    keys = jax.random.split(jax.random.fold_in(seen.key, 2), len(seen.choice))
    return memory, jax.vmap(act)(keys, seen.observation)


def _repeated(action: Array, memory: Any, seen: PolicyInput) -> tuple[Any, Array]:
    return memory, action


def _share(part: np.ndarray, whole: np.ndarray) -> Measure:
    whole = np.maximum(whole, part)  # a packet that came in the warm-up can be lost after it
    return Measure(part / np.maximum(whole, 1), whole)
