"""The derived grid and the results of many cells, as JSON objects and as tables."""

from typing import Any

import jax
import numpy as np

from jaxran.cell import spectrum, summary, users
from jaxran.cell.lanes import LANES, clock_of, is_up
from jaxran.cell.metrics import Metrics
from jaxran.cell.record import CAUSES
from jaxran.radio.grid import BLOCK_MHZ, Band
from jaxran.report import advice, console
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig, make_grid, shape_of

PERCENTILES = (5, 50, 95, 99)


def describe_grid(scenario: Scenario, config: SliceConfig) -> dict[str, dict[str, Any]]:
    """What the config gives each lane. Under NR a PRB here is a group of `group_prbs`."""
    shape, config = shape_of(config, scenario), config.fitted(scenario)

    @jax.jit
    def bands(scenario: Any, config: SliceConfig) -> list[Band]:
        down = make_grid(scenario, config, shape)
        up = scenario.phy.uplink_grid(scenario, config)[:2] if has_uplink else ()
        return [*down[:2], *up]

    def described(name: str, band: Band) -> dict[str, Any]:
        user_w = is_up(name) and 10 ** (float(scenario.uplink.user_power_dbm) / 10 - 3)
        return {
            "users": scenario.users_by(clock_of(name) == "urllc", is_up(name)),
            "numerology": int(band.numerology),
            "prbs": int(band.usable.sum()),
            "shared_prbs": int(band.shared.sum()),
            "prb_khz": round(1000 * float(band.prb_mhz)),
            "power_w": user_w or float(band.budget_w),
            "noise_dbm_per_prb": float(band.noise_dbw) + 30,
            "group_prbs": round(float(band.prb_mhz) / BLOCK_MHZ * (4 >> int(band.numerology))),
        }

    has_uplink = any(flow.is_up for flow in scenario.all_flows().values())
    each = zip(LANES, jax.device_get(bands(scenario, config)), strict=False)
    lanes = {name: described(name, band) for name, band in each}
    return {name: lane for name, lane in lanes.items() if lane["users"] or not is_up(name)}


def show_grid(grid: dict[str, dict[str, Any]], scenario: Scenario) -> None:
    """Print what `describe_grid` returned."""
    unit = "Groups" if any(band["group_prbs"] > 1 for band in grid.values()) else "PRBs"
    labels: tuple[str, ...] = ("Slice", "eMBB", "URLLC")
    if scenario.flows is not None:
        labels = ("Scheduled", "by slot", "by mini-slot", "up by slot", "up by mini-slot")
    header = (labels[0], "Users", "Numerology", unit, "Shared", "Width kHz", "Power W", "Noise dBm")
    rows = [
        (label, *(value for key, value in grid[name].items() if key != "group_prbs"))
        for name, label in zip(LANES, labels[1:], strict=False)
        if scenario.flows is None or grid.get(name, {}).get("users")
    ]
    console.show_table(header, rows)


def describe_cells(metrics: Metrics, scenario: Scenario, slots: int) -> dict[str, Any]:
    """Each metric's mean, 95 % interval and percentiles across cells, then what URLLC met."""
    per_cell = summary.per_cell(metrics, scenario.block_error, scenario.meter)
    results: dict[str, Any] = {
        name: interval._asdict() | {f"p{p}": np.percentile(per_cell[name], p) for p in PERCENTILES}
        for name, interval in summary.estimates(
            metrics, scenario.block_error, scenario.meter
        ).items()
    }
    results["urllc_loss"]["loss_seen"] = bool(np.any(metrics.urllc_lost))
    results["urllc_loss"]["packets"] = int(np.sum(metrics.urllc_arrived))
    results["urllc_loss"]["cells_with_loss"] = float(np.mean(metrics.urllc_lost > 0))
    if not results["urllc_loss"]["loss_seen"] and "urllc" in scenario.all_flows():
        from jaxran.rare.memory import limit_of_none  # slow to import, and seldom needed

        results["urllc_loss"]["high_in_these_drops"] = limit_of_none(metrics, scenario, slots)
    return results | {
        "spectrum": spectrum.describe(metrics, scenario),
        "urllc_loss_by_cause": {cause: results[f"urllc_loss_{cause}"]["mean"] for cause in CAUSES},
        "urllc_latency_ms": summary.latency_ms(metrics, "urllc"),
        "urllc_worst_users": users.worst(metrics, "urllc"),
    }


