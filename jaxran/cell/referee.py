"""The referee: it checks each allocation and works out what was delivered.

An allocation that breaks a rule is void. Nothing is sent, and it counts as one violation.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.ops.sums import of_owner, total_by_user
from jaxran.radio.grid import MINI_SLOTS, Grid
from jaxran.radio.harm import Harm
from jaxran.radio.harm.linear import Linear
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    EmbbAllocation,
    EmbbProblem,
    UrllcAllocation,
    UrllcProblem,
)

_LINEAR = Linear()


class EmbbVerdict(NamedTuple):
    """An eMBB allocation as it goes on the air."""

    owner: Array  # [prbs] -1 where nothing is sent
    rate_mbps: Array  # [prbs] before punctures
    violation: Array  # []


class UrllcVerdict(NamedTuple):
    """A URLLC allocation as it goes on the air."""

    owner: Array  # [prbs] -1 where nothing is sent
    prbs_held: Array  # [users]
    power_w: Array  # []
    violation: Array  # []


def judge_embb(problem: EmbbProblem, allocation: EmbbAllocation) -> EmbbVerdict:
    """Judge an allocation for a complete problem."""
    owner, misplaced = _owners("eMBB", allocation.owner, len(problem.gain), problem.usable)
    power_w = _per_prb("eMBB", "power_w", allocation.power_w, problem.usable)
    spent_w = jnp.where(misplaced | ~(power_w >= 0), jnp.inf, jnp.where(owner >= 0, power_w, 0))
    legal = spent_w.sum() <= problem.budget_w * BUDGET_SLACK
    sent = legal & (owner >= 0) & (power_w > 0)
    nats = jnp.where(sent, jnp.log1p(power_w * of_owner(problem.gain, owner)), 0)
    rate_mbps = (nats * problem.prb_mhz / math.log(2)).astype(problem.gain.dtype)
    return EmbbVerdict(jnp.where(sent, owner, NOBODY), rate_mbps, ~legal)


def judge_urllc(problem: UrllcProblem, allocation: UrllcAllocation) -> UrllcVerdict:
    """Judge an allocation for a complete problem."""
    users = len(problem.power_w)
    owner, misplaced = _owners("URLLC", allocation.owner, users, problem.usable)
    spent_w = jnp.where(misplaced, jnp.inf, of_owner(problem.power_w, owner)).sum()
    legal = spent_w <= problem.budget_w * BUDGET_SLACK
    owner = jnp.where(legal, owner, NOBODY)
    held = total_by_user(owner, problem.usable * 1.0, users)
    return UrllcVerdict(owner, held.astype(jnp.int32), jnp.where(legal, spent_w, 0), ~legal)


def punctured_shares(grid: Grid, embb_owner: Array, urllc_owner: Array) -> Array:
    """[ttis, embb prbs] the share of each TTI that URLLC, [7, urllc prbs], took from each PRB."""
    pattern = jnp.asarray(sum((urllc_owner[mini] >= 0) * (1 << mini) for mini in range(MINI_SLOTS)))
    pattern = jnp.where(grid.embb.shared & (embb_owner >= 0), pattern[grid.urllc_above], 0)
    shares = [
        jnp.where(pattern & (1 << mini), grid.overlap[:, mini, None], 0)
        for mini in range(MINI_SLOTS)
    ]
    return jnp.minimum(sum(shares), 1)


def user_rates(verdict: EmbbVerdict, punctured: Array, users: int, harm: Harm = _LINEAR) -> Array:
    """[ttis, users] Mbit/s after punctures."""

    def by_user(prb_mbps: Array) -> Array:
        return total_by_user(verdict.owner, prb_mbps[..., None, :], users)

    return harm(by_user(verdict.rate_mbps), by_user(verdict.rate_mbps * (1 - punctured)))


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
