"""The URLLC scheduler that base stations use: the oldest packets first, spread over the band.

Every age of packets that fits whole is sent. Of the next age, the users who need the fewest PRBs go
first, and the first that does not fit sends the whole packets that do. PRBs that no eMBB user holds
are taken before the others, as far as the link lets a grant choose its PRBs.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import draws, ranking
from jaxran.ops.cells import shared, widened, width
from jaxran.ops.compiler import kernel, rarely
from jaxran.ops.search import look_up
from jaxran.ops.sums import add_up, as_bits, count, counted_up_to, of_owner, row_of, total_by_user
from jaxran.radio.phy import Sizing
from jaxran.schedulers.calling import FRUGAL, for_many_cells
from jaxran.schedulers.problems import BUDGET_SLACK, NOBODY, UrllcAllocation, UrllcProblem
from jaxran.schedulers.runs import ends_of, holders, in_runs


@for_many_cells
def earliest_deadline(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """Send the oldest packets first. It does not look at what PRBs cost, beyond the budget.

    Args:
        key: It fixes how grants are spread over the band.
        problem: Its `waiting`, [ages, users], counts the packets by age.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody.

    Example:
        owner = earliest_deadline(key, problem).owner
    """
    usable, occupied = as_bits(problem.usable)[:, None], as_bits(problem.occupied)[:, None]
    words = usable & (
        occupied ^ shared([2**32 - 1, 0], np.uint32)
    )  # the clear PRBs, and the others
    sizes = add_up(lax.population_count(words)).astype(jnp.int32)
    granted = _grants(problem, sizes[0] + sizes[1])
    if is_even := problem.power_w.shape[1] == 1:
        granted = _paid(granted, granted * problem.power_w[:, 0], problem)
    if problem.runs is None:
        walks = _walks(key, sizes, len(problem.usable))
        owner = _holders(problem.usable, problem.occupied, words, walks, ends_of(granted))
    else:
        owner = in_runs(granted, problem.usable, problem.runs)
    if is_even:
        return UrllcAllocation(owner)
    paid = _paid(
        granted, jnp.minimum(total_by_user(owner, problem.power_w, len(granted)), 1e30), problem
    )
    return UrllcAllocation(jnp.where(of_owner(paid[:, None], owner) > 0, owner, NOBODY))


earliest_deadline.reads_ages = True  # type: ignore[attr-defined]
earliest_deadline.grants_runs = True  # type: ignore[attr-defined]
earliest_deadline.does_without = FRUGAL  # type: ignore[attr-defined]


def _grants(problem: UrllcProblem, prbs: Array) -> Array:
    """[users] the PRBs that each user gets."""
    sizing, needed = problem.sizing or Sizing.of(problem.capacity), problem.prbs_needed

    def when_crowded() -> Array:
        possible = (sizing.packets_on(jnp.broadcast_to(prbs, needed.shape)) > 0) | (needed <= prbs)
        by_age = (
            problem.prbs_by_age if problem.sizing is None else sizing.prbs_needed(problem.waiting)
        )
        by_age = jnp.where(possible, by_age, 0)
        crowded = count(add_up(by_age, 1) > prbs, 0)  # the ages that do not fit with the older
        granted = row_of(by_age, crowded)
        more = row_of(by_age, jnp.maximum(crowded - 1, 0)) - granted
        room = prbs - add_up(granted) - ranking.sum_up_to(more, more) + more  # when its turn comes
        part = sizing.prbs_needed(sizing.packets_on(granted + room))
        return jnp.where(
            room >= more, granted + more, jnp.where(room < 0, granted, jnp.maximum(part, granted))
        )

    return rarely(
        add_up(needed) > prbs, when_crowded, lambda: widened(needed, width((problem, prbs)))
    )


def _paid(granted: Array, bill_w: Array, problem: UrllcProblem) -> Array:
    """The grants of the cheapest users, as far as the budget goes."""
    budget_w = problem.budget_w * (1 + BUDGET_SLACK) / 2

    def within() -> Array:
        return jnp.where(ranking.sum_up_to(bill_w, bill_w) <= budget_w, granted, 0)

    return rarely(add_up(bill_w) > budget_w, within, lambda: granted)


def _walks(key: Array, sizes: Array, prbs: int) -> Array:
    """[3, 2] for each kind of PRB: how many there are, a long stride, and a random start."""
    counts, start = sizes.astype(jnp.float32), draws.uniform(key, 1, 1)[0, 0].astype(jnp.float32)
    strides = look_up(np.array(_strides(prbs), np.float32), sizes)
    return jnp.stack(
        jnp.broadcast_arrays(counts, strides, jnp.floor(start * jnp.maximum(counts, 1)))
    )


@kernel
def _holders(usable: Array, occupied: Array, words: Array, walks: Array, ends: Array) -> Array:
    """[prbs] each PRB's user. The clear PRBs come first, and then the others."""
    size, stride, start = (jnp.where(occupied, x[1], x[0]) for x in jnp.unstack(walks))
    rank = counted_up_to(jnp.where(occupied, words[:, 1:], words[:, :1]), size)
    moved, size = rank.astype(jnp.float32) * stride + start, jnp.maximum(size, 1)
    place = moved - jnp.floor((moved + 0.5) / size) * size + jnp.where(occupied, walks[0, 0], 0)
    return holders(ends, jnp.int32(place), usable)


@functools.cache
def _strides(prbs: int) -> tuple[int, ...]:
    """For each count of PRBs, a stride near the golden section that visits every one."""

    def stride(size: int) -> int:
        coprime = np.array(
            [step for step in range(1, size + 2) if math.gcd(step, size) == 1] or [1]
        )
        return int(coprime[np.abs(coprime - 0.618 * size).argmin()])

    return tuple(map(stride, range(prbs + 1)))
