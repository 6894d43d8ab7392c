"""Made-up lists in the layouts of registers and planning tools, all of the same three masts."""

import json
import math

import jax
import numpy as np
import pytest

import jaxran
from jaxran import InputError, network
from jaxran.io import presets, scenario_file
from jaxran.io.stations import load_stations, read_stations
from jaxran.network import OwnStations
from jaxran.sweep import file as sweep_file

MASTS = [(47.21, 8.43), (47.214, 8.433), (47.2095, 8.4375)]
EAST_M, NORTH_M = [0, 227.27, 568.17], [0, 444.7, -55.59]  # on WGS 84
METRES = list(zip(EAST_M, NORTH_M, strict=True))


def sexagesimal(degrees):
    minutes, hundredths = divmod(round(degrees * 360_000), 6000)
    return *divmod(minutes, 60), hundredths / 100


def rows(header, *templates):
    """A row for each mast and template."""
    lines = [
        template.format(n=n, lat=lat, lon=lon, la=sexagesimal(lat), lo=sexagesimal(lon), x=x, y=y)
        for n, ((lat, lon), (x, y)) in enumerate(zip(MASTS, METRES, strict=True))
        for template in templates
    ]
    return "\n".join([header, *lines]) + "\n"


def geojson(points, crs=None, **properties):
    features = [
        {"type": "Feature", "properties": properties, "geometry": {"coordinates": list(point)}}
        for point in points
    ]
    system = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return json.dumps({"type": "FeatureCollection", **system, "features": features})


def mercator(lat, lon):
    radius = 6_378_137
    return radius * math.radians(lon), radius * math.log(math.tan(math.radians(45 + lat / 2)))


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return tmp_path / "list.csv"

    return write


def assert_the_masts(layout, each=1):
    ours = np.array([layout.x_m - layout.x_m[0], layout.y_m - layout.y_m[0]])
    np.testing.assert_allclose(ours, np.repeat([EAST_M, NORTH_M], each, axis=1), atol=0.05)


