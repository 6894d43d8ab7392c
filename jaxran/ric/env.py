"""The cell as an RL environment in the gymnax 1.1 protocol (Setayesh, section II).

A step is one interval under one slice config, and an episode is one drop of users. This module
needs gymnax only for `action_space` and `observation_space`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxran import checks
from jaxran.cell.metrics import Metrics
from jaxran.cell.timeline import MAX_SLOTS, CellState, advance, init
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, shape_of
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.settings import Settings, number
from jaxran.slices import SliceConfig, pick, stack, standard_configs

MAX_ACTIONS = 10_000
SLOTS = 1000  # in an interval, as in the paper
# Spectral efficiency / 10, ln(1 + packets a mini-slot), two SSRs, the last config's six fields.
OBSERVATION_HIGH = (10.0, 20.0, *[1.0] * 8)


class Reward(Settings):
    """Throughput, less a penalty for each slice's SSR below its target (eq. 7)."""

    throughput_weight: Any = number(0.01, 0, 1e6, doc="Reward for each Mbit/s of eMBB")
    embb_weight: Any = number(5.0, 0, 1e6, doc="Weight of eMBB's shortfall in SSR")
    embb_target: Any = number(0.9, 0, 1, doc="The eMBB SSR that brings no penalty")
    urllc_weight: Any = number(5.0, 0, 1e6, doc="Weight of URLLC's shortfall in SSR")
    urllc_target: Any = number(0.99, 0, 1, doc="The URLLC SSR that brings no penalty")

    def __call__(self, throughput_mbps: Any, embb_ssr: Any, urllc_ssr: Any) -> Array:
        return (
            self.throughput_weight * throughput_mbps
            - self.embb_weight * jnp.maximum(self.embb_target - embb_ssr, 0)
            - self.urllc_weight * jnp.maximum(self.urllc_target - urllc_ssr, 0)
        )


class LoadChanges(Settings):
    """Before each interval the URLLC load may jump to a new multiple of the scenario's."""

    load_change_probability: Any = number(
        0.0, 0, 1, doc="Chance that the load jumps in an interval"
    )
    load_spread: Any = number(
        3.0, 1, 1e3, doc="Loads are log-uniform from 1 / this to this, times the scenario's"
    )


@struct.dataclass
class EnvParams:
    """Everything that can be traced."""

    scenario: Scenario
    reward: Reward
    load: LoadChanges
    max_steps_in_episode: Any


@struct.dataclass
class EnvState:
    """An episode between two intervals."""

    cell: CellState
    load_factor: Array
    time: Array


