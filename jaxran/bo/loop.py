"""The search loop: `ask` and `tell` one step at a time, or `maximize` for a whole run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.bo.fitted import FittedGP
from jaxran.bo.guided import MAX_GP_EVALUATIONS
from jaxran.bo.method import MAX_EVALUATIONS, Method, Observations, best_row
from jaxran.errors import InputError

MAX_DIMS = 128  # for each group of an additive method
_SAME_WITHIN = 1e-4  # of each side of the box
_SPARES = 8  # random points, the loneliest of which replaces a repeat
_DEFAULT_METHOD = FittedGP()


class Search(NamedTuple):
    """A search in progress. It is a pytree, and no function changes one in place."""

    key: Array
    lower: Array  # [dims]
    upper: Array  # [dims]
    initial_points: Array
    method: Method
    model: Any
    seen: Observations
    x: Array  # [capacity, dims] the points as told
    valid: Array  # false once a traced input has been out of range


class Result(NamedTuple):
    """The best point found and the history. With no finite value, the best is NaN.

    Attributes:
        best_x: [dims] the best point that was evaluated.
        best_value: Its value or, if noisy, the model's estimate of that.
        x: [evaluations, dims] every point.
        values: [evaluations] NaN where the objective was not finite.
        best_so_far: [evaluations] the highest value observed up to each.
    """

    best_x: Array
    best_value: Array
    x: Array
    values: Array
    best_so_far: Array


def maximize(
    key: Array,
    f: Callable[..., ArrayLike],
    lower: Any,
    upper: Any,
    steps: int = 50,
    *,
    method: Method = _DEFAULT_METHOD,
    initial_points: int = 5,
    noisy: bool = False,
) -> Result:
    """Maximise `f` over a box. The run is one scan, so it works under `jit` and `vmap`.

    Args:
        key: Under one key, every method but the grid opens with the same points.
        f: A traceable function from [dims] to a number. NaN or an infinity marks a failure.
        lower: [dims] or one number for all. Results have the dtype of the bounds.
        upper: Likewise. Bounds are rounded inwards, so no point leaves the box.
        steps: Evaluations at chosen points.
        method: How those are chosen.
        initial_points: Evaluations at uniform points, before those.
        noisy: Call `f(key, x)`, with a fresh key each time. The best point is then the evaluated
            one with the highest posterior mean.

    Returns:
        The best point [dims], its value, and the history of all the evaluations.

    Example:
        found = bo.maximize(key, lambda x: -((x[0] - 0.3) ** 2), lower=[0], upper=[1], steps=10)
    """
    budget = checks.size("steps", steps, 0, MAX_EVALUATIONS)
    budget += checks.size("initial_points", initial_points, 1, MAX_EVALUATIONS)
    checks.size("initial_points + steps", budget, 1, MAX_EVALUATIONS)
    key, noise_key = jax.random.split(key)
    search = start(
        key, lower, upper, method=method, initial_points=initial_points, noisy=noisy, room=budget
    )

    def step(search: Search, index: Array) -> tuple[Search, None]:
        x = ask(search)
        value = f(jax.random.fold_in(noise_key, index), x) if noisy else f(x)
        return _record(search, x, _one_number("the value of f", value, x.dtype)), None

    return _summarise(jax.lax.scan(step, search, jnp.arange(budget))[0])


def start(
    key: Array,
    lower: Any,
    upper: Any,
    *,
    method: Method = _DEFAULT_METHOD,
    initial_points: int = 5,
    noisy: bool = False,
    room: int = 32,
) -> Search:
    """Open a search for `ask` and `tell`. The other arguments are those of `maximize`.

    There is `room` for so many evaluations. It doubles when it runs out, which compiles again.
    Under `jit` it cannot grow, and telling one point too many makes the result NaN.

    Example:
        search = bo.start(key, lower=[0.0], upper=[10.0])
    """
    if not hasattr(method, "propose") or isinstance(method, type):
        raise InputError(f"method must be a search method such as FixedGP(), got {method!r}")
    is_sound = method.check()
    lower, upper, valid = _box(lower, upper, MAX_DIMS * getattr(method, "groups", 1))
    valid &= is_sound
    checks.size("initial_points", initial_points, 1, MAX_EVALUATIONS)
    x = jnp.zeros((checks.size("room", room, 1, MAX_EVALUATIONS), lower.size), lower.dtype)
    seen = Observations(x, jnp.full(len(x), jnp.nan, x.dtype), jnp.array(0), noisy)
    model = method.init(seen)
    return Search(
        key, lower, upper, jnp.array(initial_points), method, model, seen, x, jnp.array(valid)
    )


@jax.jit
def ask(search: Search) -> Array:
    """[dims] the point to evaluate next. It is the same point until something is told.

    A proposal is a repeat if, on every axis, it is within 0.0001 of the box's width from a point
    that was told. A random point far from all such then takes its place, unless the search is noisy
    or the method `revisits`.

    Example:
        x = bo.ask(search)
    """
    seen = search.seen
    key = jax.random.fold_in(search.key, seen.size)
    unit = search.method.propose(key, search.model, seen, seen.size < search.initial_points)
    may_repeat = seen.noisy or getattr(search.method, "revisits", False)
    if not may_repeat and len(search.x) <= MAX_GP_EVALUATIONS:
        spares = jax.random.uniform(jax.random.fold_in(key, 1), (_SPARES, unit.size), unit.dtype)
        units = jnp.vstack([unit, spares])
        apart = _distance_to_told(search, _in_box(search, units))
        unit = units[jnp.where(apart[0] < _SAME_WITHIN, jnp.argmax(apart), 0)]
    return checks.nan_unless(search.valid, _in_box(search, unit))


def _in_box(search: Search, unit: Array) -> Array:
    return jnp.clip(search.lower * (1 - unit) + search.upper * unit, search.lower, search.upper)


def _distance_to_told(search: Search, points: Array) -> Array:
    """[points] the distance to the nearest point told, as the largest share of a side."""
    width = jnp.where(search.upper > search.lower, search.upper - search.lower, jnp.inf)
    apart = jnp.max(jnp.abs(points.T[..., None] - search.x.T[:, None]) / width[:, None, None], 0)
    return jnp.min(apart, axis=1, where=jnp.arange(len(search.x)) < search.seen.size, initial=1)


def tell(search: Search, x: Any, value: Any) -> Search:
    """The search, once it knows the `value` at any `x` [dims] in the box.

    NaN or an infinity marks a failed evaluation, which is stored as NaN and is never the best. The
    model takes it as two standard deviations below its prediction, and so leaves a region that
    always fails.

    Example:
        search = bo.tell(search, x, -abs(float(x[0]) - 7))
    """
    x = jnp.atleast_1d(jnp.asarray(x, search.x.dtype))
    if x.shape != search.lower.shape:
        raise InputError(f"x must have the shape {search.lower.shape} of the box, got {x.shape}")
    # The bounds were rounded inwards, and a bound itself may round outwards.
    inside = (x >= jnp.nextafter(search.lower, -jnp.inf)) & (
        x <= jnp.nextafter(search.upper, jnp.inf)
    )
    valid, x = (
        checks.require(inside, "x must lie in the box"),
        jnp.clip(x, search.lower, search.upper),
    )
    if checks.is_traced(search.seen.size):
        valid &= search.seen.size < len(search.x)
    elif search.seen.size == len(search.x):
        search = _with_double_room(search)
    search = search._replace(valid=search.valid & valid)
    return _record(search, x, _one_number("value", value, x.dtype))


def result(search: Search) -> Result:
    """The best point so far and the history. Under a trace, the history is padded to the room.

    Example:
        best_x = bo.result(search).best_x
    """
    whole = _summarise(search)
    if checks.is_traced(search.seen.size):
        return whole
    return Result(whole.best_x, whole.best_value, *(a[: search.seen.size] for a in whole[2:]))


@jax.jit
def _record(search: Search, x: Array, value: Array) -> Search:
    seen, width = search.seen, search.upper - search.lower
    unit = (x - search.lower) / jnp.where(width > 0, width, 1)
    seen = replace(
        seen,
        x=seen.x.at[seen.size].set(unit),
        values=seen.values.at[seen.size].set(jnp.where(jnp.isfinite(value), value, jnp.nan)),
        size=seen.size + 1,
    )
    model = search.method.update(search.model, seen)
    return search._replace(seen=seen, model=model, x=search.x.at[seen.size - 1].set(x))


@jax.jit
def _summarise(search: Search) -> Result:
    values = search.seen.values
    believed = search.method.estimate(search.model, search.seen) if search.seen.noisy else values
    row = best_row(believed)
    best_x = jnp.where(jnp.isnan(believed[row]), jnp.nan, search.x[row])
    best_so_far = jax.lax.associative_scan(jnp.fmax, values)
    summary = Result(best_x, believed[row], search.x, values, best_so_far)
    return checks.nan_unless(search.valid, summary)


def _with_double_room(search: Search) -> Search:
    def padded(array: Array, fill: float = 0) -> Array:
        return jnp.concatenate([array, jnp.full_like(array, fill)])

    def widened(old: Array, new: Any) -> Array:
        return jnp.zeros_like(new).at[tuple(slice(length) for length in old.shape)].set(old)

    seen = replace(search.seen, x=padded(search.seen.x), values=padded(search.seen.values, jnp.nan))
    model = jax.tree.map(widened, search.model, search.method.init(seen))
    return search._replace(seen=seen, model=model, x=padded(search.x))


def _box(lower: Any, upper: Any, most: int) -> tuple[Array, Array, checks.Flag]:
    valid = checks.in_range("lower", lower) & checks.in_range("upper", upper)
    given = lower, upper
    lower, upper = jnp.atleast_1d(jnp.asarray(lower), jnp.asarray(upper))
    if max(lower.ndim, upper.ndim) > 1 or len({lower.size, upper.size} - {1}) > 1:
        raise InputError(
            f"lower and upper must be vectors of one length, got {lower.shape} and {upper.shape}"
        )
    dtype = jnp.result_type(lower, upper, float)
    lower, upper = jnp.broadcast_arrays(lower.astype(dtype), upper.astype(dtype))
    checks.size("the length of lower and upper", lower.size, 1, most)
    valid &= checks.in_range("upper - lower", upper - lower, 0)
    inner = _rounded_inwards(given[0], lower, 1), _rounded_inwards(given[1], upper, -1)
    has_room = inner[0] <= inner[1]
    return jnp.where(has_room, inner[0], lower), jnp.where(has_room, inner[1], upper), valid


def _rounded_inwards(given: Any, rounded: Array, inwards: int) -> Array:
    """The nearest number of `rounded`'s type inside the bound: 0.3 rounds to 0.30000001."""
    if checks.is_traced(given):
        return rounded
    exact = np.asarray(given, np.float64)
    is_outside = inwards * (exact.astype(rounded.dtype) - exact) < 0
    return jnp.where(is_outside, jnp.nextafter(rounded, inwards * jnp.inf), rounded)


def _one_number(name: str, value: Any, dtype: Any) -> Array:
    if value is None or np.prod(np.shape(value)) != 1:
        got = "None" if value is None else f"shape {np.shape(value)}"
        raise InputError(f"{name} must be one number, got {got}")
    return jnp.asarray(value, dtype).reshape(())
