import jax
import numpy as np
import pytest
from scipy import stats

import jaxran
from jaxran import Scenario, SliceConfig, SlicingEnv, radio, schedulers
from jaxran.cell.batch import cell_keys
from jaxran.learn import scoring
from jaxran.report import policy_tables
from jaxran.ric import contest, dbo
from jaxran.ric.contest import Contest
from jaxran.ric.episodes import FIXED, EpisodeRunner, PolicyInput
from jaxran.run.intervals import Interval

KEY = jax.random.key(0)
KEYS = cell_keys(KEY, 0, 2)
SMALL = Scenario(embb_users=2, urllc_users=0, blocks=2)
ENV = SlicingEnv(SMALL, configs=[SliceConfig()], slots=2, intervals=1, embb=schedulers.round_robin)
CONTEST = Contest(ENV, KEYS)


def throughput(played):
    return played.play(FIXED).record["embb_throughput_mbps"]


@pytest.mark.parametrize(
    "changes",
    [
        {"embb": schedulers.max_rate},
        {"configs": [SliceConfig(embb_power_share=0.1)]},
        {"slots": 3},
        {"scenario": SMALL.replace(blocks=4)},
    ],
)
def test_a_changed_contest_has_its_own_environment(changes):
    changed = CONTEST.under(**changes)
    for each in (changed, CONTEST):
        env = each._runner(contest.CONTROLLER)[0].env
        assert (env.embb, env.slots, env.shape) == (each.env.embb, each.env.slots, each.env.shape)
        assert env.configs == each.env.configs
    if "slots" in changes:
        assert not np.allclose(throughput(changed), throughput(CONTEST))


def test_other_numbers_reuse_what_is_compiled():
    louder = CONTEST.under(scenario=SMALL.replace(power_w=4))
    assert louder._runner(contest.CONTROLLER) == CONTEST._runner(contest.CONTROLLER)
    assert np.all(throughput(louder) > throughput(CONTEST))


@pytest.mark.parametrize("kind", ["rbg", "unsafe_rbg"])
def test_keys_of_any_type_meet_the_cells_of_simulate(kind):
    key = jax.random.key(3, impl=kind)
    played = throughput(Contest(ENV, cell_keys(key, 0, 2), _runners=CONTEST._runners))
    cells = jaxran.simulate_cells(key, SMALL, SliceConfig(), 2, 2, embb=ENV.embb)
    np.testing.assert_allclose(played[:, 0], cells.embb_throughput_mbps, rtol=1e-5)
    problems = scoring.draw_problems(key, "embb", SMALL, 2)
    assert not scoring.score_scheduler(key, ENV.embb, problems).flagged.any()


def test_rehearsals_and_dbos_samples_meet_fresh_fading():
    frozen = SMALL.replace(fading=radio.Multipath(speed_kmh=0), blocks=1)
    env = ENV.but(scenario=frozen, configs=dbo.orthogonal_configs(frozen))
    runner = EpisodeRunner(env, 2)
    rates = [
        runner.play(FIXED, env.default_params, KEYS, 0, 1, rehearsal=round)["embb_throughput_mbps"]
        for round in range(3)
    ]
    assert len(np.unique(rates)) == 6
    observation, state = env.reset(KEY)
    seen = PolicyInput(KEY, observation, state, 0, env.default_params)
    costs = jax.jit(lambda seen: dbo.sampled_costs(env, seen))(seen)
    assert len(np.unique(costs[:, 0])) == dbo.SAMPLES


def test_a_rehearsal_meets_the_loads_of_a_whole_episode():
    changing = CONTEST.under(load=jaxran.LoadChanges(load_change_probability=0.5), intervals=2)
    runner, params = changing._runner(contest.CONTROLLER)[0], changing.env.default_params
    loads = runner.play(FIXED, params, KEYS, 0, 200, rehearsal=1)["urllc_packets_per_ms"]
    assert np.mean(loads == 1.5) == pytest.approx((0.5 + 0.25) / 2, abs=0.07)


