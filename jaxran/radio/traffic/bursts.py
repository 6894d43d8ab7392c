"""On-off bursts: Poisson packets, switched by a two-state Markov process.

A source is on for a share p of the time, and then sends at load / p. It is read once a tick.
With m packets a tick on average, the count has the variance m + m^2 (1 - p) / p. The second
term is also the covariance of two users who burst together, and it decays with the lag as
exp(-lag / (burst_ms (1 - p))).
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.model import Link
from jaxran.radio.traffic import Traffic, leaders
from jaxran.radio.traffic.poisson import Tails, inverted, upper_tails
from jaxran.settings import Real, number


class Bursts(Traffic):
    """Bursts and silences of exponential length. The mean load is the flow's.

    A burst has Poisson packets at the mean load over `on_share`. That may not pass 200 packets per
    ms, and `scenario.highest_load()` is the `urllc_packets_per_ms` that reaches it. With m packets
    in a mini-slot on average, their variance is m + m^2 (1 - on_share) / on_share.

    Example:
        Flow(users=4, packets_per_ms=0.5, traffic=Bursts(burst_ms=5, together_share=1))
    """

    on_share: Real = number(0.25, 1e-3, 1, doc="The share of time that a user is bursting")
    burst_ms: Real = number(2.0, 0.01, 1e4, doc="The mean length of a burst")
    together_share: Real = number(
        0.0, 0, 1, doc="The share of users, counted from the first, who burst at the same times"
    )

    @property
    def peak_to_mean(self) -> Any:
        """The load in a burst over the mean load."""
        return 1 / self.on_share

    def init(self, key: Array, link: Link) -> Array:
        return draws.uniform(key, 1, link.users)[0] < self.on_share

    @cells_last
    def tables(self, link: Link) -> Tails:
        return self._tails(link)

    @cells_last
    def __call__(self, key: Array, on: Array, link: Link) -> tuple[Array, Array]:
        switch_key, count_key = draws.slot_keys(key, jnp.int32(0), 2)
        forgotten = -jnp.expm1(-1 / (link.ticks * self.burst_ms * (1 - self.on_share)))
        history = []
        for draw in jnp.unstack(draws.fine_uniform(switch_key, link.ticks, link.users)):
            on = jnp.where(draw <= forgotten, draw <= forgotten * self.on_share, on)
            history.append(on)
        leader = leaders(link, self.together_share)[None]
        bursting = jnp.take_along_axis(jnp.stack(history), leader, 1, mode="promise_in_bounds")
        packets = inverted(count_key, link.tables or self._tails(link), link.users, link.ticks)
        return on, jnp.where(bursting, packets, 0)

    def _tails(self, link: Link) -> Tails:
        return upper_tails(link.load_per_ms * self.peak_to_mean / link.ticks, link.ticks)
