"""How many packets one event may take from a user, by how long its cause can last.

A count that has seen no loss allows for events that it has not met. An event takes the packets that
a user sends while its cause lasts: one packet at the least, and a whole run's at the most.

- Poisson or periodic packets, XR frames, Rayleigh fading and interference last a slot.
- The backlog of any flow on the same clock lasts for that flow's deadline, or the time in which its
  buffer fills, and with neither for a whole run. In mini-slots, a flow's own deadline is left out.
- A burst lasts `burst_ms`, at the load of a burst.
- Correlated fading lasts while its power stays alike, at the lowest speed of the flows that
  compete. At 3 km/h and 3.5 GHz that is 33 ms for `Tdl` and `Multipath`, and 535 ms for
  `GaussMarkov`.
- A trace lasts a whole run, until the runs have met each row eight times on average.
- A model of one's own lasts its `memory_ms`, or else a whole run.

Under NR a fade or a late report harms only a user that is near the edge of what its link can carry.
There, one more run for every ten has its SINR lowered by 12 dB over the number of antennas, which
makes a deep fade 16 times as common. Those runs are not counted. The worst of them sizes the event,
from a slot's packets up to those of the whole fade or report.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from jaxran import radio
from jaxran.cell.metrics import Metrics
from jaxran.flows import Flow, owner_of
from jaxran.radio.fading import doppler_hz
from jaxran.radio.model import Link, hook
from jaxran.rare.flows import with_packets
from jaxran.scenario import Scenario

UNSEEN_EVENTS = -math.log(0.025)  # the upper limit of a Poisson count of 0
_WEAKER_DB = 12.0  # over the antennas: a deep fade of one PRB is then 16 times as common
_VISITS = 8  # of each row of a trace on average, after which none is likely to have been missed
# By exact type, since a subclass may draw in any other way
_MOVING = (radio.GaussMarkov, radio.Multipath, radio.Tdl)
_MEMORYLESS = (
    *(radio.Poisson, radio.Files, radio.Periodic, radio.Xr, radio.Rayleigh, radio.Loaded),
    *(radio.Coupled, radio.LogDistance, radio.UrbanMacro, radio.UrbanMicro),
)


class Memory(NamedTuple):
    """The slots for which the causes of one flow's losses last."""

    sudden: float  # of those that nothing warns of
    probed: float  # of fades and late reports under NR, which runs on a `weaker` link warn of
    trace: tuple[float, float]  # its longest log and its shortest row; zeros without one
    peak_to_mean: float
    undeclared: tuple[str, ...]  # the models that say nothing of their memory

    @property
    def longest(self) -> float:
        """How long the slowest cause lasts, of any kind."""
        return max(self.sudden, self.probed, self.trace[0])

    @classmethod
    def of(cls, scenario: Scenario, name: str = "urllc") -> "Memory":
        """That of a concrete scenario. A model that declares nothing may last for ever."""
        flows, rivals = scenario.all_flows(), _rivals(scenario, name)
        flow, trace, is_nr = flows[name], (0.0, 0.0), isinstance(scenario.phy, radio.Nr)
        models = [("traffic", each.model) for each in rivals.values()]
        if scenario.interferers is not None:
            models.append(("interference", scenario.interferers))
        if scenario.blockage is not None:
            models.append(("blockage", scenario.blockage))
        if scenario.layout is None and isinstance(scenario.channel, radio.Trace):
            trace = _extent(scenario.channel)
        elif scenario.layout is None:
            models.append(("channel", scenario.channel))
        if type(scenario.fading) in _MOVING:
            fades = max(fade_ms(scenario, flows[owner_of(each, flows)]) for each in rivals)
        else:
            fades, models = 0.0, [*models, ("fading", scenario.fading)]
        lasts = [_lasts_ms(model) for _, model in models]
        undeclared = (part for (part, _), ms in zip(models, lasts, strict=True) if ms is None)
        # A backlog lasts while its packets may wait. In mini-slots, only other flows' count.
        queues = [
            holding_ms(each)
            for other, each in rivals.items()
            if each.mini_slots == flow.mini_slots
            and (other != name or not flow.mini_slots or flow.longest_ms is None)
        ]
        sudden = [math.inf if ms is None else ms for ms in lasts]
        return cls(
            max(*sudden, *queues, 0.0 if is_nr else fades, 1.0),
            max(fades, getattr(scenario.phy, "report_period_ms", 0)) if is_nr else 0.0,
            trace,
            float(hook(flow.model, "peak_to_mean", 1.0)),
            tuple(dict.fromkeys(undeclared)),
        )

    def event(self, load: Any, runs: Any, slots: Any, warning: Any = 0.0) -> np.ndarray:
        """The packets of an event that `runs` runs of `slots` measured slots have not met.

        `load` is the packets a slot that it strikes, and `warning` the most that a run on the
        weaker link has lost.
        """
        log_ms, row_ms = self.trace
        sudden = np.where(runs * (row_ms + slots) < _VISITS * log_ms, math.inf, self.sudden)
        least, most = (
            np.maximum(load * self.peak_to_mean * np.minimum(lasts, slots), 1)
            for lasts in (sudden, np.maximum(sudden, self.probed))
        )
        return np.clip(warning, least, most)


