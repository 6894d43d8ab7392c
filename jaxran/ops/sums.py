"""Masked sums, and moves between values by user and values by PRB."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.ops.compiler import kernel

_FEW_USERS = 16  # up to here, one select a user is faster than a sum over them


def count(mask: Array) -> Array:
    """How many entries are true. XLA's CPU backend adds floats faster than integers."""
    return total(mask, jnp.float32(1)).astype(jnp.int32)


def total(mask: Array, values: Any) -> Array:
    """The sum of the `values` in `mask`."""
    return jnp.sum(jnp.where(mask, values, 0), axis=-1)


def total_by_user(owner: Array, values: Array, users: int) -> Array:
    """[..., users] the sum of `values` ([..., users or 1, prbs]) over each user's PRBs."""
    return _total_where_equal(owner, jnp.arange(users, dtype=owner.dtype), values)


@kernel
def _total_where_equal(owner: Array, users: Array, values: Array) -> Array:
    return total(owner == users[:, None], values)


def held_by(owner: Array, users: int) -> Array:
    """[users, prbs] true where the user holds the PRB."""
    return owner == jnp.arange(users, dtype=owner.dtype)[:, None]


@kernel
def of_owner(values: Array, owner: Array) -> Array:
    """[prbs] the owner's entry of `values` ([users, prbs] or [users, 1]); 0 for nobody."""
    if 0 < len(values) <= _FEW_USERS:
        each = (jnp.where(owner == user, row, 0) for user, row in enumerate(values))
        return functools.reduce(jnp.add, each)
    return jnp.sum(jnp.where(held_by(owner, len(values)), values, 0), axis=0)
