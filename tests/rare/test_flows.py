"""Studies of flows in both lanes, against closed forms and against plain runs."""

import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxran
from eval import rare_cases
from jaxran import Flow, network, radio
from jaxran.cell.batch import Batch, cell_keys
from jaxran.io import scenario_file
from jaxran.rare.climbs import Climber
from jaxran.rare.episode import Lengths
from jaxran.rare.flows import Question
from jaxran.rare.restarts import restart
from jaxran.rare.runner import Runner
from jaxran.schedulers import earliest_deadline, round_robin

KEY = jax.random.key(0)
ONE_PRB = jaxran.SliceConfig(embb_numerology=2, embb_blocks=1, shared_blocks=0, urllc_blocks=0)


def cell(snr_db, blocks, flows, **fields):
    scenario, _ = rare_cases.cell(snr_db, blocks)
    return scenario.replace(flows=flows, **fields)


def covers(loss, exact):
    return loss["low"] < exact < loss["high"] < 1.5 * exact and loss["method"] == "counted"


def test_each_flow_is_judged_against_its_own_target(jaxran_cli, tmp_path):
    # A packet a slot has one Rayleigh PRB and one try. The alarms share two PRBs, and never fade.
    clocked = {"traffic": radio.Periodic(jitter_ms=0), "packets_per_ms": 1, "deadline_ms": 1}
    alarms = {"users": 1, "packets_per_ms": 0.35, "mini_slots": True, "whole_packets": True}
    alarms |= {"distances_m": [1], "deadline_ms": 1 / 7, "packet_bytes": 185}
    flows = {
        "robots": Flow(users=1, packet_bytes=90, survival_ms=1, loss_target=0.1, **clocked),
        "urllc": Flow(loss_target=1e-4, **alarms),
        "=doors": Flow(loss_target=0.05, **alarms),
    }
    scenario = cell(10, 3, flows, snr_threshold_db=50)
    config = ONE_PRB.replace(urllc_blocks=2, embb_power_share=0.5)
    names = {"embb": "round_robin", "urllc": "earliest_deadline"}
    (tmp_path / "cell.toml").write_text(scenario_file.to_toml(scenario, config, None, names))
    command = "reliability", tmp_path / "cell.toml", "--cells=1", "--budget=4e5"
    code, printed, _ = jaxran_cli(*command, "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/summary.json").read_text())
    assert code == 0 and "Unavailability: " in printed

    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert (
        "<td>=doors</td>" in page and "Users who meet their targets: 1. Who miss them: 2." in page
    )

    robots, fails = result["flows"]["robots"], -math.expm1(-1 / 5)  # 720 bits need an SNR of 1
    assert covers(robots["loss"], fails) and covers(robots["unavailability"], fails**2)
    packets = np.arange(2, 30)
    overflow = stats.poisson.pmf(packets, 0.1) @ (packets - 2) / 0.1
    both = [result["flows"][name]["loss"] for name in ("urllc", "=doors")]
    assert sum(x["low"] for x in both) < 2 * overflow < sum(x["high"] for x in both) < 4 * overflow
    assert result["urllc_loss"] == both[0] and result["users"] == {
        "meet": 1,
        "miss": 2,
        "undecided": 0,
    }
    users = pd.read_csv(tmp_path / "out/users.csv").set_index("flow").verdict
    assert dict(users) == {"urllc": "misses", "robots": "misses", "'=doors": "meets"}

    tables = scenario_file.read_toml(tmp_path / "cell.toml")
    tables |= {"task": "reliability", "cells": 1, "budget": 4e5, "axes": {"target": [0.5]}}
    swept = jaxran.run_sweep(tables)
    assert swept.users_meeting_target[0] == 1
    assert swept["flows.robots.unavailability"][0] == pytest.approx(fails**2, rel=0.2)


