"""The estimator: a pilot, then rounds of fresh tilted episodes, for what a count left open.

After each round the tilts are tuned again, the next episodes go to the drops that need them, and
episodes grow longer where a queue takes long to fill.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxran.rare import mixture
from jaxran.rare.evidence import Findings
from jaxran.rare.ledger import SMALLEST_LOSS, Ledger
from jaxran.rare.results import PRECISION, TOO_CLOSE
from jaxran.rare.runner import Runner
from jaxran.rare.sampling import Tally

FEWEST_EPISODES = 16  # of each drop, for an estimate to be tried
LONGEST = 32  # times the shortest episode

_PILOT_CELL_EPISODES = 4096
_GROWTH = 0.5  # a round's episodes, over those so far
_FEWEST_HITS = 3  # episodes with a loss, below which a user is aimed at all the more
_THOROUGH = 4  # times the episodes that reach every user, before a settled mean is taken as known
# Shares of a drop's overflows, or of all drops', that took most of an episode to build up
_TOO_MANY_LONG, _TOO_MANY_LONG_IN_ALL = 0.3, 0.1
_TOO_MANY_CLIMBING = 0.02  # of the episodes


class Estimator:
    """Tilted episodes of the runner's drops, which start with a length of `slots`."""

    def __init__(self, runner: Runner, target: float, slots: int) -> None:
        self.runner, self.target, self.longest = runner, target, LONGEST * slots
        self.slots, self.too_short = np.full(runner.drops, slots), np.zeros(runner.drops, bool)
        self.ledger, self.drawn = Ledger(runner), np.zeros(runner.drops, int)

    def run(
        self, budget: float, mean_budget: float, open_users: Callable[[Findings], np.ndarray]
    ) -> None:
        """Play up to `budget` more slots, or `mean_budget` once only the mean is open.

        `open_users` gives the [drops, cells, users] who still want a verdict, given the findings.
        """
        ledger, drops, began = self.ledger, self.runner.drops, self.runner.slots_run
        is_open = open_users(self.findings())
        self._began, self.budget = began, budget if is_open.any() else min(budget, mean_budget)
        if self.budget < FEWEST_EPISODES * self._cost(1):
            return
        self._start = mixture.untuned(self.runner.scenario)
        self.mixture = jax.tree.map(lambda x: np.broadcast_to(x, (drops, *x.shape)), self._start)
        self.credit = jax.tree.map(np.zeros_like, self.mixture)
        pilot = max(ledger.enough // 8, _PILOT_CELL_EPISODES // (drops * self.runner.cells))
        pilot = min(pilot, int(self.budget / 8 / self._cost(1)))
        self._round(np.full(drops, pilot), np.ones(ledger.shape), 0)
        self._lengthen()
        importance, shares = self._importance(is_open, mean_budget > 0), self._shares()
        ledger.forget(np.ones(drops, bool))
        while True:
            found = self.findings()
            is_open = open_users(found) & self._may_miss(found)
            if not is_open.any():
                self.budget = min(budget, mean_budget)
            for_mean = mean_budget > 0 and not self._knows_mean(found)
            episodes, weight = self._next(is_open.any(axis=(1, 2)), for_mean, shares, pilot)
            if not episodes.any():
                return
            self._round(episodes, importance, weight)
            importance, shares = self._importance(is_open, for_mean), self._shares()
            self._lengthen()

    def findings(self) -> Findings:
        """The estimates so far."""
        return self.ledger.findings(self.too_short)

    def _may_miss(self, found: Findings) -> np.ndarray:
        """[drops, cells, users] whom more episodes might show to miss the target."""
        is_early = (self.ledger.episodes < self.ledger.enough)[:, None, None]
        is_near = (found.users.high > self.target) & ~found.users.within(TOO_CLOSE)
        return (is_early | is_near) & ~self.too_short[:, None, None]

    def _knows_mean(self, found: Findings) -> bool:
        """Whether the mean is known, or the tilts find no loss to pursue."""
        ledger, mean = self.ledger, found.late.at(-1)
        reach = ledger.episodes.min() / ledger.enough
        if ledger.mean.lost[-1] <= SMALLEST_LOSS * ledger.mean.packets[-1]:
            return bool(reach >= 1)
        # One cause can settle the mean before a second, which needs two tilts at once, shows.
        return bool(reach >= _THOROUGH and mean.within(PRECISION))

    def _next(
        self, is_open: np.ndarray, for_mean: bool, shares: np.ndarray, fewest: int
    ) -> tuple[np.ndarray, float]:
        """[drops] the next round's episodes within the budget, and its weight in the mean."""
        ledger = self.ledger
        for_mean &= not self.too_short.any()
        is_open = is_open | for_mean & (ledger.episodes < ledger.enough)
        first = max(ledger.enough / 2, fewest)
        episodes = is_open * np.maximum(_GROWTH * ledger.episodes, first)
        if for_mean:
            episodes = np.maximum(episodes, (shares * _GROWTH * ledger.weight).clip(min=8))
        left = self._left()
        episodes = np.floor(
            np.ceil(episodes) * min(left / max(self._cost(np.ceil(episodes)), 1), 1)
        )
        if self._cost(episodes) < (self.runner.slots_run - self._began) / 100:
            episodes *= left > self.budget / 100  # what is left would change nothing
        return episodes.astype(int), float(np.min(episodes / shares) * (episodes.min() > 1))

    def _round(self, episodes: np.ndarray, importance: np.ndarray, weight: float) -> None:
        """Play the episodes, enter them, and tune on them."""
        importance = importance.reshape(self.mixture.aims.shape[:-1])
        tally = self.runner.sample(self.mixture, importance, self.drawn, episodes, self.slots)
        self.ledger.add(tally, episodes, weight)
        self.drawn += episodes
        self._tune(tally, episodes)

    def _tune(self, tally: Tally, episodes: np.ndarray) -> None:
        """Add the round's credit, which counts for 1 at most in each drop, to half the old."""
        total = tally.credit.aims.reshape(len(episodes), -1).sum(axis=1)
        scale = 1 / np.maximum(np.maximum(total, episodes * min(total.sum(), 1) / 10), 1e-300)

        def updated(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            rows: Any = (slice(None), *(None,) * (old.ndim - 1))
            return np.where(episodes[rows] > 0, old / 2 + new * scale[rows], old).astype(old.dtype)

        self.credit = jax.tree.map(updated, self.credit, tally.credit)
        # A user that no tilt has made lose a packet has no credit, and is aimed at all the more.
        unseen = (self.ledger.tally.users.hits < _FEWEST_HITS) & (self.ledger.loads > 0)
        aims = self._start.aims * unseen.reshape(*self.credit.aims.shape[:-1], 1)
        self.mixture = mixture.tuned(
            self._start, self.credit._replace(aims=self.credit.aims + aims)
        )

    def _importance(self, is_open: np.ndarray, for_mean: bool) -> np.ndarray:
        """[drops, cells, users] weights under which each open question adds about 1 an episode."""
        ledger = self.ledger
        sums, episodes = ledger.tally.users, np.maximum(ledger.episodes, 1)[:, None, None]
        lost = sums.lost / episodes
        least = np.maximum(self.target / 1e4 * sums.packets / episodes, SMALLEST_LOSS / 1e3)
        importance = is_open / np.maximum(lost, least)
        return importance + for_mean / np.maximum(lost.sum(axis=(1, 2)).mean(), SMALLEST_LOSS / 1e3)

    def _shares(self) -> np.ndarray:
        """[drops] of the episodes for the mean: half alike, and half by each drop's spread."""
        spread = np.sqrt(self.ledger.tally.late.lost_squared[:, -1] / self.ledger.episodes.clip(1))
        even = np.full(len(spread), 1 / len(spread))
        return (even + spread / spread.sum()) / 2 if spread.any() else even

    def _lengthen(self) -> None:
        """Double the episodes of drops whose queues need most of one to fill, and start again."""
        tally, episodes = self.ledger.tally, self.ledger.episodes.clip(1)
        long, overflow = (x.sum(axis=1) / episodes for x in tally.long_climbs[:2])
        squares = tally.long_climbs.packets_squared.sum(axis=1) / episodes**2
        is_known = (overflow**2 >= 5 * squares) & (squares > 0)
        is_short = is_known & (long > _TOO_MANY_LONG * overflow)
        is_short |= tally.still_climbing.max(axis=1) > _TOO_MANY_CLIMBING * episodes + 3
        grows = is_short
        if not is_short.any() and overflow.sum() ** 2 >= 10 * squares.sum() > 0:
            doubted = ~is_known | (long > _TOO_MANY_LONG_IN_ALL * overflow)
            grows = doubted & (long.sum() > _TOO_MANY_LONG_IN_ALL * overflow.sum())
            is_short = doubted & (long.sum() > _TOO_MANY_LONG * overflow.sum())
        left = self._left()
        can_pay = left >= max(self.budget / 4, 2 * FEWEST_EPISODES * self._cost(1))
        grows = grows & (self.slots < self.longest) & can_pay
        self.too_short = is_short & ~grows
        if grows.any():
            self.slots = np.where(grows, 2 * self.slots, self.slots)
            self.ledger.forget(grows)
            for leaf in jax.tree.leaves(self.credit):
                leaf[grows] = 0

    def _cost(self, episodes: Any) -> int:
        """The cell-slots of that many episodes of each drop."""
        return int(np.sum(episodes * self.slots)) * self.runner.cells

    def _left(self) -> float:
        return max(self.budget - (self.runner.slots_run - self._began), 0)
