"""What a study of rare losses found, and the verdict on each user."""

from typing import Any, NamedTuple

import numpy as np

from jaxran.rare.evidence import SMALLEST_LOSS, UNSEEN_LOSS, Estimates
from jaxran.run.intervals import Interval, share_interval

PRECISION = 0.25  # to which the mean loss counts as known
_TOO_CLOSE = 0.1  # a user whose loss is known this well is not pursued to a verdict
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

    @property
    def sends(self) -> np.ndarray:
        """[cells, users] false for a user with no traffic, who is left out of every share."""
        return self.users.high > 0

    def pursued(self) -> np.ndarray:
        """[cells, users] undecided, and worth more episodes."""
        return self.undecided & ~self.users.within(_TOO_CLOSE) & ~self.too_short[:, None]

    def users_meeting_target(self) -> Interval:
        """The share of users shown to meet the target, with an interval across drops.

        The undecided count as missing it in the lower limit, and as meeting it in the upper.
        """
        mean, low, _ = user_share(self.meets, self.network_cells, self.sends)
        return Interval(mean, low, user_share(~self.misses, self.network_cells, self.sends).high)

    def mean_is_known(self) -> bool:
        """Whether the mean is known to `PRECISION`, or is too small to pursue."""
        is_tiny = self.mean.mean <= SMALLEST_LOSS and self.mean.high <= UNSEEN_LOSS
        return bool(self.mean.within(PRECISION) or is_tiny)

    def first_users(self, count: int) -> "Losses":
        """The results of each cell's first users, when the others send nothing."""
        by_user = ("meets", "misses", "user_causes", "loads_per_ms")
        kept = {name: getattr(self, name)[:, :count] for name in by_user}
        return self._replace(users=self.users.at(np.s_[:, :count]), **kept)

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


def user_share(flags: np.ndarray, network_cells: int, counted: Any = True) -> Interval:
    """The share of the `counted` [cells, users] flags that are true, with limits across drops."""
    counted = np.broadcast_to(counted, flags.shape)
    if not counted.any():
        return Interval(1.0, 1.0, 1.0)
    true, users = (
        x.reshape(len(x) // network_cells, -1).sum(axis=1) for x in (flags & counted, counted)
    )
    if len(users) == 1:
        return Interval(float(true[0] / users[0]), 0.0, 1.0)
    return share_interval(true, users)
