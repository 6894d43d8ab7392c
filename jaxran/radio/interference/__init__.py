"""Models of what other cells send. The built-in ones need a layout, which gives the mean gains."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.radio.model import Link

if TYPE_CHECKING:
    from jaxran.scenario import Scenario


def received_w(link: Link, power_w: Array) -> Array:
    """[users, prbs] what users hear when the cells send `power_w`, [cells, prbs]."""
    return jnp.matmul(link.channel.neighbours, power_w, precision="highest")


def check_layout(scenario: "Scenario", model: str) -> checks.Flag:
    """Refuse a scenario with no neighbours."""
    return checks.require(
        scenario.layout is not None, f"interference {model!r} needs a layout, such as uma"
    )
