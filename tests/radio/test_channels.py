import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import j0

from jaxran import InputError, Scenario, radio
from jaxran.radio import Link
from jaxran.radio.fading.multipath import RAYS
from tests.radio.helpers import link_of

KEY = jax.random.key(0)
# 3GPP TR 38.901 at 5 GHz and 10, 100, 1000 and 5000 m, as listed in ns-3's test suite
PATHLOSS_DB = {
    (radio.UrbanMacro, True): [72.9380, 86.2362, 109.7252, 137.6794],
    (radio.UrbanMacro, False): [82.5131, 106.1356, 144.7641, 172.0753],
    (radio.UrbanMicro, True): [69.8591, 88.4122, 119.3114, 147.2696],
    (radio.UrbanMicro, False): [76.7563, 107.9432, 143.1886, 167.8617],
}


def play(model, link, slots):
    def run(key):
        step = lambda state, _: model(key, state, link)  # noqa: E731
        return jax.lax.scan(step, model.init(key, link), length=slots)[1]

    return np.asarray(jax.jit(run)(KEY), float)


@pytest.mark.parametrize(("model", "seen"), PATHLOSS_DB)
def test_path_loss_matches_the_published_values(model, seen):
    got = model(carrier_ghz=5).pathloss_db(np.array([10.0, 100, 1000, 5000]), seen)
    np.testing.assert_allclose(got, PATHLOSS_DB[model, seen], atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("model", "decay_m", "hidden_db"), [(radio.UrbanMacro, 63, 6), (radio.UrbanMicro, 36, 7.82)]
)
def test_a_drop_mixes_the_two_shadowed_losses(model, decay_m, hidden_db):
    channel = model(carrier_ghz=5)
    scenario = Scenario(channel=channel, min_distance_m=100, radius_m=100)
    loss_db = -play(channel, Link(scenario, "embb", 40_000), 1)[0]
    seen = 0.18 + 0.82 * np.exp(-100 / decay_m)

    def cdf(x):
        in_sight = stats.norm.cdf(x, PATHLOSS_DB[model, True][1], 4)
        return seen * in_sight + (1 - seen) * stats.norm.cdf(
            x, PATHLOSS_DB[model, False][1], hidden_db
        )

    assert stats.kstest(loss_db, cdf).pvalue > 0.01
    assert channel.sight_probability(12.0) == 1


def test_users_stand_where_the_scenario_puts_them():
    scenario = Scenario(urllc_users=2, urllc_distances_m=[100, 1000], shadowing_db=0)
    got = play(scenario.channel, link_of(scenario, "urllc"), 1)[0]
    np.testing.assert_allclose(got, [-90.5, -128.1], atol=1e-4)


@pytest.mark.parametrize(
    "fields", [{"radius_m": 6000}, {"min_distance_m": 5}, {"embb_distances_m": [9] * 6}]
)
def test_the_standards_range_of_distances_is_kept(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Scenario(channel=radio.UrbanMicro(), **fields)


@pytest.mark.parametrize(("own_ghz", "carrier_hz"), [(None, 2e9), (6, 6e9)])
def test_multipath_has_mean_power_one_and_its_stated_correlations(own_ghz, carrier_hz):
    fading = radio.Multipath(speed_kmh=40, delay_spread_ns=200, carrier_ghz=own_ghz)
    scenario = Scenario(channel=radio.UrbanMacro(carrier_ghz=2))
    offset_mhz = np.array([0, 0.36, 0.72, 2.88])
    power = play(fading, Link(scenario, "embb", 10_000, 0, 190 + offset_mhz), 5)
    assert power.mean() == pytest.approx(1, abs=0.02)
    assert power.var() == pytest.approx(1 - 1 / RAYS, abs=0.06)
    assert np.mean(power < 0.01) == pytest.approx(0.01, rel=0.15)  # as deep as Rayleigh's fades
    got = np.corrcoef(power.transpose(0, 2, 1).reshape(20, -1))[0].reshape(5, 4)
    in_time = j0(2 * np.pi * 40 / 3.6 * carrier_hz / 299_792_458 * np.arange(5) / 1000) ** 2
    in_frequency = 1 / (1 + (2 * np.pi * 200e-9 * offset_mhz * 1e6) ** 2)
    np.testing.assert_allclose(got, np.outer(in_time, in_frequency), atol=0.04)


def test_multipath_is_the_sum_of_its_rays_on_any_grid():
    fading, link = radio.Multipath(speed_kmh=100), Link(Scenario(), "embb", 3)
    turns, approach, delay = np.asarray(fading.init(KEY, link), float)[..., None]
    doppler_hz = 100 / 3.6 * 3.5e9 / 299_792_458
    for width_mhz in (0.18, 0.72):
        center_mhz = (np.arange(12) + 0.5) * width_mhz
        phase = turns + doppler_hz * approach * 0.02 - delay * 0.3 * center_mhz
        expected = np.abs(np.exp(2j * np.pi * phase).sum(axis=0)) ** 2 / RAYS
        got = play(fading, link._replace(prb_center_mhz=center_mhz), 21)[20]
        np.testing.assert_allclose(got, expected, atol=2e-4)


def replayed_snr_db(trace, slice_name, users, slots):
    scenario = Scenario(channel=trace, embb_users=3, power_w=5, blocks=20)
    noise_dbw = -174 + 9 + 10 * np.log10(20 * 720e3) - 30
    gain_db = play(trace, link_of(scenario, slice_name, users=users), slots)
    return np.round(gain_db + 10 * np.log10(5) - noise_dbw, 3).T


TRACE = radio.Trace(snr_db=[1, 2, 3, 10, 20], row_ms=[2, 1, 3, 1, 3], log_rows=[3, 2])
LOOPS = ([1, 1, 2, 3, 3, 3] * 4, [10, 20, 20, 20] * 6)


def test_logs_in_order_are_dealt_to_users_in_turn_and_loop():
    trace = TRACE.replace(in_order=True, offset_db=-1)
    assert (replayed_snr_db(trace, "embb", 3, 24) + 1).tolist() == [*LOOPS, LOOPS[0]]
    assert (replayed_snr_db(trace, "urllc", 1, 24) + 1).tolist() == [LOOPS[1]]


def test_users_start_at_any_logged_moment_with_equal_chance():
    starts, counts = np.unique(replayed_snr_db(TRACE, "embb", 5000, 24), axis=0, return_counts=True)
    expected = {tuple(np.roll(loop, shift)) for loop in LOOPS for shift in range(6)}
    assert set(map(tuple, starts)) == expected and stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"row_ms": [1]}, "one length"),
        ({"snr_db": None}, "snr_db"),
        ({"snr_db": [np.nan] * 5}, "snr_db"),
        ({"row_ms": [0] * 5}, "row_ms"),
        ({"row_ms": [10**9] * 5}, "23 days"),
        ({"log_rows": [3, 3]}, "log_rows"),
        ({"in_order": "yes"}, "in_order"),
    ],
)
def test_a_bad_trace_is_refused_by_name(fields, named):
    with pytest.raises(InputError, match=named):
        TRACE.replace(**fields)
