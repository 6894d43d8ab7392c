"""The gymnax space of one action for each coupled cell. gymnax has no `MultiDiscrete`."""

import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from jax import Array


class EachCell(spaces.Box):  # type: ignore[misc, unused-ignore]
    """[cells] whole numbers from 0 to `n` - 1."""

    def __init__(self, n: int, cells: int) -> None:
        super().__init__(0, n - 1, (cells,), jnp.int32)
        self.n = n

    def sample(self, key: Array) -> Array:
        """A uniform action for each cell."""
        return jax.random.randint(key, self.shape, 0, self.n, jnp.int32)
