"""The candidates of a plan, and the shares that comply as the demand rises."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxran.plan.capacity import Capacity
from jaxran.plan.search import Plan
from jaxran.plan.sla import Score, Sla
from jaxran.plan.targets import UserSla
from jaxran.report.figures import figure, legend_beside
from jaxran.report.plan_tables import name_of, unit_of, wording
from jaxran.report.reliability_tables import percent

_MOST_FLOWS, _COLUMNS = 9, 3
_SHARE = "Share of cells that comply"


def plot_candidates(path: Path, plan: Plan, sla: Sla) -> None:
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
                f"{name_of(plan, plan.scenario)} on fresh cells",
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
        by_share.figure.suptitle(wording(sla, plan.scenario))


def plot_user_candidates(path: Path, plan: Plan, sla: UserSla) -> None:
    """For each flow, the candidates' throughput against the share of users who meet its targets."""
    scores, flows = (
        [entry.score for entry in plan.entries],
        [*plan.confirmed.flows.items()][:_MOST_FLOWS],
    )
    y, low, high = plan.confirmed.embb_throughput_mbps
    sizes = [4 + 30 * score.cells / scores[0].cells for score in scores]
    chosen = f"{name_of(plan, plan.scenario)} on fresh cells"
    shape = -(-len(flows) // _COLUMNS), min(len(flows), _COLUMNS)
    with figure(path, *shape, panel_inches=(max(9.6 / shape[1], 3.6), 3.6)) as panels:
        for axes, (name, flow) in zip(panels, flows, strict=False):
            points = np.array([(s.flows[name], s.embb_throughput_mbps) for s in scores]).T
            axes.scatter(*points, sizes, "0.6", lw=0, label="In the race; larger on more cells")
            x, left, right = flow.users
            errors = [[y - low], [high - y]], [[x - left], [right - x]]
            marker = "none" if flow.undecided and not x else "D"
            axes.errorbar(x, y, *errors, marker, color="C3", markersize=4, lw=1, label=chosen)
            axes.hlines(y, x, x + flow.undecided, "C3", lw=7, alpha=0.25)
            axes.set_title(name + f": {percent(flow.undecided)} undecided" * bool(flow.undecided))
            axes.axvline(flow.target.user_share, color="k", ls="--", lw=1, label="Target")
            axes.set(xlabel="Users who meet the targets", ylabel="Full buffers (Mbit/s a cell)")
        axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def plot_capacity(path: Path, capacity: Capacity, sla: Sla | UserSla) -> None:
    """The shares that comply on fresh cells, at each load or number of users tried."""
    values, scores, plan = list(capacity.curve), list(capacity.curve.values()), capacity.plan
    if isinstance(sla, Sla):
        curves = {_SHARE: (sla.cell_share, [(*score.cell_share, 0) for score in scores])}
    else:
        curves = {
            name: (
                flow.target.user_share,
                [(*s.flows[name].users, s.flows[name].undecided) for s in scores],
            )
            for name, flow in plan.confirmed.flows.items()
        }
    with figure(path, panel_inches=(7.4, 3.8)) as (axes,):
        handles = {}
        for number, (label, (target, points)) in enumerate(curves.items()):
            mean, low, high, undecided = np.transpose(points)
            style = {"color": f"C{number}", "lw": 1}
            axes.vlines(values, mean, mean + undecided, color="0.5", lw=7, alpha=0.25)
            mean = np.where(undecided < 0.5, mean, np.nan)
            errors = mean - low, high - mean
            handles[label] = axes.errorbar(values, mean, errors, marker="o", markersize=3, **style)
            axes.axhline(target, ls="--", **style)
        if capacity.load is not None:
            handles[f"Capacity, {capacity.load:g}"] = axes.axvline(capacity.load, color="k", lw=1)
        axes.set(xlabel=unit_of(capacity), ylabel="Share, and its target (undecided in grey)")
        axes.set_title(f"Under {name_of(plan, plan.scenario)}", fontsize=9)
        legend_beside(axes.figure, list(handles.values()), list(handles))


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
