"""A folder's record of the files that jaxran wrote, and how a new set takes the old one's place.

The new set is written in `NEW`. Its own record appears there only when it is whole, and from then
on `finish_swap` can be cut short and repeated.
"""

import contextlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from jaxran.errors import InputError

RECORD, NEW = ".jaxran-files", ".jaxran-new"
_HEADER = "jaxran.files 1"


def read_record(folder: Path) -> set[str]:
    """The names in the folder's record, apart from any that lead out of the folder."""
    header, *names = (folder / RECORD).read_text("utf-8", "replace").split("\n")
    if header != _HEADER:
        raise InputError(f"{folder / RECORD} is damaged or of a later jaxran: name another --out")
    return {n for n in names if n and not (Path(n).is_absolute() or ".." in Path(n).parts)}


def write_record(folder: Path, names: Iterable[str]) -> None:
    """Replace the folder's record."""
    draft = folder / f"{RECORD}.part"
    draft.write_text("".join(f"{line}\n" for line in (_HEADER, *sorted(names))), "utf-8")
    draft.replace(folder / RECORD)


def staged(folder: Path) -> set[str]:
    """The names of the whole files in the folder's new set."""
    files = (path for path in (folder / NEW).rglob("*") if path.is_file())
    return {path.relative_to(folder / NEW).as_posix() for path in files if path.suffix != ".part"}


def discard(folder: Path) -> None:
    """Remove the folder's new set."""
    shutil.rmtree(folder / NEW, ignore_errors=True)


def finish_swap(folder: Path) -> None:
    """If the new set is whole, put it in place.

    The folder never shows files of both sets, and shows a summary only beside a whole one.
    """
    if not (folder / NEW / RECORD).exists():
        return
    old = read_record(folder) if (folder / RECORD).exists() else set()
    final = read_record(folder / NEW)
    waiting = final & staged(folder)
    for name in sorted(old - (final - waiting), key=lambda name: name != "summary.json"):
        _remove(folder, name)
    for name in sorted(waiting, key=lambda name: name == "summary.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / NEW / name).replace(folder / name)
    (folder / NEW / RECORD).replace(folder / RECORD)
    discard(folder)


def _remove(folder: Path, name: str) -> None:
    if (folder / name).is_file():
        (folder / name).unlink()
    if (parent := (folder / name).parent) != folder:
        with contextlib.suppress(OSError):  # it holds other files
            parent.rmdir()
