"""An output folder has one owner at a time, and a record of the files that jaxran wrote in it."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock

from jaxran.errors import InputError
from jaxran.io import staging
from jaxran.io.staging import NEW, RECORD
from jaxran.run.atomic import BEFORE_WRITING

LOCK = ".jaxran-lock"
_TRAINING = ("checkpoint.safetensors", "weights.safetensors", "curve.csv", "curve.png")
# Version 0.1.0 kept no record. These are the files that it wrote beside each format's summary.
_UNRECORDED = {
    "simulate": ("cells.nc", "cells.csv", "scenario.toml", "distributions.png", "slot.png"),
    "plan": ("scenario.toml", "configs.csv", "configs.png", "capacity.csv", "capacity.png"),
    "train": _TRAINING,
    "sweep": ("sweep.json", "results.nc", "results.csv", "shards/[0-9]*-[0-9]*.safetensors"),
    "papers": ("study.json", "claims.md", "samples/*.csv", "zhang-*.*", "setayesh-*.*"),
    "evaluate_policies": ("cells.csv", "policies.png", "episode.png"),
    "evaluate_schedulers": ("embb.csv", "urllc.csv", "schedulers.png"),
    "queue-analyze": ("curves.csv", "curves.png"),
    "queue-optimize": ("weights.csv", "weights-*.csv", "convergence.csv", "convergence.png"),
    "queue-design": ("weights.csv", "policy.csv", "frontier.csv", "frontier.png"),
}


@contextlib.contextmanager
def owned(
    folder: Path,
    writes: Iterable[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    resumes: Callable[[Path], bool] | None = None,
) -> Iterator[Path]:
    """Lock `folder`, and record every file that is written in it during the block.

    Files that replace earlier results are set aside until the block ends well. It is given the
    folder in which it can read its own files back.

    Args:
        folder: It is made if it is missing. It must be empty, unless the run resumes or overwrites.
        writes: The names that the run may write. If one is an input, or a file that jaxran did not
            write, the run is refused before it starts.
        overwrite: Replace the files that jaxran wrote there earlier, apart from `inputs`.
        inputs: The files that the run reads.
        resumes: Says whether a folder holds this very run, or raises if it holds another.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file, not a folder")
    writes, protected = list(writes), {path.resolve() for path in inputs}
    ours: set[str] = set()
    place = Path(os.path.abspath(folder))
    for path in protected if overwrite else ():
        if path.is_relative_to((folder / NEW).resolve()):
            raise InputError(f"{path} is an input that --overwrite would remove: move it first")

    def check_free(name: str) -> None:
        if (folder / name).resolve() in protected:
            cause = "an input of this run"
        elif name not in ours and os.path.lexists(folder / name):
            cause = "a file that jaxran did not write"
        else:
            return
        raise InputError(f"{folder / name} is {cause}, and would be replaced: name another --out")

    def inspect(replaces: bool) -> None:
        ours.clear()
        ours.update(_recorded(folder))
        if not (replaces or (resumes and resumes(folder)) or is_empty(folder)):
            raise InputError(f"--out {folder} is not empty: name another folder or add --overwrite")
        for name in writes:
            check_free(name)

    def before_writing(path: Path) -> Path:
        name = path.relative_to(place / NEW if path.is_relative_to(place / NEW) else place)
        check_free(name.as_posix())
        if not (folder / RECORD).exists():
            staging.write_record(folder, ours)
        if work == folder and name.as_posix() not in ours:
            ours.add(name.as_posix())
            with (folder / RECORD).open("a", encoding="utf-8") as record:
                record.write(f"{name.as_posix()}\n")
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        return work / name

    if not ((folder / LOCK).exists() or (folder / NEW).exists()):
        inspect(overwrite)  # so that a folder which is refused is left with no lock file in it
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        message = f"--out {folder} is in use by another run: wait for it, or name another folder"
        raise InputError(message) from error
    with lock:
        staging.finish_swap(folder)
        goes_on = not overwrite and resumes is not None and is_replacing(folder, resumes)
        inspect(overwrite or goes_on)
        if overwrite:
            staging.discard(folder)
        work = folder / NEW if goes_on or (overwrite and ours) else folder
        BEFORE_WRITING[place] = before_writing
        try:
            yield work
        except BaseException:
            if work != folder and resumes is None:
                staging.discard(folder)
            raise
        finally:
            del BEFORE_WRITING[place]
        if work != folder and (new := staging.staged(folder)):
            for name in new:
                check_free(name)
            kept = {name for name in ours if (folder / name).resolve() in protected}
            staging.write_record(work, new | kept)
            staging.finish_swap(folder)


def is_replacing(folder: Path, resumes: Callable[[Path], bool]) -> bool:
    """Whether this very run was stopped before it had replaced the folder's earlier results."""
    with contextlib.suppress(InputError):
        return (folder / NEW).is_dir() and resumes(folder / NEW)
    return False


def is_empty(folder: Path) -> bool:
    """Whether a folder holds nothing but what a run that wrote no results leaves."""
    return all(p.name in (LOCK, RECORD, NEW) or p.suffix == ".part" for p in folder.glob("*"))


def _recorded(folder: Path) -> set[str]:
    """The files in `folder` that jaxran wrote."""
    if not (folder / RECORD).exists():
        return {path.relative_to(folder).as_posix() for path in _unrecorded(folder)}
    return {name for name in staging.read_record(folder) if (folder / name).is_file()}


def _unrecorded(folder: Path) -> Iterator[Path]:
    patterns = list(_TRAINING) if (folder / _TRAINING[0]).is_file() else []
    for name in ("summary.json", "sweep.json", "study.json"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            notes = json.loads((folder / name).read_bytes())
            patterns += [*_UNRECORDED[notes["format"].removeprefix("jaxran.")], name]
    if "results.nc" in patterns and (folder / "results.nc").is_file():  # a plot for each variable
        import xarray as xr

        with contextlib.suppress(OSError, ValueError):
            results = xr.load_dataset(folder / "results.nc", engine="h5netcdf")
            patterns += [f"plots/{variable}.png" for variable in results]
    return (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
