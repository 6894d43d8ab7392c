"""The count: rounds of plain runs within a budget, which serve every flow at once.

The first seventh of a run is a warm-up. It holds eight deadlines, or eight times the traffic that
fills a buffer, up to 1000 slots, and any survival time. If a flow by slot has packets, it is at
least 100 slots, and long enough for link adaptation to settle.

A queue is still filling if losses or waits are higher in the second halves of the runs than in the
first, or if a packet that can be lost waits through a whole half. The drop then starts again with
runs four times as long. If the budget cannot pay for that and the rise is steep, the upper limit is
1 for every flow on that clock.
"""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxran.rare import flows
from jaxran.rare.counting import RUN, Count
from jaxran.rare.flow_count import FlowCount, Played
from jaxran.rare.flows import Question
from jaxran.rare.memory import holding_ms
from jaxran.rare.restarts import frame_slots
from jaxran.rare.runner import Runner
from jaxran.rare.sums import added
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import MEAN_RATE_SLOTS

FEWEST_RUNS, FIRST_RUNS = 2, 32  # of each drop: at the least, and in the first round

_HOLDINGS_TO_FILL = 8  # in a warm-up: a queue with an eighth too much load overflows in it
_MOST_FILLING = 1000  # slots. A queue that takes longer shows as a rise or a stall.
_FIRST_SLOTS = 200_000  # of all drops, in the first round
_LEAST_GROWTH, _MOST_GROWTH = 0.1, 3  # a round's runs, over those so far
_SPARE = 1.02  # times the budget that seems to be needed
_LONGER, _LONGEST = 4, 256  # times a run's length: at one step, and at most
_RISING, _STEEP = 0.05, 0.15  # the second halves of runs less the first, as a share of both
_RUNS_PER_PROBE = 10  # for each run on the weaker link, which is counted for its worst run alone


def warm_up_slots(scenario: Scenario, name: str, least: int, holdings: int) -> float:
    """The slots in which a flow settles: `least`, and so many of its queue's holding times."""
    flow = scenario.all_flows()[name]
    timing, holding = scenario.timing(flow.mini_slots, flow.is_up), holding_ms(flow)
    if holding == flow.longest_ms:
        holding = (timing.ages(holding) - 1) / timing.ticks
    filling = min(holdings * holding, _MOST_FILLING) if math.isfinite(holding) else MEAN_RATE_SLOTS
    settling = 0 if flow.mini_slots else max(scenario.phy.settling_slots(), MEAN_RATE_SLOTS)
    return max(least + filling, settling) + (flow.survival_ms or 0)


def run_slots(scenario: Scenario, episode_slots: int) -> int:
    """The length that runs start with, their warm-up included."""
    names, frame = flows.judged(scenario), frame_slots(scenario)
    slots = max(warm_up_slots(scenario, x, 2 * episode_slots, _HOLDINGS_TO_FILL) for x in names)
    return RUN * frame * math.ceil(slots / frame - 1e-9)


