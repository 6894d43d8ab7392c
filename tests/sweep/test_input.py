"""Sweep files and folders: what is counted, and what is refused."""

import json
from pathlib import Path

import pytest

import jaxran
from jaxran.sweep import file as sweep_file
from jaxran.sweep.tasks.cells import Simulate

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("sweep*.toml"))
MANY = "{from = 1, to = 2, count = 100000}"
TRACE = '[channel]\nmodel = "trace"\nsnr_db = [1]\nrow_ms = [1]\n'
QUEUE = {
    "task": "queue analyze",
    "channels": 1,
    "plot": [],
    "axes": {"weight": [0.5, 1], "arrival_rate": [0.1, 1]},
}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_every_point_of_the_examples_is_valid(path):
    estimate = sweep_file.read(path).vet()
    assert estimate.checked > 0 and estimate.refused == 0


def test_points_and_compilations_are_counted():
    axes = {"embb_users": [2, 3], "slots": [10, 20], "embb_blocks": [7, 8, 13]}
    axes |= {"fading.model": ["rayleigh", "multipath"], "power_w": [1, 2, 3, 4, 5]}
    estimate = sweep_file.read({"axes": axes}).estimate
    assert (estimate.points, estimate.compilations) == (120, 4)
    assert estimate.refused == 40 and "at most blocks" in estimate.first_error


def test_a_dry_run_extends_the_time_of_a_few_slots_and_writes_nothing(
    jaxran_cli, tmp_path, monkeypatch
):
    def clocked(task, columns, points):
        return 0.1 + 0.01 * task.slots * (30 if task.given["embb"] == "max_rate" else 1)

    monkeypatch.setattr(Simulate, "run", lambda *args: None)
    monkeypatch.setattr(Simulate, "time_run", clocked)
    monkeypatch.setattr(Simulate, "points_at_once", lambda task: 2)
    (tmp_path / "s.toml").write_text(
        '[axes]\nembb = ["round_robin", "max_rate"]\nslots = [1000]\npower_w = [1, 2, 3, 4, 5]'
    )
    _, printed, _ = jaxran_cli(
        "sweep", tmp_path / "s.toml", "--dry-run", "--json", "--out", tmp_path / "out"
    )
    assert json.loads(printed)["seconds"] == pytest.approx(3 * (10.1 + 300.1))
    assert not (tmp_path / "out").exists()


