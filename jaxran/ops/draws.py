"""Random draws addressed by (row, column), so a narrow grid is a corner of a wide one.

That makes a key give the same cell on a tight grid and on a padded one. The generator is JAX's
own, Threefry-2x32 with 20 rounds (Salmon et al., 2011), written out because XLA then fuses it
with its consumers: on the CPU that is about six times faster than `jax.random`.

A key may have an axis of cells. The draws then end in that axis. A `Tape` may stand in for a key.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr

from jaxran.ops.circle import unit_circle
from jaxran.ops.compiler import kernel

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tape:
    """Standard normal values, of which each draw is a smooth function.

    A small change of the tape is then a small change of the draws, which no change of a key is.
    Like a key, a tape is either split or drawn from, once.
    """

    normals: Array  # [length], or [length, cells]
    # If it is being measured: told the length of the whole that each draw needs, and its columns
    gauge: Callable[..., None] | None = dataclasses.field(default=None, metadata={"static": True})
    parts: int = dataclasses.field(default=1, metadata={"static": True})  # that it is one of

    def __getitem__(self, index: int) -> Self:
        if index >= len(self.normals):
            raise IndexError(index)
        return dataclasses.replace(self, normals=self.normals[index])

    def split(self, count: int) -> Self:
        """[count] equal parts."""
        length, *cells = self.normals.shape
        normals = self.normals[: length - length % count].reshape(count, length // count, *cells)
        return dataclasses.replace(self, normals=normals, parts=self.parts * count)

    def read(self, *shape: int) -> Array:
        """Its first values."""
        if self.gauge is not None:
            self.gauge(math.prod(shape) * self.parts, shape[-1])
        return self.normals[: math.prod(shape)].reshape(*shape, *self.normals.shape[1:])


def threefry(key: Array, first: Array | np.ndarray, second: Array) -> tuple[Array, Array]:
    """Two random 32-bit words for each pair of counters."""
    words = jax.random.key_data(key)
    given = words[..., 0], words[..., 1], first, second
    shape = jnp.broadcast_shapes(*(jnp.shape(x) for x in given))
    return _rounds(*(jnp.broadcast_to(jnp.uint32(x), shape) for x in given))


def slot_keys(key: Array | Tape, slot: Array, count: int) -> Any:
    """`count` independent keys that depend on the cell's key and the slot alone."""
    return key.split(count) if isinstance(key, Tape) else keys_at(key, slot, range(count))


def keys_at(key: Array, slot: Array, places: Sequence[int]) -> Array:
    """Some of the keys of `slot_keys`."""
    number = np.array(places, np.uint32).reshape(-1, *[1] * key.ndim)
    words = threefry(key, number, slot.astype(jnp.uint32))
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


def uniform(key: Array | Tape, rows: int, columns: int) -> Array:
    """Uniform draws in (0, 1), on a grid of 2^-24."""
    if isinstance(key, Tape):
        return jnp.clip(ndtr(key.read(rows, columns)), 2.0**-25, 1 - 2.0**-24)
    return uniform_at(key, *_addresses(key, rows, columns))


def exponential(key: Array | Tape, rows: int, columns: int) -> Array:
    """-ln of `uniform`: exponential draws of mean 1."""
    if isinstance(key, Tape):
        return -jnp.log1p(-jnp.minimum(fine_uniform(key, rows, columns), 1 - 2.0**-24))
    return _exponential_of(_words(0, rows, columns)(key))


def uniform_at(key: Array, row: Array, column: Array) -> Array:
    """The entries of `uniform` at some unsigned 32-bit addresses."""
    return _as_uniform(threefry(key, row, column)[0])


def complex_normal(key: Array | Tape, rows: int, columns: int) -> Array:
    """[2, rows, columns] real and imaginary parts, of unit power together (Box and Muller)."""
    if isinstance(key, Tape):
        return key.read(2, rows, columns) / math.sqrt(2)
    power, turns = _words(0, rows, columns)(key), _words(1, rows, columns)(key)
    return jnp.stack(_polar(_exponential_of(power), turns))


