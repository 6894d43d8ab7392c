"""Periodic packets with jitter, as in factory control.

A user's k-th packet arrives at (k + phase) / load, plus a delay that is uniform up to the jitter.
With m packets a mini-slot on average, a jitter of j periods and T triangular on [-1, 1], the
count in a mini-slot has the variance

    m - m^2 + sum over k != 0 of E (m - |k + j T|)+,

which is m (1 - m) as long as m + j <= 1.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.ops import draws
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.radio.traffic.poisson import leaders
from jaxran.settings import Real, Settings, number


class Clock(NamedTuple):
    """Where each user is in its cycle."""

    key: Array  # addresses each packet's delay
    cycle: Array  # [users] periods completed
    phase: Array  # [users] share of this period gone
    sent: Array  # [users] 1 if this period's packet has arrived


class Periodic(Settings):
    """One packet a period from each user. The period is 1 / the user's load."""

    jitter_ms: Real = number(
        0.1, 0, 1e4, doc="A packet's longest delay; one period at most is used"
    )
    together_share: Real = number(0.0, 0, 1, doc="The share of users whose cycles start together")

    def init(self, key: Array, link: Link) -> Clock:
        phase_key, delay_key = draws.slot_keys(key, jnp.int32(0), 2)
        phase = draws.uniform(phase_key, 1, link.users)[0, leaders(link.users, self.together_share)]
        cycle = jnp.zeros(link.users, jnp.uint32)
        return Clock(delay_key, cycle, phase, self.has_arrived(delay_key, cycle, phase, link))

    def __call__(self, key: Array, clock: Clock, link: Link) -> tuple[Clock, Array]:
        elapsed_ms = jnp.arange(1, MINI_SLOTS + 1)[:, None] / MINI_SLOTS
        periods, phase = jnp.divmod(clock.phase + elapsed_ms * link.scenario.loads_per_ms(), 1)
        cycle = clock.cycle + periods.astype(jnp.uint32)
        periods = periods.astype(jnp.int32)
        # A change of load moves a packet's delay, but never brings back one that has arrived.
        so_far = jnp.maximum(periods + self.has_arrived(clock.key, cycle, phase, link), clock.sent)
        packets = jnp.diff(so_far, axis=0, prepend=clock.sent[None])
        return Clock(clock.key, cycle[-1], phase[-1], so_far[-1] - periods[-1]), packets

    def has_arrived(self, key: Array, cycle: Array, phase: Array, link: Link) -> Array:
        """[users] 1 where the packet of that cycle has arrived by that phase."""
        jitter = jnp.minimum(self.jitter_ms * link.scenario.loads_per_ms(), 1)
        delay = jitter * draws.uniform_at(key, cycle, jnp.arange(link.users, dtype=jnp.uint32))
        return (phase >= delay).astype(jnp.int32)
