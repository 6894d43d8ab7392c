"""The flags that commands share."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import jax

from jaxran import checks
from jaxran.io import files
from jaxran.io.folder import owned
from jaxran.report import console, figures

SUMMARY = "summary.json"


@dataclasses.dataclass(kw_only=True)
class Output:
    """Base of every command's `Args`."""

    json: bool = False
    """Print one JSON object instead of tables."""
    out: Path | None = None
    """A folder for result files and plots."""
    overwrite: bool = False
    """Replace the files that jaxran wrote in --out before."""
    plot_format: Literal["png", "pdf", "svg"] = "png"
    """Save each plot in this format, beside its PNG."""

    def __post_init__(self) -> None:
        self.held = contextlib.ExitStack()  # `main` closes it when the command ends
        if self.plot_format != "png":
            self.held.enter_context(figures.also_as(self.plot_format))
        self.command = "jaxran"  # as it was typed; `main` sets it
        self.files_read: list[Path] = []  # those that no flag names

    def claim(self, *names: str) -> None:
        """Own --out, to write these files. Call it once the input is known to be good."""
        if self.out is not None:
            writes = figures.files_for([SUMMARY, *names])
            claim = owned(self.out, writes, overwrite=self.overwrite, inputs=self.inputs())
            self.held.enter_context(claim)
        elif self.overwrite or self.plot_format != "png":
            flag = "--overwrite" if self.overwrite else "--plot-format"
            print(f"{flag} has no effect without --out: nothing is saved", file=sys.stderr)

    def inputs(self) -> list[Path]:
        """The files that the command reads."""
        return [*_paths_in(self), *self.files_read]

    def finish(self, result: dict[str, Any], show: Callable[[], None]) -> None:
        """Keep `result` as summary.json under --out, then print it as JSON or with `show`."""
        if self.out is not None:
            files.write_json(self.out / SUMMARY, result)
        self.held.close()  # the results take their place, even if nobody reads what follows
        if self.json:
            console.say(console.to_json(result))
            return
        show()
        if self.out is not None:
            console.say(f"Saved in {self.out}")


@dataclasses.dataclass(kw_only=True)
class Seeded(Output):
    """Base of the commands that draw random numbers."""

    seed: int = 0
    """The same seed gives the same numbers."""

    def key(self) -> jax.Array:
        """The seed's key."""
        return jax.random.key(checks.size("seed", self.seed, 0, 2**32 - 1))


def _paths_in(flags: Any) -> Iterator[Path]:
    if dataclasses.is_dataclass(flags):
        yield from _paths_in(tuple(getattr(flags, f.name) for f in dataclasses.fields(flags)))
    elif isinstance(flags, tuple):
        yield from (path for item in flags for path in _paths_in(item))
    elif isinstance(flags, Path) or (isinstance(flags, str) and flags.endswith(".safetensors")):
        yield Path(flags)
