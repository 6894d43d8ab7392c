"""The scenario files that ship with jaxran."""

from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from jaxran.errors import unknown
from jaxran.io import scenario_file
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.slices import SliceConfig

NAMES = ("factory", "urban", "paper")


class Preset(NamedTuple):
    """All that `simulate` needs besides a key."""

    scenario: Scenario
    config: SliceConfig
    embb: EmbbScheduler
    urllc: UrllcScheduler


def preset(name: str) -> Preset:
    """A built-in scenario, with its config and its schedulers.

    Args:
        name: "factory" or "urban", which have coupled NR cells, or "paper".

    Example:
        factory = preset("factory")
        simulate(key, factory.scenario, factory.config, embb=factory.embb, urllc=factory.urllc)
    """
    layer = tables(name)
    named = scenario_file.run_table("schedulers", layer)
    schedulers = (catalog.find(slice_name, named[slice_name]) for slice_name in ("embb", "urllc"))
    return Preset(*scenario_file.build(layer), *schedulers)


def tables(name: str) -> dict[str, Any]:
    """The tables of a preset's file."""
    return scenario_file.read_toml(path_of(name))


def path_of(name: str) -> Path:
    """Where a preset's file is."""
    spelled = str(name).strip().lower()
    if spelled not in NAMES:
        raise unknown("preset", name, NAMES)
    return Path(str(resources.files("jaxran") / "presets" / f"{spelled}.toml"))
