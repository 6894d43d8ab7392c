"""The environment and its users on coupled cells."""

import gymnasium
import jax
import numpy as np
import pytest

import jaxran
from jaxran import InputError, Scenario, SliceConfig, SlicingEnv, network, radio, schedulers
from jaxran.cell.batch import cell_keys
from jaxran.ric import contest
from jaxran.run.intervals import mean_interval

KEY = jax.random.key(0)
HALL = network.FactorySH(length_m=60, width_m=20, columns=3, rows=1)
SCENARIO = Scenario(embb_users=2, urllc_users=0, blocks=2, layout=HALL)
HALF, WHOLE = (SliceConfig(embb_blocks=n, shared_blocks=0, urllc_blocks=0) for n in (1, 2))
OPTIONS = {"configs": [HALF, WHOLE], "slots": 2, "intervals": 2, "embb": schedulers.round_robin}
ENV = SlicingEnv(SCENARIO, **OPTIONS)


def test_each_cell_has_its_own_action_observation_and_reward():
    env = gymnasium.make("jaxran.gym:Slicing-v0", scenario=SCENARIO, **OPTIONS).unwrapped

    def step(action):
        env.reset(seed=0)
        return env.step(np.array(action))

    (observation, mean, *_, crowded), alone = step([1, 1, 1]), step([1, 0, 0])
    assert env.observation_space.contains(observation) and env.action_space.shape == (3,)
    assert alone[0][:, 6].tolist() == [1, 0.5, 0.5]
    assert alone[-1]["embb_throughput_mbps"][0] > crowded["embb_throughput_mbps"][0]
    assert mean == pytest.approx(crowded["cell_rewards"].mean())
    with pytest.raises(InputError, match="one for each of 3 cells"):
        jax.eval_shape(ENV.step, KEY, jax.eval_shape(ENV.reset, KEY)[1], np.zeros(2, int))


def test_gymnaxs_log_wrapper_and_spaces_work_in_a_scan():
    env = pytest.importorskip("gymnax.wrappers.purerl").LogWrapper(ENV)

    def step(state, key):
        action = ENV.action_space().sample(key)
        observation, state, reward, *_, info = env.step(key, state, action, ENV.default_params)
        return state, (observation, action, reward, info)

    first = env.reset(KEY, ENV.default_params)[1]
    _, (observations, actions, rewards, info) = jax.lax.scan(step, first, jax.random.split(KEY, 6))
    assert ENV.observation_space().contains(observations[0])
    assert actions.shape == (6, 3) and set(np.ravel(actions).tolist()) == {0, 1}
    np.testing.assert_allclose(rewards, info["cell_rewards"].mean(axis=1), atol=1e-6)
    returns = rewards.reshape(3, 2).sum(axis=1)
    np.testing.assert_allclose(info["returned_episode_returns"][1::2], returns, atol=1e-6)


def test_both_trainers_give_all_cells_one_policy():
    tiny = {"steps": 2, "units": 2, "hidden": 2}
    ppo = jaxran.ppo_trainer(ENV, jaxran.PPO(cells=7, minibatches=1, horizon=2, **tiny))
    online = jaxran.online_trainer(ENV, jaxran.Online(**tiny))
    (many, curve), (one, other) = (jax.eval_shape(each.run, KEY) for each in (ppo, online))
    assert many.at.observation.shape[:-1] == (3, 3) and one.at.observation.shape[:-1] == (3,)
    assert many.weights == one.weights and curve["urllc_loss"].shape == other["reward"].shape


def test_a_contests_intervals_are_across_networks():
    rivals, controller = contest.Contest(ENV, cell_keys(KEY, 0, 4)), None
    assert rivals.players(controller, True, 1) == ["best_single", "oracle", "rp", "drra"]
    entries = dict(rivals.entries(controller, False, 0))
    row = contest.standings(entries, 0)[contest.ORACLE]
    rewards = entries[contest.ORACLE].record["reward"]
    assert row["cells"] == 12
    assert row["reward"] == pytest.approx(mean_interval(rewards.reshape(4, -1).mean(axis=1)))


def test_policies_for_the_papers_link_are_left_out_under_nr():
    env = SlicingEnv(Scenario(phy=radio.Nr(bandwidth_mhz=20, ideal=True)))
    rivals = contest.Contest(env, cell_keys(KEY, 0, 4))
    assert env.num_actions <= 12 and rivals.players(None, True, 1)[2:] == ["rp"]
    with pytest.raises(InputError, match="papers' link"):
        rivals.baseline("drra")
