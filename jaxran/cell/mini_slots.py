"""A lane that is scheduled by mini-slot. Arrays end in an axis of cells.

Each mini-slot is `observe`, the scheduler, and `commit`, which also decodes. When nothing is
carried from one to the next they run under `vmap`, so that what does not depend on the packets is
done once. Otherwise they run in turn.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import air, delivery, harq, requests, rounds, shares, ticks, uplink
from jaxran.cell.draw import Drawn, Keys
from jaxran.cell.exposure import Exposure
from jaxran.cell.referee import UrllcVerdict
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.state import LaneState
from jaxran.cell.ticks import Attempts, Packets
from jaxran.ops import draws
from jaxran.ops.cells import MaybeNone, each_cell, for_all_cells, on_cells, width
from jaxran.ops.compiler import in_turn, rarely
from jaxran.ops.sums import add_up, count, greatest, of_holder
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link, hook
from jaxran.radio.phy import Sizing, UrllcOffer, UrllcSent
from jaxran.schedulers import calling
from jaxran.schedulers.problems import NOBODY, UrllcProblem


class Beneath(NamedTuple):
    """What the lane of slots sends. Each array has a leading axis of that lane's ticks."""

    owner: Array  # [prbs] one of its users beneath each PRB, or -1
    power_w: Array | MaybeNone  # [subbands] for coupled cells
    exposure: Exposure | MaybeNone  # unless the scheduler does without
    reserved: Array | MaybeNone  # [slices, prbs]
    held: Array | MaybeNone  # [slices, prbs] where each slice sends


class Given(NamedTuple):
    """What a slot's mini-slots have in common."""

    own: LaneSetup
    setup: Setup
    link: Link
    drawn: Drawn
    offer: UrllcOffer
    beneath: Beneath
    overlap: Array  # [ttis, 7] the share of a TTI that a mini-slot punctures
    listen: air.Listener | MaybeNone
    prepared: Any = None


class Turn(NamedTuple):
    """What differs between a slot's mini-slots."""

    key: Array
    tick: Array  # with no axis of cells
    arrived: Array  # [rows]
    sizes: Array | MaybeNone  # [rows]
    luck: (
        Array | MaybeNone
    )  # [rows + 1] uniform draws: for each block's decoding, then for the HARQ hop
    clock: dict[str, Array]


class Carried(NamedTuple):
    """What one mini-slot hands to the next."""

    state: LaneState
    slack_mbps: Array | MaybeNone  # [ttis, embb users], which starts anew in each slot


class Seen(NamedTuple):
    """A mini-slot that waits for its scheduler."""

    problem: UrllcProblem
    due: harq.Blocks | MaybeNone
    admitted: Any
    eligible: Any  # [rows] whether a user may get a new block
    allowed: Array | MaybeNone  # [slices, prbs]
    unheard: Array | MaybeNone  # [rows] whether the station knows of none of a user's packets


class MiniSlot(NamedTuple):
    """What happened in a mini-slot."""

    problem: UrllcProblem | MaybeNone  # if a record is kept
    sent: UrllcVerdict  # with retransmissions
    attempts: Attempts | MaybeNone  # under a link whose errors are drawn
    packets: Packets
    carrier_w: Array | MaybeNone  # [subbands] all that a coupled cell sent


def offer_of(reported: Array, link: Link) -> UrllcOffer:
    """What the phy makes of the reports."""

    def arrays(phy: Any, *args: Any) -> UrllcOffer:
        return phy.urllc_offer(*args)._replace(prbs_needed=None, packets_on=None)

    phy = link.scenario.phy
    direct = for_all_cells(phy.urllc_offer)
    offer = direct(reported, link) if direct else each_cell(arrays, phy, reported, link)
    sizing = Sizing.of(offer.capacity)
    return offer._replace(
        prbs_needed=offer.prbs_needed or sizing.prbs_needed,
        packets_on=offer.packets_on or sizing.packets_on,
    )


def turns(keys: Keys, given: Given) -> Turn:
    """[7] the slot's turns."""
    lane, drawn = given.own.lane, given.drawn
    luck = (
        draws.fine_uniform(keys.decoding, MINI_SLOTS, lane.rows + 1) if lane.draws_errors else None
    )
    tick, clocks = jnp.arange(MINI_SLOTS, dtype=jnp.int32), ticks.clocks(lane, given.link.slot)
    return Turn(keys.scheduler, tick, drawn.arrived, drawn.sizes, luck, clocks)


