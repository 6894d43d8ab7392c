"""A lane that is scheduled by mini-slot. Arrays end in an axis of cells.

Each mini-slot is `arrive`, `observe`, the scheduler, `commit`, which also decodes, and `settle`.
When nothing is carried from one to the next they run under `vmap`, so that what does not depend on
the packets is done once. Otherwise they run in turn.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import control, delivery, harq, requests, rounds, shares, ticks
from jaxran.cell.exposure import Exposure
from jaxran.cell.lanes import Lane
from jaxran.cell.mini_air import decode, on_air, passed_on, powers_w
from jaxran.cell.mini_turns import Given, Turn, tti_of
from jaxran.cell.referee import UrllcVerdict
from jaxran.cell.state import LaneState
from jaxran.cell.ticks import Attempts, Packets
from jaxran.ops.cells import MaybeNone, for_all_cells, width
from jaxran.ops.compiler import in_turn, rarely
from jaxran.ops.sums import add_up, count, greatest, of_holder, total
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import hook
from jaxran.radio.phy import Sizing
from jaxran.schedulers import calling
from jaxran.schedulers.problems import NOBODY, UrllcProblem


class Carried(NamedTuple):
    """What one mini-slot hands to the next."""

    state: LaneState
    slack_mbps: Array | MaybeNone  # [ttis, embb users], which starts anew in each slot
    spare_cces: Array | MaybeNone = None  # [] in the TTI


class Seen(NamedTuple):
    """A mini-slot that waits for its scheduler."""

    problem: UrllcProblem
    due: harq.Blocks | MaybeNone
    eligible: Any  # [rows] whether a user may get a new block
    allowed: Array | MaybeNone  # [slices, prbs]
    unheard: Array | MaybeNone  # [rows] whether the station knows of none of a user's packets
    room: control.Room | MaybeNone = None
    blocked: Array | MaybeNone = None  # [rows] whether a user's grant finds no CCEs


class Sent(NamedTuple):
    """What a mini-slot put on the air."""

    record: "MiniSlot"  # with no arrivals and no fates
    again: harq.Blocks | MaybeNone
    failed: tuple[Array, Array] | MaybeNone  # as in `delivery.Tick`
    is_new: Array  # [rows] whether a user has a new block


class MiniSlot(NamedTuple):
    """What happened in a mini-slot."""

    problem: UrllcProblem | MaybeNone  # if a record is kept
    sent: UrllcVerdict  # with retransmissions
    attempts: Attempts | MaybeNone  # under a link whose errors are drawn
    packets: Packets
    carrier_w: Array | MaybeNone  # [subbands] all that a coupled cell passed on
    resent: Array | MaybeNone = None  # [rows] whether a user's block is a retransmission


def opening(state: LaneState, given: Given) -> Carried:
    """What the first mini-slot starts from."""
    cells, exposure = width(given.link.slot), given.beneath.exposure
    spare = jnp.zeros(cells, jnp.int32) if given.own.lane.rules.cces else None
    if exposure is None:
        return Carried(state, None, spare)
    shape = len(given.overlap), exposure.slack_mbps.shape[1], cells
    return Carried(state, jnp.broadcast_to(exposure.slack_mbps, shape), spare)


def play(state: LaneState, all_turns: Turn, given: Given) -> tuple[LaneState, MiniSlot]:
    """Play seven mini-slots. Every array of the record has a leading axis of 7."""
    lane, scheduler = given.own.lane, given.own.scheduler
    has_state = hook(scheduler, "init")
    is_apart = lane.longest == 1 and not (lane.some("survives") or has_state)
    is_apart &= calling.does_without(scheduler, "slack") and not lane.rules.cces
    light = state._replace(interference=(), phy=(), traffic=())
    start = opening(light, given)
    given = given if is_apart else given._replace(prepared=prepared(start, given))
    may_skip = not (is_apart or lane.own_queue or given.setup.keeps_record or has_state)

    def mini_slot(carried: Carried, turn: Turn) -> tuple[Carried, MiniSlot]:
        carried, admitted = arrive(carried, turn, given)

        def sending() -> tuple[Carried, Sent]:
            now, seen = observe(carried, turn, given)
            memory, verdict = decide(scheduler, now.state.scheduler, seen, turn, given)
            now = now._replace(state=now.state._replace(scheduler=memory))
            now, sent = commit(now, seen, verdict, turn, given)
            return _changes(now, lane), sent

        changes, sent = ticks.unless_closed(turn.clock, may_skip, _changes(carried, lane), sending)
        return settle(_changed(carried, changes), admitted, sent, turn, given)

    if is_apart:
        record = jax.vmap(lambda turn: mini_slot(start, turn)[1])(all_turns)
    else:
        (light, *_), record = in_turn(mini_slot, start, all_turns)
    record = completed(record, all_turns, given)
    return light._replace(
        interference=state.interference, phy=state.phy, traffic=state.traffic
    ), record


def arrive(carried: Carried, turn: Turn, given: Given) -> tuple[Carried, Any]:
    """Admit a mini-slot's packets."""
    (state, _, spare_cces), own = carried, given.own
    settled = state.ledger.settled
    queue, admitted = own.queues.admit(state.queue, turn.arrived, turn.sizes, settled)
    pending = state.pending and harq.alive(state.pending, own.lane, settled)
    if turn.cces is not None:
        spare_cces = jnp.where(turn.cces < 0, spare_cces, turn.cces)
    state = state._replace(queue=queue, pending=pending)
    return carried._replace(state=state, spare_cces=spare_cces), admitted


