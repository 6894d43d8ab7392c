"""Looking values up in tables."""

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops.compiler import batch_last, kernel
from jaxran.ops.fold import fold


def plain_entries_above(table: Array, values: Array) -> Array:
    """[rows, columns] how many entries of a falling table, [n] or [columns, n], pass each value."""
    return jnp.sum(values[..., None] < table, axis=-1, dtype=jnp.int32)


def entries_above(table: Array, values: Array) -> Array:
    """`plain_entries_above`, with the terms in registers."""
    by_column = table.T if table.ndim == 2 else table[:, None]
    return _entries_above(values, by_column[:, None])


@kernel
def look_up(table: Array, entries: Array) -> Array:
    """`table[entries]`, for entries that are known to be inside it."""
    return table.at[entries].get(mode="promise_in_bounds", wrap_negative_indices=False)


@batch_last
def _entries_above(values: Array, table: Array) -> Array:
    return fold(lax.add, lambda values, entry: (values < entry).astype(jnp.int32), values, table)
