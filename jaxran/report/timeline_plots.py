"""Who had each PRB, over some slots."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from jaxran import checks
from jaxran.cell.lanes import LANES, clock_of, is_up
from jaxran.report.figures import figure, legend_beside

if TYPE_CHECKING:
    import xarray as xr

MAX_SLOTS = 200
_MARKS: dict[str, dict[str, Any]] = {
    "Retransmission": {"fc": "none", "ec": "black", "hatch": "/////", "lw": 0},
    "Puncture": {"fc": "none", "ec": "red", "lw": 0.9},
}


def plot_timeline(
    data: "xr.Dataset", path: str | PathLike[str], cell: int = 0, first: int = 0, slots: int = 20
) -> None:
    """Draw a rollout's grid as a PNG, with a colour for each user and a panel for each direction.

    Mini-slots are drawn as sevenths of a slot, on top of the blocks that they puncture.

    Args:
        data: From `rollout`, with "grid" among its quantities.
        path: The file to write.
        cell: The cell to draw.
        first: The first slot.
        slots: How many, of 1 ms each.

    Example:
        plot_timeline(jaxran.rollout(key, jaxran.preset("factory")), "timeline.png")
    """
    lanes = [lane for lane in LANES if f"{lane}_owner" in data]
    checks.require(bool(lanes), 'the rollout has no grid: add "grid" to its quantities')
    first = checks.size("first", first, 0, data.sizes["slot"] - 1)
    span = slice(first, first + checks.size("slots", slots, 1, MAX_SLOTS))
    data = data.isel(cell=checks.size("cell", cell, 0, data.sizes["cell"] - 1), slot=span)
    flows = data["flow"].values
    users = np.unique(np.concatenate([data[f"{x}_owner"].values.ravel() for x in lanes]))
    users = users[users >= 0]
    colours = colormaps["tab20"](np.searchsorted(users, np.arange(len(flows))) % 20)
    ways = sorted({is_up(lane) for lane in lanes})
    with figure(Path(path), len(ways), 1, panel_inches=(11, 4)) as panels:
        for axes, up in zip(panels, ways, strict=True):
            for lane in (lane for lane in lanes if is_up(lane) == up):
                _draw(axes, data, lane, colours)
            axes.autoscale(tight=True)
            axes.grid(False)
            axes.set(xlabel="Time (ms)", ylabel="Frequency (MHz)")
            axes.set(xlim=(first, first + data.sizes["slot"]), title=("Downlink", "Uplink")[up])
        named = {f"{flows[x]} {np.sum(flows[:x] == flows[x])}": {"fc": colours[x]} for x in users}
        legend = _MARKS | dict(list(named.items())[:46])
        legend_beside(panels[0].figure, [Patch(**x) for x in legend.values()], list(legend))


def _draw(axes: Any, data: "xr.Dataset", lane: str, colours: np.ndarray) -> None:
    owner = data[f"{lane}_owner"].values
    slot, tick, prb = at = np.nonzero(owner >= 0)
    center, width = (data[f"{lane}_{name}_mhz"].values[prb] for name in ("center", "width"))
    corners = np.array([[0, 0, 1, 1], [-0.5, 0.5, 0.5, -0.5]])
    ms = data["slot"].values[slot, None] + (tick[:, None] + corners[0]) / owner.shape[1]
    boxes: Any = np.stack([ms, center[:, None] + width[:, None] * corners[1]], axis=-1)
    axes.add_collection(PolyCollection(boxes, fc=colours[owner[at]], ec="none"))
    marked = {"Retransmission": data[f"{lane}_retransmission"].values[at]}
    beneath = lane.replace("urllc", "embb")
    if clock_of(lane) == "urllc" and f"{beneath}_punctured" in data:
        hit, centers, widths = (
            data[f"{beneath}_{name}"].values for name in ("punctured", "center_mhz", "width_mhz")
        )
        is_above = abs(center[:, None] - centers) < (width[:, None] + widths) / 2 - 1e-3
        ttis = np.int32((tick[:, None] + [0, 0.99]) * hit.shape[1] / owner.shape[1])  # at its ends
        marked["Puncture"] = np.any(is_above & hit[slot[:, None], ttis].any(axis=1), axis=1)
    for name, chosen in marked.items():
        axes.add_collection(PolyCollection(boxes[chosen], **_MARKS[name]))
