"""Setayesh's Algorithm 1 as printed: one cell, and a one-step TD update after every interval."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.ric.agent import MAX_HIDDEN, MAX_UNITS
from jaxran.ric.controller import Controller
from jaxran.ric.rollout import Learner, Position, Weights, act, begin
from jaxran.run.training import MAX_STEPS, Trainer
from jaxran.settings import Settings, number, size

_SETTLED = 1e-6  # learning stops when a step moves neither network this far (line 13)


class Online(Settings):
    """Algorithm 1's settings, with the paper's values. The real-valued ones can be traced."""

    steps: int = size(100, 1, MAX_STEPS, doc="Intervals, each with one update")
    actor_learning_rate: ArrayLike = number(1e-5, 0, 10, doc="Plain SGD's rate for the actor")
    critic_learning_rate: ArrayLike = number(1e-4, 0, 10, doc="Plain SGD's rate for the critic")
    discount: ArrayLike = number(0.99, 0, 1, doc="Weight of the next interval's value")
    units: int = size(256, 1, MAX_UNITS, doc="LSTM units, in the actor and in the critic")
    hidden: int = size(512, 1, MAX_HIDDEN, doc="Width of the layer after the LSTM")


class State(NamedTuple):
    """An agent in training."""

    weights: Weights
    at: Position
    settled: Array
    key: Array


def online_trainer(
    env: Any, recipe: Online, params: Any = None, *, start: Controller | None = None
) -> Trainer:
    """A `Trainer` of the LSTM controller by eqs. 22 and 23.

    The critic follows the whole gradient of the TD error, both values in it. Gradients reach back
    one interval; the LSTM's state from before is taken as given. Coupled cells share the weights,
    which follow the mean of their gradients.

    Args:
        env: A `SlicingEnv`, or any gymnax environment with discrete actions.
        recipe: The sizes and rates of the training.
        params: The environment's parameters, in place of its defaults.
        start: A controller to train further. Its network takes the place of the recipe's.

    Returns:
        A trainer like that of `ppo_trainer`, whose curve also has the `td_error`.

    Example:
        state, curve = jax.jit(online_trainer(env, Online()).run)(jax.random.key(0))
    """
    return Learner.make(env, recipe, params, start).trainer(_functions)


def _functions(learner: Learner) -> tuple[Any, Any]:
    env, params, recipe, agent = learner.env, learner.params, learner.recipe, learner.agent
    valid = recipe.check()

    def init(key: Array) -> State:
        weights_key, env_key, key = jax.random.split(key, 3)
        at = begin(agent, env, params, env_key)
        weights = checks.nan_unless(valid, learner.first_weights(weights_key, at.observation))
        return State(weights, at, jnp.bool_(False), key)

    def step(state: State) -> tuple[State, dict[str, Array]]:
        key, step_key = jax.random.split(state.key)

        def loss(weights: Weights) -> tuple[Array, Any]:
            at, seen = act(agent, env, params, weights, state.at, step_key)
            error = seen.scalars["reward"] + recipe.discount * seen.next_value - seen.value
            actor = -jax.lax.stop_gradient(error) * seen.log_probability
            total = recipe.actor_learning_rate * actor + recipe.critic_learning_rate * error**2 / 2
            return total.mean(), (at, jax.tree.map(jnp.mean, seen.scalars | {"td_error": error}))

        change, (at, scalars) = jax.grad(loss, has_aux=True)(state.weights)
        weights = jax.tree.map(
            lambda w, d: jnp.where(state.settled, w, w - d), state.weights, change
        )
        small = jnp.maximum(*map(optax.tree.norm, change)) < _SETTLED
        return State(weights, at, state.settled | small, key), scalars

    return init, step
