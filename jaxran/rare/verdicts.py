"""The count and the estimate together, and the verdict on each user.

Tilts reach only the causes that they list, so an estimate may be too low by any amount. It can
raise a lower limit, and so fail a user. It never lowers an upper one, so it never passes a user.
"""

from typing import Any

import numpy as np

from jaxran.rare.counter import Counter
from jaxran.rare.estimator import Estimator
from jaxran.rare.evidence import Estimates, Findings
from jaxran.rare.results import COUNTED, ESTIMATED, TOO_CLOSE, Counted, Losses
from jaxran.rare.tilts import catalog

_RESOLVED = 3  # a counted loss stands if its upper limit is within this factor of it
_NOTHING = Estimates(0.0, 0.0, 0.0, True)  # type: ignore[arg-type]


def is_resolved(counted: Estimates) -> np.ndarray:
    """Whether each loss lies within what was counted, and so wants no estimate."""
    return counted.settled & (counted.high <= _RESOLVED * counted.mean)


def combined(counted: Estimates, estimate: Estimates) -> tuple[Estimates, np.ndarray]:
    """The losses, and where they are estimated: below the count, if found and in agreement."""
    is_found = estimate.settled & ~is_resolved(counted)
    is_used = is_found & _agree(counted, estimate)
    # An estimate above the count's limit shows that the count has missed a long event.
    is_above = is_found & (estimate.mean > counted.high)
    high = np.where(is_above, estimate.high, counted.high)
    low = np.minimum(np.maximum(counted.low, estimate.low), estimate.mean)
    return estimate._replace(low=low).where(is_used, counted)._replace(high=high), is_used


def judge(counter: Counter, estimator: Estimator, found: Findings | None = None) -> Losses:
    """The results so far. `found` is the estimator's findings, if they are at hand."""
    runner, target, counted = counter.runner, counter.target, counter.findings
    found, sums, cells = found or estimator.findings(), counter.count.users, runner.cells
    users, is_estimated = combined(counted.users, found.users)
    late, late_is_estimated = combined(counted.late, found.late)
    is_idle = (counter.loads == 0) & (sums.packets == 0)
    users, late = _NOTHING.where(is_idle, users), _NOTHING.where(is_idle.all(), late)
    always_misses = ~is_idle & (counter.undrawn[:, None, None] >= target)
    meets, misses = (users.high <= target) & ~always_misses, (users.low > target) | always_misses
    mean, estimate = counted.late.at(-1), found.late.at(-1)

    def by_cell(values: Any) -> np.ndarray:
        if values.ndim == 1:
            return np.repeat(values, cells)
        return values.reshape(len(values) * cells, *values.shape[2:])

    user_causes = np.where(is_estimated[..., None], found.user_causes, counted.user_causes)
    # Where an estimate or a rising queue undid the count's verdict, more runs are the remedy.
    budget = np.maximum(counter.budget_to_decide(), 2 * counter.budget * (counter.needed == 0))
    budget = np.where(users.within(TOO_CLOSE), np.inf, budget)
    lost, packets, runs, slots = map(
        by_cell, (sums.lost, sums.packets, counter.runs, counter.slots)
    )
    return Losses(
        target=target,
        users=Estimates(*map(by_cell, users)),
        meets=by_cell(meets),
        misses=by_cell(misses),
        mean=late.at(-1),
        by_cause=(found if late_is_estimated[-1] else counted).causes * ~is_idle.all(),
        user_causes=by_cell(user_causes * ~is_idle[..., None]),
        by_deadline=late,
        deadlines_ms=runner.scenario.phy.timing().latency_ms(runner.scenario.ages),
        loads_per_ms=by_cell(counter.loads),
        method=by_cell(np.where(is_estimated, ESTIMATED, COUNTED)),
        deadline_method=np.where(late_is_estimated, ESTIMATED, COUNTED),
        counted=Counted(lost, packets, runs, slots, mean, counter.slots_run),
        estimate=estimate if late_is_estimated[-1] else None,
        estimate_disagrees=bool(estimate.settled and not _agree(mean, estimate)),
        budget_to_decide=by_cell(np.where(meets | misses, np.nan, budget)),
        episodes=by_cell(estimator.ledger.episodes),
        episode_slots=by_cell(estimator.slots),
        too_short=by_cell(counter.too_short),
        network_cells=cells,
        untilted=catalog.untilted(runner.scenario, runner.config),
        slots_run=runner.slots_run,
    )


def _agree(counted: Estimates, estimate: Estimates) -> np.ndarray:
    return (estimate.low <= counted.high) & (counted.low <= estimate.high)
