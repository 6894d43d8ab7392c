"""The controller, the baselines and two yardsticks on the same cells.

Whatever has to be chosen (a config, a numerology, a power share) is chosen in rehearsals, on other
fading and arrivals than those scored.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxran import schedulers
from jaxran.cell import summary
from jaxran.cell.metrics import Metrics
from jaxran.ric import dbo
from jaxran.ric.agent import Controller
from jaxran.ric.env import SlicingEnv
from jaxran.ric.episodes import FIXED, Arena, Policy, Record, following
from jaxran.run.chunks import Progress, no_progress
from jaxran.run.intervals import mean_interval
from jaxran.scenario import SliceConfig, config_grid, pick
from jaxran.schedulers import baselines

BEST_SINGLE, ORACLE, CONTROLLER, HIERARCHY = "best_single", "oracle", "controller", "hierarchy"
BASELINES = ("rp", "drra", "dbo_admm")
METRICS = ("reward", "embb_throughput_mbps", "embb_ssr", "urllc_ssr", "urllc_loss", "embb_jain")
_VARIANTS = 18  # numerology pairs x power shares
_FINALISTS, _FINAL_INTERVALS = 12, 8
_TUNING_CELLS = 64


class Entry(NamedTuple):
    """One policy's episodes."""

    record: Record
    configs: SliceConfig  # what its actions stand for


@dataclasses.dataclass
class Contest:
    """Plays each policy in variations of `env`, on the cells of `keys`."""

    env: SlicingEnv
    keys: Array
    progress: Progress = no_progress  # told the intervals played
    _arenas: dict[str, tuple[Arena, Policy]] = dataclasses.field(default_factory=dict)

    def under(self, **changes: Any) -> "Contest":
        """The contest with another `scenario`, `reward`, `load` or `intervals`, in the same band.

        It reuses what is compiled, unless the number of users differs.
        """
        return dataclasses.replace(self, env=self.env.but(**changes))

    def entries(
        self, controller: Controller, with_baselines: bool, hierarchy_cells: int
    ) -> Iterator[tuple[str, Entry]]:
        """Play everything. The hierarchy is far slower, so it gets the first cells only."""
        yield CONTROLLER, self.play(following(controller))
        yield from self.yardsticks().items()
        if with_baselines:
            yield from ((name, self.baseline(name)) for name in BASELINES)
        if hierarchy_cells:
            yield HIERARCHY, self.play_over_attention(following(controller), hierarchy_cells)

    def play(self, policy: Policy, choice: int = 0) -> Entry:
        """A policy over the environment's own schedulers."""
        return self._score(self._arena(CONTROLLER)[0], policy, choice)

    def play_over_attention(self, policy: Policy, cells: int, choice: int = 0) -> Entry:
        """A policy over the shipped attention schedulers, on the first `cells` cells."""
        few = dataclasses.replace(self, keys=self.keys[:cells])
        return few._score(few._arena(HIERARCHY)[0], policy, choice)

    def yardsticks(self) -> dict[str, Entry]:
        """The best single config, and the oracle that keeps each cell's own best."""
        arena, _ = self._arena(CONTROLLER)
        rewards = self._rehearse(arena, FIXED, np.arange(self.env.num_actions)[None], 1)
        finalists = np.argsort(-rewards.mean(axis=0))[None, :3]
        rehearsed = self._rehearse(arena, FIXED, finalists, _FINAL_INTERVALS)
        single = finalists[0, rehearsed.mean(axis=0).argmax()]
        own = np.argsort(-rewards, axis=1)[:, :_FINALISTS]
        finalists = np.hstack([own, np.full((len(own), 1), single)])
        best = self._rehearse(arena, FIXED, finalists, _FINAL_INTERVALS).argmax(axis=1)
        return {
            BEST_SINGLE: self._score(arena, FIXED, single),
            ORACLE: self._score(arena, FIXED, finalists[np.arange(len(own)), best]),
        }

    def baseline(self, name: str) -> Entry:
        """One of `BASELINES`, at its best numerology pair and power share."""
        arena, policy = self._arena(name)
        few = dataclasses.replace(self, keys=self.keys[:_TUNING_CELLS])
        rewards = few._rehearse(arena, policy, np.arange(_VARIANTS)[None], 2)
        return self._score(arena, policy, rewards.mean(axis=0).argmax())

    def intervals_to_play(self, with_baselines: bool, hierarchy_cells: int) -> int:
        """What `progress` will be told in all."""
        cells, episode = len(self.keys), self.env.default_params.max_steps_in_episode
        finals = min(self.env.num_actions, 3) + min(self.env.num_actions, _FINALISTS) + 1
        main = cells * (3 * episode + self.env.num_actions + finals * _FINAL_INTERVALS)
        baseline = cells * episode + min(cells, _TUNING_CELLS) * _VARIANTS * 2
        return (
            main
            + with_baselines * len(BASELINES) * baseline
            + min(hierarchy_cells, cells) * episode
        )

    def _arena(self, name: str) -> tuple[Arena, Policy]:
        """Where `name` plays, and its policy if it is a baseline."""
        if name not in self._arenas:
            env = self.env.but(**_changes(name, self.env.default_params.scenario.blocks))
            policy = dbo.dbo_admm(env) if name == "dbo_admm" else FIXED
            self._arenas[name] = Arena(env, len(self.keys), self.progress), policy
        return self._arenas[name]

    def _score(self, arena: Arena, policy: Policy, choices: Any) -> Entry:
        params = self.env.default_params
        record = arena.play(policy, params, self.keys, choices, params.max_steps_in_episode)
        return Entry(record, arena.env.configs)

    def _rehearse(
        self, arena: Arena, policy: Policy, choices: np.ndarray, intervals: int
    ) -> np.ndarray:
        """[cells, choices] mean rewards; `choices` has one row, or one for each cell."""
        choices = np.broadcast_to(choices, (len(self.keys), choices.shape[1]))
        keys = self.keys[np.repeat(np.arange(len(choices)), choices.shape[1])]
        params = self.env.default_params
        record = arena.play(policy, params, keys, choices.ravel(), intervals, rehearsal=True)
        return record["reward"].mean(axis=1).reshape(choices.shape)


