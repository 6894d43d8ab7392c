"""The three queue commands, run as a user would."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

from jaxran import queue
from jaxran.cli.main import main


def run(capsys, line, out):
    assert main(["queue", *line.split(), "--out", str(out)]) == 0
    return capsys.readouterr().out, json.loads((out / "summary.json").read_text())


def test_analyze_checks_itself_and_saves_the_curves(capsys, tmp_path):
    line = "analyze --weights 0.5 --channels 2 --rate 0.5 --check --mini-slots 100000 --json"
    printed, result = run(capsys, line, tmp_path)
    assert json.loads(printed) == result and result["format_version"] == 1
    assert result["waited"] == pytest.approx(0.1452, abs=1e-4)
    for row in result["check"].values():
        assert abs(row["mean"] - row["exact"]) < row["high"] - row["low"] < 0.15 * row["exact"]
    curves = pd.read_csv(tmp_path / "curves.csv").set_index(["scheme", "weight"])
    assert curves.loc[("shared", 0.5), "loss"] == pytest.approx(result["loss"])
    assert curves.loc[("shared", 1.0), "waited_share"] == pytest.approx(0.0368, abs=1e-4)
    assert (tmp_path / "curves.png").stat().st_size > 0


@pytest.mark.slow
def test_expected_improvement_finds_the_optimum_and_random_search_does_not(capsys, tmp_path):
    printed, result = run(capsys, "optimize --methods ei random --repeats 1", tmp_path)
    assert "1.8915139" in printed
    regret = {name: of["regret"]["mean"] for name, of in result["methods"].items()}
    assert -1e-9 < regret["ei"] < 1e-3 < regret["random"]
    weights = pd.read_csv(tmp_path / "weights.csv").filter(like="weight").to_numpy()
    with jax.enable_x64(True):
        assert float(queue.objective(weights, 0.1)) == pytest.approx(1.8915139, abs=1e-7)
    assert len(pd.read_csv(tmp_path / "convergence.csv")) == 201


def test_design_meets_the_target_and_saves_the_policy_it_reports(capsys, tmp_path):
    _, result = run(capsys, "design --max-loss 1e-12", tmp_path)
    aware, offers = result["aware"], result["offers"]
    assert max(aware["loss"], offers["loss"]) <= 1e-12
    assert aware["embb_cost"] <= 0.0085 < offers["embb_cost"] <= 0.025
    send = pd.read_csv(tmp_path / "policy.csv").filter(like="send").to_numpy().reshape(15, 5, 9)
    with jax.enable_x64(True):
        saved = queue.trade_off(queue.BacklogPolicy(send), 0.1)
    np.testing.assert_allclose(saved, [aware["loss"], aware["embb_cost"]], rtol=1e-9)


def test_design_says_what_would_meet_an_unreachable_target(capsys, tmp_path):
    printed, result = run(capsys, "design --max-loss 1e-20", tmp_path)
    assert not result["reachable"]
    assert "lowest possible is 2.544e-14" in printed and "6 channels would do" in printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("analyze --weights 0.5 1.5", "weights must be a finite number from 0 to 1"),
        ("analyze --weights 1 1 --channels 3", "weights must hold 1 or 3 values"),
        ("analyze --channels 65", "channels"),
        ("analyze --rate nan", "arrival_rate"),
        ("analyze --embb-probabilities 0.3 0.3 0.3", "embb_probabilities must sum to 1"),
        ("optimize --channels 40 --embb-rates-mbps 1 2 3 4 5 6", "state space is too large"),
        ("optimize --steps 5000", "at most 2048"),
        ("optimize --methods grid --grid-points 11", "14,641 evaluations"),
        ("design --max-loss 0", "max_loss"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_folder(capsys, tmp_path, line, cause):
    assert main(["queue", *line.split(), "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()