def test_dbo_counts_each_users_load():
    config = SliceConfig(embb_blocks=10, shared_blocks=0, urllc_blocks=2)
    by_factors = dbo._crowded_out(Scenario(urllc_users=2, load_factors=[1, 5]), config)
    evenly = dbo._crowded_out(Scenario(urllc_users=2, urllc_packets_per_ms=4.5), config)
    assert by_factors == pytest.approx(np.array(evenly)) and min(evenly) > 0


@pytest.mark.parametrize("load", [0, 0.5, 1.5, 3.5, 20])
def test_dbo_reserves_the_fewest_blocks_that_keep_urllcs_target(load):
    scenario, packets = Scenario(urllc_packets_per_ms=load), np.arange(100)
    configs = SliceConfig(
        embb_blocks=12 - np.arange(13), shared_blocks=0, urllc_blocks=np.arange(13)
    )
    configs = jax.tree.map(lambda field: np.broadcast_to(field, 13), configs)
    chances = stats.poisson.pmf(packets, 4 * load / 7)
    excess = np.array([chances @ np.maximum(packets - blocks // 2, 0) for blocks in range(13)])
    rewards = {jaxran.Reward.paper(): 0.01 * 4, jaxran.Reward(): 1e-3 * 4 * load / 7}
    for reward, allowed in rewards.items():
        expected = min(np.sum(excess > allowed), 11)
        assert jax.jit(dbo.reserved)(scenario, configs, reward) == expected
    wider_costs_more = np.tile(np.arange(13.0), (6, 1))
    assert jax.jit(dbo.consensus)(wider_costs_more, expected) == expected


@pytest.mark.parametrize(
    ("gain", "possible", "said"),
    [
        ((0.2, 0.1, 0.3), (0.4, 0.3, 0.5), "closes 50 %"),
        ((0.2, 0.1, 0.3), (0.001, -0.01, 0.012), "no gap"),
        ((-0.2, -0.3, -0.1), (0.001, -0.01, 0.012), "does worse"),
    ],
)
def test_no_share_is_given_of_a_gap_that_may_be_0(gain, possible, said):
    table = {
        name: {"difference": {"reward": Interval(*limits)}}
        for name, limits in ((contest.CONTROLLER, gain), (contest.ORACLE, possible))
    }
    assert said in policy_tables._gap(table)
    assert np.isnan(contest.gap_closed(table)) == ("closes" not in said)


@pytest.mark.parametrize("link", ["nr", "shannon"])
def test_twins_do_not_fill_the_shortlist(link, monkeypatch):
    """One lucky interval favours the twins of a poor split. Longer rehearsals know better."""
    scenario = Scenario(phy=radio.Nr(bandwidth_mhz=20, ideal=True)) if link == "nr" else Scenario()
    env = SlicingEnv(scenario, configs=jaxran.config_grid(scenario.blocks))
    split = np.arange(216) // 3 % 12
    played = []

    def rehearsed(self, runner, policy, choices, intervals, round):
        played.append(choices.shape[1])
        choices = np.broadcast_to(choices, (2, choices.shape[1]))
        rewards = 1.0 * (split[choices] == 5) + 2.0 * (split[choices] == 2) * (round == 1)
        return {"reward": rewards - split[choices] / 100, "action": choices}

    monkeypatch.setattr(Contest, "_rehearsed", rehearsed)
    monkeypatch.setattr(Contest, "_score", lambda self, runner, policy, choices: choices)
    chosen = Contest(env, KEYS).yardsticks()
    assert split[chosen[contest.BEST_SINGLE]] == 5 and np.all(split[chosen[contest.ORACLE]] == 5)
    assert played[0] == (12 if link == "nr" else 216)


def test_a_baseline_is_tuned_or_takes_each_variant_in_turn(monkeypatch):
    def rehearsed(self, runner, policy, choices, intervals, round):
        return {"reward": 1.0 * (choices == 7)}

    monkeypatch.setattr(Contest, "_rehearsed", rehearsed)
    monkeypatch.setattr(Contest, "_score", lambda self, runner, policy, choices: choices)
    rivals = Contest(SlicingEnv(Scenario()), cell_keys(KEY, 0, 36))
    assert rivals.baseline("rp") == 7
    assert np.bincount(rivals.baseline("rp", tuned=False)).tolist() == [2] * 18