def observe(
    carried: Carried, turn: Turn, given: Given, is_shown: bool = False
) -> tuple[Carried, Seen]:
    """Set aside what goes again, and pose the problem: with its backlogs, if a user will see it."""
    (state, slack_mbps, spare_cces), own, band = carried, given.own, given.link.band
    lane, queues, clock = own.lane, own.queues, ticks.clock_from(own.lane, turn.clock)
    queue, pending, due = state.queue, state.pending, None
    free, eligible = band.usable & clock.can_send, clock.can_send
    if pending is not None:
        hop = functools.partial(harq.hopped, band.usable, turn.luck[-1])
        move = hop if own.order is None else own.order.packed
        pending, due = harq.take_due(pending, clock.can_send, band.usable, move)
        free, eligible = free & (due.owner == NOBODY), eligible & (due.prbs == 0)
    waiting = queues.waiting(
        queue, lane.marks(not calling.does_without(own.scheduler, "exact_ages"))
    )
    unheard = None
    if lane.up:
        most, unheard = _most_units(state, clock, given)
        waiting, eligible = jnp.minimum(waiting, most), eligible & ~unheard
    room, blocked = None, None
    if lane.rules.cces:
        room = control.room(given.grants, lane, spare_cces, due)
        wanted = jnp.where(eligible & (waiting[0] > 0), room.cces, 0)
        # The oldest packets go first, and then the grants that take the least.
        blocked = control.refused(wanted, 32 * count(waiting == 0, 0) + wanted, room.spare)
        eligible &= ~blocked
    problem = _problem(given, jnp.where(eligible, waiting, 0), slack_mbps, turn.tick)
    problem = problem._replace(usable=free, prepared=given.prepared)
    if own.order is not None:
        resent = 0 if due is None else jnp.minimum(add_up(due.prbs), count(band.usable, 0))
        problem = problem._replace(runs=own.order.after(resent, turn.start))
    if is_shown or not for_all_cells(own.scheduler):
        problem = problem._replace(
            backlog_bits=queues.backlog_bits(queue),
            oldest_ms=jnp.maximum(queues.age(queue, queue.head), 0) / MINI_SLOTS,
            deadline_ms=ticks.deadlines_ms(lane),
        )
    if due is not None:
        problem = problem._replace(
            slack_mbps=rounds.slack_after(problem, due.owner),
            budget_w=jnp.maximum(problem.budget_w - _power_w(due, given), 0),
        )
    allowed = None if given.setup.shares is None else _allowed(problem, due, turn, given)
    eligible = jnp.broadcast_to(eligible, queue.head.shape)
    seen = Seen(problem, due, eligible, allowed, unheard, room, blocked)
    return carried._replace(state=state._replace(pending=pending)), seen


def prepared(start: Carried, given: Given) -> Any:
    """The work that the scheduler shares among a slot's mini-slots, if it has any."""
    scheduler, rows = given.own.scheduler, given.own.lane.rows
    if not hook(scheduler, "prepare"):
        return None
    blank = _problem(given, jnp.zeros((1, rows, 1), jnp.int32), start.slack_mbps, jnp.int32(0))
    return calling.prepared(scheduler, blank, rows)


def decide(
    scheduler: Any, memory: Any, seen: Seen, turn: Turn, given: Given
) -> tuple[Any, UrllcVerdict]:
    """A scheduler's next state, and its allocation as the referee let it stand."""
    asked = turn.key, scheduler, memory, seen.problem, given.offer.prbs_needed
    if seen.allowed is None:
        return rounds.allocate(*asked)
    return rounds.allocate_by_slice(*asked, given.own.lane.by_row("slice"), seen.allowed)


