"""`count`: sums over plain runs of one drop's timeline, as a pure function.

A run restarts the drop at another time, warms up, and is then measured in two halves. Runs are
independent of each other, whatever happens within one. They last whole TDD frames, and all start
with one, so that a batch can skip the ticks that go the other way.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell.delivery import CAUSES
from jaxran.cell.flow_metrics import FlowMetrics
from jaxran.cell.timeline import CellState, advance
from jaxran.ops import draws
from jaxran.radio.grid import Shape
from jaxran.rare import flows
from jaxran.rare.restarts import frame_slots, restart
from jaxran.rare.sums import Sums, lost_or_late, summed
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

HALF = 3  # the slots of each measured half, for each slot of the warm-up
RUN = 1 + 2 * HALF  # and those of the whole run
_DECODING = CAUSES.index("decoding")


class Drift(NamedTuple):
    """How the second halves of runs differ from the first. Fields are [2]: losses, then waits."""

    rise: Array
    rise_squared: Array
    total: Array  # of both halves


class Count(NamedTuple):
    """What a drop's runs showed of one flow. A cell that stands alone has an axis of cells too."""

    users: Sums  # [cells, users]
    late: Sums  # [deadlines] of the whole drop, counting as lost what came after each
    down: Sums  # [] of the whole drop, counting only the losses past the survival time
    causes: Array  # [cells, causes, users] packets lost
    drift: Drift
    stalls: Array  # [] runs in which a packet waited through the whole second half


def count(
    key: Array,
    drop: CellState,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: Mapping[str, Any],
    shape: Shape,
    numbers: tuple[Array, Array, Array],
) -> dict[str, Count]:
    """Play runs of a drop from `init`, and give each flow's sums. Call this under `jit`.

    `numbers` are that of the first run, how many to play, and the slots of each, a multiple of
    `RUN` frames.
    """
    first, runs, slots = numbers
    stretches, names = slots // RUN * jnp.int32([1, HALF, HALF]), flows.with_packets(scenario)
    by_cell: Any = ... if scenario.network_cells else None

    def stretch(state: CellState, length: Array) -> tuple[CellState, dict[str, FlowMetrics]]:
        state = advance(state.clear_metrics(), scenario, config, length, shape=shape, **schedulers)
        measured = state.metrics().flows
        return state, {name: measured[name] for name in names}

    def run(number: Array) -> dict[str, Count]:
        own_key = draws.slot_keys(key, number, 1)[0]
        now = restart(drop.dynamics, own_key, scenario, schedulers, frame_slots(scenario))
        _, measured = lax.scan(stretch, drop._replace(dynamics=now), stretches)
        halves = jax.tree.map(lambda x: x[1:, by_cell].astype(float), measured)
        return {name: _count(halves[name], stretches[-1], scenario, name) for name in names}

    return summed(run, first, runs)


def _count(halves: FlowMetrics, slots: Array, scenario: Scenario, name: str) -> Count:
    """One run, from a flow's [halves, cells, ...] metrics."""
    lost, packets = halves.expected_lost - halves.undrawn, halves.delivered + halves.lost
    causes = jnp.maximum(halves.expected_by_cause.at[:, :, _DECODING].add(-halves.undrawn), 0)
    ticks = slots * scenario.phy.timing(scenario.all_flows()[name].mini_slots).ticks
    waits = jnp.maximum(jnp.round(halves.mean_backlog * ticks) - halves.arrived, 0)
    both = jnp.stack([lost, waits], axis=1).sum(axis=(2, 3))
    rise, later = both[1] - both[0], halves.latency_counts.sum(axis=(0, 1, 3))[::-1].cumsum()[::-1]
    late = lost_or_late(lost.sum(), later[: len(flows.deadlines_ms(scenario, name))])
    return Count(
        users=Sums.of(lost.sum(axis=0), packets.sum(axis=0)),
        late=Sums.of(late, packets.sum()),
        down=Sums.of(jnp.sum(halves.unavailability * packets), packets.sum()),
        causes=causes.sum(axis=0),
        drift=Drift(rise, rise**2, both.sum(axis=0)),
        stalls=1.0 * jnp.any(halves.waiting[1] > halves.arrived[1]),
    )
