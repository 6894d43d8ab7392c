"""`jaxran sweep`."""

import dataclasses
import sys
import time
from pathlib import Path

import tyro

import jaxran
from jaxran.cli.options import Output
from jaxran.io import files
from jaxran.report import console, sweep_summary
from jaxran.sweep import file as sweep_file
from jaxran.sweep.folder import FORMAT_VERSION, opened


@dataclasses.dataclass(kw_only=True)
class Args(Output):
    """Run a task over a grid, at random or under a tuning budget. Exits with 1 if a point fails."""

    file: tyro.conf.Positional[Path]
    """A sweep file (TOML); docs/sweep.md describes it."""
    out: Path | None = None
    """The folder for shards, results and plots; results/NAME by default, after the file. The same
    command resumes from it."""
    overwrite: bool = False
    """Start again, replacing the files that jaxran wrote in the folder."""
    dry_run: bool = False
    """Print the points, compilations, and memory, and the time that one batch of each set-up
    foretells. It stops timing after two minutes, and takes the other set-ups to be alike. It also
    checks a few hundred points, and says how many will fail."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers run the shards."""


def run(args: Args) -> int:
    """Run or resume a sweep, or size it up."""
    ready = sweep_file.read(args.file)
    estimate, origin = ready.estimate, files.provenance("sweep", FORMAT_VERSION)
    lengths = {axis.name: axis.length for axis in ready.sweep.axes}
    folder, args.out = args.out or Path("results") / args.file.stem, None
    if args.dry_run:
        estimate = ready.vet(always_time=True)
        _warn(ready.notes())
        result = estimate._asdict() | {"axes": lengths} | origin
        args.finish(result, lambda: sweep_summary.show_estimate(estimate, lengths))
        return 0

    began = time.perf_counter()
    finish = args.held.enter_context(opened(ready, folder, args.scheduler, args.overwrite))
    _warn(ready.notes())
    with console.progress_bar("Sweeping", estimate.points) as done:
        results = finish(done)
    seconds = time.perf_counter() - began
    failed, resumed = results.attrs["failed"], results.attrs["resumed"]
    errors = sweep_summary.errors(results)
    result = {"points": estimate.points, "failed": failed, "resumed": resumed, "axes": lengths}
    result |= {"errors": errors, "results": str(folder / "results.nc")}
    if ready.sweep.tuning:
        result["best"] = sweep_summary.best_trials(results)

    def show() -> None:
        earlier = f", {resumed:,} of them from an earlier run" if resumed else ""
        console.say(f"{estimate.points:,} points{earlier}: {seconds:.1f} s with compilation\n")
        sweep_summary.show_results(results, ready.plots)

    if (version := results.attrs["jaxran_version"]) == jaxran.__version__:
        args.out = folder
    else:
        _warn([f"{folder} holds the results of jaxran {version}; --overwrite computes them anew"])
        origin = {name: results.attrs[name] for name in origin}
    args.finish(result | origin, show)
    if failed:
        lines = [f"jaxran: {failed:,} of {estimate.points:,} points failed; see the error column"]
        lines += [f"  {each['points']:,} x {each['error']}" for each in errors]
        _warn(lines)
    return 1 if failed else 0


def _warn(lines: list[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)
