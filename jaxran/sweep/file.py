"""Sweep files: a task and its settings, the tables of a scenario file, [axes] and [tune]."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io import model_tables, presets, scenario_file, traces
from jaxran.models import MODELS
from jaxran.run import user_code
from jaxran.schedulers import catalog
from jaxran.sweep import axes, layout, names, paired, tasks, vetting
from jaxran.sweep.axes import Axis, Range
from jaxran.sweep.parameters import Parameter
from jaxran.sweep.results import ENDINGS, PAIRED_ENDINGS, RESERVED
from jaxran.sweep.tuning import MAX_BUDGET, MAX_SEARCHES

# Keys that change no result, so a sweep resumes whatever they are
_PRESENTATION = {
    "title": Parameter(
        str, "", accept=lambda text: checks.require("\0" not in text, "title has a NUL")
    ),
    "plot": Parameter(object),
    "shard_points": Parameter(int, None, 1, 100_000),
    "max_core_days": Parameter(float, 30.0, 0),
}
_OWN = {
    "task": Parameter(object, "simulate"),
    "keep_weights": Parameter(bool, False),
    "random": Parameter(int, None, 1, axes.MAX_POINTS),
    "baseline": Parameter(object),
    "keep_cells": Parameter(bool, False),
}
_OF_CELL = {
    "paper": Parameter(bool, False),
    "preset": Parameter(str, accept=presets.tables),
    "scenario_file": Parameter(str),
}
MAX_WEIGHT_FILES = 100_000
_TUNE_KEYS = ("budget", "maximize", "minimize")
_SLICES_IGNORED = "[slices] has no effect on this task, which tries slice configs of its own"


class SweepFile(NamedTuple):
    """A sweep that is ready to run."""

    sweep: layout.Sweep
    estimate: layout.Estimate
    tables: dict[str, Any]  # those that decide the results
    title: str
    plots: tuple[str, ...]
    max_core_days: float
    file: Path | None
    named: list[Path]  # the scenario file, traces, weights and modules that it names
    ignored: tuple[str, ...] = ()  # lines on tables, rows and columns that the task does not read

    @property
    def inputs(self) -> list[Path]:
        """Every file that the sweep reads."""
        return [self.file, *self.named] if self.file else self.named

    def vet(self, always_time: bool = False) -> layout.Estimate:
        """Refuse a sweep that should not run, and return its estimate."""
        return vetting.vet(self.sweep, self.estimate, self.max_core_days, always_time)

    def notes(self) -> list[str]:
        """A line for each setting or table that was given and has no effect."""
        return [*vetting.notes(self.sweep), *self.ignored]


def read(source: str | Path | Mapping[str, Any]) -> SweepFile:
    """Check a sweep file, or a dictionary of its tables, and lay the sweep out."""
    file = None if isinstance(source, Mapping) else Path(source)
    tables = scenario_file.read_toml(file) if file else dict(source)  # type: ignore[arg-type]
    kind = tasks.find(tables.get("task", _OWN["task"].default))
    if not kind.TABLES and tables.get("phy", {}) == scenario_file.ON_THE_IDEAL_LINK:
        del tables["phy"]  # which only the file's version put there
    for name in kind.PARAMETERS.keys() & {*_OWN, *_PRESENTATION, "axes", "tune"}:
        raise InputError(f"{name} is a key of every sweep: give the task's argument another name")
    known = {**_OWN, **_PRESENTATION, **(_OF_CELL if kind.TABLES else {}), **kind.PARAMETERS}
    cell_tables = (*scenario_file.TABLES, "flows", *MODELS, *kind.RUN_TABLES) if kind.TABLES else ()
    values = {name: parameter.default for name, parameter in known.items()}
    for name, value in tables.items():
        if name in known:
            values[name] = known[name].checked(name, value)
        elif name not in ("axes", "tune", *cell_tables):
            _refuse(name, kind, [*known, "axes", "tune", *cell_tables])
        elif not isinstance(value, Mapping):
            raise InputError(f"{name} must be a table, written [{name}]")

    layers = [{name: tables[name] for name in cell_tables if name in tables}]
    named: list[Path] = []
    if values.get("scenario_file"):
        named.append((file.parent if file else Path()) / values["scenario_file"])
        layers.insert(0, scenario_file.read_toml(named[0]))
    named += scenario_file.files_named(*layers)
    logs: dict[str, Any] = {}

    @functools.cache
    def starting_from(preset: str | None) -> tuple[list[Any], dict[str, Any]]:
        """The layers of tables, and the task's settings with those that the layers give."""
        stack = [presets.tables(preset), *layers] if preset else layers
        settings = {name: values[name] for name in kind.PARAMETERS}
        for table in kind.RUN_TABLES:
            for name, value in scenario_file.run_table(table, *stack).items():
                if name in settings and name not in tables:
                    settings[name] = known[name].checked(name, value)
        return stack, settings

    notices: dict[str, None] = {}

    def set_up(point: dict[str, Any], columns: tasks.Columns, most: int) -> tasks.Task:
        stack, own = starting_from(point.pop("preset", values.get("preset")))
        own = own | {name: point[name] for name in point if name.partition(".")[0] in own}
        others = names.as_tables({name: point[name] for name in point if name not in own})
        cell = None
        if kind.TABLES:
            options = {"paper": values["paper"], "fitted": False, "logs": logs}
            cell = scenario_file.build(*stack, others, last_amends=True, **options)
            notices.update(dict.fromkeys(scenario_file.notices(cell[0], *stack, others)))
            given = {*tables, *point, *scenario_file.run_table("schedulers", *stack)}
            usual = catalog.defaults(cell[0])
            own |= {name: usual[name] for name in usual if name in own and name not in given}
        task = kind(own, cell, columns, most)
        task.keeps_weights = values["keep_weights"]
        if values["keep_cells"] or values["baseline"] is not None:
            task.keep_cells()
        return task

    starting_from(values.get("preset"))  # refuses bad tables before the axes
    on_axes = kind.PARAMETERS | ({"preset": known["preset"]} if kind.TABLES else {})
    find = names.finder(kind, [*layers, tables], on_axes)
    parsed = _axes(tables.get("axes", {}), kind, find, values["random"])
    sweep = _laid_out(tables, values, kind, parsed, set_up)
    keys = (key for layer in layers for key in layer.get("slices", ()))
    has_slices = "slices" not in kind.TABLES and any(names.home(key) == "slices" for key in keys)
    lists = model_tables.station_lists(logs)
    carrier = "layout.carrier_ghz"
    checks.require(
        not any(found.chosen_by_carrier for found in lists)
        or not any(carrier in axis.traced and axis.varies(carrier) for axis in sweep.axes),
        f"the station list has several carriers: vary layout.band_mhz in place of {carrier}",
    )
    accounts = dict.fromkeys(line for found in lists for line in found.sentences())
    named += [Path(path) for trace in logs.values() for path in traces.files(trace)]
    return SweepFile(
        sweep,
        layout.estimate(sweep),
        tables={name: table for name, table in tables.items() if name not in _PRESENTATION},
        title=values["title"],
        plots=_plots(values["plot"], sweep),
        max_core_days=values["max_core_days"],
        file=file,
        named=[*named, *_weights_and_modules(sweep)],
        ignored=(*notices, *accounts, *[_SLICES_IGNORED] * has_slices),
    )