def commit(
    carried: Carried, seen: Seen, sent: UrllcVerdict, turn: Turn, given: Given
) -> tuple[Carried, Sent]:
    """Send what the referee let stand, and decode it."""
    state, own, problem, due = carried.state, given.own, seen.problem, seen.due
    lane, queues, clock = own.lane, own.queues, ticks.clock_from(own.lane, turn.clock)
    queue: Any = state.queue
    ledger: Any = state.ledger
    slack_mbps, first = rounds.slack_after(problem, sent.owner), queue.head
    size = jnp.minimum(problem.packets, given.offer.packets_on(sent.prbs_held))
    queue, _, by_age = queues.send(queue, size * own.rows.unit_bits if lane.is_segmented else size)
    spare_cces = None
    if seen.room is not None:
        spare_cces = seen.room.spare - total(size > 0, seen.room.cces, 0)
    blocks = harq.Blocks(
        owner=sent.owner,
        sinr=jnp.zeros(sent.owner.shape, float),
        erased=None,
        prbs=sent.prbs_held,
        mcs=given.offer.mcs,
        size=size,
        time=None,
        attempts=jnp.zeros_like(size),
        error=jnp.ones(size.shape, float),
        first=first,
        end=jnp.where(size > 0, queues.touched(queue), first),
        wait=jnp.broadcast_to(jnp.int32(clock.retry_after), size.shape[1:]),
    )
    if due is not None:
        resent = UrllcVerdict(due.owner, due.prbs, 0, False)  # type: ignore[arg-type]
        blocks, sent = harq.merged(blocks, due), sent.joined(resent)
    sinr, carrier_w = on_air(sent.owner, turn.tick, given)
    again, attempts, span = None, None, None
    if lane.draws_errors:
        too_old = queues.too_old(queue, clock.retry_after)
        again, attempts, span = decode(blocks, sinr, turn, seen.room, (ledger, too_old), given)
    known = seen.eligible, None, by_age, seen.unheard, seen.blocked
    packets = Packets(None, None, None, *known)  # type: ignore[arg-type]
    kept = problem._replace(prepared=None, sizing=None) if given.setup.keeps_record else None
    sent = sent._replace(power_w=add_up(powers_w(sent.owner, given)) if lane.up else None)  # type: ignore[arg-type]
    record = MiniSlot(kept, sent, attempts, packets, carrier_w if lane.up else None)
    record = record._replace(resent=due and due.prbs > 0)
    carried = Carried(state._replace(queue=queue), slack_mbps, spare_cces)
    return carried, Sent(record, state.pending and again, span, size > 0)


def settle(
    carried: Carried, admitted: Any, sent: Sent, turn: Turn, given: Given
) -> tuple[Carried, MiniSlot]:
    """End a mini-slot: keep the blocks that go again, and account for the packets."""
    state, queues, held = carried.state, given.own.queues, None
    queue, pending, clock = state.queue, state.pending, ticks.clock_from(queues.lane, turn.clock)
    if state.reports is not None:
        state = state._replace(reports=requests.after(state.reports, queue, queues, sent.is_new))
    if pending is not None:
        pending = harq.keep(pending, sent.again)
        held = harq.held_from(pending, queue.head)
    late = queues.too_old(queue, clock.next_chance)
    tick = delivery.Tick(queue.head, late, admitted.refused, held, sent.failed)
    ledger, fate = delivery.settle(state.ledger, tick, queues, queue)
    queue = queues.dropped_to(queue, delivery.first_alive(ledger))
    state = state._replace(queue=queue, ledger=ledger, pending=pending)
    packets = sent.record.packets._replace(admitted=admitted, fate=fate)
    return carried._replace(state=state), sent.record._replace(packets=packets)


def with_exposure(
    problem: UrllcProblem, exposure: Exposure, overlap: Array, tick: Any
) -> UrllcProblem:
    """A mini-slot's problem with what its punctures would cost."""
    beneath = exposure.beneath[tti_of(tick, len(exposure.beneath))]
    return problem._replace(
        embb_beneath=beneath, puncture_mbps=overlap[:, tick, None, None] * exposure.rate_mbps
    )


def _problem(given: Given, waiting: Array, slack_mbps: Any, tick: Array) -> UrllcProblem:
    offer, band, beneath = given.offer, given.link.band, given.beneath
    prbs_by_age, owner = offer.prbs_needed(waiting), beneath.owner[tti_of(tick, len(beneath.owner))]
    problem = UrllcProblem(
        power_w=offer.power_w,
        prbs_needed=offer.prbs_needed(waiting[0]),
        occupied=owner != NOBODY,
        budget_w=band.budget_w,
        usable=band.usable,
        packets=waiting[0],
        embb_owner=owner,
        capacity=offer.capacity,
        waiting=waiting,
        prbs_by_age=prbs_by_age,
        mini_slot=tick[None],
        slack_mbps=slack_mbps,
        sizing=Sizing(offer.prbs_needed, offer.packets_on),
    )
    if beneath.exposure is None:
        return problem
    return with_exposure(problem, beneath.exposure, given.overlap, tick)


