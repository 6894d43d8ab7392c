"""The queues of a lane's flows, oldest packet first, at a cost that the deadline does not raise.

A user's packets are numbered as they are admitted. A queue keeps the running count at each past
tick, and the number of the first packet that is not wholly sent. So the packets of at least some
age are one subtraction, and nothing moves as they grow older. The numbers wrap around, so only
their differences mean anything. Arrays end in an axis of cells.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.cell.lanes import EXACT_AGES, Lane
from jaxran.cell.links import Rows
from jaxran.ops.cells import MaybeNone, on_cells, shared
from jaxran.ops.compiler import kernel, on_cpu, rarely
from jaxran.ops.sums import count, selected

YOUNG = 8  # ticks. While no packet is older, a CPU reads no further back in a long history.
_LONG_AGO = 2**30  # packets
_FEWEST_SIZES, _MOST_SIZES = 16, 256  # that a user's queue holds, of packets whose sizes vary
_FRAMES_PER_MS = 0.24  # the most that such packets are expected at
_QUARTER_BIT = 0.25  # keeps the rounding of a division from losing a packet's last bit


class Queue(NamedTuple):
    """The queues of a lane's users."""

    arrived: Array  # [history, rows] running counts now, a tick ago, two ticks ago ...
    head: Array  # [rows] the first packet that is not wholly sent
    sent_bits: Array | MaybeNone  # [rows] of that packet, if packets can be cut
    starts: Array | MaybeNone  # [sizes, rows] running bits before each packet, where sizes vary
    newest: Any = None  # the row of `arrived` for now. Only a long history moves it, during a run.


class Admitted(NamedTuple):
    """What became of a tick's arrivals. Every field is [rows]."""

    refused: Array
    bits: Array | MaybeNone  # of all that arrived, where sizes vary
    refused_bits: Array | MaybeNone


def empty(lane: Lane) -> Queue | None:
    """One cell's queues before any packet."""
    if not lane.some("has_packets"):
        return None
    frames = np.inf if lane.is_endless else lane.longest / lane.timing.ticks * _FRAMES_PER_MS + 4
    sizes = 2 ** int(np.ceil(np.log2(np.clip(frames, _FEWEST_SIZES, _MOST_SIZES))))
    return Queue(
        arrived=jnp.zeros((lane.longest + lane.timing.ticks, lane.rows), jnp.int32),
        head=jnp.zeros(lane.rows, jnp.int32),
        sent_bits=jnp.zeros(lane.rows, float) if lane.is_segmented else None,
        starts=jnp.zeros((sizes, lane.rows), jnp.int32) if lane.some("sizes_vary") else None,
    )


def is_long(lane: Lane) -> bool:
    """Whether the history is a ring. A short one is shifted instead, and its ages are all exact."""
    return lane.longest > EXACT_AGES


