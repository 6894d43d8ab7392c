"""Up to four layers, with no matrix: each one's SINR from that of a single layer.

With v layers, each has x = share s / v before the others disturb it. Here s is the SINR of one
layer on the user's best beam, summed over its antennas, and the share allows for weaker beams. An
MMSE receiver then leaves it the SINR y that solves (Tse and Hanly, 1999)

    y = x (1 - (1 - kept) y / (1 + y)).

At a high SINR it keeps about what zero forcing does, and the direct ray keeps two polarisations
wholly apart. The constants are fitted to full channel matrices, by eval/compare_layers.py. Arrays
end in an axis of cells.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops.cells import shared
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import best_row, of_owner, row_of, total

MAX_LAYERS = 4
_KEPT = {2: (1, 0.44), 4: (1, 0.61, 0.42, 0.165)}  # by antennas, and then by rank
_EXPONENT = (1, 1, 1, 0.65)  # of the share, by rank


class Layers(NamedTuple):
    """How users fare under a rank. The fields broadcast against their SINRs."""

    rank: Array
    scale: Array  # from s to x
    kept: Array

    def each(self, sinr: Array) -> Array:
        """A layer's SINR, from that of a single layer."""
        x = jnp.minimum(self.scale * sinr, 1e12)
        half = (self.kept * x - 1) / 2
        root = jnp.sqrt(half * half + x) + jnp.abs(half)
        return jnp.where(half > 0, root, x / root)

    def single(self, sinr: Array) -> Array:
        """The reverse of `each`."""
        return sinr * (1 + sinr) / (1 + self.kept * sinr) / jnp.maximum(self.scale, 1e-12)

    def at(self, rank: Array) -> "Layers":
        """[users, 1] under each user's own [users, 1] rank, from what `by_rank` gave."""
        return Layers(*(row_of(values, rank - 1) for values in self))

    def of(self, owner: Array) -> "Layers":
        """[prbs] those of each PRB's owner, from what `at` gave."""
        return Layers(*(of_owner(values, owner) for values in self))


def by_rank(shares: Array, direct: Array, antennas: int, most: int) -> Layers:
    """[ranks, users, 1] from the `shares` and the `direct` of the users' `Beams`."""
    rank, kept_share, exponent = (
        shared(np.reshape(by_rank[:most], (-1, 1, 1)), shares.dtype)
        for by_rank in (range(1, most + 1), _KEPT[antennas], _EXPONENT)
    )
    scale = jnp.swapaxes(shares[:, :most], 0, 1)[:, :, None] ** exponent / rank
    kept_share += (rank == 2) * (1 - kept_share) * direct[:, None]
    return Layers(*jnp.broadcast_arrays(rank, scale, kept_share))


def best_rank(ranks: Layers, sinr: Array, usable: Array, gap: float, top: float) -> Array:
    """[users, 1] the rank with the highest rate at [users, prbs] SINRs of a single layer.

    A layer carries log(1 + SINR / gap), up to an argument of 1 + `top`.
    """
    rates = total(usable, _nats(ranks, sinr, gap, top), 2)
    return 1 + best_row(rates)[:, None]


@kernel
def _nats(ranks: Layers, sinr: Array, gap: float, top: float) -> Array:
    return ranks.rank * jnp.log(1 + jnp.minimum(ranks.each(sinr) / gap, top))
