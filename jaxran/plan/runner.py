"""The candidates of a plan, and runs of any of them on the same numbered cells."""

import dataclasses
import operator
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.cell.metrics import Metrics
from jaxran.ops.compiler import on_cpu
from jaxran.radio import Nr, Shannon
from jaxran.rare.runner import Runner
from jaxran.run.chunks import Progress, as_key, key_words
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import (
    NUMEROLOGY_PAIRS,
    POWER_SHARES,
    SliceConfig,
    pick,
    shape_of,
    stack,
    standard_configs,
)

MAX_CONFIGS = 5_000
_MOST_ON_A_CORE = 32  # the late rounds are small, and padding costs a CPU as much as work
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
    embb: EmbbScheduler
    urllc: UrllcScheduler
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
        """[chosen, cells] metrics. `widen` multiplies each config's blocks."""
        configs = self._widened(widen)
        shape = shape_of(configs, scenario)
        per_device = batch.cells_per_device(scenario, shape)
        if on_cpu():
            per_device = min(per_device, batch.samples_for(_MOST_ON_A_CORE, scenario))
        self.slots_run += len(chosen) * len(cells) * batch.cells_per_sample(scenario) * slots
        keys, vary = self._rows(configs, chosen, cells)
        metrics = batch.simulate_rows(
            keys,
            scenario,
            pick(configs, 0),
            slots,
            vary=vary,
            embb=self.embb,
            urllc=self.urllc,
            shape=shape,
            per_device=per_device,
            progress=self.progress,
        )
        return batch.in_rows(metrics, len(chosen))

    def sampler(
        self, scenario: Scenario, chosen: Sequence[int], cells: range, widen: int = 1
    ) -> Runner:
        """What counts and samples the losses of the same [chosen x cells] drops."""
        configs = self._widened(widen)
        (keys, vary), shape = self._rows(configs, chosen, cells), shape_of(configs, scenario)
        first = pick(configs, 0).replace()
        return Runner(keys, scenario, first, self.embb, self.urllc, vary, shape, self.progress)

    def config(self, index: int) -> SliceConfig:
        """One candidate, with plain Python numbers."""
        return pick(self.configs, index).replace()

    def link(self, index: int) -> dict[str, float]:
        """That candidate's settings of the link, by name."""
        return {name: float(values[index]) for name, values in self.links.items()}

    def _widened(self, factor: int) -> SliceConfig:
        names = ("embb_blocks", "shared_blocks", "urllc_blocks")
        return self.configs.replace(**{n: factor * getattr(self.configs, n) for n in names})

    def _rows(
        self, configs: SliceConfig, chosen: Sequence[int], cells: range
    ) -> tuple[Array, dict[str, np.ndarray]]:
        words = key_words(batch.cell_keys(self.key, cells.start, len(cells)))
        index = np.repeat(chosen, len(cells))
        vary = {name: v[index] for name, v in {**configs.values(), **self.links}.items()}
        return as_key(np.tile(words, (len(chosen), 1))), vary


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
