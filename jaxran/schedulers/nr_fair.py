"""Proportional fairness as base stations run it, at even power, and two rules that build on it."""

import jax.numpy as jnp
from jax import Array, lax

from jaxran.flows import USUAL_PRIORITY
from jaxran.ops import ranking
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import add_up, best_row, greatest, held_by, of_owner, running_sum
from jaxran.schedulers.backlog import at_even_power, even_rates_mbps, weighted, within_backlog
from jaxran.schedulers.calling import for_many_cells
from jaxran.schedulers.problems import MEAN_RATE_SLOTS, NOBODY, EmbbAllocation, EmbbProblem

_HEADROOM = 1.1  # over the minimum rate, for the swings of the moving average
_MOST_BOOST = 2.0  # of `mlwdf`, before its fourth power: a user that cannot be helped takes little


@for_many_cells
def nr_fair(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Give each PRB to the user with the best rate on it over its mean rate.

    Args:
        key: It is not used.
        problem: Its `mean_rate_mbps`, [users], gives the mean rates.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = nr_fair(key, problem)
    """
    return weighted(problem, _weights(problem))


@for_many_cells
def mlwdf(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Modified largest weighted delay first (Andrews et al., 2001), for flows with deadlines.

    `nr_fair`'s merit is multiplied by (1 - ln(loss target) x oldest wait / deadline) and by
    90 / priority. A user whose mean rate is under its minimum is raised too, at most 16 times.

    Args:
        key: It is not used.
        problem: Its `oldest_ms`, `deadline_ms`, `loss_target` and `priority` are [users].

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = mlwdf(key, problem)
    """
    return weighted(problem, mlwdf_weights(problem))


def mlwdf_weights(problem: EmbbProblem) -> Array:
    """[users] what `mlwdf` multiplies their rates by."""
    weight = _weights(problem)
    short = jnp.clip(_HEADROOM * problem.min_rate_mbps * weight, 1, _MOST_BOOST)
    weight *= short**4 * USUAL_PRIORITY / problem.priority
    if problem.backlog_bits is not None:
        waited = (problem.oldest_ms + problem.duration_ms) / problem.deadline_ms
        weight *= 1 - jnp.log(problem.loss_target) * waited
    return weight


@for_many_cells
def nr_guarantee(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """`nr_fair`, after each admitted user has had what holds its mean rate at its minimum.

    Users are admitted by the share of the band that their minimum takes, smallest first, while the
    band lasts. Each PRB goes to the one for whom it is best, of those who are owed rate. What a
    user wins beyond its due goes to those still owed, and else by `nr_fair`'s rule.

    Args:
        key: It is not used.
        problem: Its `min_rate_mbps` and `mean_rate_mbps`, [users], say what each is owed.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = nr_guarantee(key, problem)
    """
    rate_mbps = _counted_mbps(lax.stop_gradient(problem))
    wanted_mbps = _HEADROOM * problem.min_rate_mbps
    whole_mbps = jnp.maximum(add_up(rate_mbps, 1), 1e-6)
    share = wanted_mbps / whole_mbps
    admitted = (ranking.sum_up_to(share, share) <= 1) & (wanted_mbps > 0)
    behind_mbps = (wanted_mbps - problem.mean_rate_mbps) * jnp.minimum(
        problem.slot, MEAN_RATE_SLOTS
    )
    owed_mbps = jnp.where(admitted, wanted_mbps + behind_mbps, 0)

    first = _best(rate_mbps, jnp.where(owed_mbps > 0, 1 / whole_mbps, 0))
    won_mbps = jnp.where(held_by(first, len(share)), rate_mbps, 0)
    so_far_mbps = jnp.swapaxes(running_sum(jnp.swapaxes(won_mbps, 0, 1)), 0, 1)
    is_due = of_owner(owed_mbps[:, None] - so_far_mbps + won_mbps, first) > 0
    is_owed = so_far_mbps[:, -1] < owed_mbps
    fair = _weights(problem)
    weight = jnp.where(is_owed, 1 / whole_mbps, 1e-6 * fair / greatest(fair * whole_mbps))
    owner = jnp.where(is_due, first, _best(rate_mbps, weight))
    return at_even_power(problem, within_backlog(problem, owner, rate_mbps * fair[:, None]))


def _weights(problem: EmbbProblem) -> Array:
    return 1 / jnp.maximum(problem.mean_rate_mbps, 1e-6)


@kernel
def _counted_mbps(problem: EmbbProblem) -> Array:
    return jnp.where(problem.usable, (1 - problem.margin) * even_rates_mbps(problem), 0)


def _best(rate_mbps: Array, weight: Array) -> Array:
    merit = rate_mbps * weight[:, None]
    return jnp.where(greatest(merit) > 0, best_row(merit), NOBODY)
