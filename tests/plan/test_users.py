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
from jaxran.plan.race import Standings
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
    scenario = Users(SCENARIO, "urllc", ()).at(0)  # idle users, to share the compilation
    plan = jaxran.plan_cell(jax.random.key(0), scenario, SLA.replace(urllc_loss=1e-2), **options)
    assert (plan.verdict, plan.config.urllc_blocks, plan.link) == (
        "met",
        4,
        {"snr_threshold_db": 50},
    )
    assert plan.confirmed.urllc_loss.low < exact_loss(2, 4) < plan.confirmed.urllc_loss.high


def steps_for(sla, budget, splits=((2, 0, 4), (1, 0, 5), (0, 0, 6)), **changes):
    configs = jaxran.config_grid(6, numerology_pairs=[(2, 2)], splits=splits, power_shares=[0.5])
    options = {name: getattr(jaxran.schedulers, each) for name, each in SCHEDULERS.items()}
    options |= {"configs": configs, "link_db": [50], "cells": 2, "slots": 10, "budget": budget}
    scenario = Users(SCENARIO, "urllc", ()).at(0).replace(**changes)
    return scenario, planner(jax.random.key(0), scenario, sla, **options)


def in_order(steps):
    """The plan of a race that the first candidate has won, and in which the second is safest."""
    steps.race(steps.scenario, [0, 1, 2])
    steps.race = lambda *_: Standings([0, 1, 2], [1], True)
    return steps.plan()


def said(plan, sla):
    return "\n".join(map(str, plan_user_tables.blocks(plan, sla)))


def test_a_clear_miss_of_urllc_is_not_met_though_embbs_share_is_in_doubt():
    assert exact_loss(2, 4) > 20 * 1e-4
    sla = SLA.replace(urllc_loss=1e-4, embb_user_share=0.99)  # eight users cannot show it
    scenario, steps = steps_for(sla, 3e4)
    found = steps.judge.confirm(scenario, 0)
    assert found.score.embb_users.low < 0.99 < found.score.embb_users.high
    assert (found.verdict, found.score.flows["urllc"].cause) == ("not met", "prbs")


@pytest.mark.slow
def test_a_target_beyond_the_budget_is_undecided_and_names_one_that_would_do(tmp_path):
    sla = SLA.replace(urllc_loss=1e-7, embb_user_share=0.01)
    plan = in_order(steps_for(sla, 6000, urllc_packets_per_ms=0.1)[1])
    assert (plan.verdict, plan.config.urllc_blocks, plan.passed_over) == ("too few slots", 4, [])
    printed = said(plan, sla)
    assert "100 % undecided" in printed and "--cells" not in printed
    assert float(re.search(r"--budget (\S+)", printed)[1]) > 8 * 3 / 1e-7 / 0.1
    plot_user_candidates(tmp_path / "configs.png", plan, sla)


def test_a_winner_that_is_passed_over_is_shown_with_the_reason():
    assert exact_loss(2, 5) < 7e-4 and exact_loss(2, 4) > 2e-3
    sla = SLA.replace(embb_user_share=0.01)
    plan = in_order(steps_for(sla, 4e5)[1])
    assert (plan.verdict, plan.config.urllc_blocks) == ("met", 5)
    assert plan_user_tables.describe(plan, sla)["passed_over"][0]["verdict"] == "not met"
    assert "passed over on fresh cells. Too many users of urllc miss" in said(plan, sla)


def test_a_plan_by_cells_averages_each_cell_over_its_trace():
    trace = jaxran.radio.Trace(snr_db=[80, -15], row_ms=[9000, 1000])  # each cell loses a tenth
    scenario = SCENARIO.replace(channel=trace, embb_users=0, urllc_packets_per_ms=1)
    configs = jaxran.config_grid(6, numerology_pairs=[(2, 2)], splits=[(0, 0, 6)], power_shares=[0])
    options = {name: getattr(jaxran.schedulers, each) for name, each in SCHEDULERS.items()}
    options |= {"configs": configs, "cells": 8, "slots": 200, "budget": 1e6}
    steps = planner(jax.random.key(0), scenario, jaxran.Sla(), **options)
    verdict, score, *_ = steps.judge.confirm(scenario, 0)
    assert verdict == "not met" and score.cell_share.mean == 0
    assert score.urllc_loss.mean == pytest.approx(0.1, rel=0.15)


def test_the_links_setting_is_searched_unless_it_is_set():
    def margins(scenario):
        tried = planner(jax.random.key(0), scenario, SLA).runner.candidates
        return {each.choices["phy.urllc_margin_db"] for each in tried}

    nr = jaxran.Scenario(phy=jaxran.radio.Nr())
    assert len(margins(nr)) == 3 and margins(nr.replace(**{"phy.urllc_margin_db": 7})) == {7}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--urllc-user-share=0.9", "--cell-share=0.9"], "not both"),
        (["--urllc-user-share=95"], "urllc_user_share must be"),
        (["--embb-user-share=0.9", "--urllc-loss=1e-7"], "above block_error"),
        (["--embb-user-share=0.9", "--link-db=99"], "snr_threshold_db must be"),
        (["--capacity-of=users", "--urllc-active-users=2"], "fixes the number"),
        (["--link-db=3"], "only for an SLA by users"),
        (
            ["--capacity-of=users", "--urllc-distances-m", "50", "60"],
            "urllc_distances_m lists the users",
        ),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(jaxran_cli, tmp_path, flags, cause):
    code, _, warned = jaxran_cli("plan", *flags, "--out", tmp_path / "out")
    assert code == 2 and cause in warned and warned.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_absent_users_count_for_no_share():
    scenario, steps = steps_for(SLA.replace(urllc_loss=1e-2), 6e4)
    found = steps.judge.confirm(scenario, 0)
    assert scenario.urllc_users == 7 and found.losses.present.sum() == 8 * 2
    assert found.losses.sends.sum() == 8 * 2 and found.verdict == "met"


def test_an_sla_by_cells_refuses_other_flows():
    scenario = jaxran.Scenario(flows={"video": jaxran.Flow(users=2, rate_mbps=1)})
    with pytest.raises(jaxran.InputError, match="takes no other flows"):
        jaxran.plan_cell(jax.random.key(0), scenario, jaxran.Sla())
