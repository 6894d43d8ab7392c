"""Plots of simulated cells."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch, Rectangle

from jaxran.cell.lanes import Structure
from jaxran.cell.record import Slot
from jaxran.cell.summary import LABELS
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, Grid
from jaxran.report.figures import figure, legend_beside
from jaxran.slices import SliceConfig

Styles = Callable[[str, int, bool], dict[str, Any]]  # by lane, user, and whether it punctures
_PLOTTED = (
    *("embb_throughput_mbps", "embb_ssr", "embb_jain"),
    *("urllc_loss", "urllc_power_w", "punctured_share"),
)


def plot_distributions(path: Path, per_cell: Mapping[str, np.ndarray]) -> None:
    """The distribution of the main metrics across cells."""
    with figure(path, 2, 3, panel_inches=(3.3, 2.6)) as panels:
        for axes, name in zip(panels, _PLOTTED, strict=True):
            lost = per_cell["urllc_lost"] if name == "urllc_loss" else None
            draw_distribution(axes, per_cell[name], lost)
            axes.set(xlabel=LABELS[name], ylabel="Share of cells at or below", ylim=(0, 1.02))


def draw_distribution(
    axes: Any, values: np.ndarray, lost: np.ndarray | None = None, **style: Any
) -> None:
    """The share of `values` at or below each. Losses come with the packets `lost` behind them."""
    if not values.size:
        return
    shares = np.linspace(0, 1, 2001)
    values = np.quantile(values, shares, method="inverted_cdf")
    if lost is not None:  # a cell that lost nothing has no measured loss
        seen = shares > np.mean(lost == 0)
        shares, values = shares[seen], values[seen]
        if seen.any():
            axes.set_xscale("log")
        axes.set_title("" if axes.get_xscale() == "log" else "No packet was lost")
    axes.step(values, shares, where="post", **style)


def plot_slot(
    path: Path,
    slot: Slot,
    grid: Grid,
    config: SliceConfig,
    title: str,
    flows: Structure | None = None,
) -> None:
    """One slot's time-frequency grid: eMBB's owners, and URLLC's PRBs on top of them.

    Given a scenario's `flows`, a colour is a flow's, and hatching shows what punctures.
    """
    embb_owner, urllc_owner = np.asarray(slot.embb_by_tti.owner), np.asarray(slot.urllc.owner)
    styles, legend = _by_user(embb_owner) if flows is None else _by_flow(flows)
    with figure(path, panel_inches=(8.5, 4.2)) as (axes,):

        def box(start_ms: float, ms: float, center_mhz: float, mhz: float, **style: Any) -> None:
            axes.add_patch(Rectangle((start_ms, center_mhz - mhz / 2), ms, mhz, lw=0.4, **style))

        tti_ms, centers = 1 / len(embb_owner), np.asarray(grid.embb.center_mhz)
        for tti, prb in np.argwhere(embb_owner >= 0):
            place = (tti * tti_ms, tti_ms, centers[prb], float(grid.embb.prb_mhz))
            box(*place, ec="white", **styles("embb", embb_owner[tti, prb], False))
        centers, occupied = map(np.asarray, (grid.urllc.center_mhz, slot.urllc_problem.occupied))
        for mini, prb in np.argwhere(urllc_owner >= 0):
            place = (mini / MINI_SLOTS, 1 / MINI_SLOTS, centers[prb], float(grid.urllc.prb_mhz))
            box(*place, ec="white", **styles("urllc", urllc_owner[mini, prb], occupied[mini, prb]))

        parts = (config.embb_blocks, config.shared_blocks, config.urllc_blocks)
        edges_mhz = np.cumsum([0, *parts]) * BLOCK_MHZ
        names = ("eMBB", "shared", "URLLC") if flows is None else ("slots", "shared", "mini-slots")
        for name, low, high in zip(names, edges_mhz, edges_mhz[1:], strict=False):
            if high > low:
                axes.axhline(high, color="black", lw=1)
                axes.text(1.01, (low + high) / 2, name, va="center", rotation=90)
        axes.grid(False)
        axes.set(xlim=(0, 1), ylim=(0, max(edges_mhz[-1], BLOCK_MHZ)), title=title)
        axes.set(xlabel="Time (ms), in seven mini-slots", ylabel="Frequency (MHz)")
        axes.set_xticks(np.arange(8) / MINI_SLOTS, [f"{m / MINI_SLOTS:.2f}" for m in range(8)])
        legend_beside(axes.figure, [Patch(**style) for style in legend.values()], list(legend))


def _by_user(embb_owner: np.ndarray) -> tuple[Styles, dict[str, dict[str, Any]]]:
    def styles(lane: str, user: int, punctures: bool) -> dict[str, Any]:
        if lane == "embb":
            return {"fc": colormaps["Set3"](user % 12)}
        return {"fc": "crimson" if punctures else "0.25"}

    users = np.unique(embb_owner[embb_owner >= 0])[:12]
    legend = {f"eMBB user {user}": styles("embb", user, False) for user in users}
    legend |= {"URLLC": styles("urllc", 0, False), "URLLC, puncturing": styles("urllc", 0, True)}
    return styles, legend


def _by_flow(flows: Structure) -> tuple[Styles, dict[str, dict[str, Any]]]:
    names = [name for name in flows.flows if flows.lane_of(name)]
    legend: dict[str, dict[str, Any]] = {name: {"fc": f"C{i}"} for i, name in enumerate(names)}
    flow_of = {lane.name: lane.by_row("name") for lane in flows.lanes}

    def styles(lane: str, user: int, punctures: bool) -> dict[str, Any]:
        return legend[flow_of[lane][user]] | {"hatch": "////" if punctures else None}

    hatched = {"(puncturing)": {"fc": "0.5", "ec": "white", "hatch": "////"}}
    return styles, legend | (hatched if len(flows.lanes) > 1 else {})


def plot_blocks(path: Path, spectrum: dict[str, Any]) -> None:
    """The shares of transport blocks by rank and by MCS, from `spectrum.describe`."""
    kinds = {"ranks": ("Rank", 1), "mcs": ("MCS", 0)}
    drawn = [(way, kind) for way in spectrum for kind in kinds if kind in spectrum[way]]
    if not drawn:
        return
    with figure(path, 1, len(drawn)) as panels:
        for axes, (way, kind) in zip(panels, drawn, strict=True):
            (label, first), shares = kinds[kind], 100 * np.array(spectrum[way][kind])
            axes.bar(first + np.arange(len(shares)), shares)
            axes.set(xlabel=f"{label} in the {way}", ylabel="First attempts (%)")
            axes.locator_params("x", integer=True)
