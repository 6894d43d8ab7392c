"""A run of one cell: `init`, a resumable `advance`, and `simulate`, which is both.

Draws are keyed by the cell and the slot, so how a run is cut into calls never changes it.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran import checks
from jaxran.cell import slot
from jaxran.cell.metrics import Metrics, Totals, add_slot, summarise, zero_totals
from jaxran.radio.grid import Shape, shape_of
from jaxran.scenario import Scenario, SliceConfig
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.settings import Settings, as_pytree

MAX_SLOTS = 2_000_000_000


class CellState(NamedTuple):
    """A cell between two slots."""

    dynamics: slot.Dynamics
    totals: Totals
    valid: Array  # false once a traced input was out of range

    def metrics(self) -> Metrics:
        """The results since `init` or the last `clear_metrics`."""
        return summarise(self.totals, self.valid)

    def clear_metrics(self) -> "CellState":
        """The same cell, counting from zero."""
        return self._replace(totals=jax.tree.map(jnp.zeros_like, self.totals))


def simulate(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    slots: int = 1000,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
) -> Metrics:
    """Drop one cell's users and run it for `slots` slots of 1 ms. Use `vmap` for many cells."""
    slots = checks.size("slots", slots, 1, MAX_SLOTS)
    if not (checks.is_traced(scenario) or jnp.result_type(int) == jnp.int64):
        packets = np.sum(scenario.loads_per_ms() * np.ones(scenario.urllc_users)) * slots
        checks.require(
            packets < 2e9, f"slots = {slots} brings too many packets to count outside 64-bit mode"
        )
    state = advance(init(key, scenario), scenario, config, slots, embb=embb, urllc=urllc)
    return _metrics(state)


@jax.jit
def init(key: Array, scenario: Scenario) -> CellState:
    """A cell before its first slot. The drop depends on the key and the scenario alone."""
    _refuse_stacks(scenario)
    valid = jnp.asarray(scenario.check())
    return CellState(slot.start(key, scenario.as_floats()), zero_totals(scenario.embb_users), valid)


def redraw(state: CellState, key: Array, scenario: Scenario) -> CellState:
    """The same users, with fading and traffic drawn afresh from `key`."""
    old, new = state.dynamics, slot.start(key, scenario.as_floats())
    embb, urllc = (
        fresh._replace(channel=kept.channel)
        for fresh, kept in ((new.embb, old.embb), (new.urllc, old.urllc))
    )
    new = new._replace(slot=old.slot, embb=embb, urllc=urllc, mean_rate_mbps=old.mean_rate_mbps)
    return state._replace(dynamics=new)


def advance(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    slots: Any,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    shape: Shape | None = None,
) -> CellState:
    """Run `slots` more slots. The config and the scenario's demands may change between calls.

    A traced config runs on the finest grid, unless `shape` gives a smaller one that holds it.
    """
    config = config.fitted(scenario)
    valid = config.check_fits(scenario) & checks.in_range("slots", slots, 0, MAX_SLOTS, whole=True)
    state = state._replace(valid=state.valid & valid)
    shape = shape or shape_of(config, scenario)
    return _advance(state, scenario, config, slots, as_pytree(embb), as_pytree(urllc), shape)


def next_slot(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    shape: Shape | None = None,
) -> slot.Slot:
    """Every problem, allocation and outcome of the slot that `advance` would play next."""
    config = config.fitted(scenario)
    valid = state.valid & config.check_fits(scenario) & config.check() & scenario.check()
    shape = shape or shape_of(config, scenario)
    played = _next_slot(state, scenario, config, as_pytree(embb), as_pytree(urllc), shape)
    return checks.nan_unless(valid, played)


@functools.partial(jax.jit, static_argnames="shape")
def _advance(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    slots: Array,
    embb: EmbbScheduler,
    urllc: UrllcScheduler,
    shape: Shape,
) -> CellState:
    setup = _set_up(scenario, config, shape)

    def play(_: Array, carry: tuple[slot.Dynamics, Totals]) -> tuple[slot.Dynamics, Totals]:
        dynamics, played = slot.step(carry[0], setup, embb, urllc)
        return dynamics, add_slot(carry[1], played, setup)

    dynamics, totals = lax.fori_loop(0, jnp.int32(slots), play, (state.dynamics, state.totals))
    valid = state.valid & scenario.check() & config.check() & shape.holds(config)
    return CellState(dynamics, totals, valid)


@functools.partial(jax.jit, static_argnames="shape")
def _next_slot(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    embb: EmbbScheduler,
    urllc: UrllcScheduler,
    shape: Shape,
) -> slot.Slot:
    setup = _set_up(scenario, config, shape)
    return slot.step(state.dynamics, setup, embb, urllc)[1]


def _set_up(scenario: Scenario, config: SliceConfig, shape: Shape) -> slot.Setup:
    _refuse_stacks(scenario, config)
    return slot.set_up(scenario.as_floats(), config, shape)


def _refuse_stacks(*settings: Settings) -> None:
    for name, value in (item for part in settings for item in part.numbers().items()):
        checks.require(
            jnp.ndim(value) == 0, f"{name} holds several values: map over them with vmap"
        )


_metrics = jax.jit(CellState.metrics)
