"""The tables of a scenario file that each describe one model, such as [channel] or [phy]."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io import traces
from jaxran.io.drive_log import Reading
from jaxran.io.stations import Picking, StationList, read_stations
from jaxran.models import MODELS
from jaxran.network import OwnStations
from jaxran.network.propagation import PROPAGATION
from jaxran.radio import Trace
from jaxran.run import user_code
from jaxran.settings import Settings

_READING = ("files", *Reading._fields)
_LISTING = ("file", *Picking._fields)
INHERITED = "from earlier layers"  # a key that no file is likely to hold
_FILE_KEYS: dict[Any, tuple[str, ...]] = {Trace: _READING, OwnStations: _LISTING}
_UNKEYED = ("part", "table", "label", "derived")
_ROWS = ("snr_db", "row_ms", "log_rows")


def merge(table: str, earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """`later` over `earlier`. A new model keeps those of the old one's values that it has too."""
    kept = dict(earlier)
    if "file" in later:  # other stations
        kept = {
            k: v for k, v in kept.items() if k in (*_LISTING, "floor_m") or not isinstance(v, list)
        }
    if table == "layout":
        kept = _under_stations(kept, later)
    if "model" in later and "model" in earlier:
        old, new = (keys_of(find(table, layer["model"])) for layer in (earlier, later))
        kept = {key: value for key, value in kept.items() if key in new or key not in old}
    return kept | dict(later)


