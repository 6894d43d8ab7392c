"""When a link can send, and how long a packet takes. All of it is known before a run."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxran.radio.grid import MINI_SLOTS

_ROUNDING = 5e-3  # of a mini-slot, so that a deadline of 0.428 ms allows three


class Timing(NamedTuple):
    """A link's clocks. The tuples have one entry for each mini-slot of a frame that repeats."""

    first_ms: float = 1 / MINI_SLOTS  # the longest latency of a packet sent at its first mini-slot
    spread_ms: float = 0.0  # how much less it can be, by the moment of arrival
    deadline_ms: float = 1 / MINI_SLOTS  # for a scenario that sets none
    rate_window_ms: int | None = None  # likewise; None judges eMBB's rate in each TTI
    attempts: int = 1  # at a URLLC block, the first included
    downlink: tuple[bool, ...] = (True,) * MINI_SLOTS  # whether URLLC can send
    retry_after: tuple[int, ...] = (1,) * MINI_SLOTS  # mini-slots until a failed block can go again

    def ages(self, deadline_ms: float) -> int:
        """The mini-slots in which a packet can be sent and still meet a deadline."""
        return 1 + math.floor((deadline_ms - self.first_ms) * MINI_SLOTS + _ROUNDING)

    def latency_ms(self, ages: int) -> np.ndarray:
        """[ages] the longest latency of a packet delivered after waiting 0, 1, 2 ... mini-slots."""
        return self.first_ms + np.arange(ages) / MINI_SLOTS

    def next_chance(self) -> np.ndarray:
        """[mini-slots in the frame] how far ahead the next downlink mini-slot is."""
        here = np.arange(len(self.downlink))
        chances = np.flatnonzero(np.tile(self.downlink, 2))
        return chances[np.searchsorted(chances, here, side="right")] - here


def in_slot(by_mini_slot: ArrayLike | tuple, slot: Array) -> Array:
    """[7] the entries for one slot, of a table over the frame's mini-slots."""
    return in_frame(np.reshape(np.asarray(by_mini_slot), (-1, MINI_SLOTS)), slot)


def in_frame(by_slot: Array | np.ndarray, slot: Array) -> Array:
    """The row for one slot, of a table over the frame's slots."""
    return jnp.asarray(by_slot)[slot % len(by_slot) if len(by_slot) > 1 else 0]
