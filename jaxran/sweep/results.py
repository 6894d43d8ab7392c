"""The results of a sweep as they arrive, and as a labelled dataset."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxran.cell.flow_summary import lost_behind
from jaxran.cell.meters import Field
from jaxran.sweep import paired
from jaxran.sweep.layout import Sweep
from jaxran.sweep.parameters import unit_of
from jaxran.sweep.shards import Outcome, weights_file
from jaxran.sweep.tasks import CURVE_POINTS, WEIGHTS

if TYPE_CHECKING:
    import xarray as xr

RESERVED = ("error", "point", "trial", "score", "progress", "mean", "low", "high", "loss_seen")
ENDINGS = ("", "_low", "_high", "_curve")  # of the variables that a metric may have
PAIRED_ENDINGS = ("_difference", "_difference_low", "_difference_high")
_PACKETS = Field("packets", "")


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
                is_by_cell = name.endswith("_cells") and values.ndim > 1
                shape = (self.sweep.cells_kept,) if is_by_cell else values.shape[1:]
                self.values[name] = np.full((self.sweep.size, *shape), np.nan)
            filled: Any = (outcome.points, *map(slice, values.shape[1:]))
            self.values[name][filled] = values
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

        def shaped(values: np.ndarray, unit: str | None, last: str = "progress") -> tuple[Any, ...]:
            along = (*dims, last)[: len(dims) + values.ndim - 1]
            return along, values.reshape(*sweep.shape, *values.shape[1:]), _with(unit)

        coordinates: dict[str, Any] = {
            name: (axis.name, labels, _with(unit_of(name)))
            for axis in sweep.axes
            for name, labels in axis.coordinates.items()
        }
        variables: dict[str, Any] = {}
        for name, field in sweep.fields().items():
            if name not in self.values:
                continue
            found = {end: self.values[name + end] for end in ENDINGS if name + end in self.values}
            found |= self._differences(name, field) if sweep.baseline else {}
            variables |= {name + end: shaped(values, field.unit) for end, values in found.items()}
            variables[name][2].update({"long_name": field.label} if field.label else {})
            for kept in (name, *field.of[-1:]) if sweep.keep_cells else ():
                unit = field.unit if kept == name else sweep.fields().get(kept, _PACKETS).unit
                variables[f"{kept}_cells"] = shaped(self.values[f"{kept}_cells"], unit, "cell")
        if "network_cells" in self.values:
            variables["network_cells"] = shaped(self.values["network_cells"], None)
            coordinates |= {"cell": np.arange(sweep.cells_kept)} if sweep.keep_cells else {}
        if "urllc_lost" in variables:  # where false, only `urllc_loss_high` says anything
            variables["loss_seen"] = shaped(self.values["urllc_lost"] > 0, None)
        if any(name.endswith("_curve") for name in variables):
            coordinates["progress"] = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
        if sweep.tuning:
            variables["score"] = shaped(self.score(), None)
            for span in sweep.tuning.ranges:
                tried = self.values.get(span.name, np.full(sweep.size, np.nan))
                coordinates[span.name] = shaped(tried, unit_of(span.name))
        if sweep.keeps_weights:
            names = np.array([*map(weights_file, range(sweep.size))], object)
            variables[WEIGHTS] = shaped(np.where(self.errors == "", names, ""), None)
        variables["error"] = shaped(self.errors, None)
        attributes: dict[str, Any] = {"failed": int(np.count_nonzero(self.errors))}
        if sweep.baseline:
            labels = {name: coordinates[name][1][at].item() for name, at in sweep.baseline.items()}
            attributes["baseline"] = json.dumps(labels)
        return xr.Dataset(
            variables, coordinates, attributes | {"device": ", ".join(sorted(self.devices))}
        )

    def _differences(self, name: str, field: Field) -> dict[str, np.ndarray]:
        """A metric less its baseline's, by the endings of their names. Limits need cells."""
        baseline = paired.baseline_of(self.sweep.axes, self.sweep.baseline or {})
        difference = self.values[name] - self.values[name][baseline]
        if f"{name}_cells" not in self.values:
            return {PAIRED_ENDINGS[0]: difference}
        weights = self.values[f"{field.of[-1]}_cells"] if field.of else 1.0
        values = self.values[f"{name}_cells"]
        if lost := lost_behind(name):  # without `block_error`, which is added and is not drawn
            values = self.values[f"{lost}_cells"] / np.maximum(weights, 1)
        cells = paired.Cells(values, weights, self.values["network_cells"])
        half = paired.half_width(cells, baseline, is_share=field.kind == "share")
        limits = (difference, difference - half, difference + half)
        return dict(zip(PAIRED_ENDINGS, limits, strict=True))


def tidy(results: "xr.Dataset", by_cell: bool = False) -> dict[str, Any]:
    """One row a point, with its axes, metrics and error but no curves; or else one row a cell."""
    dims = results["error"].dims
    if by_cell:
        kept = [name for name in results if results[name].dims == (*dims, "cell")]
        frame = results[kept].to_dataframe((*dims, "cell")).dropna(how="all", subset=kept)
        frame = frame.rename(columns={name: str(name).removesuffix("_cells") for name in kept})
    else:
        frame = results.drop_dims(results.sizes.keys() - set(dims)).to_dataframe(dims)
    frame = frame.reset_index()
    axes = [name for name in frame if name in results.coords]
    return {name: frame[name] for name in (*axes, *(name for name in frame if name not in axes))}


def _with(unit: str | None) -> dict[str, str]:
    return {"units": unit} if unit else {}
