import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxran.ops import sums, water
from jaxran.ops.cells import cells_last
from jaxran.ops.compiler import as_accelerator


@pytest.mark.parametrize("accelerator", [False, True])
@pytest.mark.parametrize(("users", "prbs", "cells"), [(3, 7, ()), (11, 29, ()), (11, 157, (2,))])
def test_sums_and_selections_match_numpy(users, prbs, cells, accelerator):
    rng = np.random.default_rng(users)
    values = rng.integers(0, 30, (users, prbs, *cells)).astype("f")
    owner, row = rng.integers(-1, users, (prbs, *cells)), rng.integers(users, size=cells)
    order = np.argsort(rng.random((users, *cells)), axis=0)

    @jax.jit
    def run(values, owner, row, order):
        return (
            sums.total(values > 9, values, 1),
            sums.least(values, 1),
            sums.greatest(values),
            sums.greatest_up_to(values[0], values[1, 0]),
            sums.best_row(values),
            sums.of_owner(values, owner),
            sums.total_by_user(owner, values, users),
            sums.total_by_user(owner, values[:2, None], users),
            sums.row_of(values, row),
            sums.in_order(values, order),
        )

    held = np.array([owner == user for user in range(users)])
    expected = (
        np.sum(values * (values > 9), axis=1),
        values.min(axis=1),
        values.max(axis=0),
        np.max(values[0] * (values[0] <= values[1, 0]), axis=0),
        values.argmax(axis=0),
        np.sum(held * values, axis=0),
        np.sum(held * values, axis=1),
        np.sum(held * values[:2, None], axis=2),
        np.take_along_axis(values, np.reshape(row, (1, 1, *cells)), 0)[0],
        np.take_along_axis(values, order[:, None], 0),
    )
    with as_accelerator(accelerator):
        for got, wanted in zip(run(values, owner, row, order), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("prbs", [3, 48, 1100])
def test_the_water_level_is_that_of_sorting_at_any_snr(prbs):
    rng, cells = np.random.default_rng(prbs), 600
    weight = 10 ** (rng.uniform(-1, 0, (prbs, cells)) * rng.choice([0, 1, 4], cells))
    floor = 10 ** (rng.uniform(0, 1, (prbs, cells)) * rng.choice([0, 2, 6], cells))
    floor /= weight * rng.exponential(size=(prbs, cells))
    floor -= floor.min(axis=0)
    amount = 10 ** rng.uniform(-4, 7, cells)
    order = np.argsort(floor, axis=0)
    width, volume = (np.take_along_axis(x, order, 0).cumsum(0) for x in (weight, weight * floor))
    level = jax.jit(water.level)(floor, weight, amount)
    np.testing.assert_allclose(level, np.min((amount + volume) / width, axis=0), rtol=1e-4)


@pytest.mark.parametrize("sizes", [(3,), (11,), (9, 2), (2, 9), (8, 8)])
def test_cells_last_maps_and_differentiates_like_plain_vmap(sizes):
    def plain(values, shared):
        return jnp.sum(jnp.sin(values) * shared, axis=0), jnp.argmax(values, axis=0)

    def results(function):
        for _ in sizes:
            function = jax.vmap(function, (0, None))
        slopes = jax.grad(lambda *args: function(*args)[0].sum(), (0, 1))
        return jax.jit(lambda *args: (*function(*args), *slopes(*args)))(values, np.arange(5.0))

    values = np.random.default_rng(0).normal(size=(*sizes, 5))
    for got, wanted in zip(results(cells_last(plain)), results(plain), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
