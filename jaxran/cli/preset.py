"""`jaxran preset`."""

import contextlib
import dataclasses
from typing import ClassVar

import tyro

from jaxran.io import presets


@dataclasses.dataclass(kw_only=True)
class Args:
    """Print a built-in scenario file. Save it, edit it, and give it to any command."""

    name: tyro.conf.Positional[str]
    """factory, urban, xr or paper."""

    held: ClassVar = contextlib.nullcontext()  # it owns no folder


def run(args: Args) -> None:
    """Print the file."""
    print(presets.path_of(args.name).read_text("utf-8"), end="")
