"""Users' powers, and the SINRs that follow from them, against plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Flow, Scenario, SliceConfig, network, radio, schedulers
from tests.cell.helpers import flat

KEY = jax.random.key(3)
NOISE_W = 10 ** (-14.4 + 0.5) * 0.36  # on a PRB of 30 kHz, at a noise figure of 5 dB


def grant_w(loss_db, prbs, p0_dbm=-80, alpha=0.8):
    """TS 38.213, 7.1.1, at 30 kHz."""
    return 10 ** (np.minimum(23, p0_dbm + 10 * np.log10(2 * prbs) + alpha * loss_db) / 10 - 3)


def at_loss(loss_db, **flow):
    return Scenario(
        phy=radio.Nr(bandwidth_mhz=100, embb_group_prbs=4),
        flows={"one": Flow(users=1, direction="up", distances_m=[1000], **flow)},
        pathloss_db_at_1km=loss_db,
        shadowing_db=0,
        fading=flat,
    )


def all_to_the_first(key, problem):
    even_w = problem.budget_w / problem.usable.sum()
    return schedulers.EmbbAllocation(jnp.where(problem.usable, 0, -1), even_w * problem.usable)


def test_power_control_makes_up_a_share_of_the_loss_until_it_runs_out():
    power_dbm = radio.Uplink().power_dbm(100.0, 0.36 * np.array([10, 99, 100, 200]))
    np.testing.assert_allclose(power_dbm, [13.01, 22.97, 23, 23], atol=0.005)


def test_a_grant_narrows_towards_the_edge():
    widths = []
    for loss_db in (80, 122, 128, 134):
        scenario = at_loss(loss_db)
        slot = jaxran.next_slot(jaxran.init(KEY, scenario), scenario, SliceConfig()).up
        held = slot.embb.owner >= 0
        widths.append(prbs := 4 * int(held.sum()) + int(held[-1]))
        sinr = grant_w(loss_db, prbs) / prbs * 10 ** (-loss_db / 10) / NOISE_W
        np.testing.assert_allclose(slot.embb_sinr[0, held], sinr, rtol=2e-3)
    assert widths[0] == 273 and (np.diff(widths) < 0).all() and 0 < widths[-1] < 20


def test_no_scheduler_gets_more_power_out_of_a_user():
    scenario = at_loss(115)
    state = jaxran.init(KEY, scenario)
    slot = jaxran.next_slot(state, scenario, SliceConfig(), embb_up=all_to_the_first).up
    np.testing.assert_allclose(slot.embb_sinr[0], 0.1995 / 273 * 10**-11.5 / NOISE_W, rtol=2e-3)


@pytest.mark.parametrize("name", ["round_robin", "proportional_fair", "guarantee", "nr_guarantee"])
def test_built_in_schedulers_keep_grants_within_reach(name):
    scenario = at_loss(130, min_rate_mbps=0.5)
    state = jaxran.init(KEY, scenario)
    slot = jaxran.next_slot(state, scenario, SliceConfig(), embb_up=getattr(schedulers, name)).up
    assert not slot.embb.violation
    assert 0 < (slot.embb.owner >= 0).sum() <= slot.embb_problem.most_prbs[0] < 20


def test_coupled_uplinks_match_a_numpy_twin():
    """Stations of unequal power, and mini-slots that cancel what lies beneath them."""
    powers_w = np.array([1.0, 0.1, 0.5])
    hall = network.OwnStations(
        x_m=[0, 60, 130], y_m=[0, 10, 0], environment="inf_sl", powers_w=powers_w
    )
    bursts = Flow(users=2, direction="up", grant="configured", mini_slots=True, packets_per_ms=3)
    scenario = Scenario(
        phy=radio.Nr(
            bandwidth_mhz=10, embb_group_prbs=4, urllc_group_prbs=2, urllc_symbols=3, ideal=True
        ),
        flows={"files": Flow(users=3, direction="up"), "alarms": bursts.replace(deadline_ms=2)},
        uplink=radio.Uplink(p0_dbm=-50, alpha=0.7),
        layout=hall,
        fading=flat,
    )
    state = jaxran.advance(jaxran.init(KEY, scenario), scenario, SliceConfig(), 8)
    slot = jax.device_get(jaxran.next_slot(state, scenario, SliceConfig()).up)

    def gains(lane):
        where = jax.device_get(state.dynamics.users[lane].channel)
        own = np.eye(3)[:, None] * 10 ** (np.float64(where.gain_db)[..., None] / 10)
        return (where.neighbours + own) / powers_w

    def reach_w(gain, owner, group):
        """[24 PRBs, stations] from one cell's grants."""
        owner, reached = np.repeat(owner, group), np.zeros((24, 3))
        for user in set(owner) - {-1}:
            prbs, loss_db = np.sum(owner == user), -10 * np.log10(gain[user, cell])
            reached[owner == user] = grant_w(loss_db, prbs, -50, 0.7) / prbs * gain[user]
            limited.append(grant_w(loss_db, prbs, -50, 0.7) > 0.199)
        return reached

    limited, air_w = [], np.zeros((3, 28, 24, 3))  # by cell, symbol, PRB and station
    wanted_w = np.zeros((3, 2, 24))
    for cell in range(3):
        for tti in range(2):
            sent_w = reach_w(gains("embb_up")[cell], slot.embb_by_tti.owner[cell, tti], 4)
            air_w[cell, 14 * tti : 14 * tti + 14], wanted_w[cell, tti] = sent_w, sent_w[:, cell]
        for mini, first in enumerate((0, 4, 8, 14, 17, 20, 24)):
            sent_w = reach_w(gains("urllc_up")[cell], slot.urllc.owner[cell, mini], 2)
            air_w[cell, first : first + 3, sent_w[:, 0] > 0] = sent_w[sent_w[:, 0] > 0][:, None]
    assert slot.punctured.any() and any(limited) and not all(limited)
    for cell, tti in np.ndindex(3, 2):
        others_w = np.delete(air_w, cell, 0)[:, 14 * tti : 14 * tti + 13, :, cell].sum(0).mean(0)
        sinr = wanted_w[cell, tti, ::4] / (others_w.reshape(6, 4).mean(1) + NOISE_W)
        np.testing.assert_allclose(slot.embb_sinr[cell, tti], sinr, rtol=2e-3)


