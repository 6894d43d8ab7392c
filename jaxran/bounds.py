"""The best that any scheduler could do on one problem, by mixed-integer programming with HiGHS.

These run on the host in float64, and are not for use under `jit`.
"""

import math
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import optimize, sparse

from jaxran import checks
from jaxran.schedulers.power import SHORTFALL_PRICE, penalty_power
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    PUNCTURE_PRICE,
    SATISFIED_AT,
    UNSERVED_PRICE,
    EmbbProblem,
    UrllcProblem,
)

MAX_PAIRS = 20_000
_TANGENT_RATIO = 1.6  # between neighbouring tangent points; they overstate by 0.028 nats at most
_COARSE_RATIO = 4.0  # where more tangents are added as they are needed
_LEAST_POWER = 1e-3  # the first tangent point, as a multiple of an equal share of the budget
_penalty_power = jax.jit(penalty_power)


class UrllcOptimum(NamedTuple):
    """Most users served, then fewest punctures, then least power."""

    served: int
    punctures: int
    power_w: float
    owner: np.ndarray  # [prbs]
    served_bound: int  # holds even if time ran out
    proved: bool  # false if time ran out: the figures are then only the best found


class EmbbBound(NamedTuple):
    """Limits that hold even if time ran out, and ignore `margin`."""

    satisfied: int  # no allocation satisfies more users
    rate_mbps: float  # no allocation that satisfies that many has a higher sum rate
    owner: np.ndarray  # [prbs] the best assignment found; `admit_power` gives its powers
    proved: bool  # false if time ran out: the limits may then be loose


class PenaltyBound(NamedTuple):
    """The optimum of a penalised objective lies between `found` and `limit`."""

    found: float  # the objective of `owner`
    limit: float  # no allocation scores higher, even if time ran out
    owner: np.ndarray  # [prbs] the best assignment found


def urllc_optimum(problem: UrllcProblem, seconds: float = 10.0) -> UrllcOptimum:
    """Solve a mini-slot exactly, one aim after another.

    Args:
        problem: One mini-slot, with `power_w` [users, prbs].
        seconds: The solver's time for all three aims.

    Example:
        `urllc_optimum(UrllcProblem([[0.1, 0.2]], [1], [True, False], 0.25)).owner`
    """
    deadline = _deadline(problem.power_w, seconds)
    choices = _Choices.of(_on_host(problem))
    if not len(choices.user):
        return UrllcOptimum(0, 0, 0.0, choices.owner(np.zeros(0)), 0, True)
    served, punctures, share, rules = (
        choices.served,
        choices.punctures,
        choices.share,
        choices.rules,
    )
    best, proved, served_bound = np.zeros(len(served)), True, int(served.sum())
    for aim, cost in enumerate((-served, punctures, share)):
        scale = 1e3 / max(share @ best, 1e-9) if cost is share else 1
        solution = _solve(scale * cost, np.ones(len(cost)), 1, rules, deadline, gap=1e-6)
        if solution.x is not None and (aim == 0 or cost @ solution.x.round() <= cost @ best):
            best = solution.x.round()
        if aim == 0:
            served_bound = min(served_bound, _most(solution, served_bound))
        proved &= solution.success
        rules.append(optimize.LinearConstraint(cost, ub=cost @ best))
    used_w = choices.power_w[np.flatnonzero(best[: len(choices.user)])]
    figures = int(served @ best), int(punctures @ best), float(used_w.sum())
    return UrllcOptimum(*figures, choices.owner(best), served_bound, bool(proved))


