"""Asking the URLLC scheduler for one mini-slot's allocation.

When packets wait, the oldest go first across all users. A scheduler that reads `problem.waiting`
sees to that itself, says so with `reads_ages = True`, and is asked once. So is one with a state.
Any other is asked in rounds: for the older packets, then for younger ones on what is left.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell.referee import UrllcVerdict, judge_urllc
from jaxran.ops import draws
from jaxran.ops.search import look_up
from jaxran.ops.sums import count
from jaxran.radio import queueing
from jaxran.radio.model import hook
from jaxran.schedulers.problems import NOBODY, UrllcProblem, call


def allocate(
    key: Array, scheduler: Any, state: Any, problem: UrllcProblem, needed: Callable[[Array], Array]
) -> tuple[Any, UrllcVerdict]:
    """The scheduler's new state, and its allocation as the referee let it stand."""
    ages, users = problem.waiting.shape
    if ages == 1 or not users or hook(scheduler, "reads_ages") or hook(scheduler, "init"):
        state, allocation = call(scheduler, key, problem, state)
        return state, judge_urllc(problem, allocation)

    def add_round(sent: UrllcVerdict, inputs: tuple[Array, Array]) -> tuple[UrllcVerdict, None]:
        key, packets = inputs
        rest = _what_is_left(problem, sent, packets, needed)
        return sent.joined(judge_urllc(rest, call(scheduler, key, rest, state)[1])), None

    nothing = UrllcVerdict(
        owner=jnp.full(problem.usable.shape, NOBODY, jnp.int32),
        prbs_held=jnp.zeros_like(problem.packets),
        power_w=jnp.zeros_like(problem.budget_w),
        violation=jnp.bool_(False),
    )
    rounds = _rounds(problem)
    keys = draws.slot_keys(key, jnp.int32(0), len(rounds))
    return state, lax.scan(add_round, nothing, (keys, rounds))[0]


def packets_on(capacity: Array, prbs: Array) -> Array:
    """[users] the packets that each user's `prbs` PRBs carry."""
    users, width = capacity.shape
    return look_up(capacity.ravel(), width * jnp.arange(users) + jnp.clip(prbs, 0, width - 1))


def _rounds(problem: UrllcProblem) -> Array:
    """[rounds, users] the ages that all fit, then the one that fits in part, then all."""
    waiting = problem.waiting
    if len(waiting) == 2:
        return waiting[::-1]
    prbs = count(problem.usable)
    crowded = jnp.minimum(problem.prbs_by_age, prbs).sum(axis=1) > prbs
    crowded |= jnp.any(problem.prbs_by_age > prbs, axis=1)
    fitting = jnp.maximum(count(crowded), 1)
    return jnp.stack([queueing.at_least(waiting, age) for age in (fitting, fitting - 1, 0)])


def _what_is_left(
    problem: UrllcProblem, sent: UrllcVerdict, packets: Array, needed: Callable[[Array], Array]
) -> UrllcProblem:
    """The problem of sending `packets` in all. A user's new PRBs join those that it holds."""
    held = sent.prbs_held[:, None]
    joined = held + jnp.arange(problem.capacity.shape[1])
    capacity = jnp.take_along_axis(problem.capacity, joined, axis=1, mode="clip")
    done = capacity[:, 0]
    left = jnp.maximum(packets - done, 0)
    capacity -= done[:, None]
    least = jnp.where(left[:, None] > 0, capacity, capacity.max(axis=0)).min(axis=0)
    return problem._replace(
        prbs_needed=jnp.maximum(needed(packets) - sent.prbs_held, 0),
        packets=left,
        capacity=capacity,
        packets_carried=least,
        waiting=jnp.clip(problem.waiting - done, 0, left),
        prbs_by_age=jnp.maximum(needed(jnp.minimum(problem.waiting, packets)) - sent.prbs_held, 0),
        budget_w=jnp.maximum(problem.budget_w - sent.power_w, 0),
        usable=problem.usable & (sent.owner == NOBODY),
        slack_mbps=problem.slack_after(sent.owner),
    )
