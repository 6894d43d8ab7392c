"""The cheapest change that helps a flow which misses its targets, found by trying them in turn.

1. Settings: the margin up or down by 3 dB, 6 dB more in `p0_dbm`, configured grants, and a pattern
   with more of the flow's direction.
2. Equipment: four times the power within any cap, twice the band, and twice a hall's stations.
3. Demand: half the flow's rate or load, and twice its deadline.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxran.errors import InputError
from jaxran.plan import stations
from jaxran.plan.choices import PATTERN, STATIONS, USUAL_PATTERNS, Candidate, applied, link_setting
from jaxran.plan.judge import Judge
from jaxran.plan.race import slack
from jaxran.radio import Nr
from jaxran.run.intervals import Interval, mean_interval
from jaxran.scenario import Scenario


class Trial(NamedTuple):
    """One change, on the drops of the race."""

    change: str
    share: float  # of the flow's users who seem to meet their targets
    gain: Interval  # in that share, drop by drop
    is_enough: bool  # whether every flow then seems to have its share


class Remedy(NamedTuple):
    """Why the nearest candidate misses the SLA, and what was seen to help."""

    flow: str
    cause: str | None  # "rate", or a cause of loss
    share: float  # as in a `Trial`, with no change
    cheapest: Trial | None  # the first that is enough, or else the first that clearly helps
    trials: list[Trial]  # from the cheapest to the dearest


def find_remedy(
    judge: Judge, scenario: Scenario, index: int, flow: str, cause: str | None, max_power_w: Any
) -> Remedy:
    """Try changes to one candidate until one is enough: settings, then equipment, then demand."""
    runner, row = judge.runner, list(judge.sla.targets(scenario)).index(flow)
    config, choices = runner.candidates[index]

    def measured(changed: Scenario, choices: dict[str, Any]) -> np.ndarray:
        wider = config.rescaled(scenario.blocks, changed.blocks)
        alone = copy.copy(judge)
        alone.runner = dataclasses.replace(runner, candidates=[Candidate(wider, choices)])
        applied(changed, choices).check_coverage()
        values = alone.measure(changed, [0], range(judge.drops))[0][:, 0]
        runner.slots_run = alone.runner.slots_run
        return values

    before, trials = measured(scenario, choices), list[Trial]()
    for words, changes in _changes(applied(scenario, choices), flow, max_power_w):
        is_choice = {name: name in (*choices, STATIONS) for name in changes}
        try:
            changed = scenario.replace(**{k: x for k, x in changes.items() if not is_choice[k]})
            after = measured(changed, choices | {k: x for k, x in changes.items() if is_choice[k]})
        except InputError:  # the scenario does not allow it
            continue
        gain = mean_interval(after[row] - before[row])
        is_enough = gain.mean > 0 and slack(after.mean(axis=-1), judge.needed(scenario)) >= 0
        trials.append(Trial(words, float(after[row].mean()), gain, bool(is_enough)))
        if is_enough:
            break
    helpful = [x for x in trials if x.is_enough] + [x for x in trials if x.gain.low > 0]
    return Remedy(flow, cause, float(before[row].mean()), next(iter(helpful), None), trials)


def _changes(
    scenario: Scenario, name: str, max_power_w: Any
) -> Iterator[tuple[str, dict[str, Any]]]:
    """From the cheapest to the dearest."""
    flow, phy = scenario.all_flows()[name], scenario.phy

    def of_flow(field: str, in_pair: str, value: Any) -> dict[str, Any]:
        return {in_pair if scenario.flows is None else f"flows.{name}.{field}": value}

    if flow.mini_slots and (link := link_setting(scenario)):
        for step_db in (3, -3):
            value = scenario.value(link) + step_db
            yield f"{link.removeprefix('phy.')} = {value:g}", {link: value}
    if flow.is_up:
        p0_dbm = scenario.uplink.p0_dbm + 6
        yield f"p0_dbm = {p0_dbm:g}", {"uplink.p0_dbm": p0_dbm}
    if flow.asks:
        yield "configured grants", of_flow("grant", "", "configured")
    if isinstance(phy, Nr) and phy.is_tdd():
        way, own = "U" if flow.is_up else "D", str(phy.tdd_pattern).upper()
        more = [x for x in USUAL_PATTERNS if x.count(way) / len(x) > own.count(way) / len(own)]
        for pattern in sorted(more, key=lambda x: x.count(way))[:1]:
            yield f"the pattern {pattern}", {PATTERN: pattern}
    power_w = min(4 * scenario.power_w, max_power_w or np.inf)
    if power_w > scenario.power_w and not (flow.is_up or "power_w" in scenario.without_effect()):
        yield f"a power of {power_w:g} W", {"power_w": power_w}
    if isinstance(phy, Nr) and phy.bandwidth_mhz:
        wider_mhz = 2 * phy.bandwidth_mhz
        yield f"a band of {wider_mhz:g} MHz", {"phy.bandwidth_mhz": wider_mhz}
    else:
        yield "twice the band", {"blocks": 2 * scenario.blocks}
    if stations.can_grow(scenario):
        yield f"{2 * scenario.layout.cells} stations", {STATIONS: 2 * scenario.layout.cells}
    if flow.min_rate_mbps:
        yield (
            f"half the rate for {name}",
            of_flow("min_rate_mbps", "min_rate_mbps", flow.min_rate_mbps / 2),
        )
    if flow.has_packets:
        field = "packets_per_ms" if flow.rate_mbps is None else "rate_mbps"
        yield (
            f"half the load of {name}",
            of_flow(field, "urllc_packets_per_ms", flow.value(field) / 2),
        )
    if flow.longest_ms is not None:
        yield (
            f"twice the deadline for {name}",
            of_flow("deadline_ms", "deadline_ms", 2 * flow.longest_ms),
        )
