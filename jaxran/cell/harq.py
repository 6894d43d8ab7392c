"""HARQ: a failed block is sent again before any new one, and its attempts are chase combined.

A block keeps its size, unless only some of its code block groups go again. In mini-slots it moves
to other PRBs, so that it meets other fades. Blocks that failed together go again together, so they
never compete. After an uplink stretch of TDD, the ticks with failed blocks take one downlink tick
each, oldest first. Arrays end in an axis of cells.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.cell.lanes import Lane
from jaxran.ops.cells import MaybeNone, shared, take, widened, width
from jaxran.ops.compiler import kernel, rarely
from jaxran.ops.fold import fold
from jaxran.ops.sums import count, greatest, least, of_owner, row_of
from jaxran.schedulers.problems import NOBODY


class Blocks(NamedTuple):
    """The blocks of one tick, at most one for each user.

    Pending blocks have a leading axis, whose row i holds those sent i + 1 ticks ago. During a run
    a long history is a ring, and that row is `newest` further on.
    """

    owner: Array  # [prbs]
    sinr: Array | MaybeNone  # [prbs] summed over the attempts so far; None if there are `groups`
    erased: Array | MaybeNone  # [prbs] by punctures in all of them; likewise, and in mini-slots
    prbs: Array  # [users] 0 for a user with no block
    mcs: Array  # [users]
    size: Array  # [users] bits, or in mini-slots packets or segments
    time: Array | MaybeNone  # [users] how long the first attempt lasted; None in mini-slots
    attempts: Array  # [users]
    error: Array  # [users] the chance that all the attempts so far fail
    first: Array | MaybeNone  # [users] the first packet that it still carries, if the lane has any
    end: Array | MaybeNone  # [users] the packet after its last
    wait: Array  # [] ticks from sending until the next attempt may be made
    groups: Array | MaybeNone = None  # as in `EmbbBlocks`
    newest: Any = None


_BY_PRB = ("owner", "sinr", "erased")
_SHIFTED = 4  # rows up to which it is cheaper to move them all than to turn a ring


def none_pending(lane: Lane, prbs: int) -> Blocks | None:
    """One cell's state with no failed block, or None if there is never a second attempt."""
    if not (rows := lane.retry_rows):
        return None
    whole, real = (jnp.zeros((rows, lane.rows), kind) for kind in (jnp.int32, float))
    packets, by_prb = whole if lane.some("has_packets") else None, jnp.zeros((rows, prbs), float)
    groups = lane.rules.code_block_groups
    return Blocks(
        owner=jnp.full((rows, prbs), NOBODY, jnp.int32),
        sinr=None if groups else by_prb,
        erased=None if groups or lane.mini_slots else by_prb,
        prbs=whole,
        mcs=whole,
        size=whole if lane.mini_slots else real,
        time=None if lane.mini_slots else real,
        attempts=whole,
        error=real,
        first=packets,
        end=packets,
        wait=jnp.zeros(rows, jnp.int32),
        groups=jnp.zeros((rows, 3, groups, lane.rows), float) if groups else None,
    )


def opened(pending: Blocks) -> Blocks:
    """Stored blocks, ready for a run."""
    return pending._replace(newest=jnp.int32(0)) if len(pending.wait) > _SHIFTED else pending


def closed(pending: Blocks) -> Blocks:
    """The reverse of `opened`."""
    if (newest := pending.newest) is None:
        return pending
    return jax.tree.map(lambda leaf: jnp.roll(leaf, -newest, 0), pending._replace(newest=None))


def alive(pending: Blocks, lane: Lane, settled: Array) -> Blocks:
    """The state less the blocks whose packets are all before `settled`."""
    is_dead = shared(lane.by_row("has_packets")) & (pending.end - settled <= 0)
    return pending._replace(prbs=jnp.where(is_dead, 0, pending.prbs))


