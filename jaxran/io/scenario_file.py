"""Scenario files: TOML with the tables [scenario] and [slices], and one table for each model."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io import model_tables
from jaxran.radio import MODELS
from jaxran.scenario import PER_USER, Scenario, SliceConfig, scale_split
from jaxran.settings import Settings

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000
TABLES: dict[str, type[Settings]] = {"scenario": Scenario, "slices": SliceConfig}
_SPLIT = ("embb_blocks", "shared_blocks", "urllc_blocks")
# A file may give these one value a user. They become their mean, and each user's factor.
_FACTORS = {"min_rate_mbps": "min_rate_factors", "urllc_packets_per_ms": "load_factors"}

Tables = Mapping[str, Any]


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file, with or without a byte-order mark. Trace paths start at its folder."""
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
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}; this jaxran reads {FORMAT_VERSION}")
    channel = tables.get("channel")
    if isinstance(channel, dict) and "files" in channel:
        files = channel["files"] if isinstance(channel["files"], list) else [channel["files"]]
        folder = path.absolute().parent
        channel["files"] = [str(folder / file) if isinstance(file, str) else file for file in files]
    return tables


def build(*layers: Tables, paper: bool = False) -> tuple[Scenario, SliceConfig]:
    """The settings that `layers` describe, the later ones winning.

    When no layer gives a count of blocks for the slices, the default split is scaled to the band.
    When none counts a slice's users, a list of one value a user does.
    """
    values: dict[str, dict[str, Any]] = {name: {} for name in (*TABLES, *MODELS)}
    for layer in layers:
        for name, table in layer.items():
            if name not in values:
                _refuse(name)
            if not isinstance(table, Mapping):
                raise InputError(f"{name} must be a table, written [{name}]")
            if name in MODELS:
                values[name] = model_tables.merge(name, values[name], table)
            else:
                values[name].update(_checked(name, table))
    for name, counter in PER_USER.items():
        if name in values["scenario"]:
            count = len(values["scenario"][name])
            users = values["scenario"].setdefault(counter, count)
            key = {factors: key for key, factors in _FACTORS.items()}.get(name, name)
            checks.require(count == users, f"{key} has {count} values for {users!r} {counter}")
    models = {name: model_tables.build(name, values[name]) for name in MODELS}
    scenario = (Scenario.paper if paper else Scenario)(**values["scenario"], **models)
    if not values["slices"].keys() & _SPLIT:
        split = scale_split([getattr(SliceConfig, name) for name in _SPLIT], scenario.blocks)
        values["slices"].update(zip(_SPLIT, split, strict=True))
    return scenario, SliceConfig(**values["slices"])


def describe(scenario: Scenario, config: SliceConfig) -> dict[str, dict[str, Any]]:
    """The tables that `build` turns back into these settings."""
    return {
        "scenario": model_tables.values_of(scenario),
        "slices": model_tables.values_of(config),
        **{name: model_tables.describe(name, getattr(scenario, name)) for name in MODELS},
    }


def to_toml(scenario: Scenario, config: SliceConfig) -> str:
    """A scenario file that sets every field."""
    lines = [f"format_version = {FORMAT_VERSION}"]
    for name, table in describe(scenario, config).items():
        lines += ["", f"[{name}]", *(f"{key} = {_literal(table[key])}" for key in table)]
    return "\n".join(lines) + "\n"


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
    homes = [home for home in TABLES if key in _keys(home)] or [
        home
        for home, models in MODELS.items()
        if any(key in model_tables.keys_of(model) for model in models.values())
    ]
    if homes:
        raise InputError(f"{key} belongs under {' or '.join(f'[{home}]' for home in homes)}")
    if table is None:
        raise unknown("table", key, [*TABLES, *MODELS])
    raise unknown(f"key in [{table}]", key, _keys(table))
