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
from jaxran.cell.lanes import LANES, Structure, clock_of, structure_of
from jaxran.cell.metrics import Metrics, summarise
from jaxran.cell.record import Slot, recorded
from jaxran.cell.setup import set_up
from jaxran.cell.state import Dynamics, fresh, is_unstarted, keys_by_cell, start, with_schedulers
from jaxran.cell.totals import Totals
from jaxran.ops.cells import under_vmap, widened, width, with_axis, without_axis
from jaxran.ops.compiler import on_cpu
from jaxran.radio.grid import Shape
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.settings import Settings, as_pytree
from jaxran.slices import SliceConfig, shape_of

MAX_SLOTS = 2_000_000_000


class CellState(NamedTuple):
    """A cell between two slots, as `init` and `advance` give it. It is a pytree of arrays.

    Attributes:
        dynamics: The users, their channels and queues, and the schedulers' own states.
        totals: What has been counted so far. `metrics` reads it.
        valid: False once a traced input was out of range. The real-valued metrics are then NaN.
        fixed: The settings that cannot change during the run.
    """

    dynamics: Dynamics
    totals: Totals
    valid: Array
    fixed: fixed.Fixed

    def metrics(self) -> Metrics:
        """The results since `init` or the last `clear_metrics`."""
        return _summarise(self.totals, self.valid)

    def clear_metrics(self) -> "CellState":
        """The same cell, counting from zero."""
        return self._replace(totals=self.totals.cleared())


class Inputs(NamedTuple):
    """What slots are played under."""

    scenario: Scenario  # of floats
    config: SliceConfig  # fitted
    schedulers: dict[str, Any]  # by lane


def simulate(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    slots: int = 1000,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    embb_up: EmbbScheduler | None = None,
    urllc_up: UrllcScheduler | None = None,
) -> Metrics:
    """Drop one cell's users and run it. This is a pure function, for `jit`, `vmap` and `grad`.

    Args:
        key: A JAX key. It fixes the users, the fading and the packets, whatever the config.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        slots: The length of the run, in slots of 1 ms.
        embb: The scheduler of the flows that go by slot, a callable `(key, problem) -> allocation`.
            By default it is `guarantee`, or `mlwdf` if one of those flows has a deadline.
        urllc: The scheduler of the flows that go by mini-slot; by default `serve_first`.
        embb_up: Likewise by slot in the uplink; by default the one that `scenario.uplink` names.
        urllc_up: Likewise by mini-slot in the uplink.

    Returns:
        The cell's `Metrics`. Coupled cells give them a leading axis over the network's cells.

    Example:
        metrics = simulate(jax.random.key(0), Scenario(), SliceConfig(), slots=100)
    """
    slots = checks.size("slots", slots, 1, MAX_SLOTS)
    if not checks.is_traced(scenario):
        scenario.check_coverage()
        flows = scenario.all_flows().items()
        load = sum(np.sum(x.load_per_ms() * scenario.weighted_users(name)) for name, x in flows)
        checks.require(
            jnp.result_type(int) == jnp.int64 or load * slots < 2e9,
            f"slots = {slots} brings too many packets to count outside 64-bit mode",
        )
    how: dict[str, Any] = dict(zip(LANES, (embb, urllc, embb_up, urllc_up), strict=True))
    return advance(init(key, scenario), scenario, config, slots, **how).metrics()


def init(
    key: Array,
    scenario: Scenario,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    embb_up: EmbbScheduler | None = None,
    urllc_up: UrllcScheduler | None = None,
) -> CellState:
    """A cell before its first slot. The drop depends on the key and the scenario alone.

    `advance` starts a scheduler's own state when it first needs it. Name the schedulers here if the
    state must keep one structure, as the carry of a `scan` must.

    Args:
        key: A JAX key. It fixes the users, the fading and the packets.
        scenario: The users, radio conditions and demands.
        embb: The scheduler by slot that `advance` will be given.
        urllc: Likewise by mini-slot.
        embb_up: Likewise by slot in the uplink.
        urllc_up: Likewise by mini-slot in the uplink.

    Returns:
        The cell's state. Coupled cells give it a leading axis over the network's cells.

    Example:
        state = init(jax.random.key(0), scenario)
    """
    return _init(key, scenario, schedulers_of(scenario, embb, urllc, embb_up, urllc_up))


