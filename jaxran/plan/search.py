"""Find the best candidate for an SLA, and confirm it on drops that the search never saw."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.batch import cells_per_sample, samples_for
from jaxran.cell.timeline import MAX_SLOTS
from jaxran.plan import choices as options
from jaxran.plan.by_cells import ByCells
from jaxran.plan.by_users import ByUsers
from jaxran.plan.choices import STATIONS, Choices, applied
from jaxran.plan.judge import Confirmation, Judge
from jaxran.plan.limits import Limit
from jaxran.plan.race import Standings, race
from jaxran.plan.remedies import Remedy
from jaxran.plan.runner import CandidateRunner
from jaxran.plan.sla import FRESH, Sla, Verdict, check_has_pair
from jaxran.plan.targets import UserSla
from jaxran.rare import flows, study
from jaxran.rare.results import Losses
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import SliceConfig, pick, stack

CELLS, MAX_CELLS = 256, 20_000
_BUDGET = 0.2  # of an exhaustive search
_AFTER_THE_RACE = 2 * FRESH + 6  # runs of each drop that an SLA by cells pays for out of that
_FAILING_DROPS = 2.5  # that a `UserSla` allows among the drops of its race, by default
_PROMISE = {"met": 2, "too few slots": 1, "too few cells": 1, "not met": 0}


class Entry(NamedTuple):
    """A candidate, and its score on the drops of the search that it ran."""

    config: SliceConfig
    choices: dict[str, Any]
    score: Any


class Plan(NamedTuple):
    """The answer. Unless the verdict is "met", it is only the nearest to meeting the SLA."""

    verdict: Verdict
    scenario: Scenario  # with the choices made
    config: SliceConfig
    choices: dict[str, Any]  # "stations", and settings by their dotted names
    confirmed: Any  # on fresh cells: a `Score`, or by users a `UserScore`
    losses: Losses | None  # by users, those of the fresh cells
    entries: list[Entry]  # those that were raced: the last finalists in order, then the rest
    passed_over: list[tuple[Entry, Confirmation]]  # the others that were tried on fresh cells
    slots: int  # in each cell's plain run
    slots_run: int
    slots_exhaustive: int  # to run every candidate on every drop of the search
    budget_needed: float | None  # to judge a cell that changes slowly, if that is more
    limit: Limit | None = None  # by cells, if the share falls short
    remedy: Remedy | None = None  # by users, likewise

    @property
    def link(self) -> dict[str, float]:
        """The margin or the threshold among the choices, by name."""
        return {k: x for k, x in self.choices.items() if k == options.link_setting(self.scenario)}


@dataclasses.dataclass
class Planner:
    """The steps of a plan, for the scenario or any other that its candidates fit."""

    scenario: Scenario
    judge: Judge
    exhaustive: bool
    notes: list[str]  # of the choices that the scenario cannot run

    def __post_init__(self) -> None:
        self.runner, self.raced = self.judge.runner, dict[int, Any]()

    def by_stations(self) -> list[list[int]]:
        """The candidates with each number of stations, from the fewest."""
        counts = [each.choices.get(STATIONS) for each in self.runner.candidates]
        return [list(x) for _, x in itertools.groupby(range(len(counts)), counts.__getitem__)]

    def rough_slots(self) -> float:
        """About the slots that a plan takes, for a bar of progress."""
        judge, count = self.judge, len(self.runner.candidates)
        cells = judge.drops * cells_per_sample(self.scenario)
        raced = (count * (1 if self.exhaustive else _BUDGET) + FRESH) * judge.slots_for(
            self.scenario
        )
        return cells * raced + isinstance(judge, ByUsers) * judge.budget / 4

    def race(self, scenario: Scenario, chosen: Sequence[int], by_share: bool = False) -> Standings:
        """Race some candidates on the drops of the search."""
        judge, seen = self.judge, dict[int, list[Any]]()

        def measure(alive: np.ndarray, drops: range) -> np.ndarray:
            for group in self.runner.alike(scenario, alive.tolist()):
                values, metrics = judge.measure(scenario, group, drops)
                for row, index in enumerate(group):
                    own = values[:, row].T, pick(metrics._replace(flows=None), row)
                    seen.setdefault(index, []).append(own)
            return np.transpose([seen[index][-1][0] for index in alive], (2, 0, 1))

        spared = _AFTER_THE_RACE * isinstance(judge, ByCells)
        budget = None if self.exhaustive else (_BUDGET * len(chosen) - spared) * judge.drops
        needed = judge.needed(self.runner.compiled(scenario, chosen[0]))
        standings = race(measure, np.array(chosen), judge.drops, needed, budget, by_share=by_share)
        for index, rounds in seen.items():
            values, metrics = jax.tree.map(lambda *each: np.concatenate(each), *rounds)
            self.raced[index] = judge.score(scenario, values.T, metrics)
        return standings

    def plan(self) -> Plan:
        """Race the fewest stations first, and stop at the first winner that fresh drops confirm.

        If they do not, the finalist with the most room gets a try before more stations do.
        """
        scenario, groups = self.scenario, self.by_stations()
        tried, ranks = dict[int, Confirmation](), dict[int, Standings]()
        for group in groups:
            standings = self.race(scenario, group)
            if not (standings.is_promising or group is groups[-1]):
                continue
            for index in dict.fromkeys((standings.ranked[0], standings.safest[0])):
                tried[index], ranks[index] = self.judge.confirm(scenario, index), standings
                if tried[index].verdict == "met" or self.judge.is_final(tried[index]):
                    return self.conclude(scenario, standings, index, tried)
        # Of those that are undecided the first stays, and of those that miss the last.
        best = max(_PROMISE[found.verdict] for found in tried.values())
        index = [k for k, found in tried.items() if _PROMISE[found.verdict] == best][
            0 if best else -1
        ]
        return self.conclude(scenario, ranks[index], index, tried)

    def conclude(
        self, scenario: Scenario, standings: Standings, index: int, tried: dict[int, Confirmation]
    ) -> Plan:
        """Put a plan together, with the cause of any shortfall."""
        runner, judge, found = self.runner, self.judge, tried[index]
        others = sorted(self.raced, key=lambda each: -self.raced[each].cells)
        entries = {
            k: Entry(*runner.candidates[k], self.raced[k]) for k in [*standings.ranked, *others]
        }
        why = judge.explain(scenario, list(dict.fromkeys([index, *standings.safest]))[:3], found)
        cells = sum(
            len(group) * cells_per_sample(runner.compiled(scenario, group[0]))
            for group in self.by_stations()
        )
        return Plan(
            found.verdict,
            applied(scenario, entries[index].choices),
            *runner.candidates[index],
            confirmed=found.score,
            losses=found.losses,
            entries=list(entries.values()),
            passed_over=[(entries[k], each) for k, each in tried.items() if k != index],
            slots=judge.slots_for(scenario),
            slots_run=runner.slots_run,
            slots_exhaustive=cells * judge.drops * judge.slots_for(scenario),
            budget_needed=found.budget_needed,
            **why,
        )


def planner(
    key: Array,
    scenario: Scenario = Scenario(),
    sla: Sla | UserSla | None = None,
    *,
    configs: SliceConfig | Sequence[SliceConfig] | None = None,
    choices: Choices = Choices(),
    link_db: Sequence[float] | None = None,
    cells: int | None = None,
    slots: int | None = None,
    budget: float = study.BUDGET,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    exhaustive: bool = False,
    progress: Progress = no_progress,
) -> Planner:
    """Check the arguments of `plan_cell`, and return its steps."""
    sla = sla or (Sla() if scenario.flows is None else UserSla())
    choices = choices if link_db is None else dataclasses.replace(choices, link_db=link_db)
    scenario, by_users = options.capped(scenario, choices.max_power_w), isinstance(sla, UserSla)
    if isinstance(sla, UserSla):
        hardest = max(target.user_share for target in sla.targets(scenario).values())
        drops = math.ceil(_FAILING_DROPS / (1 - hardest) - 1e-6)
    else:
        check_has_pair(scenario)
        sla.slots_needed(scenario)
        drops = max(samples_for(CELLS, scenario), 2)
    if cells is not None:
        drops = max(samples_for(checks.size("cells", cells, 2, MAX_CELLS), scenario), 2)
    slots = None if slots is None else checks.size("slots", slots, 1, MAX_SLOTS)
    checks.in_range("budget", budget, 1, study.MAX_BUDGET)
    candidates, notes = options.candidates(scenario, _stacked(configs, scenario), choices, by_users)
    runner = CandidateRunner(key, candidates, embb, urllc, progress)
    if not by_users:
        return Planner(scenario, ByCells(runner, sla, drops, slots, budget), exhaustive, notes)
    if flows.with_packets(largest := runner.compiled(scenario, -1)):
        study.most_drops(FRESH * drops * cells_per_sample(largest), largest)
        study.check_budget(budget, FRESH * drops, largest, embb, urllc)
    judge = ByUsers(runner, sla, drops, slots, budget, choices.max_power_w)
    return Planner(scenario, judge, exhaustive, notes)


def plan_cell(
    key: Array, scenario: Scenario = Scenario(), sla: Sla | UserSla | None = None, **how: Any
) -> Plan:
    """Of the candidates that meet `sla`, find one with the fewest stations and the most throughput.

    Args:
        key: A JAX random key. Drop i has the key `fold_in(key, i)`.
        scenario: The cell or the site.
        sla: A `UserSla`, or an `Sla` by cells. By default the flows' own targets, or `Sla()` for a
            scenario without `flows`.
        **how: Any of these:
            configs: The splits of the band, as a list or a stack. By default the standard ones.
            choices: The `Choices` of stations, patterns and the rest.
            link_db: In place of that of `choices`.
            cells: Cells to search on. Four times as many fresh ones confirm the result. By default
                256, or for a `UserSla` enough drops to show its shares.
            slots: Of each plain run. By default 100, or more if the traffic needs them.
            budget: The most slots that a confirmation spends on counting and estimating losses.
            embb, urllc: The schedulers.
            exhaustive: Run every candidate on every drop.
            progress: Called with each number of cell-slots done.

    Returns:
        The `verdict`, the `scenario` with the `choices` made, its `config`, and the `confirmed`
        score on fresh cells. By users, it also has the `link`, each fresh user's `losses`, and any
        `remedy`.

    Example:
        plan = plan_cell(jax.random.key(0), Scenario(radius_m=250), Sla(embb_ssr=0.8))
        print(plan.verdict, plan.config)
    """
    return planner(key, scenario, sla, **how).plan()


def _stacked(
    configs: SliceConfig | Sequence[SliceConfig] | None, scenario: Scenario
) -> SliceConfig:
    if configs is None:
        configs = options.usual_configs(scenario)
    elif not isinstance(configs, SliceConfig):
        checks.require(len(configs) > 0, "configs must hold at least one config")
        configs = stack(configs)
    configs = configs.fitted(scenario)
    shapes = {np.shape(field) for field in configs.values().values()}
    is_stack = len(shapes) == 1 and np.ndim(configs.embb_blocks) == 1
    checks.require(is_stack, "configs must be a list of configs, or a stack of them")
    configs.check_fits(scenario)
    return configs
