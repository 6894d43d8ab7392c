"""The fate of packets: each is delivered, in order, or lost for one cause.

A packet arrives when its last bit and all earlier packets' have been decoded or given up. Packets
are named by their numbers in `queues`. Arrays end in an axis of cells.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.lanes import Lane
from jaxran.cell.queues import Queue, Queues, is_long
from jaxran.ops.cells import MaybeNone, shared

CAUSES = ("prbs", "power", "decoding", "timing", "buffer", "request", "cces", "grant", "feedback")
LONGEST_RUN = 8  # of losses in a row that results tell apart


class Ledger(NamedTuple):
    """How far each user's packets are accounted for. Every field is [rows]."""

    settled: Array  # the first packet that is neither delivered nor passed over as lost
    gone: (
        Array | MaybeNone
    )  # packets from there on that failed for good, behind others that may not
    gone_to: Array | MaybeNone  # how far beyond `settled` those end
    oldest: (
        Array | MaybeNone
    )  # the age of packet `settled`, where ages are not all exact; -1 if none
    run: Array | MaybeNone  # packets lost in a row, if a flow has a survival time


class Tick(NamedTuple):
    """What a tick did to a lane's packets. Every field is [rows]."""

    head: Array  # the first that is not wholly sent
    late: Array  # the first that is not past its deadline
    refused: Array
    held: Array | MaybeNone = None  # the first that waits for another attempt, or `head`
    failed: tuple[Array, Array] | MaybeNone = None  # the first that failed for good, and their end


class Fate(NamedTuple):
    """The packets that a tick settled. Every field is [rows]."""

    first: Array  # of those delivered
    delivered: Array
    undecoded: Array
    expired: Array  # unsent
    oldest: Array | MaybeNone  # the age of the first, where ages are not all exact
    delivered_bits: Array | MaybeNone  # where sizes vary
    passed_bits: Array | MaybeNone  # likewise, delivered or not
    down: Array | MaybeNone  # packets lost past the survival time
    ended_run: Array | MaybeNone  # the length of a run of losses that a delivery ended, or 0


def opening(lane: Lane) -> Ledger | None:
    """One cell's ledger before any packet."""
    if not lane.some("has_packets"):
        return None
    none = jnp.zeros(lane.rows, jnp.int32)
    gone = none if lane.draws_errors or not lane.mini_slots else None
    return Ledger(
        none,
        gone,
        gone,
        none - 1 if is_long(lane) else None,
        none if lane.some("survives") else None,
    )


def at_risk(ledger: Ledger, first: Array, end: Array) -> Array:
    """[rows] the packets from `first` up to `end` that are not yet counted as lost."""
    first, end = jnp.maximum(first - ledger.settled, 0), end - ledger.settled
    gone_from = ledger.gone_to - ledger.gone
    both = jnp.minimum(end, ledger.gone_to) - jnp.maximum(first, gone_from)
    return jnp.maximum(end - first, 0) - jnp.maximum(both, 0)


def first_alive(ledger: Ledger) -> Array:
    """[rows] the first packet after all that are settled or failed for good."""
    return ledger.settled if ledger.gone_to is None else ledger.settled + ledger.gone_to


def settle(
    ledger: Ledger, tick: Tick, queues: Queues, queue: Queue, back: Any = 0
) -> tuple[Ledger, Fate]:
    """Account for a tick that lies `back` ticks before the queue's present."""
    settled, gone, gone_to, oldest, run = ledger
    front, late = jnp.maximum(tick.head - settled, 0), tick.late - settled
    failed: Any = 0
    skipped: Any = 0
    overtaken: Any = 0
    reach, first = front, settled
    if gone is not None:
        if tick.failed is not None:
            failed = at_risk(ledger, *tick.failed)
            gone_to = jnp.where(failed > 0, jnp.maximum(gone_to, tick.failed[1] - settled), gone_to)
            gone += failed
        gone_from, front = gone_to - gone, jnp.maximum(front, gone_to)
        is_held = False if tick.held is None else tick.held - tick.head < 0
        reach = (
            front
            if tick.held is None
            else jnp.where(is_held, jnp.clip(tick.held - settled, 0, front), front)
        )
        skipped = jnp.clip(reach - gone_from, 0, gone)
        overtaken = jnp.clip(jnp.maximum(reach, late) - gone_from, 0, gone) - skipped
        first = settled + jnp.where(gone_from <= 0, skipped, 0)
    end = jnp.maximum(reach, late)
    delivered, expired = reach - skipped, jnp.maximum(end - front, 0)
    if gone is not None:
        gone, gone_to = gone - skipped - overtaken, jnp.maximum(gone_to - end, 0)

    age = None
    if oldest is not None:
        age, oldest = oldest + 1, _age(queues, queue, ledger, settled + end, back)
    bits: Any = None, None
    if queue.starts is not None:
        spans = (first, first + delivered), (settled, settled + end)
        bits = [queues.bits_between(queue, *span) for span in spans]
    outage: Any = None, None
    if run is not None:
        before, grown = run, run + skipped
        run = jnp.where(delivered > 0, 0, grown) + end - reach + tick.refused
        down = _down(grown, queues) * (delivered > 0) + _down(run, queues) - _down(before, queues)
        outage = down, jnp.where(delivered > 0, grown, 0)
    undecoded = failed + end - reach - overtaken - expired
    fate = Fate(first, delivered, undecoded, expired, age, *bits, *outage)
    return Ledger(settled + end, gone, gone_to, oldest, run), fate


def by_age(fates: Fate, ages: np.ndarray, queues: Queues, queue: Queue) -> Array:
    """[ticks, ages, rows] the packets that a slot's ticks delivered at these ages or later."""
    ticks, longest = len(fates.first), queues.lane.longest
    if longest == 1:
        return fates.delivered[:, None]
    known = ages[ages < longest]
    counts = queues.counts(queue, (np.arange(ticks)[::-1, None] + known)[..., None])
    later = jnp.clip(counts - fates.first[:, None], 0, fates.delivered[:, None])
    if len(known) == len(ages):
        return later
    is_older = fates.oldest[:, None] >= shared(ages[len(known) :, None])
    return jnp.concatenate([later, is_older * later[:, -1:]], axis=1)


def _down(run: Array, queues: Queues) -> Array:
    return jnp.maximum(run - queues.rows.survived, 0)


def _age(queues: Queues, queue: Queue, before: Ledger, packet: Array, back: Any) -> Array:
    """A packet's age. Beyond the history, it lies between that of the last oldest and the edge."""
    age, edge = queues.age(queue, packet), len(queue.arrived) - 1
    if queues.lane.is_endless:
        unknown = queues.counts(queue, np.array([edge])) - before.settled
        share = (packet - before.settled) / jnp.maximum(unknown, 1)
        was = before.oldest + 1 + back
        age = jnp.where(age < edge, age, jnp.round(was - share * (was - edge)).astype(age.dtype))
    return jnp.maximum(age - back, -1)
