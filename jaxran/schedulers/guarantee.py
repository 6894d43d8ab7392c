"""The default eMBB scheduler: most users at their minimum rate, then the highest sum rate.

1. Each user ranks the PRBs, and works out the power that its minimum takes on its n best.
2. A price on PRBs settles each user's n, and who is admitted, as if no two wanted the same PRB.
3. The users pick in turn, dearest first. The PRBs left over go to their strongest users.
4. The rule of `admit_power` sets the powers.

Users do want the same PRBs, so steps 2 and 3 follow a bold plan and a cautious one side by side,
and the better outcome is kept. The constants were chosen on random drops of the default scenario,
at all three numerologies.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import ranking
from jaxran.ops.cells import widened, width
from jaxran.ops.compiler import column, kernel
from jaxran.ops.sums import add_up, best_row, greatest, row_of, total
from jaxran.schedulers import power
from jaxran.schedulers.backlog import even_rates_mbps, within_backlog
from jaxran.schedulers.calling import for_many_cells
from jaxran.schedulers.power import FAR, nats_needed
from jaxran.schedulers.problems import NOBODY, EmbbAllocation, EmbbProblem

_COUNTS = np.unique(np.round(2 ** (np.arange(32) / 3)))  # the values of n that are tried
_PRICES = 0.15 * 2.0 ** np.arange(8)  # of a PRB, in multiples of the mean power on one
_AVOIDANCE = 0.25  # see `_ranks`
_STEPS_PER_NAT = 20  # PRBs that differ by less rank by index
_LEVEL_ROUNDS = 2  # of `water.level`: users hold few PRBs that are too poor to use
_LARGEST_LOG = 40.0


class Caution(NamedTuple):
    """How far a plan trusts its estimates of power."""

    markup: Any  # users are admitted if the budget bears this multiple of their power
    headroom: Any  # the multiple that it should bear, if some price allows


_BOLD_AND_CAUTIOUS = Caution(markup=(1.0, 1.75), headroom=(1.07, 1.4))


class Channel(NamedTuple):
    """The gains that count, after the margin."""

    log_gain: Array  # [users, prbs]
    strength: Array  # [users] the mean of `log_gain`
    top_strength: Array  # [] the strongest user's
    contest: Array  # [prbs] how far the best `log_gain` lies above `top_strength`
    prbs: Array  # [] how many are usable


class Bids(NamedTuple):
    """What each user asks for at each price of a PRB."""

    prbs: Array  # [users, prices]
    power_w: Array  # [users, prices]
    cost_w: Array  # [users, prices] the power plus the PRBs' price


@for_many_cells
def guarantee(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """Bring the most users to their minimum rate, counting on 1 - `margin` of each PRB's rate.

    Args:
        key: It is not used.
        problem: Its `min_rate_mbps` is [users], and its `margin` is [prbs].

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody, and its `power_w`.

    Example:
        owner, power_w = guarantee(key, problem)
    """
    problem = problem._replace(gain=widened(problem.gain, width(problem)))
    given = problem.gain, problem.prb_mhz, problem.budget_w, problem.min_rate_mbps, problem.usable
    allocation = _allocate(EmbbProblem(*given, margin=problem.margin))
    if problem.is_open():
        return allocation
    owner = within_backlog(problem, allocation.owner, even_rates_mbps(problem))
    return power.admitted(problem, owner)


@kernel
def _allocate(problem: EmbbProblem) -> EmbbAllocation:
    fixed = lax.stop_gradient(problem)  # the choice of owners has no gradient
    channel = _channel(fixed)
    log_need = _log_need(fixed, channel)
    rank, turns = _ranks(fixed, channel, log_need), ranking.greatest_first(log_need)
    bids, strongest = _bids(fixed, channel, rank), best_row(fixed.gain)

    def attempt(caution: Caution) -> tuple[tuple[power.Prbs, power.Minimums], Array]:
        counts = _plan(fixed, channel, bids, caution)
        owner = _pick(rank, counts.astype(rank.dtype), turns, fixed.usable)
        owner = jnp.where(owner == NOBODY, strongest, owner)
        prbs = power.assigned(problem, owner, 1 - problem.margin)
        needs = power.minimums(prbs, nats_needed(problem), problem.budget_w, _LEVEL_ROUNDS)
        score = _rate_score(fixed, channel, counts, lax.stop_gradient(needs.cost_w))
        return (prbs, needs), total(needs.admitted, 1.0, 0) + score

    cautions = Caution(*(jnp.array(pair, fixed.gain.dtype) for pair in _BOLD_AND_CAUTIOUS))
    outcomes, merit = jax.vmap(attempt)(cautions)
    prbs, needs = jax.tree.map(functools.partial(row_of, row=best_row(merit)), outcomes)
    return power.allocation(prbs.owner, power.fill_above(prbs, needs, problem.budget_w))


@kernel
def _channel(problem: EmbbProblem) -> Channel:
    log_gain = ranking.rough_log((1 - problem.margin) * problem.gain + 1 / FAR)
    prbs = jnp.maximum(total(problem.usable, 1.0, 0), 1).astype(log_gain.dtype)
    strength = total(problem.usable, log_gain, 1) / prbs
    top = greatest(strength)
    return Channel(log_gain, strength, top, greatest(log_gain) - top, prbs)


def _log_need(problem: EmbbProblem, channel: Channel) -> Array:
    """[users] roughly ln(power / budget) for each minimum, if the users share the PRBs equally."""
    share = channel.prbs / len(channel.strength)
    log_snr = jnp.minimum(nats_needed(problem) / share, _LARGEST_LOG)
    log_share = ranking.rough_log(share * jnp.expm1(log_snr)) - ranking.rough_log(problem.budget_w)
    return log_share - channel.strength


def _ranks(problem: EmbbProblem, channel: Channel, log_need: Array) -> Array:
    """[users, prbs] each user's order of preference.

    A user that is short of power goes by its own gains. One with power to spare also avoids the
    PRBs on which the strongest user is at its best.
    """
    avoidance = _AVOIDANCE / (1 + jnp.exp(log_need))
    dislike = avoidance[:, None] * channel.contest - channel.log_gain + channel.strength[:, None]
    steps = ranking.BYTE_STEPS / 2 + _STEPS_PER_NAT * dislike
    return ranking.ranks(ranking.byte_keys(steps, problem.usable))


def _bids(problem: EmbbProblem, channel: Channel, rank: Array) -> Bids:
    """Each user's cheapest n. On n PRBs of geometric mean gain g it needs n (e^(nats/n) - 1) / g W.

    A PRB with a margin counts as that much less than one.
    """
    counts = _COUNTS[: np.searchsorted(_COUNTS, rank.shape[1]) + 1]
    n = jnp.minimum(column(counts, channel.prbs), channel.prbs)
    weight, cutoffs = 1 - problem.margin, n[:, None].astype(rank.dtype)
    reduced = ranking.total_of_first(rank, cutoffs, (problem.margin > 0).astype(rank.dtype))
    width = n[:, None] - greatest(jnp.where(problem.usable, problem.margin, 0)) * reduced
    log_mean = ranking.total_of_first(rank, cutoffs, weight * channel.log_gain) / width
    log_snr = jnp.minimum(nats_needed(problem) / width, _LARGEST_LOG)
    power_w = width * (jnp.exp(log_snr) - 1) * jnp.exp(-log_mean)
    power_w = jnp.where(power_w <= problem.budget_w, power_w, FAR)
    price_w = column(_PRICES, channel.prbs) * problem.budget_w / channel.prbs
    cost_w, prbs = ranking.lowest_bid(power_w, n, price_w)
    return Bids(prbs, jnp.maximum(cost_w - price_w * prbs, 0), cost_w)


def _plan(problem: EmbbProblem, channel: Channel, bids: Bids, caution: Caution) -> Array:
    """[users] each user's PRBs, at the price that admits most users and leaves most rate."""
    admitted = ranking.sum_up_to(bids.cost_w, bids.prbs) <= channel.prbs
    admitted &= caution.markup * ranking.sum_up_to(bids.cost_w, bids.power_w) <= problem.budget_w
    admitted &= (nats_needed(problem) > 0)[:, None]
    counts, power_w = jnp.where(admitted, bids.prbs, 0), jnp.where(admitted, bids.power_w, 0)
    by_price = channel._replace(strength=channel.strength[:, None])
    slack = 1 - caution.headroom * add_up(power_w) / jnp.maximum(problem.budget_w, 1 / FAR)
    score = jnp.where(slack > 0, _rate_score(problem, by_price, counts, power_w), slack)
    return row_of(counts, best_row(2 * total(admitted, 1.0, 0) + score), axis=1)


def _rate_score(problem: EmbbProblem, channel: Channel, counts: Array, power_w: Array) -> Array:
    """A score below 1 that rises with the strongest user's rate on all that the others leave."""
    others = channel.strength < channel.top_strength
    left = channel.prbs - total(others, counts, 0)
    left_w = jnp.maximum(problem.budget_w - total(others, power_w, 0), 0)
    nats = left * jnp.log(1 + jnp.exp(channel.top_strength) * left_w / jnp.maximum(left, 1))
    return nats / (nats + 10 * channel.prbs)


def _pick(rank: Array, counts: Array, turns: Array, usable: Array) -> Array:
    """[prbs] owners after each user in turn has taken its best of the free PRBs."""

    def take_turn(owner: Array, user: Array) -> tuple[Array, None]:
        free = usable & (owner == NOBODY)
        taken = ranking.first_n(row_of(rank, user), free, row_of(counts, user))
        return jnp.where(taken, user, owner), None

    return lax.scan(take_turn, jnp.full(rank.shape[1:], NOBODY, turns.dtype), turns)[0]
