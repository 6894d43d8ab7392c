"""The count and the estimate together, and the verdict on each user.

Tilts reach only the causes that they list, so an estimate may be too low by any amount. It can
raise a lower limit, and so fail a user. It never lowers an upper one, so it never passes a user.
"""

from typing import Any

import numpy as np

from jaxran.rare.counter import Counter
from jaxran.rare.estimator import Estimator
from jaxran.rare.evidence import NOTHING, Estimates, Findings
from jaxran.rare.restarts import starts_alike
from jaxran.rare.results import COUNTED, ESTIMATED, TOO_CLOSE, Counted, Losses
from jaxran.rare.tilts import catalog

_RESOLVED = 3  # a counted loss stands if its upper limit is within this factor of it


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


def judge(
    counter: Counter, name: str, estimator: Estimator | None, found: Findings | None = None
) -> Losses:
    """One flow's results so far. `found` is its estimator's findings, if they are at hand."""
    runner, flow, played = counter.runner, counter.flows[name], counter.played
    target, counted, sums, cells = flow.target, flow.findings, flow.count.users, runner.cells
    if estimator is None:
        found = counted._replace(users=_unsettled(counted.users), late=_unsettled(counted.late))
    found = found or estimator.findings()  # type: ignore[union-attr]
    users, is_estimated = combined(counted.users, found.users)
    late, late_is_estimated = combined(counted.late, found.late)
    down, is_alike = flow.unavailability, starts_alike(runner.scenario, runner.batch.config)
    if is_alike:
        users, late, down = (
            x._replace(low=0 * x.low, high=1 + 0 * x.high) for x in (users, late, down)
        )
    is_idle = (flow.loads == 0) & (sums.packets == 0)
    users, late = NOTHING.where(is_idle, users), NOTHING.where(is_idle.all(), late)
    always_misses = ~is_idle & (flow.undrawn[:, None, None] >= target)
    meets, misses = (users.high <= target) & ~always_misses, (users.low > target) | always_misses
    mean, estimate = counted.late.at(-1), found.late.at(-1)

    def by_cell(values: Any) -> np.ndarray:
        if values.ndim == 1:
            return np.repeat(values, cells)
        return values.reshape(len(values) * cells, *values.shape[2:])

    user_causes = np.where(is_estimated[..., None], found.user_causes, counted.user_causes)
    # Where an estimate or a rising queue undid the count's verdict, more runs are the remedy.
    budget = np.maximum(counter.budget_to_decide(name), 2 * counter.budget * (flow.needed == 0))
    budget = np.where(users.within(TOO_CLOSE), np.inf, budget)
    lost, packets, runs, slots = map(by_cell, (sums.lost, sums.packets, played.runs, played.slots))
    return Losses(
        target=target,
        users=Estimates(*map(by_cell, users)),
        meets=by_cell(meets),
        misses=by_cell(misses),
        mean=late.at(-1),
        by_cause=(found if late_is_estimated[-1] else counted).causes * ~is_idle.all(),
        user_causes=by_cell(user_causes * ~is_idle[..., None]),
        by_deadline=late,
        deadlines_ms=flow.deadlines_ms,
        loads_per_ms=by_cell(flow.loads),
        method=by_cell(np.where(is_estimated, ESTIMATED, COUNTED)),
        deadline_method=np.where(late_is_estimated, ESTIMATED, COUNTED),
        counted=Counted(lost, packets, runs, slots, mean, counter.slots_run),
        estimate=estimate if late_is_estimated[-1] else None,
        estimate_disagrees=bool(estimate.settled and not _agree(mean, estimate)),
        budget_to_decide=by_cell(np.where(meets | misses | is_alike, np.nan, budget)),
        episodes=by_cell(estimator.ledger.episodes if estimator else 0 * played.runs),
        episode_slots=by_cell(estimator.slots if estimator else 0 * played.runs),
        too_short=by_cell(flow.too_short),
        network_cells=cells,
        untilted=catalog.untilted(runner.scenario) if estimator else (),
        slots_run=runner.slots_run,
        flow=name,
        present=by_cell(flow.present),
        unavailability=None
        if flow.flow.survival_ms is None
        else NOTHING.where(is_idle.all(), down),
        can_be_estimated=estimator is not None,
        undeclared=flow.memory.undeclared,
        starts_alike=is_alike,
    )


def _unsettled(losses: Estimates) -> Estimates:
    return losses._replace(settled=np.zeros_like(losses.settled))


def _agree(counted: Estimates, estimate: Estimates) -> np.ndarray:
    return (estimate.low <= counted.high) & (counted.low <= estimate.high)
