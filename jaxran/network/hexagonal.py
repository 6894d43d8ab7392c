"""Urban sites on a hexagonal grid, with three sectors and wrap-around: TR 38.901, clause 7.8.1.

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
from jaxran.network.layout import Antennas, Layout, Stations
from jaxran.network.propagation import PROPAGATION, Factory, Urban
from jaxran.settings import choice, number

SECTORS = 3
_BEARINGS_DEG = (60.0, 300.0, 180.0)  # the standard's 30, 150 and 270, anticlockwise from east
_SIXTH_TURN = cmath.exp(1j * math.pi / 3)


class _Grid(NamedTuple):
    """Places as complex numbers, in units of the site spacing."""

    sites: np.ndarray  # [sites] from the centre outwards
    copies: np.ndarray  # [7] the centres of the network and of its copies
    relative: np.ndarray  # [cells, cells] the cell that is to cell 0 what the column is to the row


@functools.cache
def _grid(count: int) -> _Grid:
    rings = {7: 1, 19: 2}[count]
    steps = range(-rings, rings + 1)
    places = [a + b * _SIXTH_TURN for a in steps for b in steps if abs(a + b) <= rings]
    sites = np.array(sorted(places, key=lambda z: (round(abs(z), 6), cmath.phase(z) % math.tau)))
    copies = np.append(0, (rings + 1 + rings * _SIXTH_TURN) * _SIXTH_TURN ** np.arange(6))
    site, sector = np.repeat(sites, SECTORS), np.tile(np.arange(SECTORS), count)
    turned = (site - site[:, None]) * _SIXTH_TURN ** (-2.0 * sector[:, None])
    lands_on = abs(turned[..., None, None] - sites[:, None] - copies).min(axis=-1).argmin(axis=-1)
    return _Grid(sites, copies, SECTORS * lands_on + (sector - sector[:, None]) % SECTORS)


class _Sites(Layout):
    sites: int = choice(19, (7, 19), doc="Sites, each with three sectors")
    spacing_m: Any = number(500.0, 100, 2000, doc="Distance between neighbouring sites")
    indoor_share: Any = number(0.8, 0, 1, doc="Share of users inside buildings")
    tilt_deg: Any = number(12.0, -30, 60, doc="Electrical tilt of the antennas below the horizon")

    model: ClassVar[str]

    @property
    def cells(self) -> int:
        return SECTORS * self.sites

    @property
    def propagation(self) -> Urban | Factory:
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
        """The offset from the nearest of the mast's seven copies."""
        best_east, best_north = east_m, north_m
        for shift_east, shift_north in self._metres(_grid(self.sites).copies[1:]):
            east, north = east_m - shift_east, north_m - shift_north
            nearer = east**2 + north**2 < best_east**2 + best_north**2
            best_east = jnp.where(nearer, east, best_east)
            best_north = jnp.where(nearer, north, best_north)
        return best_east, best_north

    def check_coverage(self) -> None:
        """Every sector has the same share of the users."""

    def _every_cell(self, key: Array, users: int, tries: int | None = None) -> Drop:
        cell = jnp.repeat(jnp.arange(self.cells), users)
        gain_db, position_m, indoors, filled = self._move(self._anywhere(key, len(cell)), cell)
        return Drop(
            gain_db.reshape(self.cells, users, self.cells),
            position_m.reshape(self.cells, users, 2),
            indoors.reshape(self.cells, users),
            jnp.full(self.cells, filled),
        )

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
        offset_m = jnp.stack([cos * east_m - sin * north_m, sin * east_m + cos * north_m], axis=-1)
        return drop._replace(
            gain_db=jnp.take_along_axis(drop.gain_db, source, axis=1),
            position_m=jax.vmap(self._wrap)(station_m[cell] + offset_m),
        )

    def _wrap(self, position_m: Array) -> Array:
        """The copy of a point that lies in one of the sites' hexagons."""
        site_m = self._metres(_grid(self.sites).sites)
        east_m, north_m = self.shortest(*(position_m - site_m).T)
        nearest = jnp.argmin(east_m**2 + north_m**2)
        return site_m[nearest] + jnp.stack([east_m[nearest], north_m[nearest]])

    def _metres(self, places: np.ndarray) -> Array:
        return self.spacing_m * jnp.asarray(np.stack([places.real, places.imag], axis=-1))


class MacroSites(_Sites):
    """UMa: masts of 25 m, above the rooftops."""

    model: ClassVar = "uma"


class MicroSites(_Sites):
    """UMi street canyon: masts of 10 m, below the rooftops."""

    spacing_m: Any = number(200.0, 50, 2000, doc="Distance between neighbouring sites")

    model: ClassVar = "umi"
