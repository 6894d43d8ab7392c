import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import jaxran
from jaxran import InputError
from jaxran.sweep import file as sweep_file

CELL = """
[scenario]
radius_m = 60

[flows."a/b"]
users = 2
traffic = "periodic"
rate_mbps = 20
deadline_ms = 3
slice = "video"

[flows.phones]
users = 1

[slices.video]
"""
SIZES = "cells = 4\nslots = 40\n"


def read(axes, cell=CELL):
    return sweep_file.read(tomllib.loads(f"{SIZES}{cell}\n[axes]\n{axes}"))


def test_a_sweep_over_flows_meets_the_cells_of_simulate(jaxran_cli, tmp_path):
    axes = 'slices.video.max_share = [0, 0.1, 1]\nflows."a/b".jitter_ms = [0.1, 0.3]'
    top = "keep_cells = true\nbaseline = { slices.video.max_share = 1 }\n"
    top += 'plot = ["flows.a/b.loss", "flows.phones.throughput_mbps"]\n'
    (tmp_path / "s.toml").write_text(f"{SIZES}{top}{CELL}\n[axes]\n{axes}")
    code, text, error = jaxran_cli("sweep", tmp_path / "s.toml", "--out", tmp_path / "out")
    assert code == 0 and text.count("Paired differences") == 2, error
    assert (tmp_path / "out/plots/flows.a%2Fb.loss_difference.png").exists()

    results = jaxran.run_sweep(tmp_path / "s.toml", tmp_path / "out")
    assert results.attrs["resumed"] == 6 and "urllc_loss" not in results
    point = results.sel({"flows.a/b.jitter_ms": 0.3})
    np.testing.assert_allclose(point["flows.a/b.prb_share"][:2], [0, 0.1], atol=0.02)
    np.testing.assert_allclose(
        point["flows.a/b.prb_share"] + point["flows.phones.prb_share"], 1, 1e-5
    )
    mbps = point["flows.phones.throughput_mbps_cells"].values
    limits = stats.ttest_rel(mbps[0], mbps[2]).confidence_interval()
    assert point["flows.phones.throughput_mbps_difference_low"][0] == pytest.approx(limits.low)

    cell = CELL.replace("users = 2", "users = 2\njitter_ms = 0.3") + "max_share = 0.1"
    (tmp_path / "cell.toml").write_text(cell)
    said = jaxran_cli("simulate", tmp_path / "cell.toml", "--cells", 4, "--slots", 40, "--json")[1]
    for metric in ("throughput_mbps", "loss", "users_satisfied"):
        swept = [float(point[f"flows.a/b.{metric}{end}"][1]) for end in ("", "_low", "_high")]
        assert swept == pytest.approx(
            list(json.loads(said)["flows"]["a/b"][metric].values())[:3], 1e-4
        )


@pytest.mark.parametrize(
    ("axes", "compilations"),
    [
        ('flows."a/b".rate_mbps = { from = 1, to = 2, count = 3 }', 1),
        ('"flows.a/b.traffic.offset_ms" = [0, 1]\n"slices.video.min_share" = [0, 0.5]', 1),
        ("flows.phones.users = [1, 2, 3]\nslices.embb_numerology = [0, 1]", 3),
        ('flows."a/b".traffic = ["poisson", "xr"]', 2),
        ("case.x = { flows.phones.min_rate_mbps = 1 }\ncase.y.flows.phones.min_rate_mbps = 2", 1),
    ],
)
def test_only_what_sets_shapes_compiles_again(axes, compilations):
    ready = read(axes)
    assert (ready.estimate.compilations, ready.estimate.refused) == (compilations, 0)
    assert {task.given["embb"] for task, _ in ready.sweep.tasks()} == {"mlwdf"}
    assert "flows.a/b.loss" in ready.plots


def test_an_axis_amends_the_papers_pair():
    for task, _ in read("flows.urllc.users = [1, 2]", "").sweep.tasks():
        assert task.scenario.embb_users == 6 and task.scenario.flows["urllc"].mini_slots


@pytest.mark.parametrize(
    ("axes", "said"),
    [
        ("flows.phone.users = [1, 2]", "did you mean 'phones'"),
        ("flows.phones.user = [1, 2]", "flow phones .* did you mean 'users'"),
        ("flows.phones = [1, 2]", "flows.NAME.FIELD"),
        ("slices.vidoe.max_share = [0, 1]", "did you mean 'video'"),
        ("slices.video.max_share = [0, 2]", "slices.video.max_share"),
        ("flows.phones.speed_kmh = [3, 30]", "no effect under this fading"),
        ("urllc_users = [1, 2]", "sets the flow named urllc"),
    ],
)
def test_a_bad_axis_is_refused_by_name(axes, said):
    with pytest.raises(InputError, match=said):
        read(axes).vet()


def test_a_stored_sweep_opens_although_its_tables_now_give_another_fading(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/0.2.0/sweep"
    manifest = json.loads((stored / "sweep.json").read_text())
    manifest["identity"] |= {"scenario.fading": "GaussMarkov", "scenario.fading.speed_kmh": 3.0}
    (shutil.copytree(stored, tmp_path / "old") / "sweep.json").write_text(json.dumps(manifest))
    assert jaxran.run_sweep(manifest["sweep"], tmp_path / "old").attrs["resumed"] == 6
    with pytest.raises(InputError, match="another sweep"):
        jaxran.run_sweep(manifest["sweep"] | {"fading": {"model": "tdl"}}, tmp_path / "old")