@pytest.mark.parametrize(("pattern", "is_one"), [("DDDSU", True), (None, False)])
def test_a_devices_two_directions_share_a_channel_under_tdd_alone(pattern, is_one):
    flows = {"down": Flow(users=1, distances_m=[800]), "up": Flow(devices="down", direction="up")}
    phy = radio.Nr(bandwidth_mhz=20, tdd_pattern=pattern, cqi="exact")
    scenario = Scenario(phy=phy, flows=flows, shadowing_db=0, power_w=40)
    slot = jaxran.next_slot(jaxran.init(KEY, scenario), scenario, SliceConfig())
    down, up = slot.embb_problem.gain[0], slot.up.embb_problem.gain[0]
    ratio = (up / down)[(up > 0) & (down > 0)]
    assert len(ratio) > 3 and np.allclose(ratio, ratio[0], rtol=1e-3) == is_one


def test_neighbours_that_are_not_simulated_mirror_a_cells_own_users():
    scenario = at_loss(100).replace(layout=network.FactorySH(), interference=radio.Loaded())
    state = jaxran.init(KEY, scenario)
    slot = jaxran.next_slot(state, scenario, SliceConfig(), embb_up=all_to_the_first).up
    where = jax.device_get(state.dynamics.users["embb_up"].channel)
    each_w = grant_w(-where.gain_db[0], 273) / 273
    sinr = 10 ** (where.gain_db[0] / 10) / (where.neighbours.sum() + NOISE_W / each_w)
    np.testing.assert_allclose(slot.embb_sinr[0], sinr, rtol=2e-3)
