"""Many cells on every local device, in memory that grows with neither cells nor slots."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.metrics import Metrics, summarise
from jaxran.cell.timeline import MAX_SLOTS, CellState, advance, init, schedulers_of, waiting_for
from jaxran.ops.compiler import on_cpu
from jaxran.radio.grid import MINI_SLOTS, Shape
from jaxran.run.chunks import (
    Progress,
    as_key,
    chunk_size,
    key_words,
    map_chunks,
    no_progress,
    on_devices,
)
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import SliceConfig, pick, shape_of

MAX_CELLS = 10_000_000
_SLOTS_PER_CALL = 250  # between reports of progress
# User-PRB pairs in flight on a device: a CPU core wants them in cache, a GPU wants many.
_PAIRS_ON_CPU, _PAIRS_ON_GPU = 2**17, 2**23


def simulate_cells(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    cells: int = 1024,
    slots: int = 1000,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    warm_up: bool = False,
    progress: Progress = no_progress,
) -> Metrics:
    """`simulate` for many cells, in chunks over all local devices. Call it from the host.

    Args:
        key: Cell i has the key `fold_in(key, i)`; under coupling, network i has.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        cells: How many. Coupled cells round up to whole networks.
        slots: The length of each cell's run, in slots of 1 ms.
        embb: The eMBB scheduler.
        urllc: The URLLC scheduler.
        warm_up: Whether to start counting once link adaptation has settled, as the commands do.
        progress: Told the cell-slots done.

    Returns:
        `Metrics` of NumPy arrays with a leading axis of cells, and 64-bit counts.

    Example:
        metrics = simulate_cells(jax.random.key(0), Scenario(), SliceConfig(), cells=64, slots=100)
    """
    keys = cell_keys(key, 0, samples_for(checks.size("cells", cells, 1, MAX_CELLS), scenario))
    how: dict[str, Any] = {"embb": embb, "urllc": urllc, "warm_up": warm_up, "progress": progress}
    return simulate_rows(keys, scenario, config, slots, **how)


def samples_for(cells: int, scenario: Scenario) -> int:
    """The independent samples that hold `cells` cells: networks, or else the cells themselves."""
    return -(-cells // cells_per_sample(scenario))


def cells_per_sample(scenario: Scenario) -> int:
    """The cells that one key gives."""
    return max(scenario.network_cells, 1)


def simulate_configs(
    key: Array,
    scenario: Scenario,
    configs: SliceConfig,
    cells: range,
    slots: int,
    **options: Any,
) -> Metrics:
    """[configs, cells] metrics of a stack of configs, each on the same numbered cells of a run.

    Under coupling, `cells` numbers whole networks. The options are those of `simulate_rows`.
    """
    configs = configs.fitted(scenario)
    count = len(configs.embb_blocks)
    words = key_words(cell_keys(key, cells.start, len(cells)))
    metrics = simulate_rows(
        as_key(np.tile(words, (count, 1))),  # on the host, so that nothing compiles
        scenario,
        pick(configs, 0),
        slots,
        vary={name: np.repeat(v, len(cells)) for name, v in configs.values().items()},
        **options,
    )
    return in_rows(metrics, count)


def in_rows(metrics: Metrics, rows: int) -> Metrics:
    """[rows x cells, ...] metrics as [rows, cells, ...]."""
    return jax.tree.map(lambda x: x.reshape(rows, len(x) // rows, *x.shape[1:]), metrics)


def cell_keys(key: Array, first: int, count: int) -> Array:
    """The keys of cells `first` to `first + count - 1` of a run."""
    numbers = np.arange(first, first + count, dtype=np.uint32)
    if jax.random.key_data(key).shape == (2,):
        return jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, numbers)
    return _fold_in_turn(key, numbers)


@jax.jit
def _fold_in_turn(key: Array, numbers: Array) -> Array:
    """A loop, since `vmap` changes what `unsafe_rbg` keys give."""
    return jax.lax.map(functools.partial(jax.random.fold_in, key), numbers)


def simulate_rows(
    keys: Array,
    scenario: Scenario,
    config: SliceConfig,
    slots: int,
    *,
    vary: Mapping[str, np.ndarray] | None = None,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    shape: Shape | None = None,
    per_device: int | None = None,
    warm_up: bool = False,
    progress: Progress = no_progress,
) -> Metrics:
    """One cell a key, or one network's in a row. `vary` maps settings to one value a key."""
    slots = checks.size("slots", slots, 1, MAX_SLOTS)
    vary = dict(vary or {})
    scenarios, configs = varied(scenario, config, vary)
    configs = configs.fitted(scenario)
    configs.check_fits(scenarios)
    shape = shape or shape_of(configs, scenario)
    scenario.check_coverage()
    room = cells_per_device(scenario, shape)
    size = chunk_size(len(keys), room)
    if per_device is not None:  # one size serves every call, unless a cell fills a device
        size = per_device * min(
            jax.local_device_count(), len(keys) if per_device == 1 else MAX_CELLS
        )
    common = scenario, config, schedulers_of(scenario, embb, urllc)
    warm_slots = scenario.phy.settling_slots() * warm_up
    calls = [(n, False) for n in stretches(warm_slots)] + [(n, True) for n in stretches(slots)]

    def run_chunk(rows: tuple[np.ndarray, dict[str, Any]], real: int) -> Any:
        state = _starter()(rows, (*common, warm_slots))
        for more, counts in calls:
            # An accelerator's host would wait at every turn of a loop of unknown length.
            play = _player(shape, None if on_cpu() else more)
            state = jax.block_until_ready(play((state, rows[1]), (*common, more, counts)))
            progress(real * more * counts * cells_per_sample(scenario))
        ending = jax.device_get((state.totals, state.valid))
        with jax.enable_x64(True):
            return _summarise(*ending)

    metrics = map_chunks(run_chunk, (key_words(keys), vary), size)
    if scenario.network_cells:
        return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), metrics)
    return metrics


