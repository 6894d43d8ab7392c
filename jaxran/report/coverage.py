"""A scenario's coverage map, as a table and a picture."""

from pathlib import Path

import numpy as np
from jax import Array

from jaxran.io import files
from jaxran.network.calibration import NOISE_DBM_PER_HZ
from jaxran.network.coverage import coverage
from jaxran.radio import Uplink
from jaxran.radio.grid import BLOCK_MHZ
from jaxran.rare.results import Losses
from jaxran.report.network_plots import plot_coverage
from jaxran.scenario import Scenario


def save_coverage(folder: Path, key: Array, scenario: Scenario, losses: Losses | None) -> None:
    """Write coverage.csv and coverage.png. The users who miss a target in `losses` are marked."""
    flows, nowhere = scenario.all_flows().items(), np.zeros((0, 2))
    devices_m = {
        k: np.column_stack([x.x_m, x.y_m])[: x.network_users] for k, x in flows if x.x_m is not None
    }
    noise_dbm = NOISE_DBM_PER_HZ + 10 * np.log10(1e6 * BLOCK_MHZ) + scenario.noise_figure_db
    noise_dbm = noise_dbm if scenario.noise_dbm_per_prb is None else scenario.noise_dbm_per_prb
    noise_gain_db = noise_dbm - 30 - 10 * np.log10(max(scenario.power_w, 1e-30) / scenario.blocks)
    listed_m, uplink = np.concatenate([nowhere, *devices_m.values()]), scenario.uplink or Uplink()
    floor = coverage(key, scenario.layout, noise_gain_db, uplink, listed_m)
    columns = *np.meshgrid(floor.x_m, floor.y_m), floor.downlink_db, floor.uplink_db
    names = "x_m", "y_m", "downlink_sinr_db", "uplink_sinr_db"
    files.write_csv(folder / "coverage.csv", dict(zip(names, map(np.ravel, columns), strict=True)))
    missing = (each.position_m[each.misses] for each in (losses.flows if losses else {}).values())
    missing_m = np.unique(np.concatenate([nowhere, *missing]), axis=0)
    plot_coverage(folder / "coverage.png", floor, scenario.layout.stations(), devices_m, missing_m)
