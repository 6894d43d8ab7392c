"""One flow's count: the limits that its runs give, and the runs that a verdict needs.

Losses come together, so the samples are the runs and not the packets. The limits are Fay and
Feuer's gamma limits, from the variance across runs. A user's lower limit leaves 0.5 % in place of
2.5 %, because its count stops at the first miss.

The upper limit allows for one more event, as large as the worst run or as one that no run has met
(see `memory`). With no loss it is 3.7 such events over the packets counted. After five runs with a
loss, an event that was not met is taken to be a third of all the losses at most. That narrows the
mean's interval, and never passes a user.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxran.rare import flows
from jaxran.rare.counting import PARTS, RUN, Count, Drift
from jaxran.rare.evidence import Estimates, Evidence, Findings, by_part
from jaxran.rare.flows import Question
from jaxran.rare.memory import UNSEEN_EVENTS, Memory, holding_ms
from jaxran.rare.results import PRECISION, TOO_CLOSE
from jaxran.rare.runner import Runner
from jaxran.rare.sums import Sums
from jaxran.run.intervals import weighted_limits

_SPARE = 1.02  # times the runs that seem to be needed, since the packets of a run vary
_MOST_DOUBLINGS, _HALVINGS = 48, 13  # of the search for those runs
_EVENTS_FOR_THE_MEAN = 100  # with which it is known to `PRECISION`
_EVENTS_FOR_SIZE = 5  # runs with a loss, which show how large events are
# The rise from the first halves of runs to the second that is sure, in standard errors
_SURE_IN_ONE_DROP, _SURE_IN_ALL = 4.0, 3.3
_SMALLEST_SQUARE = 1e-30  # in float32, the squares of tiny chances of loss are 0
_TAILS = (0.005, 0.025)  # a user is looked at in every round, and stops at its first miss
_EACH: Any = np.s_[:, None, None]


@dataclasses.dataclass
class Played:
    """The runs so far, which all flows share. The arrays are [drops]."""

    slots: np.ndarray  # of each run, with its warm-up
    runs: np.ndarray
    probes: np.ndarray  # runs on the weaker link
    probe_share: float  # for each run


def runs_to_pass(memory: Memory, loads: np.ndarray, slots: Any, room: Any) -> np.ndarray:
    """The runs of `slots` after which users who lose nothing have a limit under `room`."""
    measured = _measured(slots)

    def passes(runs: np.ndarray) -> np.ndarray:
        event = memory.event(loads, runs, measured)
        return UNSEEN_EVENTS * event <= room * runs * measured * loads

    start = np.ones(np.broadcast(loads, slots, room).shape)
    return np.where((loads > 0) & (room > 0), _SPARE * _first_where(passes, start), 0)


class FlowCount:
    """The sums of one question in the runner's drops. `review` turns them into `findings`."""

    def __init__(self, runner: Runner, question: Question, target: float, played: Played) -> None:
        scenario, drops, name = runner.scenario, runner.drops, question.flow
        self.flow, self.target, self.played = scenario.all_flows()[name], target, played
        self.loads, self.present, self.position_m = runner.senders[name]
        self.undrawn = runner.undrawn(question)
        self.memory, self.deadlines_ms = (
            Memory.of(scenario, name),
            flows.deadlines_ms(scenario, question),
        )
        self.too_short, self.lane = np.zeros(drops, bool), (self.flow.mini_slots, self.flow.is_up)
        parts: Any = np.zeros((drops, runner.cells, len(PARTS), self.loads.shape[-1]))
        drift: Any = np.zeros((len(Drift._fields), drops, 2))
        stalls: Any = np.zeros(drops)
        users, late = map(Sums.zeros, (self.loads.shape, (drops, len(self.deadlines_ms))))
        self.count = Count(users, late, parts, Drift(*drift), stalls)
        self.probed = jax.tree.map(np.copy, self.count)

    def runs_to_pass(self) -> np.ndarray:
        """[drops] the runs after which every user would meet the target, if none lost a packet."""
        room = self.target - self.undrawn[_EACH]
        runs = runs_to_pass(self.memory, self.loads, self.played.slots[_EACH], room)
        return np.ceil(runs.max(axis=(1, 2), initial=0))

    def factor_for_the_mean(self) -> float:
        """How many times the runs so far would make the mean known; 0 if it wants no more."""
        mean = Evidence(*(field[-1] for field in self._mean))
        if not mean.lost or self.findings.late.at(-1).within(PRECISION) or self.too_short.any():
            return 0
        event = max(mean.lost_squared / mean.lost, mean.unseen / 4)
        return max(_EVENTS_FOR_THE_MEAN * event / mean.lost, 1.5)

    def least_sum(self, users: np.ndarray) -> float:
        """The lower limit of the sum of the losses of the [drops, cells, users] given."""
        sums = self.count.users
        packets = np.where(users & (sums.packets > 0), sums.packets, np.inf)
        total, squares = np.sum(sums.lost / packets), np.sum(sums.lost_squared / packets**2)
        return float(weighted_limits(total, squares, 0)[0])

    def rises(self, share: float) -> np.ndarray:
        """[drops] whether losses or waits rise by that share in a run, or a queue stalls."""
        rise, squared, total = (np.asarray(x) for x in self.count.drift)
        squared = np.maximum(squared, _SMALLEST_SQUARE)
        own = (rise > _SURE_IN_ONE_DROP * np.sqrt(squared)) & (rise > share * total)
        others = [x[~own.any(axis=1)].sum(axis=0) for x in (rise, squared, total)]
        in_all = (others[0] > _SURE_IN_ALL * np.sqrt(others[1])) & (others[0] > share * others[2])
        stalls = (np.asarray(self.count.stalls) > 0) & math.isfinite(holding_ms(self.flow))
        return (own | in_all & (rise > 0)).any(axis=1) | stalls

    def review(self) -> None:
        """Work out the findings, and the runs that each undecided user needs."""
        count, runs, measured = self.count, self.played.runs, _measured(self.played.slots)
        by_user = [
            np.broadcast_to(x[_EACH], self.loads.shape) for x in (runs, measured, self.undrawn)
        ]
        scale = 1 / np.maximum(runs * measured, 1)
        loads = np.maximum(self.loads, scale[_EACH] * count.users.packets)  # a model may send more
        is_unprobed = bool(self.played.probe_share) & (self.played.probes == 0)
        warning = np.where(is_unprobed[_EACH], np.inf, self.probed.users.largest)
        inputs: tuple[Any, ...] = (*count.users, warning, loads, *by_user)
        users = _settled(self._users(*inputs), count.users.lost, by_user[-1])
        is_open = (users.low <= self.target) & (users.high > self.target) & (loads > 0)
        self.needed = np.zeros(self.loads.shape)
        self.needed[is_open] = self._runs_to_decide(*(x[is_open] for x in inputs))

        # One event may strike every user of a cell at once.
        warning = np.where(is_unprobed, np.inf, self.probed.late.largest[:, -1])
        event = self.memory.event(loads.sum(axis=2).max(axis=1), runs, measured, warning)
        by_deadline = (x[:, None] for x in (runs, event, scale))
        self._mean = _sized(Evidence.of(count.late, *by_deadline).pooled())
        undrawn, is_unbounded = self.undrawn.mean(), self.too_short.any() | (runs == 0).any()
        late = _settled(self._mean.estimates(undrawn), count.late.lost.sum(axis=0), undrawn)
        parts = np.sum(scale[:, None] * count.parts.sum(axis=(1, 3)), axis=0)
        self.findings = Findings(
            _unbounded(users, self.too_short[_EACH]),
            _unbounded(late, is_unbounded),
            by_part(np.swapaxes(count.parts, 2, 3), count.users.packets, users.mean),
            by_part(parts, self._mean.packets[-1], late.mean[-1]),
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


def _measured(slots: Any) -> Any:
    return slots - slots // RUN


def _sized(evidence: Evidence) -> Evidence:
    """Once several events were seen, one that was not is taken to be a third of them at most."""
    limited = np.minimum(evidence.unseen, evidence.lost / 3)
    is_shown = evidence.hits >= _EVENTS_FOR_SIZE
    return evidence._replace(unseen=np.where(is_shown, limited, evidence.unseen))


def _settled(losses: Estimates, lost: Any, undrawn: Any) -> Estimates:
    """Chances that add up to less than a packet settle nothing. An undrawn error may."""
    is_undrawn = losses.high <= (1 + PRECISION) * undrawn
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
