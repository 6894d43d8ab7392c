"""Sums along an axis, and moves between values by user and values by PRB.

An `owner` is [prbs], with -1 for nobody. With the cells last it has a further axis, and the other
arrays then end in the same one.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.compiler import by_platform, column, kernel, on_cpu
from jaxran.ops.fold import FEW, Pair, fold

_MOST_BY_MATRIX = 128
_SELECTS = 16  # rows among which selecting is faster than a gather


def total(mask: Array, values: Any, axis: int = -1) -> Array:
    """The sum of the `values` in `mask`."""
    return _along(lax.add, _masked, axis, mask, jnp.asarray(values))


def count(mask: Array, axis: int = -1) -> Array:
    """How many entries are true. XLA's CPU backend adds floats faster than integers."""
    return total(mask, jnp.float32(1), axis).astype(jnp.int32)


def running_sum(values: Array) -> Array:
    """`jnp.cumsum` along the first axis. XLA's CPU form is slower than a product of matrices."""
    if len(values) <= FEW or (not on_cpu() and len(values) <= _MOST_BY_MATRIX):
        earlier = np.tri(len(values), dtype=bool).T.reshape(
            2 * values.shape[:1] + (1,) * (values.ndim - 1)
        )
        return fold(lax.add, _masked, jnp.asarray(earlier), values[:, None])
    if len(values) > _MOST_BY_MATRIX:
        return jnp.cumsum(values, axis=0)
    ones = np.tri(len(values), dtype=values.dtype)
    return jnp.tensordot(ones, values, 1, precision="highest")


def running_count(mask: Array) -> Array:
    """[prbs] how many entries of `mask` are true, up to and including each."""
    return kernel(counted_up_to)(as_bits(mask), mask)


def counted_up_to(words: Array, like: Array) -> Array:
    """`running_count`, from the [words, ...] bits of a mask that has the shape of `like`."""
    entry, counted = lax.broadcasted_iota(jnp.int32, like.shape, 0), jnp.uint32(0)
    for number, word in enumerate(jnp.unstack(words)):
        unwanted = jnp.maximum(32 * number + 31 - entry, 0).astype(jnp.uint32)
        counted += lax.population_count(jnp.left_shift(word, unwanted))
    return counted.astype(jnp.int32)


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
        return least(jnp.where(scores == greatest(scores), rows, len(scores) - 1)).astype(jnp.int32)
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
    return selected(values, owner)


@kernel
def of_holder(values: Array, owner: Array) -> Array:
    """`of_owner`, where a single row of `values` stands for every user."""
    return jnp.where(owner >= 0, values[0], 0) if len(values) == 1 else selected(values, owner)


@functools.partial(jax.jit, static_argnames="axis")
def row_of(values: Array, row: Array, axis: int = 0) -> Array:
    """`values[row]`, where each cell has a row of its own. `axis` is the one to index."""
    return selected(values, lax.broadcast_to_rank(row, values.ndim - 1), axis)


@kernel
def in_order(values: Array, order: Array) -> Array:
    """`values[order]`, where each cell has an order of its own. An index of -1 gives 0."""
    return selected(values[:, None], jnp.expand_dims(order, range(1, values.ndim - order.ndim + 1)))


def total_by_user(owner: Array, values: Array, users: int) -> Array:
    """[..., users] the sum of `values` ([..., users or 1, prbs]) over each user's PRBs."""
    return _total_by_user(users)(owner, values)


def count_by_user(owner: Array, users: int) -> Array:
    """[users] how many PRBs each user holds. Several users' counts add up in one word."""
    bits = len(owner).bit_length()
    if -(-users // (each := 32 // bits)) > _SELECTS:
        return total_by_user(owner, jnp.int32(1), users)
    word, place = np.divmod(np.arange(users), each)
    words = _counts_in_words(bits, word[-1] + 1)(owner)[word]
    return ((words >> column(bits * place, words[0])) & np.uint32(2**bits - 1)).astype(jnp.int32)


@functools.cache
def _counts_in_words(bits: int, words: int) -> Callable[[Array], Array]:
    each = 32 // bits

    def one(owner: Array, first: Array) -> Array:
        place = (owner - first).astype(jnp.uint32)
        return jnp.where(place < each, jnp.left_shift(np.uint32(1), place * bits), np.uint32(0))

    return kernel(
        lambda owner: fold(lax.add, one, owner, column(range(0, each * words, each), owner), axis=1)
    )


@functools.cache
def _total_by_user(users: int) -> Callable[[Array, Array], Array]:
    def masked(owner: Array, values: Array) -> Array:
        user = column(range(users), owner)
        return fold(
            lax.add, lambda a, b, x: _masked(a == b, x), owner, user, values, axis=-owner.ndim
        )

    if users <= 2 * _SELECTS:
        return kernel(masked)
    return kernel(
        functools.partial(by_platform, cpu=functools.partial(_scatter, users), accelerator=masked)
    )


@kernel
def as_bits(mask: Array) -> Array:
    """[words] the mask, 32 entries to a word."""
    weights = column(2 ** (np.arange(len(mask)) % 32), mask[0].astype(jnp.uint32))
    pieces = (slice(first, first + 32) for first in range(0, len(mask), 32))
    return jnp.stack([fold(lax.add, _masked, mask[piece], weights[piece]) for piece in pieces])


def selected(values: Array, row: Array, axis: int = 0) -> Array:
    """The entry of `values` along the first axis that `row` names, or 0 if there is none."""
    rows = values.shape[axis]
    if rows <= _SELECTS:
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
    own = rows[0] if len(rows) == 1 else selected(rows, lax.broadcast_to_rank(owner, rows.ndim - 1))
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
