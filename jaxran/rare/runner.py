"""Plays plain runs and episodes of many drops on every local device, with one compilation each."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxran import checks
from jaxran.cell.batch import Batch, cells_per_sample, few_per_device, varied
from jaxran.cell.state import start
from jaxran.cell.timeline import init
from jaxran.ops import draws
from jaxran.radio.grid import Shape
from jaxran.rare import flows
from jaxran.rare.counting import Count, count
from jaxran.rare.memory import weaker
from jaxran.rare.mixture import Mixture
from jaxran.rare.restarts import in_each_cell
from jaxran.rare.sampling import Tally, sample
from jaxran.rare.sums import Sums
from jaxran.run.chunks import Progress, as_key, map_rows, no_progress, on_devices
from jaxran.scenario import Scenario

CELLS_PER_CORE = 64
_SLOTS_PER_CALL = 512  # of each row: between reports of progress, and few enough for float32's sums
_CALLS = 12  # a round fills a device about this often at least, so that padding wastes little
_FEWEST_PER_ROW = 4  # short samples, over which a row spreads the cost of placing its users


class Runner:
    """Plays a batch's drops again and again. `progress` is told the cell-slots done."""

    def __init__(self, batch: Batch, progress: Progress = no_progress) -> None:
        self.batch, self.progress, self.slots_run = batch, progress, 0
        self.scenario = batch.scenario.unchecked(meter=None)
        self.drops, self.cells = len(batch.keys), cells_per_sample(batch.scenario)
        self._per_device = few_per_device(batch.scenario, batch.shape, CELLS_PER_CORE)
        self._rows = self._per_device * jax.local_device_count()

    @functools.cached_property
    def senders(self) -> dict[str, flows.Senders]:
        """The users of each flow that is judged."""
        shape, found = (self.drops, self.cells, -1), {}
        if flows.with_packets(self.scenario):
            common = self.scenario, self.batch.config
            found = map_rows(_senders(), self.batch.rows, common, self._rows)
        nobody = np.zeros((*shape[:2], 0))
        return dict.fromkeys(flows.judged(self.scenario), flows.Senders(nobody, nobody > 0)) | {
            name: flows.Senders(loads.astype(float).reshape(shape), present.reshape(shape))
            for name, (loads, present) in found.items()
        }

    def undrawn(self, name: str) -> np.ndarray:
        """[drops] the share of a flow's delivered packets that is lost on top of those counted."""
        return np.broadcast_to(flows.undrawn(self.batch.scenarios, name), self.drops)

    def count(
        self, first: np.ndarray, runs: np.ndarray, slots: np.ndarray, is_weaker: bool = False
    ) -> dict[str, Count]:
        """Each flow's [drops, ...] counts in float64, of so many runs from number `first`."""
        scenario = weaker(self.scenario) if is_weaker else self.scenario
        return self._play(_player(count, -2, self.batch.shape), scenario, (), first, runs, slots)

    def sample(
        self,
        mixture: Mixture,
        importance: np.ndarray,
        first: np.ndarray,
        episodes: np.ndarray,
        slots: np.ndarray,
    ) -> Tally:
        """[drops, ...] tallies in float64. The arguments are `sample`'s, with one row a drop."""
        call, tuning = _player(sample, -1, self.batch.shape), (mixture, np.float32(importance))
        return self._play(call, self.scenario, tuning, first, episodes, slots)

    def _play(
        self,
        call: Any,
        scenario: Scenario,
        own: Any,
        first: np.ndarray,
        samples: np.ndarray,
        slots: np.ndarray,
    ) -> Any:
        total, common = None, (scenario, self.batch.config, self.batch.schedulers)
        for length in np.unique(slots[samples > 0]).tolist():
            drop, skipped, sizes = self._jobs(np.where(slots == length, samples, 0), length)
            for begin in range(0, len(drop), self._rows):
                job = np.minimum(begin + np.arange(self._rows), len(drop) - 1)
                real, at = min(self._rows, len(drop) - begin), drop[job]
                rows = jax.tree.map(lambda leaf, at=at: leaf[at], (*self.batch.rows, own))
                numbers = np.int32(first[at] + skipped[job]), np.int32(sizes[job])
                tally = jax.device_get(call((*rows, *numbers), (*common, np.int32(length))))
                if total is None:
                    total = jax.tree.map(lambda x: np.zeros((self.drops, *x.shape[1:])), tally)
                _add_rows(total, at[:real], tally)
                done = int(sizes[job[:real]].sum()) * length * self.cells
                self.slots_run += done
                self.progress(done)
        nodes = jax.tree.leaves(total, is_leaf=lambda node: isinstance(node, Sums))
        checks.require(
            all(np.isfinite(node.lost).all() for node in nodes if isinstance(node, Sums)),
            "a drop gave no result: its layout could not fill every cell, or a model gave NaN",
        )
        return total

    def _jobs(self, samples: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row of work its drop, the samples before it, and its own."""
        most = max(_SLOTS_PER_CALL // slots, 1)
        size = min(max(int(samples.sum() / self._per_device / _CALLS), _FEWEST_PER_ROW), most)
        jobs = -(-samples // size)
        drop = np.repeat(np.arange(self.drops), jobs)
        number = np.arange(len(drop)) - np.repeat(np.cumsum(jobs) - jobs, jobs)
        begin, end = (samples[drop] * (number + more) // jobs[drop] for more in (0, 1))
        return drop, begin, end - begin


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
def _player(play: Callable[..., Any], stream: int, shape: Shape) -> Callable[[Any, Any], Any]:
    """`count` or `sample` on every device. Each draws from its own `stream` of a drop's key."""

    def one_row(row: tuple[Any, ...], common: tuple[Any, ...]) -> Any:
        words, vary, own, first, samples = row
        scenario, config, schedulers, slots = common
        scenario, config = varied(scenario, config, vary)
        (key,) = draws.slot_keys(as_key(words), jnp.int32(stream), 1)
        drop = init(as_key(words), scenario, **schedulers)
        return play(key, drop, scenario, config, schedulers, shape, (first, samples, slots), *own)

    return on_devices(one_row)


@functools.cache
def _senders() -> Callable[[Any, Any], Any]:
    def one_row(row: tuple[Any, Any], common: tuple[Any, Any]) -> Any:
        scenario = varied(*common, row[1])[0].as_floats()
        drop, _ = start(as_key(row[0]), scenario)
        return in_each_cell(functools.partial(flows.senders, scenario=scenario), scenario)(drop)

    return on_devices(one_row)
