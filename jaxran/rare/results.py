"""What a study of rare losses found, and the verdict on each user."""

from typing import Any, NamedTuple

import numpy as np

from jaxran.rare.evidence import SMALLEST_LOSS, Estimates
from jaxran.run.intervals import Interval, share_interval

PRECISION = 0.25  # to which the mean loss counts as known
_Z = 1.96
_PACKETS_TO_SHOW = 3  # times one over a target: if none is lost, the loss is below it


class Losses(NamedTuple):
    """Each URLLC user's loss in some drops. Intervals are those of these drops, at 95 %."""

    target: float
    users: Estimates  # [cells, users]
    meets: np.ndarray  # [cells, users] shown to lose at most `target`
    misses: np.ndarray  # [cells, users] shown to lose more. A user may be neither.
    mean: Estimates  # [] over all packets
    by_cause: np.ndarray  # [causes] parts of the mean: prbs, power, decoding, timing
    user_causes: np.ndarray  # [cells, users, causes] parts of each user's loss
    by_deadline: Estimates  # [ages] the share not delivered within each of `deadlines_ms`
    deadlines_ms: np.ndarray  # [ages]
    loads_per_ms: np.ndarray  # [cells, users]
    episodes: np.ndarray  # [cells] that the estimates rest on
    episode_slots: np.ndarray  # [cells] the length of each
    too_short: np.ndarray  # [cells] a queue was still filling when episodes could not grow
    network_cells: int  # cells that make one drop
    untilted: tuple[str, ...]  # the models that were sampled plainly
    slots_run: int  # over all cells, the pilot's included

    @property
    def undecided(self) -> np.ndarray:
        """[cells, users] neither shown to meet the target nor to miss it."""
        return ~self.meets & ~self.misses

    def users_meeting_target(self) -> Interval:
        """The share of users shown to meet the target, with an interval across drops.

        The undecided count as missing it in the lower limit, and as meeting it in the upper.
        """
        mean, low, _ = user_share(self.meets, self.network_cells)
        return Interval(mean, low, user_share(~self.misses, self.network_cells).high)

    def mean_is_known(self, precision: float = PRECISION) -> bool:
        """Whether the mean is known to that share of itself, or is too small to pursue."""
        is_tiny = self.mean.mean <= SMALLEST_LOSS and self.mean.high <= 1e3 * SMALLEST_LOSS
        return bool(self.mean.within(precision) or is_tiny)

    def worst(self, most: int = 5) -> list[tuple[int, int]]:
        """The cells and numbers of the users with the largest losses."""
        order = np.lexsort((-self.users.high.ravel(), -self.users.mean.ravel()))[:most]
        return [divmod(int(index), self.meets.shape[1]) for index in order]

    def slots_by_counting(self) -> float:
        """The cell-slots that plain counting would need to show as much, at the least.

        Each cell runs until its users who meet the target have sent 3 / target packets, and all
        run until Poisson's error on the packets lost is that of the mean here, up to `PRECISION`.
        """
        sending = self.meets & (self.loads_per_ms > 0)
        slots = _PACKETS_TO_SHOW / self.target / np.where(sending, self.loads_per_ms, np.inf)
        by_drop = slots.reshape(len(slots) // self.network_cells, -1).max(axis=1, initial=0)
        to_decide, load = by_drop.sum() * self.network_cells, self.loads_per_ms.sum(axis=1).mean()
        mean, low, high, settled = self.mean
        if not (settled and mean > 0 and load > 0):
            return float(to_decide)
        error = max((high - low) / 2 / mean, PRECISION)
        return float(max(to_decide, (_Z / error) ** 2 / (mean * load)))


def user_share(flags: Any, network_cells: int) -> Interval:
    """The share of [cells, users] flags that are true, with an interval across drops."""
    if not np.size(flags):
        return Interval(1.0, 1.0, 1.0)
    by_drop = np.reshape(flags, (len(flags) // network_cells, -1))
    if len(by_drop) == 1:
        return Interval(float(by_drop.mean()), 0.0, 1.0)
    return share_interval(by_drop.sum(axis=1), np.full(len(by_drop), by_drop.shape[1]))
