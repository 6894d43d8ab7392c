"""Independent Rayleigh fading."""

from typing import Any

from jax import Array

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.model import Link
from jaxran.settings import Settings


class Rayleigh(Settings):
    """Exponential power gains of mean 1, independent by user, PRB and slot.

    Example:
        Scenario(phy=Nr(), fading=Rayleigh())
    """

    @cells_last
    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        return state, draws.exponential(key, link.users, len(link.prb_center_mhz))
