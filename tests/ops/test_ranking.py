import jax
import numpy as np
import pytest

from jaxran.ops import ranking


@pytest.mark.parametrize("length", [1, 5, 24, 25, 131])
def test_ranks_and_sums_match_sorting(length):
    rng = np.random.default_rng(length)
    values = rng.integers(0, 20, length).astype("f")  # with ties and zeros
    group, mask = rng.integers(-1, 256, length) % 3 * 128 - 1, rng.random(length) < 0.5
    weights = rng.random(length).astype("f")

    @jax.jit
    def run():
        among = ranking.size(ranking.rivals(ranking.order_keys(values)) & ranking.pack(mask))
        grouped = ranking.sum_in_group(ranking.group_keys(group, values), weights)
        return ranking.ranks(values), among, ranking.sum_up_to(values, weights), grouped

    ranks, among, sums, grouped = run()
    expected = np.argsort(np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(ranks, expected)
    np.testing.assert_array_equal(among, np.sum((expected < expected[:, None]) & mask, axis=1))
    below = values <= values[:, None]
    np.testing.assert_allclose(sums, below @ weights, rtol=1e-5)
    np.testing.assert_allclose(grouped, (below & (group == group[:, None])) @ weights, rtol=1e-5)
