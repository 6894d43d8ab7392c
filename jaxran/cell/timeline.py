"""A run of one cell or network: `init`, a resumable `advance`, and `simulate`, which is both.

Draws are keyed by the cell and the slot, so how a run is cut into calls never changes it. When the
scenario couples the cells of a layout, states and results have a leading axis of cells, and a stack
of configs gives each cell its own.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import fixed, loops, slot
from jaxran.cell.metrics import Metrics, summarise
from jaxran.cell.state import SLICES, Dynamics, fresh, keys_by_cell, start, with_schedulers
from jaxran.cell.totals import Totals
from jaxran.radio.grid import Shape, shape_of
from jaxran.radio.model import CELLS_AXIS
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.settings import Settings, as_pytree
from jaxran.slices import SliceConfig

MAX_SLOTS = 2_000_000_000
MAX_SLOTS_AT_ONCE = 64


class CellState(NamedTuple):
    """A cell between two slots."""

    dynamics: Dynamics
    totals: Totals
    valid: Array  # false once a traced input was out of range
    fixed: Array  # a fingerprint of the settings that cannot change during the run

    def metrics(self) -> Metrics:
        """The results since `init` or the last `clear_metrics`."""
        return summarise(self.totals, self.packets_waiting(), self.valid)

    def clear_metrics(self) -> "CellState":
        """The same cell, counting from zero."""
        return self._replace(totals=jax.tree.map(jnp.zeros_like, self.totals))

    def packets_waiting(self) -> Array:
        """The URLLC packets that are queued, or that await another attempt."""
        queued, pending = self.dynamics.waiting[..., 0, :].sum(axis=-1), self.dynamics.pending
        return queued if pending is None else queued + pending.packets[..., 0, :].sum(axis=(-2, -1))


def simulate(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    slots: int = 1000,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    slots_at_once: int = 1,
) -> Metrics:
    """Drop one cell's users and run it. This is a pure function, for `jit`, `vmap` and `grad`.

    Args:
        key: A JAX key. It fixes the users, the fading and the packets, whatever the config.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        slots: The length of the run, in slots of 1 ms.
        embb: The eMBB scheduler, a callable `(key, problem) -> allocation`.
        urllc: The URLLC scheduler.
        slots_at_once: Slots to run side by side when none depends on an earlier one. It fills an
            accelerator that has few cells, and changes the results by rounding only.

    Returns:
        The cell's `Metrics`. Coupled cells give them a leading axis over the network's cells.

    Example:
        metrics = simulate(jax.random.key(0), Scenario(), SliceConfig(), slots=100)
    """
    slots = checks.size("slots", slots, 1, MAX_SLOTS)
    if not checks.is_traced(scenario):
        scenario.check_coverage()
        fits = (
            jnp.result_type(int) == jnp.int64 or np.sum(scenario.total_load_per_ms()) * slots < 2e9
        )
        checks.require(
            fits, f"slots = {slots} brings too many packets to count outside 64-bit mode"
        )
    state = init(key, scenario)
    return _metrics(
        advance(state, scenario, config, slots, embb=embb, urllc=urllc, slots_at_once=slots_at_once)
    )


def init(
    key: Array,
    scenario: Scenario,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
) -> CellState:
    """A cell before its first slot. The drop depends on the key and the scenario alone.

    `advance` starts a scheduler's own state when it first needs it. Name the schedulers here if the
    state must keep one structure, as the carry of a `scan` must.
    """
    return _init(key, scenario, *(None if s is None else as_pytree(s) for s in (embb, urllc)))


def redraw(state: CellState, key: Array, scenario: Scenario) -> CellState:
    """The same users, with fading and traffic drawn afresh from `key`, and no packet waiting."""

    def anew(old: Dynamics, key: Array) -> Dynamics:
        new = fresh(
            key, scenario.as_floats(), {name: getattr(old, name).channel for name in SLICES}
        )
        return new._replace(
            slot=old.slot,
            mean_rate_mbps=old.mean_rate_mbps,
            embb=new.embb._replace(scheduler=old.embb.scheduler),
            urllc=new.urllc._replace(scheduler=old.urllc.scheduler),
        )

    if scenario.network_cells:
        return state._replace(dynamics=jax.vmap(anew)(state.dynamics, keys_by_cell(key, scenario)))
    return state._replace(dynamics=anew(state.dynamics, key))


def advance(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    slots: Any,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    shape: Shape | None = None,
    slots_at_once: int = 1,
) -> CellState:
    """Run `slots` more slots from `state`. The other arguments are those of `simulate`.

    The config, the power and the demands may change between calls. What the drop depends on may
    not. A traced config runs on the finest grid, unless `shape` gives a smaller one that holds it.

    Example:
        state = advance(init(key, scenario), scenario, config, slots=50)
        state.metrics()
    """
    at_once = checks.size("slots_at_once", slots_at_once, 1, MAX_SLOTS_AT_ONCE)
    valid = checks.in_range("slots", slots, 0, MAX_SLOTS, whole=True)
    state, config, shape = checked(
        state._replace(valid=state.valid & valid), scenario, config, shape
    )
    inputs = state, scenario, config, as_pytree(embb), as_pytree(urllc)
    # Under the caller's own `jit` or `grad`, a fixed length gives a loop with a gradient.
    # Otherwise one compilation serves every length.
    if checks.is_traced(inputs) and not checks.is_traced(slots):
        return _advance(*inputs, None, shape=shape, at_once=at_once, length=int(slots))
    return _advance(*inputs, slots, shape=shape, at_once=at_once, length=None)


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
    state, config, shape = checked(state, scenario, config, shape)
    return _next_slot(state, scenario, config, as_pytree(embb), as_pytree(urllc), shape)


def each_cell(
    function: Callable[..., Any], scenario: Scenario, config: SliceConfig, *rows: Any
) -> Any:
    """`function(config, *rows)` for one cell, or for all of a coupled network together."""
    cells, sizes = scenario.network_cells, {np.shape(leaf) for leaf in jax.tree.leaves(config)}
    if not cells:
        return function(config, *rows)
    checks.require(
        sizes <= {(), (cells,)},
        f"config must be one config, or a stack of one for each of {cells} cells",
    )
    if sizes == {()}:
        return jax.vmap(functools.partial(function, config), axis_name=CELLS_AXIS)(*rows)
    config = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, cells), config)
    return jax.vmap(function, axis_name=CELLS_AXIS)(config, *rows)


def prepare(
    now: Dynamics, scenario: Scenario, config: SliceConfig, shape: Shape, embb: Any, urllc: Any
) -> tuple[Dynamics, slot.Setup, Array]:
    """One cell's state with its schedulers started, its set-up, and whether the settings hold."""
    _refuse_stacks(scenario, config)
    setup = slot.set_up(scenario.as_floats(), config, shape, embb, urllc)
    now = with_schedulers(now, setup.scenario, {"embb": embb, "urllc": urllc})
    valid = scenario.check() & config.check() & setup.grid.holds
    if scenario.network_cells:  # a cell with a bad config would disturb the others
        valid = jax.lax.all_gather(valid, CELLS_AXIS).all()
    return now, setup, valid


