"""Estimates over many cells. The independent samples are cells, or coupled networks."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxran.cell.meters import Field, Meter
from jaxran.cell.metrics import Metrics, latency_quantile_ms, urllc_loss
from jaxran.cell.record import CAUSES
from jaxran.run.intervals import Interval, mean_limits, share_limits
from jaxran.scenario import Scenario

FIELDS = {
    "embb_throughput_mbps": Field("Mbit/s", "eMBB throughput (Mbit/s)"),
    "embb_ssr": Field("1", "eMBB SSR"),
    "embb_jain": Field("1", "eMBB fairness (Jain)"),
    "urllc_ssr": Field("1", "URLLC SSR"),
    "urllc_loss": Field("1", "URLLC loss", "share", of=("urllc_lost", "urllc_arrived")),
    "urllc_arrived": Field("packets", "URLLC packets arrived", "count"),
    "urllc_lost": Field("packets", "URLLC packets lost", "count"),
    "urllc_power_w": Field("W", "URLLC power (W)"),
    "punctured_share": Field("1", "Share of eMBB punctured"),
    "violations": Field("allocations", "Violations", "count"),
    "urllc_waited": Field("packets", "URLLC packets that waited", "count"),
    "urllc_waited_share": Field(
        "1",
        "Share of delivered URLLC packets that waited",
        "share",
        of=("urllc_waited", "urllc_delivered"),
    ),
    "urllc_delivered": Field("packets", "URLLC packets delivered", "count"),
    "urllc_waiting": Field("packets", "URLLC packets waiting at the end", "count"),
    "urllc_mean_latency_ms": Field("ms", "URLLC mean latency (ms)", of=("urllc_delivered",)),
    "urllc_p99_latency_ms": Field("ms", "A cell's p99 URLLC latency (ms)", of=("urllc_delivered",)),
    "embb_block_error": Field("1", "eMBB block error rate"),
    **{
        f"urllc_loss_{cause}": Field(
            "1", f"URLLC loss to {cause}", "share", of=(f"lost_{cause}", "urllc_arrived")
        )
        for cause in CAUSES
    },
}
OF_LANES = ("urllc_power_w", "punctured_share", "violations", "embb_block_error")  # of any flows
UNITS = {name: field.unit for name, field in FIELDS.items()}
LABELS = {name: field.label for name, field in FIELDS.items()}


def fields_of(meter: Meter | None) -> dict[str, Field]:
    """`FIELDS`, and those of a scenario's own meter that have one value a cell."""
    own = {} if meter is None else meter.fields
    return FIELDS | {name: field for name, field in own.items() if not field.axes}


def of_absent_flows(scenario: Scenario) -> set[str]:
    """Those of `FIELDS` that describe the flow named embb or urllc, if there is no such flow."""
    absent = {"embb", "urllc"} - scenario.all_flows().keys()
    return {name for name in FIELDS if name.partition("_")[0] in absent} - set(OF_LANES)


def per_cell(metrics: Metrics, block_error: Any, meter: Meter | None = None) -> dict[str, Any]:
    """Every metric that has one value a cell, by name. A share of no packets is 0."""
    values = _by_name(metrics)
    spoiled = 0 * values["urllc_ssr"]  # NaN if the cell's results are
    fields = _present(values, meter)
    for name, field in fields.items():
        if field.kind == "share":
            events, trials = (values[count] for count in field.of)
            values[name] = events / np.maximum(trials, 1) + spoiled
    values["urllc_loss"] = np.asarray(urllc_loss(metrics, block_error))
    if "urllc_loss_decoding" in fields:
        counted = values["urllc_lost"] / np.maximum(values["urllc_arrived"], 1)
        undrawn = block_error * (1 - values["errors_drawn"]) * (values["urllc_arrived"] > 0)
        values["urllc_loss_decoding"] = values["urllc_loss_decoding"] + undrawn * (1 - counted)
    return {name: values[name] for name in fields}


def estimates(
    metrics: Metrics, block_error: float, meter: Meter | None = None
) -> dict[str, Interval]:
    """Each metric's mean with its 95 % interval. Shares of packets pool those of all cells."""
    axes = np.ndim(metrics.urllc_ssr)
    cells = np.size(metrics.urllc_ssr)

    def as_one_row(leaf: Any) -> np.ndarray:
        if np.ndim(leaf) < axes:
            return np.broadcast_to(leaf, (1, cells))
        return np.reshape(leaf, (1, cells, *np.shape(leaf)[axes:]))

    limits = estimates_by_row(jax.tree.map(as_one_row, metrics), np.array([block_error]), meter)
    return {name: Interval(*triple[:, 0].tolist()) for name, triple in limits.items()}


