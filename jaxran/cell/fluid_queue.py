"""The smooth link's mini-slots: the oldest packets go first, and any part of a packet may go.

A packet needs its groups, and a user that sends needs the CCEs of one grant. A block that will go
again takes both from the next mini-slots. Arrays end in an axis of cells.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran import checks
from jaxran.cell import air, mini_turns
from jaxran.cell.draw import Drawn
from jaxran.cell.lanes import Lane
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.ops.cells import shared
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.nr import control, soft
from jaxran.radio.timing import in_frame

MAX_LIFE_MS = 100
_EDGE = 0.15  # the width of a step in a count of groups or of CCEs


class Waiting(NamedTuple):
    """What one mini-slot hands to the next."""

    packets: Array  # [ticks, rows] by the ticks that they have left after this one
    spare_cces: Array  # [] in the TTI
    owed: Array  # [2] the groups and the CCEs of retransmissions


def empty(lane: Lane, cells: int) -> Waiting:
    """Before any packet."""
    checks.require(
        not lane.is_endless and lane.longest <= MAX_LIFE_MS * MINI_SLOTS,
        f"a flow that goes by mini-slot needs a deadline_ms of at most {MAX_LIFE_MS}",
    )
    return Waiting(*map(jnp.zeros, ((lane.longest, lane.rows, cells), cells, (2, cells))))


def play(
    waiting: Waiting,
    reported: Array,
    drawn: Drawn,
    slot: Array,
    own: LaneSetup,
    setup: Setup,
    cqi: str,
) -> tuple[Waiting, tuple[Array, Array, Array]]:
    """What waits after a slot, and its [rows] packets, losses and groups sent."""
    lane, link, phy = own.lane, own.link._replace(slot=slot), setup.scenario.phy
    attempts = _attempts(lane)
    sinr = air.with_interference(drawn.gain, drawn.interference_w, own.per_noise_w)
    given = reported, sinr, drawn.luck[: attempts.shape[-1], -1], own.order and own.order.place
    blocks = soft.urllc_blocks(phy, cqi, *given, link)
    is_granted = shared(~lane.by_row("is_configured"))
    failing, retries = _chances(blocks, is_granted, phy)
    levels = shared(control.levels(link.cces)[:, None])
    cces = 0.0 if blocks.levels is None else jnp.sum(blocks.levels * levels, axis=0)
    band, is_new = (
        link.band.usable.sum(axis=0),
        shared(np.arange(lane.longest)[:, None] == lane.by_row("life") - 1),
    )

    def tick(waiting: Waiting, turn: Any) -> tuple[Waiting, Any]:
        arrived, can_send, is_first, attempts = turn
        packets = waiting.packets + is_new * arrived
        spare = jnp.where(is_first, link.cces, waiting.spare_cces)
        room = jnp.stack([band + 0 * spare, spare])
        paid = jnp.minimum(waiting.owed, room * can_send)
        (groups, spare), sending = room - paid, packets * can_send
        if blocks.levels is not None:
            fits = jnp.sum(blocks.levels * jnp.clip(2 * spare / levels - 1, 0, 1), axis=0)
            asking = jnp.diff(jnp.minimum(jnp.cumsum(sending, axis=0), 1), axis=0, prepend=0) * fits
            served = _served(asking * is_granted, cces, spare)
            spare -= jnp.sum(served * cces, axis=(0, 1))
            waits = jnp.minimum(sending.sum(axis=0), 1)
            sending *= jnp.where(is_granted, served.sum(axis=0) / jnp.maximum(waits, 1e-6), 1)
        sent = _served(sending, blocks.groups, groups)
        lost, again = (jnp.einsum("tac,auc,tuc->uc", attempts, x, sent) for x in (failing, retries))
        owed = jnp.stack([jnp.sum(again * x, axis=0) for x in (blocks.groups, cces)])
        left = packets - sent
        after = Waiting(
            jnp.concatenate([left[1:], 0 * left[:1]]),
            jnp.maximum(spare, 0),
            waiting.owed - paid + owed,
        )
        return after, (lost + left[0], (sent.sum(axis=0) + again) * blocks.groups)

    cells = waiting.spare_cces.shape[-1]
    is_first = (
        jnp.diff(mini_turns.ttis_of(lane, slot, len(setup.grid.tti_weight)), axis=0, prepend=-1) > 0
    )
    by_tick = in_frame(shared(attempts.reshape(-1, MINI_SLOTS, *attempts.shape[1:]), float), slot)
    can_send = lane.timing.in_slot(lane.timing.can_send, slot)
    turns = (
        drawn.arrived,
        can_send,
        is_first,
        jnp.broadcast_to(by_tick, (*by_tick.shape[:-1], cells)),
    )
    waiting, each = lax.scan(tick, waiting, turns)
    return waiting, jax.tree.map(lambda x: x.sum(axis=0), (1.0 * drawn.arrived, *each))


def _served(asked: Array, cost: Any, room: Array) -> Array:
    """[ticks, rows] what fits in `room`, oldest first.

    No slope here passes 1. A steeper rule, such as one that wastes the room which a whole packet
    cannot use, makes gradients explode over the ticks.
    """
    each = jnp.sum(asked * cost, axis=1)
    excess = _EDGE * jax.nn.softplus((jnp.cumsum(each, axis=0) - room) / _EDGE)
    return asked * jnp.clip(1 - excess / (each + 1e-6), 0, 1)[:, None]


def _chances(blocks: soft.Blocks, is_granted: Array, phy: Any) -> tuple[Array, Array]:
    """[attempts, rows] with time for so many attempts: the loss, and the retransmissions."""
    missing = blocks.missing * is_granted
    # A missed grant leaves a block one attempt behind.
    behind = jnp.concatenate([jnp.ones_like(blocks.error[:1]), blocks.error[:-1]])
    failed = (1 - missing) * blocks.error + missing * behind
    earlier = jnp.cumsum(failed, axis=0) - failed
    if blocks.levels is None:
        return failed, earlier
    return failed + phy.nack_error * earlier + phy.silence_error * missing, earlier


def _attempts(lane: Lane) -> np.ndarray:
    """[ticks in the frame, ticks left, attempts] one-hot: how many a block has time for."""
    timing, waits = lane.timing, lane.timing.waits(False)
    start = np.arange(len(waits))
    later = [0 * start]
    for _ in range(min(timing.attempts, MINI_SLOTS) - 1):
        ready = later[-1] + np.array(timing.retry_after)[(start + later[-1]) % len(waits)]
        later.append(ready + waits[(start + ready) % len(waits)])
    counts = np.sum(np.transpose(later)[:, None] <= np.arange(lane.longest)[:, None], axis=-1)
    return counts[..., None] == np.arange(1, counts.max() + 1)
