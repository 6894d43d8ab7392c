"""Scenario files: TOML with [scenario], [flows], [slices], a table for each model, and the run."""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.flows import Flow, Slice
from jaxran.io import devices, flow_tables, model_tables
from jaxran.models import MODELS
from jaxran.radio.phy.base import Phy
from jaxran.scenario import OF_THE_PAIR, PER_USER, Scenario
from jaxran.settings import Settings
from jaxran.slices import COUNTS, SliceConfig

FORMAT_VERSION = 3
MAX_BYTES = 1_000_000
ON_THE_IDEAL_LINK = {model_tables.INHERITED: {"ideal": True}}  # for [phy], before version 3
TABLES: dict[str, type[Settings]] = {"scenario": Scenario, "slices": SliceConfig}
NAMED: dict[str, type[Settings]] = {"flows": Flow, "slices": Slice}  # a table for each name
# Tables that are not part of the scenario, with the type of each key
RUN_TABLES: dict[str, dict[str, type]] = {
    "schedulers": {"embb": str, "urllc": str, "embb_up": str, "urllc_up": str},
    "simulate": {"cells": int, "slots": int},
    "devices": {"file": str, "column_names": dict},
    "plan": dict.fromkeys(("search", "stations", "tdd_patterns", "repetitions"), list)
    | dict.fromkeys(("link_db", "min_shares"), list)
    | {"max_power_w": float},
}
_NOUNS = {str: "text in quotes", int: "a whole number", float: "a number", list: "a list"}
_OF_THE_UPLINK = ("embb_up", "urllc_up")  # schedulers that the scenario's `uplink` keeps
# A file may give these one value a user. They become their mean, and each user's factor.
_FACTORS = {"min_rate_mbps": "min_rate_factors", "urllc_packets_per_ms": "load_factors"}

Tables = Mapping[str, Any]


def read_toml(path: Path) -> dict[str, Any]:
    """Parse TOML in UTF-8, with or without a byte-order mark. Its paths start at its folder."""
    with path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        tables = tomllib.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    version = tables.pop("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format_version {version}; this jaxran reads 1 to {FORMAT_VERSION}"
        )
    if version < 3 and "phy" in tables:  # then every link had this fading, unless one was named
        tables.setdefault("fading", {model_tables.INHERITED: {"model": "rayleigh"}})
    if version < 3 and isinstance(phy := tables.setdefault("phy", {}), dict):
        phy |= ON_THE_IDEAL_LINK
    folder = path.absolute().parent
    schedulers = [("schedulers", key) for key in RUN_TABLES["schedulers"]]
    for table, key in (
        ("layout", "file"),
        ("devices", "file"),
        *schedulers,
        *(("uplink", k) for k in _OF_THE_UPLINK),
    ):
        name = tables[table].get(key) if isinstance(tables.get(table), dict) else None
        if isinstance(name, str) and (key == "file" or name.endswith(".safetensors")):
            tables[table][key] = str(folder / name)
    channel = tables.get("channel")
    if isinstance(channel, dict) and "files" in channel:
        files = channel["files"] if isinstance(channel["files"], list) else [channel["files"]]
        channel["files"] = [str(folder / file) if isinstance(file, str) else file for file in files]
    return tables


def notices(scenario: Scenario, *layers: Tables) -> list[str]:
    """A line if the scenario is on the ideal link because a layer is of an earlier version."""
    tables = [layer.get("phy", {}) for layer in layers]
    is_earlier = any(model_tables.INHERITED in table for table in tables)
    is_chosen = any("ideal" in table for table in tables)
    line = (
        "A file of format_version 1 or 2 opens on the ideal NR link. For one that could be built, "
        "set ideal = false under [phy]."
    )
    return [line] * (is_earlier and not is_chosen and getattr(scenario.phy, "ideal", False))


def run_table(name: str, *layers: Tables) -> dict[str, Any]:
    """What `layers` give in one of `RUN_TABLES`, the later ones winning."""
    kinds, values = RUN_TABLES[name], dict[str, Any]()
    for layer in layers:
        table = layer.get(name, {})
        checks.require(isinstance(table, Mapping), f"{name} must be a table, written [{name}]")
        for key, value in table.items():
            if key not in kinds:
                raise unknown(f"key in [{name}]", key, kinds)
            fits = type(value) is kinds[key] or (type(value), kinds[key]) == (int, float)
            noun = _NOUNS.get(kinds[key], "a table")
            checks.require(fits, f"{key} must be {noun}, got {value!r:.80}")
            values |= {} if key in _OF_THE_UPLINK else {key: value}
    return values


