import jax
import numpy as np
import pytest

import jaxran
from jaxran import Flow, InputError, Scenario
from jaxran.learn import draw, objectives
from jaxran.learn.reinforce import Recipe, advantages, scheduler_trainer
from jaxran.run.chunks import mean_over_devices
from jaxran.run.training import fit
from jaxran.schedulers import EmbbAllocation, EmbbProblem, UrllcAllocation, UrllcProblem
from jaxran.schedulers.problems import idle

SMALL = jaxran.Scenario(embb_users=3, urllc_users=0, blocks=2, min_rate_mbps=1)


def test_reinforce_learns_from_scratch():
    recipe = Recipe(steps=80, batch=8, width=8, layers=1, learning_rate=0.02)
    _, curve = fit(scheduler_trainer("embb", SMALL, recipe), jax.random.key(0))
    assert curve["reward"][-20:].mean() > curve["reward"][:5].mean() + 0.2


def test_scaled_advantages_do_not_grow_with_a_problems_penalties():
    reward = np.float32([1, 2, 6])
    np.testing.assert_allclose(advantages(reward, "difference"), [-3, -1.5, 4.5])
    expected = (reward - 3) / reward.std()
    for own in (reward, 1000 * reward - 5000):
        np.testing.assert_allclose(advantages(own, "scaled"), expected, rtol=0.01)
    assert not advantages(0 * reward, "scaled").any()


def test_the_papers_batch_needs_no_more_memory():
    def memory(rows):
        def sums(common, numbers):
            return (np.ones((1, 500), "f") * (common + numbers * (numbers < rows))[:, None]).sum(0)

        mean = jax.jit(lambda zero: mean_over_devices(sums, zero, rows, 64)).lower(0.0).compile()
        assert mean(0.0)[0] == pytest.approx((rows - 1) / 2, rel=1e-3)
        return mean.memory_analysis().temp_size_in_bytes

    assert memory(1_280_000) <= 1.1 * memory(1023)


def test_the_papers_objectives():
    problem = EmbbProblem(np.array([[3.0, 3.0], [7.0, 7.0]]), 1.0, 2.0, 2.5).complete()
    outcome = objectives.embb_outcome(problem, EmbbAllocation(np.array([0, 1]), np.ones(2)))
    assert outcome.reward(problem, paper=True) == pytest.approx(2 + 3 - 100 * 0.5**2)
    mini = UrllcProblem(np.full((2, 2), 0.1), [2, 1], [True, False], 1.0).complete()
    outcome = objectives.urllc_outcome(mini, UrllcAllocation(np.array([0, 0])))
    assert outcome.reward(mini, paper=True) == pytest.approx(-(0.2 + 2 + 10))


@pytest.mark.parametrize(
    ("scenario", "recipe", "named"),
    [
        (SMALL, {"batch": 0}, "batch"),
        (SMALL, {"advantage": "scaled", "samples": 1}, "samples of 2 or more"),
        (SMALL, {"learning_rate": np.nan}, "learning_rate"),
        (jaxran.Scenario(embb_users=0), {}, "embb_users"),
        (jaxran.Scenario(embb_users=200, blocks=135), {}, "GB of memory"),
    ],
)
def test_bad_recipes_are_refused_by_name(scenario, recipe, named):
    with pytest.raises(jaxran.InputError, match=named):
        scheduler_trainer("embb", scenario, Recipe(**recipe))


def test_a_varied_problem_leaves_users_of_each_flow_out_and_never_counts_them():
    flows = {name: Flow(users=users) for name, users in (("near", 2), ("far", 4))}
    scenario, keys = Scenario(blocks=2, flows=flows), jax.random.split(jax.random.key(0), 40)

    def drawn(key):
        problem = draw.embb_problem(key, scenario, varied=True)[0]
        return problem.gain.max(axis=1) > 0, objectives.embb_outcome(
            problem, idle(problem)
        ).satisfied

    present, satisfied = jax.device_get(jax.jit(jax.vmap(drawn))(keys))
    assert set(present[:, :2].sum(axis=1)) == {1, 2} and set(present[:, 2:].sum(axis=1)) == {
        2,
        3,
        4,
    }
    np.testing.assert_array_equal(satisfied, present.sum(axis=1))  # none has a minimum rate


def test_embb_is_not_trained_on_flows_with_queues():
    scenario = Scenario(flows={"video": Flow(users=2, rate_mbps=5)})
    with pytest.raises(InputError, match="full buffers, and the flow video has packets"):
        scheduler_trainer("embb", scenario, Recipe())
