"""NR as a phy: its settings, and the glue between the slot and `jaxran.radio.nr`."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.ops import draws
from jaxran.ops.cells import cells_last, shared, take
from jaxran.ops.sums import count, of_owner
from jaxran.radio.fading.tdl import Tdl
from jaxran.radio.grid import Grid, Shape
from jaxran.radio.model import Link, Model
from jaxran.radio.nr import embb, frame, reports, urllc
from jaxran.radio.nr import tables as standard
from jaxran.radio.nr.carrier import Carrier, lay_out
from jaxran.radio.nr.sizes import SUBCARRIERS, SYMBOLS_PER_SLOT
from jaxran.radio.phy import EmbbBlocks, EmbbDecoded, EmbbOffer, EmbbSent, UrllcOffer, UrllcSent
from jaxran.radio.phy.base import Phy
from jaxran.radio.site import Site, Split
from jaxran.radio.timing import Timing
from jaxran.radio.uplink import Uplink
from jaxran.settings import Real, choice, number, size, text

MAX_PRBS, MAX_PATTERN = 275, 40
_DUPLEX_MHZ = 190.0  # between the carriers of FDD, as in band n1
_FRAME_MS = 20  # that a TDD pattern must divide (TS 38.213, 11.1)
_LARGEST_OFFSET_DB = 20.0
_GAP_DB = 2.0  # about what LDPC and QAM need over Shannon's limit; it only informs schedulers
_SETTLING_SLOTS = 100  # the window of the mean rates, in which an outer loop can move by 10 dB


class State(NamedTuple):
    """One lane's link."""

    reports: reports.Reports
    offset_db: Array  # [users] the outer loop's; it does not move in a lane of mini-slots


class Tables(NamedTuple):
    """What one lane's link works out once."""

    even_w: Array  # [] the carrier's even power on one group
    efficiency: Array  # [] the share of the SINR that a receiver keeps
    blocks: Any  # `embb.EmbbTables` or `urllc.UrllcTables`


