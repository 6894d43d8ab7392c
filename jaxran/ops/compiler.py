"""How a function is laid out for the compiler. Nothing here changes what it computes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

# Inside `with as_accelerator(True):` the CPU takes the branches that a GPU or a TPU takes.
as_accelerator = jax.make_user_context(default_value=False)

LANES = 8  # float32 values in a CPU's vector register


def on_cpu() -> bool:
    """Whether work should be sized and laid out for a CPU."""
    return jax.default_backend() == "cpu" and not as_accelerator.value


def by_platform(*args: Any, cpu: Callable[..., Any], accelerator: Callable[..., Any]) -> Any:
    """Call the form that suits the platform for which the code is lowered."""
    if as_accelerator.value:
        return accelerator(*args)
    return lax.platform_dependent(*args, cpu=cpu, default=accelerator)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` apart from its callers on the CPU, with its inputs and results stored.

    XLA's CPU backend inlines cheap operations into each use until loops are too tangled to
    vectorise, and `optimization_barrier` does not stop it. A call that it may not inline does.
    """
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not on_cpu():
            return compiled(*args)
        return set_xla_metadata(compiled(*args), inlineable="false")

    return call


def batch_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, to which `vmap` hands a batch as one more axis at the end of every array.

    A cell has too few users to fill a vector register, and sums over its PRBs cross one. With the
    cells last, every operation works on whole registers. Under `LANES` cells are mapped as usual.

    `function` must count axes from the front, and make its constants with `column`. An array that
    all cells share has length 1 along the batch, unless it is the first argument.
    """
    function = jax.jit(function)
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def rule(size: int, batched: list[Any], *args: Any) -> tuple[Any, Any]:
        if size < LANES:
            axes = jax.tree.map(lambda has_batch: 0 if has_batch else None, tuple(batched))
            result = batch_last(jax.vmap(function, axes))(*args)
        else:
            result = _with_batch_last(call, size, batched, args)
        return result, jax.tree.map(lambda _: True, result)

    call = jax.custom_jvp(mapped)  # `custom_vmap` has no reverse mode of its own
    call.defjvp(functools.partial(jax.jvp, function))
    return call


def column(values: Any, like: Array) -> Array:
    """Constant `values` along a new first axis, to broadcast against arrays such as `like`."""
    return jnp.asarray(np.reshape(values, (-1, *[1] * like.ndim)), like.dtype)


def _with_batch_last(function: Callable[..., Any], size: int, batched: Any, args: Any) -> Any:
    """Call `function` on a batch that is padded with its last row to whole registers."""
    leaves, structure = jax.tree.flatten(args)
    has_batch, lanes = jax.tree.leaves(batched), size + -size % LANES
    own = iter(_to_last([x for x, has in zip(leaves, has_batch, strict=True) if has]))
    first, *rest = (
        next(own) if has else x[..., None] for x, has in zip(leaves, has_batch, strict=True)
    )

    def wide(x: Array) -> Array:
        return jnp.broadcast_to(x, (*x.shape[:-1], lanes))

    result = kernel(function)(*jax.tree.unflatten(structure, [wide(first), *rest]))
    return jax.tree.map(lambda x: x[:size], _to_front(jax.tree.map(wide, result)))


@kernel
def _to_last(arrays: list[Array]) -> list[Array]:
    def padded(x: Array) -> Array:
        return jnp.pad(x, [(0, -len(x) % LANES)] + [(0, 0)] * (x.ndim - 1), mode="edge")

    return [jnp.moveaxis(padded(x), 0, -1) for x in arrays]


@kernel
def _to_front(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), tree)
