"""Between a lane's problems and a policy: what it observes, and what its actions mean."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.ops.cells import cells_last
from jaxran.schedulers import projection
from jaxran.schedulers.backlog import even_power_w, even_rates_mbps
from jaxran.schedulers.problems import EmbbProblem, UrllcProblem

Problem = EmbbProblem | UrllcProblem
USUAL_RANGE = (0, 128)  # of the usual observation. Float32 ends at 2 to this power.
_MOST_BACKLOG = 1000.0  # decisions of the whole band; a full buffer shows as this


def usual_observation(problem: Problem) -> dict[str, Array]:
    """One cell's complete problem, as finite values of moderate size."""
    waiting = {
        "waited": problem.oldest_ms / problem.deadline_ms,
        "urgency": 1 / problem.deadline_ms,
    }
    if isinstance(problem, UrllcProblem):
        return waiting | {
            "power": jnp.minimum(problem.power_w / jnp.maximum(problem.budget_w, 1e-30), 1),
            "prbs_needed": problem.prbs_needed / len(problem.usable),
            "packets": jnp.log1p(problem.packets),
            "occupied": problem.occupied,
        }
    rates_mbps = jnp.where(problem.usable, even_rates_mbps(problem), 0)
    whole_bits = 1000 * problem.duration_ms * rates_mbps.sum(axis=1)
    decisions = jnp.minimum(problem.backlog_bits / jnp.maximum(whole_bits, 1), _MOST_BACKLOG)
    return waiting | {
        "efficiency": jnp.log2(1 + problem.gain * even_power_w(problem)) * problem.usable,
        "backlog": jnp.log1p(decisions),
        "mean_rate": jnp.log1p(jnp.maximum(problem.mean_rate_mbps, 0)),
        "min_rate": jnp.log1p(problem.min_rate_mbps),
        "priority": jnp.log(problem.priority),
    }


def as_given(problem: Problem, action: Any) -> Any:
    """The usual action is each PRB's owner, or a whole allocation."""
    return action


def observed(observation: Callable[[Problem], Any], problem: Problem) -> dict[str, Array]:
    """What `observation` gives, with `legal` unless it has a mask of its own."""
    own = observation(problem)
    checks.require(isinstance(own, Mapping), "observation must return a dictionary of arrays")
    legal = jnp.pad(projection.legal(problem).T, [(0, 0), (0, 1)], constant_values=True)
    seen = {name: jnp.asarray(value) for name, value in own.items()}
    seen = {"legal": legal} | {k: x if x.dtype == bool else jnp.float32(x) for k, x in seen.items()}
    return seen | {"legal": seen["legal"].astype(bool)}


def wanted(meaning: Callable[[Problem, Any], Any], problem: Problem, action: Any) -> Any:
    """The owners or the allocation that an action asks for."""
    asked = meaning(problem, action)
    asked = jax.tree.map(jnp.asarray, asked) if hasattr(asked, "owner") else jnp.asarray(asked)
    shapes, prbs = {x.shape for x in jax.tree.leaves(asked)}, problem.usable.shape
    checks.require(
        shapes == {prbs},
        f"action must give an owner for each of {prbs[0]} PRBs, got {shapes.pop()}",
    )
    is_whole = jnp.issubdtype(getattr(asked, "owner", asked).dtype, jnp.integer)
    checks.require(is_whole, "action must give owners as whole numbers")
    return asked


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PolicyScheduler:
    """A policy `(key, observation) -> action` as a scheduler. All three functions are pytrees."""

    policy: Any
    observation: Any
    action: Any
    does_without: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    reads_ages: ClassVar = True

    def __call__(self, key: Array, problem: Problem) -> Any:
        problem = problem.complete()
        action = self.policy(key, observed(self.observation, problem))
        return _projected(problem, wanted(self.action, problem, action))


_projected = cells_last(projection.projected)
