"""Each user's loss, and the loss against the deadline."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxran.rare.evidence import Estimates
from jaxran.rare.results import ESTIMATED, Losses
from jaxran.report.figures import figure

_MOST_FLOWS = 8  # that get a panel


def plot_users(path: Path, losses: Losses) -> None:
    """Each flow's users from the least loss to the most, coloured by verdict."""
    _by_flow(path, losses, _users, (5.4, 3.6))


def plot_deadlines(path: Path, losses: Losses) -> None:
    """The share of each flow's packets that is lost or later than each deadline up to its own."""
    _by_flow(path, losses, _deadlines, (5.4, 3.4))


def _by_flow(path: Path, losses: Losses, panel: Any, inches: tuple[float, float]) -> None:
    flows = list(losses.flows.values())[:_MOST_FLOWS]
    with figure(path, -(-len(flows) // 2), min(len(flows), 2), panel_inches=inches) as panels:
        panels[-1].set_visible(len(panels) == len(flows))
        for axes, each in zip(panels, flows, strict=False):
            panel(axes, each)
            axes.axhline(each.target, color="k", ls="--", lw=1, label=f"Target, {each.target:g}")
            axes.set_title(each.flow, parse_math=False)
            axes.set_yscale("log")
            axes.legend()


def _users(axes: Any, losses: Losses) -> None:
    sends = losses.sends
    users = losses.users.at(sends)
    rank = np.argsort(np.argsort(_shown(users), kind="stable"))
    share = 100 * (rank + 0.5) / max(len(rank), 1)
    verdicts = (
        (losses.meets, "C0", "Meets the target"),
        (losses.undecided, "0.5", "Undecided"),
        (losses.misses, "C3", "Misses it"),
    )
    for flags, color, label in verdicts:
        shown, methods = flags[sends], losses.method[sends & flags]
        _draw(axes, share[shown], users.at(shown), methods, color, label, 2)
    axes.set(xlabel="Users, by rising loss (%)", ylabel="Loss", xlim=(0, 100))


def _deadlines(axes: Any, losses: Losses) -> None:
    sends = losses.by_deadline.high > 0
    late, deadlines_ms = losses.by_deadline.at(sends), losses.deadlines_ms[sends]
    axes.plot(deadlines_ms[late.settled], late.mean[late.settled], color="C0", lw=1)
    _draw(axes, deadlines_ms, late, losses.deadline_method[sends], "C0", "All packets", 4)
    axes.set(xlabel="Deadline (ms)", ylabel="Share lost or late")
    if losses.deadlines_ms[-1] > 100 * losses.deadlines_ms[0]:
        axes.set_xscale("log")


def _shown(losses: Estimates) -> np.ndarray:
    return np.where(losses.settled, losses.mean, losses.high)


def _draw(
    axes: Any, x: np.ndarray, losses: Estimates, methods: Any, color: str, label: str, size: int
) -> None:
    """Settled losses with their intervals, counted or estimated, and the others as upper limits."""
    others, is_estimated = ~losses.settled, methods == ESTIMATED
    for flags, marker, method in ((~is_estimated, "o", "counted"), (is_estimated, "x", ESTIMATED)):
        if (shown := flags & losses.settled).any():
            mean, low, high, _ = losses.at(shown)
            axes.vlines(x[shown], low, high, color=color, alpha=0.4, lw=0.8)
            axes.plot(x[shown], mean, marker, color=color, ms=size, label=f"{label}: {method}")
    if others.any():
        style = {"color": color, "markersize": size + 1, "markerfacecolor": "none", "mew": 0.6}
        axes.plot(x[others], losses.high[others], "v", label=f"{label}: upper limit", **style)
