"""HARQ for URLLC: a failed block is sent again first, and its attempts are chase combined.

A block keeps its size, and moves by a random number of PRBs so that it meets other fades. Blocks
that failed together go again together, so they never compete. After an uplink stretch of TDD, the
mini-slots with failed blocks take one downlink mini-slot each, oldest first.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.ops.sums import count, of_owner
from jaxran.radio import queueing
from jaxran.radio.grid import MINI_SLOTS
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import NOBODY


class Blocks(NamedTuple):
    """The blocks of one mini-slot, one a user at most. Pending ones have a row a mini-slot ago."""

    owner: Array  # [prbs]
    sinr: Array  # [prbs] summed over the attempts so far
    prbs: Array  # [users]
    mcs: Array  # [users]
    attempts: Array  # [users]
    error: Array  # [users] the chance that all the attempts so far fail
    packets: Array  # [ages, users] counted like a queue; all 0 for a user with no block
    wait: Array  # [] mini-slots from sending until the next attempt may be made


def none_pending(scenario: Scenario, prbs: int) -> Blocks | None:
    """The state with no failed block, or None if no second attempt can meet the deadline."""
    timing, ages, users = scenario.phy.timing(), scenario.ages, scenario.urllc_users
    if timing.attempts == 1 or min(timing.retry_after) >= ages or not users:
        return None
    rows = min(max(timing.retry_after) + MINI_SLOTS * (not all(timing.downlink)), ages - 1)
    whole = jnp.zeros((rows, users), jnp.int32)
    return Blocks(
        owner=jnp.full((rows, prbs), NOBODY, jnp.int32),
        sinr=jnp.zeros((rows, prbs), float),
        prbs=whole,
        mcs=whole,
        attempts=whole,
        error=jnp.zeros((rows, users), float),
        packets=jnp.zeros((rows, ages, users), jnp.int32),
        wait=jnp.zeros(rows, jnp.int32),
    )


def take_due(pending: Blocks, downlink: Any, usable: Array, hop: Array) -> tuple[Blocks, Blocks]:
    """What stays pending, and the blocks to send now. `hop` is a uniform draw."""
    rows = jnp.arange(len(pending.wait))
    if downlink is True:  # FDD: the round trip is always the same
        due, taken = jax.tree.map(lambda leaf: leaf[-1], pending), rows == len(rows) - 1
    else:
        ready = downlink & (rows + 1 >= pending.wait) & pending.packets[:, 0].any(axis=-1)
        row = jnp.max(jnp.where(ready, rows, 0))
        due, taken = jax.tree.map(lambda leaf: leaf[row], pending), ready & (rows == row)
        due = due._replace(packets=due.packets * ready.any())
    alive = due.packets[0] > 0
    first, width = jnp.argmax(usable), jnp.maximum(count(usable), 1)
    shift = 1 + (hop * (width - 1)).astype(jnp.int32)
    source = first + (jnp.arange(len(usable)) - first - shift) % width
    owner = due.owner[source]
    owner = jnp.where(usable & (of_owner(jnp.int32(alive)[:, None], owner) > 0), owner, NOBODY)
    due = due._replace(owner=owner, sinr=due.sinr[source], prbs=jnp.where(alive, due.prbs, 0))
    return pending._replace(packets=jnp.where(taken[:, None, None], 0, pending.packets)), due


def merged(new: Blocks, due: Blocks) -> Blocks:
    """First attempts and later ones together. They have different users and different PRBs."""
    again, moved = due.prbs > 0, due.owner >= 0
    by_user = ("prbs", "mcs", "attempts", "error", "packets")
    return new._replace(
        owner=jnp.maximum(new.owner, due.owner),
        sinr=jnp.where(moved, due.sinr, new.sinr),
        **{name: jnp.where(again, getattr(due, name), getattr(new, name)) for name in by_user},
    )


def on_last_attempt(blocks: Blocks, attempts: int) -> Array:
    """[users] the packets that are lost if this attempt fails."""
    too_old = queueing.at_least(blocks.packets, len(blocks.packets) - blocks.wait)
    return jnp.where(blocks.attempts >= attempts, blocks.packets[0], too_old)


def keep(pending: Blocks, failed: Blocks) -> tuple[Blocks, Array]:
    """The state a mini-slot later, and [users] the pending packets that ran out of time."""
    expired = pending.packets[:-1, -1]
    lost = expired.sum(axis=0, dtype=jnp.int32) + pending.packets[-1, 0]
    older = jax.tree.map(lambda leaf: leaf[:-1], pending)
    older = older._replace(packets=queueing.without_oldest(older.packets, expired))
    rows = jax.tree.map(lambda new, old: jnp.concatenate([new[None], old]), failed, older)
    return rows._replace(packets=queueing.aged(rows.packets)), lost
