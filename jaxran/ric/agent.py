"""The LSTM actor-critic (Setayesh, Fig. 4), and controllers on disk."""

import dataclasses
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxran import checks
from jaxran.ric.env import OBSERVATION_HIGH, SlicingEnv
from jaxran.run import store
from jaxran.run.chunks import unbatched_on_cpu
from jaxran.slices import SliceConfig

MAX_UNITS, MAX_HIDDEN = 4096, 8192


class Memory(NamedTuple):
    """What a network carries from step to step; zeros at the start of an episode."""

    lstm: tuple[Array, Array]
    last_action: Array  # its code


def _orthogonal(key: Array, *shape_and_type: Any) -> Array:
    return unbatched_on_cpu(lambda key: nn.initializers.orthogonal()(key, *shape_and_type))(key)


class Tower(nn.Module):
    """An LSTM layer, a wide layer and a linear head."""

    units: int
    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, lstm: tuple[Array, Array], inputs: Array) -> tuple[Any, Array]:
        lstm, output = nn.OptimizedLSTMCell(self.units, recurrent_kernel_init=_orthogonal)(
            lstm, inputs
        )
        hidden = nn.relu(nn.Dense(self.hidden)(jnp.concatenate([output, inputs])))
        return lstm, nn.Dense(self.outputs, kernel_init=nn.initializers.normal(0.003))(hidden)


@dataclasses.dataclass(frozen=True, eq=False)
class Agent:
    """The shapes of an actor and a critic. Both see the observation and their last action.

    Each action has a code, and its logit is the code times the actor's outputs. Actions whose
    codes overlap, such as configs with the same split, so learn from each other.
    """

    codes: np.ndarray  # [actions, code]
    features: Callable[[Array], Array]
    units: int
    hidden: int

    @classmethod
    def for_env(cls, env: Any, units: int, hidden: int) -> "Agent":
        """For a `SlicingEnv`, or any gymnax environment with discrete actions."""
        if isinstance(env, SlicingEnv):
            return cls.for_configs(env.configs, units, hidden)
        return cls(np.eye(env.num_actions, dtype=np.float32), jnp.ravel, units, hidden)

    @classmethod
    def for_configs(cls, configs: SliceConfig, units: int, hidden: int) -> "Agent":
        """Codes are one-hot in each numerology, the split and the power, and in pairs of them."""
        embb, urllc = [configs.embb_numerology], [configs.urllc_numerology]
        split = [configs.embb_blocks, configs.shared_blocks, configs.urllc_blocks]
        power = [configs.embb_power_share]
        groups = (embb, urllc, split, power, embb + urllc, split + urllc, urllc + power)
        labels = [
            np.unique(np.transpose(g), axis=0, return_inverse=True)[1].ravel() for g in groups
        ]
        codes = np.hstack([label[:, None] == np.arange(label.max() + 1) for label in labels])
        sizes = (
            checks.size("units", units, 1, MAX_UNITS),
            checks.size("hidden", hidden, 1, MAX_HIDDEN),
        )
        return cls(codes.astype(np.float32), _slicing_features, *sizes)

    def init(self, key: Array, observation: Array) -> tuple[Any, Any]:
        """The actor's and the critic's weights."""
        memory, (actor_key, critic_key) = self.forget(), jax.random.split(key)
        inputs = (memory.lstm, self._inputs(memory, observation))
        return self._actor().init(actor_key, *inputs), self._critic().init(critic_key, *inputs)

    def forget(self) -> Memory:
        """The memory at the start of an episode."""
        zeros = jnp.zeros(self.units, jnp.float32)
        return Memory((zeros, zeros), jnp.zeros(self.codes.shape[1], jnp.float32))

    def logits(self, actor: Any, memory: Memory, observation: Array) -> tuple[Memory, Array]:
        """The policy, as log-probabilities."""
        result: Any = self._actor().apply(actor, memory.lstm, self._inputs(memory, observation))
        return memory._replace(lstm=result[0]), jax.nn.log_softmax(self.codes @ result[1])

    def value(self, critic: Any, memory: Memory, observation: Array) -> tuple[Memory, Array]:
        """The critic's output."""
        result: Any = self._critic().apply(critic, memory.lstm, self._inputs(memory, observation))
        return memory._replace(lstm=result[0]), result[1][0]

    def acted(self, memory: Memory, action: Array) -> Memory:
        """The memory once `action` is taken."""
        return memory._replace(last_action=jnp.asarray(self.codes)[action])

    def _inputs(self, memory: Memory, observation: Array) -> Array:
        return jnp.concatenate([self.features(observation).astype(jnp.float32), memory.last_action])

    def _actor(self) -> Tower:
        return Tower(self.units, self.hidden, self.codes.shape[1])

    def _critic(self) -> Tower:
        return Tower(self.units, self.hidden, 1)


def _slicing_features(observation: Array) -> Array:
    """The measured part of the observation, spread so that small shortfalls in SSR show."""
    efficiency, demand, embb_ssr, urllc_ssr = observation[:4]
    embb_gap, urllc_gap = 1 - embb_ssr, 1 - urllc_ssr
    values = (
        4 * efficiency - 2.5,
        2 * demand - 1,
        6 * embb_gap - 1,
        30 * jnp.minimum(urllc_gap, 0.2) - 1,
    )
    logs = (jnp.log(embb_gap + 0.03) + 2, jnp.log(urllc_gap + 0.005) + 4)
    return jnp.where(observation.any(), jnp.array([*values, *logs, 1]), 0)


@struct.dataclass
class Controller:
    """A trained actor for a `SlicingEnv` with the same configs. It takes its likeliest action."""

    actor: Any
    agent: Agent = struct.field(pytree_node=False)
    configs: SliceConfig

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> "Controller":
        """The controller in `path`, or the one that ships with jaxran."""

        def like(settings: dict[str, Any]) -> Controller:
            configs = SliceConfig(**settings["configs"])
            agent = Agent.for_configs(configs, settings["units"], settings["hidden"])
            observation = np.zeros(len(OBSERVATION_HIGH), np.float32)
            return cls(
                jax.eval_shape(agent.init, jax.random.key(0), observation)[0], agent, configs
            )

        file = store.shipped("ric") if path is None else Path(path)
        return store.load(file, "controller", like)[0]

    def save(self, path: str | PathLike[str], notes: Mapping[str, Any] | None = None) -> None:
        """Write the actor and its configs, with `notes` on how it was made."""
        configs = {
            name: np.asarray(values).tolist() for name, values in self.configs.values().items()
        }
        settings = {"units": self.agent.units, "hidden": self.agent.hidden, "configs": configs}
        store.save(Path(path), "controller", self, {**(notes or {}), **settings})

    def start(self) -> Memory:
        """The memory for a new episode."""
        return self.agent.forget()

    def __call__(self, memory: Memory, observation: Array) -> tuple[Memory, Array]:
        memory, logits = self.agent.logits(self.actor, memory, observation)
        action = jnp.argmax(logits).astype(jnp.int32)
        return self.agent.acted(memory, action), action
