"""Plans of a small real cell, checked with `simulate`."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import jaxran
from jaxran.io import scenario_file
from jaxran.plan.choices import usual_configs

KEY = jax.random.key(0)
CELL = {"embb_users": 1, "urllc_users": 1, "blocks": 4, "radius_m": 300, "urllc_packets_per_ms": 3}
SCENARIO = jaxran.Scenario(**CELL)
SLA = jaxran.Sla(embb_ssr=0.8, urllc_loss=0.1, cell_share=0.7)
OPTIONS = {"cells": 32, "slots": 20, "embb": jaxran.schedulers.round_robin}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in (CELL | SLA.numbers()).items()]
FLAGS += ["--cells=32", "--slots=20", "--embb=round_robin", "--power-shares=0.5"]
FEW = usual_configs(SCENARIO, (0.5,))


def complying(scenario, config):
    """The share of a plan's fresh cells that comply, by a direct simulation."""
    cells = jaxran.simulate_cells(KEY, scenario, config, 5 * 32, 20, embb=OPTIONS["embb"])
    loss = jaxran.urllc_loss(cells, scenario.block_error)
    return np.mean(((cells.embb_ssr >= 0.8 - 1e-6) & (loss <= 0.1))[32:])


def test_the_command_writes_a_winner_that_simulate_reads(jaxran_cli, tmp_path):
    code, printed, _ = jaxran_cli("plan", *FLAGS, "--json", "--out", tmp_path)
    result = json.loads(printed)
    assert (code, result["verdict"], result["format_version"]) == (0, "met", 2)
    scenario, config = scenario_file.build(scenario_file.read_toml(tmp_path / "scenario.toml"))
    assert scenario == SCENARIO and config.values() == result["config"]
    assert result["confirmed"]["cell_share"]["mean"] == complying(scenario, config)
    assert len(pd.read_csv(tmp_path / "configs.csv")) == result["candidates"]
    assert (tmp_path / "configs.png").exists()

    full = jaxran.plan_cell(KEY, SCENARIO, SLA, configs=FEW, exhaustive=True, **OPTIONS)
    assert full.config == config and result["slots_run"] < full.slots_run / 2


def test_capacity_is_met_and_the_load_past_it_is_not(jaxran_cli, tmp_path):
    code, printed, _ = jaxran_cli("plan", *FLAGS, "--capacity", "--out", tmp_path)
    capacity = json.loads((tmp_path / "summary.json").read_text())["capacity"]
    assert code == 0 and f"Capacity: {capacity['load']:g} URLLC" in printed
    scenario, config = scenario_file.build(scenario_file.read_toml(tmp_path / "scenario.toml"))
    assert scenario.urllc_packets_per_ms == capacity["load"] > 3
    missed = scenario.replace(urllc_packets_per_ms=capacity["missed_at"])
    assert complying(scenario, config) > 0.7 > complying(missed, config)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"power_w": 1e-3}, "power"),
        ({"radius_m": 20_000}, "coverage"),
        ({"urllc_packets_per_ms": 150}, "bandwidth"),
    ],
)
def test_a_missed_sla_gets_its_cause(changes, cause):
    plan = jaxran.plan_cell(KEY, SCENARIO.replace(**changes), SLA, configs=FEW, **OPTIONS)
    assert (plan.verdict, plan.limit.cause) == ("not met", cause)


def test_advice_needs_enough_slots_and_holds_on_other_cells():
    weak = SCENARIO.replace(power_w=1e-3)
    short = jaxran.plan_cell(KEY, weak, SLA.replace(urllc_loss=1e-5), configs=FEW, **OPTIONS)
    assert (short.verdict, short.limit) == ("not met", None)
    plan = jaxran.plan_cell(KEY, weak, SLA, configs=FEW, **OPTIONS)
    _, low, high = plan.limit.intervals["a power of 40 W"]
    assert low <= complying(weak.replace(power_w=40), plan.config) <= high


def test_a_short_run_claims_nothing(jaxran_cli):
    easy = [
        *FLAGS,
        "--radius-m=50",
        "--shadowing-db=0",
        "--min-rate-mbps=1",
        "--urllc-packets-per-ms=1",
    ]
    assert (
        "too short to tell: a cell needs --slots 334"
        in jaxran_cli("plan", *easy, "--urllc-loss=0.009001")[1]
    )
    result = json.loads(
        jaxran_cli("plan", *easy, "--urllc-loss=0.2", "--cell-share=0.999", "--json")[1]
    )
    assert result["verdict"] == "too few cells"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--urllc-loss=1e-7"], "above block_error"),
        (["--cell-share=95"], "cell_share must be"),
        (["--cells=1"], "cells must be"),
        (["--capacity", "--urllc-users=0"], "needs urllc_users"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(jaxran_cli, tmp_path, flags, cause):
    code, _, warned = jaxran_cli("plan", *flags, "--out", tmp_path / "out")
    assert code == 2 and cause in warned and warned.count("\n") == 1
    assert not (tmp_path / "out").exists()
