import jax
import numpy as np
import pytest
from scipy import stats

from jaxran import InputError
from jaxran.network import LAYOUTS, FactoryDH, MacroSites, MicroSites, OwnStations
from tests.network import twin

KEY = jax.random.key(1)
SEVEN = MicroSites(sites=7)


@jax.jit
def many_drops(layout):
    return jax.vmap(lambda key: layout(key, 10))(jax.random.split(KEY, 100))


@jax.jit
def one_cell(layout, cell):
    return layout.one_cell(KEY, 1000, cell)


def as_complex(position_m):
    return np.asarray(position_m, float) @ [1, 1j]


def assert_like_the_twins(gain_db, position_m, cell, twin_gain_db, twin_place):
    """One cell's users against those of the twin's that chose it, in each gain and coordinate."""
    gain_db, place = np.reshape(gain_db, (1000, -1)), as_complex(position_m).ravel()
    assert (gain_db.argmax(axis=1) == cell).all()
    chose = twin_gain_db.argmax(axis=1) == cell

    def features(gain_db, z):
        return np.column_stack([gain_db - gain_db[:, [cell]], gain_db[:, cell], z.real, z.imag])

    ours, theirs = features(gain_db, place), features(twin_gain_db[chose], twin_place[chose])
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-4


def test_seven_sites_equal_users_dropped_until_each_sector_has_its_share():
    rng, (lattice, shifts) = np.random.default_rng(0), twin.hexagonal(1, 200)
    sites = as_complex(SEVEN.stations().position_m[::3])
    assert abs(sites[:, None] - lattice).min(axis=0).max() < 1e-3
    gain_db, z = twin.urban(
        rng, "umi", 3.5, sites, shifts, twin.in_hexagons(rng, sites, 200), 30_000
    )
    expected = gain_db.reshape(len(z), 21), z
    drops = many_drops(SEVEN)
    assert drops.filled.all() and drops.gain_db.shape == (100, 21, 10, 21)
    assert drops.indoors.mean() == pytest.approx(0.8, abs=0.01)
    for cell in (0, 7, 20):
        assert_like_the_twins(drops.gain_db[:, cell], drops.position_m[:, cell], cell, *expected)
    lone = one_cell(SEVEN, 11)
    assert_like_the_twins(lone.gain_db, lone.position_m, 11, *expected)
    to_mast_m = abs(as_complex(drops.position_m)[..., None] - sites).min(axis=-1)
    assert to_mast_m.min() > 9.99 and to_mast_m.max() < 200 / np.sqrt(3) + 0.01


def test_nineteen_sites_wrap_around_to_the_nearest_copy():
    sites, shifts = twin.hexagonal(2, 500)
    rng = np.random.default_rng(0)
    offsets = twin.in_hexagons(rng, sites, 500)(500)[:, None] - sites
    offsets = offsets[~np.isnan(offsets)]
    copies = offsets[:, None] - shifts
    east_m, north_m = jax.jit(MacroSites().shortest)(offsets.real, offsets.imag)
    nearest = copies[np.arange(len(copies)), abs(copies).argmin(axis=1)]
    np.testing.assert_allclose(east_m + 1j * north_m, nearest, atol=0.01)


def test_a_hall_gives_each_cell_users_who_chose_it():
    expected = twin.factory(np.random.default_rng(0), "inf_dh", 3.5, 30_000)
    drops = many_drops(FactoryDH())
    assert drops.filled.all() and drops.indoors.all()
    for cell in (0, 8):
        assert_like_the_twins(drops.gain_db[:, cell], drops.position_m[:, cell], cell, *expected)
    lone = one_cell(FactoryDH(), 17)
    assert_like_the_twins(lone.gain_db, lone.position_m, 17, *expected)


def test_a_traced_cell_that_does_not_exist_gets_no_users():
    for layout in (SEVEN, FactoryDH()):
        lone = one_cell(layout, 99)
        assert not lone.filled and np.isnan(lone.gain_db).all()


