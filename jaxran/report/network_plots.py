"""Maps of a network."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from numpy.typing import ArrayLike

from jaxran.network.coverage import Coverage
from jaxran.network.layout import Stations
from jaxran.report.figures import figure, relabelled

_MOST_USERS = 20_000  # drawn in one panel; more would only hide each other


def plot_map(
    path: Path,
    stations: Stations,
    position_m: ArrayLike,
    sinr_db: ArrayLike,
    loaded_m: ArrayLike,
    loss: ArrayLike,
) -> None:
    """Two maps of the stations: users coloured by SINR, and those with packets by their loss.

    Args:
        path: The PNG file to write.
        stations: From a layout's `stations()`.
        position_m: [users, 2]. Here and below, more leading axes are flattened.
        sinr_db: [users].
        loaded_m: [users with packets, 2]. There may be none.
        loss: [users with packets], the share of packets lost. NaN means that it had no packets.
    """
    place_m, sinr = _users(position_m, sinr_db)
    lossy_m, shares = _users(loaded_m, loss)
    everything_m = np.concatenate([place_m, lossy_m, stations.position_m])
    low_m, high_m = everything_m.min(axis=0), everything_m.max(axis=0)
    margin_m = 0.04 * max(*(high_m - low_m), 10)
    (west, south), (east, north) = low_m - margin_m, high_m + margin_m
    inches = 5.0, 1.4 + 3.4 * float(np.clip((north - south) / (east - west), 0.4, 1.3))
    with figure(path, 1, 2, panel_inches=inches) as (left, right):
        _draw_sinr(left, place_m, sinr)
        _draw_loss(right, lossy_m, shares)
        for axes in (left, right):
            _draw_stations(axes, stations)
            axes.set(xlim=(west, east), ylim=(south, north), xlabel="x (m)", aspect="equal")
            axes.grid(False)
        left.set(ylabel="y (m)", title="Users by SINR")
        right.set(title="Users by loss" if len(shares) else "No user has packets")
        handles, labels = right.get_legend_handles_labels()
        right.figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))


def plot_coverage(
    path: Path,
    floor: Coverage,
    stations: Stations,
    devices_m: Mapping[str, np.ndarray],
    missing_m: np.ndarray,
) -> None:
    """The SINR both ways, with each flow's [n, 2] devices and the users who miss a target."""
    aspect = float(np.clip(np.ptp(floor.y_m) / max(np.ptp(floor.x_m), 1e-9), 0.3, 1.2))
    shape, inches = (
        ((2, 1), (8.0, 0.9 + 6.4 * aspect)) if aspect < 0.7 else ((1, 2), (5.0, 1.2 + 3.8 * aspect))
    )
    maps = {"Downlink": floor.downlink_db, "Uplink": floor.uplink_db}
    low, high = np.percentile([*maps.values()], [0.5, 99.5])
    with figure(path, *shape, panel_inches=inches) as panels:
        for axes, (title, sinr_db) in zip(panels, maps.items(), strict=True):
            mesh = axes.pcolormesh(
                floor.x_m, floor.y_m, sinr_db, vmin=low, vmax=high, rasterized=True
            )
            _colour_bar(axes, mesh, "Median SINR (dB)", extend="both")
            handles = {
                name: axes.scatter(*place_m.T, 13, "white", marker=marker, ec="black", lw=0.5)
                for (name, place_m), marker in zip(devices_m.items(), itertools.cycle("osDvP"))
            }
            if len(missing_m):
                crosses = axes.scatter(
                    *_users(missing_m, missing_m[:, 0])[0].T, 30, "red", marker="x", lw=1
                )
                handles["Misses a target in some drop"] = crosses
            handles["Station"] = _draw_stations(axes, stations)
            axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title=title)
            axes.grid(False)
        legend = axes.figure.legend(
            handles.values(), [" "] * len(handles), loc="outside lower center", ncols=5
        )
        relabelled(legend, list(handles))


def _users(position_m: ArrayLike, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The users that have a position, thinned evenly if there are too many to draw."""
    place_m, flat = np.asarray(position_m, float).reshape(-1, 2), np.asarray(values, float).ravel()
    shown = np.flatnonzero(np.isfinite(place_m).all(axis=1))
    shown = shown[:: 1 + len(shown) // _MOST_USERS]
    return place_m[shown], flat[shown]


def _dot_size(users: int) -> float:
    return float(np.clip(8000 / max(users, 1), 2, 24))


def _colour_bar(axes: Any, dots: Any, label: str, **style: Any) -> None:
    axes.figure.colorbar(dots, ax=axes, label=label, shrink=0.8, pad=0.02, **style)


def _draw_sinr(axes: Any, place_m: np.ndarray, sinr_db: np.ndarray) -> None:
    known_db = sinr_db[np.isfinite(sinr_db)]
    if len(known_db):
        low, high = np.percentile(known_db, [2, 98])
        limits = {"vmin": np.floor(low), "vmax": np.floor(high) + 1}
        dots = axes.scatter(*place_m.T, _dot_size(len(sinr_db)), sinr_db, lw=0, **limits)
        _colour_bar(axes, dots, "SINR (dB)", extend="both")


def _draw_loss(axes: Any, place_m: np.ndarray, loss: np.ndarray) -> None:
    size = _dot_size(len(loss))
    if (unharmed := loss == 0).any():
        style = {"facecolors": "none", "edgecolors": "0.6", "lw": 0.6}
        axes.scatter(*place_m[unharmed].T, 0.7 * size, label="No loss seen", **style)
    if (idle := np.isnan(loss)).any():
        axes.scatter(*place_m[idle].T, 0.7 * size, "0.6", marker="x", lw=0.6, label="No packets")
    if (lossy := loss > 0).any():
        order = np.flatnonzero(lossy)[np.argsort(loss[lossy])]  # the worst on top
        decades = np.log10(loss[lossy])
        top = np.ceil(decades.max())
        scale = LogNorm(10 ** min(np.floor(decades.min()), top - 1), 10**top)
        dots = axes.scatter(*place_m[order].T, size, loss[order], lw=0, cmap="plasma_r", norm=scale)
        _colour_bar(axes, dots, "Share of packets lost")


def _draw_stations(axes: Any, stations: Stations) -> Any:
    """A triangle for each mast, and a stroke along each sector's bearing."""
    station_m, bearing = np.asarray(stations.position_m), np.radians(stations.bearing_deg)
    aimed = np.isfinite(bearing)
    if aimed.any():
        east, north = np.sin(bearing[aimed]), np.cos(bearing[aimed])
        stroke = {"scale": 7, "scale_units": "inches", "width": 0.004, "headwidth": 1}
        axes.quiver(*station_m[aimed].T, east, north, headlength=0, headaxislength=0, **stroke)
    return axes.scatter(*station_m.T, 36, "black", marker="^", ec="white", lw=0.5, label="Station")
