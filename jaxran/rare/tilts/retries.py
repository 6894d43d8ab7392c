"""Failed attempts: a block that can be sent again fails at least as often as a floor says."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.lanes import structure_of
from jaxran.cell.ticks import Attempts
from jaxran.rare import tilts
from jaxran.rare.tilts import Aim
from jaxran.scenario import Scenario

_FLOORS = np.array([0.1, 0.3, 0.6, 0.9])


def families(scenario: Scenario) -> dict[str, int]:
    """The number of options, if a second attempt can meet the deadline."""
    if (lane := structure_of(scenario).lane("urllc")) is None or not lane.retry_rows:
        return {}
    return {"retries": 2 * len(tilts.recent_slots(scenario)) * len(_FLOORS)}


def start(scenario: Scenario) -> Array:
    """[users, windows, floors] the log ratios before any attempt."""
    return jnp.zeros((scenario.urllc_users, len(tilts.recent_slots(scenario)), len(_FLOORS)))


def floor(scenario: Scenario, aim: Aim, left: Array) -> Array:
    """[users] the floor of a user or its cell, in a slot with `left` more to come."""
    floors = _floors(scenario, left)
    is_tilted, (scope, window, height) = aim.choice("retries", 2, *floors.shape)
    return jnp.where(is_tilted & aim.users(scope), floors[window, height], 0)


def recorded(scenario: Scenario, log_ratio: Array, attempts: Attempts, left: Array) -> Array:
    """The log ratios after a slot's [7, users] attempts."""
    error, failed = attempts.error[..., None], attempts.failed[..., None]
    floors = jnp.asarray(_FLOORS, float)
    is_raised = attempts.retry[..., None] & (error > 0) & (error < floors)
    ratio = jnp.where(failed, floors / error, (1 - floors) / (1 - error))
    added = jnp.log(jnp.where(is_raised, ratio, 1)).sum(axis=0)
    return log_ratio + (left < tilts.recent_slots(scenario))[:, None] * added[:, None]


def log_ratios(log_ratio: Array) -> dict[str, Array]:
    """[users, options] at the end of an episode."""
    return {"retries": tilts.flat(tilts.by_scope(log_ratio))}


def _floors(scenario: Scenario, left: Array) -> Array:
    return (left < tilts.recent_slots(scenario))[:, None] * jnp.asarray(_FLOORS, float)
