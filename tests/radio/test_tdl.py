"""The tapped delay line, against Jakes's and the exponential profile's closed forms."""

import jax
import numpy as np
import pytest
from scipy.special import j0
from scipy.stats import gamma, kstest, ncx2

from jaxran import Scenario, radio

KEY, USERS = jax.random.key(2), 3000
CENTERS_MHZ = 0.72 + 1.44 * np.arange(16)


def powers(model, slots, antennas=1, **told):
    """[slots, users, prbs], once the start is forgotten if the users are fast."""
    link = radio.Link(
        Scenario(antennas=antennas), "embb", USERS, prb_center_mhz=CENTERS_MHZ, **told
    )
    keys = jax.random.split(KEY, slots)
    return np.asarray(jax.lax.scan(lambda h, k: model(k, h, link), model.init(KEY, link), keys)[1])


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_power_is_correlated_in_time_as_jakes_says_at_each_users_speed():
    speeds_kmh = np.repeat([3.0, 30.0, np.nan], USERS // 3)
    power = powers(radio.Tdl(speed_kmh=10), 80, speed_kmh=speeds_kmh)
    for speed_kmh, own in zip((3, 30, 10), np.split(power, 3, axis=1), strict=True):
        jakes = j0(2 * np.pi * speed_kmh / 3.6 * 3.5 / 0.2998 * np.arange(1, 40) / 1000)
        lags = 1 + np.flatnonzero(np.minimum.accumulate(jakes) >= 0.5)
        found = [correlation(own[:-lag], own[lag:]) for lag in lags]
        np.testing.assert_allclose(found, jakes[lags - 1] ** 2, atol=0.03)
        assert own[-20:].mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("spread_ns", "antennas"), [(30, 1), (55, 4), (150, 1)])
def test_power_is_correlated_in_frequency_as_the_delay_spread_says(spread_ns, antennas):
    power = powers(radio.Tdl(delay_spread_ns=spread_ns, speed_kmh=300), 6, antennas)
    lags = np.arange(1, 16)
    expected = 1 / (1 + (2 * np.pi * spread_ns * 1.44e-3 * lags) ** 2)
    found = [correlation(power[..., :-lag], power[..., lag:]) for lag in lags]
    np.testing.assert_allclose(found, expected, atol=0.1)


@pytest.mark.parametrize(("antennas", "k_db"), [(1, None), (4, None), (2, 7.0), (4, 7.0)])
def test_power_is_rayleighs_or_rices_even_when_every_slot_is_new(antennas, k_db):
    power = powers(radio.Tdl(speed_kmh=500, k_factor_db=k_db), 30, antennas)[10::4, :, 3].ravel()
    k = 0 if k_db is None else 10 ** (k_db / 10)
    law = ncx2(2 * antennas, 2 * antennas * k, scale=0.5 / (1 + k)) if k else gamma(antennas)
    assert kstest(power, law.cdf).statistic < 0.015
    assert np.mean(power < law.ppf(0.01)) == pytest.approx(0.01, rel=0.25)


def test_tdl_is_the_fading_of_nr_unless_another_is_named():
    assert (
        Scenario(phy=radio.Nr()).fading == Scenario().replace(phy=radio.Nr()).fading == radio.Tdl()
    )
    assert Scenario(phy=radio.Nr(), fading=radio.Rayleigh()).fading == radio.Rayleigh()
