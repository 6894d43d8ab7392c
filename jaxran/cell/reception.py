"""What arrives of the blocks that a lane of slots sent. Arrays end in an axis of cells."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import control, delivery, harq, ticks
from jaxran.cell.state import LaneState
from jaxran.cell.ticks import Attempts, Packets
from jaxran.cell.ttis import Given, Tti, Turn, drain, rate_window, tick_keys
from jaxran.ops import draws
from jaxran.ops.cells import MaybeNone, on_cells, widened, width
from jaxran.ops.compiler import in_turn
from jaxran.ops.sums import add_up, of_owner
from jaxran.radio.phy import Cuts, EmbbBlocks, EmbbDecoded, EmbbSent
from jaxran.radio.timing import in_frame

_CONTROL_ROW = 8  # among a tick's draws, after those with which a link decodes


class Air(NamedTuple):
    """What the slot's TTIs met."""

    sinr: Array  # [ttis or 1, prbs] at each PRB's owner, before punctures
    punctured: Array  # [ttis, prbs] share of the TTI
    hit: Array | MaybeNone  # [7, prbs] as in `Cuts`, if there are mini-slots


class Received(NamedTuple):
    """What arrived of it."""

    rate_mbps: Array  # [ttis of the tick, rows]
    blocks: Array  # [] first attempts, under a link where they can fail
    failed: Array  # []
    attempts: Attempts | MaybeNone
    packets: Packets | MaybeNone
    mcs: Array | MaybeNone = None  # as in `EmbbDecoded`
    rank: Array | MaybeNone = None


def receive(
    state: LaneState, record: Tti, all_turns: Turn, key: Array, air: Air, given: Given
) -> tuple[LaneState, Received]:
    """Decode the slot's ticks."""
    own, number, spans = given.own, given.own.lane.timing.ticks, None

    def tick(carry: tuple[LaneState, Any], inputs: Any) -> tuple[Any, Any]:
        (state, held), (tti, turn, key, spans, *met) = carry, inputs
        sent = EmbbSent(tti.sent.owner, tti.reported_sinr, *met)
        sent = sent._replace(cuts=None if spans is None else Cuts(air.hit, spans, 1.0))
        state, held, again, received = _receive(state, held, tti, turn, key, sent, given)
        return (state, held), (again, received)

    if own.lane.rules.code_block_groups:
        spans = in_frame(given.setup.grid.spans, given.link.slot)
    by_tick = (x.reshape(number, -1, *x.shape[1:]) for x in air[:2])
    inputs = record._replace(seen=record.seen._replace(problem=None, due=None)), all_turns
    held = None if state.queue is None else state.queue.head
    light = state._replace(pending=None, traffic=(), interference=(), scheduler=(), reports=None)
    (light, _), (again, received) = in_turn(
        tick, (light, held), (*inputs, tick_keys(key, number), spans, *by_tick)
    )
    state = state._replace(phy=light.phy, queue=light.queue, ledger=light.ledger)
    if state.pending is not None:
        state = state._replace(pending=harq.rewritten(state.pending, again))
    if state.queue is not None:
        state = state._replace(
            queue=own.queues.dropped_to(state.queue, delivery.first_alive(state.ledger))
        )
    rate_mbps = received.rate_mbps.reshape(-1, *received.rate_mbps.shape[2:])
    step_mbps = add_up(given.setup.grid.tti_weight[:, None] * rate_mbps) - state.mean_rate_mbps
    mean_mbps = state.mean_rate_mbps + step_mbps / rate_window(given.link.slot)
    return state._replace(mean_rate_mbps=mean_mbps), received._replace(rate_mbps=rate_mbps)


