"""Plans for an SLA by users, in a cell whose losses are known exactly."""

import json
import re

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxran
from eval import rare_cases
from jaxran.io import scenario_file
from jaxran.plan.ladder import Users
from jaxran.plan.runner import candidates, with_links
from jaxran.plan.search import planner
from jaxran.report import plan_user_tables
from jaxran.report.plan_plots import plot_user_candidates

LOAD, TARGET = 3.0, 1e-3
SCENARIO, _ = rare_cases.cell(
    90,
    6,
    urllc_users=2,
    urllc_packets_per_ms=LOAD,
    fading=rare_cases.flat,
    **rare_cases.ONE_PER_PRB,
)
SCENARIO = SCENARIO.replace(embb_users=1, min_rate_mbps=1)
SCHEDULERS = {"embb": "round_robin", "urllc": "earliest_deadline"}
SLA = jaxran.UserSla(urllc_loss=TARGET, urllc_user_share=0.5, embb_user_share=0.5)


def exact_loss(users, prbs):
    packets, mean = np.arange(prbs, 60), users * LOAD / 7
    return stats.poisson.pmf(packets, mean) @ (packets - prbs) / mean


@pytest.mark.slow
def test_the_most_users_and_the_config_that_bears_them(jaxran_cli, tmp_path):
    config = jaxran.SliceConfig(embb_numerology=2, urllc_numerology=2)
    (tmp_path / "cell.toml").write_text(scenario_file.to_toml(SCENARIO, config, None, SCHEDULERS))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SLA.numbers().items()]
    flags += [
        "--capacity-of=users",
        "--cells=2",
        "--slots=10",
        "--budget=4e5",
        "--power-shares=0.5",
    ]
    code, printed, _ = jaxran_cli("plan", tmp_path / "cell.toml", *flags, "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/summary.json").read_text())
    users = result["capacity"]["users"]
    assert (code, result["verdict"]) == (0, "met") and f"Capacity: {users} URLLC users" in printed
    assert exact_loss(users, 6) < TARGET < exact_loss(users + 2, 6)
    assert result["config"]["shared_blocks"] + result["config"]["urllc_blocks"] == 6

    curve = pd.read_csv(tmp_path / "out/capacity.csv").set_index("urllc_users_a_cell")
    assert curve.loc[users, "urllc_users_low"] >= 0.5
    tried = pd.read_csv(tmp_path / "out/configs.csv")
    assert set(tried.embb_numerology) == {2} and set(tried.snr_threshold_db) == {50}
    scenario, _ = scenario_file.build(scenario_file.read_toml(tmp_path / "out/scenario.toml"))
    assert scenario == SCENARIO.replace(urllc_users=users)
    assert len(pd.read_csv(tmp_path / "out/users.csv")) == 8 * users


def test_the_winner_has_the_fewest_blocks_that_keep_the_loss():
    assert 3 * exact_loss(2, 4) < 1e-2 < exact_loss(2, 3)
    splits = [(4, 0, 2), (2, 0, 4), (1, 0, 5), (0, 0, 6), (6, 0, 0)]
    configs = jaxran.config_grid(6, numerology_pairs=[(2, 2)], splits=splits, power_shares=[0.5])
    options = {name: getattr(jaxran.schedulers, each) for name, each in SCHEDULERS.items()}
    options |= {"configs": configs, "link_db": [20, 50], "cells": 2, "slots": 10, "budget": 6e4}
    scenario = Users(SCENARIO, options["urllc"]).at(0)  # idle users, to share the compilation
    plan = jaxran.plan_cell(jax.random.key(0), scenario, SLA.replace(urllc_loss=1e-2), **options)
    assert (plan.verdict, plan.config.urllc_blocks, plan.link) == (
        "met",
        4,
        {"snr_threshold_db": 50},
    )
    assert plan.confirmed.urllc_loss.low < exact_loss(2, 4) < plan.confirmed.urllc_loss.high


def test_a_clear_miss_of_urllc_is_not_met_though_embbs_share_is_in_doubt():
    assert exact_loss(2, 4) > 20 * 1e-4
    splits = [(2, 0, 4), (6, 0, 0), (0, 0, 6)]
    configs = jaxran.config_grid(6, numerology_pairs=[(2, 2)], splits=splits, power_shares=[0.5])
    options = {name: getattr(jaxran.schedulers, each) for name, each in SCHEDULERS.items()}
    scenario = Users(SCENARIO, options["urllc"]).at(0)
    sla = SLA.replace(urllc_loss=1e-4, embb_user_share=0.99)  # eight users cannot show it
    steps = planner(
        jax.random.key(0),
        scenario,
        sla,
        configs,
        [50],
        cells=2,
        slots=10,
        budget=3e4,
        exhaustive=False,
        **options,
    )
    found = steps.confirm(scenario, 0)
    assert steps.runner.config(0).urllc_blocks == 4
    assert found.score.embb_users.low < 0.99 < found.score.embb_users.high
    assert found.verdict == "not met"


def steps_for(sla, budget, splits=((2, 0, 4), (1, 0, 5), (0, 0, 6))):
    configs = jaxran.config_grid(6, numerology_pairs=[(2, 2)], splits=splits, power_shares=[0.5])
    options = {name: getattr(jaxran.schedulers, each) for name, each in SCHEDULERS.items()}
    options |= {"cells": 2, "slots": 10, "budget": budget, "exhaustive": False}
    scenario = Users(SCENARIO, options["urllc"]).at(0)
    return scenario, planner(jax.random.key(0), scenario, sla, configs, [50], **options)


