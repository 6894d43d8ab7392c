"""The changes that act on a cause of loss, less those that a scenario has no room left for."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxran.radio import Nr
from jaxran.scenario import MAX_DEADLINE_MS, Scenario
from jaxran.slices import MAX_BLOCKS, SliceConfig

Changes = Iterator[tuple[bool, str]]  # each with whether it is possible
_LIMITS = {
    "prbs": "by its PRBs: {} found none free.",
    "power": "by its power: {} had free PRBs that it could not pay for.",
    "decoding": "by decoding: {} failed their last attempt.",
    "timing": "by TDD: {} met no chance to send before their deadline.",
    "buffer": "by its buffer: {} found it full.",
    "request": "by its grants: {} expired before a request was answered.",
    "cces": "by the control channel: {} found no CCEs for their grant.",
    "grant": "by the control channel: {} missed the grant of their last attempt.",
    "feedback": "by feedback: {} failed, and the station took that for a success.",
}


def sentences(
    label: str, name: str, causes: Mapping[str, float], scenario: Scenario, config: SliceConfig
) -> list[str]:
    """What limits the flow of that name, given its loss by cause, and what to try."""
    cause = max(causes, key=causes.__getitem__)
    share = f"{100 * causes[cause] / sum(causes.values()):.0f} % of the lost packets"
    changes = levers(cause, scenario, config, name)
    said = [f"{label} is limited {_LIMITS[cause].format(share)}"]
    return said + [f"Try {'; or '.join(changes)}."] * bool(changes)


def beyond_reach(scenario: Scenario) -> Iterator[str]:
    """A line for each flow whose deadline the frame does not always allow, even with no load."""
    for name, flow in scenario.all_flows().items():
        if flow.longest_ms is None or not scenario.rows()[name]:
            continue
        timing, each_ms = (
            scenario.timing(flow.mini_slots, flow.is_up),
            scenario.unloaded_latency_ms(name),
        )
        if share := np.mean(each_ms >= timing.latency_ms(timing.ages(flow.longest_ms))):
            least_ms = math.ceil(100 * each_ms.max() - 1e-6) / 100
            yield (
                f"{name} cannot always meet its deadline of {flow.longest_ms:g} ms, even in an "
                f"empty cell: {100 * share:.0f} % of the moments of arrival miss it. The least "
                f"deadline that this frame allows is {least_ms:g} ms."
            )


def levers(cause: str, scenario: Scenario, config: SliceConfig, name: str = "urllc") -> list[str]:
    """What to try against a cause of a flow's loss, with flags or keys. The cheapest is first."""
    changes = _CHANGES[cause](scenario, config.fitted(scenario), name)
    return [text for is_possible, text in changes if is_possible]


