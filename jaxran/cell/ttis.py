"""A lane that is scheduled by slot, or under NR by TTI. Arrays end in an axis of cells.

Each tick is `observe`, the scheduler, and `commit`. What was sent is decoded by `receive` at the
end of the slot, when the punctures and the other cells' powers are known.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import delivery, harq, requests, shares, ticks
from jaxran.cell.draw import Drawn, Keys
from jaxran.cell.queues import Queue
from jaxran.cell.referee import EmbbVerdict, judge_embb
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.state import LaneState
from jaxran.cell.ticks import Attempts, Clock, Packets
from jaxran.ops import draws
from jaxran.ops.cells import MaybeNone, on_cells, shared, widened, width
from jaxran.ops.compiler import in_turn
from jaxran.ops.sums import add_up, count, of_owner, total
from jaxran.radio.model import Link
from jaxran.radio.phy import EmbbBlocks, EmbbOffer, EmbbSent
from jaxran.radio.timing import in_frame
from jaxran.schedulers.calling import ask
from jaxran.schedulers.problems import MEAN_RATE_SLOTS, NOBODY, EmbbProblem


class Given(NamedTuple):
    """What a slot's ticks have in common."""

    own: LaneSetup
    setup: Setup
    link: Link
    reported: Array  # [rows, prbs] SINR per watt
    offer: EmbbOffer
    headroom: Any  # an `uplink.Headroom` in that direction


class Turn(NamedTuple):
    """What differs between a slot's ticks."""

    key: Array
    tick: Array  # []
    time: Array  # [] the share of the slot in which the lane can send during this tick
    arrived: Array | MaybeNone  # [rows]
    sizes: Array | MaybeNone  # [rows]
    clock: dict[str, Array]


class Seen(NamedTuple):
    """A tick that waits for its scheduler."""

    problem: EmbbProblem | MaybeNone
    due: harq.Blocks | MaybeNone
    admitted: Any
    reserved: Array | MaybeNone  # [slices, prbs]
    unheard: Array | MaybeNone  # [rows] whether the station knows of none of a user's packets


class Drained(NamedTuple):
    """What a tick took from the queues. Every field is [rows]."""

    bits: Array
    first: Array  # packet of the new block
    end: Array
    head: Array
    late: Array
    too_old: Array  # for another attempt


class Tti(NamedTuple):
    """What a tick sent."""

    seen: Seen
    sent: EmbbVerdict  # with retransmissions
    reported_sinr: Array  # [prbs]
    blocks: harq.Blocks | MaybeNone  # None where rates are fluid
    drained: Drained | MaybeNone
    held: Array | MaybeNone  # [rows] the first packet of the blocks that failed in earlier slots


class Received(NamedTuple):
    """What arrived of it."""

    rate_mbps: Array  # [ttis of the tick, rows]
    blocks: Array  # [] first attempts, under a link where they can fail
    failed: Array  # []
    attempts: Attempts | MaybeNone
    packets: Packets | MaybeNone


def given_in(state: LaneState, reported: Array, drawn: Drawn, slot: Array, setup: Setup) -> Given:
    """The start of a slot, once the reports are in."""
    own = setup.lanes["embb"]
    link = own.link._replace(slot=slot)
    offer = on_cells(setup.scenario.phy, "embb_offer", state.phy, reported, link)
    return Given(own, setup, link, reported, offer, drawn.headroom)


def turns(keys: Keys, drawn: Drawn, given: Given) -> Turn:
    """[ticks] the slot's turns."""
    lane, slot = given.own.lane, given.link.slot
    time, number = in_frame(given.setup.grid.embb_time, slot), lane.timing.ticks
    time = time if number > 1 else add_up(time)[None]
    tick = shared(range(number))
    return Turn(
        _keys(keys.scheduler, number),
        tick,
        time,
        drawn.arrived,
        drawn.sizes,
        ticks.clocks(lane, slot),
    )


