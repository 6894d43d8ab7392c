"""Reductions whose terms stay in registers."""

import functools
from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.compiler import kernel, on_cpu

Pair = Callable[[Array, Array], Array]

FEW = 8  # up to here, one operation a row is faster than a loop, a gather or a scatter
_MOST_WAYS = 12
_UNROLLED = 72  # entries that one loop adds up entirely
_WHOLE: dict[Pair, Callable[..., Array]] = {lax.add: jnp.sum, lax.min: jnp.min, lax.max: jnp.max}


def fold(pair: Pair, term: Callable[..., Array], *arrays: Array, axis: int = 0) -> Array:
    """Reduce `term(*arrays)` along `axis` with `lax.add`, `lax.min` or `lax.max`.

    XLA's CPU backend stores every term before it reduces them. So along any axis but the last,
    this cuts the arrays into blocks and writes out one term a block, which fuse into one loop.
    `term` must work entry by entry, and the result has its type.
    """
    shape = jnp.broadcast_shapes(*(array.shape for array in arrays))
    length, axis = shape[axis], axis % len(shape) - len(shape)
    if axis == -1 or not length or (length > FEW and not on_cpu()):
        return _whole(pair, term(*arrays), axis)

    ways = _ways(length)
    size = length // ways
    sizes = [size] * ways + [1] * (length - ways * size)

    def terms(wanted: slice, *arrays: Array) -> Iterator[Array]:
        def cut(x: Array) -> Sequence[Array]:
            whole = x.ndim < -axis or x.shape[axis] == 1
            return [x] * len(sizes) if whole else lax.split(x, sizes, x.ndim + axis)

        return map(term, *(cut(x)[wanted] for x in arrays))

    def blocks(*arrays: Array) -> Array:
        return functools.reduce(pair, terms(slice(ways), *arrays))

    if length <= _UNROLLED:
        rows = jnp.unstack(blocks(*arrays), axis=axis)
    else:
        rows = (fold(pair, lambda x: x, kernel(blocks)(*arrays), axis=axis),)
    rest = terms(slice(ways, None), *arrays) if len(sizes) > ways else ()
    return functools.reduce(pair, [*rows, *(each.squeeze(axis) for each in rest)])


def _ways(length: int) -> int:
    """A number of equal blocks that leaves few entries over."""
    if length <= _MOST_WAYS:
        return length
    return min(range(4, _MOST_WAYS + 1), key=lambda ways: (length % ways, abs(ways - length**0.5)))


def _whole(pair: Pair, terms: Array, axis: int) -> Array:
    return _WHOLE[pair](terms, axis=axis).astype(terms.dtype)
