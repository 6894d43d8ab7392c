"""The candidates of a plan, and runs of any of them on the same numbered cells."""

import dataclasses
import operator
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.cell.metrics import Metrics
from jaxran.radio import Nr, Shannon
from jaxran.rare.runner import Runner
from jaxran.run.chunks import Progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import (
    COUNTS,
    NUMEROLOGY_PAIRS,
    POWER_SHARES,
    SliceConfig,
    pick,
    shape_of,
    stack,
    standard_configs,
)

MAX_CONFIGS = 5_000
_CELLS_PER_CORE = 32  # the late rounds are small
# What trades URLLC's reliability for PRBs or power under each link, and the values to try
_LINK_SETTINGS = {
    Nr: ("phy.urllc_margin_db", (0.0, 2.0, 5.0)),
    Shannon: ("snr_threshold_db", (0.0, 5.0, 10.0)),
}


@dataclasses.dataclass
class ConfigRunner:
    """Cell i has the key `fold_in(key, i)`, as in `simulate_cells`. One compilation serves all."""

    key: Array
    configs: SliceConfig  # stacked
    embb: EmbbScheduler | None
    urllc: UrllcScheduler | None
    progress: Progress  # told the cell-slots done
    links: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # a value a config
    slots_run: int = 0

    @property
    def size(self) -> int:
        """The number of candidates."""
        return len(self.configs.embb_blocks)

    def run(
        self, scenario: Scenario, chosen: Sequence[int], cells: range, slots: int, widen: int = 1
    ) -> Metrics:
        """[chosen, cells] metrics, after a warm-up. `widen` multiplies each config's blocks."""
        self.slots_run += len(chosen) * len(cells) * batch.cells_per_sample(scenario) * slots
        drops = self._batch(scenario, chosen, cells, widen)
        return batch.in_rows(drops.simulate(slots, True, self.progress), len(chosen))

    def sampler(
        self, scenario: Scenario, chosen: Sequence[int], cells: range, widen: int = 1
    ) -> Runner:
        """What counts and samples the losses of the same [chosen x cells] drops."""
        return Runner(self._batch(scenario, chosen, cells, widen), self.progress)

    def config(self, index: int) -> SliceConfig:
        """One candidate, with plain Python numbers."""
        return pick(self.configs, index).replace()

    def link(self, index: int) -> dict[str, float]:
        """That candidate's settings of the link, by name."""
        return {name: float(values[index]) for name, values in self.links.items()}

    def _batch(
        self, scenario: Scenario, chosen: Sequence[int], cells: range, widen: int
    ) -> batch.Batch:
        configs = self.configs.replace(**{n: widen * getattr(self.configs, n) for n in COUNTS})
        index, shape = np.asarray(chosen), shape_of(configs, scenario)
        return batch.Batch.of_configs(
            self.key,
            scenario,
            pick(configs, index),
            cells,
            {name: values[index] for name, values in self.links.items()},
            embb=self.embb,
            urllc=self.urllc,
            shape=shape,
            per_device=batch.few_per_device(scenario, shape, _CELLS_PER_CORE),
        )


def candidates(
    scenario: Scenario,
    power_shares: Iterable[float] = POWER_SHARES,
    *others: SliceConfig,
    embb_numerology: int | None = None,
    urllc_numerology: int | None = None,
) -> SliceConfig:
    """The standard configs for the band and any `others`, each once. A numerology given is kept.

    If one slice has no users, giving the other all the power is tried too.
    """
    shares = [
        *power_shares,
        *[1.0] * (not scenario.urllc_users),
        *[0.0] * (not scenario.embb_users),
    ]
    checks.size("the number of power_shares", len(shares), 1, MAX_CONFIGS // 72 - 1)
    pairs = [
        (embb, urllc)
        for embb, urllc in NUMEROLOGY_PAIRS
        if embb_numerology in (None, embb) and urllc_numerology in (None, urllc)
    ]
    grid = standard_configs(scenario, numerology_pairs=pairs, power_shares=shares)
    standard = (pick(grid, index) for index in range(len(grid.embb_blocks)))
    return stack(list(dict.fromkeys([*standard, *(other.fitted(scenario) for other in others)])))


def link_setting(scenario: Scenario) -> str | None:
    """The name of the link's margin or threshold. A link of the user's own has none."""
    name, _ = _LINK_SETTINGS.get(type(scenario.phy), (None, ()))
    return name if scenario.urllc_users else None


def with_links(
    scenario: Scenario, configs: SliceConfig, link_db: Sequence[float] | None
) -> tuple[SliceConfig, dict[str, np.ndarray]]:
    """Each config with each value of the link's setting.

    By default they are the usual ones, or the scenario's alone if that is not the link's default.
    """
    if (name := link_setting(scenario)) is None:
        checks.require(link_db is None, "link_db needs URLLC users and a built-in link")
        return configs, {}
    if link_db is None:
        own, (_, usual) = operator.attrgetter(name)(scenario), _LINK_SETTINGS[type(scenario.phy)]
        link_db = usual if own == scenario.field(name).default else (own,)
    values, count = np.unique(np.asarray(link_db, float)), len(configs.embb_blocks)
    checks.size("the number of configs times that of link_db", count * len(values), 1, MAX_CONFIGS)
    scenario.replace(**{name: values})
    return pick(configs, np.repeat(np.arange(count), len(values))), {name: np.tile(values, count)}
