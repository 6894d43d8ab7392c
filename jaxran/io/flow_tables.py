"""The tables of a scenario file that describe its flows and its named slices."""

from collections.abc import Mapping
from typing import Any

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.flows import LOADS, PLACINGS, TRAFFIC, Flow, Slice
from jaxran.io import model_tables
from jaxran.scenario import OF_THE_PAIR, PER_USER, Scenario
from jaxran.settings import naming

ByName = dict[str, dict[str, Any]]  # a table for each flow. Its "traffic" is a model's table.
KEYS = (*model_tables.keys_of(Flow), "traffic")


def merge(earlier: ByName, later: Mapping[str, Any]) -> ByName:
    """`later` over `earlier`, flow by flow. A new way to give users or load replaces the old."""
    merged = dict(earlier)
    for name, table in later.items():
        if not isinstance(table, Mapping):
            raise InputError(f"{name} belongs to one flow: write it under [flows.NAME]")
        kept = merged.get(name, {})
        for rivals in (PLACINGS, LOADS):
            if table.keys() & rivals:
                kept = {key: value for key, value in kept.items() if key not in rivals}
        with naming(name):
            traffic = model_tables.merge("traffic", kept.get("traffic", {}), _traffic_in(table))
        merged[name] = kept | {key: table[key] for key in KEYS if key in table}
        merged[name]["traffic"] = traffic
    return merged


def inherited(pair: Mapping[str, Any], later: Mapping[str, Any]) -> ByName:
    """What stays of the flows that `pair`'s keys describe, under the first layer with [flows].

    A flow stays if that layer names it. Both stay if the layer places no users of its own.
    """
    tables = [table for table in later.values() if isinstance(table, Mapping)]
    only_amends = not any(table.keys() & {"users", "network_users"} for table in tables)
    named = {*later, *(str(table.get("devices")) for table in tables)}
    described = {OF_THE_PAIR[key][0] for key in pair}
    return {
        k: v for k, v in of_pair(pair).items() if k in described and (only_amends or k in named)
    }


def of_pair(pair: Mapping[str, Any]) -> ByName:
    """The two flows that the eMBB and URLLC keys describe, with the defaults of those keys."""
    counts = {counter: len(pair[key]) for key, counter in PER_USER.items() if key in pair}
    usual = {key: getattr(Scenario, key) for key in OF_THE_PAIR} | {"traffic": {"model": "poisson"}}
    flows: ByName = {"embb": {}, "urllc": {"mini_slots": True, "whole_packets": True}}
    for key, value in (usual | counts | dict(pair)).items():
        name, field = OF_THE_PAIR[key]
        if value is not None or field == "deadline_ms":  # which `build` then takes from the link
            flows[name][field] = value
    return flows


def set_pair(flows: ByName, pair: dict[str, Any]) -> ByName:
    """`flows` with those eMBB and URLLC keys whose flow it has. They are taken out of `pair`."""
    later: ByName = {}
    for key in [key for key in pair if OF_THE_PAIR[key][0] in flows]:
        name, field = OF_THE_PAIR[key]
        later.setdefault(name, {})[field] = pair.pop(key)
    return merge(flows, later)


def build(flows: ByName, usual_deadline_ms: float | None) -> dict[str, Flow]:
    """The flows that merged tables describe."""
    built = {}
    for name, table in flows.items():
        values = {key: value for key, value in table.items() if key != "traffic"}
        if values.get("deadline_ms", 0) is None and "fiveqi" not in values:
            values["deadline_ms"] = usual_deadline_ms
        with naming(name):
            model_tables.check_shapes(Flow, values)
            built[name] = Flow(**values, traffic=_traffic(table.get("traffic", {})))
    return built


def build_slices(slices: ByName) -> dict[str, Slice]:
    """The slices that merged tables describe."""
    built, keys = {}, model_tables.keys_of(Slice)
    for name, table in slices.items():
        with naming(name):
            for key in table.keys() - keys:
                raise unknown("key of a slice", key, keys)
            model_tables.check_shapes(Slice, table)
            built[name] = Slice(**table)
    return built


def describe(flow: Flow) -> dict[str, Any]:
    """The table that `merge` and `build` turn back into `flow`."""
    table = model_tables.values_of(flow)
    if traffic := model_tables.describe("traffic", flow.traffic):
        table["traffic"] = traffic if len(traffic) > 1 else traffic["model"]
    return table


def _traffic_in(table: Mapping[str, Any]) -> dict[str, Any]:
    """The model's table: what `traffic` gives, and every key that is not the flow's own."""
    traffic = table.get("traffic", {})
    traffic = dict(traffic) if isinstance(traffic, Mapping) else {"model": traffic}
    for key in (key for key in table if key not in KEYS):
        checks.require(key != "model", 'name a flow\'s model with traffic = "..."')
        checks.require(key not in traffic, f"{key} is given twice, once inside traffic")
        traffic[key] = table[key]
    return traffic


def _traffic(table: Mapping[str, Any]) -> Any:
    name = table.get("model")
    own = [] if name is None else model_tables.keys_of(model_tables.find("traffic", name))
    for key in (key for key in table if key not in ("model", *own)):
        owners = [f'"{k}"' for k, model in TRAFFIC.items() if key in model_tables.keys_of(model)]
        checks.require(not owners, f"{key} needs traffic = {' or '.join(owners)}")
        raise unknown("key of a flow", key, [*KEYS, *own])
    return None if name is None else model_tables.build("traffic", table)
