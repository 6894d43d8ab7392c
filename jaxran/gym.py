"""Gymnasium adapters: `gymnasium.make("jaxran.gym:Slicing-v0")` and `gymnasium.make_vec`.

Keyword arguments are `render_mode` and those of `jaxran.SlicingEnv`. With coupled cells, an
environment is a network.
"""

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from jaxran import checks
from jaxran.cell.timeline import MAX_SLOTS, next_slot
from jaxran.ric.env import SLOTS, SlicingEnv, choose
from jaxran.ric.observation import HIGH
from jaxran.run.chunks import as_key
from jaxran.slices import make_grid, pick

MAX_ENVS = 1_000_000
_RENDERING: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}


class _Cells:
    """Cells that step together. Nothing here starts JAX before the first reset."""

    started_by: int | None = None  # the process of the first reset; its forks inherit this

    def __init__(self, count: int, render_mode: str | None, options: dict[str, Any]) -> None:
        known = render_mode in (None, *_RENDERING["render_modes"])
        checks.require(known, f"render_mode must be None or 'rgb_array', got {render_mode!r}")
        self.env, self.count = SlicingEnv(**options), checks.size("num_envs", count, 1, MAX_ENVS)
        axes, actions = self.env.cell_axes, self.env.num_actions
        high = np.tile(HIGH, (*axes, 1))
        self.observation_space = spaces.Box(0 * high, high)
        self.action_space: Any = (
            spaces.MultiDiscrete(np.full(axes, actions)) if axes else spaces.Discrete(actions)
        )
        self.state: Any = None
        self.observations = np.zeros((count, *high.shape), np.float32)
        self.actions = np.zeros((count, *axes), np.int32)  # the last ones
        self.own_random: dict[int, np.random.Generator] = {}  # of cells that were seeded singly

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def reset(self, random: np.random.Generator, mask: np.ndarray) -> np.ndarray:
        """Start a new episode in the cells of `mask`. Returns every cell's observation."""
        if _Cells.started_by not in (None, os.getpid()):
            raise gymnasium.error.Error(
                "JAX was already running when this process was forked, and would hang: start the "
                'workers with spawn, as in make_vec(..., vector_kwargs={"context": "spawn"})'
            )
        _Cells.started_by = os.getpid()
        start, _, merge = self._compiled
        if not mask.all():
            self._require_reset()
        first, fresh = start(self._keys(random, mask), self.env.default_params)
        self.state = fresh if mask.all() else merge(mask, fresh, self.state)
        self.observations[mask], self.actions[mask] = np.asarray(first)[mask], 0
        return self.observations.copy()

    def step(self, random: np.random.Generator, actions: Any, mask: np.ndarray) -> tuple[Any, ...]:
        """One interval. The results of the cells outside `mask` mean nothing."""
        self._require_reset()
        self.env.check_action(actions)
        entries, params = self.actions.size, self.env.default_params
        checks.require(np.size(actions) == entries, f"action must have {entries} entries")
        self.actions = np.array(actions, np.int32).reshape(self.actions.shape)
        _, step, _ = self._compiled
        observations, self.state, rewards, terminated, info = step(
            self._keys(random, mask), self.state, self.actions, params
        )
        self.observations, truncated = (
            np.array(observations),
            self.env.is_truncated(self.state, params),
        )
        return jax.tree.map(np.array, (observations, rewards, terminated, truncated, info))

    def frame(self, index: int) -> np.ndarray:
        """[height, width, 3] the picture of a cell's next slot, under its last action.

        Of a network, it shows the first cell.
        """
        from matplotlib.image import imread

        from jaxran.report.cell_plots import plot_slot

        self._require_reset()
        env, state = self.env, jax.tree.map(lambda leaf: leaf[index], self.state)
        scenario = env.default_params.scenario.with_load_times(state.load_factor)
        config = pick(env.configs, self.actions[index])
        slot = next_slot(
            state.cell, scenario, config, embb=env.embb, urllc=env.urllc, shape=env.shape
        )
        if env.cell_axes:
            slot, config = pick(slot, 0), pick(config, 0)
        grid, title = make_grid(scenario, config, env.shape), f"After interval {state.time}"
        with tempfile.TemporaryDirectory() as folder:
            plot_slot(path := Path(folder) / "slot.png", slot, grid, config, title)
            return np.round(255 * imread(path)[..., :3]).astype(np.uint8)

    @functools.cached_property
    def _compiled(self) -> tuple[Any, Any, Any]:
        start = jax.vmap(self.env.reset_env, (0, None))
        step = jax.vmap(self.env.step_env, (0, 0, 0, None))
        return jax.jit(start), jax.jit(step), jax.jit(jax.vmap(choose))

    def _keys(self, random: np.random.Generator, mask: np.ndarray) -> jax.Array:
        words = random.integers(2**32, size=(self.count, 2), dtype=np.uint32)
        for index, own in self.own_random.items():
            if mask[index]:
                words[index] = own.integers(2**32, size=2, dtype=np.uint32)
        return as_key(words)

    def _require_reset(self) -> None:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset first, for every cell")