def weaker(scenario: Scenario) -> Scenario:
    """An NR scenario in which every user's SINR is lower."""
    name = "phy.implementation_loss_db"
    loss_db = operator.attrgetter(name)(scenario) + _WEAKER_DB / scenario.antennas
    return scenario.replace(**{name: min(loss_db, scenario.field(name).metadata["high"])})


def holding_ms(flow: Flow) -> float:
    """The time in which a queue that is never served starts to lose packets, or inf."""
    deadline_ms = math.inf if flow.longest_ms is None else flow.longest_ms
    bytes_per_ms = float(flow.load_per_ms() * flow.mean_bytes() * flow.peak_factor())
    if flow.buffer_bytes is None or not bytes_per_ms:
        return deadline_ms
    return min(deadline_ms, float(flow.buffer_bytes) / bytes_per_ms)


def limit_of_none(metrics: Metrics, scenario: Scenario, slots: int, flow: str = "urllc") -> float:
    """The upper limit of a flow's mean loss in cells that each ran once and lost nothing."""
    if flow not in metrics.flows:
        return 1.0
    own = metrics.flows[flow]
    arrived = np.sum(own.arrived, axis=-1, dtype=float)
    event = Memory.of(scenario, flow).event(arrived.mean() / slots, 1, slots)
    limit = min(UNSEEN_EVENTS * event / max(arrived.sum(), 1), 1)
    return float(limit + np.sum(own.undrawn) / max(np.sum(own.delivered), 1) * (1 - limit))


def comes_in_bursts(scenario: Scenario, name: str) -> bool:
    """Whether the packets that can cost a flow its own may arrive in any number at once."""
    return any(
        type(x.model) not in (radio.Periodic, radio.Xr) for x in _rivals(scenario, name).values()
    )


def _rivals(scenario: Scenario, name: str) -> dict[str, Flow]:
    """A flow, and those whose packets can cost it its own."""
    flows = scenario.all_flows()
    meets_all = not flows[name].mini_slots or scenario.is_coupled or scenario.slices
    others = (each for each in with_packets(scenario) if meets_all or flows[each].mini_slots)
    alike = (each for each in others if flows[each].is_up == flows[name].is_up)
    return {each: flows[each] for each in (name, *alike)}


def _lasts_ms(model: Any) -> float | None:
    if (declared := hook(model, "memory_ms")) is not None:
        return float(declared)
    if type(model) is radio.Bursts:
        return float(model.burst_ms)
    return 0.0 if type(model) in _MEMORYLESS else None


def fade_ms(scenario: Scenario, owner: Flow) -> float:
    """The time for which the power of one flow's users stays alike."""
    model: Any = scenario.fading
    if type(model) not in _MOVING:
        return 0.0
    speed_kmh = model.speed_kmh if owner.speed_kmh is None else owner.speed_kmh
    doppler = float(doppler_hz(speed_kmh, model.carrier_ghz, Link(scenario, "urllc", 1)))
    phase = max(2 * math.pi * doppler / 1000, 1e-9)
    jakes_ms = 2 / phase  # J0(2)^2 is 0.05
    return max(2 / phase**2, jakes_ms) if type(model) is radio.GaussMarkov else jakes_ms


def _extent(trace: radio.Trace) -> tuple[float, float]:
    row_ms = np.asarray(trace.row_ms, float)
    rows = np.asarray([len(row_ms)] if trace.log_rows is None else trace.log_rows, int)
    return float(np.add.reduceat(row_ms, np.cumsum(rows) - rows).max()), float(row_ms.min())