def schedule(state: LaneState, all_turns: Turn, given: Given) -> tuple[LaneState, Tti]:
    """Decide the slot's ticks. Every array of the record has a leading axis of them."""

    def tick(state: LaneState, turn: Turn) -> tuple[LaneState, Tti]:
        state, seen = observe(state, turn, given)
        own = given.own
        memory, allocation = ask(
            own.scheduler, turn.key, seen.problem, state.scheduler, own.lane.rows
        )
        return commit(state._replace(scheduler=memory), seen, allocation, turn, given)

    after, record = in_turn(tick, state, all_turns)
    return after._replace(mean_rate_mbps=state.mean_rate_mbps), record


def observe(state: LaneState, turn: Turn, given: Given) -> tuple[LaneState, Seen]:
    """Admit a tick's packets, set aside what goes again, and pose the problem."""
    own, link, offer = given.own, given.link, given.offer
    lane, rows, band, clock = own.lane, own.rows, link.band, ticks.clock_of(own.lane, turn.clock)
    usable, budget_w = band.usable & clock.can_send, band.budget_w
    queue, pending, admitted, due, allowed = state.queue, state.pending, None, None, rows.present
    mean_time = given.setup.grid.embb_time.sum(axis=1).mean(axis=0)
    problem = EmbbProblem(
        gain=offer.gain,
        prb_mhz=offer.prb_mhz,
        budget_w=budget_w,
        min_rate_mbps=jnp.broadcast_to(rows.min_rate_mbps, (lane.rows, width(rows.min_rate_mbps))),
        shared=band.shared,
        margin=own.margin,
        mean_rate_mbps=state.mean_rate_mbps,
        slot=link.slot,
        turn=_turn(link.slot * lane.timing.ticks + turn.tick, lane.timing.can_send),
        loss_target=rows.loss_target,
        priority=rows.priority,
        duration_ms=turn.time / mean_time,
    )
    unheard = None
    if given.headroom is not None:
        problem = _with_headroom(problem, given)
    if queue is not None:
        queue, admitted = own.queues.admit(queue, turn.arrived, turn.sizes, state.ledger.settled)
        bits = own.queues.backlog_bits(queue)
        if state.reports is not None:
            bits = requests.known_bits(
                state.reports, queue, own.queues, clock, link.scenario.uplink
            )
            unheard = bits == 0
        problem = _with_backlog(problem, bits, queue, own)
        allowed = _both(allowed, problem.backlog_bits > 0)
    if pending is not None:
        settled = None if queue is None else _unexpired(state, queue, own)
        pending, due = harq.take_due(pending, lane, settled, clock.can_send, band.usable)
        usable, allowed = usable & (due.owner == NOBODY), _both(allowed, due.prbs == 0)
        budget_w = _even_w(band) * count(band.usable & (due.owner == NOBODY), 0)
    allowed, reserved = None if allowed is None else allowed[:, None], None
    problem = problem._replace(usable=usable, budget_w=budget_w)
    if given.setup.shares is not None:
        by_slice, reserved = _regions(problem, allowed, due, given)
        allowed = _both(allowed, by_slice[lane.by_row("slice")])
    if allowed is not None:
        problem = problem._replace(gain=jnp.where(allowed, offer.gain, 0), allowed=allowed)
    return state._replace(queue=queue, pending=pending), Seen(
        problem, due, admitted, reserved, unheard
    )


