"""NR as a phy: its settings, and the glue between the slot and `jaxran.radio.nr`."""

import functools
import math
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.ops import draws
from jaxran.ops.cells import cells_last, shared, take
from jaxran.ops.compiler import rarely
from jaxran.ops.sums import count, of_owner
from jaxran.radio.fading.tdl import Tdl
from jaxran.radio.grid import Grid, Shape
from jaxran.radio.model import Link, Model
from jaxran.radio.nr import code_blocks, control, embb, frame, reports, urllc
from jaxran.radio.nr import tables as standard
from jaxran.radio.nr.carrier import Carrier, lay_out
from jaxran.radio.nr.sizes import SUBCARRIERS, SYMBOLS_PER_SLOT
from jaxran.radio.phy import (
    EmbbBlocks,
    EmbbDecoded,
    EmbbOffer,
    EmbbSent,
    Grants,
    Rules,
    UrllcOffer,
    UrllcSent,
)
from jaxran.radio.phy.base import Phy
from jaxran.radio.site import Site, Split
from jaxran.radio.timing import Timing
from jaxran.radio.uplink import Uplink
from jaxran.settings import Real, choice, flag, number, size, text

MAX_PRBS, MAX_PATTERN = 275, 40
_DUPLEX_MHZ = 190.0  # between the carriers of FDD, as in band n1
_FRAME_MS = 20  # that a TDD pattern must divide (TS 38.213, 11.1)
_LARGEST_OFFSET_DB = 20.0
_GAP_DB = 2.0  # about what LDPC and QAM need over Shannon's limit; it only informs schedulers
_SETTLING_SLOTS = 100  # the window of the mean rates, in which an outer loop can move by 10 dB

# The settings that `ideal` decides when they are unset: on the ideal link, and otherwise
_WAYS = {
    "urllc_grants": ("any", "runs"),
    "cqi": ("exact", "two_bit"),
    "preemption": ("exact", "ignore"),
    "control": ("free", "cces"),
}


class State(NamedTuple):
    """One lane's link."""

    reports: reports.Reports
    offset_db: Array  # [users] the outer loop's; it does not move in a lane of mini-slots


class Tables(NamedTuple):
    """What one lane's link works out once."""

    even_w: Array  # [] the carrier's even power on one group
    efficiency: Array  # [] the share of the SINR that a receiver keeps, times any repetitions
    blocks: Any  # `embb.EmbbTables` or `urllc.UrllcTables`
    cqi_sinr: Any  # [15] from which each CQI is reported; None if reports are exact
    grant_sinr: Any  # [5] that each aggregation level needs; None if control is free


