"""`jaxran simulate`."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxran import checks
from jaxran.cell import summary, users
from jaxran.cell.batch import MAX_CELLS, cell_keys, cells_per_sample, samples_for, simulate_cells
from jaxran.cell.metrics import Metrics
from jaxran.cell.timeline import MAX_SLOTS, init, next_slot
from jaxran.cli.cell_options import SliceFlags, WithSchedulers
from jaxran.cli.flags import given
from jaxran.io import files, scenario_file, traces
from jaxran.report import cell_tables, console
from jaxran.scenario import Scenario
from jaxran.slices import COUNTS, SliceConfig, pick

FORMAT_VERSION = 1
FILES = ("cells.nc", "cells.csv", "scenario.toml", "users.csv")
PLOTS = ("distributions.png", "slot.png", "latency.png", "rates.png", "map.png")
_SIZES = {"cells": 1024, "slots": 1000}


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Run many cells under one slice config, and report how their users fare."""

    cells: int | None = None
    """Cells, each with its own users; coupled ones round up to whole networks. By default 1024, or
    what the file gives under [simulate]."""
    slots: int | None = None
    """Slots of 1 ms in each cell. By default 1000, or what the file gives."""
    slices: SliceFlags = SliceFlags()  # type: ignore[valid-type]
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
            key, scenario, config, cells, slots, embb=embb, urllc=urllc, progress=done
        )
    seconds = time.perf_counter() - began

    settings = {"seed": args.seed, "cells": cells, "slots": slots, **args.scheduler_names()}
    settings |= scenario_file.describe(scenario, config)
    origin = files.provenance("simulate", FORMAT_VERSION)
    grid = cell_tables.describe_grid(scenario, config)
    results = cell_tables.describe_cells(metrics, scenario, config, slots) | {
        "slots_run": cells * slots
    }
    if args.out is not None:
        attributes = origin | {"seed": args.seed, "settings": console.to_json(settings)}
        _save_cells(args.out, metrics, scenario, attributes)
        _save_users(args.out, metrics, scenario, key)
        _save_slot(args.out, args, scenario, config, cells)
        files.write_text(
            args.out / "scenario.toml",
            scenario_file.to_toml(scenario, config, args.out, args.scheduler_names()),
        )

    def show() -> None:
        console.say(
            f"{cells:,} cells x {slots:,} slots, {args.embb} and {args.urllc}, "
            f"seed {args.seed}: {seconds:.1f} s with compilation\n"
        )
        cell_tables.show_grid(grid)
        cell_tables.show_cells(results, scenario, config)

    logs = [traces.describe(report) for report in traces.reports(scenario.channel)]
    args.finish(results | {"grid": grid, "traces": logs, "settings": settings} | origin, show)


def _save_cells(
    folder: Path, metrics: Metrics, scenario: Scenario, attributes: dict[str, Any]
) -> None:
    import xarray as xr

    from jaxran.report.cell_plots import plot_distributions

    per_cell = summary.per_cell(metrics, scenario.block_error, scenario.meter)
    fields, cells = summary.fields_of(scenario.meter), {"cell": np.arange(len(metrics.violations))}
    variables = {name: ("cell", per_cell[name], {"units": fields[name].unit}) for name in per_cell}
    for name, field in scenario.meter.fields.items() if scenario.meter else ():
        if field.axes:
            axes = (a if isinstance(a, str) else f"{name}_{i}" for i, a in enumerate(field.axes))
            variables[name] = (("cell", *axes), metrics.extra[name], {"units": field.unit})  # type: ignore[assignment]
    files.write_netcdf(folder / "cells.nc", xr.Dataset(variables, cells, attributes))
    files.write_csv(folder / "cells.csv", cells | per_cell)
    plot_distributions(folder / "distributions.png", per_cell)


def _save_users(folder: Path, metrics: Metrics, scenario: Scenario, key: jax.Array) -> None:
    from jaxran.report.cell_plots import plot_latency, plot_user_rates
    from jaxran.report.network_plots import plot_map

    files.write_csv(folder / "users.csv", users.table(metrics))
    by_age, lost = metrics.urllc_delivered_by_age.sum(axis=0), int(metrics.urllc_lost.sum())
    plot_latency(folder / "latency.png", by_age, lost, scenario.phy.timing())
    plot_user_rates(folder / "rates.png", metrics.embb_user_mbps)
    if scenario.layout is not None:
        placed = users.placed(key, scenario, len(metrics.violations))
        first = pick(metrics, slice(len(placed["urllc"].sinr_db)))
        arrived = np.where(first.urllc_user_arrived > 0, first.urllc_user_arrived, np.nan)
        everyone = jax.tree.map(lambda *each: np.concatenate(each, axis=1), *placed.values())
        plot_map(
            folder / "map.png",
            scenario.layout.stations(),
            everyone.position_m,
            everyone.sinr_db,
            placed["urllc"].position_m,
            first.urllc_user_lost / arrived,
        )


def _save_slot(
    folder: Path, args: Args, scenario: Scenario, config: SliceConfig, cells: int
) -> None:
    """Picture the first slot of whichever of the first few cells punctures most in it."""
    from jaxran.report.cell_plots import plot_slot

    embb, urllc = args.schedulers()
    keys = cell_keys(args.key(), 0, 1 if scenario.network_cells else min(cells, 8))
    slots = [next_slot(init(k, scenario), scenario, config, embb=embb, urllc=urllc) for k in keys]
    if scenario.network_cells:
        slots = [pick(slots[0], cell) for cell in range(scenario.network_cells)]
    cell = int(np.argmax([np.sum(np.asarray(slot.punctured)) for slot in slots]))
    title = f"First slot of cell {cell}"
    plot_slot(folder / "slot.png", slots[cell], slots[cell].grid, config, title)
