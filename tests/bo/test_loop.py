"""Whole searches: what they find, what they survive and what they refuse."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from eval.bo_problems import branin
from jaxran import bo
from jaxran.errors import InputError

KEY = jax.random.key(0)
LOWER, UPPER = np.array([-1.0, 2.0]), np.array([1.0, 6.0])


def bowl(x):
    return 1 - (x[0] - 0.3) ** 2 - ((x[1] - 5) / 2) ** 2


def inside(x):
    return np.all((x >= LOWER) & (x <= UPPER))


def awkward(x):
    """Functions that trouble a Gaussian process, each with its peak where the bowl's is."""
    sometimes = jnp.sin(1e4 * x[0] + 3e3 * x[1]) > 0.7
    return {
        "plain": bowl(x),
        "sometimes NaN": jnp.where(sometimes, jnp.nan, bowl(x)),
        "infinite in a region": jnp.where(x[0] < -0.2, jnp.inf, bowl(x)),
        "near 1e8": 1e8 + 1e6 * bowl(x),
        "near 1e-7": 1e-7 * bowl(x),
        "near 1e37": 1e37 * bowl(x),
        "constant": 3.0,
        "always NaN": jnp.nan,
    }


@pytest.mark.parametrize(("method", "solved"), [(bo.FittedGP(), 6), (bo.FixedGP(xi=0.0), 3)])
@pytest.mark.slow
def test_awkward_functions_leave_the_search_finite_and_in_bounds(method, solved):
    traces = []

    def search(case):
        def f(x):
            traces.append(x)
            return jnp.array(list(awkward(x).values()))[case]

        return bo.maximize(KEY, f, LOWER, UPPER, 35, method=method)

    found = jax.device_get(jax.jit(jax.vmap(search))(jnp.arange(8)))
    assert len(traces) == 1
    assert found.x.dtype == np.float32 and found.x.shape == (8, 40, 2)
    assert inside(found.x) and inside(found.best_x[:-1])
    assert np.isnan(found.values[1]).any()
    assert all(len(np.unique(points, axis=0)) == 40 for points in found.x)
    np.testing.assert_array_equal(found.best_value[:-1], np.nanmax(found.values[:-1], axis=1))
    np.testing.assert_array_equal(found.best_so_far[:, -1], found.best_value)
    assert np.all(bowl(found.best_x[:solved].T) > 0.98)
    assert np.isnan(found.best_value[-1]) and np.isnan(found.best_x[-1]).all()


def test_the_default_solves_branin_where_random_search_does_not():
    def median_regret(method):
        def run(key):
            return bo.maximize(key, branin, [0, 0], [1, 1], 25, method=method).best_value

        return -np.median(jax.jit(jax.vmap(run))(jax.random.split(KEY, 15)))

    assert median_regret(bo.FittedGP()) < 0.01 < 0.3 < median_regret(bo.RandomSearch())


@pytest.mark.slow
def test_a_noisy_search_reports_an_estimate_and_not_its_luckiest_draw():
    def run(key):
        def f(key, x):
            return bowl(x) + 0.2 * jax.random.normal(key)

        return bo.maximize(key, f, LOWER, UPPER, 45, noisy=True)

    found = jax.device_get(jax.jit(jax.vmap(run))(jax.random.split(KEY, 8)))
    assert bowl(found.best_x.T).mean() > 0.95
    assert abs(found.best_value.mean() - 1) < 0.1 < found.values.max(axis=1).mean() - 1.1


@pytest.mark.parametrize(("method", "room"), [(bo.FittedGP(), 32), (bo.FixedGP(xi=0.0), 20)])
def test_ask_and_tell_recover_from_one_point_told_20_times(method, room):
    search = bo.start(KEY, LOWER, UPPER, method=method, room=room)
    for _ in range(20):
        search = bo.tell(search, [0.0, 3.0], bowl([0.0, 3.0]))
    for _ in range(12):
        x = np.asarray(bo.ask(search))
        assert inside(x)
        search = bo.tell(search, x, float(bowl(x)))
    found = bo.result(search)
    assert found.values.shape == (32,) and found.best_value > 0.95


def test_an_optimum_in_a_corner_is_asked_for_once_and_inside_the_box():
    lower, upper = [0.1, 0.7], [0.3, 0.9]  # in float32, 0.3 and 0.7 round outwards
    search = bo.start(KEY, lower, upper)
    for _ in range(30):
        x = np.asarray(bo.ask(search), float)
        assert np.all((x >= lower) & (x <= upper))
        search = bo.tell(search, x, x[0] - x[1])
    found = bo.result(bo.tell(search, [0.3, 0.7], -0.4))
    assert len(np.unique(np.round(found.x[:30], 5), axis=0)) == 30
    assert np.max(found.values[:30]) == pytest.approx(-0.4, abs=1e-6)


def test_grid_search_visits_every_point_of_its_grid():
    found = bo.maximize(KEY, bowl, LOWER, UPPER, 22, method=bo.GridSearch())
    grid = {(a, b) for a in np.linspace(-1, 1, 5) for b in np.linspace(2, 6, 5)}
    assert {tuple(x) for x in found.x[:25].tolist()} == grid
    assert len(np.unique(found.x, axis=0)) == 27


def test_a_traced_box_that_is_upside_down_gives_nan():
    def run(upper):
        return bo.maximize(KEY, jnp.sum, 0.0, upper, 3, method=bo.RandomSearch()).best_value

    np.testing.assert_array_equal(np.isnan(jax.vmap(run)(jnp.array([1.0, -1.0]))), [False, True])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lower": [2, 7]}, "upper - lower"),
        ({"upper": [1, np.inf]}, "upper"),
        ({"lower": [0, 0, 0]}, "one length"),
        ({"steps": -1}, "steps"),
        ({"steps": 10**5}, "at most 2048"),
        ({"method": "ei"}, "method"),
        ({"method": bo.FixedGP("best")}, "acquisition"),
        ({"method": bo.FixedGP(xi=-1)}, "xi"),
        ({"method": bo.GridSearch(11)}, "needs 121 evaluations"),
        ({"f": lambda x: x, "method": bo.RandomSearch()}, "one number"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        bo.maximize(KEY, **({"f": bowl, "lower": LOWER, "upper": UPPER} | changes))


def test_tell_refuses_a_point_outside_the_box():
    with pytest.raises(InputError, match="x must lie in the box"):
        bo.tell(bo.start(KEY, LOWER, UPPER), [0, 7], 1.0)