def urllc_penalty_bound(problem: UrllcProblem, seconds: float = 10.0) -> PenaltyBound:
    """The best of -(watts + 2 x punctures + 10 x unserved users), which is Setayesh's eq. 20.

    Args:
        problem: One mini-slot, with `power_w` [users, prbs].
        seconds: The solver's time.

    Example:
        `urllc_penalty_bound(UrllcProblem([[0.1, 0.2]], [1], [True, False], 0.25)).found`
    """
    deadline = _deadline(problem.power_w, seconds)
    choices = _Choices.of(_on_host(problem))
    cost = choices.power_w + PUNCTURE_PRICE * choices.punctures - UNSERVED_PRICE * choices.served
    idle = -UNSERVED_PRICE * float(choices.served.sum())
    if not len(choices.user):
        return PenaltyBound(idle, idle, choices.owner(np.zeros(0)))
    solution = _solve(cost, np.ones(len(cost)), 1, choices.rules, deadline, gap=1e-6)
    best = np.zeros(len(cost)) if solution.x is None else solution.x.round()
    found = idle - float(cost @ best)
    return PenaltyBound(found, max(found, min(idle + _highest(solution), 0)), choices.owner(best))


def embb_bound(problem: EmbbProblem, seconds: float = 10.0, gap: float = 0.003) -> EmbbBound:
    """Bound a slot from above, with each PRB's concave rate replaced by tangents to it.

    Args:
        problem: One slot, with `gain` [users, prbs].
        seconds: The solver's time.
        gap: It stops within this share of the relaxation's best rate. Tangents add about 0.5 %.

    Example:
        `embb_bound(EmbbProblem([[90.0, 40.0], [5.0, 8.0]], 0.72, 0.75, 1.0)).satisfied`
    """
    deadline = _deadline(problem.gain, seconds)
    problem = _on_host(problem)
    pairs, users = _Pairs.of(problem), len(problem.gain)
    needed = SATISFIED_AT * problem.min_rate_mbps / pairs.mbps_per_nat
    absent = int(np.sum((needed <= 0) & ~problem.allowed.any(axis=1)))
    if not len(pairs.user):
        return EmbbBound(int(np.sum(needed <= 0)) - absent, 0.0, pairs.owner(None), True)

    satisfied = pairs.vector(by_user=1)
    rules = [*pairs.rules(_TANGENT_RATIO), pairs.at_least(1, -needed, 0)]
    whole = pairs.vector(use=1, by_user=1)
    upper = np.where(whole, 1, np.inf)
    counting = _solve(-satisfied, whole, upper, rules, (time.monotonic() + deadline) / 2, gap=0)
    most = _most(counting, users)
    rules.append(optimize.LinearConstraint(satisfied, lb=most))
    rating = _solve(pairs.vector(nats=-1), whole, upper, rules, deadline, gap)
    owner = pairs.owner(counting.x if rating.x is None else rating.x)
    rate_mbps = float(min(pairs.most_nats(), _highest(rating)) * pairs.mbps_per_nat)
    return EmbbBound(most - absent, rate_mbps, owner, bool(counting.success and rating.success))


def embb_penalty_bound(
    problem: EmbbProblem, seconds: float = 10.0, gap_mbps: float = 0.2, start: Any = None
) -> PenaltyBound:
    """The best of sum rate - 100 x squared shortfalls in Mbit/s, which is Setayesh's eq. 13.

    It ignores `margin`. Each round adds the tangents at the last assignment's best powers, so
    the relaxation becomes exact wherever the search has been.

    Args:
        problem: One slot, with `gain` [users, prbs].
        seconds: The solver's time.
        gap_mbps: It stops when `limit` is this near to `found`.
        start: [prbs] an assignment to begin from. A good one saves rounds.

    Example:
        `embb_penalty_bound(EmbbProblem([[90.0, 40.0], [5.0, 8.0]], 0.72, 0.75, 1.0)).limit`
    """
    deadline = _deadline(problem.gain, seconds)
    problem = _on_host(problem._replace(margin=None))
    pairs, price = _Pairs.of(problem), SHORTFALL_PRICE
    least_mbps = problem.min_rate_mbps * problem.gain.any(axis=1)

    def penalty_tangent(short_mbps: np.ndarray) -> optimize.LinearConstraint:
        slope = 2 * price * short_mbps
        return pairs.at_least(slope * pairs.mbps_per_nat, 1, slope * (least_mbps - short_mbps / 2))

    rules = pairs.rules(_COARSE_RATIO) if len(pairs.user) else []
    rules += [penalty_tangent(least_mbps * share) for share in np.linspace(0.02, 1, 50) ** 2]
    cost, whole = pairs.vector(nats=-pairs.mbps_per_nat, by_user=1), pairs.vector(use=1)
    owner = np.where(
        problem.usable, problem.gain.argmax(axis=0) if start is None else start, NOBODY
    )
    best = PenaltyBound(-np.inf, pairs.most_nats() * pairs.mbps_per_nat, owner)
    while True:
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
            return best._replace(limit=max(best.limit, best.found))
        level = np.where(snr > 0, (1 + snr) / np.maximum(problem.gain, 1e-300), 0).max(axis=1)
        nats = np.log(np.maximum(level[:, None] * problem.gain, 1))[pairs.user, pairs.prb]
        rules += [pairs.tangents(np.arange(len(nats)), nats), penalty_tangent(short_mbps)]
        gap = gap_mbps / 2 / max(abs(best.found), abs(best.limit), 1)
        solution = _solve(cost, whole, np.where(whole, 1, np.inf), rules, deadline, gap)
        best, owner = (
            best._replace(limit=min(best.limit, _highest(solution))),
            pairs.owner(solution.x),
        )


