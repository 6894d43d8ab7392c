"""A user's own pure function as a task. A batch of points runs under `vmap`, on all devices.

The function takes a key, and then settings by name. It returns a dictionary of numbers and of
[steps] curves, and under "weights" any pytree of arrays.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxran import checks
from jaxran.cell.meters import Field
from jaxran.ops.compiler import on_cpu
from jaxran.run import user_code
from jaxran.run.chunks import as_key, chunk_size, map_rows, on_devices
from jaxran.run.store import save_weights
from jaxran.sweep.parameters import arguments_of, parameters_of
from jaxran.sweep.tasks import CURVE_POINTS, WEIGHTS, Columns, Seed, Task, as_files, of_curves

MAX_METRICS = 32
_AT_ONCE_ON_CPU, _AT_ONCE_ON_GPU = 4, 64  # points on a device
_TAKEN = ("error", "score", "progress", "point", "trial")


def task_of(function: Any) -> type[Task]:
    """The task of a function, or of its `module:name`."""
    function = function if callable(function) else user_code.load("task", str(function))
    own = arguments_of(function, 1)
    checks.require("seed" not in own, "the task gets its seed as a key: rename its argument seed")
    fields = {"PARAMETERS": parameters_of(Seed) | own, "FUNCTION": staticmethod(function)}
    return type("Own", (_Own,), fields | {"__module__": __name__})


class _Own(Task):
    """Settings that are not real numbers are fixed in a compilation."""

    FUNCTION: ClassVar[Callable[..., Any]]
    UNITS: ClassVar = {}
    VALUES = MAX_METRICS * (CURVE_POINTS + 1)
    HAS_WEIGHTS = True

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        own = {name: value for name, value in settings.items() if name != "seed"}
        for name, value in own.items():
            checks.require(
                value is not inspect.Parameter.empty, f"the task needs a value of {name}"
            )
        self.inputs = {k: v for k, v in own.items() if self.PARAMETERS[k].traced and v is not None}
        self.sizes, self.most = tuple((k, v) for k, v in own.items() if k not in self.inputs), most
        self.like = jax.eval_shape(
            _point(self.FUNCTION, self.sizes, True), (np.zeros(2, np.uint32), {}), self.inputs
        )

    def check(self, columns: Columns) -> None:
        has_weights = bool(jax.tree.leaves(self.like.get(WEIGHTS)))
        checks.require(has_weights or not self.keeps_weights, f'the task returns no "{WEIGHTS}"')

    def run(self, columns: Columns, points: int) -> Columns:
        compiled = _compiled(self.FUNCTION, self.sizes, self.keeps_weights)
        values = {name: x.astype(float) for name, x in self.settings(columns).items()}
        rows = self.keys(columns, points), values
        results = map_rows(compiled, rows, self.inputs, self.points_at_once())
        files = as_files(save_weights, results.pop(WEIGHTS)) if self.keeps_weights else {}
        return results | of_curves({k: x for k, x in results.items() if x.ndim > 1}) | files

    def fields(self) -> dict[str, Field]:
        return {name: Field("1", "") for name in self.like if name != WEIGHTS}

    def plots(self) -> tuple[str, ...]:
        return tuple(self.fields())

    def made_from(self) -> dict[str, Any]:
        return super().made_from() | {"the task's function": self.FUNCTION}

    def points_at_once(self) -> int:
        return chunk_size(self.most, _AT_ONCE_ON_CPU if on_cpu() else _AT_ONCE_ON_GPU)

    def rough_seconds(self) -> float:
        return 10.0  # nothing is known, so each batch is a shard, and is saved

    def device_bytes(self) -> float:
        return self.points_at_once() * 4 * sum(x.size for x in jax.tree.leaves(self.like))


@functools.lru_cache(maxsize=64)
def _compiled(*what: Any) -> Callable[[Any, Any], Any]:
    return on_devices(_point(*what))


def _point(function: Callable[..., Any], fixed: Any, keeps: bool) -> Callable[[Any, Any], Any]:
    def point(row: tuple[jax.Array, Columns], usual: dict[str, Any]) -> dict[str, Any]:
        results = function(as_key(row[0]), **dict(fixed) | usual | row[1])
        checks.require(isinstance(results, Mapping), "the task must return a dictionary")
        metrics = {name: value for name, value in results.items() if name != WEIGHTS}
        checks.size("the number of the task's results", len(metrics), 1, MAX_METRICS)
        for name, value in metrics.items():
            is_free = isinstance(name, str) and name not in _TAKEN and "/" not in name
            checks.require(is_free, f"the task's result cannot be named {name!r}")
            is_plain = jax.tree_util.all_leaves([value]) and jnp.ndim(value) < 2 and jnp.size(value)
            checks.require(bool(is_plain), f"the task's {name} must be a number or a curve")
        kept = {WEIGHTS: results[WEIGHTS]} if keeps and WEIGHTS in results else {}
        return {name: jnp.asarray(value, float) for name, value in metrics.items()} | kept

    return point
