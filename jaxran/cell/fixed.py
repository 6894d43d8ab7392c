"""The settings that a run cannot change, because its drop or its state depends on them."""

import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.radio import GaussMarkov
from jaxran.scenario import Scenario

_OF_THE_DROP = (
    *("radius_m", "min_distance_m", "pathloss_db_at_1km", "pathloss_exponent", "shadowing_db"),
    *("embb_distances_m", "urllc_distances_m", "layout"),
)
_OF_THE_STATE = ("embb_users", "urllc_users", "antennas", "ages", "rate_window_ms")
_MODELS = ("channel", "fading", "traffic", "phy", "interferers", "meter")
_SPELLED = {"ages": "deadline_ms or urllc_wait", "interferers": "interference"}


def fingerprint(scenario: Scenario) -> Array:
    """One number for each of these settings."""
    return jnp.array(list(_marks(scenario).values()), jnp.float32)


def check_unchanged(kept: Array, scenario: Scenario) -> checks.Flag:
    """Raise if a concrete scenario differs from that of `init`; flag a traced one that does."""
    marks = _marks(scenario)
    if checks.is_traced([kept, marks]):
        return jnp.all(jnp.isclose(kept, fingerprint(scenario), atol=0))
    same = np.isclose(kept, np.array(list(marks.values())), atol=0).reshape(-1, len(marks))
    for name, holds in zip(marks, same.T, strict=True):
        if not holds.all():
            raise InputError(
                f"{_SPELLED.get(name, name)} differs from the scenario that init was given, and "
                "cannot change during a run: call init again"
            )
    return True


def _marks(scenario: Scenario) -> dict[str, Any]:
    marks = {name: _digest(getattr(scenario, name)) for name in _OF_THE_DROP}
    marks["the channel's carrier_ghz"] = _digest(getattr(scenario.channel, "carrier_ghz", None))
    marks |= {name: getattr(scenario, name) or 0 for name in _OF_THE_STATE}
    timing = scenario.phy.timing()
    keeps_prbs = scenario.draws_errors or isinstance(scenario.fading, GaussMarkov)
    marks["blocks"] = scenario.blocks * keeps_prbs
    marks["the phy's timing"] = (
        zlib.crc32(repr((timing.attempts, timing.downlink, timing.retry_after)).encode()) % 2**15
    )
    for name in _MODELS:
        marks[name] = zlib.crc32(type(getattr(scenario, name)).__name__.encode()) % 2**15
    return marks


def _digest(value: Any) -> Any:
    """A sum over the value's numbers, weighted so that their order matters."""
    xp = jnp if checks.is_traced(value) else np
    numbers = xp.concatenate([xp.zeros(1), *map(xp.ravel, jax.tree.leaves(value))])
    return xp.nansum(xp.abs(numbers + 0.5) * np.sqrt(np.arange(len(numbers))))
