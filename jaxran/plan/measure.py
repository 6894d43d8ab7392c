"""One config's cells, as an SLA by cells judges them.

One run shows a cell's loss only if the cell does not change for much of it. Under a trace, slow
fades or long bursts, URLLC's loss is counted over many restarts instead.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxran.cell.batch import cells_per_sample
from jaxran.cell.metrics import Metrics
from jaxran.plan.runner import ConfigRunner
from jaxran.plan.sla import Sla, room_under
from jaxran.rare import counter
from jaxran.rare.episode import shortest
from jaxran.rare.flow_count import runs_to_pass
from jaxran.rare.memory import Memory
from jaxran.scenario import Scenario
from jaxran.slices import pick

_SLOW = 0.1  # of a run: a cause that lasts longer is not averaged within it


class Measured(NamedTuple):
    """The cells' results, and whether they are enough to judge the loss."""

    metrics: Metrics
    can_judge: bool
    event: float = 1.0  # the packets that a cell may lose together
    budget_needed: float | None = None  # if it is the budget that was too small


def changes_slowly(scenario: Scenario, slots: int) -> bool:
    """Whether some cause of URLLC's losses outlasts much of a run of `slots`."""
    if not scenario.total_load_per_ms():
        return False
    memory = Memory.of(scenario)
    return max(memory.sudden, memory.probed, memory.trace[0]) > max(_SLOW * slots, 10)


def measure(
    runner: ConfigRunner,
    scenario: Scenario,
    sla: Sla,
    index: int,
    cells: range,
    slots: int,
    budget: float,
    widen: int = 1,
) -> Measured:
    """[cells] results of one candidate. Any restarts take `budget` slots at most."""
    metrics = pick(runner.run(scenario, [index], cells, slots, widen), 0)
    if not changes_slowly(scenario, slots):
        return Measured(metrics, slots >= sla.slots_needed(scenario))
    memory, load = Memory.of(scenario), np.asarray(scenario.total_load_per_ms())
    length = counter.run_slots(scenario, shortest(scenario, runner.embb, runner.urllc))
    room, cost = room_under(sla.urllc_loss, scenario), len(cells) * length
    needed = math.ceil(max(float(runs_to_pass(memory, load, length, room)), counter.FIRST_RUNS))
    cost *= cells_per_sample(scenario)
    runs, each = max(min(needed, int(budget / cost)), 1), np.ones(len(cells), int)
    sampler = runner.sampler(scenario, [index], cells, widen)
    sums = sampler.count(0 * each, runs * each, length * each)["urllc"].users
    runner.slots_run += sampler.slots_run
    lost, packets = (np.sum(x, axis=-1).ravel() for x in (sums.lost, sums.packets))
    return Measured(
        metrics._replace(urllc_lost=np.round(lost), urllc_arrived=packets),
        runs == needed,
        float(memory.event(load, runs, length)),
        None if runs == needed else needed * cost,
    )
