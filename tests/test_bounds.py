import itertools

import jax
import numpy as np
import pytest

from jaxran import InputError, bounds, schedulers
from tests.schedulers import oracles


def test_the_urllc_optimum_is_brute_forces():
    rng = np.random.default_rng(0)
    for trial in range(30):
        problem = oracles.urllc_problem(rng)
        scale = 1e-9 if trial % 2 else 1  # HiGHS goes wrong on tiny coefficients
        problem = problem._replace(power_w=problem.power_w * scale, budget_w=0.25 * scale)
        best = bounds.urllc_optimum(problem)
        assert best.proved and best.served_bound == best.served
        assert best[:3] == pytest.approx(oracles.urllc_brute_force(problem), rel=1e-4, abs=0)
        assert best[:3] == pytest.approx(oracles.urllc_outcome(problem, best.owner), abs=0)


def test_the_embb_bound_is_just_above_brute_force():
    rng = np.random.default_rng(1)
    for _ in range(12):
        problem = oracles.embb_problem(rng, 3, 4)
        satisfied, rate_mbps = oracles.embb_brute_force(problem)
        bound = bounds.embb_bound(problem)
        assert bound.proved and bound.satisfied == satisfied
        assert rate_mbps <= bound.rate_mbps <= 1.02 * rate_mbps


def test_the_optimum_of_eq_20_is_brute_forces():
    rng, dropped = np.random.default_rng(4), 0
    for _ in range(8):
        problem = oracles.urllc_problem(rng, 2, 6, needs=(0, 2, 5, 5))
        problem = problem._replace(occupied=rng.random(6) < 0.95, budget_w=5.0)

        def objective(owner, problem=problem):
            served, punctures, watts = oracles.urllc_outcome(problem, np.array(owner))
            unserved = np.count_nonzero(problem.prbs_needed) - served
            return -(watts + 2 * punctures + 10 * unserved) if watts <= 5 else -np.inf

        best = max(map(objective, itertools.product(range(-1, 2), repeat=6)))
        bound = bounds.urllc_penalty_bound(problem)
        assert [bound.found, bound.limit, objective(bound.owner)] == pytest.approx(
            [best] * 3, abs=1e-4
        )
        dropped += len(set(bound.owner) - {-1}) < bounds.urllc_optimum(problem).served
    assert dropped


def test_the_optimum_of_eq_13_is_brute_forces():
    rng, splits = np.random.default_rng(5), np.mgrid[:101, :101].reshape(2, -1).T / 100
    splits = np.column_stack([splits, 1 - splits.sum(axis=1)])[splits.sum(axis=1) <= 1]
    for scale in (3, 30, 300, 3000):
        gain, best = scale * rng.exponential(size=(2, 3)), -np.inf
        for owner in itertools.product(range(2), repeat=3):
            per_prb = np.log2(1 + splits * gain[owner, range(3)])
            rates = per_prb @ np.eye(2)[list(owner)]
            best = max(best, np.max((rates - 100 * np.maximum(4 - rates, 0) ** 2).sum(axis=1)))
        problem = schedulers.EmbbProblem(gain, 1.0, 1.0, 4.0)
        bound = bounds.embb_penalty_bound(problem, gap_mbps=0.05)
        assert best - 0.05 <= bound.found <= bound.limit <= best + 0.3
        assert bounds.embb_penalty_bound(problem, seconds=0).limit >= best


def test_a_bound_that_ran_out_of_time_says_so_and_still_holds():
    rng = np.random.default_rng(2)
    problem = oracles.embb_problem(rng)
    bound = bounds.embb_bound(problem, seconds=0)
    outcome = oracles.embb_outcome(problem, schedulers.guarantee(jax.random.key(0), problem))
    assert not bound.proved and outcome <= bound[:2] and np.isfinite(bound.rate_mbps)
    crowded = oracles.urllc_problem(rng, 60, 200, needs=(4, 7, 10))
    hurried = bounds.urllc_optimum(crowded, seconds=0)
    assert not hurried.proved and hurried.served <= hurried.served_bound


def test_the_embb_bound_does_not_count_a_row_that_holds_no_user():
    allowed = np.array([[True] * 2, [False] * 2])
    for budget_w in (0, 1):
        problem = schedulers.EmbbProblem(100.0 * allowed, 1, budget_w, 0, allowed=allowed)
        assert bounds.embb_bound(problem).satisfied == 1


def test_empty_and_oversized_problems():
    rng = np.random.default_rng(3)
    assert bounds.urllc_optimum(oracles.urllc_problem(rng, needs=[0]))[:3] == (0, 0, 0)
    assert bounds.embb_bound(oracles.embb_problem(rng, budget_w=0))[:2] == (0, 0)
    assert bounds.urllc_penalty_bound(oracles.urllc_problem(rng, needs=[0]))[:2] == (0, 0)
    assert (
        bounds.embb_penalty_bound(schedulers.EmbbProblem(np.ones((2, 3)), 1, 0, 4))[:2]
        == (-3200,) * 2
    )
    with pytest.raises(InputError, match="limit"):
        bounds.embb_bound(oracles.embb_problem(rng, 100, 1000))
