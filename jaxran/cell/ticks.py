"""What the ticks of any lane have in common. Arrays end in an axis of cells."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import delivery, harq
from jaxran.cell.delivery import Fate, Ledger
from jaxran.cell.lanes import Lane
from jaxran.ops.cells import shared


class Clock(NamedTuple):
    """Where a tick stands in the frame. Under FDD these are plain constants."""

    can_send: Any = True
    next_chance: Any = 1  # ticks until the next one in which the lane can send
    retry_after: Any = 1  # ticks until a block that fails now can go again
    request_lag: Any = None  # as in `Timing`, if users request their grants
    report_lag: Any = None


class Attempts(NamedTuple):
    """How the blocks of a tick fared. Every field is [users]."""

    error: Array  # the chance of failing now, given the earlier attempts; 0 with no block
    failed: Array
    last: Array  # packets that are lost if it fails
    retry: Array  # whether some of its packets have a further attempt


class Packets(NamedTuple):
    """What happened to a lane's packets in a tick. Every field is [rows]."""

    arrived: Array
    admitted: Any  # `queues.Admitted`
    fate: Fate
    for_power: Any  # of those that expired, the ones that free PRBs could have carried
    for_timing: Any  # and those that met no chance to send
    by_age: Any = None  # [ages, rows] those sent, under a user's own rule for queues
    for_request: Any = None  # of those that expired, the ones that the station had not heard of


def clocks(lane: Lane, slot: Array) -> dict[str, Array]:
    """[ticks] the fields of `Clock` that differ between ticks."""
    timing = lane.timing
    names: tuple[str, ...] = () if all(timing.can_send) else Clock._fields[:3]
    names += Clock._fields[3:] * lane.some("asks")
    frame = timing._asdict() | {"next_chance": timing.next_chance()}
    return {name: timing.in_slot(frame[name], slot) for name in names}


def clock_of(lane: Lane, varying: dict[str, Array]) -> Clock:
    """One tick's clock, from its entries of `clocks`."""
    return Clock(**{"retry_after": lane.timing.retry_after[0], **varying})


def deadlines_ms(lane: Lane) -> Array:
    """[rows] the longest wait that each flow's packets may have."""
    life = lane.by_row("life")
    return shared(np.where(life > 0, life / lane.timing.ticks, np.inf))


def after_decoding(
    blocks: harq.Blocks,
    error: Array,
    failed: Array,
    lane: Lane,
    ledger: Ledger | None,
    too_old: Any,
) -> tuple[harq.Blocks, Attempts, Any]:
    """The blocks that go again, how all fared, and the span of packets that failed for good.

    `blocks` count this attempt, and `error` is its chance of failing.
    """
    attempts = lane.timing.attempts if lane.retry_rows else 1
    retry, last, span = blocks.attempts < attempts, jnp.zeros_like(blocks.prbs), None
    if ledger is not None:
        end = harq.given_up(blocks, attempts, too_old)
        last = delivery.at_risk(ledger, blocks.first, end)
        retry &= (blocks.end - end > 0) | shared(~lane.by_row("has_packets"))
        span, blocks = (
            (blocks.first, jnp.where(failed, end, blocks.first)),
            blocks._replace(first=end),
        )
    again = blocks._replace(prbs=jnp.where(failed & retry, blocks.prbs, 0))
    return again, Attempts(error, failed, last, retry), span
