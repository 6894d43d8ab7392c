"""The drop: where users stand, and the path loss and shadowing that follow."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.radio.model import Link
from jaxran.settings import Settings


def drop(key: Array, link: Link) -> tuple[Array, Array]:
    """Each user's distance in metres and a standard normal draw.

    Unless the scenario lists their distances, users are uniform over the ring's area.
    """
    inner_m, outer_m = link.scenario.min_distance_m, link.scenario.radius_m
    area, shadow = draws.uniform(key, 2, link.users)
    distance_m = jnp.sqrt(inner_m**2 + area * (outer_m**2 - inner_m**2))
    if link.distances_m is not None:
        distance_m = jnp.where(jnp.isnan(link.distances_m), distance_m, link.distances_m)
    return distance_m, jax.scipy.special.ndtri(shadow)


class LogDistance(Settings):
    """Log-distance path loss with log-normal shadowing, both fixed for the run.

    It reads the scenario's `pathloss_db_at_1km`, `pathloss_exponent` and `shadowing_db`.

    Example:
        Scenario(channel=LogDistance(), pathloss_exponent=3.0)
    """

    def init(self, key: Array, link: Link) -> Array:
        scenario = link.scenario
        distance_m, normal = drop(key, link)
        slope_db = 10 * scenario.pathloss_exponent * jnp.log10(distance_m / 1000)
        return scenario.shadowing_db * normal - scenario.pathloss_db_at_1km - slope_db

    @cells_last
    def __call__(self, key: Array, gain_db: Array, link: Link) -> tuple[Array, Array]:
        return gain_db, gain_db
