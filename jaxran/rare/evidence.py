"""From weighted episodes to a loss and its limits, on the host.

An estimate is settled when no few weights carry it: its effective number of episodes, the square of
their sum over the sum of their squares, is `SETTLED_AT` or more. Its limits then come from its
variance. Otherwise the variance is not to be trusted either. The lower limit is 0, and the upper
one is what the loss would be if every episode had weighed as much as the heaviest. Where even the
strongest tilts lose no packet, it is at least `UNSEEN_LOSS`.

Both need tilts that reach every cause. Where they may not, the upper limit is that of counting: it
allows for an unseen loss at the largest weight that the mixture can give.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxran.rare.sampling import Sums
from jaxran.run.intervals import weighted_limits

SETTLED_AT = 10
SMALLEST_LOSS = 1e-13  # no upper limit is lower, since the ladders of tilts end about here
UNSEEN_LOSS = 1e-9  # the limit of a user that no tilt has harmed, when they are first relied on
FEWEST_HITS = 3  # episodes in which the tilts made a user lose a packet, for a bound
THOROUGH = 4  # times the episodes, after which that limit falls to the smallest
_TAIL = 0.0125  # half of a 95 % interval's, since a study stops when it likes what it sees


class Estimates(NamedTuple):
    """Losses with their 95 % limits. The fields have one shape."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    settled: np.ndarray  # false where `mean` rests on a few large weights, or on none

    def at(self, index: Any) -> "Estimates":
        """Some of them."""
        return Estimates(*(field[index] for field in self))

    def within(self, share: float) -> np.ndarray:
        """Whether each is settled, with both limits within that share of it."""
        width = np.maximum(self.high - self.mean, self.mean - self.low)
        return self.settled & (width <= share * self.mean)


class Evidence(NamedTuple):
    """Independent sums of weighted packets. The fields have one shape."""

    lost: np.ndarray
    packets: np.ndarray
    lost_squared: np.ndarray
    lost_variance: np.ndarray
    covariance: np.ndarray
    packets_variance: np.ndarray
    hits: np.ndarray
    ceiling: np.ndarray  # `lost`, if each episode had lost as much as the largest
    largest: np.ndarray  # that one episode added to `lost`
    unseen: np.ndarray  # that one episode could add

    @classmethod
    def of(cls, sums: Sums, episodes: Any, heaviest: Any, scale: Any = 1.0) -> "Evidence":
        """That of some `episodes` with weights up to `heaviest`, each counted `scale` times."""
        count = np.maximum(episodes, 1)

        def centred(product: Any, first: Any, second: Any) -> np.ndarray:
            return scale**2 * (product - first * second / count) * count / np.maximum(count - 1, 1)

        squares = np.maximum(sums.lost_squared, np.square(sums.largest))  # float32 may lose them
        return cls(
            lost=scale * sums.lost,
            packets=scale * sums.packets,
            lost_squared=scale**2 * squares,
            lost_variance=centred(squares, sums.lost, sums.lost),
            covariance=centred(sums.product, sums.lost, sums.packets),
            packets_variance=centred(sums.packets_squared, sums.packets, sums.packets),
            hits=np.asarray(sums.hits),
            ceiling=scale * episodes * sums.largest,
            largest=scale * sums.largest,
            unseen=scale * heaviest * np.maximum(sums.packets / count, 1),
        )

    def pooled(self) -> "Evidence":
        """All that the leading axis holds, together."""
        summed = Evidence(*(np.sum(field, axis=0) for field in self))
        return summed._replace(largest=self.largest.max(axis=0), unseen=self.unseen.max(axis=0))

    def plus(self, other: "Evidence") -> "Evidence":
        """Both together."""
        return Evidence(*map(np.stack, zip(self, other, strict=True))).pooled()

    def estimates(self, reach: Any, undrawn_error: Any = 0.0) -> Estimates:
        """The share of packets lost. From a `reach` of 1 on, the tilts are relied on."""
        packets = np.where(self.packets > 0, self.packets, np.inf)
        mean = np.minimum(self.lost / packets, 1)
        variance = self.lost_variance - 2 * mean * self.covariance + mean**2 * self.packets_variance
        variance, unseen = np.maximum(variance, 0), np.maximum(self.largest, self.unseen)
        low, high = weighted_limits(self.lost, variance, self.largest, _TAIL) / packets
        counted = weighted_limits(self.lost, variance, unseen, _TAIL)[1] / packets
        settled = (self.lost**2 >= SETTLED_AT * self.lost_squared) & (mean > SMALLEST_LOSS)
        unharmed = np.where(reach < THOROUGH, UNSEEN_LOSS, 0)
        least = np.select([self.hits >= FEWEST_HITS, self.hits == 0], [0, unharmed], 1)
        bounded = np.maximum(np.maximum(self.ceiling / packets, high), least)
        high = np.where(reach >= 1, np.minimum(np.where(settled, high, bounded), counted), counted)

        # Near a loss of 1, it is the packets delivered that may go unseen.
        delivered = np.maximum(self.packets - self.lost, 0)
        least, most = weighted_limits(delivered, variance, unseen, _TAIL) / packets
        is_most = settled & (mean > 0.5)
        low, high = np.where(is_most, 1 - most, low), np.where(is_most, 1 - least, high)
        low = np.where(settled, np.maximum(low, 0), 0)
        high = np.where(self.packets > 0, np.clip(high, SMALLEST_LOSS, 1), 1)
        mean, low, high = (loss + undrawn_error * (1 - loss) for loss in (mean, low, high))
        return Estimates(mean, low, high, settled | (high <= 1.01 * undrawn_error))
