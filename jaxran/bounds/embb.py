"""Limits on one slot of eMBB, with each PRB's concave rate replaced by tangents to it."""

import itertools
import math
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import optimize, sparse

from jaxran.bounds import program
from jaxran.bounds.program import PenaltyBound
from jaxran.schedulers.power import SHORTFALL_PRICE, penalty_power
from jaxran.schedulers.problems import BUDGET_SLACK, NOBODY, SATISFIED_AT, EmbbProblem

_TANGENT_RATIO = 1.6  # between neighbouring tangent points; they overstate by 0.028 nats at most
_COARSE_RATIO = 8.0  # where more tangents are added as they are needed
_NEARBY = (0.37, 0.64, 1, 1.57, 2.7)  # multiples of the first water levels, which get tangents too
_COUNTING_ROUNDS = 2
_LEAST_POWER = 1e-3  # the first tangent point, as a multiple of an equal share of the budget
_penalty_power = jax.jit(penalty_power)


class EmbbBound(NamedTuple):
    """Limits that hold even if time ran out, and ignore `margin`."""

    satisfied: int  # no allocation satisfies more users
    rate_mbps: float  # no allocation that satisfies that many has a higher sum rate
    owner: np.ndarray  # [prbs] the best assignment found; `admit_power` gives its powers
    proved: bool  # false if time ran out: the limits may then be loose


def embb_bound(problem: EmbbProblem, seconds: float = 10.0, gap: float = 0.003) -> EmbbBound:
    """Bound a slot from above, with each PRB's concave rate replaced by tangents to it.

    Args:
        problem: One slot, with `gain` [users, prbs].
        seconds: The solver's time.
        gap: It stops within this share of the relaxation's best rate. Tangents add about 0.5 %.

    Example:
        `embb_bound(EmbbProblem([[90.0, 40.0], [5.0, 8.0]], 0.72, 0.75, 1.0)).satisfied`
    """
    deadline = program.deadline_for(problem.gain, seconds)
    problem = program.on_host(problem)
    pairs, users = _Pairs.of(problem), len(problem.gain)
    needed = SATISFIED_AT * problem.min_rate_mbps / pairs.mbps_per_nat
    absent = int(np.sum((needed <= 0) & ~problem.allowed.any(axis=1)))
    if not len(pairs.user):
        return EmbbBound(int(np.sum(needed <= 0)) - absent, 0.0, pairs.owner(None), True)

    satisfied = pairs.vector(by_user=1)
    rules = [*pairs.rules(_TANGENT_RATIO), pairs.at_least(1, -needed, 0)]
    whole = pairs.vector(use=1, by_user=1)
    upper = np.where(whole, 1, np.inf)
    counting = program.solve(
        -satisfied, whole, upper, rules, (time.monotonic() + deadline) / 2, gap=0
    )
    most = program.most(counting, users)
    rules.append(optimize.LinearConstraint(satisfied, lb=most))
    rating = program.solve(pairs.vector(nats=-1), whole, upper, rules, deadline, gap)
    owner = pairs.owner(counting.x if rating.x is None else rating.x)
    rate_mbps = float(min(pairs.most_nats(), program.highest(rating)) * pairs.mbps_per_nat)
    return EmbbBound(most - absent, rate_mbps, owner, bool(counting.success and rating.success))


def embb_penalty_bound(
    problem: EmbbProblem, seconds: float = 10.0, gap_mbps: float = 0.2, start: Any = None
) -> PenaltyBound:
    """The best of sum rate - 100 x squared shortfalls in Mbit/s, which is Setayesh's eq. 13.

    It ignores `margin`. Each round adds the tangents at the last assignment's best powers, so
    the relaxation becomes exact wherever the search has been. The first rounds ask only that each
    user hold a whole number of PRBs, which is far quicker and nearly as tight.

    Args:
        problem: One slot, with `gain` [users, prbs].
        seconds: The solver's time.
        gap_mbps: It stops when `limit` is this near to `found`.
        start: [prbs] an assignment to begin from. A good one saves rounds.

    Example:
        `embb_penalty_bound(EmbbProblem([[90.0, 40.0], [5.0, 8.0]], 0.72, 0.75, 1.0)).limit`
    """
    deadline = program.deadline_for(problem.gain, seconds)
    problem = program.on_host(problem._replace(margin=None))
    pairs, price = _Pairs.of(problem), SHORTFALL_PRICE
    least_mbps = problem.min_rate_mbps * problem.gain.any(axis=1)

    def penalty_tangent(short_mbps: np.ndarray) -> optimize.LinearConstraint:
        slope = 2 * price * short_mbps
        return pairs.at_least(slope * pairs.mbps_per_nat, 1, slope * (least_mbps - short_mbps / 2))

    rules = pairs.rules(_COARSE_RATIO) if len(pairs.user) else []
    rules += [penalty_tangent(least_mbps * share) for share in np.linspace(0.02, 1, 50) ** 2]
    rules.append(pairs.counted())
    cost = pairs.vector(nats=-pairs.mbps_per_nat, by_user=1)
    upper = np.where(pairs.vector(use=1), 1, np.inf)
    owner = np.where(
        problem.usable, problem.gain.argmax(axis=0) if start is None else start, NOBODY
    )
    best = PenaltyBound(-np.inf, pairs.most_nats() * pairs.mbps_per_nat, owner)
    for turn in itertools.count():
        with jax.enable_x64(True):
            power_w = np.asarray(_penalty_power(problem, owner, headroom_mbps=0).power_w)
        snr = (owner == np.arange(len(least_mbps))[:, None]) * problem.gain * power_w
        rate_mbps = pairs.mbps_per_nat * np.log1p(snr).sum(axis=1)
        short_mbps = np.maximum(least_mbps - rate_mbps, 0)
        if (found := float(rate_mbps.sum() - price * short_mbps @ short_mbps)) > best.found:
            best = best._replace(found=found, owner=owner)
        if not len(pairs.user):
            return best._replace(limit=best.found)
        if best.limit - best.found <= gap_mbps or time.monotonic() > deadline:
            break
        level = np.where(snr > 0, (1 + snr) / np.maximum(problem.gain, 1e-300), 0).max(axis=1)
        level = np.where(level > 0, level, level.min(where=level > 0, initial=level.max()))
        rules += [pairs.at_level(level * near) for near in ((1,) if turn else _NEARBY)]
        rules.append(penalty_tangent(short_mbps))
        whole = pairs.vector(use=turn >= _COUNTING_ROUNDS, count=1)
        gap = gap_mbps / 2 / max(abs(best.found), abs(best.limit), 1)
        solution = program.solve(cost, whole, upper, rules, deadline, gap)
        best = best._replace(limit=min(best.limit, program.highest(solution)))
        owner = pairs.owner(solution.x)
    return best._replace(limit=max(best.limit, best.found))


