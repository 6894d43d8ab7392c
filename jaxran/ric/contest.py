"""The controller, the baselines, the best single config and an oracle on the same cells.

Whatever has to be chosen (a config, a numerology, a power share) is chosen in rehearsals, on other
fading and arrivals than those scored.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxran import schedulers
from jaxran.cell import summary
from jaxran.cell.metrics import Metrics
from jaxran.ric import dbo
from jaxran.ric.agent import Controller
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
_FINALISTS, _FINAL_INTERVALS = 12, 8
_TUNING_CELLS = 64


class Episodes(NamedTuple):
    """One policy's episodes."""

    record: Record
    configs: SliceConfig  # what its actions stand for


@dataclasses.dataclass
class Contest:
    """Plays each policy in variations of `env`, on the cells of `keys`."""

    env: SlicingEnv
    keys: Array
    progress: Progress = no_progress  # told the intervals played
    _runners: dict[Any, tuple[EpisodeRunner, Policy]] = dataclasses.field(default_factory=dict)

    def under(self, **changes: Any) -> "Contest":
        """The contest with other arguments of `SlicingEnv`, as `env.but` takes them.

        It compiles again only for other sizes, models, configs or schedulers.
        """
        return dataclasses.replace(self, env=self.env.but(**changes))

    def entries(
        self, controller: Controller, with_baselines: bool, hierarchy_cells: int
    ) -> Iterator[tuple[str, Episodes]]:
        """Play everything. The hierarchy is far slower, so it gets the first cells only."""
        yield CONTROLLER, self.play(following(controller))
        yield from self.yardsticks().items()
        if with_baselines:
            yield from ((name, self.baseline(name)) for name in BASELINES)
        if hierarchy_cells:
            yield HIERARCHY, self.play_over_attention(following(controller), hierarchy_cells)

    def play(self, policy: Policy, choice: int = 0) -> Episodes:
        """A policy over the environment's own schedulers."""
        return self._score(self._runner(CONTROLLER)[0], policy, choice)

    def play_over_attention(self, policy: Policy, cells: int, choice: int = 0) -> Episodes:
        """A policy over the shipped attention schedulers, on the first `cells` cells."""
        few = dataclasses.replace(self, keys=self.keys[:cells])
        return few._score(few._runner(HIERARCHY)[0], policy, choice)

    def yardsticks(self) -> dict[str, Episodes]:
        """The best single config, and the oracle that keeps each cell's own best."""
        runner, _ = self._runner(CONTROLLER)
        rewards = self._rehearse(runner, FIXED, np.arange(self.env.num_actions)[None], 1, round=1)
        finalists = np.argsort(-rewards.mean(axis=0))[None, :3]
        rehearsed = self._rehearse(runner, FIXED, finalists, _FINAL_INTERVALS, round=2)
        single = finalists[0, rehearsed.mean(axis=0).argmax()]
        own = np.argsort(-rewards, axis=1)[:, :_FINALISTS]
        finalists = np.hstack([own, np.full((len(own), 1), single)])
        best = self._rehearse(runner, FIXED, finalists, _FINAL_INTERVALS, round=2).argmax(axis=1)
        return {
            BEST_SINGLE: self._score(runner, FIXED, single),
            ORACLE: self._score(runner, FIXED, finalists[np.arange(len(own)), best]),
        }

    def baseline(self, name: str) -> Episodes:
        """One of `BASELINES`, at its best numerology pair and power share."""
        runner, policy = self._runner(name)
        few = dataclasses.replace(self, keys=self.keys[:_TUNING_CELLS])
        rewards = few._rehearse(runner, policy, np.arange(self._variants())[None], 2, round=1)
        return self._score(runner, policy, rewards.mean(axis=0).argmax())

    def intervals_to_play(self, with_baselines: bool, hierarchy_cells: int) -> int:
        """What `progress` will be told in all."""
        cells, episode = len(self.keys), self.env.default_params.max_steps_in_episode
        finals = min(self.env.num_actions, 3) + min(self.env.num_actions, _FINALISTS) + 1
        main = cells * (3 * episode + self.env.num_actions + finals * _FINAL_INTERVALS)
        baseline = cells * episode + min(cells, _TUNING_CELLS) * self._variants() * 2
        return (
            main
            + with_baselines * len(BASELINES) * baseline
            + min(hierarchy_cells, cells) * episode
        )

    def _variants(self) -> int:
        """The numerology pairs times the power shares that a baseline chooses from."""
        return len(_all_shared(self.env.default_params.scenario).embb_blocks)

    def _runner(self, name: str) -> tuple[EpisodeRunner, Policy]:
        """What plays `name`, and its policy if it is a baseline."""
        env, scenario = self.env, self.env.default_params.scenario
        # All that a runner compiles in. It keeps the schedulers that it uses, and so their ids.
        configs = tuple(tuple(np.ravel(field).tolist()) for field in env.configs.values().values())
        fixed = (
            name,
            configs,
            env.slots,
            id(env.embb),
            id(env.urllc),
            jax.tree.structure(scenario),
        )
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
        """[cells, choices] mean rewards; `choices` has one row, or one for each cell."""
        choices = np.broadcast_to(choices, (len(self.keys), choices.shape[1]))
        keys = self.keys[np.repeat(np.arange(len(choices)), choices.shape[1])]
        params, flat = self.env.default_params, choices.ravel()
        record = runner.play(
            policy, params, keys, flat, intervals, rehearsal=round, progress=self.progress
        )
        return record["reward"].mean(axis=1).reshape(choices.shape)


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


def _over_episode(record: Record) -> Metrics:
    """[cells] counts are summed over the intervals, and the rest averaged."""

    def total(values: np.ndarray) -> Any:
        counts = np.issubdtype(values.dtype, np.integer)
        return values.sum(axis=1, dtype=np.int64) if counts else values.mean(axis=1, dtype=float)

    return Metrics(**{name: total(record[name]) for name in Metrics._fields if name in record})


def standings(entries: dict[str, Episodes], block_error: float) -> dict[str, dict[str, Any]]:
    """Each policy's means, and its paired differences from the best single config."""
    base = per_cell(entries[BEST_SINGLE].record, block_error)
    table: dict[str, dict[str, Any]] = {}
    for name, (record, configs) in entries.items():
        own = per_cell(record, block_error)
        means = {metric: mean_interval(values) for metric, values in own.items()}
        means["urllc_loss"] = summary.estimates(_over_episode(record), block_error)["urllc_loss"]
        cells = len(own["reward"])
        apart = {metric: own[metric] - base[metric][:cells] for metric in METRICS}
        difference = {metric: mean_interval(values) for metric, values in apart.items()}
        if name != BEST_SINGLE and record["urllc_arrived"].any():
            difference["urllc_loss"] = share_difference_interval(apart["urllc_loss"])
        commonest = np.bincount(record["action"].ravel()).argmax()
        table[name] = {
            **means,
            "difference": difference,
            "cells": cells,
            "loss_seen": bool(record["urllc_lost"].any()),
            "violations": int(record["violations"].sum()),
            "commonest_config": pick(configs, commonest).values(),
        }
    return table


def gap_closed(table: dict[str, dict[str, Any]]) -> float:
    """The controller's gain in reward over the best single config, as a share of the oracle's.

    It is NaN unless the whole interval of the oracle's gain is above 0.
    """
    gain, possible = (table[name]["difference"]["reward"] for name in (CONTROLLER, ORACLE))
    return gain.mean / possible.mean if possible.low > 0 else np.nan
