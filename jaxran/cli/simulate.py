"""`jaxran simulate`."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxran import checks
from jaxran.cell import flow_summary, summary, users
from jaxran.cell.batch import MAX_CELLS, cell_keys, cells_per_sample, samples_for, simulate_cells
from jaxran.cell.lanes import structure_of
from jaxran.cell.metrics import Metrics
from jaxran.cell.timeline import MAX_SLOTS, advance, init, next_slot
from jaxran.cli.cell_options import SliceFlags, WithSchedulers
from jaxran.cli.flags import given
from jaxran.io import files, scenario_file, traces
from jaxran.report import cell_tables, console, flow_tables
from jaxran.scenario import Scenario
from jaxran.slices import COUNTS, SliceConfig, pick

FORMAT_VERSION = 2
FILES = ("cells.nc", "cells.csv", "scenario.toml", "users.csv")
PLOTS = ("distributions.png", "slot.png", "latency.png", "rates.png", "map.png", "blocks.png")
_SIZES = {"cells": 1024, "slots": 1000}
_BUSY_BY = 100  # slots after which queues are pictured, if the first slot has nothing to show


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Run many cells under one slice config, and report how their users fare."""

    cells: int | None = None
    """Cells, each with its own users; coupled ones round up to whole networks. By default 1024, or
    what the file gives under [simulate]."""
    slots: int | None = None
    """Slots of 1 ms that are counted in each cell, after the NR link's warm-up. By default 1000, or
    what the file gives."""
    slices: SliceFlags = SliceFlags()
    """How the band and the power are sliced."""


def run(args: Args) -> None:
    """Simulate, save and print."""
    scenario, config = args.load(given(args.slices))
    config.check_fits(scenario)
    if idle := scenario.blocks - sum(getattr(config, name) for name in COUNTS):
        args.note(
            f"{idle} of {scenario.blocks} blocks are idle, because all three counts are given"
        )
    flagged = {name: getattr(args, name) for name in _SIZES if getattr(args, name) is not None}
    sizes = _SIZES | scenario_file.run_table("simulate", *args.layers) | flagged
    cells = checks.size("cells", sizes["cells"], 1, MAX_CELLS)
    cells = samples_for(cells, scenario) * cells_per_sample(scenario)
    slots = checks.size("slots", sizes["slots"], 1, MAX_SLOTS)
    embb, urllc = args.schedulers()
    key = args.key()
    args.claim(*FILES, *PLOTS)

    began = time.perf_counter()
    with console.progress_bar("Simulating", cells * slots) as done:
        metrics = simulate_cells(
            key, scenario, config, cells, slots, embb=embb, urllc=urllc, warm_up=True, progress=done
        )
    seconds = time.perf_counter() - began

    settings = {"seed": args.seed, "cells": cells, "slots": slots, **args.scheduler_names()}
    settings |= scenario_file.describe(scenario, config)
    origin = files.provenance("simulate", FORMAT_VERSION)
    grid = cell_tables.describe_grid(scenario, config)
    warm_slots = scenario.phy.settling_slots()
    results: dict[str, Any] = {"flows": flow_tables.describe_flows(metrics, scenario)}
    results |= cell_tables.describe_cells(metrics, scenario, slots)
    results |= {"slots_run": cells * slots, "warm_up_slots": warm_slots}
    if args.out is not None:
        attributes = origin | {"seed": args.seed, "settings": console.to_json(settings)}
        _save_cells(args.out, metrics, scenario, results["spectrum"], attributes)
        _save_users(args.out, metrics, scenario, key)
        _save_slot(args.out, args, scenario, config, cells)
        files.write_text(
            args.out / "scenario.toml",
            scenario_file.to_toml(scenario, config, args.out, args.scheduler_names()),
        )

    def show() -> None:
        warm_up = f" after a warm-up of {warm_slots:,}" * bool(warm_slots)
        console.say(
            f"{cells:,} cells x {slots:,} slots{warm_up}, {args.embb} and {args.urllc}, "
            f"seed {args.seed}: {seconds:.1f} s with compilation\n"
        )
        cell_tables.show_grid(grid, scenario)
        flow_tables.show_flows(results["flows"], scenario, config)
        cell_tables.show_cells(results, scenario, config)

    logs = [traces.describe(report) for report in traces.reports(scenario.channel)]
    args.finish(results | {"grid": grid, "traces": logs, "settings": settings} | origin, show)


