"""Urban macro and micro cells: 3GPP TR 38.901, tables 7.4.1-1 and 7.4.2-1.

A lone cell's users are outdoors and 1.5 m high. Each is in line of sight or not for the whole run.
"""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.ops import draws
from jaxran.radio.channel.log_distance import drop
from jaxran.radio.model import Link
from jaxran.radio.site import Site
from jaxran.settings import Real, Settings, number

USER_HEIGHT_M = 1.5
NEAREST_M, FARTHEST_M = 10, 5000  # the ground distances for which the tables hold


class Law(NamedTuple):
    """A loss in dB of at_1m + per_decade log10(metres) + per_carrier_decade log10(GHz)."""

    at_1m: float
    per_decade: float
    per_carrier_decade: float
    shadowing_db: float

    def loss_db(self, path_m: Array, carrier_ghz: ArrayLike) -> Array:
        """The loss over a straight path."""
        carrier_db = self.per_carrier_decade * jnp.log10(carrier_ghz)
        return self.at_1m + self.per_decade * jnp.log10(path_m) + carrier_db


class _Urban(Settings):
    carrier_ghz: Real = number(3.5, 0.5, 100, doc="Carrier frequency")

    ignores: ClassVar = ("pathloss_db_at_1km", "pathloss_exponent", "shadowing_db")
    mast_m: ClassVar[float]
    sight_decay_m: ClassVar[float]
    in_sight: ClassVar[Law]
    hidden: ClassVar[Law]
    height_gain_db_per_m: ClassVar[float]  # of a user out of sight

    def sight_probability(self, distance_m: ArrayLike) -> Array:
        """18 / d + exp(-d / decay) (1 - 18 / d), and 1 within 18 m."""
        near = jnp.minimum(18 / distance_m, 1)
        return near + jnp.exp(distance_m / -self.sight_decay_m) * (1 - near)

    def pathloss_db(
        self,
        distance_m: ArrayLike,
        line_of_sight: ArrayLike,
        mast_m: Any = None,
        user_m: Any = USER_HEIGHT_M,
        environment_m: Any = 1,
    ) -> Array:
        """The loss at a ground distance. In sight, it grows 40 dB a decade past the breakpoint.

        The last three arguments are heights. The mast has the model's own unless one is given.
        """
        mast_m = self.mast_m if mast_m is None else mast_m
        drop_m = mast_m - user_m
        clearance_m2 = (mast_m - environment_m) * (user_m - environment_m)
        breakpoint_m = 4 * clearance_m2 * self.carrier_ghz / 0.3
        path_m = jnp.hypot(distance_m, drop_m)
        beyond = jnp.maximum(jnp.log10(path_m / jnp.hypot(breakpoint_m, drop_m)), 0)
        seen_db = self.in_sight.loss_db(path_m, self.carrier_ghz)
        seen_db += (40 - self.in_sight.per_decade) * beyond
        hidden_db = self.hidden.loss_db(path_m, self.carrier_ghz)
        hidden_db -= self.height_gain_db_per_m * (user_m - USER_HEIGHT_M)
        return jnp.where(line_of_sight, seen_db, jnp.maximum(seen_db, hidden_db))

    def check_in(self, scenario: Site) -> checks.Flag:
        valid: checks.Flag = True
        ring = {"min_distance_m": scenario.min_distance_m, "radius_m": scenario.radius_m}
        for name, value in (ring | scenario.listed_distances_m()).items():
            valid &= checks.in_range(f"{name} (TR 38.901)", value, NEAREST_M, FARTHEST_M)
        return valid

    def init(self, key: Array, link: Link) -> Array:
        distance_m, normal = drop(key, link)
        seen = draws.uniform(key, 3, link.users)[2] < self.sight_probability(distance_m)
        shadowing_db = jnp.where(seen, self.in_sight.shadowing_db, self.hidden.shadowing_db)
        return shadowing_db * normal - self.pathloss_db(distance_m, seen)

    def __call__(self, key: Array, gain_db: Array, link: Link) -> tuple[Array, Array]:
        return gain_db, gain_db


class UrbanMacro(_Urban):
    """UMa: a mast of 25 m, above the rooftops.

    It has the path loss and the chance of line of sight of TR 38.901 (tables 7.4.1-1 and 7.4.2-1),
    for outdoor users 1.5 m high. Shadowing is 4 dB in line of sight and 6 dB out of it. Each user's
    line of sight and shadowing are drawn once.

    Example:
        Scenario(channel=UrbanMacro(carrier_ghz=2.6))
    """

    mast_m: ClassVar = 25.0
    sight_decay_m: ClassVar = 63.0
    in_sight: ClassVar = Law(28.0, 22.0, 20.0, shadowing_db=4.0)
    hidden: ClassVar = Law(13.54, 39.08, 20.0, shadowing_db=6.0)
    height_gain_db_per_m: ClassVar = 0.6


class UrbanMicro(_Urban):
    """UMi street canyon: a mast of 10 m, below the rooftops.

    It is otherwise like `UrbanMacro`, with shadowing of 4 dB in line of sight and 7.82 dB out of
    it.

    Example:
        Scenario(channel=UrbanMicro(), radius_m=150)
    """

    mast_m: ClassVar = 10.0
    sight_decay_m: ClassVar = 36.0
    in_sight: ClassVar = Law(32.4, 21.0, 20.0, shadowing_db=4.0)
    hidden: ClassVar = Law(22.4, 35.3, 21.3, shadowing_db=7.82)
    height_gain_db_per_m: ClassVar = 0.3
