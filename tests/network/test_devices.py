"""Users at listed places, the files that list them, and the map of coverage."""

import jax
import numpy as np
import pytest

import jaxran
from jaxran import network, radio
from jaxran.network.candidates import Listed
from jaxran.network.coverage import coverage

KEY = jax.random.key(0)
HALL = '[layout]\nmodel = "inf_dh"\ncolumns = 2\nrows = 1\n'
FLOWS = '[flows.robots]\n[flows.cameras]\n[devices]\nfile = "devices.csv"\n'
CLEAN = "flow,x,y,height\nrobots,10.5,20,1\ncameras,100,40,4\nrobots,70,5,1\n"


def load(tmp_path, text, layout=HALL, flows=FLOWS):
    (tmp_path / "devices.csv").write_text(text, "utf-8")
    (tmp_path / "site.toml").write_text(layout + flows)
    return jaxran.load(tmp_path / "site.toml").scenario


def test_a_list_as_people_save_it_gives_the_clean_ones_site(tmp_path):
    saved = "Plant 2\n\nName;Kind;X (cm);Y [m];Z\na;Robot;1050;20;1\n;;;;\nb;CAMERA;10000;40,0;4\n"
    clean = load(tmp_path, CLEAN)
    assert load(tmp_path, saved + "c;robot;7000;5;1\n") == clean
    assert list(clean.flows["robots"].x_m) == [10.5, 70] and clean.rows() == {
        "robots": 2,
        "cameras": 1,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "drones,1,1,1\n", "line 5: flow is 'drones'"),
        (CLEAN + "robots,far,1,1\n", "line 5: x is 'far'"),
        (CLEAN + "robots,700,1,1\n", "robots: the user at 700, 1 m is outside the hall"),
        ("x,y\n1,2\n", "no column says which flow"),
        ("flow,lat,lon\nrobots,48.1,11.5\n", "in degrees, and the stations' are not"),
        ("flow,x,y,gain_1\nrobots,1,2,-80\n", "gain_1 to gain_2"),
        ("flow,x,y,gain_1,gain_2\nrobots,1,2,80,-90\n", "a gain is under 0 dB"),
        ("flow,x,y\n", "it has no devices"),
    ],
)
def test_a_bad_list_names_its_cause(tmp_path, text, cause):
    with pytest.raises(jaxran.InputError, match=cause):
        load(tmp_path, text)


def test_degrees_land_on_the_plane_of_the_station_list(tmp_path):
    (tmp_path / "stations.csv").write_text("lat,lon\n48.0,11.0\n48.0,11.004\n")
    layout = '[layout]\nmodel = "stations"\nfile = "stations.csv"\n'
    site = load(tmp_path, "flow,lat,lon\nrobots,48.001,11.004\ncameras,48,11\n", layout)
    robot = site.flows["robots"]
    assert robot.x_m[0] == pytest.approx(site.layout.x_m[1], abs=0.01)
    assert robot.y_m[0] - site.layout.y_m[1] == pytest.approx(111.2, abs=0.1)


def test_devices_stand_where_listed_and_take_their_measured_cell(tmp_path):
    text = "x,y,Path loss 1 (dB),Path loss 2 (dB)\n10,20,95,70\n20,30,61,\n118,50,,\n"
    flows = '[flows.robots]\nnetwork_users = 5\nactive_users = 4\n[devices]\nfile = "devices.csv"\n'
    placed = jaxran.init(KEY, load(tmp_path, text, flows=flows)).dynamics.users["embb"].channel
    cell, row = np.nonzero(placed.present)
    found = {
        tuple(placed.position_m[at].tolist()): (at[0], float(placed.gain_db[at]))
        for at in zip(cell, row, strict=True)
    }
    assert len(found) == 4 and found[10, 20] == (1, -70) and found[20, 30] == (0, -61)
    assert -110 < found[118, 50][1] < -60  # the model's


def test_a_crowd_gets_room_in_its_own_cell():
    crowd = jaxran.Flow(network_users=60, x_m=np.linspace(5, 15, 60), y_m=np.full(60, 10))
    assert jaxran.Scenario(flows={"a": crowd}, layout=network.FactoryDH()).rows() == {"a": 60}


def test_above_the_clutter_a_path_is_direct():
    listed = Listed(np.full((200, 2), 1.0), np.repeat([7.0, 1.5], 100))
    in_sight = network.FactoryDH(columns=1, rows=1).at(KEY, listed).in_sight[:, 0]
    assert in_sight[:100].all() and not in_sight[100:].any()


def test_one_stations_map_is_its_path_loss():
    hall, uplink = network.FactoryDH(columns=1, rows=1), radio.Uplink(p0_dbm=-60, alpha=0.6)
    floor = coverage(KEY, hall, -110.0, uplink, np.zeros((0, 2)))
    apart_m = np.hypot(*np.meshgrid(floor.x_m - 60, floor.y_m - 30))
    loss_db = 33.63 + 21.9 * np.log10(np.hypot(apart_m, 6.5)) + 20 * np.log10(3.5)  # TR 38.901
    noise_dbm = -174 + 10 * np.log10(180e3) + 5
    for found, exact in (
        (floor.downlink_db, 110 - loss_db),
        (floor.uplink_db, -60 - 0.4 * loss_db - noise_dbm),
    ):
        errors = (found - exact)[apart_m > 15]
        assert abs(errors.mean()) < 0.1 and errors.std() < 0.8
