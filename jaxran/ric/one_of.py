"""Several traffic models under one compilation."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array, lax

from jaxran.radio.model import Link, hook, init_state


@struct.dataclass
class OneOf:
    """The traffic model at `index`. Only that one runs, unless `vmap` maps over the index."""

    models: Sequence[Any]
    index: Any

    @property
    def peak_to_mean(self) -> Array:
        """That model's load in a burst over its mean load."""
        return jnp.array([hook(model, "peak_to_mean", 1.0) for model in self.models])[self.index]

    def init(self, key: Array, link: Link) -> tuple[Any, ...]:
        return tuple(init_state(model, key, link) for model in self.models)

    def __call__(self, key: Array, states: Any, link: Link) -> tuple[Any, Array]:
        def step(number: int) -> tuple[Any, Array]:
            state, packets = self.models[number](key, states[number], link)
            return (*states[:number], state, *states[number + 1 :]), packets.astype(jnp.int32)

        return lax.switch(self.index, [functools.partial(step, n) for n in range(len(states))])
