"""`jaxran simulate`."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

from jaxran import checks
from jaxran.cell import summary
from jaxran.cell.batch import MAX_CELLS, cell_keys, simulate_cells
from jaxran.cell.timeline import MAX_SLOTS, init, next_slot
from jaxran.cli.cell_options import SliceFlags, WithSchedulers
from jaxran.cli.flags import given
from jaxran.io import files, scenario_file, traces
from jaxran.radio.grid import make_grid, shape_of
from jaxran.report import cell_tables, console
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

FORMAT_VERSION = 1
FILES = ("cells.nc", "cells.csv", "scenario.toml", "distributions.png", "slot.png")


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Run many cells under one slice config, and report how their users fare."""

    cells: int = 1024
    """Independent cells, each with its own drop of users."""
    slots: int = 1000
    """Slots of 1 ms in each cell."""
    slices: SliceFlags = SliceFlags()  # type: ignore[valid-type]
    """How the band and the power are sliced."""


def run(args: Args) -> None:
    """Simulate, save and print."""
    scenario, config = args.load(given(args.slices))
    config.check_fits(scenario)
    checks.size("cells", args.cells, 1, MAX_CELLS)
    checks.size("slots", args.slots, 1, MAX_SLOTS)
    embb, urllc = args.schedulers()
    key = args.key()
    args.claim(*FILES)

    began = time.perf_counter()
    with console.progress_bar("Simulating", args.cells * args.slots) as done:
        metrics = simulate_cells(
            key, scenario, config, args.cells, args.slots, embb=embb, urllc=urllc, progress=done
        )
    seconds = time.perf_counter() - began

    settings = {name: getattr(args, name) for name in ("seed", "cells", "slots", "embb", "urllc")}
    settings |= scenario_file.describe(scenario, config)
    origin = files.provenance("simulate", FORMAT_VERSION)
    grid = cell_tables.describe_grid(scenario, config)
    results = cell_tables.describe_cells(metrics, scenario.block_error)
    if args.out is not None:
        attributes = origin | {"seed": args.seed, "settings": console.to_json(settings)}
        _save_cells(args.out, summary.per_cell(metrics, scenario.block_error), attributes)
        _save_slot(args.out, args, scenario, config)
        files.write_text(
            args.out / "scenario.toml", scenario_file.to_toml(scenario, config, args.out)
        )

    def show() -> None:
        console.say(
            f"{args.cells:,} cells x {args.slots:,} slots, {args.embb} and {args.urllc}, "
            f"seed {args.seed}: {seconds:.1f} s with compilation\n"
        )
        cell_tables.show_grid(grid)
        cell_tables.show_cells(results, waiting=scenario.urllc_wait)

    logs = [traces.describe(report) for report in traces.reports(scenario.channel)]
    args.finish(results | {"grid": grid, "traces": logs, "settings": settings} | origin, show)


def _save_cells(folder: Path, per_cell: dict[str, np.ndarray], attributes: dict[str, Any]) -> None:
    import xarray as xr

    from jaxran.report.cell_plots import plot_distributions

    cells = {"cell": np.arange(len(per_cell["violations"]))}
    variables = {
        name: ("cell", per_cell[name], {"units": summary.UNITS[name]}) for name in per_cell
    }
    files.write_netcdf(folder / "cells.nc", xr.Dataset(variables, cells, attributes))
    files.write_csv(folder / "cells.csv", cells | per_cell)
    plot_distributions(folder / "distributions.png", per_cell)


def _save_slot(folder: Path, args: Args, scenario: Scenario, config: SliceConfig) -> None:
    """Picture the first slot of whichever of the first eight cells punctures most in it."""
    from jaxran.report.cell_plots import plot_slot

    embb, urllc = args.schedulers()
    keys = cell_keys(args.key(), 0, min(args.cells, 8))
    slots = [next_slot(init(k, scenario), scenario, config, embb=embb, urllc=urllc) for k in keys]
    cell = int(np.argmax([np.sum(np.asarray(slot.punctured)) for slot in slots]))
    grid = make_grid(scenario, config, shape_of(config, scenario))
    plot_slot(folder / "slot.png", slots[cell], grid, config, f"First slot of cell {cell}")
