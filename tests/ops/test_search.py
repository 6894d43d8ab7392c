import jax
import numpy as np
import pytest

from jaxran.ops import search


@pytest.mark.parametrize("columns", [(), (3,)])
def test_entries_above_counts_like_numpy(columns):
    rng = np.random.default_rng(0)
    table = np.float32(-np.sort(-rng.random((96, *columns)), axis=0))
    values = np.float32(rng.random((9, 7, 3)))
    got = jax.jit(jax.vmap(search.entries_above, (None, 0)))(table, values)
    np.testing.assert_array_equal(got, np.sum(values[..., None] < table.T, axis=-1))