class Nr(Phy):
    """One layer of NR, with late reports, MCS tables, block errors, HARQ and control.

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
    fixed_mcs: int | None = size(None, 0, 28, doc="eMBB's MCS, in place of link adaptation")
    ideal: bool = flag(False, doc="Any groups, exact reports and punctures, and free control")
    urllc_grants: str | None = choice(
        None, ("runs", "any"), doc="One run of interleaved groups, or on the ideal link any groups"
    )
    cqi: str | None = choice(
        None, ("two_bit", "four_bit", "exact"), doc="A subband's report; exact on the ideal link"
    )
    preemption: str | None = choice(
        None, ("ignore", "erase", "exact"), doc="What users do with the indication of punctures"
    )
    control: str | None = choice(
        None, ("cces", "free"), doc="Whether grants take CCEs and can fail; free on the ideal link"
    )
    code_block_groups: int = choice(8, (1, 2, 4, 6, 8), doc="That go again apart, under punctures")
    nack_error: Real = number(1e-3, 0, 1, doc="The chance that a NACK is read as an ACK")
    silence_error: Real = number(1e-2, 0, 1, doc="The chance that silence is read as an ACK")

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
        if not self.ideal:
            _check_deployable(self._frame(), self.tdd_pattern)
        checks.require(
            self.control_symbols > 0 or self.has_free_control(),
            'control_symbols = 0 leaves no CCEs for grants: set control = "free", or ideal = true',
        )
        if self.fixed_mcs is not None:
            top = len(standard.MCS[self.mcs_table]) - 1
            checks.at_most("fixed_mcs", self.fixed_mcs, "the table's highest", top)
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
        checks.at_most("embb_group_prbs", carrier.embb_group, "the band's PRBs", carrier.in_blocks)
        return checks.require(
            carrier.embb_group % carrier.urllc_group == 0,
            f"urllc_group_prbs ({carrier.urllc_group}) must divide embb_group_prbs "
            f"({carrier.embb_group})",
        )

    def way(self, name: str) -> str:
        """What holds for `urllc_grants`, `cqi`, `preemption` or `control`."""
        return getattr(self, name) or _WAYS[name][not self.ideal]

    def is_tdd(self) -> bool:
        return self._frame().pattern != "D"

    def has_free_control(self) -> bool:
        return self.way("control") == "free"

    def without_effect(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        if self.has_free_control():
            unused |= dict.fromkeys(("nack_error", "silence_error"), "while control is free")
        if self.way("preemption") == "exact":
            unused["code_block_groups"] = "while punctures are exact"
        return unused

    def rules(self, site: Site, lane: tuple[bool, bool], lanes: Collection[Any]) -> Rules:
        """Where both clocks run, each is sure of half the CCEs. No lane has less than one."""
        (mini_slots, up), carrier = lane, self._carrier(site.blocks)
        is_shared, cces = (not mini_slots, up) in lanes, 0
        if not self.has_free_control():
            cces = control.pool(carrier, self._frame(), any(each[1] for each in lanes))
            cces = max((cces + mini_slots) // 2 if is_shared else cces, 1)
        if mini_slots:
            bundle = 2 if carrier.urllc_group == 1 else 1
            return Rules(bundle=bundle * (self.way("urllc_grants") == "runs"), cces=cces)
        is_cut = is_shared and self.way("preemption") != "exact"
        return Rules(code_block_groups=self.code_block_groups * is_cut, cces=cces)

    def init(self, key: Array, link: Link) -> State:
        clocks = self.report_period_ms, self.report_delay_ms
        return State(reports.none_yet(link.users, link.most_prbs, *clocks), jnp.zeros(link.users))

    @cells_last
    def report(self, state: State, gain: Array, link: Link) -> tuple[State, Array]:
        clocks = self.report_period_ms, self.report_delay_ms
        if self._has_cqi(link):
            is_due = (link.slot % self.report_period_ms == 0) | ~state.reports.started
            gain = rarely(is_due, functools.partial(self._quantised, gain, link), lambda: gain)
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
        if sizes.length_at.any():
            tti = link.slot % len(sizes.length_at) * link.ticks + link.tick
            length = take(shared(sizes.length_at.ravel()), tti)
        believed = sinr * of_owner(_trust(state, link)[:, None], owner)
        return embb.chosen(owner, believed, length, link, sizes, link.tables.blocks)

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
        got, is_sent = self._attempt(key, sent, link), blocks.bits > 0
        undecoded, blamed = is_sent & got.failed, is_sent & got.is_blamed
        first = is_sent & (blocks.attempts == 0)
        rate_mbps = jnp.where(undecoded, 0, blocks.bits * (link.ticks / 1000))

        entries = sizes.bits.shape[-1]
        covered = count(_in_range(state, state.reports.known, link), 1) > 0
        wasted = (blamed & (blocks.attempts + 1 >= self.harq_attempts)) * blocks.attempts
        excess = jnp.where(covered, first * (blamed - target), -target) + wasted * (1 - target)
        step_db = self.outer_loop_step_db * (self.fixed_mcs is None)
        moved_db = state.offset_db + step_db * excess / (1 - target)
        is_held = first & (blocks.mcs % entries == entries - 1) | ~covered
        floor_db = jnp.where(is_held, jnp.minimum(state.offset_db, 0), -_LARGEST_OFFSET_DB)
        counts = count(first, 0), count(first & undecoded, 0)
        decoded = EmbbDecoded(
            rate_mbps[None], *counts, undecoded, got.error, got.groups, got.resent
        )
        return state._replace(offset_db=jnp.maximum(moved_db, floor_db)), decoded

    @cells_last
    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        even_w, efficiency, tables, *_ = link.tables
        sinr = gain * (even_w * efficiency * 10 ** (-self.urllc_margin_db / 10))
        sizes = self._urllc_sizes(link)
        given = link.packet_bytes, link.band.usable, link.full_power_prbs
        return urllc.offer(sinr, even_w, *given, sizes, tables)

    @cells_last
    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        return urllc.error(sent, link.tables.efficiency, self._urllc_sizes(link))

    @cells_last
    def grants(self, reported: Array | None, sinr: Array, link: Link) -> Grants:
        """From the downlink's [users, groups] SINRs, as reported, if they are, and in truth."""
        efficiency, usable = self._efficiency(), link.band.usable
        believed = sinr = urllc.over_band(sinr * efficiency, usable)
        if reported is not None:
            believed = urllc.over_band(reported * efficiency, usable)
        if link.slice == "urllc":
            believed *= 10 ** (-self.urllc_margin_db / 10)
        cces = control.level(believed, link.tables.grant_sinr, link.cces)
        return Grants(cces, control.missed(sinr, cces))

    @cells_last
    def tables(self, link: Link) -> Tables:
        usable, efficiency, cqi_sinr = link.band.usable, self._efficiency(), None
        blocks: Any
        if link.slice == "urllc":
            target, in_runs = link.scenario.block_error, self.way("urllc_grants") == "runs"
            sizes = self._urllc_sizes(link)
            blocks = urllc.tables(sizes, link.packet_bytes, target, usable, in_runs)
            efficiency *= link.scenario.uplink.repetitions if link.up else 1
            if self._has_cqi(link):
                cqi_sinr = reports.cqi_sinrs(urllc.TABLE)
        else:
            target = control.USUAL_ERROR
            blocks = embb.tables(self._embb_sizes(link), self.embb_block_error, self.fixed_mcs)
            if self._has_cqi(link):  # the lowest CQI has no MCS of its own
                cqi_sinr = jnp.maximum(reports.cqi_sinrs(self.mcs_table), 1.01 * blocks.lowest_sinr)
        even_w = link.band.budget_w / jnp.maximum(count(usable, 0), 1)
        grant_sinr = control.required_sinr(target) if link.cces else None
        return Tables(even_w, efficiency, blocks, cqi_sinr, grant_sinr)

    def timing(self, mini_slots: bool = True) -> Timing:
        return frame.timing(self._frame(), mini_slots)

    def uplink_timing(self, mini_slots: bool, uplink: Uplink) -> Timing:
        """`timing` for a lane in which users send."""
        return frame.timing(self._uplink_frame(uplink), mini_slots)

    def uplink_grid(self, site: Any, config: Split) -> Grid:
        """`grid` for the uplink, at a nominal power of 1 W. Under FDD it has a carrier apart."""
        site = site.unchecked(power_w=1.0, noise_figure_db=site.uplink.station_noise_figure_db)
        grid = lay_out(self._carrier(site.blocks), self._uplink_frame(site.uplink), site, config)
        apart_mhz = _DUPLEX_MHZ * (not self.is_tdd())
        embb, urllc = (x._replace(center_mhz=x.center_mhz + apart_mhz) for x in grid[:2])
        return grid._replace(embb=embb, urllc=urllc)

    def check_uplink(self, mini_slots: bool, uplink: Uplink) -> None:
        """Refuse a frame that a station which also listens could not use."""
        times = self._uplink_frame(uplink)
        _check_deployable(times, self.tdd_pattern)
        if mini_slots:
            checks.at_most("repetitions x urllc_symbols", times.block_symbols, "a slot", 14)
        has_room = (times.urllc_starts() >= 0) if mini_slots else times.embb_mask()
        checks.require(
            has_room.any(),
            f"tdd_pattern {self.tdd_pattern!r} has no uplink stretch that holds a block",
        )

    def usual_fading(self) -> Model:
        return Tdl()

    def settling_slots(self) -> int:
        return max(_SETTLING_SLOTS, 2 * (self.report_period_ms + self.report_delay_ms))

    def fixed_blocks(self) -> int | None:
        return None if self.bandwidth_mhz is None else self._prbs(0) // self._prbs_per_block()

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

    def _has_cqi(self, link: Link) -> bool:
        """In the uplink the station measures for itself."""
        return self.way("cqi") != "exact" and not link.up

    def _quantised(self, gain: Array, link: Link) -> Array:
        carrier, tables = self._carrier(link.scenario.blocks), link.tables
        group = carrier.urllc_group if link.slice == "urllc" else carrier.embb_group
        width = max(_by_band(standard.SUBBAND_PRBS, carrier.prbs) // group, 1)
        heard_w = jnp.maximum(tables.even_w * tables.efficiency, 1e-20)
        given = link.band.usable, tables.cqi_sinr, width, self.way("cqi") == "two_bit"
        return reports.quantised(gain * heard_w, *given) / heard_w

    def _attempt(self, key: Array, sent: EmbbSent, link: Link) -> code_blocks.Decoded:
        """How the blocks fare. The error is the chance that this attempt and all earlier fail."""
        blocks: Any = sent.blocks
        sinr, sizes = sent.sinr[0] * link.tables.efficiency, self._embb_sizes(link)
        if (cuts := sent.cuts) is None:
            seen = embb.reception(sinr, 1 - sent.punctured[0], sent, link, sizes)
            error = jnp.minimum(embb.error(seen), blocks.error)
            failed = draws.uniform(key, 1, link.users)[0] * blocks.error < error
            return code_blocks.Decoded(None, error, failed, failed, None)  # type: ignore[arg-type]
        # A station that cancels a part of a user's block knows exactly which.
        is_marked = self.way("preemption") == "erase" and not link.up
        seen, luck = (
            embb.reception(sinr, 1.0, sent, link, sizes),
            draws.uniform(key, self.code_block_groups, link.users),
        )
        hit = code_blocks.marked(cuts.hit, sent.owner) if is_marked else cuts.hit
        taken = code_blocks.shares_by_user(hit, sent.owner, link.band.widths, seen)
        got = code_blocks.decoded(blocks.groups, seen, taken, cuts, luck, is_marked or link.up)
        return got._replace(error=got.error * blocks.error)

    def _efficiency(self) -> Any:
        return 10 ** (-self.implementation_loss_db / 10)

    def _embb_sizes(self, link: Link) -> embb.Sizes:
        carrier = self._carrier(link.scenario.blocks)
        return embb.sizes(carrier, self._frame(link.up), self.mcs_table, self.embb_pilots_per_prb)

    def _urllc_sizes(self, link: Link) -> urllc.Sizes:
        carrier = self._carrier(link.scenario.blocks)
        return urllc.sizes(carrier, self._frame(link.up), self.urllc_pilots_per_prb)

    def _prbs_per_block(self) -> int:
        return 4 >> self.numerology

    def _prbs(self, blocks: int) -> int:
        if self.bandwidth_mhz is None:
            return blocks * self._prbs_per_block()
        column = standard.BANDWIDTHS_MHZ.index(self.bandwidth_mhz)
        return standard.CARRIER_PRBS[self.numerology][column]

    def _carrier(self, blocks: int) -> Carrier:
        prbs, in_blocks = self._prbs(blocks), blocks * self._prbs_per_block()
        group = self.embb_group_prbs or min(_by_band(standard.GROUP_PRBS, prbs), prbs)
        part = self.urllc_group_prbs or (1 if group % 4 else group // 4)
        return Carrier(prbs, in_blocks, group, part)

    def _uplink_frame(self, uplink: Uplink) -> frame.Frame:
        own = {name: getattr(uplink, name) for name in ("request_period_ms", "repetitions")}
        return self._frame(up=True)._replace(**own)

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
            marked_symbols=2 if self.way("preemption") == "erase" and not up else 1,
        )


def _by_band(sizes: dict[int, int], prbs: int) -> int:
    """The entry for a band of so many PRBs, of a table by the widest band for each."""
    return next((size for most, size in sizes.items() if prbs <= most), 1)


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


def _check_deployable(times: frame.Frame, typed: str | None) -> None:
    down, up = times.directions()
    checks.require(
        times.pattern == "D" or not (down & np.roll(up, -1)).any(),
        f"tdd_pattern {typed!r} has no guard between downlink and uplink, which takes an S slot "
        "with a symbol for neither",
    )
    checks.require(
        _FRAME_MS * times.ttis % len(times.pattern) == 0,
        f"tdd_pattern {typed!r} lasts {len(times.pattern) / times.ttis:g} ms, which must divide "
        f"{_FRAME_MS}",
    )
