"""Coupled NR cells with URLLC, punctures and HARQ, against a twin in plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Flow, Scenario, SliceConfig, network, radio, schedulers
from tests.link import twin

MARGIN_DB, LOAD, SLOTS = {False: -8, True: -12}, 0.4, 800


def fading(key, state, link):
    return state, twin.fade(jnp, jnp.arange(2)[:, None], link.prb_center_mhz, link.slot)


def halves(key, problem):
    even_w = problem.budget_w / jnp.maximum(problem.usable.sum(), 1)
    owner = jnp.where(problem.usable, jnp.int32(jnp.arange(13) >= 6), -1)
    return schedulers.EmbbAllocation(owner, even_w * problem.usable)


@pytest.mark.parametrize("up", [False, True], ids=["down", "up"])
def test_rates_losses_and_waits_agree(up):
    way, lanes = (
        {"direction": "up" if up else "down"},
        ("embb_up", "urllc_up") if up else ("embb", "urllc"),
    )
    packets = {"mini_slots": True, "whole_packets": True, "grant": "configured", "deadline_ms": 4}
    scenario = Scenario(
        flows={
            "files": Flow(users=2, **way),
            "alarms": Flow(users=2, packets_per_ms=LOAD, **packets, **way),
        },
        phy=radio.Nr(
            interference_ms=None if up else 1,
            bandwidth_mhz=40,
            tdd_pattern="DDDSU",
            control="free",
            urllc_margin_db=MARGIN_DB[up],
        ),
        uplink=radio.Uplink(p0_dbm=-60, alpha=0.6, user_power_dbm=40),
        layout=network.OwnStations(x_m=[0, 70, 140], y_m=[0, 10, 0], environment="inf_sl"),
        fading=fading,
    )
    state = jaxran.init(jax.random.key(1), scenario)
    rules = dict(zip(lanes, (halves, schedulers.earliest_deadline), strict=True))
    found = jaxran.advance(state, scenario, SliceConfig(), 5 * SLOTS, **rules).metrics()
    files, alarms = jax.device_get([found.flows["files"], found.flows["alarms"]])

    def gains(lane):
        where = jax.device_get(state.dynamics.users[lane].channel)
        return where.neighbours + np.eye(3)[:, None] * 10 ** (where.gain_db[..., None] / 10)

    both = np.concatenate([gains(lane) for lane in lanes], axis=1, dtype=float)
    mbps, loss, wait = twin.run(np.random.default_rng(0), both, up, MARGIN_DB[up], LOAD, SLOTS)
    latency_ms = np.average(alarms.mean_latency_ms, weights=alarms.delivered)
    np.testing.assert_allclose(files.throughput_mbps, mbps, rtol=0.15)
    assert files.throughput_mbps.sum() == pytest.approx(mbps.sum(), rel=0.04)
    assert alarms.lost.sum() / alarms.arrived.sum() == pytest.approx(loss, rel=0.25) and loss > 0.02
    assert latency_ms == pytest.approx((wait + 0.5) / 7 + 0.25, rel=0.07)
