"""The default method: a process refitted after every evaluation.

Values are standardised. Each axis has a lengthscale with the log-normal prior of Hvarfner, Hellsten
and Nardi ("Vanilla Bayesian optimization performs great in high dimensions", 2024). The noise, the
amplitude and a constant mean are fitted with them.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.bo import gp
from jaxran.bo.ascent import ascend_from_each
from jaxran.bo.guided import Belief, GuidedSearch, incumbent, smoothed, stand_in
from jaxran.bo.method import Observations

_LENGTHSCALE_RANGE = (0.025, 100.0)
_LEAST_NOISE = {4: 3e-6, 8: 1e-8}  # of the amplitude, by the size of a float in bytes
_FIT_EVALUATIONS = 12


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FittedGP(GuidedSearch):
    """The default method: a process that is refitted at every step, for values of any scale.

    It ranks 512 candidates by the acquisition, and climbs the best 8 for 20 evaluations.

    Args:
        acquisition: "ei" (expected improvement), "pi" (probability of improvement) or "ucb"
            (mean + `xi` x standard deviation).
        xi: How far to lean towards exploring. For "ei" and "pi" it is in prior standard deviations.

    Example:
        method = bo.FittedGP(acquisition="ucb", xi=2)
    """

    effort: ClassVar[dict[str, int]] = {"candidates": 512, "starts": 8, "evaluations": 20}

    def update(self, model: Belief, seen: Observations) -> Belief:
        x, failed = seen.x.T, jnp.isnan(seen.values)
        good = ~failed if seen.noisy else ~failed & ~_repeats(seen)
        y, centre, spread = _standardise(seen.values, good)
        lengthscale, noise = _fit(model, x, y, good, seen.noisy)

        inverse_factor = _stable_inverse_factor(x, good, lengthscale, noise)
        mean, variance, whitened = _mean_and_variance(inverse_factor, y, good)
        amplitude = jnp.sqrt(variance)
        posterior = gp.Posterior(x, lengthscale, inverse_factor, whitened / amplitude)
        y = (y - mean) / amplitude
        values = smoothed(posterior, seen) if seen.noisy else jnp.where(good, y, jnp.nan)
        best_x, best = incumbent(seen, values)

        filled = good | (failed & (jnp.arange(good.size) < seen.size))
        y = jnp.where(good, y, stand_in(posterior, seen.x, best))
        inverse_factor = _stable_inverse_factor(x, filled, lengthscale, noise)
        posterior = gp.Posterior(x, lengthscale, inverse_factor, gp.dot(inverse_factor, y))
        return Belief(posterior, centre + spread * mean, spread * amplitude, noise, best_x, best)


def _repeats(seen: Observations) -> Array:
    """The rows that an earlier one already states. Counting them would feign certainty."""
    same = jnp.all(seen.x[:, None] == seen.x, axis=-1) & (seen.values[:, None] == seen.values)
    return jnp.any(jnp.tril(same, -1), axis=1)


def _standardise(values: Array, good: Array) -> tuple[Array, Array, Array]:
    """`values` as centre + spread x y, with y of mean 0 and variance 1 (or 0 if all are equal)."""
    count = jnp.maximum(jnp.sum(good), 1)
    # Measured from the top and scaled to [-1, 0] first, no digit is lost and no square overflows.
    top = jnp.where(good.any(), jnp.max(values, where=good, initial=-jnp.inf), 0)
    below = jnp.where(good, values / 2 - top / 2, 0)
    half_range = -jnp.min(below)
    unit = below / jnp.where(half_range > 0, half_range, 1)
    mean = jnp.sum(unit) / count
    centred = jnp.where(good, unit - mean, 0)
    std = jnp.sqrt(jnp.sum(centred**2) / count)
    y = centred / jnp.where(std > 0, std, 1)
    return y, top + 2 * mean * half_range, 2 * std * half_range


def _fit(last: Belief, x: Array, y: Array, good: Array, noisy: bool) -> tuple[Array, Array]:
    """The most probable lengthscales and noise, climbing from the last fit and from the prior."""
    dims, dtype = x.shape[0], x.dtype

    def per_parameter(lengthscale: float, noise: float) -> Array:
        return jnp.array([lengthscale] * dims + [noise], dtype)

    # The peaks and variances of the log-normal densities, in logarithms.
    peak = per_parameter(math.sqrt(2) + math.log(dims) / 2 - 3, -4 if noisy else -9)
    variance = per_parameter(3, 4)
    lower = jnp.log(per_parameter(_LENGTHSCALE_RANGE[0], _LEAST_NOISE[dtype.itemsize]))
    upper = jnp.log(per_parameter(_LENGTHSCALE_RANGE[1], 10))

    def log_posterior(logs: Array) -> Array:
        matrix = gp.covariance(x, good, jnp.exp(logs[:-1]), jnp.exp(logs[-1]))
        return _log_evidence(matrix, y, good) - jnp.sum((logs - peak) ** 2 / variance) / 2

    previous = jnp.log(jnp.append(last.posterior.lengthscale, last.noise_variance))
    starts = jnp.stack([peak, previous])
    logs, _ = ascend_from_each(
        log_posterior, starts, lower, upper, evaluations=_FIT_EVALUATIONS, radius=0.5
    )
    return jnp.exp(logs[:-1]), jnp.exp(logs[-1])


def _mean_and_variance(inverse_factor: Array, y: Array, good: Array) -> tuple[Array, Array, Array]:
    """The likeliest constant mean and prior variance, and the whitened residuals.

    The variance counts one extra observation of size 1, so that it stays positive.
    """
    ones, whitened = jnp.sum(inverse_factor, axis=1), gp.dot(inverse_factor, y)
    mean = jnp.sum(ones * whitened) / jnp.maximum(jnp.sum(ones**2), 1e-3)
    whitened -= mean * ones
    return mean, (jnp.sum(whitened**2) + 1) / (jnp.sum(good) + 1), whitened


def _log_evidence(matrix: Array, y: Array, good: Array) -> Array:
    """-((n + 1) log variance + log det K) / 2, with the mean and variance at their best.

    Its gradient in K is (a a' / variance - inverse of K) / 2 with a = K^-1 (y - mean), which is
    attached by hand: differentiating through the factorisation costs several times more.
    """
    fixed = jax.lax.stop_gradient(matrix)
    inverse_factor, log_determinant = gp.invert_factor(fixed, good)
    _, variance, whitened = _mean_and_variance(inverse_factor, y, good)
    a = gp.dot(whitened, inverse_factor)
    slope = (jnp.outer(a, a) / variance - gp.dot(inverse_factor.T, inverse_factor)) / 2
    value = -((jnp.sum(good) + 1) * jnp.log(variance) + log_determinant) / 2
    return value + jnp.sum(slope * (matrix - fixed))


def _stable_inverse_factor(x: Array, used: Array, lengthscale: Array, noise: Array) -> Array:
    """The inverse factor, with ten times the noise for as long as rounding breaks it."""

    def attempt(noise: Array) -> tuple[Array, Array]:
        return noise, gp.invert_factor(gp.covariance(x, used, lengthscale, noise), used)[0]

    return jax.lax.while_loop(
        lambda tried: jnp.isnan(jnp.sum(tried[1])) & (tried[0] < 1),
        lambda tried: attempt(10 * tried[0]),
        attempt(noise),
    )[1]
