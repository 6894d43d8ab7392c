"""Handing out PRBs by merit, to users whose queues may run dry. Arrays end in an axis of cells."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.cells import cells_last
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

    With queues the PRBs are handed out one at a time, until each user's backlog is covered. In the
    uplink, a PRB that spreads a user's power has the merit of what it adds.
    """
    if problem.is_open():
        return best_row(merit)
    problem, merit = lax.stop_gradient((problem, merit))

    def give(given: tuple[Array, Any], prb: tuple[Array, ...]) -> tuple[Any, Array]:
        (left, held), (merit, bits, snr) = given, prb
        if held is not None:
            added = _added_share(problem, snr, held)
            merit, bits = merit * added, bits * added
        merit = jnp.where(left > 0, merit, 0)
        owner = jnp.where(greatest(merit) > 0, best_row(merit), NOBODY)
        holds = held_by(owner, len(left))
        return (left - jnp.where(holds, bits, 0), None if held is None else held + holds), owner

    bits = even_rates_mbps(problem) * (1000 * problem.duration_ms)
    merit = jnp.where(problem.usable & (problem.gain > 0), jnp.maximum(merit, 1e-30), 0)
    by_prb = (jnp.swapaxes(x, 0, 1) for x in (merit, bits, problem.gain * even_power_w(problem)))
    left = jnp.inf if problem.backlog_bits is None else problem.backlog_bits
    left = jnp.broadcast_to(left, merit[:, 0].shape).astype(bits.dtype)
    held = None if problem.full_power_prbs is None else jnp.zeros_like(left)
    return lax.scan(give, (left, held), tuple(by_prb))[1]


def weighted(problem: EmbbProblem, weights: Array) -> EmbbAllocation:
    """Each PRB at even power to the user with the most [users] weight times rate on it."""
    return at_even_power(problem, by_merit(problem, even_rates_mbps(problem) * weights[:, None]))


@cells_last
def by_weights(problem: EmbbProblem, weights: Array) -> EmbbAllocation:
    """Give each PRB, at even power, to the user with the most weight times rate on it.

    A user whose queue is covered gets no more.

    Args:
        problem: As a scheduler gets it. Call `complete()` on one that you built.
        weights: [users] none of them negative. Only their ratios matter.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        def fair(key, problem):
            return by_weights(problem, 1 / (problem.mean_rate_mbps + 1e-6))
    """
    return weighted(problem, weights)


def _added_share(problem: EmbbProblem, snr: Array, held: Array) -> Array:
    """[users] what one more PRB adds to a user's rate, over what it carries at full power."""

    def nats(prbs: Array) -> Array:
        spread = jnp.minimum(problem.full_power_prbs / jnp.maximum(prbs, 1), 1)
        return prbs * jnp.log1p(snr * spread)

    share = (nats(held + 1) - nats(held)) / jnp.maximum(jnp.log1p(snr), 1e-9)
    is_useful = True if problem.most_prbs is None else held < problem.most_prbs
    return jnp.where(is_useful, jnp.where(held + 1 <= problem.full_power_prbs, 1, share), 0)


def within_backlog(problem: EmbbProblem, owner: Array, merit: Array) -> Array:
    """[prbs] these owners, but where one has no need of a PRB, the next user by merit."""
    if problem.is_open():
        return owner
    share = merit / (merit + greatest(merit) + 1e-30)
    return by_merit(problem, share + held_by(owner, len(merit)))


def at_even_power(problem: EmbbProblem, owner: Array) -> EmbbAllocation:
    """The allocation of the PRBs on which their owners are in range."""
    sent = problem.usable & (of_owner(problem.gain, owner) > 0)
    return EmbbAllocation(jnp.where(sent, owner, NOBODY), jnp.where(sent, even_power_w(problem), 0))
