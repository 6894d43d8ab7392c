"""Interference from what every cell of the network really sends."""

from typing import Any, ClassVar

from jax import Array

from jaxran import checks
from jaxran.radio.interference import check_layout, received_w
from jaxran.radio.model import Link
from jaxran.radio.site import Site
from jaxran.settings import Settings


class Coupled(Settings):
    """Every cell is simulated, and its transmissions in each mini-slot interfere.

    A cell cannot know what its neighbours will send. Its eMBB users measure the mean interference
    of the last slot, or under NR of the last `interference_ms`. Its URLLC users measure each
    neighbour's busiest mini-slot, which fades as fast. The true SINR then decides what is decoded,
    under either link.

    Example:
        Scenario(layout=network.MacroSites(sites=7), interference=Coupled())
    """

    coupled: ClassVar = True

    def check_in(self, scenario: Site) -> checks.Flag:
        return check_layout(scenario, "coupled")

    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        return state, received_w(link.channel.neighbours, link.power_w)
