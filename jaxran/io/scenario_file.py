"""Scenario files: TOML with [scenario], [slices], a table for each model, and how to run it."""

import contextlib
import json
import operator
import os
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io import model_tables
from jaxran.models import MODELS
from jaxran.scenario import PER_USER, Scenario
from jaxran.settings import Settings
from jaxran.slices import COUNTS, SliceConfig

FORMAT_VERSION = 2  # it only adds to version 1, whose files read as they are
MAX_BYTES = 1_000_000
TABLES: dict[str, type[Settings]] = {"scenario": Scenario, "slices": SliceConfig}
# Tables that are not part of the scenario, with the type of each key
RUN_TABLES: dict[str, dict[str, type]] = {
    "schedulers": {"embb": str, "urllc": str},
    "simulate": {"cells": int, "slots": int},
}
# A file may give these one value a user. They become their mean, and each user's factor.
_FACTORS = {"min_rate_mbps": "min_rate_factors", "urllc_packets_per_ms": "load_factors"}

Tables = Mapping[str, Any]


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file, with or without a byte-order mark. Its paths start at its folder."""
    with path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        tables = tomllib.loads(raw.decode(json.detect_encoding(raw)))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not Unicode text: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    version = tables.pop("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format_version {version}; this jaxran reads 1 to {FORMAT_VERSION}"
        )
    folder = path.absolute().parent
    for table, key in (("layout", "file"), ("schedulers", "embb"), ("schedulers", "urllc")):
        name = tables[table].get(key) if isinstance(tables.get(table), dict) else None
        if isinstance(name, str) and (key == "file" or name.endswith(".safetensors")):
            tables[table][key] = str(folder / name)
    channel = tables.get("channel")
    if isinstance(channel, dict) and "files" in channel:
        files = channel["files"] if isinstance(channel["files"], list) else [channel["files"]]
        channel["files"] = [str(folder / file) if isinstance(file, str) else file for file in files]
    return tables


def run_table(name: str, *layers: Tables) -> dict[str, Any]:
    """What `layers` give in one of `RUN_TABLES`, the later ones winning."""
    kinds, values = RUN_TABLES[name], {}
    for layer in layers:
        table = layer.get(name, {})
        checks.require(isinstance(table, Mapping), f"{name} must be a table, written [{name}]")
        for key, value in table.items():
            if key not in kinds:
                raise unknown(f"key in [{name}]", key, kinds)
            noun = "text in quotes" if kinds[key] is str else "a whole number"
            checks.require(type(value) is kinds[key], f"{key} must be {noun}, got {value!r:.80}")
            values[key] = value
    return values


def files_named(*layers: Tables) -> list[Path]:
    """The files of stations that `layers` name."""
    layouts = (layer.get("layout") for layer in layers)
    return [Path(each["file"]) for each in layouts if isinstance(each, Mapping) and "file" in each]


def build(
    *layers: Tables, paper: bool = False, fitted: bool = True, logs: dict[str, Any] | None = None
) -> tuple[Scenario, SliceConfig]:
    """The settings that `layers` describe, the later ones winning.

    Counts of blocks that no layer gives fill the band. Counts that filled the band still do, in
    the same proportions, after a later layer changes `blocks`. Unless `fitted`, the config keeps
    both kinds open, so that they follow a later change of another count. A link that replaces one
    with a carrier keeps that carrier's band.

    When no layer counts a slice's users, a list of one value a user does. Calls that share `logs`
    read each trace's files once.
    """
    proportions: dict[str, Any] = {}
    values: dict[str, dict[str, Any]] = {name: {} for name in (*TABLES, *MODELS)}
    for layer in layers:
        carrier, blocks = _carrier(values), _blocks(values)
        counts = [values["slices"].get(name) for name in COUNTS]
        if isinstance(layer.get("phy"), Mapping) and "bandwidth_mhz" in layer["phy"]:
            values["scenario"].pop("blocks", None)
        for name, table in layer.items():
            if name in RUN_TABLES:
                run_table(name, layer)
                continue
            if name not in values:
                _refuse(name)
            if not isinstance(table, Mapping):
                raise InputError(f"{name} must be a table, written [{name}]")
            if name in MODELS:
                values[name] = model_tables.merge(name, values[name], table)
            else:
                values[name].update(_checked(name, table))
        has_carrier = "bandwidth_mhz" in values["phy"] or _carrier(values)
        if carrier and not has_carrier and "blocks" not in layer.get("scenario", {}):
            values["scenario"]["blocks"] = carrier
        filled = all(type(count) in (int, float) for count in counts) and sum(counts) == blocks  # type: ignore[arg-type]
        if filled and _blocks(values) != blocks:
            for name in COUNTS.keys() - layer.get("slices", {}).keys():
                proportions[name] = values["slices"].pop(name)
    for name, counter in PER_USER.items():
        if name in values["scenario"]:
            count = len(values["scenario"][name])
            users = values["scenario"].setdefault(counter, count)
            key = {factors: key for key, factors in _FACTORS.items()}.get(name, name)
            checks.require(count == users, f"{key} has {count} values for {users!r} {counter}")
    models = {name: model_tables.build(name, values[name], logs) for name in MODELS}
    scenario = (Scenario.paper if paper else Scenario)(**values["scenario"], **models)
    config = SliceConfig(**values["slices"])
    still_open = {
        name: share for name, share in proportions.items() if name not in values["slices"]
    }
    if any(still_open.values()):
        config = config.replace(**still_open, left_out=config.left_out)
    return scenario, config.fitted(scenario) if fitted else config


def _carrier(values: Tables) -> int | None:
    """The blocks that the layers' phy fixes so far. A later layer may still mend a faulty phy."""
    with contextlib.suppress(InputError, AttributeError):
        return model_tables.build("phy", values["phy"]).fixed_blocks()
    return None


