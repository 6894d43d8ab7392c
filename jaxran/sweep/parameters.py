"""What a sweep may set, read from the declarations of `Settings` classes."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError
from jaxran.settings import Settings, chosen

_NOUNS = {float: "a number", int: "a whole number", bool: "true or false", str: "text in quotes"}
_KINDS = {
    **{"number": float, "extent": float, "whole": int, "size": int},
    **{"flag": bool, "text": str, "series": list, "choice": object},
}
_UNITS = {
    "_per_ms": "packets/ms",
    "_dbm_per_prb": "dBm",
    "_db_at_1km": "dB",
    **{
        f"_{unit.lower()}": unit
        for unit in ("W", "m", "dB", "ms", "ns", "s", "GHz", "MHz", "bytes")
    },
    "_mbps": "Mbit/s",
    "_deg": "deg",
    "_kmh": "km/h",
    "arrival_rate": "packets/mini-slot",
}


class Parameter(NamedTuple):
    """One setting. Points that differ only in traced ones share a batch."""

    kind: type  # float, int, bool, str, list, or object for anything
    default: Any = None
    low: float = -math.inf
    high: float = math.inf
    traced: bool = False
    options: tuple[Any, ...] = ()  # if any, the only values
    accept: Callable[[str], Any] | None = None  # raises for text that names nothing

    def checked(self, name: str, value: Any) -> Any:
        """One value in its proper type. A value that no other setting could make right raises."""
        if isinstance(value, np.generic | np.ndarray | tuple):
            value = np.asarray(value).tolist()
        if self.options:
            return chosen(name, value, self.options)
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


def parameters_of(*classes: type[Settings], prefix: str = "") -> dict[str, Parameter]:
    """The fields of some classes, apart from their models."""
    return {
        prefix + field.name: Parameter(
            type(spec["options"][0]) if "options" in spec else _KINDS[spec["kind"]],
            field.default,
            spec.get("low", -math.inf),
            spec.get("high", math.inf),
            traced=spec["kind"] in ("number", "whole"),
            options=spec.get("options", ()),
        )
        for settings in classes
        for field in dataclasses.fields(settings)
        if (spec := field.metadata)["kind"] in _KINDS
    }


def arguments_of(function: Callable[..., Any], usual: int) -> dict[str, Parameter]:
    """Those after its usual ones. Each is real, unless its default is an int, a bool or text."""
    found = {}
    for argument in list(inspect.signature(function).parameters.values())[usual:]:
        if argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
            kind = type(argument.default) if type(argument.default) in (int, bool, str) else float
            found[argument.name] = Parameter(kind, argument.default, traced=kind is float)
    return found


def made(kind: type[Settings], values: Mapping[str, Any]) -> Any:
    """An instance with those of `values` that are its fields and are set."""
    return kind(**{name: values[name] for name in parameters_of(kind) if values[name] is not None})


def unit_of(name: str) -> str | None:
    """The unit that a setting's name ends in."""
    return next((unit for ending, unit in _UNITS.items() if name.endswith(ending)), None)
