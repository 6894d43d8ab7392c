"""Schedulers by name, for commands and files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxran import schedulers
from jaxran.errors import unknown
from jaxran.run import store, user_code
from jaxran.scenario import Scenario
from jaxran.schedulers import baselines, exported, learned_weights
from jaxran.settings import Settings

NAMES = {
    "embb": (
        "guarantee",
        "proportional_fair",
        "round_robin",
        "max_rate",
        "attention",
        "nr_fair",
        "nr_guarantee",
        "mlwdf",
        "learned",
        "drra",
    ),
    "urllc": ("serve_first", "attention", "earliest_deadline", "slack_first", "rp", "drra"),
}
_BASELINES: dict[tuple[str, str], Any] = {
    ("embb", "drra"): baselines.drra_embb,
    ("urllc", "drra"): baselines.drra_urllc,
    ("urllc", "rp"): baselines.resource_proportional,
}


def defaults(scenario: Scenario) -> dict[str, str]:
    """The names of the schedulers that a scenario gets unless it is told others."""
    flows = [flow for flow in scenario.all_flows().values() if not flow.is_up]
    has_deadline = any(flow.longest_ms is not None and not flow.mini_slots for flow in flows)
    return {"embb": "mlwdf" if has_deadline else "guarantee", "urllc": "serve_first"}


def uplink_defaults(scenario: Scenario) -> dict[str, str]:
    """Likewise for the uplink's lanes, if there is one."""
    if (uplink := scenario.uplink) is None:
        return {}
    return {
        "embb_up": uplink.embb_up or "mlwdf",
        "urllc_up": uplink.urllc_up or "earliest_deadline",
    }


def find(slice_name: str, name: str) -> Callable[..., Any]:
    """A built-in scheduler, a weights file, or `module:name`, which is sought in this folder too.

    The last is a function, or a `Settings` class that is taken with its defaults.
    """
    attention = getattr(schedulers, f"attention_{slice_name}")
    if name.endswith(".safetensors"):
        kind = store.kind_of(Path(name))
        if kind == exported.KIND:
            return exported.load(Path(name), slice_name)
        is_learned = kind == learned_weights.KIND and slice_name == "embb"
        return schedulers.learned(name) if is_learned else attention(name)
    if ":" in name:
        own = user_code.load(f"{slice_name} scheduler", name)
        return own() if isinstance(own, type) and issubclass(own, Settings) else own  # type: ignore[return-value]
    spelled = name.lower().replace("-", "_")
    if spelled not in NAMES[slice_name]:
        raise unknown(f"{slice_name} scheduler", name, NAMES[slice_name])
    if spelled in ("attention", "learned"):
        return attention() if spelled == "attention" else schedulers.learned()
    return _BASELINES.get((slice_name, spelled)) or getattr(schedulers, spelled)
