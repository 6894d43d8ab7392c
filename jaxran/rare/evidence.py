"""From independent runs, episodes or families of them to a loss and its limits, on the host.

A loss is settled when no few samples carry it: their effective number, the square of their sum over
the sum of their squares, is `SETTLED_AT` or more. The limits come from the variance across samples.
The upper one allows for one more event, as large as any that was seen or that may have gone unseen.

An estimate's limits leave 1.25 % on a side, because climbs stop on what they see.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxran.rare.counting import PARTS
from jaxran.rare.sums import Sums
from jaxran.run.intervals import weighted_limits

SETTLED_AT = 10
TAILS = (
    0.0125,
    0.0125,
)  # of an estimate: half the usual, since it stops when it likes what it sees


class Estimates(NamedTuple):
    """Losses with their 95 % limits. The fields have one shape.

    Attributes:
        mean: The share of packets lost.
        low: Its lower limit.
        high: Its upper limit.
        settled: False where `mean` rests on a few samples, or on none.
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    settled: np.ndarray

    def at(self, index: Any) -> "Estimates":
        """Some of them."""
        return Estimates(*(field[index] for field in self))

    def within(self, share: float) -> np.ndarray:
        """Whether each is settled, with both limits within that share of it."""
        width = np.maximum(self.high - self.mean, self.mean - self.low)
        return self.settled & (width <= share * self.mean)

    def where(self, condition: Any, other: "Estimates") -> "Estimates":
        """These where the condition holds, and the others elsewhere."""
        return Estimates(*(np.where(condition, *both) for both in zip(self, other, strict=True)))


NOTHING = Estimates(0.0, 0.0, 0.0, True)  # type: ignore[arg-type]


class Evidence(NamedTuple):
    """Independent sums of weighted packets. The fields have one shape."""

    lost: np.ndarray
    packets: np.ndarray
    lost_squared: np.ndarray
    lost_variance: np.ndarray
    covariance: np.ndarray
    packets_variance: np.ndarray
    hits: np.ndarray
    largest: np.ndarray  # that one sample added to `lost`
    unseen: np.ndarray  # that an event which no sample met could add

    @classmethod
    def of(cls, sums: Sums, samples: Any, unseen: Any = 0.0, scale: Any = 1.0) -> "Evidence":
        """That of some `samples`, each counted `scale` times."""
        count = np.maximum(samples, 1)
        spare = np.maximum(count - 1, 1)
        student = (special.stdtrit(spare, 0.975) / special.ndtri(0.975)) ** 2  # for few samples

        def centred(product: Any, first: Any, second: Any) -> np.ndarray:
            return scale**2 * (product - first * second / count) * count / spare * student

        squares = np.maximum(sums.lost_squared, np.square(sums.largest))  # float32 may lose them
        return cls(
            lost=scale * sums.lost,
            packets=scale * sums.packets,
            lost_squared=scale**2 * squares,
            lost_variance=centred(squares, sums.lost, sums.lost),
            covariance=centred(sums.product, sums.lost, sums.packets),
            packets_variance=centred(sums.packets_squared, sums.packets, sums.packets),
            hits=np.asarray(sums.hits),
            largest=scale * sums.largest,
            unseen=scale * np.broadcast_to(unseen, np.shape(sums.lost)),
        )

    @classmethod
    def of_families(cls, sums: np.ndarray, packets: Any, unseen: Any) -> "Evidence":
        """From [3, ...] the families' losses: their sum, that of their squares and the largest."""
        lost, squares, largest = sums
        none = np.zeros(np.shape(lost))
        return cls(lost, none + packets, squares, squares, none, none, none, largest, none + unseen)

    def pooled(self) -> "Evidence":
        """All that the leading axis holds, together."""
        summed = Evidence(*(np.sum(field, axis=0) for field in self))
        return summed._replace(largest=self.largest.max(axis=0), unseen=self.unseen.max(axis=0))

    def estimates(self, undrawn: Any = 0.0, tails: Any = (0.025, 0.025)) -> Estimates:
        """The share of packets lost, with limits that leave those chances below and above.

        `undrawn` is the share of the others that the link is known to lose. It has no variance, and
        as part of the sums it would narrow the upper limit's room for an unseen event.
        """
        packets = np.where(self.packets > 0, self.packets, np.inf)
        mean = np.minimum(self.lost / packets, 1)
        variance = self.lost_variance - 2 * mean * self.covariance + mean**2 * self.packets_variance
        variance, event = np.maximum(variance, 0), np.maximum(self.largest, self.unseen)
        low, high = weighted_limits(self.lost, variance, event, tails) / packets
        settled = (self.lost**2 >= SETTLED_AT * self.lost_squared) & (self.lost_squared > 0)

        # Near a loss of 1, it is the packets delivered that may go unseen.
        delivered = np.maximum(self.packets - self.lost, 0)
        least, most = weighted_limits(delivered, variance, event, tails[::-1]) / packets
        low, high = np.where(mean > 0.5, 1 - most, low), np.where(mean > 0.5, 1 - least, high)
        low, high = np.maximum(low, 0), np.where(self.packets > 0, np.minimum(high, 1), 1)
        mean, low, high = (loss + undrawn * (1 - loss) for loss in (mean, low, high))
        return Estimates(mean, low, high, settled)


class Findings(NamedTuple):
    """What one method, counting or estimating, has found in some drops."""

    users: Estimates  # [drops, cells, users]
    late: Estimates  # [deadlines] over all packets; the last is the mean loss
    user_parts: np.ndarray  # [drops, cells, users, parts] of each user's loss
    parts: np.ndarray  # [parts] of the mean


def nothing_found(users: tuple[int, ...], deadlines_ms: np.ndarray) -> Findings:
    """Findings whose limits are 0 and 1."""

    def unknown(*shape: int) -> Estimates:
        return Estimates(np.zeros(shape), np.zeros(shape), np.ones(shape), np.zeros(shape, bool))

    parts = np.zeros((*users, len(PARTS))), np.zeros(len(PARTS))
    return Findings(unknown(*users), unknown(len(deadlines_ms)), *parts)


def by_part(lost: Any, packets: Any, loss: Any) -> np.ndarray:
    """[..., parts] of a loss. What the packets lost leave of it is the undrawn error."""
    parts = lost / np.where(packets > 0, packets, np.inf)[..., None]
    rest = loss - parts[..., :-1].sum(axis=-1)
    parts[..., PARTS.index("decoding")] += np.where(rest > 1e-5 * loss, rest, 0)
    return parts
