"""The optimum of one mini-slot."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from jaxran.bounds import program
from jaxran.bounds.program import PenaltyBound
from jaxran.schedulers.problems import BUDGET_SLACK, PUNCTURE_PRICE, UNSERVED_PRICE, UrllcProblem


class UrllcOptimum(NamedTuple):
    """Most users served, then fewest punctures, then least power."""

    served: int
    punctures: int
    power_w: float
    owner: np.ndarray  # [prbs]
    served_bound: int  # holds even if time ran out
    proved: bool  # false if time ran out: the figures are then only the best found


def urllc_optimum(problem: UrllcProblem, seconds: float = 10.0) -> UrllcOptimum:
    """Solve a mini-slot exactly, one aim after another.

    Args:
        problem: One mini-slot, with `power_w` [users, prbs].
        seconds: The solver's time for all three aims.

    Example:
        `urllc_optimum(UrllcProblem([[0.1, 0.2]], [1], [True, False], 0.25)).owner`
    """
    deadline = program.deadline_for(problem.power_w, seconds)
    choices = _Choices.of(program.on_host(problem))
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
        solution = program.solve(scale * cost, np.ones(len(cost)), 1, rules, deadline, gap=1e-6)
        if solution.x is not None and (aim == 0 or cost @ solution.x.round() <= cost @ best):
            best = solution.x.round()
        if aim == 0:
            served_bound = min(served_bound, program.most(solution, served_bound))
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
    deadline = program.deadline_for(problem.power_w, seconds)
    choices = _Choices.of(program.on_host(problem))
    cost = choices.power_w + PUNCTURE_PRICE * choices.punctures - UNSERVED_PRICE * choices.served
    idle = -UNSERVED_PRICE * float(choices.served.sum())
    if not len(choices.user):
        return PenaltyBound(idle, idle, choices.owner(np.zeros(0)))
    solution = program.solve(cost, np.ones(len(cost)), 1, choices.rules, deadline, gap=1e-6)
    best = np.zeros(len(cost)) if solution.x is None else solution.x.round()
    found = idle - float(cost @ best)
    return PenaltyBound(
        found, max(found, min(idle + program.highest(solution), 0)), choices.owner(best)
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
            program.rule([program.members(prb, prbs), sparse.coo_array((prbs, users))], high=1),
            program.rule([program.members(user, users), sparse.diags_array(-1.0 * needed)], 0, 0),
            optimize.LinearConstraint(share, ub=1),
        ]
        served = np.append(np.zeros(len(user)), needed > 0)
        punctures = np.append(problem.occupied[prb], nothing)
        return cls(user, prb, prbs, served, punctures, power_w, share, rules)

    def owner(self, solution: np.ndarray) -> np.ndarray:
        return program.owner_of(self.user, self.prb, self.prbs, solution)
