"""URLLC's seven mini-slots: admit, schedule, referee, interfere, decode and queue, in each.

When nothing is carried from one mini-slot to the next they run under `vmap`, so that what does not
depend on the packets is done once. Otherwise they run in turn, as they also do for a scheduler
that reads eMBB's slack.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell import air, harq
from jaxran.cell.draw import Channel, SliceKeys
from jaxran.cell.exposure import Exposure, reads_slack, with_running_slack
from jaxran.cell.referee import UrllcVerdict
from jaxran.cell.rounds import allocate, packets_on
from jaxran.ops import draws
from jaxran.ops.sums import count, of_owner
from jaxran.radio import queueing
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link, hook
from jaxran.radio.phy import UrllcOffer, UrllcSent
from jaxran.radio.timing import in_slot
from jaxran.schedulers.problems import NOBODY, UrllcProblem

CAUSES = ("prbs", "power", "decoding", "timing")


class Carried(NamedTuple):
    """What one mini-slot hands to the next."""

    waiting: Array
    pending: harq.Blocks | None
    scheduler: Any
    slack_mbps: Any = None  # eMBB's, which starts anew in each slot


class Conditions(NamedTuple):
    """What a slot's mini-slots have in common."""

    link: Link
    channel: Channel
    offer: UrllcOffer
    embb_owner: Array  # [prbs] an eMBB user beneath each PRB, or -1
    embb_w: Array | None  # [subbands] eMBB's power, for coupled cells
    listen: Callable[[Array], Array]  # see `air.listener`
    failure_floor: Array | None
    exposure: Exposure


class Attempts(NamedTuple):
    """How the blocks of a mini-slot fared. Every field is [users]."""

    error: Array  # the chance of failing now, given the earlier attempts; 0 with no block
    failed: Array
    last: Array  # packets in the block that have no further attempt
    retry: Array  # whether some of its packets have one


class MiniSlot(NamedTuple):
    """What happened in a mini-slot."""

    problem: UrllcProblem
    sent: UrllcVerdict  # with retransmissions
    delivered: Array  # [ages, users] counted like a queue
    lost: Array  # [causes, users]
    attempts: Attempts | None  # under a link whose errors are drawn
    carrier_w: Array | None  # [subbands] all that a coupled cell sent


class _Turn(NamedTuple):
    """What differs between a slot's mini-slots. Under FDD the last three are constants."""

    key: Array
    arrived: Array  # [users]
    luck: Array  # [users + 1] uniform draws: for each block's decoding, then for the HARQ hop
    mini_slot: Array
    downlink: Any = True
    next_chance: Any = 1
    retry_after: Any = 1


def play(
    carried: Carried, keys: SliceKeys, arrived: Array, scheduler: Any, given: Conditions
) -> tuple[Carried, MiniSlot]:
    """Play seven mini-slots. Every array of the record has a leading axis of 7."""
    link = given.link
    timing = link.scenario.phy.timing()
    blank = _problem(given, jnp.zeros_like(carried.waiting))
    in_turn = link.users and (len(carried.waiting) > 1 or hook(scheduler, "init"))
    in_turn = in_turn or reads_slack(scheduler, keys.scheduler[0], blank)
    if in_turn and (prepare := hook(scheduler, "prepare")):
        blank = blank._replace(prepared=prepare(blank))
    luck = draws.fine_uniform(keys.decoding, MINI_SLOTS, link.users + 1)
    turns = {"key": keys.scheduler, "arrived": arrived, "luck": luck}
    turns["mini_slot"] = jnp.arange(MINI_SLOTS, dtype=jnp.int32)
    carried = carried._replace(slack_mbps=blank.slack_mbps)
    if not all(timing.downlink):
        frame = timing._asdict() | {"next_chance": timing.next_chance()}
        turns |= {name: in_slot(frame[name], link.slot) for name in _Turn._field_defaults}

    def mini_slot(carried: Carried, turn: dict[str, Array]) -> tuple[Carried, MiniSlot]:
        turn = {"retry_after": timing.retry_after[0], **turn}  # type: ignore[dict-item]
        return _mini_slot(carried, _Turn(**turn), scheduler, blank.prepared, given)

    if in_turn:
        return lax.scan(mini_slot, carried, turns)
    minis = jax.vmap(lambda turn: mini_slot(carried, turn)[1])(turns)
    return carried, minis._replace(problem=with_running_slack(minis.problem, minis.sent.owner))