def files_named(*layers: Tables) -> list[Path]:
    """The files of stations and of devices that `layers` name."""
    tables = (layer.get(name) for layer in layers for name in ("layout", "devices"))
    return [Path(each["file"]) for each in tables if isinstance(each, Mapping) and "file" in each]


def build(
    *layers: Tables,
    paper: bool = False,
    fitted: bool = True,
    logs: dict[str, Any] | None = None,
    last_amends: bool = False,
) -> tuple[Scenario, SliceConfig]:
    """The settings that `layers` describe, the later ones winning.

    Counts of blocks that no layer gives fill the band. Counts that filled the band still do, in
    the same proportions, after a later layer changes `blocks`. Unless `fitted`, the config keeps
    both kinds open, so that they follow a later change of another count. A link that replaces one
    with a carrier keeps that carrier's band.

    When no layer counts a slice's users, a list of one value a user does. Calls that share `logs`
    read each trace's files once. Flows and named slices merge by name. With `last_amends`,
    the last layer changes the flows and slices that are there, and can add none.
    """
    proportions: dict[str, Any] = {}
    values: dict[str, dict[str, Any]] = {name: {} for name in (*TABLES, *MODELS)}
    pair: dict[str, Any] = {}  # the eMBB and URLLC keys, until a flow of that name takes them
    flows: flow_tables.ByName | None = None
    slices: flow_tables.ByName = {}
    for number, layer in enumerate(layers, 1):
        if last_amends and number == len(layers):
            if flows is None and "flows" in layer:
                flows, pair = flow_tables.of_pair(pair), {}
            _require_known("flow", layer.get("flows", {}), flows or {})
            _require_known("slice", _named_slices(layer.get("slices", {})), slices)
        carrier, blocks = _carrier(values), _blocks(values)
        counts = [values["slices"].get(name) for name in COUNTS]
        if isinstance(layer.get("phy"), Mapping) and "bandwidth_mhz" in layer["phy"]:
            values["scenario"].pop("blocks", None)
        for name, table in layer.items():
            if name in RUN_TABLES:
                run_table(name, layer)
                values["uplink"] |= {key: table[key] for key in _OF_THE_UPLINK if key in table}
                continue
            if name not in (*values, "flows"):
                _refuse(name)
            if not isinstance(table, Mapping):
                raise InputError(f"{name} must be a table, written [{name}]")
            if name in MODELS:
                values[name] = model_tables.merge(name, values[name], table)
            elif name == "flows":
                if flows is None:
                    flows, pair = flow_tables.inherited(pair, table), {}
                flows = flow_tables.merge(flows, table)
            else:
                named = _named_slices(table) if name == "slices" else {}
                slices |= {key: slices.get(key, {}) | dict(named[key]) for key in named}
                values[name].update(_checked(name, {k: table[k] for k in table if k not in named}))
        pair |= {
            key: values["scenario"].pop(key) for key in OF_THE_PAIR & values["scenario"].keys()
        }
        if traffic := values["traffic"]:
            pair["traffic"] = model_tables.merge("traffic", pair.get("traffic", {}), traffic)
            values["traffic"] = {}
        flows = flows and flow_tables.set_pair(flows, pair)
        has_carrier = "bandwidth_mhz" in values["phy"] or _carrier(values)
        if carrier and not has_carrier and "blocks" not in layer.get("scenario", {}):
            values["scenario"]["blocks"] = carrier
        filled = all(type(count) in (int, float) for count in counts) and sum(counts) == blocks  # type: ignore[arg-type]
        if filled and _blocks(values) != blocks:
            for name in COUNTS.keys() - layer.get("slices", {}).keys():
                proportions[name] = values["slices"].pop(name)
    listing = run_table("devices", *layers)
    scenario = _scenario(values, pair, flows, slices, listing, paper, logs)
    config = SliceConfig(**values["slices"])
    still_open = {
        name: share for name, share in proportions.items() if name not in values["slices"]
    }
    if any(still_open.values()):
        config = config.replace(**still_open, left_out=config.left_out)
    return scenario, config.fitted(scenario) if fitted else config


