"""A folder gives back only the results of the sweep that is asked for."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxran
from jaxran.io import traces
from jaxran.sweep import file as sweep_file
from jaxran.sweep.tasks.cells import Simulate
from tests.fixtures.stored import SWEEP

RELEASE = Path(__file__).parents[1] / "fixtures/0.1.0"
PROJECT = {
    "sweep.toml": 'scenario_file = "cell.toml"\nembb = "own_sweep_rule:rule"\nplot = []\n'
    "[axes]\nseed = [0, 1]\n",
    "cell.toml": '[scenario]\nembb_users = 2\nurllc_wait = false\n[harm]\nmodel = "linear"\n'
    '[channel]\nmodel = "trace"\nfiles = ["log.csv"]\n',
    "log.csv": "time_s,snr_db\n0,1\n1,2\n",
    "own_sweep_rule.py": "def rule(key, problem):\n    return 1\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A finished sweep whose points cost nothing, in a folder that has then been renamed."""
    monkeypatch.setattr(Simulate, "run", lambda _, columns, n: {"embb_ssr": np.ones(n)})
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def enter(folder):
        monkeypatch.chdir(folder)
        monkeypatch.syspath_prepend(folder)
        sys.modules.pop("own_sweep_rule", None)

    (tmp_path / "first").mkdir()
    for name, text in PROJECT.items():
        (tmp_path / "first" / name).write_text(text)
    enter(tmp_path / "first")
    assert jaxran.run_sweep("sweep.toml", "out").resumed == 0
    enter(moved := (tmp_path / "first").rename(tmp_path / "moved"))
    return moved


def test_a_project_resumes_wherever_it_is(project):
    assert jaxran.run_sweep(project / "sweep.toml", project / "out").resumed == 2


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("cell.toml", "= 2", "= 3", "embb_users = 2 rather than 3"),
        ("cell.toml", "false", "true", "urllc_wait = False rather than True"),
        ("cell.toml", "linear", "convex", "harm = Linear rather than Convex"),
        ("log.csv", "1,2", "1,3", "snr_db"),
        ("own_sweep_rule.py", "1", "2", "another embb"),
        ("sweep.toml", "[0, 1]", "[0, 2]", "another axis.seed"),
    ],
)
def test_a_change_in_any_input_is_refused_by_name(project, name, old, new, cause):
    (project / name).write_text(PROJECT[name].replace(old, new))
    with pytest.raises(jaxran.InputError, match=cause):
        jaxran.run_sweep("sweep.toml", "out")
    shards = shutil.copytree("out/shards", "old shards")
    assert jaxran.run_sweep("sweep.toml", "out", overwrite=True).resumed == 0
    shutil.copytree(shards, "out/shards", dirs_exist_ok=True)
    assert jaxran.run_sweep("sweep.toml", "out").resumed == 0


def test_a_trace_is_read_once_for_all_set_ups(project, monkeypatch):
    calls, load = [], traces.load_trace
    monkeypatch.setattr(traces, "load_trace", lambda *a, **k: calls.append(a) or load(*a, **k))
    axes = {"embb_users": [1, 2, 3], "channel.offset_db": [0, 5], "channel.in_order": [False, True]}
    assert len(sweep_file.read({"scenario_file": "cell.toml", "axes": axes}).sweep.tasks()) == 6
    assert len(calls) == 1


def test_a_sweep_over_blocks_fills_each_band_from_a_saved_file():
    axes = {"blocks": [3, 30], "shared_blocks": [1, 2]}
    ready = sweep_file.read({"scenario_file": str(RELEASE / "scenario.toml"), "axes": axes})
    task, _ = ready.sweep.tasks()[-1]
    config = task.config.replace(shared_blocks=np.array([0, 2])).fitted(task.scenario)
    assert config.embb_blocks.tolist() == config.urllc_blocks.tolist() == [15, 14]
    assert task.shape.embb_prbs == 2 * 16


def test_a_finished_sweep_of_the_release_opens_unchanged(tmp_path):
    folder = shutil.copytree(RELEASE / "sweep", tmp_path / "out")
    results = jaxran.run_sweep(SWEEP, folder)
    xr.testing.assert_equal(results, xr.load_dataset(RELEASE / "sweep/results.nc"))
    assert results.jaxran_version == "0.1.0" and results.resumed == 6
    assert sorted(os.listdir(folder)) == sorted(os.listdir(RELEASE / "sweep"))
    with pytest.raises(jaxran.InputError, match="cells = 2 rather than 3"):
        jaxran.run_sweep(SWEEP | {"cells": 3}, folder)


def test_an_unfinished_sweep_of_the_release_opens_and_gains_no_points(tmp_path):
    folder = shutil.copytree(RELEASE / "sweep-unfinished", tmp_path / "out")
    whole = xr.load_dataset(RELEASE / "sweep/results.nc")
    for _ in range(2):
        results = jaxran.run_sweep(SWEEP, folder)
        xr.testing.assert_equal(results["embb_ssr"][:2], whole["embb_ssr"][:2])
        assert (results.jaxran_version, results.resumed, results.failed) == ("0.1.0", 4, 2)
        assert "--overwrite" in results["error"][2, 0].item()
    assert len(os.listdir(folder / "shards")) == 2


def test_a_sweep_of_the_release_is_refused_after_a_file_that_it_names_is_edited(project):
    manifest = json.loads(Path("out/sweep.json").read_text())
    del manifest["identity"]
    Path("out/sweep.json").write_text(json.dumps(manifest | {"jaxran_version": "0.1.0"}))
    assert jaxran.run_sweep("sweep.toml", "out").resumed == 2
    os.utime("cell.toml", (later := Path("out/sweep.json").stat().st_mtime + 60, later))
    with pytest.raises(jaxran.InputError, match=r"an older cell\.toml"):
        jaxran.run_sweep("sweep.toml", "out")
