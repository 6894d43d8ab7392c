"""The referee: it judges whether an allocation is legal, and nothing else.

An allocation that breaks a rule is void. Nothing is sent, and it counts as one violation.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.ops.sums import of_owner, total_by_user
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    EmbbAllocation,
    EmbbProblem,
    UrllcAllocation,
    UrllcProblem,
)


class EmbbVerdict(NamedTuple):
    """An eMBB allocation as it goes on the air."""

    owner: Array  # [prbs] -1 where nothing is sent
    power_w: Array  # [prbs]
    violation: Array  # []


class UrllcVerdict(NamedTuple):
    """A URLLC allocation as it goes on the air."""

    owner: Array  # [prbs] -1 where nothing is sent
    prbs_held: Array  # [users]
    power_w: Array  # [] in all
    violation: Array  # []

    def joined(self, other: "UrllcVerdict") -> "UrllcVerdict":
        """Two allocations of different PRBs as one."""
        return UrllcVerdict(
            owner=jnp.maximum(self.owner, other.owner),
            prbs_held=self.prbs_held + other.prbs_held,
            power_w=self.power_w + other.power_w,
            violation=self.violation | other.violation,
        )


def judge_embb(problem: EmbbProblem, allocation: EmbbAllocation) -> EmbbVerdict:
    """Judge an allocation for a complete problem."""
    owner, misplaced = _owners("eMBB", allocation.owner, len(problem.gain), problem.usable)
    power_w = _per_prb("eMBB", "power_w", allocation.power_w, problem.usable)
    spent_w = jnp.where(misplaced | ~(power_w >= 0), jnp.inf, jnp.where(owner >= 0, power_w, 0))
    legal = spent_w.sum() <= problem.budget_w * BUDGET_SLACK
    sent = legal & (owner >= 0) & (power_w > 0)
    power_w = jnp.where(sent, power_w, 0).astype(problem.gain.dtype)
    return EmbbVerdict(jnp.where(sent, owner, NOBODY), power_w, ~legal)


def judge_urllc(problem: UrllcProblem, allocation: UrllcAllocation) -> UrllcVerdict:
    """Judge an allocation for a complete problem."""
    users = len(problem.power_w)
    owner, misplaced = _owners("URLLC", allocation.owner, users, problem.usable)
    spent_w = jnp.where(misplaced, jnp.inf, of_owner(problem.power_w, owner)).sum()
    legal = spent_w <= problem.budget_w * BUDGET_SLACK
    owner = jnp.where(legal, owner, NOBODY)
    held = total_by_user(owner, problem.usable * 1.0, users)
    return UrllcVerdict(owner, held.astype(jnp.int32), jnp.where(legal, spent_w, 0), ~legal)


def _owners(name: str, owner: Any, users: int, usable: Array) -> tuple[Array, Array]:
    owner = _per_prb(name, "owner", owner, usable)
    integer = jnp.issubdtype(owner.dtype, jnp.integer)
    checks.require(integer, f"the {name} scheduler's owner must hold integers, got {owner.dtype}")
    owner = owner.astype(int)
    misplaced = (owner < NOBODY) | (owner >= users) | ((owner >= 0) & ~usable)
    return owner.astype(jnp.int32), misplaced


def _per_prb(name: str, field: str, value: Any, usable: Array) -> Array:
    array = jnp.asarray(value)
    checks.require(
        array.shape == usable.shape,
        f"the {name} scheduler's {field} must have shape {usable.shape}, got {array.shape}",
    )
    return array
