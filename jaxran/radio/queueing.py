"""The rule by which a URLLC user's packets wait, for those who want another than the usual.

A rule sees a queue as `[ages, users]`. Row a counts the packets that have waited a mini-slots or
more, so row 0 is the queue's length.
"""

import jax.numpy as jnp
from jax import Array

from jaxran.settings import Settings


class Fifo(Settings):
    """Every packet is admitted, and a user's oldest go first. Subclass it for other rules.

    A queue `waiting` is [ages, users], and its row a counts the packets that have waited a
    mini-slots or more. `admit(waiting, arrived)` gives the queue with the new packets, and how many
    it refused. `settle(waiting, count)` gives what stays and what leaves when `count` packets are
    sent. Refused packets are lost to `buffer`, which `urllc_lost_by_cause` counts under `prbs`.

    Example:
        Scenario(queue=Fifo(), deadline_ms=1)
    """

    def admit(self, waiting: Array, arrived: Array) -> tuple[Array, Array]:
        """The queue with [users] new packets, and [users] how many of them were refused."""
        return jnp.concatenate([waiting[:1] + arrived, waiting[1:]]), jnp.zeros_like(arrived)

    def settle(self, waiting: Array, count: Array) -> tuple[Array, Array]:
        """What stays and what leaves, each by age, when [users] packets are sent."""
        sent = jnp.minimum(waiting, count)
        return waiting - sent, sent
