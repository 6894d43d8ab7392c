"""What a point promises, given the posterior there, and the search for the most promising one.

Improvement is scored by its logarithm, which has the same maximiser and keeps a slope where the
plain value underflows to zero (Ament and others, "Unexpected improvements to expected improvement
for Bayesian optimization", 2023).

Zhang's eqs. 35 and 36 have the signs for minimising. These have the signs for maximising.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc
from jax.typing import ArrayLike

from jaxran.bo.ascent import ascend_from_each

# Below this z the closed forms cancel, and float32 erfc underflows soon after.
_SERIES_BELOW = -6.0
_LOG_SQRT_2PI = math.log(2 * math.pi) / 2


def log_expected_improvement(mean: Array, std: Array, best: ArrayLike, xi: ArrayLike) -> Array:
    """log(std (z Phi(z) + phi(z))) with z = (mean - best - xi) / std (Zhang, eq. 34)."""
    z = (mean - best - xi) / std
    return jnp.log(std) + _log_cdf_and_improvement(z)[1]


def log_probability_of_improvement(
    mean: Array, std: Array, best: ArrayLike, xi: ArrayLike
) -> Array:
    """log Phi((mean - best - xi) / std): Zhang's eq. 35, with the sign for maximising."""
    return _log_cdf_and_improvement((mean - best - xi) / std)[0]


def upper_confidence_bound(mean: Array, std: Array, best: ArrayLike, xi: ArrayLike) -> Array:
    """mean + xi std: Zhang's eq. 36, with the sign for maximising."""
    return mean + xi * std


ACQUISITIONS = {
    "ei": log_expected_improvement,
    "pi": log_probability_of_improvement,
    "ucb": upper_confidence_bound,
}


def most_promising(
    key: Array,
    score: Callable[[Array], Array],
    incumbent: Array,
    *,
    candidates: int,
    starts: int,
    evaluations: int,
) -> Array:
    """Maximise `score` over the unit cube: rank random candidates, then climb from the best.

    `score` takes one point or many. The candidates are dealt into `starts` groups and each group's
    best is climbed, so that the climbs do not all end on one hill. The last quarter lie around
    `incumbent` [dims] at scales from 0.003 to 0.3. The rest cover a slightly larger cube and are
    clipped, which puts some on its faces, where the posterior is least sure and many optima lie.
    """
    dims = incumbent.size
    spread = jax.random.uniform(key, (candidates, dims), incumbent.dtype, -1, 1)
    near = candidates // 4
    scale = jnp.geomspace(0.003, 0.3, near, dtype=incumbent.dtype)[:, None]
    points = jnp.concatenate([0.5 + 0.6 * spread[near:], incumbent + scale * spread[:near]])
    points = jnp.clip(points, 0, 1)

    scores = jnp.nan_to_num(score(points), nan=-jnp.inf).reshape(starts, -1)
    winners = points.reshape(starts, -1, dims)[jnp.arange(starts), jnp.argmax(scores, axis=1)]
    return ascend_from_each(score, winners, 0, 1, evaluations=evaluations, radius=0.1)[0]


def _log_cdf_and_improvement(z: Array) -> tuple[Array, Array]:
    """log Phi(z) and log(z Phi(z) + phi(z)).

    Far below zero both come from Laplace's continued fraction: with r = 1 / (|z| + 2 / (|z| +
    3 / ...)), Phi = phi / (|z| + r) and z Phi + phi = r Phi, with nothing subtracted.
    """
    in_tail = z < _SERIES_BELOW
    near = jnp.where(in_tail, 0, z)
    cdf = erfc(-near / math.sqrt(2)) / 2
    improvement = near * cdf + jnp.exp(-(near**2) / 2 - _LOG_SQRT_2PI)

    far = -jnp.where(in_tail, z, _SERIES_BELOW)
    rest = jnp.zeros_like(far)
    for term in range(8, 0, -1):
        rest = term / (far + rest)
    log_cdf = -(far**2) / 2 - _LOG_SQRT_2PI - jnp.log(far + rest)
    return (
        jnp.where(in_tail, log_cdf, jnp.log(cdf)),
        jnp.where(in_tail, log_cdf + jnp.log(rest), jnp.log(improvement)),
    )
