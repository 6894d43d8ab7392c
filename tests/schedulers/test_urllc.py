import jax
import numpy as np

from jaxran.schedulers import UrllcProblem, serve_first
from tests.schedulers.oracles import held, urllc_brute_force, urllc_outcome, urllc_problem

KEY = jax.random.key(0)


def test_serve_first_is_close_to_brute_force():
    rng = np.random.default_rng(1)
    problems = [urllc_problem(rng) for _ in range(120)]
    best = np.sum([urllc_brute_force(problem) for problem in problems], axis=0)
    got = np.sum([urllc_outcome(p, serve_first(KEY, p).owner) for p in problems], axis=0)
    assert 0.98 * best[0] <= got[0] <= best[0]
    assert got[1] <= 1.06 * best[1]


def test_serve_first_punctures_only_when_it_must():
    power_w = np.tile([0.01, 0.01, 0.01, 0.1, 0.1, 0.1], (4, 1))
    problem = UrllcProblem(power_w, np.array([2, 0, 0, 0]), np.arange(6) < 3, 0.25)
    assert urllc_outcome(problem, serve_first(KEY, problem).owner)[:2] == (1, 0)
    poor = problem._replace(budget_w=0.05)
    assert urllc_outcome(poor, serve_first(KEY, poor).owner)[:2] == (1, 2)


def test_whole_users_come_before_parts_of_a_burst():
    problem = UrllcProblem(np.full((4, 6), 0.01), np.array([7, 2, 2, 0]), np.zeros(6, bool), 0.25)
    problem = problem._replace(packets=np.array([4, 1, 1, 0]), packets_carried=np.arange(7) // 2)
    assert held(serve_first(KEY, problem).owner, 4).sum(axis=1).tolist() == [2, 2, 2, 0]


def test_at_even_power_the_whole_band_is_used_and_clear_prbs_go_first():
    power_w, occupied = np.full((4, 6), 0.25 / 6), np.arange(6) < 3
    problem = UrllcProblem(power_w, np.array([2, 0, 2, 2]), occupied, 0.25)
    assert urllc_outcome(problem, serve_first(KEY, problem).owner)[:2] == (3, 3)
    light = problem._replace(prbs_needed=np.array([2, 0, 1, 0]))
    assert urllc_outcome(light, serve_first(KEY, light).owner)[:2] == (2, 0)


def test_a_burst_is_cut_to_its_own_users_packets():
    capacity = np.array([np.arange(7), np.arange(7) // 4, np.arange(7), np.arange(7)])
    problem = UrllcProblem(np.full((4, 6), 0.01), np.array([0, 8, 0, 0]), np.zeros(6, bool), 0.25)
    problem = problem._replace(packets=np.array([0, 2, 0, 0]), capacity=capacity)
    assert np.sum(serve_first(KEY, problem).owner == 1) == 4


def test_prepared_rankings_serve_as_well_after_prbs_and_power_have_gone():
    rng, outcomes = np.random.default_rng(2), []
    for _ in range(200):
        whole = urllc_problem(rng, budget_w=0.5)
        left = whole._replace(usable=rng.random(6) < 0.7, budget_w=0.25)
        prepared = left._replace(prepared=serve_first.prepare(whole))
        owners = [np.asarray(serve_first(KEY, problem).owner) for problem in (left, prepared)]
        assert np.all(owners[1][~left.usable] == -1)
        outcomes.append([urllc_outcome(left, owner) for owner in owners])
    assert np.max(outcomes, axis=0)[1, 2] <= 0.25 * (1 + 1e-5)
    fresh, prepared = np.sum(outcomes, axis=0)
    np.testing.assert_allclose(prepared[:2], fresh[:2], rtol=0.02)