def redraw(state: CellState, key: Array, scenario: Scenario) -> CellState:
    """The same users, with fading and traffic drawn afresh, and no packet waiting.

    Args:
        state: From `init` or `advance`. Its totals and its schedulers' states are kept.
        key: It fixes the new fading and packets.
        scenario: The one that `init` was given.

    Returns:
        A state from which `advance` goes on.

    Example:
        again = redraw(state, jax.random.key(1), scenario).clear_metrics()
    """

    def anew(old: Dynamics, key: Array) -> Dynamics:
        new = fresh(key, scenario.as_floats(), old.channels(), old.slot)
        lanes = {
            name: new.lanes[name]._replace(scheduler=x.scheduler, mean_rate_mbps=x.mean_rate_mbps)
            for name, x in old.lanes.items()
        }
        return new._replace(warm_slots=old.warm_slots, lanes=lanes)

    if scenario.network_cells:
        return state._replace(dynamics=jax.vmap(anew)(state.dynamics, keys_by_cell(key, scenario)))
    return state._replace(dynamics=anew(state.dynamics, key))


def advance(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    slots: Any,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    embb_up: EmbbScheduler | None = None,
    urllc_up: UrllcScheduler | None = None,
    shape: Shape | None = None,
) -> CellState:
    """Run more slots. How a run is cut into calls does not change it.

    The config, the power and the demands may change between calls. What the drop depends on, such
    as the radius and the models, may not.

    Args:
        state: From `init`, or from an earlier call.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced. Coupled cells also take a stack of one each.
        slots: How many slots of 1 ms. It may be traced, but then `jax.grad` cannot go through.
        embb: As for `simulate`.
        urllc: As for `simulate`.
        embb_up: As for `simulate`.
        urllc_up: As for `simulate`.
        shape: The sizes of the arrays of PRBs. A traced config runs on the finest grid, unless this
            gives a smaller one that holds it.

    Returns:
        The state after those slots. Its `metrics()` count them with the earlier ones.

    Example:
        state = advance(init(key, scenario), scenario, config, slots=50)
        print(state.metrics().embb_throughput_mbps)
    """
    valid = checks.in_range("slots", slots, 0, MAX_SLOTS, whole=True)
    state, inputs, shape = checked(
        state, scenario, config, shape, (embb, urllc, embb_up, urllc_up), valid
    )
    # A fixed length gives a loop that has a gradient, and for which an accelerator's host need not
    # wait at every turn. Otherwise one compilation serves every length.
    is_fixed = not checks.is_traced(slots) and (checks.is_traced((state, inputs)) or not on_cpu())
    run = _runner(structure_of(scenario), shape, int(slots) if is_fixed else None)
    now, totals = on_network(
        run, scenario, inputs, (state.dynamics, state.totals), jnp.int32(slots)
    )
    return state._replace(dynamics=now, totals=totals)


def warm_up(
    state: CellState, scenario: Scenario, config: SliceConfig, slots: Any = None, **how: Any
) -> CellState:
    """Play until link adaptation has settled, and count from there. A trace waits meanwhile.

    Args:
        state: From `init`.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        slots: How many slots of 1 ms. By default it is what the link needs: 100 or more under NR,
            and none under the papers' link.
        **how: The schedulers and the `shape`, as for `advance`.

    Returns:
        The settled state, with its metrics at zero. With no slots to play, it is `state` itself.

    Example:
        state = advance(warm_up(init(key, scenario), scenario, config), scenario, config, 1000)
    """
    slots = scenario.phy.settling_slots() if slots is None else slots
    if not checks.is_traced(slots) and not slots:
        return state
    return advance(waiting_for(state, slots), scenario, config, slots, **how).clear_metrics()


def waiting_for(state: CellState, slots: Any) -> CellState:
    """A fresh state whose mean channel stands still for so many slots."""
    now = state.dynamics
    return state._replace(dynamics=now._replace(warm_slots=now.slot + jnp.int32(slots)))


