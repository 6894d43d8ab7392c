"""Every 95 % confidence interval, from independent samples such as cells or repeats.

`mean_*` is for a mean, `share_*` for a share of packets pooled over cells, `binomial_*` for a share
of the samples themselves, `rare_mean_interval` for a mean of rare events in like runs, and
`weighted_limits` for events drawn under a tilt. The `*_interval` functions give one `Interval`, and
the `*_limits` functions do many at once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_TAIL = 0.025  # the chance left on each side
_RARE_EVENTS_PER_RUN = 5  # below this, the runs' means are too skewed for Student's interval
_LOG_ODDS_RANGE, _BISECTIONS = 80.0, 44


class Interval(NamedTuple):
    """An estimate and its limits. The limits are NaN when one sample is all there is."""

    mean: float
    low: float
    high: float


def mean_interval(
    samples: ArrayLike, lowest: float = -math.inf, highest: float = math.inf, level: float = 0.95
) -> Interval:
    """Student's t interval for a mean, cut to the range that the quantity can take.

    Args:
        samples: Independent values of any shape, such as one for each cell.
        lowest: The least that the quantity can be.
        highest: The most that it can be.
        level: The confidence, from 0 to 1.

    Returns:
        The mean and its limits, in the samples' unit.

    Example:
        mean, low, high = mean_interval([0.91, 0.98, 0.95], 0, 1)
    """
    mean, low, high = map(float, mean_limits(np.ravel(samples), level))
    return Interval(mean, float(np.maximum(low, lowest)), float(np.minimum(high, highest)))


def mean_limits(samples: ArrayLike, level: float = 0.95) -> np.ndarray:
    """[3, ...] the means over the last axis and Student's limits, which are NaN for one sample."""
    values = np.asarray(samples, np.float64)
    mean, count, half = values.mean(axis=-1), values.shape[-1], math.nan
    if count > 1:
        spread = values.std(axis=-1, ddof=1) / math.sqrt(count)
        half = special.stdtrit(count - 1, (1 + level) / 2) * spread
    return np.array([mean, mean - half, mean + half])


def share_interval(events: ArrayLike, trials: ArrayLike) -> Interval:
    """An interval for sum(events) / sum(trials), such as the share of packets lost.

    It holds when a few samples have most of the events, even if none of those was drawn, and fewer
    events never raise a limit. With no events, `high` is a one-sided bound of about 3 / samples.

    Args:
        events: The count in each independent sample, such as the packets that a cell lost.
        trials: The most that each count could have been, such as the packets that arrived.

    Returns:
        The pooled share and its 95 % limits, from 0 to 1.

    Example:
        mean, low, high = share_interval(metrics.urllc_lost, metrics.urllc_arrived)
    """
    return Interval(*share_limits(np.ravel(events), np.ravel(trials)).tolist())


def share_limits(events: ArrayLike, trials: ArrayLike) -> np.ndarray:
    """[3, ...] `share_interval` over the last axis.

    This is Gaffke's bound for a ratio. One sample is added, in which every trial is an event for
    the upper limit and none is for the lower. The limit is a quantile of the share when each sample
    gets a random exponential weight. Samples of one trial give about Clopper and Pearson's limits.
    """
    events, trials = np.asarray(events, np.float64), np.asarray(trials, np.float64)
    total, samples = trials.sum(axis=-1), np.count_nonzero(trials, axis=-1)
    scale = np.where(total > 0, total, 1)[..., None]
    share, events, trials = events.sum(axis=-1) / scale[..., 0], events / scale, trials / scale
    added = np.where(total > 0, np.sum(trials**2, axis=-1), 1)  # a typical sample's size
    # From here on, a leading axis of two has the lower limit and then the upper one.
    excess, added_excess = events - share[..., None] * trials, added * np.array([-share, 1 - share])
    chance = np.stack([np.full(share.shape, 1 - _TAIL), np.where(share > 0, _TAIL, 2 * _TAIL)])

    def term(power: int, degree: int) -> np.ndarray:
        """Of sum((events - limit * trials) ** power), as a polynomial in share - limit."""
        own = np.sum(excess ** (power - degree) * trials**degree, axis=-1)
        return math.comb(power, degree) * (own + added_excess ** (power - degree) * added**degree)

    terms = np.zeros((4, 3, *chance.shape))
    for power in (1, 2, 3):
        terms[: power + 1, power - 1] = [term(power, degree) for degree in range(power + 1)]
    log_odds = np.zeros(chance.shape)
    for halving in range(1, _BISECTIONS + 1):
        sums = np.polynomial.polynomial.polyval(share - special.expit(log_odds), terms, False)
        rises = _chance_above_zero(*sums) > chance
        log_odds += np.where(rises, _LOG_ODDS_RANGE, -_LOG_ODDS_RANGE) / 2**halving
    low, high = special.expit(log_odds)
    low = np.where(share > 0, np.minimum(low, share), 0)
    high = np.where(total > 0, np.maximum(high, share), 1)
    return np.array([share, *np.where((samples == 1) & (share > 0), np.nan, [low, high])])


