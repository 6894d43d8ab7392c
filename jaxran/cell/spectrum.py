"""How well many cells use their spectrum: its efficiency, and the ranks and MCSs behind it."""

from typing import Any

import numpy as np

from jaxran.cell.metrics import Metrics
from jaxran.cell.summary import by_network
from jaxran.radio.grid import BLOCK_MHZ
from jaxran.run.intervals import Interval, mean_limits
from jaxran.scenario import Scenario


def describe(metrics: Metrics, scenario: Scenario) -> dict[str, dict[str, Any]]:
    """The figures of each direction that has a flow by slot, from `simulate_cells`.

    An efficiency is over the carrier's whole width and over the direction's share of the time, as
    in ITU-R M.2412. The cell's counts all flows, and the user's counts those that go by slot.
    """
    flows, found = scenario.all_flows(), {}
    width_mhz = getattr(scenario.phy, "bandwidth_mhz", None) or scenario.blocks * BLOCK_MHZ
    for up, direction in enumerate(("downlink", "uplink")):
        own = {name: each for name, each in metrics.flows.items() if flows[name].is_up == up}
        by_slot = [each for name, each in own.items() if not flows[name].mini_slots]
        rates = np.concatenate([[], *(x.throughput_mbps[x.present > 0] for x in by_slot)])
        if not len(rates):
            continue
        mhz = width_mhz * scenario.phy.sending_share(bool(up))
        cells: Any = sum(each.throughput_mbps.sum(axis=-1) for each in own.values())
        limits = mean_limits(by_network(cells / mhz, metrics).mean(axis=-1, dtype=float))
        found[direction] = {
            "cell_bps_per_hz": Interval(*np.maximum(limits, 0).tolist())._asdict(),
            "p5_user_bps_per_hz": float(np.percentile(rates, 5)) / mhz,
            **_shares("ranks", "mean_rank", None if up else metrics.blocks_by_rank, 1),
            **_shares(
                "mcs", "mean_mcs", metrics.uplink_blocks_by_mcs if up else metrics.blocks_by_mcs
            ),
        }
    return found


def _shares(name: str, mean: str, counts: Any, first: int = 0) -> dict[str, Any]:
    if counts is None or not np.any(counts):
        return {}
    shares = np.sum(counts, axis=0, dtype=float) / np.sum(counts, dtype=float)
    return {name: shares.tolist(), mean: first + float(shares @ np.arange(len(shares)))}
