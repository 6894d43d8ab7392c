"""A scenario file as one value, and the files that ship with jaxran."""

import warnings
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from jaxran.errors import InputError, unknown
from jaxran.io import scenario_file
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.slices import SliceConfig

NAMES = ("factory", "urban", "xr", "paper")


class Preset(NamedTuple):
    """All that `simulate` needs besides a key."""

    scenario: Scenario
    config: SliceConfig
    embb: EmbbScheduler
    urllc: UrllcScheduler


def preset(name: str) -> Preset:
    """A built-in scenario, with its config and its schedulers.

    Args:
        name: "factory", "urban" or "xr", which have coupled NR cells, or "paper".

    Returns:
        Its `scenario` and `config`, and its schedulers `embb` and `urllc`.

    Example:
        factory = preset("factory")
        simulate(key, factory.scenario, factory.config, embb=factory.embb, urllc=factory.urllc)
    """
    return load(path_of(name))


def load(path: str | PathLike[str]) -> Preset:
    """A scenario file as a preset: what `jaxran simulate` would run.

    Schedulers that the file does not name are the default ones.

    Args:
        path: A TOML file. The paths that it names are relative to it.

    Returns:
        Its `scenario` and `config`, and its schedulers `embb` and `urllc`.

    Example:
        plant = load("plant.toml")
        simulate(key, plant.scenario, plant.config, embb=plant.embb, urllc=plant.urllc)
    """
    try:
        layer = scenario_file.read_toml(Path(path))
        scenario, config = scenario_file.build(layer)
        embb, urllc = (catalog.find(*named) for named in scheduler_names(scenario, layer).items())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    for line in scenario_file.notices(scenario, layer):
        warnings.warn(line, stacklevel=2)
    scenario.check_coverage()
    config.check_fits(scenario)
    return Preset(scenario, config, embb, urllc)


def scheduler_names(scenario: Scenario, *layers: scenario_file.Tables) -> dict[str, str]:
    """Each lane's scheduler: the last that `layers` name, or else the scenario's default."""
    return catalog.defaults(scenario) | scenario_file.run_table("schedulers", *layers)


def tables(name: str) -> dict[str, Any]:
    """The tables of a preset's file."""
    return scenario_file.read_toml(path_of(name))


def path_of(name: str) -> Path:
    """Where a preset's file is."""
    spelled = str(name).strip().lower()
    if spelled not in NAMES:
        raise unknown("preset", name, NAMES)
    return Path(str(resources.files("jaxran") / "presets" / f"{spelled}.toml"))
