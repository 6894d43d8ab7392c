"""What a search method must provide, and the two that use no model."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.errors import InputError

MAX_EVALUATIONS = 1_000_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Observations:
    """Everything evaluated so far, in the order it was told."""

    x: Array  # [capacity, dims] in the unit cube
    values: Array  # [capacity] NaN where the evaluation failed or is still to come
    size: Array  # rows filled
    noisy: bool = field(metadata={"static": True})  # whether a point's value varies by chance


class Method(Protocol):
    """A way to choose points in the unit cube. It is a pytree, and so is its model."""

    def check(self) -> checks.Flag:
        """Refuse bad settings; if they are traced, return whether they are good."""

    def init(self, empty: Observations) -> Any:
        """The model before any observation. Padding its arrays with zeros must make room."""

    def update(self, model: Any, seen: Observations) -> Any:
        """The model once the last row of `seen` is known too."""

    def propose(self, key: Array, model: Any, seen: Observations, first: Array) -> Array:
        """The next point. `first` is true while the opening random points are being drawn."""

    def estimate(self, model: Any, seen: Observations) -> Array:
        """The value at each observed point with the noise removed, as far as the model can."""


def uniform_point(key: Array, seen: Observations) -> Array:
    """A point anywhere in the unit cube."""
    return jax.random.uniform(key, seen.x.shape[1:], seen.x.dtype)


def best_row(values: Array) -> Array:
    """Where `values` is highest, passing over NaN."""
    return jnp.argmax(jnp.where(jnp.isnan(values), -jnp.inf, values))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RandomSearch:
    """Independent uniform points, as a baseline.

    Example:
        method = bo.RandomSearch()
    """

    def check(self) -> checks.Flag:
        return True

    def init(self, empty: Observations) -> Any:
        return None

    def update(self, model: Any, seen: Observations) -> Any:
        return model

    def propose(self, key: Array, model: Any, seen: Observations, first: Array) -> Array:
        return uniform_point(key, seen)

    def estimate(self, model: Any, seen: Observations) -> Array:
        return seen.values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GridSearch(RandomSearch):
    """Every point of a grid that includes the bounds, and then random ones or, if noisy, it again.

    `points` is the count along each axis; by default, the most that the budget can cover.

    Example:
        method = bo.GridSearch(points=3)
    """

    points: int | None = field(default=None, metadata={"static": True})

    def init(self, empty: Observations) -> Array:
        budget, dims = empty.x.shape
        if self.points is None:
            points = max(2, int((budget + 0.5) ** (1 / dims)))
        else:
            points = checks.size("points", self.points, 2, MAX_EVALUATIONS)
        if points**dims > budget:
            raise InputError(
                f"a grid of {points} points along {dims} axes needs {points**dims:,} evaluations,"
                f" and the budget is {budget:,}"
            )
        return jnp.array(points)

    def propose(self, key: Array, model: Array, seen: Observations, first: Array) -> Array:
        dims = seen.x.shape[1]
        digits = seen.size // model ** jnp.arange(dims) % model
        is_spent = (seen.size >= model**dims) & (not seen.noisy)
        point = digits.astype(seen.x.dtype) / (model - 1)
        return jnp.where(is_spent, uniform_point(key, seen), point)
