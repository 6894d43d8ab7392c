import functools
import json
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest

import jaxran
from jaxran.cell.batch import cell_keys
from jaxran.training import CHECKPOINT

TINY_CELL = ("--blocks", 2, "--embb-users", 2, "--urllc-users", 2)


def same(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))


@pytest.mark.slow
def test_training_killed_and_resumed_ends_as_an_unbroken_run(jaxran_cli, tmp_path):
    command = [
        "train",
        "urllc",
        *TINY_CELL,
        "--steps",
        150,
        "--batch",
        4,
        "--width",
        4,
        "--layers",
        1,
    ]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    code, text, _ = jaxran_cli(*command, "--out", whole, "--json")
    assert code == 0 and json.loads(text)["steps"] == 150

    words = [sys.executable, "-m", "jaxran", *command, "--checkpoint-s", 0, "--out", broken]
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (broken / "curve.csv").exists():
            time.sleep(0.005)
        process.kill()
    assert len(pd.read_csv(broken / "curve.csv")) < 150
    assert jaxran_cli(*command, "--out", broken)[0] == 0
    weights = [
        jaxran.schedulers.attention_urllc(f / "weights.safetensors") for f in (whole, broken)
    ]
    assert same(*weights)
    assert (whole / "curve.csv").read_text() == (broken / "curve.csv").read_text()

    before = (broken / CHECKPOINT).read_bytes()
    code, _, error = jaxran_cli(*command, "--out", broken, "--seed", 1)
    assert code == 2 and "seed = 0 rather than 1" in error
    assert (broken / CHECKPOINT).read_bytes() == before


@pytest.mark.slow
def test_no_scheduler_beats_a_bound(jaxran_cli, tmp_path, monkeypatch):
    (tmp_path / "lazy_one.py").write_text(
        "from jaxran.schedulers import UrllcAllocation\n"
        "def rest(key, problem):\n"
        "    return UrllcAllocation(problem.embb_owner * 0 - 1)\n"
    )
    monkeypatch.chdir(tmp_path)
    sizes = ("--embb-problems", 12, "--urllc-problems", 30, "--min-rate-mbps", 2)
    code, text, _ = jaxran_cli(
        "evaluate", "schedulers", *TINY_CELL, *sizes, "--urllc", "lazy_one:rest", "--out", "out"
    )
    assert code == 0 and "attention, untrained" in text
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["urllc"]["lazy_one:rest"]["users"] == 0 < summary["urllc"]["bound"]["users"]
    for name, second, sign in (("embb", "rate_mbps", 1), ("urllc", "punctures", -1)):
        table = pd.read_csv(tmp_path / f"out/{name}.csv").pivot(
            index="problem", columns="scheduler"
        )
        assert not table["flagged"].any(axis=None)
        gap = table["users"].rsub(table["users"]["bound"], axis=0)
        assert (gap >= 0).all(axis=None)
        room = sign * table[second].rsub(table[second]["bound"], axis=0)
        assert ((room >= 0) | (gap > 0)).all(axis=None)


@pytest.mark.slow
def test_a_trained_controller_meets_its_rivals(jaxran_cli, tmp_path):
    env = (*TINY_CELL, "--slots", 2, "--intervals", 3, "--embb", "round_robin")
    recipe = ("--algorithm", "online", "--steps", 4, "--units", 4, "--hidden", 4)
    assert jaxran_cli("train", "ric", *env, *recipe, "--out", tmp_path / "ric")[0] == 0
    options = ("--cells", 4, "--hierarchy-cells", 2, "--out", tmp_path / "out")
    weights = tmp_path / "ric/weights.safetensors"
    code, text, _ = jaxran_cli("evaluate", "policies", *env, *options, "--controller", weights)
    assert code == 0 and "DBO-ADMM-style" in text and (tmp_path / "out/episode.png").exists()
    policies = json.loads((tmp_path / "out/summary.json").read_text())["policies"]
    assert len(policies) == 7 and not any(row["violations"] for row in policies.values())
    assert policies["rp"]["commonest_config"]["shared_blocks"] == 2
    assert policies["dbo_admm"]["commonest_config"]["shared_blocks"] == 0
    cells = pd.read_csv(tmp_path / "out/cells.csv").pivot(index="cell", columns="policy")
    rewards = cells["reward"]
    paired = (rewards["hierarchy"] - rewards["best_single"]).mean()
    np.testing.assert_allclose(policies["hierarchy"]["difference"]["reward"]["mean"], paired)

    # Every config, played on the same cells by `simulate`, shows what the yardsticks chose.
    scenario = jaxran.Scenario(blocks=2, embb_users=2, urllc_users=2)
    play = functools.partial(jaxran.simulate, slots=6, embb=jaxran.schedulers.round_robin)
    play = jax.vmap(jax.vmap(play, (0, None, None)), (None, None, 0))
    metrics = play(cell_keys(jax.random.key(0), 0, 4), scenario, jaxran.standard_configs(scenario))
    worth = np.asarray(jaxran.Reward().of(metrics, scenario))
    for name in ("best_single", "oracle"):
        same = np.ones_like(worth, bool)
        for metric in ("embb_throughput_mbps", "urllc_ssr"):
            same &= np.isclose(getattr(metrics, metric), cells[metric][name].to_numpy(), rtol=1e-4)
        assert same.any(axis=0).all() and (name == "oracle" or same.all(axis=1).any())
        assert worth.mean(axis=0, where=same).mean() >= np.quantile(worth.mean(axis=1), 0.8)


def test_a_setting_of_the_other_algorithm_is_refused(jaxran_cli):
    code, _, error = jaxran_cli("train", "ric", "--algorithm", "online", "--epochs", 2)
    assert code == 2 and "epochs" in error
