"""A user's own function as a sweep's task, and the weights that a sweep keeps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran.run.chunks import mean_over_devices, spread


def descend(key, rate, steps=30):
    """Gradient descent on x^2 / 2, with the helpers that trainers spread their work by."""

    def step(x, _):
        slope = mean_over_devices(lambda x, rows: x * jnp.sum(rows < 4), x, 4, 2)
        return x - rate * slope, x**2 / 2

    first = spread(lambda key, _: jax.random.normal(key))(jnp.stack([key, key]), ())[0]
    last, curve = jax.lax.scan(step, first, length=steps)
    return {"first": first, "last": last, "loss": curve, "weights": {"x": last}}


SWEEP = {"task": descend, "axes": {"rate": [0.01, 0.1, 0.2], "steps": [10, 20], "seed": [0, 1]}}


def test_it_matches_the_closed_form_keeps_weights_and_resumes(tmp_path):
    results = jaxran.run_sweep(SWEEP | {"keep_weights": True}, tmp_path)
    wanted = results["first"] * (1 - results["rate"]) ** results["steps"]
    np.testing.assert_allclose(results["last"], wanted, rtol=1e-4)
    assert results["first"][0, 0, 1] == pytest.approx(jax.random.normal(jax.random.key(1)))
    assert np.all(results["loss_curve"].diff("progress") <= 0)
    point = results.sel(rate=0.1, steps=20, seed=1)
    weights = jaxran.load_weights(tmp_path / point["weights"].item(), {"x": 0.0})
    assert weights["x"] == pytest.approx(point["last"].item())
    assert jaxran.run_sweep(SWEEP | {"keep_weights": True}, tmp_path).attrs["resumed"] == 12
    with pytest.raises(jaxran.InputError, match="another sweep"):
        other = {"task": lambda key, rate, steps=1: {"last": rate, "weights": rate}}
        jaxran.run_sweep(SWEEP | other | {"keep_weights": True}, tmp_path)


def test_the_command_finds_it_by_name(tmp_path, monkeypatch, jaxran_cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parabola.py").write_text("def at(key, x=0.0):\n    return {'y': (x - 2) ** 2}\n")
    (tmp_path / "sweep.toml").write_text('task = "parabola:at"\n[axes]\nx = [0, 1, 5]\n')
    assert jaxran_cli("sweep", "sweep.toml", "--out", "out")[0] == 0
    assert np.loadtxt("out/results.csv", delimiter=",", skiprows=1, usecols=1).tolist() == [4, 1, 9]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"axes": {"seed": [0, 1]}}, "needs a value of rate"),
        ({"task": lambda key, rate, steps=1: rate}, "must return a dictionary"),
        ({"task": lambda key, rate, steps=1: {"m": jnp.eye(2)}}, "m must be a number or a curve"),
        ({"task": lambda key, rate, steps=1, plot=1: {}}, "plot is a key of every sweep"),
        ({"keep_weights": True}, "needs a folder"),
        ({"task": "simulate", "keep_weights": True, "axes": {"seed": [0]}}, "no weights to keep"),
    ],
)
def test_a_bad_task_is_named(changes, message):
    with pytest.raises(jaxran.InputError, match=message):
        jaxran.run_sweep(SWEEP | changes)


@pytest.mark.parametrize(
    ("task", "load"),
    [
        ({"task": "train scheduler", "pairs": 2, "slots": 100}, jaxran.schedulers.learned),
        pytest.param(
            {"task": "train ric", "cells": 2, "horizon": 2, "slots": 1, "units": 2, "hidden": 2},
            jaxran.Controller.load,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_built_in_training_keeps_files_that_load(task, load, tmp_path):
    tables = {"scenario": {"embb_users": 2, "urllc_users": 0, "blocks": 4}, "steps": 2}
    tables |= {"keep_weights": True, "axes": {"learning_rate": [0.01, 0.1]}}
    files = jaxran.run_sweep(task | tables, tmp_path)["weights"].values
    slow, fast = (jax.tree.leaves(load(tmp_path / name))[0] for name in files)
    assert np.abs(slow - fast).max() > 0
