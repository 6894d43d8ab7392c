"""`estimate_losses`: count first, then estimate what lies below the count, and judge each user."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.rare import counter
from jaxran.rare.counter import Counter
from jaxran.rare.episode import shortest
from jaxran.rare.estimator import LONGEST, Estimator
from jaxran.rare.evidence import Findings
from jaxran.rare.ledger import SMALLEST_LOSS
from jaxran.rare.memory import Memory
from jaxran.rare.results import Losses
from jaxran.rare.runner import Runner
from jaxran.rare.sampling import MAX_EPISODE_SLOTS
from jaxran.rare.verdicts import is_resolved, judge
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.slices import SliceConfig

TARGET, LOWEST_TARGET = 1e-5, 10 * SMALLEST_LOSS
BUDGET, MAX_BUDGET = 20_000_000, 2_000_000_000
USERS, MAX_USERS = 512, 50_000
LEFT_UNDECIDED = 0.02  # the share of users that a study may end on

_ROOM = 1.5  # the default cells leave this many times the budget that users with no loss need
# An estimate that can change no verdict gets this share of the budget, or these slots if more.
_SHARE_FOR_THE_MEAN, _SLOTS_FOR_THE_MEAN = 0.025, 500_000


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
    """Count each URLLC user's loss and judge it, and estimate what is rarer. Call it from the host.

    It runs until 98 % of the users are decided and the mean is known to 25 %, or the budget ends.
    Only the count can show that a user meets the target.

    Args:
        key: The cells have the users of `simulate_cells` with this key.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        cells: How many. By default enough for 512 users, or fewer if the budget can then decide
            them. Coupled ones round up to whole networks.
        target: The share of its packets that a user may lose.
        budget: The most slots to run, over all cells.
        embb: The eMBB scheduler.
        urllc: The URLLC scheduler.
        episode_slots: The length that episodes start with. Plain runs warm up for twice as long.
        progress: Told the cell-slots done.

    Example:
        losses = estimate_losses(jax.random.key(0), Scenario(radius_m=100), SliceConfig(), cells=8)
        print(losses.mean, losses.users_meeting_target())
    """
    drops = drops_for(cells, scenario, config, target, budget, embb, urllc, slots=episode_slots)
    keys = batch.cell_keys(key, 0, drops)
    runner = Runner(keys, scenario, config, embb, urllc, progress=progress)
    return Study(runner, target, budget, episode_slots).run()


def most_drops(cells: int | None, scenario: Scenario) -> int:
    """The drops that hold `cells` cells, or by default `USERS` users."""
    users = max(scenario.urllc_users, 1)
    cells = -(-USERS // users) if cells is None else cells
    checks.size("cells", cells, 1, MAX_USERS // users)
    return batch.samples_for(cells, scenario)


def drops_for(
    cells: int | None,
    scenario: Scenario,
    config: SliceConfig,
    target: float,
    budget: float,
    *schedulers: Any,
    slots: int | None = None,
) -> int:
    """`most_drops`, but by default no more than the budget can decide, if it can decide one."""
    drops = most_drops(cells, scenario)
    if cells is not None or not scenario.urllc_users:
        return drops
    checks.in_range("target", target, LOWEST_TARGET, 1)
    checks.in_range("budget", budget, 1, MAX_BUDGET)
    length = counter.run_slots(scenario, _episode_slots(scenario, schedulers, slots))
    room, memory = target - scenario.undrawn_error(), Memory.of(scenario, config)
    runs = counter.runs_to_pass(memory, np.asarray(scenario.loads_per_ms()), length, room).max()
    affordable = budget / (
        max(runs, counter.FEWEST_RUNS) * length * batch.cells_per_sample(scenario)
    )
    return drops if affordable < 1 else int(np.clip(affordable / _ROOM, 1, drops))


def answered(losses: Losses) -> bool:
    """Whether nearly every user is decided or too close to the target to call."""
    return bool(losses.pursued().sum() <= LEFT_UNDECIDED * losses.sends.sum())


def check_budget(
    budget: float, drops: int, scenario: Scenario, *schedulers: Any, slots: int | None = None
) -> None:
    """Refuse a budget that leaves the drops too few runs, given the episodes' `slots`."""
    checks.in_range("budget", budget, 1, MAX_BUDGET)
    cells = drops * batch.cells_per_sample(scenario)
    length = counter.run_slots(scenario, _episode_slots(scenario, schedulers, slots))
    needed = 2 * counter.FEWEST_RUNS * cells * length
    checks.require(
        budget >= needed,
        f"a budget of {budget:,.0f} slots is too small for {cells:,} cells, which need {needed:,} "
        "at the least",
    )


class Study:
    """One count, and any estimate after it. The arguments are checked here, and `run` works."""

    def __init__(
        self, runner: Runner, target: float, budget: float, episode_slots: int | None = None
    ) -> None:
        checks.in_range("target", target, LOWEST_TARGET, 1)
        least = _episode_slots(runner.scenario, (runner.embb, runner.urllc), episode_slots)
        check_budget(budget, runner.drops, runner.scenario, slots=least)
        self.runner, self.budget = runner, budget
        self.counter = Counter(runner, float(target), budget, least)
        self.estimator = Estimator(runner, float(target), least)

    def run(self, wants_mean: bool = True, done: Callable[[Losses], bool] = answered) -> Losses:
        """Run until `done` and, if it is wanted, the mean is known."""
        counter, estimator = self.counter, self.estimator
        losses = judge(counter, estimator)
        if not self.runner.scenario.urllc_users:
            return losses
        pursued = np.ones(counter.loads.shape, bool)
        while counter.play(pursued, wants_mean):
            losses = judge(counter, estimator)
            pursued = losses.pursued().reshape(pursued.shape) & (not done(losses))

        is_below = ~is_resolved(counter.findings.users)

        def open_users(found: Findings) -> np.ndarray:
            losses = judge(counter, estimator, found)
            return losses.pursued().reshape(is_below.shape) & is_below & (not done(losses))

        wants_mean &= not is_resolved(losses.mean)
        for_mean = wants_mean * max(_SHARE_FOR_THE_MEAN * self.budget, _SLOTS_FOR_THE_MEAN)
        estimator.run(self.budget - self.runner.slots_run, for_mean, open_users)
        return judge(counter, estimator)


def _episode_slots(scenario: Scenario, schedulers: tuple[Any, ...], asked: int | None) -> int:
    least = shortest(scenario, *schedulers)
    if asked is None:
        return least
    return checks.size("episode_slots", asked, least, max(MAX_EPISODE_SLOTS // LONGEST, least))
