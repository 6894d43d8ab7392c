"""Schedulers by name, for commands and files."""

from collections.abc import Callable
from typing import Any

from jaxran import schedulers
from jaxran.errors import unknown
from jaxran.run import user_code

NAMES = {
    "embb": (
        "guarantee",
        "proportional_fair",
        "round_robin",
        "max_rate",
        "attention",
        "nr_fair",
        "nr_guarantee",
    ),
    "urllc": ("serve_first", "attention", "earliest_deadline"),
}


def find(slice_name: str, name: str) -> Callable[..., Any]:
    """A built-in scheduler, a weights file, or `module:function`, sought in this folder too."""
    attention = getattr(schedulers, f"attention_{slice_name}")
    if name.endswith(".safetensors"):
        return attention(name)
    if ":" in name:
        return user_code.load(f"{slice_name} scheduler", name)
    spelled = name.lower().replace("-", "_")
    if spelled not in NAMES[slice_name]:
        raise unknown(f"{slice_name} scheduler", name, NAMES[slice_name])
    return attention() if spelled == "attention" else getattr(schedulers, spelled)
