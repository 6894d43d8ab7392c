"""Antenna gain and losses between masts and users: 3GPP TR 38.901, clauses 7.3 and 7.4.

Users are on the last axis. An array with a value for each link is [masts, users].
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxran.network.arrays import SECTOR
from jaxran.radio.channel.urban import USER_HEIGHT_M, Law, UrbanMacro, UrbanMicro

USER_DRAWS, LINK_DRAWS = 7, 3  # uniform draws that a model may use
SECTOR_DBI = 18.0  # the peak of `sector_gain_db`, with no tilt
_INDOOR_SHADOWING_DB = 7.0
_FACTORY_IN_SIGHT = Law(31.84, 21.5, 19.0, shadowing_db=4.3)
_OFFICE = Law(32.4, 17.3, 20.0, shadowing_db=3.0), Law(17.3, 38.3, 24.9, shadowing_db=8.03)
_CEILING_M = 10.0


class Surroundings(NamedTuple):
    """What belongs to a user, and so holds for every mast."""

    indoors: Array  # [users]
    height_m: Any = USER_HEIGHT_M
    depth_m: Any = 0.0  # from the outer wall of the user's building
    building_loss_db: Any = 0.0  # or that of its car


class Urban(NamedTuple):
    """Streets and buildings of four to eight storeys."""

    channel: type[UrbanMacro] | type[UrbanMicro]
    spacing_m: float
    nearest_m: float  # the least ground distance from a mast, outside the user's building
    spread_deg: tuple[float, float]  # of departures out of sight, in azimuth and elevation
    power_dbm: float  # this and the next three are the calibration's
    bandwidth_mhz: float = 20.0
    carrier_ghz: float = 6.0
    noise_figure_db: float = 9.0
    high_loss_share: float = 0.5  # of the walls
    has_cars: bool = False  # for all who are not indoors
    k_factor_db: float = 9.0  # the mean in line of sight (table 7.5-6)

    @property
    def mast_m(self) -> float:
        """The standard height of an antenna."""
        return self.channel.mast_m

    def delay_spread_ns(self, carrier_ghz: Any, floor_m: tuple[Any, Any]) -> Any:
        """The median out of sight (table 7.5-6, Release 16)."""
        if self.channel is UrbanMacro:
            return 10 ** (9 - 6.28) * jnp.maximum(carrier_ghz, 6) ** -0.204
        return 10 ** (9 - 6.83) * (1 + jnp.maximum(carrier_ghz, 2)) ** -0.24

    def surroundings(self, uniform: Array, carrier_ghz: Any, indoor_share: Any) -> Surroundings:
        """Each user's floor, depth and wall (tables 7.4.3-1 and -2), from [USER_DRAWS, users]."""
        inside, storeys, floor, depth, other_depth, wall, spread = uniform
        indoors = inside < indoor_share
        floors_up = jnp.floor(floor * (4 + jnp.floor(5 * storeys)))
        depth_m = 25 * jnp.minimum(depth, other_depth)
        loss_db = _wall_db(wall >= 1 - self.high_loss_share, carrier_ghz, spread) + 0.5 * depth_m
        loss_db = jnp.where(indoors, loss_db, _car_db(spread) if self.has_cars else 0)
        height_m = USER_HEIGHT_M + 3 * floors_up * indoors
        return Surroundings(indoors, height_m, depth_m * indoors, loss_db)

    def loss_db(
        self, uniform: Array, carrier_ghz: Any, distance_m: Array, mast_m: Array, user: Surroundings
    ) -> tuple[Array, Array]:
        """Path loss, shadowing and walls, and whether each path is direct.

        The uniform draws are [LINK_DRAWS, masts, users].
        """
        sight, shadow, obstacle = uniform
        channel = self.channel(carrier_ghz=carrier_ghz)
        outdoor_m = jnp.maximum(distance_m - user.depth_m, 1)
        probability = channel.sight_probability(outdoor_m)
        environment_m: Any = 1.0
        if self.channel is UrbanMacro:
            probability *= 1 + _upper_floor_term(outdoor_m, user.height_m)
            environment_m = _environment_m(obstacle, distance_m, mast_m, user.height_m)
        seen = sight < probability
        shadowing_db = jnp.where(seen, channel.in_sight.shadowing_db, channel.hidden.shadowing_db)
        shadowing_db = jnp.where(user.indoors, _INDOOR_SHADOWING_DB, shadowing_db)
        path_db = channel.pathloss_db(distance_m, seen, mast_m, user.height_m, environment_m)
        return path_db + user.building_loss_db + shadowing_db * _normal(
            shadow
        ), seen & ~user.indoors


