"""What a sweep can run. A task is set up once for a group of points, then runs any of them."""

import abc
import math
import pkgutil
import tempfile
import time
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from jaxran.cell.meters import Field
from jaxran.errors import unknown
from jaxran.settings import Real, Settings, whole
from jaxran.sweep.parameters import Parameter

CURVE_POINTS = 20
WEIGHTS = "weights"
PROBE_S = 0.5  # a run that is long enough to time
Columns = dict[str, np.ndarray]  # a traced setting's value at each point

_HOMES = {
    "simulate": "cells:Simulate",
    "reliability": "reliability:Reliability",
    "queue analyze": "queues:Analyze",
    "queue optimize": "queues:Optimize",
    "train ric": "trainings:TrainController",
    "train scheduler": "trainings:TrainScheduler",
    "train embb": "trainings:TrainEmbb",
    "train urllc": "trainings:TrainUrllc",
}
_LONGEST_PROBE_S = 30


class Seed(Settings):
    """The setting of every task that draws random numbers."""

    seed: Real = whole(0, 0, 2**32 - 1, doc="The same seed gives the same numbers")


class Task(abc.ABC):
    """A subclass is made from its settings, a cell, its group's columns and a number of points.

    The columns broadcast against each other, and the number is the most that share a shard. An
    instance is pickled to workers, so it holds arrays and not the names of files.
    """

    PARAMETERS: ClassVar[dict[str, Parameter]]  # its own settings
    TABLES: ClassVar[tuple[str, ...]] = ()  # which of "scenario" and "slices" it uses
    RUN_TABLES: ClassVar[tuple[str, ...]] = ("schedulers",)  # of a scenario file, for its settings
    HAS_CELLS: ClassVar[bool] = False  # whether it can return each cell's metrics
    HAS_WEIGHTS: ClassVar[bool] = False  # whether it can return each point's trained weights
    VARIES_SCHEDULERS: ClassVar[bool] = False  # whether their own parameters can be axes
    UNITS: ClassVar[dict[str, str]]  # of each metric
    PLOTS: ClassVar[tuple[str, ...]]  # the metrics plotted by default
    MAY_BE_NAN: ClassVar[tuple[str, ...]] = ()  # metrics that a sound point may leave unknown
    VALUES: ClassVar[int]  # numbers that a point returns, at most

    inputs: Any  # a pytree of all that its compiled function is given
    sizes: Hashable  # all else that the function depends on
    cells_kept = 0  # if not 0, `run` also returns NAME_cells for this many cells of each point
    keeps_weights = False  # if so, `run` also returns `WEIGHTS`: the bytes of each point's file

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        self.given, self.cell, self.seed = dict(settings), cell, settings.get("seed", 0)
        self.schedulers: dict[str, Any] = {}  # by slice
        self.varied = tuple(sorted(columns.keys() - {"seed"}))

    @abc.abstractmethod
    def check(self, columns: Columns) -> None:
        """Raise `InputError` if any of these points is invalid."""

    @abc.abstractmethod
    def run(self, columns: Columns, points: int) -> dict[str, np.ndarray]:
        """Each metric by point, perhaps with NAME_low, NAME_high and NAME_curve."""

    @abc.abstractmethod
    def points_at_once(self) -> float:
        """The points that one call runs on all local devices."""

    @abc.abstractmethod
    def rough_seconds(self) -> float:
        """A guess at a point's time on one CPU core, from its sizes. It sets the size of shards."""

    @abc.abstractmethod
    def device_bytes(self) -> float:
        """Roughly the memory that one call takes on a device."""

    def fields(self) -> dict[str, Field]:
        """The metrics that it may return."""
        return {name: Field(unit, "") for name, unit in self.UNITS.items()}

    def plots(self) -> tuple[str, ...]:
        """The metrics that are plotted and printed by default."""
        return self.PLOTS

    def keep_cells(self) -> None:
        """Have `run` return each cell's metrics too, if the task has cells."""
        self.cells_kept = 0

    def time_batch(self, columns: Columns, points: int) -> float | None:
        """The measured seconds of one call, given points that fill it; None if it is too slow."""
        if self.rough_seconds() * points > _LONGEST_PROBE_S:
            return None
        self.run(columns, points)  # compiles
        return self.time_run(columns, points) / math.ceil(points / self.points_at_once())

    def time_run(self, columns: Columns, points: int) -> float:
        """The seconds that `run` takes."""
        began = time.perf_counter()
        self.run(columns, points)
        return time.perf_counter() - began

    def made_from(self) -> dict[str, Any]:
        """Its settings, with the schedulers in place of their names, and its cell."""
        cell = dict(zip(self.TABLES, self.cell or (), strict=False))
        kept = {"cells kept for keep_cells or baseline": True} if self.cells_kept else {}
        kept |= {"keep_weights": True} if self.keeps_weights else {}
        return self.given | self.schedulers | cell | kept

    def without_effect(self) -> dict[str, str]:
        """The settings that cannot change its results, each with the reason."""
        if not self.cell:
            return {}
        reasons = self.cell[0].without_effect()
        for name, label in (("embb", "eMBB"), ("urllc", "URLLC")):
            if not self.cell[0].users_by(mini_slots=name == "urllc"):
                own = (key for key in self.given if key.partition(".")[0] == name)
                reasons |= dict.fromkeys((name, *own), f"with no {label} users")
        return reasons

    def signature(self) -> Hashable:
        """Tasks with equal signatures share a compilation."""
        leaves, structure = jax.tree.flatten(self.inputs)
        return self.sizes, self.varied, structure, tuple(map(np.shape, leaves))

    def keys(self, columns: Columns, points: int) -> np.ndarray:
        """[points, 2] the data of `jax.random.key(seed)` for each point's seed."""
        seeds = np.broadcast_to(columns.get("seed", self.seed), points).astype(np.uint32)
        return np.stack([np.zeros_like(seeds), seeds], axis=-1)

    def settings(self, columns: Columns) -> Columns:
        """The columns other than the seed."""
        return {name: columns[name] for name in self.varied}


