"""A 5G RAN-slicing lab in JAX.

Names load on first use, so that a program can choose its devices before JAX starts.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "InputError": "errors",
    "Scenario": "scenario",
    "SliceConfig": "slices",
    "config_grid": "slices",
    "standard_configs": "slices",
    "pick": "slices",
    "stack": "slices",
    "preset": "io.presets",
    "Metrics": "cell.metrics",
    "Meter": "cell.meters",
    "Field": "cell.meters",
    "redraw": "cell.timeline",
    "urllc_loss": "cell.metrics",
    "CellState": "cell.timeline",
    "advance": "cell.timeline",
    "init": "cell.timeline",
    "next_slot": "cell.timeline",
    "simulate": "cell.timeline",
    "simulate_cells": "cell.batch",
    "SlicingEnv": "ric.env",
    "Reward": "ric.env",
    "LoadChanges": "ric.env",
    "Controller": "ric.agent",
    "Recipe": "learn.reinforce",
    "scheduler_trainer": "learn.reinforce",
    "PPO": "ric.ppo",
    "ppo_trainer": "ric.ppo",
    "Online": "ric.online",
    "online_trainer": "ric.online",
    "train_in_folder": "training",
    "run_sweep": "sweep.folder",
    "Sla": "plan.sla",
    "plan_cell": "plan.search",
    "find_capacity": "plan.capacity",
    "use_every_core": "run.devices",
}
_MODULES = ("bo", "bounds", "network", "queue", "radio", "schedulers")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxran.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxran.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxran' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