def test_a_target_below_the_count_is_undecided_and_names_its_budget(capsys, tmp_path):
    sla = SLA.replace(urllc_loss=1e-7, embb_user_share=0.01)
    scenario, steps = steps_for(sla, 6000)
    scenario = scenario.replace(urllc_packets_per_ms=0.1)
    assert exact_loss(2 * 0.1 / LOAD, 4) < 1e-8  # so an estimate would pass every user
    standings = steps.race(scenario)
    plan = steps.decide(scenario, standings._replace(ranked=[0, 1, 2], safest=[1]))
    assert (plan.verdict, plan.config.urllc_blocks, plan.passed_over) == ("too few slots", 4, None)
    plan_user_tables.show(plan, sla)
    printed = capsys.readouterr().out
    assert "100 % undecided" in printed and "--cells" not in printed
    assert float(re.search(r"--budget (\S+)", printed)[1]) > 8 * 3 / 1e-7 / 0.1
    plot_user_candidates(tmp_path / "configs.png", plan, sla)


def test_more_slots_are_asked_for_where_the_undecided_may_all_miss():
    scenario, steps = steps_for(SLA.replace(urllc_loss=1e-7, embb_user_share=0.01), 1e4)
    steps._study = lambda *arguments, make=steps._study: without_estimate(make(*arguments))
    found = steps.confirm(scenario, 1)  # its loss of 4e-4 has shown in some users only
    assert found.losses.misses.any() and 0.2 < found.score.undecided < 0.9
    assert found.verdict == "too few slots"


def without_estimate(study):
    study.estimator = None
    return study


def test_a_winner_that_is_passed_over_is_shown_with_the_reason(capsys):
    assert exact_loss(2, 5) < 7e-4 and exact_loss(2, 4) > 2e-3
    sla = SLA.replace(embb_user_share=0.01)
    scenario, steps = steps_for(sla, 4e5)
    standings = steps.race(scenario)._replace(ranked=[0, 1, 2], safest=[1])
    plan = steps.decide(scenario, standings)
    assert (plan.verdict, plan.config.urllc_blocks) == ("met", 5)
    assert plan_user_tables.describe(plan, sla)["passed_over"]["verdict"] == "not met"
    plan_user_tables.show(plan, sla)
    assert "was passed over. Too many URLLC users pass the loss" in capsys.readouterr().out


def test_a_plan_by_cells_averages_each_cell_over_its_trace():
    trace = jaxran.radio.Trace(snr_db=[80, -15], row_ms=[9000, 1000])  # each cell loses a tenth
    scenario = SCENARIO.replace(channel=trace, embb_users=0, urllc_packets_per_ms=1)
    configs = jaxran.config_grid(6, numerology_pairs=[(2, 2)], splits=[(0, 0, 6)], power_shares=[0])
    options = {name: getattr(jaxran.schedulers, each) for name, each in SCHEDULERS.items()}
    options |= {"cells": 8, "slots": 200, "budget": 1e6, "exhaustive": False}
    steps = planner(jax.random.key(0), scenario, jaxran.Sla(), configs, None, **options)
    verdict, score = steps.confirm(scenario, 0)
    assert verdict == "not met" and score.cell_share.mean == 0
    assert score.urllc_loss.mean == pytest.approx(0.1, rel=0.15)


def test_the_links_setting_is_searched_unless_it_is_set():
    nr = jaxran.preset("factory").scenario
    configs, links = with_links(nr, candidates(nr), None)
    assert len(set(links["phy.urllc_margin_db"])) == 3 and set(configs.embb_numerology) == {1}
    _, links = with_links(nr.replace(**{"phy.urllc_margin_db": 7}), candidates(nr), None)
    assert set(links["phy.urllc_margin_db"]) == {7}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--urllc-user-share=0.9", "--cell-share=0.9"], "not both"),
        (["--urllc-user-share=95"], "urllc_user_share must be"),
        (["--embb-user-share=0.9", "--urllc-loss=1e-7"], "above block_error"),
        (["--embb-user-share=0.9", "--link-db=99"], "snr_threshold_db must be"),
        (["--capacity-of=users", "--urllc-active-users=2"], "fixes the number"),
        (["--link-db=3"], "only for an SLA by users"),
        (["--capacity-of=users", "--urllc-distances-m", "50", "60"], "lists the URLLC users"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(jaxran_cli, tmp_path, flags, cause):
    code, _, warned = jaxran_cli("plan", *flags, "--out", tmp_path / "out")
    assert code == 2 and cause in warned and warned.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_absent_users_count_for_no_share():
    scenario, steps = steps_for(SLA.replace(urllc_loss=1e-2), 6e4)
    found = steps.confirm(scenario, 0)
    assert scenario.urllc_users == 7 and found.losses.present.sum() == 8 * 2
    assert found.losses.sends.sum() == 8 * 2 and found.verdict == "met"


def test_other_flows_are_refused_with_the_reason():
    scenario = jaxran.Scenario(flows={"video": jaxran.Flow(users=2, rate_mbps=1)})
    with pytest.raises(jaxran.InputError, match="takes no other flows"):
        jaxran.plan_cell(jax.random.key(0), scenario)
