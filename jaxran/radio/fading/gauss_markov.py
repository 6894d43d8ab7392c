"""Rayleigh fading that is correlated in time, and independent between users and PRBs.

    h(t + 1 ms) = rho h(t) + sqrt(1 - rho^2) w,  rho = J0(2 pi doppler x 1 ms)

w is complex normal of unit power, and doppler = speed x carrier / c.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops import draws
from jaxran.radio.fading import doppler_hz
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, number

_NODES = np.sin((np.arange(32) + 0.5) * math.pi / 64)  # of J0's integral, exact up to `_FAST`
_FAST = 100.0  # radians of Doppler phase a slot, past which rho is under 0.08 and is taken as 0


class GaussMarkov(Settings):
    """A first-order Gauss-Markov process for each user and PRB. Its state is [2, users, prbs]."""

    speed_kmh: Real = number(3.0, 0, 500, doc="The users' speed")
    carrier_ghz: Real = number(None, 0.1, 100, doc="If unset, the channel's carrier, or else 3.5")

    def init(self, key: Array, link: Link) -> Array:
        return draws.complex_normal(key, link.users, link.most_prbs)

    def __call__(self, key: Array, h: Array, link: Link) -> tuple[Array, Array]:
        prbs = len(link.prb_center_mhz)
        kept, fresh = self.weights(link)
        now = kept * h[..., :prbs] + fresh * draws.complex_normal(key, link.users, prbs)
        h = jnp.concatenate([now, h[..., prbs:]], axis=-1)
        return h, jnp.maximum(now[0] ** 2 + now[1] ** 2, 1e-20)

    def weights(self, link: Link) -> tuple[Array, Array]:
        """rho, and sqrt(1 - rho^2) with its digits kept at low speeds."""
        phase = 2 * math.pi * doppler_hz(self.speed_kmh, self.carrier_ghz, link) / 1000
        phase = jnp.asarray(phase, float)
        lost = 2 * jnp.mean(jnp.sin(phase * _NODES.astype(phase.dtype) / 2) ** 2)
        lost = jnp.where(phase < _FAST, lost, 1)
        return 1 - lost, jnp.sqrt(lost * (2 - lost) + 1e-30)
