"""Sweep files: a task and its settings, the tables of a scenario file, [axes] and [tune]."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io import model_tables, presets, scenario_file, traces
from jaxran.models import MODELS
from jaxran.run import user_code
from jaxran.sweep import axes, layout, tasks, vetting
from jaxran.sweep.axes import Axis, Range
from jaxran.sweep.parameters import Parameter, parameters_of
from jaxran.sweep.results import RESERVED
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
_OWN = {"task": Parameter(str, "simulate"), "random": Parameter(int, None, 1, axes.MAX_POINTS)}
_OF_CELL = {
    "paper": Parameter(bool, False),
    "preset": Parameter(str, accept=presets.tables),
    "scenario_file": Parameter(str),
}
_TUNE_KEYS = ("budget", "maximize", "minimize")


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

    @property
    def inputs(self) -> list[Path]:
        """Every file that the sweep reads."""
        return [self.file, *self.named] if self.file else self.named

    def vet(self, always_time: bool = False) -> layout.Estimate:
        """Refuse a sweep that should not run, and return its estimate."""
        return vetting.vet(self.sweep, self.estimate, self.max_core_days, always_time)


def read(source: str | Path | Mapping[str, Any]) -> SweepFile:
    """Check a sweep file, or a dictionary of its tables, and lay the sweep out."""
    file = None if isinstance(source, Mapping) else Path(source)
    tables = scenario_file.read_toml(file) if file else dict(source)  # type: ignore[arg-type]
    kind = tasks.find(tables.get("task", _OWN["task"].default))
    known = {**_OWN, **_PRESENTATION, **(_OF_CELL if kind.TABLES else {}), **kind.PARAMETERS}
    cell_tables = (*scenario_file.TABLES, *MODELS, "schedulers") if kind.TABLES else ()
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
    if values.get("preset"):
        layers.insert(0, presets.tables(values["preset"]))
    named += scenario_file.files_named(*layers)
    for name, scheduler in scenario_file.run_table("schedulers", *layers).items():
        if name in kind.PARAMETERS and name not in tables:
            values[name] = known[name].checked(name, scheduler)
    logs: dict[str, Any] = {}
    build = functools.partial(scenario_file.build, *layers, fitted=False, logs=logs)

    def set_up(point: dict[str, Any], columns: tasks.Columns, most: int) -> tasks.Task:
        own = {name: point.get(name, values[name]) for name in kind.PARAMETERS}
        others = _as_tables({name: value for name, value in point.items() if name not in own})
        return kind(
            own, build(others, paper=values["paper"]) if kind.TABLES else None, columns, most
        )

    parsed = _axes(tables.get("axes", {}), kind, _finder(kind, layers), values["random"])
    seed = values.get("seed", 0)
    if "tune" in tables:
        checks.require(values["random"] is None, "a sweep has either random or [tune], not both")
        sweep = _tuned(tables["tune"], kind, parsed, set_up, seed)
    else:
        sweep = layout.lay_out(kind, _gridded(parsed, values["random"], seed), set_up)
    sweep = sweep._replace(shard_points=values["shard_points"])
    named += [Path(path) for trace in logs.values() for path in traces.files(trace)]
    return SweepFile(
        sweep,
        layout.estimate(sweep),
        tables={name: table for name, table in tables.items() if name not in _PRESENTATION},
        title=values["title"],
        plots=_plots(values["plot"], kind),
        max_core_days=values["max_core_days"],
        file=file,
        named=[*named, *_weights_and_modules(sweep)],
    )


def _weights_and_modules(sweep: layout.Sweep) -> list[Path]:
    names = set()
    for task, _ in sweep.tasks():
        names |= {task.given[slice_name] for slice_name in task.schedulers}
        models = task.cell[0].models() if task.cell else {}
        addresses = (
            model_tables.describe(t, m).get("model", "") for t, m in models.items() if t in MODELS
        )
        names |= set(addresses)
    weights = {name for name in names if name.endswith(".safetensors")}
    modules = (
        name.partition(":")[0].removesuffix(".py") for name in names - weights if ":" in name
    )
    return [*map(Path, weights), *filter(None, map(user_code.file_of, modules))]


def _finder(kind: type[tasks.Task], layers: list[Any]) -> Callable[[str], Parameter]:
    """Looks up whatever an axis may set: the task's settings, the cell's and its models'."""
    known: dict[str, Parameter] = {}
    for table in kind.TABLES:
        known |= parameters_of(scenario_file.TABLES[table])
    for table, models in MODELS.items() if kind.TABLES else ():
        known[f"{table}.model"] = Parameter(str, accept=functools.partial(model_tables.find, table))
        in_use = list(models.values())
        for layer in layers:  # a user's own model has fields too
            if isinstance(layer.get(table), Mapping) and "model" in layer[table]:
                with contextlib.suppress(InputError):  # it is reported when the cell is built
                    in_use.append(model_tables.find(table, layer[table]["model"]))
        for model in (model for model in in_use if isinstance(model, type)):
            known |= {f"{table}.{key}": Parameter(object) for key in model_tables.keys_of(model)}
            known |= parameters_of(model, prefix=f"{table}.")
    known |= kind.PARAMETERS

    def find(name: str) -> Parameter:
        if name in MODELS and kind.TABLES:
            raise InputError(f"to vary the {name} model, name the axis {name}.model")
        if name not in known:
            dotted = [full for full in known if full.endswith(f".{name}")]
            raise unknown("setting in [axes]", name, dotted or known)
        return known[name]

    return find


