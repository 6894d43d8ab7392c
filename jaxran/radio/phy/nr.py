"""NR as a phy: the glue between the slot and `jaxran.radio.nr`."""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.ops import draws
from jaxran.ops.cells import cells_last, shared, take
from jaxran.ops.compiler import rarely
from jaxran.ops.sums import count, of_owner
from jaxran.radio.model import Link
from jaxran.radio.nr import code_blocks, control, embb, layers, reports, urllc
from jaxran.radio.nr import tables as standard
from jaxran.radio.nr.sizes import SYMBOLS_PER_SLOT
from jaxran.radio.phy import (
    EmbbBlocks,
    EmbbDecoded,
    EmbbOffer,
    EmbbSent,
    Grants,
    UrllcOffer,
    UrllcSent,
)
from jaxran.radio.phy.nr_settings import NrSettings

_LARGEST_OFFSET_DB = 20.0
_GAP = 10 ** (2 / 10)  # about what LDPC and QAM need over Shannon's limit; it only informs choices


class State(NamedTuple):
    """One lane's link."""

    reports: reports.Reports
    offset_db: Array  # [users] the outer loop's; it does not move in a lane of mini-slots
    ranks: Any = None  # `Reports` of [users, 1] ranks, if there can be several layers


class Tables(NamedTuple):
    """What one lane's link works out once."""

    even_w: Array  # [] the carrier's even power on one group
    efficiency: Array  # [] the share of the SINR that a receiver keeps, times any repetitions
    blocks: Any  # `embb.EmbbTables` or `urllc.UrllcTables`
    cqi_sinr: Any  # [15] from which each CQI is reported; None if reports are exact
    grant_sinr: Any  # [5] that each aggregation level needs; None if control is free
    ranks: Any = None  # `layers.Layers` by rank, if there can be several