def _changes(name: str, blocks: int) -> dict[str, Any]:
    """How the environment of `name` differs from the controller's."""
    if name == HIERARCHY:
        return {"embb": schedulers.attention_embb(), "urllc": schedulers.attention_urllc()}
    shared = config_grid(blocks, splits=[(0, 1, 0)])
    changes: dict[str, dict[str, Any]] = {
        CONTROLLER: {},
        "rp": {"configs": shared, "urllc": baselines.resource_proportional},
        "drra": {"configs": shared, "embb": baselines.drra_embb, "urllc": baselines.drra_urllc},
        "dbo_admm": {"configs": dbo.orthogonal_configs(blocks)},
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

    return Metrics(*(total(record[name]) for name in Metrics._fields))


def standings(entries: dict[str, Entry], block_error: float) -> dict[str, dict[str, Any]]:
    """Each policy's means, and its paired differences from the best single config."""
    base = per_cell(entries[BEST_SINGLE].record, block_error)
    table: dict[str, dict[str, Any]] = {}
    for name, (record, configs) in entries.items():
        own = per_cell(record, block_error)
        means = {metric: mean_interval(values) for metric, values in own.items()}
        means["urllc_loss"] = summary.estimates(_over_episode(record), block_error)["urllc_loss"]
        cells = len(own["reward"])
        table[name] = {
            **means,
            "difference": {m: mean_interval(own[m] - base[m][:cells]) for m in METRICS},
            "cells": cells,
            "loss_seen": bool(record["urllc_lost"].any()),
            "violations": int(record["violations"].sum()),
            "commonest_config": pick(
                configs, np.bincount(record["action"].ravel()).argmax()
            ).values(),
        }
    return table


def gap_closed(table: dict[str, dict[str, Any]]) -> float:
    """The controller's gain in reward over the best single config, as a share of the oracle's."""
    gain, possible = (table[name]["difference"]["reward"].mean for name in (CONTROLLER, ORACLE))
    return gain / possible if possible > 0 else np.nan
