"""The default URLLC scheduler: most users served, then fewest punctures, then least power.

Users are admitted on what their PRBs would cost if nobody else wanted them, and then pick,
weakest first. What is left carries as many whole packets as it can for the others. Nothing in
`Menu` depends on the packets, so a slot's seven mini-slots share one.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import ranking, sums
from jaxran.ops.compiler import kernel
from jaxran.ops.ranking import order_keys, pack, size, sum_up_to
from jaxran.ops.sums import count, of_owner, total
from jaxran.schedulers.problems import NOBODY, UrllcAllocation, UrllcProblem, scheduler

_TOO_DEAR = 2.0  # costs are shares of the budget, and are capped here
_POWER_WEIGHTS = np.array([1e-2, 1.0, 1e2])  # of a share of the power, against one of the PRBs
_RESERVE = 1.15  # PRBs cost more than their estimate when an earlier user took the best


class Menu(NamedTuple):
    """What PRBs cost each user, as shares of the budget. Rows are in picking order."""

    user: Array  # [users] the user in each row
    cost: Array  # [users, prbs]
    cheaper: Array  # [users, words, prbs] the packed set of PRBs that cost less
    rank: Array  # [users, prbs] the size of that set
    usable: Array  # [prbs]
    occupied: Array  # [prbs] usable, with eMBB beneath


class Stock(NamedTuple):
    """What has been given out, and what is left."""

    owner: Array  # [prbs]
    budget: Array  # [] share
    prbs: Array  # []
    waiting: Array  # [users] by row: has packets and no PRBs


@scheduler
def serve_first(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """Serve whole users where possible, then as many packets of the others as fit."""
    menu = _menu(problem)
    needed, prbs = problem.prbs_needed[menu.user], count(menu.usable)
    least = _total_below(menu.rank, needed, menu.cost)
    admitted = _admit(needed, least, prbs)
    row = _pick(menu, jnp.where(admitted, needed, 0), jnp.where(admitted, least, 0))

    bill = sums.total_by_user(row, menu.cost, len(needed))
    served = admitted & (sum_up_to(order_keys(bill), bill) <= 1)
    stock = Stock(
        owner=_owners(row, jnp.where(served, menu.user, NOBODY)),
        budget=1 - total(served, bill),
        prbs=prbs - total(served, needed).astype(jnp.int32),
        waiting=(needed > 0) & ~served,
    )
    return UrllcAllocation(_salvage(menu, stock, needed, problem.packets_carried))


def _menu(problem: UrllcProblem) -> Menu:
    usable = problem.usable
    affordable = usable & (problem.power_w <= problem.budget_w)
    cost = jnp.where(affordable, problem.power_w / jnp.maximum(problem.budget_w, 1e-30), _TOO_DEAR)
    user = ranking.order_of(len(cost) - 1 - ranking.ranks(total(usable, cost)))
    cheaper = ranking.rivals(order_keys(cost[user]))
    return Menu(user, cost[user], cheaper, size(cheaper), usable, usable & problem.occupied)


def _admit(needed: Array, least: Array, prbs: Array) -> Array:
    """[users] the largest set that fits, and of those the one on the fewest PRBs.

    Each trade-off between power and PRBs orders the users; the best prefix that fits wins.
    """
    possible = (needed > 0) & (needed <= prbs) & (least <= 1)
    wanted = jnp.where(possible, needed, 0).astype(least.dtype)
    least = jnp.where(possible, least, 0)
    keys = order_keys(
        wanted / jnp.maximum(prbs, 1) + _POWER_WEIGHTS.astype(least.dtype)[:, None] * least
    )
    fits = possible & (sum_up_to(keys, wanted) <= prbs) & (sum_up_to(keys, least) <= 1)
    merit = total(fits, prbs + 1 - wanted - least / 2)
    return jnp.any(fits & (jnp.arange(len(fits)) == jnp.argmax(merit))[:, None], axis=0)


def _pick(menu: Menu, needed: Array, least: Array) -> Array:
    """[prbs] the row that takes each PRB, or a negative number.

    A user takes clear PRBs first, apart from punctures that somebody must make anyway. If that
    is too dear, it takes its cheapest PRBs wherever they are.
    """
    rows = jnp.arange(len(needed), dtype=jnp.int32)
    clear = menu.usable & ~menu.occupied
    alike = menu.cheaper & jnp.where(menu.occupied, pack(menu.occupied), pack(clear))
    most = _total_below(menu.rank, needed, jnp.float32(menu.occupied)).astype(jnp.int32)
    forced = needed.sum(dtype=jnp.int32) - count(clear)
    fewest = jnp.clip(forced - (sum_up_to(rows, most) - most), 0, most)
    extra = jnp.maximum(_split_cost(menu, size(alike), fewest, needed - fewest) - least, 0)
    affordable = _RESERVE * (sum_up_to(order_keys(extra), extra) + least.sum()) <= 1

    def take_turn(carry: tuple[Array, ...], turn: tuple[Array, ...]) -> tuple[tuple, None]:
        row, clear_left, occupied_left = carry
        taker, prbs, punctures, alike = turn
        punctures = jnp.clip(punctures, prbs - clear_left, occupied_left)
        quota = (punctures, prbs - punctures)
        row = _take(row, taker, pack(row == NOBODY), alike, menu.occupied, quota)
        return (row, clear_left - quota[1], occupied_left - quota[0]), None

    start = (jnp.int32(menu.usable) - 2, count(clear), count(menu.occupied))  # usable is NOBODY
    turns = (rows, needed, jnp.where(affordable, fewest, most), alike)
    return lax.scan(take_turn, start, turns)[0][0]


def _salvage(menu: Menu, stock: Stock, needed: Array, carried: Array) -> Array:
    """[prbs] owners after each waiting user, cheapest first, has sent the most that still fits."""
    smallest = jnp.minimum(needed, count(carried < 1))
    entry_cost = _total_below(menu.rank, smallest, menu.cost)
    top_bit = len(menu.usable).bit_length() - 1

    def without_hopeless(stock: Stock) -> Stock:
        hopeful = (entry_cost <= stock.budget) & (smallest <= stock.prbs)
        return stock._replace(waiting=stock.waiting & hopeful)

    def take_turn(stock: Stock) -> Stock:
        row = jnp.argmin(jnp.where(stock.waiting, entry_cost, jnp.inf))
        free = menu.usable & (stock.owner == NOBODY)
        place, cost = _places(menu.cheaper[row], pack(free), free), menu.cost[row]

        def try_bit(bit: Array, most: Array) -> Array:
            more = jnp.minimum(most + (1 << (top_bit - bit)), stock.prbs).astype(jnp.int32)
            return jnp.where(total(place < more, cost) <= stock.budget, more, most)

        most = lax.fori_loop(0, top_bit + 1, try_bit, jnp.int32(0))
        prbs = jnp.where(most >= needed[row], needed[row], count(carried < carried[most]))
        return without_hopeless(
            Stock(
                owner=jnp.where(place < prbs, menu.user[row], stock.owner),
                budget=stock.budget - total(place < prbs, cost),
                prbs=stock.prbs - prbs,
                waiting=stock.waiting & (jnp.arange(len(needed)) != row),
            )
        )

    return lax.while_loop(lambda s: s.waiting.any(), take_turn, without_hopeless(stock)).owner


@kernel
def _total_below(rank: Array, limit: Array, values: Array) -> Array:
    return total(rank < limit[:, None], values)


@kernel
def _split_cost(menu: Menu, rank_in_kind: Array, occupied: Array, clear: Array) -> Array:
    quota = jnp.where(menu.occupied, occupied[:, None], clear[:, None])
    return total(rank_in_kind < quota, menu.cost)


@kernel
def _take(
    row: Array, taker: Array, free: Array, alike: Array, occupied: Array, quota: tuple[Array, Array]
) -> Array:
    wanted = size(alike & free) < jnp.where(occupied, *quota)
    return jnp.where((row == NOBODY) & wanted, taker, row)


@kernel
def _owners(row: Array, user: Array) -> Array:
    return (of_owner(user[:, None] + 1, row) - 1).astype(jnp.int32)


@kernel
def _places(cheaper: Array, packed: Array, free: Array) -> Array:
    return jnp.where(free, size(cheaper & packed), len(free))