def _prbs(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    phy, flows = scenario.phy, scenario.all_flows()
    flow, slices = flows[name], scenario.slices or {}
    lane, label = ("urllc", "URLLC") if flow.mini_slots else ("embb", "eMBB")
    if scenario.flows is not None:
        label = "mini-slots" if flow.mini_slots else "flows by slot"
    has_all = config.shared_blocks + getattr(config, f"{lane}_blocks") == scenario.blocks
    yield not has_all, f"more of the band for {label} (--shared-blocks or --{lane}-blocks)"
    if (own := slices.get(flow.slice)) is not None:
        yield own.max_share < 1, f"a higher cap (max_share of the slice {flow.slice})"
        has_rivals = any(other.slice != flow.slice for other in flows.values())
        has_room = own.least() < own.max_share and sum(x.least() for x in slices.values()) < 1
        yield has_rivals and has_room, f"a larger guarantee (min_share of the slice {flow.slice})"
    for other in (key for key in slices if key != flow.slice):
        yield slices[other].dedicated_share > 0, f"a lower dedicated_share of the slice {other}"
    if isinstance(phy, Nr):
        longest = 2 << phy.numerology
        if flow.mini_slots:
            yield phy.urllc_symbols < longest, f"longer blocks (--urllc-symbols {longest})"
            yield phy.urllc_margin_db > 0, "a smaller margin (--urllc-margin-db)"
        yield from _signal(scenario, name)
        yield (phy.bandwidth_mhz or 0) < 100, "a wider carrier (--bandwidth-mhz)"
    else:
        yield flow.mini_slots, "a higher SNR on each PRB (--snr-threshold-db)"
        yield from () if flow.mini_slots else _signal(scenario, name)
        yield scenario.blocks < MAX_BLOCKS, "a wider band (--blocks)"
    yield from _deadline(scenario, name)


def _buffer(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    has_limit = scenario.all_flows()[name].buffer_bytes is not None
    yield has_limit, f"a larger buffer (buffer_bytes of the flow {name})"
    yield from _prbs(scenario, config, name)


def _power(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    ignored = scenario.without_effect()
    can_share = "embb_power_share" not in ignored and config.embb_power_share > 0
    yield can_share, "more of the power for URLLC (a lower --embb-power-share)"
    yield "snr_threshold_db" not in ignored, "a lower SNR on each PRB (--snr-threshold-db)"
    yield from _signal(scenario, name)


def _decoding(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    phy = scenario.phy
    if isinstance(phy, Nr):
        if scenario.all_flows()[name].mini_slots:
            yield True, "a larger margin (--urllc-margin-db)"
        else:
            yield True, "safer blocks (a lower --embb-block-error)"
            yield from _deadline(scenario, name)
        yield phy.report_period_ms > 1, "fresher reports (--report-period-ms)"
        yield phy.harq_attempts == 1, "retransmissions (--harq-attempts)"
        yield from _signal(scenario, name)
    else:
        yield True, "a lower --block-error"


def _timing(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    other = "downlink" if scenario.all_flows()[name].is_up else "uplink"
    yield True, f"a pattern with shorter {other} stretches (--tdd-pattern)"
    yield from _deadline(scenario, name)


def _request(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    yield True, f'a standing grant (grant = "configured" for the flow {name})'
    has_period = scenario.uplink is not None and scenario.uplink.request_period_ms is not None
    yield has_period, "more chances to ask (a shorter --request-period-ms)"
    yield from _deadline(scenario, name)


def _control(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    phy: Any = scenario.phy
    is_dynamic = scenario.all_flows()[name].grant == "dynamic"
    yield is_dynamic, f'a standing grant (grant = "configured" for the flow {name})'
    yield phy.control_symbols < 3, "more CCEs (--control-symbols)"
    yield (phy.bandwidth_mhz or 0) < 100, "a wider carrier (--bandwidth-mhz)"
    yield scenario.antennas < 4, "more antennas (--antennas)"


def _feedback(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    yield from _decoding(scenario, config, name)
    yield True, "surer feedback (--nack-error and --silence-error)"


def _signal(scenario: Scenario, name: str) -> Changes:
    yield scenario.antennas < 4, "more antennas (--antennas)"
    if scenario.all_flows()[name].is_up:
        yield True, "more of the users' power (--p0-dbm or --user-power-dbm)"
    else:
        yield "power_w" not in scenario.without_effect(), "more power (--power-w)"


def _deadline(scenario: Scenario, name: str) -> Changes:
    deadline_ms = scenario.all_flows()[name].longest_ms
    can_grow = not scenario.urllc_wait and (deadline_ms or MAX_DEADLINE_MS) < MAX_DEADLINE_MS
    how = "--deadline-ms" if name == "urllc" else f"deadline_ms of the flow {name}"
    yield can_grow, f"a longer deadline ({how})"


_CHANGES = {
    "prbs": _prbs,
    "power": _power,
    "decoding": _decoding,
    "timing": _timing,
    "buffer": _buffer,
    "request": _request,
    "cces": _control,
    "grant": _control,
    "feedback": _feedback,
}
