"""Plots of simulated cells."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch, Rectangle

from jaxran.cell.record import Slot
from jaxran.cell.summary import LABELS
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, Grid
from jaxran.radio.timing import Timing
from jaxran.report.figures import figure
from jaxran.slices import SliceConfig

_PLOTTED = (
    *("embb_throughput_mbps", "embb_ssr", "embb_jain"),
    *("urllc_loss", "urllc_power_w", "punctured_share"),
)


def plot_distributions(path: Path, per_cell: Mapping[str, np.ndarray]) -> None:
    """The distribution of the main metrics across cells."""
    with figure(path, 2, 3, panel_inches=(3.3, 2.6)) as panels:
        for axes, name in zip(panels, _PLOTTED, strict=True):
            shares = np.linspace(0, 1, 2001)
            values = np.quantile(per_cell[name], shares, method="inverted_cdf")
            if name == "urllc_loss":  # a cell that lost nothing has no measured loss
                seen = shares > np.mean(per_cell["urllc_lost"] == 0)
                shares, values = shares[seen], values[seen]
                axes.set_title("" if seen.any() else "No packet was lost")
            axes.step(values, shares, where="post")
            axes.set(xlabel=LABELS[name], ylabel="Share of cells at or below", ylim=(0, 1.02))
            if name == "urllc_loss" and values.max(initial=0) > 0:
                axes.set_xscale("log")


def plot_latency(path: Path, by_age: np.ndarray, lost: int, timing: Timing) -> None:
    """The share of packets not yet delivered, against time. Lost packets never are."""
    with figure(path) as (axes,):
        later = lost + np.cumsum(by_age[::-1])[::-1]
        ends_ms = timing.latency_ms(len(by_age))
        times_ms = np.append(0, np.column_stack([ends_ms - timing.spread_ms, ends_ms]))
        counts = np.append(later[0], np.column_stack([later, later - by_age]))
        axes.set(xlabel="Latency (ms)", ylabel="Share of URLLC packets later, or lost")
        if later[0]:
            # Straight on a linear axis, so drawn through many points for the log one.
            fine = np.linspace(0, len(counts) - 1, 50 * len(counts))
            times_ms, counts = (
                np.interp(fine, np.arange(len(counts)), x) for x in (times_ms, counts)
            )
            axes.plot(times_ms, np.maximum(counts, 0.1) / later[0])
            axes.set(
                yscale="log", ylim=(max(lost, 1) / later[0] / 2, 1.5), xlim=(0, 1.05 * ends_ms[-1])
            )


def plot_user_rates(path: Path, rate_mbps: np.ndarray) -> None:
    """The distribution of eMBB users' mean rates."""
    with figure(path) as (axes,):
        shares = np.linspace(0, 1, 2001)
        if rate_mbps.size:
            axes.step(np.quantile(rate_mbps, shares, method="inverted_cdf"), shares, where="post")
        axes.set(xlabel="eMBB user's rate (Mbit/s)", ylabel="Share of users at or below")


def plot_slot(path: Path, slot: Slot, grid: Grid, config: SliceConfig, title: str) -> None:
    """One slot's time-frequency grid: eMBB's owners, and URLLC's PRBs on top of them."""
    colors = colormaps["Set3"]
    with figure(path, panel_inches=(8.5, 4.2)) as (axes,):

        def box(start_ms: float, ms: float, center_mhz: float, mhz: float, **style: Any) -> None:
            axes.add_patch(Rectangle((start_ms, center_mhz - mhz / 2), ms, mhz, lw=0.4, **style))

        embb_owner, urllc_owner = np.asarray(slot.embb.owner), np.asarray(slot.urllc.owner)
        for owner, center in zip(embb_owner, np.asarray(grid.embb.center_mhz), strict=True):
            if owner >= 0:
                box(0, 1, center, float(grid.embb.prb_mhz), fc=colors(owner % 12), ec="white")
        centers, occupied = (
            np.asarray(grid.urllc.center_mhz),
            np.asarray(slot.urllc_problem.occupied),
        )
        for mini, prb in np.argwhere(urllc_owner >= 0):
            color = "crimson" if occupied[mini, prb] else "0.25"
            place = (mini / MINI_SLOTS, 1 / MINI_SLOTS, centers[prb], float(grid.urllc.prb_mhz))
            box(*place, fc=color, ec="white")

        parts = (config.embb_blocks, config.shared_blocks, config.urllc_blocks)
        edges_mhz = np.cumsum([0, *parts]) * BLOCK_MHZ
        for name, low, high in zip(
            ("eMBB", "shared", "URLLC"), edges_mhz, edges_mhz[1:], strict=False
        ):
            if high > low:
                axes.axhline(high, color="black", lw=1)
                axes.text(1.01, (low + high) / 2, name, va="center", rotation=90)
        axes.grid(False)
        axes.set(xlim=(0, 1), ylim=(0, max(edges_mhz[-1], BLOCK_MHZ)), title=title)
        axes.set(xlabel="Time (ms), in seven mini-slots", ylabel="Frequency (MHz)")
        axes.set_xticks(np.arange(8) / MINI_SLOTS, [f"{m / MINI_SLOTS:.2f}" for m in range(8)])
        users = np.unique(embb_owner[embb_owner >= 0])
        legend = [Patch(fc=colors(user % 12), label=f"eMBB user {user}") for user in users[:12]]
        legend += [Patch(fc="0.25", label="URLLC"), Patch(fc="crimson", label="URLLC, puncturing")]
        axes.figure.legend(handles=legend, loc="outside right upper")
