"""Random draws addressed by (row, column), so a narrow grid is a corner of a wide one.

That makes a key give the same cell on a tight grid and on a padded one. The generator is JAX's
own, Threefry-2x32 with 20 rounds (Salmon et al., 2011), written out because XLA then fuses it
with its consumers: on the CPU that is about six times faster than `jax.random`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.circle import unit_circle
from jaxran.ops.compiler import LANES, kernel

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


@jax.jit
def threefry(key: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Two random 32-bit words for each pair of counters."""
    words = jax.random.key_data(key)
    schedule = (words[0], words[1], words[0] ^ words[1] ^ _PARITY)
    first, second = first + schedule[0], second + schedule[1]
    for group in range(1, 6):
        for shift in _ROTATIONS[1 - group % 2]:
            first = first + second
            second = ((second << shift) | (second >> (32 - shift))) ^ first
        first = first + schedule[group % 3]
        second = second + schedule[(group + 1) % 3] + np.uint32(group)
    return first, second


def slot_keys(key: Array, slot: Array, count: int) -> Array:
    """`count` independent keys that depend on the cell's key and the slot alone."""
    words = threefry(key, lax.iota(jnp.uint32, count), slot.astype(jnp.uint32))
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


def uniform(key: Array, rows: int, columns: int) -> Array:
    """Uniform draws in (0, 1), on a grid of 2^-24."""
    return uniform_at(key, *_addresses(rows, columns))


def exponential(key: Array, rows: int, columns: int) -> Array:
    """-ln of `uniform`: exponential draws of mean 1."""
    if columns % LANES == 0:
        return -jnp.log(uniform(key, rows, columns))
    # One long row fills the vector registers, where short ones would leave remainders.
    return _exponential_at(key, *(a.ravel() for a in _addresses(rows, columns))).reshape(
        rows, columns
    )


def uniform_at(key: Array, row: Array, column: Array) -> Array:
    """The entries of `uniform` at some unsigned 32-bit addresses."""
    return _as_uniform(threefry(key, row, column)[0])


def complex_normal(key: Array, rows: int, columns: int) -> Array:
    """[2, rows, columns] real and imaginary parts, of unit power together (Box and Muller)."""
    row, column = (address.ravel() for address in _addresses(rows, columns))
    radius, turns = _exponential_at(key, row, column), _other_uniform_at(key, row, column)
    return jnp.stack(_polar(radius, turns)).reshape(2, rows, columns)


def fine_uniform(key: Array, rows: int, columns: int) -> Array:
    """Uniform draws in (0, 1] that resolve probabilities down to 2^-65, for rare events."""
    high, low = threefry(key, *_addresses(rows, columns))
    return high.astype(float) * 2.0**-32 + (low.astype(float) + 0.5) * 2.0**-64


@kernel
def _exponential_at(key: Array, row: Array, column: Array) -> Array:
    return -jnp.log(uniform_at(key, row, column))


@kernel
def _other_uniform_at(key: Array, row: Array, column: Array) -> Array:
    return _as_uniform(threefry(key, row, column)[1])


@kernel
def _polar(power: Array, turns: Array) -> tuple[Array, Array]:
    cosine, sine = unit_circle(turns)
    return jnp.sqrt(power) * cosine, jnp.sqrt(power) * sine


def _as_uniform(word: Array) -> Array:
    return jnp.maximum((word >> 8).astype(jnp.int32).astype(float), 0.5) * 2.0**-24


def _addresses(rows: int, columns: int) -> list[Array]:
    return [lax.broadcasted_iota(jnp.uint32, (rows, columns), axis) for axis in (0, 1)]
