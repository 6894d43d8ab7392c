"""Training on a distribution: its draws, its table of outcomes, and the weights' range."""

import json

import jax
import numpy as np
import pytest

import jaxran
from jaxran import Controller, Distribution, InputError, Scenario, SliceConfig, SlicingEnv, radio
from jaxran.ric import observation, outcomes, replay
from jaxran.ric.coverage import Coverage
from jaxran.ric.one_of import OneOf

KEY = jax.random.key(0)
CONFIGS = [SliceConfig(embb_power_share=share) for share in (0.25, 0.5, 0.75)]


def test_draws_fill_their_ranges_and_wide_ones_on_a_log_scale():
    ranges = {"embb_users": (2, 4), "urllc_users": (1, 2), "radius_m": (100, 600)}
    spread = Distribution(ranges | {"power_w": (0.1, 10)}, {"antennas": [1, 2]})
    kinds = spread.kinds(Scenario(), ["embb_users"])
    sizes = {(each.embb_users, each.urllc_users, each.antennas) for each in kinds}
    assert sizes == {(4, users, antennas) for users in (1, 2) for antennas in (1, 2)}
    drawn = spread.draw(np.random.default_rng(0), Scenario(), 10_000, ["embb_users"])
    assert set(drawn.pop("embb_users")) == {2, 3, 4}
    medians = {name: np.median(values) for name, values in drawn.items()}
    assert medians == pytest.approx({"radius_m": 350, "power_w": 1}, rel=0.05)
    radius_m = spread.draw(np.random.default_rng(0), Scenario(), 10_000, corners=True)["radius_m"]
    assert np.mean(abs(radius_m - 350) > 500 / 3) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("ranges", "said"),
    [
        ({"radius": (1, 2)}, "radius_m"),
        ({"radius_m": (600, 100)}, "low to high"),
        ({"radius_m": (100, 300, 600)}, "two values"),
        ({"antennas": (1, 4)}, "under choices"),
        ({"embb_users": (1, 999)}, "embb_users"),
        ({"blocks": (6, 12)}, "bandwidth"),
    ],
)
def test_a_wrong_range_is_refused(ranges, said):
    with pytest.raises(InputError, match=said):
        jaxran.record_outcomes(KEY, SlicingEnv(configs=CONFIGS), Distribution(ranges), 4)


def test_screening_keeps_what_some_cell_needs_and_not_a_second_copy():
    rewards = np.array([[1, 0.99, 0, 0.9], [1, 0.99, 0, 0.9], [0, 0, 1, 0.1]])
    assert outcomes.shortlist(rewards, 2).tolist() == [0, 2]


def test_a_padded_cell_is_close_to_the_cell_without_its_absent_users(tmp_path):
    at = {"radius_m": 400, "min_distance_m": 400, "shadowing_db": 0, "blocks": 3, "urllc_users": 0}
    config = SliceConfig(embb_numerology=2, embb_blocks=3, shared_blocks=0, urllc_blocks=0)
    env = SlicingEnv(Scenario(embb_users=2, min_rate_mbps=6, **at), configs=[config], slots=100)
    spread = Distribution({"embb_users": (2, 3)})
    table = jaxran.record_outcomes(KEY, env, spread, 32, folder=tmp_path)
    pairs = np.isclose(np.expm1(table.first[:, observation.NAMES.index("embb_users")]), 2)
    first, state = jax.jit(env.reset)(KEY)
    seen = env.but(slots=3000).step(KEY, state, 0)[0]
    assert 5 < pairs.sum() < 27 and 0.2 < seen[2] < 0.9
    np.testing.assert_allclose(table.first[pairs][0], first, 1e-5)
    # Padding shifts this SSR by 0.04. Counting the absent user as satisfied would add 0.16.
    np.testing.assert_allclose(table.seen[pairs].mean(axis=(0, 1, 2)), seen[:15], atol=0.06)
    (file,) = tmp_path.iterdir()
    written = file.stat().st_mtime_ns
    again = jaxran.record_outcomes(KEY, env, spread, 32, folder=tmp_path)
    assert np.array_equal(again.seen, table.seen) and file.stat().st_mtime_ns == written


