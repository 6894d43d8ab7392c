"""Each flow's estimates over many cells. A metric's full name is `flows.NAME.METRIC`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxran.cell import summary
from jaxran.cell.delivery import CAUSES
from jaxran.cell.flow_metrics import FlowMetrics
from jaxran.cell.meters import Field
from jaxran.cell.metrics import Metrics, latency_quantile_ms
from jaxran.flows import Flow
from jaxran.scenario import Scenario

_OF_ALL = {
    "present": Field("users", "users in a cell", "count"),
    "throughput_mbps": Field("Mbit/s", "throughput of a cell (Mbit/s)"),
    "users_satisfied": Field("1", "share of users satisfied", "share", of=("satisfied", "present")),
    "prb_share": Field("1", "share of the PRBs"),
}
_OF_PACKETS = {
    "loss": Field("1", "loss", "share", of=("lost", "arrived")),
    "arrived": Field("packets", "packets arrived", "count"),
    "lost": Field("packets", "packets lost", "count"),
    "mean_latency_ms": Field("ms", "mean latency (ms)", of=("delivered",)),
    "p99_latency_ms": Field("ms", "a cell's p99 latency (ms)", of=("delivered",)),
}
_BY_CAUSE = {
    f"loss_{cause}": Field("1", f"loss to {cause}", "share", of=(f"lost_{cause}", "arrived"))
    for cause in CAUSES
}
_BY_SLOT = {"perceived_mbps": Field("Mbit/s", "perceived throughput (Mbit/s)", of=("loaded",))}
_OF_SURVIVAL = {"unavailability": Field("1", "unavailability", "share", of=("down", "present"))}


def full_name(flow: str, metric: str) -> str:
    """The name of a flow's metric among all results."""
    return f"flows.{flow}.{metric}"


def lost_behind(metric: str) -> str | None:
    """The count of packets behind a metric that is a flow's whole loss."""
    is_whole = metric == "urllc_loss" or (metric.startswith("flows.") and metric.endswith(".loss"))
    return metric.removesuffix("loss") + "lost" if is_whole else None


def fields_of(scenario: Scenario) -> dict[str, Field]:
    """The metrics that apply to each flow, by their full names."""
    return {
        full_name(name, metric): field._replace(
            label=f"{name}: {field.label}", of=tuple(full_name(name, each) for each in field.of)
        )
        for name, flow in scenario.all_flows().items()
        for metric, field in _fields(flow, scenario).items()
    }


def per_cell(metrics: Metrics, scenario: Scenario) -> dict[str, np.ndarray]:
    """Those metrics and the counts behind them, one value a cell. Absent users do not count."""
    return {
        full_name(name, metric): values
        for name in scenario.all_flows()
        for metric, values in _per_cell(metrics, name).items()
    }


def estimates_by_row(
    values: Mapping[str, np.ndarray], metrics: Metrics, scenario: Scenario
) -> dict[str, np.ndarray]:
    """[3, ...] each metric's mean, low and high over the last axis of what `per_cell` gave."""
    limits: dict[str, np.ndarray] = {}
    for name, flow in scenario.all_flows().items():
        prefix, fields = full_name(name, ""), _fields(flow, scenario)
        own = {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}
        # The rare event is a user who is not satisfied.
        own["satisfied"] = own["present"] - own["satisfied"]
        # A packet that came in the warm-up can be lost after it.
        counts = own | {"arrived": np.maximum(own["arrived"], own["lost"])}
        found = {
            metric: np.clip(
                summary.limits_of(metric, field, counts if field.of else own, metrics),
                0,
                1 if field.unit == "1" else np.inf,
            )
            for metric, field in fields.items()
        }
        found["users_satisfied"] = 1 - found["users_satisfied"][[0, 2, 1]]
        if flow.has_packets:
            undrawn = own["undrawn"].sum(axis=-1) / np.maximum(own["delivered"].sum(axis=-1), 1)
            if "loss_decoding" in found:
                found["loss_decoding"] += undrawn * (1 - found["loss"][0])
            found["loss"] += undrawn * (1 - found["loss"])
        limits |= {prefix + metric: triple for metric, triple in found.items()}
    return limits


def is_loaded(flow: FlowMetrics) -> Any:
    """[..., users] whether a user had any packet."""
    return (flow.arrived > 0) | (flow.delivered > 0) | (flow.waiting > 0)


def _fields(flow: Flow, scenario: Scenario) -> dict[str, Field]:
    if not flow.has_packets:
        return _OF_ALL
    fields = _OF_ALL | _OF_PACKETS | ({} if flow.mini_slots else _BY_SLOT)
    fields |= {} if scenario.flows is None else _BY_CAUSE  # the pair's are among the cell's own
    return fields | ({} if flow.survival_ms is None else _OF_SURVIVAL)


def _per_cell(metrics: Metrics, name: str) -> dict[str, np.ndarray]:
    flow, spoiled = metrics.flow(name), 0 * np.asarray(metrics.urllc_ssr)  # NaN if the cell is
    summed = ("present", "satisfied", "throughput_mbps", "prb_share", "undrawn")
    values: dict[str, Any] = {
        key: np.sum(getattr(flow, key), axis=-1)
        for key in (*summed, "arrived", "delivered", "lost")
    }
    by_cause = np.moveaxis(np.sum(flow.lost_by_cause, axis=-1), -1, 0)
    values |= {f"lost_{cause}": lost for cause, lost in zip(CAUSES, by_cause, strict=True)}
    values["down"] = np.sum(flow.unavailability * flow.present, axis=-1)
    values["loaded"] = np.sum(is_loaded(flow), axis=-1)

    def share(part: Any, whole: str) -> np.ndarray:
        return part / np.maximum(values[whole], 1) + spoiled

    arrived = np.maximum(values["arrived"], values["lost"])
    counted = {"loss": values["lost"]} | {f"loss_{c}": values[f"lost_{c}"] for c in CAUSES}
    values |= {key: lost / np.maximum(arrived, 1) + spoiled for key, lost in counted.items()}
    undrawn = share(values["undrawn"], "delivered") * (1 - values["loss"])
    values["p99_latency_ms"] = spoiled
    if name in metrics.flows:
        counts, bins_ms = np.sum(flow.latency_counts, -1), metrics.flows.latency_bins_ms(name)
        p99_ms = latency_quantile_ms(counts, bins_ms, 0.99)
        values["p99_latency_ms"] = np.minimum(p99_ms, np.max(flow.max_latency_ms, axis=-1))
    return values | {
        "loss": values["loss"] + undrawn,
        "loss_decoding": values["loss_decoding"] + undrawn,
        "users_satisfied": 1 - share(values["present"] - values["satisfied"], "present"),
        "unavailability": share(values["down"], "present"),
        "mean_latency_ms": share(np.sum(flow.mean_latency_ms * flow.delivered, -1), "delivered"),
        "perceived_mbps": share(np.sum(flow.perceived_mbps, axis=-1), "loaded"),
    }
