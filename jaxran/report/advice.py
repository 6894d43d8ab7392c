"""The changes that act on a cause of loss, less those that a scenario has no room left for."""

from collections.abc import Iterator, Mapping

from jaxran.radio import Nr
from jaxran.scenario import MAX_DEADLINE_MS, Scenario
from jaxran.slices import MAX_BLOCKS, SliceConfig

Changes = Iterator[tuple[bool, str]]  # each with whether it is possible
_LIMITS = {
    "prbs": "by its PRBs: {} found none free.",
    "power": "by its power: {} had free PRBs that it could not pay for.",
    "decoding": "by decoding: {} failed their last attempt.",
    "timing": "by TDD: {} met no downlink before their deadline.",
    "buffer": "by its buffer: {} found it full.",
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
        yield from _signal(scenario)
        yield (phy.bandwidth_mhz or 0) < 100, "a wider carrier (--bandwidth-mhz)"
    else:
        yield flow.mini_slots, "a higher SNR on each PRB (--snr-threshold-db)"
        yield from () if flow.mini_slots else _signal(scenario)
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
    yield from _signal(scenario)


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
        yield from _signal(scenario)
    else:
        yield True, "a lower --block-error"


def _timing(scenario: Scenario, config: SliceConfig, name: str) -> Changes:
    yield True, "a pattern with shorter uplink stretches (--tdd-pattern)"
    yield from _deadline(scenario, name)


def _signal(scenario: Scenario) -> Changes:
    yield scenario.antennas < 4, "more antennas (--antennas)"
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
}
