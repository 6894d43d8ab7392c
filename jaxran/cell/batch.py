"""Many cells on every local device, in memory that grows with neither cells nor slots."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.metrics import Metrics, summarise
from jaxran.cell.timeline import MAX_SLOTS, CellState, advance, init
from jaxran.radio.grid import MINI_SLOTS, Shape, shape_of
from jaxran.run.chunks import Progress, chunk_size, map_chunks, no_progress, on_devices
from jaxran.scenario import Scenario, SliceConfig, pick
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.settings import as_pytree

MAX_CELLS = 10_000_000
_SLOTS_A_CALL = 250  # between reports of progress
# User-PRB pairs in flight on a device: a CPU core wants them in cache, a GPU wants many.
_PAIRS_ON_CPU, _PAIRS_ON_GPU = 2**17, 2**23


def simulate_cells(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    cells: int = 1024,
    slots: int = 1000,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    progress: Progress = no_progress,
) -> Metrics:
    """`simulate` for the keys `fold_in(key, 0..cells - 1)`, as NumPy arrays with 64-bit counts.

    `progress` is told the cell-slots done.
    """
    keys = cell_keys(key, 0, checks.size("cells", cells, 1, MAX_CELLS))
    return simulate_rows(keys, scenario, config, slots, embb=embb, urllc=urllc, progress=progress)


def simulate_configs(
    key: Array,
    scenario: Scenario,
    configs: SliceConfig,
    cells: range,
    slots: int,
    **options: Any,
) -> Metrics:
    """[configs, cells] metrics of a stack of configs, each on the same numbered cells of a run.

    The options are those of `simulate_rows`.
    """
    configs = configs.fitted(scenario)
    count = len(configs.embb_blocks)
    words = np.asarray(jax.random.key_data(cell_keys(key, cells.start, len(cells))))
    tiled: Any = np.tile(words[:, :2], (count, 1))  # on the host, so that nothing compiles
    metrics = simulate_rows(
        jax.random.wrap_key_data(tiled, impl="threefry2x32"),
        scenario,
        pick(configs, 0),
        slots,
        vary={name: np.repeat(v, len(cells)) for name, v in configs.values().items()},
        **options,
    )
    return jax.tree.map(lambda leaf: leaf.reshape(count, -1, *leaf.shape[1:]), metrics)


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
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    shape: Shape | None = None,
    per_device: int | None = None,
    progress: Progress = no_progress,
) -> Metrics:
    """One cell a key. `vary` maps fields of the scenario or the config to one value a cell."""
    slots = checks.size("slots", slots, 1, MAX_SLOTS)
    vary = dict(vary or {})
    scenarios, configs = varied(scenario, config, vary)
    configs = configs.fitted(scenario)
    configs.check_fits(scenarios)
    shape = shape or shape_of(configs, scenario)
    start, carry_on = _compiled(shape)
    common = (scenario, config, as_pytree(embb), as_pytree(urllc))

    def run_chunk(rows: tuple[np.ndarray, dict[str, Any]], real: int) -> Any:
        state = start(rows, common)
        for done in range(0, slots, _SLOTS_A_CALL):
            more = min(_SLOTS_A_CALL, slots - done)
            state = jax.block_until_ready(carry_on((state, rows[1]), (*common, more)))
            progress(real * more)
        totals, valid = jax.device_get((state.totals, state.valid))
        with jax.enable_x64(True):
            return _summarise(totals, valid)

    if per_device is None:
        size = chunk_size(len(keys), cells_per_device(scenario, shape))
    else:
        size = per_device * jax.local_device_count()
    return map_chunks(run_chunk, (np.asarray(jax.random.key_data(keys))[:, :2], vary), size)


def varied(
    scenario: Scenario, config: SliceConfig, values: Mapping[str, Any]
) -> tuple[Scenario, SliceConfig]:
    """Set each named field on whichever of the two has it."""
    slices = {name: value for name, value in values.items() if name in config.values()}
    others = {name: value for name, value in values.items() if name not in slices}
    return scenario.replace(**others), config.replace(**slices)


def pairs_in_cell(scenario: Scenario, shape: Shape) -> int:
    """The user-PRB pairs that a slot works on. Its time and memory grow with them."""
    pairs = (scenario.embb_users + 2) * shape.embb_prbs
    return pairs + MINI_SLOTS * scenario.urllc_users * shape.urllc_prbs


def cells_per_device(scenario: Scenario, shape: Shape) -> int:
    """The most cells that one device should run at once."""
    room = _PAIRS_ON_CPU if jax.default_backend() == "cpu" else _PAIRS_ON_GPU
    return max(room // max(pairs_in_cell(scenario, shape), 512), 1)


@functools.cache
def _compiled(shape: Shape) -> tuple[Callable[..., CellState], Callable[..., CellState]]:
    def start(row: tuple[Array, dict[str, Array]], common: tuple[Any, ...]) -> CellState:
        scenario, _ = varied(common[0], common[1], row[1])
        return init(jax.random.wrap_key_data(row[0], impl="threefry2x32"), scenario)

    def carry_on(row: tuple[CellState, dict[str, Array]], common: tuple[Any, ...]) -> CellState:
        scenario, config, embb, urllc, slots = common
        scenario, config = varied(scenario, config, row[1])
        return advance(row[0], scenario, config, slots, embb=embb, urllc=urllc, shape=shape)

    return on_devices(start), on_devices(carry_on)


_summarise = jax.jit(summarise)
