"""What an environment's observations and actions may be, and the same as gymnax's spaces."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks


class Choices(NamedTuple):
    """Whole numbers from 0 to `n` - 1."""

    n: int
    shape: tuple[int, ...] = ()

    def by_cell(self, axes: tuple[int, ...]) -> "Choices":
        """With leading axes."""
        return Choices(self.n, (*axes, *self.shape))


class Between(NamedTuple):
    """Arrays within bounds, which have their shape and their type."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def given(cls, bounds: Any) -> "Between":
        """From a user's `action_bounds`."""
        is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
        checks.require(
            is_pair, "action_bounds must be a pair of arrays: the lowest and the highest"
        )
        low, high = np.broadcast_arrays(*(np.asarray(each, np.float32) for each in bounds))
        checks.require(
            np.isfinite(high - low) & (low <= high), "action_bounds must be finite, and rise"
        )
        return cls(low, high)

    @classmethod
    def like(cls, value: Any, low: float = -np.inf, high: float = np.inf) -> "Between":
        """For real values or flags of that shape."""
        limits = (False, True) if value.dtype == bool else (low, high)
        return cls(*(np.full(value.shape, limit, value.dtype) for limit in limits))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of an array."""
        return self.low.shape

    def by_cell(self, axes: tuple[int, ...]) -> "Between":
        """With leading axes."""
        return Between(*(np.broadcast_to(each, (*axes, *self.shape)) for each in self))


Space = Choices | Between | dict[str, Any]


def in_gymnax(space: Space, cell_axes: tuple[int, ...]) -> Any:
    """One cell's space, for so many cells. gymnax has no `MultiDiscrete`, so that is a `Box`."""
    from gymnax.environments import spaces

    class Several(spaces.Box):  # type: ignore[misc, unused-ignore]
        def __init__(self, n: int, shape: tuple[int, ...]) -> None:
            super().__init__(0, n - 1, shape, jnp.int32)
            self.n = n

        def sample(self, key: Array) -> Array:
            return jax.random.randint(key, self.shape, 0, self.n, jnp.int32)

    if isinstance(space, dict):
        return spaces.Dict({name: in_gymnax(each, cell_axes) for name, each in space.items()})
    space = space.by_cell(cell_axes)
    if isinstance(space, Between):
        return spaces.Box(*map(jnp.asarray, space), space.shape, space.low.dtype)
    return Several(*space) if space.shape else spaces.Discrete(space.n)