def _mini_slot(
    carried: Carried, turn: _Turn, scheduler: Any, prepared: Any, given: Conditions
) -> tuple[Carried, MiniSlot]:
    link, offer, pending = given.link, given.offer, carried.pending
    scenario, ages = link.scenario, len(carried.waiting)
    waiting = carried.waiting if ages > 1 else jnp.zeros_like(carried.waiting)
    waiting, refused = scenario.queue.admit(waiting, turn.arrived)

    free, eligible, due = link.band.usable & turn.downlink, turn.downlink, None
    if pending is not None:
        pending, due = harq.take_due(pending, turn.downlink, link.band.usable, turn.luck[-1])
        free, eligible = free & (due.owner == NOBODY), eligible & (due.prbs == 0)
    problem = _problem(given, jnp.where(eligible, waiting, 0), turn.mini_slot)
    problem = problem._replace(usable=free, slack_mbps=carried.slack_mbps)
    if due is not None:
        problem = problem._replace(slack_mbps=problem.slack_after(due.owner))
        resent = UrllcVerdict(due.owner, due.prbs, of_owner(offer.power_w, due.owner).sum(), False)  # type: ignore[arg-type]
        problem = problem._replace(budget_w=jnp.maximum(problem.budget_w - resent.power_w, 0))
    asked = problem._replace(prepared=prepared)
    state, sent = allocate(turn.key, scheduler, carried.scheduler, asked, offer.prbs_needed)
    slack_mbps = problem.slack_after(sent.owner)
    room = packets_on(problem.capacity, sent.prbs_held)
    waiting, packets = scenario.queue.settle(waiting, jnp.minimum(problem.packets, room))

    expired = queueing.at_least(waiting, ages - turn.next_chance)
    spare = count(free) - sent.prbs_held.sum()
    reachable = packets_on(problem.capacity, sent.prbs_held + spare) - room
    for_power = jnp.where(eligible, jnp.minimum(expired, reachable), 0)
    for_timing = jnp.where(turn.downlink, 0, expired)
    waiting = queueing.aged(queueing.without_oldest(waiting, expired))

    whole = jnp.zeros_like(expired)
    blocks = harq.Blocks(
        owner=sent.owner,
        sinr=jnp.zeros_like(offer.power_w, shape=sent.owner.shape),
        prbs=sent.prbs_held,
        mcs=offer.mcs,
        attempts=whole,
        error=jnp.ones_like(offer.power_w, shape=whole.shape),
        packets=packets,
        wait=turn.retry_after,
    )
    if due is not None:
        blocks, sent = harq.merged(blocks, due), sent.joined(resent)
    sinr, carrier_w = _interfere(sent.owner, given)
    delivered, undecoded, attempts = blocks.packets, whole, None
    if scenario.draws_errors and link.users:
        blocks = blocks._replace(sinr=blocks.sinr + sinr, attempts=blocks.attempts + 1)
        blocks, attempts = _decode(blocks, turn.luck[:-1], pending is not None, given)
        delivered = jnp.where(attempts.failed, 0, blocks.packets)
        undecoded = jnp.where(attempts.failed, attempts.last, 0)
        if pending is not None:
            again = queueing.without_oldest(blocks.packets - delivered, undecoded)
            failed = blocks._replace(packets=again, wait=jnp.int32(blocks.wait))
            pending, too_late = harq.keep(pending, failed)
            undecoded += too_late

    for_prbs = refused + expired - for_power - for_timing
    lost = jnp.stack([for_prbs, for_power, undecoded, for_timing])
    record = MiniSlot(problem, sent, delivered, lost, attempts, carrier_w)
    return Carried(waiting, pending, state, slack_mbps), record


def _problem(given: Conditions, waiting: Array, mini_slot: Any = 0) -> UrllcProblem:
    offer, band = given.offer, given.link.band
    prbs_by_age = offer.prbs_needed(waiting)
    return UrllcProblem(
        power_w=offer.power_w,
        prbs_needed=prbs_by_age[0],
        occupied=given.embb_owner != NOBODY,
        budget_w=band.budget_w,
        usable=band.usable,
        packets=waiting[0],
        packets_carried=offer.capacity.min(axis=0) if given.link.users else None,
        embb_owner=given.embb_owner,
        capacity=jnp.broadcast_to(offer.capacity, (given.link.users, len(band.usable) + 1)),
        waiting=waiting,
        prbs_by_age=prbs_by_age,
        mini_slot=mini_slot,
        embb_beneath=given.exposure.beneath,
        puncture_mbps=given.exposure.puncture_mbps(mini_slot),
        slack_mbps=given.exposure.slack_mbps,
    ).complete()


def _interfere(owner: Array, given: Conditions) -> tuple[Array, Array | None]:
    """[prbs] the SINR at each PRB's owner and, for a coupled cell, [subbands] all that it sends."""
    band, heard_w, carrier_w = given.link.band, given.channel.interference_w, None
    power_w = of_owner(given.offer.power_w, owner)
    if given.embb_w is not None:  # a puncture takes the place of eMBB's signal
        urllc_w = air.on_carrier(band, power_w)
        carrier_w = jnp.where(urllc_w > 0, urllc_w, given.embb_w)
        heard_w = given.listen(air.of_every_cell(band, carrier_w))
    heard_w = None if heard_w is None else of_owner(heard_w, owner)
    snr = power_w * of_owner(given.channel.gain, owner)
    return air.with_interference(snr, heard_w, band), carrier_w


def _decode(
    blocks: harq.Blocks, luck: Array, can_retry: bool, given: Conditions
) -> tuple[harq.Blocks, Attempts]:
    """The phy's error is that of still failing, so this attempt's is its ratio to the last one."""
    phy, packets = given.link.scenario.phy, blocks.packets[0]
    sent = UrllcSent(blocks.owner, blocks.sinr, blocks.prbs, packets, blocks.mcs)
    error = jnp.minimum(phy.urllc_error(sent, given.link), blocks.error)
    now = jnp.where(packets > 0, error / jnp.maximum(blocks.error, 1e-37), 0)
    last = harq.on_last_attempt(blocks, phy.timing().attempts) if can_retry else packets
    chance, retry = now, last < packets
    if given.failure_floor is not None:
        chance = jnp.where(retry & (now > 0), jnp.maximum(now, given.failure_floor), now)
    return blocks._replace(error=error), Attempts(now, luck <= chance, last, retry)
