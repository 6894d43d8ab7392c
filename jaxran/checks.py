"""Range checks that serve concrete and traced values alike.

A concrete value out of range raises `InputError`. A traced one cannot raise, so the check returns
a flag instead, and the caller passes it to `nan_unless`: a bad input never yields a plausible
number.
"""

import math
from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxran.errors import InputError

Tree = TypeVar("Tree")
Flag = bool | jax.Array


def is_traced(value: Any) -> bool:
    """Whether any leaf of `value` is unknown until the compiled function runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def require(holds: Any, message: str) -> Flag:
    """Raise `message` if `holds` is concretely false anywhere; return it as one flag if traced."""
    if is_traced(holds):
        return jnp.all(holds)
    if not np.all(holds):
        raise InputError(message)
    return True


def in_range(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    whole: bool = False,
) -> Flag:
    """Check that every element of `value` is finite, in [low, high] and, if asked, whole."""
    xp = jnp if is_traced(value) else np
    array = xp.asarray(value)
    if array.dtype.kind not in "iuf":
        cause = "is too large" if type(value) is int else "must be a number"
        raise InputError(f"{name} {cause}, got {value!r}")
    holds = xp.isfinite(array) & (array >= low) & (array <= high)
    if whole:
        holds &= xp.floor(array) == array
    if is_traced(holds):
        return jnp.all(holds)
    if not holds.all():
        kind = "a whole number" if whole else "a finite number"
        raise InputError(f"{name} must be {kind}{_span(low, high)}, got {array[~holds].flat[0]}")
    return True


def at_most(name: str, value: Any, limit_name: str, limit: Any) -> Flag:
    """Check one field against another."""
    holds = value <= limit
    if is_traced(holds):
        return jnp.all(holds)
    return require(holds, f"{name} must be at most {limit_name} ({limit}), got {value}")


def all_hold(flags: Iterable[Flag]) -> Flag:
    """Several flags as one. Only those that are traced cost anything."""
    traced = [flag for flag in flags if flag is not True]
    return jnp.stack(traced).all() if traced else True


def size(name: str, value: Any, low: int, high: int) -> int:
    """Check a count that sets array shapes, and so cannot be traced."""
    if is_traced(value) or np.ndim(value):
        raise InputError(f"{name} sets array shapes, so it must be one plain integer")
    in_range(name, value, low, high, whole=True)
    return int(value)


def nan_unless(valid: Flag, results: Tree) -> Tree:
    """Turn the real-valued leaves of `results` into NaN where `valid` is false."""
    if valid is True:
        return results

    def spoil(leaf: jax.Array) -> jax.Array:
        if not jnp.issubdtype(jnp.result_type(leaf), jnp.floating):
            return leaf
        later_axes = tuple(range(jnp.ndim(valid), jnp.ndim(leaf)))
        return jnp.where(jnp.expand_dims(valid, later_axes), leaf, jnp.nan)

    return jax.tree.map(spoil, results)


def _span(low: float, high: float) -> str:
    if math.isfinite(low) and math.isfinite(high):
        return f" from {low:.10g} to {high:.10g}"
    if math.isfinite(low):
        return f" of at least {low:.10g}"
    return f" of at most {high:.10g}" if math.isfinite(high) else ""
