"""The default eMBB scheduler: most users at their minimum rate, then the highest sum rate.

It plans how many PRBs each user gets as if users never wanted the same ones, lets them pick,
dearest first, and gives the rest to the strongest. `admit_power` then settles who is satisfied.
Users do compete, so it tries a bold plan and a cautious one and keeps the better outcome.
The constants were chosen on random drops of the default scenario, at all three numerologies.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import ranking, sums
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import of_owner
from jaxran.schedulers.power import FAR, admit_power, nats_needed
from jaxran.schedulers.problems import NOBODY, SATISFIED_AT, EmbbAllocation, EmbbProblem, scheduler

_PRICES = np.geomspace(0.7, 32, 8)  # of a PRB, in multiples of the mean power on one
_COURTESY, _HUNGER = 0.5, 1.5  # see `_preferences`
_SKEW = 0.25  # see `_offers`
_LARGEST_LOG = 40.0

# For each plan, the markup on its costs, and the one that it would like the budget to bear.
_MARKUPS = ((1.0, 1.05), (1.2, 1.4))


class Offers(NamedTuple):
    """What the minimum rate costs a user on each PRB together with all that it prefers."""

    rivals: Array  # [users, words, prbs] the packed set of PRBs that it prefers
    prbs: Array  # [users, prbs] how many PRBs that makes
    power_w: Array  # [users, prbs] FAR if the budget cannot pay


@scheduler
def guarantee(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Follow the admit rule, counting on only 1 - `margin` of each PRB's rate."""
    log_gain = jnp.log(jnp.clip((1 - problem.margin) * problem.gain, 1 / FAR, FAR))
    prbs = jnp.maximum(sums.count(problem.usable), 1)
    strength = sums.total(problem.usable, log_gain) / prbs
    offers = _offers(problem, log_gain, _preferences(problem, log_gain, strength, prbs))

    def attempt(markups: Array) -> EmbbAllocation:
        counts, cost_w = _plan(problem, offers, log_gain, strength, prbs, markups)
        owner = _pick(offers.rivals, counts, cost_w, problem.usable)
        return admit_power(problem, jnp.where(owner == NOBODY, jnp.argmax(problem.gain, 0), owner))

    return best_of(problem, lax.map(attempt, jnp.array(_MARKUPS, log_gain.dtype)))


def best_of(problem: EmbbProblem, allocations: EmbbAllocation) -> EmbbAllocation:
    """Of allocations along a leading axis, the one that satisfies most users, then by sum rate."""

    def nats_by_user(owner: Array, power_w: Array) -> Array:
        nats = (1 - problem.margin) * jnp.log1p(power_w * of_owner(problem.gain, owner))
        return sums.total_by_user(owner, nats, len(problem.gain))

    nats = jax.vmap(nats_by_user)(*allocations)
    satisfied, rate = sums.count(nats >= SATISFIED_AT * nats_needed(problem)), nats.sum(axis=-1)
    best = jnp.argmax(jnp.where(satisfied == satisfied.max(), rate, -1))
    return jax.tree.map(lambda leaf: leaf[best], allocations)


def _preferences(problem: EmbbProblem, log_gain: Array, strength: Array, prbs: Array) -> Array:
    """[users, prbs] keys that put each user's favourite PRBs first.

    A user hungry for power goes by its own gains. One with power to spare also avoids the PRBs
    that another would make much of.
    """
    share = prbs / len(log_gain)
    share_w = share * jnp.exp(jnp.minimum(nats_needed(problem) / share, _LARGEST_LOG) - strength)
    courtesy = _COURTESY / (1 + _HUNGER * share_w / jnp.maximum(problem.budget_w, 1 / FAR))
    dislike = jnp.exp(courtesy[:, None] * log_gain.max(axis=0) - log_gain)
    return ranking.order_keys(jnp.where(problem.usable, dislike, jnp.inf))