def _with_time_limit(options: dict[str, Any], steps: int | None) -> dict[str, Any]:
    """Gymnasium's `max_episode_steps` replaces the default `intervals`, and can shorten others."""
    if steps is None:
        return options
    if steps == -1:  # no limit
        return {"intervals": MAX_SLOTS // 2 // max(options.get("slots", SLOTS), 1)} | options
    return options | {"intervals": min(steps, options.get("intervals", steps))}


class SlicingGym(gymnasium.Env[np.ndarray, Any]):
    """One cell or network. `info` has the interval's metrics."""

    metadata = _RENDERING

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._cells, self.render_mode = _Cells(1, render_mode, options), render_mode
        self.observation_space = self._cells.observation_space
        self.action_space = self._cells.action_space
        self.configs = self._cells.env.configs

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self._cells.reset(self.np_random, np.ones(1, bool))[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        results = self._cells.step(self.np_random, action, np.ones(1, bool))
        return jax.tree.map(lambda each: each[0] if each.ndim > 1 else each.item(), results)

    def render(self) -> Any:
        return self._cells.frame(0) if self.render_mode else None


class SlicingVectorGym(VectorEnv[Any, Any, Any]):
    """Many cells in one compiled call. The step after a cell's last one starts its next episode."""

    metadata = _RENDERING | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._cells = _Cells(num_envs, render_mode, _with_time_limit(options, max_episode_steps))
        self.num_envs, self.render_mode = num_envs, render_mode
        self._ended = np.zeros(num_envs, bool)
        self.single_observation_space = self._cells.observation_space
        self.single_action_space = self._cells.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.configs = self._cells.env.configs

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Restart every cell, or those of `options["reset_mask"]`.

        With a list of seeds, each cell plays what a single environment plays with its seed.
        """
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        is_mask = mask.dtype == bool and mask.shape == (self.num_envs,)
        checks.require(is_mask, f"reset_mask must be {self.num_envs} booleans")
        if isinstance(seed, int | np.integer) and mask.all():
            super().reset(seed=int(seed))
            self._cells.own_random.clear()
        elif seed is not None:
            is_one = isinstance(seed, int | np.integer)
            seeds: Any = np.arange(self.num_envs) + np.asarray(seed) if is_one else seed
            checks.require(len(seeds) == self.num_envs, f"seed must have {self.num_envs} entries")
            for index in np.flatnonzero(mask).tolist():
                if seeds[index] is not None:
                    self._cells.own_random[index] = np_random(int(seeds[index]))[0]
        self._ended &= ~mask
        return self._cells.reset(self.np_random, mask), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        running = ~self._ended
        if not running.any():
            self._cells.env.check_action(actions)
            return self.reset()[0], running.astype(np.float32), running, running.copy(), {}
        results = self._cells.step(self.np_random, actions, running)
        if not running.all():
            for values in jax.tree.leaves(results):
                values[self._ended] = 0
            results = self._cells.reset(self.np_random, self._ended), *results[1:]
        observations, rewards, terminated, truncated, info = results
        self._ended = truncated.copy()
        info |= {f"_{name}": running.copy() for name in info}
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self._cells.frame, range(self.num_envs))) if self.render_mode else None


gymnasium.register(
    "Slicing-v0",
    entry_point="jaxran.gym:SlicingGym",
    vector_entry_point="jaxran.gym:SlicingVectorGym",
)
