"""Arrays with the cells on their last axis, and the ways in and out of that layout.

A cell has too few users to fill a vector register, and sums over its PRBs cross one. With the cells
last, every operation works on whole registers. Code in this layout counts axes from the front, and
an array that all cells share has length 1 on its last axis.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.compiler import kernel

# As in `Array | MaybeNone`: None where a scenario's structure has no use for the value. The code
# that reads it has asked the structure, which a type checker cannot follow.
MaybeNone: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_FOR_ALL_CELLS: weakref.WeakKeyDictionary[Any, Callable[..., Any]] = weakref.WeakKeyDictionary()


def cells_last(function: Function) -> Function:
    """Turn a function of arrays that end in an axis of cells into a function of one cell.

    Under `vmap` it runs once, on all the cells. `on_cells` calls it with no conversion at all.
    """
    across = under_vmap(kernel(function))

    @functools.wraps(function)
    def one_cell(*args: Any) -> Any:
        return without_axis(across(*with_axis(args)))

    return offered_as(one_cell, function)  # type: ignore[return-value]


def offered_as(one_cell: Function, all_cells: Callable[..., Any]) -> Function:
    """Note that `all_cells` does for arrays with the cells last what `one_cell` does for one."""
    _FOR_ALL_CELLS[one_cell] = all_cells
    return one_cell


def for_all_cells(function: Any) -> Callable[..., Any] | None:
    """The form of a function, a method or a model that takes the cells last, if it has one."""
    if isinstance(function, functools.partial):
        inner = for_all_cells(function.func)
        return inner and functools.partial(inner, *function.args, **function.keywords)
    if hasattr(function, "__func__"):
        inner = _FOR_ALL_CELLS.get(function.__func__)
        return inner and functools.partial(inner, function.__self__)
    if hasattr(function, "__code__"):
        return _FOR_ALL_CELLS.get(function)
    return (
        for_all_cells(function.__call__) if hasattr(type(function).__call__, "__code__") else None
    )


def on_cells(part: Any, method: str, *args: Any) -> Any:
    """Call a method of a pytree, given arrays with the cells last, in whichever form it has."""
    if direct := for_all_cells(part if method == "__call__" else getattr(part, method)):
        return direct(*args)
    return each_cell(lambda part, *args: getattr(part, method)(*args), part, *args)


def each_cell(function: Callable[..., Any], *args: Any) -> Any:
    """Map a function of one cell over arrays with the cells last. What they share is done once."""
    leaves, structure = jax.tree.flatten(args)
    varies = [leaf.shape[-1] != 1 for leaf in leaves]

    def one_cell(own: list[Array]) -> Any:
        rest = iter(own)
        each = [next(rest) if v else _squeezed(x) for x, v in zip(leaves, varies, strict=True)]
        return jax.tree.map(jnp.asarray, function(*jax.tree.unflatten(structure, each)))

    own = [leaf for leaf, v in zip(leaves, varies, strict=True) if v]
    return jax.vmap(one_cell, -1, -1)(own) if own else with_axis(one_cell([]))


def under_vmap(function: Callable[..., Any], like: Callable[..., Any] | None = None) -> Any:
    """`function`, for which `vmap` widens the axis of cells. The mapped axis varies fastest.

    `like` cheaply gives results of the right shapes. With it, `function` is traced for the whole
    batch alone.
    """

    def whole(function: Callable[..., Any], *args: Any) -> Any:
        return widened(function(*args), width(args))

    def rule(size: int, batched: Any, *args: Any) -> tuple[Any, Any]:
        cells = width(args)

        def merged(x: Array, is_batched: bool) -> Array:
            if not is_batched and x.shape[-1] == 1:
                return x
            x = jnp.moveaxis(x, 0, -1) if is_batched else x[..., None]
            return jnp.broadcast_to(x, (*x.shape[:-2], cells, size)).reshape(
                *x.shape[:-2], cells * size
            )

        result = call(*jax.tree.map(merged, args, tuple(batched)))
        result = jax.tree.map(
            lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], cells, size), -1, 0), result
        )
        return result, jax.tree.map(lambda _: True, result)

    def form(unmapped: Callable[..., Any]) -> Any:
        mapped = jax.custom_batching.custom_vmap(functools.partial(whole, unmapped))
        mapped.def_vmap(rule)
        with_slope = jax.custom_jvp(mapped)  # `custom_vmap` has no reverse mode of its own
        with_slope.defjvp(functools.partial(jax.jvp, functools.partial(whole, function)))
        return with_slope

    plain, deferred = form(function), like and form(like)

    def call(*args: Any) -> Any:
        return (deferred if deferred and _is_being_mapped(args) else plain)(*args)

    return call


def with_axis(tree: Any) -> Any:
    """One cell's values, as arrays with an axis of cells."""
    return jax.tree.map(lambda x: _expanded(jnp.asarray(x)), tree)


def without_axis(tree: Any) -> Any:
    """The reverse of `with_axis`."""
    return jax.tree.map(_squeezed, tree)


def width(tree: Any) -> int:
    """The number of cells in a tree."""
    return max((leaf.shape[-1] for leaf in jax.tree.leaves(tree)), default=1)


def widened(tree: Any, cells: int) -> Any:
    """Every array with a value of its own for each cell, as the carry of a loop needs."""
    return jax.tree.map(
        lambda x: x if x.shape[-1] == cells else jnp.broadcast_to(x, (*x.shape[:-1], cells)), tree
    )


def shared(values: Any, dtype: Any = None) -> Array:
    """A constant that all cells share."""
    values = np.asarray(values)
    kind = {"b": bool, "i": np.int32, "f": jnp.result_type(float)}[values.dtype.kind]
    return jnp.asarray(values.astype(dtype or kind)[..., None])


def take(values: Array, index: Array) -> Array:
    """`values[index]` in each cell, for indices that are known to be inside."""

    def rows(values: Array, index: Array) -> Array:
        return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    if index.shape[-1] == 1:
        return rows(values, _squeezed(index))
    if values.shape[-1] == 1:
        return jnp.moveaxis(rows(_squeezed(values), index), index.ndim - 1, -1)
    return jax.vmap(rows, -1, -1)(values, index)


def take_each(values: Array, index: Array) -> Array:
    """[users] each user's own entry of [users, entries] values."""
    if len(values) == 1:
        return take(values[0], index)
    return jnp.take_along_axis(values, index[:, None], 1, mode="promise_in_bounds")[:, 0]


def _expanded(x: Array) -> Array:
    return lax.expand_dims(x, (x.ndim,))


def _squeezed(x: Array) -> Array:
    return lax.squeeze(x, (x.ndim - 1,))


def _is_being_mapped(args: Any) -> bool:
    """Whether `vmap` will hand these values to a batching rule before anything else sees them."""
    asked = []
    probe = jax.custom_batching.custom_vmap(lambda *leaves: ())

    @probe.def_vmap
    def note(size: int, batched: Any, *leaves: Array) -> tuple[Any, Any]:
        asked.append(size)
        return (), ()

    counts = [x for x in jax.tree.leaves(args) if x.dtype == jnp.int32]  # they have no gradient
    probe(*counts[:1])
    return bool(asked)
