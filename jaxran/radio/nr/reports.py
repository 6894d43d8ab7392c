"""Channel reports: a user measures every few slots, and the base station hears of it later."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Reports(NamedTuple):
    """A lane's reported SINRs per watt."""

    known: Array  # [users, prbs] at the base station
    on_the_way: Array  # [reports, users, prbs] newest first
    started: Array  # [] false before the first slot, whose channel is known at once


def none_yet(users: int, prbs: int, period: int, delay: int) -> Reports:
    """The state before the first slot."""
    on_the_way = jnp.zeros((-(-delay // period), users, prbs), float)
    return Reports(jnp.zeros((users, prbs), float), on_the_way, jnp.bool_(False))


def updated(reports: Reports, gain: Array, slot: Array, period: int, delay: int) -> Reports:
    """The state in a slot in which users see `gain`."""
    queue = jnp.concatenate([gain[None], reports.on_the_way])
    known = jnp.where((slot - delay) % period == 0, queue[-1], reports.known)
    on_the_way = jnp.where(slot % period == 0, queue[:-1], reports.on_the_way)
    known, on_the_way = (jnp.where(reports.started, each, gain) for each in (known, on_the_way))
    return Reports(known, on_the_way, jnp.ones_like(reports.started))
