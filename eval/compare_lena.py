"""A saturated TDD cell's throughput by PRB, beside 5G-LENA's, in both directions.

The figures are from one run each of 5G-LENA 4.1.1 on ns-3.46: 53 PRBs at 30 kHz, DDDSU, four users
with no fading, round robin and MCS table 2. D and U slots have 13 data symbols, and S has 12 down.
Pilots take one subcarrier of a PRB.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jaxran
from jaxran import radio, schedulers
from jaxran.radio.nr import embb
from jaxran.settings import Real, whole

LENA_PRBS, PRBS = 53, 48
FIXED_MBPS = {("down", 5): 17.09, ("down", 13): 38.64, ("down", 27): 87.71}
FIXED_MBPS |= {("up", 5): 4.26, ("up", 13): 9.79}
ADAPTED_MBPS = {5: 10.03, 10: 22.34, 15: 38.64, 20: 52.90, 25: 72.54}  # downlink, by SNR in dB
ALIKE: dict[str, Any] = {
    "tdd_pattern": "DDDSU",
    "special_downlink_symbols": 13,
    "special_uplink_symbols": 0,
    "embb_pilots_per_prb": 13,
}


class Capped(radio.Nr):
    """A link whose adaptation goes no higher than one MCS. At a high SNR it stays there."""

    mcs: Real = whole(27, 0, 27, doc="The highest MCS")

    def tables(self, link: radio.Link) -> Any:
        tables = super().tables(link)
        bound = jnp.where(jnp.arange(28) <= self.mcs, tables.blocks.bound, -1)
        return tables._replace(blocks=embb.EmbbTables(bound, tables.blocks.lowest_sinr))


def flat(key: Array, state: Any, link: radio.Link) -> tuple[Any, Array]:
    """No fading."""
    return state, jnp.ones((link.users, len(link.prb_center_mhz)))


def mbps(phy: radio.Nr, direction: str, snr_db: float) -> float:
    """The cell's throughput on 5G-LENA's number of PRBs. The SNR is the downlink's."""
    noise_dbw = -144 + 9 + 10 * float(jnp.log10(0.36 * PRBS))
    scenario = jaxran.Scenario(
        flows={"all": jaxran.Flow(users=4, direction=direction, distances_m=[1000] * 4)},
        phy=phy,
        blocks=PRBS // 2,
        fading=flat,
        shadowing_db=0,
        pathloss_db_at_1km=-noise_dbw - snr_db,
    )
    rules = {"embb": schedulers.round_robin, "embb_up": schedulers.round_robin}
    given = jax.random.key(0), scenario, jaxran.SliceConfig(), 8, 500
    cells = jaxran.simulate_cells(*given, warm_up=True, **rules)
    return float(cells.flows["all"].throughput_mbps.sum(axis=1).mean()) * LENA_PRBS / PRBS


def main() -> None:
    """Print each pair of figures."""
    cases = [
        (f"{way}, MCS {mcs}", Capped(mcs=mcs, **ALIKE), way, 40, theirs)
        for (way, mcs), theirs in FIXED_MBPS.items()
    ]
    cases += [
        (f"down, {db} dB", radio.Nr(**ALIKE), "down", db, x) for db, x in ADAPTED_MBPS.items()
    ]
    for title, phy, direction, snr_db, theirs in cases:
        ours = mbps(phy, direction, snr_db)
        print(f"{title:14}{ours:7.2f}{theirs:7.2f} Mbit/s{100 * (ours / theirs - 1):+6.1f} %")


if __name__ == "__main__":
    main()
