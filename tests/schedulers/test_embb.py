import jax
import numpy as np
import pytest

from jaxran import InputError, schedulers
from jaxran.schedulers import EmbbProblem
from tests.schedulers.oracles import embb_brute_force, embb_outcome, embb_problem, rates_mbps

KEY = jax.random.key(0)


def test_guarantee_is_close_to_brute_force_and_max_rate_tops_it():
    rng = np.random.default_rng(2)
    problems = [embb_problem(rng, 3, 6) for _ in range(25)]
    best = np.array([embb_brute_force(problem) for problem in problems])
    got = np.array([embb_outcome(p, schedulers.guarantee(KEY, p)) for p in problems])
    matched = got[:, 0] == best[:, 0]
    assert got[:, 0].sum() >= 0.96 * best[:, 0].sum()
    assert 0.95 <= np.mean(got[matched, 1] / best[matched, 1]) <= 1.001
    for problem in problems[:5]:
        top = embb_brute_force(problem._replace(min_rate_mbps=0))[1]
        rate = embb_outcome(problem, schedulers.max_rate(KEY, problem))[1]
        assert rate == pytest.approx(top, rel=1e-4)


def test_guarantee_keeps_the_margin_in_hand():
    rng = np.random.default_rng(3)
    problem = embb_problem(rng, min_rate_mbps=2.0, margin=np.full(12, 0.25))
    problem = problem._replace(gain=problem.gain + 500)
    assert rates_mbps(problem, schedulers.guarantee(KEY, problem), keep=0.75).min() >= 1.998


def test_round_robin_takes_turns_at_equal_power():
    problem = EmbbProblem(np.ones((3, 5)), 0.72, 1.0, 4.0, np.array([1, 1, 0, 1, 1], bool), slot=4)
    owner, power_w = schedulers.round_robin(KEY, problem)
    assert owner.tolist() == [1, 2, -1, 0, 1]
    assert power_w.tolist() == [0.25, 0.25, 0, 0.25, 0.25]


def test_proportional_fair_favours_whoever_has_had_less():
    problem = EmbbProblem(np.array([[1e4, 1e4], [1e3, 1e1]]), 0.72, 1.0, 4.0)
    assert schedulers.proportional_fair(KEY, problem).owner.tolist() == [0, 0]
    starved = problem._replace(mean_rate_mbps=np.array([2.0, 1.0]))
    assert schedulers.proportional_fair(KEY, starved).owner.tolist() == [1, 0]


@pytest.mark.parametrize(
    "fields",
    [
        {"gain": np.ones(3)},
        {"gain": -np.ones((2, 3))},
        {"gain": np.ones((257, 3))},
        {"budget_w": np.nan},
        {"usable": np.ones(4, bool)},
    ],
)
def test_a_bad_problem_is_refused_by_name(fields):
    problem = EmbbProblem(np.ones((2, 3)), 0.72, 1.0, 4.0)._replace(**fields)
    with pytest.raises(InputError, match=next(iter(fields))):
        schedulers.guarantee(KEY, problem)
