"""Where values fall in a sorted table."""

import jax.numpy as jnp
from jax import Array

from jaxran.ops.compiler import kernel

_STRIDE = 8


def plain_entries_above(table: Array, values: Array) -> Array:
    """[rows, columns] how many entries of a falling table, [n] or [columns, n], pass each value."""
    return jnp.sum(values[..., None] < table, axis=-1, dtype=jnp.int32)


@kernel
def entries_above(table: Array, values: Array) -> Array:
    """`plain_entries_above` for n a multiple of 8: it reads only the right stretch of 8."""
    stretches = table.reshape(*table.shape[:-1], -1, _STRIDE)
    ends = jnp.unstack(stretches[..., :-1, -1], axis=-1)
    stretch = sum((values < end for end in ends), start=jnp.zeros(values.shape, jnp.int32))
    column = (jnp.arange(len(table)),) if table.ndim == 2 else ()
    entries = jnp.unstack(stretches[(*column, stretch)], axis=-1)
    return sum((values < entry for entry in entries), start=_STRIDE * stretch)
