"""The level of water-filling, without sorting."""

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.compiler import column
from jaxran.ops.fold import fold
from jaxran.ops.sums import held_by


def level(
    floor: Array,
    weight: Array,
    amount: Array,
    owner: Array | None = None,
    rounds: int | None = None,
) -> Array:
    """The level at which the sum of `weight` x (level - `floor`), where positive, is `amount`.

    `floor` and `weight` are [prbs]. With an `owner`, `amount` and the level are [users], and each
    sum runs over one user's PRBs. A user with none has a level of 1e30.

    Any set of PRBs has a level in closed form, which is never below the true one. Each round drops
    the PRBs that lie above the last level. That is Newton's method, which here ends on the exact
    answer. At its slowest a round drops about half of the PRBs that must go, and the default
    `rounds` allows for that. With fewer, the level may be too high.
    """
    axis = -floor.ndim
    held = jnp.bool_(True) if owner is None else held_by(owner, len(amount))
    is_width = column([1, 0], floor if owner is None else floor[None]) > 0
    terms = weight * jnp.where(is_width, 1, floor)  # of the width and of the volume

    def alone(floor: Array, depth: Array, amount: Array, held: Array) -> Array:
        return jnp.where(held, floor + amount * depth, 1e30)

    def if_wet(floor: Array, level: Array, terms: Array, held: Array) -> Array:
        return jnp.where(held & (floor <= level), terms, 0)

    def lower(_: Array, level: Array) -> Array:
        above = jnp.expand_dims(level, axis)
        width, volume = fold(lax.add, if_wet, floor, above, terms, held, axis=axis)
        return jnp.where(width > 0, (amount + volume) / jnp.where(width > 0, width, 1), level)

    depth = 1 / jnp.maximum(weight, 1e-15)
    start = fold(lax.min, alone, floor, depth, jnp.expand_dims(amount, axis), held, axis=axis)
    return lax.fori_loop(0, rounds or len(floor).bit_length() + 1, lower, lax.stop_gradient(start))
