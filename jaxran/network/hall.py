"""Factories and offices: a grid of stations in a hall. TR 38.901, clause 7.8.4 and table 7.2-2."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.network.layout import MAX_CELLS, Layout, Stations, array_field, check_cells
from jaxran.network.propagation import PROPAGATION, Propagation
from jaxran.settings import Real, number, size


def _length(default: float) -> Any:
    return number(default, 3, 5000, doc="Length of the hall, along x")


def _width(default: float) -> Any:
    return number(default, 3, 5000, doc="Width of the hall, along y")


class Hall(Layout):
    """A rectangular floor, with a grid of stations."""

    length_m: Any = _length(120.0)
    width_m: Any = _width(60.0)
    columns: int = size(6, 1, MAX_CELLS, doc="Stations along the hall's length")
    rows: int = size(3, 1, MAX_CELLS, doc="Stations across the hall's width")

    model: ClassVar[str]

    @property
    def cells(self) -> int:
        return self.columns * self.rows

    @property
    def propagation(self) -> Propagation:
        return PROPAGATION[self.model]

    def check(self) -> checks.Flag:
        check_cells("columns x rows", self.cells)
        least_m = 2 * max(self.propagation.nearest_m, 1)  # any closer, and users would have no room
        advice = f"must be at least {least_m:g} m, the least spacing of stations"
        valid = super().check()
        valid &= checks.require(self.width_m >= least_m * self.rows, f"width_m / rows {advice}")
        long_enough = self.length_m >= least_m * self.columns
        return valid & checks.require(long_enough, f"length_m / columns {advice}")

    def stations(self) -> Stations:
        """Each station is in the middle of its own rectangle of the floor."""
        cell = jnp.arange(self.cells)
        east_m = (cell % self.columns + 0.5) * self.length_m / self.columns
        north_m = (cell // self.columns + 0.5) * self.width_m / self.rows
        return Stations(
            position_m=jnp.stack([east_m, north_m], axis=-1),
            height_m=jnp.full(self.cells, self.propagation.mast_m),
            bearing_deg=jnp.full(self.cells, jnp.nan),
            site=cell,
        )

    def floor(self) -> Array:
        return jnp.array([[0, 0], [self.length_m, self.width_m]], float)

    def place(self, uniform: Array) -> tuple[Array, Any]:
        _, along, across = uniform
        return jnp.stack([along * self.length_m, across * self.width_m]), True


class FactorySL(Hall):
    """InF-SL: sparse clutter, and stations 1.5 m high.

    In every factory, stations are isotropic unless they have an array, and stand on a grid. Users
    are 1.5 m high and at least 1 m from a station.

    Example:
        Scenario(layout=FactorySL(columns=3, rows=2))
    """

    model: ClassVar = "inf_sl"


class FactoryDL(Hall):
    """InF-DL: dense clutter, and stations 1.5 m high.

    Example:
        Scenario(layout=FactoryDL(columns=3, rows=2))
    """

    length_m: Any = _length(300.0)
    width_m: Any = _width(150.0)

    model: ClassVar = "inf_dl"


class FactorySH(Hall):
    """InF-SH: sparse clutter 2 m high, and stations at 8 m.

    Example:
        Scenario(layout=FactorySH(length_m=100, width_m=50, columns=2, rows=1))
    """

    length_m: Any = _length(300.0)
    width_m: Any = _width(150.0)

    model: ClassVar = "inf_sh"


class FactoryDH(Hall):
    """InF-DH: dense clutter 6 m high, and stations at 8 m.

    Example:
        Scenario(layout=FactoryDH(length_m=80, width_m=40, columns=4, rows=2))
    """

    model: ClassVar = "inf_dh"


class IndoorHotspot(Hall):
    """InH: an open office, with twelve stations on its ceiling at 3 m.

    Example:
        Scenario(layout=IndoorHotspot(array="1x2x2"), antennas=4)
    """

    carrier_ghz: Real = number(4.0, 0.5, 100, doc="Carrier frequency")
    array: str | None = array_field("4x4x2")
    width_m: Any = _width(50.0)
    rows: int = size(2, 1, MAX_CELLS, doc="Stations across the hall's width")

    model: ClassVar = "inh"
