"""The derived grid and the results of many cells, as JSON objects and as tables."""

from typing import Any

import jax
import numpy as np

from jaxran.cell import summary
from jaxran.cell.metrics import Metrics
from jaxran.cell.slot import set_up
from jaxran.radio.grid import shape_of
from jaxran.report import console
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

PERCENTILES = (5, 50, 95, 99)


def describe_grid(scenario: Scenario, config: SliceConfig) -> dict[str, dict[str, Any]]:
    """What the config gives each slice."""
    shape = shape_of(config, scenario)
    grid = jax.device_get(jax.jit(set_up, static_argnums=2)(scenario, config, shape).grid)
    return {
        name: {
            "users": getattr(scenario, f"{name}_users"),
            "numerology": getattr(config, f"{name}_numerology"),
            "prbs": int(band.usable.sum()),
            "shared_prbs": int(band.shared.sum()),
            "prb_khz": round(1000 * float(band.prb_mhz)),
            "power_w": float(band.budget_w),
            "noise_dbm_per_prb": float(band.noise_dbw) + 30,
        }
        for name, band in (("embb", grid.embb), ("urllc", grid.urllc))
    }


def show_grid(grid: dict[str, dict[str, Any]]) -> None:
    """Print what `describe_grid` returned."""
    header = ("Slice", "Users", "Numerology", "PRBs", "Shared", "Width kHz", "Power W", "Noise dBm")
    console.show_table(
        header, [("eMBB", *grid["embb"].values()), ("URLLC", *grid["urllc"].values())]
    )


def describe_cells(metrics: Metrics, block_error: float) -> dict[str, dict[str, Any]]:
    """Each metric's mean, 95 % interval and percentiles across cells."""
    per_cell = summary.per_cell(metrics, block_error)
    results: dict[str, dict[str, Any]] = {
        name: interval._asdict() | {f"p{p}": np.percentile(per_cell[name], p) for p in PERCENTILES}
        for name, interval in summary.estimates(metrics, block_error).items()
    }
    results["urllc_loss"]["loss_seen"] = bool(np.any(metrics.urllc_lost))
    return results


def show_cells(results: dict[str, dict[str, Any]], waiting: bool = False) -> None:
    """Print what `describe_cells` returned, with the packets that waited if any could."""
    rows, note = [], ""
    for name, result in results.items():
        if name.startswith("urllc_waited") and not waiting:
            continue
        interval = Interval(result["mean"], result["low"], result["high"])
        row = [name, interval.mean, console.span(interval), *(result[f"p{p}"] for p in PERCENTILES)]
        if name == "urllc_loss" and results["urllc_arrived"]["mean"] == 0:
            row[1:] = ["no packets"]
        elif name == "urllc_loss" and not result["loss_seen"]:
            row[1] = f"< {interval.high:.2g}"
            note = "No packet went unsent, so urllc_loss is an upper bound; more cells tighten it."
        rows.append(row)
    console.show_table(("Metric", "Mean", "95 % interval", *(f"p{p}" for p in PERCENTILES)), rows)
    console.say("Intervals and percentiles are across cells.")
    if note:
        console.say(note)
