"""Busy neighbours: the tilt of `Loaded`. Coupled cells are made busy through their traffic."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import draws
from jaxran.radio.model import Link
from jaxran.rare import tilts
from jaxran.rare.tilts import Aim, Tilt
from jaxran.scenario import Scenario

_SHIFTS = np.array([0.5, 1, 2, 4, 8])  # of the log-odds that the loudest neighbour sends
_SHARES = 2  # of the PRBs: a few, or nearly all


class LoadedTilt(Tilt):
    """On a share of the PRBs, the neighbours that a user hears best send more often."""

    def __init__(self, model: Any, link: Link, slots: Array) -> None:
        super().__init__(model, link, slots)
        heard, prbs = link.channel.neighbours, jnp.maximum(link.band.usable.sum(), 1)
        loudness = jnp.sqrt(heard / jnp.maximum(heard.max(axis=1, keepdims=True), 1e-37))
        self.shifts = loudness[:, None] * jnp.asarray(_SHIFTS, float)[:, None]  # [users, 5, cells]
        self.log_sums = jnp.log1p(model.load * jnp.expm1(self.shifts))
        self.shares = jnp.array([jnp.minimum(2 / prbs, 0.5), 0.95])
        self.windows = tilts.recent_slots(link.scenario)

    @staticmethod
    def families(scenario: Scenario) -> dict[str, int]:
        return {"neighbours": len(tilts.recent_slots(scenario)) * _SHARES * len(_SHIFTS)}

    def start(self, key: Array, aim: Aim) -> Any:
        return jnp.zeros((self.link.users, len(self.windows), _SHARES, len(_SHIFTS)))

    def step(self, key: Array, state: Any, aim: Aim, left: Array) -> tuple[Any, Any]:
        is_tilted, (window, share, shift) = aim.choice("neighbours", *state.shape[1:])
        inside, usable, user = left < self.windows, self.link.band.usable, jnp.argmax(aim.user)
        draw = draws.uniform(key, self.shifts.shape[-1] + 1, len(usable))
        raised = self.model.load * jnp.exp((self.shifts - self.log_sums)[user, shift])
        is_tilted &= jnp.asarray(inside)[window] & usable & (draw[-1] < self.shares[share])
        is_full = self.model.load == 1  # where `raised` may round to less
        active = is_full | (draw[:-1] < jnp.where(is_tilted, raised[:, None], self.model.load))

        def recorded() -> Array:
            busy = jnp.matmul(self.shifts, active * 1.0, precision="highest")
            log_ratio = (busy - self.log_sums.sum(axis=-1, keepdims=True))[:, None]
            shares = self.shares[:, None, None]
            mixed = jnp.logaddexp(jnp.log1p(-shares), jnp.log(shares) + log_ratio)
            return state + inside[:, None, None] * jnp.where(usable, mixed, 0).sum(-1)[:, None]

        return lax.cond(inside.any(), recorded, lambda: state), self.model.heard_w(
            active, self.link
        )

    def log_ratios(self, state: Any) -> dict[str, Array]:
        return {"neighbours": tilts.flat(state)}
