"""A table of what each config gives in each cell of a distribution, simulated once.

Where an action has no lasting effect, the table can stand in for the simulator in training.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran import checks
from jaxran.cell.batch import cells_per_device
from jaxran.radio.grid import BLOCK_MHZ
from jaxran.ric import observation as observed
from jaxran.ric.coverage import Coverage
from jaxran.ric.distribution import MAX_KINDS, Distribution, as_active
from jaxran.ric.env import EnvParams, EnvState, LoadChanges, SlicingEnv
from jaxran.ric.one_of import OneOf
from jaxran.run import store
from jaxran.run.chunks import Progress, as_key, key_words, map_rows, no_progress, on_devices
from jaxran.run.identity import identify
from jaxran.scenario import Scenario
from jaxran.schedulers import guarantee
from jaxran.settings import as_pytree
from jaxran.slices import pick

MAX_ENTRIES = 2**24  # cells x configs; 2 GB
_CELLS_PER_FILE, _MOST_AT_ONCE = 32, 4096
_NEAR = 0.01  # configs whose rewards differ by less are about as good


class Outcomes(NamedTuple):
    """Two intervals of each shortlisted action in each cell."""

    actions: np.ndarray  # [cells, configs] the shortlist, as the environment's actions
    first: np.ndarray  # [cells, observations] the observation at a reset
    seen: np.ndarray  # [cells, configs, 2, OUTCOMES] the entries that an interval decides
    changed: np.ndarray  # [cells] the row with the same users under another load, or the same row
    coverage: Coverage

    def rewards(self, env: SlicingEnv) -> np.ndarray:
        """[cells, configs, 2] under the environment's reward."""
        return _rewards(self.seen, env)


def record_outcomes(
    key: Array,
    env: SlicingEnv,
    distribution: Distribution,
    cells: int,
    *,
    corners: int = 0,
    screening: Sequence[tuple[int, int]] = (),
    folder: Path | str | None = None,
    progress: Progress = no_progress,
) -> Outcomes:
    """Simulate the environment's configs in many cells, for `replay_trainer`, from the host.

    If the environment's load changes, every fourth cell is the one before it under another load.

    Args:
        key: It fixes the scenarios, the users, the fading and the packets.
        env: Its scenario is what the distribution changes. It gives the configs, the schedulers,
            the slots in an interval and the reward.
        distribution: The scenarios.
        cells: How many of each of the distribution's kinds, rounded up to a multiple of four.
        corners: Further cells of each kind, near the ends of the ranges. Even draws seldom put
            several settings there at once. Screening gets them in the same proportion.
        screening: Earlier rounds of one interval, each as its cells of each kind and the configs
            that it keeps. Kinds that differ only in their traffic keep the same configs.
        folder: If given, each part of the table is kept there, and read instead of simulated again.
        progress: Told what share of the work is done.

    Returns:
        The table. Its `actions` are the configs that were kept, [cells, configs], and its
        `rewards(env)` are those of two intervals of each, [cells, configs, 2].

    Example:
        outcomes = record_outcomes(key, env, distribution, 512, screening=[(8, 60), (32, 20)])
    """
    checks.require(
        not (env.own_reward or env.observation or env.action)
        and env.distribution == Distribution(),
        "a table holds the usual observations, actions and Reward, of the distribution given here",
    )
    base = env.default_params.scenario
    padded = [name for name in _paddable(env) if name in distribution.ranges]
    traffic = tuple(map(as_pytree, distribution.choices.get("traffic", ())))
    models = len(traffic) if "traffic" in distribution.choices else 1
    checks.size("the number of traffic models", models, 1, MAX_KINDS)
    rest = {name: values for name, values in distribution.choices.items() if name != "traffic"}
    scenarios = Distribution(distribution.ranges, rest).kinds(base, padded)
    for scenario in scenarios:
        checks.require(
            not scenario.network_cells,
            "a table cannot hold coupled cells, whose actions affect each other: use ppo_trainer",
        )
        checks.require(scenario.blocks == base.blocks, "a distribution cannot change the bandwidth")
        _refuse_lasting_queues(scenario, env.slots)
    kinds = len(scenarios) * models
    rounds = _rounds([*screening, (cells, 1)], corners, env.num_actions, kinds)
    work = kinds * sum(sum(each.cells) * each.configs * each.intervals for each in rounds)

    players = [
        _Player(env.but(scenario=each), distribution, padded, traffic, folder) for each in scenarios
    ]
    shortlists = [np.arange(env.num_actions)] * len(players)
    for stage, ((even, extreme), configs, intervals, kept) in enumerate(rounds):
        parts: list[list[_Part]] = [[] for _ in players]
        files = [*_files(0, even, False), *_files(even, even + extreme, True)]
        for (start, size, in_corners), number, model in itertools.product(
            files, range(len(players)), range(models)
        ):
            player, seed = players[number], [*key_words(key).tolist(), stage, number, model, start]
            drawn = player.cells(np.random.default_rng(seed), size, in_corners)
            parts[number].append(player.part(drawn, model, shortlists[number], intervals))
            progress(size * configs * intervals / work)
        tables = [_joined(own) for own in parts]
        shortlists = [
            table.actions[0, shortlist(_rewards(table.seen, env).mean(axis=-1), kept)]
            for table in tables
        ]
    whole = _joined(tables)
    row = np.arange(len(whole.first))
    changed = np.where((row % 4 >= 2) & _load_changes(env), row ^ 1, row)
    return Outcomes(*whole, changed, distribution.coverage(base))