def _receive(
    state: LaneState, held: Any, tti: Tti, turn: Turn, key: Array, sent: EmbbSent, given: Given
) -> tuple[LaneState, Any, Any, Received]:
    own, link, blocks = given.own, given.link._replace(tick=turn.tick), tti.blocks
    lane, clock, room = own.lane, ticks.clock_from(own.lane, turn.clock), tti.seen.room
    missed: Any = None
    if room is not None:
        luck = draws.fine_uniform(key, _CONTROL_ROW + 1, lane.rows)[-1]
        missed = luck < (missing := jnp.where(blocks.size > 0, room.missing, 0))
    if blocks is not None:
        blocks, sent = _combined(blocks, sent, missed, turn, given)
    phy, decoded = widened(
        on_cells(link.scenario.phy, "decode_embb", key, state.phy, sent, link), width(key)
    )
    queue, ledger, drained, rate_mbps = state.queue, state.ledger, tti.drained, decoded.rate_mbps
    again, attempts, span, packets = None, None, None, None
    if blocks is None and queue is not None:
        offered = 1000 * add_up(given.setup.grid.tti_weight[:, None] * rate_mbps)
        queue, drained = drain(queue, offered, clock, own)
        rate_mbps *= drained.bits / jnp.where(offered > 0, offered, 1)
    elif blocks is not None:
        blocks, chance, failed = _after(blocks, decoded, missed)
        heard = room and control.heard(missing, chance, luck, link)
        again, attempts, span = ticks.after_decoding(
            blocks, chance, failed, lane, ledger, drained and drained.too_old, heard
        )
    if queue is not None and ledger is not None and drained is not None:
        if tti.held is not None and again is not None:
            held = harq.held_from(jax.tree.map(lambda leaf: leaf[None], again), held)
        waits = None if tti.held is None else tti.held + jnp.minimum(held - tti.held, 0)
        tick = delivery.Tick(drained.head, drained.late, tti.seen.admitted.refused, waits, span)
        back = lane.timing.ticks - 1 - turn.tick
        ledger, fate = delivery.settle(ledger, tick, own.queues, queue, back)
        for_timing = jnp.where(clock.can_send, 0, fate.expired)
        packets = Packets(turn.arrived, tti.seen.admitted, fate, 0 * for_timing, for_timing)
        if tti.seen.unheard is not None:
            packets = packets._replace(for_request=tti.seen.unheard * (fate.expired - for_timing))
        if room is not None and attempts is not None:
            for_cces = tti.seen.blocked * fate.expired
            packets = packets._replace(for_cces=for_cces, to_control=attempts.to_control)
    received = Received(rate_mbps, decoded.blocks, decoded.failed, attempts, packets)
    received = received._replace(mcs=decoded.mcs, rank=decoded.rank)
    return state._replace(phy=phy, queue=queue, ledger=ledger), held, again, received


def _combined(
    blocks: harq.Blocks, sent: EmbbSent, missed: Any, turn: Turn, given: Given
) -> tuple[harq.Blocks, EmbbSent]:
    """The blocks with this attempt added, and what the link is told of all attempts together."""
    lane, repeated = given.own.lane, jnp.ones((len(blocks.size), 1), float)
    if not all(lane.timing.can_send):  # a shorter TTI repeats only a part of the block
        repeated = jnp.minimum(turn.time / jnp.maximum(blocks.time, 1e-9), 1)
    bits = blocks.size
    if missed is not None:
        bits, repeated = jnp.where(missed, 0, bits), jnp.where(missed, 0, repeated)
    told = EmbbBlocks(bits, blocks.prbs, blocks.mcs, blocks.attempts, blocks.error, blocks.groups)
    if sent.cuts is not None:
        return blocks, sent._replace(blocks=told, cuts=sent.cuts._replace(repeated=repeated))
    if not lane.retry_rows:
        return blocks, sent._replace(blocks=told)
    kept = 1 - sent.punctured[0]
    if missed is not None or not all(lane.timing.can_send):
        kept *= of_owner(repeated[:, None], blocks.owner)
    energy, erased = blocks.sinr + kept * sent.sinr[0], blocks.erased * (1 - kept)
    sinr = energy / jnp.maximum(1 - erased, 1e-6)
    sent = sent._replace(sinr=sinr[None], punctured=erased[None], blocks=told)
    return blocks._replace(sinr=energy, erased=erased), sent


def _after(blocks: harq.Blocks, decoded: EmbbDecoded, missed: Any) -> tuple[harq.Blocks, Any, Any]:
    """The blocks after an attempt, its chance of failing, and whether it did."""
    failed = jnp.zeros(blocks.prbs.shape, bool) if decoded.undecoded is None else decoded.undecoded
    error = 0 * blocks.error if decoded.error is None else decoded.error
    chance = jnp.where(blocks.size > 0, error / jnp.maximum(blocks.error, 1e-37), 0)

    def unless_missed(new: Array, old: Any) -> Array:
        return new if missed is None else jnp.where(missed, old, new)

    blocks = blocks._replace(attempts=blocks.attempts + 1, error=unless_missed(error, blocks.error))
    if decoded.groups is not None:
        blocks = harq.narrowed(blocks, unless_missed(decoded.resent, 1))
        blocks = blocks._replace(groups=unless_missed(decoded.groups, blocks.groups))
    return blocks, chance, failed
