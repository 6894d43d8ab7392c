"""The whole carrier, grants in runs, CQIs, punctures by code block, blockage and repetitions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxran
from jaxran import Flow, Scenario, SliceConfig, radio, schedulers
from jaxran.radio import nr
from jaxran.radio.nr import code_blocks, reports
from jaxran.schedulers import runs
from tests.cell.helpers import at_snr, first_come, flat
from tests.link import twin

KEY = jax.random.key(4)


def test_the_whole_carrier_is_used_unless_its_last_block_is_another_slices():
    phy = radio.Nr(bandwidth_mhz=20, fixed_mcs=20)
    channel = Partial(at_snr, 40.0)
    scenario = Scenario(embb_users=1, urllc_users=0, phy=phy, channel=channel, fading=flat)

    def run(blocks):
        config = SliceConfig(embb_blocks=blocks, shared_blocks=0, urllc_blocks=0)
        return jaxran.simulate(KEY, scenario, config, 4, embb=schedulers.nr_fair).flows["embb"]

    found, prbs = jax.vmap(run)(jnp.array([25, 24])), np.array([51, 48])
    bits = nr.transport_block_bits(table=2, mcs=20, prbs=prbs, symbols=13)
    np.testing.assert_allclose(found.throughput_mbps[:, 0], bits / 500, rtol=1e-5)
    np.testing.assert_allclose(found.prb_share[:, 0], prbs / 51, rtol=1e-5)


def in_virtual_order(prbs, bundle):
    """The PRB of each virtual one, by TS 38.211, 7.3.1.6."""
    bundles = -(-prbs // bundle)
    mapped = [j % 2 * (bundles // 2) + j // 2 for j in range(bundles - 1)] + [bundles - 1]
    return [prb for each in mapped for prb in range(each * bundle, min((each + 1) * bundle, prbs))]


@pytest.mark.parametrize(("prbs", "bundle"), [(68, 1), (53, 1), (50, 2), (11, 2), (1, 1)])
def test_interleaving_is_the_standards(prbs, bundle):
    place = runs.interleaved(jnp.ones((prbs, 1), bool), bundle)[:, 0]
    assert np.argsort(place).tolist() == in_virtual_order(prbs, bundle)


@pytest.mark.parametrize("urllc", [schedulers.earliest_deadline, first_come])
def test_every_grant_is_one_run_whatever_the_scheduler(urllc):
    phy = radio.Nr(bandwidth_mhz=20, urllc_margin_db=-6, control="free")
    channel = Partial(at_snr, 8.0)
    scenario = Scenario(
        embb_users=0, urllc_users=5, phy=phy, channel=channel, fading=radio.Rayleigh()
    )
    config = SliceConfig(embb_blocks=0, urllc_blocks=0)

    def played(key):
        state = jaxran.advance(jaxran.init(key, scenario), scenario, config, 7, urllc=urllc)
        return jaxran.next_slot(state, scenario, config, urllc=urllc)

    slot = jax.device_get(jax.jit(jax.vmap(played))(jax.random.split(KEY, 16)))
    owners = slot.urllc.owner.reshape(-1, 50)[:, in_virtual_order(50, 2)]
    for owner, held in zip(owners, slot.urllc.prbs_held.reshape(-1, 5), strict=True):
        for user in np.flatnonzero(held):
            assert np.ptp(np.flatnonzero(owner == user)) + 1 == held[user] == np.sum(owner == user)
    resent = ~slot.urllc_problem.usable
    assert resent.any(axis=-1).mean() > 0.2 and not slot.urllc.violation.any()


@pytest.mark.parametrize("table", [1, 2, 3])
def test_reports_are_cqis_by_subband(table):
    sinr = 10 ** np.random.default_rng(table).normal([[0], [1], [2]], 0.5, (3, 13)).repeat(8, 1)
    sinr = np.c_[sinr, sinr[:, :2]]
    given = (
        jnp.asarray(sinr[..., None], float),
        jnp.ones((106, 1), bool),
        reports.cqi_sinrs(table),
        8,
    )
    expected = [twin.as_reported(row, table) for row in sinr]
    np.testing.assert_allclose(reports.quantised(*given, True)[..., 0], expected, rtol=2e-3)
    levels = twin.cqi_levels(table)
    expected = levels[np.searchsorted(levels, sinr) - 1]
    np.testing.assert_allclose(reports.quantised(*given, False)[..., 0], expected, rtol=2e-3)


@pytest.mark.parametrize("count", [1, 3, 8, 20])
def test_a_group_fares_as_its_worst_code_block(count):
    """Against code blocks laid out one by one, in a TTI of 13 symbols with two punctures."""
    taken, groups = np.zeros(13), np.array_split(np.arange(count), 8)
    taken[3:5], taken[11:] = 0.25, 0.5
    each = taken.repeat(count).reshape(count, 13).mean(axis=1)
    worst = np.array([each[group].max(initial=0) for group in groups])
    blocks = jnp.array([float(len(group)) for group in groups])[:, None, None]
    spans = jnp.array([[3, 11], [5, 13]])[..., None] / 13
    found = code_blocks._worst_share(blocks, jnp.array([0.25, 0.5])[:, None, None], spans)[:, 0, 0]
    assert (found >= worst - 1e-5).all() and np.array_equal(found > 0, worst > 0)
    np.testing.assert_allclose(found, worst, atol=1e-5 if count <= 8 else 0.25)


def test_the_indication_marks_pairs_of_symbols_on_half_the_band():
    hit = jnp.zeros((7, 6, 1)).at[1, 4].set(0.25).at[2, 0].set(1)
    marked = code_blocks.marked(hit, jnp.array([-1, 0, 0, 1, 1, 1])[:, None])[..., 0]
    assert marked[1].tolist() == [0, 0, 0, 1, 1, 1] and marked.sum() == 3
    frame = radio.Nr(urllc_symbols=3, preemption="erase")._frame()
    # The blocks take symbols 0-2, 4-6 and 8-10, and symbol 0 is control.
    np.testing.assert_allclose(
        13 * frame.spans(frame.marked_symbols)[0, 0, :, :3], [[0, 3, 7], [3, 7, 11]]
    )


def test_a_blocked_user_is_silent_for_its_share_of_the_time():
    blockage = radio.Blockage(depth_db=100, rate_hz=10, duration_ms=25)
    scenario = Scenario(embb_users=1, urllc_users=0, radius_m=40, blockage=blockage)
    cells = jaxran.simulate_cells(KEY, scenario, SliceConfig(), 256, 200, embb=schedulers.max_rate)
    assert cells.embb_ssr.mean() == pytest.approx(0.8, abs=0.025)  # 100 ms clear, then 25 blocked
    # A two-state chain that forgets in 20 ms has this variance over 200 slots.
    assert cells.embb_ssr.var() == pytest.approx(2 * 0.16 * 0.1 * (1 - 0.1), rel=0.3)


def test_repetitions_add_their_sinrs_and_their_symbols():
    packets = {"mini_slots": True, "grant": "configured", "packets_per_ms": 0.3, "deadline_ms": 2}
    traffic = radio.Periodic(jitter_ms=0, offset_ms=1)
    flow = Flow(users=1, direction="up", distances_m=[1000], traffic=traffic, **packets)
    phy = radio.Nr(bandwidth_mhz=10, urllc_margin_db=-20, harq_attempts=1)
    bits = nr.transport_block_bits(table=3, mcs=28, prbs=4, symbols=2, dmrs_per_prb=6) + 16
    # With alpha = 1, P0 is the power that arrives in 180 kHz, where the noise is -116.45 dBm.
    uplink = radio.Uplink(p0_dbm=-116.45 + 10.4, alpha=1, repetitions=4)
    link = {"phy": phy, "uplink": uplink, "fading": flat, "shadowing_db": 0}
    scenario = Scenario(flows={"one": flow}, pathloss_db_at_1km=90, **link)
    one = jaxran.simulate(KEY, scenario, SliceConfig(), 30).flows["one"]
    expected = twin.error(4 * 10**1.04, bits, 72, 6)
    assert 0.01 < expected == pytest.approx(float(one.expected_lost[0] / one.arrived[0]), rel=0.03)
    once = scenario.replace(**{"uplink.repetitions": 1}).unloaded_latency_ms("one")
    assert scenario.unloaded_latency_ms("one").min() - once.min() == pytest.approx(6 / 28)


def test_reports_among_loaded_neighbours_hold_their_mean_interference():
    scenario = jaxran.Scenario(
        layout=jaxran.network.FactorySH(columns=3, rows=1),
        interference=jaxran.radio.Loaded(load=0.3),
        phy=jaxran.radio.Nr(bandwidth_mhz=10, cqi="exact"),
        fading=lambda key, state, link: (state, np.ones((link.users, len(link.prb_center_mhz)))),
        urllc_users=0,
    )
    config = jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0)
    state = jaxran.advance(jaxran.init(jax.random.key(0), scenario), scenario, config, 1)
    where, known = (
        state.dynamics.users["embb"].channel,
        state.dynamics.lanes["embb"].phy.reports.known,
    )
    heard_w = (
        0.3 * where.neighbours.sum(axis=1) / 12 + 10 ** (-19.5) * 720e3
    )  # on each of 12 groups
    np.testing.assert_allclose(known.T / (10 ** (where.gain_db / 10) / heard_w), 1, rtol=1e-3)
