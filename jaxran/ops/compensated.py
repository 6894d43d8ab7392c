"""Sums that keep their rounding error."""

from jax import Array


def add(high: Array, low: Array, term: Array) -> tuple[Array, Array]:
    """Add `term` to the unevaluated sum `high + low` (Knuth's two-sum): 48 bits in float32."""
    total = high + term
    added = total - high
    error = low + ((high - (total - added)) + (term - added))
    high = total + error
    return high, error - (high - total)