def next_slot(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    embb_up: EmbbScheduler | None = None,
    urllc_up: UrllcScheduler | None = None,
    shape: Shape | None = None,
) -> Slot:
    """Every problem, allocation and outcome of the slot that `advance` would play next.

    It takes the arguments of `advance`, less `slots`.

    Returns:
        A `Slot`. Its `embb_problem` is the slot's first problem, and `embb` is what was sent: an
        `owner` and a `power_w` for each PRB. `urllc_problem` and `urllc` have a leading axis of
        seven mini-slots. `rate_mbps` is [TTIs, eMBB users], and `arrived` and `lost` are packets,
        [7, URLLC users]. `up` is the uplink's `Slot`, if that has users.

    Example:
        slot = next_slot(init(key, scenario), scenario, config)
        print(slot.embb.owner, slot.rate_mbps)
    """
    state, inputs, shape = checked(state, scenario, config, shape, (embb, urllc, embb_up, urllc_up))
    record = on_network(_recorder(structure_of(scenario), shape), scenario, inputs, state.dynamics)
    return _spoiled(state.valid, record)


def schedulers_of(scenario: Scenario, *given: Any) -> dict[str, Any]:
    """Each lane's scheduler as a pytree, given in the order of `LANES`. None is the default."""
    usual = catalog.defaults(scenario) | catalog.uplink_defaults(scenario)
    own = dict(zip(LANES, given, strict=False))
    return {k: as_pytree(own.get(k) or catalog.find(clock_of(k), x)) for k, x in usual.items()}


def checked(
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    shape: Shape | None,
    given: tuple[Any, ...],
    valid: checks.Flag = True,
) -> tuple[CellState, Inputs, Shape]:
    """The state with its schedulers started and bad settings flagged, the inputs, and the shape."""
    flag, inputs, shape = vetted(state.fixed, scenario, config, shape, given)
    if (valid := checks.all_hold([valid, flag])) is not True:
        state = state._replace(valid=state.valid & valid)  # one bad cell would disturb its network
    schedulers = inputs.schedulers
    if any(is_unstarted(state.dynamics, name, schedulers[name]) for name in state.dynamics.lanes):
        state = state._replace(dynamics=_started(state.dynamics, scenario, schedulers))
    return state, inputs, shape


def vetted(
    kept: fixed.Fixed,
    scenario: Scenario,
    config: SliceConfig,
    shape: Shape | None,
    given: tuple[Any, ...],
) -> tuple[checks.Flag, Inputs, Shape]:
    """Whether the traced settings are good for a run that has begun, the inputs, and the shape."""
    config, cells = config.fitted(scenario), scenario.network_cells
    _refuse_stacks(scenario, *[config][bool(cells) :])
    sizes = {np.shape(leaf) for leaf in jax.tree.leaves(config)}
    checks.require(
        sizes <= {(), (cells,)},
        f"config must be one config, or a stack of one for each of {cells} cells",
    )
    shape = shape or shape_of(config, scenario)
    flags = [config.check_fits(scenario), fixed.check_unchanged(kept, scenario)]
    flags += [each.check() for each in (scenario, config) if checks.is_traced(each)]
    flags.append(scenario.phy.check_holds(config, shape))
    if not (scenario.is_pair or (scenario.users_by(True) and scenario.users_by(False))):
        config = config.unchecked(embb_power_share=float(scenario.users_by(False) > 0))
    return checks.all_hold(flags), Inputs(scenario, config, schedulers_of(scenario, *given)), shape


def on_network(
    program: "Program", scenario: Scenario, inputs: Inputs, state: Any, *common: Any
) -> Any:
    """`program(state, inputs, *common)` with the cells last, for one cell or one network."""
    is_network = bool(scenario.network_cells)
    return taken_apart(program(*laid_out(state, inputs, common, is_network)), is_network)


