"""The loop over slots, made so that reverse-mode gradients fit. Arrays end in an axis of cells."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell import harq, slot, tallies
from jaxran.cell.record import recorded
from jaxran.cell.setup import Setup
from jaxran.cell.state import Dynamics
from jaxran.cell.totals import METER, Totals, Values
from jaxran.ops.cells import each_cell

Carry = tuple[Dynamics, Totals]
_ONE_LEVEL = 256  # slots whose states a gradient may all keep


def run(now: Dynamics, totals: Totals, setup: Setup, slots: Array | int) -> Carry:
    """Play `slots` slots. A plain integer gives a loop that `jax.grad` can go back through."""

    def one_slot(_: Array, carry: Carry) -> Carry:
        begun, (after, played) = tallies.under_way(carry[0], setup), slot.step(carry[0], setup)
        return after, carry[1].plus(measured(begun, after, played, setup))

    now, totals = _repeat(one_slot, (opened(now, setup), totals), slots)
    return closed(now, setup), totals.ended(tallies.endings(now, setup))


def run_each(now: Dynamics, totals: Totals, setup: Setup, slots: Array) -> Carry:
    """`run`, where each cell has its own number of slots."""

    def one_more(played: Array, carry: Carry) -> Carry:
        return jax.tree.map(
            lambda new, old: jnp.where(played < slots, new, old), run(*carry, setup, 1), carry
        )

    return lax.fori_loop(0, slots.max(), one_more, (now, totals))


def measured(begun: dict[str, Array], after: Dynamics, played: slot.Played, setup: Setup) -> Values:
    """`tallies.tally`, with the values of the scenario's own meter."""
    values = tallies.tally(begun, after, played, setup)
    if (meter := setup.scenario.meter) is not None:
        values[METER] = each_cell(type(meter).tally, meter, recorded(after, played, setup))
    return values


def opened(now: Dynamics, setup: Setup) -> Dynamics:
    """A stored state, ready for slots to be played."""
    return _with_queues(now, setup, "opened")


def closed(now: Dynamics, setup: Setup) -> Dynamics:
    """The reverse of `opened`."""
    return _with_queues(now, setup, "closed")


def _with_queues(now: Dynamics, setup: Setup, how: str) -> Dynamics:
    def changed(name: str, state: Any) -> Any:
        return state._replace(
            queue=state.queue and getattr(setup.lanes[name].queues, how)(state.queue),
            pending=state.pending and getattr(harq, how)(state.pending),
        )

    return now._replace(lanes={name: changed(name, state) for name, state in now.lanes.items()})


def _repeat(body: Callable[[Array, Carry], Carry], carry: Carry, turns: Array | int) -> Carry:
    """A gradient keeps about 2 sqrt(turns) states, and plays the slots again from them."""
    if not isinstance(turns, int):
        return lax.fori_loop(0, turns, body, carry)
    body = jax.checkpoint(body, prevent_cse=False)
    if turns <= _ONE_LEVEL:
        return lax.fori_loop(0, turns, body, carry)
    length = math.isqrt(turns)

    def stretch(number: Array, carry: Carry) -> Carry:
        def unless_done(offset: Array, carry: Carry) -> Carry:
            turn = number * length + offset
            return lax.cond(turn < turns, body, lambda _, carry: carry, turn, carry)

        return lax.fori_loop(0, length, unless_done, carry)

    return lax.fori_loop(0, -(-turns // length), jax.checkpoint(stretch, prevent_cse=False), carry)
