"""The environment on flows and slices, and under a link that needs a warm-up."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Controller, Flow, InputError, Scenario, Slice, SlicingEnv, radio, schedulers
from jaxran.cell import timeline
from jaxran.cell.batch import cell_keys
from jaxran.ops.compiler import anywhere
from jaxran.ric import actions, contest
from jaxran.ric.observation import NAMES

KEY = jax.random.key(0)
FLOWS = {
    "bulk": Flow(users=2, distances_m=[100, 1000], min_rate_mbps=3, slice="a"),
    "video": Flow(
        users=3, active_users=1, distances_m=[10] * 3, rate_mbps=60, deadline_ms=2, slice="b"
    ),
}
CELL = Scenario(blocks=4, shadowing_db=0, flows=FLOWS, slices={"a": Slice(), "b": Slice()})
SHARES = [{"a": Slice(dedicated_share=share)} for share in (0.25, 0.75)]
ENV = SlicingEnv(CELL, configs=SHARES, slots=20)


def test_an_action_is_a_simulation_under_its_shares():
    state, videos = ENV.reset(KEY)[1], []
    for action, shares in enumerate(SHARES):
        _, _, reward, *_, info = ENV.step(KEY, state, action)
        scenario = CELL.replace(slices=dict(CELL.slices) | shares)
        bulk, video = jaxran.simulate(KEY, scenario, jaxran.SliceConfig(), 20).flows.values()
        mbps = [flow.throughput_mbps.sum() for flow in (bulk, video)]
        loss, ssr = video.lost.sum() / video.arrived.sum(), (bulk.ssr.sum() + video.ssr[0]) / 3
        shown = [info[f"flows.{name}.throughput_mbps"] for name in FLOWS]
        np.testing.assert_allclose([*shown, info["flows.video.loss"]], [*mbps, loss], rtol=1e-4)
        expected = 0.2 * sum(mbps) / 2.88 - 5 * max(0.9 - ssr, 0) - np.log10(1 + loss / 1e-3)
        expected -= 100 * max(loss - 1e-3, 0)
        assert reward == pytest.approx(float(expected), abs=1e-3)
        videos.append(mbps[1])
    assert videos[0] > 2 * videos[1] > 0


def test_each_coupled_cell_has_its_own_shares():
    hall = jaxran.network.FactorySH(length_m=40, width_m=20, columns=2, rows=1)
    flows = {"bulk": Flow(users=1, slice="a")}
    scenario = Scenario(blocks=2, layout=hall, flows=flows, slices={"a": Slice()})
    caps = [{"a": Slice(max_share=share)} for share in (0, 1)]
    env = SlicingEnv(scenario, configs=caps, slots=1, embb=schedulers.round_robin)
    state = jax.jit(env.reset)(KEY)[1]
    for action in ([0, 1], [1, 0]):
        mbps = env.step(KEY, state, np.array(action))[-1]["flows.bulk.throughput_mbps"]
        assert (mbps > 0).tolist() == action


def test_the_observation_covers_the_present_users_of_all_flows():
    alarms = Flow(devices="bulk", packets_per_ms=0.7, mini_slots=True)
    env = SlicingEnv(CELL.replace(flows=FLOWS | {"alarms": alarms}))
    seen = dict(zip(NAMES, np.asarray(jax.jit(env.reset)(KEY)[0]), strict=True))
    counts = [seen[n] for n in ("embb_users", "urllc_users", "embb_demand", "urllc_demand")]
    np.testing.assert_allclose(np.expm1(counts), [3, 2, (2 * 3 + 60) / 2.88, 0.2], rtol=1e-4)
    edge_db = 30 - 128.1 - (-174 + 9 + 10 * np.log10(2.88e6))
    for name, decades in {"embb_sinr_p50": 1, "embb_sinr_third": 2, "urllc_sinr_p50": 0.5}.items():
        assert 150 * seen[name] - 50 == pytest.approx(edge_db + 37.6 * decades, 1e-4)


def test_a_change_of_load_reaches_a_flow_by_slot():
    params = ENV.default_params.replace(load=jaxran.LoadChanges(load_change_probability=1))
    state = ENV.reset(KEY)[1]
    infos = [ENV.step(jax.random.key(seed), state, 0, params)[-1] for seed in range(20)]
    factors, arrived = ([each[name] for each in infos] for name in ("load_factor", "urllc_arrived"))
    assert np.ptp(factors) > 1
    np.testing.assert_allclose(arrived, 100 * np.array(factors), rtol=0.35)


def test_schedulers_and_actions_follow_the_scenario():
    env = SlicingEnv().but(scenario=CELL)
    assert (
        env.embb is schedulers.mlwdf and env.but(scenario=Scenario()).embb is schedulers.guarantee
    )
    least = np.transpose([each.min_share for each in env.configs.slices.values()])
    np.testing.assert_allclose(
        least, [(0, 0), *((1 - n / 10, n / 10) for n in range(11))], atol=1e-9
    )
    assert np.all(env.configs.shared_blocks == 4)

    capped = {"a": Slice(dedicated_share=0.5), "b": Slice(max_share=0.2)}
    a, b = SlicingEnv(CELL.replace(slices=capped)).configs.slices.values()
    assert (a.least().min(), a.least().max(), b.least().max()) == (0.5, 1, 0.2)

    unsliced = SlicingEnv(Scenario(flows={"bulk": Flow(users=2)})).configs
    assert unsliced.embb_numerology.tolist() == [0, 1, 2] and np.all(unsliced.shared_blocks == 12)


@pytest.mark.parametrize(
    ("scenario", "action", "said"),
    [
        (CELL, {"c": Slice()}, "slice in configs"),
        (CELL, {"a": 0.5}, "values of Slice"),
        (CELL, dict.fromkeys("ab", Slice(min_share=0.6)), "more than 1"),
        (Scenario(), {"a": Slice()}, "need a scenario with slices"),
    ],
)
def test_wrong_shares_are_refused(scenario, action, said):
    with pytest.raises(InputError, match=said):
        SlicingEnv(scenario, configs=[action])


def test_a_controller_of_shares_is_stored_with_them(tmp_path):
    trainer = jaxran.online_trainer(ENV, jaxran.Online(units=2, hidden=2))
    trainer.save(tmp_path / "weights", jax.jit(trainer.init)(KEY), {})
    controller = Controller.load(tmp_path / "weights")
    assert controller.configs == ENV.configs
    assert len(np.unique(controller.agent.codes, axis=0)) == 2
    assert controller.for_env(ENV.but(configs=SHARES[::-1])).env_actions == (1, 0)
    assert not controller.coverage.excludes(CELL)
    assert controller.coverage.excludes(Scenario()).startswith("flows")
    for other in (SlicingEnv(CELL), SlicingEnv(Scenario(blocks=4))):
        with pytest.raises(InputError, match="lacks 2"):
            controller.for_env(other)


def test_a_contest_tells_shares_apart_and_has_no_baselines():
    assert len(actions.distinct(ENV.configs, CELL)[0]) == 2
    rivals = contest.Contest(ENV, cell_keys(KEY, 0, 2))
    assert rivals.players(None, True, 1) == ["best_single", "oracle"]


@pytest.mark.parametrize(("deadline_ms", "said"), [(None, "no deadline"), (30, "30 ms")])
def test_a_table_of_outcomes_refuses_lasting_queues(deadline_ms, said):
    env = ENV.but(scenario=CELL.replace(**{"flows.video.deadline_ms": deadline_ms}))
    with pytest.raises(InputError, match=f"video can wait.* {said}.*ppo_trainer"):
        jaxran.record_outcomes(KEY, env, jaxran.Distribution(), 4)


def test_only_an_episodes_first_step_warms_up():
    scenario = Scenario(embb_users=2, urllc_users=0, blocks=2, phy=radio.Nr(ideal=True))
    config, how = jaxran.SliceConfig(), {"embb": schedulers.round_robin}
    env = SlicingEnv(scenario, configs=[config], slots=25, intervals=2, **how)
    keys = jax.random.split(KEY)
    step = jax.vmap(lambda key, state: env.step(key, state, 0))
    state = jax.jit(jax.vmap(env.reset))(keys)[1].replace(time=jnp.array([0, 1], jnp.int32))
    slots, rates = [], []
    for _ in range(3):
        _, state, *_, info = step(keys, state)
        slots.append(state.cell.dynamics.slot.tolist())
        rates.append(info["embb_throughput_mbps"][0])
    assert slots == [[125, 0], [0, 125], [125, 0]]

    cell = timeline.warm_up(jaxran.init(keys[0], scenario), scenario, config, **how)
    for rate in rates[:2]:
        cell = jaxran.advance(cell.clear_metrics(), scenario, config, 25, **how)
        assert rate == pytest.approx(float(cell.metrics().embb_throughput_mbps), rel=1e-4)


def test_a_branch_on_anywhere_is_skipped_under_vmap():
    taken = []

    def branch(flag):
        jax.lax.cond(
            anywhere(flag), lambda: jax.debug.callback(lambda: taken.append(1)), lambda: None
        )

    mapped = jax.jit(jax.vmap(jax.vmap(branch)))
    for flags, times in (([[False, False]] * 2, 0), ([[False, False], [False, True]], 1)):
        mapped(jnp.array(flags))
        jax.effects_barrier()
        assert len(taken) == times