class Rural(NamedTuple):
    """RMa: buildings of 5 m on streets of 20 m. The fields are as for `Urban`."""

    mast_m: float = 35.0
    spacing_m: float = 1732.0
    nearest_m: float = 10.0
    spread_deg: tuple[float, float] = (9.0, 1.5)
    power_dbm: float = 46.0
    bandwidth_mhz: float = 10.0
    carrier_ghz: float = 0.7
    noise_figure_db: float = 7.0
    k_factor_db: float = 7.0

    def delay_spread_ns(self, carrier_ghz: Any, floor_m: tuple[Any, Any]) -> Any:
        """The median out of sight (table 7.5-6)."""
        return 10 ** (9 - 7.43) + 0 * carrier_ghz

    def surroundings(self, uniform: Array, carrier_ghz: Any, indoor_share: Any) -> Surroundings:
        """Users are on the ground floor behind a wall of low loss, or in cars."""
        inside, _, _, depth, other_depth, _, spread = uniform
        indoors, depth_m = inside < indoor_share, 10 * jnp.minimum(depth, other_depth)
        wall_db = _wall_db(False, carrier_ghz, spread) + 0.5 * depth_m
        loss_db = jnp.where(indoors, wall_db, _car_db(spread))
        return Surroundings(indoors, USER_HEIGHT_M, depth_m * indoors, loss_db)

    def pathloss_db(
        self, carrier_ghz: Any, distance_m: Array, mast_m: Any, seen: Any
    ) -> tuple[Array, Array]:
        """The path loss and the deviation of its shadowing (table 7.4.1-1)."""
        range_m, log = jnp.hypot(distance_m, mast_m - USER_HEIGHT_M), jnp.log10
        break_m = 2 * math.pi * mast_m * USER_HEIGHT_M * carrier_ghz / 0.3
        is_near = distance_m <= break_m
        near_m = jnp.where(is_near, range_m, break_m)
        seen_db = 20 * log(40 * math.pi * near_m * carrier_ghz / 3) + 0.478 * log(near_m) - 0.701
        seen_db += 0.0014 * near_m + 40 * log(range_m / near_m)
        hidden_db = (
            157.045 - (24.37 - 3.7 * (5 / mast_m) ** 2) * log(mast_m) + 20 * log(carrier_ghz)
        )
        hidden_db += (43.42 - 3.1 * log(mast_m)) * (log(range_m) - 3)
        loss_db = jnp.where(seen, seen_db, jnp.maximum(seen_db, hidden_db))
        return loss_db, jnp.where(seen, jnp.where(is_near, 4, 6), 8)

    def loss_db(
        self, uniform: Array, carrier_ghz: Any, distance_m: Array, mast_m: Array, user: Surroundings
    ) -> tuple[Array, Array]:
        """As `Urban.loss_db`."""
        sight, shadow, _ = uniform
        seen = sight < jnp.exp((10 + user.depth_m - distance_m) / 1000)
        path_db, shadowing_db = self.pathloss_db(carrier_ghz, distance_m, mast_m, seen)
        shadowing_db = jnp.where(user.indoors, 8, shadowing_db) * _normal(shadow)
        return path_db + user.building_loss_db + shadowing_db, seen & ~user.indoors