def test_stations_on_a_halls_grid_are_that_hall():
    x_m, y_m = np.asarray(FactoryDH().stations().position_m).T
    own = many_drops(OwnStations(x_m=x_m, y_m=y_m, environment="inf_dh"))
    np.testing.assert_allclose(own.gain_db, many_drops(FactoryDH()).gain_db, atol=1e-3)


def three_masts(**changes):
    fields = {"x_m": np.repeat([0, 400, 100], 3), "y_m": np.repeat([0, 0, 600], 3)}
    return OwnStations(**fields | {"bearing_deg": [60, 300, 180] * 3} | changes)


def test_own_sectors_match_the_twin_with_users_even_over_the_discs():
    rng, sites = np.random.default_rng(0), np.array([0, 400, 100 + 600j])

    def in_discs(count):
        z = [1, 1j] @ rng.uniform(-300, 900, (2, count))
        return np.where(abs(z[:, None] - sites).min(axis=1) < 0.75 * 400, z, np.nan)

    gain_db, z = twin.urban(rng, "uma", 3.5, sites, np.zeros(1), in_discs, 20_000)
    drops = many_drops(three_masts())
    for cell in (0, 4, 8):
        ours = drops.gain_db[:, cell], drops.position_m[:, cell]
        assert_like_the_twins(*ours, cell, gain_db.reshape(len(z), 9), z)
    assert three_masts().stations().site.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_cell_that_nobody_chooses_is_named_and_never_hangs():
    three_masts(height_m=[25] * 9, margin_m=300).check_coverage()
    # Users are within 61 m, and so in the main lobe of no antenna that is 200 m up.
    overhead = three_masts(
        bearing_deg=[60, 300, 180] * 2 + [0, 180, 5],
        height_m=[25] * 8 + [200],
        margin_m=61,
    )
    with pytest.raises(InputError, match=r"station 9 of 9 \(x 100 m, y 600 m\)"):
        overhead.check_coverage()
    crowded = overhead.replace(margin_m=30)  # users keep 35 m from a mast
    with pytest.raises(InputError, match="no room for users"):
        crowded.check_coverage()
    drop = jax.jit(lambda layout: layout(KEY, 1))(crowded)
    assert not drop.filled.any() and np.isnan(drop.gain_db).all()


def test_no_users_is_a_drop_too():
    for layout in (SEVEN, FactoryDH()):
        drop, cells = jax.jit(lambda layout: layout(KEY, 0))(layout), layout.cells
        assert drop.gain_db.shape == (cells, 0, cells) and drop.filled.all()
        lone = jax.eval_shape(lambda layout: layout.one_cell(KEY, 0, 1), layout)
        assert lone.gain_db.shape == (0, cells)


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("uma", {"sites": 12}, "sites must be one of 7, 19"),
        ("inf_sl", {"columns": 20, "rows": 20}, "columns x rows is 400, past the limit of 256"),
        ("inf_sl", {"length_m": 10}, "length_m / columns"),
        ("stations", {}, "no stations"),
        ("stations", {"x_m": [], "y_m": []}, "no stations"),
        ("stations", {"x_m": [0, 9], "y_m": [0]}, "y_m has 1 values"),
        ("stations", {"x_m": np.arange(999), "y_m": np.arange(999)}, "limit of 256 cells"),
        ("stations", {"x_m": [0, 50, 0.5], "y_m": [0, 0, 0]}, "stations 1 and 3 are in one spot"),
        ("stations", {"x_m": [0, 0], "y_m": [0, 0], "bearing_deg": [0, 360]}, "one spot"),
        ("stations", {"x_m": [0], "y_m": [0], "height_m": [3], "environment": "inf_dh"}, "clutter"),
    ],
)
def test_bad_layouts_are_refused_by_name(name, fields, message):
    with pytest.raises(InputError, match=message):
        LAYOUTS[name](**fields)


def test_a_drop_past_the_size_limit_is_refused():
    with pytest.raises(InputError, match="cells x users x cells"):
        FactoryDH(columns=16, rows=16)(KEY, 1000)
