"""The tilt that a user's model offers.

A model of traffic, fading or interference offers one with a number and a method:

    tilt_levels = 3

    def tilted(self, key, state, link, level):
        return state, value, log_ratio

`level` is [users] integers: 0 for a user's plain law, and up to `tilt_levels` for the others. Users
draw independently. `log_ratio` is [users, tilt_levels]: the log of the density of each user's draw
at level 1, 2 ... over its plain density, both given `state`, whatever the level it was drawn at.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.cell.state import by_antenna
from jaxran.radio.model import Link, hook
from jaxran.rare import tilts
from jaxran.rare.tilts import Aim, Tilt
from jaxran.scenario import Scenario

MAX_LEVELS = 64


class OwnTilt(Tilt):
    """One level holds for a user or its cell, over the last slots of the episode."""

    part = ""  # the field of `Scenario` that holds the model, and the name of the family

    @classmethod
    def families(cls, model: Any, scenario: Scenario) -> dict[str, int]:  # type: ignore[override]
        levels = checks.size(f"the {cls.part} model's tilt_levels", _levels(model), 1, MAX_LEVELS)
        return {cls.part: 2 * tilts.stretch_count(scenario) * levels}

    @staticmethod
    def covers(model: Any, scenario: Scenario) -> bool:
        return True

    def start(self, key: Array, state: Any, aim: Aim) -> Any:
        windows = tilts.stretch_count(self.link.scenario)
        return state, jnp.zeros((self.link.users, windows, _levels(self.model)))

    def step(self, key: Array, state: Any, aim: Aim, link: Link, left: Array) -> tuple[Any, Any]:
        state, log_ratio = state
        inside = left < tilts.stretches(link.scenario, self.slots)
        is_tilted, (scope, window, level) = aim.choice(self.part, 2, *log_ratio.shape[1:])
        level = jnp.where(is_tilted & inside[window] & aim.users(scope), level + 1, 0)
        state, value, added = self.drawn(key, state, link, level)
        checks.require(
            added.shape == (wanted := (link.users, log_ratio.shape[-1])),
            f"the {self.part} model's tilted must give log ratios of shape {wanted}, "
            f"got {added.shape}",
        )
        return (state, log_ratio + jnp.where(inside[:, None], added[:, None], 0)), value

    def log_ratios(self, state: Any) -> dict[str, Array]:
        _, log_ratio = state
        return {self.part: tilts.flat(tilts.by_scope(log_ratio))}

    def drawn(self, key: Array, state: Any, link: Link, level: Array) -> tuple[Any, Array, Array]:
        """What the model's `tilted` returns."""
        return hook(self.model, "tilted")(key, state, link, level)


class OwnTraffic(OwnTilt):
    """The tilt of a user's traffic."""

    part = "traffic"


class OwnInterference(OwnTilt):
    """The tilt of a user's interference."""

    part = "interference"


class OwnFading(OwnTilt):
    """The tilt of a user's fading, at one level on all antennas."""

    part = "fading"

    def drawn(self, key: Array, state: Any, link: Link, level: Array) -> tuple[Any, Array, Array]:
        def one(key: Array, state: Any) -> tuple[Any, Array, Array]:
            return OwnTilt.drawn(self, key, state, link, level)

        state, power, log_ratio = by_antenna(one, key, link, state)
        if link.scenario.antennas > 1:
            power, log_ratio = power.sum(axis=0), log_ratio.sum(axis=0)
        return state, power, log_ratio


class PlainFading(Tilt):
    """Fading that offers no tilt, combined over the antennas."""

    def step(self, key: Array, state: Any, aim: Aim, link: Link, left: Array) -> tuple[Any, Any]:
        state, power = by_antenna(lambda key, own: self.model(key, own, link), key, link, state)
        return state, power.sum(axis=0) if link.scenario.antennas > 1 else power


def _levels(model: Any) -> int:
    return hook(model, "tilt_levels", 0)
