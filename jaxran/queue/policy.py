"""Policies that see the backlog and the arrivals, and the exact loss and cost of any policy."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.errors import InputError
from jaxran.queue import chain
from jaxran.queue.markov import dot, steady_state, usual_backlog
from jaxran.queue.poisson import PoissonTable, poisson_table
from jaxran.queue.states import States
from jaxran.queue.utility import checked_system, map_in_batches, puncture_cost

MINI_SLOTS_PER_SLOT = 8


class BacklogPolicy(NamedTuple):
    """How many packets to send, oldest first, on the channels with the lowest eMBB rates.

    2.3 means three with probability 0.3, or else two. The last row and column serve every larger
    backlog and number of arrivals, since the packets beyond them are lost whatever is done.

    Attributes:
        send: [states, backlog 0 .. channels, arrivals 0 .. 2 x channels] packets.
    """

    send: ArrayLike


class TradeOff(NamedTuple):
    """What a policy loses of each slice.

    Attributes:
        loss: The share of URLLC packets dropped.
        embb_cost: The share of eMBB throughput punctured.
    """

    loss: Any
    embb_cost: Any


class _Step(NamedTuple):
    """One mini-slot in one state, by the backlog Q that it starts with."""

    transition: Array  # [Q, next Q]
    dropped: Array  # [Q] counts a packet as soon as B others are ahead of it in the queue
    embb_cost: Array  # [Q]
    capacity: Array


def trade_off(
    policy: Any, arrival_rate: Any, states: States | None = None, *, redraw: bool = False
) -> TradeOff:
    """The exact loss and cost of a policy, with one shared queue. It works under `jit` and `vmap`.

    Args:
        policy: Weights as for `evaluate`, or a `BacklogPolicy`.
        arrival_rate: Mean packets per mini-slot.
        states: By default `channel_states(channels)`.
        redraw: Draw a new state every 8 mini-slots, and carry the backlog over. Otherwise each
            state lasts for ever.

    Example:
        loss, embb_cost = queue.trade_off([1.0, 0.8], 0.1, redraw=True)
    """
    policy, rate, states, valid = checked_policy(policy, arrival_rate, states, "shared")
    return checks.nan_unless(valid, _trade_off(policy, rate, states, redraw))


def checked_policy(
    policy: Any, arrival_rate: Any, states: States | None, scheme: chain.Scheme
) -> tuple[Any, Array, States, checks.Flag]:
    """`checked_system` for either kind of policy. Weights come back as [states, channels]."""
    if not isinstance(policy, BacklogPolicy):
        weights, rate, states, valid = checked_system(policy, arrival_rate, states, scheme)
        return jnp.broadcast_to(weights, states.shape), rate, states, valid
    if scheme != "shared":
        raise InputError(f"a BacklogPolicy needs the scheme 'shared', got {scheme!r}")
    shape = np.shape(policy.send)
    if len(shape) != 3:
        raise InputError(f"send must be [states, backlog, arrivals], got shape {shape}")
    channels, send = shape[1] - 1, jnp.asarray(policy.send)
    like_weights = np.zeros(channels, send.dtype)
    _, rate, states, valid = checked_system(like_weights, arrival_rate, states, scheme)
    if shape != (expected := (states.shape[0], channels + 1, 2 * channels + 1)):
        raise InputError(f"send must have the shape {expected}, got {shape}")
    valid &= checks.in_range("send", policy.send, 0, channels)
    return BacklogPolicy(send.astype(rate.dtype)), rate, states, valid


@partial(jax.jit, static_argnames="redraw")
def _trade_off(policy: Any, rate: Array, states: States, redraw: bool) -> TradeOff:
    channels = states.shape[1]
    table = poisson_table(rate, 2 * channels)
    aware = isinstance(policy, BacklogPolicy)

    def settled(step: _Step) -> Array:
        backlog = steady_state(step.transition, usual_backlog(rate, step.capacity, channels))
        return jnp.stack([dot(backlog, step.dropped), dot(backlog, step.embb_cost)])

    def in_one_state(rule: Array, cost: Array) -> Any:
        step = (_aware_step if aware else _offers_step)(rule, cost, table)
        return _whole_slot(step) if redraw else settled(step)

    each = map_in_batches(
        in_one_state,
        policy.send if aware else policy,
        puncture_cost(jnp.asarray(states.embb_rate_mbps)),
        floats_each=8 * (channels + 1) ** 2,
    )
    probability = jnp.asarray(states.probability)
    mean = jax.tree.map(lambda x: jnp.tensordot(probability, x, 1, precision="highest"), each)
    dropped, cost = settled(mean) if redraw else mean
    return TradeOff(chain.ratio(dropped, rate), cost)


def _whole_slot(step: _Step) -> _Step:
    """The transition across a slot in one state, and the slot's means per mini-slot."""
    reach = jnp.eye(len(step.transition), dtype=step.transition.dtype)
    visits = jnp.zeros_like(reach)
    for _ in range(MINI_SLOTS_PER_SLOT):
        visits, reach = visits + reach / MINI_SLOTS_PER_SLOT, dot(reach, step.transition)
    return _Step(reach, dot(visits, step.dropped), dot(visits, step.embb_cost), step.capacity)


def _offers_step(weights: Array, cost: Array, table: PoissonTable) -> _Step:
    channels, offered = weights.size, chain.offered_channels(weights)
    to_spare, count = chain.spare_given_backlog(offered), np.arange(channels + 1)
    expired = dot(jnp.maximum(count[:, None] - count, 0), offered)
    served = dot(jnp.minimum(count[:, None], count), offered) + dot(to_spare, table.capped[count])
    return _Step(
        dot(to_spare, chain.backlog_given_spare(table, channels)),
        expired + dot(to_spare, table.excess[count + channels]),
        served * chain.ratio(dot(weights, cost), jnp.sum(weights)),
        jnp.sum(weights),
    )


def _aware_step(send: Array, cost: Array, table: PoissonTable) -> _Step:
    channels = cost.size
    backlog, arrivals = np.ogrid[: channels + 1, : 2 * channels + 1]
    send = jnp.minimum(send, backlog + arrivals)
    fewer = jnp.floor(send)
    # Both sides of the coin, as [side, Q, A].
    sent = jnp.stack([fewer, jnp.ceil(send)]).astype(int)
    chance = jnp.stack([1 - (send - fewer), send - fewer]) * arrival_chances(table)

    left = arrivals - jnp.maximum(sent - backlog, 0)
    dropped = jnp.maximum(backlog - sent, 0) + jnp.maximum(left - channels, 0)
    transition = jnp.zeros((channels + 1,) * 2, send.dtype)
    cost_of_sending = jnp.cumsum(jnp.append(0, jnp.sort(cost)))
    return _Step(
        transition.at[backlog, jnp.minimum(left, channels)].add(chance),
        jnp.sum(chance * dropped, axis=(0, 2)) + table.excess[-1],
        jnp.sum(chance * cost_of_sending[sent], axis=(0, 2)),
        send[0, -1],
    )


def arrival_chances(table: PoissonTable) -> Array:
    """P(A = a), where the last entry stands for that many or more."""
    return table.exactly.at[-1].set(table.at_least[-1])
