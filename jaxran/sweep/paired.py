"""Each point's difference from its baseline, with an interval from the cells that they share.

Cell i has the same users, fading and packets at every point of one seed, so most of the luck of the
draw cancels in a difference. Coupled cells count by whole networks.

The interval of a share of packets, over n samples, is Student's widened in squares by
w (1 - 0.05^(1/n)), which is about 3 w / n. Here w is the most that a sample which was not drawn
might lose. If at least 8 samples share the losses, by Kish's effective number, it is the largest
loss seen at either point, in packets over a mean sample's arrivals. Otherwise it is 1.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxran import checks
from jaxran.errors import unknown
from jaxran.sweep.axes import Axis, Range, as_label, flat

_TAIL = 0.025
_WELL_SPREAD = 8  # samples that share a loss, from which the worst of them stands for those unseen
_MOST_LISTED = 50


class Cells(NamedTuple):
    """One metric in every cell. A point that has fewer cells than another is padded with NaN."""

    values: np.ndarray  # [points, cells]
    weights: np.ndarray | float  # [points, cells] such as the packets that arrived
    network_cells: np.ndarray  # [points] the cells in one independent sample


def positions(table: Any, axes: Sequence[Axis | Range]) -> dict[str, int]:
    """Where the `baseline` table of a sweep file lies along each axis that it names."""
    checks.require(
        isinstance(table, Mapping) and len(table) > 0,
        'baseline must name an axis and one of its values, as in baseline = { embb = "guarantee" }',
    )
    labels = {axis.name: axis.coordinates[axis.name] for axis in axes if isinstance(axis, Axis)}
    found = {}
    for name, value in flat(table).items():
        if name not in [axis.name for axis in axes]:
            raise unknown("axis in baseline", name, [axis.name for axis in axes])
        checks.require(name in labels, f"the range of {name} needs a count to have a baseline")
        if labels[name].dtype.kind == "f" and type(value) in (int, float):
            matches = np.isclose(labels[name], value, rtol=1e-9, atol=0)
        else:
            matches = np.array(
                [label in (value, as_label(value)) for label in labels[name].tolist()]
            )
        if not matches.any():
            choices = list(map(str, labels[name][:_MOST_LISTED]))
            raise unknown(f"value of {name} in baseline", value, choices)
        found[name] = int(matches.argmax())
    return found


def baseline_of(axes: Sequence[Axis], at: Mapping[str, int]) -> np.ndarray:
    """[points] the flat position of each point's baseline."""
    points = np.arange(np.prod([axis.length for axis in axes])).reshape([a.length for a in axes])
    index = tuple(slice(at[a.name], at[a.name] + 1) if a.name in at else slice(None) for a in axes)
    return np.broadcast_to(points[index], points.shape).ravel()


def half_width(cells: Cells, baseline: np.ndarray, is_share: bool) -> np.ndarray:
    """[points] how far the 95 % interval of each difference reaches on either side.

    It is Student's, on the samples' paired differences. A weighted mean is first linearised, as in
    the delta method. A share of packets may be set by rare samples that were not drawn, so its
    interval is widened: up to 3 in n samples could differ wholly or, if the loss is spread over
    many samples, by as much as the worst of them lost. With no loss at either point it is NaN.
    """
    weights = np.where(np.isnan(cells.values), 0, cells.weights)
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    parts = _by_sample(np.nan_to_num(cells.values) * weights, cells.network_cells)
    errors = parts - parts.sum(axis=1, keepdims=True) * _by_sample(weights, cells.network_cells)
    samples = np.count_nonzero(~np.isnan(cells.values), axis=1) / cells.network_cells
    samples = np.minimum(samples, samples[baseline])
    samples = np.where(samples > 1, samples, np.nan)
    variance = np.sum((errors - errors[baseline]) ** 2, axis=1) * samples / (samples - 1)
    half = special.stdtrit(samples - 1, 1 - _TAIL) * np.sqrt(variance)
    if is_share:
        either = np.maximum(parts, parts[baseline])
        total = np.where(either.any(axis=1), either.sum(axis=1), np.nan)
        sharing = total**2 / np.sum(either**2, axis=1)  # Kish's effective number
        worst = np.where(sharing >= _WELL_SPREAD, samples * either.max(axis=1), 1 + 0 * total)
        half = np.hypot(half, worst * (1 - (2 * _TAIL) ** (1 / samples)))
    return np.where(baseline == np.arange(len(baseline)), 0, half)


def _by_sample(values: np.ndarray, network_cells: np.ndarray) -> np.ndarray:
    """[points, samples] sums over each network, padded with zeros."""
    sums = np.zeros_like(values)
    for size in np.unique(network_cells[network_cells > 0]):
        rows, starts = network_cells == size, np.arange(0, values.shape[1], int(size))
        sums[rows, : len(starts)] = np.add.reduceat(values[rows], starts, axis=1)
    return sums
