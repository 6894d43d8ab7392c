"""Cases in which a plausible NR link goes wrong: dead users, windup, and TDD's frame."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxran
from jaxran import Scenario, SliceConfig, radio, schedulers
from jaxran.report import advice
from jaxran.slices import make_grid
from tests.cell.helpers import at_snr, flat, replay

KEY, WHOLE = jax.random.key(0), SliceConfig(embb_blocks=24)


def cell(snr_db, phy=None, fading=None):
    """Four users in 48 PRBs, whose mean SNRs come from a [slots, users] table."""
    return Scenario(
        embb_users=4,
        urllc_users=0,
        antennas=4,
        blocks=24,
        phy=phy or radio.Nr(),
        channel=Partial(by_slot, np.asarray(snr_db, np.float32)),
        fading=fading or radio.GaussMarkov(),
    )


def by_slot(snr_db, key, state, link):
    snr_db = jnp.asarray(snr_db)[jnp.minimum(link.slot, len(snr_db) - 1), : link.users]
    return at_snr(snr_db, key, state, link)


def after(scenario, slots, measured, embb=schedulers.nr_fair):
    state = jaxran.advance(jaxran.init(KEY, scenario), scenario, WHOLE, slots, embb=embb)
    return jaxran.advance(state.clear_metrics(), scenario, WHOLE, measured, embb=embb).metrics()


def steps(before_db, after_db):
    return np.repeat([np.broadcast_to(before_db, 4), np.broadcast_to(after_db, 4)], [400, 1], 0)


@pytest.mark.parametrize("embb", ["nr_fair", "nr_guarantee", "proportional_fair"])
def test_a_user_out_of_coverage_takes_nothing_from_the_others(embb):
    def others_mbps(last_db):
        snr_db = [20, 20, 20, last_db]
        got = after(cell(steps(snr_db, snr_db)), 2500, 500, getattr(schedulers, embb))
        return got.embb_user_mbps[:3].sum()

    assert others_mbps(-20) > 1.25 * others_mbps(20)  # their share goes from 3/4 to all


class Deaf(radio.Nr):
    """The last user reports a good channel, and decodes nothing."""

    def decode_embb(self, key, state, sent, link):
        heard = sent._replace(sinr=jnp.where(sent.owner == 3, 0, sent.sinr))
        return super().decode_embb(key, state, heard, link)


def test_a_user_whose_blocks_all_fail_is_only_tried_now_and_then():
    healthy, deaf = (after(cell(steps(20, 20), phy), 2500, 500) for phy in (radio.Nr(), Deaf()))
    assert deaf.embb_user_mbps[3] == 0
    assert deaf.embb_throughput_mbps > 0.8 * healthy.embb_throughput_mbps


@pytest.mark.parametrize("before_db", [-20, 60])
def test_the_outer_loop_does_not_run_on_at_either_end_of_the_table(before_db):
    steady, changed = (after(cell(steps(db, 10)), 406, 100) for db in (10, before_db))
    assert changed.embb_throughput_mbps > 0.85 * steady.embb_throughput_mbps
    assert changed.embb_block_error < 0.16


@pytest.mark.parametrize("once", ["DSUU", "DDDSU", "DDDDDDDSUU", "SUUD"])
def test_a_pattern_written_twice_is_the_same_pattern(once):
    def grid(pattern):
        scenario = cell(steps(20, 20), radio.Nr(tdd_pattern=pattern))
        return make_grid(scenario, WHOLE, None)

    np.testing.assert_array_equal(grid(2 * once).embb_time, grid(once).embb_time)
    # Symbols of data in a period: 13 of each D slot, and those of S that TS 38.101-4 gives
    symbols = {"DSUU": 13 + 11, "SUUD": 13 + 11, "DDDSU": 39 + 9, "DDDDDDDSUU": 91 + 5}[once]
    assert grid(once).embb_time.sum(axis=1).mean() == pytest.approx(symbols / 14 / len(once))


@pytest.mark.parametrize("pattern", ["DSUU", "DDDDDSUU"])
def test_round_robin_is_fair_under_tdd(pattern):
    phy = radio.Nr(tdd_pattern=pattern, embb_group_prbs=16)
    got = after(cell(steps(60, 60), phy, flat), 0, 160, schedulers.round_robin)
    assert got.embb_jain == pytest.approx(1, abs=1e-5)


def test_power_and_punctures_are_shares_of_the_real_time():
    """A block on all of the band in every mini-slot that has downlink."""

    def everywhere(key, problem):
        return schedulers.UrllcAllocation(jnp.where(problem.usable, 0, -1))

    scenario = Scenario(
        embb_users=1,
        urllc_users=1,
        phy=radio.Nr(tdd_pattern="DSUU", harq_attempts=1, ideal=True),
        deadline_ms=0.4,
        channel=Partial(at_snr, 30.0),
        fading=flat,
        traffic=Partial(replay, {"urllc": np.ones((1, 7, 1), np.int32)}),
    )
    shared = SliceConfig(embb_blocks=0, urllc_blocks=0)
    got = jaxran.simulate(KEY, scenario, shared, 4, embb=schedulers.round_robin, urllc=everywhere)
    # Blocks take symbols 0-1, 4-5 ... 24-25 of 56. eMBB has symbols 1-13 and 15-25.
    assert got.urllc_power_w == pytest.approx(14 / 56)
    assert got.punctured_share == pytest.approx(13 / 24)


def test_advice_names_only_what_can_still_change():
    full = Scenario(phy=radio.Nr(bandwidth_mhz=100), antennas=4)
    shared = SliceConfig(embb_blocks=0, urllc_blocks=0)
    said = " ".join(advice.levers("prbs", full, shared))
    assert "--urllc-symbols 4" in said
    assert not any(flag in said for flag in ("blocks or", "--bandwidth-mhz", "--antennas"))
    assert "--shared-blocks" in advice.levers("prbs", full, SliceConfig())[0]
    longest = full.replace(**{"phy.urllc_symbols": 4})
    assert "--urllc-symbols" not in " ".join(advice.levers("prbs", longest, shared))
    assert "share" not in " ".join(advice.levers("power", full, shared))
    assert "margin" not in " ".join(advice.levers("decoding", Scenario(), shared))
