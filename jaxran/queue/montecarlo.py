"""A simulator of the queue. It follows eqs. 3 to 5 and uses nothing of the chain."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.queue.chain import MAX_ARRIVAL_RATE, Scheme, queue_metrics, ratio, shares
from jaxran.queue.poisson import far_end, poisson_table
from jaxran.queue.policy import MINI_SLOTS_PER_SLOT, BacklogPolicy, checked_policy
from jaxran.queue.states import States
from jaxran.queue.utility import (
    Performance,
    map_in_batches,
    mean_over_states,
    performance,
    puncture_cost,
)

MAX_MINI_SLOTS = 2**31 - 1
_BLOCK = 256  # mini-slots drawn at once; the first block is a warm-up and is not counted


class _Sums(NamedTuple):
    served: Array
    dropped: Array
    backlog: Array
    any_dropped: Array
    waited: Array
    embb_cost: Array
    delivered: Array  # served packets, each weighed by its channel's success probability
    link_on_offer: Array  # the mean success probability of the channels on offer


def simulate(
    key: Array,
    policy: Any,
    arrival_rate: Any,
    states: States | None = None,
    scheme: Scheme = "shared",
    *,
    mini_slots: int = 10_000,
    redraw: bool = False,
) -> Performance:
    """Every metric of `evaluate`, from one run. `vmap` over keys gives independent runs.

    Args:
        key: It fixes the offers and the arrivals.
        policy: Weights as for `evaluate`, or a `BacklogPolicy`.
        arrival_rate: Mean packets per mini-slot.
        states: By default `channel_states(channels)`.
        scheme: As for `analyze`.
        mini_slots: Every state is run for so many, and the results are weighed by probability.
        redraw: Run one queue, whose state is drawn afresh every 8 mini-slots while the backlog
            carries over.

    Example:
        loss = queue.simulate(key, [1.0, 0.8], 0.5, mini_slots=1000).loss
    """
    policy, rate, states, valid = checked_policy(policy, arrival_rate, states, scheme)
    mini_slots = checks.size("mini_slots", mini_slots, 1, MAX_MINI_SLOTS)
    most = far_end(MAX_ARRIVAL_RATE if checks.is_traced(arrival_rate) else float(arrival_rate))
    most = 1 << most.bit_length()  # so that nearby rates share one compilation
    return checks.nan_unless(
        valid, _simulate(key, policy, rate, states, mini_slots, scheme, redraw, most)
    )


@partial(jax.jit, static_argnames=("scheme", "redraw", "most_arrivals"))
def _simulate(
    key: Array,
    policy: Any,
    rate: Array,
    states: States,
    mini_slots: Array,
    scheme: Scheme,
    redraw: bool,
    most_arrivals: int,
) -> Performance:
    count, channels = states.shape
    queues = channels if scheme == "per-channel" else 1
    tail = poisson_table(rate / queues, most_arrivals).at_least[1:]
    probability = jnp.asarray(states.probability)

    def run(key: Array, fixed_state: Array) -> Performance:
        def block(index: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            backlog, total, rounding = carry
            keys = jax.random.split(jax.random.fold_in(key, index), 3)
            state = jnp.full(_BLOCK, fixed_state)
            if redraw:
                slots = (_BLOCK // MINI_SLOTS_PER_SLOT,)
                drawn = jax.random.choice(keys[0], count, slots, p=probability)
                state = jnp.repeat(drawn, MINI_SLOTS_PER_SLOT)
            arrivals = _draw_arrivals(keys[1], tail, queues)
            backlog, sums = _play(keys[2], policy, states, scheme, state, backlog, arrivals)
            counted = (index > 0) & (jnp.arange(_BLOCK) < mini_slots - (index - 1) * _BLOCK)
            # Kahan's sum: float32 alone stops counting at 2^24.
            added = jnp.sum(jnp.stack(sums, dtype=rate.dtype), axis=1, where=counted) - rounding
            return backlog, total + added, (total + added - total) - added

        zeros = jnp.zeros(len(_Sums._fields), rate.dtype)
        blocks = (mini_slots - 1) // _BLOCK + 2
        _, total, _ = jax.lax.fori_loop(0, blocks, block, (jnp.zeros(queues, int), zeros, zeros))
        mean = _Sums(*total / mini_slots)
        link = jnp.where(mean.served > 0, ratio(mean.delivered, mean.served), mean.link_on_offer)
        metrics = queue_metrics(mean.served + mean.dropped, *mean[:5])
        return performance(metrics, mean.embb_cost, link)

    if redraw:
        return run(key, jnp.array(0))
    rows = jax.random.split(key, count), jnp.arange(count)
    return mean_over_states(
        map_in_batches(run, *rows, floats_each=8 * _BLOCK * channels), probability
    )


def _draw_arrivals(key: Array, tail: Array, queues: int) -> Array:
    """Invert P(A >= k). Draws of 32 bits reach events of 1e-10, where `uniform` stops at 1e-7."""
    draw = (jax.random.bits(key, (_BLOCK, queues), jnp.uint32).astype(tail.dtype) + 0.5) / 2.0**32
    return jnp.searchsorted(-tail, -draw, method="scan_unrolled").astype(int)


def _play(
    key: Array,
    policy: Any,
    states: States,
    scheme: Scheme,
    state: Array,  # [mini-slots]
    backlog: Array,  # [queues]
    arrivals: Array,  # [mini-slots, queues]
) -> tuple[Array, _Sums]:
    """Play a block, and return the backlog after it and what each mini-slot adds to the sums."""
    channels, aware = states.shape[1], isinstance(policy, BacklogPolicy)
    cost, success = puncture_cost(jnp.asarray(states[0])), jnp.asarray(states.urllc_success)
    if aware:
        draws = jax.random.uniform(key, arrivals.shape, cost.dtype)
        share = jnp.full_like(cost, 1 / channels)
    else:
        offered = jax.random.uniform(key, (_BLOCK, channels), cost.dtype) < policy[state]
        draws = offered.reshape(*arrivals.shape, -1).sum(axis=-1)
        share = shares(policy)

    def mini_slot(backlog: Array, now: Any) -> tuple[Array, Any]:
        state, arrivals, capacity = now
        if aware:
            row, column = jnp.minimum(backlog, channels), jnp.minimum(arrivals, 2 * channels)
            send = policy.send[state, row, column]
            capacity = jnp.floor(send).astype(int) + (capacity < send % 1)
        served = jnp.minimum(capacity, backlog + arrivals)
        dropped = jnp.maximum((arrivals if scheme == "none" else backlog) - served, 0)
        return backlog + arrivals - served - dropped, (served, dropped, backlog)

    after, history = jax.lax.scan(mini_slot, backlog, (state, arrivals, draws))
    served, dropped, backlog = history
    if aware:
        used = jnp.argsort(jnp.argsort(cost, axis=1), axis=1)[state] < served
    else:  # one queue spreads its packets in proportion to the weights, as eq. 8 does
        used = served if scheme == "per-channel" else served * share[state]
    sums = _Sums(
        served=served,
        dropped=dropped,
        backlog=backlog,
        any_dropped=jnp.any(dropped > 0, axis=1, keepdims=True),
        waited=jnp.minimum(backlog, served),
        embb_cost=used * cost[state],
        delivered=used * success[state],
        link_on_offer=(share * success)[state],
    )
    return after, _Sums(*(jnp.sum(term, axis=1) for term in sums))
