"""Harm in proportion to the punctures."""

from jax import Array

from jaxran.ops.cells import cells_last
from jaxran.settings import Settings


class Linear(Settings):
    """An eMBB user loses just the share of its rate in a TTI that punctures covered.

    Example:
        Scenario(harm=Linear())
    """

    @cells_last
    def __call__(self, sent_mbps: Array, spared_mbps: Array) -> Array:
        return spared_mbps
