"""From any choice of owners and powers to the nearest allocation that the referee lets stand.

Arrays end in an axis of cells.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.ops.cells import cells_last
from jaxran.ops.sums import add_up, of_holder, of_owner, running_sum
from jaxran.schedulers.backlog import even_power_w
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    EmbbAllocation,
    EmbbProblem,
    UrllcAllocation,
    UrllcProblem,
)


def legal(problem: EmbbProblem | UrllcProblem) -> Array:
    """[users, prbs] who may have each PRB. The axis of cells may be left out."""
    if isinstance(problem, EmbbProblem):
        return problem.usable & (problem.gain > 0)
    has_packets = (problem.packets > 0)[:, None]
    return problem.usable & has_packets & (problem.power_w <= problem.budget_w)


def projected(problem: EmbbProblem | UrllcProblem, wanted: Any) -> Any:
    """The allocation nearest to `wanted`, which is an allocation or else [prbs] owners.

    A PRB whose owner is not legal stays empty. By slot, owners alone get even power, and powers
    that pass the budget are scaled down. In mini-slots, PRBs go from the first while it lasts.
    """
    owner, allowed = getattr(wanted, "owner", wanted).astype(jnp.int32), legal(problem)
    stands = of_owner(jnp.int32(allowed), owner) > 0
    if isinstance(problem, UrllcProblem):
        spent_w = running_sum(jnp.where(stands, of_holder(problem.power_w, owner), 0))
        is_paid = spent_w <= problem.budget_w * (1 + BUDGET_SLACK) / 2
        return UrllcAllocation(jnp.where(stands & is_paid, owner, NOBODY))
    power_w = getattr(wanted, "power_w", even_power_w(problem))
    power_w = jnp.where(stands & (power_w > 0), jnp.minimum(power_w, problem.budget_w), 0)
    excess = add_up(power_w) / jnp.maximum(problem.budget_w, 1e-30)
    power_w /= jnp.where(excess > (1 + BUDGET_SLACK) / 2, excess, 1)
    return EmbbAllocation(jnp.where(power_w > 0, owner, NOBODY), power_w)


@cells_last
def repeat(wanted: Any, key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """A scheduler that answers each slice of a mini-slot with its part of one choice."""
    return projected(problem, wanted)


repeat.reads_ages = True  # type: ignore[attr-defined]
