"""The results of each flow over many cells, as JSON objects and as tables."""

from typing import Any

import numpy as np

from jaxran.cell import flow_summary, summary, users
from jaxran.cell.delivery import CAUSES, LONGEST_RUN
from jaxran.cell.metrics import Metrics
from jaxran.report import advice, console
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

_ESTIMATED = ("throughput_mbps", "loss", "users_satisfied", "prb_share", "unavailability")
_USER_PERCENTILES = (5, 50, 95)


def describe_flows(metrics: Metrics, scenario: Scenario) -> dict[str, dict[str, Any]]:
    """Each flow's estimates. What it cannot have, such as a full buffer's loss, is 0."""
    values = flow_summary.per_cell(metrics, scenario)
    limits = flow_summary.estimates_by_row(values, metrics, scenario)
    described = {}
    for name, flow in scenario.all_flows().items():
        own, each = flow_summary.full_name(name, ""), metrics.flow(name)
        found: dict[str, Any] = {"users": values[own + "present"].mean()}
        for metric in _ESTIMATED:
            found[metric] = Interval(*limits.get(own + metric, np.zeros(3)).tolist())._asdict()
        found["loss"] |= {"loss_seen": bool(each.lost.any()), "packets": int(each.arrived.sum())}
        found["latency_ms"] = summary.latency_ms(metrics, name)
        found["loss_by_cause"] = _by_cause(each.lost_by_cause, found["loss"])
        if flow.has_packets:
            found["waiting"] = int(each.waiting.sum())
            found["worst_users"] = users.worst(metrics, name)
        if own + "perceived_mbps" in limits:
            perceived = each.perceived_mbps[flow_summary.is_loaded(each)]
            found["perceived_mbps"] = Interval(*limits[own + "perceived_mbps"].tolist())._asdict()
            for p in _USER_PERCENTILES:
                value = np.percentile(perceived, p) if perceived.size else np.nan
                found["perceived_mbps"][f"p{p}"] = value
        if flow.survival_ms is not None:
            lengths = [*map(str, range(1, LONGEST_RUN)), f"{LONGEST_RUN}+"]
            found["loss_runs"] = dict(zip(lengths, each.loss_runs.sum(axis=(0, 2)), strict=True))
        described[name] = found
    return described


def show_flows(flows: dict[str, dict[str, Any]], scenario: Scenario, config: SliceConfig) -> None:
    """Print what `describe_flows` returned, for the flows that have users."""
    flows = {name: found for name, found in flows.items() if found["users"]}
    header = ("Flow", "Users", "Mbit/s a cell", "Loss", "Users satisfied", "Share of PRBs")
    console.show_table(header, (_main_row(name, found) for name, found in flows.items()))
    if scenario.flows is None:  # the rest is among the results of the papers' pair
        return
    rows = [(name, *x["latency_ms"].values()) for name, x in flows.items() if x["loss"]["packets"]]
    _show("Latency of delivered packets, ms", ("Mean", "p50", "p95", "p99", "Max"), rows)
    rows = [
        (name, _with_limits(rate), *(rate[f"p{p}"] for p in _USER_PERCENTILES))
        for name, found in flows.items()
        if (rate := found.get("perceived_mbps")) and found["loss"]["packets"]
    ]
    header = ("Mean", *(f"p{p}" for p in _USER_PERCENTILES))  # type: ignore[assignment]
    _show("Throughput that users perceive, Mbit/s", header, rows)
    runs = {name: found for name, found in flows.items() if "loss_runs" in found}
    rows = [(k, _or_bound(x["unavailability"]), *x["loss_runs"].values()) for k, x in runs.items()]
    lengths = next((found["loss_runs"] for found in runs.values()), ())
    _show("Unavailability, and runs of losses by length", ("Unavailability", *lengths), rows)
    lossy = {name: x["loss_by_cause"] for name, x in flows.items() if x["loss"]["loss_seen"]}
    seen = [cause for cause in CAUSES if any(causes[cause] for causes in lossy.values())]
    rows = [(name, *(causes[cause] for cause in seen)) for name, causes in lossy.items()]
    _show("Loss by cause", seen, rows)
    for name, causes in lossy.items():
        console.say("\n".join(advice.sentences(name, name, causes, scenario, config)))
    for name, found in flows.items():
        if 10 * found.get("waiting", 0) > max(found["loss"]["packets"], 1):
            console.say(
                f"{name} ended with {found['waiting']:,} packets waiting, against "
                f"{found['loss']['packets']:,} that arrived: it is overloaded, or the run is short."
            )


def _by_cause(lost: Any, loss: dict[str, Any]) -> dict[str, float]:
    """Shares that add up to the mean loss, whose part that is not drawn is decoding's."""
    counts = lost.sum(axis=(0, 2))
    shares = counts / max(loss["packets"], counts.sum(), 1)
    if not np.isclose(shares.sum(), loss["mean"], rtol=1e-12, atol=0):
        shares *= min(loss["mean"] / max(shares.sum(), 1e-300), 1)
        shares[CAUSES.index("decoding")] += loss["mean"] - shares.sum()
    return dict(zip(CAUSES, shares.tolist(), strict=True))


def _main_row(name: str, found: dict[str, Any]) -> list[Any]:
    loss = found["loss"]
    cells = {metric: _with_limits(found[metric]) for metric in _ESTIMATED[:-1]}
    if "waiting" not in found:
        cells["loss"] = "full buffer"
    elif not loss["loss_seen"]:
        none = f"none of {loss['packets']:,} (< {loss['high']:.2g})"
        cells["loss"] = none if loss["packets"] else "no packets"
    return [name, found["users"], *cells.values()]


def _with_limits(result: dict[str, Any]) -> str:
    return console.with_limits(result["mean"], result["low"], result["high"])


def _or_bound(result: dict[str, Any]) -> str:
    return _with_limits(result) if result["mean"] else console.bound(result["high"])


def _show(title: str, header: Any, rows: list[Any]) -> None:
    if rows:
        console.show_table(("Flow", *header), rows, title)
