import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxran.ric import dbo, rollout
from jaxran.ric.agent import Agent
from jaxran.ric.online import Online, online_trainer
from jaxran.ric.ppo import PPO, ppo_trainer

KEY = jax.random.key(0)
TINY = {"units": 8, "hidden": 16}


class Guess:
    """Four steps. The last pays for naming a secret, which only the first observation shows."""

    num_actions, default_params = 3, None

    def __init__(self, varies):
        self.varies = varies

    def reset(self, key, params):
        secret = jax.random.randint(key, (), 0, 3) if self.varies else jnp.int32(2)
        return jax.nn.one_hot(secret, 4), (secret, jnp.int32(0))

    def step(self, key, state, action, params):
        secret, time = state
        # Until the last step action 2 pays, so no action can serve as a note of the secret.
        reward = jnp.float32(action == jnp.where(time == 3, secret, 2))
        last, truncated = jax.nn.one_hot(3, 4), time == 3
        next_ = jax.tree.map(
            lambda a, b: jnp.where(truncated, a, b),
            self.reset(key, params),
            (last, (secret, time + 1)),
        )
        return *next_, reward, jnp.bool_(False), truncated, {"final_observation": last}


def test_ppo_learns_the_best_action_for_eight_seeds_under_one_compilation():
    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def train(key, rate):
        recipe = PPO(steps=20, cells=8, horizon=6, learning_rate=rate, **TINY)
        return ppo_trainer(Guess(False), recipe).run(key)[1]["reward"]

    rewards = train(jax.random.split(KEY, 8), jnp.array([0.03] * 7 + [0]))
    assert np.all(rewards[:7, -1] > 0.9) and rewards[7].mean() < 0.5


@pytest.mark.slow
def test_ppo_learns_a_task_that_needs_memory():
    sizes = {"steps": 200, "cells": 32, "horizon": 4, "units": 16, "hidden": 16}
    recipe = PPO(learning_rate=0.02, discount=0.5, entropy_weight=0.5, **sizes)
    curves = jax.jit(jax.vmap(ppo_trainer(Guess(True), recipe).run))(jax.random.split(KEY, 5))[1]
    assert np.median(4 * curves["reward"][:, -5:].mean(axis=1)) > 3.6  # 3.33 without memory


def test_algorithm_1_learns_the_best_action():
    recipe = Online(
        steps=600, actor_learning_rate=0.05, critic_learning_rate=0.01, discount=0.5, **TINY
    )
    reward = jax.jit(online_trainer(Guess(False), recipe).run)(KEY)[1]["reward"]
    assert reward[:10].mean() < 0.8 and reward[-100:].mean() > 0.9


def test_truncation_bootstraps_from_the_last_observation_and_clears_the_memory():
    env = Guess(True)
    agent = Agent.for_env(env, **TINY)
    at = rollout.begin(agent, env, None, KEY)
    weights = rollout.Weights(*agent.init(KEY, at.observation))
    act = jax.jit(lambda at: rollout.act(agent, env, None, weights, at, KEY))
    for _ in range(4):
        before, (at, seen) = at, act(at)
    memory = agent.acted(
        agent.value(weights.critic, before.critic_memory, before.observation)[0], seen.action
    )
    expected = agent.value(weights.critic, memory, jax.nn.one_hot(3, 4))[1]
    assert (
        seen.ended and expected != 0 and seen.next_value == pytest.approx(float(expected), rel=1e-4)
    )
    assert any(leaf.any() for leaf in jax.tree.leaves(before.actor_memory))
    assert not any(leaf.any() for leaf in jax.tree.leaves(at[2:]))


def test_admm_agrees_with_enumerating_the_splits():
    rng, widths = np.random.default_rng(0), np.arange(13)
    best, scale = rng.uniform(0, 12, (50, 6, 1)), rng.uniform(0.1, 1, (50, 6, 1))
    costs = scale * (widths - best) ** 2 + rng.uniform(0, 20, (50, 1, 1)) * np.exp(-widths)
    chosen = jax.jit(jax.vmap(dbo.consensus))(costs)
    enumerated = costs.mean(axis=1).argmin(axis=1)
    assert np.abs(chosen - enumerated).max() <= 1 and np.mean(chosen == enumerated) > 0.85
