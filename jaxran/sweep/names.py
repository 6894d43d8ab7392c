"""The names that a sweep's axes may set, and where each belongs."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io import model_tables, scenario_file
from jaxran.models import MODELS
from jaxran.schedulers import catalog
from jaxran.sweep import own_scheduler
from jaxran.sweep.parameters import Parameter, parameters_of
from jaxran.sweep.tasks import Task


def finder(
    kind: type[Task], tables: list[Any], own: Mapping[str, Parameter]
) -> Callable[[str], Parameter]:
    """Looks up the settings in `own`, the cell's, and those of models and schedulers.

    A user's own model or scheduler is known if any of `tables` names it, at any depth.
    """
    known: dict[str, Parameter] = {}
    for table in kind.TABLES:
        known |= parameters_of(scenario_file.TABLES[table])
    for table, models in MODELS.items() if kind.TABLES else ():
        find_model = functools.partial(model_tables.find, table)
        known[f"{table}.model"] = Parameter(str, accept=find_model)
        in_use = [*reversed(models.values()), *_loaded(find_model, tables, f"{table}.model")]
        in_use += _loaded(find_model, tables, table) if table == "traffic" else ()
        for model in (model for model in in_use if isinstance(model, type)):
            known |= {f"{table}.{key}": Parameter(object) for key in model_tables.keys_of(model)}
            known |= parameters_of(model, prefix=f"{table}.")
    for name in catalog.NAMES if kind.VARIES_SCHEDULERS else ():
        for scheduler in _loaded(functools.partial(catalog.find, name), tables, name):
            known |= {f"{name}.{k}": p for k, p in own_scheduler.parameters(scheduler).items()}
    known |= own

    def find(name: str) -> Parameter:
        if name in MODELS and kind.TABLES:
            raise InputError(f"to vary the {name} model, name the axis {name}.model")
        if name in known:
            return known[name]
        if kind.TABLES and name.partition(".")[0] in scenario_file.NAMED and "." in name:
            return _of_named(name, known)
        slice_name, dot, key = name.partition(".")
        if dot and slice_name in catalog.NAMES and kind.VARIES_SCHEDULERS:
            if theirs := [full for full in known if full.startswith(f"{slice_name}.")]:
                raise unknown(f"parameter of the {slice_name} scheduler", name, theirs)
            raise InputError(f"no {slice_name} scheduler of this sweep has a parameter {key!r}")
        dotted = [full for full in known if full.endswith(f".{name}")]
        raise unknown("setting in [axes]", name, dotted or known)

    return find


def as_tables(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A point's settings as the tables of a scenario file."""
    tables: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        if name.partition(".")[0] in scenario_file.NAMED:
            table, own_name, key = name.split(".", 2)
            own = tables.setdefault(table, {}).setdefault(own_name, {})
            if key.partition(".")[0] == "traffic":
                own, key = own.setdefault("traffic", {}), key.partition(".")[2] or "model"
            own[key] = value
            continue
        table, _, key = name.rpartition(".")
        tables.setdefault(table or home(key) or "scenario", {})[key] = value
    return tables


def home(key: str) -> str | None:
    """Which of [scenario] and [slices] has this key, if either."""
    homes = scenario_file.TABLES.items()
    return next((table for table, kind in homes if key in kind.__dataclass_fields__), None)


def _of_named(name: str, known: Mapping[str, Parameter]) -> Parameter:
    """A field of a flow, of its traffic or of a named slice. A set-up checks that there is one."""
    table, own_name, key = (*name.split(".", 2), "")[:3]
    fields = parameters_of(scenario_file.NAMED[table])
    checks.require(
        bool(key), f"name the axis {table}.NAME.FIELD, such as {name}.{next(iter(fields))}"
    )
    if table == "flows":
        traffic = {full: known[full] for full in known if full.startswith("traffic.")}
        bare = {k.removeprefix("traffic."): v for k, v in traffic.items() if k != "traffic.model"}
        fields = bare | traffic | fields | {"traffic": traffic["traffic.model"]}
    if key not in fields:
        raise unknown(f"field of the {table[:-1]} {own_name} in [axes]", key, fields)
    return fields[key]


def _loaded(load: Callable[[str], Any], tables: list[Any], setting: str) -> Iterator[Any]:
    """Whatever `tables` give a setting as `module:name`."""
    for address in dict.fromkeys(each for table in tables for each in _addresses(table, setting)):
        with contextlib.suppress(InputError):  # it is reported where it is used
            yield load(address)


def _addresses(value: Any, setting: str, path: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _addresses(item, setting, f"{path}.{key}")
    elif path.endswith(f".{setting}"):
        items = value if isinstance(value, list | tuple | np.ndarray) else [value]
        yield from (item for item in items if isinstance(item, str) and ":" in item)
