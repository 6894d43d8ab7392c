"""The choices of a URLLC block's link adaptation, each as a weighted mean over its options.

A weight passes from one option to the next over a fraction of a decibel. Arrays end in an axis of
cells.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops.cells import shared, take
from jaxran.ops.sums import running_count
from jaxran.radio.model import Link
from jaxran.radio.nr import control, errors, reports, urllc
from jaxran.radio.nr.tables import mcs_table

_NATS = 0.04  # the width of a step in the logarithm of an SINR: about 0.2 dB


class Blocks(NamedTuple):
    """Each user's block of one packet, in one slot."""

    groups: Array  # [users]
    error: Array  # [attempts, users] the chance that it fails so many times
    levels: Array | None  # [levels, users] the chance of each number of CCEs, unless they are free
    missing: Any  # [users] the chance that its grant is missed


def urllc_blocks(
    phy: Any,
    cqi: str,
    reported: Array,
    true: Array,
    luck: Array,
    place: Array | None,
    link: Link,
) -> Blocks:
    """From the [users, groups] SINRs per watt, and an [attempts] uniform draw of where each goes.

    `place` is each group's place in the order of runs, if grants are runs.
    """
    tables, usable, sizes = link.tables.blocks, link.band.usable, phy.urllc_sizes(link)
    heard_w, (order, _, betas) = link.tables.even_w * link.tables.efficiency, mcs_table(urllc.TABLE)
    believed, beta, mcs = (
        reported * heard_w,
        shared(betas[:, None]),
        shared(np.arange(len(betas))[:, None]),
    )
    if cqi != "exact":
        given = reports.cqi_sinrs(urllc.TABLE), phy.subband_groups(link), cqi == "two_bit"
        believed = reports.quantised(believed, usable, *given, step=_step)
    believed = believed * 10 ** (-phy.urllc_margin_db / 10) + 1e-6
    # The gradient of `min` looks for equal values, and is NaN if a recomputed one rounds otherwise.
    weakest = jnp.argmin(jnp.where(usable, believed, jnp.inf), axis=1, keepdims=True)
    worst = jnp.take_along_axis(believed, weakest, axis=1)[:, 0]
    typical = urllc.over_band(believed, usable)
    share = jnp.minimum(tables.faded / tables.groups, 1 - 1e-6)
    effective = -beta * jnp.logaddexp(
        jnp.log(share) - worst / beta, jnp.log1p(-share) - typical / beta
    )
    required = -beta * jnp.log(jnp.maximum(tables.bound / tables.groups, 1e-37))
    meets = _step(jnp.log(jnp.maximum(effective, 1e-9) / jnp.maximum(required, 1e-9)))
    meets = jnp.where(mcs > tables.lowest, meets, mcs == tables.lowest)
    at_least = jax.lax.cummax(meets, reverse=True)
    chance = -jnp.diff(at_least, axis=0, append=0)

    groups = jnp.minimum(tables.groups, sizes.bits.shape[1] - 1)
    entry = mcs * sizes.bits.shape[1] + groups.astype(jnp.int32)
    code = errors.code_of(sizes.code_block_bits, sizes.uses, order[:, None])
    code = errors.Code(*(take(shared(column.ravel()), entry) for column in code))
    prbs = jnp.maximum(usable.sum(axis=0), 1)
    if place is None:  # spread over the band, as `earliest_deadline` does
        place = jnp.argsort(
            jnp.argsort(jnp.where(usable, 0.618034 * running_count(usable) % 1, 2), 0), 0
        )
    sinr, failing = jnp.zeros(()), []
    for draw in luck:
        # The groups of this attempt, in the order in which a growing block takes them
        at = jnp.where(usable, (place - jnp.int32(draw * prbs)) % prbs, len(usable))
        sinr += jnp.take_along_axis(true * heard_w, jnp.argsort(at, axis=0)[None], axis=1)
        is_held = shared(np.arange(len(usable))) < groups[:, :, None]
        nats = jax.nn.logsumexp(-sinr / beta[:, :, None], axis=2, where=is_held) - jnp.log(groups)
        failing.append(
            jnp.sum(chance * errors.coded_error(jnp.maximum(-beta * nats, 1e-6), code), 0)
        )
    levels, missing = (None, 0.0) if not link.cces else _grants(typical, true * heard_w, link)
    return Blocks(jnp.sum(chance * groups, 0), jnp.stack(failing), levels, missing)


def _grants(believed: Array, sinr: Array, link: Link) -> tuple[Array, Array]:
    levels = control.levels(link.cces)
    too_low = _step(jnp.log(link.tables.grant_sinr[: len(levels) - 1, None] / (believed + 1e-9)))
    chance = -jnp.diff(too_low, axis=0, prepend=1, append=0)
    missed = control.missed(urllc.over_band(sinr, link.band.usable), shared(levels[:, None]))
    return chance, jnp.sum(chance * missed, axis=0)


def _step(nats: Array) -> Array:
    return jax.nn.sigmoid(nats / _NATS)
