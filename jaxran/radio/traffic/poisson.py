"""Poisson arrivals, of packets or of files."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from jaxran.ops import draws
from jaxran.ops.cells import cells_last
from jaxran.ops.compiler import column
from jaxran.ops.search import entries_above
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.radio.traffic import MAX_PACKETS_PER_MS, Traffic

Tails = tuple[Array, Array]


def upper_tails(mean: Array, ticks: int = MINI_SLOTS) -> Tails:
    """P(count > n) for n = 0, 1, 2 ... on a new first axis, and the total that rounding leaves."""
    highest = MAX_PACKETS_PER_MS / ticks
    # At the highest load, a count past the last has a chance of 1e-22: finer than a draw.
    length = 12 * math.ceil((highest + 12.5 * math.sqrt(highest)) / 12)
    mean = jnp.asarray(mean, float)
    counts, log_factorials = (
        column(x, mean) for x in (range(length), gammaln(np.r_[1 : length + 1]))
    )
    pmf = jnp.exp(counts * jnp.log(jnp.maximum(mean, 1e-37)) - mean - log_factorials)
    later = np.tri(length, k=-1).T.astype(pmf.dtype)
    return jnp.tensordot(later, pmf, 1, precision="highest"), pmf.sum(axis=0)


def inverted(key: Array, tails: Tails, users: int, ticks: int = MINI_SLOTS) -> Array:
    """[ticks, users] draws from `upper_tails`."""
    beyond, total = tails
    return entries_above(beyond, draws.fine_uniform(key, ticks, users) * total)


class Poisson(Traffic):
    """Independent Poisson arrivals at each user's load.

    Example:
        Flow(users=4, packets_per_ms=1.5, traffic=Poisson())
    """

    @cells_last
    def tables(self, link: Link) -> Tails:
        return upper_tails(link.load_per_ms / link.ticks, link.ticks)

    @cells_last
    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        tails = link.tables or upper_tails(link.load_per_ms / link.ticks, link.ticks)
        return state, inverted(key, tails, link.users, link.ticks)


class Files(Poisson):
    """3GPP's FTP model 3: files at random times, of 0.5 MB unless the flow sets `packet_bytes`.

    Example:
        Flow(users=5, rate_mbps=2, traffic=Files())
    """

    packet_bytes: ClassVar = 500_000.0
