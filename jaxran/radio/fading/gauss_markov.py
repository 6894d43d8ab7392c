"""Rayleigh fading that is correlated in time, and independent between users and PRBs.

    h(t + 1 ms) = rho h(t) + sqrt(1 - rho^2) w,  rho = J0(2 pi doppler x 1 ms)

w is complex normal of unit power, and doppler = speed x carrier / c.
"""

import jax.numpy as jnp
from jax import Array

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.fading import doppler_hz, one_slot_later
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, number


class GaussMarkov(Settings):
    """Rayleigh fading that is correlated in time, and independent between users and PRBs.

    From one slot to the next, a complex gain keeps the share J0(2 pi doppler x 1 ms) of itself, and
    the rest is drawn anew. Its state is [2, users, prbs].

    Example:
        Scenario(fading=GaussMarkov(speed_kmh=30))
    """

    speed_kmh: Real = number(3.0, 0, 500, doc="The users' speed")
    carrier_ghz: Real = number(
        None, 0.1, 100, doc="If unset, the layout's or the channel's, or else 3.5"
    )

    def init(self, key: Array, link: Link) -> Array:
        return draws.complex_normal(key, link.users, link.most_prbs)

    @cells_last
    def __call__(self, key: Array, h: Array, link: Link) -> tuple[Array, Array]:
        prbs = len(link.prb_center_mhz)
        kept, fresh = (weight[..., None, :] for weight in self.weights(link))
        now = kept * h[:, :, :prbs] + fresh * draws.complex_normal(key, link.users, prbs)
        h = jnp.concatenate([now, h[:, :, prbs:]], axis=2)
        return h, jnp.maximum(now[0] ** 2 + now[1] ** 2, 1e-20)

    def weights(self, link: Link) -> tuple[Array, Array]:
        """rho, and sqrt(1 - rho^2)."""
        return one_slot_later(doppler_hz(self.speed_kmh, self.carrier_ghz, link))
