"""Asking the URLLC scheduler for one mini-slot's allocation. Arrays end in an axis of cells.

When packets wait, the oldest go first across all users. A scheduler that reads `problem.waiting`
sees to that itself, says so with `reads_ages = True`, and is asked once. So is one with a state.
Any other is asked in rounds: for the older packets, then for younger ones on what is left. With
slices, all this happens for each slice in turn.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.cell import placing
from jaxran.cell.referee import UrllcVerdict, judge_urllc
from jaxran.ops import draws
from jaxran.ops.cells import shared, width
from jaxran.ops.sums import add_up, count, row_of
from jaxran.radio.model import hook
from jaxran.schedulers.calling import ask
from jaxran.schedulers.problems import NOBODY, UrllcProblem

Needed = Callable[[Array], Array]


def allocate(
    key: Array, scheduler: Any, state: Any, problem: UrllcProblem, needed: Needed
) -> tuple[Any, UrllcVerdict]:
    """The scheduler's new state, and its allocation as the referee let it stand."""
    ages, users, _ = problem.waiting.shape
    if ages == 1 or hook(scheduler, "reads_ages") or hook(scheduler, "init"):
        state, allocation = ask(scheduler, key, problem, state, users)
        return state, _signalled(judge_urllc(problem, allocation), problem, scheduler)

    def add_round(sent: UrllcVerdict, inputs: tuple[Array, Array]) -> tuple[UrllcVerdict, None]:
        key, packets = inputs
        rest = _for_packets(_after(problem, sent), sent.prbs_held, packets, needed)
        return sent.joined(judge_urllc(rest, ask(scheduler, key, rest, (), users)[1])), None

    rounds = _rounds(problem)
    keys = draws.slot_keys(key, jnp.int32(0), len(rounds))
    sent, _ = lax.scan(add_round, _nothing(problem, width(key)), (keys, rounds))
    return state, _signalled(sent, problem, None)


def allocate_by_slice(
    key: Array,
    scheduler: Any,
    state: Any,
    problem: UrllcProblem,
    needed: Needed,
    slices: np.ndarray,
    allowed: Array,
) -> tuple[Any, UrllcVerdict]:
    """`allocate` for each slice of the [users], on the [slices, prbs] that it is allowed."""

    def add_slice(carry: Any, inputs: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (state, sent), (key, is_member, own) = carry, inputs
        rest, fields = _after(problem, sent), ("prbs_needed", "packets", "waiting", "prbs_by_age")
        rest = rest._replace(**{name: getattr(rest, name) * is_member for name in fields})
        usable = rest.usable & own
        rest = rest._replace(usable=usable, runs=placing.within(problem.runs, usable))
        state, more = allocate(key, scheduler, state, rest, needed)
        return (state, sent.joined(more)), None

    present = np.unique(slices)
    keys = draws.slot_keys(key, jnp.int32(1), len(present))
    turns = keys, shared(slices == present[:, None]), allowed[present]
    return lax.scan(add_slice, (state, _nothing(problem, width(key))), turns)[0]


def slack_after(problem: UrllcProblem, owner: Array) -> Array | None:
    """`UrllcProblem.slack_after`, or None for a scheduler that does without."""
    if problem.slack_mbps is None:
        return None
    return problem.slack_mbps - add_up(jnp.where(owner >= 0, problem.puncture_mbps, 0), 2)


def _signalled(sent: UrllcVerdict, problem: UrllcProblem, scheduler: Any) -> UrllcVerdict:
    is_known = problem.runs is None or hook(scheduler, "grants_runs")
    return sent if is_known else placing.enforced(sent, problem)


def _nothing(problem: UrllcProblem, cells: int) -> UrllcVerdict:
    return UrllcVerdict(
        owner=jnp.full((len(problem.usable), cells), NOBODY, jnp.int32),
        prbs_held=jnp.zeros((len(problem.packets), cells), jnp.int32),
        power_w=jnp.zeros(cells, problem.budget_w.dtype),
        violation=jnp.zeros(cells, bool),
    )


def _rounds(problem: UrllcProblem) -> Array:
    """[rounds, users] three passes, oldest packets first. The second ends where the band does."""
    waiting = problem.waiting
    if len(waiting) == 2:
        return waiting[::-1]
    prbs = count(problem.usable, 0)
    crowded = add_up(jnp.minimum(problem.prbs_by_age, prbs + 1), 1) > prbs
    fitting = jnp.maximum(count(crowded, 0), 1)
    return jnp.stack([row_of(waiting, fitting), row_of(waiting, fitting - 1), waiting[0]])


def _after(problem: UrllcProblem, sent: UrllcVerdict) -> UrllcProblem:
    """The problem on what an allocation leaves."""
    return problem._replace(
        runs=None,
        budget_w=jnp.maximum(problem.budget_w - sent.power_w, 0),
        usable=problem.usable & (sent.owner == NOBODY),
        slack_mbps=slack_after(problem, sent.owner),
    )


def _for_packets(
    problem: UrllcProblem, held: Array, packets: Array, needed: Needed
) -> UrllcProblem:
    """The problem of sending `packets` in all. A user's new PRBs join the `held` ones."""
    joined = held[:, None] + shared(range(problem.capacity.shape[1]))
    capacity = jnp.take_along_axis(problem.capacity, joined, axis=1, mode="clip")
    done = capacity[:, 0]
    left = jnp.maximum(packets - done, 0)
    return problem._replace(
        prbs_needed=jnp.maximum(needed(packets) - held, 0),
        packets=left,
        sizing=None,
        capacity=capacity - done[:, None],
        waiting=jnp.clip(problem.waiting - done, 0, left),
        prbs_by_age=jnp.maximum(needed(jnp.minimum(problem.waiting, packets)) - held, 0),
    )
