"""A shard is some points of one group. It carries all it needs, so it runs in any process."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxran.errors import InputError
from jaxran.run import store
from jaxran.run.atomic import replacing
from jaxran.run.compiled import make_room_to_compile
from jaxran.sweep.tasks import WEIGHTS, Columns, Task

_KIND = "sweep-shard"
_NOT_FINITE = "the results are not finite"
_LONGEST_ERROR = 500


class Shard(NamedTuple):
    """Work to do."""

    task: Task | str  # or why it could not be set up
    points: np.ndarray  # [points] flat positions in the results
    columns: Columns  # [points]
    x64: bool
    tuned: tuple[str, ...] = ()  # columns to return with the results


class Outcome(NamedTuple):
    """Work done."""

    points: np.ndarray
    values: dict[str, np.ndarray]  # [points, ...] NaN at a failed point
    errors: dict[int, str]  # by row
    device: str | None  # None if the shard broke down, and so is worth another try
    weights: Mapping[int, bytes] = {}  # files, by point


def run_shard(shard: Shard) -> Outcome:
    """Run the points whose settings are valid. Whatever goes wrong is recorded, not raised."""
    errors, values, weights = refusals(shard), {}, {}
    rows = np.delete(np.arange(len(shard.points)), list(errors))
    if isinstance(shard.task, Task) and rows.size:
        make_room_to_compile()
        try:
            with jax.enable_x64(shard.x64):
                results = shard.task.run(_rows(shard.columns, rows), rows.size)
        except Exception as error:  # users' schedulers and models can raise anything
            return broken(shard, error, errors)
        names = shard.task.fields().keys() - set(shard.task.MAY_BE_NAN)
        main = [results[name] for name in names if name in results]
        finite = np.isfinite(main).all(axis=0)
        errors |= dict.fromkeys(rows[~finite].tolist(), _NOT_FINITE)
        if WEIGHTS in results:
            kept = shard.points[rows[finite]].tolist(), results.pop(WEIGHTS)[finite]
            weights = dict(zip(*kept, strict=True))
        for name, result in results.items():
            values[name] = np.full((len(shard.points), *result.shape[1:]), np.nan)
            values[name][rows[finite]] = result[finite]
    values |= {name: shard.columns[name] for name in shard.tuned}
    return Outcome(shard.points, values, errors, jax.local_devices()[0].device_kind, weights)


def broken(shard: Shard, error: BaseException, refused: dict[int, str] | None = None) -> Outcome:
    """The outcome of a shard that raised `error`."""
    message = " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_ERROR]
    errors = dict.fromkeys(range(len(shard.points)), message) | (refused or {})
    return Outcome(shard.points, {name: shard.columns[name] for name in shard.tuned}, errors, None)


def refusals(shard: Shard) -> dict[int, str]:
    """Why each invalid row is refused, found by halving so that valid ones cost one check."""
    task = shard.task
    if not isinstance(task, Task):
        return dict.fromkeys(range(len(shard.points)), task)

    def among(first: int, last: int) -> dict[int, str]:
        try:
            task.check(_rows(shard.columns, first if last - first == 1 else slice(first, last)))
        except InputError as error:
            if last - first == 1:
                return {first: str(error)}
            return among(first, (first + last) // 2) | among((first + last) // 2, last)
        return {}

    return among(0, len(shard.points))


class ShardFolder(NamedTuple):
    """Where the outcomes of one sweep are stored."""

    path: Path
    run: str | None  # the digest of its identity; shards of 0.1.0 have none

    def save(self, outcome: Outcome) -> None:
        """Store an outcome under the name of its first point and its length, after its weights."""
        for point, contents in outcome.weights.items():
            with replacing(self.path.parent / weights_file(point)) as draft:
                draft.write_bytes(contents)
        notes = {
            "shapes": {name: values.shape for name, values in outcome.values.items()},
            "points": len(outcome.points),
            "errors": outcome.errors,
            "device": outcome.device,
            "run": self.run,
        }
        path = self.path / f"{outcome.points[0]:07}-{len(outcome.points)}.safetensors"
        store.save(path, _KIND, (outcome.points, outcome.values), notes)

    def load(self) -> Iterator[Outcome]:
        """The stored outcomes. One that is damaged or of another sweep is passed over."""

        def like(notes: dict[str, Any]) -> Any:
            shapes = notes["shapes"].items()
            values = {name: jax.ShapeDtypeStruct(shape, np.float64) for name, shape in shapes}
            return jax.ShapeDtypeStruct([notes["points"]], np.int64), values

        for path in sorted(self.path.glob("*.safetensors")):
            try:
                with jax.enable_x64(True):
                    (points, values), notes = store.load(path, _KIND, like)
            except InputError:
                continue
            if notes.get("run") == self.run:
                errors = {int(row): message for row, message in notes["errors"].items()}
                yield Outcome(points, values, errors, notes["device"])


def weights_file(point: int) -> str:
    """Where in a sweep's folder the weights of the point at that flat position are."""
    return f"{WEIGHTS}/{point:07}.safetensors"


def _rows(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}
