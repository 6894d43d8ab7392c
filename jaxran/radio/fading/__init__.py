"""Models of fast fading."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.radio.model import Link

DEFAULT_CARRIER_GHZ = 3.5
_LIGHT_M_PER_NS = 0.299792458
_NODES = np.sin((np.arange(32) + 0.5) * math.pi / 64)  # of J0's integral, exact up to `_FAST`
_FAST = 100.0  # radians of Doppler phase a slot, past which J0 is under 0.08 and is taken as 0


def doppler_hz(speed_kmh: Any, carrier_ghz: Any, link: Link) -> Any:
    """[users] or [] the largest Doppler shift. A flow's own speed wins over the model's.

    A carrier of None is the layout's or the channel's.
    """
    if carrier_ghz is None:
        home = link.scenario.layout or link.scenario.channel
        carrier_ghz = getattr(home, "carrier_ghz", DEFAULT_CARRIER_GHZ)
    if link.speed_kmh is not None:
        speed_kmh = jnp.where(jnp.isnan(link.speed_kmh), speed_kmh, link.speed_kmh)
    return speed_kmh / 3.6 * carrier_ghz / _LIGHT_M_PER_NS


def one_slot_later(doppler_hz: Any) -> tuple[Array, Array]:
    """Jakes's correlation rho after 1 ms, and sqrt(1 - rho^2) with its digits kept when slow."""
    phase = jnp.asarray(2 * math.pi * doppler_hz / 1000, float)
    lost = 2 * jnp.mean(jnp.sin(phase[..., None] * _NODES.astype(phase.dtype) / 2) ** 2, axis=-1)
    lost = jnp.where(phase < _FAST, lost, 1)
    return 1 - lost, jnp.sqrt(lost * (2 - lost) + 1e-30)
