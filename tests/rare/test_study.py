"""Whole studies against exact losses. Those of `QUEUE` share a compilation."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxran
from eval import rare_cases
from jaxran.cell.batch import Batch, cell_keys
from jaxran.io import scenario_file
from jaxran.rare.episode import shortest
from jaxran.rare.runner import Runner
from jaxran.rare.study import Study
from jaxran.rare.tilts import rounds
from jaxran.schedulers import UrllcAllocation

KEY = jax.random.key(0)
QUEUE = rare_cases.queue(load=0.25, ages=2)


def estimate(case, cells=1, budget=1e5, target=1e-5, **changes):
    scenario = case.scenario.replace(**changes)
    return jaxran.estimate_losses(
        KEY, scenario, case.config, cells, target, budget, urllc=case.urllc
    )


def assert_near(losses, exact):
    """The narrowest interval that is reported covers the exact loss, and is within 25 %."""
    loss = losses.estimate or losses.mean
    assert loss.within(0.25) and loss.low < exact < loss.high
    assert losses.mean.low < exact < losses.mean.high


@pytest.mark.slow
def test_a_slow_fade_that_short_episodes_miss_gets_no_limit_under_its_count():
    """A count of 2.8 million slots gives 8.0e-5, from 30 events. The link is nearly full."""
    scenario = jaxran.Scenario(
        embb_users=0,
        urllc_users=3,
        radius_m=274.888,
        min_distance_m=137.444,
        shadowing_db=3,
        power_w=49.823,
        urllc_packets_per_ms=4,
        deadline_ms=1,
        blocks=4,
        block_error=1e-15,
        fading=jaxran.radio.GaussMarkov(speed_kmh=2.3746),
        traffic=jaxran.radio.Periodic(jitter_ms=0.1173),
    )
    config = jaxran.SliceConfig(embb_blocks=0, shared_blocks=0, urllc_blocks=2, embb_power_share=0)
    batch = Batch(cell_keys(jax.random.key(1239031031), 0, 2), scenario, config)
    (estimator,) = Study(Runner(batch), 1e-2, 2e9).estimators.values()
    estimator.run(2.7e5, 2.7e5, lambda: np.zeros((2, 1, 3), bool))
    assert estimator.mean.mean > 0 and estimator.mean.high > 8.0e-5


def first_come(key, problem):
    """Users take the next PRBs whatever their fades, and skip one that costs too much."""
    prbs = jnp.arange(len(problem.usable))
    turn = jnp.sum(prbs[:, None] >= jnp.cumsum(problem.prbs_needed), axis=1)
    is_sent = (turn < len(problem.prbs_needed)) & (problem.power_w[turn, prbs] <= problem.budget_w)
    return UrllcAllocation(jnp.where(is_sent, turn, -1))


@pytest.fixture
def cell_file(tmp_path):
    text = scenario_file.to_toml(*QUEUE[:2], schedulers={"urllc": "earliest_deadline"})
    (tmp_path / "cell.toml").write_text(text)
    return tmp_path / "cell.toml"


@pytest.mark.slow
def test_a_rare_overflow_and_its_shorter_deadlines(jaxran_cli, cell_file, tmp_path):
    out = tmp_path / "out"
    flags = "--cells=2", "--target=1e-3", "--out", out
    code, printed, _ = jaxran_cli("reliability", cell_file, *flags)
    result = json.loads((out / "summary.json").read_text())
    assert code == 0 and "4 meet it, 0 miss it" in printed
    assert f"of {result['counted']['packets']:,} packets lost" in printed
    loss, own = result["urllc_loss"], result["estimate"]
    assert QUEUE.exact < 1e-6 and own["low"] < QUEUE.exact < own["high"] < 1.25 * own["mean"]
    assert (loss["method"], loss["mean"]) == ("estimated", own["mean"]) and "Estimated" in printed
    assert own["high"] <= loss["high"] <= result["counted"]["urllc_loss"]["high"]
    assert result["urllc_loss_by_cause"]["prbs"] == pytest.approx(loss["mean"], rel=1e-3)
    assert result["counted"]["slots"] < result["slots_run"] < 4e5
    assert result["users_meeting_target"]["low"] < 0.5  # two cells say little of others
    late = pd.read_csv(out / "deadlines.csv")
    assert (
        late.loss.is_monotonic_decreasing
        and late.loss_high[0] > rare_cases.queue(0.25, ages=1).exact
    )
    assert list(pd.read_csv(out / "users.csv").verdict) == ["meets"] * 4
    assert (out / "users.png").exists() and (out / "deadlines.png").exists()

    tables = scenario_file.read_toml(cell_file) | {"task": "reliability", "cells": 2}
    tables["target"] = 1e-3
    swept = jaxran.run_sweep(tables | {"axes": {"urllc_packets_per_ms": [0.25, 4]}})
    assert float(swept.urllc_loss[0]) == pytest.approx(loss["mean"])
    assert list(swept.users_meeting_target) == [1, 0]
    assert list(swept.urllc_loss_estimated) == [1, 0]


def test_a_sweep_keeps_the_limits_of_a_loss_that_is_not_settled(jaxran_cli, cell_file, tmp_path):
    text = f'task = "reliability"\nscenario_file = "{cell_file.name}"\ncells = 2\n'
    (tmp_path / "sweep.toml").write_text(text + "[axes]\nbudget = [400, 800]\n")
    assert jaxran_cli("sweep", tmp_path / "sweep.toml", "--out", tmp_path / "out")[0] == 0
    swept = pd.read_csv(tmp_path / "out/results.csv")
    assert swept.urllc_loss.isna().all() and swept.urllc_loss_high.between(1e-3, 1).all()
    assert (swept.users_undecided == 1).all() and (swept.budget_to_decide > 1e6).all()


def test_a_small_climb_passes_nobody_whose_packets_come_in_bursts():
    assert 1e-8 < QUEUE.exact < 1e-6
    losses = estimate(QUEUE, target=1e-5, budget=1e5)
    assert losses.counted.slots <= 5e4 < losses.slots_run <= 1e5 and losses.undecided.all()
    assert losses.mean.low < QUEUE.exact < losses.mean.high


@pytest.mark.slow
def test_a_large_one_decides_what_the_count_cannot_reach():
    losses = estimate(QUEUE, target=1e-8, budget=6e6)
    assert losses.misses.all() and (losses.method == "estimated").all()
    assert losses.mean.low < QUEUE.exact < losses.mean.high and losses.extrapolated == 0


def test_the_budget_that_is_named_decides_and_half_of_it_does_not(jaxran_cli, cell_file):
    def run(budget):
        flags = "--cells=2", "--target=1e-3", f"--budget={budget}"
        return jaxran_cli("reliability", cell_file, *flags)[1]

    budget = float(re.search(r"--budget (\S+) would decide", run(4000))[1])
    assert "4 meet it" in run(budget) and "4 are undecided" in run(budget / 2)


def test_the_default_cells_are_those_that_the_budget_can_decide():
    losses = estimate(QUEUE, None, 1e5, 1e-3)
    assert 1 < len(losses.meets) < 256 and losses.meets.all()


def test_decoding_after_harq():
    case = rare_cases.harq()
    losses = estimate(case, target=1e-2, budget=1e5)
    assert losses.mean.low < case.exact < losses.mean.high and losses.mean_method == "estimated"
    assert case.exact / 2 < losses.mean.mean < 2 * case.exact
    assert case.exact < 2e-9 and losses.by_cause[2] == pytest.approx(losses.mean.mean)
    assert losses.extrapolated == pytest.approx(losses.mean.mean)


@pytest.mark.slow
def test_a_slow_fade_on_four_antennas():
    case = rare_cases.crawl()
    losses = estimate(case, target=1e-5, budget=2e5)
    assert losses.meets.all() and losses.counted.mean.high > 1e-5
    assert losses.mean.low < case.exact < losses.mean.high and losses.mean.mean < 5 * case.exact


@pytest.mark.slow
def test_runs_of_losses_are_estimated_and_judged():
    case = rare_cases.outages(loss=1e-2, survived=2)
    needs = {"flows.plc.loss_target": 0.05, "flows.plc.availability": 1 - 1e-7}
    losses = estimate(case, target=None, budget=4e6, **needs)
    assert losses.mean_method == "counted" and losses.outages.mean_method == "estimated"
    assert losses.unavailability.low < case.exact < losses.unavailability.high < 4 * case.exact
    assert losses.misses.all()


@pytest.mark.slow
def test_a_light_load_whose_loss_needs_a_packet_and_a_fade_at_once():
    load, snr_db = 0.02, 90
    fields = {"urllc_users": 4, "urllc_packets_per_ms": load, **rare_cases.ONE_PER_PRB}
    scenario, config = rare_cases.cell(snr_db, 3, **fields)
    losses = jaxran.estimate_losses(KEY, scenario, config, 1, 1, 2e5, urllc=first_come)
    # A fade of 1e-4 costs more than the 1 W. Bursts of four packets add 1e-7.
    assert_near(losses, -np.expm1(-(10 ** ((50 - snr_db) / 10))))


def test_a_model_of_ones_own_is_counted():
    def blockages(key, state, link):
        is_clear = jax.random.uniform(key, (link.users, 1)) > 0.02
        return state, is_clear * jnp.ones(len(link.prb_center_mhz))

    case = rare_cases.queue(load=0.25, ages=1, prbs=8)
    losses = estimate(case, budget=4e4, fading=blockages)
    assert losses.misses.all()
    assert losses.mean.low < 0.02 < losses.mean.high < 0.04
    unseen = estimate(case, budget=56, fading=blockages)  # too short to meet a blockage
    assert unseen.undecided.all() and np.all(unseen.users.high > 0.02)


@pytest.mark.slow
def test_tilted_episodes_grow_until_a_slow_queue_has_filled():
    case = rare_cases.queue(load=6, ages=7)
    runner = Runner(Batch(KEY[None], *case[:2], urllc=case.urllc))
    loss = rounds.estimate(runner, shortest(case.scenario), 2e5)[0].at(-1)
    assert loss.within(0.25) and loss.low < case.exact < loss.high


def test_no_traffic_loses_nothing(jaxran_cli, cell_file):
    for flag in ("--urllc-packets-per-ms=0", "--urllc-users=0"):
        result = json.loads(jaxran_cli("reliability", cell_file, flag, "--cells=2", "--json")[1])
        assert [result["urllc_loss"][end] for end in ("mean", "low", "high")] == [0, 0, 0]
        assert result["users_meeting_target"] == {"mean": 1, "low": 1, "high": 1}


def test_users_out_of_reach_lose_everything():
    losses = estimate(QUEUE, 2, pathloss_db_at_1km=300)
    assert losses.misses.all() and losses.by_cause[1] > 0.98
    assert np.all(losses.users.mean == 1) and np.all(
        (losses.users.low > 0.8) & (losses.users.low < 1)
    )


def test_a_small_budget_is_kept_and_decides_nothing():
    losses = estimate(QUEUE, 4, budget=2000)
    assert 1000 < losses.slots_run <= 2000 and losses.undecided.all() and not losses.mean_is_known()
    assert losses.mean.high > 1e-3 and losses.users_meeting_target()[1:] == (0, 1)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--target=0", "target must be"),
        ("--target=nan", "target must be"),
        ("--budget=100", "too small for 128 cells"),
        ("--cells=1000000", "cells must be"),
        ("--episode-slots=0", "episode_slots must be"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(jaxran_cli, tmp_path, flag, cause):
    code, _, warned = jaxran_cli("reliability", flag, "--out", tmp_path / "out")
    assert code == 2 and cause in warned and warned.count("\n") == 1
    assert not (tmp_path / "out").exists()