def opening(state: LaneState, given: Given) -> Carried:
    """What the first mini-slot starts from."""
    if (exposure := given.beneath.exposure) is None:
        return Carried(state, None)
    slack = exposure.slack_mbps
    return Carried(
        state, jnp.broadcast_to(slack, (len(given.overlap), slack.shape[1], width(given.link.slot)))
    )


def play(state: LaneState, all_turns: Turn, given: Given) -> tuple[LaneState, MiniSlot]:
    """Play seven mini-slots. Every array of the record has a leading axis of 7."""
    lane, scheduler = given.own.lane, given.own.scheduler
    is_apart = lane.longest == 1 and not (lane.some("survives") or hook(scheduler, "init"))
    is_apart &= calling.does_without(scheduler, "slack")
    light = state._replace(interference=(), phy=(), traffic=())
    start = opening(light, given)
    if not is_apart and hook(scheduler, "prepare"):
        blank = _problem(
            given, jnp.zeros((1, lane.rows, 1), jnp.int32), start.slack_mbps, jnp.int32(0)
        )
        given = given._replace(prepared=calling.prepared(scheduler, blank, lane.rows))

    def mini_slot(carried: Carried, turn: Turn) -> tuple[Carried, MiniSlot]:
        carried, seen = observe(carried, turn, given)
        asked = turn.key, scheduler, carried.state.scheduler, seen.problem, given.offer.prbs_needed
        if seen.allowed is None:
            memory, sent = rounds.allocate(*asked)
        else:
            memory, sent = rounds.allocate_by_slice(*asked, lane.by_row("slice"), seen.allowed)
        return commit(
            carried._replace(state=carried.state._replace(scheduler=memory)),
            seen,
            sent,
            turn,
            given,
        )

    if is_apart:
        record = jax.vmap(lambda turn: mini_slot(start, turn)[1])(all_turns)
    else:
        (light, _), record = in_turn(mini_slot, start, all_turns)
    record = _completed(record, state, all_turns, given)
    return light._replace(
        interference=state.interference, phy=state.phy, traffic=state.traffic
    ), record


def observe(carried: Carried, turn: Turn, given: Given) -> tuple[Carried, Seen]:
    """Admit a mini-slot's packets, set aside what goes again, and pose the problem."""
    (state, slack_mbps), own, band = carried, given.own, given.link.band
    lane, queues, clock = own.lane, own.queues, ticks.clock_of(own.lane, turn.clock)
    settled, pending, due = state.ledger.settled, state.pending, None
    queue, admitted = queues.admit(state.queue, turn.arrived, turn.sizes, settled)
    free, eligible = band.usable & clock.can_send, clock.can_send
    if pending is not None:
        pending, due = harq.take_due(
            pending, lane, settled, clock.can_send, band.usable, turn.luck[-1]
        )
        free, eligible = free & (due.owner == NOBODY), eligible & (due.prbs == 0)
    waiting = queues.waiting(
        queue, lane.marks(not calling.does_without(own.scheduler, "exact_ages"))
    )
    unheard = None
    if lane.up:
        most, unheard = _most_units(state._replace(queue=queue), clock, given)
        waiting, eligible = jnp.minimum(waiting, most), eligible & ~unheard
    problem = _problem(given, jnp.where(eligible, waiting, 0), slack_mbps, turn.tick)
    problem = problem._replace(usable=free, prepared=given.prepared)
    if not for_all_cells(own.scheduler):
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
    state = state._replace(queue=queue, pending=pending)
    return Carried(state, slack_mbps), Seen(
        problem, due, admitted, jnp.broadcast_to(eligible, settled.shape), allowed, unheard
    )


