"""A cell's results, from its totals."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.flow_metrics import FlowMetrics, Flows, of_lane, of_no_packets
from jaxran.cell.record import in_four
from jaxran.cell.totals import METER, Totals, count_limit


class Metrics(NamedTuple):
    """One cell's results. Those of many cells have a leading axis of cells.

    The `embb_` and `urllc_` fields are those of the flows named embb and urllc, and `flows` has a
    `FlowMetrics` for every flow. A field is one number unless it is by user, age, cause, MCS or
    rank. Its name ends in its unit if it has one, and counts are packets. An SSR is the share of
    time in which users are satisfied; with no users it is 1. The manual's page on the model defines
    the fields.

    Example:
        metrics = simulate(key, scenario, config, slots=100)
        print(metrics.embb_throughput_mbps, metrics.flows["urllc"].loss)
    """

    embb_throughput_mbps: Array  # sum over users after punctures, mean over time
    embb_ssr: Array  # share of (user, TTI) pairs at the minimum rate (Setayesh, eq. 14)
    embb_jain: Array  # Jain's index of the users' mean rates
    urllc_ssr: Array  # share of (user, mini-slot) pairs with no packet lost (eq. 21)
    urllc_arrived: Array  # packets
    urllc_lost: Array  # packets
    urllc_power_w: Array  # mean over time
    punctured_share: Array  # of the eMBB slice's PRB-time
    violations: Array  # allocations that the referee voided
    urllc_waited: Any = 0  # packets delivered later than the mini-slot of their arrival
    urllc_delivered: Any = None  # packets
    urllc_waiting: Any = None  # packets queued, or awaiting another attempt, when the run ended
    urllc_mean_latency_ms: Any = None  # of delivered packets; 0 if there were none
    urllc_p99_latency_ms: Any = None
    embb_block_error: Any = None  # share of transport blocks that failed
    urllc_lost_by_cause: Any = None  # [4] packets: prbs, power, decoding, timing
    urllc_delivered_by_age: Any = None  # [ages] packets, by the mini-slots that they waited
    embb_user_mbps: Any = None  # [embb users]
    embb_user_ssr: Any = None  # [embb users]
    urllc_user_arrived: Any = None  # [urllc users]
    urllc_user_lost: Any = None  # [urllc users]
    errors_drawn: Any = 0.0  # 1 if `urllc_lost` has the packets that failed to decode
    network_cells: Any = 1.0  # cells that make one independent sample
    extra: Any = None  # the results of the scenario's own meter, by name
    flows: Any = None  # each flow's `FlowMetrics`, by name
    blocks_by_mcs: Any = None  # [entries] the downlink's first attempts in flows by slot, under NR
    blocks_by_rank: Any = None  # [layers] likewise, if there can be more than one layer
    uplink_blocks_by_mcs: Any = None

    def flow(self, name: str) -> FlowMetrics:
        """`flows[name]`, or results with an empty axis of users if there is no such entry."""
        return self.flows.get(name) or _no_users(self.urllc_ssr)

    def scalars(self) -> dict[str, Any]:
        """The fields that have one value a cell, by name."""
        axes = jnp.ndim(self.urllc_ssr)
        values = self._replace(extra=None, flows=None)._asdict() | (self.extra or {})
        return {k: v for k, v in values.items() if v is not None and jnp.ndim(v) == axes}


def summarise(totals: Totals, valid: checks.Flag) -> Metrics:
    """The metrics so far, over any leading axes.

    A count too large for the integers in use (2^31 outside 64-bit mode) is -1, and makes the
    cell's real values NaN.
    """
    (slots, total), contents = totals.read(), totals.contents
    structure, ones = contents.structure, jnp.ones_like(slots)
    lanes = {lane.name: of_lane(lane, slots, total[lane.name]) for lane in structure.lanes}
    flows, by_slot, by_mini = Flows(lanes, structure), total.get("embb", {}), total.get("urllc", {})
    embb, urllc = (flows.get(name) or _no_users(slots) for name in ("embb", "urllc"))
    lane = structure.lane_of("urllc")
    by_age = _sum(urllc.latency_counts)
    if lane is None:
        by_age = jnp.repeat(by_age, contents.ages, axis=-1)
    elif not lane.is_endless:
        by_age = _spread(by_age, lane.bins)[..., : contents.ages]
    by_cause = _sum(urllc.lost_by_cause)
    delivered, none = _sum(urllc.delivered), jnp.zeros(slots.shape, int)

    def of_lanes(name: str) -> Array:
        return sum((total[lane].get(name, none) for lane in lanes), none)

    metrics = Metrics(
        **_of_rates(embb),
        urllc_ssr=_mean_over_users(urllc.ssr, urllc),
        urllc_arrived=_sum(urllc.arrived),
        urllc_lost=_sum(urllc.lost),
        urllc_power_w=by_mini.get("power_w", 0 * ones),
        punctured_share=by_slot.get("punctured", 0) / jnp.maximum(by_slot.get("time", ones), 1e-30),
        violations=of_lanes("violations"),
        urllc_waited=delivered - by_age[..., 0],
        urllc_delivered=delivered,
        urllc_waiting=_sum(urllc.waiting),
        urllc_mean_latency_ms=jnp.sum(urllc.mean_latency_ms * urllc.delivered, -1)
        / jnp.maximum(delivered, 1),
        urllc_p99_latency_ms=0 * ones,
        embb_block_error=of_lanes("failed") / jnp.maximum(of_lanes("blocks"), 1),
        urllc_lost_by_cause=in_four(by_cause, -1),
        urllc_delivered_by_age=by_age,
        embb_user_mbps=embb.throughput_mbps,
        embb_user_ssr=embb.ssr,
        urllc_user_arrived=urllc.arrived,
        urllc_user_lost=urllc.lost,
        extra=contents.meter and contents.meter.finish(total.get(METER, {})),
        flows=flows,
        blocks_by_mcs=by_slot.get("by_mcs"),
        blocks_by_rank=by_slot.get("by_rank"),
        uplink_blocks_by_mcs=total.get("embb_up", {}).get("by_mcs"),
    )
    if lane is not None:
        counts, bins_ms = urllc.latency_counts.sum(axis=-1), flows.latency_bins_ms("urllc")
        metrics = metrics._replace(urllc_p99_latency_ms=latency_quantile_ms(counts, bins_ms, 0.99))
    for each in lanes.values():
        valid &= _sum(each.arrived) >= 0
    return checks.nan_unless(valid & (by_slot.get("blocks", none) >= 0), metrics)._replace(
        errors_drawn=ones * contents.draws_errors,
        network_cells=ones * max(structure.network_cells, 1),
    )


def pooled(metrics: Metrics) -> Metrics:
    """Metrics whose eMBB fields cover all flows by slot, and whose URLLC fields cover all packets.

    So a reward or an SLA that was made for the papers' two flows applies to any.
    """
    lanes, structure = metrics.flows.lanes, metrics.flows.structure
    changes = _of_rates(lanes["embb"]) if "embb" in lanes else {}
    if lanes:

        def added(field: str) -> Array:
            return sum(_sum(getattr(each, field)) for each in lanes.values())  # type: ignore[return-value]

        by_cause, arrived, lost = added("lost_by_cause"), added("arrived"), added("lost")
        changes |= {
            "urllc_arrived": arrived,
            "urllc_lost": lost,
            "urllc_delivered": added("delivered"),
        }
        changes["urllc_lost_by_cause"] = in_four(by_cause, -1)
    if structure.lane("urllc"):
        changes["urllc_ssr"] = _mean_over_users(lanes["urllc"].ssr, lanes["urllc"])
    return metrics._replace(**changes)


def urllc_loss(metrics: Metrics, block_error: Any) -> Array:
    """Each cell's share of packets lost, to scheduling or in decoding; 0 if none arrived.

    Args:
        metrics: Of one cell or of many.
        block_error: The scenario's. It is added for each packet delivered, unless the link drew
            its decoding errors and so has counted them.

    Returns:
        A share from 0 to 1: one number, or [cells].

    Example:
        loss = urllc_loss(metrics, scenario.block_error)
    """
    arrived, lost = metrics.urllc_arrived, metrics.urllc_lost
    undrawn = block_error * (1 - metrics.errors_drawn)
    loss = (lost + undrawn * (arrived - lost)) / (arrived + (arrived == 0))
    return loss + 0 * metrics.urllc_ssr  # NaN if the cell's results are


def latency_quantile_ms(counts: Any, bins_ms: np.ndarray, level: float) -> Any:
    """The latency within which that share of the packets came; 0 if there are none.

    `counts` has the packets of each bin on its last axis. Within a bin they are spread evenly.
    """
    xp: Any = np if isinstance(counts, np.ndarray) else jnp
    counts, (least_ms, most_ms) = counts.astype(float), bins_ms
    later = xp.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]  # in this bin or a later one
    allowed = (1 - level) * later[..., :1]
    holds_it = (later > allowed) & (later - counts <= allowed)
    excess = (allowed - (later - counts)) / xp.maximum(counts, 1)
    latency_ms = most_ms.astype(counts.dtype) - (most_ms - least_ms).astype(counts.dtype) * excess
    return xp.sum(xp.where(holds_it, latency_ms, 0), axis=-1)


def _of_rates(flow: FlowMetrics) -> dict[str, Array]:
    throughput_mbps = flow.throughput_mbps.sum(axis=-1)
    share = flow.throughput_mbps / jnp.where(throughput_mbps > 0, throughput_mbps, 1)[..., None]
    spread = flow.present.sum(axis=-1) * jnp.sum(share**2, axis=-1)
    return {
        "embb_throughput_mbps": throughput_mbps,
        "embb_ssr": _mean_over_users(flow.ssr, flow),
        "embb_jain": 1 / jnp.maximum(spread, 1),
    }


def _mean_over_users(ssr: Array, flow: FlowMetrics) -> Array:
    short = jnp.sum((1 - ssr) * flow.present, axis=-1)
    return jnp.maximum(1 - short / jnp.maximum(flow.present.sum(axis=-1), 1), 0)


def _no_users(slots: Array) -> FlowMetrics:
    xp: Any = np if isinstance(slots, np.ndarray) else jnp
    real = xp.zeros((*slots.shape, 0), slots.dtype)
    return FlowMetrics(real, real, real, real, real, **of_no_packets(real))


def _spread(counts: Array, bins: np.ndarray) -> Array:
    """[..., ages] counts by bin, spread evenly over each bin's ages."""
    widths = np.diff(bins)
    if widths.max() == 1:
        return counts
    width, start = (np.repeat(x, widths) for x in (widths, bins[:-1]))
    counts = counts[..., np.repeat(np.arange(len(widths)), widths)]
    return counts // width + (np.arange(bins[-1]) - start < counts % width)


def _sum(counts: Array) -> Array:
    fits = (counts.astype(float).sum(axis=-1) < count_limit()) & jnp.all(counts >= 0, axis=-1)
    return jnp.where(fits, counts.sum(axis=-1), -1)
