"""When a lane can send, and how long a packet takes. All of it is known before a run."""

import math
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxran.ops.cells import shared, take
from jaxran.radio.grid import MINI_SLOTS

_ROUNDING = 5e-3  # of a tick, so that a deadline of 0.428 ms allows three mini-slots


class Timing(NamedTuple):
    """A lane's clock. A tick is one decision of its scheduler: a mini-slot, a TTI or a slot.

    The tuples have one entry for each tick of a frame that repeats.
    """

    first_ms: float = 1 / MINI_SLOTS  # the longest latency of a packet sent at its first tick
    spread_ms: float = 0.0  # how much less it can be, by the moment of arrival
    deadline_ms: float = 1 / MINI_SLOTS  # of `urllc`, in a scenario that sets none
    rate_window_ms: int | None = None  # likewise; None judges a rate in each TTI
    attempts: int = 1  # at a block, the first included
    can_send: tuple[bool, ...] = (True,) * MINI_SLOTS
    retry_after: tuple[int, ...] = (1,) * MINI_SLOTS  # ticks until a failed block can go again
    ticks: int = MINI_SLOTS  # in a slot
    lead_ms: float = 0.0  # from the start of a tick's arrivals to that of its block
    in_next_tti: tuple[bool, ...] = ()  # whether a mini-slot's block is in the TTI after its start
    request_lag: tuple[int, ...] = ()  # uplink: the least age of a packet whose request is answered
    report_lag: tuple[int, ...] = ()  # and of a buffer report that is

    def ages(self, deadline_ms: float) -> int:
        """The ticks in which a packet can be sent and still meet a deadline."""
        return 1 + math.floor((deadline_ms - self.first_ms) * self.ticks + _ROUNDING)

    def latency_ms(self, age: Any) -> Any:
        """The longest latency of a packet that is delivered after waiting so many ticks."""
        return self.first_ms + age / self.ticks

    def next_chance(self) -> np.ndarray:
        """[ticks in the frame] how far ahead the next tick is in which the lane can send."""
        here = np.arange(len(self.can_send))
        chances = np.flatnonzero(np.tile(self.can_send, 2))
        return chances[np.searchsorted(chances, here, side="right")] - here

    def waits(self, asks: bool) -> np.ndarray:
        """[ticks] how long each tick's packets wait in an empty cell, after a request if `asks`."""
        lags = np.array(self.request_lag if asks else (0,) * len(self.can_send))
        ticks = np.arange(2 * len(lags) + lags.max())
        chances = ticks[np.resize(self.can_send, len(ticks))]
        newest = np.maximum.accumulate(chances - lags[chances % len(lags)])
        return chances[np.searchsorted(newest, ticks[: len(lags)])] - ticks[: len(lags)]

    def longest_retry(self) -> int:
        """The most ticks between two attempts, when every block fails and they queue to go."""
        frame, longest = len(self.can_send), 0
        waiting: list[int] = []
        for tick in range(4 * (frame + max(self.retry_after))):
            if self.can_send[tick % frame]:
                if ready := [t for t in waiting if tick - t >= self.retry_after[t % frame]]:
                    waiting.remove(ready[0])
                    longest = max(longest, tick - ready[0])
                waiting.append(tick)
        return longest

    def in_slot(self, by_tick: Any, slot: Array) -> Array:
        """[ticks, cells] the entries for each cell's slot, of a table over the frame's ticks."""
        return in_frame(shared(np.reshape(by_tick, (-1, self.ticks))), slot)


def in_frame(by_slot: Array, slot: Array) -> Array:
    """The row for each cell's slot, of a table over the frame's slots. The cells are last."""
    return by_slot[0] if len(by_slot) == 1 else take(by_slot, slot % len(by_slot))
