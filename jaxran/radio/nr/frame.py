"""NR in time: which symbols are downlink, how long processing takes, and HARQ's round trip.

A TTI is an NR slot of 14 symbols. A mini-slot stays 1/7 ms, and URLLC sends in its first symbols.
Following TR 37.910, a block takes N2 / 2 symbols to prepare and N1 / 2 to decode.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.nr.sizes import SYMBOLS_PER_SLOT
from jaxran.radio.nr.tables import DECODING_SYMBOLS, PREPARING_SYMBOLS
from jaxran.radio.timing import Timing

DEADLINE_MS, RATE_WINDOW_MS = 1.0, 100  # for a scenario that sets none
_SHORT_BLOCK_SYMBOLS = 3  # added to N1 under capability 1


class Frame(NamedTuple):
    """The link's settings that concern time."""

    numerology: int
    pattern: str  # of D, S and U slots; "D" is FDD
    special: tuple[int, int]  # downlink and uplink symbols of an S slot
    control_symbols: int
    urllc_symbols: int
    capability: int
    attempts: int

    @property
    def ttis(self) -> int:
        """TTIs in a slot of 1 ms."""
        return 1 << self.numerology

    @property
    def mini_slot_symbols(self) -> int:
        """Symbols in a mini-slot."""
        return SYMBOLS_PER_SLOT * self.ttis // MINI_SLOTS

    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """[symbols] which are downlink and which uplink, over the whole ms in which they repeat."""
        letters = np.array(
            list(self.pattern * (self.ttis // math.gcd(len(self.pattern), self.ttis)))
        )
        letter, symbol = letters[:, None], np.arange(SYMBOLS_PER_SLOT)
        down = (letter == "D") | (letter == "S") & (symbol < self.special[0])
        up = (letter == "U") | (letter == "S") & (symbol >= SYMBOLS_PER_SLOT - self.special[1])
        return down.ravel(), up.ravel() | (set(self.pattern) == {"D"})

    def urllc_mask(self) -> np.ndarray:
        """[mini-slots, symbols of one] where URLLC sends."""
        down = self.directions()[0].reshape(-1, self.mini_slot_symbols)
        first = np.arange(self.mini_slot_symbols) < self.urllc_symbols
        return first & down[:, : self.urllc_symbols].all(axis=1, keepdims=True)

    def embb_mask(self) -> np.ndarray:
        """[slots, ttis, symbols of one] where eMBB sends."""
        down = self.directions()[0].reshape(-1, self.ttis, SYMBOLS_PER_SLOT)
        return down & (np.arange(SYMBOLS_PER_SLOT) >= self.control_symbols)

    def overlap(self) -> np.ndarray:
        """[slots, ttis, 7] the share of a TTI's eMBB symbols that each mini-slot's URLLC takes."""
        embb = self.embb_mask()
        both = embb & self.urllc_mask().reshape(embb.shape)
        mini = np.arange(embb[0].size).reshape(embb.shape[1:]) // self.mini_slot_symbols
        taken = np.sum(both[..., None] & (mini[..., None] == np.arange(MINI_SLOTS)), axis=2)
        return taken / np.maximum(embb.sum(axis=2, keepdims=True), 1)


@functools.cache
def timing(frame: Frame, mini_slots: bool) -> Timing:
    """The clock of mini-slots or of TTIs, in a frame that has downlink and uplink symbols."""
    if mini_slots:
        ticks, symbols, can_send = MINI_SLOTS, frame.urllc_symbols, frame.urllc_mask()[:, 0]
    else:
        ticks, symbols, can_send = (
            frame.ttis,
            SYMBOLS_PER_SLOT,
            frame.embb_mask().any(axis=-1).ravel(),
        )
    decoding = DECODING_SYMBOLS[frame.capability][frame.numerology]
    decoding += _SHORT_BLOCK_SYMBOLS * (frame.capability == 1 and symbols <= 4)
    preparing = PREPARING_SYMBOLS[frame.capability][frame.numerology]
    length, up = SYMBOLS_PER_SLOT * frame.ttis // ticks, frame.directions()[1]

    def retry_after(tick: int) -> int:
        feedback = tick * length + symbols + decoding
        while not up[math.floor(feedback) % len(up)] or not up[math.ceil(feedback) % len(up)]:
            feedback = math.floor(feedback) + 1
        again = math.ceil((feedback + 1 + preparing) / length)
        if not mini_slots:  # a slot's TTIs are decoded together, at its end
            again = max(again, tick + ticks)
        while not can_send[again % len(can_send)]:
            again += 1
        return again - tick

    symbol_ms = 1 / (length * ticks)
    return Timing(
        first_ms=(length + preparing / 2 + symbols + decoding / 2) * symbol_ms,
        spread_ms=1 / ticks,
        deadline_ms=DEADLINE_MS,
        rate_window_ms=RATE_WINDOW_MS,
        attempts=frame.attempts,
        can_send=tuple(can_send.tolist()),
        retry_after=tuple(map(retry_after, range(len(can_send)))),
        ticks=ticks,
        lead_ms=(length + preparing / 2) * symbol_ms,
    )
