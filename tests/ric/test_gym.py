import os
import pickle
import warnings

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jaxran
from jaxran import InputError, Scenario, SliceConfig

NAME = "jaxran.gym:Slicing-v0"
CONFIGS = [SliceConfig(embb_power_share=share) for share in (0.75, 0.25)]
ENDLESS = {"configs": CONFIGS, "slots": 5, "embb": jaxran.schedulers.round_robin}
OPTIONS = ENDLESS | {"intervals": 3}
CHEAP = ENDLESS | {"slots": 1, "scenario": Scenario(embb_users=2, urllc_users=0)}


@pytest.mark.parametrize("x64", [False, True])
def test_gymnasiums_checker_has_no_complaint_even_in_overload(x64):
    with jax.enable_x64(x64), warnings.catch_warnings():
        warnings.simplefilter("error")
        scenario = Scenario(urllc_packets_per_ms=200)
        env = gymnasium.make(NAME, scenario=scenario, **OPTIONS)
        check_env(env.unwrapped, skip_render_check=True)
        env.reset()
        with pytest.raises(InputError, match="action"):
            env.step(2)


def test_the_vector_env_repeats_by_seed_and_restarts():
    envs = gymnasium.make_vec(NAME, num_envs=2, intervals=3, **CHEAP)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)

    def episode(seed):
        envs.reset(seed=seed)
        return [envs.step(np.array([0, 0])) for _ in range(4)]

    first, again, other = episode(1), episode(1), episode(2)
    np.testing.assert_array_equal(first[2][0], again[2][0])
    assert not np.allclose(first[2][0], other[2][0]) and not np.allclose(*first[2][0])
    assert [step[3].all() for step in first] == [False, False, True, False]
    assert first[2][0][:, :15].any() and not first[3][0][:, :15].any()
    np.testing.assert_allclose(first[2][4]["episode"]["r"], sum(step[1] for step in first), 1e-5)


def test_masked_resets_and_lists_of_seeds_match_gymnasiums_own_vector_env():
    def trace(mode):
        envs = gymnasium.make_vec(NAME, 2, mode, max_episode_steps=2, **CHEAP)
        seen = [envs.reset(seed=[5, 9])[:1], envs.step([0, 1])[:4]]
        seen.append(envs.reset(options={"reset_mask": np.array([True, False])})[:1])
        seen += [envs.step([1, 0])[:4] for _ in range(4)]
        seen.append(envs.reset(seed=3, options={"reset_mask": np.array([False, True])})[:1])
        return np.hstack([*map(np.ravel, jax.tree.leaves([*seen, envs.step([0, 0])[:4]]))])

    np.testing.assert_allclose(trace("vector_entry_point"), trace("sync"), atol=1e-5)


def test_an_episode_can_be_longer_than_the_default_and_be_pickled_and_drawn():
    env = gymnasium.make(NAME, intervals=103, render_mode="rgb_array", **CHEAP)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(102)] == [False] * 102
    frame = env.render()
    assert frame.dtype == np.uint8 and frame.shape[2] == 3 and frame.std() > 10
    copy = pickle.loads(pickle.dumps(env))
    _, reward, _, truncated, _ = env.step(1)
    assert truncated and copy.step(1)[1:4] == (reward, False, True)


@pytest.mark.parametrize(
    ("options", "intervals"),
    [({}, 100), ({"intervals": 150}, 150), ({"max_episode_steps": 7}, 100)],
)
def test_the_time_limit_survives_a_remake_from_the_spec(options, intervals):
    env = gymnasium.make(gymnasium.make(NAME, **options).spec)
    assert env.unwrapped._cells.env.default_params.max_steps_in_episode == intervals
    assert env.spec.max_episode_steps == options.get("max_episode_steps")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore")
def test_a_forked_worker_names_spawn_and_does_not_hang():
    gymnasium.make(NAME, **CHEAP).reset()
    envs = gymnasium.make_vec(NAME, 1, "async", {"context": "fork"})
    envs.reset_async()
    with pytest.raises(gymnasium.error.Error, match="spawn"):
        envs.reset_wait(timeout=60)
    envs.close(terminate=True)
