"""Interference from what every cell of the network really sends."""

from typing import TYPE_CHECKING, Any, ClassVar

from jax import Array

from jaxran import checks
from jaxran.radio.interference import check_layout, received_w
from jaxran.radio.model import Link
from jaxran.settings import Settings

if TYPE_CHECKING:
    from jaxran.scenario import Scenario


class Coupled(Settings):
    """Every cell is simulated, and its transmissions in each mini-slot interfere."""

    coupled: ClassVar = True

    def check_in(self, scenario: "Scenario") -> checks.Flag:
        return check_layout(scenario, "coupled")

    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        return state, received_w(link, link.power_w)
