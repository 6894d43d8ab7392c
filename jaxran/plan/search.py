"""Find the best config for an SLA, and confirm it on cells that the search never saw."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.batch import cells_per_sample, samples_for
from jaxran.cell.metrics import Metrics
from jaxran.cell.timeline import MAX_SLOTS
from jaxran.plan.limits import Limit, find_limit
from jaxran.plan.measure import measure
from jaxran.plan.race import Standings, race
from jaxran.plan.runner import MAX_CONFIGS, ConfigRunner, candidates, with_links
from jaxran.plan.sla import FRESH, Score, Sla, Verdict, cell_share, check_has_pair, score
from jaxran.plan.user_search import UserPlan, UserPlanner
from jaxran.plan.user_sla import UserSla
from jaxran.rare import study
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import SliceConfig, stack

CELLS, MAX_CELLS = 256, 20_000
USUAL_SLOTS, MOST_SLOTS_UNASKED = 100, 1000
_BUDGET = 0.2  # of an exhaustive search, for everything
_AFTER_THE_RACE = 2 * FRESH + 6  # runs of each cell: two confirmations and `find_limit`
_FAILING_DROPS = 2.5  # that a `UserSla` allows among the drops of its race, by default


class Candidate(NamedTuple):
    """A config, and its score on the cells of the search that it ran."""

    config: SliceConfig
    score: Score


class CellPlan(NamedTuple):
    """The answer. Unless the verdict is "met", `config` is only the nearest to meeting the SLA."""

    verdict: Verdict
    scenario: Scenario
    config: SliceConfig
    confirmed: Score  # on fresh cells
    entries: list[Candidate]  # every candidate: the finalists in order, then the rest
    limit: Limit | None
    slots: int  # in each cell
    slots_run: int
    slots_exhaustive: int  # to run every candidate on every cell of the search
    budget_needed: float | None = None  # to judge a cell that changes slowly, if that is more


@dataclasses.dataclass
class Planner:
    """The steps of a plan, for any scenario that the runner's configs fit."""

    runner: ConfigRunner
    sla: Sla
    cells: int  # or whole networks, if cells are coupled
    slots: int | None
    exhaustive: bool
    budget: float = study.BUDGET  # of each confirmation, for cells that change slowly
    budget_needed: float | None = None  # by the last one, if that is more

    def slots_for(self, scenario: Scenario) -> int:
        """The slots asked for, or by default enough to judge the loss if that is affordable."""
        needed = self.sla.slots_needed(scenario)
        return self.slots or min(max(needed, USUAL_SLOTS), MOST_SLOTS_UNASKED)

    def race(self, scenario: Scenario, by_share: bool = False) -> Standings:
        """Race the candidates on the first `cells` cells."""
        budget = (_BUDGET * self.runner.size - _AFTER_THE_RACE) * self.cells
        return race(
            lambda chosen, cells: self.run(scenario, chosen.tolist(), cells),
            self.runner.size,
            self.cells,
            self.sla,
            scenario.block_error,
            None if self.exhaustive else budget,
            by_share=by_share,
        )

    def run(self, scenario: Scenario, chosen: Sequence[int], cells: range) -> Metrics:
        """[chosen, cells] metrics."""
        return self.runner.run(scenario, chosen, cells, self.slots_for(scenario))

    def confirm(self, scenario: Scenario, index: int) -> tuple[Verdict, Score]:
        """Judge one config on fresh cells."""
        fresh, slots = range(self.cells, (1 + FRESH) * self.cells), self.slots_for(scenario)
        metrics, can_judge, event, self.budget_needed = measure(
            self.runner, scenario, self.sla, index, fresh, slots, self.budget
        )
        result = score(self.sla, metrics, scenario.block_error)
        if not can_judge:
            hope = cell_share(self.sla.might_comply(metrics, event), metrics)
            return ("not met" if hope.high < self.sla.cell_share else "too few slots"), result
        if result.cell_share.low >= self.sla.cell_share:
            return "met", result
        return (
            "not met" if result.cell_share.high < self.sla.cell_share else "too few cells"
        ), result

    def decide(self, scenario: Scenario, standings: Standings) -> CellPlan:
        """Confirm the winner or, failing that, the config that most cells complied under."""
        for index in dict.fromkeys((standings.ranked[0], standings.safest[0])):
            verdict, confirmed = self.confirm(scenario, index)
            if verdict == "met":
                break
        return self.conclude(scenario, standings, index, verdict, confirmed)

    def conclude(
        self,
        scenario: Scenario,
        standings: Standings,
        index: int,
        verdict: Verdict,
        confirmed: Score,
    ) -> CellPlan:
        """Put a plan together, with the cause of a shortfall if the run is long enough to tell."""
        limit, slots = None, self.slots_for(scenario)
        can_judge = slots >= self.sla.slots_needed(scenario) and not self.budget_needed
        if can_judge and confirmed.cell_share.mean < self.sla.cell_share:
            nearest = standings.safest[:3]
            limit = find_limit(
                self.runner, scenario, self.sla, nearest, self.cells, slots, self.budget
            )
        scores = [score(self.sla, each, scenario.block_error) for each in standings.metrics]
        others = sorted(
            range(len(scores)), key=lambda i: (-scores[i].cells, -scores[i].cell_share.mean)
        )
        order = dict.fromkeys([*standings.ranked, *others])
        return CellPlan(
            verdict,
            scenario,
            self.runner.config(index),
            confirmed,
            [Candidate(self.runner.config(i), scores[i]) for i in order],
            limit,
            slots,
            self.runner.slots_run,
            self.runner.size * self.cells * cells_per_sample(scenario) * slots,
            self.budget_needed,
        )


