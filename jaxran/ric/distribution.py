"""A distribution of scenarios to train a controller on."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jaxran import checks
from jaxran.errors import InputError
from jaxran.ric.coverage import Coverage
from jaxran.scenario import Scenario

MAX_KINDS = 256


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
        options = dict(self.choices)
        for name, (low, high) in self.ranges.items():
            checks.require(name not in options, f"{name} has both a range and choices")
            for end in (low, high):
                base.replace(**{name: end})  # refuses a wrong name or value
            checks.require(low <= high, f"the range of {name} must go from low to high")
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
                level, is_wide = spread(random.uniform(size=cells)), 0 < 10 * low <= high
                drawn = low * (high / low) ** level if is_wide else low + (high - low) * level
                values[name] = drawn.astype(np.float32)
        return values

    def coverage(self, base: Scenario) -> Coverage:
        """What a controller that is trained on it has met."""
        return Coverage.of(*self.kinds(base, padded=self.ranges), ranges=self.ranges)