def _laid_out(
    tables: Mapping[str, Any],
    values: Mapping[str, Any],
    kind: type[tasks.Task],
    parsed: list[Axis | Range],
    set_up: layout.SetUp,
) -> layout.Sweep:
    """A grid, random points or a tuning, with its baseline."""
    seed, random, baseline = values.get("seed", 0), values["random"], None
    checks.require(kind.HAS_CELLS or not values["keep_cells"], "this task has no cells to keep")
    checks.require(
        kind.HAS_WEIGHTS or not values["keep_weights"], "this task has no weights to keep"
    )
    if values["baseline"] is not None:
        checks.require("tune" not in tables, "a sweep has either a baseline or [tune], not both")
        baseline = paired.positions(values["baseline"], parsed)
    if "tune" in tables:
        checks.require(random is None, "a sweep has either random or [tune], not both")
        sweep = _tuned(tables["tune"], kind, parsed, set_up, seed)
    else:
        sweep = layout.lay_out(kind, _gridded(parsed, random, seed, baseline or ()), set_up)
    checks.require(
        sweep.size <= MAX_WEIGHT_FILES or not sweep.keeps_weights,
        f"keep_weights writes a file for each point, and the limit is {MAX_WEIGHT_FILES:,}",
    )
    sweep = sweep._replace(
        shard_points=values["shard_points"], baseline=baseline, keep_cells=values["keep_cells"]
    )
    endings = (*ENDINGS, *PAIRED_ENDINGS * bool(baseline), *["_cells"] * sweep.keep_cells)
    taken = {metric + ending for metric in sweep.fields() for ending in endings}
    taken |= {"cell", "network_cells"} if sweep.cells_kept else set()
    for axis in parsed:
        checks.require(axis.name not in taken, f"{axis.name} is taken: give the axis another name")
    checks.require(
        sweep.result_bytes <= layout.MAX_RESULT_BYTES,
        f"the sweep is too large to hold: with what its flows, keep_cells or baseline add, its"
        f" results take {sweep.result_bytes / 1e9:,.1f} GB, and the limit is"
        f" {layout.MAX_RESULT_BYTES / 1e9:g}. Use fewer points or cells",
    )
    return sweep


