"""What the network sees of a URLLC mini-slot. Powers are shares of the budget.

As in the paper, a pair is masked if its PRB is taken, its power is more than is left, or its user
needs no more. We also mask a user that has too few PRBs left to complete one more packet.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.ops import ranking
from jaxran.ops.sums import count, total
from jaxran.schedulers.attention.decoding import Picks, log_feature
from jaxran.schedulers.attention.network import View
from jaxran.schedulers.problems import NOBODY, UrllcAllocation, UrllcProblem


class Spent(NamedTuple):
    """What the picks have used."""

    prbs: Array  # [users]
    power: Array  # []
    turn: Array  # [prbs] how many PRBs its owner held before this one
    rank: Array  # [users, prbs] of each PRB among a user's, cheapest first


def features(problem: UrllcProblem) -> tuple[Array, Array]:
    """See `decoding.Rules`."""
    cost, exists = _scaled(problem)
    prbs = jnp.maximum(problem.usable.sum(), 1)
    needed = jnp.minimum(problem.prbs_needed, 2 * prbs).astype(cost.dtype)[:, None]
    columns = (
        log_feature(cost) + 1,
        log_feature(cost * needed),
        _against_own(cost, exists),
        problem.occupied,
        2 * needed / prbs,
        log_feature(needed),
    )
    return jnp.stack(jnp.broadcast_arrays(*columns), axis=-1), exists


def start(problem: UrllcProblem) -> Spent:
    """See `decoding.Rules`."""
    cost, _ = _scaled(problem)
    return Spent(
        prbs=jnp.zeros_like(problem.prbs_needed),
        power=jnp.zeros((), cost.dtype),
        turn=jnp.zeros_like(problem.usable, jnp.int32),
        rank=ranking.ranks(cost),
    )


def view(problem: UrllcProblem, picks: Picks) -> View:
    """See `decoding.Rules`."""
    cost, exists = _scaled(problem)
    spent: Spent = picks.notes
    carried, prbs = problem.packets_carried, jnp.maximum(problem.usable.sum(), 1)
    free, power = problem.usable & (picks.owner == NOBODY), 1 - spent.power
    left, clear = count(free), count(free & ~problem.occupied)
    needed = problem.prbs_needed - spent.prbs
    to_packet = jnp.minimum(count(carried <= carried[spent.prbs][:, None]) - spent.prbs, needed)
    affordable = exists & free & (cost <= power)
    allowed = affordable & ((needed > 0) & (to_packet <= count(affordable)))[:, None]

    among_free = jax.vmap(ranking.only, (0, None))(spent.rank, free)
    cutoff = jax.vmap(ranking.cutoff)(among_free, needed)[:, None]
    bill = total(among_free < cutoff, cost) / jnp.maximum(power, 1e-6)
    active = allowed.any(axis=1)
    feasible = active & (needed <= left) & (bill <= 1)
    users = (
        log_feature(bill, 6),
        jnp.minimum(bill, 2),
        jnp.minimum(needed / jnp.maximum(left, 1), 2),
        log_feature(needed, 4),
        spent.prbs / jnp.maximum(problem.prbs_needed, 1),
        spent.prbs > 0,
        active,
        feasible,
    )
    demand = total(feasible, needed)
    resources = (power, left / prbs, clear / prbs, log_feature(left + 1), demand > clear)
    pressure = (
        jnp.minimum(demand / jnp.maximum(left, 1), 3),
        jnp.minimum(total(feasible, bill), 3),
    )
    pairs = (
        _against_own(cost, exists),
        4 * jnp.minimum(cost / jnp.maximum(power, 1e-6), 1),
        2 * problem.occupied,
        2 * (spent.rank < cutoff),
    )
    return View(
        users=jnp.stack(users, axis=-1).astype(cost.dtype),
        pairs=jnp.stack(jnp.broadcast_arrays(*pairs)),
        left=jnp.stack([*resources, *pressure]).astype(cost.dtype),
        allowed=allowed,
    )


def note(problem: UrllcProblem, spent: Spent, pair: Array) -> Spent:
    """See `decoding.Rules`."""
    user = pair.any(axis=1)
    return spent._replace(
        prbs=spent.prbs + user,
        power=spent.power + jnp.sum(total(pair, _scaled(problem)[0])),
        turn=jnp.where(pair.any(axis=0), total(user, spent.prbs).astype(jnp.int32), spent.turn),
    )


def allocation(problem: UrllcProblem, picks: Picks) -> UrllcAllocation:
    """The picks, less each user's last ones if they complete no packet."""
    carried, held = problem.packets_carried, picks.notes.prbs
    useful = jnp.where(held >= problem.prbs_needed, held, count(carried < carried[held][:, None]))
    return UrllcAllocation(jnp.where(picks.notes.turn < useful[picks.owner], picks.owner, NOBODY))


def _scaled(problem: UrllcProblem) -> tuple[Array, Array]:
    """Each pair's cost, capped at twice the budget, and the pairs that could be used."""
    affordable = problem.usable & (problem.power_w <= problem.budget_w)
    cost = jnp.where(affordable, problem.power_w / jnp.maximum(problem.budget_w, 1e-30), 2)
    return cost, affordable & (problem.prbs_needed > 0)[:, None]


def _against_own(cost: Array, exists: Array) -> Array:
    logs = 3 * log_feature(cost, 25)
    return jnp.clip(
        logs - (total(exists, logs) / jnp.maximum(exists.sum(axis=1), 1))[:, None], -5, 5
    )
