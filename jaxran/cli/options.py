"""The flags that commands share."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxran import checks
from jaxran.io import files
from jaxran.report import console


@dataclasses.dataclass(kw_only=True)
class Output:
    """Base of every command's `Args`."""

    json: bool = False
    """Print one JSON object instead of tables."""
    out: Path | None = None
    """A folder for result files and plots."""
    overwrite: bool = False
    """Let --out replace earlier results."""

    def claim(self) -> None:
        """Check --out. Call it once the other input is known to be good, before the work."""
        if self.out is not None:
            files.claim_folder(self.out, self.overwrite)

    def finish(self, result: dict[str, Any], show: Callable[[], None]) -> None:
        """Keep `result` as summary.json under --out, then print it as JSON or with `show`."""
        if self.out is not None:
            files.write_json(self.out / "summary.json", result)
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
