"""Arrays, beams and the layouts that come with them, against plain NumPy and 3GPP's figures."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxran import InputError, network
from jaxran.cell.beams import Steering
from jaxran.io.stations import load_stations
from jaxran.network import arrays
from jaxran.network.propagation import PROPAGATION

KEY = jax.random.key(3)


def lone_ray(array, tilt_deg=0.0):
    site = network.OwnStations(x_m=[0], y_m=[0], bearing_deg=[0], array=array, tilt_deg=tilt_deg)
    return site.steered()._replace(spread_deg=(0.0, 0.0))


@pytest.mark.parametrize("array", ["8x8x2/32", "4x4x2", "6x2x1/2", "1x1x1"])
def test_a_beam_has_the_gain_of_its_weights_on_every_element(array):
    rng, site = np.random.default_rng(0), lone_ray(array, 7.0)
    rows, columns, polarisations, port_rows = arrays.panel_of(array)
    off, below = rng.uniform(-80, 80, 50), rng.uniform(-10, 40, 50)
    direction, seen = jnp.stack([off, below], -1)[:, None], jnp.ones((50, 1), bool)
    port = 10 ** (arrays.port_gain_db(site, direction, seen) / 10)
    ours = port * arrays.every_beam(site, direction, seen)[:, 0, :-1]

    element = 10 ** ((8 - np.minimum(12 * (off**2 + below**2) / 65**2, 30)) / 10) / polarisations
    off, below, driven = np.radians(off), np.radians(below), rows // port_rows
    row, column = np.divmod(np.arange(rows * columns), columns)
    turns = 0.8 * row * np.sin(below)[:, None] + column / 2 * (np.cos(below) * np.sin(off))[:, None]
    for beam in range(port_rows * columns):
        steered = (
            row // driven * (beam // columns) / port_rows + column * (beam % columns) / columns
        )
        steered = steered + 0.8 * (row % driven) * np.sin(np.radians(7))
        field = np.exp(2j * np.pi * (turns - steered)).sum(axis=1)
        expected = element * abs(field) ** 2 / (rows * columns)
        np.testing.assert_allclose(ours[:, beam], expected, rtol=2e-3, atol=1e-4)


def test_the_best_beam_on_a_lone_ray_has_nearly_the_whole_array():
    rng, site = np.random.default_rng(1), lone_ray("4x8x2").of(jnp.zeros(200, int))
    direction, seen = jnp.asarray(rng.uniform(-40, 40, (200, 2))), jnp.ones(200, bool)
    beams = arrays.own_beams(rng.random((arrays.DRAWS - 1, 200)), site, direction, seen)
    assert np.all((beams.gain > 0.89 * 32) & (beams.gain < 32.01))  # an eighth of a beam off, twice
    np.testing.assert_allclose(beams.shares[:, :2], 1, rtol=1e-5)  # the two polarisations
    every = arrays.every_beam(lone_ray("4x8x2"), direction[:, None], seen[:, None])[:, 0, :-1]
    np.testing.assert_allclose(every.mean(axis=1), 1, rtol=1e-3)
    assert np.mean(every.argmax(axis=1) == beams.best) > 0.7
    assert np.all(every[np.arange(200), beams.best] > 0.15 * every.max(axis=1))


def test_a_user_hears_each_neighbour_through_the_beam_that_it_uses():
    rng, (rows, cells, beams, networks, prbs) = np.random.default_rng(2), (3, 4, 5, 2, 6)
    heard = rng.random((rows, cells, beams + 1, cells * networks))
    best = rng.integers(beams, size=(rows, cells * networks))
    owner, power = rng.integers(-1, rows, (prbs, cells * networks)), rng.random((prbs, 8))
    steering = Steering.of(arrays.Beams(jnp.asarray(best), *[None] * 4, jnp.asarray(heard)))
    ours = steering.heard_w(jnp.asarray(owner), steering.used(jnp.asarray(owner)), power)[0]
    for prb, lane in zip(*np.nonzero(owner >= 0), strict=True):
        expected = 0
        for cell, other in enumerate(range(lane % networks, cells * networks, networks)):
            beam = best[owner[prb, other], other] if owner[prb, other] >= 0 else beams
            expected += heard[owner[prb, lane], cell, beam, lane] * power[prb, other]
        assert ours[prb, lane] == pytest.approx(expected, rel=1e-5)


def test_a_moved_user_keeps_the_directions_of_its_links():
    layout = network.DenseUrban(sites=7)
    drop, stations = layout(KEY, 3), layout.stations()
    east, north = layout.shortest(
        *np.moveaxis(drop.position_m[:, :, None] - stations.position_m, -1, 0)
    )
    off_deg = np.degrees(np.arctan2(east, north)) - stations.bearing_deg
    turned = (off_deg - drop.direction_deg[..., 0] + 180) % 360 - 180
    np.testing.assert_allclose(turned, 0, atol=0.05)


@pytest.mark.parametrize(
    ("name", "gains_db", "sinrs_db"),
    [  # RP-180524, channel model B
        ("inh", [-75.7, -68.6, -56.6], [-3.3, 2.3, 14.8]),
        ("rma", [-123.4, -100.8, -76.3], [-1.1, 8.5, 25.1]),
    ],
)
def test_the_calibration_of_imt_2020(name, gains_db, sinrs_db):
    ours = network.geometry(KEY, name, users=6000)
    for values, theirs in ((ours.coupling_gain_db, gains_db), (ours.sinr_db, sinrs_db)):
        np.testing.assert_allclose(np.percentile(values, [5, 50, 95]), theirs, atol=1.5)


def test_rural_path_loss_has_the_closed_form_of_a_35_m_mast():
    ground_m, ghz, log = np.array([50.0, 500, 700, 900, 3000]), 0.7, np.log10
    range_m, break_m = np.hypot(ground_m, 33.5), 1100 * ghz

    def near(r):
        return 20 * log(40 * np.pi * r * ghz / 3) + 0.478 * log(r) - 0.701 + 0.0014 * r

    seen = np.where(ground_m <= break_m, near(range_m), near(break_m) + 40 * log(range_m / break_m))
    hidden = np.maximum(3.63 + 38.63 * log(range_m) + 20 * log(ghz), seen)
    for is_seen, expected in ((True, seen), (False, hidden)):
        ours, _ = PROPAGATION["rma"].pathloss_db(ghz, ground_m, 35.0, is_seen)
        np.testing.assert_allclose(ours, expected, atol=0.03)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ("64T64R", "such as 8x8x2/32"),
        ("8x8x2/48", "16 times a number that divides its 8 rows"),
        ("0x4x2", "rows"),
        ("32x32x2", "ports"),
        ("2x2x2,2x2x2", "array lists 2 for 12 cells"),
    ],
)
def test_a_bad_array_is_refused(array, message):
    with pytest.raises(InputError, match=message):
        network.IndoorHotspot(array=array)


@pytest.mark.filterwarnings("ignore:.*(gives no heights|columns not used)")
def test_a_list_gives_each_cell_its_array(tmp_path):
    path = tmp_path / "masts.csv"
    head = "x,y,azimuth,Antenna Array,Ports,EIRP (dBm)\n0,0,90,8 X 8 X 2,32,70\n"
    path.write_text(head + "400,0,270,4x1x2,,60\n")
    layout = load_stations(path)
    assert layout.array == "8x8x2/32,4x1x2/8"
    np.testing.assert_allclose(layout.powers_w, np.array([1e4 / 64, 1e3 / 4]) / 10**0.8, rtol=1e-5)
    drop = layout.anywhere(KEY, 100)
    cell = drop.gain_db.argmax(axis=1)
    beams = layout.beams(KEY, drop, cell)
    np.testing.assert_array_equal(beams.ports, np.where(cell == 0, 32, 8))
    assert beams.gain[cell == 1].max() <= 4.001 < beams.gain[cell == 0].mean()
    overridden = load_stations(path, array="2x5x2", column_names={"array": "none"})
    np.testing.assert_allclose(overridden.powers_w, np.array([1e3, 1e2]) / 10**0.8, rtol=1e-5)
    path.write_text(head + "400,0,270,,,60\n")
    with pytest.raises(InputError, match=r"line 3.*give every station one"):
        load_stations(path)
