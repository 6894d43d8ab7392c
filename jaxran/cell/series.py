"""A run in stretches, which can keep something of every slot."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran import checks
from jaxran.cell import loops, slot, tallies
from jaxran.cell.flow_metrics import Flows, of_slot
from jaxran.cell.lanes import LANES, Structure, structure_of
from jaxran.cell.setup import Setup, set_up
from jaxran.cell.timeline import CellState, Inputs, Program, advance, checked, on_network
from jaxran.ops.cells import each_cell, under_vmap, widened, width
from jaxran.ops.compiler import choose
from jaxran.radio.grid import Shape
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

# From one slot to a pytree. Arrays end in an axis of cells. Equal ones share a compilation.
Keep = Callable[[Flows, slot.Played, Setup], Any]


@dataclasses.dataclass(frozen=True)
class Each:
    """Keeps a number that a function makes of one cell's flows."""

    function: Callable[[Flows], Any]

    def __call__(self, flows: Flows, *_: Any) -> Array:
        return each_cell(lambda own: jnp.asarray(self.function(own), float), flows)


def stretch(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    slots: Any,
    counts: checks.Flag,
    keep: Keep | None,
    shape: Shape,
    schedulers: Mapping[str, Any],
) -> tuple[CellState, Any]:
    """`advance`, and [slots, ...] what was kept. A network's cells come before those.

    Unless the stretch `counts`, it is part of a warm-up, and the totals then start from zero.
    """
    if keep is None:
        state, kept = advance(state, scenario, config, slots, shape=shape, **schedulers), None
    else:
        given = tuple(map(schedulers.get, LANES))
        state, inputs, shape = checked(state, scenario, config, shape, given)
        program = _program(structure_of(scenario), shape, slots, keep)
        (now, totals), kept = on_network(program, scenario, inputs, state[:2])
        state = state._replace(dynamics=now, totals=totals)
    state = state._replace(totals=choose(counts, state.totals, state.totals.cleared()))
    return state, checks.nan_unless(state.valid, kept)


@functools.lru_cache(maxsize=64)
def _program(structure: Structure, shape: Shape, slots: int, keep: Keep) -> Program:
    @jax.jit
    def slots_in_turn(state: loops.Carry, inputs: Inputs) -> tuple[loops.Carry, Any]:
        now, totals = widened(state, cells := width((state, inputs)))
        has_meter = inputs.scenario.meter is not None
        setup = set_up(now, *inputs, structure, shape, keeps_record=has_meter)

        def one_slot(carry: loops.Carry, _: None) -> tuple[loops.Carry, Any]:
            begun, (after, played) = tallies.under_way(carry[0], setup), slot.step(carry[0], setup)
            values = loops.measured(begun, after, played, setup)
            kept = keep(of_slot(values, after, setup), played, setup)
            return (after, carry[1].plus(values)), widened(kept, cells)

        (now, totals), kept = lax.scan(one_slot, (loops.opened(now, setup), totals), length=slots)
        return (loops.closed(now, setup), totals.ended(tallies.endings(now, setup))), kept

    return Program(slots_in_turn, under_vmap(slots_in_turn))
