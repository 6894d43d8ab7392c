"""Handing out PRBs by merit, to users whose queues may run dry. Arrays end in an axis of cells."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.cells import widened, width
from jaxran.ops.sums import best_row, count, greatest, held_by, of_owner
from jaxran.schedulers.problems import NOBODY, EmbbAllocation, EmbbProblem


def even_power_w(problem: EmbbProblem) -> Array:
    """The power on each usable PRB when the budget is spread evenly."""
    return problem.budget_w / jnp.maximum(count(problem.usable, 0), 1)


def even_rates_mbps(problem: EmbbProblem) -> Array:
    """[users, prbs] what each PRB carries at that power."""
    return jnp.log(1 + problem.gain * even_power_w(problem)) * (problem.prb_mhz / math.log(2))


def by_merit(problem: EmbbProblem, merit: Array) -> Array:
    """[prbs] each PRB's user of most merit, among those who still have bits to send.

    With queues the PRBs are handed out one at a time, until each user's backlog is covered.
    """
    if problem.backlog_bits is None:
        return best_row(merit)

    def give(left: Array, prb: tuple[Array, Array]) -> tuple[Array, Array]:
        merit, bits = prb
        merit = jnp.where(left > 0, merit, 0)
        owner = jnp.where(greatest(merit) > 0, best_row(merit), NOBODY)
        return left - jnp.where(held_by(owner, len(left)), bits, 0), owner

    bits = even_rates_mbps(problem) * (1000 * problem.duration_ms)
    merit = jnp.where(problem.usable & (problem.gain > 0), jnp.maximum(merit, 1e-30), 0)
    by_prb = lax.stop_gradient((jnp.swapaxes(merit, 0, 1), jnp.swapaxes(bits, 0, 1)))
    left = widened(lax.stop_gradient(problem.backlog_bits), width(merit))
    return lax.scan(give, left, by_prb)[1]


def within_backlog(problem: EmbbProblem, owner: Array, merit: Array) -> Array:
    """[prbs] these owners, but where one has no need of a PRB, the next user by merit."""
    if problem.backlog_bits is None:
        return owner
    share = merit / (merit + greatest(merit) + 1e-30)
    return by_merit(problem, share + held_by(owner, len(merit)))


def at_even_power(problem: EmbbProblem, owner: Array) -> EmbbAllocation:
    """The allocation of the PRBs on which their owners are in range."""
    sent = problem.usable & (of_owner(problem.gain, owner) > 0)
    return EmbbAllocation(jnp.where(sent, owner, NOBODY), jnp.where(sent, even_power_w(problem), 0))
