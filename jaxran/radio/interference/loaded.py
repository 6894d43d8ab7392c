"""Interference from neighbours that are not simulated."""

from typing import TYPE_CHECKING, Any

from jax import Array

from jaxran import checks
from jaxran.ops import draws
from jaxran.radio.grid import BLOCK_MHZ
from jaxran.radio.interference import check_layout, received_w
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, number

if TYPE_CHECKING:
    from jaxran.scenario import Scenario


class Loaded(Settings):
    """One cell of the layout, whose neighbours each use a PRB at random, at even power."""

    load: Real = number(1.0, 0, 1, doc="The chance that a neighbour uses a PRB in a slot")

    def check_in(self, scenario: "Scenario") -> checks.Flag:
        return check_layout(scenario, "loaded")

    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        draw = draws.uniform(key, link.scenario.layout.cells, len(link.prb_center_mhz))
        return state, self.heard_w(draw < self.load, link)

    def heard_w(self, active: Array, link: Link) -> Array:
        """[users, prbs] the interference when the neighbours use the PRBs in [cells, prbs]."""
        scenario = link.scenario
        even_w = scenario.power_w * link.band.prb_mhz / (scenario.blocks * BLOCK_MHZ)
        return received_w(link, active * even_w)