def _blocks(values: Tables) -> Any:
    """The band that the layers so far give."""
    return _carrier(values) or values["scenario"].get("blocks", Scenario.blocks)


def without_effect(
    scenario: Scenario, config: SliceConfig, flagged: Collection[str] = ()
) -> dict[str, str]:
    """Those of `Scenario.without_effect` that are `flagged`, or not at their defaults."""
    found = {}
    for name, reason in scenario.without_effect().items():
        owner = config if name in config.values() else scenario
        value = operator.attrgetter(name)(owner)
        default: Any = owner.field(name).default
        if isinstance(default, Settings):
            is_default = type(value) is type(default)
        else:
            fixed = name.endswith("_numerology") and value == scenario.phy.fixed_numerology()
            is_default = fixed or name in COUNTS or np.array_equal(value, default)
        if name in flagged or not is_default:
            found[name] = reason
    return found


def describe(scenario: Scenario, config: SliceConfig) -> dict[str, dict[str, Any]]:
    """The tables that `build` turns back into these settings."""
    decided = ("blocks",) if scenario.phy.fixed_blocks() else ()
    return {
        "scenario": model_tables.values_of(scenario, leave_out=decided),
        "slices": model_tables.values_of(config),
        **{name: model_tables.describe(name, model) for name, model in scenario.models().items()},
    }


def to_toml(
    scenario: Scenario,
    config: SliceConfig,
    folder: Path | None = None,
    schedulers: Mapping[str, str] | None = None,
) -> str:
    """A scenario file that sets every field. Its paths start at the `folder` that it will be in."""
    lines = [f"format_version = {FORMAT_VERSION}"]
    tables = describe(scenario, config.fitted(scenario))
    if schedulers:
        tables["schedulers"] = {
            key: _path_from(folder, Path(name))
            if folder and name.endswith(".safetensors")
            else name
            for key, name in schedulers.items()
        }
    for name, table in tables.items():
        if folder is not None and "files" in table:
            table["files"] = [_path_from(folder, Path(file)) for file in table["files"]]
        lines += ["", f"[{name}]", *(f"{key} = {_literal(table[key])}" for key in table)]
    return "\n".join(lines) + "\n"


def _path_from(folder: Path, file: Path) -> str:
    """A relative path, so that a project can move, unless the two share only the root."""
    folder, file = folder.resolve(), file.parent.resolve() / file.name
    with contextlib.suppress(ValueError):  # they are on two drives
        if os.path.commonpath([folder, file]) != folder.anchor:
            return Path(os.path.relpath(file, folder)).as_posix()
    return str(file)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML has no surrogate escapes


def _keys(table: str) -> list[str]:
    return model_tables.keys_of(TABLES[table])


def _checked(name: str, table: Mapping[str, Any]) -> dict[str, Any]:
    for key in table:
        if key not in _keys(name):
            _refuse(key, name)
    table = dict(table)
    for key, factors in _FACTORS.items():
        if isinstance(each := table.get(key), list):
            checks.require(factors not in table, f"with {factors}, {key} must be one number")
            model_tables.check_numbers(key, each)
            checks.in_range(key, each, 0, Scenario().field(key).metadata["high"])
            table[key] = mean = float(np.mean(each or 0))
            table[factors] = [value / mean if mean else 1.0 for value in each]
    model_tables.check_shapes(TABLES[name], table)
    return table


def _refuse(key: str, table: str | None = None) -> None:
    if key in MODELS:
        raise InputError(f'{key} has a table of its own: write [{key}] and then model = "..."')
    homes = (
        [home for home in TABLES if key in _keys(home)]
        or [
            home
            for home, models in MODELS.items()
            if any(key in model_tables.keys_of(model) for model in models.values())
        ]
        or [home for home, keys in RUN_TABLES.items() if key in keys]
    )
    if homes:
        raise InputError(f"{key} belongs under {' or '.join(f'[{home}]' for home in homes)}")
    if table is None:
        raise unknown("table", key, [*TABLES, *MODELS, *RUN_TABLES])
    raise unknown(f"key in [{table}]", key, _keys(table))