def take_due(
    pending: Blocks, can_send: Any, usable: Array, move: Callable[[Blocks], Blocks] | None = None
) -> tuple[Blocks, Blocks]:
    """What stays pending, and the blocks to send now. `move` gives those other PRBs."""
    rows, blocks = len(pending.wait), pending._replace(newest=None)
    newest = 0 if pending.newest is None else pending.newest
    age = (shared(range(rows)) - newest) % rows

    def placed(due: Blocks) -> Blocks:
        is_alive = of_owner(due.prbs[:, None], due.owner) > 0
        due = due._replace(owner=jnp.where(is_alive, due.owner, NOBODY))
        moved = due if move is None else move(due)
        return moved._replace(owner=jnp.where(usable, moved.owner, NOBODY))

    if can_send is True:  # FDD: the round trip is always the same
        last = jax.tree.map(lambda leaf: leaf[(newest - 1) % rows], blocks)
        taken, some = age == rows - 1, last.prbs > 0
    else:
        ready = can_send & (age + 1 >= pending.wait) & (greatest(pending.prbs, 1) > 0)
        oldest = greatest(jnp.where(ready, age, -1))
        taken, some = age == oldest, oldest >= 0

    def chosen() -> Blocks:
        if can_send is True:
            return placed(last)
        row = jnp.where(some, (oldest + newest) % rows, -1)
        return placed(jax.tree.map(lambda leaf: row_of(leaf, row), blocks))

    like = jax.tree.map(lambda leaf: leaf[0], blocks)
    due = chosen() if move is None else rarely(some, chosen, lambda: none_of(like))
    return pending._replace(prbs=jnp.where(taken[:, None], 0, pending.prbs)), due


def none_of(like: Blocks) -> Blocks:
    """One tick with no block, in the shapes of another."""
    return jax.tree.map(jnp.zeros_like, like)._replace(owner=jnp.full_like(like.owner, NOBODY))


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
    if pending.newest is not None:
        turned = pending._replace(newest=(pending.newest - 1) % len(pending.wait))
        return rewritten(turned, jax.tree.map(lambda leaf: leaf[None], failed))
    failed = widened(failed, width(pending))
    return jax.tree.map(lambda new, old: jnp.concatenate([new[None], old[:-1]]), failed, pending)


def rewritten(pending: Blocks, latest: Blocks) -> Blocks:
    """The state with [ticks] blocks, oldest first, in place of those of the latest ticks."""
    newest, ticks, rows = pending.newest, len(latest.wait), len(pending.wait)

    def written(new: Array, old: Array) -> Array:
        new = widened(new, old.shape[-1])
        if newest is None:
            return jnp.concatenate([new[::-1], old[ticks:]])
        for back in range(ticks):
            row = (newest + back) % rows
            old = lax.dynamic_update_index_in_dim(old, new[ticks - 1 - back], row, 0)
        return old

    return jax.tree.map(written, latest, pending._replace(newest=None))._replace(newest=newest)


def narrowed(blocks: Blocks, share: Array) -> Blocks:
    """The blocks on as many of their first PRBs as carry that [users] share of them."""
    earlier = shared(np.tri(len(blocks.owner), k=-1, dtype=bool).T)
    rank = _equal_among(earlier, blocks.owner)
    stays = rank < of_owner((blocks.prbs * share - 1e-3)[:, None], blocks.owner)
    return blocks._replace(owner=jnp.where(stays, blocks.owner, NOBODY))


@kernel
def _equal_among(mask: Array, owner: Array) -> Array:
    return fold(lax.add, lambda x, a, b: jnp.int32(x & (a == b)), mask, owner[:, None], owner[None])


def hopped(usable: Array, hop: Array, due: Blocks) -> Blocks:
    """The blocks, moved around the band by the share that a uniform draw gives."""
    prb = lax.broadcasted_iota(jnp.int32, usable.shape, 0)
    first, prbs = least(jnp.where(usable, prb, len(usable))), jnp.maximum(count(usable, 0), 1)
    source = prb - 1 - (hop * (prbs - 1)).astype(jnp.int32)
    source = jnp.clip(jnp.where(source < first, source + prbs, source), 0, len(usable) - 1)
    return due._replace(owner=take(due.owner, source), sinr=take(due.sinr, source))
