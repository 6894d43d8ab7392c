"""Tilts: laws under which a model draws a cause of loss more often than it really does.

They serve what strikes within a few mini-slots, a burst of packets or a fade that is new in each
slot, where they need far fewer episodes than a climb. They take one cell at a time, and one flow.

A tilt offers families of options. An episode follows at most one option of each family, aimed at
one user, and the tilt records enough to give the likelihood ratio of every option for every user.
Time is counted back from the end of the episode, whose last slot is the one that is measured.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.scenario import Scenario

NEWTON_STEPS = 10


class Aim(NamedTuple):
    """The law that one episode follows."""

    options: dict[str, Array]  # [] for each family; -1 where it keeps the plain law
    user: Array  # [users] true for the user aimed at

    def choice(self, family: str, *shape: int) -> tuple[Array, tuple[Array, ...]]:
        """Whether a family is tilted, and its option as an index into `shape`."""
        option = self.options[family]
        return option >= 0, jnp.unravel_index(jnp.maximum(option, 0), shape)

    def users(self, scope: Array) -> Array:
        """[users] who is tilted: the user (scope 0) or its cell (1)."""
        return self.user | (scope == 1)


class Tilt:
    """The base class. A tilt serves one cell.

    Args:
        model: The scenario's model of URLLC's traffic or fading.
        link: What the model is told.
        slots: The length of an episode.
    """

    def __init__(self, model: Any, link: Link, slots: Array) -> None:
        self.model, self.link, self.slots = model, link, slots

    @staticmethod
    def families(scenario: Scenario) -> dict[str, int]:
        """The number of options in each family."""
        raise NotImplementedError

    def start(self, key: Array, aim: Aim) -> Any:
        """The state before an episode, with an empty record."""
        raise NotImplementedError

    def step(self, key: Array, state: Any, aim: Aim, left: Array) -> tuple[Any, Any]:
        """The next state and the model's value, in a slot with `left` more to come."""
        raise NotImplementedError

    def log_ratios(self, state: Any) -> dict[str, Array]:
        """[users, options] for each family, the log of each option's density over the plain one."""
        raise NotImplementedError


def recent_slots(scenario: Any) -> np.ndarray:
    """Windows that end with the episode: one slot, and as many as a packet's life can touch."""
    fewest, most = -(-scenario.ages // MINI_SLOTS), 1 - (1 - scenario.ages) // MINI_SLOTS
    return np.unique([1, fewest, most])


def stretches(scenario: Any, slots: Array) -> Array:
    """Windows that end with the episode, from a packet's life to all of it."""
    if scenario.ages == 1:
        return jnp.ones(1, jnp.int32)
    life = recent_slots(scenario)[-1]
    longer = life * (jnp.maximum(slots, life) / life) ** np.linspace(0, 1, 3)
    return jnp.concatenate([jnp.ones(1), jnp.round(longer)]).astype(jnp.int32)


def stretch_count(scenario: Scenario) -> int:
    """How many windows `stretches` gives."""
    return 1 if scenario.ages == 1 else 4


def by_scope(log_ratio: Array) -> Array:
    """[users, 2, ...] from independent users' [users, ...]: each one's own, and its cell's."""
    return jnp.stack([log_ratio, jnp.broadcast_to(log_ratio.sum(axis=0), log_ratio.shape)], axis=1)


def flat(log_ratio: Array) -> Array:
    """[users, options] from [users, ...]."""
    return log_ratio.reshape(len(log_ratio), -1)