def varied(
    scenario: Scenario, config: SliceConfig, values: Mapping[str, Any]
) -> tuple[Scenario, SliceConfig]:
    """Set each named field on whichever of the two has it."""
    slices = {name: value for name, value in values.items() if name in config.values()}
    others = {name: value for name, value in values.items() if name not in slices}
    return scenario.replace(**others), config.replace(**slices)


def pairs_in_cell(scenario: Scenario, shape: Shape) -> int:
    """The user-PRB pairs that a slot works on. Its time and memory grow with them."""
    pairs = (scenario.users_by(mini_slots=False) + 2) * shape.embb_prbs
    return pairs + MINI_SLOTS * scenario.users_by(mini_slots=True) * shape.urllc_prbs


def cells_per_device(scenario: Scenario, shape: Shape) -> int:
    """The most cells, or networks of coupled ones, that one device should run at once."""
    room = (_PAIRS_ON_CPU if on_cpu() else _PAIRS_ON_GPU) // max(
        pairs_in_cell(scenario, shape), 512
    )
    if scenario.network_cells:
        return max(room // scenario.network_cells, 1)
    # The default schedulers work on a cell a lane, and want whole registers of their ranks.
    return max(room // 32 * 32, 16) if on_cpu() else max(room, 1)


def stretches(slots: int) -> list[int]:
    """A run cut into calls."""
    return [min(_SLOTS_PER_CALL, slots - done) for done in range(0, slots, _SLOTS_PER_CALL)]


@functools.cache
def _starter() -> Callable[..., CellState]:
    def start(row: tuple[Array, dict[str, Array]], common: tuple[Any, ...]) -> CellState:
        scenario, config, schedulers, warm_slots = common
        state = init(as_key(row[0]), varied(scenario, config, row[1])[0], **schedulers)
        return waiting_for(state, warm_slots)

    return on_devices(start)


@functools.cache
def _player(shape: Shape, length: int | None) -> Callable[..., CellState]:
    """Plays `length` slots, or else as many as it is told. It then counts them, or forgets them."""

    def carry_on(row: tuple[CellState, dict[str, Array]], common: tuple[Any, ...]) -> CellState:
        scenario, config, schedulers, slots, counts = common
        settings = varied(scenario, config, row[1])
        state = advance(row[0], *settings, length or slots, shape=shape, **schedulers)
        kept = jax.tree.map(
            functools.partial(jnp.where, counts), state.totals, state.totals.cleared()
        )
        return state._replace(totals=kept)

    return on_devices(carry_on)


_summarise = jax.jit(summarise)