def shortlist(rewards: np.ndarray, count: int) -> np.ndarray:
    """`count` columns of [cells, configs] rewards, each adding most to the cells' (soft) best."""
    scaled, best = rewards.astype(float) / _NEAR, np.full((len(rewards), 1), -np.inf)
    chosen: list[int] = []
    for _ in range(count):
        with_each = np.logaddexp(best, scaled)
        value = with_each.mean(axis=0)
        value[chosen] = -np.inf
        chosen.append(int(value.argmax()))
        best = with_each[:, chosen[-1:]]
    return np.sort(chosen)


def _paddable(env: SlicingEnv) -> list[str]:
    """The counts of users whose values share a compilation, with the rows that are over left empty.

    Another scheduler than `guarantee` may spend PRBs on an empty row.
    """
    scenario = env.default_params.scenario
    by_slot = env.embb is guarantee and scenario.layout is None
    flows = {k: v for k, v in scenario.all_flows().items() if v.mini_slots or by_slot}
    names = [f"{name}_users" for name in ("embb", "urllc") if name in flows]
    return names + [f"flows.{name}.users" for name in flows]


def _refuse_lasting_queues(scenario: Scenario, slots: int) -> None:
    for name, flow in scenario.all_flows().items():
        if flow.has_packets and scenario.rows()[name]:
            wait = "with no deadline" if flow.longest_ms is None else f"{flow.longest_ms:g} ms"
            checks.require(
                flow.longest_ms is not None and flow.longest_ms <= max(slots / 2, 1),
                f"the packets of {name} can wait {wait}, so an action on {slots} slots has a "
                "lasting effect, which a table cannot hold: use ppo_trainer, or intervals of at "
                "least twice each flow's deadline_ms",
            )


class _Round(NamedTuple):
    cells: tuple[int, int]  # of each kind: drawn evenly, and in the corners
    configs: int
    intervals: int
    kept: int


