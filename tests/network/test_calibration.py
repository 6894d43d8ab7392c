import jax
import numpy as np
import pytest
from scipy import stats

from eval import calibration
from jaxran import InputError, network
from jaxran.network.propagation import sector_gain_db
from tests.network import twin

KEY = jax.random.key(0)
USERS = 40_000


@pytest.mark.parametrize("name", calibration.NAMES)
def test_percentiles_are_near_the_companies(name):
    ours = network.geometry(KEY, name, users=USERS)
    compared = [row for row in calibration.PUBLISHED if row.layout == name]
    assert len(compared) >= 2
    for row in compared:
        gaps_db = np.percentile(getattr(ours, row.metric), row.percentiles) - row.companies_db
        if (name, row.metric) == ("inf_dl", "coupling_gain_db"):  # the gap that the manual states
            gaps_db += [0.7, 1.4, 3.3]
        assert abs(gaps_db).max() < (1.2 if name.startswith("inf") else 1)


@pytest.mark.parametrize(
    ("name", "ghz"), [("uma", 0.8), ("uma", 30), ("umi", 30), *((n, 28) for n in twin.FACTORIES)]
)
def test_other_carriers_match_the_twin(name, ghz):
    ours = network.geometry(
        KEY, name, users=USERS, carrier_ghz=ghz, power_dbm=35, bandwidth_mhz=100
    )
    gain_db, _ = twin.standard(np.random.default_rng(0), name, ghz, 10_000)
    received_mw = 10 ** ((35 + gain_db) / 10)
    own_mw, noise_mw = received_mw.max(axis=1), 10 ** ((-174 + 80 + 9) / 10)
    others_mw = received_mw.sum(axis=1) - own_mw
    for got, want in [
        (ours.coupling_gain_db, gain_db.max(axis=1)),
        (ours.sinr_db, 10 * np.log10(own_mw / (others_mw + noise_mw))),
        (ours.sir_db, 10 * np.log10(own_mw / others_mw)),
    ]:
        assert stats.ks_2samp(got, want).pvalue > 1e-3


def test_the_antenna_equals_the_sum_of_its_ten_elements():
    azimuth, below = np.random.default_rng(0).uniform([-400, -60], [400, 80], (500, 2)).T
    azimuth[0], below[0] = 0, 12
    got = np.asarray(jax.jit(sector_gain_db)(azimuth, np.radians(below), 12.0))
    assert got[0] == pytest.approx(17.59, abs=0.005)
    want = twin.antenna_db(90 + below, azimuth)
    np.testing.assert_allclose(10 ** (got / 20), 10 ** (want / 20), atol=1e-4)


def test_a_layout_keeps_its_own_carrier():
    by_name = network.geometry(KEY, "InF-SL", users=USERS, carrier_ghz=28)
    by_layout = network.geometry(KEY, network.FactorySL(carrier_ghz=28), users=USERS)
    np.testing.assert_array_equal(by_name.sinr_db, by_layout.sinr_db)
    assert len(np.unique(by_name.position_m, axis=0)) == USERS


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("umx", {}, "unknown standard layout"),
        ("stations", {}, "unknown standard layout"),
        (3, {}, "layout must be"),
        ("uma", {"users": 10**8}, "users must be"),
        ("uma", {"carrier_ghz": 3500}, "carrier_ghz"),
        ("uma", {"bandwidth_mhz": 0}, "bandwidth_mhz"),
    ],
)
def test_bad_input_is_refused_by_name(name, options, message):
    with pytest.raises(InputError, match=message):
        network.geometry(KEY, name, **options)


def test_an_area_without_room_is_refused_after_one_batch():
    crowded = network.OwnStations(x_m=[0], y_m=[0], environment="umi", margin_m=5)
    with pytest.raises(InputError, match="hardly any room"):
        network.geometry(KEY, crowded, users=1_000_000)
