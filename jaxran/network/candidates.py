"""Users at random places in a layout, with their coupling gains from every cell.

Each step is a kernel of its own, because XLA's CPU backend would repeat it inside the next.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.network.arrays import port_gain_db
from jaxran.network.drop import Candidates
from jaxran.network.propagation import LINK_DRAWS, USER_DRAWS, Indoor, Surroundings, sector_gain_db
from jaxran.ops import draws
from jaxran.ops.compiler import kernel
from jaxran.radio.channel.urban import USER_HEIGHT_M

_PLACES = 3  # tried for one user, so that those who need more room, indoors, are not thinned out


class Stations(NamedTuple):
    """Each cell's antenna."""

    position_m: Array  # [cells, 2] east and north
    height_m: Array  # [cells]
    bearing_deg: Array  # [cells] clockwise from north; NaN for an isotropic antenna
    site: Array  # [cells] from 0; the cells of one mast share line of sight and shadowing


class Antennas(NamedTuple):
    """A layout's sectors. Each mast has `per_mast` cells in a row."""

    per_mast: int
    tilt_deg: Any  # [] or [cells]
    isotropic: Any = None  # [cells] which are no sectors, if any


class Listed(NamedTuple):
    """Users at given places."""

    position_m: Array  # [users, 2]
    height_m: Any = None  # [users] in place of the model's
    gain_db: Any = None  # [users, cells] measured, in place of the model's; 0 where it is not


class Area(Protocol):
    """What is needed of a `Layout`, which says what each of these means."""

    @property
    def carrier_ghz(self) -> Any: ...
    @property
    def cells(self) -> int: ...
    @property
    def propagation(self) -> Any: ...
    @property
    def antennas(self) -> Antennas | None: ...
    def power_offsets_db(self) -> Any: ...
    def steered(self) -> Any: ...
    def stations(self) -> Stations: ...
    def place(self, uniform: Array) -> tuple[Array, Any]: ...
    def shortest(self, east_m: Array, north_m: Array) -> tuple[Array, Array]: ...


def draw_candidates(
    layout: Area, key: Array, serials: Array, listed: Listed | None = None
) -> Candidates:
    """Users at random or listed places. Each depends only on the key and its serial number."""
    user_key, place_key, link_key = jax.random.split(key, 3)
    stations, antennas = layout.stations(), layout.antennas
    per_mast = antennas.per_mast if antennas else 1
    masts = jax.tree.map(lambda values: values[::per_mast, None], stations)
    link_rows = LINK_DRAWS * masts.site.T + jnp.arange(LINK_DRAWS)[:, None]

    user = _surroundings(layout, _uniform(user_key, jnp.arange(USER_DRAWS), serials))
    if listed is None:
        places = _uniform(place_key, jnp.arange(_PLACES * 3).reshape(_PLACES, 3), serials)
        point_m, allowed = _first_allowed(layout, places, masts, user)
        paths = _paths(layout, point_m, masts, user)
    else:
        point_m, allowed = listed.position_m.T, jnp.ones(len(serials), bool)
        if listed.height_m is not None:
            lowest_m = 0 if isinstance(layout.propagation, Indoor) else USER_HEIGHT_M
            user = user._replace(height_m=jnp.maximum(listed.height_m, lowest_m))
        paths = _paths(layout, point_m, masts, user)
        paths = paths._replace(distance_m=jnp.maximum(paths.distance_m, 1))  # where the models end
    loss_db, seen = _loss_db(layout, _uniform(link_key, link_rows, serials), paths, masts, user)
    gain_db, in_sight, direction_deg = -loss_db, jnp.repeat(seen, per_mast, axis=0).T, None
    if (arrays := layout.steered()) is not None:
        by_cell = _Paths(*(jnp.repeat(values, per_mast, axis=0).T for values in paths))
        off_deg = by_cell.bearing_deg - jnp.nan_to_num(stations.bearing_deg)
        direction_deg = jnp.stack([off_deg, jnp.degrees(by_cell.below_rad)], axis=-1)
        gain_db = gain_db.repeat(per_mast, 0) + port_gain_db(arrays, direction_deg, in_sight).T
    elif antennas:
        bearing_deg = stations.bearing_deg.reshape(-1, per_mast, 1)
        tilt_deg = antennas.tilt_deg
        tilt_deg = tilt_deg.reshape(bearing_deg.shape) if jnp.ndim(tilt_deg) else tilt_deg
        if antennas.isotropic is None:
            antenna_db = _antenna_db(paths, bearing_deg, tilt_deg)
        else:
            isotropic = antennas.isotropic.reshape(bearing_deg.shape)
            antenna_db = _antenna_db(paths, jnp.where(isotropic, 0, bearing_deg), tilt_deg)
            antenna_db = jnp.where(isotropic, 0, antenna_db)
        gain_db = gain_db[:, None] + antenna_db
    gain_db = gain_db.reshape(layout.cells, -1).T
    if listed is not None and listed.gain_db is not None:
        gain_db = jnp.where(listed.gain_db < 0, listed.gain_db, gain_db)
    if (offsets_db := layout.power_offsets_db()) is not None:
        gain_db += offsets_db
    return Candidates(gain_db, point_m.T, user.indoors, allowed, in_sight, direction_deg)