class _Choices(NamedTuple):
    """A mini-slot's variables: whether each pair is used, then whether each user is served."""

    user: np.ndarray  # [pairs]
    prb: np.ndarray  # [pairs]
    prbs: int
    served: np.ndarray  # [variables] as are the next three
    punctures: np.ndarray
    power_w: np.ndarray
    share: np.ndarray  # of the budget
    rules: list[Any]

    @classmethod
    def of(cls, problem: UrllcProblem) -> "_Choices":
        (users, prbs), needed = problem.power_w.shape, problem.prbs_needed
        limit_w, nothing = problem.budget_w * BUDGET_SLACK, np.zeros(users)
        user, prb = np.nonzero(
            (problem.power_w <= limit_w) & problem.usable & (needed > 0)[:, None]
        )
        power_w = np.append(problem.power_w[user, prb], nothing)
        share = power_w / max(limit_w, 1e-300)
        rules = [
            _rule([_members(prb, prbs), sparse.coo_array((prbs, users))], high=1),
            _rule([_members(user, users), sparse.diags_array(-1.0 * needed)], 0, 0),
            optimize.LinearConstraint(share, ub=1),
        ]
        served = np.append(np.zeros(len(user)), needed > 0)
        punctures = np.append(problem.occupied[prb], nothing)
        return cls(user, prb, prbs, served, punctures, power_w, share, rules)

    def owner(self, solution: np.ndarray) -> np.ndarray:
        return _owner(self.user, self.prb, self.prbs, solution)


