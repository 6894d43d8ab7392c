"""How a URLLC user's packets wait.

A queue is counted as `[ages, users]`, where row a has the packets that have waited a mini-slots or
more. Row 0 is so the whole queue, and first in, first out needs no running sum.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.settings import Settings


class Fifo(Settings):
    """Every packet is admitted, and a user's oldest go first. Subclass it for other rules."""

    def admit(self, waiting: Array, arrived: Array) -> tuple[Array, Array]:
        """The queue with [users] new packets, and [users] how many of them were refused."""
        return jnp.concatenate([waiting[:1] + arrived, waiting[1:]]), jnp.zeros_like(arrived)

    def settle(self, waiting: Array, count: Array) -> tuple[Array, Array]:
        """What stays and what leaves, each by age, when [users] packets are sent."""
        sent = jnp.minimum(waiting, count)
        return waiting - sent, sent


def at_least(waiting: Array, age: Any) -> Array:
    """[..., users] the packets that have waited `age` mini-slots or more. Any age is allowed."""
    counted = jnp.arange(waiting.shape[-2])[:, None] >= age
    return jnp.max(jnp.where(counted, waiting, 0), axis=-2)


def without_oldest(waiting: Array, count: Array) -> Array:
    """The queue less the [..., users] oldest packets."""
    return jnp.maximum(waiting - count[..., None, :], 0)


def aged(waiting: Array) -> Array:
    """The queue one mini-slot later. No packet may be in its last row."""
    return jnp.concatenate([waiting[..., :1, :], waiting[..., :-1, :]], axis=-2)