class Office(NamedTuple):
    """InH: an open office. The fields are as for `Urban`."""

    mast_m: float = 3.0
    spacing_m: float = 20.0
    nearest_m: float = 0.0
    spread_deg: tuple[float, float] = (42.0, 12.0)
    power_dbm: float = 21.0
    bandwidth_mhz: float = 10.0
    carrier_ghz: float = 4.0
    noise_figure_db: float = 7.0
    k_factor_db: float = 7.0

    def delay_spread_ns(self, carrier_ghz: Any, floor_m: tuple[Any, Any]) -> Any:
        """The median out of sight (table 7.5-6)."""
        return 10 ** (9 - 7.173) * (1 + jnp.maximum(carrier_ghz, 6)) ** -0.28

    def surroundings(self, uniform: Array, carrier_ghz: Any, indoor_share: Any) -> Surroundings:
        """As for a factory."""
        return Surroundings(indoors=jnp.ones(uniform.shape[1:], bool))

    def loss_db(
        self, uniform: Array, carrier_ghz: Any, distance_m: Array, mast_m: Array, user: Surroundings
    ) -> tuple[Array, Array]:
        """As `Urban.loss_db`."""
        sight, shadow, _ = uniform
        near, far = jnp.exp((5 - distance_m) / 70.8), 0.54 * jnp.exp((49 - distance_m) / 211.7)
        seen = sight < jnp.where(distance_m <= 49, near, far)
        range_m = jnp.maximum(jnp.hypot(distance_m, mast_m - user.height_m), 1)
        seen_db, hidden_db = (law.loss_db(range_m, carrier_ghz) for law in _OFFICE)
        shadowing_db = jnp.where(seen, _OFFICE[0].shadowing_db, _OFFICE[1].shadowing_db)
        shadowing_db *= _normal(shadow)
        return jnp.where(seen, seen_db, jnp.maximum(seen_db, hidden_db)) + shadowing_db, seen


class Clutter(NamedTuple):
    """The machines and shelves of a factory (table 7.8-7)."""

    share: float  # of the floor
    size_m: float
    height_m: float


class Factory(NamedTuple):
    """A hall, with its stations among the clutter or above it."""

    clutter: Clutter
    hidden: Law
    mast_m: float
    spacing_m: float
    least_hidden: Law = _FACTORY_IN_SIGHT  # another loss that the one out of sight never undercuts
    nearest_m: float = 1.0
    spread_deg: tuple[float, float] = (37.0, 16.0)
    power_dbm: float = 30.0  # this and the next three are the calibration's
    bandwidth_mhz: float = 100.0
    carrier_ghz: float = 3.5
    noise_figure_db: float = 9.0
    k_factor_db: float = 7.0  # the mean in line of sight (table 7.5-6)

    def delay_spread_ns(self, carrier_ghz: Any, floor_m: tuple[Any, Any]) -> Any:
        """The median out of sight (table 7.5-6), from the hall's volume over its surface."""
        depth_m = 0.5 / (1 / floor_m[0] + 1 / floor_m[1] + 1 / _CEILING_M)
        return 10 ** (9 - 9.44) * (30 * depth_m + 32)

    @property
    def above_clutter(self) -> bool:
        """Whether this is a model of high stations, SH or DH."""
        return self.mast_m > self.clutter.height_m

    def surroundings(self, uniform: Array, carrier_ghz: Any, indoor_share: Any) -> Surroundings:
        """Every user is on the hall's floor, with no wall between it and a station."""
        return Surroundings(indoors=jnp.ones(uniform.shape[1:], bool))

    def loss_db(
        self, uniform: Array, carrier_ghz: Any, distance_m: Array, mast_m: Array, user: Surroundings
    ) -> tuple[Array, Array]:
        """As `Urban.loss_db`."""
        sight, shadow, _ = uniform
        drop_m = mast_m - user.height_m
        decay_m: Any = -self.clutter.size_m / math.log(1 - self.clutter.share)
        if self.above_clutter:
            below_m = self.clutter.height_m - user.height_m  # above the clutter, paths are direct
            decay_m = jnp.where(below_m > 0, decay_m * drop_m / jnp.maximum(below_m, 1e-6), jnp.inf)
        seen = sight < jnp.exp(-distance_m / decay_m)
        seen_db, hidden_db, least_db = (
            law.loss_db(jnp.hypot(distance_m, drop_m), carrier_ghz)
            for law in (_FACTORY_IN_SIGHT, self.hidden, self.least_hidden)
        )
        hidden_db = jnp.maximum(hidden_db, jnp.maximum(seen_db, least_db))
        shadowing_db = jnp.where(seen, _FACTORY_IN_SIGHT.shadowing_db, self.hidden.shadowing_db)
        return jnp.where(seen, seen_db, hidden_db) + shadowing_db * _normal(shadow), seen


