"""Training on a table of outcomes, in which every config's reward is known in every cell.

In an episode the controller picks configs, and sees what they gave in one of a cell's two recorded
intervals. It is scored on the other one, so it gains nothing by trusting noise. The gradient is
that of the policy's mean reward over all configs, which needs no critic and no samples of reward.
The network also forecasts what each config will give. That tells it far more about a cell than the
best config does, so it needs fewer cells.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.tree_util import Partial

from jaxran import checks
from jaxran.ric import observation as observed
from jaxran.ric.agent import MAX_HIDDEN, MAX_UNITS, Agent, Memory
from jaxran.ric.controller import TRAINED_FOR_OTHERS, Controller
from jaxran.ric.env import SlicingEnv
from jaxran.ric.outcomes import Outcomes
from jaxran.ric.rollout import entropy
from jaxran.run.training import MAX_STEPS, PEAK_RATE_DOC, Pace, Trainer
from jaxran.settings import Settings, number, size

_HELD_OUT_ONE_IN = 12  # of the table's groups of four cells, and of a batch's episodes
_LAST_ENTROPY = 0.1  # of the first weight
_CONTENDERS = 6  # a cell's best configs, whose rewards tell how noisy it is
_QUIET = 0.03  # cells whose rewards have less noise than this count about alike
_FINE = 0.1  # a forecast's error counts as its square up to here, and linearly beyond


class Replay(Settings):
    """The settings of `replay_trainer`. The real-valued ones can be traced."""

    steps: int = size(10_000, 1, MAX_STEPS, doc="Updates")
    cells: int = size(96, _HELD_OUT_ONE_IN, 2**16, doc="Episodes in an update")
    horizon: int = size(4, 1, 1000, doc="Intervals in an episode")
    learning_rate: Any = number(5e-3, 0, 1, doc=PEAK_RATE_DOC)
    weight_decay: Any = number(2e-4, 0, 1, doc="Share of each weight that an update takes off")
    entropy_weight: Any = number(0.1, 0, 100, doc="In units of reward; it falls to a tenth")
    forecast_weight: Any = number(0.5, 0, 100, doc="Weight of the error in forecasting outcomes")
    units: int = size(32, 1, MAX_UNITS, doc="LSTM units")
    hidden: int = size(256, 1, MAX_HIDDEN, doc="Width of the layer after the LSTM")


class Weights(NamedTuple):
    """The actor, and a linear forecast from its hidden layer."""

    actor: Any
    forecast: Array  # [hidden, shortlist, 3]


class State(NamedTuple):
    """An actor in training."""

    weights: Weights
    optimizer: Any
    key: Array
    step: Array


def replay_trainer(
    env: SlicingEnv, outcomes: Outcomes, recipe: Replay, *, start: Controller | None = None
) -> Trainer:
    """A `Trainer` of the LSTM controller on recorded outcomes. It simulates nothing.

    One cell in twelve is never trained on, and the curve's `held_out_regret` is how far the reward
    there falls short of the best recorded one.

    Args:
        env: The one that the outcomes were recorded in. Its reward may be another.
        outcomes: From `record_outcomes`.
        recipe: The sizes and rates of the training.
        start: A controller to train further. Its network takes the place of the recipe's.

    Returns:
        A trainer whose curve also has the `regret` on the cells trained on, in units of reward.
        `Controller.load(path)` reads its weights.

    Example:
        train_in_folder(replay_trainer(env, outcomes, Replay()), key, "results/ric")
    """
    valid, params = recipe.check(), env.default_params
    sizes = start.agent if start else recipe
    count = start.agent.observations if start else len(observed.NAMES)
    shortlist = tuple(np.unique(outcomes.actions).tolist())
    agent = Agent.for_configs(env.configs, sizes.units, sizes.hidden, count, shortlist)
    if start is not None:
        start.check_trains_in(env)
        checks.require(start.agent.codes.shape == agent.codes.shape, TRAINED_FOR_OTHERS)
    pace, rewards = Pace(recipe.learning_rate, recipe.steps), outcomes.rewards(env)
    is_held_out = np.arange(len(rewards)) // 4 % _HELD_OUT_ONE_IN == 0
    checks.require(not is_held_out.all(), "the table needs more than four cells")
    trained = recipe.cells - recipe.cells // _HELD_OUT_ONE_IN
    chances = _chances(rewards[~is_held_out])
    table = jax.device_put(outcomes._replace(coverage=None))  # type: ignore[arg-type]

    def init(key: Array) -> State:
        weights_key, key = jax.random.split(key)
        actor = start.actor if start else agent.init(weights_key, outcomes.first[0])[0]
        forecast = jnp.zeros((agent.hidden, len(shortlist), 3), jnp.float32)
        weights = checks.nan_unless(valid, Weights(actor, forecast))
        return State(weights, pace.adam().init(weights), key, jnp.int32(0))

    def step(pace: Pace, state: State) -> tuple[State, dict[str, Array]]:
        key, own_key, held_key, play_key = jax.random.split(state.key, 4)
        own = jax.random.choice(own_key, np.flatnonzero(~is_held_out), (trained,), p=chances)
        held = jax.random.choice(held_key, np.flatnonzero(is_held_out), (recipe.cells - trained,))
        done = state.step / pace.steps
        bonus = recipe.entropy_weight * _LAST_ENTROPY**done
        change = params.load.load_change_probability

        def loss(weights: Weights) -> tuple[Array, dict[str, Array]]:
            rows, keys = (
                jnp.concatenate([own, held]),
                jax.random.split(play_key, recipe.horizon + 1),
            )
            scores = _episodes(agent, weights, table, jnp.asarray(rewards), rows, keys, change)
            curve = {name: values[:, :trained].mean() for name, values in scores.items()}
            gain = -curve["regret"] + bonus * curve["entropy"] + curve.pop("log_on_shortlist")
            total = recipe.forecast_weight * curve["forecast_error"] - gain
            return total, curve | {"held_out_regret": scores["regret"][:, trained:].mean()}

        gradient, curve = jax.grad(loss, has_aux=True)(state.weights)
        changes, moments = pace.adam().update(gradient, state.optimizer)
        kept = 1 - recipe.weight_decay * (1 - done)
        weights = jax.tree.map(lambda weight, d: kept * weight + d, state.weights, changes)
        return State(weights, moments, key, state.step + 1), curve

    def save(path: Path, state: State, notes: Mapping[str, Any]) -> None:
        controller = Controller(
            state.weights.actor, agent, env.configs, params.reward, outcomes.coverage
        )
        controller.save(path, notes)

    made_from = {"recipe": recipe, "outcomes": outcomes, "configs": env.configs}
    made_from |= {"reward": params.reward, "load": params.load, "start": start and start.actor}

    def under(reward: Any) -> Trainer:
        return replay_trainer(env.but(reward=reward), outcomes, recipe, start=start)

    return Trainer(init, Partial(step, pace), recipe.steps, save, made_from, under=under)


def _chances(rewards: np.ndarray) -> np.ndarray:
    """[cells] how often to train on each: noisy cells less, since their rankings are often luck."""
    contenders = np.argsort(-rewards.mean(axis=-1), axis=1)[:, :_CONTENDERS]
    apart = np.take_along_axis(rewards[..., 0] - rewards[..., 1], contenders, axis=1)
    chances = 1 / (apart.std(axis=1) / 2**0.5 + _QUIET)
    return chances / chances.sum()


def _episodes(
    agent: Agent,
    weights: Weights,
    table: Outcomes,
    rewards: Array,
    rows: Array,
    keys: Array,
    change: Any,
) -> dict[str, Array]:
    """[intervals, episodes] the policy's mean results in the table's `rows`."""
    shown, first = jax.random.randint(keys[0], rows.shape, 0, 2), table.first[rows]

    def interval(carry: tuple[Memory, Array, Array], key: Array) -> tuple[Any, dict[str, Array]]:
        (memory, observation, rows), (change_key, action_key) = carry, jax.random.split(key)
        rows = jnp.where(
            jax.random.uniform(change_key, rows.shape) < change, table.changed[rows], rows
        )
        hidden = agent.hidden_layer(weights.actor, memory, observation)
        memory, logits = agent.logits(weights.actor, memory, observation)
        listed = jnp.searchsorted(
            jnp.array(agent.shortlist), table.actions[rows], method="compare_all"
        )
        forecast = jnp.tensordot(hidden, weights.forecast, 1)
        forecast = jnp.take_along_axis(forecast, listed[..., None], axis=1)
        recorded = jnp.take_along_axis(logits, table.actions[rows], axis=1)
        policy, reward = jax.nn.log_softmax(recorded), rewards[rows, :, 1 - shown]
        unseen = table.seen[rows, :, 1 - shown]
        loss = unseen[..., observed.NAMES.index("urllc_loss")]
        mean_reward = jnp.sum(jnp.exp(policy) * reward, axis=1)
        scores = {
            "reward": mean_reward,
            "regret": reward.max(axis=1) - mean_reward,
            "urllc_loss": jnp.sum(jnp.exp(policy) * loss, axis=1),
            "forecast_error": _forecast_error(forecast, unseen),
            "entropy": entropy(policy),
            "log_on_shortlist": jax.nn.logsumexp(recorded, axis=1),
        }
        column = jax.random.categorical(action_key, policy)
        observation = first.at[:, : observed.OUTCOMES].set(table.seen[rows, column, shown])
        return (agent.acted(memory, table.actions[rows, column]), observation, rows), scores

    return lax.scan(interval, (agent.forget(first), first, rows), keys[1:])[1]


def _forecast_error(forecast: Array, outcomes: Any) -> Array:
    """[episodes] on the default reward's scale. Differences between configs count most."""
    efficiency, ssr, loss = (
        outcomes[..., observed.NAMES.index(name)]
        for name in ("efficiency", "embb_ssr", "urllc_loss")
    )
    error = forecast - jnp.stack(
        [2 * efficiency, 5 * (1 - ssr), jnp.log10(1 + 1e3 * loss)], axis=-1
    )
    error -= 0.7 * error.mean(axis=1, keepdims=True)
    return optax.huber_loss(error, delta=_FINE).sum(axis=-1).mean(axis=1) / _FINE
