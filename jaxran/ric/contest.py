"""The controller, the baselines, the best single config and an oracle on the same cells.

Whatever has to be chosen (a config, a numerology, a power share) is chosen in rehearsals, on other
fading and arrivals than those scored. With coupled cells a key is a whole network, and intervals
are across networks.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxran import schedulers
from jaxran.cell import summary
from jaxran.cell.batch import cells_per_sample, samples_for
from jaxran.cell.metrics import Metrics
from jaxran.errors import InputError
from jaxran.ric import actions, dbo
from jaxran.ric.controller import Controller
from jaxran.ric.env import SlicingEnv
from jaxran.ric.episodes import FIXED, EpisodeRunner, Policy, Record, following
from jaxran.run.chunks import Progress, no_progress
from jaxran.run.intervals import mean_interval, share_difference_interval
from jaxran.scenario import Scenario
from jaxran.schedulers import baselines
from jaxran.slices import SliceConfig, pick, standard_configs

BEST_SINGLE, ORACLE, CONTROLLER, HIERARCHY = "best_single", "oracle", "controller", "hierarchy"
BASELINES = ("rp", "drra", "dbo_admm")
METRICS = ("reward", "embb_throughput_mbps", "embb_ssr", "urllc_ssr", "urllc_loss", "embb_jain")
_FINALISTS, _FINAL_INTERVALS, _DUEL_INTERVALS = 12, 8, 32
_TUNING_CELLS = 64


class Episodes(NamedTuple):
    """One policy's episodes."""

    record: Record
    configs: SliceConfig  # what its actions stand for


