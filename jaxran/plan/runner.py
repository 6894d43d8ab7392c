"""Runs any of the candidate configs on the same numbered cells, with one compilation."""

import dataclasses
from collections.abc import Iterable, Sequence

import jax
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.cell.metrics import Metrics
from jaxran.radio.grid import shape_of
from jaxran.run.chunks import Progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import POWER_SHARES, SliceConfig, pick, stack, standard_configs

MAX_CONFIGS = 5_000
_MOST_ON_A_CORE = 32  # the late rounds are small, and padding costs a CPU as much as work


@dataclasses.dataclass
class ConfigRunner:
    """Cell i has the key `fold_in(key, i)`, as in `simulate_cells`."""

    key: Array
    configs: SliceConfig  # stacked
    embb: EmbbScheduler
    urllc: UrllcScheduler
    progress: Progress  # told the cell-slots done
    slots_run: int = 0

    @property
    def size(self) -> int:
        """The number of candidates."""
        return len(self.configs.embb_blocks)

    def run(
        self, scenario: Scenario, chosen: Sequence[int], cells: range, slots: int, widen: int = 1
    ) -> Metrics:
        """[chosen, cells] metrics. `widen` multiplies each config's blocks."""
        names = ("embb_blocks", "shared_blocks", "urllc_blocks")
        configs = self.configs.replace(**{n: widen * getattr(self.configs, n) for n in names})
        shape = shape_of(configs, scenario)
        per_device = batch.cells_per_device(scenario, shape)
        if jax.default_backend() == "cpu":
            per_device = min(per_device, batch.samples_for(_MOST_ON_A_CORE, scenario))
        self.slots_run += len(chosen) * len(cells) * batch.cells_a_sample(scenario) * slots
        return batch.simulate_configs(
            self.key,
            scenario,
            pick(configs, np.asarray(chosen)),
            cells,
            slots,
            embb=self.embb,
            urllc=self.urllc,
            shape=shape,
            per_device=per_device,
            progress=self.progress,
        )

    def config(self, index: int) -> SliceConfig:
        """One candidate, with plain Python numbers."""
        return pick(self.configs, index).replace()


def candidates(
    scenario: Scenario, power_shares: Iterable[float] = POWER_SHARES, *others: SliceConfig
) -> SliceConfig:
    """The standard configs for the band and any `others`, each once.

    If one slice has no users, giving the other all the power is tried too.
    """
    shares = [
        *power_shares,
        *[1.0] * (not scenario.urllc_users),
        *[0.0] * (not scenario.embb_users),
    ]
    checks.size("the number of power_shares", len(shares), 1, MAX_CONFIGS // 72 - 1)
    grid = standard_configs(scenario, power_shares=shares)
    standard = (pick(grid, index) for index in range(len(grid.embb_blocks)))
    return stack(list(dict.fromkeys([*standard, *(other.fitted(scenario) for other in others)])))
