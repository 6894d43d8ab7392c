"""A sweep from its file to its results, in a folder that it can resume from."""

import contextlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxran.errors import InputError
from jaxran.io import files
from jaxran.report import console
from jaxran.run.chunks import Progress, no_progress
from jaxran.sweep import cluster
from jaxran.sweep import file as sweep_file
from jaxran.sweep.file import SweepFile
from jaxran.sweep.run import run

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
MANIFEST, SHARDS, PLOTS = "sweep.json", "shards", "plots"
_RESULTS = ("results.nc", "results.csv", "summary.json", f"{SHARDS}/[0-9]*-[0-9]*.safetensors")


def run_sweep(
    sweep: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    client: Any = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> "xr.Dataset":
    """Run a sweep file, or a dictionary of its tables, as `jaxran sweep` does.

    With `out`, finished shards and the results are kept there, and the same call resumes.
    `client` is a Dask client or a scheduler's address. `progress` is told the points done.
    """
    folder = None if out is None else Path(out)
    with opened(sweep_file.read(sweep), folder, client, overwrite) as finish:
        return finish(progress)


@contextlib.contextmanager
def opened(
    ready: SweepFile, folder: Path | None, client: Any, overwrite: bool
) -> Iterator[Callable[[Progress], "xr.Dataset"]]:
    """Reach the cluster, then claim the folder, and yield the function that runs the sweep."""

    def finish(progress: Progress) -> "xr.Dataset":
        results = run(ready.sweep, folder and folder / SHARDS, client, progress)
        notes = {"title": ready.title, "sweep": json.dumps(_tables(ready))}
        results.attrs = files.provenance("sweep", FORMAT_VERSION) | notes | results.attrs
        if folder:
            _save(folder, results, ready)
        return results

    with contextlib.ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(cluster.connect(client))
        if folder:
            _claim(folder, ready, overwrite)
        yield finish


def _holds(folder: Path, ready: SweepFile) -> bool:
    """Whether `folder` holds this sweep. If it holds another, that is refused."""
    path = folder / MANIFEST
    if not path.is_file():
        return False
    advice = "name another folder, or add --overwrite to start again"
    try:
        old = dict(json.loads(path.read_bytes()))
        old |= {"sweep": dict(old["sweep"])}
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not the record of a sweep: {advice}") from error
    new = _manifest(ready)
    changed = [
        key for key in old["sweep"] | new["sweep"] if old["sweep"].get(key) != new["sweep"].get(key)
    ]
    causes = {
        "format_version": "another format_version",
        "jaxran_version": f"results of jaxran {old.get('jaxran_version')}",
        "x64": "results in another precision",
        "sweep": f"another sweep, which differs in {', '.join(changed)}",
        "checksum": "another sweep: the order of the axes or a file that it names has changed",
    }
    for key, cause in causes.items():
        if old.get(key) != new[key]:
            raise InputError(f"--out {folder} holds {cause}: {advice}")
    return True


def tidy(results: "xr.Dataset") -> dict[str, Any]:
    """One row a point: its axes, its metrics and its error. Curves are left out."""
    frame = results.drop_dims("progress", errors="ignore").to_dataframe(results["error"].dims)
    frame = frame.reset_index()
    axes = [name for name in frame if name in results.coords]
    return {name: frame[name] for name in (*axes, *(name for name in frame if name not in axes))}


def _claim(folder: Path, ready: SweepFile, overwrite: bool) -> None:
    if overwrite or not _holds(folder, ready):
        files.claim_folder(folder, overwrite)
        plots = [f"{PLOTS}/*.png"] if (folder / MANIFEST).exists() else []  # else someone else's
        for pattern in (*_RESULTS, *plots, MANIFEST):
            for path in folder.glob(pattern):
                path.unlink()
        files.write_json(folder / MANIFEST, _manifest(ready))
    (folder / SHARDS).mkdir(exist_ok=True)


def _manifest(ready: SweepFile) -> dict[str, Any]:
    order = json.dumps([axis.name for axis in ready.sweep.axes]).encode()
    return files.provenance("sweep", FORMAT_VERSION) | {
        "x64": jax.config.values["jax_enable_x64"],
        "checksum": zlib.crc32(order, ready.sweep.checksum()),
        "sweep": _tables(ready),
    }


def _tables(ready: SweepFile) -> dict[str, Any]:
    def as_json(value: Any) -> Any:
        return np.asarray(value).tolist() if np.ndim(value) or np.isscalar(value) else str(value)

    return console.plain(json.loads(json.dumps(ready.identity, default=as_json)))


def _save(folder: Path, results: "xr.Dataset", ready: SweepFile) -> None:
    from jaxran.report.sweep_plots import plot_sweep

    files.write_netcdf(folder / "results.nc", results)
    files.write_csv(folder / "results.csv", tidy(results))
    (folder / PLOTS).mkdir(exist_ok=True)
    plot_sweep(folder / PLOTS, results, ready.plots)
