"""A TDD cell beside 5G-LENA's: throughput by PRB in both directions, and latency against load.

The figures are from one run each of 5G-LENA 4.1.1 on ns-3.46: 53 PRBs at 30 kHz, DDDSU, four users
with no fading, round robin and MCS table 2. D and U slots have 13 data symbols, and S has 12 down.
Pilots take one subcarrier of a PRB. jaxran has the 51 PRBs of 20 MHz, so rates are scaled.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jaxran
from jaxran import radio, schedulers
from jaxran.cell import summary

LENA_PRBS, OUR_PRBS = 53, 51
FIXED_MBPS = {("down", 5): 17.09, ("down", 13): 38.64, ("down", 27): 87.71}
FIXED_MBPS |= {("up", 5): 4.26, ("up", 13): 9.79}
ADAPTED_MBPS = {5: 10.03, 10: 22.34, 15: 38.64, 20: 52.90, 25: 72.54}  # downlink, by SNR in dB
LATENCY_MS = {8: (1.99, 2.98), 20: (2.13, 3.23), 30: (2.49, 4.93), 35: (3.18, 8.39)}  # mean, p99
ALIKE: dict[str, Any] = {
    "bandwidth_mhz": 20,
    "ideal": True,
    "tdd_pattern": "DDDSU",
    "special_downlink_symbols": 13,
    "special_uplink_symbols": 0,
    "embb_pilots_per_prb": 13,
}


def flat(key: Array, state: Any, link: radio.Link) -> tuple[Any, Array]:
    """No fading."""
    return state, jnp.ones((link.users, len(link.prb_center_mhz)))


def run(phy: radio.Nr, snr_db: float, **flow: Any) -> jaxran.Metrics:
    """Cells of four users. The SNR is the downlink's."""
    noise_dbw = -144 + 9 + 10 * float(jnp.log10(0.36 * OUR_PRBS))
    scenario = jaxran.Scenario(
        flows={"all": jaxran.Flow(users=4, distances_m=[1000] * 4, **flow)},
        phy=phy,
        fading=flat,
        shadowing_db=0,
        pathloss_db_at_1km=-noise_dbw - snr_db,
    )
    rules = {"embb": schedulers.round_robin, "embb_up": schedulers.round_robin}
    given = jax.random.key(0), scenario, jaxran.SliceConfig(), 16, 1000
    return jaxran.simulate_cells(*given, warm_up=True, **rules)


def mbps(phy: radio.Nr, direction: str, snr_db: float) -> float:
    """A saturated cell's throughput on 5G-LENA's number of PRBs."""
    flow = run(phy, snr_db, direction=direction).flows["all"]
    return float(flow.throughput_mbps.sum(axis=1).mean()) * LENA_PRBS / OUR_PRBS


def latency_ms(load_mbps: float) -> tuple[float, float]:
    """The mean and the 99th percentile at MCS 13, under that load on 5G-LENA's number of PRBs."""
    packets = {"rate_mbps": load_mbps / 4 * OUR_PRBS / LENA_PRBS, "packet_bytes": 1000}
    found = summary.latency_ms(run(radio.Nr(fixed_mcs=13, **ALIKE), 40, **packets), "all")
    return found["mean"], found["p99"]


def main() -> None:
    """Print each pair of figures."""
    cases = [
        (f"{way}, MCS {mcs}", radio.Nr(fixed_mcs=mcs, **ALIKE), way, 40, theirs)
        for (way, mcs), theirs in FIXED_MBPS.items()
    ]
    cases += [
        (f"down, {db} dB", radio.Nr(**ALIKE), "down", db, x) for db, x in ADAPTED_MBPS.items()
    ]
    for title, phy, direction, snr_db, theirs in cases:
        ours = mbps(phy, direction, snr_db)
        print(f"{title:14}{ours:7.2f}{theirs:7.2f} Mbit/s{100 * (ours / theirs - 1):+6.1f} %")
    for load_mbps, both in LATENCY_MS.items():
        pairs = (f"{a:7.2f}{b:7.2f}" for a, b in zip(latency_ms(load_mbps), both, strict=True))
        print(f"{load_mbps:2} Mbit/s: mean{', p99'.join(pairs)} ms")


if __name__ == "__main__":
    main()
