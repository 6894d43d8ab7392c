"""A sweep laid out: groups of points that share a set-up, cut into shards as they are needed."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxran import checks
from jaxran.cell.meters import Field
from jaxran.errors import InputError
from jaxran.ops.compiler import on_cpu
from jaxran.run.identity import Identity, identify
from jaxran.sweep.axes import MAX_POINTS, Axis, Range, check_variants
from jaxran.sweep.shards import Shard, refusals
from jaxran.sweep.tasks import Columns, Task

MAX_AXES = 24
MAX_RESULT_BYTES = 2e9
_SHARD_S, _MOST_BATCHES, _FEWEST_SHARDS = 30, 64, 16
_PROBES = 64

# Sets a task up from one point's settings, the group's traced values and the largest group's size
SetUp = Callable[[dict[str, Any], Columns, int], Task]


class Group(NamedTuple):
    """The points that differ only in traced settings."""

    task: Task | str  # or why it could not be set up
    positions: tuple[np.ndarray, ...]  # along each axis; the group is their product

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(map(len, self.positions))


class Tuning(NamedTuple):
    """The ranges to search, and the weight of each metric in the score to maximise."""

    ranges: list[Range]
    weights: dict[str, float]
    seed: int


class Sweep(NamedTuple):
    """Everything that a run needs. With `tuning`, the last axis counts the trials."""

    kind: type[Task]
    axes: list[Axis]
    groups: list[Group]
    tuning: Tuning | None = None
    shard_points: int | None = None
    baseline: Mapping[str, int] | None = None  # its position along the axes that it names
    keep_cells: bool = False  # in the results; a baseline keeps them in the shards anyway

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(axis.length for axis in self.axes)

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(self.shape)

    def tasks(self) -> list[tuple[Task, Group]]:
        """The groups that could be set up."""
        return [(group.task, group) for group in self.groups if isinstance(group.task, Task)]

    def fields(self) -> dict[str, Field]:
        """The metrics that any of its points may return."""
        fields = {name: f for task, _ in self.tasks() for name, f in task.fields().items()}
        return fields or {name: Field(unit, "") for name, unit in self.kind.UNITS.items()}

    @property
    def cells_kept(self) -> int:
        """The most cells that a point returns."""
        return max((task.cells_kept for task, _ in self.tasks()), default=0)

    @property
    def keeps_weights(self) -> bool:
        """Whether each point's weights go into a file."""
        return any(task.keeps_weights for task, _ in self.tasks())

    @property
    def result_bytes(self) -> int:
        """The memory that its results take."""
        by_cell = 8 * (len(self.fields()) + 1) * self.cells_kept
        paired = 24 * len(self.fields()) * bool(self.baseline)
        others = 24 * len(self.fields().keys() - self.kind.UNITS.keys())  # of flows and meters
        return self.size * (_bytes_per_point(self.kind) + others + by_cell + paired)

    def shards(self, trial: int | None = None) -> Iterator[Shard]:
        """Every shard, or those of one trial."""
        for group in self.groups:
            if trial is not None:
                group = group._replace(positions=(*group.positions[:-1], np.array([trial])))
            step = self.points_per_shard(group)
            for first in range(0, group.size, step):
                yield self.shard(group, np.arange(first, min(first + step, group.size)))

    def shard(self, group: Group, members: np.ndarray) -> Shard:
        """Some of a group's points."""
        at = _positions(group.positions, members)
        index = np.ravel_multi_index(at, self.shape)
        return Shard(
            group.task, index, _columns(self.axes, at), jax.config.values["jax_enable_x64"]
        )

    def points_per_shard(self, group: Group) -> int:
        """Whole batches that take about half a minute, or fewer so that workers can share them."""
        if self.shard_points or not isinstance(group.task, Task):
            return self.shard_points or 100_000
        batch = group.task.points_at_once()
        batch_s = batch * group.task.rough_seconds() / jax.local_device_count()
        timely = _SHARD_S / batch_s if on_cpu() else math.inf
        batches = min(timely, _MOST_BATCHES, group.size / batch / _FEWEST_SHARDS)
        return max(int(max(int(batches), 1) * batch), 1)

    def identity(self) -> Identity:
        """Everything that decides the results: the axes, and each group's settings and inputs."""
        shared = {
            "task": self.kind,
            "x64": jax.config.values["jax_enable_x64"],
            "order of axes": [axis.name for axis in self.axes],
            "axis": {
                axis.name: (axis.coordinates, axis.traced, axis.variant) for axis in self.axes
            },
            "tune": self.tuning and self.tuning._asdict(),
            "set-ups that fail": [isinstance(group.task, str) for group in self.groups],
        }
        return identify(*(task.made_from() for task, _ in self.tasks()), shared)


