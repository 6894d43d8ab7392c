"""The exact steady state of Zhang's queue under random offers.

In each mini-slot, channel b is offered with probability w_b, C channels in all, and A packets
arrive. With backlog Q (eqs. 3 to 5), min(C, Q + A) are served and (Q - C)+ are dropped. The next
backlog is (A - t)+, where t = (C - Q)+ is the spare capacity. Every backlog of B or more leaves
t = 0, so those merge into one state and B + 1 states describe the queue with no truncation.
"""

from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.queue.markov import dot, steady_state, usual_backlog
from jaxran.queue.poisson import PoissonTable, poisson_table, sum_from_end

Scheme = Literal["shared", "none", "per-channel"]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
MAX_CHANNELS = 64
MAX_ARRIVAL_RATE = 200.0


class QueueMetrics(NamedTuple):
    """Steady-state means per mini-slot. A ratio whose divisor is 0 is 0.

    Attributes:
        served: Packets sent.
        dropped: Packets lost.
        backlog: Packets that wait.
        drop_probability: The share of mini-slots with a drop.
        loss: `dropped` over the arrival rate. Link failures are not in it.
        waited: Packets served after waiting a mini-slot (beta, eq. 46).
        waited_share: `waited` over `served` (alpha, eq. 45).
    """

    served: Array
    dropped: Array
    backlog: Array
    drop_probability: Array
    loss: Array
    waited: Array
    waited_share: Array


def analyze(weights: Any, arrival_rate: Any, scheme: Scheme = "shared") -> QueueMetrics:
    """The queue's exact metrics, as means per mini-slot. It works under `jit`, `vmap` and `grad`.

    Args:
        weights: [channels] the probability that each is offered to URLLC in a mini-slot.
        arrival_rate: Mean Poisson packets per mini-slot.
        scheme: `shared` is one queue for all channels, `none` has no queue (Zhang's Benchmark 1),
            and `per-channel` gives each channel a queue and an equal load (Benchmark 2).

    Example:
        loss = queue.analyze([1.0, 0.8], 0.1).loss
    """
    weights, rate, valid = checked_inputs(weights, arrival_rate, scheme)
    if weights.ndim != 1:
        raise InputError(f"weights must hold one number a channel, got shape {weights.shape}")
    return checks.nan_unless(valid, solve(weights, rate, scheme)[0])


def checked_inputs(
    weights: Any, arrival_rate: Any, scheme: Scheme
) -> tuple[Array, Array, checks.Flag]:
    """Weights [..., channels] and the rate as floats of one type, and whether they are in range."""
    if scheme not in SCHEMES:
        raise InputError(f"scheme must be one of {', '.join(SCHEMES)}, got {scheme!r}")
    valid = checks.in_range("weights", weights, 0, 1) & check_rate(arrival_rate)
    weights = jnp.atleast_1d(jnp.asarray(weights))
    checks.size("channels (the number of weights)", weights.shape[-1], 1, MAX_CHANNELS)
    dtype = jnp.result_type(weights, arrival_rate, float)
    return weights.astype(dtype), jnp.asarray(arrival_rate, dtype), valid


def check_rate(arrival_rate: Any) -> checks.Flag:
    """Refuse an arrival rate that is not one number within the limit."""
    if np.ndim(arrival_rate):
        raise InputError(f"arrival_rate must be one number, got shape {np.shape(arrival_rate)}")
    return checks.in_range("arrival_rate", arrival_rate, 0, MAX_ARRIVAL_RATE)


@partial(jax.jit, static_argnames="scheme")
def solve(weights: Array, rate: Array, scheme: Scheme) -> tuple[QueueMetrics, Array]:
    """The metrics, and each channel's share of the served packets, with no input checks."""
    share = shares(weights)
    if scheme == "per-channel":
        each = jax.vmap(_one_queue, (0, None))(weights[:, None], rate / weights.size)
        served, dropped, backlog, _, waited = (jnp.sum(values) for values in each)
        # Sum over the first queue that drops: 1 - prod(1 - p) would lose a small probability.
        none_before = jnp.cumprod(jnp.append(1, 1 - each[3][:-1]))
        means = (served, dropped, backlog, jnp.sum(each[3] * none_before), waited)
        share = jnp.where(served > _smallest_divisor(served), ratio(each[0], served), share)
    elif scheme == "none":
        offered, table = offered_channels(weights), poisson_table(rate, weights.size + 1)
        served, dropped = dot(offered, table.capped[:-1]), dot(offered, table.excess[:-1])
        zero = jnp.zeros_like(served)
        means = (served, dropped, zero, dot(offered, table.at_least[1:]), zero)
    else:
        means = _one_queue(weights, rate)
    return queue_metrics(rate, *means), share


