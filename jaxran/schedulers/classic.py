"""The textbook eMBB schedulers. None of them looks at the minimum rates."""

import jax.numpy as jnp
from jax import Array

from jaxran.ops.sums import best_row, of_owner
from jaxran.schedulers.power import even_power_w, water_fill
from jaxran.schedulers.problems import NOBODY, EmbbAllocation, EmbbProblem, scheduler


@scheduler
def round_robin(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Deal the PRBs out in turn, starting one user further on each slot, at equal power."""
    users = len(problem.gain)
    turn = (jnp.cumsum(problem.usable, dtype=jnp.int32) - 1 + problem.turn % users) % users
    return EmbbAllocation(
        owner=jnp.where(problem.usable, turn, NOBODY),
        power_w=jnp.where(problem.usable, even_power_w(problem), 0),
    )


@scheduler
def max_rate(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Give each PRB to its strongest user and water-fill: the highest sum rate there is."""
    return water_fill(problem, best_row(problem.gain))


@scheduler
def proportional_fair(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Favour each user by 1 / its mean rate: in the choice of owners, and in water-filling."""
    mean_mbps = jnp.maximum(problem.mean_rate_mbps, 1e-6)[:, None]
    priority = mean_mbps.min() / mean_mbps
    nats = jnp.log(1 + problem.gain * even_power_w(problem))
    owner = best_row(nats * priority)
    return water_fill(problem, owner, of_owner(priority, owner))
