"""Interference from neighbours that are not simulated."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.interference import check_layout, received_w
from jaxran.radio.model import Link
from jaxran.radio.site import Site
from jaxran.settings import Real, Settings, number


class Loaded(Settings):
    """One cell of the layout, whose neighbours each use a PRB at random, at even power.

    Each simulated cell is one of the layout's, picked at random.

    Example:
        Scenario(layout=network.MacroSites(), interference=Loaded(load=0.5))
    """

    load: Real = number(1.0, 0, 1, doc="The chance that a neighbour uses a PRB in a slot")

    def check_in(self, scenario: Site) -> checks.Flag:
        return check_layout(scenario, "loaded")

    @cells_last
    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        draw = draws.uniform(key, link.cells, len(link.prb_center_mhz))
        return state, self.heard_w(draw < self.load, link)

    @cells_last
    def usual_w(self, link: Link) -> Array:
        """[users, prbs] what averaged reports hear: the mean, or in mini-slots a recent peak."""
        slots = link.scenario.phy.remembered_slots(link.up) if link.slice == "urllc" else 1
        share = 1 - (1 - self.load) ** slots
        return self.heard_w(share * jnp.ones((link.cells, len(link.prb_center_mhz), 1)), link)

    def heard_w(self, active: Array, link: Link) -> Array:
        """[users, prbs] the interference when the neighbours use the PRBs in [cells, prbs]."""
        even_w = link.scenario.power_w * link.band.portion
        return received_w(link.channel.neighbours, active * even_w)