def completed(record: MiniSlot, all_turns: Turn, given: Given) -> MiniSlot:
    """The slot's record with all that no later mini-slot needed to know."""
    packets, sent, can_send = record.packets, record.sent, all_turns.clock.get("can_send")
    eligible, held, expired = packets.for_power, sent.prbs_held, packets.fate.expired
    spare = count(given.link.band.usable, 0) - add_up(held, 1)[:, None]

    def for_power() -> Array:
        more = jax.vmap(given.offer.packets_on)
        return jnp.where(eligible, jnp.minimum(expired, more(held + spare) - more(held)), 0)

    none = jnp.zeros_like(expired)
    packets = packets._replace(
        arrived=all_turns.arrived,
        for_power=none if given.setup.shares else rarely(expired > 0, for_power, lambda: none),
        for_timing=none if can_send is None else jnp.where(can_send[:, None], 0, expired),
    )
    if (unheard := packets.for_request) is not None:
        packets = packets._replace(for_request=unheard * (expired - packets.for_timing))
    if (blocked := packets.for_cces) is not None:
        packets = packets._replace(
            for_cces=blocked * expired, to_control=record.attempts.to_control
        )
    if given.own.lane.up:
        return record._replace(packets=packets)
    power_w, carrier_w = jax.vmap(functools.partial(powers_w, given=given))(sent.owner), None
    if given.listen is not None:
        in_each = jax.vmap(functools.partial(passed_on, given=given))
        carrier_w = in_each(sent.owner, power_w, all_turns.tick)
    sent = sent._replace(power_w=add_up(power_w, 1))
    return record._replace(sent=sent, packets=packets, carrier_w=carrier_w)


def _changes(carried: Carried, lane: Lane) -> Carried:
    """The parts that `observe` and `commit` may change. The others are None."""
    state: Any = carried.state
    queue = state.queue if lane.own_queue else state.queue._replace(arrived=None, newest=None)
    blank = jax.tree.map(lambda _: None, state)
    pending = state.pending and blank.pending._replace(prbs=state.pending.prbs)
    return carried._replace(
        state=blank._replace(queue=queue, pending=pending, scheduler=state.scheduler)
    )


def _changed(carried: Carried, changes: Carried) -> Carried:
    def newer(new: Any, old: Any) -> Any:
        return old if new is None else new

    return jax.tree.map(newer, changes, carried, is_leaf=lambda node: node is None)


def _most_units(state: LaneState, clock: ticks.Clock, given: Given) -> tuple[Array, Array]:
    """[rows] the most that an uplink block can carry, and whether the station knows of nothing."""
    own, offer, full = given.own, given.offer, given.drawn.headroom.prbs
    one = jnp.ones_like(state.queue.head)
    most = offer.packets_on(jnp.maximum(full.astype(jnp.int32), offer.prbs_needed(one)))
    if state.reports is None:
        return most, one == 0
    uplink = given.link.scenario.uplink
    bits = requests.known_bits(state.reports, state.queue, own.queues, clock, uplink)
    known = jnp.ceil(jnp.minimum(bits / own.rows.unit_bits, most) - 1e-4).astype(jnp.int32)
    return known, bits == 0


def _power_w(due: harq.Blocks, given: Given) -> Array:
    if given.offer.power_w.shape[1] == 1:
        return add_up(due.prbs * given.offer.power_w[:, 0])
    return add_up(of_holder(given.offer.power_w, due.owner))


def _allowed(problem: UrllcProblem, due: Any, turn: Turn, given: Given) -> Array:
    """[slices, prbs] a slice keeps what the lane of slots left it, and shares what is open."""
    lane, limits, beneath = given.own.lane, given.setup.shares, given.beneath
    assert limits is not None
    prbs, slices = count(given.link.band.usable, 0), len(limits.most)
    demand = shares.by_slice(lane, jnp.minimum(problem.prbs_needed, prbs), slices)
    used = 0.0 if due is None else shares.by_slice(lane, due.prbs, slices)
    tick, is_open = given.link.slot * MINI_SLOTS + turn.tick, problem.usable
    own: Any = False
    dedicated: Any = limits.dedicated * prbs
    if beneath.reserved is not None and beneath.held is not None:
        tti = tti_of(turn.tick, len(beneath.owner))
        own = beneath.reserved[tti] | beneath.held[tti]
        is_open &= greatest(jnp.int32(beneath.reserved[tti])) == 0
        used, dedicated = used + count(own & problem.usable, 1), 0.0
    floor = jnp.clip(demand, dedicated, limits.least * prbs) - used
    return shares.regions(floor, limits.most * prbs - used, demand, is_open, tick).allowed | own
