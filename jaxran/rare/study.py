"""`estimate_losses`: a pilot, then rounds of fresh episodes until the question is answered.

After each round the tilts are tuned again, the next episodes go to the drops that need them, and
episodes grow longer where a queue takes long to fill.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.rare import mixture
from jaxran.rare.episode import shortest
from jaxran.rare.evidence import FEWEST_HITS, SMALLEST_LOSS, THOROUGH
from jaxran.rare.ledger import Ledger
from jaxran.rare.results import Losses
from jaxran.rare.runner import Runner
from jaxran.rare.sampling import MAX_EPISODE_SLOTS, Tally
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.slices import SliceConfig

TARGET, LOWEST_TARGET = 1e-5, 10 * SMALLEST_LOSS
BUDGET, MAX_BUDGET = 20_000_000, 2_000_000_000
USERS, MAX_USERS = 512, 50_000
LEFT_UNDECIDED = 0.02  # the share of users that a study may end on
FEWEST_EPISODES = 16  # that a budget must give each drop

_PILOT_CELL_EPISODES = 4096
_GROWTH = 0.5  # a round's episodes, over those so far
_LONGEST = 32  # times the shortest episode
# Shares of a drop's overflows, or of all drops', that took most of an episode to build up
_TOO_MANY_LONG, _TOO_MANY_LONG_IN_ALL = 0.3, 0.1
_TOO_MANY_CLIMBING = 0.02  # of the episodes


def estimate_losses(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    cells: int | None = None,
    target: float = TARGET,
    budget: float = BUDGET,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    episode_slots: int | None = None,
    progress: Progress = no_progress,
) -> Losses:
    """Estimate each URLLC user's loss, however rare, and judge it. Call this from the host.

    It runs until 98 % of the users are decided and the mean is known to 25 %, or the budget ends.

    Args:
        key: The cells have the users of `simulate_cells` with this key.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        cells: How many. By default enough for 512 users. Coupled ones round up to whole networks.
        target: The share of its packets that a user may lose.
        budget: The most slots to run, over all cells.
        embb: The eMBB scheduler.
        urllc: The URLLC scheduler.
        episode_slots: The length that episodes start with, for a model with a long memory.
        progress: Told the cell-slots done.

    Example:
        losses = estimate_losses(jax.random.key(0), Scenario(radius_m=100), SliceConfig(), cells=8)
        print(losses.mean, losses.users_meeting_target())
    """
    keys = batch.cell_keys(key, 0, drops_for(cells, scenario))
    runner = Runner(keys, scenario, config, embb, urllc, progress=progress)
    return Study(runner, target, budget, episode_slots).run()


def drops_for(cells: int | None, scenario: Scenario) -> int:
    """The drops that hold `cells` cells, or by default `USERS` users."""
    users = max(scenario.urllc_users, 1)
    cells = -(-USERS // users) if cells is None else cells
    checks.size("cells", cells, 1, MAX_USERS // users)
    return batch.samples_for(cells, scenario)


def answered(losses: Losses) -> bool:
    """Whether nearly every user is decided or too close to the target to call."""
    return bool(losses.pursued().sum() <= LEFT_UNDECIDED * losses.sends.sum())


def check_budget(
    budget: float, drops: int, scenario: Scenario, *schedulers: Any, slots: int | None = None
) -> None:
    """Refuse a budget that leaves the drops too few episodes of `slots`, or of the shortest."""
    checks.in_range("budget", budget, 1, MAX_BUDGET)
    cells = drops * batch.cells_a_sample(scenario)
    needed = FEWEST_EPISODES * cells * (slots or shortest(scenario, *schedulers))
    checks.require(
        budget >= needed,
        f"a budget of {budget:,.0f} slots is too small for {cells:,} cells, which need {needed:,} "
        "at the least",
    )


class Study:
    """The rounds of one estimate. The arguments are checked here, and `run` does the work."""

    def __init__(
        self, runner: Runner, target: float, budget: float, episode_slots: int | None = None
    ) -> None:
        checks.in_range("target", target, LOWEST_TARGET, 1)
        least = shortest(runner.scenario, runner.embb, runner.urllc)
        if episode_slots is not None:
            least = checks.size(
                "episode_slots", episode_slots, least, MAX_EPISODE_SLOTS // _LONGEST
            )
        self.runner, self.budget, self.longest = runner, budget, _LONGEST * least
        self.slots, self.too_short = np.full(runner.drops, least), np.zeros(runner.drops, bool)
        check_budget(budget, runner.drops, runner.scenario, slots=least)
        self.ledger, self.drawn = Ledger(runner, float(target)), np.zeros(runner.drops, int)

    def run(self, wants_mean: bool = True, done: Callable[[Losses], bool] = answered) -> Losses:
        """Run until `done` and, if it is wanted, the mean is known."""
        ledger, drops = self.ledger, self.runner.drops
        if not self.runner.scenario.urllc_users:
            return self._losses()
        self._start = mixture.untuned(self.runner.scenario)
        self.mixture = jax.tree.map(lambda x: np.broadcast_to(x, (drops, *x.shape)), self._start)
        self.credit = jax.tree.map(np.zeros_like, self.mixture)
        pilot = max(ledger.enough // 8, _PILOT_CELL_EPISODES // (drops * self.runner.cells))
        pilot = min(pilot, int(self.budget / 8 / self._cost(1)))
        self._round(np.full(drops, pilot), np.ones(ledger.shape), 0)
        self._lengthen()
        losses, shares = self._losses(), self._shares()
        importance = self._importance(losses, wants_mean)
        ledger.forget(np.ones(drops, bool))
        while True:
            losses = self._losses()
            # One cause can settle the mean before a second, which needs two tilts at once, shows.
            is_early = losses.mean.settled and ledger.episodes.min() < THOROUGH * ledger.enough
            for_mean = wants_mean and bool(is_early or not losses.mean_is_known())
            episodes, weight = self._next(losses, not done(losses), for_mean, shares, pilot)
            if not episodes.any():
                return losses
            self._round(episodes, importance, weight)
            importance, shares = self._importance(self._losses(), for_mean), self._shares()
            self._lengthen()

    def _next(
        self, losses: Losses, for_users: bool, for_mean: bool, shares: np.ndarray, fewest: int
    ) -> tuple[np.ndarray, float]:
        """[drops] the next round's episodes within the budget, and its weight in the mean."""
        ledger = self.ledger
        is_open = for_users & losses.pursued().reshape(len(shares), -1).any(axis=1)
        for_mean &= not self.too_short.any()
        is_open |= for_mean & (ledger.episodes < ledger.enough)
        first = max(ledger.enough / 2, fewest)
        episodes = is_open * np.maximum(_GROWTH * ledger.episodes, first)
        if for_mean:
            episodes = np.maximum(episodes, (shares * _GROWTH * ledger.weight).clip(min=8))
        left = self.budget - self.runner.slots_run
        episodes = np.floor(
            np.ceil(episodes) * min(left / max(self._cost(np.ceil(episodes)), 1), 1)
        )
        if self._cost(episodes) < self.runner.slots_run / 100:
            episodes *= left > self.budget / 100  # what is left would change nothing
        return episodes.astype(int), float(np.min(episodes / shares) * (episodes.min() > 1))

    def _round(self, episodes: np.ndarray, importance: np.ndarray, weight: float) -> None:
        """Play the episodes, enter them, and tune on them."""
        importance = importance.reshape(self.mixture.aims.shape[:-1])
        tally = self.runner.run(self.mixture, importance, self.drawn, episodes, self.slots)
        plain_share = self.mixture.aims[..., 0].reshape(len(episodes), -1).sum(axis=1)
        self.ledger.add(tally, episodes, 1 / plain_share, weight)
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
        unseen = (self.ledger.tally.users.hits < FEWEST_HITS) & (self.ledger.loads > 0)
        aims = self._start.aims * unseen.reshape(*self.credit.aims.shape[:-1], 1)
        self.mixture = mixture.tuned(
            self._start, self.credit._replace(aims=self.credit.aims + aims)
        )

    def _importance(self, losses: Losses, for_mean: bool) -> np.ndarray:
        """[drops, cells, users] weights under which each open question adds about 1 an episode."""
        ledger = self.ledger
        sums, episodes = ledger.tally.users, np.maximum(ledger.episodes, 1)[:, None, None]
        lost = sums.lost / episodes
        least = np.maximum(ledger.target / 1e4 * sums.packets / episodes, SMALLEST_LOSS / 1e3)
        importance = losses.undecided.reshape(ledger.shape) / np.maximum(lost, least)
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
        left = self.budget - self.runner.slots_run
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

    def _losses(self) -> Losses:
        return self.ledger.losses(self.slots, self.too_short)
