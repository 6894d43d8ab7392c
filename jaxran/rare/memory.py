"""How many packets one event may take from a user, by how long its cause can last.

A count that has seen no loss allows for events that it has not met. Under a fade, a burst or a
stretch of a trace that outlasts a run, one of them takes every packet of that run.

Under NR a fade harms only a user that is near the edge of what its link can carry. There a few runs
on a weaker link show how much a deeper fade than any that was met would take.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.cell.metrics import Metrics
from jaxran.cell.state import link_of
from jaxran.radio import Bursts, Nr, Periodic, Trace
from jaxran.radio.fading import doppler_hz
from jaxran.radio.model import hook
from jaxran.rare.tilts import catalog
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

UNSEEN_EVENTS = -math.log(0.025)  # the upper limit of a Poisson count of 0
_WEAKER_DB = 12.0  # over the antennas: a deep fade of one PRB is then 16 times as common
_VISITS = 8  # of each row of a trace on average, after which none is likely to have been missed


class Memory(NamedTuple):
    """The slots for which a scenario's causes of loss last."""

    sudden: float  # of those that nothing warns of
    probed: float  # of fades and late reports under NR, which runs on a `weaker` link warn of
    trace: tuple[float, float]  # its longest log and its shortest row; zeros without one
    peak_to_mean: float

    @classmethod
    def of(cls, scenario: Scenario, config: SliceConfig) -> "Memory":
        """That of a concrete scenario. A model that says nothing of itself may last for ever."""
        models = {"traffic": scenario.traffic, "fading": scenario.fading}
        trace, is_nr = (0.0, 0.0), isinstance(scenario.phy, Nr)
        if scenario.interferers is not None:
            models["interference"] = scenario.interferers
        if scenario.layout is None and isinstance(scenario.channel, Trace):
            trace = _extent(scenario.channel)
        elif scenario.layout is None:
            models["channel"] = scenario.channel
        lasts = {name: _slots(name, model, scenario, config) for name, model in models.items()}
        has_speed = hasattr(scenario.fading, "speed_kmh")
        probed = lasts.pop("fading") if is_nr and has_speed else 0.0
        return cls(
            max(*lasts.values(), 1.0),
            max(probed, getattr(scenario.phy, "report_period_ms", 0) * is_nr),
            trace,
            float(hook(scenario.traffic, "peak_to_mean", 1.0)),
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


def limit_of_none(metrics: Metrics, scenario: Scenario, config: SliceConfig, slots: int) -> float:
    """The upper limit of the mean loss in cells that each ran once for `slots` and lost nothing."""
    arrived = np.asarray(metrics.urllc_arrived, float)
    event = Memory.of(scenario, config).event(arrived.mean() / slots, 1, slots)
    limit = min(UNSEEN_EVENTS * event / max(arrived.sum(), 1), 1)
    return float(limit + scenario.undrawn_error() * (1 - limit))


def check_restarts(scenario: Scenario, config: SliceConfig) -> None:
    """Refuse a channel that changes in time, if its runs could only start at its first slot."""
    channel = scenario.channel
    if scenario.layout is None and not isinstance(channel, Trace) and not hook(channel, "later"):
        checks.require(
            not catalog.reads("channel", channel, scenario, config).past,
            "the channel's state changes from slot to slot, so it needs a method "
            "later(key, state, link) that gives the same users' state at a random time",
        )


def _slots(name: str, model: Any, scenario: Scenario, config: SliceConfig) -> float:
    if (declared := hook(model, "memory_ms")) is not None:
        return float(declared)
    if type(model) is Periodic:
        return 0.0
    if type(model) is Bursts:
        return float(model.burst_ms)
    if name == "fading" and hasattr(model, "speed_kmh"):
        carrier_ghz, link = getattr(model, "carrier_ghz", None), link_of(scenario, "urllc")
        phase = max(2 * math.pi * float(doppler_hz(model.speed_kmh, carrier_ghz, link)) / 1e3, 1e-9)
        return max(2 / phase**2, 2 / phase)  # of a Gauss-Markov process's power, and of Jakes's
    reads = catalog.reads(name, model, scenario, config)
    return math.inf if reads.slot or reads.past else 0.0


def _extent(trace: Trace) -> tuple[float, float]:
    row_ms = np.asarray(trace.row_ms, float)
    rows = np.asarray([len(row_ms)] if trace.log_rows is None else trace.log_rows, int)
    return float(np.add.reduceat(row_ms, np.cumsum(rows) - rows).max()), float(row_ms.min())
