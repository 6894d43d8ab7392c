"""The level of water-filling, without sorting."""

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.compiler import column
from jaxran.ops.fold import fold


def level(floor: Array, weight: Array, amount: Array, rounds: int | None = None) -> Array:
    """The level at which the sum of `weight` x (level - `floor`), where positive, is `amount`.

    The sum runs over the first axis of `weight`. `floor` and `amount` may have one more axis in
    front, for several sums with the same weights.

    Any set of entries has a level in closed form, which is never below the true one. Each round
    drops the entries that lie above the last level. That is Newton's method, which here ends on
    the exact answer. At its slowest a round drops about half of the entries that must go, and the
    default `rounds` allows for that. With fewer, the level may be too high.
    """
    axis = -weight.ndim
    is_width = column([1, 0], floor) > 0

    def alone(floor: Array, depth: Array, amount: Array) -> Array:
        return floor + amount * depth

    def width_or_volume(floor: Array, weight: Array, level: Array, is_width: Array) -> Array:
        return jnp.where(floor <= level, weight * jnp.where(is_width, 1, floor), 0)

    def lower(_: Array, level: Array) -> Array:
        above = jnp.expand_dims(level, axis)
        width, volume = fold(lax.add, width_or_volume, floor, weight, above, is_width, axis=axis)
        return jnp.where(width > 0, (amount + volume) / jnp.where(width > 0, width, 1), level)

    depth = 1 / jnp.maximum(weight, 1e-15)
    start = fold(lax.min, alone, floor, depth, jnp.expand_dims(amount, axis), axis=axis)
    return lax.fori_loop(0, rounds or len(weight).bit_length() + 1, lower, lax.stop_gradient(start))
