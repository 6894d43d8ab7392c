"""NR's settings, and the carrier, the frame and the rules that follow from them."""

import math
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from jaxran import checks
from jaxran.radio.fading.tdl import Tdl
from jaxran.radio.grid import Grid, Shape
from jaxran.radio.model import Model
from jaxran.radio.nr import control, frame
from jaxran.radio.nr import tables as standard
from jaxran.radio.nr.carrier import Carrier, lay_out
from jaxran.radio.nr.sizes import SUBCARRIERS
from jaxran.radio.phy import Rules
from jaxran.radio.phy.base import Phy
from jaxran.radio.site import Site, Split
from jaxran.radio.timing import Timing
from jaxran.radio.uplink import Uplink
from jaxran.settings import choice, flag, number, size, text

MAX_PRBS, MAX_PATTERN = 275, 40
_DUPLEX_MHZ = 190.0  # between the carriers of FDD, as in band n1
_FRAME_MS = 20  # that a TDD pattern must divide (TS 38.213, 11.1)
_REMEMBERED_MS = 16  # a frame of video. TS 38.214 (5.2.2.1) leaves it to the user.
_SETTLING_SLOTS = 100  # the window of the mean rates, in which an outer loop can move by 10 dB

# The settings that `ideal` decides when they are unset: on the ideal link, and otherwise
_WAYS = {
    "urllc_grants": ("any", "runs"),
    "cqi": ("exact", "two_bit"),
    "preemption": ("exact", "ignore"),
    "control": ("free", "cces"),
}


class NrSettings(Phy):
    """The part of `Nr` that is known before a run."""

    bandwidth_mhz: int | None = choice(
        None,
        standard.BANDWIDTHS_MHZ,
        doc="The carrier, which fixes the scenario's blocks. If unset, it is as wide as they are",
    )
    numerology: int = choice(1, (0, 1, 2), doc="Subcarriers of 15, 30 or 60 kHz, for every lane")
    embb_group_prbs: int | None = size(
        None, 1, 64, doc="PRBs that eMBB hands out together; by the carrier, and 16 at 100 MHz"
    )
    urllc_group_prbs: int | None = size(
        None, 1, 64, doc="Likewise for URLLC; a quarter of eMBB's, which it must divide"
    )
    tdd_pattern: str | None = text(
        None, doc="Up to 40 downlink, special and uplink slots, such as DDDSU; unset means FDD"
    )
    special_downlink_symbols: int | None = size(
        None, 0, 13, doc="Of an S slot; 10, but 6 in DDDDDDDSUU and 12 in DSUU"
    )
    special_uplink_symbols: int | None = size(
        None, 0, 13, doc="Of an S slot; 2, but 4 in DDDDDDDSUU and 0 in DSUU"
    )
    report_period_ms: int = size(4, 1, 320, doc="Time between a user's channel reports")
    report_delay_ms: int = size(2, 0, 20, doc="How late a report is when it is first used")
    interference_ms: int | None = size(
        None, 1, 50, doc="Over which reports average interference; 16, or 1 on an ideal downlink"
    )
    mcs_table: int = choice(
        2, (1, 2), doc="eMBB's MCS table: up to 64-QAM or 256-QAM. URLLC uses table 3"
    )
    max_layers: int = choice(
        4, (1, 2, 3, 4), doc="The most layers in the downlink, if the antennas allow them"
    )
    embb_block_error: Any = number(
        0.1, 1e-4, 0.5, doc="The block error that eMBB's outer loop holds"
    )
    outer_loop_step_db: Any = number(0.5, 0, 5, doc="Its step after a failed block")
    urllc_margin_db: Any = number(2.0, -20, 40, doc="Taken off URLLC's reported SINR")
    urllc_symbols: int = size(2, 1, 8, doc="Symbols of a mini-slot that a URLLC block takes")
    harq_attempts: int = size(
        4, 1, 16, doc="The most attempts at a block, the first included; 1 turns HARQ off"
    )
    capability: int = choice(2, (1, 2), doc="The users' processing capability; 2 is the faster")
    control_symbols: int = size(
        1, 0, 3, doc="Symbols that hold the grants, at the start of each TTI. eMBB cannot use them"
    )
    embb_pilots_per_prb: int = size(12, 0, 48, doc="Resource elements that pilots take in each TTI")
    urllc_pilots_per_prb: int = size(
        6, 0, 24, doc="Resource elements that pilots take in each URLLC block"
    )
    implementation_loss_db: Any = number(
        0.0, 0, 20, doc="What a real receiver loses; 2 in the presets factory and urban"
    )
    fixed_mcs: int | None = size(None, 0, 28, doc="eMBB's MCS, in place of link adaptation")
    ideal: bool = flag(
        False,
        doc="Any groups, exact reports and punctures, and free control, unless those four are set",
    )
    urllc_grants: str | None = choice(
        None,
        ("runs", "any"),
        doc="One run of interleaved groups if unset, or on the ideal link any groups",
    )
    cqi: str | None = choice(
        None,
        ("two_bit", "four_bit", "exact"),
        doc="How a subband's report is quantised; if unset, two_bit, or exact on the ideal link",
    )
    preemption: str | None = choice(
        None,
        ("ignore", "erase", "exact"),
        doc="What users do about punctures; if unset, ignore, or exact on the ideal link",
    )
    control: str | None = choice(
        None,
        ("cces", "free"),
        doc="Whether grants take CCEs and can be missed; if unset, cces, or free on the ideal link",
    )
    code_block_groups: int = choice(
        8, (1, 2, 4, 6, 8), doc="Parts of a punctured block that go again apart"
    )
    nack_error: Any = number(1e-3, 0, 1, doc="The chance that a NACK is read as an ACK")
    silence_error: Any = number(1e-2, 0, 1, doc="The chance that silence is read as an ACK")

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
        coding = len(standard.MCS[self.mcs_table]), 1 if up else self.layers(site)
        return Rules(0, self.code_block_groups * is_cut, cces, *coding)

    def layers(self, site: Site) -> int:
        """The most that a downlink block of a whole TTI can have."""
        panels = getattr(site.layout, "panels", None)
        return 1 if panels is None else min(self.max_layers, site.antennas, int(panels.ports.max()))

    def remembered_slots(self, up: bool) -> int:
        return self.interference_ms or (1 if self.ideal and not up else _REMEMBERED_MS)

    def sending_share(self, up: bool) -> float:
        return float(self._frame().directions()[up].mean())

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

    def _prbs_per_block(self) -> int:
        return 4 >> self.numerology

    def _prbs(self, blocks: int) -> int:
        if self.bandwidth_mhz is None:
            return blocks * self._prbs_per_block()
        column = standard.BANDWIDTHS_MHZ.index(self.bandwidth_mhz)
        return standard.CARRIER_PRBS[self.numerology][column]

    def _carrier(self, blocks: int) -> Carrier:
        prbs, in_blocks = self._prbs(blocks), blocks * self._prbs_per_block()
        group = self.embb_group_prbs or min(standard.for_band(standard.GROUP_PRBS, prbs), prbs)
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