def commit(
    state: LaneState, seen: Seen, allocation: Any, turn: Turn, given: Given
) -> tuple[LaneState, Tti]:
    """Put an allocation on the air, less the PRBs that its users were not allowed."""
    own, link, problem, due = given.own, given.link._replace(tick=turn.tick), seen.problem, seen.due
    lane, clock = own.lane, ticks.clock_of(own.lane, turn.clock)
    sent = widened(judge_embb(problem, allocation), width(link.slot))
    if problem.allowed is not None:
        stands = of_owner(jnp.int32(problem.allowed), sent.owner) > 0
        sent = sent._replace(
            owner=jnp.where(stands, sent.owner, NOBODY), power_w=sent.power_w * stands
        )
    sent = _within_power(sent, given)
    reported_sinr = sent.power_w * of_owner(given.reported, sent.owner)
    chosen = on_cells(link.scenario.phy, "embb_blocks", state.phy, sent.owner, reported_sinr, link)
    if chosen is None:
        return state, Tti(seen, sent, reported_sinr, None, None, None)

    queue, pending, drained, held, bits = state.queue, state.pending, None, None, chosen.bits
    if queue is not None:
        queue, drained = _drain(queue, bits, clock, own)
        bits = drained.bits
    if state.reports is not None and queue is not None:
        state = state._replace(reports=requests.after(state.reports, queue, own.queues, bits > 0))
    blocks = harq.Blocks(
        owner=sent.owner,
        sinr=jnp.zeros_like(reported_sinr),
        erased=jnp.ones_like(reported_sinr),
        prbs=chosen.prbs,
        mcs=chosen.mcs,
        size=bits,
        time=jnp.broadcast_to(turn.time, bits.shape),
        attempts=chosen.attempts,
        error=chosen.error,
        first=drained and drained.first,
        end=drained and drained.end,
        wait=jnp.broadcast_to(jnp.int32(clock.retry_after), link.slot.shape),
    )
    if due is not None and pending is not None:
        blocks = harq.merged(blocks, due)
        power_w = jnp.where(due.owner >= 0, _even_w(link.band), sent.power_w)
        sent = _within_power(sent._replace(owner=blocks.owner, power_w=power_w), given)
        held = drained and harq.held_from(pending, drained.head)
        pending = harq.keep(pending, blocks._replace(prbs=0 * blocks.prbs))
    # Later ticks of the slot count this one as received.
    step = (bits * lane.timing.ticks / 1000 - state.mean_rate_mbps) / lane.timing.ticks
    mean_mbps = state.mean_rate_mbps + step / _window(link.slot)
    state = state._replace(queue=queue, pending=pending, mean_rate_mbps=mean_mbps)
    return state, Tti(seen, sent, reported_sinr, blocks, drained, held)


def receive(
    state: LaneState,
    record: Tti,
    all_turns: Turn,
    key: Array,
    sinr: Array,
    punctured: Array,
    given: Given,
) -> tuple[LaneState, Received]:
    """Decode the slot's ticks, given each TTI's [ttis or 1, prbs] SINRs and punctures."""
    own, number = given.own, given.own.lane.timing.ticks

    def tick(carry: tuple[LaneState, Any], inputs: Any) -> tuple[Any, Any]:
        (state, held), (tti, turn, key, sinr, punctured) = carry, inputs
        state, held, again, received = _receive(state, held, tti, turn, key, sinr, punctured, given)
        return (state, held), (again, received)

    by_tick = (x.reshape(number, -1, *x.shape[1:]) for x in (sinr, punctured))
    inputs = record._replace(seen=record.seen._replace(problem=None, due=None)), all_turns
    held = None if state.queue is None else state.queue.head
    light = state._replace(pending=None, traffic=(), interference=(), scheduler=(), reports=None)
    (light, _), (again, received) = in_turn(
        tick, (light, held), (*inputs, _keys(key, number), *by_tick)
    )
    state = state._replace(phy=light.phy, queue=light.queue, ledger=light.ledger)
    if state.pending is not None:
        newest = jax.tree.map(
            lambda new, old: jnp.concatenate([new[::-1], old[number:]]), again, state.pending
        )
        state = state._replace(pending=newest)
    if state.queue is not None:
        state = state._replace(
            queue=own.queues.dropped_to(state.queue, delivery.first_alive(state.ledger))
        )
    rate_mbps = received.rate_mbps.reshape(-1, *received.rate_mbps.shape[2:])
    slot_mbps = add_up(given.setup.grid.tti_weight[:, None] * rate_mbps)
    mean_mbps = state.mean_rate_mbps + (slot_mbps - state.mean_rate_mbps) / _window(given.link.slot)
    return state._replace(mean_rate_mbps=mean_mbps), received._replace(rate_mbps=rate_mbps)


