"""Setayesh's Algorithm 1 in each trial: live as printed, or until it converges.

The paper runs it until its weights stop moving. At the printed step sizes that takes far more
intervals than a study can simulate. So `converged` takes larger steps with a smaller network, and
meets one recorded interval of each config in place of a fresh one.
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


class _Recorded:
    """An environment in the gymnax protocol whose parameters are a `Table`. It never ends."""

    num_actions = len(_CONFIGS.embb_blocks)

    def reset(self, key: Array, table: Table) -> tuple[Array, tuple[()]]:
        return jnp.zeros(observed.PAPERS, jnp.float32), ()

    def step(self, key: Array, state: tuple[()], action: Array, table: Table) -> tuple[Any, ...]:
        seen, never = table.observation[action], jnp.bool_(False)
        return seen, state, table.reward[action], never, never, {"final_observation": seen}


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
    """[trials] the likeliest action after `steps` updates."""
    return jax.device_get(_learner(steps)((keys, tables), LARGER_STEPS.numbers()))


@functools.cache
def _learner(steps: int) -> Callable[[Any, Any], Array]:
    def learn(row: tuple[Array, Table], numbers: dict[str, Any]) -> Array:
        weights_key, run_key = (jax.random.fold_in(row[0], stream) for stream in (1, 2))
        recipe = LARGER_STEPS.replace(steps=steps, **numbers)
        start = _untrained(weights_key, recipe)
        weights, at, *_ = online_trainer(_Recorded(), recipe, row[1], start=start).run(run_key)[0]
        return start.agent.logits(weights.actor, at.actor_memory, at.observation)[1].argmax()

    return on_devices(learn)


def _untrained(key: Array, recipe: Online) -> Controller:
    """Random weights that read the paper's observations alone."""
    agent = Agent.for_configs(_CONFIGS, recipe.units, recipe.hidden, observed.PAPERS)
    actor = agent.init(key, observed.HIGH)[0]
    return Controller(actor, agent, _CONFIGS, Reward.paper(), Coverage({}))
