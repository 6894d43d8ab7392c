"""Outdoor sites on a hexagonal grid, with three sectors and wrap-around: TR 38.901, clause 7.8.1.

With wrap-around every sector has the same surroundings. So a user of any sector, moved and turned
with the whole network, is a user of any other, and a drop need not wait for each to get its share.
"""

import cmath
import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.network.drop import Drop
from jaxran.network.layout import Antennas, Layout, Stations, array_field, jit_for_users
from jaxran.network.propagation import PROPAGATION, Propagation
from jaxran.settings import Real, choice, number

SECTORS = 3
_BEARINGS_DEG = (60.0, 300.0, 180.0)  # the standard's 30, 150 and 270, anticlockwise from east
_SIXTH_TURN = cmath.exp(1j * math.pi / 3)


class _Grid(NamedTuple):
    """Places as complex numbers, in units of the site spacing."""

    sites: np.ndarray  # [sites] from the centre outwards
    shift: np.ndarray  # [] from the network to one of the six copies around it
    relative: np.ndarray  # [cells, cells] the cell that is to cell 0 what the column is to the row


@functools.cache
def _grid(count: int) -> _Grid:
    rings = {7: 1, 19: 2}[count]
    steps = range(-rings, rings + 1)
    places = [a + b * _SIXTH_TURN for a in steps for b in steps if abs(a + b) <= rings]
    sites = np.array(sorted(places, key=lambda z: (round(abs(z), 6), cmath.phase(z) % math.tau)))
    shift = np.array(rings + 1 + rings * _SIXTH_TURN)
    copies = np.append(0, shift * _SIXTH_TURN ** np.arange(6))
    site, sector = np.repeat(sites, SECTORS), np.tile(np.arange(SECTORS), count)
    turned = (site - site[:, None]) * _SIXTH_TURN ** (-2.0 * sector[:, None])
    lands_on = abs(turned[..., None, None] - sites[:, None] - copies).min(axis=-1).argmin(axis=-1)
    return _Grid(sites, shift, SECTORS * lands_on + (sector - sector[:, None]) % SECTORS)


def _from_nearest(east: Array, north: Array, step: Array) -> tuple[Array, Array]:
    """Offsets from the nearest point of the hexagonal lattice that holds the origin and `step`.

    That lattice is two rectangular ones, and the second is shifted by half a rectangle.
    """
    step_east, step_north = step
    squared = step_east**2 + step_north**2
    along = (east * step_east + north * step_north) / squared
    across = (north * step_east - east * step_north) / squared / math.sqrt(3)
    along, across = along - jnp.round(along), across - jnp.round(across)
    second = jnp.abs(along) + 3 * jnp.abs(across) > 1
    along -= jnp.where(second, jnp.copysign(0.5, along), 0)
    across = math.sqrt(3) * (across - jnp.where(second, jnp.copysign(0.5, across), 0))
    return along * step_east - across * step_north, along * step_north + across * step_east


