"""The queue and training tasks, and tuning, against direct calls."""

import jax
import numpy as np
import pytest
import xarray as xr

import jaxran
from jaxran import bo, queue
from jaxran.ric.online import Online, online_trainer
from jaxran.run.training import Trainer
from jaxran.sweep.tasks import trainings


def test_queue_analysis_is_exact_in_float64():
    axes = {"arrival_rate": [0.01, 0.5], "weight_2": [0.25, 1]}
    results = jaxran.run_sweep(
        {"task": "queue analyze", "channels": 2, "weight": 0.5, "axes": axes}
    )
    with jax.enable_x64(True):
        direct = queue.evaluate(np.array([0.5, 0.25]), 0.01)
    for name, value in direct._asdict().items():
        np.testing.assert_allclose(
            results[name].sel(arrival_rate=0.01, weight_2=0.25), value, rtol=1e-12
        )


@pytest.mark.parametrize(
    ("name", "method"), [("random", bo.RandomSearch()), ("additive", bo.AdditiveGP())]
)
def test_queue_optimisation_is_the_search_of_that_seed(tmp_path, name, method):
    sweep = {
        "task": "queue optimize",
        "channels": 2,
        "method": name,
        "steps": 15,  # with the 5 random starts, an evaluation for each point of the curve
        "plot": "objective",
    }
    results = jaxran.run_sweep(
        sweep | {"axes": {"seed": [3, 4], "arrival_rate": [0.1, 0.3]}}, tmp_path
    )
    states = queue.channel_states(2)
    direct = queue.optimize(jax.random.key(4), 0.3, states, method=method, steps=15)
    point = results.sel(seed=4, arrival_rate=0.3)
    np.testing.assert_allclose(point["objective_curve"], direct.best_so_far[0], rtol=1e-6)
    np.testing.assert_allclose(point["objective"], direct.best_so_far[0, -1], rtol=1e-6)
    assert (tmp_path / "plots/objective_curve.png").exists()


def test_tuning_finds_the_optimum_of_each_search_and_resumes(tmp_path):
    base = {"task": "queue analyze", "channels": 3, "plot": []}
    axes = {"arrival_rate": [0.5, 1], "weight": {"from": 0.05, "to": 1}}
    sweep = base | {"axes": axes, "tune": {"budget": 12, "maximize": "objective"}}
    tuned = jaxran.run_sweep(sweep)
    fine = jaxran.run_sweep(base | {"axes": axes | {"weight": axes["weight"] | {"count": 500}}})
    np.testing.assert_allclose(
        tuned["score"].max("trial"), fine["objective"].max("weight"), atol=1e-4
    )

    done = []

    def interrupt(points):
        done.append(points)
        if sum(done) == 14:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jaxran.run_sweep(sweep, tmp_path, progress=interrupt)
    resumed = jaxran.run_sweep(sweep, tmp_path)
    assert resumed.resumed == 14
    xr.testing.assert_equal(resumed, tuned)


def test_tuning_towards_a_corner_stays_in_the_box_and_repeats_no_point():
    axes = {"arrival_rate": {"from": 0.1, "to": 0.3}, "weight": {"from": 0.05, "to": 0.7}}
    tune = {"budget": 12, "maximize": "served"}
    tuned = jaxran.run_sweep({"task": "queue analyze", "channels": 1, "axes": axes, "tune": tune})
    tried = np.stack([tuned["arrival_rate"], tuned["weight"]], axis=1)
    assert (tried >= [0.1, 0.05]).all() and (tried <= [0.3, 0.7]).all()
    assert len(np.unique(tried, axis=0)) == 12


@pytest.mark.slow
def test_a_controller_trains_as_it_would_alone():
    recipe = {"steps": 20, "units": 4, "hidden": 4}
    sweep = {
        "task": "train ric",
        "algorithm": "online",
        "slots": 1,
        "embb": "round_robin",
        **recipe,
    }
    sweep["scenario"], sweep["slices"] = {"blocks": 2}, {"all": {"max_share": 0.5}}
    sweep["flows"] = {"phone": {"users": 1, "slice": "all"}}
    with pytest.raises(jaxran.InputError, match="controller sets the shares"):
        jaxran.run_sweep(sweep | {"axes": {"slices.all.min_share": [0, 0.1]}})
    axes = {
        "critic_learning_rate": [1e-4, 0.1],
        "power_w": [1, 0.01],
        "embb_weight": [2],
        "seed": [5],
    }
    results = jaxran.run_sweep(sweep | {"axes": axes}).squeeze()
    assert results.failed == 0, results["error"].values
    flows = {"phone": jaxran.Flow(users=1, slice="all")}
    env = jaxran.SlicingEnv(
        jaxran.Scenario(
            blocks=2, power_w=0.01, flows=flows, slices={"all": jaxran.Slice(max_share=0.5)}
        ),
        slots=1,
        embb=jaxran.schedulers.round_robin,
        reward=jaxran.Reward(embb_weight=2),
    )
    trainer = online_trainer(env, Online(**recipe, critic_learning_rate=0.1))
    _, curve = jax.jit(trainer.run)(jax.random.key(5))
    point = results.sel(critic_learning_rate=0.1, power_w=0.01)
    np.testing.assert_allclose(point["td_error_curve"], curve["td_error"], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(point["reward"], curve["reward"][-2:].mean(), rtol=1e-4)


@pytest.mark.parametrize("slice", ["embb", "urllc"])
def test_a_scheduler_gets_the_recipe_and_the_cell_of_its_point(slice, monkeypatch):
    def echo(asked, scenario, recipe, **others):  # a real training takes long to compile
        assert asked == slice and recipe.width == 8

        def step(count):
            return count + 1, {"reward": count * recipe.learning_rate, "users": scenario.power_w}

        return Trainer(lambda key: 0.0, step, recipe.steps, None)

    monkeypatch.setattr(trainings, "scheduler_trainer", echo)
    axes = {"learning_rate": [0.1, 0.5], "power_w": [2, 3], "steps": [40]}
    results = jaxran.run_sweep({"task": f"train {slice}", "width": 8, "axes": axes}).squeeze()
    point = results.sel(learning_rate=0.5, power_w=3)
    assert (point["users"], point["reward"]) == (3, 0.5 * 37.5)
    np.testing.assert_allclose(point["reward_curve"], 0.5 * np.arange(0.5, 40, 2))
