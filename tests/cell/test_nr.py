"""The NR link in the cell."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import optimize

import jaxran
from jaxran import Scenario, SliceConfig, radio, schedulers
from jaxran.cell import summary
from jaxran.radio import nr
from tests.cell.helpers import at_snr, flat, replay
from tests.radio.helpers import link_of

KEY = jax.random.key(2)
SHARED = SliceConfig(embb_blocks=0, urllc_blocks=0)
RULES = {"embb": schedulers.nr_fair, "urllc": schedulers.earliest_deadline}


def lone_user(snr_db, arrivals, **fields):
    traffic = Partial(replay, {"urllc": np.int32(arrivals).reshape(-1, 7, 1)})
    channel = Partial(at_snr, float(snr_db))
    return Scenario(
        embb_users=0, urllc_users=1, channel=channel, fading=flat, traffic=traffic, **fields
    )


def test_the_outer_loop_holds_its_target_and_no_rate_passes_the_table():
    def run(snr_db):
        scenario = Scenario(
            embb_users=3,
            urllc_users=0,
            phy=radio.Nr(),
            channel=Partial(at_snr, snr_db),
            fading=radio.GaussMarkov(speed_kmh=30),
        )
        return jaxran.simulate(KEY, scenario, SliceConfig(embb_blocks=12), 2000, **RULES)

    faded, perfect = run(12.0), run(90.0)
    assert faded.embb_block_error == pytest.approx(0.1, abs=0.01)
    assert faded.embb_jain > 0.97 and not faded.violations
    top_mbps = 24 * 144 * 8 * 948 / 1024 * 2 / 1000  # PRBs x elements x bits, twice a ms
    assert perfect.embb_throughput_mbps == pytest.approx(top_mbps, rel=0.02)


def test_two_attempts_on_a_flat_channel_fail_like_one_at_3_db_more():
    # A margin far below 0 makes the link send its highest MCS: one packet on 4 PRBs.
    bits = nr.transport_block_bits(table=3, mcs=28, prbs=4, symbols=2, dmrs_per_prb=6) + 16

    def error(snr_db):
        return float(nr.block_error(snr_db, bits, 4 * 18, 6))

    snr_db = optimize.brentq(lambda snr_db: error(snr_db + 3.01) - 0.2, 0, 30)
    link = {"phy": radio.Nr(urllc_margin_db=-20, ideal=True)}
    scenario = lone_user(snr_db, np.tile([1, 0, 0, 0, 0, 0, 0], 4000), **link)
    got = jaxran.simulate(KEY, scenario, SHARED, 4000, **RULES)
    assert error(snr_db) > 0.999 and got.urllc_lost_by_cause[2] == got.urllc_lost
    assert jaxran.urllc_loss(got, 0.5) == pytest.approx(0.2, abs=0.02)
    assert got.urllc_delivered_by_age[4] > 0.99 * got.urllc_delivered
    assert summary.latency_ms(got, "urllc")["max"] == pytest.approx(27 / 28)


def test_under_tdd_packets_wait_for_the_downlink_and_are_conserved():
    """DDDSU's S slot has downlink in symbols 42 to 51 of 70, and mini-slots start every 4.

    The last chance is at symbol 50 and the next at 70. A packet that just misses the first waits 20
    symbols, and takes 2.75 to prepare, 2 to send and 2.25 to decode.
    """
    fields = {"phy": radio.Nr(tdd_pattern="DDDSU", ideal=True), "deadline_ms": 3}
    scenario = lone_user(30, np.ones(7 * 100), packet_bytes=8, **fields)
    got = jaxran.simulate(KEY, scenario, SHARED, 100, **RULES)
    assert got.urllc_lost == 0
    assert summary.latency_ms(got, "urllc")["max"] == pytest.approx(27 / 28)

    for snr_db in (13, 15, 17):  # first attempts fail, and retransmissions crowd the downlink
        noisy = lone_user(snr_db, np.ones(7 * 100), packet_bytes=32, **fields)
        got = jaxran.simulate(
            KEY, noisy.replace(**{"phy.urllc_margin_db": -20}), SHARED, 100, **RULES
        )
        assert got.urllc_arrived == got.urllc_delivered + got.urllc_lost + got.urllc_waiting
        assert got.urllc_lost_by_cause.sum() == got.urllc_lost and got.urllc_delivered > 0


def test_a_packet_that_meets_no_downlink_is_lost_to_timing():
    """0.9 ms allow 4 mini-slots. Of the 35 in DDDSU twice, 13 to 16 and 31 to 34 have no block."""
    phy = radio.Nr(tdd_pattern="DDDSU", ideal=True)
    scenario = lone_user(30, np.ones(35), phy=phy, packet_bytes=8, deadline_ms=0.9)
    got = jaxran.simulate(KEY, scenario, SHARED, 5, **RULES)
    assert got.urllc_lost_by_cause.tolist() == [0, 0, 0, 2]


def test_schedulers_see_the_channel_that_was_reported():
    link = radio.Nr(report_period_ms=3, report_delay_ms=4, ideal=True)
    scenario = Scenario(embb_users=1, urllc_users=0, phy=link)
    context = link_of(scenario, "embb")

    def slot(state, number):
        gain = jnp.full((1, context.most_prbs), number, float)
        state, known = link.report(state, gain, context._replace(slot=number))
        return state, known[0, 0]

    known = jax.lax.scan(slot, link.init(KEY, context), jnp.arange(14))[1]
    assert known.tolist() == [0] * 7 + [3] * 3 + [6] * 3 + [9]


def test_the_papers_schedulers_run_under_nr_and_minimum_rates_come_first():
    snr_db = Partial(at_snr, jnp.array([30.0, 30, 30, 3]))
    scenario = Scenario(
        embb_users=4,
        phy=radio.Nr(ideal=True),
        channel=snr_db,
        min_rate_mbps=3,
        fading=radio.GaussMarkov(),
    )
    usual = jaxran.simulate(KEY, scenario, SHARED, 300)
    assert not usual.violations and usual.embb_throughput_mbps > 10
    assert usual.urllc_user_lost[:3].sum() < 0.01 * usual.urllc_arrived
    gains_db = {"embb": jnp.array([[-100.0, -100, -100, -123]]), "urllc": jnp.zeros((1, 0))}
    alone = scenario.replace(urllc_users=0, channel=Partial(replay, gains_db))
    fair, guaranteed = (
        jaxran.simulate(KEY, alone, SHARED, 500, embb=embb)
        for embb in (schedulers.nr_fair, schedulers.nr_guarantee)
    )
    assert fair.embb_user_mbps[3] < 3 < guaranteed.embb_user_mbps[3]
    assert guaranteed.embb_ssr > 0.9 > fair.embb_ssr
