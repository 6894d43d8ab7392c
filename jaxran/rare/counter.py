"""The count: rounds of plain runs, the limits that they give, and the runs that a verdict needs."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxran.cell.record import CAUSES
from jaxran.radio.grid import MINI_SLOTS
from jaxran.rare.counting import RUN, Count, Drift
from jaxran.rare.evidence import Estimates, Evidence, Findings, by_cause
from jaxran.rare.memory import UNSEEN_EVENTS, Memory
from jaxran.rare.results import PRECISION, TOO_CLOSE
from jaxran.rare.runner import Runner
from jaxran.rare.sampling import Sums, added
from jaxran.scenario import Scenario

FEWEST_RUNS = 2  # of each drop

_DEADLINES_TO_FILL = 8  # of a warm-up: a queue with an eighth too much load overflows in it
_FIRST_RUNS, _FIRST_SLOTS = 32, 200_000  # of each drop, and of all, in the first round
_LEAST_GROWTH, _MOST_GROWTH = 0.1, 3  # a round's runs, over those so far
_SPARE = 1.02  # times the runs that seem to be needed, since the packets of a run vary
_MOST_DOUBLINGS, _HALVINGS = 48, 13  # of the search for those runs
_EVENTS_FOR_THE_MEAN = 100  # with which it is known to `PRECISION`
_EVENTS_FOR_A_SIZE = 5  # runs with a loss, which show how large events are
_LONGER, _LONGEST = 4, 256  # times a run's length: at one step, and at most
# The second halves of runs less the first: standard errors in a drop and in all, and shares of both
_SURE, _SURE_IN_ALL, _RISING, _STEEP = 4.0, 3.3, 0.05, 0.15
_TAILS = (0.005, 0.025)  # a user is looked at in every round, and stops at its first miss
_RUNS_PER_PROBE = 10  # for each run on the weaker link, which is counted for its worst run alone
_EACH: Any = np.s_[:, None, None]


def run_slots(scenario: Scenario, episode_slots: int) -> int:
    """The length that runs start with, their warm-up included."""
    filling = math.ceil(_DEADLINES_TO_FILL * (scenario.ages - 1) / MINI_SLOTS)
    return RUN * (2 * episode_slots + filling)


def runs_to_pass(memory: Memory, loads: np.ndarray, slots: Any, room: Any) -> np.ndarray:
    """The runs of `slots` after which users who lose nothing have a limit under `room`."""
    measured = _measured(slots)

    def passes(runs: np.ndarray) -> np.ndarray:
        event = memory.event(loads, runs, measured)
        return UNSEEN_EVENTS * event <= room * runs * measured * loads

    start = np.ones(np.broadcast(loads, slots, room).shape)
    return np.where((loads > 0) & (room > 0), _SPARE * _first_where(passes, start), 0)


class Counter:
    """Plain runs of the runner's drops, within a budget of slots.

    Where the budget could not pass even users who lose nothing, the count takes half of it at most.
    """

    def __init__(self, runner: Runner, target: float, budget: float, episode_slots: int) -> None:
        self.runner, self.target, self.budget, scenario = runner, target, budget, runner.scenario
        self.loads, self.undrawn, drops = runner.loads(), runner.undrawn(), runner.drops
        self.memory = Memory.of(scenario, runner.config)
        self.slots = np.full(drops, run_slots(scenario, episode_slots))
        self.longest, self.slots_run = _LONGEST * int(self.slots[0]), 0
        self.runs, self.drawn = np.zeros(drops, int), np.zeros(drops, int)
        self.too_short = np.zeros(drops, bool)
        causes: Any = np.zeros((drops, runner.cells, len(CAUSES), scenario.urllc_users))
        drift: Any = np.zeros((len(Drift._fields), drops, 2))
        users, late = Sums.zeros(self.loads.shape), Sums.zeros((drops, scenario.ages))
        self.count = Count(users, late, causes, Drift(*drift))
        self.probes, self.probed = np.zeros(drops, int), jax.tree.map(np.copy, self.count)
        self.probe_share = (self.memory.probed > self.memory.sudden) / _RUNS_PER_PROBE
        self._review()

    def play(self, pursued: np.ndarray, wants_mean: bool) -> bool:
        """One round for the [drops, cells, users] pursued, and the mean. False if none is left."""
        left = self._most() - self.slots_run - bool(self.probe_share) * self._cost(1) / 2
        wanted = np.where(pursued, self.needed, 0).max(axis=(1, 2))
        if wants_mean:
            wanted = np.maximum(wanted, self._runs_for_the_mean(left))
        more = np.clip(wanted - self.runs, _LEAST_GROWTH * self.runs, _MOST_GROWTH * self.runs)
        first = max(_FIRST_RUNS, _FIRST_SLOTS / self._cost(1))
        first = max(min(first, left / 4 / self._cost(1)), FEWEST_RUNS)
        runs = np.ceil(np.where(self.runs == 0, first, more * (wanted > self.runs)))
        runs = np.floor(runs * min(max(left, 0) / max(self._cost(runs), 1), 1)).astype(int)
        runs = np.where(self.runs == 0, np.maximum(runs, FEWEST_RUNS), runs)
        if not runs.any():
            return False
        self.count, self.runs = added(self.count, self._play(runs)), self.runs + runs
        self._lengthen()
        if (probes := np.rint(self.probe_share * self.runs).astype(int) - self.probes).any():
            self.probed = added(self.probed, self._play(probes, is_weaker=True))
            self.probes += probes
        self._review()
        return True

    def budget_to_decide(self) -> np.ndarray:
        """[drops, cells, users] the budget under which every drop could get a user's runs."""
        slots = _SPARE * self.needed * self._cost(1) + self.slots_run - self._cost(self.runs)
        whole = _SPARE * self.budget_to_pass() + self.slots_run - self._cost(self.runs)
        return np.minimum(2 * slots, np.maximum(slots, whole))

    def budget_to_pass(self) -> float:
        """The slots after which every user would meet the target, if none lost a packet."""
        room = self.target - self.undrawn[_EACH]
        runs = runs_to_pass(self.memory, self.loads, self.slots[_EACH], room)
        return self._cost(np.ceil(runs.max(axis=(1, 2), initial=0)))

    def _play(self, runs: np.ndarray, is_weaker: bool = False) -> Count:
        before = self.runner.slots_run
        count = self.runner.count(self.drawn, runs, self.slots, is_weaker)
        self.drawn += runs
        self.slots_run += self.runner.slots_run - before
        return count

    def _most(self) -> float:
        return self.budget if self.budget_to_pass() <= self.budget else self.budget / 2

    def _review(self) -> None:
        """Work out the findings, and the runs that each undecided user needs."""
        count, measured = self.count, _measured(self.slots)
        by_user = [
            np.broadcast_to(x[_EACH], self.loads.shape) for x in (self.runs, measured, self.undrawn)
        ]
        scale = 1 / np.maximum(self.runs * measured, 1)
        loads = np.maximum(self.loads, scale[_EACH] * count.users.packets)  # a model may send more
        is_unprobed = bool(self.probe_share) & (self.probes == 0)
        warning = np.where(is_unprobed[_EACH], np.inf, self.probed.users.largest)
        inputs: tuple[Any, ...] = (*count.users, warning, loads, *by_user)
        users = _settled(self._users(*inputs), count.users.lost, by_user[-1])
        is_open = (users.low <= self.target) & (users.high > self.target) & (loads > 0)
        self.needed = np.zeros(self.loads.shape)
        self.needed[is_open] = self._runs_to_decide(*(x[is_open] for x in inputs))

        # One event may strike every user of a cell at once.
        cell = loads.sum(axis=2).max(axis=1)[:, None], self.runs[:, None], measured[:, None]
        warning = np.where(is_unprobed[:, None], np.inf, self.probed.late.largest[:, -1:])
        event = self.memory.event(*cell, warning)
        self._mean = _sized(Evidence.of(count.late, cell[1], event, scale[:, None]).pooled())
        undrawn = self.undrawn.mean()
        late = _settled(self._mean.estimates(undrawn), count.late.lost.sum(axis=0), undrawn)
        causes = np.sum(scale[:, None] * count.causes.sum(axis=(1, 3)), axis=0)
        self.findings = Findings(
            _unbounded(users, self.too_short[_EACH]),
            _unbounded(late, self.too_short.any() | (self.runs == 0).any()),
            by_cause(np.swapaxes(count.causes, 2, 3), count.users.packets, users.mean),
            by_cause(causes, self._mean.packets[-1], late.mean[-1]),
        )

    def _users(self, *inputs: np.ndarray) -> Estimates:
        """From the fields of `Sums`, the warnings, loads, runs, measured slots and undrawn errors.

        A limit that passes a user always allows for the largest event that its scenario can have.
        """
        *fields, warning, loads, runs, measured, undrawn = inputs
        sums = Sums(*fields)  # type: ignore[arg-type]
        evidence = Evidence.of(sums, runs, self.memory.event(loads, runs, measured, warning))
        loss = _sized(evidence).estimates(undrawn, _TAILS)
        return loss.where(loss.high > self.target, evidence.estimates(undrawn, _TAILS))

    def _runs_to_decide(self, *inputs: np.ndarray) -> np.ndarray:
        """The runs that decide the users of `_users`, or show them too close, at these losses."""
        *sums, largest, warning, loads, runs, measured, undrawn = inputs

        def decides(more: np.ndarray) -> np.ndarray:
            grown = Sums(*(x * more / np.maximum(runs, 1) for x in sums), largest)  # type: ignore[call-arg]
            grown = grown._replace(
                packets=np.where(grown.packets > 0, grown.packets, loads * measured * more)  # type: ignore[arg-type]
            )
            loss = self._users(*grown, warning, loads, more, measured, undrawn)  # type: ignore[arg-type]
            return (loss.high <= self.target) | (loss.low > self.target) | loss.within(TOO_CLOSE)

        return _SPARE * _first_where(decides, np.maximum(runs, 1.0))

    def _runs_for_the_mean(self, left: float) -> np.ndarray:
        """[drops] more runs if the mean is not known, and the budget may make it so."""
        mean = Evidence(*(field[-1] for field in self._mean))
        if not mean.lost or self.findings.late.at(-1).within(PRECISION) or self.too_short.any():
            return 0 * self.runs
        event = max(mean.lost_squared / mean.lost, mean.unseen / 4)
        factor = max(_EVENTS_FOR_THE_MEAN * event / mean.lost, 1.5)
        return factor * self.runs * (factor * self._cost(self.runs) <= 3 * left)

    def _lengthen(self) -> None:
        """Start again with longer runs where losses or waits still rise after the warm-up."""
        rise, squared, total = (np.asarray(x) for x in self.count.drift)

        def rises(share: float) -> np.ndarray:
            own = (rise > _SURE * np.sqrt(squared)) & (rise > share * total)
            others = [x[~own.any(axis=1)].sum(axis=0) for x in (rise, squared, total)]
            in_all = (others[0] > _SURE_IN_ALL * np.sqrt(others[1])) & (
                others[0] > share * others[2]
            )
            return (own | in_all & (rise > 0)).any(axis=1)

        grows = rises(_RISING) & (self.slots < self.longest)
        needed = self._cost(grows * np.maximum(self.runs, _LONGER * _FIRST_RUNS))
        grows &= needed <= self._most() - self.slots_run
        self.too_short = rises(_STEEP) & ~grows
        self.slots = np.where(grows, _LONGER * self.slots, self.slots)
        for leaf in (*jax.tree.leaves((self.count, self.probed)), self.runs, self.probes):
            leaf[grows] = 0

    def _cost(self, runs: Any) -> float:
        """The cell-slots of that many runs of each drop, with their share of probes."""
        return float(np.sum(runs * self.slots)) * self.runner.cells * (1 + self.probe_share)


def _measured(slots: Any) -> Any:
    return slots - slots // RUN


def _sized(evidence: Evidence) -> Evidence:
    """Once several events were seen, one that was not is taken to be a third of them at most."""
    limited = np.minimum(evidence.unseen, evidence.lost / 3)
    is_shown = evidence.hits >= _EVENTS_FOR_A_SIZE
    return evidence._replace(unseen=np.where(is_shown, limited, evidence.unseen))


def _settled(losses: Estimates, lost: Any, undrawn_error: Any) -> Estimates:
    """Chances that add up to less than a packet settle nothing. An undrawn error may."""
    is_undrawn = losses.high <= (1 + PRECISION) * undrawn_error
    return losses._replace(settled=losses.settled & (lost >= 1) | is_undrawn)


def _unbounded(losses: Estimates, where: Any) -> Estimates:
    return losses._replace(high=np.where(where, 1, losses.high), settled=losses.settled & ~where)


def _first_where(holds: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """About the least values from `start` up at which `holds`, or inf. It must go on holding."""
    low, high = np.zeros(start.shape), np.full(start.shape, float(_MOST_DOUBLINGS))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_past = holds(start * 2**middle)
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return np.where(high < _MOST_DOUBLINGS, start * 2**high, np.inf)
