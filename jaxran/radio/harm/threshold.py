"""Harm that is all or nothing."""

import jax.numpy as jnp
from jax import Array

from jaxran.radio.harm import punctured_share
from jaxran.settings import Real, Settings, number

_ROUNDING = 1e-5  # the two rates are float sums, taken in different orders


class Threshold(Settings):
    """The user loses nothing while x is at most `fatal_share`, and the whole TTI past it.

    Here x is the share of an eMBB user's rate in a TTI that punctures covered.

    Example:
        Scenario(harm=Threshold(fatal_share=0.2))
    """

    fatal_share: Real = number(0.1, 0, 1, doc="The largest punctured share that a TTI survives")

    def __call__(self, sent_mbps: Array, spared_mbps: Array) -> Array:
        survives = punctured_share(sent_mbps, spared_mbps) <= self.fatal_share + _ROUNDING
        return jnp.where(survives, sent_mbps, 0)
