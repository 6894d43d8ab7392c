"""Blocks of a mini-slot on NR: short ones from MCS table 3, spread over the band.

The MCS is chosen before the scheduler picks the groups. So it must meet the error target on a
block of one packet that holds the user's worst group, and typical ones besides. Where a grant is
two runs of neighbouring groups, one whole run counts as the worst. Arrays end in an axis of cells.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial, register_static

from jaxran.ops.cells import shared, take
from jaxran.ops.compiler import kernel
from jaxran.ops.search import look_up
from jaxran.ops.sums import count, greatest, least, selected, total, total_by_user
from jaxran.radio.nr import errors
from jaxran.radio.nr.carrier import Carrier
from jaxran.radio.nr.embb import LARGEST_EXPONENT
from jaxran.radio.nr.frame import Frame
from jaxran.radio.nr.sizes import SUBCARRIERS, block_of
from jaxran.radio.nr.tables import mcs_table
from jaxran.radio.phy import Sizing, UrllcOffer, UrllcSent

TABLE = 3
MOST_PACKETS = 256  # in one block


@register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Sizes:
    """[mcs, groups + 1] the blocks of every MCS and size, known before a run."""

    bits: np.ndarray  # 0 where the rate is too high to decode
    code_blocks: np.ndarray
    code_block_bits: np.ndarray
    uses: np.ndarray  # resource elements of each code block


class UrllcTables(NamedTuple):
    """What follows from the packets' sizes, the error target and the band."""

    groups: Array  # [mcs, users or 1] that one packet needs; more than there are if it never fits
    faded: Array  # likewise, how many of them count as the user's worst
    bound: Array  # likewise, the sum of EESM's terms over them that meets the target
    lowest: Array  # [users or 1] the lowest MCS at which a packet fits the band


@functools.cache
def sizes(carrier: Carrier, frame: Frame, pilots: int) -> Sizes:
    """The sizes on a carrier."""
    elements = carrier.urllc_group * (SUBCARRIERS * frame.urllc_symbols - pilots)
    uses = elements * np.arange(carrier.shape(frame).urllc_prbs + 1)
    order = mcs_table(TABLE).modulation_order[:, None]
    bits, parts, each = block_of(TABLE, np.arange(len(order))[:, None], uses)
    return Sizes(
        bits * (each * parts <= errors.HIGHEST_RATE * uses * order), parts, each, uses / parts
    )


def tables(
    sizes: Sizes, packet_bytes: Array, target: Array, usable: Array, in_runs: bool
) -> UrllcTables:
    """Everything that does not depend on the channel."""
    order, _, beta = (shared(column[:, None], float) for column in mcs_table(TABLE))
    parts, each, uses = (
        shared(x, float) for x in (sizes.code_blocks, sizes.code_block_bits, sizes.uses)
    )
    sinr = errors.required_sinr(target, parts, each, uses, order)[:, :, None]
    fits = _packets(shared(sizes.bits[:, :, None], float), packet_bytes) > 0
    sinr = jnp.max(jnp.where(fits, sinr, 0), axis=1)  # that meets the target on every size
    groups = jnp.where(fits.any(axis=1), jnp.argmax(fits, axis=1), fits.shape[1]).astype(float)
    mcs, usable = shared(np.arange(len(beta))[:, None]), count(usable, 0)
    lowest = jnp.min(jnp.where(groups <= usable, mcs, len(beta) - 1), axis=0)
    faded = jnp.ceil(groups / 2) if in_runs else shared(1.0)
    return UrllcTables(groups, faded, groups * jnp.exp(-sinr / beta), lowest)


def offer(
    sinr: Array,
    power_w: Array,
    packet_bytes: Array,
    usable: Array,
    full_power: Array | None,
    sizes: Sizes,
    tables: UrllcTables,
) -> UrllcOffer:
    """Each user's MCS and capacity, given [users, groups] the SINR to count on.

    A user that meets the target with no MCS gets the lowest at which a packet fits the band. In
    the uplink, a block of more than [users] `full_power` groups has its SINR spread over them.
    """
    worst, typical = least(jnp.where(usable, sinr, jnp.inf), 1), over_band(sinr, usable)
    if full_power is not None:
        worst, typical = (x * jnp.minimum(full_power / tables.groups, 1) for x in (worst, typical))
    mcs = _highest(worst, typical, tables)
    sizing = Sizing(*(Partial(f, sizes, mcs, packet_bytes) for f in (_groups_for, _packets_on)))
    every = shared(np.arange(sizes.bits.shape[1])[:, None])
    capacity = jnp.swapaxes(sizing.packets_on(every), 0, 1)
    return UrllcOffer(power_w[None, None], capacity, sizing.prbs_needed, mcs, sizing.packets_on)


