"""Proportional fairness as base stations run it: at even power, in one pass."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.sums import of_owner, total
from jaxran.schedulers.power import even_power_w
from jaxran.schedulers.problems import (
    MEAN_RATE_SLOTS,
    NOBODY,
    EmbbAllocation,
    EmbbProblem,
    scheduler,
)

_HEADROOM = 1.1  # over the minimum rate, for the swings of the moving average
_URGENT = 1e6  # lifts any user who is owed rate above all who are not


@scheduler
def nr_fair(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Give each PRB to the user with the best rate on it over its mean rate."""
    merit = _rates_mbps(problem) / jnp.maximum(problem.mean_rate_mbps, 1e-6)[:, None]
    return _at_even_power(problem, jnp.argmax(merit, axis=0))


@scheduler
def nr_guarantee(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """`nr_fair`, after each admitted user has had what holds its mean rate at its minimum.

    Users are admitted by the share of the band that their minimum takes, smallest first, while the
    band lasts. Those left out get what `nr_fair` gives them of the rest.
    """
    rate_mbps = (1 - problem.margin) * _rates_mbps(problem)
    wanted_mbps = _HEADROOM * problem.min_rate_mbps
    whole_mbps = jnp.maximum(total(problem.usable, rate_mbps), 1e-6)
    share = wanted_mbps / whole_mbps
    user = jnp.arange(len(share))
    before = (share < share[:, None]) | (share == share[:, None]) & (user <= user[:, None])
    admitted = total(before, share) <= 1
    behind_mbps = (wanted_mbps - problem.mean_rate_mbps) * jnp.minimum(
        problem.slot, MEAN_RATE_SLOTS
    )
    fair = rate_mbps / jnp.maximum(problem.mean_rate_mbps, 1e-6)[:, None]
    fair /= jnp.maximum(fair.max(), 1e-20)
    relative = rate_mbps / whole_mbps[:, None]

    def give(owed_mbps: Array, prb: tuple[Array, ...]) -> tuple[Array, Array]:
        rate_mbps, fair, relative = prb
        owner = jnp.argmax(jnp.where(owed_mbps > 0, _URGENT * relative, fair))
        return owed_mbps - jnp.where(user == owner, rate_mbps, 0), owner

    owed_mbps = jnp.where(admitted & (wanted_mbps > 0), wanted_mbps + behind_mbps, 0)
    by_prb = (jnp.where(problem.usable, rate_mbps, 0).T, fair.T, relative.T)
    return _at_even_power(problem, lax.scan(give, owed_mbps, by_prb)[1])


def _rates_mbps(problem: EmbbProblem) -> Array:
    return jnp.log(1 + problem.gain * even_power_w(problem)) * (problem.prb_mhz / math.log(2))


def _at_even_power(problem: EmbbProblem, owner: Array) -> EmbbAllocation:
    sent = problem.usable & (of_owner(problem.gain, owner) > 0)
    return EmbbAllocation(
        owner=jnp.where(sent, owner, NOBODY).astype(jnp.int32),
        power_w=jnp.where(sent, even_power_w(problem), 0),
    )
