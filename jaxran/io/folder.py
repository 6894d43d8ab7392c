"""An output folder has one owner at a time, and a record of the files that jaxran wrote in it."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock

from jaxran.errors import InputError
from jaxran.run.atomic import BEFORE_WRITING

LOCK, RECORD = ".jaxran-lock", ".jaxran-files"
_HEADER = "jaxran.files 1"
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
    resumes: Callable[[], bool] | None = None,
) -> Iterator[None]:
    """Lock `folder`, and record every file that is written in it during the block.

    Args:
        folder: It is made if it is missing. It must be empty, unless the run resumes or overwrites.
        writes: The names that the run may write. If one is an input, or a file that jaxran did not
            write, the run is refused before it starts.
        overwrite: Remove the files that jaxran wrote there earlier, apart from `inputs`. A run that
            cannot resume leaves them until it has results of its own.
        inputs: The files that the run reads.
        resumes: Says whether the folder holds this very run, or raises if it holds another.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file, not a folder")
    writes, protected = list(writes), {path.resolve() for path in inputs}
    ours: set[str] = set()
    place, has_begun = Path(os.path.abspath(folder)), False

    def check_free(name: str) -> None:
        if (folder / name).resolve() in protected:
            cause = "an input of this run"
        elif name not in ours and os.path.lexists(folder / name):
            cause = "a file that jaxran did not write"
        else:
            return
        raise InputError(f"{folder / name} is {cause}, and would be replaced: name another --out")

    def inspect() -> None:
        ours.update(_recorded(folder))
        if not (overwrite or (resumes and resumes()) or is_empty(folder)):
            raise InputError(f"--out {folder} is not empty: name another folder or add --overwrite")
        for name in writes:
            check_free(name)

    def begin() -> None:
        for name in sorted(ours) if overwrite else ():
            if (folder / name).resolve() not in protected:
                _remove(folder, name)
                ours.remove(name)
        draft = folder / f"{RECORD}.part"
        draft.write_text("".join(f"{line}\n" for line in (_HEADER, *sorted(ours))), "utf-8")
        draft.replace(folder / RECORD)

    def before_writing(path: Path) -> None:
        nonlocal has_begun
        name = path.relative_to(place).as_posix()
        check_free(name)
        if not has_begun:
            begin()
            has_begun = True
        if name not in ours:
            ours.add(name)
            with (folder / RECORD).open("a", encoding="utf-8") as record:
                record.write(f"{name}\n")
        path.parent.mkdir(parents=True, exist_ok=True)

    if not (folder / LOCK).exists():
        inspect()  # so that a folder which is refused is left with no lock file in it
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        message = f"--out {folder} is in use by another run: wait for it, or name another folder"
        raise InputError(message) from error
    with lock:
        inspect()
        if overwrite and resumes:
            begin()
            has_begun = True
        BEFORE_WRITING[place] = before_writing
        try:
            yield
        finally:
            del BEFORE_WRITING[place]


def is_empty(folder: Path) -> bool:
    """Whether a folder holds nothing but what a run that wrote no results leaves."""
    return all(p.name in (LOCK, RECORD) or p.suffix == ".part" for p in folder.glob("*"))


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink(missing_ok=True)
    if (parent := (folder / name).parent) != folder:
        with contextlib.suppress(OSError):  # it holds other files
            parent.rmdir()


def _recorded(folder: Path) -> set[str]:
    """The files in `folder` that jaxran wrote."""
    if not (folder / RECORD).exists():
        return {path.relative_to(folder).as_posix() for path in _unrecorded(folder)}
    header, *names = (folder / RECORD).read_text("utf-8", "replace").split("\n")
    if header != _HEADER:
        raise InputError(f"{folder / RECORD} is damaged or of a later jaxran: name another --out")
    inside = (name for name in names if not (Path(name).is_absolute() or ".." in Path(name).parts))
    return {name for name in inside if (folder / name).is_file()}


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
