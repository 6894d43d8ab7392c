"""The learned schedulers of Setayesh's section IV-B, and their weight files."""

import functools
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxran import checks
from jaxran.run import store
from jaxran.schedulers.attention import embb, urllc
from jaxran.schedulers.attention.decoding import Network, Picks
from jaxran.schedulers.calling import FRUGAL
from jaxran.schedulers.power import admit_power, penalty_power
from jaxran.schedulers.problems import EmbbProblem, UrllcProblem, idle

Slice = Literal["embb", "urllc"]
POWER_RULES = {"admit": admit_power, "penalty": penalty_power}


@struct.dataclass
class Attention:
    """A scheduler that decodes greedily. It is a pytree, so new weights need no compilation."""

    weights: Any
    slice: Slice = struct.field(pytree_node=False)
    width: int = struct.field(pytree_node=False)
    layers: int = struct.field(pytree_node=False)
    power: str = struct.field(pytree_node=False, default="admit")  # eMBB's convex step

    does_without: ClassVar = FRUGAL

    @classmethod
    def untrained(
        cls, key: Array, slice: Slice, width: int = 32, layers: int = 2, power: str = "admit"
    ) -> "Attention":
        """A scheduler with random weights."""
        checks.require(
            checks.size("width", width, 4, 512) % 4 == 0, "width must be a multiple of 4"
        )
        checks.require(power in POWER_RULES, f"power must be admit or penalty, got {power!r}")
        empty = cls(None, slice, width, checks.size("layers", layers, 1, 8), power)
        return empty.with_weights(_init(empty.policy, key, _example(slice)))

    @classmethod
    def load(cls, slice: Slice, path: str | PathLike[str] | None = None) -> "Attention":
        """The weights in `path`, or those that ship with jaxran."""

        def like(settings: dict[str, Any]) -> Attention:
            sizes = [settings[name] for name in ("width", "layers", "power")]
            return jax.eval_shape(lambda: cls.untrained(jax.random.key(0), slice, *sizes))

        file = store.shipped(slice) if path is None else Path(path)
        return store.load(file, f"attention.{slice}", like)[0]

    def save(self, path: str | PathLike[str], notes: Mapping[str, Any] | None = None) -> None:
        """Write the weights, with `notes` on how they were made."""
        settings = {"width": self.width, "layers": self.layers, "power": self.power}
        store.save(Path(path), f"attention.{self.slice}", self, {**(notes or {}), **settings})

    def with_weights(self, weights: Any) -> "Attention":
        """The same network with other weights."""
        return Attention(weights, self.slice, self.width, self.layers, self.power)

    @property
    def policy(self) -> Network:
        """The network, without its weights."""
        return Network(embb if self.slice == "embb" else urllc, self.width, self.layers)

    def allocation(self, problem: Any, picks: Picks) -> Any:
        """Turn the decoder's picks into what the timeline takes."""
        if self.slice == "urllc":
            return urllc.allocation(problem, picks)
        return POWER_RULES[self.power](problem, picks.owner)

    def __call__(self, key: Array, problem: Any) -> Any:
        expected = EmbbProblem if self.slice == "embb" else UrllcProblem
        checks.require(isinstance(problem, expected), f"these weights need an {expected.__name__}")
        problem = problem.complete()
        return _schedule(self, problem) if problem[0].size else idle(problem)


@jax.jit
def _schedule(scheduler: Attention, problem: Any) -> Any:
    picks = scheduler.policy.greedy(*jax.lax.stop_gradient((scheduler.weights, problem)))
    return scheduler.allocation(problem, picks)


@functools.partial(jax.jit, static_argnums=0)
def _init(policy: Network, key: Array, problem: Any) -> Any:
    return policy.init(key, problem)


def _example(slice: Slice) -> Any:
    ones = np.ones((1, 1), np.float32)
    if slice == "embb":
        return EmbbProblem(ones, 1.0, 1.0, 1.0).complete()
    return UrllcProblem(ones, [1], [False], 1.0).complete()
