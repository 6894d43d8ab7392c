"""Channel reports: a user measures every few slots, and the base station hears of it later.

A user reports a CQI for each subband, and the station takes the lowest SINR that a CQI stands for.
In the uplink the station measures for itself, and nothing is quantised.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.cells import shared
from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold
from jaxran.ops.search import entries_above
from jaxran.ops.sums import add_up, count, total
from jaxran.radio.nr import errors
from jaxran.radio.nr.tables import CQI, CQI_ERROR

_REFERENCE_ELEMENTS = 1056.0  # of the block for which a CQI holds: 11 symbols of 8 PRBs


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


def cqi_sinrs(table: int) -> Array:
    """[15, cells] the SINR from which a user reports each entry of a CQI table."""
    order, rate = (shared(column, float) for column in np.transpose(CQI[table]))
    bits = _REFERENCE_ELEMENTS * order * rate / 1024
    return errors.required_sinr(CQI_ERROR[table], 1, bits, _REFERENCE_ELEMENTS, order)


def quantised(
    sinr: Array, usable: Array, levels: Array, width: int, in_two_bits: bool, step: Any = None
) -> Array:
    """[users, groups, cells] the SINRs that a station reads from CQIs (TS 38.214, 5.2.2.1).

    A subband of `width` groups has the SINR of their mean capacity. In two bits, its CQI is known
    only from 1 below that of the whole band to 2 above. A smooth `step` from 0 to 1, of the
    logarithm of an SINR over a level, gives CQIs that are not whole.
    """
    users, groups, cells = sinr.shape
    nats, steps = _capacity(sinr), jnp.log(1 + levels)

    def cqi_of(nats: Array) -> Array:
        if step is None:
            return 15 - entries_above(steps, nats)
        return step(jnp.log((jnp.expm1(nats) + 1e-9) / levels[:, None, None])).sum(axis=0)

    padded = jnp.pad(nats, [(0, 0), (0, -groups % width), (0, 0)], mode="edge")
    cqi = cqi_of(add_up(padded.reshape(users, -1, width, cells), 2) / width)
    if in_two_bits:
        wideband = cqi_of((total(usable, nats, 1) / jnp.maximum(count(usable, 0), 1))[:, None])
        cqi = jnp.clip(cqi, wideband - 1, wideband + 2)
    read = _sinr_of(cqi, levels) if step is None else _between_levels(cqi, levels)
    return jnp.repeat(read, width, axis=1)[:, :groups]


def _between_levels(cqi: Array, levels: Array) -> Array:
    rises = jnp.diff(levels, axis=0, prepend=0)[:, None, None]
    return jnp.sum(rises * jnp.clip(cqi - shared(np.arange(len(levels))[:, None, None]), 0, 1), 0)


@kernel
def _capacity(sinr: Array) -> Array:
    return jnp.log(1 + sinr)


@kernel
def _sinr_of(cqi: Array, levels: Array) -> Array:
    def up_to(number: Array, level: Array, cqi: Array) -> Array:
        return jnp.where(number < cqi, level, 0)

    numbers = shared(np.arange(len(levels))[:, None, None])
    return fold(lax.max, up_to, numbers, levels[:, None, None], cqi[None])
