import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxran import InputError, Scenario, SliceConfig, network, radio
from jaxran.io.scenario_file import build, read_toml, to_toml
from jaxran.io.traces import load_trace
from jaxran.models import MODELS

EXAMPLES = Path(__file__).parents[2] / "examples"
APART = (radio.Trace, radio.Xr, radio.FullBuffer, None)
BUILT_IN = [(t, m) for t in MODELS for m in MODELS[t].values() if m not in APART]


@pytest.fixture
def reread(tmp_path):
    def run(text):
        (tmp_path / "s.toml").write_text(text, "utf-8")
        return build(read_toml(tmp_path / "s.toml"))[0]

    return run


@pytest.mark.parametrize(("table", "model"), BUILT_IN)
def test_every_model_reads_back(reread, table, model):
    usual = model(x_m=[0, 90], y_m=[0, 5]) if model is network.OwnStations else model()
    changed = usual.replace(**{name: 0.9 * value for name, value in usual.numbers().items()})
    layout = {"layout": network.MicroSites()} if table == "interference" else {}
    scenario = Scenario(**{table: changed}, **layout)
    assert reread(to_toml(scenario, SliceConfig())) == scenario


def test_traces_read_back_from_any_folder(reread, tmp_path):
    shutil.copy(EXAMPLES / "drive.csv", odd := tmp_path / "é 📶.csv")
    logged = load_trace([odd, EXAMPLES / "drive.csv"], max_gap_s=20, in_order=True, offset_db=3)
    assert logged.log_rows.tolist() == [104, 104] and logged.row_ms.sum() == 240_000
    for trace in (logged, radio.Trace(snr_db=[1.5, 2], row_ms=[5, 6])):
        scenario = Scenario(channel=trace)
        assert reread(to_toml(scenario, SliceConfig())) == scenario != Scenario()
    assert build(read_toml(EXAMPLES / "drive.toml"))[0].channel.row_ms.sum() == 106_000


def test_lists_count_the_users_and_a_later_number_scales_them(reread):
    tables = read_toml(EXAMPLES / "factory.toml")
    scenario, config = build(tables)
    assert scenario.embb_users == 3 and reread(to_toml(scenario, config)) == scenario
    np.testing.assert_allclose(scenario.min_rates_mbps(), [8, 4, 2])
    later = {"scenario": {"urllc_packets_per_ms": 2.25}, "channel": {"model": "UMa"}}
    scenario, _ = build(tables, later, {"traffic": {"model": "poisson"}})
    np.testing.assert_allclose(scenario.loads_per_ms(), [4, 2, 2, 1])
    assert scenario.channel == radio.UrbanMacro(carrier_ghz=3.7)


def test_a_users_own_model_is_found_by_name_and_reads_back(reread, tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(
        "from jaxran.settings import Settings, number\n"
        "def harmless(sent, spared): return sent + 0 * spared\n"
        "class Flat(Settings):\n"
        "    gain_db: float = number(-90.0, doc='')\n"
        "    def __call__(self, key, state, link): ...\n"
    )
    monkeypatch.chdir(tmp_path)
    scenario = reread(
        '[harm]\nmodel = "own_models:harmless"\n[channel]\nmodel = "own_models:Flat"\ngain_db = -80'
    )
    assert (scenario.channel.gain_db, scenario.harm(2, 1)) == (-80, 2)
    assert reread(to_toml(scenario, SliceConfig())) == scenario


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[channel]\nmodel = "umma"', "did you mean 'uma'"),
        ("[fading]\nspeed_kmh = 3", 'needs model = "multipath"'),
        ('[fading]\nmodel = "multipath"\nspeed = 3', "did you mean 'speed_kmh'"),
        ('[fading]\nmodel = "multipath"\nspeed_kmh = [3, 4]', "speed_kmh must be one number"),
        ('[harm]\nmodel = "nowhere:thing"', "cannot be loaded"),
        ('[scenario]\ntraffic = "bursts"', "table of its own"),
        ('traffic = "bursts"', "must be a table"),
        ("[scenario]\nburst_ms = 2", r"belongs under \[traffic\]"),
        ('[channel]\nmodel = "trace"', "files = "),
        ('[channel]\nmodel = "trace"\nfiles = []', "trace files"),
        ('[channel]\nmodel = "trace"\nfiles = "a.csv"\nmax_gap_s = -1', "max_gap_s"),
        ("[scenario]\nembb_distances_m = [[1], [2, 3]]", "list of numbers"),
        ("[scenario]\nmin_rate_mbps = [1, -2]", "min_rate_mbps"),
        ("[scenario]\nembb_users = 3\nmin_rate_mbps = [1, 2]", "min_rate_mbps has 2 values for 3"),
    ],
)
def test_a_bad_table_is_refused_by_name(reread, text, named):
    with pytest.raises(InputError, match=named):
        reread(text)
