"""The count and the estimate together, and the verdict on each user.

An estimate is used only if it rests on losses that it found, and agrees with the count. One that is
settled and lies above the count's upper limit raises that limit.
"""

from typing import Any

import numpy as np

from jaxran.rare import flows
from jaxran.rare.counter import Counter
from jaxran.rare.estimator import Estimator
from jaxran.rare.evidence import NOTHING, Estimates, nothing_found
from jaxran.rare.flows import Question
from jaxran.rare.restarts import starts_alike
from jaxran.rare.results import COUNTED, ESTIMATED, TOO_CLOSE, Counted, Losses

_RESOLVED = 3  # a counted loss stands if its upper limit is within this factor of it


def is_resolved(counted: Estimates) -> np.ndarray:
    """Whether each loss lies within what was counted, and so wants no estimate."""
    return counted.settled & (counted.high <= _RESOLVED * counted.mean)


def combined(counted: Estimates, estimate: Estimates) -> tuple[Estimates, np.ndarray]:
    """The losses, and where they are estimated: below the count, if found and in agreement.

    An estimate that was not found has an upper limit of 1.
    """
    is_found = (estimate.high < 1) & ~is_resolved(counted)
    # An estimate above the count's limit shows that the count has missed a long event.
    is_above = is_found & estimate.settled & (estimate.mean > counted.high)
    is_used = (
        is_found & _agree(counted, estimate) & (estimate.settled | (estimate.high < counted.high))
    )
    low = np.minimum(np.maximum(counted.low, estimate.low), estimate.mean)
    high = np.where(is_above, estimate.high, np.minimum(counted.high, estimate.high))
    both = estimate._replace(low=low, high=high).where(is_used, counted)
    return both._replace(high=np.where(is_above, high, both.high)), is_used


def judge(
    counter: Counter, question: Question, estimator: Estimator | None, losses: Losses | None
) -> Losses:
    """One question's results so far. Outages are among their flow's `losses`."""
    runner, flow, played = counter.runner, counter.flows[question], counter.played
    target, counted, sums, cells = flow.target, flow.findings, flow.count.users, runner.cells
    found = estimator.findings if estimator else nothing_found(flow.loads.shape, flow.deadlines_ms)
    estimate = estimator.mean if estimator else found.late.at(-1)
    is_doubted = bool(estimator and estimator.disagrees)
    users, is_estimated = combined(counted.users, found.users)
    mean = found.late._replace(high=np.maximum(found.late.high, is_doubted))
    late, late_is_estimated = combined(counted.late, mean)
    if losses is not None:  # Errors that are not drawn can only raise an upper limit.
        undrawn = np.mean(flows.undrawn(runner.batch.scenarios, question.flow))
        users, late = (
            x._replace(
                high=np.maximum(np.minimum(x.high + undrawn, most.reshape(x.high.shape)), x.mean)
            )
            for x, most in ((users, losses.users.high), (late, losses.by_deadline.high[-1:]))
        )
    if is_alike := starts_alike(runner.scenario, runner.batch.config):
        users, late = (x._replace(low=0 * x.low, high=1 + 0 * x.high) for x in (users, late))
    is_idle = (flow.loads == 0) & (sums.packets == 0)
    users, late = NOTHING.where(is_idle, users), NOTHING.where(is_idle.all(), late)
    always_misses = ~is_idle & (flow.undrawn[:, None, None] >= target)
    meets, misses = (users.high <= target) & ~always_misses, (users.low > target) | always_misses

    def by_cell(values: Any) -> np.ndarray:
        if values.ndim == 1:
            return np.repeat(values, cells)
        return values.reshape(len(values) * cells, *values.shape[2:])

    user_parts = np.where(is_estimated[..., None], found.user_parts, counted.user_parts)
    parts = (found if late_is_estimated[-1] else counted).parts * ~is_idle.all()
    # Where an estimate or a rising queue undid the count's verdict, more runs are the remedy.
    budget = np.maximum(counter.budget_to_decide(question), 2 * counter.budget * (flow.needed == 0))
    budget = np.where(users.within(TOO_CLOSE), np.inf, budget)
    lost, packets, runs, slots = map(by_cell, (sums.lost, sums.packets, played.runs, played.slots))
    limits = [
        (~is_idle, _sum_limit(late.high[-1], flow.loads)),
        *(estimator.sums if estimator else ()),
    ]
    return Losses(
        target=target,
        users=Estimates(*map(by_cell, users)),
        meets=by_cell(meets),
        misses=by_cell(misses),
        mean=late.at(-1),
        by_cause=parts[:-1],
        extrapolated=float(parts[-1]),
        user_causes=by_cell(user_parts[..., :-1] * ~is_idle[..., None]),
        by_deadline=late,
        deadlines_ms=flow.deadlines_ms,
        loads_per_ms=by_cell(flow.loads),
        method=by_cell(np.where(is_estimated, ESTIMATED, COUNTED)),
        deadline_method=np.where(late_is_estimated, ESTIMATED, COUNTED),
        counted=Counted(lost, packets, runs, slots, counted.late.at(-1), counter.slots_run),
        estimate=estimate if late_is_estimated[-1] else None,
        estimate_disagrees=is_doubted
        or bool(estimate.settled and not _agree(counted.late.at(-1), estimate)),
        budget_to_decide=by_cell(np.where(meets | misses | is_alike, np.nan, budget)),
        most_missing=min(
            _most_missing(~meets & ~misses, users.low, among, most, target)
            for among, most in limits
        ),
        episodes=estimator.episodes if estimator else 0,
        episode_slots=estimator.lengths.slots if estimator else 0,
        too_short=by_cell(flow.too_short),
        network_cells=cells,
        slots_run=runner.slots_run,
        flow=question.flow,
        present=by_cell(flow.present),
        position_m=by_cell(flow.position_m),
        undeclared=flow.memory.undeclared,
        starts_alike=is_alike,
    )


def with_outages(losses: Losses, outages: Losses | None) -> Losses:
    """A flow's results, in which a user must meet both targets."""
    if outages is None:
        return losses
    meets, misses = losses.meets & outages.meets, losses.misses | outages.misses
    budget = np.fmax(losses.budget_to_decide, outages.budget_to_decide)
    return losses._replace(
        meets=meets,
        misses=misses,
        budget_to_decide=np.where(meets | misses, np.nan, budget),
        most_missing=losses.most_missing + outages.most_missing,
        outages=outages,
    )


def _sum_limit(mean: float, loads: np.ndarray) -> float:
    """The most that the users' losses add up to, given the mean over all their packets."""
    return mean * loads.sum() / np.min(loads, where=loads > 0, initial=np.inf)


def _most_missing(
    undecided: np.ndarray, lows: np.ndarray, users: np.ndarray, most: float, target: float
) -> int:
    """Of the undecided, if the losses of some `users` add up to `most` (Markov's inequality)."""
    room = max(most - np.sum(lows, where=users & ~undecided), 0)
    return int(np.sum(undecided & ~users) + min(np.sum(undecided & users), room // target))


def _agree(counted: Estimates, estimate: Estimates) -> np.ndarray:
    return (estimate.low <= counted.high) & (counted.low <= estimate.high)
