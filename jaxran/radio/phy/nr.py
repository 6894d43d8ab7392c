"""The NR downlink as a phy: its settings, and the glue between the slot and `jaxran.radio.nr`."""

import math
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.radio.grid import Grid, Shape
from jaxran.radio.model import Link
from jaxran.radio.nr import embb, frame, reports, urllc
from jaxran.radio.nr import tables as standard
from jaxran.radio.nr.carrier import Carrier, lay_out
from jaxran.radio.nr.sizes import SUBCARRIERS, SYMBOLS_A_SLOT
from jaxran.radio.phy import EmbbDecoded, EmbbOffer, EmbbSent, UrllcOffer, UrllcSent
from jaxran.radio.phy.shannon import Shannon
from jaxran.radio.timing import Timing
from jaxran.settings import Real, choice, number, size, text

if TYPE_CHECKING:
    from jaxran.scenario import Scenario
    from jaxran.slices import SliceConfig

MAX_PRBS, MAX_PATTERN = 275, 40
_LARGEST_OFFSET_DB = 20.0
_GAP_DB = 2.0  # about what LDPC and QAM need over Shannon's limit; it only informs schedulers


class State(NamedTuple):
    """One slice's link."""

    reports: reports.Reports
    offset_db: Array  # [users] the outer loop's; eMBB alone moves it


class Tables(NamedTuple):
    """Both slices' blocks."""

    embb: embb.EmbbTables
    urllc: urllc.UrllcTables