PUBLISHED = {
    "anfr observatory": (
        rows(
            "id;adm_lb_nom;emr_lb_systeme;generation;sup_nm_haut;coordonnees;statut",
            "{n};ALPHA;5G NR 3500;5G;32,5;{lat} , {lon};En service",
            "{n};ALPHA;LTE 800;4G;32,5;{lat} , {lon};En service",
            "{n};BETA;5G NR 3500;5G;20;{lat} , {lon};En service",
        ),
        {"band_mhz": 3500, "where": {"adm_lb_nom": "alpha"}},
        {"height_m": 32.5, "carrier_ghz": 3.5, "bearing_deg": None},
        "'statut'",
    ),
    "anfr supports": (
        rows(
            "SUP_ID;COR_NB_DG_LAT;COR_NB_MN_LAT;COR_NB_SC_LAT;COR_CD_NS_LAT;COR_NB_DG_LON;"
            "COR_NB_MN_LON;COR_NB_SC_LON;COR_CD_EW_LON;SUP_NM_HAUT;AER_NB_AZIMUT;AER_NB_ALT_BAS",
            "{n};{la[0]};{la[1]};{la[2]};N;{lo[0]};{lo[1]};{lo[2]};E;40;120;28,4",
        ),
        {},
        {"height_m": 28.4, "bearing_deg": 120},
        "'SUP_NM_HAUT'",
    ),
    "ofcom sitefinder": (
        rows(
            "Operator,Opref,Sitengr,Antennaht,Transtype,Freqband,Powerdbw,Maxpwrdbw,Sitelat,Sitelng",
            "Alpha,{n},TL44,15,UMTS,2100,20,32,{lat},{lon}",
        ),
        {},
        {"height_m": 15, "carrier_ghz": 2.1, "powers_w": 100},
        "'Maxpwrdbw'",
    ),
    "ofcom licences": (
        rows(
            "SID_LAT_N_S,SID_LAT_DEG,SID_LAT_MIN,SID_LAT_SEC,Frequency (Hz),Station Type,"
            "Height Above Sea Level,Antenna ERP,Antenna ERP Unit,Antenna AZIMUTH,Antenna Height,"
            "Latitude(Deg),Longitude(Deg)",
            "N,47,12,0,3950000000,T,410,15.85,dBW,10,12,{lat},{lon}",
            "N,47,12,0,3850000000,R,410,,,10,12,{lat},{lon}",
        ),
        {},
        {"height_m": 12, "carrier_ghz": 3.95, "powers_w": 1, "bearing_deg": 10},
        "'Height Above Sea Level'",
    ),
    "acma": (
        rows(
            "FREQUENCY,BANDWIDTH,DEVICE_TYPE,TRANSMITTER_POWER,TRANSMITTER_POWER_UNIT,AZIMUTH,"
            "HEIGHT,TILT,EIRP,EIRP_UNIT,LATITUDE,LONGITUDE",
            "778000000,20000000,T,40,W,90,30,-4,2000,W,{lat},{lon}",
            "3605000000,60000000,T,50,dBm,90,31,-6,9000,W,{lat},{lon}",
        ),
        {"band_mhz": 3605, "column_names": {"elevation": "TILT"}},
        {"height_m": 31, "tilts_deg": 6, "powers_w": 100},
        "'BANDWIDTH', 'EIRP'",
    ),
    "ised": (
        rows(
            "licensee_name*,technology,latitude,longitude,structure_height,tx_frequency,"
            "rx_frequency,tx_power,tx_ant_height,rx_ant_height,tx_ant_omni_indicator,"
            "tx_ant_azimuth,rx_ant_azimuth,tx_ant_elevation_angle,tx_ant_gain",
            "Alpha,LTE,{lat},{lon},50,2135,1735,40,44,43,D,200,10,-3,17",
            "Alpha,5GNR,{lat},{lon},50,2135,1735,40,44,43,D,200,10,-3,17",
        ),
        {"power_unit": "dBm"},
        {"height_m": 44, "bearing_deg": 200, "tilts_deg": 3, "powers_w": 10, "carrier_ghz": 2.135},
        "'tx_ant_gain'",
    ),
    "anatel": (
        rows(
            "NomeEntidade|Tecnologia|FreqTxMHz|FreqRxMHz|Azimute|GanhoAntena|AnguloElevacao|"
            "AlturaAntena|PotenciaTransmissorWatts|Latitude|Longitude",
            "ALFA S.A.|NR|3550.00|3550.00|45|24|-2|35|200.000|{lat}|{lon}",
            "ALFA S.A.|LTE|778.00|723.00|50|15|0|35|40.000|{lat}|{lon}",
        ),
        {"carrier_ghz": 3.5},
        {"bearing_deg": 45, "tilts_deg": 2, "powers_w": 200, "height_m": 35},
        "'GanhoAntena'",
    ),
    "uke": (
        rows(
            "Nazwa Operatora;Rodzaj decyzji;Dł geogr stacji;Szer geogr stacji;IdStacji",
            "Alfa;P;{lo[0]}E{lo[1]}'{lo[2]}\";{la[0]}N{la[1]}'{la[2]}\";{n}",
        ),
        {},
        {"height_m": None},
        "every antenna is 25 m high",
    ),
    "opencellid": (
        rows(
            "radio,mcc,net,area,cell,unit,lon,lat,range,samples",
            "NR,1,1,7,1{n},0,{lon},{lat},800,9",
            "NR,1,1,7,2{n},0,{lon},{lat},800,9",
            "GSM,1,1,7,3{n},0,{lon},{lat},800,9",
        ),
        {"where": {"radio": "NR", "net": 1}},
        {"height_m": None},
        "'range'",
    ),
    "bakom": (
        geojson(
            [(2_675_000 + x, 1_229_000 + y) for x, y in METRES],
            "urn:ogc:def:crs:EPSG::2056",
            station="Alpha ZUG1",
            power_en="Power class: medium",
        ),
        {"where": {"station": "Alpha *"}, "near": [2_675_000, 1_229_000]},
        {"height_m": None},
        "'power_en'",
    ),
    "atoll": (
        rows(
            "Transmitter\tActive\tX\tY\tHeight (m)\tAzimuth (°)\tMechanical Downtilt (°)\t"
            "Electrical Downtilt (°)\tFrequency Band\tMax Power (dBm)\tAntenna",
            "S{n}_1\tTrue\t{x}\t{y}\t30\t0\t2\t5\tn78 TDD\t46,02\tPanel 65",
            "S{n}_2\tFalse\t{x}\t{y}\t30\t90\t2\t5\tn78 TDD\t46,02\tPanel 65",
            "S{n}_3\tTrue\t{x}\t{y}\t30\t0\t2\t5\tE-UTRA Band 20\t43\tPanel 65",
        ),
        {"band_mhz": [3400, 3800]},
        {"tilts_deg": 7, "powers_w": 40, "carrier_ghz": 3.5},
        "'Antenna'",
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_list_loads_as_published_and_names_what_it_leaves(write, name):
    text, options, fields, named = PUBLISHED[name]
    with pytest.warns(UserWarning, match="list.csv") as caught:
        layout = load_stations(write(text, "cp1250" if name == "uke" else "utf-8"), **options)
    assert_the_masts(layout)
    assert named in " ".join(str(each.message) for each in caught)
    for field, value in fields.items():
        if value is None:
            assert getattr(layout, field) is None
        else:
            np.testing.assert_allclose(getattr(layout, field), value, rtol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "latitude,longitude\n47N123600,08E254800\n47N125040,08E255880\n47N123420,08E261500",
        rows("lat;lon", "{la[0]}°{la[1]}'{la[2]}\"N;{lo[0]}°{lo[1]}\u2032{lo[2]}\u2033 E"),
        rows("lat,lon", "N {la[0]} {la[1]} {la[2]},{lo[0]}:{lo[1]}:{lo[2]}"),
        rows("lat,lon", "{la[0]}d{la[1]}m{la[2]}s,{lon}°E"),
        "lat;lon\n47°12,6';8°25,8'\n47°12,84';8°25,98'\n47°12,57';8°26,25'",
        rows(
            "lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec",
            "{la[0]},{la[1]},{la[2]},{lo[0]},{lo[1]},{lo[2]}",
        ),
        "lat,lon\n-,-\n47.21,\uff18\uff0e\uff14\uff13\n47.214,8.433\n47.2095,8.4375\n```",
        rows("lat,lon,site", "{lat},{lon},a\0"),
        rows("Lat (deg min sec),lon,installations,simulation_min", "{lat},{lon},S,5"),
        rows("WKT,name", "POINT ({lon} {lat}),a"),
        rows("lat,lon,x,y", "{lat},{lon},{x},{y}"),
        rows("lat,lon,x,y", "{lat},{lon},{y},{x}"),
        rows("lat,lon,X,Y", "{lat},{lon},{lon},{lat}"),
        "lat,lon,x,y\n" + "\n".join("{},{},{},{}".format(*at, *mercator(*at)) for at in MASTS),
        geojson([at[::-1] for at in MASTS], x=3, y=4),
        geojson([mercator(*at) for at in MASTS], "EPSG:3857"),
    ],
)
def test_every_spelling_of_a_position_gives_the_same_masts(write, text):
    assert_the_masts(read_stations(write(text)).layout)


@pytest.mark.parametrize("text", ["0°0'36\"S;0°0'36\"W", "-0 0 36;-0:00:36", "00S0036;00W003600"])
def test_south_and_west_are_negative_even_under_one_degree(write, text):
    layout = read_stations(write(f"lat;lon\n0;0\n{text}")).layout
    assert (layout.x_m[1], layout.y_m[1]) == pytest.approx((-1113.19, -1105.74), abs=0.01)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[("frequency", text) for text in ("3500", "3.5", "3500000", "3.5e9", "3,5 GHz")],
        *[("Freq (MHz)", text) for text in ("3,500", "3.500,0", "3450-3550")],
        *[("band", text) for text in ("n78", "78", "NR3500", "5G 3.5 GHz", "800/3500")],
    ],
)
def test_every_spelling_of_a_carrier(write, name, text):
    layout = read_stations(write(f"x;y;{name}\n0;0;{text}"), band_mhz=3500).layout
    assert layout.carrier_ghz == 3.5


