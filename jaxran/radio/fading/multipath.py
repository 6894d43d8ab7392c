"""Fading that is correlated in time and frequency: a sum of rays (after Clarke, and Hoeher).

    h(t, f) = sum over N rays of exp(2 pi i (phase + doppler cos(angle) t - delay f)) / sqrt(N)

Phases and angles are uniform, and delays are exponential. So the power |h|^2 has mean 1 and
variance 1 - 1 / N, and over users its correlation coefficient is exactly

    J0(2 pi doppler dt)^2 / (1 + (2 pi delay_spread df)^2),  doppler = speed x carrier / c.

The rays know nothing of the grid. A PRB reads h at its centre, at the start of the slot.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops import draws
from jaxran.ops.circle import unit_circle
from jaxran.radio.fading import doppler_hz
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, number

RAYS = 32


class Rays(NamedTuple):
    """Each user's rays. Every field is [rays, users]."""

    turns: Array  # the phase now
    approach: Array  # the cosine of the angle between the ray and the user's motion
    delay: Array  # in delay spreads


class Multipath(Settings):
    """Fading of moving users in a channel with an exponential delay profile.

    It sums 32 rays a user, so its power has a variance of 31/32 against Rayleigh's 1. The rays
    belong to the user, so every numerology and every config samples one physical channel.
    `jaxran/radio/fading/multipath.py` gives the correlation in time and frequency.

    Example:
        Scenario(fading=Multipath(speed_kmh=30, delay_spread_ns=100))
    """

    speed_kmh: Real = number(3.0, 0, 500, doc="The users' speed")
    delay_spread_ns: Real = number(300.0, 0, 1e4, doc="RMS delay spread")
    carrier_ghz: Real = number(
        None, 0.1, 100, doc="If unset, the layout's or the channel's, or else 3.5"
    )

    def init(self, key: Array, link: Link) -> Rays:
        phase, angle, delay = draws.uniform(key, 3 * RAYS, link.users).reshape(3, RAYS, link.users)
        return Rays(phase, jnp.cos(math.pi * angle), -jnp.log(delay))

    def __call__(self, key: Array, rays: Rays, link: Link) -> tuple[Rays, Array]:
        def add_ray(h: tuple[Array, Array], ray: Rays) -> tuple[tuple[Array, Array], None]:
            delay_us = ray.delay[:, None] * (self.delay_spread_ns / 1000)
            cosine, sine = unit_circle(ray.turns[:, None] - delay_us * link.prb_center_mhz)
            return (h[0] + cosine, h[1] + sine), None

        # A loop, since XLA does not vectorise the same sum over an axis on the CPU.
        zeros = jnp.zeros((link.users, len(link.prb_center_mhz)))
        (real, imaginary), _ = lax.scan(add_ray, (zeros, zeros), rays)
        power = (real**2 + imaginary**2) / RAYS
        turns_per_slot = doppler_hz(self.speed_kmh, self.carrier_ghz, link) / 1000
        turns = (rays.turns + turns_per_slot * rays.approach) % 1
        return rays._replace(turns=turns), jnp.maximum(power, 1e-12)
