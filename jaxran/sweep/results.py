"""The results of a sweep as they arrive, and as a labelled dataset."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxran.sweep.layout import Sweep
from jaxran.sweep.parameters import unit_of
from jaxran.sweep.shards import Outcome
from jaxran.sweep.tasks import CURVE_POINTS

if TYPE_CHECKING:
    import xarray as xr

RESERVED = ("error", "point", "trial", "score", "progress", "mean", "low", "high", "loss_seen")


class Results:
    """One flat array a variable."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.values: dict[str, np.ndarray] = {}
        self.errors = np.full(sweep.size, "", object)
        self.done = np.zeros(sweep.size, bool)
        self.devices: set[str] = set()

    def add(self, outcome: Outcome) -> int:
        """Take in an outcome, and return how many of its points are new."""
        for name, values in outcome.values.items():
            if name not in self.values:
                self.values[name] = np.full((self.sweep.size, *values.shape[1:]), np.nan)
            self.values[name][outcome.points] = values
        self.errors[outcome.points] = ""
        self.errors[outcome.points[list(outcome.errors)]] = list(outcome.errors.values())
        self.devices |= {outcome.device} if outcome.device else set()
        new = np.count_nonzero(~self.done[outcome.points])
        self.done[outcome.points] = True
        return int(new)

    def score(self, points: Any = slice(None)) -> np.ndarray:
        """What tuning maximises."""
        assert self.sweep.tuning
        total = np.zeros(self.done[points].shape)
        for name, weight in self.sweep.tuning.weights.items():
            total += weight * (self.values[name][points] if name in self.values else np.nan)
        return total

    def dataset(self) -> "xr.Dataset":
        """One dimension an axis. `error` is empty text at each point that ran."""
        import xarray as xr

        sweep = self.sweep
        dims = tuple(axis.name for axis in sweep.axes)

        def shaped(values: np.ndarray, unit: str | None) -> tuple[Any, ...]:
            along = (*dims, "progress")[: len(dims) + values.ndim - 1]
            return along, values.reshape(*sweep.shape, *values.shape[1:]), _with(unit)

        coordinates: dict[str, Any] = {
            name: (axis.name, labels, _with(unit_of(name)))
            for axis in sweep.axes
            for name, labels in axis.coordinates.items()
        }
        variables = {
            name + ending: shaped(self.values[name + ending], unit)
            for name, unit in sweep.kind.UNITS.items()
            for ending in ("", "_low", "_high", "_curve")
            if name + ending in self.values
        }
        if "urllc_lost" in variables:  # where false, only `urllc_loss_high` says anything
            variables["loss_seen"] = shaped(self.values["urllc_lost"] > 0, None)
        if any(values.ndim > 1 for values in self.values.values()):
            coordinates["progress"] = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
        if sweep.tuning:
            variables["score"] = shaped(self.score(), None)
            for span in sweep.tuning.ranges:
                tried = self.values.get(span.name, np.full(sweep.size, np.nan))
                coordinates[span.name] = shaped(tried, unit_of(span.name))
        variables["error"] = shaped(self.errors, None)
        attributes = {"failed": int(np.count_nonzero(self.errors))}
        return xr.Dataset(
            variables, coordinates, attributes | {"device": ", ".join(sorted(self.devices))}
        )


def tidy(results: "xr.Dataset") -> dict[str, Any]:
    """One row a point: its axes, its metrics and its error. Curves are left out."""
    frame = results.drop_dims("progress", errors="ignore").to_dataframe(results["error"].dims)
    frame = frame.reset_index()
    axes = [name for name in frame if name in results.coords]
    return {name: frame[name] for name in (*axes, *(name for name in frame if name not in axes))}


def _with(unit: str | None) -> dict[str, str]:
    return {"units": unit} if unit else {}