@dataclasses.dataclass
class Contest:
    """Plays the controller and its rivals on the same cells, from the host.

    A policy's result has a `record` of its `reward`, its `action` and its metrics by name, each
    [cells, intervals], and the `configs` that its actions stand for.

    Args:
        env: It gives the scenario, the configs, the schedulers and the length of an episode.
        keys: [cells] a JAX key for each cell, or for each coupled network.
        progress: Told the intervals played.

    Example:
        contest = Contest(env, jax.random.split(key, 16))
        print(contest.yardsticks()["oracle"].record["reward"].mean())
    """

    env: SlicingEnv
    keys: Array
    progress: Progress = no_progress
    _runners: dict[Any, tuple[EpisodeRunner, Policy]] = dataclasses.field(default_factory=dict)

    def under(self, **changes: Any) -> "Contest":
        """The contest with other arguments of `SlicingEnv`, as `env.but` takes them.

        It compiles again only for other sizes, models, configs or schedulers.
        """
        return dataclasses.replace(self, env=self.env.but(**changes))

    def entries(
        self, controller: Controller | None, with_baselines: bool, hierarchy_cells: int
    ) -> Iterator[tuple[str, Episodes]]:
        """Play all that applies. The hierarchy is far slower, so it gets the first cells only."""
        controller = controller and controller.for_env(self.env)
        for name in self.players(controller, with_baselines, hierarchy_cells):
            if name == BEST_SINGLE:
                yield from self.yardsticks().items()
            elif name in BASELINES:
                yield name, self.baseline(name)
            elif controller is not None and name == HIERARCHY:
                yield name, self.play_over_attention(following(controller), hierarchy_cells)
            elif controller is not None and name == CONTROLLER:
                yield name, self.play(following(controller))

    def players(
        self, controller: Controller | None, with_baselines: bool, hierarchy_cells: int
    ) -> list[str]:
        """The names that `entries` gives."""
        wanted: dict[str, Any] = {CONTROLLER: controller, BEST_SINGLE: True, ORACLE: True}
        wanted |= dict.fromkeys(BASELINES, with_baselines)
        wanted[HIERARCHY] = controller and hierarchy_cells
        return [name for name in wanted if wanted[name] and name not in self.left_out()]

    def left_out(self) -> dict[str, str]:
        """The policies that do not apply to this scenario, each with the reason."""
        scenario = self.env.default_params.scenario
        if not scenario.is_pair:
            return dict.fromkeys((*BASELINES, HIERARCHY), "made for the papers' two flows")
        if scenario.phy.fixed_numerology() is not None:
            return dict.fromkeys(("drra", "dbo_admm", HIERARCHY), "made for the papers' link")
        return {"dbo_admm": "made for a lone cell"} if scenario.network_cells else {}

    def play(self, policy: Policy, choice: Any = 0) -> Episodes:
        """Play a policy over the environment's own schedulers.

        Args:
            policy: From `jaxran.ric.episodes`: `following(controller)`, or `FIXED`.
            choice: The action that `FIXED` repeats: one, or [cells].
        """
        return self._score(self._runner(CONTROLLER)[0], policy, choice)

    def play_over_attention(self, policy: Policy, cells: int, choice: int = 0) -> Episodes:
        """A policy over the shipped attention schedulers, on the first `cells` cells."""
        few = self._first(cells)
        return few._score(few._runner(HIERARCHY)[0], policy, choice)

    def each_config(self) -> Record:
        """[cells, configs] what one rehearsed interval of each config gives in each cell."""
        configs, places = self._distinct()
        record = self._rehearsed(self._runner(CONTROLLER)[0], FIXED, configs[None], 1, round=1)
        played = {name: values[:, places] for name, values in record.items()}
        return played | {"action": np.indices(played["action"].shape, float)[1]}

    def yardsticks(self) -> dict[str, Episodes]:
        """The best single config, and the oracle that keeps each cell's own best."""
        runner, _ = self._runner(CONTROLLER)
        configs, _ = self._distinct()
        rewards = _last_if_repeated(self.each_config()["reward"][:, configs])
        finalists = configs[np.argsort(-rewards.mean(axis=0))[None, :3]]
        rehearsed = self._rehearse(runner, FIXED, finalists, _FINAL_INTERVALS, round=2)
        single = finalists[0, rehearsed.mean(axis=0).argmax()]
        own = configs[np.argsort(-rewards, axis=1)[:, :_FINALISTS]]
        rival = np.full(len(own), single)
        best = self.best_of(np.column_stack([own, rival]), _FINAL_INTERVALS, round=2)
        # A winner may only have been spared a rare burst or load, so it meets that config again.
        best = self.best_of(np.column_stack([best, rival]), _DUEL_INTERVALS, round=3)
        return {BEST_SINGLE: self.play(FIXED, single), ORACLE: self.play(FIXED, best)}

    def best_of(self, finalists: np.ndarray, intervals: int, round: int) -> np.ndarray:
        """[cells] the action with each cell's best reward in a rehearsal.

        Args:
            finalists: [cells, actions] those to try.
            intervals: The length of each try.
            round: Rehearsals of different rounds, from 1 up, meet different fading and arrivals.
        """
        rewards = self._rehearse(self._runner(CONTROLLER)[0], FIXED, finalists, intervals, round)
        return finalists[np.arange(len(finalists)), rewards.argmax(axis=1)]

    def baseline(self, name: str, tuned: bool = True) -> Episodes:
        """Play "rp", "drra" or "dbo_admm", at its best numerology pair and power share.

        If it is not `tuned`, the cells take the pairs and shares in turn.
        """
        runner, policy = self._runner(name)
        if not tuned:
            return self._score(runner, policy, np.arange(self.cells) % self._variants())
        few = self._first(_TUNING_CELLS)
        rewards = few._rehearse(runner, policy, np.arange(self._variants())[None], 2, round=1)
        return self._score(runner, policy, rewards.mean(axis=0).argmax())

    def intervals_to_play(self, players: list[str], hierarchy_cells: int) -> int:
        """What `progress` will be told in all."""
        episode, configs = self.env.default_params.max_steps_in_episode, len(self._distinct()[0])
        finals = min(configs, 3) + min(configs, _FINALISTS) + 1
        tuning = self._first(_TUNING_CELLS).cells * self._variants() * 2
        total = self.cells * (configs + finals * _FINAL_INTERVALS + 2 * _DUEL_INTERVALS)
        for name in players:
            cells = self._first(hierarchy_cells).cells if name == HIERARCHY else self.cells
            total += cells * episode + tuning * (name in BASELINES)
        return total

    @property
    def cells(self) -> int:
        """The cells that the keys give."""
        return len(self.keys) * cells_per_sample(self.env.default_params.scenario)

    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return actions.distinct(self.env.configs, self.env.default_params.scenario)

    def _first(self, cells: int) -> "Contest":
        samples = samples_for(cells, self.env.default_params.scenario)
        return dataclasses.replace(self, keys=self.keys[:samples])

    def _variants(self) -> int:
        """The numerology pairs times the power shares that a baseline chooses from."""
        return len(_all_shared(self.env.default_params.scenario).embb_blocks)

    def _runner(self, name: str) -> tuple[EpisodeRunner, Policy]:
        """What plays `name`, and its policy if it is a baseline."""
        env, scenario = self.env, self.env.default_params.scenario
        # All that a runner compiles in. It keeps the schedulers that it uses, and so their ids.
        schedulers = id(env.embb), id(env.urllc)
        fixed = name, env.configs, env.slots, schedulers, jax.tree.structure(scenario)
        if name in self.left_out():
            raise InputError(f"{name} cannot play here: it is {self.left_out()[name]}")
        if fixed not in self._runners:
            env = env.but(**_changes(name, scenario))
            policy = dbo.dbo_admm(env) if name == "dbo_admm" else FIXED
            self._runners[fixed] = EpisodeRunner(env, len(self.keys)), policy
        return self._runners[fixed]

    def _score(self, runner: EpisodeRunner, policy: Policy, choices: Any) -> Episodes:
        params = self.env.default_params
        record = runner.play(
            policy, params, self.keys, choices, params.max_steps_in_episode, progress=self.progress
        )
        return Episodes(record, runner.env.configs)

    def _rehearse(
        self, runner: EpisodeRunner, policy: Policy, choices: np.ndarray, intervals: int, round: int
    ) -> np.ndarray:
        return self._rehearsed(runner, policy, choices, intervals, round)["reward"]

    def _rehearsed(
        self, runner: EpisodeRunner, policy: Policy, choices: np.ndarray, intervals: int, round: int
    ) -> Record:
        """[cells, choices] means over the intervals; `choices` has one row, or one a cell."""
        count, params = choices.shape[1], self.env.default_params
        by_key = np.broadcast_to(choices, (self.cells, count)).reshape(len(self.keys), -1, count)
        # A batch waits for its slowest cell, so cells with the same choice run side by side.
        keys, flat = self.keys[np.tile(np.arange(len(by_key)), count)], np.moveaxis(by_key, 2, 0)
        record = runner.play(
            policy, params, keys, flat.ravel(), intervals, rehearsal=round, progress=self.progress
        )
        return {name: values.mean(axis=1).reshape(count, -1).T for name, values in record.items()}


