"""Plays plain runs and episodes of many drops on every local device, with one compilation each."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.cell.timeline import init
from jaxran.ops import draws
from jaxran.ops.compiler import on_cpu
from jaxran.radio.grid import Shape
from jaxran.rare.counting import Count, count
from jaxran.rare.memory import check_restarts, weaker
from jaxran.rare.mixture import Mixture
from jaxran.rare.sampling import Sums, Tally, sample
from jaxran.run.chunks import Progress, as_key, key_words, no_progress, on_devices
from jaxran.scenario import Scenario
from jaxran.settings import as_pytree
from jaxran.slices import SliceConfig, shape_of

_MOST_ON_A_CORE = 64  # cells; padding costs a CPU as much as work
_SLOTS_PER_CALL = 512  # of each row: between reports of progress, and few enough for float32's sums
_CALLS = 12  # a round fills a device about this often at least, so that padding wastes little


@dataclasses.dataclass
class Runner:
    """Some drops of a scenario, each perhaps with its own settings.

    Args:
        keys: [drops] as `simulate` takes them. Under coupling, a drop is a whole network.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        embb: The eMBB scheduler.
        urllc: The URLLC scheduler.
        vary: Settings of either with one value a drop, by name.
        shape: Arrays that hold every drop's config. By default the smallest.
        progress: Told the cell-slots done.
    """

    keys: Array
    scenario: Scenario
    config: SliceConfig
    embb: Any
    urllc: Any
    vary: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    shape: Shape | None = None
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        self.scenarios, configs = batch.varied(self.scenario, self.config, self.vary)
        configs = configs.fitted(self.scenario)
        configs.check_fits(self.scenarios)
        self.scenario.check_coverage()
        check_restarts(self.scenario, self.config)
        self.drops, self.cells = len(self.keys), batch.cells_per_sample(self.scenario)
        self.slots_run, self._words = 0, key_words(self.keys)
        self._shape = self.shape or shape_of(configs, self.scenario)
        self._per_device = rows_per_device(self.scenario, self._shape)
        self._rows = self._per_device * jax.local_device_count()

    def loads(self) -> np.ndarray:
        """[drops, cells, users] each user's packets per ms."""
        users, loads = self.scenario.urllc_users, np.asarray(self.scenarios.loads_per_ms())
        loads = loads[..., None] if self.scenario.load_factors is None else loads
        by_user = np.broadcast_to(loads, (self.drops, users))
        return np.broadcast_to(by_user[:, None], (self.drops, self.cells, users))

    def undrawn(self) -> np.ndarray:
        """[drops] the share of delivered packets that is lost on top of those counted."""
        return np.broadcast_to(self.scenarios.undrawn_error(), self.drops)

    def count(
        self, first: np.ndarray, runs: np.ndarray, slots: np.ndarray, is_weaker: bool = False
    ) -> Count:
        """[drops, ...] counts in float64, of so many runs of each drop from number `first`."""
        scenario = weaker(self.scenario) if is_weaker else self.scenario
        return self._play(_counter(self._shape), scenario, (), first, runs, slots)

    def sample(
        self,
        mixture: Mixture,
        importance: np.ndarray,
        first: np.ndarray,
        episodes: np.ndarray,
        slots: np.ndarray,
    ) -> Tally:
        """[drops, ...] tallies in float64. The arguments are `sample`'s, with one row a drop."""
        tuning = mixture, importance.astype(np.float32)
        return self._play(_sampler(self._shape), self.scenario, tuning, first, episodes, slots)

    def _play(
        self,
        call: Any,
        scenario: Scenario,
        own: Any,
        first: np.ndarray,
        episodes: np.ndarray,
        slots: np.ndarray,
    ) -> Any:
        total = None
        common = scenario, self.config, as_pytree(self.embb), as_pytree(self.urllc)
        for length in np.unique(slots[episodes > 0]).tolist():
            drop, skipped, sizes = self._jobs(np.where(slots == length, episodes, 0), length)
            for start in range(0, len(drop), self._rows):
                job = np.minimum(start + np.arange(self._rows), len(drop) - 1)
                real, at = min(self._rows, len(drop) - start), drop[job]
                by_drop = self._words, dict(self.vary), own
                rows = jax.tree.map(lambda leaf, at=at: leaf[at], by_drop)
                numbers = np.int32(first[at] + skipped[job]), np.int32(sizes[job])
                tally = jax.device_get(call((*rows, *numbers), (*common, np.int32(length))))
                if total is None:
                    total = jax.tree.map(lambda x: np.zeros((self.drops, *x.shape[1:])), tally)
                _add_rows(total, at[:real], tally)
                done = int(sizes[job[:real]].sum()) * length * self.cells
                self.slots_run += done
                self.progress(done)
        assert total is not None
        checks.require(
            np.isfinite(total.users.packets),
            "a drop gave no result: its layout could not fill every cell, or a model gave NaN",
        )
        return total

    def _jobs(self, episodes: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row of work its drop, the episodes before it, and its own."""
        size = int(
            np.clip(episodes.sum() / self._per_device / _CALLS, 4, max(_SLOTS_PER_CALL / slots, 4))
        )
        jobs = -(-episodes // size)
        drop = np.repeat(np.arange(self.drops), jobs)
        number = np.arange(len(drop)) - np.repeat(np.cumsum(jobs) - jobs, jobs)
        start, end = (episodes[drop] * (number + more) // jobs[drop] for more in (0, 1))
        return drop, start, end - start


def rows_per_device(scenario: Scenario, shape: Shape) -> int:
    """The drops whose episodes one device plays side by side."""
    rows = batch.cells_per_device(scenario, shape)

    return min(rows, batch.samples_for(_MOST_ON_A_CORE, scenario)) if on_cpu() else rows


def _add_rows(total: Any, drops: np.ndarray, rows: Any) -> None:
    """Add the first rows to their drops, which are in order."""
    drops, starts, real = *np.unique(drops, return_index=True), len(drops)
    for (path, whole), part in zip(
        jax.tree.leaves_with_path(total), jax.tree.leaves(rows), strict=True
    ):
        is_largest = getattr(path[-1], "name", None) == Sums._fields[-1]
        combine = np.maximum if is_largest else np.add
        whole[drops] = combine(whole[drops], combine.reduceat(np.float64(part[:real]), starts))


@functools.cache
def _counter(shape: Shape) -> Callable[[Any, Any], Count]:
    def one_row(row: tuple[Any, ...], common: tuple[Any, ...]) -> Count:
        words, vary, _, first, runs = row
        scenario, config, embb, urllc, slots = common
        drop_key, cell = as_key(words), batch.varied(scenario, config, vary)
        (key,) = draws.slot_keys(drop_key, jnp.int32(-2), 1)
        return count(key, drop_key, *cell, (first, runs, slots), shape, embb=embb, urllc=urllc)

    return on_devices(one_row)


@functools.cache
def _sampler(shape: Shape) -> Callable[[Any, Any], Tally]:
    def one_row(row: tuple[Any, ...], common: tuple[Any, ...]) -> Tally:
        words, vary, (mixture, importance), first, episodes = row
        scenario, config, embb, urllc, slots = common
        scenario, config = batch.varied(scenario, config, vary)
        drop_key = as_key(words)
        (key,) = draws.slot_keys(drop_key, jnp.int32(-1), 1)
        options = {"mixture": mixture, "importance": importance, "first": first, "shape": shape}
        state = init(drop_key, scenario)
        return sample(
            key, state, scenario, config, episodes, embb=embb, urllc=urllc, slots=slots, **options
        )

    return on_devices(one_row)
