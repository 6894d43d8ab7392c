"""The highest URLLC load at which some config still meets an SLA."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.plan.search import CELLS, USUAL_SLOTS, CellPlan, Planner, Verdict, planner
from jaxran.plan.sla import Score, Sla
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.slices import SliceConfig

_RUNGS_A_DOUBLING = 16  # loads are tried 4.4 % apart
_CONTENDERS = 2


class Capacity(NamedTuple):
    """Loads are values of `urllc_packets_per_ms`."""

    load: float | None  # the highest at which `plan.config` was shown to meet the SLA
    missed_at: float | None  # the lowest at which it was shown to miss it
    plan: CellPlan  # at `load` or, if there is none, at the load that came nearest
    curve: dict[float, Score]  # that config on fresh cells at each load tried


def find_capacity(
    key: Array,
    scenario: Scenario = Scenario(),
    sla: Sla = Sla(),
    *,
    configs: SliceConfig | Sequence[SliceConfig] | None = None,
    cells: int = CELLS,
    slots: int | None = None,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    exhaustive: bool = False,
    progress: Progress = no_progress,
) -> Capacity:
    """Find the highest URLLC load per user at which some config meets `sla`, and that config.

    The arguments are those of `plan_cell`. The search takes it that more load never helps; the load
    that it returns is confirmed on fresh cells either way.

    Example:
        capacity = find_capacity(jax.random.key(0), Scenario(radius_m=250))
        print(capacity.load, capacity.plan.config)
    """
    steps = planner(key, scenario, sla, configs, cells, slots, embb, urllc, exhaustive, progress)
    return search_loads(steps, scenario)


def search_loads(steps: Planner, scenario: Scenario) -> Capacity:
    """Race at one load, move to the highest that the best configs bear, and race there again.

    Then find the last load that fresh cells confirm, and the first that they rule out.
    """
    check_loaded(scenario)
    sla, highest = steps.sla, float(scenario.highest_load())
    scenario = scenario.replace(
        urllc_packets_per_ms=scenario.urllc_packets_per_ms or min(1, highest)
    )
    start, slots = scenario.urllc_packets_per_ms, steps.slots_for(scenario)
    standings = steps.race(scenario, by_share=True)
    if slots < sla.slots_needed(scenario):
        return Capacity(None, None, steps.decide(scenario, standings), {})

    def at(rung: int) -> Scenario:
        load = float(f"{start * 2 ** (rung / _RUNGS_A_DOUBLING):.3g}") if rung else start
        return scenario.replace(urllc_packets_per_ms=min(load, highest))

    # Below the bottom rung, a run of an affordable length has too few packets to judge.
    spare = (steps.slots or max(slots, 4 * USUAL_SLOTS)) / sla.slots_needed(scenario)
    bottom = min(1 - math.floor(_RUNGS_A_DOUBLING * math.log2(spare)), 0)
    top = math.ceil(_RUNGS_A_DOUBLING * math.log2(highest / start))

    def complying(rung: int) -> np.ndarray:
        metrics = steps.run(at(rung), standings.safest[:_CONTENDERS], range(steps.cells))
        return sla.complies(metrics, scenario.block_error).mean(axis=1)

    rung = last_true(lambda rung: complying(rung).max() >= sla.cell_share, 0, bottom, top)
    rung = max(rung, bottom)
    if abs(rung) > _RUNGS_A_DOUBLING // 4:
        standings = steps.race(at(rung), by_share=True)
    best, tried = standings.safest[0], {}

    @functools.cache
    def verdict(rung: int) -> Verdict:
        found, tried[rung] = steps.confirm(at(rung), best)
        return found

    met = last_true(lambda rung: verdict(rung) == "met", rung, bottom, top)
    missed = 1 + last_true(lambda rung: verdict(rung) != "not met", max(met, bottom), bottom, top)
    rung = max(met, bottom)
    plan = steps.conclude(at(rung), standings, best, verdict(rung), tried[rung])
    return Capacity(
        at(met).urllc_packets_per_ms if met >= bottom else None,
        at(missed).urllc_packets_per_ms if missed <= top else None,
        plan,
        {at(rung).urllc_packets_per_ms: tried[rung] for rung in sorted(tried)},
    )


def check_loaded(scenario: Scenario) -> None:
    """Refuse a scenario whose URLLC load cannot be raised."""
    users = scenario.urllc_users
    loaded = users if scenario.load_factors is None else np.count_nonzero(scenario.load_factors)
    checks.require(loaded > 0, "capacity is a URLLC load, so it needs urllc_users with some load")


def last_true(holds: Callable[[int], Any], guess: int, lowest: int, highest: int) -> int:
    """The last integer of a range at which `holds`, given that it holds up to some point only.

    It is `lowest - 1` if there is none. Steps from `guess` double, and then the gap is halved.
    """
    true, false, step, probe = lowest - 1, highest + 1, 2, guess
    while false - true > 1:
        true, false = (probe, false) if holds(probe) else (true, probe)
        if false > highest:
            probe = min(true + step, highest)
        elif true < lowest:
            probe = max(false - step, lowest)
        else:
            probe = (true + false) // 2
        step *= 2
    return true
