"""Interference through the beams that coupled cells really use. Arrays end in an axis of cells.

A beam's number is an index into `Beams.heard`, whose last entry stands for an unknown beam.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.network.arrays import Beams
from jaxran.ops.cells import widened
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import of_owner


class Steering(NamedTuple):
    """A lane's users in the downlink."""

    best: Array  # [rows] each one's beam
    heard: Array  # `Beams.heard`, with the axis of cells first

    @classmethod
    def of(cls, beams: Beams) -> "Steering":
        """From the users' placement."""
        return cls(beams.best, jnp.moveaxis(beams.heard, -1, 0))

    def used(self, owner: Array, otherwise: Any = None) -> Array:
        """[prbs] the beam of each PRB's owner."""
        otherwise = self.heard.shape[-1] - 1 if otherwise is None else otherwise
        return jnp.where(owner >= 0, of_owner(self.best[:, None], owner), otherwise)

    def heard_w(self, owner: Array, beam: Array, power_w: Array) -> Array:
        """[1, prbs] what each PRB's owner hears, when each cell sends these powers and beams."""
        return _heard_w(self.heard, *widened((owner, beam, power_w), len(self.heard)))[None]


@kernel
def _heard_w(heard: Array, owner: Array, beam: Array, power_w: Array) -> Array:
    lanes, rows, cells, beams = heard.shape
    first_row = rows * jnp.arange(lanes, dtype=jnp.int32)[:, None]
    start = ((first_row + jnp.maximum(owner, 0).T) * (cells * beams)).reshape(cells, -1, len(owner))
    beam, power_w = (x.T.reshape(start.shape) for x in (beam, power_w))

    def add(cell: Array, heard_w: Array) -> Array:
        at = start + cell * beams + beam[cell]
        gain = heard.ravel().at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return heard_w + gain * power_w[cell]

    heard_w = lax.fori_loop(0, cells, add, jnp.zeros_like(power_w), unroll=True)
    return jax.lax.collapse(heard_w, 0, 2).T
