"""The optimum that searches are measured against, by an optimiser that none of them uses."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.queue.chain import Scheme
from jaxran.queue.states import States
from jaxran.queue.utility import checked_system, in_state, puncture_cost
from jaxran.run.chunks import (
    Progress,
    chunk_size,
    map_rows,
    no_progress,
    on_devices,
    unbatched_on_cpu,
)

_RANDOM_STARTS, _FILLED_STARTS = 13, 2
_STATES_AT_ONCE = 16
_SOLVER = {"maxiter": 60, "tol": 1e-9, "history_size": 5, "stop_if_linesearch_fails": True}


def optimal_weights(
    key: Array,
    arrival_rate: float,
    states: States,
    scheme: Scheme = "shared",
    progress: Progress = no_progress,
) -> np.ndarray:
    """The best weights [states, channels] that jaxopt's L-BFGS-B finds from 16 starts a state.

    It runs on the host, in float64. `arrival_rate` is in packets per mini-slot.

    Most starts are random. Two are the best ways to offer the most attractive channels in full.
    One offers almost nothing on the best channel, which under heavy load can beat offering nothing.

    Example:
        weights = queue.optimal_weights(key, 0.1, queue.channel_states(2))
    """
    count, channels = states.shape
    with jax.enable_x64(True):
        _, rate, states, _ = checked_system(np.zeros(channels), arrival_rate, states, scheme)
        rows = np.arange(count), states.embb_rate_mbps, states.urllc_success
        size = chunk_size(count, _STATES_AT_ONCE)
        return map_rows(_compiled(scheme), rows, (key, rate), size, progress)


@functools.cache
def _compiled(scheme: Scheme) -> Callable[[Any, Any], Any]:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        from jaxopt import LBFGSB  # it warns that it is no longer developed

    def in_one_state(number: Array, embb: Array, urllc: Array, key: Array, rate: Array) -> Array:
        def cost(weights: Array) -> Array:
            return -in_state(weights, rate, embb, urllc, scheme).objective

        def descend(start: Array) -> Array:
            box = jnp.zeros_like(start), jnp.ones_like(start)
            solver = LBFGSB(cost, implicit_diff=False, **_SOLVER)
            return jnp.clip(solver.run(start, box).params, 0, 1)

        rank = jnp.argsort(jnp.argsort(rate * puncture_cost(embb) - urllc))
        filled = (rank <= jnp.arange(rank.size)[:, None]).astype(embb.dtype)
        best_filled = filled[jnp.argsort(lax.map(cost, filled))[:_FILLED_STARTS]]
        anywhere = jax.random.uniform(jax.random.fold_in(key, number), (_RANDOM_STARTS, rank.size))
        starts = jnp.concatenate([best_filled, 1e-9 * filled[:1], anywhere])
        tried = jnp.concatenate([starts, lax.map(descend, starts)])
        return tried[jnp.nanargmin(lax.map(cost, tried))]

    return on_devices(lambda row, common: unbatched_on_cpu(in_one_state)(*row, *common))
