"""What keeps a cell from its SLA, found by running it again with more of each resource.

The trials come in this order, and the first that decides names the limit:

1. Twice the bandwidth or twice the power reaches the target: whichever helps more.
2. 40 W, a macro cell's power, reaches it: "power".
3. 40 W with almost no demand reaches it: "bandwidth". If that clearly misses too: "coverage".

A deciding trial with the target inside its 95 % interval gives "unclear". Each trial takes the best
of the three nearest configs, and measures it on as many other cells as the search had.
"""

import contextlib
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from jaxran.errors import InputError
from jaxran.plan.sla import Sla
from jaxran.radio import Trace
from jaxran.radio.grid import BLOCK_MHZ
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario

MACRO_POWER_W = 40.0  # 46 dBm
_LIGHT_BITS_PER_HZ, _LIGHT_PACKETS_PER_MS_PER_BLOCK, _LIGHT_BYTES = 0.25, 0.1, 32
_LONGEST_TRIAL = 10  # in lengths of the search's runs: a light load needs more slots to judge

Cause = Literal["power", "bandwidth", "coverage", "unclear"]


class Limit(NamedTuple):
    """The scarce resource, and the evidence."""

    cause: Cause
    trials: dict[str, float]  # a change -> the share of cells that comply after it
    intervals: dict[str, Interval]  # of those shares


def find_limit(
    share_in: Callable[[Scenario, int], Interval], scenario: Scenario, sla: Sla, slots: int
) -> Limit:
    """Try the cell with twice the band, then with more power.

    If neither is enough, a cell that misses the SLA even at full power and with almost no demand
    has users out of reach. One that does not has more demand than its band can carry. A trial
    counts only if its whole interval is on one side of the target. `share_in` takes a scenario
    and a multiple of the blocks, and `slots` must be enough to judge the loss.
    """
    shares: dict[str, Interval] = {}
    target = sla.cell_share

    def attempt(name: str, changed: Scenario, widen: int = 1) -> Interval:
        shares[name] = share_in(changed, widen)
        return shares[name]

    def cause() -> Cause:
        wider = Interval(0, 0, 0)
        with contextlib.suppress(InputError):  # the band or the carrier may allow no more
            wider = attempt("twice the bandwidth", scenario.replace(blocks=2 * scenario.blocks), 2)
        louder = attempt(name := "twice the power", _louder(scenario, 2))
        if max(wider.low, louder.low) >= target:
            return "bandwidth" if wider.mean > louder.mean else "power"
        factor = MACRO_POWER_W / max(scenario.power_w, 1e-30)
        full = _louder(scenario, max(factor, 2))
        if factor > 2:
            louder = attempt(name := f"a power of {MACRO_POWER_W:g} W", full)
        if louder.high >= target:
            return "power" if louder.low >= target else "unclear"
        if sla.slots_needed(_light(full)) > _LONGEST_TRIAL * max(slots, 100):
            return "unclear"
        idle = attempt(f"{name} and almost no demand", _light(full))
        return (
            "bandwidth" if idle.low >= target else "coverage" if idle.high < target else "unclear"
        )

    return Limit(cause(), {name: share.mean for name, share in shares.items()}, shares)


def _louder(scenario: Scenario, factor: float) -> Scenario:
    """A trace fixes the SNR whatever the power, so its SNR is raised instead."""
    if isinstance(scenario.channel, Trace):
        name, value = "channel.offset_db", scenario.channel.offset_db + 10 * np.log10(factor)
    else:
        name, value = "power_w", max(scenario.power_w, 1e-30) * factor
    return scenario.replace(**{name: min(value, scenario.field(name).metadata["high"])})


def _light(scenario: Scenario) -> Scenario:
    """The scenario with little demand."""

    def kept(total: float, most: float) -> float:
        return min(1, most / total) if total else 1

    rate_mbps = np.sum(scenario.min_rates_mbps() * np.ones(scenario.embb_users))
    rate = kept(rate_mbps, _LIGHT_BITS_PER_HZ * BLOCK_MHZ * scenario.blocks)
    load = kept(scenario.total_load_per_ms(), _LIGHT_PACKETS_PER_MS_PER_BLOCK * scenario.blocks)
    return scenario.replace(
        min_rate_mbps=scenario.min_rate_mbps * rate,
        urllc_packets_per_ms=scenario.urllc_packets_per_ms * load,
        packet_bytes=min(scenario.packet_bytes, _LIGHT_BYTES),
    )
