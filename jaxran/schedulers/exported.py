"""Any scheduler as a file that needs none of its author's code, through `jax.export`.

The exported function takes the words of a key and a problem's fields by name, and returns an
allocation's fields. Every array ends in an axis of cells, whose length is free.
"""

import dataclasses
import functools
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.ops.cells import under_vmap, widened, width, with_axis, without_axis
from jaxran.radio.model import hook
from jaxran.run import store
from jaxran.run.chunks import as_key
from jaxran.schedulers.problems import (
    EmbbAllocation,
    EmbbProblem,
    UrllcAllocation,
    UrllcProblem,
    costs,
)

KIND = "policy"
_ALLOCATIONS = {"embb": EmbbAllocation, "urllc": UrllcAllocation}
_FEWEST_CELLS = 2  # code that takes the cells last reads a length of 1 as shared by all


def save(path: Path, scheduler: Any, like: EmbbProblem | UrllcProblem) -> jax.export.Exported:
    """Export a scheduler with no state, for complete problems of the shapes of `like`."""
    clock = "embb" if isinstance(like, EmbbProblem) else "urllc"
    (cells,) = jax.export.symbolic_shape("cells", constraints=[f"cells >= {_FEWEST_CELLS}"])

    def one_cell(words: Array, fields: dict[str, Array]) -> dict[str, Array]:
        return scheduler(as_key(words), type(like)(**fields))._asdict()

    given = jax.ShapeDtypeStruct((2,), jnp.uint32), _fields(like)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*x.shape, cells), x.dtype), given)
    function = jax.jit(jax.vmap(one_cell, -1, -1))
    exported = jax.export.export(function, platforms=("cpu", "cuda", "rocm", "tpu"))(*shapes)
    code = np.frombuffer(exported.serialize(), np.uint8)
    declared = {"does_without": [*hook(scheduler, "does_without", ())]}
    store.save(path, KIND, {"code": code}, {"clock": clock, "bytes": len(code)} | declared)
    return exported


def load(path: Path, clock: str) -> Any:
    """The scheduler in a file of `save`, for the lane on that clock."""

    def like(settings: dict[str, Any]) -> Any:
        return {"code": jax.ShapeDtypeStruct((settings["bytes"],), np.uint8)}

    tree, settings = store.load(path, KIND, like)
    checks.require(
        settings["clock"] == clock, f"{path} schedules {settings['clock']}'s lane, not {clock}'s"
    )
    try:
        _deserialised(code := tree["code"].tobytes())
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"{path} is of another JAX: export the policy again. {error}") from error
    return Exported(code, clock, tuple(settings["does_without"]))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Exported:
    """A scheduler that runs serialised code."""

    code: bytes = dataclasses.field(repr=False)
    clock: str
    does_without: tuple[str, ...]

    reads_ages: ClassVar = True

    def __call__(self, key: Array, problem: Any) -> Any:
        exported = _deserialised(self.code)
        (_, like), _ = jax.tree.unflatten(exported.in_tree, exported.in_avals)
        problem = problem.complete()
        given, pairs = _fields(problem), like[problem._fields[0]].shape[:2]
        checks.require(
            costs(problem).shape == pairs,
            "the policy was exported for {} users and {} PRBs, and this lane has {} and {}".format(
                *pairs, *costs(problem).shape
            ),
        )
        for name, wanted in like.items():
            checks.require(
                name in given and given[name].shape == wanted.shape[:-1],
                f"the policy was exported for a lane with another {name}: export it for this one",
            )

        def all_cells(*args: Any) -> Any:
            cells = width(args)
            result = exported.call(*widened(args, max(cells, _FEWEST_CELLS)))
            return jax.tree.map(lambda x: x[..., :cells], result)

        fields = {name: given[name].astype(wanted.dtype) for name, wanted in like.items()}
        result = under_vmap(all_cells)(*with_axis((jax.random.key_data(key)[:2], fields)))
        return _ALLOCATIONS[self.clock](**without_axis(result))


@functools.lru_cache(maxsize=16)
def _deserialised(code: bytes) -> jax.export.Exported:
    return jax.export.deserialize(bytearray(code))


def _fields(problem: Any) -> dict[str, Any]:
    return {name: value for name, value in problem._asdict().items() if hasattr(value, "shape")}
