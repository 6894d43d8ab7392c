"""What the ticks of any lane have in common. Arrays end in an axis of cells."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import delivery, harq
from jaxran.cell.control import Heard
from jaxran.cell.delivery import Fate, Ledger
from jaxran.cell.lanes import Lane
from jaxran.ops.cells import shared
from jaxran.ops.compiler import on_cpu, rarely
from jaxran.radio.nr.errors import LOWEST_MEASURED
from jaxran.schedulers.problems import NOBODY


class Clock(NamedTuple):
    """Where a tick stands in the frame. Under FDD these are plain constants."""

    can_send: Any = True
    next_chance: Any = 1  # ticks until the next one in which the lane can send
    retry_after: Any = 1  # ticks until a block that fails now can go again
    request_lag: Any = None  # as in `Timing`, if users request their grants
    report_lag: Any = None


class Attempts(NamedTuple):
    """How the blocks of a tick fared. Every field is [users]."""

    error: Array  # the chance of failing now, given the earlier attempts; 0 with no block or grant
    failed: Array
    last: Array  # packets that are lost if it fails
    retry: Array  # whether some of its packets have a further attempt
    is_extrapolated: Array  # whether the error of all attempts so far lies below the measured curve
    to_control: Any = None  # [2, users] packets lost to a missed grant, and to misread feedback
    control_chance: Any = None  # likewise, with their chances in place of the draws


class Packets(NamedTuple):
    """What happened to a lane's packets in a tick. Every field is [rows]."""

    arrived: Array
    admitted: Any  # `queues.Admitted`
    fate: Fate
    for_power: Any  # of those that expired, the ones that free PRBs could have carried
    for_timing: Any  # and those that met no chance to send
    by_age: Any = None  # [ages, rows] those sent, under a user's own rule for queues
    for_request: Any = None  # of those that expired, the ones that the station had not heard of
    for_cces: Any = None  # and those whose grant found no CCEs
    to_control: Any = None  # as in `Attempts`


def clocks(lane: Lane, slot: Array) -> dict[str, Array]:
    """[ticks] the fields of `Clock` that differ between ticks."""
    timing = lane.timing
    names: tuple[str, ...] = () if all(timing.can_send) else Clock._fields[:3]
    names += Clock._fields[3:] * lane.some("asks")
    frame = timing._asdict() | {"next_chance": timing.next_chance()}
    return {name: timing.in_slot(frame[name], slot) for name in names}


def clock_from(lane: Lane, varying: dict[str, Array]) -> Clock:
    """One tick's clock, from its entries of `clocks`."""
    return Clock(**{"retry_after": lane.timing.retry_after[0], **varying})


def unless_closed(varying: dict[str, Array], may_skip: Any, state: Any, work: Any) -> Any:
    """`work()`: a new `state`, and results. A CPU skips it in a tick in which no cell can send.

    The state then stays, the results are zeros, and every `owner` among them is nobody.
    """
    if "can_send" not in varying or not may_skip or not on_cpu():
        return work()
    traced = jax.jit(work)  # so that its shapes take no tracing of their own

    def nothing(path: Any, like: Any) -> Array:
        is_owner = getattr(path[-1], "name", None) == "owner"
        return jnp.full(like.shape, NOBODY if is_owner else 0, like.dtype)

    _, *shapes = traced.eval_shape()
    return rarely(
        varying["can_send"], traced, lambda: (state, *jax.tree.map_with_path(nothing, shapes))
    )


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
    heard: Heard | None = None,
) -> tuple[harq.Blocks, Attempts, Any]:
    """The blocks that go again, how all fared, and the span of packets that failed for good.

    `blocks` count this attempt, and `error` is its chance of failing.
    """
    attempts = lane.timing.attempts if lane.retry_rows else 1
    retry, last, span = blocks.attempts < attempts, jnp.zeros_like(blocks.prbs), None
    control: tuple[Any, ...] = ()
    if heard is not None:
        error, failed = jnp.where(heard.missed, 0, error), failed | heard.missed
    if ledger is not None:
        end = harq.given_up(blocks, attempts, too_old)
        last = delivery.at_risk(ledger, blocks.first, end)
        retry &= (blocks.end - end > 0) | shared(~lane.by_row("has_packets"))
        if heard is not None:
            at_stake = jnp.stack([last, delivery.at_risk(ledger, end, blocks.end)])
            control = tuple(
                jnp.stack(each) * at_stake
                for each in (
                    (heard.missed, failed & heard.misread),
                    (heard.missing, heard.misreading),
                )
            )
            end = jnp.where(heard.misread, blocks.end, end)
        span, blocks = (
            (blocks.first, jnp.where(failed, end, blocks.first)),
            blocks._replace(first=end),
        )
    goes_again = failed & retry if heard is None else failed & retry & ~heard.misread
    again = blocks._replace(prbs=jnp.where(goes_again, blocks.prbs, 0))
    return (
        again,
        Attempts(error, failed, last, retry, blocks.error < LOWEST_MEASURED, *control),
        span,
    )
