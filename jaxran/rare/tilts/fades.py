"""Deep fades of one user: a tilt of Rayleigh fading that is new in each slot.

A PRB's power g, summed over A antennas, has the density g^(A - 1) exp(-g) / (A - 1)!. Under every
law here each usable PRB fades on its own, since a loss may need only some of them to.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.cell.state import by_antenna
from jaxran.ops import draws
from jaxran.radio.model import Link
from jaxran.rare import tilts
from jaxran.rare.tilts import Aim, Tilt
from jaxran.scenario import Scenario

# In nats. A scaled fade of one PRB spans only about two of them, so this ladder is fine.
_DIVERGENCES = np.array([0.7, 2, 3.3, 4.6, 6, 7.5, 9, 11, 13, 16, 20, 26, 36, 60])
_DEEPEST = np.array([1e-2, 1e-4, 1e-11])  # the plain chance of a fade deeper than a law's deepest
_SHARES = 3
_LAWS = len(_DIVERGENCES) + _SHARES * len(_DEEPEST)


class Depths:
    """The laws of one slot's powers.

    The first scale nearly every PRB by one depth, on a ladder of divergences. The others give one
    PRB, a few or most of them a power that is log-uniform from a least one up to the mean.
    """

    def __init__(self, link: Link) -> None:
        self.usable, self.antennas = link.band.usable, link.scenario.antennas
        prbs = jnp.maximum(self.usable.sum(), 1)
        self.scaled_share = jnp.maximum(1 - 1.5 / prbs, 0.6)
        wanted = jnp.asarray(_DIVERGENCES, float) / (prbs * self.scaled_share * self.antennas)
        # nats = -ln(depth), where depth - 1 - ln(depth) = wanted
        self.nats = jnp.sqrt(2 * wanted) + wanted
        for _ in range(tilts.NEWTON_STEPS):
            lost = -jnp.expm1(-self.nats)
            self.nats -= (self.nats - lost - wanted) / lost
        self.nats = jnp.minimum(self.nats, 30)
        self.shares = jnp.minimum(jnp.array([1, 4, np.inf]) / prbs, jnp.array([0.25, 0.5, 0.8]))
        least = (math.factorial(self.antennas) * _DEEPEST) ** (1 / self.antennas)
        self.ranges = jnp.log(self.antennas / least)

    def faded(self, key: Array, power: Array, law: Array, users: Array) -> Array:
        """[users, prbs] plain powers, with those of `users` drawn again under one law."""
        fades, depth = draws.uniform(key, 2, len(self.usable))
        is_scaled = law < len(_DIVERGENCES)
        share, span = jnp.divmod(jnp.maximum(law - len(_DIVERGENCES), 0), len(_DEEPEST))
        scaled = power * jnp.exp(-self.nats[jnp.minimum(law, len(_DIVERGENCES) - 1)])
        spread = self.antennas * jnp.exp(-depth * self.ranges[span])
        fades = fades < jnp.where(is_scaled, self.scaled_share, self.shares[share])
        new = jnp.where(is_scaled, scaled, spread)
        return jnp.where(users[:, None] & self.usable & fades, new, power)

    def log_ratios(self, power: Array) -> Array:
        """[users, laws] for [users, prbs] powers."""
        power, antennas, nats = power[:, None], self.antennas, self.nats[:, None]
        scaled = jnp.logaddexp(
            jnp.log1p(-self.scaled_share),
            jnp.log(self.scaled_share) + antennas * nats - power * jnp.expm1(nats),
        )
        log_power, ranges = jnp.log(jnp.maximum(power, 1e-30)), self.ranges[:, None]
        below = math.log(antennas) - log_power
        ratio = jnp.exp(math.lgamma(antennas) + power - antennas * log_power) / ranges
        ratio = jnp.where((below >= 0) & (below <= ranges), ratio, 0)[:, None]
        shares = self.shares[:, None, None]
        spread = jnp.log(1 - shares + shares * ratio).reshape(len(power), -1, power.shape[-1])
        return jnp.hstack([jnp.where(self.usable, x, 0).sum(axis=-1) for x in (scaled, spread)])


class RayleighTilt(Tilt):
    """One law holds in each of the last few slots."""

    def __init__(self, model: Any, link: Link, slots: Array) -> None:
        super().__init__(model, link, slots)
        self.depths, self.windows = Depths(link), tilts.recent_slots(link.scenario)

    @staticmethod
    def families(scenario: Scenario) -> dict[str, int]:
        return {"fades": len(tilts.recent_slots(scenario)) * _LAWS}

    def start(self, key: Array, aim: Aim) -> Any:
        return jnp.zeros((self.link.users, len(self.windows), _LAWS))

    def step(self, key: Array, state: Any, aim: Aim, left: Array) -> tuple[Any, Any]:
        plain_key, fade_key = draws.slot_keys(key, jnp.int32(0), 2)
        link = self.link
        _, power = by_antenna(lambda key: self.model(key, (), link), plain_key, link)
        power = power.sum(axis=0) if link.scenario.antennas > 1 else power
        window, law, users = self.chosen(aim)
        power = self.depths.faded(fade_key, power, law, users & (left < window))
        return self.recorded(state, power, left < self.windows), power

    def log_ratios(self, state: Any) -> dict[str, Array]:
        return {"fades": tilts.flat(state)}

    def chosen(self, aim: Aim) -> tuple[Array, Array, Array]:
        """The episode's window in slots, its law, and [users] who fades."""
        is_tilted, (window, law) = aim.choice("fades", len(self.windows), _LAWS)
        return jnp.asarray(self.windows)[window], law, aim.user & is_tilted

    def recorded(self, log_ratio: Array, power: Array, counts: Array) -> Array:
        """The ratios with those of `power` added, for the windows in which it `counts`."""

        def added() -> Array:
            return log_ratio + counts[:, None] * self.depths.log_ratios(power)[:, None]

        return lax.cond(counts.any(), added, lambda: log_ratio)
