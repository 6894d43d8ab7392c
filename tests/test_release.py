"""What 0.1.0 computed and stored, in tests/fixtures, against today's code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxran import Controller, Reward
from jaxran.io import scenario_file
from tests.fixtures import seeded, stored

RELEASE = Path(__file__).parent / "fixtures/0.1.0"
PINNED = json.loads((RELEASE / "seeded.json").read_text())


@pytest.mark.parametrize("models", seeded.MODELS)
def test_a_seed_gives_the_same_users_fading_and_arrivals(models):
    for name, values in seeded.draws(seeded.scenario_with(models)).items():
        np.testing.assert_allclose(values, PINNED["draws"][models][name], rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("scheduler", seeded.TEXTBOOK)
def test_the_textbook_schedulers_give_the_same_results(scheduler):
    assert seeded.metrics(scheduler) == pytest.approx(PINNED["metrics"][scheduler], rel=1e-4)


def test_a_saved_scenario_is_the_one_that_was_saved():
    opened = scenario_file.build(scenario_file.read_toml(RELEASE / "scenario.toml"))
    assert opened == (seeded.scenario_with("uma, multipath, periodic"), seeded.CONFIG)


def test_each_kind_of_weights_decides_as_it_did():
    assert seeded.decisions(RELEASE) == PINNED["decisions"]


@pytest.mark.parametrize("name", ["online", "ppo", "urllc"])
def test_a_checkpoint_resumes_to_the_curve_of_an_unbroken_run(name, jaxran_cli, tmp_path):
    folder = shutil.copytree(RELEASE / name, tmp_path / name)
    before = pd.read_csv(folder / "curve.csv")
    if name == "online":
        stored.train_online(folder)
    else:
        code, _, error = jaxran_cli(*stored.COMMANDS[name], "--out", folder)
        assert code == 0, error
    after = pd.read_csv(folder / "curve.csv")
    pd.testing.assert_frame_equal(after[:2][before.columns], before)
    np.testing.assert_allclose(after["reward"], PINNED["curves"][name], rtol=1e-3)
    if name != "urllc":
        assert after["urllc_loss"].isna().tolist() == [True, True, False, False]
        controller = Controller.load(folder / "weights.safetensors")
        assert (controller.reward, controller.agent.observations) == (Reward.paper(), 10)
    if name == "online":  # the checkpoint is now of today's version, and still that training
        np.testing.assert_allclose(stored.train_online(folder)[1]["reward"], after["reward"], 1e-5)
