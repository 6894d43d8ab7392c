"""Plays plain runs and episodes of many drops on every local device, with one compilation each."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxran import checks
from jaxran.cell.batch import Batch, cells_per_sample, few_per_device, pairs_in_cell, varied
from jaxran.cell.state import start
from jaxran.cell.timeline import init
from jaxran.ops import draws
from jaxran.radio.grid import Shape
from jaxran.rare import episode, flows, tapes
from jaxran.rare.counting import Count, count
from jaxran.rare.episode import Lengths, Outcome
from jaxran.rare.flows import Question
from jaxran.rare.memory import weaker
from jaxran.rare.restarts import in_each_cell
from jaxran.rare.sums import Sums
from jaxran.rare.tapes import Chance, Move
from jaxran.rare.tilts.mixture import Mixture
from jaxran.rare.tilts.sampling import Tilted, sample
from jaxran.run.chunks import Progress, as_key, map_rows, mesh, no_progress, on_devices
from jaxran.scenario import Scenario

CELLS_PER_CORE = 64
_SLOTS_PER_CALL = 512  # of each row: between reports of progress, and few enough for float32's sums
_PAIRS_PER_CALL = 2**20  # of users and PRBs, over all slots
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
        shape = self.drops, self.cells
        if not flows.with_packets(self.scenario):
            nobody = np.zeros((*shape, 0))
            none = flows.Senders(nobody, nobody > 0, np.zeros((*shape, 0, 2)))
            return dict.fromkeys(flows.judged(self.scenario), none)
        found = map_rows(
            _senders(), self.batch.rows, (self.scenario, self.batch.config), self._rows
        )
        return {
            name: flows.Senders(
                loads.astype(float).reshape(*shape, -1),
                present.reshape(*shape, -1),
                place_m.reshape(*shape, -1, 2),
            )
            for name, (loads, present, place_m) in found.items()
        }

    def undrawn(self, question: Question) -> np.ndarray:
        """[drops] the share of delivered packets lost on top of those counted. It forms no runs."""
        share = flows.undrawn(self.batch.scenarios, question.flow) * (not question.of_outages)
        return np.broadcast_to(share, self.drops)

    def count(
        self, first: np.ndarray, runs: np.ndarray, slots: np.ndarray, is_weaker: bool = False
    ) -> dict[Question, Count]:
        """Each question's [drops, ...] counts in float64, of so many runs from number `first`."""
        scenario = weaker(self.scenario) if is_weaker else self.scenario
        counts = self._summed(
            _summer(count, -2, self.batch.shape), scenario, (), first, runs, slots
        )
        _require_results(each.users.lost for each in counts.values())
        return counts

    def tilted(self, mixture: Mixture, first: int, episodes: int, slots: int) -> Tilted:
        """[drops, ...] sums in float64, of episodes under each drop's mixture."""
        numbers = (np.full(self.drops, each) for each in (first, episodes, slots))
        return self._summed(
            _summer(sample, -1, self.batch.shape), self.scenario, (mixture,), *numbers
        )

    def blank(self, taped_slots: int) -> Chance:
        """One episode's `Chance` of zeros, on the host."""
        streams = tapes.streams_of(self.scenario, taped_slots)

        def of_a_drop(row: tuple[Any, Any], common: tuple[Any, ...]) -> Chance:
            return episode.blank(*_dropped(*row, *common), self.batch.shape, streams, taped_slots)

        like = jax.eval_shape(of_a_drop, self._rows_of(0), self._common(self.scenario))
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like)

    def episodes(
        self, drops: np.ndarray, chances: Chance, moves: Move, lengths: Lengths
    ) -> tuple[Chance, Outcome]:
        """Move each of some drops' chances, and play what comes of it."""
        rows = *self._rows_of(drops), chances, moves
        common = *self._common(self.scenario), jax.tree.map(np.int32, lengths)
        common = jax.device_put(common, NamedSharding(mesh(), PartitionSpec()))
        # A call of light episodes takes less time than the host needs to make it, and one of heavy
        # episodes should waste little on padding.
        pairs = pairs_in_cell(self.scenario, self.batch.shape) * lengths.slots * self.cells
        times = np.clip(_PAIRS_PER_CALL // self._per_device // pairs, 1 / 2, 4)
        size = math.ceil(times * self._per_device) * jax.local_device_count()
        chances, outcome = map_rows(_player(self.batch.shape), rows, common, size)
        self._note(len(drops) * lengths.slots)
        _require_results(each.lost for each in outcome.measured.values())
        return chances, outcome

    def _summed(self, call: Any, scenario: Scenario, own: Any, *numbers: np.ndarray) -> Any:
        """Each drop's sums. `numbers` are [drops]: the first sample, how many, and their slots."""
        (first, samples, slots), total = numbers, None
        for length in np.unique(slots[samples > 0]).tolist():
            drop, skipped, sizes = self._jobs(np.where(slots == length, samples, 0), length)
            for begin in range(0, len(drop), self._rows):
                job = np.minimum(begin + np.arange(self._rows), len(drop) - 1)
                real, at = min(self._rows, len(drop) - begin), drop[job]
                rows = jax.tree.map(lambda leaf, at=at: leaf[at], (*self.batch.rows, own))
                rows += np.int32(first[at] + skipped[job]), np.int32(sizes[job])
                sums = jax.device_get(call(rows, (*self._common(scenario), np.int32(length))))
                if total is None:
                    total = jax.tree.map(lambda x: np.zeros((self.drops, *x.shape[1:])), sums)
                _add_rows(total, at[:real], sums)
                self._note(int(sizes[job[:real]].sum()) * length)
        return total

    def _rows_of(self, drops: Any) -> tuple[Any, Any]:
        return jax.tree.map(lambda leaf: leaf[drops], self.batch.rows)

    def _common(self, scenario: Scenario) -> tuple[Any, ...]:
        return scenario, self.batch.config, self.batch.schedulers

    def _note(self, drop_slots: int) -> None:
        self.slots_run += drop_slots * self.cells
        self.progress(drop_slots * self.cells)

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


def _require_results(losses: Iterable[np.ndarray]) -> None:
    checks.require(
        all(np.isfinite(lost).all() for lost in losses),
        "a drop gave no result: its layout could not fill every cell, or a model gave NaN",
    )


def _dropped(
    words: Any, vary: Any, scenario: Any, config: Any, schedulers: Any
) -> tuple[Any, Any, Any, Any]:
    """A row's drop, and what it is played under."""
    scenario, config = varied(scenario, config, vary)
    return init(as_key(words), scenario, **schedulers), scenario, config, schedulers


@functools.cache
def _summer(play: Callable[..., Any], stream: int, shape: Shape) -> Callable[[Any, Any], Any]:
    """`count` or `sample` on every device. Each draws from its own `stream` of a drop's key."""

    def one_row(row: tuple[Any, ...], common: tuple[Any, ...]) -> Any:
        (words, vary, own, first, samples), (*settings, slots) = row, common
        (key,) = draws.slot_keys(as_key(words), jnp.int32(stream), 1)
        return play(key, *_dropped(words, vary, *settings), shape, (first, samples, slots), *own)

    return on_devices(one_row)


@functools.cache
def _player(shape: Shape) -> Callable[[Any, Any], Any]:
    def one_row(row: tuple[Any, ...], common: tuple[Any, ...]) -> Any:
        (words, vary, chance, move), (*settings, lengths) = row, common
        chance = tapes.moved(chance, move._replace(key=as_key(move.key)), lengths.slots)
        return chance, episode.play(*_dropped(words, vary, *settings), shape, chance, lengths)

    return on_devices(one_row)


@functools.cache
def _senders() -> Callable[[Any, Any], Any]:
    def one_row(row: tuple[Any, Any], common: tuple[Any, Any]) -> Any:
        scenario = varied(*common, row[1])[0].as_floats()
        drop, _ = start(as_key(row[0]), scenario)
        return in_each_cell(functools.partial(flows.senders, scenario=scenario), scenario)(drop)

    return on_devices(one_row)