def test_ranges_give_round_values():
    axes = {"power_w": {"from": 0.1, "to": 1, "count": 10}}
    axes["block_error"] = {"from": 1e-7, "to": 1e-3, "count": 5, "log": True}
    power, error = (
        axis.coordinates[axis.name] for axis in sweep_file.read({"axes": axes}).sweep.axes
    )
    assert power.tolist() == [tenths / 10 for tenths in range(1, 11)]
    assert error.tolist() == [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs an [axes] table"),
        ("task = 'simulat'", "did you mean 'simulate'"),
        ("power_w = 2", "belongs under [scenario]"),
        ("cells = 1.5", "cells must be a whole number"),
        ("[axes]\npower = [1]", "did you mean 'power_w'"),
        ("[axes]\nspeed_kmh = [1]", "fading.speed_kmh"),
        ("[axes]\nfading.speed_kmh = [1]", 'needs model = "multipath"'),
        ("[axes]\npower_w = 2", "must be a list"),
        ("[axes]\npower_w = []", "number of values"),
        ("[axes]\npower_w = [1, -1]", "power_w must be a finite number"),
        ("[axes]\npower_w = [1, nan]", "power_w must be a finite number"),
        ("[axes]\npower_w = [1, '2']", "power_w must be a number"),
        ("[axes]\npower_w = [1, 1.0]", "twice"),
        ("[axes]\npower_w = {from = 1, to = 2}", "needs a count"),
        ("[axes]\npower_w = {from = 0, to = 2, count = 3, log = true}", "above 0"),
        ("[axes]\nembb = ['round_robbin']", "did you mean 'round_robin'"),
        ("[axes]\nembb_blocks = [20, 30]", "no point that was checked can run"),
        ("[axes]\npower_w = [1]\n[axes.a]\nx = {power_w = 2}", "both set power_w"),
        ("[axes.error]\nx = {power_w = 2}", "is taken"),
        (f"[axes]\npower_w = {MANY}\nradius_m = {MANY}", "too large to hold"),
        (f"cells = 1000000\n[axes]\npower_w = {MANY}", "too large to finish"),
        ("[axes]\nembb_users = {from = 1, to = 99}\nblocks = {from = 1, to = 99}", "combinations"),
        ("[axes]\npower_w = [1]\n[tune]\nbudget = 5\nmaximize = 'embb_ssr'", "no count"),
        ("[axes]\npower_w = [1]\n[tune]\nbudget = 5\nmaximize = 'ssr'", "unknown metric"),
        ("baseline = 1\n[axes]\npower_w = [1]", "baseline must name an axis"),
        ("baseline = {power = 1}\n[axes]\npower_w = [1]", "did you mean 'power_w'"),
        ("baseline = {power_w = 3}\n[axes]\npower_w = [1, 2]", "value of power_w in baseline"),
        ("baseline = {power_w = [1]}\n[axes]\npower_w = [1, 2]", "value of power_w in baseline"),
        ("baseline = {power_w = 1}\n[axes]\npower_w = [1]\n[tune]", "baseline or [tune]"),
        (f"keep_cells = true\ncells = 1000\n[axes]\npower_w = {MANY}", "too large to hold"),
        ("task = 'queue analyze'\nkeep_cells = true\n[axes]\nweight = [1]", "no cells to keep"),
        ("[axes]\nurllc.weight = [1, 2]", "no urllc scheduler of this sweep has"),
        ("random = 4\n[axes]\ndeadline_ms = {from = 1, to = 2}", "needs a count"),
        ("task = 'queue analyze'\n[axes]\nweight_5 = [1]", "channels is 4"),
        ("paper = true\n[axes]\nnoise_figure_db = [5, 9]", "noise_figure_db has no effect"),
        (f"{TRACE}[axes]\npower_w = [1, 2]", "power_w has no effect"),
        (f"random = 9\n{TRACE}[axes]\npower_w = [1, 2]\nblocks = [5, 6]", "axis power_w"),
        (f"{TRACE}[axes.site]\na = {{radius_m = 90}}\nb = {{power_w = 2}}", "remove the axis site"),
        ("[scenario]\nurllc_users = 0\n[axes]\nharm.model = ['linear', 'convex']", "no effect"),
        ("task = 'queue optimize'\nmethod = 'random'\n[axes]\nxi = [0, 1]", "xi has no effect"),
        ("task = 'train embb'\n[axes]\nlearning_rate = [0.1, 2]", "learning_rate must be"),
        ("task = 'train embb'\n[axes]\nobjective = ['mine']", "must be one of ours"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(jaxran_cli, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    code, _, warned = jaxran_cli("sweep", tmp_path / "s.toml", "--out", tmp_path / "out")
    assert code == 2 and cause in warned and warned.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_folder_is_resumed_only_by_its_own_sweep(tmp_path):
    first = jaxran.run_sweep(QUEUE, tmp_path)
    again = jaxran.run_sweep(QUEUE | {"title": "Renamed", "shard_points": 1}, tmp_path)
    assert again.resumed == 4 and again.equals(first)
    stored = (tmp_path / "results.nc").read_bytes()
    for other in ({"channels": 2}, {"axes": dict(reversed(QUEUE["axes"].items()))}):
        with pytest.raises(jaxran.InputError, match="holds another sweep"):
            jaxran.run_sweep(QUEUE | other, tmp_path)
    assert (tmp_path / "results.nc").read_bytes() == stored

    (tmp_path / "notes.txt").touch()
    replaced = jaxran.run_sweep(QUEUE | {"scheme": "none"}, tmp_path, overwrite=True)
    assert replaced.resumed == 0 and (replaced["loss"] > first["loss"]).all()
    (tmp_path / "sweep.json").unlink()
    with pytest.raises(jaxran.InputError, match="not empty"):
        jaxran.run_sweep(QUEUE, tmp_path)
    assert (tmp_path / "notes.txt").exists()
