import jax
import numpy as np
import pytest

from jaxran.ops import search


@pytest.mark.parametrize("columns", [(), (3,)])
def test_entries_above_matches_its_plain_form_over_a_batch(columns):
    rng = np.random.default_rng(0)
    table = -np.sort(-rng.random((*columns, 96)), axis=-1)
    values = rng.random((9, 7, 3))
    fast, plain = (
        jax.jit(jax.vmap(form, (None, 0)))(table, values)
        for form in (search.entries_above, search.plain_entries_above)
    )
    np.testing.assert_array_equal(fast, plain)
