"""What a station knows of its users' queues, when grants are dynamic.

A user with unreported packets makes a scheduling request, which says nothing of their size. Every
new block carries a buffer report. Both take some ticks to turn into a grant, and neither can fail.
Packets are named by their numbers in `queues`. Arrays end in an axis of cells.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.cell.lanes import Lane
from jaxran.cell.queues import Queue, Queues
from jaxran.cell.ticks import Clock
from jaxran.ops.cells import shared
from jaxran.ops.sums import row_of


def none_yet(lane: Lane) -> Array | None:
    """One cell's [ticks, rows] last reported packet, as it stood 1, 2, 3 ... ticks ago."""
    if not lane.some("asks"):
        return None
    return jnp.zeros((max(lane.timing.report_lag), lane.rows), jnp.int32)


def known_bits(reports: Array, queue: Queue, queues: Queues, clock: Clock, uplink: Any) -> Array:
    """[rows] the backlog that can be granted in this tick."""

    def unsent(end: Array) -> Array:
        return jnp.maximum(end - queue.head, 0)

    backlog_bits = queues.backlog_bits(queue)
    bits = queues.backlog_bits(queue, queue.head + unsent(row_of(reports, clock.report_lag - 1)))
    requested = queues.counts(queue, clock.request_lag[None, None])[0]
    first_bits = jnp.minimum(8 * uplink.first_grant_bytes, backlog_bits)
    bits = jnp.where(unsent(requested) > unsent(reports[0]), jnp.maximum(bits, first_bits), bits)
    return jnp.where(shared(queues.lane.by_row("asks")), bits, backlog_bits)


def after(reports: Array, queue: Queue, queues: Queues, sends: Array) -> Array:
    """The reports a tick later, where the [rows] users in `sends` had a new block."""
    latest = jnp.where(sends, queues.length(queue, 0), reports[0])
    return jnp.concatenate([latest[None], reports[:-1]])
