"""The default URLLC scheduler: most users served, then fewest punctures, then least power.

1. Users are admitted on what their PRBs would cost if nobody else wanted them.
2. They pick in turn, weakest first: PRBs clear of eMBB if the budget allows, or else the cheapest.
3. What is left carries whole packets for a few of the users who were not served.

The users' rankings do not depend on the packets, so a slot's seven mini-slots share them.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops import ranking
from jaxran.ops.cells import cells_last, offered_as, shared, width
from jaxran.ops.compiler import column, kernel
from jaxran.ops.ranking import BYTE_STEPS, rough_log, sum_up_to
from jaxran.ops.sums import best_row, greatest_up_to, in_order, row_of, total
from jaxran.schedulers.calling import FRUGAL, for_many_cells
from jaxran.schedulers.problems import NOBODY, UrllcAllocation, UrllcProblem

_TOO_DEAR = 2.0  # costs are shares of the budget, and are capped here
_WHOLE_BUDGET = 1 + 4e-6  # at even power, all the PRBs together cost the budget to rounding
_POWER_WEIGHTS = (1e-2, 1.0, 1e2)  # of a share of the power, against a share of the PRBs
_RESERVE = 1.05  # PRBs cost more than their estimate when an earlier user took the best
_STEPS_PER_NAT = 24  # PRBs whose costs differ by less rank by index
_USERS_PER_SECOND_TURN = 8  # one in so many users may send part of its packets
_UNUSABLE = -2  # in place of an owner


class Rankings(NamedTuple):
    """Each user's PRBs in order. The rows are the users in picking order, weakest first."""

    user: Array  # [users] the user in each row
    power_w: Array  # [users, prbs]
    cheapest: Array  # [users, prbs] ranks by cost
    clear_first: Array  # [users, prbs] ranks by cost, with the occupied PRBs after the others


class Demand(NamedTuple):
    """What the users want in one mini-slot, in the rows of `Rankings`."""

    cost: Array  # [users, prbs] shares of the budget
    needed: Array  # [users] PRBs
    admitted: Array  # [users] the same, or 0 for a user that is not admitted
    lowest: Array  # [users] the cost of its cheapest PRBs
    stay_clear: Array  # [users] whether it can afford to avoid eMBB


class Grants(NamedTuple):
    """What has been given out, and what is left."""

    owner: Array  # [prbs]
    budget: Array  # [] the share that is left
    waiting: Array  # [users] the PRBs that it needs; 0 once served, and -1 once served in part


