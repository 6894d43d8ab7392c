"""Gymnasium adapters, for `gymnasium.make` and `gymnasium.make_vec`.

Their names are "jaxran.gym:Slicing-v0" and "jaxran.gym:Scheduling-v0". Keyword arguments are
`render_mode` and those of the environment. With coupled cells, an environment is a network.
"""

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from jax import Array

from jaxran import checks
from jaxran.cell.timeline import MAX_SLOTS, next_slot
from jaxran.errors import InputError
from jaxran.ops.compiler import choose
from jaxran.ric import spaces as own_spaces
from jaxran.ric.env import SLOTS, SlicingEnv
from jaxran.ric.environment import Environment
from jaxran.run.chunks import as_key
from jaxran.scheduling.env import SchedulingEnv
from jaxran.slices import make_grid, pick

MAX_ENVS = 1_000_000
_RENDERING: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}
_NEXT_STEP = {"autoreset_mode": AutoresetMode.NEXT_STEP}


class Episodes:
    """Episodes that step together, on the host. Nothing here starts JAX before the first reset."""

    started_by: int | None = None  # the process of the first reset; its forks inherit this

    def __init__(self, env: Environment, count: int) -> None:
        self.env: Any = env
        self.count = checks.size("num_envs", count, 1, MAX_ENVS)
        self.observation_space, self.action_space = (
            in_gymnasium(space, env.cell_axes) for space in env.spaces
        )
        self.state: Any = None
        self.observations: Any = None
        self.actions = np.zeros((count, *self.action_space.shape), self.action_space.dtype)  # last
        self.own_random: dict[int, np.random.Generator] = {}  # of cells that were seeded singly

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def reset(self, random: np.random.Generator, mask: np.ndarray) -> Any:
        """Start the episodes of `mask` anew. Returns the observations of all."""
        if Episodes.started_by not in (None, os.getpid()):
            raise gymnasium.error.Error(
                "JAX was already running when this process was forked, and would hang: start the "
                'workers with spawn, as in make_vec(..., vector_kwargs={"context": "spawn"})'
            )
        Episodes.started_by = os.getpid()
        start, _, merge = self._compiled
        if not mask.all():
            self._require_reset()
            checks.require(
                not self.env.shares_clock, "reset_mask must be all true: these cells share a clock"
            )
        fresh = start(self._keys(random, mask))
        self.observations, self.state = (
            fresh if mask.all() else merge(mask, fresh, (self.observations, self.state))
        )
        self.actions[mask] = 0
        return jax.tree.map(np.array, self.observations)

    def check(self, actions: Any) -> None:
        """Refuse actions that are too few, too many or not numbers."""
        self.env.check_action(actions)
        entries = self.actions.size
        checks.require(np.size(actions) == entries, f"action must have {entries} entries")

    def step(self, random: np.random.Generator, actions: Any, mask: np.ndarray) -> tuple[Any, ...]:
        """One step. The results of the episodes outside `mask` mean nothing."""
        self._require_reset()
        self.check(actions)
        self.actions = np.array(actions, self.actions.dtype).reshape(self.actions.shape)
        self.state, results = self._compiled[1](self._keys(random, mask), self.state, self.actions)
        self.observations = results[0]
        return jax.tree.map(np.array, results)

    def frame(self, index: int) -> np.ndarray:
        """[height, width, 3] the picture of a cell's next slot, under its last action.

        Of a network, it shows the first cell.
        """
        from matplotlib.image import imread

        from jaxran.report.cell_plots import plot_slot

        self._require_reset()
        env, state = self.env, jax.tree.map(lambda leaf: leaf[index], self.state)
        scenario = env.default_params.scenario.replace(**state.drawn)
        scenario = scenario.with_load_times(state.load_factor)
        config = env.config_of(self.actions[index])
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
        env, params = self.env, self.env.default_params
        axis = -1 if env.shares_clock else 0  # of the batch in the state

        def start(words: Array) -> Any:
            return env.reset_env(as_key(words), params)

        def step(words: Array, state: Any, action: Array) -> Any:
            seen, state, reward, terminated, info = env.step_env(
                as_key(words), state, action, params
            )
            return state, (seen, reward, terminated, env.is_truncated(state, params), info)

        return (
            jax.jit(jax.vmap(start, out_axes=(0, axis))),
            jax.jit(jax.vmap(step, (0, axis, 0), (axis, 0))),
            jax.jit(jax.vmap(choose)),
        )

    def _keys(self, random: np.random.Generator, mask: np.ndarray) -> np.ndarray:
        words = random.integers(2**32, size=(self.count, 2), dtype=np.uint32)
        for index, own in self.own_random.items():
            if mask[index]:
                words[index] = own.integers(2**32, size=2, dtype=np.uint32)
        return words

    def _require_reset(self) -> None:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("call reset first, for every cell")


