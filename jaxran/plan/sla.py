"""An agreement by cells, and how a config's cells score against it."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from jaxran import checks
from jaxran.cell import summary
from jaxran.cell.metrics import Metrics, urllc_loss
from jaxran.rare.flows import undrawn
from jaxran.run.intervals import Interval, binomial_interval, binomial_limits, share_interval
from jaxran.scenario import Scenario
from jaxran.settings import Settings, number

FRESH = 4  # cells to confirm on, for each one searched
USUAL_SLOTS = 100
_LOSSES_EXPECTED = 3  # a cell at the target then shows no loss less than 5 % of the time

Verdict = Literal["met", "not met", "too few cells", "too few slots"]


def has_pair(scenario: Scenario) -> bool:
    """Whether the downlink has only a full buffer named embb and mini-slots named urllc."""
    downlink = {name: flow for name, flow in scenario.all_flows().items() if not flow.is_up}
    return bool(downlink) and scenario.unchecked(flows=downlink).is_pair


def check_has_pair(scenario: Scenario) -> None:
    """Refuse a scenario of which an `Sla` says nothing, or whose demand differs between cells."""
    advice = "Leave it out to plan for the flows' own targets"
    checks.require(
        has_pair(scenario),
        "an SLA by cells is for a full buffer named embb and packets in mini-slots named urllc, "
        f"so it takes no other flows in the downlink and no named slices. {advice}",
    )
    for name, flow in scenario.all_flows().items():
        for field in ("network_users", "cell_load_factors"):
            checks.require(
                getattr(flow, field) is None,
                f"an SLA by cells needs the same demand in each, and {name} sets {field}. {advice}",
            )


def room_under(loss: float, scenario: Scenario) -> float:
    """What the link's undrawn errors leave of a loss that URLLC may have. It must be something."""
    checks.require(
        loss > undrawn(scenario, "urllc"),
        f"urllc_loss must be above block_error ({scenario.block_error:g}), the share of packets"
        f" that decoding loses under any config; got {loss:g}",
    )
    return loss - undrawn(scenario, "urllc")


class Sla(Settings):
    """At least `cell_share` of the cells must each meet both targets.

    Example:
        Sla(embb_ssr=0.8, urllc_loss=0.01, cell_share=0.9)
    """

    embb_ssr: Any = number(0.6, 0, 1, doc="The eMBB SSR that a cell must reach")
    urllc_loss: Any = number(
        0.01, 0, 1, doc="The share of URLLC packets that a cell, or by users a user, may lose"
    )
    cell_share: Any = number(0.6, 0.01, 0.999, doc="The share of cells that must meet both")

    def slots_needed(self, scenario: Scenario) -> int:
        """The shortest run in which a cell that loses no packet has shown that it complies."""
        packets_per_slot = float(scenario.total_load_per_ms())
        if packets_per_slot == 0:
            return 1
        room = room_under(self.urllc_loss, scenario)
        return math.ceil(min(_LOSSES_EXPECTED / room / packets_per_slot, 1e18))

    def cells_needed(self, cells: int) -> int:
        """How many of `cells` must comply to show the share. It may be more than `cells`."""
        return int(np.sum(binomial_limits(np.arange(cells + 1), cells)[1] < self.cell_share))

    def judge(self, metrics: Metrics, block_error: Any) -> tuple[np.ndarray, np.ndarray]:
        """Whether each cell meets the eMBB target, and whether it meets URLLC's."""
        embb = metrics.embb_ssr >= self.embb_ssr - 1e-6  # 3 users of 5 are 0.6 in float32 too
        return np.asarray(embb), np.asarray(urllc_loss(metrics, block_error) <= self.urllc_loss)

    def complies(self, metrics: Metrics, block_error: Any) -> np.ndarray:
        """Whether each cell meets both targets."""
        return np.logical_and(*self.judge(metrics, block_error))

    def might_comply(self, metrics: Metrics, event: float = 1.0) -> np.ndarray:
        """`complies`, in favour of a cell with few packets, which it may lose `event` at a time."""
        lost = np.asarray(metrics.urllc_lost) / event
        allowed = self.urllc_loss * metrics.urllc_arrived / event
        by_chance = (lost == 0) | (special.gammainc(np.maximum(lost, 1 / event), allowed) > 0.025)
        return self.judge(metrics, 0.0)[0] & by_chance

    def closeness(self, metrics: Metrics, block_error: Any) -> np.ndarray:
        """From 0 to 1, how near each cell is to the targets. It orders configs that tie."""
        embb = np.minimum(metrics.embb_ssr - self.embb_ssr, 0)
        urllc = np.minimum(self.urllc_loss - np.asarray(urllc_loss(metrics, block_error)), 0)
        return np.nan_to_num(1 + (embb + urllc) / 2)


class Score(NamedTuple):
    """One config on some cells, with 95 % intervals."""

    cells: int
    cell_share: Interval  # of cells that meet both targets
    embb_cell_share: float  # that meet eMBB's
    urllc_cell_share: float
    embb_throughput_mbps: Interval
    embb_ssr: Interval
    urllc_loss: Interval  # over the packets of all the cells
    loss_seen: bool


def score(sla: Sla, metrics: Metrics, block_error: float) -> Score:
    """Score one config's [cells] metrics."""
    embb, urllc = sla.judge(metrics, block_error)
    means = summary.estimates(metrics, block_error)
    return Score(
        len(embb),
        cell_share(embb & urllc, metrics),
        float(embb.mean()),
        float(urllc.mean()),
        means["embb_throughput_mbps"],
        means["embb_ssr"],
        means["urllc_loss"],
        bool(np.any(metrics.urllc_lost)),
    )


def cell_share(flags: np.ndarray, metrics: Metrics) -> Interval:
    """The share of the cells of `metrics` whose flag is true. Coupled cells count by network."""
    networks = summary.by_network(flags, metrics)
    if networks.shape[-1] == 1:
        return binomial_interval(flags)
    return share_interval(networks.sum(axis=-1), np.ones_like(networks).sum(axis=-1))
