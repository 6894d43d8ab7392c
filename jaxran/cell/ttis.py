"""A lane that is scheduled by slot, or under NR by TTI. Arrays end in an axis of cells.

Each tick is `observe`, the scheduler, and `commit`. What was sent is decoded in `reception` at
the end of the slot, when the punctures and the other cells' powers are known.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import control, harq, requests, shares, ticks
from jaxran.cell.draw import Drawn, Keys
from jaxran.cell.queues import Queue
from jaxran.cell.referee import EmbbVerdict, judge_embb
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.state import LaneState
from jaxran.cell.ticks import Clock
from jaxran.ops import draws
from jaxran.ops.cells import MaybeNone, on_cells, shared, widened, width
from jaxran.ops.compiler import in_turn, rarely
from jaxran.ops.sums import add_up, count, count_by_user, of_owner, total
from jaxran.radio.model import Link, hook
from jaxran.radio.phy import EmbbOffer, Grants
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
    grants: Grants | MaybeNone  # if control is not free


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
    room: control.Room | MaybeNone = None
    blocked: Array | MaybeNone = None  # [rows] whether a user's grant found no CCEs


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
    spare_cces: Array | MaybeNone = None  # []


def turns(keys: Keys, drawn: Drawn, given: Given) -> Turn:
    """[ticks] the slot's turns."""
    lane, slot = given.own.lane, given.link.slot
    time, number = in_frame(given.setup.grid.embb_time, slot), lane.timing.ticks
    time = time if number > 1 else add_up(time)[None]
    tick = shared(range(number))
    return Turn(
        tick_keys(keys.scheduler, number),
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
        memory, allocation, seen = decide(state, seen, turn, given)
        return commit(state._replace(scheduler=memory), seen, allocation, turn, given)

    after, record = in_turn(tick, state, all_turns)
    return after._replace(mean_rate_mbps=state.mean_rate_mbps), record


def observe(state: LaneState, turn: Turn, given: Given) -> tuple[LaneState, Seen]:
    """Admit a tick's packets, set aside what goes again, and pose the problem."""
    own, link, offer = given.own, given.link, given.offer
    lane, rows, band, clock = own.lane, own.rows, link.band, ticks.clock_from(own.lane, turn.clock)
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
        if queue is not None:
            pending = harq.alive(pending, lane, _unexpired(state, queue, own))
        pending, due = harq.take_due(pending, clock.can_send, band.usable)
        usable, allowed = usable & (due.owner == NOBODY), _both(allowed, due.prbs == 0)
        budget_w = _even_w(band) * count(band.usable & (due.owner == NOBODY), 0)
    allowed, reserved = None if allowed is None else allowed[:, None], None
    problem = problem._replace(usable=usable, budget_w=budget_w)
    if given.setup.shares is not None:
        by_slice, reserved = _regions(problem, allowed, due, given)
        allowed = _both(allowed, by_slice[lane.by_row("slice")])
    if allowed is not None:
        problem = problem._replace(gain=jnp.where(allowed, offer.gain, 0), allowed=allowed)
    room = None
    if lane.rules.cces:
        room = control.room(given.grants, lane, lane.rules.cces, due)
        problem = problem._replace(cces=room.cces, spare_cces=room.spare)
    seen = Seen(problem, due, admitted, reserved, unheard, room)
    return state._replace(queue=queue, pending=pending), seen


def commit(
    state: LaneState, seen: Seen, allocation: Any, turn: Turn, given: Given
) -> tuple[LaneState, Tti]:
    """Put an allocation on the air, less the PRBs that its users were not allowed."""
    own, link, problem, due = given.own, given.link._replace(tick=turn.tick), seen.problem, seen.due
    lane, clock = own.lane, ticks.clock_from(own.lane, turn.clock)
    sent, spare_cces = widened(_standing(problem, allocation), width(link.slot)), None
    if seen.room is not None:
        prbs, blocked = _beyond_cces(problem, sent.owner)
        sent = _only(sent, ~blocked[:, None])
        spare_cces = seen.room.spare - total((prbs > 0) & ~blocked, problem.cces, 0)
        seen = seen._replace(blocked=blocked if seen.blocked is None else blocked | seen.blocked)
    sent = _within_power(sent, given)
    reported_sinr = sent.power_w * of_owner(given.reported, sent.owner)
    chosen = on_cells(link.scenario.phy, "embb_blocks", state.phy, sent.owner, reported_sinr, link)
    if chosen is None:
        return state, Tti(seen, sent, reported_sinr, None, None, None)

    queue, pending, drained, held, bits = state.queue, state.pending, None, None, chosen.bits
    if queue is not None:
        queue, drained = drain(queue, bits, clock, own)
        bits = drained.bits
    if state.reports is not None and queue is not None:
        state = state._replace(reports=requests.after(state.reports, queue, own.queues, bits > 0))
    groups = lane.rules.code_block_groups
    unsent = shared(np.array([0.0, 1, 1])[:, None, None])
    blocks = harq.Blocks(
        owner=sent.owner,
        sinr=None if groups else jnp.zeros_like(reported_sinr),
        erased=None if groups else jnp.ones_like(reported_sinr),
        groups=jnp.broadcast_to(unsent, (3, groups, *bits.shape)) if groups else None,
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
    mean_mbps = state.mean_rate_mbps + step / rate_window(link.slot)
    state = state._replace(queue=queue, pending=pending, mean_rate_mbps=mean_mbps)
    return state, Tti(seen, sent, reported_sinr, blocks, drained, held, spare_cces)


def decide(state: LaneState, seen: Seen, turn: Turn, given: Given) -> tuple[Any, Any, Seen]:
    """The scheduler's next state and its allocation, and the tick as it last saw it.

    If its grants take too many CCEs, it is asked again for those of its users who fit.
    """
    own, problem = given.own, seen.problem

    def answer(problem: EmbbProblem) -> tuple[Any, Any]:
        return ask(own.scheduler, turn.key, problem, state.scheduler, own.lane.rows)

    def asked() -> tuple[Any, ...]:
        first = answer(problem)
        if seen.room is None:
            return *first, None, None
        held, blocked = _beyond_cces(problem, _standing(problem, first[1]).owner)
        out = blocked | (count(blocked, 0) > 0) & (held == 0) & (problem.cces > 0)
        return *rarely(blocked, lambda: answer(_without(problem, out)), lambda: first), blocked, out

    may_skip = not hook(own.scheduler, "init")
    memory, allocation, blocked, out = ticks.unless_closed(turn.clock, may_skip, (), asked)
    if out is not None:
        seen = seen._replace(problem=_without(problem, out), blocked=blocked)
    return memory, allocation, seen


def _without(problem: EmbbProblem, users: Array) -> EmbbProblem:
    allowed = _both(problem.allowed, ~users[:, None])
    return problem._replace(gain=jnp.where(allowed, problem.gain, 0), allowed=allowed)


def _standing(problem: EmbbProblem, allocation: Any) -> EmbbVerdict:
    """What the referee lets stand, less the PRBs that its users were not allowed."""
    sent = judge_embb(problem, allocation)
    return sent if problem.allowed is None else _only(sent, problem.allowed)


def _only(sent: EmbbVerdict, allowed: Array) -> EmbbVerdict:
    stands = of_owner(jnp.int32(allowed), sent.owner) > 0
    return sent._replace(owner=jnp.where(stands, sent.owner, NOBODY), power_w=sent.power_w * stands)


def _beyond_cces(problem: EmbbProblem, owner: Array) -> tuple[Array, Array]:
    """[rows] each user's PRBs, and whether its grant is refused.

    Users with queues go first, the oldest packet before the others. Then the widest grants do.
    """
    held = count_by_user(owner, len(problem.cces))
    rank = 1 + 1 / (1.0 + held)
    if problem.backlog_bits is not None:
        rank = jnp.where(jnp.isinf(problem.backlog_bits), rank, 1 / (1 + problem.oldest_ms))
    return held, control.refused(jnp.where(held > 0, problem.cces, 0), rank, problem.spare_cces)


def _even_w(band: Any) -> Array:
    """[] the power on each of a band's PRBs when its budget is spread evenly."""
    return band.budget_w / jnp.maximum(count(band.usable, 0), 1)


def _within_power(sent: EmbbVerdict, given: Given) -> EmbbVerdict:
    """In the uplink, power control sets the powers, whatever the scheduler asked for."""
    if given.headroom is None:
        return sent
    band = given.link.band
    return sent._replace(power_w=_even_w(band) * given.headroom.share(sent.owner, band.widths))


def _with_headroom(problem: EmbbProblem, given: Given) -> EmbbProblem:
    """A grant is no use once it is so wide that the lowest MCS would fail."""
    band, full = given.link.band, given.headroom.prbs
    sinr = (
        total(band.usable, problem.gain, 1) * _even_w(band) / jnp.maximum(count(band.usable, 0), 1)
    )
    widest = jnp.maximum(full * jnp.maximum(sinr / given.link.tables.blocks.lowest_sinr, 1), 1)
    return problem._replace(full_power_prbs=full, most_prbs=jnp.floor(widest))


def drain(queue: Queue, bits: Array, clock: Clock, own: LaneSetup) -> tuple[Queue, Drained]:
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
        load_mbps=own.load_mbps,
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
    used = (
        0.0 if due is None else shares.by_slice(lane, count_by_user(due.owner, lane.rows), slices)
    )
    floor = jnp.clip(demand + used, limits.dedicated * prbs, limits.least * prbs) - used
    return shares.regions(floor, limits.most * prbs - used, demand, problem.usable, problem.turn)


def _both(mask: Any, other: Array) -> Array:
    return other if mask is None else mask & other


def tick_keys(key: Array, count: int) -> Array:
    """[ticks] a key for each."""
    return key[None] if count == 1 else draws.slot_keys(key, jnp.int32(0), count)


def _turn(tick: Array, can_send: tuple[bool, ...]) -> Array:
    return tick if all(can_send) else tick // len(can_send) + tick % len(can_send)


def rate_window(slot: Array) -> Array:
    """[] the slots that the mean rates cover."""
    return jnp.minimum(slot + 2, MEAN_RATE_SLOTS)