def planner(
    key: Array,
    scenario: Scenario,
    sla: Sla | UserSla,
    configs: SliceConfig | Sequence[SliceConfig] | None,
    link_db: Sequence[float] | None,
    embb: EmbbScheduler | None,
    urllc: UrllcScheduler | None,
    *,
    cells: int | None,
    slots: int | None,
    budget: float,
    exhaustive: bool,
    progress: Progress = no_progress,
) -> Planner | UserPlanner:
    """Check the arguments of `plan_cell`, and return its steps."""
    check_has_pair(scenario)
    if configs is None:
        configs = candidates(scenario)
    elif not isinstance(configs, SliceConfig):
        checks.require(len(configs) > 0, "configs must hold at least one config")
        configs = stack(configs)
    configs = configs.fitted(scenario)
    shapes = {np.shape(field) for field in configs.values().values()}
    is_stack = len(shapes) == 1 and np.ndim(configs.embb_blocks) == 1
    checks.require(is_stack, "configs must be a list of configs, or a stack of them")
    checks.size("the number of configs", len(configs.embb_blocks), 1, MAX_CONFIGS)
    configs.check_fits(scenario)
    slots = None if slots is None else checks.size("slots", slots, 1, MAX_SLOTS)
    if cells is not None:
        drops = max(samples_for(checks.size("cells", cells, 2, MAX_CELLS), scenario), 2)
    elif isinstance(sla, UserSla):
        drops = math.ceil(
            _FAILING_DROPS / (1 - max(sla.urllc_user_share, sla.embb_user_share)) - 1e-6
        )
    else:
        drops = max(samples_for(CELLS, scenario), 2)
    if isinstance(sla, Sla):
        checks.require(link_db is None, "link_db is searched only for an SLA by users")
        sla.slots_needed(scenario)
        checks.in_range("budget", budget, 1, study.MAX_BUDGET)
        runner = ConfigRunner(key, configs, embb, urllc, progress)
        return Planner(runner, sla, drops, slots, exhaustive, budget)
    sla.check_in(scenario)
    most = study.MAX_USERS // FRESH // max(scenario.urllc_users, 1)
    checks.size("cells", drops * cells_per_sample(scenario), 1, most)
    study.check_budget(budget, FRESH * drops, scenario, embb, urllc)
    configs, links = with_links(scenario, configs, link_db)
    runner = ConfigRunner(key, configs, embb, urllc, progress, links)
    return UserPlanner(runner, sla, drops, slots or USUAL_SLOTS, budget, exhaustive)


def plan_cell(
    key: Array,
    scenario: Scenario = Scenario(),
    sla: Sla | UserSla = Sla(),
    *,
    configs: SliceConfig | Sequence[SliceConfig] | None = None,
    link_db: Sequence[float] | None = None,
    cells: int | None = None,
    slots: int | None = None,
    budget: float = study.BUDGET,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    exhaustive: bool = False,
    progress: Progress = no_progress,
) -> CellPlan | UserPlan:
    """Of the configs that meet `sla`, find the one with the most eMBB throughput.

    Args:
        key: A JAX random key. Cell i has the key `fold_in(key, i)`.
        scenario: The cell.
        sla: A `UserSla`, which gives a `UserPlan`, or an `Sla` by cells, which gives a `CellPlan`.
        configs: The candidates, as a list or a stack. By default the standard ones.
        link_db: For a `UserSla`, the values of URLLC's margin or threshold to try. By default
            three, or the scenario's own if it is not the link's default.
        cells: Cells to search on. Four times as many fresh ones confirm the result. By default 256,
            or for a `UserSla` enough drops to show its shares.
        slots: Slots in each cell. By default 100, or up to 1000 if an `Sla`'s loss needs them.
        budget: The most slots that a confirmation spends on counting and estimating losses.
        embb, urllc: The schedulers.
        exhaustive: Run every candidate on every cell.
        progress: Called with each number of cell-slots done.

    Example:
        plan = plan_cell(jax.random.key(0), Scenario(radius_m=250), Sla(embb_ssr=0.8))
        print(plan.verdict, plan.config)
    """
    sizes = {"cells": cells, "slots": slots, "budget": budget, "exhaustive": exhaustive}
    steps = planner(key, scenario, sla, configs, link_db, embb, urllc, progress=progress, **sizes)  # type: ignore[arg-type]
    return steps.decide(scenario, steps.race(scenario))  # type: ignore[arg-type]
