import jax
import numpy as np
import pytest

from jaxran.ops import ranking
from jaxran.ops.compiler import as_accelerator


@pytest.mark.parametrize("accelerator", [False, True])
@pytest.mark.parametrize("length", [1, 7, 13, 63, 173])
def test_ranks_and_selections_match_sorting(length, accelerator):
    rng, rows, cells = np.random.default_rng(length), 2, 8
    steps = (
        rng.integers(-3, 40, (rows, length, cells)) ** 2 / 5 - 2
    )  # with ties, and past both ends
    wanted, among = rng.random((2, length, cells)) < 0.8
    cost = rng.integers(0, 9, (length, cells)).astype("f")
    n, budget = rng.integers(0, length + 2, cells), rng.integers(0, 4 * length, cells).astype("f")

    @jax.jit
    def run(steps, wanted, among, cost, n, budget):
        rank = ranking.ranks(ranking.byte_keys(steps, wanted))
        return (
            rank,
            ranking.ranks(cost[None])[0],
            ranking.total_of_first(rank, n[None], cost),
            ranking.first_n(rank[0], among, n),
            ranking.count_within(rank[0], among, cost, budget),
        )

    with as_accelerator(accelerator):
        rank, by_cost, sums, first, paid = run(steps, wanted, among, cost, n, budget)
    keys = np.where(wanted, np.clip(np.round(steps), 0, 253), 254)
    expected = np.argsort(np.argsort(keys, axis=1, kind="stable"), axis=1)
    np.testing.assert_array_equal(rank, expected)
    np.testing.assert_array_equal(by_cost, np.argsort(np.argsort(cost, 0, kind="stable"), 0))
    np.testing.assert_array_equal(sums, np.sum((expected < n) * cost, axis=1))
    for cell in range(cells):
        order = [i for i in np.argsort(expected[0, :, cell]) if among[i, cell]]
        assert np.flatnonzero(first[:, cell]).tolist() == sorted(order[: n[cell]])
        assert paid[cell] == np.sum(np.cumsum(cost[order, cell]) <= budget[cell])


@pytest.mark.parametrize("users", [1, 5, 70])
def test_users_in_order_and_their_running_sums(users):
    rng = np.random.default_rng(users)
    keys, values = rng.integers(0, 9, (2, users, 3)).astype("f")
    order = np.argsort(keys, axis=0, kind="stable")
    np.testing.assert_array_equal(ranking.greatest_first(-keys), order)
    sums = np.take_along_axis(np.asarray(ranking.sum_up_to(keys, values)), order, 0)
    np.testing.assert_array_equal(sums, np.cumsum(np.take_along_axis(values, order, 0), axis=0))


def test_the_lowest_bid_is_the_least_of_all_options():
    rng, n = np.random.default_rng(0), np.array([1, 2, 7, 1100], "f")
    cost, price = rng.random((4, 5)).astype("f") / n[:, None], np.geomspace(1e-6, 1, 6, dtype="f")
    bids = cost[:, :, None] + price * n[:, None, None]
    bid, chosen = jax.jit(ranking.lowest_bid)(cost, n, price)
    np.testing.assert_allclose(bid, bids.min(axis=0), rtol=2.5e-4)
    np.testing.assert_array_equal(chosen, n[bids.argmin(axis=0)])


def test_the_rough_logarithm_is_close_and_never_falls():
    values = np.geomspace(1e-30, 1e30, 5001, dtype="f")
    log = jax.jit(ranking.rough_log)(values)
    np.testing.assert_allclose(log, np.log(values), atol=0.044)
    assert np.all(np.diff(log) >= 0)
