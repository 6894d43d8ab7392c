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
from jaxran.schedulers.problems import (
    BUDGET_SLACK,
    NOBODY,
    SATISFIED_AT,
    EmbbProblem,
    UrllcProblem,
)

MAX_PAIRS = 20_000
_TANGENT_RATIO = 1.6  # between neighbouring tangent points; they overstate by 0.028 nats at most
_LEAST_POWER = 1e-3  # the first tangent point, as a multiple of an equal share of the budget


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


def urllc_optimum(problem: UrllcProblem, seconds: float = 10.0) -> UrllcOptimum:
    """Solve a mini-slot exactly, one aim after another."""
    deadline = _deadline(problem.power_w, seconds)
    problem = _on_host(problem)
    (users, prbs), needed = problem.power_w.shape, problem.prbs_needed
    limit_w = problem.budget_w * BUDGET_SLACK
    user, prb = np.nonzero((problem.power_w <= limit_w) & problem.usable & (needed > 0)[:, None])
    owner = np.full(prbs, NOBODY)
    if not len(user):
        return UrllcOptimum(0, 0, 0.0, owner, 0, True)

    # Variables: whether each pair is used, then whether each user is served.
    power_w, nothing = problem.power_w[user, prb], np.zeros(users)
    share = np.append(power_w / max(limit_w, 1e-300), nothing)
    served = np.append(np.zeros(len(user)), needed > 0)
    punctures = np.append(problem.occupied[prb], nothing)
    rules = [
        _rule([_members(prb, prbs), sparse.coo_array((prbs, users))], high=1),
        _rule([_members(user, users), sparse.diags_array(-1.0 * needed)], 0, 0),
        optimize.LinearConstraint(share, ub=1),
    ]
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
    used = best[: len(user)] > 0
    owner[prb[used]] = user[used]
    figures = int(served @ best), int(punctures @ best), float(power_w[used].sum())
    return UrllcOptimum(*figures, owner, served_bound, bool(proved))


def embb_bound(problem: EmbbProblem, seconds: float = 10.0, gap: float = 0.003) -> EmbbBound:
    """Bound a slot from above, with each PRB's concave rate replaced by tangents to it.

    The search stops within `gap` of the relaxation's best rate; tangents add about 0.5 % more.
    """
    deadline = _deadline(problem.gain, seconds)
    problem = _on_host(problem)
    users, prbs = problem.gain.shape
    needed = SATISFIED_AT * problem.min_rate_mbps * math.log(2) / problem.prb_mhz
    usable = max(int(problem.usable.sum()), 1)
    snr = problem.gain * problem.budget_w * BUDGET_SLACK / usable  # at an equal share of the power
    user, prb = np.nonzero((snr > 0) & problem.usable)
    pairs, owner = len(user), np.full(prbs, NOBODY)
    absent = int(np.sum((needed <= 0) & ~problem.allowed.any(axis=1)))
    if not pairs:
        return EmbbBound(int(np.sum(needed <= 0)) - absent, 0.0, owner, True)

    # Variables: each pair's use, power in equal shares and nats; whether each user is satisfied.
    by_pair, by_user = sparse.eye_array(pairs), _members(user, users)
    on_pairs = [np.ones(pairs), np.zeros(pairs), np.zeros(pairs)]

    def vector(part: int) -> np.ndarray:
        return np.concatenate([*np.roll(on_pairs, part, axis=0), np.zeros(users)])

    def blank(rows: int, columns: int) -> sparse.coo_array:
        return sparse.coo_array((rows, columns))

    satisfied = np.append(np.zeros(3 * pairs), np.ones(users))
    rules = [
        _rule([_members(prb, prbs), blank(prbs, 2 * pairs + users)], high=1),
        _rule([-usable * by_pair, by_pair, blank(pairs, pairs + users)], high=0),
        optimize.LinearConstraint(vector(1), ub=usable),
        _rule([blank(users, 2 * pairs), by_user, sparse.diags_array(-needed)], low=0),
        _tangents(snr[user, prb], usable, users),
    ]
    whole = vector(0) + satisfied
    upper = np.where(whole, 1, np.inf)
    counting = _solve(-satisfied, whole, upper, rules, (time.monotonic() + deadline) / 2, gap=0)
    most = _most(counting, users)
    rules.append(optimize.LinearConstraint(satisfied, lb=most))
    rating = _solve(-vector(2), whole, upper, rules, deadline, gap)

    found = counting.x if rating.x is None else rating.x
    if found is not None:
        used = found[:pairs] > 0.5
        owner[prb[used]] = user[used]
    nats = np.log1p(usable * snr.max(axis=0)[problem.usable]).sum()  # all the power on every PRB
    nats = min(nats, -(rating.get("mip_dual_bound") or -np.inf))
    rate_mbps = float(nats * problem.prb_mhz / math.log(2))
    return EmbbBound(most - absent, rate_mbps, owner, bool(counting.success and rating.success))


def _tangents(snr: np.ndarray, most_power: int, users: int) -> optimize.LinearConstraint:
    """nats <= intercept x use + slope x power, at points spaced evenly in ln(1 + SNR)."""
    low, high = np.log1p(snr * _LEAST_POWER), np.log1p(snr * most_power)
    counts = 2 + ((high - low) / math.log(_TANGENT_RATIO)).astype(int)
    pair = np.repeat(np.arange(len(snr)), counts)
    nats = np.concatenate([np.linspace(*span) for span in zip(low, high, counts, strict=True)])
    rows = _members(pair, len(snr)).T
    intercept, slope = nats + np.expm1(-nats), snr[pair] * np.exp(-nats)
    blocks = [rows * -intercept[:, None], rows * -slope[:, None], rows]
    return _rule([*blocks, sparse.coo_array((len(pair), users))], high=0)


def _members(group: np.ndarray, groups: int) -> sparse.coo_array:
    entries = np.arange(len(group))
    return sparse.coo_array((np.ones(len(group)), (group, entries)), shape=(groups, len(group)))


def _rule(blocks: list[Any], low: float = -np.inf, high: float = np.inf) -> Any:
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
    bound = solution.get("mip_dual_bound")
    return ceiling if bound is None else int(min(ceiling, 1e-6 - bound))


def _deadline(matrix: Any, seconds: float) -> float:
    checks.in_range("seconds", seconds, 0)
    checks.at_most("users x PRBs", np.size(matrix), "the limit for bounds", MAX_PAIRS)
    return time.monotonic() + seconds


def _on_host(problem: Any) -> Any:
    with jax.enable_x64(True):
        complete = jax.device_get(problem.complete())
    return jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, complete)
