"""The results of each flow's users, from a lane's totals. Cells may lead the axes."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import tallies
from jaxran.cell.delivery import CAUSES, LONGEST_RUN
from jaxran.cell.lanes import Lane, Structure
from jaxran.cell.setup import Setup
from jaxran.cell.state import Dynamics
from jaxran.cell.tallies import expected_by_cause, middle_age
from jaxran.ops.cells import each_cell, width


class FlowMetrics(NamedTuple):
    """One flow's results, from `metrics.flows[name]`.

    The last axis of every field is the flow's users in the cell. A full buffer has no packets, so
    its counts and its latencies are 0.

    Attributes:
        present: 1, or 0 for a row that holds no user.
        throughput_mbps: The mean rate that got through.
        prb_share: Its share of all the PRBs in its direction, over the time in which they can send.
        ssr: The share of TTIs or windows at the minimum rate, or of mini-slots with no loss.
        satisfied: 1 if the run met both its minimum rate and its loss target.
        loss: The share that was lost of the packets that arrived, with `undrawn`.
        arrived: The packets that came.
        delivered: Those that got through.
        lost: Those that did not.
        waiting: Those not yet delivered or lost when the run ended.
        lost_by_cause: [causes, users] in the order of `jaxran.cell.delivery.CAUSES`.
        undrawn: Packets that count as delivered, but that a link which draws no errors loses.
        expected_lost: `lost` and `undrawn`, with last attempts' chances in place of draws.
        expected_by_cause: [causes, users] the parts of `expected_lost`.
        extrapolated: The part of `expected_lost` that no measured error curve covers.
        arrived_bits: As `arrived`, in bits.
        delivered_bits: As `delivered`, in bits.
        lost_bits: As `lost`, in bits.
        waiting_bits: As `waiting`, in bits.
        mean_backlog: Packets in the system, just after each tick's arrivals.
        mean_latency_ms: The mean over delivered packets.
        max_latency_ms: The longest of those latencies.
        latency_counts: [bins, users] packets. `metrics.flows.latency_bins_ms(name)` has the bins.
        perceived_mbps: The mean of a packet's bits over its latency, as for files.
        unavailability: The share of time in runs of losses that outlast the survival time.
        loss_runs: [8, users] runs of 1, 2 ... 8 or more losses, given a survival time.

    Example:
        flow = metrics.flows["urllc"]
        print(flow.loss.max(), flow.mean_latency_ms)
    """

    present: Array
    throughput_mbps: Array
    prb_share: Array
    ssr: Array
    satisfied: Array
    loss: Array
    arrived: Array
    delivered: Array
    lost: Array
    waiting: Array
    lost_by_cause: Array
    undrawn: Array
    expected_lost: Array
    expected_by_cause: Array
    extrapolated: Array
    arrived_bits: Array
    delivered_bits: Array
    lost_bits: Array
    waiting_bits: Array
    mean_backlog: Array
    mean_latency_ms: Array
    max_latency_ms: Array
    latency_counts: Array
    perceived_mbps: Array
    unavailability: Array
    loss_runs: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Flows(Mapping[str, FlowMetrics]):
    """Each flow's `FlowMetrics` by its name. A flow with no users is left out."""

    lanes: dict[str, FlowMetrics]
    structure: Structure = dataclasses.field(metadata={"static": True})

    def __getitem__(self, name: str) -> FlowMetrics:
        if (lane := self.structure.lane_of(name)) is None:
            raise KeyError(name)
        return FlowMetrics(*(values[..., lane.span(name)] for values in self.lanes[lane.name]))

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.structure.flows if self.structure.lane_of(name))

    def __len__(self) -> int:
        return sum(len(lane.members) for lane in self.structure.lanes)

    def latency_bins_ms(self, name: str) -> np.ndarray:
        """[2, bins] the least and the greatest latency in each bin of a flow's `latency_counts`."""
        lane: Any = self.structure.lane_of(name)
        least_ms = lane.timing.latency_ms(lane.bins[:-1]) - lane.timing.spread_ms
        return np.stack([least_ms, lane.timing.latency_ms(lane.bins[1:] - 1)])


def of_lane(lane: Lane, slots: Array, total: dict[str, Array]) -> FlowMetrics:
    """The results of all of a lane's rows."""
    real = 0 * total["prbs"]
    values = _of_packets(lane, total) if "arrived" in total else of_no_packets(real)
    sent_bits = values["delivered_bits"] + total.get("progress_bits", 0)
    throughput_mbps = jnp.maximum(sent_bits, 0) / (1000 * jnp.maximum(slots, 1)[..., None])
    is_met: Any = values["loss"] <= total.get("loss_target", 1)
    if lane.mini_slots:
        ssr = 1 - total["unserved"]
    else:
        throughput_mbps = jnp.where(lane.by_row("has_packets"), throughput_mbps, total["rate_mbps"])
        ssr, is_met = 1 - jnp.minimum(total["short"], 1), is_met & (total["surplus_mbps"] >= 0)
    return FlowMetrics(
        present=total["present"],
        throughput_mbps=throughput_mbps,
        prb_share=total["prbs"] / jnp.maximum(total["time"], 1e-30)[..., None],
        ssr=ssr,
        satisfied=is_met * total["present"],
        **values,
    )


