"""What a study of rare losses found, and the verdict on each user."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxran.rare.evidence import Estimates
from jaxran.run.intervals import Interval, share_interval

PRECISION = 0.25  # to which the mean loss counts as known
TOO_CLOSE = 0.1  # a user whose loss is known this well is not pursued to a verdict
COUNTED, ESTIMATED = "counted", "estimated"


class Counted(NamedTuple):
    """What the plain runs behind a study measured."""

    lost: np.ndarray  # [cells, users] packets, with each last attempt's chance of failing
    packets: np.ndarray  # [cells, users]
    runs: np.ndarray  # [cells]
    run_slots: np.ndarray  # [cells] the length of each, with its warm-up
    mean: Estimates  # [] the loss over all packets, by the count alone
    slots: int  # over all cells, with any runs that proved too short


class Losses(NamedTuple):
    """Each user's loss in one flow. Intervals are those of the drops that were run, at 95 %.

    A user of a flow with an `availability` meets the target only if it also has that.

    Attributes:
        target: The share of its packets that a user may lose.
        users: [cells, users] each one's loss.
        meets: [cells, users] shown to lose at most `target`.
        misses: [cells, users] shown to lose more. A user may be neither.
        mean: [] over all packets.
        by_cause: [causes] parts of the mean, in the order of `CAUSES`.
        extrapolated: The part of the mean that no measured error curve covers.
        user_causes: [cells, users, causes] parts of each user's loss.
        by_deadline: [deadlines] the share not delivered within each of `deadlines_ms`.
        deadlines_ms: [deadlines] up to the flow's own.
        loads_per_ms: [cells, users] mean packets.
        method: [cells, users] whether each loss is "counted" or "estimated".
        deadline_method: [deadlines] likewise.
        counted: What the plain runs counted.
        estimate: [] the mean with the estimator's own limits, if it is estimated.
        estimate_disagrees: The estimator's mean was set aside, since the count rules it out.
        budget_to_decide: [cells, users] for the undecided; inf if too close to call.
        most_missing: Of the undecided, by the upper limit of the sum of their losses.
        episodes: That the climbs played, over all drops.
        episode_slots: The length of the last.
        too_short: [cells] a queue was still filling when runs could not grow.
        network_cells: Cells that make one drop.
        slots_run: Over all cells, in runs and in episodes.
        flow: Its name.
        present: [cells, users] false for a row that holds no user.
        position_m: [cells, users, 2] NaN without a layout.
        undeclared: The models with no `memory_ms`, taken to last a whole run.
        starts_alike: The channel changes in time and has no `later`, so no user is judged.
        outages: The same results for unavailability, if the flow has a survival time.
        flows: Every flow's `Losses` by name, in what a study returns.
    """

    target: float
    users: Estimates
    meets: np.ndarray
    misses: np.ndarray
    mean: Estimates
    by_cause: np.ndarray
    extrapolated: float
    user_causes: np.ndarray
    by_deadline: Estimates
    deadlines_ms: np.ndarray
    loads_per_ms: np.ndarray
    method: np.ndarray
    deadline_method: np.ndarray
    counted: Counted
    estimate: Estimates | None
    estimate_disagrees: bool
    budget_to_decide: np.ndarray
    most_missing: int
    episodes: int
    episode_slots: int
    too_short: np.ndarray
    network_cells: int
    slots_run: int
    flow: str
    present: np.ndarray
    position_m: np.ndarray
    undeclared: tuple[str, ...]
    starts_alike: bool
    outages: Any = None
    flows: Any = None

    @property
    def mean_method(self) -> str:
        """Whether the mean is "counted" or "estimated"."""
        return str(self.deadline_method[-1])

    @property
    def unavailability(self) -> Estimates | None:
        """[] the mean of `outages`."""
        return None if self.outages is None else self.outages.mean

    @property
    def undecided(self) -> np.ndarray:
        """[cells, users] neither shown to meet the target nor to miss it."""
        return ~self.meets & ~self.misses

    @property
    def sends(self) -> np.ndarray:
        """[cells, users] false for a user with no traffic, who is left out of every share."""
        return self.users.high > 0

    def pursued(self) -> np.ndarray:
        """[cells, users] undecided, and worth more slots."""
        is_hopeless = self.too_short[:, None] | self.starts_alike
        return self.undecided & ~self.users.within(TOO_CLOSE) & ~is_hopeless

    def users_meeting_target(self) -> Interval:
        """`users_meeting_targets` for this flow alone."""
        return users_meeting_targets([self])

    def share_meeting(self) -> Interval:
        """`users_meeting_target`, where only `most_missing` of the undecided count as missing.

        They are taken to be in as few drops as can be, which gives the widest interval.
        """
        undecided = self.undecided & self.sends
        is_spared = np.cumsum(undecided).reshape(undecided.shape) > self.most_missing
        return users_meeting_targets([self._replace(meets=self.meets | undecided & is_spared)])

    def mean_is_known(self) -> bool:
        """Whether the mean is known to `PRECISION`, by the method that gave it."""
        return bool((self.estimate or self.mean).within(PRECISION))

    def budget_for(self, share: float) -> float | None:
        """The budget that would decide that share of the undecided who are not too close to call.

        It is rounded up to two digits. It is None if there is no such user.
        """
        budgets = self.budget_to_decide[np.isfinite(self.budget_to_decide)]
        if not budgets.size:
            return None
        budget = np.quantile(budgets, share, method="inverted_cdf")
        step = 10 ** (np.floor(np.log10(budget)) - 1)
        return float(np.ceil(budget / step) * step)

    def worst(self, most: int = 5) -> list[tuple[int, int]]:
        """The cells and numbers of the users with the largest losses."""
        order = np.lexsort((-self.users.high.ravel(), -self.users.mean.ravel()))[:most]
        return [divmod(int(i), self.meets.shape[1]) for i in order if self.present.flat[i]]


def users_meeting_targets(flows: Sequence[Losses]) -> Interval:
    """The share of some flows' users shown to meet their target, with an interval across drops.

    The undecided count as missing it in the lower limit, and as meeting it in the upper.
    """
    meets, misses, sends = map(
        np.hstack, zip(*((x.meets, x.misses, x.sends) for x in flows), strict=True)
    )
    mean, low, _ = user_share(meets, flows[0].network_cells, sends)
    return Interval(mean, low, user_share(~misses, flows[0].network_cells, sends).high)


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
