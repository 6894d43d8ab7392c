"""The textbook eMBB schedulers. None of them looks at the minimum rates."""

import jax.numpy as jnp
from jax import Array

from jaxran.ops.sums import greatest, least, of_owner, running_count
from jaxran.schedulers import power
from jaxran.schedulers.backlog import at_even_power, by_merit, even_power_w
from jaxran.schedulers.calling import for_many_cells
from jaxran.schedulers.problems import EmbbAllocation, EmbbProblem


@for_many_cells
def round_robin(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Deal the PRBs out in turn, starting one user further on each time, at equal power.

    Args:
        key: It is not used.
        problem: Its `turn` says which user starts.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = round_robin(key, problem)
    """
    in_range = problem.gain > 0
    place = running_count(greatest(jnp.int32(in_range), 1) > 0)
    users = jnp.maximum(place[-1], 1)
    dealt = _modulo(running_count(problem.usable) + problem.turn % users - 1, users)
    behind = place[:, None] - 1 - dealt
    behind = jnp.where(behind < 0, behind + users, behind)
    return at_even_power(problem, by_merit(problem, jnp.where(in_range, 1.0 * users - behind, 0)))


@for_many_cells
def max_rate(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Give each PRB to its strongest user and water-fill: the highest sum rate there is.

    Args:
        key: It is not used.
        problem: Its `gain`, [users, prbs], decides the owners.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = max_rate(key, problem)
    """
    return power.water_filled(problem, by_merit(problem, problem.gain), 1.0)


@for_many_cells
def proportional_fair(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Favour each user by 1 / its mean rate: in the choice of owners, and in water-filling.

    Args:
        key: It is not used.
        problem: Its `mean_rate_mbps`, [users], gives the mean rates.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = proportional_fair(key, problem)
    """
    mean_mbps = jnp.maximum(problem.mean_rate_mbps, 1e-6)
    priority = (least(mean_mbps) / mean_mbps)[:, None]
    owner = by_merit(problem, jnp.log(1 + problem.gain * even_power_w(problem)) * priority)
    return power.water_filled(problem, owner, of_owner(priority, owner))


def _modulo(values: Array, by: Array) -> Array:
    """`%` of small whole numbers, in floats, which vectorise."""
    return values - by * jnp.floor((values + 0.5) / by).astype(values.dtype)
