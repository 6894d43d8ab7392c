"""Files that appear whole or not at all."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

# For each folder that this process owns, what to call before a file is written anywhere in it.
# It returns where the file goes.
BEFORE_WRITING: dict[Path, Callable[[Path], Path]] = {}


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path beside `path`; it takes that name only if the block ends well."""
    place = Path(os.path.abspath(path))
    if owned := next((folder for folder in place.parents if folder in BEFORE_WRITING), None):
        path = BEFORE_WRITING[owned](place)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
