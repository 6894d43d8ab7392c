"""One step of an agent in its environment, and what else PPO and Algorithm 1 share."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.ops.compiler import choose
from jaxran.ric import observation as observed
from jaxran.ric.agent import Agent, Memory
from jaxran.ric.controller import Controller
from jaxran.ric.coverage import Coverage
from jaxran.ric.env import SlicingEnv
from jaxran.ric.reward import Reward
from jaxran.run.store import save_weights
from jaxran.run.training import Trainer

# In the curve, if `info` has them
TRACKED = ("embb_throughput_mbps", "embb_ssr", "urllc_ssr", "urllc_loss")


class Weights(NamedTuple):
    """Both networks."""

    actor: Any
    critic: Any


class Position(NamedTuple):
    """An agent in an episode, about to act."""

    env_state: Any
    observation: Array
    actor_memory: Memory
    critic_memory: Memory


class Transition(NamedTuple):
    """What a step showed. All but `ended` have a leading axis if cells are coupled."""

    observation: Array
    action: Array
    log_probability: Array
    value: Array
    next_value: Array  # of the episode's own next observation, even if it was truncated there
    ended: Array
    scalars: dict[str, Array]  # the reward, and more for the curve


def begin(agent: Agent, env: Any, params: Any, key: Array) -> Position:
    """Start an episode."""
    observation, env_state = env.reset(key, params)
    return Position(env_state, observation, *(agent.forget(observation),) * 2)


def act(
    agent: Agent, env: Any, params: Any, weights: Weights, at: Position, key: Array
) -> tuple[Position, Transition]:
    """Sample an action and take it. The memories are cleared when an episode ends."""
    action_key, env_key = jax.random.split(key)
    actor_memory, logits = agent.logits(weights.actor, at.actor_memory, at.observation)
    critic_memory, value = agent.value(weights.critic, at.critic_memory, at.observation)
    action = jax.random.categorical(action_key, logits).astype(jnp.int32)
    observation, env_state, reward, terminated, truncated, info = env.step(
        env_key, at.env_state, action, params
    )
    memories = (agent.acted(actor_memory, action), agent.acted(critic_memory, action))
    _, next_value = agent.value(weights.critic, memories[1], info["final_observation"])
    ended = terminated | truncated
    scalars = {"reward": info.get("cell_rewards", reward)}
    scalars |= {name: info[name] for name in TRACKED if name in info}
    scalars = {name: jnp.float32(scalar) for name, scalar in scalars.items()}
    scalars["entropy"] = entropy(logits)
    next_value = jnp.where(terminated, 0, next_value)
    memories = choose(ended, (agent.forget(observation),) * 2, memories)
    return (
        Position(env_state, observation, *memories),
        Transition(
            at.observation, action, taken(logits, action), value, next_value, ended, scalars
        ),
    )


def entropy(logits: Array) -> Array:
    """The entropy of each policy, from its log-probabilities."""
    return -jnp.sum(jnp.exp(logits) * logits, axis=-1)


def taken(logits: Array, action: Array) -> Array:
    """The log-probability of each cell's action."""
    return jnp.take_along_axis(logits, action[..., None], axis=-1)[..., 0]


@dataclasses.dataclass(frozen=True)
class Learner:
    """An agent with its environment, its recipe and the weights that it starts from."""

    env: Any
    params: Any
    recipe: Any
    agent: Agent
    start: Controller | None

    @classmethod
    def make(cls, env: Any, recipe: Any, params: Any, start: Controller | None) -> "Learner":
        """From a trainer's arguments. `start` decides the network, whatever the recipe's widths."""
        params = env.default_params if params is None else params
        if start is None:
            return cls(env, params, recipe, Agent.for_env(env, recipe.units, recipe.hidden), None)
        start.check_trains_in(env)
        return cls(env, params, recipe, start.agent, start)

    def first_weights(self, key: Array, observation: Array) -> Weights:
        """Random weights, apart from the actor of `start`."""
        actor, critic = self.agent.init(key, observation)
        return Weights(actor if self.start is None else self.start.actor, critic)

    def trainer(self, functions: Callable[["Learner"], tuple[Any, Any]]) -> Trainer:
        """The `Trainer` of the `init` and the `step` that `functions` makes."""
        env, given = self.env, {"recipe": self.recipe}
        parts = (*functions(self), self.recipe.steps, self._save)
        if not isinstance(env, SlicingEnv):
            return Trainer(*parts, given | {"env": env, "params": self.params})
        given |= {name: getattr(env, name) for name in ("configs", "slots", "embb", "urllc")}
        given |= {"env": type(env), "start": self.start and self.start.actor, **vars(self.params)}
        own = {
            "own_reward": env.own_reward,
            "observation": env.observation,
            **vars(env.distribution),
        }
        return Trainer(
            *parts,
            given | {name: value for name, value in own.items() if value},
            lambda notes: self._as_released(notes).trainer(functions),
            lambda **changes: self._under(**changes).trainer(functions),
        )

    def _under(self, **changes: Any) -> "Learner":
        return dataclasses.replace(self, params=self.params.replace(**changes))

    def _as_released(self, notes: Mapping[str, Any]) -> "Learner":
        """As 0.1.0 ran it: with ten observations, and eq. 7 wherever the reward is left unset."""
        defaults = Reward().values()
        own = {k: v for k, v in self.params.reward.values().items() if v != defaults[k]}
        params = self.params.replace(reward=Reward.noted(notes).replace(**own))
        sizes = (self.agent.units, self.agent.hidden, observed.PAPERS)
        agent = Agent.for_configs(self.env.configs, *sizes)
        return dataclasses.replace(self, params=params, agent=agent)

    def _save(self, path: Path, state: Any, notes: Mapping[str, Any]) -> None:
        if not isinstance(self.env, SlicingEnv) or self.env.observation:
            return save_weights(path, state.weights, notes)
        coverage = Coverage.of(self.params.scenario, ranges=self.env.distribution.ranges)
        trained = (self.env.configs, self.params.reward, coverage)
        Controller(state.weights.actor, self.agent, *trained).save(path, notes)
