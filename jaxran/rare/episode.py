"""An episode: a short run of the simulator's own slot, whose draws a `Chance` holds.

Like a plain run it restarts the drop and is measured in two halves. It warms up for three deadlines
and the reports' delay.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.cell import loops, slot, tallies
from jaxran.cell.draw import Keys, draw, keys_of
from jaxran.cell.lanes import LANES, Structure, structure_of
from jaxran.cell.setup import set_up
from jaxran.cell.state import Dynamics
from jaxran.cell.timeline import CellState, Inputs, Program, checked, on_network
from jaxran.ops import draws
from jaxran.ops.cells import under_vmap, widened, width
from jaxran.radio.grid import MINI_SLOTS, Shape
from jaxran.radio.model import hook
from jaxran.rare import flows, nearness, tapes
from jaxran.rare.counting import Measured, halves_of, measured
from jaxran.rare.flows import Question
from jaxran.rare.restarts import restart
from jaxran.rare.tapes import Chance, Stream
from jaxran.run.chunks import as_key
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

DEADLINES_OF_HISTORY = 3
LONGEST = 32  # times the first episodes
FILLING = 2 / 3  # of an episode, for which a queue that is filling was never empty
_SLOTS_FOR_STATE = 16
_LONGEST_TAPE = 2**24  # values of one stream in one cell


class Lengths(NamedTuple):
    """An episode's slots."""

    warm_up: Any
    half: Any
    lead: Any  # the last of the warm-up, in which the cause of a measured loss can lie

    @property
    def slots(self) -> Any:
        """All of them."""
        return self.warm_up + 2 * self.half


class Outcome(NamedTuple):
    """What an episode showed."""

    measured: dict[Question, Measured]
    scores: dict[str, Array]  # [cells, scores, users] by flow


def shortest(scenario: Scenario, *schedulers: Any) -> int:
    """The slots that a warm-up needs for late reports, a packet's life and a short queue."""
    phy, life = scenario.phy, 1 - (1 - scenario.ages) // MINI_SLOTS
    reports = getattr(phy, "report_period_ms", 1) + getattr(phy, "report_delay_ms", 0) - 1
    queue = 1 + math.ceil(DEADLINES_OF_HISTORY * (scenario.ages - 1) / MINI_SLOTS)
    states = _SLOTS_FOR_STATE * any(hook(scheduler, "init") for scheduler in schedulers)
    return max(scenario.is_coupled + reports + life, queue, states + life)


def play(
    drop: CellState,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: Mapping[str, Any],
    shape: Shape,
    chance: Chance,
    lengths: Lengths,
) -> Outcome:
    """One episode of a drop from `init`. Call this under `jit`."""
    drop, inputs, shape = checked(drop, scenario, config, shape, tuple(map(schedulers.get, LANES)))
    structure, by_cell = structure_of(scenario), bool(scenario.network_cells)
    start, slots = jax.tree.map(lambda x: lax.collapse(x, x.ndim - 2), (chance.start, chance.slots))
    start, *own = jax.tree.map(
        lambda x: x if by_cell else x[0], (start, as_key(chance.keys), slots)
    )
    start = {stream: draws.Tape(normals) for stream, normals in start.items()}
    now = restart(drop.dynamics, as_key(chance.restart), scenario, inputs.schedulers, start)
    state = now, drop.totals, *own
    totals, scores = on_network(_player(structure, shape), scenario, inputs, state, lengths)
    totals = jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1) if by_cell else x, totals)
    halves = halves_of(dict(drop._replace(totals=totals).metrics().flows), scenario)

    def of_flow(name: str) -> Array:
        lane: Any = structure.lane_of(name)
        return scores[lane.name][... if by_cell else None][..., lane.span(name)]

    questions = flows.questions(scenario)
    return Outcome(
        {each: measured(halves[each.flow], lengths.half, scenario, each) for each in questions},
        {each.flow: of_flow(each.flow) for each in questions},
    )


