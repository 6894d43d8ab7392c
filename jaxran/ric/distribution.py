"""A distribution of scenarios to train on."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.radio import Bursts, Periodic, Poisson
from jaxran.ric.coverage import Coverage
from jaxran.ric.one_of import OneOf
from jaxran.scenario import Scenario

MAX_KINDS = 256
_OWN_KEY = 2**31 - 1  # folded into an episode's key, which also drops its users


@dataclasses.dataclass(frozen=True)
class Distribution:
    """Changes to a scenario, drawn for each cell.

    Args:
        ranges: The lowest and highest value of real settings and of counts. A real value is drawn
            evenly or, if its range spans a factor of ten, on a log scale.
        choices: A list of equally likely values for any other setting, such as a model.

    Example:
        Distribution({"embb_users": (2, 8), "radius_m": (100, 300)}, {"antennas": [1, 2]})
    """

    ranges: Mapping[str, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    choices: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    def kinds(self, base: Scenario, padded: Collection[str] = ()) -> list[Scenario]:
        """A scenario for each combination of choices and counts; the highest of `padded` ones."""
        self._check_ranges(base)
        options = dict(self.choices)
        for name, (low, high) in self.ranges.items():
            kind = base.field(name).metadata["kind"]
            if kind == "size":
                options[name] = [high] if name in padded else range(int(low), int(high) + 1)
            elif kind != "number":
                raise InputError(f"{name} cannot have a range: list its values under choices")
        count = math.prod(map(len, options.values()))
        checks.size("the number of combinations of choices and counts", count, 1, MAX_KINDS)
        combinations = itertools.product(*options.values())
        return [base.replace(**dict(zip(options, each, strict=True))) for each in combinations]

    def draw(
        self,
        random: np.random.Generator,
        base: Scenario,
        cells: int,
        padded: Collection[str] = (),
        corners: bool = False,
    ) -> dict[str, Any]:
        """[cells] values of each real setting, and of the `padded` counts.

        With `corners`, four in five lie in the lowest or the highest sixth of their range.
        """

        def spread(level: np.ndarray) -> np.ndarray:
            return level**4 / (level**4 + (1 - level) ** 4) if corners else level

        values: dict[str, Any] = {}
        for name, (low, high) in self.ranges.items():
            if name in padded:
                options = high - low + 1
                level = spread((random.integers(0, options, cells, np.int32) + 0.5) / options)
                values[name] = (low + level * options).astype(np.int32)
            elif base.field(name).metadata["kind"] == "number":
                level = spread(random.uniform(size=cells))
                values[name] = _between(low, high, level).astype(np.float32)
        return values

    def largest(self, base: Scenario) -> Scenario:
        """The scenario in whose arrays every `sample` fits. It refuses what would compile apart."""
        self._check_ranges(base)
        for name, values in self.choices.items():
            _check_values(base, name, values)
        changes: dict[str, Any] = {}
        for name, values in {**self.ranges, **self.choices}.items():
            if _is_count(name):
                changes[name] = max(values)
            elif _is_traffic(name, values):
                changes[name] = OneOf(tuple(values), 0)
            else:
                checks.require(
                    base.field(name).metadata["kind"] in ("number", "whole") and None not in values,
                    f"{name} cannot vary under one compilation: make an environment for each value",
                )
        return base.replace(**changes) if changes else base

    def sample(self, key: Array, base: Scenario) -> dict[str, Any]:
        """One draw, as changes to the `largest` scenario. It is a pure function."""
        values: dict[str, Any] = {}
        names = [*self.ranges, *self.choices]
        levels = jax.random.uniform(jax.random.fold_in(key, _OWN_KEY), (len(names),))
        for name, level in zip(names, levels, strict=True):
            value: Any
            if name in self.choices:
                options = self.choices[name]
                index = jnp.minimum(jnp.int32(level * len(options)), len(options) - 1)
                is_model = _is_traffic(name, options)
                value = OneOf(tuple(options), index) if is_model else jnp.array(options)[index]
            elif base.field(name).metadata["kind"] == "number":
                value = jnp.clip(_between(*self.ranges[name], level), *self.ranges[name])
            else:
                low, high = self.ranges[name]
                value = jnp.minimum(jnp.int32(low + level * (high - low + 1)), int(high))
            values[as_active(name) if _is_count(name) else name] = value
        return values

    def coverage(self, base: Scenario) -> Coverage:
        """What a controller that is trained on it has met."""
        return Coverage.of(*self.kinds(base, padded=self.ranges), ranges=self.ranges)

    def _check_ranges(self, base: Scenario) -> None:
        for name, ends in self.ranges.items():
            checks.require(name not in self.choices, f"{name} has both a range and choices")
            _check_values(base, name, ends)
            is_range = len(ends) == 2 and None not in ends and ends[0] <= ends[1]
            checks.require(is_range, f"the range of {name} must be two values, from low to high")


def as_active(count: str) -> str:
    """The setting that leaves out some of the users that the setting `count` has room for."""
    return count.removesuffix("users").removesuffix("network_") + "active_users"


def _check_values(base: Scenario, name: str, values: Sequence[Any]) -> None:
    checks.require(len(values) > 0, f"{name} needs values")
    for value in values:
        base.replace(**{name: value})  # refuses a wrong name or value


def _is_count(name: str) -> bool:
    return name.rpartition(".")[2] in ("embb_users", "urllc_users", "users", "network_users")


def _is_traffic(name: str, values: Sequence[Any]) -> bool:
    is_plain = all(type(value) in (Poisson, Periodic, Bursts) for value in values)
    return name.rpartition(".")[2] == "traffic" and is_plain


def _between(low: float, high: float, level: Any) -> Any:
    return low * (high / low) ** level if 0 < 10 * low <= high else low + (high - low) * level
