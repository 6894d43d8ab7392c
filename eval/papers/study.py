"""How much to measure, and the folder that keeps each measurement once it is made."""

import contextlib
import dataclasses
import json
import sys
import threading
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

FORMAT_VERSION = 3
_WRITING = threading.Lock()  # threads share the folder's record of its files


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The defaults are the quick size."""

    seed: int = 0
    # Setayesh
    trials: int = 50
    learning_steps: int = 8000  # of Algorithm 1
    intervals: int = 8  # in an episode, of which the first quarter is not scored
    long_intervals: int = 100  # Fig. 9
    slots: int = 12  # in an interval
    printed_slots: int = 4  # likewise under attention, whose episodes have as many slots in all
    training_steps: int = 60
    training_cells: int = 64
    loads: tuple[float, ...] = (0.5, 1.5, 2.5, 3.5)
    min_rates: tuple[float, ...] = (2, 4, 6, 10)
    urllc_users: tuple[int, ...] = (4, 8)
    urllc_weights: tuple[float, ...] = (0.01, 5, 50)
    weights_users: int = 8  # URLLC users in Fig. 11
    # Zhang
    repeats: int = 30
    additive_repeats: int = 10
    scheme_repeats: int = 5  # Figs. 11 to 17
    mini_slots: int = 20_000  # in one repeat of the simulator
    iterations: int = 200
    rates: tuple[float, ...] = (0.01, 0.02, 0.04, 0.07, 0.1)
    channels: tuple[int, ...] = (2, 6)


FULL = Sizes(
    intervals=100,
    slots=48,
    printed_slots=48,
    training_steps=600,
    loads=(0.5, 1, 1.5, 2, 2.5, 3, 3.5),
    min_rates=(2, 4, 6, 8, 10),
    urllc_users=(2, 4, 6, 8, 10, 12),
    urllc_weights=(0.01, 0.1, 1, 5, 15, 50),
    additive_repeats=30,
    scheme_repeats=30,
    mini_slots=1_000_000,
    rates=tuple(step / 100 for step in range(1, 11)),
    channels=(2, 4, 6),
)

# Too small to show anything. The tests draw it from samples that tests/fixtures/papers.py stores.
TINY = Sizes(
    trials=2,
    learning_steps=10,
    intervals=2,
    long_intervals=2,
    slots=1,
    printed_slots=1,
    training_steps=1,
    training_cells=2,
    loads=(1.5,),
    min_rates=(4, 10),
    urllc_users=(4,),
    weights_users=4,
    urllc_weights=(5,),
    repeats=2,
    additive_repeats=2,
    scheme_repeats=2,
    mini_slots=2000,
    iterations=3,
    rates=(0.02, 0.1),
    channels=(2,),
)


class Study:
    """A folder of measurements at one size. Use it in a `with` block, which owns the folder."""

    def __init__(self, folder: Path, sizes: Sizes) -> None:
        self.folder, self.sizes, self.record = folder, sizes, folder / "study.json"
        self.origin = files.provenance("papers", FORMAT_VERSION)
        self.origin |= {"sizes": files.plain(dataclasses.asdict(sizes))}
        self._claim = owned(folder, [self.record.name], resumes=lambda _: self._resumes())

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._claim)
            if not self.record.exists():
                files.write_json(self.record, self.origin)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    @property
    def is_earlier(self) -> bool:
        """Whether the folder has an earlier format, whose samples are of other systems."""
        return self.origin["format_version"] < FORMAT_VERSION

    def lacks(self, name: str) -> InputError:
        """The error for what a study of another version of jaxran does not hold."""
        return InputError(
            f"--out {self.folder} holds a study of jaxran {self.origin['jaxran_version']} that"
            f" lacks {name}, and two versions' samples are never mixed: name another folder"
        )

    def _resumes(self) -> bool:
        if not self.record.exists():
            if not is_empty(self.folder):
                raise InputError(f"--out {self.folder} holds other files: name another folder")
            return False
        stored = json.loads(self.record.read_text(encoding="utf-8"))
        is_ours = stored.get("format") == self.origin["format"]
        if is_ours and stored.get("format_version") in range(1, FORMAT_VERSION):
            self.origin = stored
            return True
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
            if self.origin["jaxran_version"] != jaxran.__version__:
                raise self.lacks(name)
            make_room_to_compile()
            began, table = time.monotonic(), measure()
            with _WRITING:
                files.write_csv(path, table)
            print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
        return pd.read_csv(path)
