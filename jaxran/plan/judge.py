"""What the planner asks of an SLA."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxran.cell.metrics import Metrics
from jaxran.plan.runner import CandidateRunner
from jaxran.plan.sla import FRESH, Verdict
from jaxran.rare.results import Losses
from jaxran.scenario import Scenario


class Confirmation(NamedTuple):
    """One candidate on fresh drops."""

    verdict: Verdict
    score: Any
    losses: Losses | None = None  # of each user, where the SLA is by users
    budget_needed: float | None = None  # to judge a cell that changes slowly, if that is more


@dataclasses.dataclass
class Judge:
    """An SLA at work. The search has the first `drops` drops, and the next ones are fresh."""

    runner: CandidateRunner
    sla: Any
    drops: int
    slots: int | None  # of a plain run, if the user gave them
    budget: float  # of each confirmation

    @property
    def fresh(self) -> range:
        """The drops that give verdicts."""
        return range(self.drops, (1 + FRESH) * self.drops)

    def slots_for(self, scenario: Scenario) -> int:
        """The length of a plain run."""
        raise NotImplementedError

    def needed(self, scenario: Scenario) -> np.ndarray:
        """[shares] what each must reach in the race, for fresh drops to be likely to confirm it."""
        raise NotImplementedError

    def measure(
        self, scenario: Scenario, chosen: Sequence[int], drops: range
    ) -> tuple[np.ndarray, Metrics]:
        """A `race.Measure` of candidates that are alike, and their [chosen, cells] metrics."""
        raise NotImplementedError

    def score(self, scenario: Scenario, values: np.ndarray, metrics: Metrics) -> Any:
        """What is reported of one candidate's race, from all that `measure` gave it."""
        raise NotImplementedError

    def confirm(self, scenario: Scenario, index: int) -> Confirmation:
        """Judge one candidate on the fresh drops."""
        raise NotImplementedError

    def explain(
        self, scenario: Scenario, nearest: Sequence[int], found: Confirmation
    ) -> dict[str, Any]:
        """The fields of a `Plan` that say why the first of the `nearest` falls short."""
        raise NotImplementedError

    def can_judge(self, scenario: Scenario) -> bool:
        """Whether a plain run is long enough to tell anything."""
        return True

    def is_final(self, found: Confirmation) -> bool:
        """Whether no other candidate could fare better than one that was left undecided."""
        return False
