"""Sums over independent samples: plain runs, or weighted episodes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_REAL_LOSS = 0.1  # packets, before the weight


class Sums(NamedTuple):
    """Sums of weighted packets over episodes or runs: y for those lost in each, and n for all."""

    lost: Array  # y
    packets: Array  # n
    lost_squared: Array
    product: Array
    packets_squared: Array
    hits: Array  # those in which a packet was lost, or may well have been
    largest: Array  # y, in any one

    @classmethod
    def of(cls, lost: Array, packets: Array, weight: Any = 1.0) -> "Sums":
        """Those of one episode or run."""
        y, n = weight * lost, jnp.broadcast_to(weight * packets, lost.shape)
        return cls(y, n, y * y, y * n, n * n, (lost >= _REAL_LOSS) * 1.0, y)

    @classmethod
    def zeros(cls, shape: Any) -> "Sums":
        """Those of none, on the host."""
        return cls(*(np.zeros(shape) for _ in cls._fields))  # type: ignore[arg-type]

    def plus(self, other: "Sums") -> "Sums":
        """The sums of both sets of samples."""
        larger = jnp.maximum if isinstance(self.largest, Array) else np.maximum
        both = Sums(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))
        return both._replace(largest=larger(self.largest, other.largest))


def added(first: Any, second: Any) -> Any:
    """Two like trees of `Sums` and of plain totals, together."""

    def add(mine: Any, theirs: Any) -> Any:
        return mine.plus(theirs) if isinstance(mine, Sums) else mine + theirs

    return jax.tree.map(add, first, second, is_leaf=lambda node: isinstance(node, Sums))


def summed(sample: Any, first: Array, samples: Array) -> Any:
    """`sample(number)` added up over so many numbers from `first`."""
    sample = jax.jit(sample)
    nothing = jax.tree.map(jnp.zeros_like, sample.eval_shape(first))
    return lax.fori_loop(0, samples, lambda i, total: added(total, sample(first + i)), nothing)


def lost_or_late(lost: Array, later: Array) -> Array:
    """[bins] the packets that a deadline at the end of each bin of latencies would lose.

    `later` is [bins] the packets that were delivered in that bin or a later one.
    """
    return lost + jnp.append(later[1:], 0)


def repeated(tree: Any, rows: int) -> Any:
    """[rows, ...] views of each leaf, on the host."""
    return jax.tree.map(lambda x: np.broadcast_to(x, (rows, *x.shape)), tree)