class _Pairs(NamedTuple):
    """A slot's variables: each pair's use, power in equal shares and nats, then one a user."""

    user: np.ndarray  # [pairs]
    prb: np.ndarray  # [pairs]
    snr: np.ndarray  # [users, prbs] at an equal share of the power
    shares: int  # the usable PRBs
    mbps_per_nat: float

    @classmethod
    def of(cls, problem: EmbbProblem) -> "_Pairs":
        shares = max(int(problem.usable.sum()), 1)
        snr = problem.usable * problem.gain * problem.budget_w * BUDGET_SLACK / shares
        user, prb = np.nonzero(snr > 0)
        return cls(user, prb, snr, shares, float(problem.prb_mhz) / math.log(2))

    def vector(
        self, use: float = 0, power: float = 0, nats: float = 0, by_user: float = 0
    ) -> np.ndarray:
        return np.repeat([use, power, nats, by_user], [len(self.user)] * 3 + [len(self.snr)])

    def rules(self, ratio: float) -> list[Any]:
        """One owner a PRB, the budget, and tangents at SNRs that are `ratio` apart."""
        (users, prbs), pairs = self.snr.shape, len(self.user)
        by_pair, snr = sparse.eye_array(pairs), self.snr[self.user, self.prb]
        low, high = np.log1p(snr * _LEAST_POWER), np.log1p(snr * self.shares)
        counts = 2 + ((high - low) / math.log(ratio)).astype(int)
        nats = np.concatenate([np.linspace(*span) for span in zip(low, high, counts, strict=True)])
        return [
            _rule([_members(self.prb, prbs), sparse.coo_array((prbs, 2 * pairs + users))], high=1),
            _rule(
                [-self.shares * by_pair, by_pair, sparse.coo_array((pairs, pairs + users))], high=0
            ),
            optimize.LinearConstraint(self.vector(power=1), ub=self.shares),
            self.tangents(np.repeat(np.arange(pairs), counts), nats),
        ]

    def tangents(self, pair: np.ndarray, nats: np.ndarray) -> optimize.LinearConstraint:
        """nats <= intercept x use + slope x power, touching each `pair`'s curve at those `nats`."""
        rows, snr = _members(pair, len(self.user)).T, self.snr[self.user, self.prb]
        intercept, slope = nats + np.expm1(-nats), snr[pair] * np.exp(-nats)
        blocks = [rows * -intercept[:, None], rows * -slope[:, None], rows]
        return _rule([*blocks, sparse.coo_array((len(pair), len(self.snr)))], high=0)

    def at_least(self, of_nats: Any, of_own: Any, low: Any) -> optimize.LinearConstraint:
        """For each user, `of_nats` x its nats + `of_own` x its own variable >= `low`."""
        users, ones = len(self.snr), np.ones(len(self.snr))
        nats = _members(self.user, users) * (of_nats * ones)[:, None]
        blank = sparse.coo_array((users, 2 * len(self.user)))
        return _rule([blank, nats, sparse.diags_array(of_own * ones)], low=low)

    def most_nats(self) -> float:
        """What all the power on every PRB would give."""
        return float(np.log1p(self.shares * self.snr.max(axis=0, initial=0)).sum())

    def owner(self, solution: np.ndarray | None) -> np.ndarray:
        return _owner(self.user, self.prb, self.snr.shape[1], solution)


def _owner(user: np.ndarray, prb: np.ndarray, prbs: int, solution: np.ndarray | None) -> np.ndarray:
    owner = np.full(prbs, NOBODY)
    if solution is not None:
        used = solution[: len(user)] > 0.5
        owner[prb[used]] = user[used]
    return owner


def _members(group: np.ndarray, groups: int) -> sparse.coo_array:
    entries = np.arange(len(group))
    return sparse.coo_array((np.ones(len(group)), (group, entries)), shape=(groups, len(group)))


def _rule(blocks: list[Any], low: Any = -np.inf, high: float = np.inf) -> Any:
    return optimize.LinearConstraint(sparse.hstack(blocks, format="csr"), low, high)


def _solve(
    cost: np.ndarray, whole: np.ndarray, upper: Any, rules: list[Any], deadline: float, gap: float
) -> optimize.OptimizeResult:
    options = {"time_limit": max(deadline - time.monotonic(), 1e-3), "mip_rel_gap": gap}
    # HiGHS's presolve cuts off the optimum of about one small eMBB problem in forty.
    options["presolve"] = False
    limits = optimize.Bounds(0, upper)
    return optimize.milp(cost, integrality=whole, bounds=limits, constraints=rules, options=options)


def _most(solution: optimize.OptimizeResult, ceiling: int) -> int:
    """The proved limit on a count that was maximised."""
    return int(min(ceiling, _highest(solution) + 1e-6))


def _highest(solution: optimize.OptimizeResult) -> float:
    """The proved limit on a sum that was maximised."""
    bound = solution.get("mip_dual_bound")
    return np.inf if bound is None else -float(bound)


def _deadline(matrix: Any, seconds: float) -> float:
    checks.in_range("seconds", seconds, 0)
    checks.at_most("users x PRBs", np.size(matrix), "the limit for bounds", MAX_PAIRS)
    return time.monotonic() + seconds


def _on_host(problem: Any) -> Any:
    with jax.enable_x64(True):
        complete = jax.device_get(problem.complete())
    return jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, complete)
