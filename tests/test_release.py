"""What earlier releases computed and stored, in tests/fixtures, against today's code."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from safetensors.numpy import load_file

import jaxran
from jaxran import Controller, Reward, radio
from jaxran.io import scenario_file
from jaxran.run import migrations, store
from jaxran.training import Training
from tests.fixtures import busy, seeded, stored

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


def resumed(home, name, jaxran_cli, tmp_path, left_out=()):
    """A copy of a stored training, run to its end, and its curve."""
    folder = shutil.copytree(home, tmp_path / "release") / name
    before = pd.read_csv(folder / "curve.csv")
    if name in stored.TRAININGS:
        stored.TRAININGS[name](folder)
    else:
        words = [word for word in stored.COMMANDS[name] if word not in left_out]
        code, _, error = jaxran_cli(*words, "--out", folder)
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


@pytest.mark.parametrize("name", ["urllc", "embb", "ppo", "online", "replay"])
def test_a_second_checkpoint_resumes_to_the_curve_of_an_unbroken_run(name, jaxran_cli, tmp_path):
    folder, after = resumed(SECOND, name, jaxran_cli, tmp_path)
    np.testing.assert_allclose(after.iloc[:, 1], PINNED[SECOND]["curves"][name], rtol=1e-3)
    assert len([*(folder.parent / "outcomes").iterdir()]) == 1  # none was simulated again


def test_a_second_checkpoint_under_nr_goes_on_with_its_users_and_its_fading(jaxran_cli, tmp_path):
    """NR's link has changed, and so has its curve. Its default fading is tdl now."""
    folder, after = resumed(SECOND, "ppo-nr", jaxran_cli, tmp_path, ("--fading", "gauss_markov"))
    assert len(after) == 4 and after.notna().all(axis=None)
    old, new = (load_file(each / "checkpoint.safetensors") for each in (SECOND / "ppo-nr", folder))
    at = "0/at/env_state/cell/dynamics/"
    assert new[at + "slot"].tolist() == [16, 16]
    for name in ("embb", "urllc"):
        np.testing.assert_array_equal(new[f"{at}users/{name}/channel"], old[f"{at}{name}/channel"])
        assert new[f"{at}users/{name}/fading"].shape == old[f"{at}{name}/fading"].shape
    assert store.read_settings(folder / "checkpoint.safetensors", "checkpoint")["begun_in"] is None


def test_a_second_training_in_the_factory_goes_on_in_the_hall_that_it_stored(
    jaxran_cli, tmp_path, monkeypatch
):
    def found(training, *_):
        scenario = training.trainer.settings["scenario"]
        raise jaxran.InputError(
            f"{scenario.deadline_ms} {scenario.phy.ideal} {scenario.layout.array}"
        )

    monkeypatch.setattr(Training, "_run", found)
    folder = shutil.copytree(SECOND / "ppo-factory", tmp_path / "run")
    words = "train ric --preset factory --bandwidth-mhz 10 --slots 2 --intervals 9 --steps 3"
    words += " --cells 1 --horizon 2 --epochs 1 --minibatches 1 --units 2 --hidden 2"
    *_, error = jaxran_cli(*words.split(), "--out", folder)
    assert "goes on with the ideal NR link" in error and "error: 1.0 True None" in error


def test_every_state_of_a_second_checkpoint_finds_its_place():
    old = load_file(SECOND / "ppo-nr/checkpoint.safetensors")
    radios = {
        "phy": radio.Nr(ideal=True),
        "fading": radio.GaussMarkov(),
        "traffic": radio.Periodic(),
    }
    scenario = jaxran.Scenario(blocks=4, embb_users=2, urllc_users=2, **radios)
    cells = jax.vmap(lambda key: jaxran.init(key, scenario))
    like = busy.as_checkpoint(jax.eval_shape(cells, jax.random.split(jax.random.key(0))))
    initial = {k: np.zeros(v.shape, int) for k, v in store._by_name([like]).items()}
    new = migrations.STEPS["checkpoint"][1](old, initial)
    for name in (name for name in old if "/dynamics/" in name):
        is_renumbered = name.endswith(("waiting", "pending/packets", "pending/prbs"))
        homes = [k for k in new if k.endswith(name.rpartition("/")[2]) or "traffic" in k]
        assert is_renumbered or any(np.array_equal(new[k], old[name]) for k in homes), name


def test_packets_that_waited_in_a_second_checkpoint_meet_the_same_fate():
    like = busy.as_checkpoint(busy.fresh())
    tree, before = store.load(SECOND / "busy.safetensors", "checkpoint", lambda _: like)
    cells = tree["at"]["env_state"]["cell"]
    assert np.sum(cells.dynamics.lanes["urllc"].pending.prbs > 0) > 10
    fates = []
    for each in (before, busy.drained(cells)):
        by_age, lost = np.array(each["urllc_delivered_by_age"]), np.array(each["urllc_user_lost"])
        age = np.average(np.arange(by_age.shape[1]), weights=by_age.sum(axis=0))
        fates.append((by_age.sum(axis=1) + lost.sum(axis=1), lost.sum(), age))
    (packets, lost, age), now = fates
    np.testing.assert_array_equal(now[0], packets)
    assert now[1:] == (pytest.approx(lost, abs=2), pytest.approx(age, abs=0.6))


def test_a_saved_run_repeats_from_its_scenario_file(jaxran_cli):
    folder = SECOND / "simulate"
    _, printed, _ = jaxran_cli(
        "simulate", folder / "scenario.toml", "--cells", 2, "--slots", 5, "--json"
    )
    with xr.open_dataset(folder / "cells.nc") as cells:
        stored_mbps = float(cells["embb_throughput_mbps"].mean())
    assert json.loads(printed)["embb_throughput_mbps"]["mean"] == pytest.approx(stored_mbps, 1e-4)


@pytest.mark.parametrize(
    ("home", "tables"), [("sweep", stored.SWEEP), ("sweep-ric", stored.RIC_SWEEP)]
)
def test_a_finished_sweep_opens_with_its_points(home, tables, tmp_path):
    folder = shutil.copytree(SECOND / home, tmp_path / "sweep")
    with xr.open_dataset(SECOND / home / "results.nc") as before:
        after = jaxran.run_sweep(tables, folder)
        assert after.jaxran_version == "0.2.0"
        for name, values in before.data_vars.items():
            np.testing.assert_array_equal(after[name], values, err_msg=name)


def test_a_sweep_of_trainings_is_not_taken_for_one_under_another_reward(tmp_path):
    folder = shutil.copytree(SECOND / "sweep-ric", tmp_path / "sweep")
    with pytest.raises(jaxran.InputError, match="excess_weight"):
        jaxran.run_sweep(stored.RIC_SWEEP | {"excess_weight": 100}, folder)


@pytest.mark.parametrize(
    "name", ["factory", pytest.param("urban", marks=pytest.mark.slow), "simple", "simple_tdd"]
)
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