def _chance_above_zero(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """P(sum(a * E) > 0) for standard exponentials E, given the sums of a, a ** 2 and a ** 3.

    The sum is taken as a shifted gamma variable with the same first three moments.
    """
    deviation = np.sqrt(np.maximum(second, 1e-200))
    shape = 1 / np.clip((third / deviation**3) ** 2, 1e-8, 1)
    side = np.where(third < 0, -1, 1)
    above = special.gammaincc(shape, np.maximum(shape - side * first / deviation * shape**0.5, 0))
    return np.where(side > 0, above, 1 - above)


def share_difference_interval(differences: ArrayLike) -> Interval:
    """An interval for the mean of paired differences between shares, such as two losses by cell.

    It is Student's, widened by the share of samples that could differ wholly and go unseen.
    """
    mean, _, high = mean_interval(differences)
    half = math.hypot(high - mean, 1 - (2 * _TAIL) ** (1 / np.size(differences)))
    return Interval(mean, mean - half, mean + half)


def pooled_limits(means: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> np.ndarray:
    """[3, ...] the average over the last axis of independent estimates that have their own limits.

    The distances to the limits add in squares, as in Zou and Donner's method, so skew is kept.
    """
    means = np.asarray(means, np.float64)
    below, above = (np.linalg.norm(ends - means, axis=-1) for ends in (lows, highs))
    total = means.sum(axis=-1)
    return np.array([total, total - below, total + above]) / means.shape[-1]


def binomial_interval(flags: ArrayLike) -> Interval:
    """The share of independent samples whose flag is true, with its exact interval."""
    count, total = np.count_nonzero(flags), np.size(flags)
    return Interval(*binomial_limits(count, total).tolist())


def binomial_limits(count: ArrayLike, total: int) -> np.ndarray:
    """[3, ...] the share `count / total`, and Clopper and Pearson's limits for it."""
    count = np.asarray(count)
    low = np.where(count > 0, special.betaincinv(count, total - count + 1, _TAIL), 0)
    high = np.where(count < total, special.betaincinv(count + 1, total - count, 1 - _TAIL), 1)
    return np.array([count / total, low, high])


def rare_mean_interval(means: ArrayLike, one_event: float) -> Interval:
    """An interval for the mean of like runs, to whose own mean an event adds at most `one_event`.

    With few events it is Fay and Feuer's (1997) gamma interval, whose upper limit allows for one
    more run like the worst. With none, that is a Poisson count's limit of 3.7 events.
    """
    means = np.asarray(means, np.float64)
    events = means / one_event
    total, worst = events.sum(), max(events.max(), 1)
    if total >= _RARE_EVENTS_PER_RUN * means.size or means.max() >= 0.5:
        return mean_interval(means, lowest=0)
    variance = max(means.size * events.var(ddof=1), total)
    low, high = weighted_limits(total, variance, worst) * one_event / means.size
    return Interval(float(means.mean()), float(low), float(high))


def weighted_limits(
    total: ArrayLike, variance: ArrayLike, largest: ArrayLike, tails: ArrayLike = _TAIL
) -> np.ndarray:
    """[2, ...] Fay and Feuer's gamma limits for a sum of weighted events, given its variance.

    The upper one allows for one more event of the `largest` weight, so few events widen it.
    `tails` is the chance left on each side, or those below and above.
    """
    total, variance, largest = (np.asarray(x, np.float64) for x in (total, variance, largest))
    below, above = np.broadcast_to(tails, 2)
    low = _gamma_quantile(total, variance, below)
    high = _gamma_quantile(total + largest, variance + largest**2, 1 - above)
    return np.array([np.minimum(low, total), np.maximum(high, total)])


def _gamma_quantile(mean: ArrayLike, variance: ArrayLike, level: float) -> np.ndarray:
    squared = np.square(mean) + 1e-280
    shape = squared / np.clip(variance, 1e-12 * squared, 1e3 * squared)
    return special.gammaincinv(shape, level) / shape * mean
