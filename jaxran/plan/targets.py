"""An SLA as operators write it, user by user, and how each flow's users score against it."""

from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.cell.flow_metrics import FlowMetrics
from jaxran.flows import Flow
from jaxran.plan.sla import Verdict
from jaxran.rare.evidence import Estimates
from jaxran.rare.flows import undrawn
from jaxran.rare.results import Losses, user_share
from jaxran.rare.study import LOWEST_TARGET
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import SATISFIED_AT
from jaxran.settings import Settings, number

USUAL_SHARE = 0.95


class Target(NamedTuple):
    """What a flow's users must each get, and the share of them who must. None is no target."""

    user_share: float
    rate_mbps: float | None
    loss: float | None
    deadline_ms: float | None
    availability: float | None


class UserSla(Settings):
    """Every flow's own targets: its rate, loss, deadline, availability and share of users.

    A field that is set replaces theirs: `urllc_*` for flows in mini-slots, and `embb_*` for others.

    Example:
        UserSla(urllc_loss=1e-5, urllc_user_share=0.95, embb_user_share=0.9)
    """

    urllc_loss: Any = number(
        None, LOWEST_TARGET, 1, doc="The share of its packets that a user in mini-slots may lose"
    )
    urllc_user_share: Any = number(
        None, 0.01, 0.999, doc="The share of URLLC users who must keep to that loss"
    )
    embb_user_share: Any = number(
        None, 0.01, 0.999, doc="The share of the other users who must meet their targets"
    )

    def targets(self, scenario: Scenario) -> dict[str, Target]:
        """Those of each flow that has users. It refuses one that nothing can meet."""

        def of(name: str, flow: Flow) -> Target:
            share = self.urllc_user_share if flow.mini_slots else self.embb_user_share
            loss = (flow.mini_slots and self.urllc_loss) or flow.target()
            checks.require(
                not flow.load_per_ms() or loss > undrawn(scenario, name),
                f"the loss of {name} must be above block_error ({scenario.block_error:g}), the "
                f"share of packets that decoding loses under any config; got {loss:g}",
            )
            return Target(
                share or flow.user_share or USUAL_SHARE,
                flow.min_rate_mbps or None,
                loss if flow.has_packets else None,
                flow.longest_ms,
                flow.availability,
            )

        flows, rows = scenario.all_flows(), scenario.rows()
        checks.require(any(rows.values()), "there are no users to plan for")
        return {name: of(name, flow) for name, flow in flows.items() if rows[name]}


class FlowScore(NamedTuple):
    """One flow on fresh cells, with 95 % intervals."""

    verdict: Verdict
    target: Target
    users: Interval  # the share shown to meet every target
    undecided: float  # the share shown neither to meet them nor to miss one
    throughput_mbps: Interval  # a cell's
    loss: Estimates | None  # over all packets
    method: str | None  # of that loss
    cause: str | None  # of the most misses, if there are any: "rate", or a cause of loss


class UserScore(NamedTuple):
    """One candidate on fresh cells. The fields after `flows` repeat those of eMBB and URLLC."""

    cells: int
    flows: dict[str, FlowScore]
    urllc_users: Interval
    undecided: float
    embb_users: Interval
    embb_throughput_mbps: Interval  # of all the full buffers
    urllc_loss: Estimates


class RoughScore(NamedTuple):
    """One candidate in the race, where losses are judged cheaply and have no intervals."""

    cells: int
    flows: dict[str, float]  # the share of each one's users that seems to meet its targets
    urllc_users: float
    embb_users: float
    embb_throughput_mbps: float
    urllc_loss: float


def rate_share(own: FlowMetrics, flow: Flow) -> np.ndarray:
    """[..., users] each one's mean rate over its minimum, up to 2. An empty queue needs none."""
    factors = 1 if flow.min_rate_factors is None else flow.min_rate_factors
    least_mbps = SATISFIED_AT * (flow.min_rate_mbps or 0) * factors
    share = np.minimum((own.throughput_mbps + 1e-30) / np.maximum(least_mbps, 1e-31), 2)
    return np.maximum(share, flow.has_packets & (own.ssr >= 1 - 1e-6))


def verdict_on(share: Interval, needed: float, losses: Losses | None) -> Verdict:
    """Whether the share of a flow's users who meet its targets is that high."""
    if share.low >= needed or share.high < needed:
        return "met" if share.low >= needed else "not met"
    if losses is None:
        return "too few cells"
    # The undecided may yet tip the share either way.
    hoped, feared = (
        user_share(flags, losses.network_cells, losses.sends)
        for flags in (~losses.misses, losses.meets)
    )
    return "too few slots" if hoped.low >= needed or feared.high < needed else "too few cells"


def worst_of(verdicts: Any) -> Verdict:
    """The verdict on all of some flows."""
    order: tuple[Verdict, ...] = "not met", "too few cells", "too few slots", "met"
    return min(verdicts, key=order.index)