def _even_w(band: Any) -> Array:
    """[] the power on each of a band's PRBs when its budget is spread evenly."""
    return band.budget_w / jnp.maximum(count(band.usable, 0), 1)


def _within_power(sent: EmbbVerdict, given: Given) -> EmbbVerdict:
    """In the uplink, power control sets the powers, whatever the scheduler asked for."""
    if given.headroom is None:
        return sent
    return sent._replace(power_w=_even_w(given.link.band) * given.headroom.share(sent.owner))


def _with_headroom(problem: EmbbProblem, given: Given) -> EmbbProblem:
    """A grant is no use once it is so wide that the lowest MCS would fail."""
    band, full = given.link.band, given.headroom.prbs
    sinr = (
        total(band.usable, problem.gain, 1) * _even_w(band) / jnp.maximum(count(band.usable, 0), 1)
    )
    widest = jnp.maximum(full * jnp.maximum(sinr / given.link.tables.blocks.lowest_sinr, 1), 1)
    return problem._replace(full_power_prbs=full, most_prbs=jnp.floor(widest))


def _receive(
    state: LaneState,
    held: Any,
    tti: Tti,
    turn: Turn,
    key: Array,
    sinr: Array,
    punctured: Array,
    given: Given,
) -> tuple[LaneState, Any, Any, Received]:
    own, link, blocks = given.own, given.link._replace(tick=turn.tick), tti.blocks
    lane, clock, told = own.lane, ticks.clock_of(own.lane, turn.clock), None
    if blocks is not None:
        if lane.retry_rows:
            blocks, sinr, punctured = _combined(blocks, sinr, punctured, turn, lane.timing.can_send)
        told = EmbbBlocks(blocks.size, blocks.prbs, blocks.mcs, blocks.attempts, blocks.error)
    sent = EmbbSent(tti.sent.owner, tti.reported_sinr, sinr, punctured, told)
    phy, decoded = widened(
        on_cells(link.scenario.phy, "decode_embb", key, state.phy, sent, link), width(key)
    )
    queue, ledger, drained, rate_mbps = state.queue, state.ledger, tti.drained, decoded.rate_mbps
    again, attempts, span, packets = None, None, None, None
    if blocks is None and queue is not None:
        offered = 1000 * add_up(given.setup.grid.tti_weight[:, None] * rate_mbps)
        queue, drained = _drain(queue, offered, clock, own)
        rate_mbps *= drained.bits / jnp.where(offered > 0, offered, 1)
    elif blocks is not None:
        failed = (
            jnp.zeros(blocks.prbs.shape, bool) if decoded.undecoded is None else decoded.undecoded
        )
        error = 0 * blocks.error if decoded.error is None else decoded.error
        chance = jnp.where(blocks.size > 0, error / jnp.maximum(blocks.error, 1e-37), 0)
        blocks = blocks._replace(attempts=blocks.attempts + 1, error=error)
        again, attempts, span = ticks.after_decoding(
            blocks, chance, failed, lane, ledger, drained and drained.too_old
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
    received = Received(rate_mbps, decoded.blocks, decoded.failed, attempts, packets)
    return state._replace(phy=phy, queue=queue, ledger=ledger), held, again, received


def _combined(blocks: harq.Blocks, sinr: Array, punctured: Array, turn: Turn, can_send: Any) -> Any:
    """Blocks with this attempt added, and the SINRs and the erasures of all attempts together."""
    kept = 1 - punctured[0]
    if not all(can_send):  # a shorter TTI repeats only a part of the block
        kept *= of_owner(
            jnp.minimum(turn.time / jnp.maximum(blocks.time, 1e-9), 1)[:, None], blocks.owner
        )
    energy, erased = blocks.sinr + kept * sinr[0], blocks.erased * (1 - kept)
    blocks = blocks._replace(sinr=energy, erased=erased)
    return blocks, (energy / jnp.maximum(1 - erased, 1e-6))[None], erased[None]


def _drain(queue: Queue, bits: Array, clock: Clock, own: LaneSetup) -> tuple[Queue, Drained]:
    """Send [rows] bits, and drop the packets that can no longer be on time."""
    queues, first = own.queues, queue.head
    queue, sent_bits, _ = queues.send(queue, bits)
    end = jnp.where(sent_bits > 0, queues.touched(queue), first)
    bits = jnp.where(shared(own.lane.by_row("has_packets")), sent_bits, bits)
    late, too_old = (
        queues.too_old(queue, ahead) for ahead in (clock.next_chance, clock.retry_after)
    )
    drained = Drained(bits, first, end, queue.head, late, too_old)
    return queues.dropped_to(queue, late), drained


def _with_backlog(problem: EmbbProblem, bits: Array, queue: Queue, own: LaneSetup) -> EmbbProblem:
    """A user needs no higher rate than empties its queue."""
    lane, queues = own.lane, own.queues
    bits = jnp.where(shared(lane.by_row("has_packets")), bits, jnp.inf)
    emptying_mbps = jnp.minimum(bits, 1e15) / (1000 * jnp.maximum(problem.duration_ms, 1e-6))
    return problem._replace(
        backlog_bits=bits,
        oldest_ms=jnp.maximum(queues.age(queue, queue.head), 0) / lane.timing.ticks,
        deadline_ms=ticks.deadlines_ms(lane),
        min_rate_mbps=jnp.minimum(problem.min_rate_mbps, emptying_mbps),
    )


def _unexpired(state: LaneState, queue: Queue, own: LaneSetup) -> Array:
    """[rows] the first packet that is still worth sending."""
    settled = state.ledger.settled
    return settled + jnp.maximum(own.queues.too_old(queue, 0) - settled, 0)


def _regions(problem: EmbbProblem, allowed: Any, due: Any, given: Given) -> shares.Regions:
    """The slices' PRBs, from the PRBs that would empty their queues."""
    lane, limits, band = given.own.lane, given.setup.shares, given.link.band
    assert limits is not None
    prbs, slices = count(band.usable, 0), len(limits.most)
    nats = total(band.usable, jnp.log1p(problem.gain * _even_w(band)), 1) / jnp.maximum(prbs, 1)
    bits = nats * problem.prb_mhz * problem.duration_ms * (1000 / math.log(2))
    wanted = (
        prbs
        if problem.backlog_bits is None
        else jnp.ceil(problem.backlog_bits / jnp.maximum(bits, 1))
    )
    wanted = jnp.where(
        _both(None if allowed is None else allowed[:, 0], bits > 0), jnp.minimum(wanted, prbs), 0
    )
    demand = shares.by_slice(lane, jax.lax.stop_gradient(wanted), slices)
    used = 0.0 if due is None else shares.by_slice(lane, due.prbs, slices)
    floor = jnp.clip(demand + used, limits.dedicated * prbs, limits.least * prbs) - used
    return shares.regions(floor, limits.most * prbs - used, demand, problem.usable, problem.turn)


def _both(mask: Any, other: Array) -> Array:
    return other if mask is None else mask & other


def _keys(key: Array, count: int) -> Array:
    return key[None] if count == 1 else draws.slot_keys(key, jnp.int32(0), count)


def _turn(tick: Array, can_send: tuple[bool, ...]) -> Array:
    return tick if all(can_send) else tick // len(can_send) + tick % len(can_send)


def _window(slot: Array) -> Array:
    return jnp.minimum(slot + 2, MEAN_RATE_SLOTS)
