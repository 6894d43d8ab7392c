"""The schedulers of two baselines in Setayesh's section V, written from its summaries of them.

Both are meant for a band that is all shared. They decide whom to serve as `serve_first` does, and
differ from it in where the punctures fall.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.flows import MAX_USERS
from jaxran.ops import ranking
from jaxran.ops.sums import count, held_by, total_by_user
from jaxran.schedulers.calling import FRUGAL, scheduler
from jaxran.schedulers.power import FAR, admit_power, cheapest_first, water_fill
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    EmbbAllocation,
    EmbbProblem,
    UrllcAllocation,
    UrllcProblem,
)
from jaxran.schedulers.serve_first import serve_first

RISK_AVERSION = 0.002  # per Mbit/s: the weight of the variance of the users' rates
_ROUNDS, _SETTLED = 60, 2e-3
_MOST_WEIGHT = 30.0


@scheduler
def resource_proportional(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """RP: each eMBB user is punctured in proportion to the PRBs that it holds.

    Quotas are rounded at random, so the proportions are exact on average. Within them, users take
    their cheapest PRBs, weakest first; one that then cannot be paid for is dropped.
    """
    problem = lax.stop_gradient(problem)
    users, prbs = problem.power_w.shape
    wanted = count(held_by(serve_first(key, problem).owner, users))
    occupied = problem.usable & problem.occupied
    group = jnp.where(occupied, jnp.minimum(problem.embb_owner + 1, MAX_USERS), 0)
    size = _by_group(group, occupied)
    upto = jnp.cumsum(size)
    punctures = jnp.maximum(wanted.sum() - count(problem.usable & ~occupied), 0)
    share, offset = punctures / jnp.maximum(count(occupied), 1), jax.random.uniform(key)
    quota = jnp.floor(upto * share + offset) - jnp.floor((upto - size) * share + offset)
    quota = jnp.where(occupied, quota[group], prbs)
    cheapest = ranking.ranks(problem.power_w)
    # Each user's PRBs by group, and within a group by cost
    place = ranking.ranks(group * prbs + cheapest).astype(jnp.int32)
    first_place = (jnp.cumsum(members := _by_group(group, True)) - members)[group]

    def take_turn(owner: Array, user: Array) -> tuple[Array, None]:
        free = problem.usable & (owner == NOBODY)
        free_before = jnp.cumsum(jnp.zeros(prbs + 1).at[place[user] + 1].set(free))
        open_ = free & (
            free_before[place[user]] - free_before[first_place]
            < quota - _by_group(group, owner >= 0)[group]
        )
        return jnp.where(ranking.first_n(cheapest[user], open_, wanted[user]), user, owner), None

    best_w = problem.power_w.min(axis=1, where=problem.usable, initial=FAR)
    turns = ranking.greatest_first(best_w).astype(jnp.int32)
    owner = lax.scan(take_turn, jnp.full(prbs, NOBODY, jnp.int32), turns)[0]
    bill_w = jnp.minimum(total_by_user(owner, problem.power_w, users), FAR)
    paid = cheapest_first(bill_w, problem.budget_w * (1 + BUDGET_SLACK) / 2)
    return UrllcAllocation(jnp.where(paid[owner], owner, NOBODY))


class _Relaxed(NamedTuple):
    log_share: Array  # [users, prbs] of each PRB
    power_w: Array  # [prbs]
    punctured: Array  # [prbs] expected share
    multiplier: Array  # [users] 1 plus the price of the minimum rate
    change: Array
    round: Array


@scheduler
def drra_embb(key: Array, problem: EmbbProblem) -> EmbbAllocation:
    """DRRA-style: maximise the users' mean rate less its variance, subject to minimum rates.

    Shares of PRBs, powers and the expected placement of punctures are continuous, and are improved
    in turn until they settle. Each PRB then goes to its largest shareholder, and the powers are
    solved once more. A user that half of the slice could not satisfy has no minimum.
    """
    end = _relax(lax.stop_gradient(problem))
    return admit_power(problem._replace(margin=end.punctured), _rounded(jnp.exp(end.log_share)))


def _relax(problem: EmbbProblem) -> _Relaxed:
    users, usable = len(problem.gain), problem.usable
    prbs, mbps_per_nat = jnp.maximum(count(usable), 1), problem.prb_mhz / math.log(2)
    equal_w = usable * problem.budget_w / prbs
    reach_mbps = mbps_per_nat * jnp.log1p(equal_w * problem.gain).sum(axis=1)
    is_kept = 0.6 * reach_mbps >= problem.min_rate_mbps
    target_mbps = jnp.where(is_kept, 1.1 * problem.min_rate_mbps, 0)
    log_gain = jnp.log(jnp.clip(problem.gain, 1 / FAR, FAR))

    def improve(now: _Relaxed) -> _Relaxed:
        share, keep = jnp.exp(now.log_share), 1 - now.punctured
        nats = jnp.log1p(jnp.maximum(now.power_w, equal_w / 2) * problem.gain)
        rate_mbps = mbps_per_nat * jnp.sum(share * keep * nats, axis=1)
        shortfall = jnp.clip(1 - rate_mbps / jnp.maximum(target_mbps, 1e-9), -1, 1)
        multiplier = jnp.clip(now.multiplier * jnp.exp(0.15 * shortfall), 1, _MOST_WEIGHT)
        risk = 2 * RISK_AVERSION * (rate_mbps - rate_mbps.mean())
        weight = jnp.maximum(multiplier * jnp.exp(0.5 * shortfall * (multiplier > 1)) - risk, 0.05)[
            :, None
        ]

        worth = weight * nats
        log_share = jax.nn.log_softmax(
            0.8 * now.log_share + 3 * worth / (worth.max(axis=0) + 1e-9), axis=0
        )
        share = jnp.exp(log_share)
        gain = jnp.exp(jnp.sum(share * log_gain, axis=0))[None]
        blended = EmbbProblem(gain, problem.prb_mhz, problem.budget_w, 0, usable)
        prb_weight = jnp.sum(share * weight, axis=0) / weight.max()
        power_w = water_fill(blended, jnp.zeros(len(usable), int), keep * prb_weight).power_w
        # Half of the punctures can be steered, towards the users whose rate is worth least.
        steered = (problem.margin > 0) / prb_weight**2
        steered *= problem.margin.sum() / jnp.maximum(steered.sum(), 1e-9)
        punctured = jnp.minimum((problem.margin + steered) / 2, 0.9)
        change = jnp.max(jnp.abs(share - jnp.exp(now.log_share)) * usable)
        return _Relaxed(log_share, power_w, punctured, multiplier, change, now.round + 1)

    ones = jnp.ones_like(problem.min_rate_mbps)
    start = _Relaxed(
        jnp.full_like(log_gain, -math.log(users)),
        equal_w,
        problem.margin,
        ones,
        ones[0],
        jnp.int32(0),
    )

    def unsettled(now: _Relaxed) -> Array:
        return (now.round < _ROUNDS) & ((now.change > _SETTLED) | (now.round < 10))

    return lax.while_loop(unsettled, improve, start)


@scheduler
def drra_urllc(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """DRRA-style placement: puncture the eMBB user with most PRBs first, as it risks least."""
    occupied = problem.usable & problem.occupied
    group = jnp.minimum(problem.embb_owner + 1, MAX_USERS)
    size = _by_group(group, occupied)[group]
    return serve_first(
        key, problem._replace(occupied=occupied & (size < size.max()), prepared=None)
    )


def _rounded(share: Array) -> Array:
    """[prbs] owners. Each user's rounding error carries on to the next PRB, so totals are kept."""

    def give(owed: Array, column: Array) -> tuple[Array, Array]:
        user = jnp.argmax(column + jnp.where(column > 0.02, owed, -jnp.inf))
        return owed + column - (jnp.arange(len(column)) == user), user

    return lax.scan(give, jnp.zeros_like(share[:, 0]), share.T)[1]


def _by_group(group: Array, mask: Array | bool) -> Array:
    """[eMBB users + 1] how many PRBs of each group are in `mask`."""
    return jnp.zeros(MAX_USERS + 1, jnp.int32).at[group].add(jnp.int32(mask))


resource_proportional.does_without = drra_urllc.does_without = FRUGAL  # type: ignore[attr-defined]
