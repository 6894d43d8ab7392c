"""Models of what other cells send. The built-in ones need a layout, which gives the mean gains."""

from jax import Array, lax

from jaxran import checks
from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold
from jaxran.radio.site import Site


@kernel
def received_w(gains: Array, power_w: Array) -> Array:
    """[users, prbs] what users hear over [users, cells] gains, of cells' [cells, prbs] powers."""
    return fold(lax.add, _product, gains[:, :, None], power_w[None], axis=1)


def check_layout(scenario: Site, model: str) -> checks.Flag:
    """Refuse a scenario with no neighbours."""
    return checks.require(
        scenario.layout is not None, f"interference {model!r} needs a layout, such as uma"
    )


def _product(gain: Array, power_w: Array) -> Array:
    return gain * power_w