def commit(
    carried: Carried, seen: Seen, sent: UrllcVerdict, turn: Turn, given: Given
) -> tuple[Carried, MiniSlot]:
    """Send what the referee let stand, decode it, and settle the packets."""
    state, own, problem, due = carried.state, given.own, seen.problem, seen.due
    lane, queues, clock = own.lane, own.queues, ticks.clock_of(own.lane, turn.clock)
    queue: Any = state.queue
    ledger: Any = state.ledger
    slack_mbps, first = rounds.slack_after(problem, sent.owner), queue.head
    size = jnp.minimum(problem.packets, given.offer.packets_on(sent.prbs_held))
    queue, _, by_age = queues.send(queue, size * own.rows.unit_bits if lane.is_segmented else size)
    if state.reports is not None:
        state = state._replace(reports=requests.after(state.reports, queue, queues, size > 0))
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
    sinr = _sinr(sent.owner, turn.tick, given)
    pending, attempts, span, held = state.pending, None, None, None
    if lane.draws_errors:
        blocks = blocks._replace(sinr=blocks.sinr + sinr, attempts=blocks.attempts + 1)
        too_old = queues.too_old(queue, clock.retry_after)
        again, attempts, span = _decode(blocks, turn.luck[:-1], ledger, too_old, given)
        if pending is not None:
            pending = harq.keep(pending, again)
            held = harq.held_from(pending, queue.head)

    tick = delivery.Tick(
        queue.head, queues.too_old(queue, clock.next_chance), seen.admitted.refused, held, span
    )
    ledger, fate = delivery.settle(ledger, tick, queues, queue)
    queue = queues.dropped_to(queue, delivery.first_alive(ledger))
    packets = Packets(None, seen.admitted, fate, seen.eligible, None, by_age, seen.unheard)  # type: ignore[arg-type]
    kept = problem._replace(prepared=None, sizing=None)
    record = MiniSlot(kept if given.setup.keeps_record else None, sent, attempts, packets, None)
    return Carried(state._replace(queue=queue, ledger=ledger, pending=pending), slack_mbps), record


def tti_of(tick: Any, ttis: int) -> Any:
    """The decision of the lane of slots that is in force when a mini-slot starts."""
    return tick * ttis // MINI_SLOTS if ttis > 1 else 0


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


def _completed(record: MiniSlot, before: LaneState, all_turns: Turn, given: Given) -> MiniSlot:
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
    power_w = jax.vmap(functools.partial(_powers_w, given=given))(sent.owner)
    carrier_w = None
    if given.beneath.power_w is not None:
        carrier_w = jax.vmap(functools.partial(_on_carrier, given=given))(
            sent.owner, power_w, all_turns.tick
        )
    sent = sent._replace(power_w=add_up(power_w, 1))
    return record._replace(sent=sent, packets=packets, carrier_w=carrier_w)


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


def _powers_w(owner: Array, given: Given) -> Array:
    """[prbs] of the blocks. In the uplink, a user's power may be spread."""
    power_w, room = of_holder(given.offer.power_w, owner), given.drawn.headroom
    return power_w if room is None else power_w * room.share(owner)


def _on_carrier(owner: Array, power_w: Array, tick: Array, given: Given) -> Array:
    """[subbands] all that a coupled cell sends. A puncture takes the place of what lies beneath."""
    own_w, beneath_w = (
        uplink.emitted(given.own, given.drawn.headroom, owner, power_w),
        given.beneath.power_w,
    )
    return jnp.where(own_w > 0, own_w, beneath_w[tti_of(tick, len(beneath_w))])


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


def _sinr(owner: Array, tick: Array, given: Given) -> Array:
    """[prbs] at each PRB's owner."""
    power_w, drawn = _powers_w(owner, given), given.drawn
    sent_w = given.listen and _on_carrier(owner, power_w, tick, given)
    return air.sinr_at(
        owner,
        power_w,
        drawn.gain,
        drawn.interference_w,
        given.listen,
        sent_w,
        given.own.per_noise_w,
    )


def _decode(blocks: harq.Blocks, luck: Array, ledger: Any, too_old: Array, given: Given) -> Any:
    """The phy's error is that of still failing, so this attempt's is its ratio to the last one."""
    lane, link, floor = given.own.lane, given.link, given.drawn.failure_floor
    sent = UrllcSent(blocks.owner, blocks.sinr, blocks.prbs, blocks.size, blocks.mcs)
    error = jnp.minimum(on_cells(link.scenario.phy, "urllc_error", sent, link), blocks.error)
    chance = now = jnp.where(blocks.size > 0, error / jnp.maximum(blocks.error, 1e-37), 0)
    blocks = blocks._replace(error=error)
    if floor is not None:
        retry = ticks.after_decoding(blocks, now, now > 0, lane, ledger, too_old)[1].retry
        chance = jnp.where(retry & (now > 0), jnp.maximum(now, floor), now)
    return ticks.after_decoding(blocks, now, luck <= chance, lane, ledger, too_old)
