"""A cell's results, from its totals."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.cell.meters import Standard
from jaxran.cell.totals import Totals, count_limit
from jaxran.radio.timing import Timing


class Metrics(NamedTuple):
    """One cell's results. A slice with no users has an SSR of 1."""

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

    def scalars(self) -> dict[str, Any]:
        """The fields that have one value a cell, by name."""
        axes = jnp.ndim(self.urllc_ssr)
        values = self._replace(extra=None)._asdict() | (self.extra or {})
        return {k: v for k, v in values.items() if v is not None and jnp.ndim(v) == axes}


def summarise(totals: Totals, waiting: Array, valid: checks.Flag) -> Metrics:
    """The metrics so far, over any leading axes.

    A count too large for the integers in use (2^31 outside 64-bit mode) is -1, and makes the
    cell's real values NaN.
    """
    total, contents, own = totals.read(Standard), totals.contents, totals.own_meter()
    throughput_mbps = total["rate_mbps"].sum(axis=-1)
    share = total["rate_mbps"] / jnp.where(throughput_mbps > 0, throughput_mbps, 1)[..., None]
    spread = share.shape[-1] * jnp.sum(share**2, axis=-1)
    short, later = jnp.minimum(total["short"], 1), total["delivered"]
    by_age = -jnp.diff(later, append=jnp.zeros_like(later[..., :1]))
    arrived, ones = _sum(total["arrived"]), jnp.ones_like(throughput_mbps)
    metrics = Metrics(
        embb_throughput_mbps=throughput_mbps,
        embb_ssr=jnp.maximum(1 - short.sum(axis=-1) / max(short.shape[-1], 1), 0),
        embb_jain=1 / jnp.maximum(spread, 1),
        urllc_ssr=1 - total["unserved"],
        urllc_arrived=arrived,
        urllc_lost=_sum(total["lost"]),
        urllc_power_w=total["power_w"],
        punctured_share=total["punctured"] / jnp.maximum(total["embb_time"], 1e-30),
        violations=total["violations"],
        urllc_waited=later[..., 1:2].sum(axis=-1),
        urllc_delivered=later[..., 0],
        urllc_waiting=waiting.astype(int),
        urllc_mean_latency_ms=mean_latency_ms(by_age, contents.timing),
        urllc_p99_latency_ms=latency_quantile_ms(by_age, contents.timing, 0.99),
        embb_block_error=total["failed"] / jnp.maximum(total["blocks"], 1),
        urllc_lost_by_cause=total["causes"],
        urllc_delivered_by_age=by_age,
        embb_user_mbps=total["rate_mbps"],
        embb_user_ssr=1 - short,
        urllc_user_arrived=total["arrived"],
        urllc_user_lost=total["lost"],
        extra=own and own.finish(totals.read(own)),
    )
    return checks.nan_unless(valid & (arrived >= 0) & (total["blocks"] >= 0), metrics)._replace(
        errors_drawn=ones * contents.draws_errors,
        network_cells=ones * max(contents.network_cells, 1),
    )


def urllc_loss(metrics: Metrics, block_error: Any) -> Array:
    """Each cell's share of packets lost, to scheduling or in decoding; 0 if none arrived.

    Args:
        metrics: Of one cell or of many.
        block_error: The scenario's. It is added for each packet delivered, unless the link drew
            its decoding errors and so has counted them.
    """
    arrived, lost = metrics.urllc_arrived, metrics.urllc_lost
    undrawn = block_error * (1 - metrics.errors_drawn)
    loss = (lost + undrawn * (arrived - lost)) / (arrived + (arrived == 0))
    return loss + 0 * metrics.urllc_ssr  # NaN if the cell's results are


def mean_latency_ms(by_age: Array, timing: Timing) -> Array:
    """The mean latency of packets counted by age on the last axis; 0 if there are none."""
    counts = by_age.astype(float)
    middle_ms = timing.latency_ms(counts.shape[-1]) - timing.spread_ms / 2
    return jnp.sum(counts * middle_ms, axis=-1) / jnp.maximum(counts.sum(axis=-1), 1)


def latency_quantile_ms(by_age: Array, timing: Timing, level: float) -> Array:
    """The latency within which that share of the packets came; 0 if there are none."""
    counts = by_age.astype(float)
    later = jnp.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]  # at this age or more
    allowed = (1 - level) * later[..., :1]
    holds_it = (later > allowed) & (later - counts <= allowed)
    excess = (allowed - (later - counts)) / jnp.maximum(counts, 1)
    latency_ms = timing.latency_ms(counts.shape[-1]) - timing.spread_ms * excess
    return jnp.sum(jnp.where(holds_it, latency_ms, 0), axis=-1)


def _sum(counts: Array) -> Array:
    fits = (counts.astype(float).sum(axis=-1) < count_limit()) & jnp.all(counts >= 0, axis=-1)
    return jnp.where(fits, counts.sum(axis=-1), -1)