def of_slot(values: dict[str, dict[str, Any]], after: Dynamics, setup: Setup) -> Flows:
    """The results of the one slot whose tally is `values`. Arrays end in an axis of cells.

    A packet's bits count when all of it has arrived, since a part may yet be lost.
    """
    endings = tallies.endings(after, setup)

    def one_lane(lane: Lane) -> FlowMetrics:
        own: dict[str, Any] = values[lane.name] | endings[lane.name] | {"progress_bits": 0}
        total = {}
        for name, (kind, shape) in tallies.quantities(lane).items():
            value = own[name].value() if kind == "rare" else own[name]
            value = jnp.asarray(value, int if kind in ("count", "rare") else float)
            total[name] = jnp.broadcast_to(value, (*shape, width(after.slot)))
        return each_cell(functools.partial(of_lane, lane, jnp.ones(())), total)

    return Flows({lane.name: one_lane(lane) for lane in setup.structure.lanes}, setup.structure)


def of_no_packets(real: Array) -> dict[str, Array]:
    """The fields from `loss` on, for users who have no packets. `real` is zeros."""
    whole = real.astype(int)
    axes = {"lost_by_cause": len(CAUSES), "latency_counts": 1, "loss_runs": LONGEST_RUN}
    return (
        dict.fromkeys(FlowMetrics._fields[FlowMetrics._fields.index("loss") :], real)
        | dict.fromkeys(("arrived", "delivered", "lost", "waiting"), whole)
        | {name: whole[..., None, :].repeat(length, axis=-2) for name, length in axes.items()}
        | {"expected_by_cause": real[..., None, :].repeat(len(CAUSES), axis=-2)}
    )


def _of_packets(lane: Lane, total: dict[str, Array]) -> dict[str, Array]:
    later, timing, real = total["later"], lane.timing, total["chance"].dtype
    if "much_later" in total:
        later = jnp.concatenate([later, total["much_later"]], axis=-2)
    counts = -jnp.diff(later, axis=-2, append=jnp.zeros_like(later[..., :1, :]))
    arrived, delivered, lost = total["arrived"], later[..., 0, :], total["lost"].sum(axis=-2)
    undrawn = total["chance"] * (lane.mini_slots and not lane.draws_errors)
    packets = {"arrived": arrived, "delivered": delivered, "lost": lost}
    bits = {
        f"{k}_bits": total.get(f"{k}_bits", n * total["packet_bits"]) for k, n in packets.items()
    }

    middle_ms = timing.latency_ms(middle_age(lane.bins[:-1]))[:, None] - timing.spread_ms / 2
    some = jnp.maximum(delivered, 1)
    latency_ms = (
        jnp.sum(counts * middle_ms.astype(real), -2) + total.get("excess_age", 0) / timing.ticks
    )
    pace = jnp.sum(counts / middle_ms.astype(real), -2) + total.get("excess_pace", 0)
    unfinished_mbps = total.get("unfinished_mbps", 0)
    perceived_mbps = pace * bits["delivered_bits"] / some / 1000 + unfinished_mbps
    oldest = total["oldest"] if "oldest" in total else jnp.sum(later[..., 1:, :] > 0, axis=-2)
    expected = expected_by_cause(total, -2)
    no_runs = jnp.repeat(0 * arrived[..., None, :], LONGEST_RUN, axis=-2)
    return {
        **packets,
        **bits,
        "loss": jnp.minimum((lost + undrawn) / jnp.maximum(arrived, 1), 1),
        "waiting": total["waiting"].astype(int),
        "waiting_bits": total["waiting_bits"],
        "lost_by_cause": total["lost"],
        "undrawn": undrawn,
        "expected_lost": expected.sum(axis=-2),
        "expected_by_cause": expected,
        "extrapolated": total.get("extrapolated", 0 * undrawn),
        "mean_backlog": total["backlog"],
        "mean_latency_ms": latency_ms / some,
        "max_latency_ms": jnp.where(delivered > 0, timing.latency_ms(oldest), 0).astype(real),
        "latency_counts": counts,
        "perceived_mbps": perceived_mbps / jnp.maximum(delivered + (unfinished_mbps > 0), 1),
        "unavailability": total.get("down", 0) / jnp.maximum(delivered + lost, 1).astype(real),
        "loss_runs": total.get("runs", no_runs),
    }
