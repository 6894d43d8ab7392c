"""What punctures cost an eMBB user: the three kinds of Anand, de Veciana and Shakkottai (2020).

A model is a callable `(sent_mbps, spared_mbps) -> received_mbps`. `sent_mbps` [users] is the rate
with no punctures, and `spared_mbps` [ttis, users] is the part of it that they did not touch. The
models call 1 - spared / sent, the punctured share of the user's TTI, x.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

Harm = Callable[[Array, Array], Array]


def punctured_share(sent_mbps: Array, spared_mbps: Array) -> Array:
    """[ttis, users] x, from 0 to 1."""
    return jnp.clip((sent_mbps - spared_mbps) / jnp.where(sent_mbps > 0, sent_mbps, 1), 0, 1)
