"""URLLC on NR: short blocks of whole packets from MCS table 3, spread over the band.

The MCS is chosen before the scheduler picks the groups. So it must meet the error target on a
block of one packet that holds the user's worst group, and typical ones besides.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.search import look_up
from jaxran.ops.sums import count, of_owner, total, total_by_user
from jaxran.radio.nr import errors
from jaxran.radio.nr.carrier import Carrier
from jaxran.radio.nr.embb import LARGEST_EXPONENT
from jaxran.radio.nr.frame import Frame
from jaxran.radio.nr.sizes import SUBCARRIERS, block_of
from jaxran.radio.nr.tables import mcs_table
from jaxran.radio.phy import UrllcOffer, UrllcSent

TABLE = 3
MOST_PACKETS = 256  # in one block


class UrllcTables(NamedTuple):
    """The blocks of every MCS and number of groups."""

    uses_a_group: int  # resource elements for data
    blocks: np.ndarray  # [mcs, groups + 1, 4] code blocks, the bits of each, modulation, beta
    capacity: Array  # [mcs, groups + 1] packets
    needed: Array  # [mcs, MOST_PACKETS + 1] groups; more than there are if the packets never fit
    sinr: Array  # [mcs] that meets the error target on every size of block


def tables(
    carrier: Carrier, frame: Frame, pilots: int, packet_bytes: Any, target: Any
) -> UrllcTables:
    """Everything that does not depend on the channel."""
    uses_a_group = carrier.urllc_group * (SUBCARRIERS * frame.urllc_symbols - pilots)
    uses = uses_a_group * np.arange(carrier.shape(frame).urllc_prbs + 1)
    order, _, beta = (column[:, None] for column in mcs_table(TABLE))
    bits, parts, each = block_of(TABLE, np.arange(len(beta))[:, None], uses)
    decodable = each * parts <= errors.HIGHEST_RATE * uses * order
    packets = jnp.floor(bits * decodable / (8 * packet_bytes) + 1e-4).astype(jnp.int32)
    capacity = lax.cummax(jnp.minimum(packets, MOST_PACKETS), axis=1)
    sinr = errors.required_sinr(target, parts, each, uses / parts, order)
    return UrllcTables(
        uses_a_group=uses_a_group,
        blocks=np.stack(np.broadcast_arrays(parts, each, order, beta), axis=-1),
        capacity=capacity,
        needed=count(capacity[:, None] < jnp.arange(MOST_PACKETS + 1)[:, None]),
        sinr=jnp.max(jnp.where(packets > 0, sinr, 0), axis=1),
    )


def offer(sinr: Array, power_w: Array, usable: Array, tables: UrllcTables) -> UrllcOffer:
    """Each user's MCS and capacity, given [users, groups] the SINR to count on.

    A user that meets the target with no MCS gets the lowest at which a packet fits the slice.
    """
    beta = jnp.asarray(mcs_table(TABLE).beta.astype(sinr.dtype))
    groups, in_block = count(usable), tables.needed[:, 1]
    worst = jnp.min(jnp.where(usable, sinr, jnp.inf), axis=1, keepdims=True)
    terms = jnp.exp(-jnp.minimum(sinr / beta[0], LARGEST_EXPONENT))
    typical = -beta[0] * jnp.log(total(usable, terms)[:, None] / jnp.maximum(groups, 1) + 1e-37)
    summed = jnp.exp(-worst / beta) + (in_block - 1) * jnp.exp(-typical / beta)
    meets = summed <= in_block * jnp.exp(-tables.sinr / beta)
    index = jnp.arange(len(beta), dtype=sinr.dtype)
    lowest = jnp.min(jnp.where(in_block <= groups, index, len(beta) - 1))
    mcs = jnp.max(jnp.where(meets, jnp.maximum(index, lowest), lowest), axis=1).astype(jnp.int32)

    def prbs_needed(packets: Array) -> Array:
        entry = mcs * (MOST_PACKETS + 1) + jnp.clip(packets, 0, MOST_PACKETS)
        return look_up(tables.needed.ravel(), entry)

    return UrllcOffer(jnp.broadcast_to(power_w, sinr.shape), tables.capacity[mcs], prbs_needed, mcs)


def error(sent: UrllcSent, efficiency: Any, tables: UrllcTables) -> Array:
    """[users] the chance that each block fails, at EESM's effective SINR."""
    blocks = jnp.asarray(tables.blocks.astype(sent.sinr.dtype))[sent.mcs, sent.prbs]
    parts, each, order, beta = jnp.unstack(blocks, axis=-1)
    exponent = sent.sinr * efficiency / jnp.maximum(of_owner(beta[:, None], sent.owner), 1)
    # Summing 1 - exp(-x) makes a group that a change of config took from the block an erasure.
    filled = total_by_user(sent.owner, -jnp.expm1(-exponent), len(beta)) / jnp.maximum(sent.prbs, 1)
    sinr = -beta * jnp.log1p(-jnp.minimum(filled, 1 - 1e-7))
    uses = sent.prbs * tables.uses_a_group / parts
    return errors.transport_block_error(sinr, each, uses, order, parts)
