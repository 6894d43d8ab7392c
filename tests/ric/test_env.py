import jax
import numpy as np
import pytest

import jaxran
from jaxran import InputError, LoadChanges, Reward, Scenario, SliceConfig, SlicingEnv, radio
from jaxran.ric.observation import NAMES

KEY = jax.random.key(0)
CONFIGS = [SliceConfig(embb_power_share=share) for share in (0.75, 0.25)]
OPTIONS = {"configs": CONFIGS, "slots": 5, "intervals": 3, "embb": jaxran.schedulers.round_robin}
ENV = SlicingEnv(Scenario(), **OPTIONS)


def test_a_step_is_a_simulation_scored_by_the_reward():
    first, state = ENV.reset(KEY)
    observation, _, reward, *_ = ENV.step(KEY, state, 1)
    cell = jaxran.simulate(KEY, Scenario(), CONFIGS[1], 5, embb=OPTIONS["embb"])
    mbps, embb_ssr, urllc_ssr = cell.embb_throughput_mbps, cell.embb_ssr, cell.urllc_ssr
    loss, short = cell.urllc_lost / cell.urllc_arrived + 1e-6, 5 * max(0.9 - embb_ssr, 0)
    expected = 0.2 * mbps / 8.64 - short - np.log10(1 + loss / 1e-3) - 100 * (loss - 1e-3)
    assert loss > 0.01 and reward == pytest.approx(float(expected), rel=2e-6)
    equation_7 = 0.01 * mbps - short - 5 * max(0.99 - urllc_ssr, 0)
    reward = ENV.step(KEY, state, 1, ENV.default_params.replace(reward=Reward.paper()))[2]
    assert reward == pytest.approx(float(equation_7), abs=1e-5)
    measured = [mbps / 86.4, np.log1p(cell.urllc_arrived / 35), embb_ssr, urllc_ssr]
    expected = [*measured, 0.5, 1, 8 / 12, 2 / 12, 2 / 12, 0.25, loss]
    np.testing.assert_allclose(observation[:11], expected, 1e-5)
    assert observation[11:15].sum() == pytest.approx(float(loss), abs=2e-6)
    assert not first[:15].any()
    np.testing.assert_allclose(first[15:], observation[15:], 1e-6)


def test_equation_7_ignores_the_loss_and_the_band():
    assert Reward.paper(urllc_weight=10)(50, 0.8, 0.98, 0.3, 9) == pytest.approx(0.5 - 0.5 - 0.1)


def test_the_observation_has_the_users_demands_and_link_budgets():
    distances = {"embb_distances_m": [100, 1000, 10], "urllc_distances_m": [1000]}
    scenario = Scenario(embb_users=3, urllc_users=1, shadowing_db=0, **distances)
    env = SlicingEnv(scenario.replace(traffic=radio.Periodic()), configs=CONFIGS)
    seen = dict(zip(NAMES, np.asarray(jax.jit(env.reset)(KEY)[0]), strict=True))
    edge_db = 30 - 128.1 - (-174 + 9 + 10 * np.log10(8.64e6))
    for name, decades in {"weakest": 0, "p25": 0.5, "second": 1, "p50": 1, "strongest": 2}.items():
        assert 150 * seen[f"embb_sinr_{name}"] - 50 == pytest.approx(edge_db + 37.6 * decades, 1e-4)
    assert 150 * seen["urllc_sinr_third"] - 50 == pytest.approx(edge_db, 1e-4)
    counts = np.expm1(
        [seen[n] for n in ("embb_users", "embb_demand", "urllc_demand", "burstiness")]
    )
    np.testing.assert_allclose(counts, [3, 12 / 8.64, 1.5 / 7, 1 - 1.5 / 7], rtol=0.02)


def test_episodes_truncate_and_restart_under_gymnaxs_log_wrapper():
    env, rewards = pytest.importorskip("gymnax.wrappers.purerl").LogWrapper(ENV), []
    _, state = env.reset(KEY, ENV.default_params)
    for time in range(3):
        observation, state, reward, terminated, truncated, info = env.step(
            KEY, state, 0, ENV.default_params
        )
        rewards.append(reward)
        assert (terminated, truncated) == (False, time == 2)
        assert ENV.observation_space().contains(info["final_observation"])
    assert not observation[:15].any() and info["final_observation"][:15].any()
    assert state.env_state.time == 0
    assert info["returned_episode_returns"] == pytest.approx(sum(rewards))
    assert ENV.action_space().n == 2


def test_the_load_changes_only_if_asked():
    def loads(probability):
        params = ENV.default_params.replace(load=LoadChanges(load_change_probability=probability))
        state = ENV.reset(KEY)[1]
        steps = [ENV.step(jax.random.key(seed), state, 0, params) for seed in range(40)]
        return np.array([step[-1]["urllc_packets_per_ms"] for step in steps])

    assert np.all(loads(0) == 1.5)
    changed = loads(0.5)
    assert 10 < np.sum(changed != 1.5) < 30 and changed.min() >= 0.5 and changed.max() <= 4.5


@pytest.mark.parametrize("action", [-1, 2, 0.5])
def test_an_action_out_of_range_is_an_error_or_nan(action):
    state = ENV.reset(KEY)[1]
    with pytest.raises(InputError, match="action"):
        ENV.step(KEY, state, action)
    if isinstance(action, int):  # the compiled step, as a traced action meets it
        assert np.isnan(ENV._step(KEY, state, action, ENV.default_params)[2])


def test_another_band_is_filled():
    def used(env):
        return (
            env.configs.embb_blocks + env.configs.shared_blocks + env.configs.urllc_blocks
        ).tolist()

    wide, counts = Scenario(blocks=135), {"embb_blocks": 4, "shared_blocks": 4}
    assert set(used(SlicingEnv().but(scenario=wide))) == {135}
    own = [SliceConfig(), *(SliceConfig(**counts, urllc_blocks=blocks) for blocks in (4, 1))]
    assert used(ENV.but(configs=own).but(scenario=wide)) == [135, 135, 9]
    with pytest.raises(InputError, match="for 12 blocks"):
        ENV.step(KEY, ENV.reset(KEY)[1], 0, ENV.default_params.replace(scenario=wide))


def test_a_preset_brings_its_schedulers_unless_others_are_given():
    factory, own = jaxran.preset("factory"), jaxran.schedulers.round_robin
    for env in (SlicingEnv(factory), SlicingEnv().but(scenario=factory)):
        assert (env.default_params.scenario, env.embb, env.urllc) == (factory[0], *factory[2:])
    for env in (
        SlicingEnv(factory, embb=own),
        SlicingEnv().but(scenario=factory, embb="round_robin"),
    ):
        assert (env.embb, env.urllc) == (own, factory.urllc)


@pytest.mark.parametrize(
    "argument",
    [
        {"scenario": "factory"},
        {"reward": "paper"},
        {"load": 0.1},
        {"embb": 3},
        {"urllc": ["serve_first"]},
        {"configs": 3},
        {"configs": [(8, 2, 2)]},
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(argument):
    for make in (SlicingEnv, ENV.but):
        with pytest.raises(InputError, match=f"{next(iter(argument))} .*must be"):
            make(**argument)
