"""The slicing environment with a user's own observation, action and reward."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Flow, Slice

KEY = jax.random.key(0)
CELL = jaxran.Scenario(
    flows={"video": Flow(users=2, slice="video"), "phones": Flow(users=2)},
    slices={"video": Slice()},
    blocks=10,
)
ENV = jaxran.SlicingEnv(
    CELL,
    slots=50,
    intervals=2,
    embb=jaxran.schedulers.round_robin,
    distribution=jaxran.Distribution({"flows.phones.users": (1, 2)}),
    observation=lambda usual, metrics: {
        "users": jnp.expm1(usual[15]),
        "mbps": metrics.flows["video"].throughput_mbps,
    },
    action=lambda share: {"video": Slice(min_share=share[0], max_share=share[0])},
    action_bounds=([0.0], [0.8]),
    reward=lambda metrics, scenario: metrics.flows["video"].prb_share.sum(),
)


def test_a_real_action_sets_the_share():
    keys, shares = jax.random.split(KEY, 16), np.linspace(0.1, 1, 16)[:, None]
    first, state = jax.vmap(ENV.reset)(keys)
    assert set(first["users"].round().tolist()) == {3, 4} and not first["mbps"].any()
    seen, _, rewards, _, _, info = jax.vmap(ENV.step)(keys, state, shares)
    np.testing.assert_allclose(
        rewards / rewards[-1], np.minimum(shares[:, 0], 0.8) / 0.8, atol=0.03
    )
    np.testing.assert_allclose(
        seen["mbps"].sum(axis=1), info["flows.video.throughput_mbps"], rtol=1e-5
    )


def test_gymnasium_takes_its_spaces():
    gymnasium = pytest.importorskip("gymnasium")
    from gymnasium.utils.env_checker import check_env

    env = gymnasium.make("jaxran.gym:Slicing-v0", scenario=CELL, slots=2, **ENV._given).unwrapped
    assert env.action_space.high == pytest.approx(0.8) and env.observation_space["mbps"].shape == (
        2,
    )
    check_env(env, skip_render_check=True)


def test_what_cannot_work_is_refused():
    with pytest.raises(jaxran.InputError, match="action and action_bounds together"):
        ENV.but(action_bounds=None)
    with pytest.raises(jaxran.InputError, match="train/ppo_"):
        jaxran.ppo_trainer(ENV, jaxran.PPO())
    with pytest.raises(jaxran.InputError, match="a table holds the usual"):
        jaxran.record_outcomes(KEY, ENV, jaxran.Distribution(), 4)


def test_the_default_reward_prices_loss_above_its_target_and_released_ones_do_not():
    def of(reward, loss):
        return float(reward(0.0, 1.0, 1.0, loss, 1.0))

    assert of(jaxran.Reward(), 0.001) == pytest.approx(-np.log10(2))
    assert of(jaxran.Reward(), 0.099) == pytest.approx(-2 - 9.8)
    released = {k: v for k, v in jaxran.Reward().values().items() if k != "excess_weight"}
    assert of(jaxran.Reward.noted({"reward": released}), 0.099) == pytest.approx(-2)
