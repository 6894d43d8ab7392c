"""Runs of any of a plan's candidates on the same numbered drops."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxran.cell import batch
from jaxran.cell.metrics import Metrics
from jaxran.plan.choices import Candidate, applied, is_static
from jaxran.rare.runner import Runner
from jaxran.run.chunks import Progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import COUNTS, pick, shape_of, stack

_CELLS_PER_CORE, _ROWS_PER_CORE = 32, 1600  # at most, since the late rounds are small


@dataclasses.dataclass
class CandidateRunner:
    """Drop i has the key `fold_in(key, i)`, as in `simulate_cells`."""

    key: Array
    candidates: list[Candidate]
    embb: EmbbScheduler | None
    urllc: UrllcScheduler | None
    progress: Progress  # told the cell-slots done
    slots_run: int = 0

    def __post_init__(self) -> None:
        self.configs = stack([each.config for each in self.candidates])

    def alike(self, scenario: Scenario, chosen: Sequence[int]) -> list[list[int]]:
        """Rising candidates, in groups that share a compilation."""
        groups = itertools.groupby(chosen, lambda index: self._static(scenario, index))
        return [list(group) for _, group in groups]

    def compiled(self, scenario: Scenario, index: int) -> Scenario:
        """The scenario with those of a candidate's choices that need a compilation."""
        return applied(scenario, self._static(scenario, index))

    def run(
        self, scenario: Scenario, chosen: Sequence[int], drops: range, slots: int, widen: int = 1
    ) -> Metrics:
        """[chosen, cells] metrics of candidates that are `alike`, after a warm-up.

        `widen` multiplies each config's blocks.
        """
        made = self._batch(scenario, chosen, drops, widen)
        self.slots_run += len(made.keys) * batch.cells_per_sample(made.scenario) * slots
        return batch.in_rows(made.simulate(slots, True, self.progress), len(chosen))

    def sampler(
        self, scenario: Scenario, chosen: Sequence[int], drops: range, widen: int = 1
    ) -> Runner:
        """What counts and estimates the losses of the same [chosen x drops]."""

        def note(slots: float) -> None:
            self.slots_run += int(slots)
            self.progress(slots)

        return Runner(self._batch(scenario, chosen, drops, widen), note)

    def _static(self, scenario: Scenario, index: int) -> dict[str, Any]:
        return {k: x for k, x in self.candidates[index].choices.items() if is_static(scenario, k)}

    def _batch(
        self, scenario: Scenario, chosen: Sequence[int], drops: range, widen: int
    ) -> batch.Batch:
        own = [self.candidates[index].choices for index in chosen]
        traced = {k: np.array([x[k] for x in own]) for k in own[0] if not is_static(scenario, k)}
        scenario = self.compiled(scenario, chosen[0])
        configs = self.configs.replace(**{n: widen * getattr(self.configs, n) for n in COUNTS})
        shape, rows = shape_of(configs, scenario), sum(scenario.rows().values())
        cells = (
            _CELLS_PER_CORE if rows * _CELLS_PER_CORE <= _ROWS_PER_CORE else _CELLS_PER_CORE // 2
        )
        return batch.Batch.of_configs(
            self.key,
            scenario,
            pick(configs, np.asarray(chosen)),
            drops,
            traced,
            embb=self.embb,
            urllc=self.urllc,
            shape=shape,
            per_device=batch.few_per_device(scenario, shape, cells),
        )
