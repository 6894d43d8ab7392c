"""The LSTM actor-critic (Setayesh, Fig. 4)."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.ric import observation as observed
from jaxran.ric.env import SlicingEnv
from jaxran.ric.spaces import Choices
from jaxran.run.chunks import unbatched_on_cpu
from jaxran.slices import SliceConfig

MAX_UNITS, MAX_HIDDEN = 4096, 8192
_NEVER = -1e4  # the logit of an action that is not on the shortlist


class Memory(NamedTuple):
    """What a network carries from step to step; zeros at the start of an episode."""

    lstm: tuple[Array, Array]
    last_action: Array  # its code


jax.export.register_namedtuple_serialization(Memory, serialized_name="jaxran.Memory")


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
        hidden = nn.relu(nn.Dense(self.hidden)(jnp.concatenate([output, inputs], axis=-1)))
        self.sow("intermediates", "hidden", hidden)
        return lstm, nn.Dense(self.outputs, kernel_init=nn.initializers.normal(0.003))(hidden)


@dataclasses.dataclass(frozen=True, eq=False)
class Agent:
    """The shapes of an actor and a critic. Both see the observation and their last action.

    Each action has a code, and its logit is the code times the actor's outputs. Actions whose
    codes overlap, such as configs with the same split, so learn from each other. Observations and
    memories may have a leading axis of cells, which all share the weights.
    """

    codes: np.ndarray  # [actions, code]
    features: Callable[[Array], Array]
    units: int
    hidden: int
    observations: int = len(observed.NAMES)  # the entries that it reads in a `SlicingEnv`
    shortlist: tuple[int, ...] | None = None  # if set, the only actions that it takes

    @classmethod
    def for_env(cls, env: Any, units: int, hidden: int) -> "Agent":
        """For a `SlicingEnv`, or any gymnax environment with discrete actions."""
        if hasattr(env, "spaces"):
            seen, choices = env.spaces
            checks.require(
                isinstance(choices, Choices)
                and not choices.shape
                and len(getattr(seen, "shape", ())) == 1,
                "this trainer needs one vector as the observation and one choice as the action: "
                "for others, copy a script from train/ppo_*.py",
            )
        if isinstance(env, SlicingEnv):
            agent = cls.for_configs(env.configs, units, hidden)
            return dataclasses.replace(agent, features=jnp.asarray) if env.observation else agent
        return cls(np.eye(env.num_actions, dtype=np.float32), jnp.ravel, units, hidden)

    @classmethod
    def for_configs(
        cls,
        configs: SliceConfig,
        units: int,
        hidden: int,
        observations: int = len(observed.NAMES),
        shortlist: tuple[int, ...] | None = None,
    ) -> "Agent":
        """Codes are one-hot in each numerology, the split and the power, and in pairs of them.

        If the configs set shares, codes are also one-hot in each slice's.
        """
        embb, urllc = [configs.embb_numerology], [configs.urllc_numerology]
        split = [configs.embb_blocks, configs.shared_blocks, configs.urllc_blocks]
        power = [configs.embb_power_share]
        groups = (embb, urllc, split, power, embb + urllc, split + urllc, urllc + power)
        shares = [[*x.values().values()] for _, x in sorted(getattr(configs, "slices", {}).items())]
        labels = [
            np.unique(np.transpose(g), axis=0, return_inverse=True)[1].ravel()
            for g in (*groups, *shares)
        ]
        codes = np.hstack([label[:, None] == np.arange(label.max() + 1) for label in labels])
        sizes = (
            checks.size("units", units, 1, MAX_UNITS),
            checks.size("hidden", hidden, 1, MAX_HIDDEN),
        )
        features = functools.partial(observed.features, count=observations)
        return cls(codes.astype(np.float32), features, *sizes, observations, shortlist)

    def init(self, key: Array, observation: Array) -> tuple[Any, Any]:
        """The actor's and the critic's weights."""
        memory, (actor_key, critic_key) = self.forget(observation), jax.random.split(key)
        inputs = (memory.lstm, self._inputs(memory, observation))
        return self._actor().init(actor_key, *inputs), self._critic().init(critic_key, *inputs)

    def forget(self, observation: Array) -> Memory:
        """The memory at the start of an episode, for as many cells as `observation` has."""
        cells = jax.eval_shape(self.features, observation).shape[:-1]
        zeros = jnp.zeros((*cells, self.units), jnp.float32)
        return Memory((zeros, zeros), jnp.zeros((*cells, self.codes.shape[1]), jnp.float32))

    def logits(self, actor: Any, memory: Memory, observation: Array) -> tuple[Memory, Array]:
        """The policy, as log-probabilities."""
        result: Any = self._actor().apply(actor, memory.lstm, self._inputs(memory, observation))
        logits = result[1] @ self.codes.T
        if self.shortlist is not None:
            logits = jnp.where(np.isin(np.arange(len(self.codes)), self.shortlist), logits, _NEVER)
        return memory._replace(lstm=result[0]), jax.nn.log_softmax(logits)

    def hidden_layer(self, actor: Any, memory: Memory, observation: Array) -> Array:
        """The values from which `logits` computes the policy."""
        inputs = self._inputs(memory, observation)
        sown: Any = self._actor().apply(actor, memory.lstm, inputs, mutable="intermediates")[1]
        return sown["intermediates"]["hidden"][0]

    def value(self, critic: Any, memory: Memory, observation: Array) -> tuple[Memory, Array]:
        """The critic's output."""
        result: Any = self._critic().apply(critic, memory.lstm, self._inputs(memory, observation))
        return memory._replace(lstm=result[0]), result[1][..., 0]

    def acted(self, memory: Memory, action: Array) -> Memory:
        """The memory once `action` is taken."""
        return memory._replace(last_action=jnp.asarray(self.codes)[action])

    def _inputs(self, memory: Memory, observation: Array) -> Array:
        features = self.features(observation).astype(jnp.float32)
        return jnp.concatenate([features, memory.last_action], axis=-1)

    def _actor(self) -> Tower:
        return Tower(self.units, self.hidden, self.codes.shape[1])

    def _critic(self) -> Tower:
        return Tower(self.units, self.hidden, 1)