def _scenario(
    values: Tables,
    pair: dict[str, Any],
    flows: flow_tables.ByName | None,
    slices: flow_tables.ByName,
    listing: dict[str, Any],
    paper: bool,
    logs: dict[str, Any] | None,
) -> Scenario:
    """The scenario of the merged tables."""
    for name, counter in PER_USER.items():
        if name in pair:
            count = len(pair[name])
            users = pair.setdefault(counter, count)
            key = {factors: key for key, factors in _FACTORS.items()}.get(name, name)
            checks.require(count == users, f"{key} has {count} values for {users!r} {counter}")
    phy = model_tables.build("phy", values["phy"])
    tables = {name: values[name] for name in MODELS if values[name] and name != "phy"}
    if "fading" in tables and isinstance(phy, Phy):
        usual = {"model": model_tables.describe("fading", phy.usual_fading())["model"]}
        tables["fading"] = {model_tables.INHERITED: usual} | tables["fading"]
    if "traffic" in pair:
        tables["traffic"] = pair.pop("traffic")
    fields = values["scenario"] | pair | {"phy": phy}
    read = {} if logs is None and listing else logs
    fields |= {name: model_tables.build(name, table, read) for name, table in tables.items()}
    if listing and read is not None:
        if flows is None:
            flows = flow_tables.of_pair(pair)
            fields = {k: v for k, v in fields.items() if k not in OF_THE_PAIR}
            flows["urllc"]["traffic"] = tables.get("traffic", flows["urllc"]["traffic"])
        flows = devices.placed(flows, listing, fields.get("layout"), read)
        for found in model_tables.station_lists(read) if logs is None else ():
            found.warned()
    if flows is not None:
        deadline_ms = phy.timing().deadline_ms if isinstance(phy, Phy) else None
        fields["flows"] = flow_tables.build(flows, deadline_ms)
    return (Scenario.paper if paper else Scenario)(
        **fields, slices=flow_tables.build_slices(slices) or None
    )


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
        value = owner.value(name)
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
    decided: tuple[str, ...] = ("blocks",) if scenario.phy.fixed_blocks() else ()
    decided += tuple(OF_THE_PAIR) if scenario.flows else ()
    models = {name: model for name, model in scenario.models().items() if name not in decided}
    flows = {name: flow_tables.describe(flow) for name, flow in (scenario.flows or {}).items()}
    slices = {name: model_tables.values_of(each) for name, each in (scenario.slices or {}).items()}
    return {
        "scenario": model_tables.values_of(scenario, leave_out=decided),
        **({"flows": flows} if flows else {}),
        "slices": model_tables.values_of(config) | slices,
        **{name: model_tables.describe(name, model) for name, model in models.items()},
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
        if folder is not None and name == "channel" and "files" in table:
            table["files"] = [_path_from(folder, Path(file)) for file in table["files"]]
        named = {k: v for k, v in table.items() if name in NAMED and isinstance(v, dict)}
        if name != "flows":
            lines += ["", f"[{name}]", *_entries({k: table[k] for k in table if k not in named})]
        for key, inner in named.items():
            lines += ["", f"[{name}.{_key(key)}]", *_entries(inner)]
    return "\n".join(lines) + "\n"


def _path_from(folder: Path, file: Path) -> str:
    """A relative path, so that a project can move, unless the two share only the root."""
    folder, file = folder.resolve(), file.parent.resolve() / file.name
    with contextlib.suppress(ValueError):  # they are on two drives
        if os.path.commonpath([folder, file]) != folder.anchor:
            return Path(os.path.relpath(file, folder)).as_posix()
    return str(file)


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [f"{_key(key)} = {_literal(value)}" for key, value in table.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _literal(name)


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entries(value))} }}"
    return json.dumps(value, ensure_ascii=False)  # TOML has no surrogate escapes


def _keys(table: str) -> list[str]:
    return model_tables.keys_of(TABLES[table])


def _require_known(noun: str, names: Collection[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        checks.require(bool(known), f"there is no {noun} named {name}: add [{noun}s.{name}]")
        raise unknown(noun, name, known)


def _named_slices(table: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in table.items() if isinstance(v, Mapping) and k not in _keys("slices")}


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
    checks.require(key != "flows", "flows have tables of their own: write [flows.NAME]")
    homes = (
        [home for home in TABLES if key in _keys(home)]
        or [
            home
            for home, models in MODELS.items()
            if any(key in model_tables.keys_of(model) for model in models.values())
        ]
        or [home for home, keys in RUN_TABLES.items() if key in keys]
        or [f"{home}.NAME" for home, kind in NAMED.items() if key in model_tables.keys_of(kind)]
    )
    if homes and (table or key != "slice"):  # that table is a misspelt [slices]
        raise InputError(f"{key} belongs under {' or '.join(f'[{home}]' for home in homes)}")
    if table is None:
        raise unknown("table", key, [*TABLES, "flows", *MODELS, *RUN_TABLES])
    raise unknown(f"key in [{table}]", key, _keys(table))
