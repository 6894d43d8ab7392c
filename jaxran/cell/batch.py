"""Many cells on every local device, in memory that grows with neither cells nor slots."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import series
from jaxran.cell.lanes import structure_of
from jaxran.cell.metrics import Metrics, summarise
from jaxran.cell.timeline import MAX_SLOTS, CellState, init, schedulers_of, waiting_for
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
_RECORDED_AT_ONCE = 100  # slots
# User-PRB pairs in flight on a device: a CPU core wants them in cache, a GPU wants many.
_PAIRS_ON_CPU, _PAIRS_ON_GPU = 2**19, 2**23
_HISTORY_PER_PAIR = 128  # entries of the queues' histories, which take room but hardly any time


def simulate_cells(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    cells: int = 1024,
    slots: int = 1000,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    embb_up: EmbbScheduler | None = None,
    urllc_up: UrllcScheduler | None = None,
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
        embb_up: As for `simulate`.
        urllc_up: As for `simulate`.
        warm_up: Whether to start counting once link adaptation has settled, as the commands do.
        progress: Told the cell-slots done.

    Returns:
        `Metrics` of NumPy arrays with a leading axis of cells, and 64-bit counts.

    Example:
        metrics = simulate_cells(jax.random.key(0), Scenario(), SliceConfig(), cells=64, slots=100)
    """
    keys = cell_keys(key, 0, samples_for(checks.size("cells", cells, 1, MAX_CELLS), scenario))
    return Batch(keys, scenario, config, embb, urllc, embb_up, urllc_up).simulate(
        slots, warm_up, progress
    )


def samples_for(cells: int, scenario: Scenario) -> int:
    """The independent samples that hold `cells` cells: networks, or else the cells themselves."""
    return -(-cells // cells_per_sample(scenario))


def cells_per_sample(scenario: Scenario) -> int:
    """The cells that one key gives."""
    return max(scenario.network_cells, 1)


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


@dataclasses.dataclass
class Batch:
    """Drops of one scenario that share a compilation. A drop is a cell, or a coupled network.

    Args:
        keys: [drops] as `simulate` takes them.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        embb: The scheduler of the flows that go by slot, or None for the default.
        urllc: Likewise for mini-slots.
        embb_up: Likewise in the uplink.
        urllc_up: Likewise in the uplink's mini-slots.
        vary: Settings of the scenario or the config with one value a drop, by name.
        shape: Arrays that hold every drop's config. By default the smallest.
        per_device: The drops that a device plays side by side, so that batches of any length
            compile once. By default the number that wastes the least.
    """

    keys: Array
    scenario: Scenario
    config: SliceConfig
    embb: EmbbScheduler | None = None
    urllc: UrllcScheduler | None = None
    embb_up: EmbbScheduler | None = None
    urllc_up: UrllcScheduler | None = None
    vary: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    shape: Any = None
    per_device: int | None = None

    def __post_init__(self) -> None:
        self.scenarios, configs = varied(self.scenario, self.config, self.vary)
        configs = configs.fitted(self.scenario)
        configs.check_fits(self.scenarios)
        self.shape = self.shape or shape_of(configs, self.scenario)
        self.scenario.check_coverage()
        self.schedulers = schedulers_of(
            self.scenario, self.embb, self.urllc, self.embb_up, self.urllc_up
        )
        self.rows = key_words(self.keys), dict(self.vary)

    @classmethod
    def of_configs(
        cls,
        key: Array,
        scenario: Scenario,
        configs: SliceConfig,
        drops: range,
        others: Mapping[str, np.ndarray] | None = None,
        **options: Any,
    ) -> Self:
        """[configs x drops] each of a stack of configs on the same numbered drops of a run.

        `others` are settings with one value a config. The options are the fields of the class.
        """
        configs = configs.fitted(scenario)
        words, count = key_words(cell_keys(key, drops.start, len(drops))), len(configs.embb_blocks)
        by_config = {**configs.values(), **(others or {})}
        vary = {name: np.repeat(values, len(drops)) for name, values in by_config.items()}
        keys = as_key(np.tile(words, (count, 1)))  # on the host, so that nothing compiles
        return cls(keys, scenario, pick(configs, 0).replace(), vary=vary, **options)

    def chunk(self) -> int:
        """The drops of one call, over all devices."""
        drops, devices = len(self.keys), jax.local_device_count()
        if self.per_device is None:
            return chunk_size(drops, cells_per_device(self.scenario, self.shape))
        return min(devices, drops) if self.per_device == 1 else self.per_device * devices

    def simulate(
        self, slots: int, warm_up: bool = False, progress: Progress = no_progress
    ) -> Metrics:
        """The metrics of each cell, as `simulate_cells` gives them."""
        return self._played(slots, warm_up, None, progress)[0]

    def record(
        self, slots: int, keep: series.Keep, progress: Progress = no_progress
    ) -> tuple[Metrics, Any]:
        """After a warm-up, those metrics and [cells, slots, ...] what `keep` takes of each slot."""
        return self._played(slots, True, keep, progress)

    def _played(
        self, slots: int, warm_up: bool, keep: series.Keep | None, progress: Progress
    ) -> tuple[Metrics, Any]:
        slots, scenario = checks.size("slots", slots, 1, MAX_SLOTS), self.scenario
        common = scenario, self.config, self.schedulers
        warm_slots = scenario.phy.settling_slots() * warm_up
        most = _SLOTS_PER_CALL if keep is None else _RECORDED_AT_ONCE
        calls = [(n, False) for n in stretches(warm_slots, most)]
        calls += [(n, True) for n in stretches(slots, most)]
        # An accelerator's host would wait at every turn of a loop of unknown length.
        is_any_length = keep is None and on_cpu()
        axis = 1 + bool(scenario.network_cells)  # of the slots in what is kept

        def run_chunk(rows: tuple[np.ndarray, dict[str, Any]], real: int) -> Any:
            state, parts = _starter()(rows, (*common, warm_slots)), []
            for more, counts in calls:
                play = _player(self.shape, None if is_any_length else more, keep)
                state, kept = jax.block_until_ready(play((state, rows[1]), (*common, more, counts)))
                parts += [jax.device_get(kept)] * counts
                progress(real * more * counts * cells_per_sample(scenario))
            return _ending(state), jax.tree.map(lambda *x: np.concatenate(x, axis), *parts)

        results = map_chunks(run_chunk, self.rows, self.chunk())
        if scenario.network_cells:
            return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), results)
        return results


