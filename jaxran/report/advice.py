"""The changes that act on a cause of loss, less those that a scenario has no room left for."""

from collections.abc import Iterator

from jaxran.radio import Nr
from jaxran.scenario import MAX_DEADLINE_MS, Scenario
from jaxran.slices import MAX_BLOCKS, SliceConfig


def levers(cause: str, scenario: Scenario, config: SliceConfig) -> list[str]:
    """What to try against a cause of URLLC's loss, with the flags. The cheapest comes first."""
    changes = _CHANGES[cause](scenario, config.fitted(scenario))
    return [text for is_possible, text in changes if is_possible]


def _prbs(scenario: Scenario, config: SliceConfig) -> Iterator[tuple[bool, str]]:
    phy = scenario.phy
    has_all = config.shared_blocks + config.urllc_blocks == scenario.blocks
    yield not has_all, "more of the band for URLLC (--shared-blocks or --urllc-blocks)"
    if isinstance(phy, Nr):
        longest = 2 << phy.numerology
        yield phy.urllc_symbols < longest, f"longer blocks (--urllc-symbols {longest})"
        yield phy.urllc_margin_db > 0, "a smaller margin (--urllc-margin-db)"
        yield from _signal(scenario)
        yield (phy.bandwidth_mhz or 0) < 100, "a wider carrier (--bandwidth-mhz)"
    else:
        yield True, "a higher SNR on each PRB (--snr-threshold-db)"
        yield scenario.blocks < MAX_BLOCKS, "a wider band (--blocks)"
    yield from _deadline(scenario)


def _power(scenario: Scenario, config: SliceConfig) -> Iterator[tuple[bool, str]]:
    ignored = scenario.without_effect()
    can_share = "embb_power_share" not in ignored and config.embb_power_share > 0
    yield can_share, "more of the power for URLLC (a lower --embb-power-share)"
    yield "snr_threshold_db" not in ignored, "a lower SNR on each PRB (--snr-threshold-db)"
    yield from _signal(scenario)


def _decoding(scenario: Scenario, config: SliceConfig) -> Iterator[tuple[bool, str]]:
    phy = scenario.phy
    if isinstance(phy, Nr):
        yield True, "a larger margin (--urllc-margin-db)"
        yield phy.report_period_ms > 1, "fresher reports (--report-period-ms)"
        yield phy.harq_attempts == 1, "retransmissions (--harq-attempts)"
        yield from _signal(scenario)
    else:
        yield True, "a lower --block-error"


def _timing(scenario: Scenario, config: SliceConfig) -> Iterator[tuple[bool, str]]:
    yield True, "a pattern with shorter uplink stretches (--tdd-pattern)"
    yield from _deadline(scenario)


def _signal(scenario: Scenario) -> Iterator[tuple[bool, str]]:
    yield scenario.antennas < 4, "more antennas (--antennas)"
    yield "power_w" not in scenario.without_effect(), "more power (--power-w)"


def _deadline(scenario: Scenario) -> Iterator[tuple[bool, str]]:
    can_grow = not scenario.urllc_wait and (scenario.deadline_ms or 0) < MAX_DEADLINE_MS
    yield can_grow, "a longer deadline (--deadline-ms)"


_CHANGES = {"prbs": _prbs, "power": _power, "decoding": _decoding, "timing": _timing}