@kernel
def _uniform(key: Array, rows: Array, serials: Array) -> Array:
    return draws.uniform_at(key, rows.astype(jnp.uint32)[..., None], serials)


@kernel
def _surroundings(layout: Area, uniform: Array) -> Surroundings:
    indoor_share = getattr(layout, "indoor_share", 1.0)
    return layout.propagation.surroundings(uniform, layout.carrier_ghz, indoor_share)


@kernel
def _first_allowed(
    layout: Area, uniform: Array, masts: Stations, user: Surroundings
) -> tuple[Array, Array]:
    """Each user's first place in the area and clear of the masts, and whether there is one."""

    def judge(uniform: Array) -> tuple[Array, Array]:
        point_m, kept = layout.place(uniform)
        east_m, north_m = _offsets_m(point_m, masts)
        clear_m = jnp.sqrt((east_m**2 + north_m**2).min(axis=0)) - user.depth_m
        return point_m, kept & (clear_m >= layout.propagation.nearest_m)

    points_m, allowed = jax.vmap(judge)(uniform)
    first = jnp.argmax(allowed, axis=0)[None, None]
    return jnp.take_along_axis(points_m, first, axis=0)[0], allowed.any(axis=0)


def _offsets_m(point_m: Array, masts: Stations) -> tuple[Array, Array]:
    east_m, north_m = point_m
    return east_m - masts.position_m[..., 0], north_m - masts.position_m[..., 1]


class _Paths(NamedTuple):
    distance_m: Array  # [masts, users] along the ground
    bearing_deg: Array  # [masts, users] from the mast
    below_rad: Array  # [masts, users] the angle below the horizon, from the mast


@kernel
def _paths(layout: Area, point_m: Array, masts: Stations, user: Surroundings) -> _Paths:
    east_m, north_m = layout.shortest(*_offsets_m(point_m, masts))
    distance_m = jnp.sqrt(east_m**2 + north_m**2)
    below_rad = jnp.arctan2(masts.height_m - user.height_m, distance_m)
    return _Paths(distance_m, jnp.degrees(jnp.arctan2(east_m, north_m)), below_rad)


@kernel
def _loss_db(
    layout: Area, uniform: Array, paths: _Paths, masts: Stations, user: Surroundings
) -> tuple[Array, Array]:
    model = layout.propagation
    return model.loss_db(uniform, layout.carrier_ghz, paths.distance_m, masts.height_m, user)


@kernel
def _antenna_db(paths: _Paths, bearing_deg: Array, tilt_deg: Any) -> Array:
    off_axis_deg = paths.bearing_deg[:, None] - bearing_deg
    return sector_gain_db(off_axis_deg, paths.below_rad[:, None], tilt_deg)
