"""What a sweep may set: each setting's type and range, and whether it can vary within a batch."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown

_NOUNS = {float: "a number", int: "a whole number", bool: "true or false", str: "text in quotes"}
_KINDS = {"number": float, "whole": int, "size": int, "flag": bool, "series": list}
_UNITS = {
    "_per_ms": "packets/ms",
    "_dbm_per_prb": "dBm",
    "_db_at_1km": "dB",
    **{f"_{unit.lower()}": unit for unit in ("W", "m", "dB", "ms", "ns", "s", "GHz", "bytes")},
    "_mbps": "Mbit/s",
    "_kmh": "km/h",
    "arrival_rate": "packets/mini-slot",
}


class Knob(NamedTuple):
    """One setting. Points that differ only in traced ones share a batch."""

    kind: type  # float, int, bool, str, list, or object for anything
    default: Any = None
    low: float = -math.inf
    high: float = math.inf
    traced: bool = False
    accept: Callable[[str], Any] | None = None  # raises for text that names nothing

    def checked(self, name: str, value: Any) -> Any:
        """One value in its proper type. A value that no other setting could make right raises."""
        if isinstance(value, np.generic | np.ndarray | tuple):
            value = np.asarray(value).tolist()
        if self.kind is list:
            if not (isinstance(value, list) and all(type(item) in (int, float) for item in value)):
                raise InputError(f"{name} must be a list of numbers, got {value!r:.80}")
            checks.in_range(name, value, self.low, self.high)
        elif self.kind in (int, float) and type(value) in (int, float):
            checks.in_range(name, value, self.low, self.high, whole=self.kind is int)
            return self.kind(value)
        elif self.kind is not object and type(value) is not self.kind:
            raise InputError(f"{name} must be {_NOUNS[self.kind]}, got {value!r:.80}")
        if self.accept:
            self.accept(value)
        return value


SEED = Knob(int, 0, 0, 2**32 - 1, traced=True)


def choice(name: str, *options: str) -> Knob:
    """One of some words, by default the first."""

    def accept(word: str) -> None:
        if word not in options:
            raise unknown(name, word, options)

    return Knob(str, options[0], accept=accept)


def of_settings(settings: Any, prefix: str = "") -> dict[str, Knob]:
    """The fields of a `Settings` class, apart from its models."""
    return {
        prefix + field.name: Knob(
            _KINDS[spec["kind"]],
            field.default,
            spec.get("low", -math.inf),
            spec.get("high", math.inf),
            traced=spec["kind"] in ("number", "whole"),
        )
        for field in dataclasses.fields(settings)
        if (spec := field.metadata)["kind"] in _KINDS
    }


def of_recipe(recipe: Any) -> dict[str, Knob]:
    """The fields of a training recipe. They have no default here, since the recipe has."""
    return {
        field.name: Knob(type(field.default), low=0, traced=field.metadata["kind"] == "number")
        for field in dataclasses.fields(recipe)
    }


def unit_of(name: str) -> str | None:
    """The unit that a setting's name ends in."""
    return next((unit for ending, unit in _UNITS.items() if name.endswith(ending)), None)