TWO_BANDS = rows("x,y,azimuth,frequency_mhz,tilt", "{x},{y},0,780,4", "{x},{y},40,3500,2")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TWO_BANDS, {}, r"several carriers.* 780 MHz \(3 rows\), 3500 MHz \(3 rows\)"),
        (TWO_BANDS, {"band_mhz": 1800}, "no carrier is at 1800 MHz"),
        (rows("x,y,freq", "{x},{y},3450", "{x},{y},3550"), {"band_mhz": 3500}, "several carriers"),
        (rows("x,y,operator", "{x},{y},op{n}"), {}, "operator has 'op0', 'op1', 'op2'"),
        (rows("x,y,earfcn", "{x},{y},630{n}"), {}, "earfcn has '6300'"),
        (rows("x,y,band", "{x},{y},low", "{x},{y},high"), {}, "band has 'low', 'high'"),
        (rows("site_x,site_y", "{lon},{lat}"), {}, "look like degrees"),
        (rows("lat,lon,x,y", "{lat},{lon},{n}000,0"), {}, "lines 3-4: the degrees disagree"),
        (rows("x,y,az,tilt", "{x},{y},0,-4"), {}, "most antennas would point above"),
        (rows("x,y,az,tilt,mech tilt", "{x},{y},0,4,2"), {}, "may or may not include"),
        (rows("lat,lon", "{lon}E,{lat}N"), {}, "but a longitude is E or W .likewise lines 3-4"),
        ("lat,lon\n47°61',8", {}, "line 2: .* not degrees, minutes and seconds"),
        ("lat,lon\n47,8/43\n47,8.43-", {}, "line 2: .* not a number of degrees .likewise line 3"),
        (TWO_BANDS, {"near": [9000, 0]}, "the nearest is 8,432 m away"),
        (TWO_BANDS, {"where": {"tilt": 9}}, "where keeps no row: the values include '4', '2'"),
        (TWO_BANDS, {"where": {"owner": "a"}}, "no column 'owner'"),
        (TWO_BANDS, {"near": "Zug"}, "near must be two numbers"),
        (TWO_BANDS, {"column_names": {"heigth": "x"}}, "did you mean 'height'"),
        (geojson([[[8, 47], [9, 47]]]), {}, "feature 1: its geometry is not one point"),
        ('{"features": [', {}, "not valid JSON"),
        ('{"a": 1}', {}, "not GeoJSON"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_stations(write(text), **options)


def test_every_faulty_line_is_named_at_once_or_skipped(write):
    lines = ["0,0,31,0", "480,60,0,0", "?,9,9,0", "9,9,0,0", "50,50,20,", "0,0,20,0", "1,2,3,4,5"]
    path = write("\n".join(["x,y,height,bearing", *lines, "700,0,20,0"]))
    with pytest.raises(InputError) as refusal:
        read_stations(path)
    for words in (
        "line 3: height is '0', and must give 1.5 to 200 m (likewise line 5)",
        "line 4: x is '?'",
        "line 6: bearing is empty",
        "line 7 has the spot and bearing of line 2, but another height",
        "line 8 has 5 fields",
    ):
        assert words in str(refusal.value)
    found = read_stations(path, skip_faulty=True)
    assert found.lines == (2, 9) and len(found.notes) == 5


def test_an_area_of_a_national_list_holds_the_stations_within_its_radius(write):
    lat, lon = np.random.default_rng(0).uniform([47, 8], [47.5, 8.8], (20_000, 2)).T
    text = "\n".join(f"{a:.6f},{b:.6f},30" for a, b in zip(lat, lon, strict=True))
    path = write(f"lat,lon,height\n{text}\n46,7,0\n,,30")
    with pytest.raises(InputError, match="pick an area with near and within_m"):
        read_stations(path)
    found = read_stations(path, near=(47.21, 8.43), within_m=2000)
    apart_m = np.hypot((lat - 47.21) * 111_175, (lon - 8.43) * 75_757)
    assert found.lines == tuple(np.flatnonzero(apart_m < 2000) + 2) and len(found.lines) > 50
    assert "line 20003" in found.notes[0]


def test_each_cell_has_its_own_tilt_power_and_antenna(write):
    text = "x,y,azimuth,tilt,power_dbm\n0,0,0,2,40\n0,0,omni,,30\n400,0,270,9,37"
    own = read_stations(write(text), indoor_share=0).layout
    even = OwnStations(x_m=own.x_m, y_m=own.y_m, bearing_deg=[0, 90, 270], indoor_share=0)
    drop = jax.jit(lambda layout: layout.anywhere(jax.random.key(0), 50).gain_db)
    omni = drop(even.replace(x_m=[0, 400], y_m=[0, 0], bearing_deg=None))[:, 0]
    alone = [
        drop(even.replace(tilt_deg=2))[:, 0],
        omni - 10,
        drop(even.replace(tilt_deg=9))[:, 2] - 3,
    ]
    np.testing.assert_allclose(drop(own), np.transpose(alone), atol=2e-3)
    assert np.isnan(own.stations().bearing_deg).tolist() == [False, True, False]
    scenario = jaxran.Scenario(layout=own, power_w=400)
    assert scenario.power_w == pytest.approx(10)
    assert {"power_w", "layout.tilt_deg"} <= scenario.without_effect().keys()
    key = jax.random.key(0)
    at_40_dbm = network.geometry(key, own, users=50, power_dbm=40).sinr_db
    np.testing.assert_allclose(network.geometry(key, own, users=50).sinr_db, at_40_dbm, atol=1e-3)
    saved = write(scenario_file.to_toml(scenario, jaxran.SliceConfig()))
    assert scenario_file.build(scenario_file.read_toml(saved))[0] == scenario


def test_a_field_that_is_given_overrides_the_list_and_a_tilt_needs_sectors(write):
    found = read_stations(write(TWO_BANDS), band_mhz=780, tilt_deg=5, carrier_ghz=2)
    assert (found.layout.antennas.tilt_deg, found.layout.carrier_ghz) == (5, 2)
    assert "780 MHz, and carrier_ghz overrides" in found.notes[1] and "'tilt'" in found.notes[2]
    with pytest.warns(UserWarning, match="tilt_deg has no effect on isotropic stations"):
        layout = load_stations(write("x,y,height\n0,0,25"), tilt_deg=5)
    idle = scenario_file.without_effect(jaxran.Scenario(layout=layout), jaxran.SliceConfig())
    assert "isotropic" in idle["layout.tilt_deg"]


def test_stations_stand_in_the_presets_surroundings_on_their_own_carrier(write):
    def built(preset, text, **keys):
        table = {"model": "stations", "file": str(write(text)), **keys}
        return scenario_file.build(presets.tables(preset), {"layout": table}, logs={})[0].layout

    hall = "x,y,height\n20,15,8\n60,15,8"
    assert built("factory", hall).environment == "inf_dh"
    assert built("factory", hall, environment="umi").environment == "umi"
    assert built("urban", "x,y,frequency\n0,0,780").carrier_ghz == 0.78
    assert built("urban", TWO_BANDS).tilts_deg.tolist() == [2] * 3
    assert built("urban", TWO_BANDS, band_mhz=780).carrier_ghz == 0.78


def test_flags_pick_from_a_list(write, jaxran_cli):
    path = write(rows("lat,lon,Dir,freq,owner,gain", "{lat},{lon},0,780,a,9", "-9,-9,0,780,b,9"))
    flags = "--near -9 -9 --within-m 50 --band-mhz 780 --where owner=b --column-names bearing=Dir"
    code, text, error = jaxran_cli(
        *f"simulate --layout umi --stations {path} {flags} --skip-faulty --slots 0".split()
    )
    assert "1 cells at 780 MHz from 6 rows (repeating an antenna: 2), under umi" in text
    assert "columns not used: 'gain'" in text
    assert code == 2 and "slots" in error
    code, _, error = jaxran_cli("simulate", "--stations", path, "--where", "owner")
    assert code == 2 and "--where takes NAME=VALUE" in error


def test_a_sweep_varies_the_band(write):
    tables = {"layout": {"model": "stations", "file": str(write(TWO_BANDS))}, "slots": 2}
    read = sweep_file.read(tables | {"axes": {"layout.band_mhz": [780, 3500]}})
    assert [task.cell[0].layout.carrier_ghz for task, _ in read.sweep.tasks()] == [0.78, 3.5]
    assert any("3 cells at 780 MHz" in line for line in read.notes())
    with pytest.raises(InputError, match=r"vary layout\.band_mhz"):
        sweep_file.read(tables | {"axes": {"layout.carrier_ghz": [0.78, 3.5]}})
