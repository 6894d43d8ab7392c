"""The simulator and the exact results check each other."""

import jax
import numpy as np
import pytest

from jaxran import queue
from jaxran.queue.estimates import RUNS
from jaxran.run.intervals import rare_mean_interval

STATES = queue.channel_states(2, [0.2, 1.0], [0.3, 0.7])
WEIGHTS = np.array([[0.9, 0.8], [0.3, 0.1], [1.0, 0.5]])


def assert_agrees(exact, policy, scheme="shared", redraw=False):
    def run(key):
        return queue.simulate(key, policy, 0.9, STATES, scheme, mini_slots=20_000, redraw=redraw)

    runs = jax.vmap(run)(jax.random.split(jax.random.key(1), 16))
    for name, value in exact._asdict().items():
        values = np.asarray(getattr(runs, name))
        assert abs(values.mean() - value) <= 4 * values.std(ddof=1) / 4 + 1e-6, name


@pytest.mark.parametrize("scheme", queue.SCHEMES)
def test_fixed_states_give_the_exact_performance(scheme):
    assert_agrees(queue.evaluate(WEIGHTS, 0.9, STATES, scheme), WEIGHTS, scheme)


def test_redrawn_states_carry_the_backlog_over():
    exact = queue.trade_off(WEIGHTS, 0.9, STATES, redraw=True)
    assert exact.loss < 0.98 * queue.evaluate(WEIGHTS, 0.9, STATES).loss
    assert_agrees(exact, WEIGHTS, redraw=True)


def test_any_backlog_aware_policy_has_its_exact_loss_and_cost():
    policy = queue.BacklogPolicy(np.random.default_rng(0).uniform(0, 2, (3, 3, 5)))
    assert_agrees(queue.trade_off(policy, 0.9, STATES), policy)


@pytest.mark.parametrize("mean", [0.01, 0.3, 4.0, 50.0])
def test_intervals_cover_a_poisson_mean_even_when_nothing_is_seen(mean):
    runs = np.random.default_rng(0).poisson(mean, (400, RUNS))
    intervals = [rare_mean_interval(counts / 1000, one_event=1 / 1000) for counts in runs]
    assert np.mean([i.low <= mean / 1000 <= i.high for i in intervals]) > 0.92
    assert all(i.high > 0 for i in intervals)