def test_a_restart_keeps_the_phases_of_frames_and_cycles():
    flows = {
        "xr": Flow(users=2, traffic="xr", rate_mbps=1, deadline_ms=10),
        "fast": Flow(users=2, traffic=radio.Xr(frames_per_s=90), rate_mbps=1, deadline_ms=10),
        "plc": Flow(devices="xr", traffic="periodic", packets_per_ms=0.25, mini_slots=True),
    }
    scenario = jaxran.Scenario(flows=flows)
    drop = jaxran.init(KEY, scenario).dynamics
    now = jax.jit(restart)(drop, jax.random.key(1), scenario, {"embb": (), "urllc": ()})
    assert now.slot > 1000
    for lane, per_ms in (("embb", np.repeat([0.06, 0.09], 2)), ("urllc", 0.25)):
        before, after = (np.float64(each.lanes[lane].traffic[0].phase) for each in (drop, now))
        np.testing.assert_allclose((after - before - int(now.slot) * per_ms + 0.5) % 1, 0.5, 1e-3)


def test_an_outage_that_outlasts_the_runs_is_not_hidden_by_a_large_buffer():
    # The buffer holds 20 s of packets and the outage lasts 60 s of 600, so 6.7 % are lost.
    flow = Flow(users=1, packets_per_ms=0.1, packet_bytes=100, buffer_bytes=2e5)
    trace = radio.Trace(snr_db=[30, -100], row_ms=[540_000, 60_000])
    scenario = cell(0, 1, {"logs": flow}, channel=trace, fading=rare_cases.flat)
    losses = jaxran.estimate_losses(KEY, scenario, ONE_PRB, 1, 0.05, 4.5e5, embb=round_robin)
    assert losses.counted.lost.sum() == 0 and losses.too_short.all() and losses.users.high == 1


@pytest.mark.slow
def test_coupled_cells_with_unequal_loads_lose_what_a_plain_run_loses():
    urllc = {"packets_per_ms": 3, "mini_slots": True, "whole_packets": True, "deadline_ms": 1 / 7}
    flows = {"urllc": Flow(network_users=3, cell_load_factors=[1, 2], **urllc)}
    scenario = jaxran.Scenario(flows=flows, layout=network.FactoryDH(columns=2, rows=1), blocks=4)
    cells = scenario, jaxran.SliceConfig(embb_blocks=0, shared_blocks=0)
    plain = jaxran.simulate_cells(KEY, *cells, 2, 4000, urllc=earliest_deadline).flows["urllc"]
    runner = Runner(Batch(cell_keys(KEY, 0, 1), *cells, urllc=earliest_deadline))
    loads, present, _ = runner.senders["urllc"]
    np.testing.assert_array_equal(present[0], plain.present)
    np.testing.assert_allclose(loads[0], plain.arrived / 4000, rtol=0.05)

    climber, one = Climber(runner, Question("urllc"), Lengths(2, 1, 0), 4), np.ones(1, int)
    climbed = climber.climb(loads > 0, 6000, 2e4, np.random.default_rng(0))
    counted = runner.count(0 * one, 256 * one, 28 * one)[Question("urllc")].users
    assert plain.lost.sum() > 1000
    for loss in (climbed.late[0, -1] / climbed.sent[0], counted.lost.sum() / counted.packets.sum()):
        assert loss == pytest.approx(plain.lost.sum() / plain.arrived.sum(), rel=0.1)


@pytest.mark.slow
def test_models_that_declare_nothing_still_run():
    def alarms(key, state, link):
        load = link.scenario.loads_per_ms() / 7
        return state, jax.random.bernoulli(key, load, (7, link.users)).astype(int)

    def jammer(key, state, link):
        return state, jnp.zeros((link.users, 1)) * link.prb_center_mhz

    case = rare_cases.queue(load=0.7, ages=1, prbs=1)
    scenario = case.scenario.replace(traffic=alarms, interference=jammer)
    losses = jaxran.estimate_losses(KEY, scenario, case.config, 1, 1e-3, 2e4, urllc=case.urllc)
    assert losses.undeclared == ("traffic", "interference")
    assert losses.mean.low < 0.1**2 / 0.2 < losses.mean.high < 0.1  # two packets meet on one PRB


def test_full_buffers_alone_are_refused():
    with pytest.raises(jaxran.InputError, match="every flow is a full buffer"):
        jaxran.estimate_losses(KEY, jaxran.Scenario(flows={"web": Flow(users=1)}), ONE_PRB)