@for_many_cells
def serve_first(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """Serve whole users where possible, then as many packets of the others as fit.

    Args:
        key: It is not used.
        problem: Its `prbs_needed`, [users], serve a user whole, at the costs in `power_w`.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody.

    Example:
        owner = serve_first(key, problem).owner
    """
    rises = jnp.diff(problem.capacity, axis=1) > 0
    sizes = jnp.where(rises, shared(range(1, rises.shape[1] + 1), jnp.int16), 0)
    return UrllcAllocation(_owners(_essentials(problem), sizes).astype(jnp.int32))


def _prepare_all(problem: UrllcProblem) -> Rankings:
    return kernel(_rankings)(_essentials(problem))


def _prepare(problem: UrllcProblem) -> Rankings:
    return cells_last(_prepare_all)(problem.complete())


serve_first.prepare = offered_as(_prepare, _prepare_all)  # type: ignore[attr-defined]
serve_first.does_without = FRUGAL  # type: ignore[attr-defined]


def _essentials(problem: UrllcProblem) -> UrllcProblem:
    """The fields that are read. The choice of owners has no gradient."""
    pairs = len(problem.prbs_needed), len(problem.usable), width(problem)
    required = (
        jnp.broadcast_to(problem.power_w, pairs),
        problem.prbs_needed,
        problem.occupied,
        problem.budget_w,
    )
    essentials = UrllcProblem(*required, usable=problem.usable, prepared=problem.prepared)
    return lax.stop_gradient(essentials)


@kernel
def _owners(problem: UrllcProblem, sizes: Array) -> Array:
    """`sizes` is [users or 1, prbs]: each count of PRBs that completes a packet, and zeros."""
    rankings = problem.prepared or _rankings(problem)
    affordable = rankings.power_w <= problem.budget_w * _WHOLE_BUDGET
    cost = jnp.where(affordable, rankings.power_w / jnp.maximum(problem.budget_w, 1e-30), _TOO_DEAR)
    needed, prbs = in_order(problem.prbs_needed, rankings.user), total(problem.usable, 1.0, 0)
    n = jnp.minimum(needed, len(problem.usable)).astype(rankings.cheapest.dtype)

    def cost_if_alone(rank: Array) -> Array:
        if problem.prepared is None:
            return ranking.total_of_first(rank, n, cost)
        # Some PRBs may have gone since they were ranked.
        return total(jax.vmap(ranking.first_n, (0, None, 0))(rank, problem.usable, n), cost, 1)

    lowest = cost_if_alone(rankings.cheapest)
    admitted = _admit(needed, lowest, prbs)
    extra = jnp.where(admitted, cost_if_alone(rankings.clear_first) - lowest, 0)
    stay_clear = _RESERVE * (sum_up_to(extra, extra) + total(admitted, lowest, 0)) <= 1
    demand = Demand(cost, needed, jnp.where(admitted, n, 0), lowest, stay_clear)

    owner = jnp.where(problem.usable, NOBODY, _UNUSABLE).astype(rankings.user.dtype)
    owner = jnp.broadcast_to(owner, cost.shape[1:])
    grants = Grants(owner, jnp.full_like(lowest[0], _WHOLE_BUDGET), needed)
    grants = lax.fori_loop(0, len(needed), functools.partial(_serve, rankings, demand), grants)
    grants = lax.fori_loop(
        0,
        -(-len(needed) // _USERS_PER_SECOND_TURN),
        lambda _, grants: _serve_in_part(rankings, demand, sizes, prbs, grants),
        grants,
    )
    return jnp.maximum(grants.owner, NOBODY)


def _serve(rankings: Rankings, demand: Demand, row: Array, grants: Grants) -> Grants:
    """One user takes all that it needs, if it was admitted and the budget still pays."""

    def own(values: Array) -> Array:
        return lax.dynamic_index_in_dim(values, row, keepdims=False, allow_negative_indices=False)

    n, stay_clear = row_of(demand.admitted, row), row_of(demand.stay_clear, row)
    rank = jnp.where(stay_clear, own(rankings.clear_first), own(rankings.cheapest))
    taken = ranking.first_n(rank, grants.owner == NOBODY, n)
    left = _budget_left(grants.budget, taken, own(demand.cost), n)
    served = left >= 0
    return Grants(
        owner=jnp.where(taken & served, own(rankings.user), grants.owner),
        budget=jnp.where(served, left, grants.budget),
        waiting=jnp.where(served & (_rows(demand) == row), 0, grants.waiting),
    )


@kernel
def _budget_left(budget: Array, taken: Array, cost: Array, n: Array) -> Array:
    """Negative if the user cannot pay, or took nothing."""
    return jnp.where(n > 0, budget - total(taken, cost, 0), -1)


def _serve_in_part(
    rankings: Rankings, demand: Demand, sizes: Array, prbs: Array, grants: Grants
) -> Grants:
    """The strongest waiting user sends the packets that fit. One that may fit whole goes first."""
    rows, free = _rows(demand), grants.owner == NOBODY
    room = prbs - total(grants.waiting == 0, demand.needed, 0)
    whole = (demand.needed <= room) & (demand.lowest <= grants.budget)
    row = best_row(jnp.where(grants.waiting > 0, rows + len(rows) * whole, -1))
    user, wanted = row_of(rankings.user, row), row_of(grants.waiting, row)
    rank, cost = row_of(rankings.cheapest, row), row_of(demand.cost, row)
    most = ranking.count_within(rank, free, cost, grants.budget)
    sizes = sizes.astype(most.dtype)
    part = greatest_up_to(sizes[0] if len(sizes) == 1 else row_of(sizes, user), most)
    taken = ranking.first_n(rank, free, jnp.where(most >= wanted, wanted, part))
    return Grants(
        owner=jnp.where(taken, user, grants.owner),
        budget=grants.budget - total(taken, cost, 0),
        waiting=jnp.where(rows == row, -1, grants.waiting),
    )


def _rows(demand: Demand) -> Array:
    return column(range(len(demand.needed)), demand.needed[0])


def _rankings(problem: UrllcProblem) -> Rankings:
    usable = problem.usable
    typical = total(usable, rough_log(problem.power_w), 1) / jnp.maximum(total(usable, 1.0, 0), 1)
    user = ranking.greatest_first(typical)
    power_w = in_order(problem.power_w, user)
    steps = (
        _STEPS_PER_NAT * (rough_log(power_w) - in_order(typical, user)[:, None]) + BYTE_STEPS / 2
    )
    cheapest = steps + problem.occupied  # at equal cost, clear PRBs come first
    clear_first = jnp.clip(steps / 2, 0, BYTE_STEPS / 2 - 1) + BYTE_STEPS / 2 * problem.occupied
    ranks = (ranking.ranks(ranking.byte_keys(keys, usable)) for keys in (cheapest, clear_first))
    return Rankings(user, power_w, *ranks)


def _admit(needed: Array, lowest: Array, prbs: Array) -> Array:
    """[users] the largest set that fits, and of those the one on the fewest PRBs.

    Each trade-off between power and PRBs orders the users. The best prefix that fits wins.
    """
    possible = ((needed > 0) & (needed <= prbs) & (lowest <= _WHOLE_BUDGET))[:, None]
    wanted = jnp.where(possible, needed[:, None], 0).astype(lowest.dtype)
    lowest = jnp.where(possible, lowest[:, None], 0)
    keys = wanted / jnp.maximum(prbs, 1) + column(_POWER_WEIGHTS, lowest[0, 0]) * lowest
    fits = possible & (sum_up_to(keys, wanted) <= prbs) & (sum_up_to(keys, lowest) <= _WHOLE_BUDGET)
    merit = total(fits, prbs + 1 - wanted - lowest / 2, 0)
    return row_of(fits, best_row(merit), axis=1)
