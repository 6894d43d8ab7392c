"""A trained controller: its actor, what it was trained for, and its file."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxran import checks
from jaxran.ric import actions
from jaxran.ric import observation as observed
from jaxran.ric.agent import Agent, Memory
from jaxran.ric.coverage import Coverage
from jaxran.ric.env import SlicingEnv
from jaxran.ric.reward import Reward
from jaxran.run import store
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig, config_grid

_OWN_CONFIGS = "use env.but(configs=controller.configs_for(scenario))"
TRAINED_FOR_OTHERS = f"start was trained for other configs than the environment's: {_OWN_CONFIGS}"


@struct.dataclass
class Controller:
    """A trained actor for a `SlicingEnv`. It takes its likeliest action.

    Its actions index its own `configs`, or after `for_env` those of that environment. `reward` and
    `coverage` say what it was trained for.

    Example:
        controller = Controller.load().for_env(env)
        memory, action = controller(controller.start(), env.reset(key)[0])
    """

    actor: Any
    agent: Agent = struct.field(pytree_node=False)
    configs: SliceConfig
    reward: Reward = struct.field(pytree_node=False)
    coverage: Coverage = struct.field(pytree_node=False)
    env_actions: tuple[int, ...] | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> "Controller":
        """A trained controller from its file.

        A file of version 1 reads ten observations, under the eq. 7 that its notes state.

        Args:
            path: The `weights.safetensors` of a training. By default it is the shipped controller.
        """

        def like(settings: dict[str, Any]) -> Controller:
            configs, shortlist = (
                actions.from_columns(settings["configs"]),
                settings.get("shortlist"),
            )
            sizes = settings["units"], settings["hidden"]
            count = settings.get("observations", observed.PAPERS)
            agent = Agent.for_configs(configs, *sizes, count, shortlist and tuple(shortlist))
            actor = jax.eval_shape(agent.init, jax.random.key(0), observed.HIGH)[0]
            coverage = Coverage(settings.get("trained_on", {}))
            return cls(actor, agent, configs, Reward.noted(settings), coverage)

        file = store.shipped("ric") if path is None else Path(path)
        return store.load(file, "controller", like)[0]

    @classmethod
    def paper(cls) -> "Controller":
        """The controller for `Scenario()` under `Reward.paper()`, with the paper's observations."""
        controller = cls.load(store.shipped("ric-paper"))
        return dataclasses.replace(controller, coverage=Coverage.of(Scenario()))

    @classmethod
    def named(cls, name: str | Path) -> "Controller":
        """The controller that a command is given: a file, or the word `shipped`."""
        return cls.load(None if str(name) == "shipped" else name)

    def save(self, path: str | PathLike[str], notes: Mapping[str, Any] | None = None) -> None:
        """Write the controller, with `notes` on how it was made."""
        agent = self.agent
        settings = {k: getattr(agent, k) for k in ("units", "hidden", "observations", "shortlist")}
        tables = {"configs": actions.columns(self.configs), "reward": self.reward.values()}
        for name, fields in tables.items():
            settings[name] = {field: np.asarray(value).tolist() for field, value in fields.items()}
        settings["trained_on"] = self.coverage.allowed
        store.save(Path(path), "controller", self, {**(notes or {}), **settings})

    def configs_for(self, scenario: Scenario) -> SliceConfig:
        """Its actions in the scenario's band. They keep their proportions at any width."""
        own = self.configs
        width = int(np.max(own.embb_blocks + own.shared_blocks + own.urllc_blocks))
        if own == config_grid(width):
            return config_grid(scenario.blocks)
        return own.rescaled(width, scenario.blocks)

    def for_env(self, env: SlicingEnv) -> "Controller":
        """The controller whose actions index the configs of `env`, which must have its choices."""
        found = self._places_in(env)
        missing = np.sum(found[self._choices] == actions.NO_ACTION)
        checks.require(
            not missing,
            f"the environment lacks {missing} of the controller's {len(self._choices)} configs: "
            + _OWN_CONFIGS,
        )
        return dataclasses.replace(self, env_actions=tuple(found.tolist()))

    def check_trains_in(self, env: Any) -> None:
        """Refuse an environment whose actions are not the controller's own, one for one."""
        same = len(self.agent.codes) == env.num_actions
        if same and isinstance(env, SlicingEnv) and not checks.is_traced(self.configs):
            same = np.array_equal(self._places_in(env), np.arange(env.num_actions))
        checks.require(same, TRAINED_FOR_OTHERS)

    def start(self, cells: int = 0) -> Memory:
        """The memory for a new episode, of one cell or of so many coupled `cells`."""
        return self.agent.forget(jnp.tile(observed.HIGH, (cells, 1) if cells else 1))

    def __call__(self, memory: Memory, observation: Array) -> tuple[Memory, Array]:
        """Choose the next interval's config.

        Without `for_env`, an observation that shows another config than the last one chosen raises
        an error. A traced one gives an action out of range.

        Args:
            memory: From `start`, or from the last call.
            observation: [35] from a `SlicingEnv`, or [cells, 35].

        Returns:
            The next memory, and the number of a config: one, or [cells].
        """
        observation = jnp.asarray(observation)
        cells = observation.shape[:-1]
        memory = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*cells, leaf.shape[-1])), memory)
        after, logits = self.agent.logits(self.actor, memory, observation)
        action = jnp.argmax(logits, axis=-1).astype(jnp.int32)
        after = self.agent.acted(after, action)
        if self.env_actions is not None:
            return after, jnp.array(self.env_actions, jnp.int32)[action]
        last = jnp.argmax(memory.last_action @ self.agent.codes.T, axis=-1)
        is_first = ~memory.last_action.any(axis=-1)
        valid = checks.require(
            jnp.all(is_first | actions.was_played(self.configs, last, observation)),
            "the environment played another config than the controller chose: use "
            "controller.for_env(env)",
        )
        return after, jnp.where(valid, action, actions.NO_ACTION)

    @property
    def _choices(self) -> np.ndarray:
        return np.array(self.agent.shortlist or range(len(self.agent.codes)))

    def _places_in(self, env: SlicingEnv) -> np.ndarray:
        if self.configs == env.configs:
            return np.arange(env.num_actions)
        scenario = env.default_params.scenario
        return actions.matching(self.configs_for(scenario), env.configs, scenario)
