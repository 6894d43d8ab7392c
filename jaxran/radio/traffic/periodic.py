"""Periodic packets with jitter, as in factory control.

A user's k-th packet arrives at (k + phase) / load, plus a delay that is uniform up to the jitter.
With m packets a tick on average, a jitter of j periods and T triangular on [-1, 1], the
count in a tick has the variance

    m - m^2 + sum over k != 0 of E (m - |k + j T|)+,

which is m (1 - m) as long as m + j <= 1.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import draws
from jaxran.ops.cells import cells_last, shared
from jaxran.radio.model import Link
from jaxran.radio.traffic import Traffic, leaders
from jaxran.settings import Real, number

_INSIDE_MS = 1e-3  # keeps a packet whose offset lies on the edge of a tick clear of rounding


class Clock(NamedTuple):
    """Where each user is in its cycle."""

    key: Array  # addresses each packet's delay
    cycle: Array  # [users] periods completed
    phase: Array  # [users] share of this period gone
    sent: Array  # [users] 1 if this period's packet has arrived


class Periodic(Traffic):
    """One packet a period from each user. The period is 1 / the user's load.

    Each packet is late by a uniform time of up to `jitter_ms`. With m packets in a mini-slot on
    average, their variance is m (1 - m), as long as m and the jitter in periods add up to 1 at
    most.

    Example:
        Flow(users=10, packets_per_ms=0.25, traffic=Periodic(jitter_ms=0.2), mini_slots=True)
    """

    jitter_ms: Real = number(
        0.1, 0, 1e4, doc="A packet's longest delay; one period at most is used"
    )
    together_share: Real = number(0.0, 0, 1, doc="The share of users whose cycles start together")
    offset_ms: Real = number(
        None, 0, 1e5, doc="When every cycle starts, after the start of the frame; unset, at random"
    )

    def init(self, key: Array, link: Link) -> Clock:
        phase_key, delay_key = draws.slot_keys(key, jnp.int32(0), 2)
        phase = draws.uniform(phase_key, 1, link.users)[0, leaders(link, self.together_share)]
        if self.offset_ms is not None:
            start_ms = self.offset_ms + (link.lead_ms - _INSIDE_MS if link.lead_ms else _INSIDE_MS)
            phase = jnp.broadcast_to((link.slot - start_ms) * link.load_per_ms % 1, link.users)
        cycle = jnp.zeros(link.users, jnp.uint32)
        return Clock(delay_key, cycle, phase, self.has_arrived(delay_key, cycle, phase, link))

    @cells_last
    def __call__(self, key: Array, clock: Clock, link: Link) -> tuple[Clock, Array]:
        elapsed_ms = shared(np.arange(1, link.ticks + 1)[:, None] / link.ticks)
        phase = clock.phase + elapsed_ms * link.load_per_ms
        periods, phase = lax.floor(phase).astype(jnp.int32), phase - lax.floor(phase)
        cycle = clock.cycle + periods.astype(jnp.uint32)
        # A change of load moves a packet's delay, but never brings back one that has arrived.
        so_far = jnp.maximum(periods + self.has_arrived(clock.key, cycle, phase, link), clock.sent)
        packets = so_far - jnp.concatenate([clock.sent[None], so_far[:-1]])
        return Clock(clock.key, cycle[-1], phase[-1], so_far[-1] - periods[-1]), packets

    def has_arrived(self, key: Array, cycle: Array, phase: Array, link: Link) -> Array:
        """[users] 1 where the packet of that cycle has arrived by that phase."""
        user = lax.broadcasted_iota(jnp.uint32, (link.users, *key.shape), 0)
        return (phase >= self.delay(draws.uniform_at(key, cycle, user), link)).astype(jnp.int32)

    def delay(self, uniform: Array, link: Link) -> Any:
        """A packet's delay in periods, from a uniform draw."""
        return jnp.minimum(self.jitter_ms * link.load_per_ms, 1) * uniform