class Estimate(NamedTuple):
    """What a sweep will take."""

    points: int
    shards: int
    compilations: int
    core_seconds: float  # without compiling; rough unless `timed`
    result_bytes: int
    device_bytes: int  # rough, on each device
    checked: int  # points, spread over the sweep, whose settings were checked
    refused: int  # of those
    first_error: str | None
    seconds: float | None = None  # on this machine's devices, without compiling
    timed: int = 0  # compilations that were timed


def lay_out(kind: type[Task], axes: list[Axis], set_up: SetUp) -> Sweep:
    """Group the points of a grid, and set the task up for each group."""
    check_size(axes, kind)
    check_variants(math.prod(len(axis.variants) for axis in axes))
    members = [[np.flatnonzero(a.variant == v) for v in range(len(a.variants))] for a in axes]
    most = math.prod(max(map(len, each)) for each in members)
    groups = []
    for variants, positions in zip(
        itertools.product(*(axis.variants for axis in axes)),
        itertools.product(*members),
        strict=True,
    ):
        fixed = {name: value for variant in variants for name, value in variant.items()}
        groups.append(Group(_first_task(axes, positions, fixed, set_up, most), positions))
    return Sweep(kind, axes, groups)


def check_size(axes: Sequence[Axis], kind: type[Task]) -> None:
    """Refuse a grid whose results could not be held."""
    checks.require(len(axes) <= MAX_AXES, f"a sweep can have at most {MAX_AXES} axes")
    points = math.prod(axis.length for axis in axes)
    limit = min(MAX_POINTS, int(MAX_RESULT_BYTES // _bytes_per_point(kind)))
    lengths = " x ".join(f"{axis.length:,} {axis.name}" for axis in axes)
    checks.require(
        points <= limit,
        f"the sweep is too large to hold: {lengths} make {points:,} points, and the limit is"
        f" {limit:,}. Use fewer values, or draw some of the points with random = N",
    )


def estimate(sweep: Sweep) -> Estimate:
    """Count the work, and check a sample of the points, without running any."""
    tasks, checked = sweep.tasks(), 0
    errors: list[str] = []
    for group in sweep.groups:
        members = spread(group.size, max(4 * _PROBES // len(sweep.groups), 2))
        errors += refusals(sweep.shard(group, members)).values()
        checked += len(members)
    trials, shards = sweep.shape[-1] if sweep.tuning else 1, 0
    for group in sweep.groups:
        if sweep.tuning:
            group = group._replace(positions=group.positions[:-1])
        shards += trials * -(-group.size // sweep.points_per_shard(group))
    return Estimate(
        points=sweep.size,
        shards=shards,
        compilations=len({task.signature() for task, _ in tasks}),
        core_seconds=sum(task.rough_seconds() * group.size for task, group in tasks),
        result_bytes=sweep.result_bytes,
        device_bytes=max((int(task.device_bytes()) for task, _ in tasks), default=0),
        checked=checked,
        refused=len(errors),
        first_error=errors[0] if errors else None,
    )


def _first_task(
    axes: list[Axis],
    positions: tuple[np.ndarray, ...],
    fixed: Mapping[str, Any],
    set_up: SetUp,
    most: int,
) -> Task | str:
    """Set up from the first point that allows it: the others' values only replace that one's."""
    columns, errors = _columns(axes, np.ix_(*positions)), []
    for member in spread(math.prod(map(len, positions)), _PROBES):
        point = _columns(axes, _positions(positions, member))
        try:
            return set_up({**fixed, **{k: v.item() for k, v in point.items()}}, columns, most)
        except InputError as error:
            errors.append(str(error))
    if len(set(errors)) > 1:  # the traced values are at fault, so each point gets its own error
        with contextlib.suppress(InputError):
            return set_up(dict(fixed), columns, most)
    return errors[0]


def _positions(positions: tuple[np.ndarray, ...], members: Any) -> tuple[np.ndarray, ...]:
    within = np.unravel_index(members, tuple(map(len, positions)))
    return tuple(each[index] for each, index in zip(positions, within, strict=True))


def _columns(axes: list[Axis], at: Sequence[np.ndarray]) -> Columns:
    return {
        name: values[position]
        for axis, position in zip(axes, at, strict=True)
        for name, values in axis.traced.items()
    }


def spread(size: int, count: int) -> np.ndarray:
    """Up to `count` of `size` indices, the first and last among them, in no step with any axis."""
    if size <= count:
        return np.arange(size)
    return np.unique([0, size - 1, *np.random.default_rng(0).integers(size, size=count - 2)])


def _bytes_per_point(kind: type[Task]) -> int:
    return 8 * (kind.VALUES + 1) + 1