class _Sites(Layout):
    sites: int = choice(19, (7, 19), doc="Sites, each with three sectors")
    spacing_m: Real = number(500.0, 100, 2000, doc="Distance between neighbouring sites")
    indoor_share: Real = number(0.8, 0, 1, doc="Share of users inside buildings")
    tilt_deg: Real = number(12.0, -30, 60, doc="Electrical tilt of the antennas below the horizon")

    model: ClassVar[str]

    @property
    def cells(self) -> int:
        return SECTORS * self.sites

    @property
    def propagation(self) -> Propagation:
        return PROPAGATION[self.model]

    @property
    def antennas(self) -> Antennas:
        return Antennas(SECTORS, self.tilt_deg)

    def stations(self) -> Stations:
        site = np.arange(self.cells) // SECTORS
        return Stations(
            position_m=self._metres(_grid(self.sites).sites[site]),
            height_m=jnp.full(self.cells, self.propagation.mast_m),
            bearing_deg=jnp.array(_BEARINGS_DEG * self.sites),
            site=jnp.asarray(site),
        )

    def place(self, uniform: Array) -> tuple[Array, Any]:
        """Each site's hexagon is three rhombi, each between two sectors' bearings."""
        rhombus, first, second = uniform
        cell = jnp.minimum((rhombus * self.cells).astype(int), self.cells - 1)
        corners = self._metres(_SIXTH_TURN ** np.array([0.5, 2.5, 4.5]) / math.sqrt(3))
        site_m = self.stations().position_m[cell].T
        sides_m = corners[cell % SECTORS].T, corners[(cell + 1) % SECTORS].T
        return site_m + first * sides_m[0] + second * sides_m[1], True

    def shortest(self, east_m: Array, north_m: Array) -> tuple[Array, Array]:
        """The offset from the nearest copy of the mast."""
        return _from_nearest(east_m, north_m, self._metres(_grid(self.sites).shift))

    def check_coverage(self) -> None:
        """Every sector has the same share of the users."""

    @jit_for_users
    def _every_cell(self, key: Array, users: int) -> Drop:
        cell = jnp.repeat(jnp.arange(self.cells), users)
        drop = self._move(self._anywhere(key, len(cell)), cell)

        def by_cell(values: Array) -> Array:
            if not values.ndim:
                return jnp.full(self.cells, values)
            return values.reshape(self.cells, users, *values.shape[1:])

        return jax.tree.map(by_cell, drop)

    @jit_for_users
    def _one_cell(self, key: Array, users: int, cell: Array) -> Drop:
        return self._move(self._anywhere(key, users), jnp.full(users, cell))

    def _move(self, drop: Drop, cell: Array) -> Drop:
        """Move and turn each user's view of the network so that its strongest cell is `cell`."""
        grid, station_m = _grid(self.sites), self.stations().position_m
        strongest = jnp.argmax(drop.gain_db, axis=1)
        relative, absolute = jnp.array(grid.relative), jnp.array(grid.relative.argsort(axis=1))
        source = absolute[strongest[:, None], relative[cell]]

        east_m, north_m = self.shortest(*(drop.position_m - station_m[strongest]).T)
        turn = (cell - strongest) % SECTORS * (math.tau / SECTORS)
        cos, sin = jnp.cos(turn), jnp.sin(turn)
        east_m, north_m = cos * east_m - sin * north_m, sin * east_m + cos * north_m
        links = {name: getattr(drop, name) for name in ("gain_db", "in_sight", "direction_deg")}
        return drop._replace(
            **jax.tree.map(lambda values: values[jnp.arange(len(source))[:, None], source], links),
            position_m=self._wrap(station_m[cell] + jnp.stack([east_m, north_m], axis=-1)),
        )

    def _wrap(self, position_m: Array) -> Array:
        """The copies of some points that lie in the hexagons of the network's own sites."""
        east_m, north_m = position_m.T
        offset_m = jnp.stack(_from_nearest(east_m, north_m, self._metres(np.array(1))), axis=-1)
        site_m = jnp.stack(self.shortest(*(position_m - offset_m).T), axis=-1)
        return site_m + offset_m

    def _metres(self, places: np.ndarray) -> Array:
        return self.spacing_m * jnp.asarray(np.stack([places.real, places.imag], axis=-1))


class MacroSites(_Sites):
    """UMa: masts of 25 m, above the rooftops.

    Sites stand on a hexagonal grid that wraps around. Each has three sectors, which share line of
    sight and shadowing. A sector's antenna is a column of ten elements (17.6 dBi) unless it has an
    array. Users keep 35 m of open ground between them and any mast.

    Indoor users are on a random floor of a building of four to eight storeys. Half are behind
    low-loss walls and half behind high-loss ones, by the formulas from before Release 19.

    Example:
        Scenario(layout=MacroSites(sites=7, spacing_m=400))
    """

    model: ClassVar = "uma"


class MicroSites(_Sites):
    """UMi street canyon: masts of 10 m, below the rooftops.

    It is otherwise like `MacroSites`, but users keep only 10 m from any mast.

    Example:
        Scenario(layout=MicroSites(sites=7))
    """

    spacing_m: Real = number(200.0, 50, 2000, doc="Distance between neighbouring sites")

    model: ClassVar = "umi"


class DenseUrban(_Sites):
    """ITU-R M.2412's dense urban: UMa with close sites, and the outdoor users in cars.

    A fifth of the walls are high-loss, and users keep 10 m from any mast. A car loses 9 dB, with a
    deviation of 5.

    Example:
        Scenario(layout=DenseUrban(array="8x8x2/64"), antennas=4)
    """

    carrier_ghz: Real = number(4.0, 0.5, 100, doc="Carrier frequency")
    array: str | None = array_field("8x8x2/32")
    spacing_m: Real = number(200.0, 100, 2000, doc="Distance between neighbouring sites")

    model: ClassVar = "dense_urban"


class RuralSites(_Sites):
    """RMa as in ITU-R M.2412: masts of 35 m, and the outdoor users in cars.

    Indoor users are on the ground floor, behind low-loss walls. Cars are as in `DenseUrban`.

    Example:
        Scenario(layout=RuralSites(carrier_ghz=4))
    """

    carrier_ghz: Real = number(0.7, 0.5, 30, doc="Carrier frequency")
    array: str | None = array_field("8x4x2/8")
    spacing_m: Real = number(1732.0, 200, 6000, doc="Distance between neighbouring sites")
    indoor_share: Real = number(0.5, 0, 1, doc="Share of users inside buildings")
    tilt_deg: Real = number(10.0, -30, 60, doc="Electrical tilt of the antennas below the horizon")

    model: ClassVar = "rma"