def _rounds(
    sizes: Sequence[tuple[int, int]], corners: int, configs: int, kinds: int
) -> list[_Round]:
    """The checked sizes of the screening rounds and then of the table itself."""
    rounds, last = [], checks.size("cells", sizes[-1][0], 1, MAX_ENTRIES)
    corners = checks.size("corners", corners, 0, MAX_ENTRIES)
    for number, (cells, kept) in enumerate(sizes, start=1):
        cells = checks.size("cells", cells, 1, MAX_ENTRIES // kinds // configs)
        kept = checks.size("the configs that screening keeps", kept, 1, configs)
        is_last, most = number == len(sizes), MAX_ENTRIES // kinds // configs - cells
        more = checks.size("corners", corners * cells // last, 0, most)
        rounds.append(_Round((cells + -cells % 4, more + -more % 4), configs, 1 + is_last, kept))
        configs = kept
    return rounds


def _files(first: int, end: int, corners: bool) -> list[tuple[int, int, bool]]:
    """Each file's first cell and count of cells, with `corners`."""
    return [(n, min(_CELLS_PER_FILE, end - n), corners) for n in range(first, end, _CELLS_PER_FILE)]


class _Part(NamedTuple):
    """Some cells of `Outcomes`."""

    actions: Any
    first: Any
    seen: Any


class _Cell(NamedTuple):
    key_words: Any
    values: dict[str, Any]
    load_factor: Any


@dataclasses.dataclass(eq=False)
class _Player:
    """Simulates the kinds of scenario that share one compilation."""

    env: SlicingEnv
    distribution: Distribution
    padded: list[str]
    traffic: tuple[Any, ...]
    folder: Path | str | None

    def __post_init__(self) -> None:
        self.firsts, self.outcomes = on_devices(self._first), on_devices(self._intervals)

    def part(self, cells: _Cell, model: int, actions: np.ndarray, intervals: int) -> _Part:
        """Some cells under one traffic model, from the folder if they are there."""
        env, count = self.env, len(cells.key_words)
        scenario = env.default_params.scenario
        if len(self.traffic) > 1:
            scenario = scenario.replace(traffic=OneOf(self.traffic, model))
        elif self.traffic:
            scenario = scenario.replace(traffic=self.traffic[0])
        like = _Part(
            np.tile(np.int32(actions), (count, 1)),
            np.empty((count, len(observed.NAMES)), np.float32),
            np.empty((count, len(actions), intervals, observed.OUTCOMES), np.float32),
        )
        made_from = {name: getattr(env, name) for name in ("configs", "slots", "embb", "urllc")}
        made_from |= {
            "scenario": scenario,
            "cells": cells,
            "actions": actions,
            "intervals": intervals,
        }
        name = identify(made_from).digest().lstrip("#")
        path = Path(self.folder, f"{name}.safetensors") if self.folder else None
        if path and path.exists():
            return _Part(*store.load(path, "outcomes", lambda _: like)[0])

        params = dataclasses.replace(env.default_params, scenario=scenario, load=LoadChanges())
        size = min(cells_per_device(scenario, env.shape), _MOST_AT_ONCE) * jax.local_device_count()
        rows = pick(cells, np.repeat(np.arange(count), len(actions))), like.actions.ravel()
        seen = map_rows(self.outcomes, rows, (params, intervals), size)[:, :intervals]
        first = map_rows(self.firsts, cells, params, _CELLS_PER_FILE)
        part = like._replace(first=first, seen=seen.reshape(like.seen.shape))
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            store.save(path, "outcomes", part, {})
        return part

    def cells(self, random: np.random.Generator, count: int, corners: bool) -> _Cell:
        """Draw `count` cells."""
        params, row = self.env.default_params, np.arange(count)
        words = random.integers(2**32, size=(count, 2), dtype=np.uint32)
        values = self.distribution.draw(random, params.scenario, count, self.padded, corners)
        is_changed = (row % 4 == 3) & _load_changes(self.env)
        factor = params.load.load_spread ** (random.uniform(-1, 1, count) * is_changed)
        return _Cell(*pick((words, values), row - is_changed), factor.astype(np.float32))

    def _reset(self, cell: _Cell, params: EnvParams) -> tuple[Array, EnvState, EnvParams]:
        values = {
            as_active(name) if name in self.padded else name: value
            for name, value in cell.values.items()
        }
        params = dataclasses.replace(params, scenario=params.scenario.replace(**values))
        first, state = self.env.reset_env(as_key(cell.key_words), params)
        return first, dataclasses.replace(state, load_factor=cell.load_factor.astype(float)), params

    def _first(self, cell: _Cell, params: EnvParams) -> Array:
        return self._reset(cell, params)[0]

    def _intervals(self, row: tuple[_Cell, Array], common: tuple[EnvParams, Array]) -> Array:
        (cell, action), (params, intervals) = row, common
        _, state, params = self._reset(cell, params)

        def interval(number: Array, carry: tuple[EnvState, Array]) -> tuple[EnvState, Array]:
            outcome, state = self.env.play(as_key(cell.key_words), carry[0], action, params)[:2]
            return state, carry[1].at[number].set(outcome)

        nothing = jnp.zeros((2, observed.OUTCOMES), jnp.float32)
        return lax.fori_loop(0, intervals, interval, (state, nothing))[1]


def _joined(parts: Sequence[_Part]) -> _Part:
    return _Part(*map(np.concatenate, zip(*parts, strict=True)))


def _rewards(outcomes: np.ndarray, env: SlicingEnv) -> np.ndarray:
    seen = dict(zip(observed.NAMES, np.moveaxis(outcomes, -1, 0), strict=False))
    reward, mhz = env.default_params.reward, BLOCK_MHZ * env.default_params.scenario.blocks
    mbps = 10 * mhz * seen["efficiency"]
    return np.asarray(reward(mbps, seen["embb_ssr"], seen["urllc_ssr"], seen["urllc_loss"], mhz))


def _load_changes(env: SlicingEnv) -> bool:
    return bool(env.default_params.load.load_change_probability > 0)
