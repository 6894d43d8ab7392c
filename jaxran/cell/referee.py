"""The referee: it judges whether an allocation is legal, and nothing else.

An allocation that breaks a rule is void. Nothing is sent, and it counts as one violation.
Arrays may end in an axis of cells.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.flows import MAX_USERS
from jaxran.ops.sums import add_up, count_by_user, of_holder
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
    """Judge an allocation."""
    owner = _owners("eMBB", allocation.owner, problem.usable)
    misplaced = _misplaced(owner, len(problem.gain), problem.usable)
    power_w = _per_prb("eMBB", "power_w", allocation.power_w, problem.usable)
    spent_w = jnp.where(misplaced | ~(power_w >= 0), jnp.inf, jnp.where(owner >= 0, power_w, 0))
    legal = add_up(spent_w) <= problem.budget_w * BUDGET_SLACK
    sent = legal & (owner >= 0) & (power_w > 0)
    power_w = jnp.where(sent, power_w, 0).astype(problem.gain.dtype)
    return EmbbVerdict(jnp.where(sent, owner, NOBODY), power_w, ~legal)


def judge_urllc(problem: UrllcProblem, allocation: UrllcAllocation) -> UrllcVerdict:
    """Judge an allocation."""
    owner, users = _owners("URLLC", allocation.owner, problem.usable), len(problem.prbs_needed)
    misplaced = _misplaced(owner, users, problem.usable)
    held = count_by_user(jnp.where(misplaced, users, owner), users + 1)
    if problem.power_w.shape[1] == 1:
        spent_w = add_up(jnp.where(held[:-1] > 0, held[:-1] * problem.power_w[:, 0], 0))
    else:
        spent_w = add_up(of_holder(problem.power_w, owner))
    legal = (spent_w <= problem.budget_w * BUDGET_SLACK) & (held[-1] == 0)
    return UrllcVerdict(
        jnp.where(legal, owner, NOBODY), held[:-1] * legal, jnp.where(legal, spent_w, 0), ~legal
    )


def _owners(name: str, owner: Any, usable: Array) -> Array:
    owner = _per_prb(name, "owner", owner, usable)
    integer = jnp.issubdtype(owner.dtype, jnp.integer)
    checks.require(integer, f"the {name} scheduler's owner must hold integers, got {owner.dtype}")
    if owner.dtype.itemsize > 4:  # an owner out of range must stay so
        owner = jnp.clip(owner.astype(int), NOBODY - 1, MAX_USERS)
    return owner.astype(jnp.int32)


def _misplaced(owner: Array, users: int, usable: Array) -> Array:
    return (owner < NOBODY) | (owner >= users) | ((owner >= 0) & ~usable)


def _per_prb(name: str, field: str, value: Any, usable: Array) -> Array:
    array = jnp.asarray(value)
    shape = array.shape[: array.ndim - usable.ndim + 1]
    checks.require(
        shape == usable.shape[:1],
        f"the {name} scheduler's {field} must have shape {usable.shape[:1]}, got {shape}",
    )
    return array