def _axes(
    table: Mapping[str, Any],
    kind: type[tasks.Task],
    find: Callable[[str], Parameter],
    random: int | None,
) -> list[Axis | Range]:
    checks.require(bool(table), "a sweep needs an [axes] table, such as power_w = [0.5, 1, 2]")
    parsed: list[Axis | Range] = []
    taken = {*RESERVED, *(m + end for m in kind.UNITS for end in ("", "_low", "_high", "_curve"))}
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


def _gridded(parsed: list[Any], random: int | None, seed: int) -> list[Axis]:
    if random is not None:
        seeds = [axis for axis in parsed if axis.name == "seed"]
        others = [axis for axis in parsed if axis.name != "seed"]
        checks.require(bool(others), "random needs an axis other than seed to draw from")
        return [axes.drawn(others, random, seed), *seeds]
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
        _metric(name, kind): sign * Parameter(float).checked(f"the weight of {name}", weight)
        for name, weight in aims.items()
    }
    ranges = [axis for axis in parsed if isinstance(axis, Range)]
    listed = [axis for axis in parsed if isinstance(axis, Axis)]
    checks.require(bool(ranges), "[tune] needs a real-valued axis with from and to, but no count")
    searches = math.prod(axis.length for axis in listed if axis.name != "seed")
    checks.size("the number of combinations of the listed axes", searches, 1, MAX_SEARCHES)

    def trials(count: int) -> Axis:  # with values that stand in for those of the search
        shares = np.random.default_rng(0).random((len(ranges), count))
        values = {span.name: span.at(share) for span, share in zip(ranges, shares, strict=True)}
        return axes.counted("trial", count, **values)

    layout.check_size([*listed, trials(budget)], kind)
    groups = [
        group._replace(positions=(*group.positions[:-1], np.arange(budget)))
        for group in layout.lay_out(kind, [*listed, trials(1)], set_up).groups
    ]
    return layout.Sweep(
        kind, [*listed, trials(budget)], groups, layout.Tuning(ranges, weights, seed)
    )


def _plots(names: Any, kind: type[tasks.Task]) -> tuple[str, ...]:
    if names is None:
        return kind.PLOTS
    return tuple(_metric(n, kind) for n in (names if isinstance(names, list | tuple) else [names]))


def _metric(name: Any, kind: type[tasks.Task]) -> str:
    if str(name) not in kind.UNITS:
        raise unknown("metric", name, kind.UNITS)
    return name


def _as_tables(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        table, _, key = name.rpartition(".")
        tables.setdefault(table or _home(key) or "scenario", {})[key] = value
    return tables


def _home(key: str) -> str | None:
    homes = scenario_file.TABLES.items()
    return next((table for table, kind in homes if key in kind.__dataclass_fields__), None)


def _refuse(name: str, kind: type[tasks.Task], choices: list[str]) -> None:
    if _home(name) in kind.TABLES:
        raise InputError(f"{name} belongs under [{_home(name)}], or under [axes] to vary it")
    raise unknown("key for this task", name, [key for key in choices if not key[-1].isdigit()])