class _Pairs(NamedTuple):
    """A slot's variables: each pair's use, power in equal shares and nats, then two a user."""

    user: np.ndarray  # [pairs]
    prb: np.ndarray  # [pairs]
    snr: np.ndarray  # [users, prbs] at an equal share of the power
    shares: int  # the usable PRBs
    share_w: float
    mbps_per_nat: float

    @classmethod
    def of(cls, problem: EmbbProblem) -> "_Pairs":
        shares = max(int(problem.usable.sum()), 1)
        share_w = float(problem.budget_w) * BUDGET_SLACK / shares
        snr = problem.usable * problem.gain * share_w
        user, prb = np.nonzero(snr > 0)
        return cls(user, prb, snr, shares, share_w, float(problem.prb_mhz) / math.log(2))

    @property
    def sizes(self) -> dict[str, int]:
        """How many variables there are of each kind, in their order."""
        pairs, users = len(self.user), len(self.snr)
        return {"use": pairs, "power": pairs, "nats": pairs, "by_user": users, "count": users}

    def vector(self, **values: float) -> np.ndarray:
        """[variables] a value for each kind that is named, and 0 for the others."""
        return np.concatenate([np.full(n, values.get(k, 0.0)) for k, n in self.sizes.items()])

    def rule(self, low: Any = -np.inf, high: float = np.inf, **blocks: Any) -> Any:
        """Limits on sums of the kinds that are named, each times its matrix."""
        (rows,) = {block.shape[0] for block in blocks.values()}
        every = [blocks.get(k, sparse.coo_array((rows, n))) for k, n in self.sizes.items()]
        return program.rule(every, low, high)

    def rules(self, ratio: float) -> list[Any]:
        """One owner a PRB, the budget, and tangents at SNRs that are `ratio` apart."""
        pairs = len(self.user)
        by_pair, snr = sparse.eye_array(pairs), self.snr[self.user, self.prb]
        low, high = np.log1p(snr * _LEAST_POWER), np.log1p(snr * self.shares)
        counts = 2 + ((high - low) / math.log(ratio)).astype(int)
        nats = np.concatenate([np.linspace(*span) for span in zip(low, high, counts, strict=True)])
        return [
            self.rule(use=program.members(self.prb, self.snr.shape[1]), high=1),
            self.rule(use=-self.shares * by_pair, power=by_pair, high=0),
            optimize.LinearConstraint(self.vector(power=1), ub=self.shares),
            self.tangents(np.repeat(np.arange(pairs), counts), nats),
        ]

    def counted(self) -> optimize.LinearConstraint:
        """Each user's count is of the PRBs that it holds."""
        users = len(self.snr)
        return self.rule(
            0, 0, use=program.members(self.user, users), count=-sparse.eye_array(users)
        )

    def tangents(self, pair: np.ndarray, nats: np.ndarray) -> optimize.LinearConstraint:
        """nats <= intercept x use + slope x power, touching each `pair`'s curve at those `nats`."""
        rows, snr = program.members(pair, len(self.user)).T, self.snr[self.user, self.prb]
        intercept, slope = nats + np.expm1(-nats), snr[pair] * np.exp(-nats)
        use, power = rows * -intercept[:, None], rows * -slope[:, None]
        return self.rule(use=use, power=power, nats=rows, high=0)

    def at_level(self, level_w: np.ndarray) -> optimize.LinearConstraint:
        """The tangents where each user's PRBs are filled to its water level."""
        filled = level_w[:, None] / self.share_w * self.snr
        nats = np.log(np.maximum(filled, 1))[self.user, self.prb]
        return self.tangents(np.arange(len(nats)), nats)

    def at_least(self, of_nats: Any, of_own: Any, low: Any) -> optimize.LinearConstraint:
        """For each user, `of_nats` x its nats + `of_own` x its own variable >= `low`."""
        users, ones = len(self.snr), np.ones(len(self.snr))
        nats = program.members(self.user, users) * (of_nats * ones)[:, None]
        return self.rule(low, nats=nats, by_user=sparse.diags_array(of_own * ones))

    def most_nats(self) -> float:
        """What all the power on every PRB would give."""
        return float(np.log1p(self.shares * self.snr.max(axis=0, initial=0)).sum())

    def owner(self, solution: np.ndarray | None) -> np.ndarray:
        return program.owner_of(self.user, self.prb, self.snr.shape[1], solution)