def _weights_and_modules(sweep: layout.Sweep) -> list[Path]:
    given = set()
    for task, _ in sweep.tasks():
        given |= {task.given[slice_name] for slice_name in task.schedulers}
        models = task.cell[0].models() if task.cell else {}
        addresses = (
            model_tables.describe(t, m).get("model", "") for t, m in models.items() if t in MODELS
        )
        flows = task.cell[0].all_flows().values() if task.cell else ()
        given |= {*addresses, *(model_tables.describe("traffic", f.model)["model"] for f in flows)}
    weights = {name for name in given if name.endswith(".safetensors")}
    modules = (
        name.partition(":")[0].removesuffix(".py") for name in given - weights if ":" in name
    )
    return [*map(Path, weights), *filter(None, map(user_code.file_of, modules))]


def _axes(
    table: Mapping[str, Any],
    kind: type[tasks.Task],
    find: Callable[[str], Parameter],
    random: int | None,
) -> list[Axis | Range]:
    checks.require(bool(table), "a sweep needs an [axes] table, such as power_w = [0.5, 1, 2]")
    parsed: list[Axis | Range] = []
    taken = set(RESERVED)
    setters: dict[str, str] = {}
    for axis in axes.parse(table, find):
        checks.require(axis.name not in taken, f"{axis.name} is taken: give the axis another name")
        taken.add(axis.name)
        for name in axis.settings() if isinstance(axis, Axis) else [axis.name]:
            if setters.setdefault(name, axis.name) != axis.name:
                raise InputError(f"the axes {setters[name]} and {axis.name} both set {name}")
        parsed.append(axis)
        checks.require(len(parsed) < layout.MAX_AXES, f"the limit is {layout.MAX_AXES - 1} axes")
        if random is None:
            layout.check_size([each for each in parsed if isinstance(each, Axis)], kind)
    return parsed


def _gridded(
    parsed: list[Any], random: int | None, seed: int, paired_along: Collection[str]
) -> list[Axis]:
    if random is not None:
        whole = [axis for axis in parsed if axis.name in ("seed", *paired_along)]
        others = [axis for axis in parsed if axis.name not in ("seed", *paired_along)]
        message = "random needs an axis to draw from, other than seed and those of a baseline"
        checks.require(bool(others), message)
        return [axes.drawn(others, random, seed), *whole]
    for axis in parsed:
        message = f"the range of {axis.name} needs a count, or the sweep needs random or [tune]"
        checks.require(isinstance(axis, Axis), message)
    return parsed


def _tuned(
    table: Mapping[str, Any],
    kind: type[tasks.Task],
    parsed: list[Axis | Range],
    set_up: layout.SetUp,
    seed: int,
) -> layout.Sweep:
    for key in table.keys() - set(_TUNE_KEYS):
        raise unknown("key in [tune]", key, _TUNE_KEYS)
    checks.require("budget" in table, "[tune] needs a budget, the number of trials")
    budget = Parameter(int, low=2, high=MAX_BUDGET).checked("budget", table["budget"])
    checks.require(len(table) == 2, "[tune] needs either maximize or minimize, naming a metric")
    key, sign = ("maximize", 1) if "maximize" in table else ("minimize", -1)
    aims = table[key] if isinstance(table[key], Mapping) and table[key] else {str(table[key]): 1}
    weights = {
        name: sign * Parameter(float).checked(f"the weight of {name}", weight)
        for name, weight in aims.items()
    }
    ranges = [axis for axis in parsed if isinstance(axis, Range)]
    listed = [axis for axis in parsed if isinstance(axis, Axis)]
    searches = math.prod(axis.length for axis in listed if axis.name != "seed")
    checks.size("the number of combinations of the listed axes", searches, 1, MAX_SEARCHES)

    def trials(count: int) -> Axis:  # with values that stand in for those of the search
        shares = np.random.default_rng(0).random((len(ranges), count))
        values = {span.name: span.at(share) for span, share in zip(ranges, shares, strict=True)}
        return axes.counted("trial", count, **values)

    layout.check_size([*listed, trials(budget)], kind)
    first = layout.lay_out(kind, [*listed, trials(1)], set_up)
    for name in weights:
        _metric(name, first)
    checks.require(bool(ranges), "[tune] needs a real-valued axis with from and to, but no count")
    groups = [
        group._replace(positions=(*group.positions[:-1], np.arange(budget)))
        for group in first.groups
    ]
    return layout.Sweep(
        kind, [*listed, trials(budget)], groups, layout.Tuning(ranges, weights, seed)
    )


def _plots(given: Any, sweep: layout.Sweep) -> tuple[str, ...]:
    if given is None:
        return tuple(dict.fromkeys(name for task, _ in sweep.tasks() for name in task.plots()))
    return tuple(_metric(n, sweep) for n in (given if isinstance(given, list | tuple) else [given]))


def _metric(name: Any, sweep: layout.Sweep) -> str:
    if str(name) not in sweep.fields():
        raise unknown("metric", name, sweep.fields())
    return name


def _refuse(name: str, kind: type[tasks.Task], choices: list[str]) -> None:
    if names.home(name) in kind.TABLES:
        raise InputError(f"{name} belongs under [{names.home(name)}], or under [axes] to vary it")
    raise unknown("key for this task", name, [key for key in choices if not key[-1].isdigit()])