def _under_stations(kept: dict[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """What an earlier layout means for stations that a later layer brings or picks.

    They stand in its surroundings. Its carrier and tilt hold only where their list gives none.
    """
    if "model" in kept and "model" in later and find("layout", later["model"]) is OwnStations:
        old = find("layout", kept["model"])
        if name := {MODELS["layout"][each]: each for each in PROPAGATION}.get(old):
            kept["environment"] = name
    yielding = {"file": ("carrier_ghz", "tilt_deg", "array"), "band_mhz": ("carrier_ghz",)}
    for name in (name for key in yielding.keys() & later for name in yielding[key]):
        if name in kept:
            kept[INHERITED] = kept.get(INHERITED, {}) | {name: kept.pop(name)}
    return kept


def build(table: str, values: Mapping[str, Any], logs: dict[str, Any] | None = None) -> Any:
    """The model that a table describes.

    Calls that share `logs` read each file once, and `station_lists` finds their accounts in it.
    Without it, a station list warns.
    """
    values = dict(values)
    inherited = values.pop(INHERITED, {})
    name = values.pop("model", inherited.get("model", next(iter(MODELS[table]))))
    model = find(table, name)
    for key in values:
        if key not in keys_of(model):
            _refuse(table, name, key, keys_of(model))
    if not _is_settings(model):
        return model
    if model is OwnStations and values.keys() & _LISTING:
        return _stations(values, inherited, logs)
    values = {key: inherited[key] for key in inherited if key in keys_of(model)} | values
    check_shapes(model, values)
    if model is not Trace or ("snr_db" in values and not values.keys() & _READING):
        return model(**values)
    files = values.pop("files", None)
    files = [files] if isinstance(files, str) else files
    if not (isinstance(files, list) and all(isinstance(file, str) for file in files)):
        raise InputError('a trace needs --trace FILE, or files = ["log.csv"] under [channel]')
    if values.keys() & _ROWS:
        raise InputError("a trace takes its rows from files or from snr_db, not from both")
    reading = {name: values.pop(name) for name in Reading._fields if name in values}
    logs, key = {} if logs is None else logs, repr((files, reading))
    if key not in logs:
        logs[key] = traces.load_trace(files, **reading)
    return logs[key].replace(**values) if values else logs[key]


def station_lists(logs: Mapping[str, Any]) -> list[StationList]:
    """The lists that were read by the calls of `build` that shared `logs`."""
    return [each for each in logs.values() if isinstance(each, StationList)]


def _stations(
    values: dict[str, Any], inherited: dict[str, Any], logs: dict[str, Any] | None
) -> OwnStations:
    if "file" not in values:
        key = min(values.keys() & _LISTING)
        raise InputError(f'{key} needs --stations FILE, or file = "list.csv" under [layout]')
    key, file = repr((values, inherited)), values.pop("file")
    checks.require(isinstance(file, str), f"file must be a path in quotes, got {file!r:.80}")
    checks.require(
        not values.keys() & {"x_m", "y_m"},
        "stations come from a file or from x_m and y_m, not both",
    )
    check_shapes(OwnStations, inherited | values)
    if logs is None:
        return read_stations(file, defaults=inherited, **values).warned()
    if key not in logs:
        logs[key] = read_stations(file, defaults=inherited, **values)
    return logs[key].layout


def describe(table: str, model: Any) -> dict[str, Any]:
    """The table that `build` turns back into `model`, if the model can be named."""
    if model is None:
        return {}
    if not isinstance(model, Settings):
        is_plain = isinstance(model, jax.tree_util.Partial) and not (model.args or model.keywords)
        return {"model": _address(model.func) if is_plain else f"<{type(model).__name__}>"}
    names = {kind: name for name, kind in MODELS[table].items()}
    values = {"model": names.get(type(model)) or _address(type(model))}
    if isinstance(model, Trace) and traces.reports(model):
        values["files"] = list(traces.files(model))  # type: ignore[assignment]
        reading = {k: v for k, v in model.source.reading._asdict().items() if v is not None}
        return values | reading | values_of(model, leave_out=_ROWS)
    return values | values_of(model)


def keys_of(model: Any) -> list[str]:
    """The keys that a file may set on a class of settings."""
    fields = dataclasses.fields(model) if _is_settings(model) else ()
    keys = [field.name for field in fields if field.metadata["kind"] not in _UNKEYED]
    return [*_FILE_KEYS.get(model, ()), *keys] if fields else keys


def values_of(settings: Settings, leave_out: tuple[str, ...] = ()) -> dict[str, Any]:
    """The fields that are set, as plain Python values."""
    values = {key: getattr(settings, key, None) for key in keys_of(type(settings))}
    return {
        key: np.asarray(value).tolist()
        for key, value in values.items()
        if value is not None and key not in leave_out
    }


def check_shapes(settings: type[Settings], values: Mapping[str, Any]) -> None:
    """Refuse a list for a number, which Python callers may pass as a stack of cells."""
    for field in dataclasses.fields(settings):
        value = values.get(field.name)
        if field.metadata["kind"] == "series" and field.name in values:
            check_numbers(field.name, value)
        elif isinstance(value, list | dict):
            raise InputError(f"{field.name} must be one number, got {value}")


def check_numbers(name: str, value: Any) -> None:
    """Refuse anything but a flat list of numbers."""
    if not (isinstance(value, list) and all(type(item) in (int, float) for item in value)):
        raise InputError(f"{name} must be a list of numbers, got {value!r:.80}")


def _is_settings(model: Any) -> bool:
    return isinstance(model, type) and issubclass(model, Settings)


def _address(named: Any) -> str:
    return f"{named.__module__}:{getattr(named, '__qualname__', type(named).__name__)}"


def find(table: str, name: Any) -> Any:
    """A built-in model's class, or `module:name`, looked for in the current folder too."""
    if not (isinstance(name, str) and ":" in name):
        spelled = str(name).strip().lower().replace("-", "_")
        if spelled not in MODELS[table]:
            raise unknown(f"{table} model", name, MODELS[table])
        return MODELS[table][spelled]
    model = user_code.load(f"{table} model", name)
    if isinstance(model, type) and not _is_settings(model):
        raise InputError(f"{table} model {name!r} must be a function or a Settings class")
    return model


def _refuse(table: str, name: str, key: str, keys: list[str]) -> None:
    owners = " or ".join(f'"{n}"' for n, model in MODELS[table].items() if key in keys_of(model))
    if owners:
        raise InputError(f"{key} needs model = {owners} under [{table}], not {name!r}")
    raise unknown(f"key in [{table}]", key, ["model", *keys])