def coarse_normal(key: Array | Tape, rows: int, columns: int) -> Array:
    """[4, rows, columns] draws of 8 bits each, whose first five moments are a standard normal's.

    They cost a quarter of true ones, and suit a process that adds up many of them.
    """
    if isinstance(key, Tape):
        return key.read(4, rows, columns)
    shifts = lax.broadcasted_iota(jnp.uint32, (4, rows, columns, *key.shape), 0) * np.uint32(8)
    level = ((_words(0, rows, columns)(key) >> shifts) & np.uint32(255)).astype(jnp.int32)
    x, (linear, ninth) = (level.astype(float) - 127.5) / 128, _normal_moments()
    return x * (linear + ninth * x**8)


def fine_uniform(key: Array | Tape, rows: int, columns: int) -> Array:
    """Uniform draws in (0, 1] that resolve probabilities down to 2^-65, for rare events."""
    if isinstance(key, Tape):
        return jnp.maximum(ndtr(key.read(rows, columns)), 2.0**-65)
    high, low = threefry(key, *_addresses(key, rows, columns))
    return high.astype(float) * 2.0**-32 + (low.astype(float) + 0.5) * 2.0**-64


@functools.cache
def _normal_moments() -> tuple[float, float]:
    """a and b for which a x + b x^9 has a variance of 1 and a kurtosis of 3, over 256 levels."""
    x, (low, high) = (np.arange(128) + 0.5) / 128, (0.0, 10.0)
    for _ in range(50):
        z = x + (ratio := (low + high) / 2) * x**9
        low, high = (ratio, high) if np.mean(z**4) < 3 * np.mean(z**2) ** 2 else (low, ratio)
    scale = float(np.mean(z**2) ** -0.5)
    return scale, scale * ratio


@jax.jit
def _rounds(low: Array, high: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Plain `lax` on equal shapes, since every slot traces this many times."""
    add, u32 = lax.add, np.uint32
    schedule = (low, high, lax.bitwise_xor(lax.bitwise_xor(low, high), _PARITY))
    first, second = add(first, low), add(second, high)
    for group in range(1, 6):
        first, second = _four_rounds(first, second, _ROTATIONS[1 - group % 2])
        first = add(first, schedule[group % 3])
        second = add(add(second, schedule[(group + 1) % 3]), u32(group))
    return first, second


@functools.partial(jax.jit, static_argnums=2)
def _four_rounds(first: Array, second: Array, shifts: tuple[int, ...]) -> tuple[Array, Array]:
    for shift in map(np.uint32, shifts):
        first = lax.add(first, second)
        left, right = lax.shift_left(second, shift), lax.shift_right_logical(second, 32 - shift)
        second = lax.bitwise_xor(lax.bitwise_or(left, right), first)
    return first, second


@functools.cache
def _words(which: int, rows: int, columns: int) -> Callable[[Array], Array]:
    def words(low: Array, high: Array) -> Array:
        given = jnp.broadcast_arrays(low, high, *_addresses(low, rows, columns))
        return _rounds(*given)[which]

    apart = kernel(words)
    return lambda key: apart(*_halves(key))


@kernel
def _halves(key: Array) -> tuple[Array, ...]:
    """A key's two words, each stored in a row, which a long loop reads faster."""
    return jnp.unstack(jax.random.key_data(key), axis=-1)


@kernel
def _exponential_of(word: Array) -> Array:
    return -jnp.log(_as_uniform(word))


@kernel
def _polar(power: Array, word: Array) -> tuple[Array, Array]:
    cosine, sine = unit_circle(_as_uniform(word))
    return jnp.sqrt(power) * cosine, jnp.sqrt(power) * sine


def _as_uniform(word: Array) -> Array:
    return jnp.maximum((word >> 8).astype(jnp.int32).astype(float), 0.5) * 2.0**-24


def _addresses(key: Array, rows: int, columns: int) -> list[Array]:
    shape = (rows, columns, *key.shape)
    return [lax.broadcasted_iota(jnp.uint32, shape, axis) for axis in (0, 1)]
