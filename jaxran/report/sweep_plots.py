"""Lines, heat maps and scatter plots of a sweep, with 95 % intervals.

A grid gives lines, or heat maps if two axes have over 8 values. A third axis gives up to 4 panels,
and any more are held at their middle value. Random and tuned points give scatter plots. Losses have
a log axis. Intervals are across seeds if there are several, and otherwise across cells. Those of a
loss pool the seeds' own.
"""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxran.report.figures import figure, file_stem, in_words
from jaxran.report.sweep_summary import as_text, baseline_of, is_loss, over_seeds

_MOST_LINES, _MOST_PANELS, _MOST_TICKS = 8, 4, 10
_MOST_DRAWN = 2000  # values along an axis, or random points
_LONGEST_LABEL = 40


def plot_sweep(folder: Path, results: xr.Dataset, metrics: Iterable[str]) -> None:
    """NAME.png for each metric, and NAME_curve.png and NAME_difference.png if it has those."""
    title = results.attrs.get("title", "")
    if "cell" not in results["error"].dims:
        results = results.drop_dims("cell", errors="ignore")
    results = results.thin({dim: -(-size // _MOST_DRAWN) for dim, size in results.sizes.items()})
    for metric in (*metrics, "score"):
        if metric not in results or results[metric].isnull().all():
            continue
        only_seeds = set(results[metric].squeeze().dims) == {"seed"}
        found = over_seeds(results.rename(seed="seed ") if only_seeds else results, metric)
        draw = _scatter if {"point", "trial"} & set(found.dims) else _grid
        note = "\n(triangles: no loss seen, upper bound)" * bool(found["bound"].any())
        label, stem = _label(results[metric]), file_stem(metric)
        draw(folder / f"{stem}.png", found.assign_attrs(log=is_loss(metric)), label + note, title)
        if baseline := baseline_of(results):
            found = _beside(over_seeds(results, f"{metric}_difference"), baseline)
            named = ", ".join(_setting(results[axis], value) for axis, value in baseline.items())
            label = f"{label}, difference\n(baseline {named})"
            draw(folder / f"{stem}_difference.png", found.assign_attrs(zero=True), label, title)
        if f"{metric}_curve" in results:
            curves = over_seeds(results, f"{metric}_curve")
            _curves(folder / f"{stem}_curve.png", curves, _label(results[metric]), title)


def _beside(found: xr.Dataset, baseline: dict[str, Any]) -> xr.Dataset:
    """The differences without the baseline's own, if those would be a flat line of their own."""
    (axis, value), *others = baseline.items()
    if others or axis not in found.dims or _is_number(found[axis]) or found.sizes[axis] == 1:
        return found
    return found.isel({axis: found[axis].values != value})


def _grid(path: Path, found: xr.Dataset, label: str, title: str) -> None:
    """The longest axis runs along x, the next gives lines or y, and a third gives panels."""
    found = found if found.dims else found.expand_dims(seed=[""])
    x, *others = sorted(
        found.dims, key=lambda d: (found.sizes[d] == 1, not _is_number(found[d]), -found.sizes[d])
    )
    others = [dim for dim in others if found.sizes[dim] > 1]
    second, third = (*others, None, None)[:2]
    held = {dim: found.sizes[dim] // 2 for dim in found.dims if dim not in (x, second, third)}
    found = found.isel(held)
    found = found.sortby([dim for dim in found.dims if _is_number(found[dim])])
    facets = (
        [found.isel({third: i}) for i in _some(found.sizes[third], _MOST_PANELS)]
        if third
        else [found]
    )
    is_map = second is not None and found.sizes[second] > _MOST_LINES
    is_log = bool(found.attrs.get("log") and found["mean"].min() > 0)
    rows = 2 if is_map and found["low"].notnull().any() else 1
    with figure(path, rows, len(facets), panel_inches=(5.0, 3.4)) as panels:
        for column, facet in enumerate(facets):
            axes = panels[column]
            axes.set_title(_naming(facet, [third] if third else []))
            if not is_map:
                if column:
                    axes.sharey(panels[0])
                _lines(axes, facet, x, second)
                axes.set_ylabel(label)
                continue
            _heat_map(axes, facet["mean"].transpose(second, x), found["mean"], label, is_log)
            y_at, x_at = np.nonzero(facet["bound"].transpose(second, x).values)
            axes.plot(x_at, y_at, "wv", fillstyle="none", markersize=3)
            if rows == 2:
                width, widths = (each["high"] - each["low"] for each in (facet, found))
                below = panels[len(facets) + column]
                _heat_map(below, width.transpose(second, x), widths, "Width of the 95 % interval")
        _head(panels, title, _naming(found, held))


def _lines(axes: Any, found: xr.Dataset, x: Any, series: Any) -> None:
    lines = [found.isel({series: i}) for i in range(found.sizes[series])] if series else [found]
    is_number = _is_number(found[x])
    at = found[x].values if is_number else np.arange(found.sizes[x])
    for number, line in enumerate(lines):
        name, color = _naming(line, [series] if series else []), f"C{number}"
        if is_number:
            marker = "o" if len(at) <= 30 else None
            axes.plot(at, _measured(line), color=color, marker=marker, markersize=3, label=name)
            axes.fill_between(at, line["low"], line["high"], color=color, alpha=0.2, lw=0)
            _mark_bounds(axes, at, line, color)
        else:
            _dots(axes, at + 0.5 * (number + 0.5) / len(lines) - 0.25, line, color, name)
    _x_axis(axes, found[x])
    _y_axis(axes, found)
    if series:
        axes.legend(fontsize=8, frameon=True, edgecolor="none", framealpha=0.9)


def _heat_map(
    axes: Any, values: xr.DataArray, scale: xr.DataArray, label: str, is_log: bool = False
) -> None:
    from matplotlib.ticker import StrMethodFormatter

    norm = "log" if is_log or _spans_decades(scale.values, 1000) else "linear"
    limits = {"vmin": float(scale.min()), "vmax": float(scale.max())}
    image = axes.imshow(
        values, origin="lower", aspect="auto", norm=norm, interpolation="none", **limits
    )
    axes.figure.colorbar(image, ax=axes, label=label, format=StrMethodFormatter("{x:g}"))
    axes.grid(False)
    for axis, dim in zip((axes.yaxis, axes.xaxis), values.dims, strict=True):
        ticks = _some(values.sizes[dim], 6 if _is_number(values[dim]) else _MOST_TICKS)
        axis.set_ticks(ticks, [_short(values[dim].values[tick]) for tick in ticks])
        axis.set_label_text(_label(values[dim]))


def _scatter(path: Path, found: xr.Dataset, label: str, title: str) -> None:
    """The metric against each axis that was drawn or tuned, with a colour for each search."""
    along = "trial" if "trial" in found.dims else "point"
    names = [name for name in found.coords if along in found[name].dims and name != "point"]
    searches = _combinations(found, along)
    columns = min(len(names), 3)
    with figure(path, -(-len(names) // columns), columns) as panels:
        for axes in panels[len(names) :]:
            axes.set_visible(False)
        for axes, name in zip(panels, names, strict=False):
            words = np.unique(found[name])
            for number, (legend, search) in enumerate(searches):
                at = search[name].values
                at = at if _is_number(found[name]) else np.searchsorted(words, at)
                _dots(axes, at, search, f"C{number}", legend)
            _x_axis(axes, xr.DataArray(words, name=name, attrs=found[name].attrs))
            axes.set_ylabel(label)
            _y_axis(axes, found)
        if len(searches) > 1:
            panels[0].legend()
        _head(panels, title, "")


def _curves(path: Path, found: xr.Dataset, label: str, title: str) -> None:
    with figure(path, panel_inches=(6.0, 3.8)) as (axes,):
        for number, (name, line) in enumerate(lines := _combinations(found, "progress")):
            at, color = line["progress"], f"C{number}"
            axes.plot(at, line["mean"], color=color, label=name)
            axes.fill_between(at, line["low"], line["high"], color=color, alpha=0.15, lw=0)
        axes.set(xlabel="Share of the steps", ylabel=label)
        if len(lines) > 1:
            axes.legend(fontsize=7)
        total = found["mean"].size // found.sizes["progress"]
        _head([axes], title, f"{len(lines)} of {total:,} curves" if total > len(lines) else "")


def _combinations(found: xr.Dataset, along: str) -> list[tuple[str, xr.Dataset]]:
    """Some of the lines that run `along` a dimension, evenly chosen, with their names."""
    dims = [dim for dim in found["mean"].dims if dim != along]
    shape = tuple(found.sizes[dim] for dim in dims)
    chosen = (np.unravel_index(number, shape) for number in _some(int(np.prod(shape)), _MOST_LINES))
    lines = [found.isel(dict(zip(dims, at, strict=True))) for at in chosen]
    return [(_naming(line, [n for n in line.coords if not line[n].dims]), line) for line in lines]


def _dots(axes: Any, at: np.ndarray, found: xr.Dataset, color: str, name: str) -> None:
    axes.vlines(at, found["low"], found["high"], color=color, alpha=0.4, lw=1)
    axes.plot(at, _measured(found), "o", color=color, markersize=3.5, label=name)
    _mark_bounds(axes, at, found, color)


def _measured(found: xr.Dataset) -> xr.DataArray:
    return found["mean"].where(~found["bound"])


def _mark_bounds(axes: Any, at: np.ndarray, found: xr.Dataset, color: str) -> None:
    axes.plot(at, found["mean"].where(found["bound"]), "v", color=color, fillstyle="none")


def _x_axis(axes: Any, values: xr.DataArray) -> None:
    axes.set_xlabel(_label(values))
    if not _is_number(values):
        ticks = _some(values.size, _MOST_TICKS)
        axes.set_xticks(ticks, [_short(v) for v in values.values[ticks]], rotation=20, ha="right")
    elif _spans_decades(values.values, 20) and np.median(values) < 0.3 * np.max(values.values):
        axes.set_xscale("log")
    elif values.dtype.kind == "i":
        axes.xaxis.get_major_locator().set_params(integer=True)


def _y_axis(axes: Any, found: xr.Dataset) -> None:
    mean = found["mean"].values
    if found.attrs.get("zero"):
        axes.axhline(0, color="black", lw=0.8)
    elif (found.attrs.get("log") and np.any(mean > 0)) or _spans_decades(mean, 1000):
        axes.set_yscale("log")


def _head(panels: list[Any], title: str, note: str) -> None:
    width = int(11 * panels[0].figure.get_figwidth())
    lines = [line for text in (title, note) for line in textwrap.wrap(text, width, max_lines=2)]
    panels[0].figure.suptitle("\n".join(lines))


def _naming(found: xr.Dataset, names: Iterable[Any]) -> str:
    return ", ".join(_setting(found[name], found[name].item()) for name in names)


def _setting(axis: xr.DataArray, value: Any) -> str:
    unit = axis.attrs.get("units")
    return f"{in_words(str(axis.name), unit)}: {_short(value)}" + (f" {unit}" if unit else "")


def _label(values: xr.DataArray) -> str:
    unit = values.attrs.get("units", "1")
    words = values.attrs.get("long_name") or in_words(str(values.name), unit)
    return words if unit == "1" or f"({unit})" in words else f"{words} ({unit})"


def _short(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "..."


def _some(size: int, most: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def _is_number(values: xr.DataArray) -> bool:
    return values.dtype.kind in "iuf"


def _spans_decades(values: np.ndarray, ratio: float) -> bool:
    values = values[np.isfinite(values)]
    return bool(values.size and values.min() > 0 and values.max() >= ratio * values.min())
