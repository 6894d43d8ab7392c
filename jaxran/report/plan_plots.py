"""The candidates of a plan, and the shares that comply as the demand rises."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxran.plan.capacity import Capacity
from jaxran.plan.search import CellPlan
from jaxran.plan.sla import Score, Sla
from jaxran.plan.user_search import UserPlan
from jaxran.plan.user_sla import UserSla
from jaxran.report import plan_user_tables
from jaxran.report.figures import figure
from jaxran.report.plan_tables import name_of, wording
from jaxran.report.reliability_tables import percent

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
                axes,
                [plan.confirmed],
                x_of,
                "C3",
                "D",
                f"{name_of(plan.config, plan.scenario)} on fresh cells",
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


def plot_user_candidates(path: Path, plan: UserPlan, sla: UserSla) -> None:
    """Throughput against each slice's share of users who meet their target."""
    scores, (y, low, high) = (
        [entry.score for entry in plan.entries],
        plan.confirmed.embb_throughput_mbps,
    )
    sizes = [4 + 30 * score.cells / scores[0].cells for score in scores]
    chosen = f"{plan_user_tables.name_of(plan, plan.config, plan.link)} on fresh cells"
    with figure(path, 1, 2, panel_inches=(4.8, 3.8)) as panels:
        for axes, (name, label, target) in zip(panels, _shares(sla), strict=True):
            points = np.array([(getattr(s, name), s.embb_throughput_mbps) for s in scores]).T
            axes.scatter(*points, sizes, "0.6", lw=0, label="In the race; larger on more cells")
            x, left, right = getattr(plan.confirmed, name)
            errors = [[y - low], [high - y]], [[x - left], [right - x]]
            undecided = plan.confirmed.undecided if name == "urllc_users" else 0
            marker = "none" if undecided and not x else "D"
            axes.errorbar(x, y, *errors, marker, color="C3", markersize=4, lw=1, label=chosen)
            if undecided:
                axes.hlines(y, x, x + undecided, "C3", lw=7, alpha=0.25)
                axes.set_title(f"{percent(undecided)} undecided (shaded)", fontsize=9)
            axes.axvline(target, color="k", ls="--", lw=1, label="Target")
            axes.set(xlabel=label, ylabel="eMBB throughput (Mbit/s)")
        axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        axes.figure.suptitle(plan_user_tables.wording(sla))


def plot_capacity(path: Path, capacity: Capacity, sla: Sla | UserSla) -> None:
    """The shares that comply on fresh cells, at each load or number of users tried."""
    values, plan = list(capacity.curve), capacity.plan
    with figure(path, panel_inches=(6.4, 3.8)) as (axes,):
        for number, (name, label, target) in enumerate(_shares(sla)):
            mean, low, high = np.array([getattr(s, name) for s in capacity.curve.values()]).T
            style = {"color": f"C{number}", "lw": 1}
            if name == "urllc_users":
                undecided = np.array([score.undecided for score in capacity.curve.values()])
                if undecided.any():
                    shade = {"color": "0.5", "lw": 7, "alpha": 0.25, "label": "Undecided"}
                    axes.vlines(values, mean, mean + undecided, **shade)
                mean = np.where(undecided < 0.5, mean, np.nan)
            errors = mean - low, high - mean
            axes.errorbar(values, mean, errors, marker="o", markersize=3, label=label, **style)
            axes.axhline(target, ls="--", **style)
        if capacity.load is not None:
            axes.axvline(capacity.load, color="C3", lw=1, label=f"Capacity, {capacity.load:g}")
        unit = "URLLC users a cell" if capacity.of == "users" else "URLLC packets per ms a user"
        axes.set(xlabel=unit, ylabel="Share, and its target")
        title = wording(sla) if isinstance(sla, Sla) else plan_user_tables.wording(sla)
        axes.set_title(f"{title}\nunder {name_of(plan.config, plan.scenario)}", fontsize=9)
        axes.legend()


def _shares(sla: Sla | UserSla) -> list[tuple[str, str, float]]:
    """Each share that an SLA sets: its field in a score, its label and its target."""
    if isinstance(sla, Sla):
        return [("cell_share", _SHARE, sla.cell_share)]
    return [
        ("urllc_users", "URLLC users who keep to the loss", sla.urllc_user_share),
        ("embb_users", "eMBB users who get their rate", sla.embb_user_share),
    ]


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
