"""What the mixed-integer programs of both slices share."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import optimize, sparse

from jaxran import checks
from jaxran.schedulers.problems import NOBODY

MAX_PAIRS = 20_000


class PenaltyBound(NamedTuple):
    """The optimum of a penalised objective lies between `found` and `limit`."""

    found: float  # the objective of `owner`
    limit: float  # no allocation scores higher, even if time ran out
    owner: np.ndarray  # [prbs] the best assignment found


def owner_of(
    user: np.ndarray, prb: np.ndarray, prbs: int, solution: np.ndarray | None
) -> np.ndarray:
    """[prbs] from a solution that begins with the use of each (`user`, `prb`) pair."""
    owner = np.full(prbs, NOBODY)
    if solution is not None:
        used = solution[: len(user)] > 0.5
        owner[prb[used]] = user[used]
    return owner


def members(group: np.ndarray, groups: int) -> sparse.coo_array:
    """[groups, entries] 1 where an entry is in a group."""
    entries = np.arange(len(group))
    return sparse.coo_array((np.ones(len(group)), (group, entries)), shape=(groups, len(group)))


def rule(blocks: list[Any], low: Any = -np.inf, high: float = np.inf) -> Any:
    """Limits on the rows of these matrices, put side by side."""
    return optimize.LinearConstraint(sparse.hstack(blocks, format="csr"), low, high)


def solve(
    cost: np.ndarray, whole: np.ndarray, upper: Any, rules: list[Any], deadline: float, gap: float
) -> optimize.OptimizeResult:
    """Minimise `cost` over variables from 0 to `upper`, to within the share `gap`."""
    options = {"time_limit": max(deadline - time.monotonic(), 1e-3), "mip_rel_gap": gap}
    # HiGHS's presolve cuts off the optimum of about one small eMBB problem in forty.
    options["presolve"] = False
    limits = optimize.Bounds(0, upper)
    return optimize.milp(cost, integrality=whole, bounds=limits, constraints=rules, options=options)


def most(solution: optimize.OptimizeResult, ceiling: int) -> int:
    """The proved limit on a count that was maximised."""
    return int(min(ceiling, highest(solution) + 1e-6))


def highest(solution: optimize.OptimizeResult) -> float:
    """The proved limit on a sum that was maximised."""
    bound = solution.get("mip_dual_bound")
    return np.inf if bound is None else -float(bound)


def deadline_for(matrix: Any, seconds: float) -> float:
    """When a solver must stop. It refuses a [users, prbs] `matrix` that is too large."""
    checks.in_range("seconds", seconds, 0)
    checks.at_most("users x PRBs", np.size(matrix), "the limit for bounds", MAX_PAIRS)
    return time.monotonic() + seconds


def on_host(problem: Any) -> Any:
    """The complete problem in NumPy's float64."""
    with jax.enable_x64(True):
        complete = jax.device_get(problem.complete())
    return jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, complete)