def estimates_by_row(
    metrics: Metrics, block_error: np.ndarray, meter: Meter | None = None
) -> dict[str, np.ndarray]:
    """[3, rows] `estimates` as mean, low and high, for metrics [rows, cells] and errors [rows]."""
    values, limits = _by_name(metrics), {}
    for name, field in _present(values, meter).items():
        limits[name] = limits_of(name, field, values, metrics)
        if name in FIELDS:
            limits[name] = np.clip(limits[name], 0, 1 if field.unit == "1" else math.inf)
    undrawn = block_error * (1 - np.max(values["errors_drawn"]))
    if "urllc_loss_decoding" in limits and np.any(undrawn):  # then none was counted
        limits["urllc_loss_decoding"] = undrawn * (1 - limits["urllc_loss"][[0, 2, 1]])
    limits["urllc_loss"] = limits["urllc_loss"] + undrawn * (1 - limits["urllc_loss"])
    return limits


def limits_of(name: str, field: Field, values: Mapping[str, Any], metrics: Metrics) -> np.ndarray:
    """[3, ...] one field's mean, low and high, from values whose last axis is that of cells."""

    def by_sample(name: str, weight: Any = 1) -> np.ndarray:
        return by_network(values[name] * weight, metrics).sum(axis=-1, dtype=np.float64)

    if field.kind == "share":
        return share_limits(*map(by_sample, field.of)) + 0 * np.sum(metrics.urllc_ssr, axis=-1)
    if not field.of:
        return mean_limits(by_network(values[name], metrics).mean(axis=-1, dtype=float))
    # A mean over packets, by the delta method
    sums, weights = by_sample(name, values[field.of[0]]), by_sample(field.of[0])
    typical = np.maximum(weights.mean(axis=-1, keepdims=True), 1e-30)
    mean = sums.mean(axis=-1, keepdims=True) / typical
    return np.maximum(mean_limits(mean + (sums - mean * weights) / typical), 0)


def by_network(values: np.ndarray, metrics: Metrics) -> np.ndarray:
    """[..., cells] as [..., independent samples, cells in each]."""
    return np.reshape(values, (*np.shape(values)[:-1], -1, int(np.max(metrics.network_cells))))


def latency_ms(metrics: Metrics, flow: str) -> dict[str, float]:
    """The mean, some percentiles and the longest latency of all cells' delivered packets."""
    levels = (50, 95, 99)
    if flow not in metrics.flows or not (each := metrics.flows[flow]).delivered.any():
        return dict.fromkeys(("mean", *(f"p{p}" for p in levels), "max"), math.nan)
    counts = np.moveaxis(np.asarray(each.latency_counts), -2, 0)
    counts, bins_ms = (
        counts.reshape(len(counts), -1).sum(axis=1),
        metrics.flows.latency_bins_ms(flow),
    )
    longest = float(np.max(each.max_latency_ms))
    return {
        "mean": float(np.average(each.mean_latency_ms, weights=each.delivered)),
        **{
            f"p{p}": min(float(latency_quantile_ms(counts, bins_ms, p / 100)), longest)
            for p in levels
        },
        "max": longest,
    }


def _by_name(metrics: Metrics) -> dict[str, np.ndarray]:
    given = metrics._asdict() | (metrics.extra or {}) | {"extra": None, "flows": None}
    values = {name: np.asarray(value) for name, value in given.items() if value is not None}
    values.setdefault("urllc_delivered", values["urllc_arrived"] - values["urllc_lost"])
    if "urllc_lost_by_cause" in values:
        by_cause = np.moveaxis(values["urllc_lost_by_cause"], -1, 0)
        values |= {f"lost_{cause}": lost for cause, lost in zip(CAUSES, by_cause, strict=True)}
    return values


def _present(values: dict[str, np.ndarray], meter: Meter | None) -> dict[str, Field]:
    """The fields that these values are enough for: an environment's have no axes."""
    return {
        name: field
        for name, field in fields_of(meter).items()
        if (field.of[0] if field.kind == "share" else name) in values
    }
