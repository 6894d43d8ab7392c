"""Poisson packet arrivals, and what other traffic models share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from jaxran.ops import draws
from jaxran.ops.search import entries_above
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.settings import Settings

MAX_PACKETS_PER_MS = 200
# At the highest load, 96 or more packets in a mini-slot have probability 1e-22: finer than a draw.
_COUNTS = 96


def poisson_pmf(mean: Array) -> Array:
    """P(n) for n = 0..95 on a new last axis."""
    mean = jnp.asarray(mean)[..., None]
    log_mean = jnp.log(jnp.maximum(mean, 1e-37))
    counts = np.arange(_COUNTS)
    return jnp.exp(counts * log_mean - mean - gammaln(counts + 1))


def poisson_counts(key: Array, mean: Array, users: int) -> Array:
    """Poisson draws [7, users] for a `mean` of shape [] or [users]."""
    return inverted(key, upper_tails(mean), users)


def upper_tails(mean: Array) -> tuple[Array, Array]:
    """P(count > n) for n = 0..95 on a new last axis, and the total that rounding leaves."""
    pmf = poisson_pmf(mean)
    return jnp.matmul(pmf, np.tri(_COUNTS, k=-1), precision="highest"), pmf.sum(axis=-1)


def inverted(key: Array, tails: tuple[Array, Array], users: int) -> Array:
    """[7, users] draws from `upper_tails`."""
    beyond, total = tails
    return entries_above(beyond, draws.fine_uniform(key, MINI_SLOTS, users) * total)


def leaders(users: int, together_share: Array) -> Array:
    """[users] whose timing each user follows: user 0 for the first share of them, else its own."""
    user = jnp.arange(users)
    return jnp.where(user + 0.5 <= together_share * users, 0, user)


class Poisson(Settings):
    """Independent Poisson arrivals at each user's load."""

    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        return state, poisson_counts(key, link.scenario.loads_per_ms() / MINI_SLOTS, link.users)
