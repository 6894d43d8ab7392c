import jax
import numpy as np

from jaxran.schedulers import EmbbProblem, UrllcProblem, baselines, guarantee, proportional_fair
from tests.schedulers import oracles

KEY = jax.random.key(0)
BENEATH = np.repeat([2, 0, 1], [6, 4, 2])


def crowded(rng):
    power_w = 0.003 / rng.exponential(size=(2, 12)).clip(0.2)
    return UrllcProblem(power_w, np.array([2, 3]), BENEATH >= 0, 0.25, embb_owner=BENEATH)


def test_rp_punctures_in_proportion_to_the_prbs_held():
    rng, hits = np.random.default_rng(0), []
    for seed in range(150):
        problem = crowded(rng)
        owner = baselines.resource_proportional(jax.random.key(seed), problem).owner
        assert oracles.urllc_outcome(problem, owner)[:2] == (2, 5)
        hits.append(np.bincount(BENEATH[owner >= 0], minlength=3))
    expected = 5 * np.bincount(BENEATH) / 12
    assert np.abs(hits - expected).max() < 1
    np.testing.assert_allclose(np.mean(hits, axis=0), expected, atol=0.12)
    poor = problem._replace(budget_w=0.004)
    assert oracles.urllc_outcome(poor, baselines.resource_proportional(KEY, poor).owner)[2] <= 0.004


def test_drra_punctures_the_largest_holder_first():
    owner = baselines.drra_urllc(KEY, crowded(np.random.default_rng(1))).owner
    assert BENEATH[owner >= 0].tolist() == [2] * 5


def test_drra_comes_close_to_guarantee():
    rng = np.random.default_rng(2)
    problems = [oracles.embb_problem(rng) for _ in range(40)]
    drra, ours, fair = (
        np.sum([oracles.embb_outcome(p, scheduler(KEY, p)) for p in problems], axis=0)
        for scheduler in (baselines.drra_embb, guarantee, proportional_fair)
    )
    assert np.all(drra > 0.9 * ours) and drra[0] > fair[0]


def test_drra_drops_a_user_whose_minimum_is_out_of_reach():
    gain = np.random.default_rng(3).exponential(size=(3, 12)) * [[1e5], [1e4], [3]]
    problem = EmbbProblem(gain, 0.72, budget_w=0.75, min_rate_mbps=8.0)
    rates = oracles.rates_mbps(problem, baselines.drra_embb(KEY, problem))
    assert rates[2] == 0 and rates[:2].min() >= 8