class Nr(NrSettings):
    """NR, with late reports, layers, MCS tables, block errors, HARQ and control.

    The scenario's `block_error` is the error target of a URLLC block's first attempt. The usual
    fading is `Tdl`, because a late report says nothing of a channel that fades anew in every slot.

    A carrier has the PRBs of TS 38.101-1: 273 for 100 MHz at 30 kHz, which slices count as 136
    blocks. The PRBs that fill no group go with the last eMBB group. A puncture takes over the power
    of what it covers.

    A TDD pattern must divide 20 ms, and have a guard symbol between downlink and uplink. Only an
    ideal link with no uplink flows may break that. A pattern written twice is the same pattern.

    Example:
        Scenario(phy=Nr(bandwidth_mhz=100, tdd_pattern="DDDSU"), deadline_ms=2.0)
    """

    def init(self, key: Array, link: Link) -> State:
        clocks = self.report_period_ms, self.report_delay_ms
        ranks = reports.none_yet(link.users, 1, *clocks) if self._layers(link) > 1 else None
        gains = reports.none_yet(link.users, link.most_prbs, *clocks)
        return State(gains, jnp.zeros(link.users), ranks)

    @cells_last
    def report(self, state: State, gain: Array, link: Link) -> tuple[State, Array]:
        clocks = self.report_period_ms, self.report_delay_ms
        if self._has_cqi(link) or state.ranks is not None:
            is_due = (link.slot % self.report_period_ms == 0) | ~state.reports.started
            idle = gain, state.ranks and jnp.ones_like(gain[:, :1])
            gain, rank = rarely(is_due, functools.partial(self._reported, gain, link), lambda: idle)
            ranks = state.ranks and reports.updated(state.ranks, rank, link.slot, *clocks)
            state = state._replace(ranks=ranks)
        latest = reports.updated(state.reports, gain, link.slot, *clocks)
        return state._replace(reports=latest), latest.known

    @cells_last
    def embb_offer(self, state: State, gain: Array, link: Link) -> EmbbOffer:
        """The report, scaled so that Shannon's formula gives about the rate that will arrive.

        `gain` is the report less the outer loop's offset and 2 dB, capped at the table's top
        efficiency. `prb_mhz` is cut by the overheads, the uplink and the block errors. A user is
        out of range, with a gain of 0, on a group where it would not decode the lowest MCS, and
        everywhere while its offset is 20 dB or more.
        """
        trust, even_w = _trust(state, link)[:, None], jnp.maximum(link.tables.even_w, 1e-20)
        if (own := _reported_layers(state, link)) is None:
            scaled = jnp.minimum(gain * (trust * (1 / _GAP)), self._top() / even_w)
        else:
            each = jnp.minimum(own.each(gain * (trust * even_w)) / _GAP, self._top())
            # (1 + each)^rank - 1, with the digits of a small value
            scaled = each
            for layer in range(1, self._layers(link)):
                scaled = jnp.where(own.rank > layer, scaled + each + scaled * each, scaled)
            scaled /= even_w
        share = self._embb_sizes(link).data_share * (1 - self.embb_block_error)
        symbols_per_hz = SYMBOLS_PER_SLOT / 15  # the rest is cyclic prefix
        gain = jnp.where(_in_range(state, gain, link), scaled, 0)
        return EmbbOffer(gain, link.band.prb_mhz * symbols_per_hz * share)

    @cells_last
    def embb_blocks(self, state: State, owner: Array, sinr: Array, link: Link) -> EmbbBlocks:
        sizes = self._embb_sizes(link)
        kind: Any = 0
        if sizes.length_at.any():
            tti = link.slot % len(sizes.length_at) * link.ticks + link.tick
            kind = take(shared(sizes.length_at.ravel()), tti)
        believed = sinr * of_owner(_trust(state, link)[:, None], owner)
        if (own := _reported_layers(state, link)) is not None:
            believed = own.of(owner).each(believed)
            kind += sizes.kinds * (own.rank[:, 0].astype(jnp.int32) - 1)
        return embb.chosen(owner, believed, kind, link, sizes, link.tables.blocks)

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
        decoded = decoded._replace(mcs=jnp.where(first, blocks.mcs % entries, -1))
        if link.tables.ranks is not None:
            decoded = decoded._replace(rank=jnp.where(first, sizes.rank(blocks), 0))
        return state._replace(offset_db=jnp.maximum(moved_db, floor_db)), decoded

    @cells_last
    def urllc_offer(self, gain: Array, link: Link) -> UrllcOffer:
        even_w, efficiency, tables, *_ = link.tables
        sinr = gain * (even_w * efficiency * 10 ** (-self.urllc_margin_db / 10))
        sizes = self.urllc_sizes(link)
        given = link.packet_bytes, link.band.usable, link.full_power_prbs
        return urllc.offer(sinr, even_w, *given, sizes, tables)

    @cells_last
    def urllc_error(self, sent: UrllcSent, link: Link) -> Array:
        return urllc.error(sent, link.tables.efficiency, self.urllc_sizes(link))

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
            sizes = self.urllc_sizes(link)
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
        ranks = None
        if (most := self._layers(link)) > 1:
            beams = link.channel.beams
            ranks = layers.by_rank(beams.shares, beams.direct, link.scenario.antennas, most)
        return Tables(even_w, efficiency, blocks, cqi_sinr, grant_sinr, ranks)

    def subband_groups(self, link: Link) -> int:
        """The groups of a lane that share a CQI."""
        carrier = self._carrier(link.scenario.blocks)
        group = carrier.urllc_group if link.slice == "urllc" else carrier.embb_group
        return max(standard.for_band(standard.SUBBAND_PRBS, carrier.prbs) // group, 1)

    def _layers(self, link: Link) -> int:
        return 1 if link.up or link.slice == "urllc" else self.layers(link.scenario)

    def _top(self) -> float:
        """The SINR at which Shannon's formula gives the highest MCS's rate."""
        table = standard.mcs_table(self.mcs_table)
        return 2 ** float(table.modulation_order[-1] * table.rate_x1024[-1] / 1024) - 1

    def _has_cqi(self, link: Link) -> bool:
        """In the uplink the station measures for itself."""
        return self.way("cqi") != "exact" and not link.up

    def _reported(self, gain: Array, link: Link) -> tuple[Array, Any]:
        """A report: the gain as far as its CQIs tell, and the rank for which they hold."""
        tables, width = link.tables, self.subband_groups(link)
        heard_w = jnp.maximum(tables.even_w * tables.efficiency, 1e-20)
        given = link.band.usable, tables.cqi_sinr, width, self.way("cqi") == "two_bit"
        if tables.ranks is None:
            return reports.quantised(gain * heard_w, *given) / heard_w, None
        rank = layers.best_rank(tables.ranks, gain * heard_w, link.band.usable, _GAP, self._top())
        if self._has_cqi(link):
            own = tables.ranks.at(rank)
            gain = own.single(reports.quantised(own.each(gain * heard_w), *given)) / heard_w
        return gain, rank.astype(gain.dtype)

    def _attempt(self, key: Array, sent: EmbbSent, link: Link) -> code_blocks.Decoded:
        """How the blocks fare. The error is the chance that this attempt and all earlier fail."""
        blocks: Any = sent.blocks
        sinr, sizes = sent.sinr[0] * link.tables.efficiency, self._embb_sizes(link)
        if (ranks := link.tables.ranks) is not None:
            sinr = ranks.at(sizes.rank(blocks)[:, None]).of(sent.owner).each(sinr)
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
        coding = self.mcs_table, self.embb_pilots_per_prb, self._layers(link)
        return embb.sizes(carrier, self._frame(link.up), *coding)

    def urllc_sizes(self, link: Link) -> urllc.Sizes:
        """The blocks that a mini-slot can send."""
        carrier = self._carrier(link.scenario.blocks)
        return urllc.sizes(carrier, self._frame(link.up), self.urllc_pilots_per_prb)


def _trust(state: State, link: Link) -> Array:
    """[users] the share of a reported SINR that the station counts on."""
    return link.tables.efficiency * jnp.exp(state.offset_db * (-math.log(10) / 10))


def _reported_layers(state: State, link: Link) -> layers.Layers | None:
    """[users, 1] under the ranks that the station knows of."""
    return state.ranks and link.tables.ranks.at(state.ranks.known.astype(jnp.int32))


def _in_range(state: State, gain: Array, link: Link) -> Array:
    """[users, groups] whether the lowest MCS is expected to be decoded, at even power."""
    trust = jnp.where(state.offset_db < _LARGEST_OFFSET_DB, _trust(state, link), 0)
    sinr = gain * (link.tables.even_w * trust[:, None])
    return link.band.usable & (sinr >= link.tables.blocks.lowest_sinr)
