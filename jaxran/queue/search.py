"""Maximise the paper's objective, state by state: Algorithm 1, and gradient ascent to judge it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxran import bo, checks
from jaxran.bo.ascent import ascend_from_each
from jaxran.errors import InputError
from jaxran.queue.chain import Scheme
from jaxran.queue.states import States
from jaxran.queue.utility import checked_system, in_state, puncture_cost
from jaxran.run.chunks import Progress, chunk_size, map_rows, no_progress, on_devices
from jaxran.settings import Real, Settings, number, size

METHODS = ("ei", "pi", "ucb", "fitted", "random", "grid")
MAX_SEARCH_EVALUATIONS = 100_000_000  # states x repeats x evaluations; each keeps a number
_RANDOM_STARTS, _FILLED_STARTS, _CLIMB_EVALUATIONS = 13, 2, 80
_STATES_AT_ONCE = 16  # their Gaussian processes then stay in the cache
_ALGORITHM_1 = bo.FixedGP()

Objective = Callable[[Array], Array]


class Effort(Settings):
    """How long Algorithm 1 searches in each state, and how boldly."""

    steps: int = size(200, 0, 100_000, doc="Iterations of each search, after the random starts")
    initial_points: int = size(5, 1, 100_000, doc="Random starts")
    xi: Real = number(0.01, 0, doc="How far ei, pi and ucb lean towards exploring")


def method_named(name: str, xi: Any, grid_points: int | None = None) -> bo.Method:
    """One of `METHODS`. ei, pi and ucb use the paper's fixed kernel; fitted learns its own."""
    if name == "grid":
        return bo.GridSearch(grid_points)
    others: Any = {"fitted": bo.FittedGP, "random": bo.RandomSearch}
    return others[name]() if name in others else bo.FixedGP(name, xi)


class Searched(NamedTuple):
    """What the repeats of one method found."""

    weights: np.ndarray  # [repeats, states, channels]
    best_so_far: np.ndarray  # [repeats, evaluations] the objective, from each state's best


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
    """Zhang's Algorithm 1: a search of its own for each state. `progress` counts those searches.

    Methods given the same key start from the same random points.
    """
    check_search(states, method, steps, initial_points, repeats)
    count, channels = states.shape
    job = Partial(search, method), (steps, initial_points)
    weights, curves = _in_each_state(*job, key, arrival_rate, states, scheme, repeats, progress)
    mean = np.einsum("s,rse->re", states.probability, curves.reshape(repeats, count, -1))
    return Searched(weights.reshape(repeats, count, channels), mean)


def optimal_weights(
    key: Array,
    arrival_rate: float,
    states: States,
    scheme: Scheme = "shared",
    progress: Progress = no_progress,
) -> np.ndarray:
    """The best weights [states, channels] that projected BFGS finds from 16 starts a state.

    Most starts are random. Two are the best ways to offer the most attractive channels in full.
    One offers almost nothing, because the objective jumps at 0 and under heavy load its highest
    values lie just beside it.
    """
    return _in_each_state(Partial(_climb), (), key, arrival_rate, states, scheme, 1, progress)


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
    box = np.zeros(states.shape[1]), 1.0
    jax.eval_shape(lambda: bo.start(jax.random.key(0), *box, method=method, room=evaluations))


def search(
    method: bo.Method, key: Array, f: Objective, appeal: Array, steps: int, initial_points: int
) -> tuple[Array, Array]:
    """Algorithm 1 as a job for `in_one_state`: the best weights, and the best value by step."""
    lower = jnp.zeros_like(appeal)
    found = bo.maximize(key, f, lower, 1, steps, method=method, initial_points=initial_points)
    return found.best_x, found.best_so_far


def _climb(key: Array, f: Objective, appeal: Array) -> Array:
    rank = jnp.argsort(jnp.argsort(-appeal))
    filled = (rank <= jnp.arange(rank.size)[:, None]).astype(appeal.dtype)
    best_filled = filled[jnp.argsort(-jax.lax.map(f, filled))[:_FILLED_STARTS]]
    anywhere = jax.random.uniform(key, (_RANDOM_STARTS, rank.size), appeal.dtype)
    starts = jnp.concatenate([best_filled, 1e-9 * filled[:1], anywhere])
    return ascend_from_each(f, starts, 0, 1, evaluations=_CLIMB_EVALUATIONS, radius=0.25)[0]


def _in_each_state(
    job: Partial,
    sizes: tuple[int, ...],
    key: Array,
    arrival_rate: float,
    states: States,
    scheme: Scheme,
    repeats: int,
    progress: Progress,
) -> Any:
    """`job(key, objective, each channel's appeal, *sizes)` for each repeat and state, joined."""
    count, channels = states.shape
    _, rate, states, _ = checked_system(np.zeros(channels), arrival_rate, states, scheme)
    total = repeats * count
    chunk = chunk_size(total, max(1, min(_STATES_AT_ONCE, 2**16 // channels**3)))
    return map_rows(
        _compiled(scheme, sizes), np.arange(total), (job, key, rate, states), chunk, progress
    )


@functools.lru_cache(maxsize=32)
def _compiled(scheme: Scheme, sizes: tuple[int, ...]) -> Callable[..., Any]:
    """Calls that differ only in real values, such as the rate or `xi`, share a compilation."""

    def one(row: Array, common: tuple[Partial, Array, Array, Any]) -> Any:
        job, key, rate, states = common
        return in_one_state(job, sizes, key, row, rate, states, scheme)

    return on_devices(one)


def in_one_state(
    job: Callable[..., Any],
    sizes: tuple[int, ...],
    key: Array,
    row: Array,
    rate: Array,
    states: Any,
    scheme: Scheme,
) -> Any:
    """Run a job in one state. `row` counts the states of the first repeat, then of the next."""
    state = row % states.shape[0]
    embb, urllc = states.embb_rate_mbps[state], states.urllc_success[state]

    def f(weights: Array) -> Array:
        return in_state(weights, rate, embb, urllc, scheme).objective

    return job(jax.random.fold_in(key, row), f, urllc - rate * puncture_cost(embb), *sizes)
