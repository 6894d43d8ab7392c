"""Coupled NR cells under DDDSU at 40 MHz in plain NumPy, symbol by symbol, with its own draws.

Each cell has two full buffers, which keep to their halves of the band, and two users with packets.
Every code block is laid on its own resource elements, and meets the interference that is there.
"""

import functools
import math
from types import SimpleNamespace

import numpy as np
from scipy import optimize, special

from jaxran.radio.nr.tables import CQI, CQI_ERROR, MCS
from tests.radio.test_nr import size_by_the_standard

PRBS, GROUPS, N1, N2, LIFE = 106, 53, 4.5, 5.5, 26
FRAME = np.array(list("d" * 52 + "--" + "u" * 16))
HALVES = np.arange(48), np.arange(48, PRBS)
RBG = np.minimum(np.arange(PRBS) // 8, 12)
INTERLEAVED = [*(j % 2 * 26 + j // 2 for j in range(52)), 52]  # TS 38.211, 7.3.1.6


def fade(xp, user, mhz, slot):
    return 1 + 0.7 * xp.cos(mhz / 2 + 2 * user + slot / 6)


def error(sinr, bits, uses, order):
    rate = bits / np.maximum(uses * order, 1e-9)
    repeats, r = np.maximum(0.2 / rate, 1), np.clip(rate, 0.2, 0.95)
    y = sinr * repeats / 10 ** (0.085 + 0.047 * (order - 2) * (1 - r) + r**4 * (0.22 - 4.2 / bits))
    spread = (1.33 - 9.2 * r / bits) * np.sqrt(uses / repeats * y * (2 + y) + 1e-20) / (1 + y)
    chance = special.ndtr((bits * np.log(2) - uses / repeats * np.log1p(y)) / spread)
    return np.where(rate > 0.95, 1, chance)


def eesm(sinr, beta):
    return -beta * (special.logsumexp(-np.ravel(sinr)[:, None] / beta, 0) - np.log(np.size(sinr)))


@functools.cache
def blocks(table, elements):
    """For each MCS: the size, the code blocks, and the bits in each."""
    size = np.array([size_by_the_standard(table, m, elements) for m in range(len(MCS[table]))])
    most = np.where(np.transpose(MCS[table])[1] <= 256, 3816, 8424)
    count = np.where(size > 3824, -(-(size + 24) // most), 1)
    return size, count, (size + np.where(size > 3824, 24, 16)) / count + 24 * (count > 1)


@functools.cache
def cqi_levels(table):
    def level(order, rate):
        code = 1056 * order * rate / 1024, 1056, order
        return optimize.brentq(lambda s: error(s, *code) - CQI_ERROR[table], 1e-4, 1e4)

    return np.array([0, *(level(*entry) for entry in CQI[table])])


def as_reported(sinr, table):
    """[prbs] in subbands of 8 PRBs, each within -1 and 2 of the wideband CQI."""
    levels, nats = cqi_levels(table), np.log1p(sinr)
    subbands = np.array([nats[first : first + 8].mean() for first in range(0, PRBS, 8)])
    wide, *each = np.searchsorted(np.log1p(levels), [nats.mean(), *subbands]) - 1
    return levels[np.clip(each, wide - 1, wide + 2)][np.arange(PRBS) // 8]


class Way:
    """One direction. `gains` are [cells, 4 users, stations], the full buffers first."""

    def __init__(self, rng, gains, up, margin_db, load):
        self.rng, self.gains, self.up, self.margin_db, self.load = rng, gains, up, margin_db, load
        self.cells, self.letter = range(len(gains)), "du"[up]
        self.noise_w = 0.36 * 10 ** (-14.4 + (0.5 if up else 0.9))
        self.own = gains[self.cells, :, self.cells]
        self.prb_w = 2e-9 * self.own**-0.6 if up else np.full(self.own.shape, 1 / PRBS)
        self.offset_db, self.bits = np.zeros((2, len(gains), 2))
        self.waiting = [[[], []] for _ in gains]
        self.again = [[[], []] for _ in gains]  # by cell and clock: the blocks of each tick
        self.recalled = np.full((2, len(gains), PRBS), 0.0 if up else 1 / PRBS)
        self.measured, self.fates = [], {}

    def fits(self, start, symbols):
        return (FRAME[np.arange(start, start + symbols) % 70] == self.letter).all()

    def data_symbols(self, tti):
        symbols = np.arange(13) + 14 * tti + (not self.up)
        symbols = symbols[FRAME[symbols % 70] == self.letter]
        return symbols if len(symbols) >= 4 else []

    def ready(self, end, step):
        """The symbol from which a failed block can go again."""
        at = step * math.ceil((end + (N1 + N2) / 2) / step) if self.up else end + N1
        while {FRAME[f(at) % 70] for f in (math.floor, math.ceil)} != {"ud"[self.up]}:
            at = math.floor(at) + (step if self.up else 1)
        return at + 1 + N2

    def wanted(self, cell, user, slot):
        """[prbs] the signal that arrives. Fading is read at the middle of each group."""
        middle = (RBG + 0.5) * 8 if user < 2 else (np.arange(PRBS) // 2 + 0.5) * 2
        return (
            self.prb_w[cell, user] * self.own[cell, user] * fade(np, user % 2, 0.36 * middle, slot)
        )

    def unwanted(self, cell, user, air):
        """Noise and interference, from what each cell sends or, going up, each station gets."""
        others = np.where(np.array(self.cells) == cell, 0, self.gains[cell, user])
        return self.noise_w + (air[cell] if self.up else np.tensordot(others, air, 1))

    def slot(self, slot):
        def measure(cell, user):
            sinr = self.wanted(cell, user, slot) / self.unwanted(
                cell, user, self.recalled[user // 2]
            )
            return sinr if self.up else as_reported(sinr, 2 + user // 2)

        self.measured.append(slot % 4 or [[measure(c, u) for u in range(4)] for c in self.cells])
        self.known = self.measured[max(slot - 2, 0) // 4 * 4]
        self.sender = np.full((len(self.cells), 28, PRBS), -1)
        ttis = [[self.send_tti(c, 2 * slot + t) for t in range(2)] for c in self.cells]
        starts = [self.clearest(c) for c in self.cells]
        for tick in range(7 * slot, 7 * slot + 7):
            sent = [self.send_mini(c, tick, starts[c]) for c in self.cells]
            for cell in self.cells:
                self.decode_mini(cell, tick, sent[cell])
        air = self.air()
        for cell, t in np.ndindex(len(self.cells), 2):
            self.decode_tti(cell, 2 * slot + t, ttis[cell][t], air)
        if len(data := np.r_[self.data_symbols(2 * slot), self.data_symbols(2 * slot + 1)]):
            now = np.stack([air[:, data.astype(int) % 28].mean(axis=1), air.max(axis=1)])
            mean, peak = self.recalled
            slowly = [mean + (now[0] - mean) / 16, np.maximum(now[1], peak * 15 / 16)]
            self.recalled = np.stack(slowly) if self.up else now

    def air(self):
        """[cells, symbols, prbs]"""
        sent_w = [(self.sender[c] >= 0) * self.prb_w[c][self.sender[c]] for c in self.cells]
        if not self.up:
            return np.stack(sent_w)
        return np.stack(
            [
                sum(
                    sent_w[c] * self.gains[c, self.sender[c], station]
                    for c in self.cells
                    if c != station
                )
                for station in self.cells
            ]
        )

    def due(self, cell, clock, start):
        ticks = self.again[cell][clock]
        first = next((each for each in ticks if each and each[0].ready <= start), [])
        ticks[:] = [each for each in ticks if each and each is not first]
        return first

    def send_tti(self, cell, tti):
        if not len(symbols := self.data_symbols(tti)):
            return []
        sent, (orders, _, betas) = self.due(cell, 0, 14 * tti), np.transpose(MCS[2])
        for user in {0, 1} - {block.user for block in sent}:
            prbs, elements = HALVES[user], len(HALVES[user]) * (12 * len(symbols) - 12)
            size, count, bits = blocks(2, elements)
            believed = self.known[cell][user][prbs] / 10 ** (self.offset_db[cell, user] / 10)
            each = error(eesm(believed, betas), bits, elements / count, orders)
            mcs = max(np.flatnonzero(1 - (1 - each) ** count <= 0.1), default=0)
            block = SimpleNamespace(
                user=user, prbs=prbs, size=size[mcs], symbols=len(symbols), tries=0
            )
            block.code, block.mcs = (bits[mcs], elements / count[mcs], orders[mcs]), mcs
            block.groups = np.array_split(np.arange(count[mcs]), min(count[mcs], 8))
            block.energy, block.erased = np.zeros(count[mcs]), np.ones(count[mcs])
            block.luck = self.rng.random(count[mcs])
            sent.append(block)
        for block in sent:
            self.sender[cell][np.ix_(symbols % 28, block.prbs)] = block.user
        return sent

    def decode_tti(self, cell, tti, sent, air):
        failed = []
        for block in sent:
            place, user = np.ix_(self.data_symbols(tti) % 28, block.prbs), block.user
            sinr = self.wanted(cell, user, tti // 2) / self.unwanted(cell, user, air)
            sinr, cut = (np.repeat(x[place].ravel(), 12) for x in (sinr, self.sender[cell] >= 2))
            numbers, shares = np.concatenate(block.groups), {}
            for number, at in zip(
                numbers, np.array_split(np.arange(len(cut)), len(numbers)), strict=True
            ):
                s, e = eesm(sinr[at[::12]], np.array([MCS[2][block.mcs][2]]))[0], cut[at].mean()
                s, kept = (s, 1 - e) if self.up else ((1 - e) ** 2 * s / (1 + e * (2 - e) * s), 1)
                kept, shares[number] = kept * min(len(place[0]) / block.symbols, 1), e
                block.energy[number] += kept * s
                block.erased[number] *= 1 - kept
            (bits, uses, order), left = block.code, np.maximum(1 - block.erased, 1e-9)
            fails = block.luck < error(block.energy / left, bits, uses * left, order)
            spared = [x for x in block.groups if not any(shares[n] for n in x)] or block.groups
            is_blamed = any(fails[group].any() for group in spared)
            block.groups, block.tries = [x for x in block.groups if fails[x].any()], block.tries + 1
            if block.tries == 1:
                floor_db = min(self.offset_db[cell, user], 0) if block.mcs == 27 else -20
                moved_db = self.offset_db[cell, user] + (0.5 if is_blamed else -0.5 / 9)
                self.offset_db[cell, user] = max(moved_db, floor_db)
            if not block.groups:
                self.bits[cell, user] += block.size
            elif block.tries < 4:
                whole = np.unique(RBG[HALVES[user]])
                kept = whole[: math.ceil(len(whole) * sum(map(len, block.groups)) / len(fails))]
                block.prbs = block.prbs[np.isin(RBG[block.prbs], kept)]
                block.ready = max(self.ready(14 * tti + 14, 14), 14 * tti + 28)
                failed.append(block)
            else:
                self.offset_db[cell, user] += 1.5 * is_blamed
        self.again[cell][0].append(failed)

    def clearest(self, cell):
        held = (self.sender[cell] >= 0).any(axis=0)[::2][INTERLEAVED]
        cost = np.convolve(held, np.ones(6), "valid")
        ahead = (np.arange(len(cost)) - self.rng.integers(GROUPS - 6)) % GROUPS
        return np.lexsort((ahead, cost))[0]

    def start_of(self, tick):
        starts = (x for x in range(4 * tick, 4 * tick + 4) if x % 14 <= 12 and self.fits(x, 2))
        return next(starts, None)

    def send_mini(self, cell, tick, first):
        for queue in self.waiting[cell]:
            queue += [tick] * self.rng.poisson(self.load / 7)
        if (start := self.start_of(tick)) is None:
            return []
        again, new = self.due(cell, 1, start), []
        for user in {2, 3} - {block.user for block in again}:
            if packets := self.waiting[cell][user - 2]:
                new.append(self.new_mini(cell, user, packets))
                self.waiting[cell][user - 2] = []
        place, resent = 0, sum(len(block.sinr) for block in again)
        for block in again + new:
            if new and block is new[0]:
                place = max(min(first, GROUPS - sum(len(x.sinr) for x in new)), resent)
            groups, place = INTERLEAVED[place : place + len(block.sinr)], place + len(block.sinr)
            block.prbs = 2 * np.array(groups)
            self.sender[cell][
                np.ix_(np.r_[start, start + 1] % 28, np.r_[block.prbs, block.prbs + 1])
            ] = block.user
        return again + new

    def new_mini(self, cell, user, packets):
        believed, (orders, _, betas) = (
            self.known[cell][user] / 10 ** (self.margin_db / 10),
            np.transpose(MCS[3]),
        )
        typical = eesm(believed, np.array([1.6]))[0]

        def sized(mcs, bits):
            for groups in range(1, 400):
                size, _, coded = (x[mcs] for x in blocks(3, 36 * groups))
                if size >= bits and coded <= 0.95 * 36 * groups * orders[mcs]:
                    return groups, (coded, 36 * groups, orders[mcs])

        for mcs in range(28, -1, -1):
            groups, code = sized(mcs, 256)
            imagined = np.where(np.arange(groups) < groups / 2, believed.min(), typical)
            if error(eesm(imagined, betas[[mcs]])[0], *code) <= 1e-6:
                break
        groups, code = sized(mcs, 256 * len(packets))
        fields = {"user": user, "packets": packets, "code": code, "beta": betas[[mcs]], "tries": 0}
        return SimpleNamespace(**fields, sinr=np.zeros(groups), luck=self.rng.random())

    def decode_mini(self, cell, tick, sent):
        failed, start = [], self.start_of(tick)
        for block in sent:
            fates = self.fates.setdefault((cell, block.user), [])
            unwanted = self.unwanted(cell, block.user, self.air()[:, start % 28 + (not self.up)])
            block.sinr += (self.wanted(cell, block.user, tick // 7) / unwanted)[block.prbs]
            block.tries, block.ready = block.tries + 1, self.ready(start + 2, 2)
            if block.luck >= error(eesm(block.sinr, block.beta)[0], *block.code):
                fates += [(arrival, tick, tick - arrival < LIFE) for arrival in block.packets]
                continue
            retry = next(
                t for t in range(tick, tick + 99) if (self.start_of(t) or 0) >= block.ready
            )
            alive = [t for t in block.packets if retry - t < LIFE and block.tries < 4]
            fates += [(arrival, tick, False) for arrival in block.packets if arrival not in alive]
            block.packets = alive
            failed += [block] * bool(alive)
        self.again[cell][1].append(failed)


def run(rng, gains, up, margin_db, load, slots):
    """Each full buffer's Mbit/s, and the packets' loss and mean wait in mini-slots."""
    way = Way(rng, gains, up, margin_db, load)
    for slot in range(slots):
        way.slot(slot)
    waits, packets = [], 0
    for fates in way.fates.values():  # a packet is handed on after all the earlier ones
        arrival, settled, is_in_time = np.transpose(sorted(fates))
        settled = np.maximum.accumulate(np.minimum(settled, arrival + LIFE - 1))
        waits, packets = [*waits, *(settled - arrival)[is_in_time > 0]], packets + len(fates)
    return way.bits / slots / 1000, 1 - len(waits) / packets, np.mean(waits)
