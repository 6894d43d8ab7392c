"""Flows both ways, through the commands, a sweep and the environment."""

import json

import jax
import numpy as np
import pytest

import jaxran

CELL = """
[scenario]
radius_m = 150
[phy]
model = "nr"
bandwidth_mhz = 10
tdd_pattern = "DDDSU"
[flows.status]
users = 2
direction = "up"
grant = "configured"
mini_slots = true
packets_per_ms = 0.2
deadline_ms = 2
[schedulers]
urllc_up = "serve_first"
"""


@pytest.fixture
def cell(tmp_path):
    (tmp_path / "cell.toml").write_text(CELL)
    return tmp_path / "cell.toml"


@pytest.mark.slow
def test_every_packet_of_every_flow_is_accounted_for_under_overload():
    hall = jaxran.preset("factory")
    changes = {"flows.cameras.rate_mbps": 20, "flows.status.packets_per_ms": 2}
    scenario = hall.scenario.replace(**changes, **{"flows.status.grant": "dynamic"})
    cells = jaxran.simulate_cells(
        jax.random.key(2), scenario, hall.config, 12, 120, embb=hall.embb, urllc=hall.urllc
    )
    assert not cells.violations.any()
    for name in ("status", "cameras"):
        flow = cells.flows[name]
        assert flow.lost.any() and flow.delivered.any() and (flow.lost_by_cause >= 0).all()
        np.testing.assert_array_equal(flow.arrived, flow.delivered + flow.lost + flow.waiting)


def test_an_uplink_leaves_the_downlink_as_it_was(cell):
    both = jaxran.load(cell).scenario
    both = both.replace(flows={"phones": jaxran.Flow(users=2), **both.flows}, **{"phy.ideal": True})
    alone = both.replace(flows={"phones": jaxran.Flow(users=2)})
    one, other = (
        jaxran.simulate(jax.random.key(0), x, jaxran.SliceConfig(), 30).flows["phones"]
        for x in (both, alone)
    )
    assert one.throughput_mbps.any()
    np.testing.assert_allclose(one.throughput_mbps, other.throughput_mbps, rtol=1e-5)


def test_the_command_warns_of_the_frame_and_saves_a_file_that_repeats_it(jaxran_cli, cell):
    sizes, out = ("--cells", 4, "--slots", 200, "--json"), cell.parent / "out"
    code, first, said = jaxran_cli("simulate", cell, "--p0-dbm", -70, *sizes, "--out", out)
    assert code == 0 and "The least deadline that this frame allows is 2.25 ms" in said
    saved = jaxran.load(out / "scenario.toml").scenario.uplink
    assert (saved.p0_dbm, saved.urllc_up) == (-70, "serve_first")
    flows = json.loads(first)["flows"]
    assert flows == json.loads(jaxran_cli("simulate", out / "scenario.toml", *sizes)[1])["flows"]
    assert flows["status"]["loss_by_cause"]["timing"] > 0
    assert "up by mini-slot" in jaxran_cli("simulate", out / "scenario.toml", *sizes[:-1])[1]


@pytest.mark.slow
def test_reliability_counts_what_the_frame_alone_loses(jaxran_cli, cell):
    near = ("--radius-m", 40, "--shadowing-db", 0, "--urllc-margin-db", 10)
    code, out, _ = jaxran_cli("reliability", cell, *near, "--cells", 2, "--json")
    status = json.loads(out)["flows"]["status"]
    assert code == 0 and status["loss"]["method"] == "counted"
    # two mini-slots after each uplink stretch, to three deviations of the count
    assert status["loss_by_cause"]["timing"] == pytest.approx(4 / 35, abs=0.004)


def test_power_control_is_an_axis_of_a_sweep(cell):
    axes = {"uplink.p0_dbm": [-125, -80]}
    sweep = cell.with_name("sweep.toml")
    sweep.write_text(
        f'cells = 4\nslots = 100\n{CELL}\n[axes]\n"uplink.p0_dbm" = {axes["uplink.p0_dbm"]}'
    )
    weak, usual = jaxran.run_sweep(sweep)["flows.status.loss"].values
    assert weak > 0.8 and usual < 0.4


def test_the_environment_counts_the_uplinks_packets(cell):
    scenario = jaxran.load(cell).scenario
    env = jaxran.SlicingEnv(scenario, configs=[jaxran.SliceConfig()], slots=20)
    _, state = env.reset(jax.random.key(0))
    observation, _, reward, *_, info = env.step(jax.random.key(1), state, 0)
    assert np.isfinite(observation).all() and np.isfinite(reward)
    assert info["urllc_arrived"] > 0
