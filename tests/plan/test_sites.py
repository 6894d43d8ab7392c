"""Plans for flows with their own targets: the choices, a remedy, and the report."""

import html.parser
import itertools
import json

import jax
import numpy as np
import pandas as pd
import pytest

import jaxran
from jaxran import Choices, Flow, Slice, network, radio
from jaxran.plan import stations
from jaxran.plan.choices import applied
from jaxran.plan.search import planner

KEY = jax.random.key(0)
SITE = """
[scenario]
blocks = 4
[layout]
model = "inf_dh"
columns = 1
rows = 1
[interference]
model = "loaded"
load = 0
[flows."<b>x"]
min_rate_mbps = 6
user_share = 0.5
[schedulers]
embb = "round_robin"
[devices]
file = "devices.csv"
"""


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.links, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, name, attributes):
        self.names.add(name)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_the_fewest_stations_and_their_report(jaxran_cli, tmp_path):
    # A cell of 2.88 MHz carries about 50 Mbit/s here, so 12 such users need two.
    places = itertools.product((10, 30, 50, 70, 90, 110), (20, 40))
    (tmp_path / "devices.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in places))
    (tmp_path / "site.toml").write_text(SITE)
    command = "plan", tmp_path / "site.toml", "--cells=4", "--slots=12", "--station-counts", 1
    code, printed, _ = jaxran_cli(*command, 2, 4, "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/summary.json").read_text())
    assert (code, result["verdict"], result["choices"]) == (0, "met", {"stations": 2})
    assert set(pd.read_csv(tmp_path / "out/configs.csv").stations) == {1, 2}
    saved = jaxran.load(tmp_path / "out/scenario.toml").scenario
    assert (saved.layout.cells, saved.flows["<b>x"].network_users) == (2, 12)

    page = Tags((tmp_path / "out/report.html").read_text("utf-8"))
    assert "b" not in page.names and "<b>x" in page.text and "--station-counts 1 2 4" in page.text
    assert "The SLA is met by 2 stations" in page.text and "met by 2 stations" in printed
    assert page.links and all(link.startswith("data:image/png") for link in page.links)

    result = json.loads(jaxran_cli(*command, "--max-power-w=1", "--json")[1])
    remedy = result["remedy"]
    assert (result["verdict"], remedy["flow"], remedy["cause"]) == ("not met", "<b>x", "rate")
    assert remedy["cheapest"]["change"] == "twice the band"


def site(**fields):
    flows = {
        "plc": Flow(
            network_users=8,
            packets_per_ms=1,
            mini_slots=True,
            deadline_ms=2,
            direction="up",
            grant="configured",
            slice="a",
        ),
        "web": Flow(network_users=4, slice="b"),
    }
    hall = {"layout": network.FactoryDH(columns=2, rows=1), "phy": radio.Nr(bandwidth_mhz=20)}
    return jaxran.Scenario(flows=flows, **hall | {"slices": {"a": Slice(), "b": Slice()}} | fields)


def tried(scenario, **choices):
    steps = planner(KEY, scenario, choices=Choices(**choices))
    return pd.DataFrame([each.choices for each in steps.runner.candidates]), steps


def test_what_is_searched_and_what_limits_it():
    table, steps = tried(
        site(), stations=[6, 2], search=["tdd_patterns"], repetitions=[2], max_power_w=2
    )
    assert list(table.stations.unique()) == [2, 6] and set(table.power_w) == {1, 2}
    assert table["phy.tdd_pattern"].nunique() + len(steps.notes) // 2 == 3
    assert len(table[["slices.a.min_share", "slices.b.min_share"]].drop_duplicates()) == 9
    larger = applied(steps.scenario, steps.runner.candidates[-1].choices)
    assert (larger.layout.columns, larger.layout.rows, larger.uplink.repetitions) == (3, 2, 2)

    table, steps = tried(site(slices={"a": Slice(min_share=0.7), "b": Slice()}), max_power_w=0.1)
    assert set(table) == {"phy.urllc_margin_db", "slices.b.min_share"}
    assert set(table["slices.b.min_share"]) == {0, 0.25} and steps.scenario.power_w == 0.1


@pytest.mark.parametrize(
    ("changes", "choices", "cause"),
    [
        ({"flows.web.users": 2}, {"stations": [2]}, "web has users in each cell"),
        ({"layout": network.MacroSites()}, {"stations": [2]}, "only in a hall"),
        ({}, {"tdd_patterns": ["DXU"]}, "no choice can be run"),
        ({}, {"stations": [1.5]}, "stations must be a list of whole numbers"),
        ({}, {"search": ["tilt"]}, "search must be one of"),
        ({}, {"min_shares": [0.6]}, "no min_shares fit"),
    ],
)
def test_bad_choices_name_their_cause(changes, choices, cause):
    with pytest.raises(jaxran.InputError, match=cause):
        tried(site().replace(**changes), **choices)


def test_mounts_are_as_good_as_brute_force_finds():
    for seed in range(20):
        points, mounts = (np.random.default_rng([seed, n]).random((n, 2)) for n in (60, 9))
        losses = np.linalg.norm(points[:, None] - mounts, axis=-1)
        totals = {x: losses[:, x].min(axis=1).sum() for x in itertools.combinations(range(9), 3)}
        assert totals[tuple(stations._best_mounts(losses, 3))] < 1.1 * min(totals.values())


def test_fewer_mounts_keep_the_floor_and_the_devices_own_gains():
    layout = network.OwnStations(x_m=[0, 40, 80], y_m=[0, 0, 0], environment="inf_dh")
    flow = Flow(network_users=2, x_m=[0, 1], y_m=[0, 0], gains_db=[-99, -98, -60, -97, -96, -61])
    one = applied(jaxran.Scenario(flows={"plc": flow}, layout=layout), {"stations": 1})
    assert list(one.layout.x_m) == [80] and list(one.flows["plc"].gains_db) == [-60, -61]
    assert list(one.layout.floor_m) == [-20, -20, 100, 20]