def test_one_of_several_traffic_models_sends_what_that_model_sends():
    models, link = (
        (radio.Poisson(), radio.Periodic()),
        radio.Link(Scenario(), "urllc", 4, load_per_ms=1.5),
    )

    @jax.jit
    def packets(model):
        return model(KEY, radio.model.init_state(model, KEY, link), link)[1]

    for index, model in enumerate(models):
        np.testing.assert_array_equal(packets(OneOf(models, index)), packets(model))


def test_replay_learns_from_what_it_tries(tmp_path):
    """Cells look alike at first, and the config that loses no packets differs among them."""
    cells, env = 96, SlicingEnv(configs=CONFIGS)
    seen = np.full((cells, 2, 2, observation.OUTCOMES), 0.95, np.float32)
    seen[..., 11:] = 0
    seen[..., 10] = 0.1 * (np.arange(cells)[:, None, None] % 2 == np.arange(2)[:, None])
    first = np.full((cells, len(observation.NAMES)), 0.47, np.float32)
    first[:, : observation.OUTCOMES] = 0
    actions, coverage = np.tile([0, 2], (cells, 1)), Coverage.of(Scenario())
    table = outcomes.Outcomes(actions, first, seen, np.arange(cells), coverage)
    trainer = jaxran.replay_trainer(
        env, table, jaxran.Replay(steps=400, cells=24, horizon=3, hidden=32)
    )
    state, curve = jax.jit(trainer.run)(KEY)
    assert curve["regret"][-20:].mean() < 0.45 * 5.95  # 5.95 with no learning, and 1 / 3 at best
    trainer.save(tmp_path / "weights", state, {})
    controller = Controller.load(tmp_path / "weights")
    assert controller.agent.shortlist == (0, 2) and controller.reward == jaxran.Reward()
    assert controller.coverage.excludes(Scenario(radius_m=100)) == "radius_m = 100.0"
    further = jaxran.online_trainer(env, jaxran.Online(), start=controller)
    assert further.settings["start"] is controller.actor
    with pytest.raises(InputError, match="other configs"):
        jaxran.ppo_trainer(SlicingEnv(), jaxran.PPO(), start=controller)


def test_replay_draws_noisy_cells_less_often():
    rewards = np.tile(np.arange(8.0)[:, None], (3, 1, 2))
    rewards[1, 2:, 0] += 0.03 * 2**0.5 * np.array([1, -1] * 3)  # a noise of 0.03 in each interval
    rewards[2, 0, 0] -= 5  # of a config that is never a contender
    np.testing.assert_allclose(replay._chances(rewards), [0.4, 0.2, 0.4])


def test_the_shipped_controller_knows_its_range():
    coverage = Controller.load().coverage
    inside = Scenario(embb_users=12, urllc_users=2, radius_m=100, traffic=radio.Bursts())
    assert not coverage.excludes(inside) and not coverage.excludes(jaxran.preset("paper").scenario)
    assert coverage.excludes(inside.replace(radius_m=601)) == "radius_m = 601.0"
    assert "traffic.on_share" in coverage.excludes(inside.replace(**{"traffic.on_share": 0.1}))
    assert coverage.excludes(jaxran.preset("factory").scenario)


def test_outside_its_range_the_shipped_controller_is_left_out(jaxran_cli):
    cell = ("--blocks", 1, "--embb-users", 1, "--urllc-users", 0, "--embb", "round_robin")
    sizes = ("--slots", 1, "--intervals", 1, "--cells", 4, "--no-baselines")
    code, text, notes = jaxran_cli("evaluate", "policies", *cell, *sizes, "--json")
    result = json.loads(text)
    assert code == 0 and "not trained for embb_users = 1" in notes
    assert list(result["policies"]) == ["best_single", "oracle"]
    assert result["gain_over_best_single"] is None and result["gap_closed"] is None
