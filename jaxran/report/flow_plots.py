"""Plots with a line for each flow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxran.cell import flow_summary
from jaxran.cell.metrics import Metrics
from jaxran.report.cell_plots import draw_distribution
from jaxran.report.figures import figure, legend_beside
from jaxran.scenario import Scenario

_PLOTTED = {
    "throughput_mbps": "Throughput (Mbit/s)",
    "users_satisfied": "Share of users satisfied",
    "prb_share": "Share of the PRBs",
    "loss": "Loss",
    "mean_latency_ms": "Mean latency (ms)",
    "p99_latency_ms": "p99 latency (ms)",
}
_DASHES = ("-", "--", ":", "-.")


def plot_cells(path: Path, per_cell: Mapping[str, np.ndarray], metrics: Metrics) -> None:
    """The distribution of each flow's main metrics across cells."""
    with figure(path, 2, 3, panel_inches=(3.5, 2.6)) as panels:
        for axes, (metric, label) in zip(panels, _PLOTTED.items(), strict=True):
            for name, style in _styles(metrics).items():
                values = per_cell.get(flow_summary.full_name(name, metric))
                if values is not None:
                    lost = (
                        per_cell[flow_summary.full_name(name, "lost")] if metric == "loss" else None
                    )
                    draw_distribution(axes, values, lost, **style)
            axes.set(xlabel=label, ylabel="Share of cells at or below", ylim=(0, 1.02))
        _legend(panels[0])


def plot_latency(path: Path, metrics: Metrics) -> None:
    """The share of each flow's packets not yet delivered, against time. Lost packets never are."""
    with figure(path, panel_inches=(5.2, 3.2)) as (axes,):
        axes.set(xlabel="Latency (ms)", ylabel="Share of packets later, or lost")
        floors, ends_ms = [], []
        for name, style in _styles(metrics).items():
            flow = metrics.flows[name]
            counts, lost = flow.latency_counts.sum(axis=(0, 2)), flow.lost.sum()
            if not (total := lost + counts.sum()):
                continue
            used = 1 + np.flatnonzero(counts).max(initial=0)
            counts, bins_ms = counts[:used], metrics.flows.latency_bins_ms(name)[:, :used]
            later = total - np.cumsum(counts)
            times_ms = np.append(0, bins_ms.T)
            later = np.append(total, np.column_stack([later + counts, later]))
            # Straight on a linear axis, so drawn through many points for the log one.
            fine = np.linspace(0, len(later) - 1, 50 * len(later))
            times_ms, later = (np.interp(fine, np.arange(len(later)), x) for x in (times_ms, later))
            axes.plot(times_ms, np.maximum(later, 0.1) / total, **style)
            floors.append(max(lost, 1) / total / 2)
            ends_ms.append(times_ms[-1])
        if floors:
            axes.set(yscale="log", ylim=(min(floors), 1.5))
            if max(ends_ms) > 20 * min(ends_ms):
                axes.set(xscale="log", xlim=(min(ends_ms) / 10, 1.3 * max(ends_ms)))
            else:
                axes.set(xlim=(0, 1.05 * max(ends_ms)))
        _legend(axes)


def plot_user_rates(path: Path, metrics: Metrics, scenario: Scenario) -> None:
    """The distribution of the users' mean rates. Of the papers' pair, only eMBB's are shown."""
    with figure(path, panel_inches=(5.2, 3.2)) as (axes,):
        for name, style in _styles(metrics).items():
            flow = metrics.flows[name]
            if scenario.flows is not None or name == "embb":
                draw_distribution(axes, flow.throughput_mbps[flow.present > 0], **style)
        axes.set(xlabel="A user's rate (Mbit/s)", ylabel="Share of users at or below")
        _legend(axes)


def _styles(metrics: Metrics) -> dict[str, dict[str, Any]]:
    return {
        name: {"color": f"C{number}", "ls": _DASHES[number // 10 % len(_DASHES)], "label": name}
        for number, name in enumerate(metrics.flows)
    }


def _legend(axes: Any) -> None:
    if axes.lines:
        legend_beside(axes.figure, list(axes.lines), [line.get_label() for line in axes.lines])
