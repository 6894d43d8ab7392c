"""`estimate_losses`: count first, then estimate what lies below the count, and judge each user.

If the budget cannot pass every cell by counting, the count takes half of it at most, and the
estimator gets the rest. Estimates that can change no verdict share a fifth of the budget, or
500,000 slots if that is more.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import batch
from jaxran.rare import counter, flows
from jaxran.rare.counter import Counter
from jaxran.rare.episode import LONGEST, shortest
from jaxran.rare.estimator import Estimator
from jaxran.rare.flow_count import runs_to_pass
from jaxran.rare.flows import Question
from jaxran.rare.memory import Memory
from jaxran.rare.restarts import starts_alike
from jaxran.rare.results import Losses
from jaxran.rare.runner import Runner
from jaxran.rare.verdicts import is_resolved, judge, with_outages
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler
from jaxran.slices import SliceConfig

TARGET, LOWEST_TARGET = 1e-5, 1e-12
BUDGET, MAX_BUDGET = 20_000_000, 2_000_000_000
USERS, MAX_USERS = 512, 50_000
MAX_EPISODE_SLOTS = 100_000
LEFT_UNDECIDED = 0.02  # the share of users that a study may end on

_ROOM = 1.5  # the default cells leave this many times the budget that users with no loss need
# Estimates that can change no verdict get this share of the budget, or these slots if more.
_SHARE_FOR_THE_MEAN, _SLOTS_FOR_THE_MEAN = 0.2, 500_000


def estimate_losses(
    key: Array,
    scenario: Scenario,
    config: SliceConfig,
    cells: int | None = None,
    target: float | None = None,
    budget: float = BUDGET,
    *,
    embb: EmbbScheduler | None = None,
    urllc: UrllcScheduler | None = None,
    episode_slots: int | None = None,
    progress: Progress = no_progress,
) -> Losses:
    """Count each user's loss and judge it, and estimate what is rarer. Call it from the host.

    It runs until 98 % of the users are decided and the mean is known to 25 %, or the budget ends.

    Args:
        key: The cells have the users of `simulate_cells` with this key.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        cells: How many. By default enough for 512 users, or fewer if the budget can then decide
            them. Coupled ones round up to whole networks.
        target: The share of its packets that a user may lose. By default each flow's own target.
        budget: The most slots to run, over all cells.
        embb: The scheduler of the flows that go by slot, as for `simulate`.
        urllc: Likewise for mini-slots.
        episode_slots: The least warm-up of an episode. Plain runs warm up for twice as long.
        progress: Told the cell-slots done.

    Returns:
        The `Losses` of the flow named urllc, or else of the first that has packets. Its `flows`
        has those of every flow with packets, by name.

    Example:
        losses = estimate_losses(jax.random.key(0), Scenario(radius_m=100), SliceConfig(), cells=8)
        print(losses.mean, losses.users_meeting_target())
    """
    drops = drops_for(cells, scenario, target, budget, embb, urllc, slots=episode_slots)
    keys = batch.cell_keys(key, 0, drops)
    runner = Runner(batch.Batch(keys, scenario, config, embb, urllc), progress)
    return Study(runner, target, budget, episode_slots).run()


def most_drops(cells: int | None, scenario: Scenario) -> int:
    """The drops that hold `cells` cells, or by default `USERS` users."""
    users = max(sum(scenario.rows()[name] for name in flows.judged(scenario)), 1)
    cells = -(-USERS // users) if cells is None else cells
    checks.size("cells", cells, 1, MAX_USERS // users)
    return batch.samples_for(cells, scenario)


def targets_of(scenario: Scenario, target: float | Mapping[str, float] | None) -> dict[str, float]:
    """The target of each flow that is judged: that one, or else its own."""
    if isinstance(target, Mapping):
        return dict(target)
    if target is not None:
        checks.in_range("target", target, LOWEST_TARGET, 1)
    own = {name: scenario.all_flows()[name].target() for name in flows.judged(scenario)}
    return {name: float(each if target is None else target) for name, each in own.items()}


def drops_for(
    cells: int | None,
    scenario: Scenario,
    target: float | None,
    budget: float,
    *schedulers: Any,
    slots: int | None = None,
) -> int:
    """`most_drops`, but by default no more than the budget can decide, if it can decide one."""
    drops = most_drops(cells, scenario)
    if cells is not None or not flows.with_packets(scenario):
        return drops
    checks.in_range("budget", budget, 1, MAX_BUDGET)
    length = counter.run_slots(scenario, _episode_slots(scenario, schedulers, slots))
    run = length * batch.cells_per_sample(scenario)

    def cost(name: str, target: float) -> float:
        flow, room = scenario.all_flows()[name], target - flows.undrawn(scenario, name)
        loads = np.asarray(flow.load_per_ms())
        for factors in (flow.load_factors, flow.cell_load_factors):
            loads = loads if factors is None else np.outer(loads, factors)
        runs = runs_to_pass(Memory.of(scenario, name), loads, length, room).max()
        return max(runs, counter.FEWEST_RUNS) * run

    costs = [cost(*each) for each in targets_of(scenario, target).items()]
    for_count = budget if max(costs) <= budget else budget / 2
    room = [for_count / each / _ROOM for each in costs if each <= for_count]
    return max(int(min(drops, max(budget, BUDGET) / (2 * counter.FIRST_RUNS * run), *room)), 1)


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
    """One count, and any estimates after it. The arguments are checked here, and `run` works."""

    def __init__(
        self,
        runner: Runner,
        target: float | Mapping[str, float] | None,
        budget: float,
        episode_slots: int | None = None,
    ) -> None:
        scenario, of_loss = runner.scenario, targets_of(runner.scenario, target)
        least = _episode_slots(scenario, tuple(runner.batch.schedulers.values()), episode_slots)
        check_budget(budget, runner.drops, scenario, slots=least)

        def target_of(question: Question) -> float:
            availability = scenario.all_flows()[question.flow].availability or 0
            return 1 - float(availability) if question.of_outages else of_loss[question.flow]

        targets = {question: target_of(question) for question in flows.questions(scenario)}
        self.runner, self.budget = runner, budget
        self.counter = Counter(runner, targets, budget, least)
        self.estimators: dict[Question, Estimator] = {}
        if flows.with_packets(scenario) and not starts_alike(scenario, runner.batch.config):
            counts = self.counter.flows.items()
            self.estimators = {k: Estimator(runner, k, count, least) for k, count in counts}

    def run(
        self,
        wants_mean: bool = True,
        done: Callable[[Losses], bool] = answered,
        glance: float = math.inf,
        gives_up: Callable[[Mapping[str, Losses]], bool] = lambda _: False,
    ) -> Losses:
        """Run until each flow is `done` and, if it is wanted, its mean is known.

        With a `glance`, the first round takes those slots at most. A question that half of the
        budget could not pass then goes to the estimator, and the count has what that leaves.
        """

        def pursued() -> dict[Question, np.ndarray]:
            judged = self._judged()
            by_flow = self._by_flow(judged)
            is_over = gives_up(by_flow)
            is_open = {name: not (is_over or done(each)) for name, each in by_flow.items()}
            return {
                k: judged[k].pursued().reshape(count.loads.shape) & is_open[k.flow]
                for k, count in self.counter.flows.items()
            }

        def count(spared: Collection[Question], most: float) -> None:
            while self.counter.play(
                {k: x & (k not in spared) for k, x in pursued().items()}, wants_mean, most
            ):
                pass

        if flows.with_packets(self.runner.scenario):
            counter, each = self.counter, self.estimators.items()
            counter.play({k: x.present for k, x in counter.flows.items()}, wants_mean, glance)
            half = self.budget / 2 if math.isfinite(glance) else math.inf
            first = [k for k, x in each if counter.budget_to_pass(k) > half and x.is_worth(half)]
            count(first, half if first else math.inf)
            self._estimate(pursued, wants_mean, first or self.estimators, 0.75 if first else 1)
            count((), math.inf)
        by_flow = self._by_flow(self._judged())
        return next(iter(by_flow.values()))._replace(flows=by_flow)

    def _estimate(
        self,
        pursued: Callable[[], Any],
        wants_mean: bool,
        questions: Collection[Question],
        share: float,
    ) -> None:
        """Spend that share of the budget that is left on the questions below the count."""
        counts, runner = self.counter.flows, self.runner

        def open_users(question: Question) -> np.ndarray:
            return pursued()[question] & ~is_resolved(counts[question].findings.users)

        is_below = {k: not is_resolved(counts[k].findings.late.at(-1)) for k in questions}
        means = [k for k in questions if wants_mean and is_below[k]]
        for_mean = max(_SHARE_FOR_THE_MEAN * self.budget, _SLOTS_FOR_THE_MEAN) / max(len(means), 1)
        waiting = list(dict.fromkeys([*(k for k in questions if open_users(k).any()), *means]))
        end = runner.slots_run + share * (self.budget - runner.slots_run)
        for number, question in enumerate(waiting):
            budget = (end - runner.slots_run) / (len(waiting) - number)
            is_open = functools.partial(open_users, question)
            self.estimators[question].run(budget, for_mean * (question in means), is_open)

    def _judged(self) -> dict[Question, Losses]:
        judged: dict[Question, Losses] = {}
        for each in self.counter.flows:
            losses = judged.get(Question(each.flow))
            judged[each] = judge(self.counter, each, self.estimators.get(each), losses)
        return judged

    def _by_flow(self, judged: dict[Question, Losses]) -> dict[str, Losses]:
        return {
            k.flow: with_outages(losses, judged.get(Question(k.flow, True)))
            for k, losses in judged.items()
            if not k.of_outages
        }


def _episode_slots(scenario: Scenario, schedulers: tuple[Any, ...], asked: int | None) -> int:
    least = shortest(scenario, *schedulers)
    if asked is None:
        return least
    return checks.size("episode_slots", asked, least, max(MAX_EPISODE_SLOTS // LONGEST, least))
