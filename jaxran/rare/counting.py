"""`count`: sums over plain runs of one drop's timeline, as a pure function.

A run restarts the drop at another time, warms up, and is then measured in two halves. Runs are
independent of each other, whatever happens within one. They last whole TDD frames.

A last attempt adds its chance of failing in place of a draw.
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
from jaxran.rare.flows import Question
from jaxran.rare.restarts import restart
from jaxran.rare.sums import Sums, lost_or_late, summed
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

HALF = 3  # the slots of each measured half, for each slot of the warm-up
RUN = 1 + 2 * HALF  # and those of the whole run
PARTS = (*CAUSES, "extrapolated")  # of a loss. The causes add up to it; the last overlaps them.
_DECODING = CAUSES.index("decoding")


class Measured(NamedTuple):
    """The answer to one question in one run. A cell that stands alone has an axis of cells too."""

    lost: Array  # [2, cells, users] in each half, with last attempts' chances in place of draws
    packets: Array  # [cells, users] delivered or lost
    parts: Array  # [cells, parts, users] of those lost
    late: Array  # [deadlines] of the whole drop, counting as lost what came after each
    waits: Array  # [2] ticks that the drop's packets waited in each half


class Drift(NamedTuple):
    """How the second halves of runs differ from the first. Fields are [2]: losses, then waits."""

    rise: Array
    rise_squared: Array
    total: Array  # of both halves


class Count(NamedTuple):
    """The sums of `Measured` over a drop's runs."""

    users: Sums  # [cells, users]
    late: Sums  # [deadlines]
    parts: Array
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
) -> dict[Question, Count]:
    """Play runs of a drop from `init`, and give each question's sums. Call this under `jit`.

    `numbers` are that of the first run, how many to play, and the slots of each, a multiple of
    `RUN` frames.
    """
    first, runs, slots = numbers
    stretches = slots // RUN * jnp.int32([1, HALF, HALF])

    def stretch(state: CellState, length: Array) -> tuple[CellState, dict[str, FlowMetrics]]:
        state = advance(state.clear_metrics(), scenario, config, length, shape=shape, **schedulers)
        return state, dict(state.metrics().flows)

    def run(number: Array) -> dict[Question, Count]:
        now = restart(drop.dynamics, draws.slot_keys(key, number, 1)[0], scenario, schedulers)
        _, metrics = lax.scan(stretch, drop._replace(dynamics=now), stretches)
        halves = halves_of(metrics, scenario)
        return {
            question: _count(halves[question.flow], stretches[-1], scenario, question)
            for question in flows.questions(scenario)
        }

    return summed(run, first, runs)


def halves_of(metrics: dict[str, FlowMetrics], scenario: Scenario) -> dict[str, FlowMetrics]:
    """[2, cells, ...] from the metrics of a warm-up and two halves."""
    by_cell: Any = ... if scenario.network_cells else None
    return jax.tree.map(lambda x: x[1:, by_cell].astype(float), metrics)


def measured(halves: FlowMetrics, slots: Any, scenario: Scenario, question: Question) -> Measured:
    """One run, from `halves_of` so many slots. Errors that the link does not draw are left out."""
    lost, packets = halves.expected_lost - halves.undrawn, halves.delivered + halves.lost
    causes = jnp.maximum(halves.expected_by_cause.at[:, :, _DECODING].add(-halves.undrawn), 0)
    parts = jnp.concatenate([causes, halves.extrapolated[:, :, None]], axis=2).sum(axis=0)
    ticks = slots * scenario.phy.timing(scenario.all_flows()[question.flow].mini_slots).ticks
    waits = jnp.maximum(jnp.round(halves.mean_backlog * ticks) - halves.arrived, 0).sum(axis=(1, 2))
    if question.of_outages:
        down = halves.unavailability * packets
        parts *= (down.sum(axis=0) / jnp.maximum(lost.sum(axis=0), 1e-30))[:, None]
        return Measured(down, packets.sum(axis=0), parts, down.sum()[None], waits)
    later = halves.latency_counts.sum(axis=(0, 1, 3))[::-1].cumsum()[::-1]
    late = lost_or_late(lost.sum(), later[: len(flows.deadlines_ms(scenario, question))])
    return Measured(lost, packets.sum(axis=0), parts, late, waits)


def _count(halves: FlowMetrics, slots: Array, scenario: Scenario, question: Question) -> Count:
    lost, packets, parts, late, waits = measured(halves, slots, scenario, question)
    both = jnp.stack([lost.sum(axis=(1, 2)), waits], axis=1)
    rise = both[1] - both[0]
    return Count(
        users=Sums.of(lost.sum(axis=0), packets),
        late=Sums.of(late, packets.sum()),
        parts=parts,
        drift=Drift(rise, rise**2, both.sum(axis=0)),
        stalls=1.0 * jnp.any(halves.waiting[1] > halves.arrived[1]),
    )
