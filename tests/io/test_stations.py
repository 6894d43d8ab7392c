from pathlib import Path

import numpy as np
import pytest

from jaxran import InputError
from jaxran.io.stations import load_stations
from jaxran.network import OwnStations

CLEAN = OwnStations(x_m=[0, 1250], y_m=[-40.5, 300], height_m=[25, 30], bearing_deg=[0, 90])


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **fields):
        (tmp_path / "sites.csv").write_bytes(text.encode(encoding))
        return load_stations(tmp_path / "sites.csv", **fields)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "x_m,y_m,height_m,bearing_deg\n0,-40.5,25,0\n1250,300,30,90",
        "\ufeffX (m);Y (m);Height [m];Azimuth (°)\r\n0;-40,5;25;0\r\n;;;\r\n1250;300;30;90\r\n",
        "May, 1\n\nID\tBearing\tAntenna height\tY\tX\nA\t0\t25\t-40.5\t0\nB\t90\t30\t300\t1250",
        'x,y,height,bearing,,\n0,\u221240.5,25 m,0°,,\n"1,250",300,30 m,90°,,\n',
        "x;y;height;bearing\n0;-40,5;25;0\n1.250;300;30;90",
        "x;y;height;bearing\n0,00;-40,50;25;0\n1.250,00;300;30;90",
        "x;y;height;bearing\n0;-40,500;25,000;0\n1 250;300;30;90",
        "x,y,height,bearing\nkm,[m],m,°\n0,-40.5,25,0\n1.25,300,30,90",
        "Easting (km),Northing in m,z,bearing\n0,-40.5,25,0\n1.250,300,30,90",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, text):
    assert load(text) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_names_in_another_encoding_do_no_harm(load, encoding):
    text = "Site;x;y;height;Azimuth (°)\nKöln;0;-40,5;25;0°\nSüd;1250;300;30;90°"
    assert load(text, encoding, environment="umi") == CLEAN.replace(environment="umi")


def test_bearings_are_optional_and_units_convert(load):
    for text in ("x,y,height (ft)\n0,0,100", "x,y,height_ft,bearing\n0,0,100,omni"):
        assert load(text).bearing_deg is None and load(text).height_m == pytest.approx([30.48])


def test_map_coordinates_keep_their_distances(load):
    utm = load("easting,northing,height\n451000.25,5411000,25\n451300.5,5411400.25,25")
    assert (np.diff(utm.x_m), np.diff(utm.y_m)) == (300.25, 400.25) and abs(utm.y_m).max() < 1000
    # At 45 degrees north, a degree is 111,132 m of latitude and 78,847 m of longitude.
    degrees = load("lat,lon,height\n44.995,179.995,25\n45.005,-179.995,25")
    np.testing.assert_allclose([degrees.x_m, degrees.y_m], [[0, 788.47], [0, 1111.32]], atol=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a CSV file"),
        ("x,y,height\n", "no stations"),
        ("x,height\n0,9", "no columns of positions"),
        ("x,y,height,bearing (mil)\n0,0,25,800", "no bearing column"),
        ("x,y,height,height_m\n0,0,25,140", "several columns could be the height"),
        ("x,y,height\n0,0,25\n9,,25", "line 3: y is empty"),
        ("x,y,height\n0,0,25 yd", "line 2: height is '25 yd', not a number"),
        ("x;y;height\n0;0;25\n1,250;0;25", "line 3: x is '1,250', which could hold thousands"),
        ("x,y,height\n0,0,25,5", "decimal commas"),
        ("x,y,height,bearing\n0,0,25,0\n90,0,25,", "line 3: .* every station a bearing"),
        ("id,x,y,height\nA,9,0,8\nB,7,0,8\nTotal,16,0,16", "line 4 looks like a row of totals"),
        ("lat,lon,height\n51.5,Soho,25", "line 2: lon is .*, not a number"),
        ("lat,lon,height\n120,30,25", "beyond 90 degrees"),
        ("x,y,height\n5,5,25\n5,5,30", "line 3 has the spot and bearing of line 2"),
        pytest.param("x,y" + "".join(f"\n{x},0" for x in range(300)), "limit of 256", id="many"),
        pytest.param("x,y\n" + "0,0\n" * 50_001, "limit of 50,000 rows", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, text, message):
    with pytest.raises(InputError, match=f"sites.csv: .*{message}"):
        load(text)


def test_the_example_loads_and_a_missing_file_is_named():
    assert load_stations(Path(__file__).parents[2] / "examples" / "stations.csv").cells == 12
    with pytest.raises(InputError, match=r"nowhere\.csv"):
        load_stations("nowhere.csv")