def in_gymnasium(space: own_spaces.Space, cell_axes: tuple[int, ...] = ()) -> Any:
    """One cell's space as Gymnasium's, for so many cells."""
    if isinstance(space, dict):
        return spaces.Dict({name: in_gymnasium(each, cell_axes) for name, each in space.items()})
    space = space.by_cell(cell_axes)
    if isinstance(space, own_spaces.Choices):
        return (
            spaces.MultiDiscrete(np.full(*space[::-1])) if space.shape else spaces.Discrete(space.n)
        )
    kind: Any = space.low.dtype
    return (
        spaces.Box(0, 1, space.shape, kind) if kind.kind == "b" else spaces.Box(*space, dtype=kind)
    )


def _check_render_mode(mode: str | None, metadata: dict[str, Any]) -> None:
    known = [None, *metadata["render_modes"]]
    checks.require(
        mode in known, f"render_mode must be {' or '.join(map(repr, known))}, got {mode!r}"
    )


class _Single(gymnasium.Env[Any, Any]):
    """One cell or network. `info` has the step's metrics."""

    KIND: ClassVar[Any]

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        _check_render_mode(render_mode, self.metadata)
        self._cells, self.render_mode = Episodes(self.KIND(**options), 1), render_mode
        self.observation_space = self._cells.observation_space
        self.action_space = self._cells.action_space
        self.configs = getattr(self._cells.env, "configs", None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return pick(self._cells.reset(self.np_random, np.ones(1, bool)), 0), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        seen, *rest = self._cells.step(self.np_random, action, np.ones(1, bool))
        return pick(seen, 0), *jax.tree.map(lambda x: x[0] if x.ndim > 1 else x.item(), rest)

    def render(self) -> Any:
        return self._cells.frame(0) if self.render_mode else None


class _Vector(VectorEnv[Any, Any, Any]):
    """Many cells in one compiled call. The step after a cell's last one starts its next episode."""

    KIND: ClassVar[Any]

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        _check_render_mode(render_mode, self.metadata)
        if max_episode_steps is not None:
            options = self._within(options, max_episode_steps)
        self._cells = Episodes(self.KIND(**options), num_envs)
        self.num_envs, self.render_mode = num_envs, render_mode
        self._ended = np.zeros(num_envs, bool)
        self.single_observation_space = self._cells.observation_space
        self.single_action_space = self._cells.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.configs = getattr(self._cells.env, "configs", None)

    def _within(self, options: dict[str, Any], steps: int) -> dict[str, Any]:
        """The environment's arguments under Gymnasium's `max_episode_steps`."""
        raise InputError("max_episode_steps would cut a slot short: give slots")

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
            self._cells.check(actions)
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


class SlicingGym(_Single):
    """`SlicingEnv` for Gymnasium, with NumPy arrays. It takes the same keyword arguments.

    Example:
        env = gymnasium.make("jaxran.gym:Slicing-v0", scenario=scenario, slots=10)
        observation, info = env.reset(seed=0)
    """

    KIND, metadata = SlicingEnv, _RENDERING


class SchedulingGym(_Single):
    """`SchedulingEnv` for Gymnasium, with NumPy arrays. It takes the same keyword arguments.

    Example:
        env = gymnasium.make("jaxran.gym:Scheduling-v0", scenario=scenario, slots=100)
        observation, info = env.reset(seed=0)
    """

    KIND = SchedulingEnv


class SlicingVectorGym(_Vector):
    """Many of `SlicingEnv` in one compiled call. Every array has a first axis of `num_envs`.

    Example:
        envs = gymnasium.make_vec("jaxran.gym:Slicing-v0", 64, scenario=scenario, slots=10)
    """

    KIND, metadata = SlicingEnv, _RENDERING | _NEXT_STEP

    def _within(self, options: dict[str, Any], steps: int) -> dict[str, Any]:
        """The limit replaces the default `intervals`, and can shorten others."""
        if steps == -1:  # no limit
            return {"intervals": MAX_SLOTS // 2 // max(options.get("slots", SLOTS), 1)} | options
        return options | {"intervals": min(steps, options.get("intervals", steps))}


class SchedulingVectorGym(_Vector):
    """Many of `SchedulingEnv` in one compiled call. Every array has a first axis of `num_envs`.

    Example:
        envs = gymnasium.make_vec("jaxran.gym:Scheduling-v0", 64, scenario=scenario, slots=100)
    """

    KIND, metadata = SchedulingEnv, SchedulingGym.metadata | _NEXT_STEP


for _kind in ("Slicing", "Scheduling"):
    gymnasium.register(
        f"{_kind}-v0", f"jaxran.gym:{_kind}Gym", vector_entry_point=f"jaxran.gym:{_kind}VectorGym"
    )
