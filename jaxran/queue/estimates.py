"""Monte Carlo estimates with 95 % intervals, from independent runs of the simulator."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.queue.chain import QueueMetrics, Scheme
from jaxran.queue.montecarlo import simulate
from jaxran.queue.policy import checked_policy
from jaxran.queue.states import States
from jaxran.run.chunks import Progress, chunk_size, map_rows, no_progress, on_devices
from jaxran.run.intervals import Interval, rare_mean_interval

RUNS = 32
MINI_SLOTS_RANGE = (10_000, 10**10)
_ESTIMATED = (*QueueMetrics._fields, "embb_cost", "objective")


def estimate(
    key: Array,
    policy: Any,
    arrival_rate: float,
    states: States,
    scheme: Scheme = "shared",
    *,
    mini_slots: int = 4_000_000,
    redraw: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Interval]:
    """95 % intervals of the queue's metrics, `embb_cost` and `objective`. Call it from the host.

    The arguments are those of `simulate`, but `mini_slots` is the total. It is split among 32 runs
    and, unless `redraw`, evenly among the states, of which each gets at least 256 a run. The
    amounts told to `progress` add up to 1.

    Example:
        intervals = queue.estimate(key, [1.0, 0.8], 0.5, queue.channel_states(2), mini_slots=10**5)
    """
    checks.size("mini_slots", mini_slots, *MINI_SLOTS_RANGE)
    each = max(256, math.ceil(mini_slots / RUNS / (1 if redraw else states.shape[0])))
    # What one packet can add to a run's mean, at most.
    one_packet = (1 if redraw else float(np.max(states.probability))) / each

    def run(index: Array, common: tuple[Array, Any]) -> Any:
        own = jax.random.fold_in(common[0], index)
        return simulate(
            own, common[1], arrival_rate, states, scheme, mini_slots=each, redraw=redraw
        )

    checked_policy(policy, arrival_rate, states, scheme)  # refuse by name while it is concrete
    rows, size = np.arange(RUNS), chunk_size(RUNS, 16)
    runs = map_rows(on_devices(run), rows, (key, policy), size, lambda n: progress(n / RUNS))
    per_packet = one_packet / max(arrival_rate, one_packet)
    return {
        name: rare_mean_interval(
            means, per_packet if name in ("loss", "waited_share") else one_packet
        )
        for name, means in runs._asdict().items()
        if name in _ESTIMATED
    }
