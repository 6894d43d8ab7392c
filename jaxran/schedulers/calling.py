"""What a scheduler may declare, and how it is called for many cells at once.

A scheduler with a state is a `Stateful` pair. Any scheduler may also have these attributes:
- `does_without`, a collection of words. With "slack" it is not told what punctures cost eMBB, so
  a slot's mini-slots can run side by side. With "exact_ages", `waiting` has at most 16 rows, which
  lie further apart for older packets. One that declares nothing gets everything.
- `prepare(problem)`, for URLLC: work that a slot's mini-slots share. It is given the slot's problem
  with no packets, and its result comes back as `problem.prepared`. By then `usable` and `budget_w`
  may have shrunk, as PRBs go to retransmissions or to older packets.
- `reads_ages = True`, for URLLC, if it sends the oldest packets first by itself.
- `grants_runs = True`, for URLLC, if it keeps to `problem.runs`, so that nothing need check.
- `init(key, link)`, which makes it the `step` of a `Stateful` pair.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.ops.cells import cells_last, each_cell, for_all_cells, offered_as, widened, width
from jaxran.radio.model import Link, hook
from jaxran.schedulers.problems import (
    EmbbAllocation,
    EmbbProblem,
    Problem,
    UrllcAllocation,
    UrllcProblem,
    costs,
    idle,
)
from jaxran.settings import as_pytree

FRUGAL = ("slack", "exact_ages")  # all that a scheduler can do without


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class Stateful:
    """A scheduler that remembers. Its state is any pytree of arrays, and each cell has its own.

    Args:
        init: `(key, link) -> state`. `link.users` counts the users.
        step: `(key, problem, state) -> (allocation, state)`.

    Example:
        def step(key, problem, turns):
            return round_robin(key, problem._replace(turn=turns // 10)), turns + 1

        slow = Stateful(lambda key, link: jnp.int32(0), step)
    """

    init: Callable[[Array, Link], Any]
    step: Callable[[Array, Any, Any], tuple[Any, Any]]

    def __call__(self, key: Array, problem: Any, state: Any) -> tuple[Any, Any]:
        return self.step(key, problem, state)

    @property
    def func(self) -> Any:
        """Where `hook` finds the step's attributes."""
        return getattr(self.step, "func", self.step)

    def tree_flatten(self) -> tuple[tuple[Any, Any], None]:
        return (as_pytree(self.init), as_pytree(self.step)), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: Any) -> "Stateful":
        return cls(*parts)


def scheduler(rule: Callable[[Array, Problem], Any]) -> Callable[[Array, Problem], Any]:
    """Compile `rule`, and hand it complete problems with at least one user and one PRB."""
    return _guarded(rule, jax.jit(rule))


def for_many_cells(rule: Callable[[Array, Problem], Any]) -> Callable[[Array, Problem], Any]:
    """`scheduler`, for a rule whose arrays end in an axis of cells.

    The timeline calls it directly. Fields that it leaves at their defaults are then None, and an
    axis along which nothing varies may have length 1.
    """
    return offered_as(_guarded(rule, cells_last(rule)), rule)


def ask(scheduler: Any, key: Array, problem: Problem, state: Any, users: int) -> tuple[Any, Any]:
    """Any scheduler's next state and its allocation. Arrays end in an axis of cells."""
    if direct := for_all_cells(scheduler):
        return state, direct(key, problem)

    def one_cell(scheduler: Any, key: Array, problem: Problem, state: Any) -> tuple[Any, Any]:
        return call(scheduler, key, spelled_out(problem, users), state)

    return widened(each_cell(one_cell, scheduler, key, problem, state), width(key))


def prepared(scheduler: Any, problem: UrllcProblem, users: int) -> Any:
    """What a scheduler's `prepare` gives, if it has one. Arrays end in an axis of cells."""
    if (prepare := hook(scheduler, "prepare")) is None:
        return None
    if direct := for_all_cells(prepare):
        return direct(problem)
    return each_cell(lambda own, p: hook(own, "prepare")(spelled_out(p, users)), scheduler, problem)


def call(scheduler: Any, key: Array, problem: Problem, state: Any) -> tuple[Any, Any]:
    """One cell's next state and allocation. A scheduler is not asked if there are no users."""
    if not len(costs(problem)):
        return state, idle(problem)
    if not hook(scheduler, "init"):
        return state, _allocation(scheduler(key, problem), problem)
    returned = scheduler(key, problem, state)
    is_pair = isinstance(returned, tuple | list) and len(returned) == 2
    checks.require(
        is_pair and not isinstance(returned, EmbbAllocation),
        "a scheduler that has `init` must return (allocation, state)",
    )
    return returned[1], _allocation(returned[0], problem)


def spelled_out(problem: Problem, users: int) -> Problem:
    """One cell's problem from the timeline, with every field at its full shape."""
    pairs = users, len(problem.usable)
    if isinstance(problem, EmbbProblem):
        allowed = None if problem.allowed is None else jnp.broadcast_to(problem.allowed, pairs)
        return problem._replace(allowed=allowed).complete()
    capacity = jnp.broadcast_to(problem.capacity, (users, pairs[1] + 1))
    of_senders = jnp.where(problem.packets[:, None] > 0, capacity, capacity.max(axis=0, initial=0))
    return problem._replace(
        power_w=jnp.broadcast_to(problem.power_w, pairs),
        capacity=capacity,
        packets_carried=of_senders.min(axis=0) if users else None,
    ).complete()


def does_without(scheduler: Any, what: str) -> bool:
    """Whether a scheduler declares one of `FRUGAL`."""
    declared = hook(scheduler, "does_without", ())
    declared = (declared,) if isinstance(declared, str) else declared
    checks.require(
        set(declared) <= set(FRUGAL),
        f"a scheduler's does_without may hold {' and '.join(FRUGAL)}, got {declared!r}",
    )
    return what in declared


def _guarded(rule: Callable[..., Any], run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(rule)
    def schedule(key: Array, problem: Problem) -> Any:
        is_open = isinstance(problem, EmbbProblem) and problem.allowed is None
        problem = problem.complete()
        if isinstance(problem, EmbbProblem):
            backlog = problem.backlog_bits
            is_full = not checks.is_traced(backlog) and np.isinf(backlog).all()
            problem = problem._replace(
                backlog_bits=None if is_full else backlog,
                allowed=None if is_open else problem.allowed,
            )
        return run(key, problem) if costs(problem).size else idle(problem)

    return schedule


def _allocation(returned: Any, problem: EmbbProblem | UrllcProblem) -> Any:
    kind: Any = UrllcAllocation if isinstance(problem, UrllcProblem) else EmbbAllocation
    checks.require(
        all(hasattr(returned, field) for field in kind._fields),
        f"the scheduler must return {kind.__name__}({', '.join(kind._fields)}), not "
        f"{type(returned).__name__}; only one that has `init` returns a state beside it",
    )
    return kind(*(jnp.asarray(getattr(returned, field)) for field in kind._fields))
