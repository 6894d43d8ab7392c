"""NR in time: which symbols go which way, how long processing takes, and HARQ's round trip.

A TTI is an NR slot of 14 symbols. A mini-slot stays 1/7 ms. Its block starts on the first of its
symbols from which it fits: in its direction, after the last block, and within one TTI. Following TR
37.910, a block takes N2 / 2 symbols to prepare and N1 / 2 to decode.

A packet arrives at a uniform moment of the mini-slot before its first chance. Times are reckoned
from the starts of mini-slots, also where a block starts a few symbols later. Under TDD, blocks that
failed in different mini-slots go again in successive downlink mini-slots.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.nr.sizes import SYMBOLS_PER_SLOT
from jaxran.radio.nr.tables import DECODING_SYMBOLS, PREPARING_SYMBOLS
from jaxran.radio.timing import Timing

DEADLINE_MS, RATE_WINDOW_MS = 1.0, 100  # for a scenario that sets none
_SHORT_BLOCK_SYMBOLS = 3  # added to N1 under capability 1
_LEAST_UPLINK_SYMBOLS = 4  # of a TTI (TS 38.214, table 6.1.2.1-1)
_GRANT_SYMBOLS = 2  # between the chances for a grant in mini-slots


class Frame(NamedTuple):
    """The link's settings that concern time."""

    numerology: int
    pattern: str  # of D, S and U slots; "D" is FDD
    special: tuple[int, int]  # downlink and uplink symbols of an S slot
    control_symbols: int
    urllc_symbols: int
    capability: int
    attempts: int
    up: bool = False  # whether this is the uplink's view
    request_period_ms: int | None = None
    repetitions: int = 1  # of a mini-slot's block, back to back
    marked_symbols: int = 1  # in each step of what a user learns of punctures

    @property
    def ttis(self) -> int:
        """TTIs in a slot of 1 ms."""
        return 1 << self.numerology

    @property
    def mini_slot_symbols(self) -> int:
        """Symbols in a mini-slot."""
        return SYMBOLS_PER_SLOT * self.ttis // MINI_SLOTS

    @property
    def block_symbols(self) -> int:
        """Symbols of a mini-slot's block, with its repetitions."""
        return self.urllc_symbols * self.repetitions

    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """[symbols] which are downlink and which uplink, over the whole ms in which they repeat."""
        letters = np.array(
            list(self.pattern * (self.ttis // math.gcd(len(self.pattern), self.ttis)))
        )
        letter, symbol = letters[:, None], np.arange(SYMBOLS_PER_SLOT)
        down = (letter == "D") | (letter == "S") & (symbol < self.special[0])
        up = (letter == "U") | (letter == "S") & (symbol >= SYMBOLS_PER_SLOT - self.special[1])
        return down.ravel(), up.ravel() | (set(self.pattern) == {"D"})

    def ways(self) -> tuple[np.ndarray, np.ndarray]:
        """[symbols] which are for this direction, and which for the other."""
        down, up = self.directions()
        return (up, down) if self.up else (down, up)

    def urllc_starts(self) -> np.ndarray:
        """[mini-slots] the symbol on which each one's block starts, or -1 if it has none."""
        own, length, free = self.ways()[0], self.block_symbols, 0
        starts = np.full(len(own) // self.mini_slot_symbols, -1)
        for start in range(len(own)):
            fits = start % SYMBOLS_PER_SLOT + length <= SYMBOLS_PER_SLOT
            mini = start // self.mini_slot_symbols
            if fits and start >= free and starts[mini] < 0 and own[start : start + length].all():
                starts[mini], free = start, start + length
        return starts

    def embb_mask(self) -> np.ndarray:
        """[slots, ttis, symbols of one] where eMBB sends. Control ends an uplink TTI."""
        own = self.ways()[0].reshape(-1, self.ttis, SYMBOLS_PER_SLOT)
        symbol = np.arange(SYMBOLS_PER_SLOT)
        if not self.up:
            return own & (symbol >= self.control_symbols)
        data = own & (symbol[::-1] >= self.control_symbols)
        return data & (data.sum(axis=-1, keepdims=True) >= _LEAST_UPLINK_SYMBOLS)

    def overlap(self) -> np.ndarray:
        """[slots, ttis, 7] the share of a TTI's eMBB symbols that each mini-slot's URLLC takes."""
        return np.diff(self.spans(1), axis=2)[:, :, 0]

    def spans(self, step: int) -> np.ndarray:
        """[slots, ttis, 2, 7] the shares of a TTI's eMBB symbols before each block's two ends.

        A block is widened to whole steps of so many symbols.
        """
        embb, starts = self.embb_mask(), self.urllc_starts().reshape(-1, 1, 1, MINI_SLOTS)
        edges = (
            np.concatenate([starts // step, -(-(starts + self.block_symbols) // step)], 2) * step
        )
        symbol = np.arange(embb.size).reshape(*embb.shape, 1, 1)
        before = np.sum(embb[..., None, None] & (symbol < edges[:, None]), axis=2)
        return before * (starts >= 0) / np.maximum(embb.sum(axis=2), 1)[..., None, None]


@functools.cache
def timing(frame: Frame, mini_slots: bool) -> Timing:
    """The clock of mini-slots or of TTIs, in a frame that has symbols for both directions."""
    if mini_slots:
        ticks, symbols, starts = MINI_SLOTS, frame.block_symbols, frame.urllc_starts()
    else:
        ticks, symbols, has_data = frame.ttis, SYMBOLS_PER_SLOT, frame.embb_mask().any(axis=-1)
        starts = np.where(has_data.ravel(), SYMBOLS_PER_SLOT * np.arange(has_data.size), -1)
    decoding = DECODING_SYMBOLS[frame.capability][frame.numerology]
    decoding += _SHORT_BLOCK_SYMBOLS * (frame.capability == 1 and symbols <= 4)
    preparing = PREPARING_SYMBOLS[frame.capability][frame.numerology]
    length, other, can_send = SYMBOLS_PER_SLOT * frame.ttis // ticks, frame.ways()[1], starts >= 0

    def start_of(tick: int) -> int:
        turn, place = divmod(tick, len(starts))
        return turn * len(other) + max(starts[place], place * length)

    def answered(tick: int, sent: int) -> int:
        """Ticks until the next block, if it needs an answer to so many symbols sent in this one."""
        if frame.up:  # the station decodes, and prepares a grant
            step = _GRANT_SYMBOLS if mini_slots else SYMBOLS_PER_SLOT
            answer: float = step * math.ceil(
                (start_of(tick) + sent + (decoding + preparing) / 2) / step
            )
        else:
            step, answer = 1, start_of(tick) + sent + decoding
        while not (
            other[math.floor(answer) % len(other)] and other[math.ceil(answer) % len(other)]
        ):
            answer = math.floor(answer) + step
        # A slot's TTIs are decoded together, at its end.
        ahead = itertools.count(tick + (1 if mini_slots else ticks))
        ready = answer + 1 + preparing
        return next(t for t in ahead if can_send[t % len(starts)] and start_of(t) >= ready) - tick

    symbol_ms, here = 1 / (length * ticks), np.arange(len(starts))
    is_later = starts // SYMBOLS_PER_SLOT > here * length // SYMBOLS_PER_SLOT
    clock = Timing(
        first_ms=(length + preparing / 2 + symbols + decoding / 2) * symbol_ms,
        spread_ms=1 / ticks,
        deadline_ms=DEADLINE_MS,
        rate_window_ms=RATE_WINDOW_MS,
        attempts=frame.attempts,
        can_send=tuple(can_send.tolist()),
        retry_after=tuple(answered(tick, symbols) for tick in range(len(starts))),
        ticks=ticks,
        lead_ms=(length + preparing / 2) * symbol_ms,
        in_next_tti=tuple(is_later.tolist()),
    )
    if not frame.up:
        return clock
    period = ticks * frame.request_period_ms if frame.request_period_ms else 1
    may_ask, ahead = np.zeros(math.lcm(period, len(starts)), bool), clock.next_chance()
    for tick in range(0, len(may_ask), period):
        may_ask[(tick + ahead[(tick - 1) % len(ahead)] - 1) % len(may_ask)] = True
    return clock._replace(
        request_lag=_lags(may_ask, lambda tick: answered(tick, 1)),
        report_lag=_lags(can_send, lambda tick: answered(tick, symbols)),
    )


def _lags(can_send: np.ndarray, takes: Callable[[int], int]) -> tuple[int, ...]:
    """For each tick of a cycle, how far back the latest sending lies that has had its answer."""
    sent = np.flatnonzero(can_send)
    needed = np.array([takes(int(tick)) for tick in sent])
    ticks = np.arange(len(can_send))[:, None]
    return tuple(((ticks - sent - needed) % len(can_send) + needed).min(axis=1).tolist())
