"""Sums along an axis, and moves between values by user and values by PRB.

An `owner` is [prbs], with -1 for nobody. Under `compiler.batch_last` it has further axes, and the
other arrays then end in the same ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.compiler import by_platform, column, kernel
from jaxran.ops.fold import FEW, Pair, fold


def total(mask: Array, values: Any, axis: int = -1) -> Array:
    """The sum of the `values` in `mask`."""
    return _along(lax.add, _masked, axis, mask, jnp.asarray(values))


def count(mask: Array, axis: int = -1) -> Array:
    """How many entries are true. XLA's CPU backend adds floats faster than integers."""
    return total(mask, jnp.float32(1), axis).astype(jnp.int32)


def add_up(values: Array, axis: int = 0) -> Array:
    """`jnp.sum`, which fuses with its neighbours when the axis is short."""
    return _along(lax.add, _same, axis, values)


def least(values: Array, axis: int = 0) -> Array:
    """`jnp.min`, likewise."""
    return _along(lax.min, _same, axis, values)


def greatest(values: Array, axis: int = 0) -> Array:
    """`jnp.max`, likewise."""
    return _along(lax.max, _same, axis, values)


@kernel
def greatest_up_to(values: Array, limit: Array) -> Array:
    """The greatest of `values` [length] that does not pass `limit`, or 0."""
    return fold(lax.max, lambda values, limit: _masked(values <= limit, values), values, limit)


@kernel
def best_row(scores: Array) -> Array:
    """`jnp.argmax` along the first axis, which XLA's CPU backend does not vectorise."""
    if len(scores) > FEW:
        rows = lax.broadcasted_iota(jnp.float32, scores.shape, 0)
        return jnp.where(scores == scores.max(0), rows, len(scores) - 1).min(0).astype(jnp.int32)
    best, *others = jnp.unstack(scores)
    row = jnp.zeros(best.shape, jnp.int32)
    for number, score in enumerate(others, 1):
        best, row = jnp.where(score > best, score, best), jnp.where(score > best, number, row)
    return row


def held_by(owner: Array, users: int) -> Array:
    """[users, prbs] true where the user holds the PRB."""
    return owner == lax.broadcasted_iota(owner.dtype, (users, *owner.shape), 0)


@kernel
def of_owner(values: Array, owner: Array) -> Array:
    """[prbs] the owner's entry of `values` ([users, prbs] or [users, 1]); 0 for nobody."""
    return _select(values, owner)


@functools.partial(jax.jit, static_argnames="axis")
def row_of(values: Array, row: Array, axis: int = 0) -> Array:
    """`values[row]`, where each cell has a row of its own. `axis` is the one to index."""
    return _select(values, lax.broadcast_to_rank(row, values.ndim - 1), axis)


@kernel
def in_order(values: Array, order: Array) -> Array:
    """`values[order]`, where each cell has an order of its own. An index of -1 gives 0."""
    return _select(values[:, None], jnp.expand_dims(order, range(1, values.ndim - order.ndim + 1)))


def total_by_user(owner: Array, values: Array, users: int) -> Array:
    """[..., users] the sum of `values` ([..., users or 1, prbs]) over each user's PRBs."""
    return _total_by_user(users)(owner, values)


@functools.cache
def _total_by_user(users: int) -> Callable[[Array, Array], Array]:
    def masked(owner: Array, values: Array) -> Array:
        user = column(range(users), owner)
        return fold(
            lax.add, lambda a, b, x: _masked(a == b, x), owner, user, values, axis=-owner.ndim
        )

    if users <= FEW:
        return kernel(masked)
    return kernel(
        functools.partial(by_platform, cpu=functools.partial(_scatter, users), accelerator=masked)
    )


def _select(values: Array, row: Array, axis: int = 0) -> Array:
    """The entry of `values` along the first axis that `row` names, or 0 if there is none."""
    rows = values.shape[axis]
    if rows <= FEW:
        others = values.shape[:axis] + values.shape[axis + 1 :]
        chosen = jnp.zeros(jnp.broadcast_shapes(others, row.shape), values.dtype)
        for number, entry in enumerate(jnp.unstack(values, axis=axis) if rows else ()):
            chosen = jnp.where(row == number, entry, chosen)
        return chosen
    inside = jnp.clip(row.astype(jnp.int32), 0, rows - 1)
    chosen = jnp.take_along_axis(
        values, jnp.expand_dims(inside, axis), axis, mode="promise_in_bounds"
    ).squeeze(axis)
    return jnp.where(inside == row, chosen, jnp.zeros_like(chosen))


def _scatter(users: int, owner: Array, values: Array) -> Array:
    """`total_by_user` in one pass over the PRBs. A GPU would add in no fixed order."""
    values = values if values.ndim else jnp.broadcast_to(values, owner.shape)
    rows = jnp.moveaxis(values, -owner.ndim - 1, 0) if values.ndim > owner.ndim else values[None]
    own = rows[0] if len(rows) == 1 else _select(rows, lax.broadcast_to_rank(owner, rows.ndim - 1))
    front, back = own.shape[: -owner.ndim], owner.shape[1:]
    own = jnp.broadcast_to(own, (*front, *owner.shape)).reshape(-1, len(owner), math.prod(back))
    add = functools.partial(jax.ops.segment_sum, num_segments=users)
    add = jax.vmap(jax.vmap(add, in_axes=1, out_axes=1), in_axes=(0, None))
    return add(own, owner.reshape(len(owner), -1)).reshape(*front, users, *back)


def _along(pair: Pair, term: Callable[..., Array], axis: int, *arrays: Array) -> Array:
    """A short axis fuses with its neighbours. A long one is a kernel."""
    length = jnp.broadcast_shapes(*(array.shape for array in arrays))[axis]
    return _folder(pair, term, axis, length > FEW and axis != -1)(*arrays)


@functools.cache
def _folder(pair: Pair, term: Callable[..., Array], axis: int, apart: bool) -> Callable[..., Array]:
    return (kernel if apart else jax.jit)(functools.partial(fold, pair, term, axis=axis))


def _same(values: Array) -> Array:
    return values


def _masked(mask: Array, values: Array) -> Array:
    return jnp.where(mask, values, 0)
