"""The judge of an SLA by cells.

A config qualifies if its share of complying cells is above the target, with its whole 95 %
interval. Of those, the one with the most eMBB throughput wins. If none qualifies, the highest share
wins.

One run shows a cell's loss only if the cell does not change for much of it. Under a trace, or fades
or bursts that outlast both a tenth of the run and 10 ms, URLLC's loss on fresh cells is counted
over many restarts instead.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from jaxran.cell.batch import cells_per_sample
from jaxran.cell.metrics import Metrics
from jaxran.cell.summary import by_network
from jaxran.plan.judge import Confirmation, Judge
from jaxran.plan.limits import find_limit
from jaxran.plan.sla import USUAL_SLOTS, Score, Verdict, cell_share, room_under, score
from jaxran.rare import counter
from jaxran.rare.episode import shortest
from jaxran.rare.flow_count import runs_to_pass
from jaxran.rare.flows import Question
from jaxran.rare.memory import Memory
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.slices import pick

_MOST_SLOTS_UNASKED = 1000
_SLOW = 0.1  # of a run: a cause that lasts longer is not averaged within it
_CELLS_TO_CHOOSE = 16  # among the nearest configs, in a trial of more resources


class _Cells(NamedTuple):
    """Some cells' results, and whether they are enough to judge the loss."""

    metrics: Metrics
    can_judge: bool
    event: float = 1.0  # the packets that a cell may lose together
    budget_needed: float | None = None  # if it is the budget that was too small


def changes_slowly(scenario: Scenario, slots: int) -> bool:
    """Whether some cause of URLLC's losses outlasts much of a run of `slots`."""
    if not scenario.total_load_per_ms():
        return False
    return Memory.of(scenario).longest > max(_SLOW * slots, 10)


class ByCells(Judge):
    """Its `sla` is an `Sla`."""

    def slots_for(self, scenario: Scenario) -> int:
        needed = self.sla.slots_needed(scenario)
        return self.slots or min(max(needed, USUAL_SLOTS), _MOST_SLOTS_UNASKED)

    def can_judge(self, scenario: Scenario) -> bool:
        return self.slots_for(scenario) >= self.sla.slots_needed(scenario)

    def needed(self, scenario: Scenario) -> np.ndarray:
        cells = self.drops * cells_per_sample(scenario)
        return np.array([(self.sla.cells_needed(cells) - 0.5) / cells])

    def measure(
        self, scenario: Scenario, chosen: Sequence[int], drops: range
    ) -> tuple[np.ndarray, Metrics]:
        seen, error = (
            self.runner.run(scenario, chosen, drops, self.slots_for(scenario)),
            scenario.block_error,
        )
        both = self.sla.complies(seen, error), self.sla.closeness(seen, error)
        values = np.array([*both, np.nan_to_num(seen.embb_throughput_mbps)], np.float64)
        return by_network(values, seen).mean(axis=-1), seen

    def score(self, scenario: Scenario, values: np.ndarray, metrics: Metrics) -> Score:
        return score(self.sla, metrics, scenario.block_error)

    def confirm(self, scenario: Scenario, index: int) -> Confirmation:
        sla, cells = self.sla, self._cells(scenario, index, self.fresh, self.slots_for(scenario))
        result = score(sla, cells.metrics, scenario.block_error)
        share, verdict = result.cell_share, cast(Verdict, "too few cells")
        if not cells.can_judge:
            share = cell_share(sla.might_comply(cells.metrics, cells.event), cells.metrics)
            verdict = "too few slots"
        elif share.low >= sla.cell_share:
            verdict = "met"
        verdict = "not met" if share.high < sla.cell_share else verdict
        return Confirmation(verdict, result, budget_needed=cells.budget_needed)

    def explain(
        self, scenario: Scenario, nearest: Sequence[int], found: Confirmation
    ) -> dict[str, Any]:
        sla, slots = self.sla, self.slots_for(scenario)
        is_short = found.score.cell_share.mean < sla.cell_share
        if not is_short or found.budget_needed or not self.can_judge(scenario):
            return {}
        alike = next(x for x in self.runner.alike(scenario, sorted(nearest)) if nearest[0] in x)
        chosen = [index for index in nearest if index in alike]

        def attempt(changed: Scenario, widen: int) -> Interval:
            length = max(slots, sla.slots_needed(changed))
            first = range(min(self.drops, _CELLS_TO_CHOOSE))
            tried = self.runner.run(changed, chosen, first, length, widen)
            best = chosen[sla.complies(tried, changed.block_error).sum(axis=1).argmax()]
            metrics = self._cells(changed, best, self.fresh[: self.drops], length, widen).metrics
            return cell_share(sla.complies(metrics, changed.block_error), metrics)

        return {"limit": find_limit(attempt, scenario, sla, slots)}

    def _cells(
        self, scenario: Scenario, index: int, drops: range, slots: int, widen: int = 1
    ) -> _Cells:
        """[cells] results of one candidate. Any restarts take the budget at most."""
        runner, sla = self.runner, self.sla
        metrics = pick(runner.run(scenario, [index], drops, slots, widen), 0)
        if not changes_slowly(scenario, slots):
            return _Cells(metrics, slots >= sla.slots_needed(scenario))
        sampler = runner.sampler(scenario, [index], drops, widen)
        memory, load = Memory.of(scenario), np.asarray(scenario.total_load_per_ms())
        length = counter.run_slots(sampler.scenario, shortest(scenario, runner.embb, runner.urllc))
        room, cost = room_under(sla.urllc_loss, scenario), len(drops) * length * sampler.cells
        needed = math.ceil(max(float(runs_to_pass(memory, load, length, room)), counter.FIRST_RUNS))
        runs, each = max(min(needed, int(self.budget / cost)), 1), np.ones(len(drops), int)
        sums = sampler.count(0 * each, runs * each, length * each)[Question("urllc")].users
        lost, packets = (np.sum(x, axis=-1).ravel() for x in (sums.lost, sums.packets))
        return _Cells(
            metrics._replace(urllc_lost=np.round(lost), urllc_arrived=packets),
            runs == needed,
            float(memory.event(load, runs, length)),
            None if runs == needed else needed * cost,
        )
