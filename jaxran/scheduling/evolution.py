"""Training the learned scheduler by evolution strategies (Salimans et al., 2017).

Whether a user is satisfied shows only after hundreds of decisions, so whole episodes are scored.
Each random change of the weights plays against its opposite, with the same users, fading and
packets. The difference of their scores is then due to the weights alone.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from jaxran import checks
from jaxran.cell import series
from jaxran.cell.metrics import Metrics
from jaxran.cell.timeline import CellState, waiting_for
from jaxran.run.chunks import spread
from jaxran.run.training import MAX_STEPS, PEAK_RATE_DOC, Pace, Trainer
from jaxran.scenario import Scenario
from jaxran.schedulers.learned_weights import MAX_WIDTH, Learned
from jaxran.scheduling.env import SchedulingEnv
from jaxran.settings import Settings, number, size

SLOTS = 400  # in an episode of the command
_STRETCH = 100  # slots. The warm-up and the episode are turns of one loop, which compiles once.
_LENIENCE = 3.0  # times its target, at which a user's loss halves the smooth part of its score
_MOST_DIFFERENCE = 3.0  # root mean squares that one pair may count for


class Evolution(Settings):
    """The settings of `evolution_trainer`. The real-valued ones can be traced."""

    steps: int = size(100, 1, MAX_STEPS, doc="Updates")
    pairs: int = size(32, 1, 2**14, doc="Pairs of episodes in an update, in each environment")
    noise: Any = number(0.05, 1e-6, 10, doc="Standard deviation of the change to each weight")
    learning_rate: Any = number(0.03, 0, 1, doc=PEAK_RATE_DOC)
    throughput_weight: Any = number(
        0.02, 0, 100, doc="Score for each e-fold of a cell's throughput"
    )
    width: int = size(16, 1, MAX_WIDTH, doc="Of the network's two layers")


class State(NamedTuple):
    """A scheduler in training."""

    scheduler: Learned
    optimizer: Any
    key: Array


def evolution_trainer(
    envs: SchedulingEnv | Sequence[SchedulingEnv],
    recipe: Evolution,
    *,
    start: Learned | None = None,
) -> Trainer:
    """A `Trainer` of one learned scheduler, to satisfy the most users of a lane that goes by slot.

    Args:
        envs: Each gives scenarios, a lane, the other schedulers and the length of an episode, which
            rounds up to a multiple of 100 slots. A `reward` of your own takes the place of the
            share of users satisfied. The network has its own inputs and outputs.
        recipe: The sizes and rates of the training.
        start: A scheduler to train further. By default the training begins from `mlwdf`.

    Returns:
        A trainer whose state has the `scheduler`. Its curve has the mean `reward`, the share
        `users_satisfied` and `throughput_mbps`. `schedulers.learned(path)` reads its weights.

    Example:
        trainer = evolution_trainer(SchedulingEnv(jaxran.load("cell.toml"), slots=400), Evolution())
        state, curve = train_in_folder(trainer, key, "results/scheduler")
    """
    envs = [envs] if isinstance(envs, SchedulingEnv) else list(envs)
    checks.require(bool(envs), "envs must hold a SchedulingEnv")
    for env in envs:
        checks.require(
            not env.lane.mini_slots, "the learned scheduler needs a flow that goes by slot"
        )
    valid, pace = recipe.check(), Pace(recipe.learning_rate, recipe.steps)

    def init(key: Array) -> State:
        weights_key, key = jax.random.split(key)
        first = checks.nan_unless(valid, start or Learned.untrained(weights_key, recipe.width))
        return State(first, pace.adam().init(first), key)

    def step(pace: Pace, state: State) -> tuple[State, dict[str, Array]]:
        key, *keys = jax.random.split(state.key, 1 + len(envs))
        each = [_gradient(*both, state.scheduler, recipe) for both in zip(envs, keys, strict=True)]
        gradient, curve = jax.tree.map(lambda *values: sum(values) / len(values), *each)
        changes, moments = pace.adam().update(gradient, state.optimizer)
        return State(optax.apply_updates(state.scheduler, changes), moments, key), curve

    def save(path: Path, state: State, notes: Mapping[str, Any]) -> None:
        state.scheduler.save(path, notes)

    played = {
        str(number): {"lane": env.lane.name, "slots": env.slots, **vars(env.default_params)}
        | vars(env.distribution)
        | ({"reward": env.own_reward} if env.own_reward else {})
        for number, env in enumerate(envs)
    }
    return Trainer(
        init,
        Partial(step, pace),
        recipe.steps,
        save,
        {"recipe": recipe, "env": played, "start": start},
    )


def _gradient(
    env: SchedulingEnv, key: Array, scheduler: Learned, recipe: Evolution
) -> tuple[Learned, dict[str, Array]]:
    """The direction in which the score falls, and the mean scores."""
    weights, as_scheduler = ravel_pytree(scheduler)
    noise_key, drops_key = jax.random.split(key)
    changes = jax.random.normal(noise_key, (recipe.pairs, len(weights)), weights.dtype)
    keep = None if env.own_reward is None else series.Each(env.reward)

    def pair(row: tuple[Array, Array], common: tuple[Any, ...]) -> dict[str, Array]:
        (key, change), (weights, params, recipe) = row, common
        cell, drawn = env.dropped(key, params)
        scenario = params.scenario.replace(**drawn)

        def episode(sign: Array) -> dict[str, Array]:
            own = {env.lane.name: as_scheduler(weights + sign * recipe.noise * change)}
            schedulers = params.schedulers | own
            settling = scenario.phy.settling_slots()
            warming, rest = divmod(settling, _STRETCH)

            def stretch(cell: CellState, counts: Any, slots: int = _STRETCH) -> Any:
                how = slots, counts, keep, env.shape, schedulers
                return series.stretch(cell, scenario, params.config, *how)

            first = waiting_for(cell, settling)
            first = stretch(first, False, rest)[0] if rest else first
            counts = jnp.arange(-warming, -(-env.slots // _STRETCH)) >= 0
            last, rewards = lax.scan(stretch, first, counts)
            scores = _scores(last.metrics(), scenario, env, recipe)
            return scores if rewards is None else scores | {"reward": rewards[warming:].mean()}

        return jax.vmap(episode)(jnp.array([1.0, -1.0]))

    rows = jax.random.split(drops_key, recipe.pairs), changes
    scores = spread(pair)(rows, (weights, env.default_params, recipe))
    worse = scores["reward"][:, 1] - scores["reward"][:, 0]
    worse = jnp.clip(
        worse / jnp.sqrt(jnp.mean(worse**2) + 1e-12), -_MOST_DIFFERENCE, _MOST_DIFFERENCE
    )
    return as_scheduler(worse @ changes / recipe.pairs), jax.tree.map(jnp.mean, scores)


def _scores(
    metrics: Metrics, scenario: Scenario, env: SchedulingEnv, recipe: Evolution
) -> dict[str, Array]:
    """Half of a user's score is whether it was satisfied, and half a smooth form of that."""
    flows = {member.name: metrics.flows[member.name] for member in env.lane.members}
    targets = {name: scenario.all_flows()[name].target() for name in flows}
    users = jnp.maximum(sum(flow.present.sum() for flow in flows.values()), 1)
    satisfied = sum(flow.satisfied.sum() for flow in flows.values()) / users
    nearly = sum(
        jnp.sum(flow.present * flow.ssr / (1 + flow.loss / (_LENIENCE * targets[name])))
        for name, flow in flows.items()
    )
    mbps = jnp.mean(sum(flow.throughput_mbps.sum(axis=-1) for flow in flows.values()))
    reward = (satisfied + nearly / users) / 2 + recipe.throughput_weight * jnp.log(mbps + 1e-3)
    return {"reward": reward, "users_satisfied": satisfied, "throughput_mbps": mbps}
