"""The highest URLLC load, or the most URLLC users, with which some config still meets an SLA."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxran.plan.ladder import Demand, Loads, ladder, last_true
from jaxran.plan.search import USUAL_SLOTS, CellPlan, Planner, planner
from jaxran.plan.sla import Sla, Verdict
from jaxran.plan.user_search import Confirmation, UserPlan, UserPlanner
from jaxran.plan.user_sla import UserSla
from jaxran.rare.study import BUDGET
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import SliceConfig

_CONTENDERS = 2


class Capacity(NamedTuple):
    """The values are of `urllc_packets_per_ms` or, if `of` is "users", of `urllc_users`."""

    load: float | None  # the highest at which `plan.config` was shown to meet the SLA
    missed_at: float | None  # the lowest at which it was shown to miss it
    plan: CellPlan | UserPlan  # at `load` or, if there is none, at the value that came nearest
    curve: dict[float, Any]  # that config's score on fresh cells at each value tried
    of: Demand = "load"


def find_capacity(
    key: Array,
    scenario: Scenario = Scenario(),
    sla: Sla | UserSla = Sla(),
    *,
    of: Demand = "load",
    configs: SliceConfig | Sequence[SliceConfig] | None = None,
    link_db: Sequence[float] | None = None,
    cells: int | None = None,
    slots: int | None = None,
    budget: float = BUDGET,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    exhaustive: bool = False,
    progress: Progress = no_progress,
) -> Capacity:
    """Find the most URLLC demand under which some config meets `sla`, and that config.

    `of` is "load", for the packets of each user, or "users". The other arguments are those of
    `plan_cell`. The search takes it that more demand never helps; what it returns is confirmed on
    fresh cells either way.

    Example:
        capacity = find_capacity(jax.random.key(0), Scenario(radius_m=250))
        print(capacity.load, capacity.plan.config)
    """
    sizes = {"cells": cells, "slots": slots, "budget": budget, "exhaustive": exhaustive}
    steps = planner(key, scenario, sla, configs, link_db, embb, urllc, progress=progress, **sizes)  # type: ignore[arg-type]
    return climb(steps, ladder(of, scenario, urllc))


def climb(steps: Planner | UserPlanner, rungs: Loads) -> Capacity:
    """Race at one rung, move to the highest that the best configs bear, and race there again.

    Then find the last rung that fresh cells confirm, and the first that they rule out.
    """
    return _by_cells(steps, rungs) if isinstance(steps, Planner) else _by_users(steps, rungs)


def _by_cells(steps: Planner, rungs: Loads) -> Capacity:
    sla, at, first = steps.sla, rungs.at, rungs.at(0)
    standings, slots = steps.race(first, by_share=True), steps.slots_for(first)
    if slots < sla.slots_needed(first):
        plan = steps.decide(first, standings)._replace(scenario=rungs.exact(0))
        return Capacity(None, None, plan, {}, rungs.of)

    # Below the bottom rung, a run of an affordable length has too few packets to judge.
    spare = (steps.slots or max(slots, 4 * USUAL_SLOTS)) / sla.slots_needed(first)
    bottom = max(min(1 - math.floor(rungs.rungs_per_doubling * math.log2(spare)), 0), rungs.bottom)

    def complying(rung: int) -> np.ndarray:
        metrics = steps.run(at(rung), standings.safest[:_CONTENDERS], range(steps.cells))
        return sla.complies(metrics, first.block_error).mean(axis=1)

    rung = rungs.last_where(lambda rung: complying(rung).max() >= sla.cell_share, 0, bottom)
    rung = max(rung, bottom)
    if abs(rung) > rungs.rungs_per_doubling // 4:
        standings = steps.race(at(rung), by_share=True)
    best, tried = standings.safest[0], {}

    @functools.cache
    def verdict(rung: int) -> Verdict:
        found, tried[rung] = steps.confirm(at(rung), best)
        return found

    met = rungs.last_where(lambda rung: verdict(rung) == "met", rung, bottom)
    missed = 1 + rungs.last_where(lambda rung: verdict(rung) != "not met", max(met, bottom), bottom)
    rung = max(met, bottom)
    plan = steps.conclude(at(rung), standings, best, verdict(rung), tried[rung])
    plan = plan._replace(scenario=rungs.exact(rung))
    return _capacity(rungs, met if met >= bottom else None, missed, plan, tried)


def _by_users(steps: UserPlanner, rungs: Loads) -> Capacity:
    """Deciding rare losses is dear, so rough runs of the fresh cells first find where to try."""
    at, bottom = rungs.at, rungs.bottom
    standings = steps.race(at(0), by_share=True)
    contenders = standings.safest[:_CONTENDERS]
    rung = max(
        rungs.last_where(lambda rung: steps.seems_met(at(rung), contenders), 0, bottom), bottom
    )
    if abs(rung) > rungs.rungs_per_doubling // 4:
        standings = steps.race(at(rung), by_share=True)
    best, tried = standings.safest[0], dict[int, Confirmation]()

    def verdict(rung: int) -> Verdict:
        if rung not in tried:
            tried[rung] = steps.confirm(at(rung), best)
        return tried[rung].verdict

    hoped = max(rungs.last_where(lambda rung: steps.may_pass(at(rung), best), rung, bottom), bottom)
    met = last_true(lambda rung: verdict(rung) == "met", hoped, bottom, hoped)
    # Within two doublings: a search that ends on its budget may never show a miss.
    far = min(hoped + 2 * rungs.rungs_per_doubling, rungs.top)
    above = (*range(met + 1, hoped), *(hoped + step for step in (0, 1, 2, 4, 8, far - hoped)))
    shown = (rung for rung in above if met < rung <= far and verdict(rung) == "not met")
    missed = next(shown, rungs.top + 1)
    while met + 1 in tried and tried[met + 1].verdict == "met":
        met += 1
    rung = max(met, bottom)
    plan = steps.conclude(rungs.exact(rung), standings, best, tried[rung])
    scores = {rung: found.score for rung, found in tried.items()}
    return _capacity(rungs, met if met >= bottom else None, missed, plan, scores)


def _capacity(
    rungs: Loads, met: int | None, missed: int, plan: CellPlan | UserPlan, tried: dict[int, Any]
) -> Capacity:
    return Capacity(
        None if met is None else rungs.value(met),
        rungs.value(missed) if missed <= rungs.top else None,
        plan,
        {rungs.value(rung): tried[rung] for rung in sorted(tried)},
        rungs.of,
    )
