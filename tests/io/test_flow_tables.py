import tomllib

import pytest

import jaxran
from jaxran import Flow, InputError, Scenario, Slice, SliceConfig, radio, schedulers
from jaxran.io import presets
from jaxran.io.scenario_file import build, read_toml, to_toml, without_effect

PLANT = """
[flows.cameras]
users = 3
direction = "down"
traffic = "XR"
jitter_ms = 1
rate_mbps = 8
deadline_ms = 30
slice = "files"

[flows.urllc]
users = 2
traffic = { model = "periodic", offset_ms = 0.5 }
rate_mbps = 0.256
deadline_ms = 1
mini_slots = true

[flows.'=a "b" é']
devices = "urllc"

[slices]
embb_power_share = 0.5

[slices.files]
max_share = 0.6
"""
FLOWS = {
    "cameras": Flow(
        users=3, traffic=radio.Xr(jitter_ms=1), rate_mbps=8, deadline_ms=30, slice="files"
    ),
    "urllc": Flow(
        users=2,
        traffic=radio.Periodic(offset_ms=0.5),
        rate_mbps=0.256,
        deadline_ms=1,
        mini_slots=True,
    ),
    '=a "b" é': Flow(devices="urllc"),
}


def built(*texts):
    return build(*(tomllib.loads(text) if isinstance(text, str) else text for text in texts))[0]


def test_a_file_with_flows_loads_and_reads_back(tmp_path):
    (path := tmp_path / "plant.toml").write_text(PLANT, "utf-8")
    plant = jaxran.load(path)
    assert plant.scenario == Scenario(flows=FLOWS, slices={"files": Slice(max_share=0.6)})
    assert (plant.config.embb_power_share, plant.embb) == (0.5, schedulers.mlwdf)
    path.write_text(to_toml(plant.scenario, plant.config, tmp_path), "utf-8")
    assert jaxran.load(path) == plant


def test_layers_merge_by_flow_and_the_pairs_keys_set_their_flow():
    flags = "[scenario]\nurllc_users = 5\nurllc_packets_per_ms = 2\n[traffic]\njitter_ms = 0.3"
    later = "[flows.cameras]\nframes_per_s = 30\n[slices.files]\nmin_share = 0.1"
    scenario = built(PLANT, flags, later)
    assert scenario.flows["cameras"].traffic == radio.Xr(jitter_ms=1, frames_per_s=30)
    traffic = radio.Periodic(offset_ms=0.5, jitter_ms=0.3)
    assert scenario.flows["urllc"] == FLOWS["urllc"].replace(
        users=5, packets_per_ms=2, traffic=traffic
    )
    assert scenario.rows()['=a "b" é'] == 5
    assert scenario.slices["files"] == Slice(min_share=0.1, max_share=0.6)
    assert built(PLANT, flags, "[flows.urllc]\nusers = 7").urllc_users == 7


@pytest.mark.parametrize("preset", ["urban", "paper"])
def test_flows_over_a_preset_replace_its_users_or_amend_them(preset):
    tables, pair = presets.tables(preset), jaxran.preset(preset).scenario.all_flows()
    assert list(built(tables, "[flows.phones]\nusers = 2").flows) == ["phones"]
    assert dict(built(tables, "[flows.urllc]\nusers = 2").flows) == {
        "urllc": pair["urllc"].replace(users=2)
    }
    amended = built(tables, "[flows.urllc]\nsurvival_ms = 2")
    assert dict(amended.flows) == pair | {"urllc": pair["urllc"].replace(survival_ms=2)}


def test_nr_has_tdl_unless_a_fading_or_an_old_version_is_named(tmp_path):
    nr = '[phy]\nmodel = "nr"\n'
    assert built(nr).fading == radio.Tdl() and built("").fading == radio.Rayleigh()
    assert built(nr + "[fading]\nspeed_kmh = 30").fading == radio.Tdl(speed_kmh=30)
    (path := tmp_path / "old.toml").write_text("format_version = 2\n" + nr)
    assert built(read_toml(path)).fading == radio.Rayleigh()
    assert built(presets.tables("factory"), read_toml(path)).fading == radio.Tdl()


def test_a_flows_setting_with_no_effect_is_named():
    scenario = built("[flows.a]\nusers = 1\nspeed_kmh = 30")
    assert list(without_effect(scenario, SliceConfig())) == ["flows.a.speed_kmh"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[flows.cameras]\ndirection = 'up'", "cameras: direction .* needs the NR link"),
        ("[flows.cameras]\nrate_mbs = 1", "cameras: .* did you mean 'rate_mbps'"),
        ("[flows.cameras]\nrate_mbps = [1, 2]", "cameras: rate_mbps must be one number"),
        ("[flows.cameras]\nrate_mbps = -1", "cameras: rate_mbps"),
        ("[flows.cameras]\non_share = 0.5", 'cameras: on_share needs traffic = "bursts"'),
        ("[flows.cameras]\njitter_ms = 'a'", "cameras: jitter_ms"),
        ("[flows.cameras]\ntraffic = 'burst'", "cameras: .* did you mean 'bursts'"),
        ("[flows.cameras]\nslice = 'file'", "cameras: .* did you mean 'files'"),
        ("[flows.new]\nrate_mbps = 1", "new: give one of users"),
        ("[flows]\nusers = 1", r"under \[flows.NAME\]"),
        ("[slices.files]\nmax = 1", "files: unknown key of a slice"),
        ("[slices]\nmin_share = 0.5", r"belongs under \[slices.NAME\]"),
        ("[scenario]\nembb_users = 2", "embb_users sets the flow named embb"),
    ],
)
def test_a_bad_flow_is_refused_by_name(text, said):
    with pytest.raises(InputError, match=said):
        built(PLANT, text)