class Program(NamedTuple):
    """A compiled function of arrays with the cells last."""

    compiled: Callable[..., Any]
    under_vmap: Callable[..., Any]

    def __call__(self, state: Any, inputs: Inputs, *more: Any) -> Any:
        given, parts = (
            (state, inputs, *more),
            (*inputs.scenario.parts(), *inputs.schedulers.values()),
        )
        # `vmap` cannot be taught about values that a function of the user's has captured.
        is_foreign = any(map(_is_foreign, parts))
        if is_foreign and checks.is_traced(jax.make_jaxpr(self.compiled)(*given).consts):
            return self.compiled(*given)
        return self.under_vmap(*given)


@functools.lru_cache(maxsize=256)
def _runner(structure: Structure, shape: Shape, length: int | None) -> Program:
    @jax.jit
    def slots_in_turn(state: loops.Carry, inputs: Inputs, slots: Array) -> loops.Carry:
        now, totals = state = widened(state, width((state, inputs, slots)))
        has_meter = inputs.scenario.meter is not None
        setup = set_up(now, *inputs, structure, shape, keeps_record=has_meter)
        if length is not None or len(slots) == 1:
            return loops.run(now, totals, setup, slots[0] if length is None else length)
        return loops.run_each(now, totals, setup, slots)

    return Program(slots_in_turn, under_vmap(slots_in_turn, like=lambda state, *_: state))


@functools.lru_cache(maxsize=256)
def _recorder(structure: Structure, shape: Shape) -> Program:
    @jax.jit
    def one_slot(now: Dynamics, inputs: Inputs) -> Slot:
        now = widened(now, cells := width((now, inputs)))
        setup = set_up(now, *inputs, structure, shape, keeps_record=True)
        return widened(recorded(*slot.step(loops.opened(now, setup), setup), setup), cells)

    return Program(one_slot, under_vmap(one_slot))


@functools.partial(jax.jit, static_argnums=3)
def laid_out(state: Any, inputs: Inputs, common: Any, is_network: bool) -> tuple[Any, ...]:
    """The arguments of a `Program`, from those of one cell or one network."""

    def last(leaf: Array) -> Array:
        return jnp.moveaxis(leaf, 0, -1) if is_network and leaf.ndim else leaf[..., None]

    config = jax.tree.map(last, inputs.config.as_floats())
    shared = with_axis(inputs._replace(scenario=inputs.scenario.as_floats(), config=None))  # type: ignore[arg-type]
    return jax.tree.map(last, state), shared._replace(config=config), *with_axis(common)


@functools.partial(jax.jit, static_argnums=1)
def taken_apart(results: Any, is_network: bool) -> Any:
    """The results of a `Program`, as those of one cell or one network."""
    return (
        jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), results)
        if is_network
        else without_axis(results)
    )


def _is_foreign(part: Any) -> bool:
    home = getattr(getattr(part, "func", type(part)), "__module__", None) or ""
    return not home.startswith("jaxran.")


@jax.jit
def _init(key: Array, scenario: Scenario, schedulers: dict[str, Any]) -> CellState:
    _refuse_stacks(scenario)
    floats = scenario.as_floats()

    def complete(now: Dynamics, placed: Array) -> tuple[Dynamics, Totals, Array]:
        totals = Totals.zero(scenario, structure_of(scenario))
        return with_schedulers(now, floats, schedulers), totals, placed

    now, totals, placed = (jax.vmap(complete) if scenario.network_cells else complete)(
        *start(key, floats)
    )
    return CellState(now, totals, placed & scenario.check(), fixed.fixed_of(floats))


@jax.jit
def _started(now: Dynamics, scenario: Scenario, schedulers: dict[str, Any]) -> Dynamics:
    one_cell = functools.partial(
        with_schedulers, scenario=scenario.as_floats(), schedulers=schedulers
    )
    return (jax.vmap(one_cell) if scenario.network_cells else one_cell)(now)


def _refuse_stacks(*settings: Settings) -> None:
    for name, value in (item for part in settings for item in part.numbers().items()):
        checks.require(
            jnp.ndim(value) == 0, f"{name} holds several values: map over them with vmap"
        )


_summarise, _spoiled = jax.jit(summarise), jax.jit(checks.nan_unless)
