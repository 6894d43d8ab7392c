"""Ranks, and the entries that rank first.

The plain forms sort, and accelerators take them. XLA's CPU sort is serial. So the CPU compares all
pairs of a short row in single bytes, counts the keys of a long one, and selects by bisection.
Axes count from the front, so the cells can be last.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.compiler import by_platform, column, kernel
from jaxran.ops.fold import FEW, fold

BYTE_STEPS = 254  # of `byte_keys`
_PAIRS_TO_SELECT = 24  # up to here, comparing all pairs is faster than bisection
_SHORT = 63  # up to here all pairs are compared, and twice a rank fits in a byte


def rough_log(values: Array) -> Array:
    """The natural logarithm of positive `values` to 0.04, read from their bits.

    It is a multiple of 1 / 128, so that sums of such logarithms are the same in any order.
    """
    bits = lax.bitcast_convert_type(values.astype(jnp.float32), jnp.int32)
    log = bits.astype(values.dtype) * (math.log(2) / 2**23) - 126.943 * math.log(2)
    return lax.round(128 * log, lax.RoundingMethod.TO_NEAREST_EVEN) / 128


def byte_keys(steps: Array, wanted: Array) -> Array:
    """One-byte keys for `ranks`: `steps` rounded into 0 to 253, and 254 where not `wanted`."""
    steps = jnp.where(wanted, jnp.clip(steps, 0, BYTE_STEPS - 1), BYTE_STEPS).astype(jnp.float32)
    # A float just above 2^23 holds a whole number in its last bits. Converting is far slower.
    return lax.bitcast_convert_type(steps + (2**23 + 128), jnp.int32).astype(jnp.int8)


@kernel
def ranks(keys: Array) -> Array:
    """[rows, length] each key's place in its row, from 0 for the least. Ties go by index."""
    if keys.shape[1] <= _SHORT:
        return _ranks_by_pairs(keys)
    if keys.dtype != jnp.int8:
        return _ranks_by_sorting(keys)
    return by_platform(keys, cpu=_ranks_by_counting, accelerator=_ranks_by_sorting)


@kernel
def total_of_first(rank: Array, n: Array, values: Array) -> Array:
    """[..., rows] the sum of `values` over the entries of each row whose rank is below `n`."""
    axis = 1 - rank.ndim
    return fold(lax.add, _value_below, rank, jnp.expand_dims(n, axis), values, axis=axis)


def only(rank: Array, among: Array) -> Array:
    """`rank` ([length] or [rows, length]), with the entries not in `among` past every cutoff."""
    return jnp.where(among, rank, len(among))


@jax.jit
def cutoff(rank: Array, n: Array) -> Array:
    """The highest cutoff, up to the length, below which at most `n` of `rank` [length] lie."""
    n = jnp.minimum(n, len(rank)).astype(rank.dtype) if n.dtype != rank.dtype else n
    return by_platform(rank, n, cpu=_cutoff_by_bisection, accelerator=_cutoff_by_sorting)


@jax.jit
def first_n(rank: Array, among: Array, n: Array) -> Array:
    """[length] true for the `n` entries of `among` that rank first, or all if there are fewer."""
    rank = only(rank, among)
    if len(rank) <= _PAIRS_TO_SELECT:
        return among & (_places(rank) < n)
    return rank < cutoff(rank, n)


@jax.jit
def count_within(rank: Array, among: Array, cost: Array, budget: Array) -> Array:
    """How many entries of `among` [length], in order of rank, `budget` pays for."""
    rank = only(rank, among)
    if len(rank) <= FEW:
        paid = among & (
            fold(lax.add, _value_below, rank[:, None], rank + 1, cost[:, None]) <= budget
        )
        return fold(lax.add, lambda paid: paid.astype(rank.dtype), paid)
    return by_platform(rank, cost, budget, cpu=_paid_by_bisection, accelerator=_paid_by_sorting)


@kernel
def sum_up_to(keys: Array, values: Array) -> Array:
    """[length] for each entry, the sum of `values` over it and those that rank before it.

    No key may be negative. This compares all pairs, so it is meant for users and not for PRBs.
    """

    def term(key: Array, other: Array, side: Array, value: Array) -> Array:
        return jnp.where(_is_before(key, other, side), value, 0)

    keys = _settled(keys)
    if jnp.issubdtype(keys.dtype, jnp.floating):  # their bits are in the same order
        keys = lax.bitcast_convert_type(keys, jnp.dtype(f"int{8 * keys.dtype.itemsize}"))
    return values + fold(lax.add, term, keys[:, None], keys, _side(keys), values[:, None])


@kernel
def greatest_first(keys: Array) -> Array:
    """`jnp.argsort` of `keys` [length], descending. Like `sum_up_to`, it is meant for users."""
    return by_platform(lax.stop_gradient(keys), cpu=_order_by_pairs, accelerator=_order_by_sorting)


def lowest_bid(cost: Array, n: Array, price: Array) -> tuple[Array, Array]:
    """[users, prices] the least `cost` + `price` x `n` over the options, to 2.5e-4, and that n.

    `cost` is [options, users] and not negative, and `n` is [options] whole numbers below 2048.
    n is packed into the low 11 bits of each sum, so `min` returns both.
    """
    best = _lowest_tagged(cost, n, price)
    bid = lax.bitcast_convert_type(best, jnp.float32)
    return bid.astype(cost.dtype), (best & 2047).astype(cost.dtype)


