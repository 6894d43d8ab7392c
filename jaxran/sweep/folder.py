"""A sweep from its file to its results, in a folder that it can resume from."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import jaxran
from jaxran.errors import InputError
from jaxran.io import files
from jaxran.io.folder import is_replacing, owned
from jaxran.report.figures import also_as, file_stem, files_for
from jaxran.run.chunks import Progress, no_progress
from jaxran.run.identity import Identity, identify
from jaxran.sweep import cluster
from jaxran.sweep import file as sweep_file
from jaxran.sweep.file import SweepFile
from jaxran.sweep.results import Results, tidy
from jaxran.sweep.run import run
from jaxran.sweep.shards import ShardFolder

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
MANIFEST, SHARDS, PLOTS = "sweep.json", "shards", "plots"
_ADVICE = "name another folder, or add --overwrite to start again"
_NEW_DEFAULTS = ("scenario.fading", "excess_weight")
_COPYING_S = 2  # files that are copied together get times this close


def run_sweep(
    sweep: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    client: Any = None,
    overwrite: bool = False,
    plot_format: str = "png",
    progress: Progress = no_progress,
) -> "xr.Dataset":
    """Run a sweep as `jaxran sweep` does, and return its results with one dimension an axis.

    Args:
        sweep: A sweep file, or a dictionary of its tables.
        out: A folder for finished shards and the results. The same call resumes from it.
        client: A Dask client or a scheduler's address, whose workers run the shards.
        overwrite: Start again, replacing the files that jaxran wrote in `out`.
        plot_format: "pdf" or "svg" saves each plot in that format too.
        progress: Is told the number of points each time that some are done.

    Returns:
        Each metric and its limits over the axes, and each point's `error`, as in `results.nc`.

    Example:
        results = jaxran.run_sweep({"cells": 8, "axes": {"power_w": [0.5, 1, 2]}})
    """
    folder = None if out is None else Path(out)
    with also_as(plot_format), opened(sweep_file.read(sweep), folder, client, overwrite) as finish:
        return finish(progress)


@contextlib.contextmanager
def opened(
    ready: SweepFile, folder: Path | None, client: Any, overwrite: bool
) -> Iterator[Callable[[Progress], "xr.Dataset"]]:
    """Reach the cluster, then own the folder, and yield the function that gives the results."""
    if ready.sweep.keeps_weights and folder is None:
        raise InputError("keep_weights needs a folder to keep them in: give out")
    identity = ready.sweep.identity()
    resumes = functools.partial(_holds, ready=ready, identity=identity)

    def finish(progress: Progress) -> "xr.Dataset":
        shards = ShardFolder(folder / SHARDS, identity.digest()) if folder else None
        results = run(ready.sweep, shards, client, progress)
        results.attrs = files.provenance("sweep", FORMAT_VERSION) | _notes(ready) | results.attrs
        if folder:
            _save(folder, results, ready)
        return results

    def own(folder: Path) -> Any:
        endings = ("", "_curve", "_difference")
        plots = [f"{PLOTS}/{file_stem(name)}{end}.png" for name in ready.plots for end in endings]
        tables = ("results.nc", "results.csv", *["cells.csv"] * ready.sweep.keep_cells)
        names = files_for([MANIFEST, *tables, "summary.json", *plots])
        return owned(folder, names, overwrite=overwrite, inputs=ready.inputs, resumes=resumes)

    manifest = None
    if folder and not (overwrite or is_replacing(folder, resumes)):
        manifest = _manifest(folder)
    if folder and manifest and manifest.get("jaxran_version") != jaxran.__version__:
        resumes(folder)
        with contextlib.nullcontext() if (folder / "results.nc").exists() else own(folder):
            yield functools.partial(_of_another_release, folder, manifest, ready)
        return

    ready.vet()
    with contextlib.ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(cluster.connect(client))
        if folder:
            folder = stack.enter_context(own(folder))
            if not (folder / MANIFEST).exists():
                record = {"sweep": _tables(ready), "identity": identity.values}
                files.write_json(
                    folder / MANIFEST, files.provenance("sweep", FORMAT_VERSION) | record
                )
        yield finish


def _manifest(folder: Path) -> dict[str, Any] | None:
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        manifest = dict(json.loads(path.read_bytes()))
        manifest |= {
            name: dict(manifest[name]) for name in {"sweep"} | manifest.keys() & {"identity"}
        }
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not the record of a sweep: {_ADVICE}") from error
    if manifest.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has another format_version: {_ADVICE}")
    return manifest


def _holds(folder: Path, ready: SweepFile, identity: Identity) -> bool:
    """Whether `folder` holds this sweep. If it holds another, that is refused."""
    if (manifest := _manifest(folder)) is None:
        return False
    changes = identity.changes(stored := manifest.get("identity", {}))
    # 0.1.0 recorded the tables alone, and 0.2.0 gave the same tables other defaults. Then the
    # files that they name are judged by their dates.
    is_earlier = manifest["format_version"] < FORMAT_VERSION
    if not stored or (changes and is_earlier and _differs_only_in_defaults(identity, stored)):
        old, new = (identify(_comparable(tables)) for tables in (manifest["sweep"], _tables(ready)))
        began = (folder / MANIFEST).stat().st_mtime + _COPYING_S
        edited = [path for path in ready.named if path.stat().st_mtime > began]
        changes = new.changes(old.values) or ", ".join(f"an older {path.name}" for path in edited)
    if changes:
        raise InputError(f"--out {folder} holds another sweep, with {changes}: {_ADVICE}")
    return True


def _differs_only_in_defaults(identity: Identity, stored: Mapping[str, Any]) -> bool:
    def rest(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in values if not name.startswith(_NEW_DEFAULTS)}

    return not identity._replace(values=rest(identity.values)).changes(rest(stored))


def _comparable(tables: dict[str, Any]) -> dict[str, Any]:
    """The tables with the order of their axes, and with no folder in the name of a trace."""
    tables = tables | {"order of axes": list(tables.get("axes", ()))}
    if "files" in tables.get("channel", ()):
        names = [Path(file).name for file in np.ravel(tables["channel"]["files"])]
        tables["channel"] = tables["channel"] | {"files": names}
    return tables


def _of_another_release(
    folder: Path, manifest: dict[str, Any], ready: SweepFile, progress: Progress
) -> "xr.Dataset":
    """The points that the folder has. None is added, since two releases' numbers may differ."""
    import xarray as xr

    if (folder / "results.nc").exists():
        dataset = xr.load_dataset(folder / "results.nc")
        dataset.attrs["resumed"] = dataset["error"].size - dataset.attrs.get("missing", 0)
    else:
        results, version = Results(ready.sweep), manifest.get("jaxran_version")
        digest = Identity(manifest["identity"], {}).digest() if "identity" in manifest else None
        found = sum(map(results.add, ShardFolder(folder / SHARDS, digest).load()))
        results.errors[~results.done] = f"jaxran {version} did not run it: {_ADVICE}"
        origin = {name: manifest.get(name, "") for name in files.provenance("sweep", 0)}
        counts = {"resumed": found, "missing": ready.sweep.size - found}
        dataset = results.dataset()
        dataset.attrs = origin | _notes(ready) | dataset.attrs | counts
        _save(folder, dataset, ready)
    progress(ready.sweep.size)
    return dataset


def _notes(ready: SweepFile) -> dict[str, str]:
    return {"title": ready.title, "sweep": json.dumps(_tables(ready))}


def _tables(ready: SweepFile) -> dict[str, Any]:
    def as_json(value: Any) -> Any:
        is_plain = np.ndim(value) or np.isscalar(value)
        return np.asarray(value).tolist() if is_plain else getattr(value, "__name__", str(value))

    return files.plain(json.loads(json.dumps(ready.tables, default=as_json)))


def _save(folder: Path, results: "xr.Dataset", ready: SweepFile) -> None:
    from jaxran.report.sweep_plots import plot_sweep

    files.write_netcdf(folder / "results.nc", results)
    files.write_csv(folder / "results.csv", tidy(results))
    if ready.sweep.keep_cells and "cell" in results.dims:
        files.write_csv(folder / "cells.csv", tidy(results, by_cell=True))
    plot_sweep(folder / PLOTS, results, ready.plots)
