"""What earlier releases computed and stored, in tests/fixtures, against today's code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxran
from jaxran import Controller, Reward
from jaxran.io import scenario_file
from tests.fixtures import seeded, stored

FIRST, SECOND = (Path(__file__).parent / "fixtures" / name for name in ("0.1.0", "0.2.0"))
PINNED = {home: json.loads((home / "seeded.json").read_text()) for home in (FIRST, SECOND)}


@pytest.mark.parametrize("models", seeded.MODELS)
def test_a_seed_gives_the_same_users_fading_and_arrivals(models):
    pinned = PINNED[FIRST]["draws"][models]
    for name, values in seeded.draws(seeded.scenario_with(models)).items():
        np.testing.assert_allclose(values, pinned[name], rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("scheduler", seeded.TEXTBOOK)
def test_the_textbook_schedulers_give_the_same_results(scheduler):
    assert seeded.metrics(scheduler) == pytest.approx(PINNED[FIRST]["metrics"][scheduler], rel=1e-4)


@pytest.mark.parametrize("case", seeded.PAPERS_CELL)
def test_a_seed_gives_the_same_results_in_the_papers_cell(case):
    scenario, rules = seeded.PAPERS_CELL[case]
    found = seeded.whole_run(scenario, **rules)
    for name, value in PINNED[SECOND]["papers_cell"][case].items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, err_msg=name)


def test_a_saved_scenario_is_the_one_that_was_saved():
    opened = scenario_file.build(scenario_file.read_toml(FIRST / "scenario.toml"))
    assert opened == (seeded.scenario_with("uma, multipath, periodic"), seeded.CONFIG)


@pytest.mark.parametrize("home", PINNED, ids=lambda home: home.name)
def test_each_kind_of_weights_decides_as_it_did(home, tmp_path):
    folder = shutil.copytree(home, tmp_path / "release")
    if home == SECOND:
        shutil.copy(folder / "embb/weights.safetensors", folder / "embb.safetensors")
    assert seeded.decisions(folder) == PINNED[home]["decisions"]


def resumed(home, name, jaxran_cli, tmp_path):
    """A copy of a stored training, run to its end, and its curve."""
    folder = shutil.copytree(home, tmp_path / "release") / name
    before = pd.read_csv(folder / "curve.csv")
    if name in stored.TRAININGS:
        stored.TRAININGS[name](folder)
    else:
        code, _, error = jaxran_cli(*stored.COMMANDS[name], "--out", folder)
        assert code == 0, error
    after = pd.read_csv(folder / "curve.csv")
    pd.testing.assert_frame_equal(after[:2][before.columns], before)
    return folder, after


@pytest.mark.parametrize("name", ["online", "ppo", "urllc"])
def test_a_first_checkpoint_resumes_to_the_curve_of_an_unbroken_run(name, jaxran_cli, tmp_path):
    folder, after = resumed(FIRST, name, jaxran_cli, tmp_path)
    np.testing.assert_allclose(after["reward"], PINNED[FIRST]["curves"][name], rtol=1e-3)
    if name != "urllc":
        assert after["urllc_loss"].isna().tolist() == [True, True, False, False]
        controller = Controller.load(folder / "weights.safetensors")
        assert (controller.reward, controller.agent.observations) == (Reward.paper(), 10)
    if name == "online":  # the checkpoint is now of today's version, and still that training
        np.testing.assert_allclose(stored.train_online(folder)[1]["reward"], after["reward"], 1e-5)


@pytest.mark.parametrize("name", PINNED[SECOND]["curves"])
def test_a_second_checkpoint_resumes_to_the_curve_of_an_unbroken_run(name, jaxran_cli, tmp_path):
    _, after = resumed(SECOND, name, jaxran_cli, tmp_path)
    tolerance = 0.3 if name == "ppo-nr" else 1e-3  # NR's link adaptation has changed since
    np.testing.assert_allclose(after.iloc[:, 1], PINNED[SECOND]["curves"][name], rtol=tolerance)


def test_a_saved_run_repeats_from_its_scenario_file(jaxran_cli):
    folder = SECOND / "simulate"
    _, printed, _ = jaxran_cli(
        "simulate", folder / "scenario.toml", "--cells", 2, "--slots", 5, "--json"
    )
    with xr.open_dataset(folder / "cells.nc") as cells:
        stored_mbps = float(cells["embb_throughput_mbps"].mean())
    assert json.loads(printed)["embb_throughput_mbps"]["mean"] == pytest.approx(stored_mbps, 1e-4)


def test_a_finished_sweep_opens_with_its_points(tmp_path):
    folder = shutil.copytree(SECOND / "sweep", tmp_path / "sweep")
    with xr.open_dataset(SECOND / "sweep/results.nc") as before:
        after = jaxran.run_sweep(stored.SWEEP, folder)
        for name, values in before.data_vars.items():
            np.testing.assert_array_equal(after[name], values, err_msg=name)


@pytest.mark.parametrize("name", ["factory", "urban", "simple", "simple_tdd"])
def test_a_seed_gives_the_same_results_under_nr(name):
    found = seeded.network_run(seeded.nr_runs()[name])
    for metric, value in json.loads((FIRST.parent / "nr.json").read_text())[name].items():
        np.testing.assert_allclose(found[metric], value, rtol=0.02, atol=1e-6, err_msg=metric)


@pytest.mark.parametrize("name", ["reliability", "plan"])
def test_a_study_or_plan_of_version_1_can_be_run_again_and_replaced(name, jaxran_cli, tmp_path):
    folder = shutil.copytree(SECOND / name, tmp_path / name)
    cell = shutil.copy(folder / "scenario.toml", tmp_path)
    flags = "--cells=2", "--target=1e-2", "--budget=5000", "--out", folder, "--overwrite"
    assert jaxran_cli("reliability", cell, *flags)[0] == 0
    assert json.loads((folder / "summary.json").read_text())["format_version"] == 2
