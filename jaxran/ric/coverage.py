"""The range of scenarios that a controller was trained on."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from jaxran.run.identity import identify
from jaxran.scenario import Scenario

_MOST_NAMED = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Coverage:
    """For each setting by its dotted name, the values that training met.

    A value is one that was used, or `{"from": ..., "to": ...}` for all the numbers between two.
    """

    allowed: Mapping[str, list[Any]]

    @classmethod
    def of(
        cls, *scenarios: Scenario, ranges: Mapping[str, tuple[float, float]] | None = None
    ) -> Self:
        """These scenarios, in which the settings of `ranges` take any value in theirs."""
        allowed: dict[str, list[Any]] = {}
        for name, value in (item for each in scenarios for item in _settings(each)[0].items()):
            if value not in allowed.setdefault(name, []):
                allowed[name].append(value)
        spans = {name: [{"from": low, "to": high}] for name, (low, high) in (ranges or {}).items()}
        return cls(allowed | spans)

    def excludes(self, scenario: Scenario) -> str:
        """The settings of `scenario` that lie outside, in words; empty if there are none."""
        if not self.allowed:
            return "unknown: these weights record no scenario"
        values, defaults = _settings(scenario)
        found: dict[str, str] = {}
        for name, value in ({"flows": None} | values).items():
            allowed = self.allowed.get(name, [defaults.get(name)])
            if name.partition(".")[0] not in found and not any(_holds(a, value) for a in allowed):
                found[name] = f"{name} = {value}"
        more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
        return ", ".join(list(found.values())[:_MOST_NAMED]) + more


def _settings(scenario: Scenario) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values and the defaults of all that can change a result, by dotted name."""
    identity = identify({"scenario": scenario.replace(meter=None)})
    values, defaults = (
        {name.removeprefix("scenario."): value for name, value in table.items() if "." in name}
        for table in identity
    )
    return ({"flows": ", ".join(scenario.flows)} if scenario.flows else {}) | values, defaults


def _holds(allowed: Any, value: Any) -> bool:
    if isinstance(allowed, dict):
        return isinstance(value, int | float) and allowed["from"] <= value <= allowed["to"]
    return bool(allowed == value)
