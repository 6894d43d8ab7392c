"""One step of an agent in its environment, as both trainers take it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.ric.agent import Agent, Controller, Memory
from jaxran.ric.env import SlicingEnv, choose

TRACKED = ("embb_throughput_mbps", "embb_ssr", "urllc_ssr")  # in the curve, if `info` has them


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
    """What a step showed."""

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
    return Position(env_state, observation, agent.forget(), agent.forget())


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
    scalars = {"reward": reward} | {name: info[name] for name in TRACKED if name in info}
    scalars = {name: jnp.float32(scalar) for name, scalar in scalars.items()}
    scalars["entropy"] = -jnp.sum(jnp.exp(logits) * logits)
    next_value = jnp.where(terminated, 0, next_value)
    return (
        Position(env_state, observation, *choose(ended, (agent.forget(),) * 2, memories)),
        Transition(at.observation, action, logits[action], value, next_value, ended, scalars),
    )


def made_from(env: Any, params: Any, recipe: Any) -> dict[str, Any]:
    """`Trainer.settings` for a training in `env`."""
    if not isinstance(env, SlicingEnv):
        return {"recipe": recipe, "env": env, "params": params}
    fixed = {name: getattr(env, name) for name in ("configs", "slots", "embb", "urllc")}
    return {"recipe": recipe, "env": type(env), **fixed, **vars(params)}


def saver(agent: Agent, env: Any) -> Callable[[Path, Any, Mapping[str, Any]], None]:
    """`Trainer.save` for a state with `weights`."""
    return lambda path, state, notes: Controller(state.weights.actor, agent, env.configs).save(
        path, notes
    )