def _save_cells(
    folder: Path,
    metrics: Metrics,
    scenario: Scenario,
    spectrum: dict[str, Any],
    attributes: dict[str, Any],
) -> None:
    import xarray as xr

    from jaxran.report.cell_plots import plot_blocks, plot_distributions
    from jaxran.report.flow_plots import plot_cells

    per_cell = summary.per_cell(metrics, scenario.block_error, scenario.meter)
    of_flows, values = flow_summary.fields_of(scenario), flow_summary.per_cell(metrics, scenario)
    per_cell |= {name: values[name] for name in of_flows}
    fields = summary.fields_of(scenario.meter) | of_flows
    cells = {"cell": np.arange(len(metrics.violations))}
    coordinates = dict(cells)
    variables = {name: ("cell", per_cell[name], {"units": fields[name].unit}) for name in per_cell}
    for name, field in scenario.meter.fields.items() if scenario.meter else ():
        if field.axes:
            axes = (a if isinstance(a, str) else f"{name}_{i}" for i, a in enumerate(field.axes))
            variables[name] = (("cell", *axes), metrics.extra[name], {"units": field.unit})  # type: ignore[assignment]
    for name in ("blocks_by_mcs", "blocks_by_rank", "uplink_blocks_by_mcs"):
        if (counts := getattr(metrics, name)) is not None:
            axis = name.rpartition("_")[2]
            variables[name] = (("cell", axis), counts, {"units": "blocks"})  # type: ignore[assignment]
            coordinates[axis] = np.arange(counts.shape[1]) + (axis == "rank")
    files.write_netcdf(folder / "cells.nc", xr.Dataset(variables, coordinates, attributes))
    files.write_csv(folder / "cells.csv", cells | per_cell)
    plot_blocks(folder / "blocks.png", spectrum)
    if scenario.flows is None:
        plot_distributions(folder / "distributions.png", per_cell)
    else:
        plot_cells(folder / "distributions.png", per_cell, metrics)


def _save_users(folder: Path, metrics: Metrics, scenario: Scenario, key: jax.Array) -> None:
    from jaxran.report.flow_plots import plot_latency, plot_user_rates

    files.write_csv(folder / "users.csv", users.table(metrics, scenario))
    plot_latency(folder / "latency.png", metrics)
    plot_user_rates(folder / "rates.png", metrics, scenario)
    if scenario.layout is not None and metrics.flows:
        _save_map(folder / "map.png", metrics, scenario, key)


def _save_map(path: Path, metrics: Metrics, scenario: Scenario, key: jax.Array) -> None:
    from jaxran.report.network_plots import plot_map

    flows, everyone, loaded = scenario.all_flows(), [], [np.zeros((0, 3))]
    for name, placed in users.placed(key, scenario, len(metrics.violations)).items():
        flow = pick(metrics.flows[name], slice(len(placed.sinr_db)))
        everyone.append(np.dstack([placed.position_m, placed.sinr_db])[flow.present > 0])
        if flows[name].has_packets:
            loss = flow.lost / np.where(flow.arrived > 0, flow.arrived, np.nan)
            loaded.append(np.dstack([placed.position_m, loss])[flow.present > 0])
    sinr, loss = np.concatenate(everyone), np.concatenate(loaded)
    plot_map(path, scenario.layout.stations(), sinr[:, :2], sinr[:, 2], loss[:, :2], loss[:, 2])


def _save_slot(
    folder: Path, args: Args, scenario: Scenario, config: SliceConfig, cells: int
) -> None:
    """Picture a slot of whichever of the first few cells punctures most in it, or sends most."""
    from jaxran.report.cell_plots import plot_slot

    embb, urllc = args.schedulers()
    how: dict[str, Any] = {"embb": embb, "urllc": urllc}
    keys = cell_keys(args.key(), 0, 1 if scenario.network_cells else min(cells, 8))
    states = [init(key, scenario, **how) for key in keys]
    for number in (0, _BUSY_BY):
        if number:
            states = [advance(state, scenario, config, number, **how) for state in states]
        slots = jax.device_get([next_slot(state, scenario, config, **how) for state in states])
        if scenario.network_cells:
            slots = [pick(slots[0], cell) for cell in range(scenario.network_cells)]
        busy = [(x.punctured.sum(), np.sum(x.embb_by_tti.owner >= 0)) for x in slots]
        if max(sent for _, sent in busy) or not scenario.users_by(mini_slots=False):
            break
    cell, flows = busy.index(max(busy)), scenario.flows and structure_of(scenario)
    title = f"Slot {number + 1} of cell {cell}"
    plot_slot(folder / "slot.png", slots[cell], slots[cell].grid, config, title, flows)
