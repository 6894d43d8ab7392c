"""The candidates of a plan, and the share of cells that comply as the load rises."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxran.plan.capacity import Capacity
from jaxran.plan.search import CellPlan
from jaxran.plan.sla import Score, Sla
from jaxran.report.figures import figure
from jaxran.report.plan_tables import name_of, wording

_SHARE = "Share of cells that comply"


def plot_candidates(path: Path, plan: CellPlan, sla: Sla) -> None:
    """Throughput against loss, and against the share of cells that comply."""
    scores = [entry.score for entry in plan.entries]
    finalists = [score for score in scores if score.cells == scores[0].cells]
    dropped = scores[len(finalists) :]
    with figure(path, 1, 2, panel_inches=(4.8, 3.8)) as (by_loss, by_share):
        for axes, x_of in ((by_loss, _loss), (by_share, lambda score: score.cell_share)):
            if dropped:
                x, y = np.array([(x_of(s)[0], s.embb_throughput_mbps.mean) for s in dropped]).T
                sizes = [4 + 30 * score.cells / scores[0].cells for score in dropped]
                axes.scatter(x, y, sizes, "0.7", lw=0, label="Dropped, on fewer cells")
            _crosses(axes, finalists, x_of, "C0", "o", "Ran every cell")
            _crosses(
                axes, [plan.confirmed], x_of, "C3", "D", f"{name_of(plan.config)} on fresh cells"
            )
            axes.set_ylabel("eMBB throughput (Mbit/s)")
        by_loss.set_xlabel("URLLC loss over all cells (a bound if none was seen)")
        losses = [_loss(score)[0] for score in scores]
        by_loss.set_xscale("log" if max(losses) > 30 * min(losses) else "linear")
        by_share.axvline(sla.cell_share, color="k", ls="--", lw=1, label="Target")
        by_share.set_xlabel(_SHARE)
        by_share.figure.legend(
            *by_share.get_legend_handles_labels(), loc="outside lower center", ncols=4
        )
        by_share.figure.suptitle(wording(sla))


def plot_capacity(path: Path, capacity: Capacity, sla: Sla) -> None:
    """The share of fresh cells that comply at each load tried."""
    loads = list(capacity.curve)
    mean, low, high = np.array([score.cell_share for score in capacity.curve.values()]).T
    with figure(path, panel_inches=(6.0, 3.6)) as (axes,):
        axes.errorbar(loads, mean, (mean - low, high - mean), marker="o", markersize=3, lw=1)
        axes.axhline(sla.cell_share, color="k", ls="--", lw=1, label="Target")
        if capacity.load is not None:
            axes.axvline(capacity.load, color="C3", lw=1, label=f"Capacity, {capacity.load:g}")
        axes.set(xlabel="URLLC packets per ms a user", ylabel=_SHARE)
        axes.set_title(f"{wording(sla)}\nunder {name_of(capacity.plan.config)}", fontsize=9)
        axes.legend()


def _loss(score: Score) -> tuple[float, float, float]:
    return score.urllc_loss if score.loss_seen else (score.urllc_loss.high,) * 3


def _crosses(
    axes: Any, scores: list[Score], x_of: Any, color: str, marker: str, label: str
) -> None:
    x, left, right = np.array([x_of(score) for score in scores]).T
    y, low, high = np.array([score.embb_throughput_mbps for score in scores]).T
    axes.hlines(y, left, right, color=color, alpha=0.5, lw=1)
    axes.vlines(x, low, high, color=color, alpha=0.5, lw=1)
    axes.plot(x, y, marker, color=color, markersize=4, label=label)