_SPARSE, _DENSE = Clutter(0.2, size_m=10, height_m=2), Clutter(0.6, size_m=2, height_m=6)
_SL = Law(33.0, 25.5, 20.0, shadowing_db=5.7)
_DL = Law(18.6, 35.7, 20.0, shadowing_db=7.2)
_SH = Law(32.4, 23.0, 20.0, shadowing_db=5.9)
_DH = Law(33.63, 21.9, 20.0, shadowing_db=4.0)

_UMA = Urban(UrbanMacro, spacing_m=500, nearest_m=35, spread_deg=(26, 3), power_dbm=49)
_DENSE_URBAN = _UMA._replace(spacing_m=200, nearest_m=10, high_loss_share=0.2, has_cars=True)

Indoor = Factory | Office
Propagation = Urban | Rural | Indoor
PROPAGATION: dict[str, Propagation] = {
    "uma": _UMA,
    "umi": Urban(UrbanMicro, spacing_m=200, nearest_m=10, spread_deg=(24, 1), power_dbm=44),
    "dense_urban": _DENSE_URBAN._replace(
        power_dbm=41, bandwidth_mhz=10, carrier_ghz=4, noise_figure_db=7
    ),
    "rma": Rural(),
    "inh": Office(),
    "inf_sl": Factory(_SPARSE, _SL, mast_m=1.5, spacing_m=20),
    "inf_dl": Factory(_DENSE, _DL, mast_m=1.5, spacing_m=50, least_hidden=_SL),
    "inf_sh": Factory(_SPARSE, _SH, mast_m=8.0, spacing_m=50),
    "inf_dh": Factory(_DENSE, _DH, mast_m=8.0, spacing_m=20),
}


def sector_gain_db(off_axis_deg: Array, below_horizon_rad: Array, tilt_deg: Any) -> Array:
    """The gain in dBi of a column of ten elements of table 7.3-1, tilted electrically."""
    element_db = SECTOR.gain_db(off_axis_deg, jnp.degrees(below_horizon_rad))
    half_turns = jnp.sin(jnp.radians(tilt_deg)) - jnp.sin(below_horizon_rad)  # between elements
    column = 10 * (jnp.sinc(5 * half_turns) / jnp.sinc(half_turns / 2)) ** 2
    return element_db + 10 * jnp.log10(jnp.maximum(column, 1e-10))


def _normal(uniform: Array) -> Array:
    return math.sqrt(2) * lax.erf_inv(2 * uniform - 1)


def _wall_db(is_high: Any, carrier_ghz: Any, uniform: Array) -> Array:
    """The loss of a wall of glass and concrete, of the low kind or the high one."""
    glass_share = jnp.where(is_high, 0.7, 0.3)
    glass_db = jnp.where(is_high, 23 + 0.3 * carrier_ghz, 2 + 0.2 * carrier_ghz)
    concrete_db = 5 + 4 * carrier_ghz
    through = glass_share * 10 ** (-glass_db / 10) + (1 - glass_share) * 10 ** (-concrete_db / 10)
    return 5 - 10 * jnp.log10(through) + jnp.where(is_high, 6.5, 4.4) * _normal(uniform)


def _car_db(uniform: Array) -> Array:
    return 9 + 5 * _normal(uniform)


def _upper_floor_term(distance_m: Array, height_m: Array) -> Array:
    """UMa's C(d, h), which is 0 for a user below 13 m."""
    above = jnp.maximum(height_m - 13, 0) / 10
    by_distance = 1.25 * (distance_m / 100) ** 3 * jnp.exp(distance_m / -150)
    return jnp.where(distance_m > 18, above * jnp.sqrt(above) * by_distance, 0)


def _environment_m(uniform: Array, distance_m: Array, mast_m: Array, user_m: Array) -> Array:
    """UMa's environment height: 1 m with chance 1 / (1 + C), else 12, 15, ..., user - 1.5 m.

    The standard's mast is above all of these. A lower one keeps a metre of clearance.
    """
    term = _upper_floor_term(distance_m, user_m)
    excess = uniform * (1 + term) - 1  # uniform from 0 to C, where it is positive
    levels = jnp.round((user_m - 10.5) / 3)
    level = jnp.minimum(jnp.floor(levels * excess / jnp.maximum(term, 1e-20)), levels - 1)
    return jnp.where(excess > 0, jnp.minimum(12 + 3 * level, mast_m - 1), 1)
