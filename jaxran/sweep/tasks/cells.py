"""The task `simulate`: many cells a point, with an interval across them."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import numpy as np

from jaxran.cell import batch, flow_summary, summary
from jaxran.cell.meters import Field
from jaxran.cell.timeline import MAX_SLOTS
from jaxran.ops.compiler import on_cpu
from jaxran.radio.grid import Shape
from jaxran.run.chunks import as_key
from jaxran.scenario import Scenario
from jaxran.schedulers import catalog
from jaxran.settings import Settings, as_pytree, size
from jaxran.slices import COUNTS, SliceConfig, shape_of
from jaxran.sweep import own_scheduler
from jaxran.sweep.parameters import Parameter, parameters_of
from jaxran.sweep.tasks import PROBE_S, Columns, Seed, Task

SCHEDULERS = {
    name: Parameter(str, known[0], accept=functools.partial(catalog.find, name))
    for name, known in catalog.NAMES.items()
}
BYTES_PER_PAIR = 120
_PLOTTED, _MOST_PLOTTED = ("throughput_mbps", "loss", "users_satisfied"), 8  # of each flow; flows


class Cells(Settings):
    """The size of one point of `simulate`."""

    cells: int = size(64, 1, 1_000_000, doc="Independent cells, each with its own drop of users")
    slots: int = size(1000, 1, MAX_SLOTS, doc="Slots of 1 ms in each cell")


def scheduler(slice_name: str, settings: Mapping[str, Any]) -> Any:
    """The scheduler that the settings name for a slice, as a pytree."""
    return as_pytree(catalog.find(slice_name, settings[slice_name]))


def slot_seconds(pairs: int) -> float:
    """Roughly how long a core takes over a slot with that many user-PRB pairs."""
    return 1.5e-8 * (pairs + 200)


class Simulate(Task):
    """A point meets the cells of `jaxran simulate` with its seed."""

    PARAMETERS: ClassVar = parameters_of(Seed, Cells) | SCHEDULERS
    TABLES = ("scenario", "slices")
    RUN_TABLES = ("schedulers", "simulate")
    HAS_CELLS = VARIES_SCHEDULERS = True
    UNITS = summary.UNITS
    PLOTS = ("embb_throughput_mbps", "embb_ssr", "urllc_loss")
    VALUES = 3 * len(UNITS)

    def __init__(self, settings: Mapping[str, Any], cell: Any, columns: Columns, most: int) -> None:
        super().__init__(settings, cell, columns, most)
        self.scenario, self.config = cell
        # From here on a "cell" is one sample, which is a whole network if cells are coupled.
        self.cells, self.slots = (
            batch.samples_for(settings["cells"], self.scenario),
            settings["slots"],
        )
        self.of_schedulers = tuple(n for n in self.varied if n.partition(".")[0] in SCHEDULERS)
        self.varied = tuple(name for name in self.varied if name not in self.of_schedulers)
        # The points of one call share their schedulers' parameters.
        self.rows = self.cells * (1 if self.of_schedulers else most)
        self.as_named = {name: scheduler(name, settings) for name in SCHEDULERS}
        self.schedulers = self._schedulers({})
        self.inputs = (cell, self.schedulers)
        self.shape = room_for(self.config, columns, self.scenario)
        self.sizes = (self.shape, self._per_device())

    def check(self, columns: Columns) -> None:
        scenario, config = batch.varied(self.scenario, self.config, self.settings(columns))
        config.check_fits(scenario)
        for _, values in self._by_schedulers(columns):
            self._schedulers(values)

    def fields(self) -> dict[str, Field]:
        fields, absent = (
            summary.fields_of(self.scenario.meter),
            summary.of_absent_flows(self.scenario),
        )
        own = {name: field for name, field in fields.items() if name not in absent}
        return own | flow_summary.fields_of(self.scenario)

    def plots(self) -> tuple[str, ...]:
        if self.scenario.flows is None:
            return self.PLOTS
        flows, fields = list(self.scenario.flows)[:_MOST_PLOTTED], self.fields()
        names = (flow_summary.full_name(flow, metric) for flow in flows for metric in _PLOTTED)
        return tuple(name for name in names if name in fields)

    def keep_cells(self) -> None:
        self.cells_kept = self.cells * batch.cells_per_sample(self.scenario)

    def run(self, columns: Columns, points: int) -> dict[str, np.ndarray]:
        results: Columns = {}
        for rows, values in self._by_schedulers(columns):
            own = {name: column[rows] for name, column in columns.items()}
            count = len(np.arange(points)[rows])
            for name, result in self._run(own, count, self._schedulers(values)).items():
                if name not in results:
                    results[name] = np.empty((points, *result.shape[1:]))
                results[name][rows] = result
        return results

    def _run(self, columns: Columns, points: int, schedulers: dict[str, Any]) -> Columns:
        seeds, seed_of = np.unique(self.keys(columns, points), axis=0, return_inverse=True)
        keys = np.asarray(_cell_keys(seeds, np.arange(self.cells)))[seed_of.ravel()]
        drops = batch.Batch(
            as_key(keys.reshape(-1, 2)),
            self.scenario,
            self.config,
            vary={name: np.repeat(v, self.cells) for name, v in self.settings(columns).items()},
            shape=self.shape,
            per_device=self._per_device(),
            **schedulers,
        )
        metrics = drops.simulate(self.slots, warm_up=True)
        metrics, meter = batch.in_rows(metrics, points), self.scenario.meter
        block_error = np.broadcast_to(columns.get("block_error", self.scenario.block_error), points)
        by_cell = flow_summary.per_cell(metrics, self.scenario)
        limits = summary.estimates_by_row(metrics, block_error, meter)
        limits |= flow_summary.estimates_by_row(by_cell, metrics, self.scenario)
        results = {
            name + ending: values
            for name in self.fields()
            for ending, values in zip(("", "_low", "_high"), limits[name], strict=True)
        }
        if self.cells_kept or self.scenario.network_cells:
            results["network_cells"] = np.full(points, batch.cells_per_sample(self.scenario))
        if self.cells_kept:  # each metric, and the counts that weigh the cells
            by_cell |= metrics.scalars() | summary.per_cell(metrics, block_error[:, None], meter)
            kept = (each for name, f in self.fields().items() for each in (name, *f.of[-1:]))
            results |= {f"{name}_cells": by_cell[name] for name in kept}
        return results

    def _by_schedulers(self, columns: Columns) -> list[tuple[Any, dict[str, Any]]]:
        """The rows that share their schedulers' parameters, each time with those values."""
        if not self.of_schedulers:
            return [(slice(None), {})]
        table = np.column_stack([columns[name] for name in self.of_schedulers])
        distinct, which = np.unique(table, axis=0, return_inverse=True)
        order = np.argsort(which.ravel(), kind="stable")
        rows = np.split(order, np.cumsum(np.bincount(which.ravel()))[:-1])
        values = (dict(zip(self.of_schedulers, each, strict=True)) for each in distinct.tolist())
        return list(zip(rows, values, strict=True))

    def _schedulers(self, values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: own_scheduler.with_values(named, name, self.given | values)
            for name, named in self.as_named.items()
        }

    def time_batch(self, columns: Columns, points: int) -> float:
        """Time ever more slots of one batch, and extend the line to all of them."""
        probe = copy.copy(self)
        probe.cells, probe.slots = min(self.cells, self._per_device() * jax.local_device_count()), 1
        probe.run(columns, points)  # compiles
        first = last = probe.time_run(columns, points)
        while probe.slots < self.slots and (last - first < PROBE_S or probe.slots < 4):
            probe.slots = min(4 * probe.slots, self.slots)
            if not on_cpu():  # it compiles for the slots that run side by side
                probe.run(columns, points)
            last = probe.time_run(columns, points)
        return last + (last - first) / max(probe.slots - 1, 1) * (self.slots - probe.slots)

    def points_at_once(self) -> float:
        return self._per_device() * jax.local_device_count() / self.cells

    def rough_seconds(self) -> float:
        return (
            self.cells
            * (self.slots + self.scenario.phy.settling_slots() + 2)
            * slot_seconds(self._pairs())
        )

    def device_bytes(self) -> float:
        return self._per_device() * self._pairs() * BYTES_PER_PAIR

    def _pairs(self) -> int:
        return batch.pairs_in_cell(self.scenario, self.shape) * batch.cells_per_sample(
            self.scenario
        )

    def _per_device(self) -> int:
        """It does not depend on the number of devices, and so neither does the rounding."""
        enough = max(-(-self.rows // 8), 16) if on_cpu() else self.rows
        return min(batch.cells_per_device(self.scenario, self.shape), enough, self.rows)


def room_for(config: SliceConfig, columns: Columns, scenario: Scenario) -> Shape:
    """Arrays that hold each valid point. Invalid ones may be among the columns."""
    own = {name: values for name, values in columns.items() if name in config.values()}
    counts = {name: own.pop(name) for name in COUNTS if name in own}
    wanted = shape_of(config.replace(**counts).fitted(scenario).unchecked(**own), scenario)
    return Shape(*map(min, wanted, scenario.phy.largest_shape(scenario)))


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None))
@functools.partial(jax.vmap, in_axes=(None, 0))
def _cell_keys(seed: jax.Array, cell: jax.Array) -> jax.Array:
    return jax.random.key_data(jax.random.fold_in(as_key(seed), cell))