def checked(
    state: CellState, scenario: Scenario, config: SliceConfig, shape: Shape | None
) -> tuple[CellState, SliceConfig, Shape]:
    """The state, flagged if the settings do not fit it, the fitted config, and its shape."""
    config = config.fitted(scenario)
    valid = config.check_fits(scenario) & fixed.check_unchanged(state.fixed, scenario)
    return state._replace(valid=state.valid & valid), config, shape or shape_of(config, scenario)


@jax.jit
def _init(key: Array, scenario: Scenario, embb: Any, urllc: Any) -> CellState:
    _refuse_stacks(scenario)
    floats = scenario.as_floats()

    def complete(now: Dynamics, placed: Array) -> CellState:
        now = with_schedulers(now, floats, {"embb": embb, "urllc": urllc})
        valid = placed & scenario.check()
        return CellState(now, Totals.zero(scenario), valid, fixed.fingerprint(scenario))

    return (jax.vmap(complete) if scenario.network_cells else complete)(*start(key, floats))


@functools.partial(jax.jit, static_argnames=("shape", "at_once", "length"))
def _advance(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    embb: EmbbScheduler,
    urllc: UrllcScheduler,
    slots: Array | None,
    *,
    shape: Shape,
    at_once: int,
    length: int | None,
) -> CellState:
    def one_cell(config: SliceConfig, state: CellState) -> CellState:
        now, setup, valid = prepare(state.dynamics, scenario, config, shape, embb, urllc)
        count = jnp.int32(slots) if length is None else length
        now, totals = loops.run((now, state.totals), setup, count, at_once)
        return state._replace(dynamics=now, totals=totals, valid=state.valid & valid)

    return each_cell(one_cell, scenario, config, state)


@functools.partial(jax.jit, static_argnames="shape")
def _next_slot(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    embb: EmbbScheduler,
    urllc: UrllcScheduler,
    shape: Shape,
) -> slot.Slot:
    def one_cell(config: SliceConfig, state: CellState) -> slot.Slot:
        now, setup, valid = prepare(state.dynamics, scenario, config, shape, embb, urllc)
        return checks.nan_unless(state.valid & valid, slot.step(now, setup)[1])

    return each_cell(one_cell, scenario, config, state)


def _refuse_stacks(*settings: Settings) -> None:
    for name, value in (item for part in settings for item in part.numbers().items()):
        checks.require(
            jnp.ndim(value) == 0, f"{name} holds several values: map over them with vmap"
        )


_metrics = jax.jit(CellState.metrics)