def queue_metrics(
    rate: Array,
    served: Array,
    dropped: Array,
    backlog: Array,
    drop_probability: Array,
    waited: Array,
) -> QueueMetrics:
    """The five means with the two ratios made from them."""
    drop_probability, loss = _at_most_one(drop_probability), _at_most_one(ratio(dropped, rate))
    waited_share = _at_most_one(ratio(waited, served))
    return QueueMetrics(served, dropped, backlog, drop_probability, loss, waited, waited_share)


def ratio(part: Array, whole: Array) -> Array:
    """part / whole, and 0 with a finite gradient where `whole` is 0 or too small to square."""
    usable = whole > _smallest_divisor(whole)
    return jnp.where(usable, part / jnp.where(usable, whole, 1), 0)


def shares(weights: Array) -> Array:
    """Each channel's share of the weights along the last axis: 1 / B where none is offered."""
    total = jnp.sum(weights, axis=-1, keepdims=True)
    return jnp.where(total > _smallest_divisor(total), ratio(weights, total), 1 / weights.shape[-1])


def offered_channels(weights: Array) -> Array:
    """P(C = c) for c = 0 .. B (eq. 11), built up one channel at a time."""

    def add(offered: Array, weight: Array) -> tuple[Array, None]:
        return offered * (1 - weight) + jnp.roll(offered, 1) * weight, None

    return jax.lax.scan(add, jnp.zeros(weights.size + 1, weights.dtype).at[0].set(1), weights)[0]


def spare_given_backlog(offered: Array) -> Array:
    """P(t | Q) as [Q, t]."""
    count = np.arange(offered.size)
    exactly = jnp.pad(offered, (0, offered.size))[count[:, None] + count]
    return exactly.at[:, 0].set(jnp.cumsum(offered))


def backlog_given_spare(table: PoissonTable, channels: int) -> Array:
    """P(next Q | t) as [t, Q]; the last column stands for B or more."""
    count = np.arange(channels + 1)
    exactly = table.exactly[count[:, None] + count]
    return (
        exactly.at[:, 0].set(table.at_most[count]).at[:, -1].set(table.at_least[count + channels])
    )


def _one_queue(weights: Array, rate: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Served, dropped, backlog, P(dropped > 0) and waited, each a sum of positive terms.

    A mini-slot's arrivals have t places now and C in the next, so (A - t - C)+ of them are lost.
    """
    channels = weights.size
    offered, table = offered_channels(weights), poisson_table(rate, 2 * channels + 1)
    to_spare = spare_given_backlog(offered)
    transition = dot(to_spare, backlog_given_spare(table, channels))
    anchor = usual_backlog(rate, jnp.sum(weights), channels)
    spare = dot(steady_state(transition, anchor), to_spare)

    count = np.arange(channels + 1)
    places = count[:, None] + count

    def mean(by_places: Array, by_offer: Array = offered) -> Array:
        return jnp.sum(spare[:, None] * by_offer * by_places)

    return (
        mean(table.capped[places]),
        mean(table.excess[places]),
        dot(spare, table.excess[count]),
        mean(table.at_least[places + 1]),
        mean(table.at_least[places], sum_from_end(offered).at[0].set(0)),
    )


def _at_most_one(share: Array) -> Array:
    """Take off the rounding that lifts a share past 1, and leave its gradient alone."""
    return share - jax.lax.stop_gradient(jnp.maximum(share - 1, 0))


def _smallest_divisor(like: Array) -> float:
    return 4 * float(jnp.finfo(like.dtype).tiny) ** 0.5
