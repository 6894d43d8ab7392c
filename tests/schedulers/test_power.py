import jax
import numpy as np
import pytest
from scipy import optimize

from jaxran.schedulers import EmbbProblem, admit_power, penalty_power, water_fill
from tests.schedulers.oracles import embb_problem, held, rates_mbps

OWNER = np.array([0, 1, 2, 0, 1, 2, 0, -1])


def user_rates(problem, power_w, keep=1.0):
    bits = keep * np.log2(1 + np.maximum(power_w, 0) * problem.gain)
    return problem.prb_mhz * np.sum(held(OWNER, 3) * bits, axis=1)


def maximise(objective, *constraints):
    """A general solver's best value over powers that sum to at most 0.75 W."""
    rules = [{"type": "ineq", "fun": f} for f in (lambda p: 0.75 - p.sum(), *constraints)]
    found = optimize.minimize(
        lambda p: -objective(p), np.full(8, 0.09), bounds=[(0, 1)] * 8, constraints=rules, tol=1e-10
    )
    return -found.fun


def problems(count, **fields):
    rng = np.random.default_rng(0)
    for _ in range(count):
        problem = embb_problem(rng, 3, 8, min_rate_mbps=4.0, **fields)
        yield problem._replace(gain=problem.gain**0.5)


def test_water_filling_reaches_the_optimum():
    fill = jax.jit(water_fill)
    for problem in problems(10):
        best = maximise(lambda p, problem=problem: user_rates(problem, p).sum())
        assert rates_mbps(problem, fill(problem, OWNER)).sum() == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("margin", [np.zeros(8), np.repeat([0, 0.3], 4)])
def test_admit_power_satisfies_the_most_users_at_the_best_rate(margin):
    admit, keep, counts = jax.jit(admit_power), 1 - margin, set()
    for problem in problems(15, margin=margin):
        rates = rates_mbps(problem, admit(problem, OWNER), keep)
        satisfied = rates >= 3.996
        counts.add(satisfied.sum())

        def reached(p, problem=problem):
            return user_rates(problem, p, keep)

        best = maximise(lambda p: reached(p).sum(), lambda p, s=satisfied: (reached(p) - 4) * s)
        assert rates.sum() == pytest.approx(best, rel=1e-3)
        least_w = sorted(
            optimize.minimize(
                np.sum,
                np.ones(8),
                bounds=[(0, None)] * 8,
                constraints={"type": "ineq", "fun": lambda p, u=user: reached(p)[u] - 4},
            ).fun
            for user in range(3)
        )
        assert satisfied.sum() == np.sum(np.cumsum(least_w) <= 0.75)
    assert len(counts) > 1


def test_penalty_power_reaches_the_papers_optimum():
    penalise = jax.jit(lambda problem: penalty_power(problem, OWNER, headroom_mbps=0))

    def objective(rates):
        return rates.sum() - 100 * np.sum(np.maximum(4 - rates, 0) ** 2)

    for problem in problems(10):
        best = maximise(lambda p, problem=problem: objective(user_rates(problem, p)) / 100) * 100
        assert objective(rates_mbps(problem, penalise(problem))) == pytest.approx(best, rel=1e-3)


def test_headroom_lets_the_penalty_rule_satisfy_a_constrained_user():
    problem = EmbbProblem(np.array([[1e4, 1e4], [100, 100]]), 0.72, 0.75, 4.0)
    owner = np.array([0, 1])
    assert rates_mbps(problem, penalty_power(problem, owner, headroom_mbps=0))[1] < 4
    assert rates_mbps(problem, penalty_power(problem, owner))[1] >= 4


def test_tiny_gains_still_get_the_whole_budget():
    problem = EmbbProblem(np.array([[1e-9, 2e-9]]), 0.72, 0.75, 4.0)
    np.testing.assert_allclose(water_fill(problem, np.array([0, 0])).power_w, [0, 0.75])


def test_the_penalty_rules_gradient_in_power_matches_differences():
    @jax.jit
    @jax.value_and_grad
    def nats(budget_w, problem):
        power_w = penalty_power(problem._replace(budget_w=budget_w), OWNER).power_w
        return jax.numpy.sum(held(OWNER, 3) * jax.numpy.log1p(power_w * problem.gain))

    for problem in problems(5):
        above, below = (float(nats(0.75 + step, problem)[0]) for step in (0.01, -0.01))
        assert float(nats(0.75, problem)[1]) == pytest.approx((above - below) / 0.02, rel=0.02)
