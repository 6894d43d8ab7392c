"""Recurrent PPO (Schulman et al., 2017) over many cells at once."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.ops.compiler import choose
from jaxran.ric.agent import MAX_HIDDEN, MAX_UNITS, Agent, Memory
from jaxran.ric.controller import Controller
from jaxran.ric.rollout import Learner, Position, Transition, Weights, act, begin, entropy, taken
from jaxran.run.chunks import mean_over_devices, spread
from jaxran.run.training import MAX_STEPS, PEAK_RATE_DOC, Pace, Trainer
from jaxran.settings import Settings, number, size

MAX_TRANSITIONS = 2**22  # cells x horizon
_AT_ONCE = 2**14  # transitions in one backward pass on a device


class PPO(Settings):
    """PPO's settings. The real-valued ones can be traced."""

    steps: int = size(300, 1, MAX_STEPS, doc="Updates, each on one fresh rollout")
    cells: int = size(64, 1, MAX_TRANSITIONS, doc="Cells run at once")
    horizon: int = size(20, 1, 10_000, doc="Intervals in a rollout; gradients reach back as far")
    epochs: int = size(3, 1, 100, doc="Passes over each rollout")
    minibatches: int = size(2, 1, MAX_TRANSITIONS, doc="Groups of cells in a pass; divides cells")
    learning_rate: ArrayLike = number(2e-3, 0, 1, doc=PEAK_RATE_DOC)
    discount: ArrayLike = number(0.99, 0, 0.9999, doc="Weight of the next interval's value")
    gae_lambda: ArrayLike = number(0.5, 0, 1, doc="How far advantages look past the critic")
    clip: ArrayLike = number(0.2, 0, 1, doc="Most that an update changes an action's probability")
    entropy_weight: ArrayLike = number(0.15, 0, 1, doc="Bonus for exploring; it falls to nothing")
    units: int = size(256, 1, MAX_UNITS, doc="LSTM units, in the actor and in the critic")
    hidden: int = size(512, 1, MAX_HIDDEN, doc="Width of the layer after the LSTM")

    def check(self) -> checks.Flag:
        checks.size("cells", self.cells, 1, MAX_TRANSITIONS // self.horizon)
        divides = self.cells % self.minibatches == 0
        checks.require(divides, f"minibatches must divide cells ({self.cells})")
        return super().check()


class State(NamedTuple):
    """An agent in training."""

    weights: Weights
    optimizer: Any
    at: Position  # [cells]
    key: Array
    step: Array


class Rollout(NamedTuple):
    """One cell's experience, or one network's."""

    memories: tuple[Memory, Memory]  # the actor's and the critic's at the start
    seen: Transition  # [horizon]
    advantage: Array  # [horizon] in the critic's units


def ppo_trainer(
    env: Any, recipe: PPO, params: Any = None, *, start: Controller | None = None
) -> Trainer:
    """A `Trainer` of the LSTM controller by recurrent PPO.

    The critic learns (1 - discount) times the value, which has the size of one reward. Coupled
    cells share the weights and each has its own reward; a minibatch rounds up to whole networks.

    Args:
        env: A `SlicingEnv`, or any gymnax environment with discrete actions.
        recipe: The sizes and rates of the training.
        params: The environment's parameters, in place of its defaults.
        start: A controller to train further. Its network takes the place of the recipe's.

    Returns:
        A trainer whose curve has the mean `reward` of an interval and the policy's `entropy`. A
        `SlicingEnv` adds `embb_throughput_mbps`, the SSRs and `urllc_loss`, and under its usual
        observation `Controller.load(path)` reads the weights.

    Example:
        state, curve = jax.jit(ppo_trainer(env, PPO(steps=50)).run)(jax.random.key(0))
    """
    return Learner.make(env, recipe, params, start).trainer(_functions)


def _functions(learner: Learner) -> tuple[Any, Any]:
    env, params, recipe, agent = learner.env, learner.params, learner.recipe, learner.agent
    valid = recipe.check()
    pace = Pace(recipe.learning_rate, recipe.steps)
    together = math.prod(getattr(env, "cell_axes", ()))  # cells that share an episode
    group = -(-recipe.cells // (recipe.minibatches * together))
    episodes = group * recipe.minibatches

    def init(key: Array) -> State:
        weights_key, env_key, key = jax.random.split(key, 3)
        at = jax.vmap(lambda k: begin(agent, env, params, k))(jax.random.split(env_key, episodes))
        weights = checks.nan_unless(valid, learner.first_weights(weights_key, at.observation[0]))
        return State(weights, pace.adam().init(weights), at, key, jnp.int32(0))

    def collect(row: tuple[Position, Array], common: Any) -> tuple[Position, Rollout]:
        (start, key), (weights, params, discounts) = row, common
        keys = jax.random.split(key, recipe.horizon)
        end, seen = lax.scan(lambda at, k: act(agent, env, params, weights, at, k), start, keys)
        memories = (start.actor_memory, start.critic_memory)
        return end, Rollout(memories, seen, advantages(seen, *discounts))

    def step(pace: Pace, state: State) -> tuple[State, dict[str, Array]]:
        key, rollout_key, order_key = jax.random.split(state.key, 3)
        rows = (state.at, jax.random.split(rollout_key, episodes))
        discounts = recipe.discount, recipe.gae_lambda
        at, rollouts = spread(collect)(rows, (state.weights, params, discounts))
        scale = (rollouts.advantage.mean(), rollouts.advantage.std() + 1e-8)
        bonus = recipe.entropy_weight * (1 - state.step / pace.steps)
        optimizer = pace.adam(recipe.epochs * recipe.minibatches)

        def gradients(common: Any, numbers: Array) -> Any:
            weights, batch, *constants = common

            def total(weights: Weights) -> Array:
                part = jax.tree.map(lambda leaf: leaf[numbers], batch)
                losses = jax.vmap(lambda one: _loss(agent, weights, one, *constants))(part)
                return jnp.sum(losses * (numbers < group))

            return jax.grad(total)(weights)

        def update(carry: tuple[Weights, Any], cells: Array) -> tuple[tuple[Weights, Any], None]:
            batch = jax.tree.map(lambda leaf: leaf[cells], rollouts)
            common = (carry[0], batch, scale, recipe.clip, bonus)
            gradient = mean_over_devices(
                gradients, common, group, max(_AT_ONCE // (recipe.horizon * together), 1)
            )
            changes, moments = optimizer.update(gradient, carry[1])
            return (jax.tree.map(jnp.add, carry[0], changes), moments), None

        orders = jax.vmap(lambda k: jax.random.permutation(k, episodes))(
            jax.random.split(order_key, recipe.epochs)
        )
        learned, _ = lax.scan(update, (state.weights, state.optimizer), orders.reshape(-1, group))
        return State(*learned, at, key, state.step + 1), jax.tree.map(
            jnp.mean, rollouts.seen.scalars
        )

    return init, Partial(step, pace)


def advantages(seen: Transition, discount: Any, gae_lambda: Any) -> Array:
    """[horizon] generalised advantage estimates. None reaches across the end of an episode."""
    errors = (1 - discount) * seen.scalars["reward"] + discount * seen.next_value - seen.value

    def back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = (now[0] + jnp.where(now[1], 0, discount * gae_lambda * later)).astype(
            later.dtype
        )
        return advantage, advantage

    return lax.scan(back, jnp.zeros_like(seen.value[0]), (errors, seen.ended), reverse=True)[1]


def _loss(
    agent: Agent,
    weights: Weights,
    rollout: Rollout,
    scale: tuple[Array, Array],
    clip: Any,
    bonus: Any,
) -> Array:
    def replay(memories: tuple[Memory, Memory], seen: Transition) -> tuple[Any, Any]:
        actor_memory, logits = agent.logits(weights.actor, memories[0], seen.observation)
        critic_memory, value = agent.value(weights.critic, memories[1], seen.observation)
        memories = (agent.acted(actor_memory, seen.action), agent.acted(critic_memory, seen.action))
        memories = choose(seen.ended, (agent.forget(seen.observation),) * 2, memories)
        return memories, (taken(logits, seen.action), value, entropy(logits))

    seen = rollout.seen
    log_probability, value, entropies = lax.scan(replay, rollout.memories, seen)[1]
    advantage = (rollout.advantage - scale[0]) / scale[1]
    ratio = jnp.exp(log_probability - seen.log_probability)
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    return jnp.mean((value - seen.value - rollout.advantage) ** 2 / 2 - gain - bonus * entropies)
