"""Setayesh's Algorithm 1 in each trial: live as printed, or until it converges.

The paper runs it until its weights stop moving. At the printed step sizes that takes far more
intervals than a study can simulate. So all but `live` take larger steps with a smaller network,
and meet one recorded interval of each config in place of a fresh one.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import Controller, Reward, Scenario, SlicingEnv, standard_configs
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS
from jaxran.ric import observation as observed
from jaxran.ric.agent import Agent
from jaxran.ric.coverage import Coverage
from jaxran.ric.online import Online, online_trainer
from jaxran.run.chunks import on_devices

LARGER_STEPS = Online(actor_learning_rate=2e-3, critic_learning_rate=2e-2, units=8, hidden=16)
_CONFIGS = standard_configs(Scenario.paper())


class Table(NamedTuple):
    """What each config gives in one trial."""

    observation: Any  # [configs, the paper's observations]
    reward: Any  # [configs]

    @classmethod
    def of(cls, results: dict[str, np.ndarray], slots: int, reward: Reward) -> "Table":
        """From [trials, configs] metrics of an interval of `slots` slots."""
        mbps, ssrs = results["embb_throughput_mbps"], (results["embb_ssr"], results["urllc_ssr"])
        mhz = BLOCK_MHZ * Scenario.paper().blocks
        efficiency = mbps / (10 * mhz)
        seen = np.stack(
            [efficiency, np.log1p(results["urllc_arrived"] / (MINI_SLOTS * slots)), *ssrs]
        )
        # The network is given its last action apart from the observation.
        seen = np.pad(np.moveaxis(seen, 0, -1), [(0, 0), (0, 0), (0, observed.PAPERS - len(seen))])
        return cls(np.float32(seen), np.float32(reward(mbps, *ssrs, loss=0, mhz=mhz)))


class _Recorded(NamedTuple):
    """An environment in the gymnax protocol that never ends. Its state counts the steps.

    Its parameters are a `Table` of several trials, and it spends `stay` steps in each.
    """

    stay: int
    num_actions: int = len(_CONFIGS.embb_blocks)

    def reset(self, key: Array, tables: Table) -> tuple[Array, Array]:
        return jnp.zeros(observed.PAPERS, jnp.float32), jnp.int32(0)

    def step(self, key: Array, steps: Array, action: Array, tables: Table) -> tuple[Any, ...]:
        seen, reward = (part[steps // self.stay, action] for part in tables)
        never = jnp.bool_(False)
        return seen, steps + 1, reward, never, never, {"final_observation": seen}


def live(keys: Array, env: SlicingEnv, steps: int) -> dict[str, np.ndarray]:
    """[trials, steps] the curve of the printed algorithm, in the cell of each key."""
    recipe = Online(steps=steps)

    def learn(key: Array, _: Any) -> dict[str, Array]:
        weights_key, run_key = (jax.random.fold_in(key, stream) for stream in (1, 2))
        trainer = online_trainer(env, recipe, start=_untrained(weights_key, recipe))
        state = trainer.init(run_key)
        state = state._replace(at=state.at._replace(env_state=env.reset(key)[1]))
        return trainer._replace(init=lambda _: state).run(key)[1]

    return jax.device_get(on_devices(learn)(keys, ()))


def converged(keys: Array, tables: Table, steps: int) -> np.ndarray:
    """[trials, configs] the actions from the likeliest down, after `steps` updates.

    No action changes a later reward, so the best one is the same under any discount. This takes
    none, and halves the actor's steps. Otherwise the actor settles early on a worse config.
    """
    return hurried(keys, tables, steps, discount=0.0, actor_learning_rate=1e-3)


def hurried(keys: Array, tables: Table, steps: int, **changes: float) -> np.ndarray:
    """The same by `LARGER_STEPS`, which has the paper's discount, with any `changes` to it."""
    return _ranked(keys, Table(*(part[:, None] for part in tables)), steps, **changes)


def handed_on(keys: Array, tables: Table, steps: int) -> np.ndarray:
    """The same for an agent that has first spent `steps` in each of the other trials."""
    trials = np.arange(len(keys))
    order = (trials[:, None] + 1 + trials) % len(trials)
    return _ranked(keys, Table(*(part[order] for part in tables)), steps)


def _ranked(keys: Array, tables: Table, stay: int, **changes: float) -> np.ndarray:
    numbers = LARGER_STEPS.replace(**changes).numbers()
    logits = jax.device_get(_learner(stay)((keys, tables), numbers))
    return np.argsort(-logits, axis=1, kind="stable")


@functools.cache
def _learner(stay: int) -> Callable[[Any, Any], Array]:
    def learn(row: tuple[Array, Table], numbers: dict[str, Any]) -> Array:
        key, tables = row
        weights_key, run_key = (jax.random.fold_in(key, stream) for stream in (1, 2))
        recipe = LARGER_STEPS.replace(steps=stay * len(tables.reward), **numbers)
        start = _untrained(weights_key, recipe)
        trainer = online_trainer(_Recorded(stay), recipe, tables, start=start)
        weights, at, *_ = trainer.run(run_key)[0]
        return start.agent.logits(weights.actor, at.actor_memory, at.observation)[1]

    return on_devices(learn)


def _untrained(key: Array, recipe: Online) -> Controller:
    """Random weights that read the paper's observations alone."""
    agent = Agent.for_configs(_CONFIGS, recipe.units, recipe.hidden, observed.PAPERS)
    actor = agent.init(key, observed.HIGH)[0]
    return Controller(actor, agent, _CONFIGS, Reward.paper(), Coverage({}))
