"""Looking values up in tables."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold


def look_up(table: np.ndarray, entries: Array) -> Array:
    """`table[entries]`, for entries that are known to be inside it."""
    return jnp.asarray(table).at[entries].get(mode="promise_in_bounds", wrap_negative_indices=False)


@kernel
def entries_above(table: Array, values: Array) -> Array:
    """How many entries along the first axis of `table` pass each value."""
    table = jnp.expand_dims(table, range(1, 2 + values.ndim - table.ndim))
    return fold(lax.add, lambda values, entry: (values < entry).astype(jnp.int32), values, table)
