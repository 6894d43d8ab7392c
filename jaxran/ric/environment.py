"""What `SlicingEnv` and `SchedulingEnv` have in common."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
from jax import Array

from jaxran import checks
from jaxran.ric.spaces import Between, in_gymnax


class Environment:
    """The parts of the gymnax protocol that follow from an environment's `spaces`."""

    name: ClassVar[str]
    shares_clock: ClassVar[bool]  # whether the episodes of a batch must all be at the same step
    cell_axes: tuple[int, ...]  # (cells,) if they are coupled; these lead observations and actions
    bounds: Between | None  # of an action that is real-valued
    spaces: Any  # of one cell's observations and of its actions

    def observation_space(self, params: Any = None) -> Any:
        """A gymnax `Box`, or a `Dict` of them."""
        return in_gymnax(self.spaces[0], self.cell_axes)

    def action_space(self, params: Any = None) -> Any:
        """A gymnax `Discrete` for one choice, and otherwise a `Box`."""
        return in_gymnax(self.spaces[1], self.cell_axes)

    def check_action(self, action: Any) -> checks.Flag:
        """Raise for a concrete action out of range; return whether a traced one is in range."""
        return checks.in_range("action", action, whole=self.bounds is None)

    def is_truncated(self, state: Any, params: Any) -> Array:
        """Whether the episode has had all its steps."""
        return state.time >= params.max_steps_in_episode

    def _each_cell(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.vmap(function) if self.cell_axes else function
