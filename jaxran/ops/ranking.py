"""Ranks and ranked sums along the last axis, without sorting.

XLA's CPU sort is serial, while comparing every pair fills the vector units: 30 times faster at 48
values, and still ahead at the 1100 PRBs of the widest band. Pairs are taken a word of 24 at a
time, so the compiled code has the same size for any length. A set of PRBs packs into such words,
and then one population count ranks a PRB within it.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.compiler import kernel

MAX_LENGTH = 2048  # an index must fit in the bits that `tag` takes
_WORD = 24  # bits in use; the usual 48 PRBs then need no padding


def tag(values: Array, tags: Array) -> Array:
    """Non-negative `values` in float32, with integers below 2048 in place of their last bits."""
    bits = lax.bitcast_convert_type(jnp.clip(values, 1e-30, 1e30).astype(jnp.float32), jnp.int32)
    return lax.bitcast_convert_type((bits & -MAX_LENGTH) | tags, jnp.float32)


def tag_of(tagged: Array) -> Array:
    """The integer that `tag` put in."""
    return lax.bitcast_convert_type(tagged, jnp.int32) & (MAX_LENGTH - 1)


def order_keys(values: Array) -> Array:
    """Distinct keys in the order of non-negative `values`; those within 2.5e-4 go by index."""
    return tag(values, jnp.arange(values.shape[-1], dtype=jnp.int32))


@kernel
def sum_up_to(keys: Array, values: Array) -> Array:
    """For each entry, the sum of `values` over the entries whose key is no greater."""
    return _sum_where(lambda other: other <= _row(keys), keys, values)


def group_keys(group: Array, values: Array) -> Array:
    """Keys for `sum_in_group`: a group below 1023, then non-negative `values` to 1.2e-4."""
    bits = lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32)
    return (group.astype(jnp.uint32) << 22) | (bits >> 10)


@kernel
def sum_in_group(keys: Array, values: Array) -> Array:
    """`sum_up_to` within each group. Unsigned differences wrap, so one comparison tests both."""
    return _sum_where(lambda other: _row(keys) - other < 1 << 21, keys, values)


@kernel
def rivals(keys: Array) -> Array:
    """[..., words, length] for each entry, the packed set of the entries with smaller keys."""
    return _by_word(
        lambda j, key: jnp.where(key < _row(keys), np.int32(1 << j), 0), keys, fill=jnp.inf
    )


def pack(mask: Array) -> Array:
    """[words, 1] a mask [length] as bits."""
    words = _words(mask, False).astype(jnp.int32)
    shifted = words << jnp.arange(words.shape[-1], dtype=jnp.int32)
    return shifted.sum(axis=-1, keepdims=True, dtype=jnp.int32)


def size(sets: Array) -> Array:
    """[..., length] the members of packed sets [..., words, length]."""
    return _add_words(lax.population_count(sets))


def ranks(values: Array) -> Array:
    """Each non-negative value's place in ascending order, from 0."""
    return size(rivals(order_keys(values)))


def order_of(rank: Array) -> Array:
    """[length] the index that stands at each place: `argsort`, given the ranks."""
    index = jnp.arange(len(rank), dtype=rank.dtype)
    return jnp.zeros_like(rank).at[rank].set(index, mode="promise_in_bounds")


def _row(array: Array) -> Array:
    return array[..., None, :]


def _split(length: int) -> tuple[int, int]:
    words = -(-length // _WORD)
    return words, -(-length // words)


def _words(array: Array, fill: float) -> Array:
    """[..., words, bits], padded with `fill`."""
    length = array.shape[-1]
    words, bits = _split(length)
    padding = [(0, 0)] * (array.ndim - 1) + [(0, words * bits - length)]
    return jnp.pad(array, padding, constant_values=fill).reshape(*array.shape[:-1], words, bits)


def _by_word(term: Callable[..., Array], *arrays: Array, fill: float = 0) -> Array:
    words = [_words(array, fill) for array in arrays]
    columns = range(words[0].shape[-1])
    terms = (term(j, *(lax.slice_in_dim(w, j, j + 1, axis=-1) for w in words)) for j in columns)
    return functools.reduce(lax.add, terms)


def _sum_where(counts: Callable[[Array], Array], keys: Array, values: Array) -> Array:
    return _add_words(
        _by_word(lambda _, key, value: jnp.where(counts(key), value, 0), keys, values)
    )


def _add_words(parts: Array) -> Array:
    if parts.shape[-2] > 4:
        return parts.sum(axis=-2, dtype=parts.dtype)
    return functools.reduce(lax.add, jnp.unstack(parts, axis=-2))
