"""Harm that forgives small punctures."""

import jax.numpy as jnp
from jax import Array

from jaxran.radio.harm import punctured_share
from jaxran.settings import Real, Settings, number


class Convex(Settings):
    """The user loses the share (x / fatal_share)^exponent, and all of it past `fatal_share`.

    Here x is the share of an eMBB user's rate in a TTI that punctures covered.

    Example:
        Scenario(harm=Convex(exponent=3))
    """

    exponent: Real = number(2.0, 1, 100, doc="Higher values forgive small punctures more")
    fatal_share: Real = number(1.0, 1e-3, 1, doc="The punctured share at which nothing is left")

    def __call__(self, sent_mbps: Array, spared_mbps: Array) -> Array:
        share = jnp.minimum(punctured_share(sent_mbps, spared_mbps) / self.fatal_share, 1)
        return sent_mbps * (1 - share**self.exponent)