class SlicingEnv:
    """Action i puts the config `pick(env.configs, i)` in force for `slots` slots.

    Args:
        scenario: The cell. Its numbers can be traced, as `params.scenario`.
        configs: The actions, as a list or a stack. By default the standard ones for the band.
        slots: Slots of 1 ms in a step.
        intervals: Steps in an episode.
        embb, urllc: The schedulers.
        reward: What a step is worth.
        load: How the URLLC load changes between steps.

    Example:
        env = SlicingEnv(Scenario(), slots=10)
        observation, state = env.reset(key)
        observation, state, reward, terminated, truncated, info = env.step(key, state, 0)
    """

    name = "Slicing-v0"

    def __init__(
        self,
        scenario: Scenario = Scenario(),
        *,
        configs: SliceConfig | list[SliceConfig] | None = None,
        slots: int = SLOTS,
        intervals: int = 100,
        embb: EmbbScheduler = guarantee,
        urllc: UrllcScheduler = serve_first,
        reward: Reward = Reward(),
        load: LoadChanges = LoadChanges(),
    ) -> None:
        checks.require(
            not scenario.network_cells, "the environment runs one cell: its cells cannot be coupled"
        )
        if not isinstance(configs, SliceConfig | None):
            checks.size("the number of configs", len(configs), 1, MAX_ACTIONS)
            configs = stack(configs)
        self._configs_given = configs
        configs = standard_configs(scenario) if configs is None else configs
        stacked = {np.shape(leaf) for leaf in jax.tree.leaves(configs)}
        is_stack = len(stacked) == 1 and np.ndim(configs.embb_blocks) == 1
        checks.require(is_stack, "configs must be a list of configs, or a stack of them")
        configs = configs.fitted(scenario)
        configs.check_fits(scenario)
        self.configs, self.embb, self.urllc = configs, embb, urllc
        self.num_actions = checks.size("the number of configs", stacked.pop()[0], 1, MAX_ACTIONS)
        self.slots = checks.size("slots", slots, 1, 100_000)
        intervals = checks.size("intervals", intervals, 1, MAX_SLOTS // self.slots // 2)
        self.shape = shape_of(configs, scenario)
        self.default_params = EnvParams(scenario, reward, load, intervals)

    def but(self, **changes: Any) -> "SlicingEnv":
        """The same environment with some arguments changed.

        In a band of another width, configs that filled the old band keep their proportions.
        """
        params, configs = self.default_params, self._configs_given
        blocks = changes.get("scenario", params.scenario).blocks
        if configs is not None and blocks != params.scenario.blocks:
            configs = configs.rescaled(params.scenario.blocks, blocks)
        same: dict[str, Any] = {"configs": configs}
        same |= {name: getattr(self, name) for name in ("slots", "embb", "urllc")}
        same |= {name: getattr(params, name) for name in ("scenario", "reward", "load")}
        return SlicingEnv(**same | {"intervals": params.max_steps_in_episode} | changes)

    def reset(self, key: Array, params: EnvParams | None = None) -> tuple[Array, EnvState]:
        """Drop new users. The first observation is all zeros."""
        return self.reset_env(key, params or self.default_params)

    def step(
        self, key: Array, state: EnvState, action: Any, params: EnvParams | None = None
    ) -> tuple[Array, EnvState, Array, Array, Array, dict[str, Any]]:
        """Returns observation, state, reward, terminated, truncated and info.

        An episode never terminates. When it is truncated, the observation and the state are the
        next episode's first, and `info["final_observation"]` is the old one's last. A concrete
        action out of range raises; a traced one makes the rest of the episode NaN.
        """
        self.check_action(action)
        return self._step(key, state, action, params or self.default_params)

    def check_action(self, action: Any) -> checks.Flag:
        """Raise for a concrete action out of range; return whether a traced one is in range."""
        return checks.in_range("action", action, 0, self.num_actions - 1, whole=True)

    def reset_env(self, key: Array, params: EnvParams) -> tuple[Array, EnvState]:
        """`reset`, with explicit parameters."""
        cell = init(key, params.scenario, embb=self.embb, urllc=self.urllc)
        state = EnvState(cell, jnp.ones((), float), jnp.int32(0))
        return jnp.zeros(len(OBSERVATION_HIGH), jnp.float32), state

    def step_env(
        self, key: Array, state: EnvState, action: Any, params: EnvParams
    ) -> tuple[Array, EnvState, Array, Array, dict[str, Any]]:
        """One interval, with no time limit. `info` has its metrics and `urllc_packets_per_ms`."""
        blocks = self.default_params.scenario.blocks
        checks.require(
            params.scenario.blocks == blocks,
            f"the configs are for {blocks} blocks: use env.but(scenario=...) for another band",
        )
        change, level = jax.random.uniform(key, (2,), jnp.float32)
        jumps = change < params.load.load_change_probability
        factor = jnp.where(jumps, params.load.load_spread ** (2 * level - 1), state.load_factor)
        scenario = params.scenario.with_load_times(factor)
        valid = self.check_action(action) & params.reward.check() & params.load.check()
        cell = state.cell.clear_metrics()._replace(
            valid=state.cell.valid & valid & params.scenario.check()
        )
        config = pick(jax.tree.map(jnp.asarray, self.configs), jnp.asarray(action).astype(int))
        cell = advance(
            cell, scenario, config, self.slots, embb=self.embb, urllc=self.urllc, shape=self.shape
        )
        metrics = cell.metrics()
        reward = params.reward(metrics.embb_throughput_mbps, metrics.embb_ssr, metrics.urllc_ssr)
        info = metrics.scalars() | {"urllc_packets_per_ms": scenario.urllc_packets_per_ms}
        observation = self._observe(metrics, config, scenario.blocks)
        state = EnvState(cell, factor.astype(float), state.time + 1)
        return observation, state, reward.astype(jnp.float32), jnp.bool_(False), info

    def is_truncated(self, state: EnvState, params: EnvParams) -> Array:
        """Whether the episode has had all its intervals."""
        return state.time >= params.max_steps_in_episode

    def action_space(self, params: EnvParams | None = None) -> Any:
        """A gymnax `Discrete`."""
        from gymnax.environments import spaces

        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> Any:
        """A gymnax `Box`."""
        from gymnax.environments import spaces

        high = jnp.array(OBSERVATION_HIGH, jnp.float32)
        return spaces.Box(jnp.zeros_like(high), high, high.shape)

    @functools.partial(jax.jit, static_argnums=0)
    def _step(self, key: Array, state: EnvState, action: Any, params: EnvParams) -> Any:
        step_key, reset_key = jax.random.split(key)
        last, state, reward, terminated, info = self.step_env(step_key, state, action, params)
        truncated = self.is_truncated(state, params)
        observation, state = choose(truncated, self.reset_env(reset_key, params), (last, state))
        info |= {"terminated": terminated, "truncated": truncated, "final_observation": last}
        return observation, state, reward, terminated, truncated, info

    def _observe(self, metrics: Metrics, config: SliceConfig, blocks: int) -> Array:
        values = (
            metrics.embb_throughput_mbps / (10 * BLOCK_MHZ * blocks),
            jnp.log1p(metrics.urllc_arrived / (MINI_SLOTS * self.slots)),
            metrics.embb_ssr,
            metrics.urllc_ssr,
            config.embb_numerology / 2,
            config.urllc_numerology / 2,
            config.embb_blocks / blocks,
            config.shared_blocks / blocks,
            config.urllc_blocks / blocks,
            config.embb_power_share,
        )
        return jnp.clip(jnp.array(values), 0, jnp.array(OBSERVATION_HIGH)).astype(jnp.float32)


def choose(flag: Array, if_true: checks.Tree, if_false: checks.Tree) -> checks.Tree:
    """`jnp.where` over whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), if_true, if_false)