class Counter:
    """Plain runs of the runner's drops, for flows with these targets and within a budget of slots.

    Where the budget could not pass even users who lose nothing, the count takes half of it at most.
    """

    def __init__(
        self, runner: Runner, targets: Mapping[Question, float], budget: float, episode_slots: int
    ) -> None:
        self.runner, self.budget, self.slots_run = runner, budget, 0
        length, none = run_slots(runner.scenario, episode_slots), np.zeros(runner.drops, int)
        self.longest, self.drawn = _LONGEST * length, none.copy()
        self.played = Played(none + length, none.copy(), none.copy(), 0.0)
        self.flows = {name: FlowCount(runner, name, x, self.played) for name, x in targets.items()}
        if any(flow.memory.probed > flow.memory.sudden for flow in self.flows.values()):
            self.played.probe_share = 1 / _RUNS_PER_PROBE
        for flow in self.flows.values():
            flow.review()

    def play(self, pursued: Mapping[Question, np.ndarray], wants_mean: bool, most: float) -> bool:
        """One round for each question's [drops, cells, users] pursued, and the means.

        The count takes `most` slots in all, at most. It is false if nothing was left to play.
        """
        played = self.played
        left = min(min(self._most(), most) - self.slots_run, self.budget - self.runner.slots_run)
        left -= bool(played.probe_share) * self._cost(1) / 2
        wanted = np.zeros(self.runner.drops)
        for name, flow in self.flows.items():
            wanted = np.maximum(wanted, np.where(pursued[name], flow.needed, 0).max(axis=(1, 2)))
            factor = flow.factor_for_the_mean() * (wants_mean and not name.of_outages)
            if factor * self._cost(played.runs) <= 3 * left:
                wanted = np.maximum(wanted, factor * played.runs)
        more = np.clip(
            wanted - played.runs, _LEAST_GROWTH * played.runs, _MOST_GROWTH * played.runs
        )
        first = max(FIRST_RUNS, _FIRST_SLOTS / self._cost(1))
        first = max(min(first, left / 4 / self._cost(1)), FEWEST_RUNS)
        runs = np.ceil(np.where(played.runs == 0, first, more * (wanted > played.runs)))
        runs = np.floor(runs * min(max(left, 0) / max(self._cost(runs), 1), 1)).astype(int)
        runs = np.where(played.runs == 0, np.maximum(runs, FEWEST_RUNS), runs)
        if not runs.any():
            return False
        for name, count in self._play(runs).items():
            self.flows[name].count = added(self.flows[name].count, count)
        played.runs += runs
        self._lengthen()
        if (probes := np.rint(played.probe_share * played.runs).astype(int) - played.probes).any():
            for name, count in self._play(probes, is_weaker=True).items():
                self.flows[name].probed = added(self.flows[name].probed, count)
            played.probes += probes
        for flow in self.flows.values():
            flow.review()
        return True

    def budget_to_decide(self, name: Question) -> np.ndarray:
        """[drops, cells, users] the budget under which every drop could get a user's runs."""
        wasted = self.slots_run - self._cost(self.played.runs)
        slots = _SPARE * self.flows[name].needed * self._cost(1) + wasted
        return np.minimum(2 * slots, np.maximum(slots, _SPARE * self.budget_to_pass() + wasted))

    def budget_to_pass(self, *questions: Question) -> float:
        """The slots that would pass every user, if none lost a packet. By default, in all flows."""
        counts = [self.flows[each] for each in questions or self.flows]
        return self._cost(np.max([flow.runs_to_pass() for flow in counts], axis=0))

    def _play(self, runs: np.ndarray, is_weaker: bool = False) -> dict[Question, Count]:
        before = self.runner.slots_run
        counts = self.runner.count(self.drawn, runs, self.played.slots, is_weaker)
        self.drawn += runs
        self.slots_run += self.runner.slots_run - before
        return {name: counts[name] for name in self.flows}

    def _most(self) -> float:
        return self.budget if self.budget_to_pass() <= self.budget else self.budget / 2

    def _lengthen(self) -> None:
        """Start again with longer runs where losses or waits still rise after the warm-up.

        Where the runs cannot grow, a queue that is filling leaves its whole lane with no limit.
        """
        played, counts = self.played, self.flows.values()
        grows = np.any([flow.rises(_RISING) for flow in counts], axis=0)
        grows &= played.slots < self.longest
        needed = self._cost(grows * np.maximum(played.runs, _LONGER * FIRST_RUNS))
        grows &= needed <= self._most() - self.slots_run
        steep = [(each.lane, each.rises(_STEEP) & ~grows) for each in counts]
        for each in counts:
            each.too_short = np.any([x for lane, x in steep if lane == each.lane], axis=0)
        played.slots = np.where(grows, _LONGER * played.slots, played.slots)
        sums = jax.tree.leaves([(each.count, each.probed) for each in counts])
        for leaf in (*sums, played.runs, played.probes):
            leaf[grows] = 0

    def _cost(self, runs: Any) -> float:
        """The cell-slots of that many runs of each drop, with their share of probes."""
        slots = float(np.sum(runs * self.played.slots))
        return slots * self.runner.cells * (1 + self.played.probe_share)