class Nr(Phy):
    """One layer of NR, with late reports, MCS tables, block errors and HARQ.

    The scenario's `block_error` is the error target of a URLLC block's first attempt.

    Example:
        Scenario(phy=Nr(bandwidth_mhz=100, tdd_pattern="DDDSU"), deadline_ms=2.0)
    """

    bandwidth_mhz: int | None = choice(
        None, standard.BANDWIDTHS_MHZ, doc="The carrier; if unset, the scenario's blocks"
    )
    numerology: int = choice(1, (0, 1, 2), doc="Subcarriers of 15, 30 or 60 kHz, for every lane")
    embb_group_prbs: int | None = size(None, 1, 64, doc="PRBs in an eMBB group; by the carrier")
    urllc_group_prbs: int | None = size(None, 1, 64, doc="In a URLLC group; a quarter of eMBB's")
    tdd_pattern: str | None = text(None, doc="Slots such as DDDSU; unset means FDD")
    special_downlink_symbols: int | None = size(None, 0, 13, doc="Of an S slot; usually 10")
    special_uplink_symbols: int | None = size(None, 0, 13, doc="Of an S slot; usually 2")
    report_period_ms: int = size(4, 1, 320, doc="Time between a user's channel reports")
    report_delay_ms: int = size(2, 0, 20, doc="How late a report is when it is first used")
    mcs_table: int = choice(2, (1, 2), doc="eMBB's table: up to 64-QAM or 256-QAM")
    embb_block_error: Real = number(0.1, 1e-4, 0.5, doc="What eMBB's outer loop holds")
    outer_loop_step_db: Real = number(0.5, 0, 5, doc="Its step after a failed block")
    urllc_margin_db: Real = number(2.0, -20, 40, doc="Taken off URLLC's reported SINR")
    urllc_symbols: int = size(2, 1, 8, doc="Symbols of a mini-slot that a URLLC block takes")
    harq_attempts: int = size(4, 1, 16, doc="The most attempts at a block, the first included")
    capability: int = choice(2, (1, 2), doc="The users' processing capability; 2 is the faster")
    control_symbols: int = size(1, 0, 3, doc="At the start of each TTI, closed to eMBB")
    embb_pilots_per_prb: int = size(12, 0, 48, doc="Resource elements in each TTI")
    urllc_pilots_per_prb: int = size(6, 0, 24, doc="Resource elements in each block")
    implementation_loss_db: Real = number(0.0, 0, 20, doc="What a real receiver loses")

    ignores: ClassVar = (
        *("embb_power_share", "embb_numerology", "urllc_numerology"),
        *("snr_threshold_db", "harm"),
    )

    def check(self) -> checks.Flag:
        checks.require(
            self.fixed_blocks() != 0,
            f"bandwidth_mhz = {self.bandwidth_mhz} is not an NR carrier at numerology "
            f"{self.numerology} (TS 38.101-1, table 5.3.2-1)",
        )
        _check_frame(self._frame(), self.tdd_pattern)
        if "S" not in self._frame().pattern:
            unset = self.special_downlink_symbols is None and self.special_uplink_symbols is None
            checks.require(unset, "the special symbols need a tdd_pattern with an S slot")
        checks.require(
            self.urllc_pilots_per_prb < SUBCARRIERS * self.urllc_symbols,
            "urllc_pilots_per_prb leaves no resource element for data in urllc_symbols",
        )
        return super().check()

    def check_in(self, scenario: Site) -> checks.Flag:
        carrier = self._carrier(scenario.blocks)
        checks.require(
            not scenario.urllc_wait, "urllc_wait is for the papers' link: under nr, set deadline_ms"
        )
        checks.require(
            carrier.prbs <= MAX_PRBS,
            f"blocks = {scenario.blocks} is {carrier.prbs} PRBs at numerology {self.numerology}, "
            f"and an NR carrier has {MAX_PRBS} at most",
        )
        checks.at_most("embb_group_prbs", carrier.embb_group, "the carrier's PRBs", carrier.prbs)
        return checks.require(
            carrier.embb_group % carrier.urllc_group == 0,
            f"urllc_group_prbs ({carrier.urllc_group}) must divide embb_group_prbs "
            f"({carrier.embb_group})",
        )

    def init(self, key: Array, link: Link) -> State:
        clocks = self.report_period_ms, self.report_delay_ms
        return State(reports.none_yet(link.users, link.most_prbs, *clocks), jnp.zeros(link.users))

    @cells_last
    def report(self, state: State, gain: Array, link: Link) -> tuple[State, Array]:
        clocks = self.report_period_ms, self.report_delay_ms
        latest = reports.updated(state.reports, gain, link.slot, *clocks)
        return state._replace(reports=latest), latest.known

    @cells_last
    def embb_offer(self, state: State, gain: Array, link: Link) -> EmbbOffer:
        """The report, scaled so that Shannon's formula gives about the rate that will arrive.

        A group on which no MCS would be decoded has a gain of 0.
        """
        table, tables = standard.mcs_table(self.mcs_table), link.tables
        top = 2 ** float(table.modulation_order[-1] * table.rate_x1024[-1] / 1024) - 1
        trust = _trust(state, link)[:, None]
        scaled = gain * (trust * 10 ** (-_GAP_DB / 10))
        scaled = jnp.minimum(scaled, top / jnp.maximum(tables.even_w, 1e-20))
        share = self._embb_sizes(link).data_share * (1 - self.embb_block_error)
        symbols_per_hz = SYMBOLS_PER_SLOT / 15  # the rest is cyclic prefix
        gain = jnp.where(_in_range(state, gain, link), scaled, 0)
        return EmbbOffer(gain, link.band.prb_mhz * symbols_per_hz * share)

    @cells_last
    def embb_blocks(self, state: State, owner: Array, sinr: Array, link: Link) -> EmbbBlocks:
        sizes = self._embb_sizes(link)
        length: Any = 0
        if len(sizes.bits) > 1:
            tti = link.slot % len(sizes.length_at) * link.ticks + link.tick
            length = take(shared(sizes.length_at.ravel()), tti)
        believed = sinr * of_owner(_trust(state, link)[:, None], owner)
        return embb.chosen(owner, believed, link.users, length, sizes, link.tables.blocks)

    @cells_last
    def decode_embb(
        self, key: Array, state: State, sent: EmbbSent, link: Link
    ) -> tuple[State, EmbbDecoded]:
        """Decode one TTI, and move the offsets so that first attempts fail at `embb_block_error`.

        An offset does not run on where no MCS is left to move to. At the highest, successes take
        it no lower than 0. Out of range it sinks back towards 0, so that the user is tried again.
        A block that fails for good counts once for each of its attempts.
        """
        blocks: Any = sent.blocks
        sizes, target = self._embb_sizes(link), self.embb_block_error
        error = jnp.minimum(embb.error(sent, blocks, link.tables.efficiency, sizes), blocks.error)
        luck = draws.uniform(key, 1, link.users)[0] * blocks.error
        undecoded, first = (
            (blocks.bits > 0) & (luck < error),
            (blocks.bits > 0) & (blocks.attempts == 0),
        )
        rate_mbps = jnp.where(undecoded, 0, blocks.bits * (link.ticks / 1000))

        entries = sizes.bits.shape[-1]
        covered = count(_in_range(state, state.reports.known, link), 1) > 0
        wasted = (undecoded & (blocks.attempts + 1 >= self.harq_attempts)) * blocks.attempts
        excess = jnp.where(covered, first * (undecoded - target), -target) + wasted * (1 - target)
        moved_db = state.offset_db + self.outer_loop_step_db * excess / (1 - target)
        is_held = first & (blocks.mcs % entries == entries - 1) | ~covered
        floor_db = jnp.where(is_held, jnp.minimum(state.offset_db, 0), -_LARGEST_OFFSET_DB)
        counts = count(first, 0), count(first & undecoded, 0)
        decoded = EmbbDecoded(rate_mbps[None], *counts, undecoded, error)
        return state._replace(offset_db=jnp.maximum(moved_db, floor_db)), decoded

    @cells_last
    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        even_w, efficiency, tables = link.tables
        sinr = gain * (even_w * efficiency * 10 ** (-self.urllc_margin_db / 10))
        sizes = self._urllc_sizes(link)
        given = link.packet_bytes, link.band.usable, link.full_power_prbs
        return urllc.offer(sinr, even_w, *given, sizes, tables)

    @cells_last
    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        return urllc.error(sent, link.tables.efficiency, self._urllc_sizes(link))

    @cells_last
    def tables(self, link: Link) -> Tables:
        usable = link.band.usable
        blocks: Any
        if link.slice == "urllc":
            target = link.scenario.block_error
            blocks = urllc.tables(self._urllc_sizes(link), link.packet_bytes, target, usable)
        else:
            blocks = embb.tables(self._embb_sizes(link), self.embb_block_error)
        even_w = link.band.budget_w / jnp.maximum(count(usable, 0), 1)
        return Tables(even_w, 10 ** (-self.implementation_loss_db / 10), blocks)

    def timing(self, mini_slots: bool = True) -> Timing:
        return frame.timing(self._frame(), mini_slots)

    def uplink_timing(self, mini_slots: bool, uplink: Uplink) -> Timing:
        """`timing` for a lane in which users send."""
        times = self._frame(up=True)._replace(request_period_ms=uplink.request_period_ms)
        return frame.timing(times, mini_slots)

    def uplink_grid(self, site: Any, config: Split) -> Grid:
        """`grid` for the uplink, at a nominal power of 1 W. Under FDD it has a carrier apart."""
        site = site.unchecked(power_w=1.0, noise_figure_db=site.uplink.station_noise_figure_db)
        grid = lay_out(self._carrier(site.blocks), self._frame(up=True), site, config)
        apart_mhz = _DUPLEX_MHZ * (self._frame().pattern == "D")
        embb, urllc = (x._replace(center_mhz=x.center_mhz + apart_mhz) for x in grid[:2])
        return grid._replace(embb=embb, urllc=urllc)

    def check_uplink(self, mini_slots: bool) -> None:
        """Refuse a frame that a station which also listens could not use."""
        times, typed = self._frame(up=True), f"tdd_pattern {self.tdd_pattern!r}"
        down, up = times.directions()
        checks.require(
            times.pattern == "D" or not (down & np.roll(up, -1)).any(),
            f"{typed} has no guard between downlink and uplink, which takes an S slot with a "
            "symbol for neither",
        )
        checks.require(
            _FRAME_MS * times.ttis % len(times.pattern) == 0,
            f"{typed} lasts {len(times.pattern) / times.ttis:g} ms, which must divide {_FRAME_MS}",
        )
        has_room = (times.urllc_starts() >= 0) if mini_slots else times.embb_mask()
        checks.require(has_room.any(), f"{typed} has no uplink stretch that holds a block")

    def usual_fading(self) -> Model:
        return Tdl()

    def settling_slots(self) -> int:
        return max(_SETTLING_SLOTS, 2 * (self.report_period_ms + self.report_delay_ms))

    def fixed_blocks(self) -> int | None:
        if self.bandwidth_mhz is None:
            return None
        column = standard.BANDWIDTHS_MHZ.index(self.bandwidth_mhz)
        return standard.CARRIER_PRBS[self.numerology][column] // self._prbs_per_block()

    def fixed_numerology(self) -> int:
        return self.numerology

    def blocks_per_step(self, blocks: int) -> int:
        return (
            math.lcm(self._carrier(blocks).embb_group, self._prbs_per_block())
            // self._prbs_per_block()
        )

    def largest_shape(self, site: Site) -> Shape:
        return self._carrier(site.blocks).shape(self._frame())

    def grid(self, site: Site, config: Split, shape: Shape) -> Grid:
        return lay_out(self._carrier(site.blocks), self._frame(), site, config)

    def _embb_sizes(self, link: Link) -> embb.Sizes:
        carrier = self._carrier(link.scenario.blocks)
        return embb.sizes(carrier, self._frame(link.up), self.mcs_table, self.embb_pilots_per_prb)

    def _urllc_sizes(self, link: Link) -> urllc.Sizes:
        carrier = self._carrier(link.scenario.blocks)
        return urllc.sizes(carrier, self._frame(link.up), self.urllc_pilots_per_prb)

    def _prbs_per_block(self) -> int:
        return 4 >> self.numerology

    def _carrier(self, blocks: int) -> Carrier:
        prbs = blocks * self._prbs_per_block()
        usual = next((group for most, group in standard.GROUP_PRBS.items() if prbs <= most), 1)
        group = self.embb_group_prbs or min(usual, prbs)
        return Carrier(prbs, group, self.urllc_group_prbs or (1 if group % 4 else group // 4))

    def _frame(self, up: bool = False) -> frame.Frame:
        pattern = "D" if self.tdd_pattern is None else self.tdd_pattern.strip().upper()
        pattern = pattern[: (2 * pattern).find(pattern, 1)]  # its shortest period
        down, back = standard.special_symbols(pattern)
        down = down if self.special_downlink_symbols is None else self.special_downlink_symbols
        back = back if self.special_uplink_symbols is None else self.special_uplink_symbols
        symbols = self.control_symbols, self.urllc_symbols
        return frame.Frame(
            self.numerology,
            pattern,
            (down, back),
            *symbols,
            self.capability,
            self.harq_attempts,
            up,
        )


def _trust(state: State, link: Link) -> Array:
    """[users] the share of a reported SINR that the station counts on."""
    return link.tables.efficiency * jnp.exp(state.offset_db * (-math.log(10) / 10))


def _in_range(state: State, gain: Array, link: Link) -> Array:
    """[users, groups] whether the lowest MCS is expected to be decoded, at even power."""
    trust = jnp.where(state.offset_db < _LARGEST_OFFSET_DB, _trust(state, link), 0)
    sinr = gain * (link.tables.even_w * trust[:, None])
    return link.band.usable & (sinr >= link.tables.blocks.lowest_sinr)


def _check_frame(times: frame.Frame, typed: str | None) -> None:
    checks.require(
        0 < len(times.pattern) <= MAX_PATTERN and set(times.pattern) <= set("DSU"),
        f"tdd_pattern must be up to {MAX_PATTERN} of the letters D, S and U, got {typed!r:.60}",
    )
    checks.at_most(
        "special_downlink_symbols + special_uplink_symbols", sum(times.special), "a slot", 14
    )
    checks.at_most(
        "urllc_symbols", times.urllc_symbols, "a mini-slot's symbols", times.mini_slot_symbols
    )
    checks.require(
        times.urllc_starts().max() >= 0, f"tdd_pattern {typed!r} has no downlink mini-slot"
    )
    checks.require(times.directions()[1].any(), f"tdd_pattern {typed!r} has no uplink for feedback")
