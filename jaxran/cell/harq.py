"""HARQ: a failed block is sent again before any new one, and its attempts are chase combined.

A block keeps its size. In mini-slots it moves by a random number of PRBs, so that it meets other
fades. Blocks that failed together go again together, so they never compete. After an uplink
stretch of TDD, the ticks with failed blocks take one downlink tick each, oldest first. Arrays end
in an axis of cells.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell.lanes import Lane
from jaxran.ops.cells import MaybeNone, shared, take, widened, width
from jaxran.ops.compiler import rarely
from jaxran.ops.sums import count, greatest, least, of_owner, row_of
from jaxran.schedulers.problems import NOBODY


class Blocks(NamedTuple):
    """The blocks of one tick, at most one for each user.

    Pending blocks have a leading axis, whose row i holds those sent i + 1 ticks ago.
    """

    owner: Array  # [prbs]
    sinr: Array  # [prbs] summed over the attempts so far
    erased: (
        Array | MaybeNone
    )  # [prbs] the share that punctures took in all of them; None in mini-slots
    prbs: Array  # [users] 0 for a user with no block
    mcs: Array  # [users]
    size: Array  # [users] bits, or in mini-slots packets or segments
    time: Array | MaybeNone  # [users] how long the first attempt lasted; None in mini-slots
    attempts: Array  # [users]
    error: Array  # [users] the chance that all the attempts so far fail
    first: Array | MaybeNone  # [users] the first packet that it still carries, if the lane has any
    end: Array | MaybeNone  # [users] the packet after its last
    wait: Array  # [] ticks from sending until the next attempt may be made


_BY_PRB = ("owner", "sinr", "erased")


def none_pending(lane: Lane, prbs: int) -> Blocks | None:
    """One cell's state with no failed block, or None if there is never a second attempt."""
    if not (rows := lane.retry_rows):
        return None
    whole, real = (jnp.zeros((rows, lane.rows), kind) for kind in (jnp.int32, float))
    packets, by_prb = whole if lane.some("has_packets") else None, jnp.zeros((rows, prbs), float)
    return Blocks(
        owner=jnp.full((rows, prbs), NOBODY, jnp.int32),
        sinr=by_prb,
        erased=None if lane.mini_slots else by_prb,
        prbs=whole,
        mcs=whole,
        size=whole if lane.mini_slots else real,
        time=None if lane.mini_slots else real,
        attempts=whole,
        error=real,
        first=packets,
        end=packets,
        wait=jnp.zeros(rows, jnp.int32),
    )


def take_due(
    pending: Blocks,
    lane: Lane,
    settled: Array | None,
    can_send: Any,
    usable: Array,
    hop: Any = None,
) -> tuple[Blocks, Blocks]:
    """What stays pending, and the blocks to send now.

    A block is dropped once its packets are all before `settled`. `hop` is a uniform draw.
    """
    if settled is not None:
        is_dead = shared(lane.by_row("has_packets")) & (pending.end - settled <= 0)
        pending = pending._replace(prbs=jnp.where(is_dead, 0, pending.prbs))
    rows = shared(range(len(pending.wait)))
    if can_send is True:  # FDD: the round trip is always the same
        due, taken = jax.tree.map(lambda leaf: leaf[-1], pending), rows == len(rows) - 1
    else:
        ready = can_send & (rows + 1 >= pending.wait) & (greatest(pending.prbs, 1) > 0)
        row = greatest(jnp.where(ready, rows, -1))
        due, taken = jax.tree.map(lambda leaf: row_of(leaf, row), pending), rows == row

    def placed() -> tuple[Array, Array]:
        moved = due if hop is None else _hopped(due, usable, hop)
        is_sent = usable & (of_owner(due.prbs[:, None], moved.owner) > 0)
        return jnp.where(is_sent, moved.owner, NOBODY), moved.sinr

    if hop is None:
        owner, sinr = placed()
    else:  # few blocks of mini-slots fail
        owner, sinr = rarely(
            due.prbs > 0,
            placed,
            lambda: (jnp.full_like(due.owner, NOBODY), jnp.zeros_like(due.sinr)),
        )
    due = due._replace(owner=owner, sinr=sinr)
    return pending._replace(prbs=jnp.where(taken[:, None], 0, pending.prbs)), due


def merged(new: Blocks, due: Blocks) -> Blocks:
    """First attempts and later ones together. They have different users and different PRBs."""
    again, moved = due.prbs > 0, due.owner >= 0

    def either(name: str) -> Any:
        first, later = getattr(new, name), getattr(due, name)
        if first is None or name == "wait":
            return first
        return jnp.where(moved if name in _BY_PRB else again, later, first)

    return Blocks(*map(either, Blocks._fields))


def given_up(blocks: Blocks, attempts: int, too_old: Array) -> Array:
    """[users] the end of the packets that are lost if this attempt fails."""
    packets = blocks.end - blocks.first
    late = jnp.clip(too_old - blocks.first, 0, packets)
    return blocks.first + jnp.where(blocks.attempts >= attempts, packets, late)


def held_from(blocks: Blocks, head: Array) -> Array:
    """[users] the first packet in any of [ticks, ...] blocks, or else `head`."""
    return head + least(jnp.where(blocks.prbs > 0, jnp.minimum(blocks.first - head, 0), 0))


def keep(pending: Blocks, failed: Blocks) -> Blocks:
    """The state a tick later."""
    failed = widened(failed, width(pending))
    return jax.tree.map(lambda new, old: jnp.concatenate([new[None], old[:-1]]), failed, pending)


def _hopped(due: Blocks, usable: Array, hop: Array) -> Blocks:
    prb = lax.broadcasted_iota(jnp.int32, usable.shape, 0)
    first, prbs = least(jnp.where(usable, prb, len(usable))), jnp.maximum(count(usable, 0), 1)
    source = prb - 1 - (hop * (prbs - 1)).astype(jnp.int32)
    source = jnp.clip(jnp.where(source < first, source + prbs, source), 0, len(usable) - 1)
    return due._replace(owner=take(due.owner, source), sinr=take(due.sinr, source))