class Queues(NamedTuple):
    """What can be done with one lane's queues."""

    lane: Lane
    rows: Rows
    rule: Any  # the scenario's `Fifo`, which counts only if it is a subclass

    def opened(self, queue: Queue) -> Queue:
        """A stored queue, ready for a run."""
        return queue._replace(newest=jnp.int32(0)) if self._is_ring() else queue

    def closed(self, queue: Queue) -> Queue:
        """The reverse of `opened`."""
        if queue.newest is None:
            return queue
        return queue._replace(arrived=jnp.roll(queue.arrived, -queue.newest, 0), newest=None)

    def admit(
        self, queue: Queue, arrived: Array, sizes: Any, settled: Array
    ) -> tuple[Queue, Admitted]:
        """Start a tick with [rows] new packets. `settled` is the oldest that still counts."""
        count_before, bits, taken = self._now(queue), self.rows.packet_bits, arrived
        if queue.starts is not None:
            bits = jnp.round(bits * sizes)
            room = len(queue.starts) - 1 - (count_before - settled)
            taken = jnp.where(self._by_row("sizes_vary"), jnp.minimum(taken, room), taken)
        if self.rows.buffer_bits is not None:
            room = (self.rows.buffer_bits - self.backlog_bits(queue) + _QUARTER_BIT) / bits
            taken = jnp.clip(room, 0, taken).astype(jnp.int32)
        if queue.starts is not None:
            place = self._places(queue, count_before)
            ends = self._start(queue, count_before) + place * bits.astype(jnp.int32)
            queue = queue._replace(
                starts=jnp.where((place > 0) & (place <= taken), ends, queue.starts)
            )
        refused = arrived - taken
        if self.lane.own_queue:
            queue = self._pushed(queue, count_before)
            waiting, more = on_cells(self.rule, "admit", self._by_age(queue), taken)
            queue, refused = self._holding(queue, waiting), refused + more
        else:
            queue = self._pushed(queue, count_before + taken)
        if queue.starts is None:
            return queue, Admitted(refused, None, None)
        return queue, Admitted(refused, arrived * bits, refused * bits)

    def send(self, queue: Queue, amount: Array) -> tuple[Queue, Array, Any]:
        """Send up to [rows] bits, or whole packets if none can be cut.

        Also returns how much that was and, under a user's own rule, the packets by age.
        """
        if self.lane.own_queue:
            stays, leaves = on_cells(self.rule, "settle", self._by_age(queue), amount)
            return (
                self._holding(queue._replace(head=queue.head + leaves[0]), stays),
                leaves[0],
                leaves,
            )
        length = self._now(queue) - queue.head
        if queue.sent_bits is None:
            amount = jnp.minimum(amount, length)
            return queue._replace(head=queue.head + amount), amount, None
        backlog_bits = self.backlog_bits(queue)
        is_emptied, reached = amount >= backlog_bits, queue.sent_bits + amount
        done = jnp.minimum((reached + _QUARTER_BIT) / self.rows.packet_bits, length).astype(
            jnp.int32
        )
        if queue.starts is not None:
            ends = queue.starts - self._start(queue, queue.head)
            place = self._places(queue, queue.head)
            whole = count((place > 0) & (place <= length) & (ends <= reached + _QUARTER_BIT), 0)
            done = jnp.where(self._by_row("sizes_vary"), whole, done)
        head = queue.head + jnp.where(is_emptied, length, done)
        part = jnp.maximum(reached - self.bits_between(queue, queue.head, head), 0)
        queue = queue._replace(head=head, sent_bits=jnp.where(is_emptied, 0, part))
        return queue, jnp.minimum(amount, backlog_bits), None

    def touched(self, queue: Queue) -> Array:
        """[rows] the first packet of which nothing was sent."""
        return queue.head if queue.sent_bits is None else queue.head + (queue.sent_bits > 0)

    def too_old(self, queue: Queue, ahead: Any) -> Array:
        """[rows] the first packet that could still be sent `ahead` ticks from now."""
        life = self.lane.by_row("life")
        first = self.counts(
            queue, ((life if isinstance(ahead, int) else shared(life)) - ahead)[None]
        )[0]
        return first if life.all() else jnp.where(shared(life > 0), first, queue.head - _LONG_AGO)

    def dropped_to(self, queue: Queue, first: Array) -> Queue:
        """The queue less the packets before `first`."""
        gone = jnp.maximum(first - queue.head, 0)
        part = None if queue.sent_bits is None else jnp.where(gone > 0, 0, queue.sent_bits)
        return queue._replace(head=queue.head + gone, sent_bits=part)

    def backlog_bits(self, queue: Queue, end: Array | None = None) -> Array:
        """The bits still to be sent, of all packets or of those before `end`."""
        end = self._now(queue) if end is None else end
        bits = self.bits_between(queue, queue.head, end)
        return jnp.maximum(bits if queue.sent_bits is None else bits - queue.sent_bits, 0)

    def waiting(self, queue: Queue, ages: np.ndarray) -> Array:
        """[marks, rows] the packets, or else the segments, of at least these ages."""
        ends = self.counts(queue, ages)
        packets = jnp.maximum(ends - queue.head, 0)
        if queue.sent_bits is None:
            return packets
        bits = self.backlog_bits(queue, queue.head + packets) - _QUARTER_BIT
        return jnp.clip(jnp.ceil(bits / self.rows.unit_bits), 0, 2**20).astype(jnp.int32)

    def bits_between(self, queue: Queue, first: Array, end: Array) -> Array:
        """The bits of the packets from `first` up to `end`."""
        bits = (end - first) * self.rows.packet_bits
        if queue.starts is None:
            return bits
        varied = self._start(queue, end) - self._start(queue, first)
        return jnp.where(self._by_row("sizes_vary"), varied, bits)

    def counts(self, queue: Queue, ages: Any) -> Array:
        """[..., rows] the running counts so many ticks ago.

        NumPy ages are the same in all cells, and end in an axis of rows. Others have that of cells.
        """
        length = len(queue.arrived)
        if isinstance(ages, np.ndarray):
            ages = np.clip(ages, 0, length - 1)
            is_even = (ages == ages[..., :1]).all()
            at: Any = (ages[..., 0],) if is_even else (ages, np.arange(ages.shape[-1]))
            if is_even and queue.newest is None:
                return _rows(queue.arrived, at[0])
            if queue.newest is not None:
                at = (self._wrapped(queue, at[0].astype(np.int32)), *at[1:])
            return queue.arrived.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)
        ages = jnp.clip(ages, 0, length - 1)
        ages = ages if queue.newest is None else self._wrapped(queue, ages)
        return jnp.take_along_axis(queue.arrived, ages, 0, mode="promise_in_bounds")

    def age(self, queue: Queue, packet: Array) -> Array:
        """[rows] the ticks since a packet came: -1 if it has not, and at most the history's."""
        if queue.newest is None:
            return count(queue.arrived - packet > 0, 0) - 1
        length = len(queue.arrived)

        def halve(step: Array, age: Array) -> Array:
            stride = (1 << (length.bit_length() - 1 - step)).astype(age.dtype)
            older = jnp.minimum(age + stride, length - 1)
            return jnp.where(self.counts(queue, older[None])[0] - packet > 0, older, age)

        def searched() -> Array:
            start = jnp.full_like(packet, -1)
            return lax.fori_loop(0, length.bit_length(), halve, start, unroll=not on_cpu())

        is_as_old = self.counts(queue, np.arange(YOUNG + 1)[:, None]) - packet > 0
        return rarely(is_as_old[-1], searched, lambda: count(is_as_old, 0) - 1)

    def length(self, queue: Queue, first: Array | int) -> Array:
        """[rows] the packets from `first` on."""
        return self._now(queue) - first

    def _now(self, queue: Queue) -> Array:
        return queue.arrived[0 if queue.newest is None else queue.newest]

    def _pushed(self, queue: Queue, counted: Array) -> Queue:
        if queue.newest is None:
            return queue._replace(arrived=jnp.concatenate([counted[None], queue.arrived[:-1]]))
        newest = jnp.where(queue.newest > 0, queue.newest, len(queue.arrived)) - 1
        arrived = lax.dynamic_update_index_in_dim(queue.arrived, counted, newest, 0)
        return queue._replace(arrived=arrived, newest=newest)

    def _wrapped(self, queue: Queue, ages: Any) -> Array:
        row = queue.newest + ages
        return jnp.where(row < len(queue.arrived), row, row - len(queue.arrived))

    def _by_age(self, queue: Queue) -> Array:
        return jnp.maximum(queue.arrived[: self.lane.longest] - queue.head, 0)

    def _holding(self, queue: Queue, waiting: Array) -> Queue:
        """The queue whose unsent packets have the ages of `waiting`."""
        waiting = jnp.pad(waiting, [(0, len(queue.arrived) - len(waiting)), (0, 0), (0, 0)])
        before = jnp.minimum(queue.arrived - queue.head, 0)
        return queue._replace(arrived=queue.head + jnp.where(waiting > 0, waiting, before))

    def _places(self, queue: Queue, packet: Array) -> Array:
        """[sizes, ..., rows] how far after `packet` the one in each row of `starts` is."""
        sizes = len(queue.starts)
        return (lax.broadcasted_iota(jnp.int32, (sizes, *packet.shape), 0) - packet) & (sizes - 1)

    def _start(self, queue: Queue, packet: Array) -> Array:
        starts = jnp.expand_dims(queue.starts, range(1, packet.ndim - 1))
        return kernel(selected)(starts, packet & (len(starts) - 1))

    def _by_row(self, field: str) -> Array:
        return shared(self.lane.by_row(field))

    def _is_ring(self) -> bool:
        return is_long(self.lane) and not self.lane.own_queue


def _rows(values: Array, rows: np.ndarray) -> Array:
    """`values[rows]`, by slices where the rows follow each other."""
    if rows.ndim > 1:
        return jnp.stack([_rows(values, each) for each in rows])
    if rows.ndim and (np.diff(rows) == 1).all():
        return values[rows[0] : rows[-1] + 1]
    return values[rows]