def _last_if_repeated(rewards: np.ndarray) -> np.ndarray:
    """[cells, configs] with -inf for a config that gave in every cell what an earlier one gave.

    Such twins would fill a shortlist. Splits that differ only in what no user needs are some.
    """
    firsts = np.unique(rewards, axis=1, return_index=True)[1]
    return np.where(np.isin(np.arange(rewards.shape[1]), firsts), rewards, -np.inf)


def _all_shared(scenario: Scenario) -> SliceConfig:
    return standard_configs(scenario, splits=[(0, 1, 0)])


def _changes(name: str, scenario: Scenario) -> dict[str, Any]:
    """How the environment of `name` differs from the controller's."""
    if name == HIERARCHY:
        return {"embb": schedulers.attention_embb(), "urllc": schedulers.attention_urllc()}
    shared = _all_shared(scenario)
    changes: dict[str, dict[str, Any]] = {
        CONTROLLER: {},
        "rp": {"configs": shared, "urllc": baselines.resource_proportional},
        "drra": {"configs": shared, "embb": baselines.drra_embb, "urllc": baselines.drra_urllc},
        "dbo_admm": {"configs": dbo.orthogonal_configs(scenario)},
    }
    return changes[name]


def per_cell(record: Record, block_error: float) -> dict[str, np.ndarray]:
    """[cells] each metric over the episode."""
    values = summary.per_cell(_over_episode(record), block_error)
    values["reward"] = record["reward"].mean(axis=1, dtype=float)
    return {name: values[name] for name in METRICS}


def _by_sample(record: Record, block_error: float) -> dict[str, np.ndarray]:
    """`per_cell`, averaged over the cells of each coupled network."""
    totals, cells = _over_episode(record), per_cell(record, block_error)
    return {name: summary.by_network(values, totals).mean(-1) for name, values in cells.items()}


def _over_episode(record: Record) -> Metrics:
    """[cells] counts are summed over the intervals, and the rest averaged."""

    def total(values: np.ndarray) -> Any:
        counts = np.issubdtype(values.dtype, np.integer)
        return values.sum(axis=1, dtype=np.int64) if counts else values.mean(axis=1, dtype=float)

    return Metrics(**{name: total(record[name]) for name in Metrics._fields if name in record})


def standings(entries: dict[str, Episodes], block_error: float) -> dict[str, dict[str, Any]]:
    """Each policy's means, and its paired differences from the best single config."""
    base = _by_sample(entries[BEST_SINGLE].record, block_error)
    table: dict[str, dict[str, Any]] = {}
    for name, (record, configs) in entries.items():
        own, totals = _by_sample(record, block_error), _over_episode(record)
        means = {metric: mean_interval(values) for metric, values in own.items()}
        means["urllc_loss"] = summary.estimates(totals, block_error)["urllc_loss"]
        apart = {metric: values - base[metric][: len(values)] for metric, values in own.items()}
        difference = {metric: mean_interval(values) for metric, values in apart.items()}
        if name != BEST_SINGLE and record["urllc_arrived"].any():
            difference["urllc_loss"] = share_difference_interval(apart["urllc_loss"])
        commonest = np.bincount(record["action"].ravel()).argmax()
        table[name] = {
            **means,
            "difference": difference,
            "cells": len(record["reward"]),
            "loss_seen": bool(record["urllc_lost"].any()),
            "violations": int(record["violations"].sum()),
            "commonest_config": actions.columns(pick(configs, commonest)),
        }
    return table


def gap_closed(table: dict[str, dict[str, Any]]) -> float:
    """The controller's gain in reward over the best single config, as a share of the oracle's.

    It is NaN unless the whole interval of the oracle's gain is above 0, and a controller played.
    """
    if CONTROLLER not in table:
        return np.nan
    gain, possible = (table[name]["difference"]["reward"] for name in (CONTROLLER, ORACLE))
    return gain.mean / possible.mean if possible.low > 0 else np.nan