def find(name: Any) -> type[Task]:
    """A task by the name of its command, or that of a user's function or its `module:name`."""
    if callable(name) or ":" in str(name):
        return pkgutil.resolve_name(f"{__name__}.own:task_of")(name)
    spelled = " ".join(str(name).lower().replace("-", " ").replace("_", " ").split())
    if spelled not in _HOMES:
        raise unknown("task", name, _HOMES)
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[spelled]}")


def of_curves(curves: Mapping[str, np.ndarray]) -> Columns:
    """From [points, steps] curves: each one's mean over its last tenth, and itself thinned."""
    results: Columns = {}
    for name, curve in curves.items():
        last = curve[:, -curve.shape[1] // 10 :].mean(axis=1, dtype=np.float64)
        results |= {name: last, f"{name}_curve": thinned(curve)}
    return results


def as_files(save: Callable[[Path, Any, Mapping[str, Any]], None], states: Any) -> Columns:
    """The `WEIGHTS` of states that have a leading axis of points."""
    with tempfile.TemporaryDirectory() as folder:

        def contents(point: int) -> bytes:
            save(path := Path(folder) / WEIGHTS, jax.tree.map(lambda x: x[point], states), {})
            return path.read_bytes()

        points = range(len(jax.tree.leaves(states)[0]))
        return {WEIGHTS: np.array([*map(contents, points)], object)}


def thinned(curves: np.ndarray) -> np.ndarray:
    """[points, steps] as [points, CURVE_POINTS] means, so that any lengths can be compared."""
    edges = np.arange(CURVE_POINTS + 1) * curves.shape[1] / CURVE_POINTS
    spans = zip(np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int), strict=True)
    return np.stack([curves[:, a:b].mean(axis=1, dtype=np.float64) for a, b in spans], axis=1)
