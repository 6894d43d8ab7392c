"""Zhang's utilities and objective, in one state and as the mean over all."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.queue.chain import QueueMetrics, Scheme, checked_inputs, ratio, solve
from jaxran.queue.states import States, channel_states, check_states

_FLOATS_AT_ONCE = 2**22


class Performance(NamedTuple):
    """The fields of `QueueMetrics`, then what they mean for the two slices.

    Attributes:
        embb_cost: The share of eMBB throughput lost to punctures.
        embb_utility: 1 - `embb_cost` (eq. 8).
        urllc_utility: P(no drop) x the success probability of the channels used (eq. 7).
        outage: 1 - `urllc_utility` (eq. 47), so it includes link failures.
        objective: The sum of the two utilities (eq. 6).
    """

    served: Array
    dropped: Array
    backlog: Array
    drop_probability: Array
    loss: Array
    waited: Array
    waited_share: Array
    embb_cost: Array
    embb_utility: Array
    urllc_utility: Array
    outage: Array
    objective: Array


def evaluate(
    weights: Any, arrival_rate: Any, states: States | None = None, scheme: Scheme = "shared"
) -> Performance:
    """Every metric's exact mean over `states`, each lasting for ever, as in the paper.

    It works under `jit`, `vmap` and `grad`. As in eq. 8, one queue's packets are charged to the
    channels in proportion to their weights, or equally if every weight is 0.

    Args:
        weights: [states, channels], or [channels] for the same in each state.
        arrival_rate: Mean packets per mini-slot.
        states: By default `channel_states(channels)`.
        scheme: As for `analyze`.

    Example:
        cost = queue.evaluate([1.0, 0.8], 0.1).embb_cost
    """
    weights, rate, states, valid = checked_system(weights, arrival_rate, states, scheme)
    return checks.nan_unless(valid, _evaluate(weights, rate, states, scheme))


def objective(
    weights: Any, arrival_rate: Any, states: States | None = None, scheme: Scheme = "shared"
) -> Array:
    """The paper's objective (eq. 6): `evaluate(...).objective`.

    Example:
        slope = jax.grad(queue.objective)(jnp.array([1.0, 0.8]), 0.1)
    """
    return evaluate(weights, arrival_rate, states, scheme).objective


def in_state(
    weights: Array, rate: Array, embb_rate_mbps: Array, urllc_success: Array, scheme: Scheme
) -> Performance:
    """The performance in one state, with no input checks. The three vectors are [channels]."""
    metrics, share = solve(weights, rate, scheme)
    cost = metrics.served * jnp.sum(share * puncture_cost(embb_rate_mbps))
    return performance(metrics, cost, jnp.sum(share * urllc_success))


def performance(metrics: QueueMetrics, embb_cost: Array, link_success: Array) -> Performance:
    """The utilities, from the queue's metrics and the mean success of the channels it used."""
    urllc = (1 - metrics.drop_probability) * link_success
    outage = 1 - link_success + metrics.drop_probability * link_success
    return Performance(*metrics, embb_cost, 1 - embb_cost, urllc, outage, 1 - embb_cost + urllc)


def puncture_cost(embb_rate_mbps: Array) -> Array:
    """The share of a mini-slot's eMBB throughput that each channel carries."""
    return ratio(embb_rate_mbps, jnp.sum(embb_rate_mbps, axis=-1, keepdims=True))


def mean_over_states(each: Performance, probability: Array) -> Performance:
    """Weigh the states. `waited_share` is the ratio of the means, as a count of packets gives."""
    mean = Performance(*(jnp.sum(probability * field) / jnp.sum(probability) for field in each))
    return mean._replace(waited_share=ratio(mean.waited, mean.served))


def map_in_batches(f: Callable[..., Any], *arrays: Any, floats_each: int) -> Any:
    """`vmap` over the leading axis, a batch at a time once memory would grow large."""
    batch = max(1, _FLOATS_AT_ONCE // floats_each)
    if len(arrays[0]) <= batch:
        return jax.vmap(f)(*arrays)
    return jax.lax.map(jax.checkpoint(lambda row: f(*row)), arrays, batch_size=batch)


def checked_system(
    weights: Any, arrival_rate: Any, states: States | None, scheme: Scheme
) -> tuple[Array, Array, States, checks.Flag]:
    """Checked weights, rate and states as floats of one type."""
    weights, rate, valid = checked_inputs(weights, arrival_rate, scheme)
    states = channel_states(weights.shape[-1]) if states is None else states
    valid &= check_states(states)
    if weights.shape not in (states.shape, states.shape[1:]):
        raise InputError(
            f"weights must have the shape {states.shape} (states, channels) or"
            f" {states.shape[1:]}, got {weights.shape}"
        )
    return weights, rate, States(*(jnp.asarray(field, rate.dtype) for field in states)), valid


@partial(jax.jit, static_argnames="scheme")
def _evaluate(weights: Array, rate: Array, states: States, scheme: Scheme) -> Performance:
    if weights.ndim == 1:  # the queue is then the same in every state, and is solved once
        each = jax.vmap(lambda e, u: in_state(weights, rate, e, u, scheme))(*states[:2])
    else:
        each = map_in_batches(
            lambda w, embb, urllc: in_state(w, rate, embb, urllc, scheme),
            weights,
            *states[:2],
            floats_each=(weights.shape[1] + 1) ** 2,
        )
    return mean_over_states(each, jnp.asarray(states.probability))