def over_band(sinr: Array, usable: Array) -> Array:
    """[users] the effective SINR of a block of the lowest MCS on all the usable groups."""
    beta = float(mcs_table(TABLE).beta[0])
    terms = total(usable, _term(sinr, beta), 1)
    return -beta * jnp.log(terms / jnp.maximum(count(usable, 0), 1) + 1e-37)


def error(sent: UrllcSent, efficiency: Any, sizes: Sizes) -> Array:
    """[users] the chance that each block fails, at EESM's effective SINR."""
    (order, _, betas), real = mcs_table(TABLE), sent.sinr.dtype
    code = errors.code_of(sizes.code_block_bits, sizes.uses, order[:, None])
    beta, entry = take(shared(betas, real), sent.mcs), sent.mcs * sizes.bits.shape[1] + sent.prbs
    # Summing 1 - exp(-x) makes a group that a change of config took from the block an erasure.
    filled = total_by_user(sent.owner, _filled(sent, efficiency / beta), len(beta))
    sinr = -beta * jnp.log(jnp.maximum(1 - filled / jnp.maximum(sent.prbs, 1), 1e-7))
    *terms, parts = _looked_up(np.stack([*code, sizes.code_blocks]).reshape(5, -1), entry, real)
    return errors.any_fails(errors.coded_error(sinr, errors.Code(*terms)), parts)


def _looked_up(columns: np.ndarray, entry: Array, real: Any) -> list[Array]:
    return [look_up(column.astype(real), entry) for column in columns]


@kernel
def _filled(sent: UrllcSent, scale: Array) -> Array:
    return 1 - jnp.exp(-sent.sinr * selected(scale[:, None], sent.owner))


def _groups_for(sizes: Sizes, mcs: Array, packet_bytes: Array, packets: Array) -> Array:
    """The fewest groups that carry [..., users] packets: one too many if none do."""
    table = _groups_by_bytes(sizes)
    wanted = jnp.ceil((packets - 1e-4) * packet_bytes)
    wanted = jnp.where(packets > MOST_PACKETS, table.shape[1], wanted)
    entry = mcs * table.shape[1] + jnp.clip(wanted, 0, table.shape[1] - 1).astype(jnp.int32)
    return look_up(table.ravel(), entry).astype(jnp.int32)


def _packets_on(sizes: Sizes, mcs: Array, packet_bytes: Array, groups: Array) -> Array:
    bits = np.maximum.accumulate(sizes.bits, axis=1).astype(packet_bytes.dtype)
    entry = mcs * bits.shape[1] + jnp.clip(groups, 0, bits.shape[1] - 1)
    return jnp.minimum(_packets(look_up(bits.ravel(), entry), packet_bytes), MOST_PACKETS)


@functools.cache
def _groups_by_bytes(sizes: Sizes) -> np.ndarray:
    most = np.maximum.accumulate(sizes.bits, axis=1) // 8
    return np.array([np.searchsorted(row, np.arange(most.max() + 2)) for row in most], np.int16)


def _packets(bits: Array, packet_bytes: Array) -> Array:
    return jnp.floor(bits / (8 * packet_bytes) + 1e-4).astype(jnp.int32)


def _term(sinr: Array, beta: Any) -> Array:
    return jnp.exp(-jnp.minimum(sinr / beta, LARGEST_EXPONENT))


@kernel
def _highest(worst: Array, typical: Array, tables: UrllcTables) -> Array:
    beta = shared(mcs_table(TABLE).beta[:, None], worst.dtype)
    summed = tables.faded * jnp.exp(-worst / beta)
    summed += (tables.groups - tables.faded) * jnp.exp(-typical / beta)
    meets = jnp.where(summed <= tables.bound, shared(np.arange(len(beta))[:, None]), 0)
    return jnp.maximum(greatest(meets), tables.lowest)