@kernel
def _lowest_tagged(cost: Array, n: Array, price: Array) -> Array:
    def tagged(cost: Array, price: Array, n: Array, whole_n: Array) -> Array:
        bits = lax.bitcast_convert_type((cost + price * n).astype(jnp.float32), jnp.int32)
        return (bits & -2048) | whole_n

    n = n[:, None, None]
    return fold(lax.min, tagged, cost[:, :, None], price, n, n.astype(jnp.int32))


def _rank_type(length: int) -> type:
    return jnp.int8 if length <= _SHORT else jnp.int16


def _settled(keys: Array) -> Array:
    """Keys that a GPU works out once. Each copy fused into a comparison might round its own way."""
    return lax.optimization_barrier(lax.stop_gradient(keys))


def _side(keys: Array) -> Array:
    """[length, length] 1 where the first index is the lower, -1 on the diagonal, and else 0."""
    side = np.triu(np.ones((len(keys), len(keys)), np.int8), 1)
    if keys.dtype != jnp.int8:  # a byte has no room for one less
        np.fill_diagonal(side, -1)
    return jnp.asarray(side.reshape(*side.shape, *[1] * (keys.ndim - 1)))


def _is_before(key: Array, other: Array, side: Array) -> Array:
    if jnp.issubdtype(key.dtype, jnp.signedinteger):  # no key is the greatest of its type
        return key < other + side.astype(key.dtype)
    return ((key < other) & (side >= 0)) | ((key == other) & (side > 0))


def _order_by_sorting(keys: Array) -> Array:
    return jnp.argsort(-keys, axis=0).astype(jnp.int16)


def _order_by_pairs(keys: Array) -> Array:
    def is_before(key: Array, other: Array, side: Array) -> Array:
        return _is_before(other, key, side).astype(jnp.int16)

    rank = fold(lax.add, is_before, keys[:, None], keys, _side(keys))
    place = column(range(len(keys)), rank[0])
    return fold(lax.add, _value_at, rank[:, None], place, place[:, None])


def _value_below(rank: Array, cutoff: Array, value: Array) -> Array:
    return jnp.where(rank < cutoff, value, 0)


def _value_at(rank: Array, place: Array, value: Array) -> Array:
    return jnp.where(rank == place, value, 0)


def _count_below(rank: Array, cutoff: Array) -> Array:
    return fold(lax.add, lambda rank, cutoff: (rank < cutoff).astype(rank.dtype), rank, cutoff)


@kernel
def _places(rank: Array) -> Array:
    return _count_below(rank[:, None], rank)


def _ranks_by_sorting(keys: Array) -> Array:
    return jnp.argsort(jnp.argsort(keys, axis=1), axis=1).astype(_rank_type(keys.shape[1]))


def _ranks_by_pairs(keys: Array) -> Array:
    keys = _settled(keys)
    pairs = (keys[:, :, None], keys[:, None], _side(keys[0]))
    return fold(lax.add, lambda *pair: _is_before(*pair).astype(jnp.int8), *pairs, axis=1)


def _ranks_by_counting(keys: Array) -> Array:
    """A counting sort: a key's rank counts the smaller keys, and the equal ones before it."""
    keys = jnp.swapaxes(keys, 0, 1)
    rows = math.prod(keys.shape[1:])
    bins = (keys.reshape(-1, rows).astype(jnp.int32) + 128) * rows + lax.iota(jnp.int32, rows)

    def tally(seen: Array, bins: Array) -> tuple[Array, Array]:
        counters = seen.at[bins]
        equal = counters.get(mode="promise_in_bounds", wrap_negative_indices=False)
        return counters.set(equal + 1, mode="promise_in_bounds", wrap_negative_indices=False), equal

    seen, equal = lax.scan(tally, jnp.zeros(256 * rows, jnp.int16), bins)
    seen = seen.reshape(256, rows)
    smaller = lax.scan(lambda below, row: (below + row, below), jnp.zeros_like(seen[0]), seen)[1]
    rank = equal + smaller.ravel().at[bins].get(mode="promise_in_bounds")
    return jnp.swapaxes(rank.reshape(keys.shape), 0, 1)


def _highest(fits: Callable[[Array], Array], rank: Array) -> Array:
    """The highest cutoff that `fits`, up to the length, found one bit at a time."""
    bits = len(rank).bit_length()

    def try_bit(step: Array, cutoff: Array) -> Array:
        higher = jnp.minimum(cutoff + (1 << (bits - 1 - step)).astype(rank.dtype), len(rank))
        return jnp.where(fits(higher), higher, cutoff)

    return lax.fori_loop(0, bits, try_bit, jnp.zeros_like(rank[0]))


def _cutoff_by_bisection(rank: Array, n: Array) -> Array:
    return _highest(lambda cutoff: _count_below(rank, cutoff) <= n, rank)


def _cutoff_by_sorting(rank: Array, n: Array) -> Array:
    place = column(range(len(rank)), rank[0])
    return jnp.where(place >= n, jnp.sort(rank, axis=0), len(rank)).min(axis=0)


def _paid_by_bisection(rank: Array, cost: Array, budget: Array) -> Array:
    def fits(cutoff: Array) -> Array:
        return fold(lax.add, _value_below, rank, cutoff, cost) <= budget

    return _count_below(rank, _highest(fits, rank))


def _paid_by_sorting(rank: Array, cost: Array, budget: Array) -> Array:
    rank, cost = lax.sort((rank, cost), dimension=0)
    paid = (jnp.cumsum(cost, axis=0) <= budget) & (rank < len(rank))
    return paid.sum(axis=0, dtype=rank.dtype)
