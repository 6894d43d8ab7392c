"""Maximise the paper's objective by Algorithm 1: state by state, or from the sum alone."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import bo, checks
from jaxran.bo.additive import MAX_GROUPS
from jaxran.errors import InputError
from jaxran.queue.chain import Scheme
from jaxran.queue.states import States
from jaxran.queue.utility import checked_system, in_state, objective
from jaxran.run.chunks import Progress, chunk_size, map_rows, no_progress, on_devices
from jaxran.settings import Real, Settings, number, size

METHODS = ("ei", "pi", "ucb", "additive", "fitted", "random", "grid")
MAX_SEARCH_EVALUATIONS = 100_000_000  # states x repeats x evaluations; each keeps a number
_STATES_AT_ONCE = 16  # their Gaussian processes then stay in the cache
_ALGORITHM_1 = bo.FixedGP()


class Effort(Settings):
    """How long Algorithm 1 searches in each state, and how boldly."""

    steps: int = size(200, 0, 100_000, doc="Iterations of each search, after the random starts")
    initial_points: int = size(5, 1, 100_000, doc="Random starts")
    xi: Real = number(0.01, 0, doc="How far ei, pi, ucb and additive lean towards exploring")


def method_named(name: str, xi: Any, grid_points: int | None = None) -> bo.Method:
    """One of `METHODS`. Only fitted learns its kernel; the others have the paper's, or none."""
    if name == "additive":
        return bo.AdditiveGP("ei", xi)
    if name == "grid":
        return bo.GridSearch(grid_points)
    others: Any = {"fitted": bo.FittedGP, "random": bo.RandomSearch}
    return others[name]() if name in others else bo.FixedGP(name, xi)


class Searched(NamedTuple):
    """What the repeats of one method found.

    Attributes:
        weights: [repeats, states, channels] the best found.
        best_so_far: [repeats, evaluations] the objective, from each search's best.
        values: [repeats, evaluations] the objective of the weights tried together.
    """

    weights: np.ndarray
    best_so_far: np.ndarray
    values: np.ndarray


def optimize(
    key: Array,
    arrival_rate: float,
    states: States,
    scheme: Scheme = "shared",
    *,
    method: bo.Method = _ALGORITHM_1,
    steps: int = Effort.steps,
    initial_points: int = Effort.initial_points,
    repeats: int = 1,
    progress: Progress = no_progress,
) -> Searched:
    """Zhang's Algorithm 1: maximise the objective by Bayesian optimisation. Call it from the host.

    Args:
        key: With the same key, methods that search each state start from the same random points.
        arrival_rate: Mean packets per mini-slot.
        states: From `channel_states`.
        scheme: As for `analyze`.
        method: It searches each state apart. A `bo.AdditiveGP` instead gets a group for each
            state, and sees only the mean over them.
        steps: Iterations of each search, after the random starts.
        initial_points: Random starts.
        repeats: Independent repeats.
        progress: Told the states done.

    Returns:
        The weights [repeats, states, channels], and the objective by evaluation.

    Example:
        weights = queue.optimize(key, 0.1, queue.channel_states(2), steps=20).weights[0]
    """
    check_search(states, method, steps, initial_points, repeats)
    count, channels = states.shape
    shares = worth(method, states)
    total, together = repeats * len(shares), count // len(shares)
    with precision_for(method):
        _, rate, states, _ = checked_system(np.zeros(channels), arrival_rate, states, scheme)
        weights, values = map_rows(
            _compiled(scheme, (steps, initial_points)),
            np.arange(total),
            (method, key, rate, states),
            chunk_size(total, max(1, min(_STATES_AT_ONCE, 2**16 // channels**3) // together)),
            lambda searches: progress(searches * together),
        )
    values = values.reshape(repeats, len(shares), -1)
    best = np.fmax.accumulate(values, axis=-1)
    return Searched(weights.reshape(repeats, count, channels), shares @ best, shares @ values)


def check_search(
    states: States, method: bo.Method, steps: int, initial_points: int, repeats: int
) -> None:
    """Refuse a search that cannot be done, before any work."""
    effort = Effort(steps=steps, initial_points=initial_points)
    evaluations = effort.steps + effort.initial_points
    total = states.shape[0] * checks.size("repeats", repeats, 1, 10_000) * evaluations
    if total > MAX_SEARCH_EVALUATIONS:
        raise InputError(
            f"states x repeats x (initial_points + steps) is {total:,}, and the limit is"
            f" {MAX_SEARCH_EVALUATIONS:,}"
        )
    method, axes = _fitted(method, states)
    box = np.zeros(axes), 1.0
    jax.eval_shape(lambda: bo.start(jax.random.key(0), *box, method=method, room=evaluations))


def precision_for(method: bo.Method) -> contextlib.AbstractContextManager[Any]:
    """Float64 for the additive method, since float32's jitter hides one state's part."""
    return jax.enable_x64(True) if isinstance(method, bo.AdditiveGP) else contextlib.nullcontext()


def worth(method: bo.Method, states: States) -> np.ndarray:
    """[searches] what each search of one repeat counts for in the objective."""
    return np.ones(1) if isinstance(method, bo.AdditiveGP) else np.asarray(states.probability)


def search(
    method: bo.Method,
    sizes: tuple[int, int],
    key: Array,
    row: Array,
    rate: Array,
    states: Any,
    scheme: Scheme,
) -> tuple[Array, Array]:
    """One search's best weights and all its values, for `sizes` of steps and initial points.

    `row` counts the searches of the first repeat, then of the next.
    """
    state = row % states.shape[0]
    embb, urllc = states.embb_rate_mbps[state], states.urllc_success[state]

    def of_state(weights: Array) -> Array:
        return in_state(weights, rate, embb, urllc, scheme).objective

    def of_all(weights: Array) -> Array:
        return objective(weights.reshape(states.shape), rate, states, scheme)

    method, axes = _fitted(method, states)
    f = of_all if isinstance(method, bo.AdditiveGP) else of_state
    lower, key = jnp.zeros(axes, rate.dtype), jax.random.fold_in(key, row)
    found = bo.maximize(key, f, lower, 1, sizes[0], method=method, initial_points=sizes[1])
    return found.best_x, found.values


def _fitted(method: bo.Method, states: States) -> tuple[bo.Method, int]:
    """The method, with a group for each state if it is additive, and the axes that it searches."""
    count, channels = states.shape
    if not isinstance(method, bo.AdditiveGP):
        return method, channels
    checks.size("the number of states under the additive method", count, 1, MAX_GROUPS)
    return dataclasses.replace(method, groups=count), count * channels


@functools.lru_cache(maxsize=32)
def _compiled(scheme: Scheme, sizes: tuple[int, int]) -> Callable[..., Any]:
    """Calls that differ only in real values, such as the rate or `xi`, share a compilation."""

    def one(row: Array, common: tuple[bo.Method, Array, Array, Any]) -> Any:
        method, key, rate, states = common
        return search(method, sizes, key, row, rate, states, scheme)

    return on_devices(one)
