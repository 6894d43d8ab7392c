"""The URLLC scheduler that base stations use: the oldest packets first, spread over the band.

Every age of packets that fits whole is sent. Of the next age, the users who need the fewest PRBs go
first, and the first that does not fit sends the whole packets that do. PRBs that no eMBB user holds
are taken before the others.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops import draws, ranking
from jaxran.ops.compiler import batch_last
from jaxran.ops.sums import count, total_by_user
from jaxran.radio import queueing
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    UrllcAllocation,
    UrllcProblem,
    scheduler,
)


@scheduler
def earliest_deadline(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """Send the oldest packets first. It does not look at what PRBs cost, beyond the budget."""
    granted = _grants(problem)
    owner = _holders(_places(key, problem).astype(jnp.int16), granted.astype(jnp.int16))
    owner = jnp.where(problem.usable & (owner < len(granted)), owner, NOBODY)
    bill_w = jnp.minimum(total_by_user(owner, problem.power_w, len(granted)), 1e30)
    paid = _sum_up_to(bill_w, bill_w) <= problem.budget_w * (1 + BUDGET_SLACK) / 2
    return UrllcAllocation(jnp.where(paid[owner], owner, NOBODY))


earliest_deadline.reads_ages = True  # type: ignore[attr-defined]


def _grants(problem: UrllcProblem) -> Array:
    """[users] the PRBs that each user gets."""
    prbs = count(problem.usable)
    fullest = problem.capacity[:, prbs]
    possible = (fullest > 0) | (problem.prbs_needed <= prbs)
    by_age = jnp.where(possible, problem.prbs_by_age, 0)
    crowded = count(by_age.sum(axis=1) > prbs)  # the ages, from 0, that do not fit with the older
    granted = queueing.at_least(by_age, crowded)
    more = (queueing.at_least(by_age, crowded - 1) - granted).astype(jnp.float32)
    ends = _sum_up_to(more, more)
    left = prbs - granted.sum()
    granted += jnp.where(ends <= left, more, 0).astype(granted.dtype)

    cut_short = (ends > left) & (ends - more <= left)
    user = jnp.argmax(cut_short)
    capacity = problem.capacity[user]
    most = granted[user] + prbs - granted.sum()
    trimmed = jnp.maximum(count(capacity < capacity[most]), granted[user])
    return jnp.where(cut_short, trimmed, granted)


_sum_up_to = batch_last(ranking.sum_up_to)


@batch_last
def _holders(place: Array, granted: Array) -> Array:
    """[prbs] the user at each place, when the users take their PRBs one after another."""
    ends = ranking.sum_up_to(jnp.zeros_like(granted, jnp.int8), granted)
    return ranking.count_up_to(ends, place).astype(jnp.int32)


def _places(key: Array, problem: UrllcProblem) -> Array:
    """[prbs] the order in which usable PRBs are handed out: from a random one, in long strides."""
    occupied = problem.usable & problem.occupied
    clear = problem.usable & ~occupied
    # One running sum counts both kinds, in the two halves of a word.
    seen = jnp.cumsum(jnp.int32(clear) + (jnp.int32(occupied) << 16))
    clear_prbs, occupied_prbs = seen[-1] & 0xFFFF, seen[-1] >> 16
    strides = jnp.asarray(_strides(len(clear)))
    start = draws.uniform(key, 1, 1)[0, 0]

    def shuffled(rank: Array, prbs: Array) -> Array:
        size = jnp.maximum(prbs, 1).astype(jnp.float32)
        moved = jnp.float32(rank) * strides[prbs] + jnp.floor(jnp.float32(start) * size)
        return moved - jnp.floor((moved + 0.5) / size) * size

    later = clear_prbs + shuffled(seen >> 16, occupied_prbs)
    return jnp.where(occupied, later, shuffled(seen & 0xFFFF, clear_prbs))


@functools.cache
def _strides(prbs: int) -> tuple[int, ...]:
    """For each count of PRBs, a stride near the golden section that visits every one."""

    def stride(size: int) -> int:
        coprime = np.array(
            [step for step in range(1, size + 2) if math.gcd(step, size) == 1] or [1]
        )
        return int(coprime[np.abs(coprime - 0.618 * size).argmin()])

    return tuple(map(stride, range(prbs + 1)))
