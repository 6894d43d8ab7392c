"""How much to measure, and the folder that keeps each measurement once it is made."""

import contextlib
import dataclasses
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import jax
import pandas as pd

import jaxran
from jaxran import InputError
from jaxran.io import files
from jaxran.io.folder import is_empty, owned
from jaxran.run.compiled import make_room_to_compile
from jaxran.run.identity import identify

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The defaults are the quick size."""

    seed: int = 0
    # Setayesh
    trials: int = 50
    intervals: int = 12  # in an episode, of which the second half is scored
    long_intervals: int = 100  # Fig. 9
    slots: int = 12  # in an interval
    training_steps: int = 60
    training_cells: int = 64
    loads: tuple[float, ...] = (0.5, 1.5, 2.5, 3.5)
    min_rates: tuple[float, ...] = (2, 4, 6, 10)
    urllc_users: tuple[int, ...] = (2, 4, 8, 12)
    urllc_weights: tuple[float, ...] = (0.01, 5, 50)
    weights_users: int = 8  # URLLC users in Fig. 11
    # Zhang
    repeats: int = 30
    scheme_repeats: int = 5  # Figs. 11 to 17
    mini_slots: int = 20_000  # in one repeat of the simulator
    iterations: int = 200
    rates: tuple[float, ...] = (0.01, 0.02, 0.04, 0.07, 0.1)
    channels: tuple[int, ...] = (2, 6)


FULL = Sizes(
    intervals=100,
    slots=50,
    training_steps=600,
    loads=(0.5, 1, 1.5, 2, 2.5, 3, 3.5),
    min_rates=(2, 4, 6, 8, 10),
    urllc_users=(2, 4, 6, 8, 10, 12),
    urllc_weights=(0.01, 0.1, 1, 5, 15, 50),
    scheme_repeats=30,
    mini_slots=1_000_000,
    rates=tuple(step / 100 for step in range(1, 11)),
    channels=(2, 4, 6),
)


class Study:
    """A folder of measurements at one size. Use it in a `with` block, which owns the folder."""

    def __init__(self, folder: Path, sizes: Sizes) -> None:
        self.folder, self.sizes, self.record = folder, sizes, folder / "study.json"
        self.origin = files.provenance("papers", FORMAT_VERSION)
        self.origin |= {"sizes": files.plain(dataclasses.asdict(sizes))}
        self._claim = owned(folder, [self.record.name], resumes=self._resumes)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._claim)
            if not self.record.exists():
                files.write_json(self.record, self.origin)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def _resumes(self) -> bool:
        if not self.record.exists():
            if not is_empty(self.folder):
                raise InputError(f"--out {self.folder} holds other files: name another folder")
            return False
        stored = json.loads(self.record.read_text(encoding="utf-8"))
        old, new = (
            identify({name: origin.get(name) for name in ("format", "format_version", "sizes")})
            for origin in (stored, self.origin)
        )
        defaults = identify({"sizes": dataclasses.asdict(Sizes())}).values
        if changes := new._replace(defaults=defaults).changes(old.values):
            raise InputError(f"--out {self.folder} holds a study with {changes}: name another one")
        self.origin = stored
        return True

    def key(self, stream: int = 0) -> jax.Array:
        """One of the seed's independent keys."""
        return jax.random.fold_in(jax.random.key(self.sizes.seed), stream)

    def samples(self, name: str, measure: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The table of that name as saved, measured first if it is not there yet."""
        path = self.folder / "samples" / f"{name}.csv"
        if not path.exists():
            if (version := self.origin["jaxran_version"]) != jaxran.__version__:
                raise InputError(
                    f"--out {self.folder} holds a study of jaxran {version} that lacks {name}, and"
                    " two versions' samples are never mixed: name another folder"
                )
            make_room_to_compile()
            began = time.monotonic()
            files.write_csv(path, measure())
            print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
        return pd.read_csv(path)