def show_cells(results: dict[str, Any], scenario: Scenario, config: SliceConfig) -> None:
    """Print what `describe_cells` returned, less what this scenario cannot have."""
    hidden = {f"urllc_loss_{cause}" for cause in CAUSES}
    hidden |= {"urllc_mean_latency_ms", "urllc_p99_latency_ms", "urllc_delivered", "urllc_waiting"}
    hidden |= {"urllc_waited", "urllc_waited_share"} if scenario.ages == 1 else set()
    hidden |= set() if results["embb_block_error"]["mean"] else {"embb_block_error"}
    if scenario.flows is not None:  # which have tables of their own
        hidden |= summary.FIELDS.keys() - set(summary.OF_LANES)
        hidden |= set() if scenario.users_by(True) else {"urllc_power_w", "punctured_share"}
    rows = [_row(name, results) for name in summary.fields_of(scenario.meter) if name not in hidden]
    console.show_table(("Metric", "Mean", "95 % interval", *(f"p{p}" for p in PERCENTILES)), rows)
    samples = "networks" if scenario.network_cells else "cells"
    console.say(f"Intervals are across {samples}, and percentiles across cells.")
    _show_spectrum(results["spectrum"])
    if results["urllc_arrived"]["mean"] > 0 and scenario.flows is None:
        _show_urllc(results, scenario, config, samples)


def _show_spectrum(spectrum: dict[str, Any]) -> None:
    for direction, each in spectrum.items():
        cell = Interval(**each["cell_bps_per_hz"])
        console.say(
            f"\nSpectral efficiency of the {direction}, bit/s/Hz while it sends: {cell.mean:.3g} "
            f"({console.span(cell)}) a cell, {each['p5_user_bps_per_hz']:.3g} for the p5 user"
        )
        if "ranks" in each:
            shares = (f"{n}: {100 * x:.0f} %" for n, x in enumerate(each["ranks"], 1))
            console.say(f"  Blocks by rank, {', '.join(shares)}; mean {each['mean_rank']:.2f}")
        if "mcs" in each:
            levels = (5, 25, 50, 75, 95)
            found = np.searchsorted(np.cumsum(each["mcs"]), np.divide(levels, 100))
            figures = ", ".join(f"p{p} {mcs}" for p, mcs in zip(levels, found, strict=True))
            console.say(f"  Blocks by MCS, {figures}; mean {each['mean_mcs']:.1f}")


def _row(name: str, results: dict[str, Any]) -> list[Any]:
    result = results[name]
    interval = Interval(result["mean"], result["low"], result["high"])
    row = [name, interval.mean, console.span(interval), *(result[f"p{p}"] for p in PERCENTILES)]
    if name != "urllc_loss":
        return row
    if results["urllc_arrived"]["mean"] == 0:
        return [name, "no packets"]
    if not result["loss_seen"]:
        row[1] = f"< {result['high_in_these_drops']:.2g}"
    unseen = [p / 100 <= 1 - result["cells_with_loss"] for p in PERCENTILES]
    return row[:3] + ["none seen" if hide else p for hide, p in zip(unseen, row[3:], strict=True)]


def _show_urllc(
    results: dict[str, Any], scenario: Scenario, config: SliceConfig, samples: str
) -> None:
    latency = results["urllc_latency_ms"]
    if not np.isnan(latency["max"]):
        figures = ", ".join(f"{name} {value:.3f}" for name, value in latency.items())
        console.say(f"\nLatency of delivered URLLC packets, ms: {figures}")
    if not results["urllc_loss"]["loss_seen"]:
        console.say(
            f"None of {results['urllc_loss']['packets']:,} packets was lost. The mean of "
            f"urllc_loss is an upper bound for the {samples} that were run, and its interval also "
            f"allows for others.\n`jaxran reliability` judges each user's loss."
        )
        return
    causes = results["urllc_loss_by_cause"]
    figures = ", ".join(f"{cause} {loss:.3g}" for cause, loss in causes.items())
    console.say(f"URLLC loss by cause: {figures}\n")
    worst = [list(user.values()) for user in results["urllc_worst_users"]]
    console.show_table(("Cell", "User", "Arrived", "Lost", "Loss"), worst, "Worst URLLC users")
    console.say("\n".join(advice.sentences("URLLC", "urllc", causes, scenario, config)))
