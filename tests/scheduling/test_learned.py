"""The learned scheduler and its training."""

import json

import jax
import numpy as np
import pytest

import jaxran
from jaxran import schedulers
from jaxran.cell.referee import judge_embb
from jaxran.schedulers import catalog
from jaxran.schedulers.learned_weights import Learned

KEY = jax.random.key(0)
CELL = jaxran.Scenario(embb_users=4, urllc_users=0, blocks=4, min_rate_mbps=3)


def problem_of(random, users, prbs):
    return schedulers.EmbbProblem(
        gain=random.exponential(size=(users, prbs)) * 10 ** random.uniform(1, 4, (users, 1)),
        prb_mhz=0.7,
        budget_w=1.0,
        min_rate_mbps=random.uniform(0, 3, users),
        mean_rate_mbps=random.uniform(0.5, 5, users),
        backlog_bits=np.where(random.random(users) < 0.3, np.inf, random.uniform(0, 9e3, users)),
        oldest_ms=random.uniform(0, 9, users),
        deadline_ms=random.uniform(10, 30, users),
    )


@pytest.mark.parametrize(("users", "prbs"), [(1, 1), (5, 7), (40, 17)])
def test_it_starts_as_mlwdf_and_serves_any_size_in_any_order_of_users(users, prbs):
    random = np.random.default_rng(users)
    problem, order = problem_of(random, users, prbs), random.permutation(users)
    untrained = Learned.untrained(KEY)(KEY, problem)
    assert np.array_equal(untrained.owner, schedulers.mlwdf(KEY, problem).owner)
    sent = judge_embb(problem.complete(), schedulers.learned()(KEY, problem))
    assert not sent.violation and sent.owner[0] >= 0
    shuffled = jax.tree.map(lambda x: x[order] if np.ndim(x) else x, problem)
    owner = schedulers.learned()(KEY, shuffled).owner
    assert np.array_equal(np.where(owner >= 0, order[owner], -1), sent.owner)


def test_training_raises_a_reward_of_ones_own_and_tells_a_callback(tmp_path):
    """Fairness starves nobody, so the sum rate has far to rise."""
    env = jaxran.SchedulingEnv(CELL, slots=100, reward=lambda x: x["embb"].throughput_mbps.sum())
    recipe, told = jaxran.Evolution(steps=20, pairs=8, width=4, noise=0.2, learning_rate=0.2), []
    trainer = jaxran.evolution_trainer(env, recipe)
    _, curve = jaxran.train_in_folder(trainer, KEY, tmp_path, callback=lambda *x: told.append(x))
    assert [step for step, _ in told] == [*range(1, 21)]
    assert [values["reward"] for _, values in told] == curve["reward"].tolist()
    np.testing.assert_allclose(curve["reward"], curve["throughput_mbps"], rtol=1e-4)
    rivals = {"first": "mlwdf", "trained": str(tmp_path / "weights.safetensors")}
    result = jaxran.compare(KEY, CELL, rivals, cells=128, slots=100).table.loc["throughput_mbps"]
    assert result.loc["trained", "low"] > 0


def test_the_command_trains_the_shipped_weights_further(tmp_path, jaxran_cli):
    cell = "--embb-users", 2, "--urllc-users", 0, "--blocks", 4
    sizes = "--steps", 2, "--pairs", 2, "--slots", 100, "--start", "shipped"
    code, out, _ = jaxran_cli("train", "scheduler", *cell, *sizes, "--out", tmp_path, "--json")
    trained = catalog.find("embb", json.loads(out)["weights"])
    assert code == 0 and np.abs(trained.own - schedulers.learned().own).max() < 0.1
    code, _, error = jaxran_cli("train", "scheduler", "--embb-users", 0, "--out", tmp_path / "b")
    assert code == 2 and "needs a flow that goes by slot" in error


def test_it_loads_without_flax(python):
    code = "import sys, jaxran; jaxran.schedulers.learned(); print('flax' in sys.modules)"
    assert python("-c", code).strip() == "False"