class Nr(Shannon):
    """One layer of the NR downlink, with late reports, MCS tables, block errors and HARQ.

    The scenario's `block_error` is the error target of a URLLC block's first attempt.

    Example:
        Scenario(phy=Nr(bandwidth_mhz=100, tdd_pattern="DDDSU"), deadline_ms=2.0)
    """

    bandwidth_mhz: int | None = choice(
        None, standard.BANDWIDTHS_MHZ, doc="The carrier; if unset, the scenario's blocks"
    )
    numerology: int = choice(1, (0, 1, 2), doc="Subcarriers of 15, 30 or 60 kHz, for both slices")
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
    harq_attempts: int = size(
        4, 1, 16, doc="The most attempts at a URLLC block, the first included"
    )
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

    def check_in(self, scenario: "Scenario") -> checks.Flag:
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

    def report(self, state: State, gain: Array, link: Link) -> tuple[State, Array]:
        clocks = self.report_period_ms, self.report_delay_ms
        latest = reports.updated(state.reports, gain, link.slot, *clocks)
        return state._replace(reports=latest), latest.known

    def embb_offer(self, state: State, gain: Array, link: Link) -> EmbbOffer:
        """The report, scaled so that Shannon's formula gives about the rate that will arrive.

        A group on which no MCS would be decoded has a gain of 0.
        """
        table, group = (
            standard.mcs_table(self.mcs_table),
            self._carrier(link.scenario.blocks).embb_group,
        )
        top = 2 ** float(table.modulation_order[-1] * table.rate_x1024[-1] / 1024) - 1
        loss_db = _GAP_DB + self.implementation_loss_db + state.offset_db[:, None]
        gain = jnp.where(self._in_range(state, gain, link), gain, 0)
        gain = jnp.minimum(gain * 10 ** (-loss_db / 10), top / jnp.maximum(_even_w(link), 1e-20))
        share = link.tables.embb.data_share(group) * (1 - self.embb_block_error)
        symbols_a_hz = SYMBOLS_A_SLOT / 15  # the rest is cyclic prefix
        return EmbbOffer(gain, link.band.prb_mhz * symbols_a_hz * share)

    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        power_w = _even_w(link)
        sinr = gain * (
            power_w * self._efficiency() * 10 ** (-jnp.asarray(self.urllc_margin_db) / 10)
        )
        return urllc.offer(sinr, power_w, link.band.usable, link.tables.urllc)

    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        return urllc.error(sent, self._efficiency(), link.tables.urllc)

    def decode_embb(
        self, key: Array, state: State, sent: EmbbSent, link: Link
    ) -> tuple[State, EmbbDecoded]:
        """Decode, and move each user's offset so that failures settle at `embb_block_error`.

        The offset does not run on where no MCS is left to move to. At the highest, successes take
        it no lower than 0. Out of range it sinks back towards 0, so that the user is tried again.
        """
        if not link.users:
            return state, EmbbDecoded(jnp.zeros((len(sent.punctured), 0)))
        trust, target = 10 ** (-state.offset_db / 10), self.embb_block_error
        decoded, (blocks, failed, at_highest) = embb.decode(
            key, sent, trust, self._efficiency(), link.tables.embb, link.slot
        )
        covered = jnp.any(self._in_range(state, state.reports.known, link), axis=1)
        excess = jnp.where(covered, failed - target * blocks, -target * len(sent.punctured))
        moved_db = state.offset_db + self.outer_loop_step_db * excess / (1 - target)
        floor_db = jnp.minimum(state.offset_db, 0)
        floor_db = jnp.where(at_highest | ~covered, floor_db, -_LARGEST_OFFSET_DB)
        return state._replace(offset_db=jnp.maximum(moved_db, floor_db)), decoded

    def _in_range(self, state: State, gain: Array, link: Link) -> Array:
        """[users, groups] whether the lowest MCS is expected to be decoded, at even power."""
        offset_db = state.offset_db[:, None]
        sinr = gain * (_even_w(link) * self._efficiency() * 10 ** (-offset_db / 10))
        trusted = offset_db < _LARGEST_OFFSET_DB
        return link.band.usable & trusted & (sinr >= link.tables.embb.lowest_sinr())

    def tables(self, scenario: "Scenario", grid: Grid) -> Tables:
        layout = self._carrier(scenario.blocks), self._frame()
        packets = scenario.packet_bytes, scenario.block_error
        return Tables(
            embb.tables(*layout, self.mcs_table, self.embb_pilots_per_prb, self.embb_block_error),
            urllc.tables(*layout, self.urllc_pilots_per_prb, *packets),
        )

    def timing(self) -> Timing:
        return frame.timing(self._frame())

    def fixed_blocks(self) -> int | None:
        if self.bandwidth_mhz is None:
            return None
        column = standard.BANDWIDTHS_MHZ.index(self.bandwidth_mhz)
        return standard.CARRIER_PRBS[self.numerology][column] // self._prbs_a_block()

    def fixed_numerology(self) -> int:
        return self.numerology

    def blocks_a_step(self, blocks: int) -> int:
        return (
            math.lcm(self._carrier(blocks).embb_group, self._prbs_a_block()) // self._prbs_a_block()
        )

    def largest_shape(self, scenario: "Scenario") -> Shape:
        return self._carrier(scenario.blocks).shape(self._frame())

    def shape(self, scenario: "Scenario", config: "SliceConfig") -> Shape:
        return self.largest_shape(scenario)

    def grid(self, scenario: "Scenario", config: "SliceConfig", shape: Shape) -> Grid:
        return lay_out(self._carrier(scenario.blocks), self._frame(), scenario, config)

    def _efficiency(self) -> Array:
        return 10 ** (-jnp.asarray(self.implementation_loss_db) / 10)

    def _prbs_a_block(self) -> int:
        return 4 >> self.numerology

    def _carrier(self, blocks: int) -> Carrier:
        prbs = blocks * self._prbs_a_block()
        usual = next((group for most, group in standard.GROUP_PRBS.items() if prbs <= most), 1)
        group = self.embb_group_prbs or min(usual, prbs)
        return Carrier(prbs, group, self.urllc_group_prbs or (1 if group % 4 else group // 4))

    def _frame(self) -> frame.Frame:
        pattern = "D" if self.tdd_pattern is None else self.tdd_pattern.strip().upper()
        pattern = pattern[: (2 * pattern).find(pattern, 1)]  # its shortest period
        down, up = standard.special_symbols(pattern)
        down = down if self.special_downlink_symbols is None else self.special_downlink_symbols
        up = up if self.special_uplink_symbols is None else self.special_uplink_symbols
        symbols = self.control_symbols, self.urllc_symbols
        return frame.Frame(
            self.numerology, pattern, (down, up), *symbols, self.capability, self.harq_attempts
        )


def _even_w(link: Link) -> Array:
    """The carrier's even power on one of the slice's groups."""
    return link.band.budget_w / jnp.maximum(link.band.usable.sum(), 1)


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
    checks.require(times.urllc_mask().any(), f"tdd_pattern {typed!r} has no downlink mini-slot")
    checks.require(times.directions()[1].any(), f"tdd_pattern {typed!r} has no uplink for feedback")