def simulate_configs(
    key: Array, scenario: Scenario, configs: SliceConfig, cells: range, slots: int, **options: Any
) -> Metrics:
    """[configs, cells] the metrics of `Batch.of_configs`."""
    batch = Batch.of_configs(key, scenario, configs, cells, **options)
    return in_rows(batch.simulate(slots), len(batch.keys) // len(cells))


def varied(
    scenario: Scenario, config: SliceConfig, values: Mapping[str, Any]
) -> tuple[Scenario, SliceConfig]:
    """Set each named field on whichever of the two has it."""
    slices = {name: value for name, value in values.items() if name in config.values()}
    others = {name: value for name, value in values.items() if name not in slices}
    return scenario.replace(**others), config.replace(**slices)


def pairs_in_cell(scenario: Scenario, shape: Shape) -> int:
    """The user-PRB pairs that a slot works on. Its time and memory grow with them."""
    by_slot, by_mini = (scenario.users_by(x) + scenario.users_by(x, up=True) for x in (False, True))
    return (by_slot + 2) * shape.embb_prbs + MINI_SLOTS * by_mini * shape.urllc_prbs


def cells_per_device(scenario: Scenario, shape: Shape) -> int:
    """The most cells, or networks of coupled ones, that one device should run at once."""
    most_pairs, least_pairs = (_PAIRS_ON_CPU, 2048) if on_cpu() else (_PAIRS_ON_GPU, 512)
    if on_cpu() and any(flow.is_up for flow in scenario.all_flows().values()):
        most_pairs *= 4  # a slot of both directions has many more loops to start
    room = most_pairs // max(pairs_in_cell(scenario, shape), least_pairs)
    if on_cpu() and not scenario.network_cells:  # whole vector registers of one-byte ranks
        room = max(room // 32 * 32, 32)
    history = sum(lane.longest * lane.rows for lane in structure_of(scenario).lanes)
    room = min(room, most_pairs * _HISTORY_PER_PAIR // max(history, 1))
    samples = room // cells_per_sample(scenario)
    return samples // 16 * 16 or max(samples, 1)


def few_per_device(scenario: Scenario, shape: Shape, cells: int) -> int:
    """`cells_per_device`, but about `cells` cells at most on a CPU, where padding costs as work."""
    room = cells_per_device(scenario, shape)
    return min(room, samples_for(cells, scenario)) if on_cpu() else room


def stretches(slots: int, most: int = _SLOTS_PER_CALL) -> list[int]:
    """A run cut into calls."""
    return [min(most, slots - done) for done in range(0, slots, most)]


@functools.cache
def _starter() -> Callable[..., CellState]:
    def start(row: tuple[Array, dict[str, Array]], common: tuple[Any, ...]) -> CellState:
        scenario, config, schedulers, warm_slots = common
        state = init(as_key(row[0]), varied(scenario, config, row[1])[0], **schedulers)
        return waiting_for(state, warm_slots)

    return on_devices(start)


@functools.lru_cache(maxsize=256)
def _player(shape: Shape, length: int | None, keep: series.Keep | None) -> Callable[..., Any]:
    """Plays `length` slots, or else as many as it is told. It then counts them, or forgets them."""

    def carry_on(row: tuple[CellState, dict[str, Array]], common: tuple[Any, ...]) -> Any:
        scenario, config, schedulers, slots, counts = common
        settings = varied(scenario, config, row[1])
        return series.stretch(row[0], *settings, length or slots, counts, keep, shape, schedulers)

    return on_devices(carry_on)


def _ending(state: CellState) -> Metrics:
    ending = jax.device_get((state.totals, state.valid))
    with jax.enable_x64(True):
        return _summarise(*ending)


_summarise = jax.jit(summarise)