def _offers(problem: EmbbProblem, log_gain: Array, keys: Array) -> Offers:
    """Water-filling in closed form for every set of favourites at once.

    n PRBs of geometric mean gain g need n e^(nats / n) / g watts less the sum of 1 / gain. That
    sum is estimated from g and the last PRB's gain, which spares a pass over all pairs.
    """
    rivals = ranking.rivals(keys)
    counts = 1 + ranking.size(rivals)
    reduced = problem.usable & (problem.margin > 0)
    margin = sums.total(reduced, problem.margin) / jnp.maximum(sums.count(reduced), 1)
    width = counts - margin * (reduced + ranking.size(rivals & ranking.pack(reduced)))
    log_mean = ranking.sum_up_to(keys, (1 - problem.margin) * log_gain) / width
    spread = jnp.maximum(log_mean - log_gain, 0)
    log_snr = jnp.minimum(nats_needed(problem)[:, None] / width, _LARGEST_LOG)
    power_w = width * (jnp.exp(log_snr) - 1 - _SKEW * spread**2) * jnp.exp(-log_mean)
    possible = problem.usable & (spread <= log_snr) & (power_w <= problem.budget_w)
    return Offers(rivals, counts, jnp.where(possible, power_w, FAR))


def _plan(
    problem: EmbbProblem,
    offers: Offers,
    log_gain: Array,
    strength: Array,
    prbs: Array,
    markups: Array,
) -> tuple[Array, Array]:
    """[users] PRBs and watts for each user, at the price that admits most and leaves most rate."""
    budget_w = problem.budget_w
    price_w = _PRICES.astype(budget_w.dtype)[:, None] * budget_w / prbs
    bid = _lowest_bids(offers, price_w)  # [prices, users]
    counts = ranking.tag_of(bid).astype(price_w.dtype)
    cost_w = jnp.maximum(bid - price_w * counts, 0)
    turn = ranking.order_keys(bid)
    admitted = (ranking.sum_up_to(turn, counts) <= prbs) & (nats_needed(problem) > 0)
    admitted &= markups[0] * ranking.sum_up_to(turn, cost_w) <= budget_w
    counts, cost_w = jnp.where(admitted, counts, 0), jnp.where(admitted, cost_w, 0)

    # The strongest user adds what is left to its own share.
    others = jnp.arange(len(strength)) != jnp.argmax(strength)
    left = prbs - sums.total(others, counts)
    left_w = jnp.maximum(budget_w - markups[0] * sums.total(others, cost_w), 0)
    best_gain = jnp.exp(sums.total(problem.usable, log_gain.max(axis=0)) / prbs)
    nats = left * jnp.log(1 + best_gain * left_w / jnp.maximum(left, 1))
    slack = 1 - markups[1] * cost_w.sum(axis=-1) / jnp.maximum(budget_w, 1 / FAR)
    merit = jnp.where(slack > 0, nats / (1 + nats.max()), slack)
    best = jnp.argmax(2 * sums.count(admitted) + merit)
    return counts[best].astype(jnp.int32), cost_w[best]


@kernel
def _lowest_bids(offers: Offers, price_w: Array) -> Array:
    """[prices, users] the least watts + price x PRBs, tagged with its PRBs to spare an argmin."""
    return ranking.tag(offers.power_w + price_w[..., None] * offers.prbs, offers.prbs).min(axis=-1)


def _pick(rivals: Array, counts: Array, cost_w: Array, usable: Array) -> Array:
    """[prbs] owners after each user, dearest first, takes its favourites of the free PRBs."""

    def take_turn(owner: Array, user: Array) -> tuple[Array, None]:
        free = usable & (owner == NOBODY)
        return _take(owner, free, ranking.pack(free), user, rivals[user], counts[user]), None

    turns = ranking.order_of(len(cost_w) - 1 - ranking.ranks(cost_w / jnp.maximum(counts, 1)))
    return lax.scan(take_turn, jnp.full(usable.shape, NOBODY, jnp.int32), turns)[0]


@kernel
def _take(owner: Array, free: Array, packed: Array, user: Array, rivals: Array, n: Array) -> Array:
    return jnp.where(free & (ranking.size(rivals & packed) < n), user, owner)
