"""Blockage: something passes between a user and its station."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, number


class Blockage(Settings):
    """Each user's link to its own station drops at random times, for exponential durations.

    Users are blocked independently, and their links to other stations stay clear.

    Example:
        Scenario(blockage=Blockage(depth_db=15, rate_hz=0.1, duration_ms=300))
    """

    depth_db: Real = number(10.0, 0, 100, doc="How far the link drops, in both directions")
    rate_hz: Real = number(0.1, 0, 1000, doc="How often a clear link becomes blocked")
    duration_ms: Real = number(200.0, 1, 1e7, doc="How long a blockage lasts on average")

    @property
    def memory_ms(self) -> Any:
        """How long its values stay alike."""
        return self.duration_ms

    def init(self, key: Array, link: Link) -> Array:
        starts, ends = self._chances()
        return draws.fine_uniform(key, 1, link.users)[0] < starts / (starts + ends)

    @cells_last
    def __call__(self, key: Array, blocked: Array, link: Link) -> tuple[Array, Array]:
        starts, ends = self._chances()
        blocked ^= draws.fine_uniform(key, 1, link.users)[0] < jnp.where(blocked, ends, starts)
        return blocked, jnp.where(blocked, self.depth_db, 0)

    def _chances(self) -> tuple[Array, Array]:
        """That a blockage starts in a slot, and that one ends."""
        return -jnp.expm1(-self.rate_hz / 1000), -jnp.expm1(-1 / self.duration_ms)