def blank(
    drop: CellState,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: Mapping[str, Any],
    shape: Shape,
    streams: tuple[list[Stream], list[Stream]],
    taped_slots: int,
) -> Chance:
    """A `Chance` of zeros, whose tapes are as long as the models read. Call it while tracing."""
    drop, inputs, shape = checked(drop, scenario, config, shape, tuple(map(schedulers.get, LANES)))
    cells, sizes = max(scenario.network_cells, 1), list[dict[Stream, tuple[int, int]]]([{}, {}])

    def gauged(which: int, *shape: int) -> dict[Stream, draws.Tape]:
        def note(stream: Stream, length: int, columns: int) -> None:
            if length > math.prod(sizes[which].get(stream, (0,))):
                sizes[which][stream] = length // columns, columns

        return {x: draws.Tape(jnp.zeros(shape), functools.partial(note, x)) for x in streams[which]}

    def one_slot(now: Dynamics, inputs: Inputs) -> tuple[()]:
        setup = set_up(now, *inputs, structure_of(scenario), shape)
        draw(now, _taped(keys_of(now), gauged(1, _LONGEST_TAPE, cells)), setup)
        return ()

    start = gauged(0, *[cells] * bool(scenario.network_cells), _LONGEST_TAPE)
    now = restart(drop.dynamics, as_key(np.zeros(2, np.uint32)), scenario, inputs.schedulers, start)
    on_network(Program(one_slot, one_slot), scenario, inputs, now)
    return Chance(
        jnp.zeros(2, jnp.uint32),
        jnp.zeros((cells, tapes.STRETCHES, 2), jnp.uint32),
        {stream: jnp.zeros((cells, *size)) for stream, size in sizes[0].items()},
        {stream: jnp.zeros((cells, taped_slots, *size)) for stream, size in sizes[1].items()},
    )


@functools.lru_cache(maxsize=64)
def _player(structure: Structure, shape: Shape) -> Program:
    """For `on_network`: the [3] totals of the warm-up and the halves, and each lane's scores."""

    @jax.jit
    def episode(state: tuple[Any, ...], inputs: Inputs, lengths: Lengths) -> Any:
        now, totals, keys, normals = widened(state, cells := width((state, inputs)))
        setup = set_up(now, *inputs, structure, shape)
        lengths = jax.tree.map(lambda x: x[0], lengths)
        lanes = [lane for lane in structure.lanes if lane.some("has_packets")]

        def one_slot(done: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            before, totals, near = carry
            own = _keys(before, keys, normals, lengths.slots - 1 - done, lengths.slots)
            now, drawn = draw(before, own, setup)
            now, played = slot.play(now, drawn, own, setup)
            tally = tallies.tally(tallies.under_way(before, setup), now, played, setup)
            counts = done >= lengths.warm_up - lengths.lead
            near = {
                k: nearness.after(
                    x, setup.lanes[k], now.lanes[k], drawn[k], played, tally[k], counts
                )
                for k, x in near.items()
            }
            return now, totals.plus(tally), near

        def stretch(carry: tuple[Any, ...], span: Array) -> tuple[Any, Any]:
            start = carry[0], totals, carry[1]
            now, added, near = lax.fori_loop(span[0], span[1], one_slot, start)
            return (now, near), added

        near = {lane.name: nearness.opening(lane, cells) for lane in lanes}
        ends = jnp.cumsum(jnp.stack([0, lengths.warm_up, lengths.half, lengths.half]))
        spans = jnp.stack([ends[:-1], ends[1:]], axis=1)
        (_, near), added = lax.scan(stretch, (loops.opened(now, setup), near), spans)
        return added, {name: jnp.stack(each.scores) for name, each in near.items()}

    return Program(episode, under_vmap(episode))


def _keys(
    now: Dynamics, keys: Array, normals: dict[Stream, Array], left: Array, slots: Array
) -> dict[str, Keys]:
    """Those of the slot after which so many are `left`."""
    own = keys_of(now._replace(key=keys[tapes.stretch_of(left, slots)]))

    def tape(key: Array, taped: Array) -> draws.Tape:
        earlier = functools.partial(tapes.normal, key, taped.shape[1])
        return draws.Tape(lax.cond(left < len(taped), lambda: taped[left], earlier))

    return _taped(
        own, {(k, part): tape(getattr(own[k], part), x) for (k, part), x in normals.items()}
    )


def _taped(keys: dict[str, Keys], taped: dict[Stream, draws.Tape]) -> dict[str, Keys]:
    return {
        name: own._replace(**{part: tape for (lane, part), tape in taped.items() if lane == name})
        for name, own in keys.items()
    }
