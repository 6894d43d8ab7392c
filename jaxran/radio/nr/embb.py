"""eMBB on NR: one transport block a user and TTI, with link adaptation and punctures as erasures.

A block's effective SINR is EESM's, -beta ln(mean(exp(-sinr / beta))) over its resource elements.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops import draws
from jaxran.ops.sums import held_by, of_owner, total_by_user
from jaxran.radio.nr import errors
from jaxran.radio.nr.carrier import Carrier
from jaxran.radio.nr.frame import Frame
from jaxran.radio.nr.sizes import SUBCARRIERS, SYMBOLS_A_SLOT, block_of, data_elements
from jaxran.radio.nr.tables import mcs_table
from jaxran.radio.phy import EmbbDecoded, EmbbSent
from jaxran.radio.timing import in_frame

LARGEST_EXPONENT = 80.0  # of EESM, within float32. A block this far above beta never fails.


class EmbbTables(NamedTuple):
    """The blocks of every length of TTI, number of groups and MCS."""

    table: int
    length_at: np.ndarray  # [slots in the frame, ttis] an index into the lengths
    uses_a_group: np.ndarray  # [lengths] resource elements for data
    blocks: np.ndarray  # [lengths, groups + 1, mcs, 3] bits, code blocks, and the bits of each
    bound: Array  # [lengths, groups + 1, mcs] the sum of EESM's terms that meets the error target

    def data_share(self, group_prbs: int) -> float:
        """The share of all resource elements that carry data."""
        whole = group_prbs * SUBCARRIERS * SYMBOLS_A_SLOT
        return float(self.uses_a_group[self.length_at].mean() / whole)

    def lowest_sinr(self) -> Array:
        """The SINR that the lowest MCS needs over the whole band. Below it a CQI is 0."""
        groups, beta = self.bound.shape[1] - 1, float(mcs_table(self.table).beta[0])
        return -beta * jnp.log(jnp.maximum(self.bound[-1, -1, 0] / groups, 1e-37))


class Feedback(NamedTuple):
    """What the outer loop learns from a slot. Every field is [users]."""

    blocks: Array
    failed: Array
    at_highest_mcs: Array


def tables(carrier: Carrier, frame: Frame, table: int, pilots: int, target: Any) -> EmbbTables:
    """Everything that does not depend on the channel."""
    symbols = frame.embb_mask().sum(axis=-1)
    lengths, length_at = np.unique(symbols, return_inverse=True)
    elements = np.maximum(SUBCARRIERS * lengths - pilots, 0)[:, None, None]
    groups = np.arange(carrier.shape(frame).embb_prbs + 1)[:, None]
    prbs, (order, _, beta) = groups * carrier.embb_group, mcs_table(table)
    bits, parts, each = block_of(table, np.arange(len(beta)), prbs * data_elements(elements))
    sinr = errors.required_sinr(target, parts, each, prbs * elements / parts, order)
    return EmbbTables(
        table=table,
        length_at=length_at.reshape(symbols.shape),
        uses_a_group=carrier.embb_group * elements.ravel(),
        blocks=np.stack([bits * (prbs * elements > 0), parts, each], axis=-1),
        bound=jnp.where(jnp.isfinite(sinr), groups * jnp.exp(-sinr / beta), -1),
    )


def decode(
    key: Array, sent: EmbbSent, trust: Array, efficiency: Any, tables: EmbbTables, slot: Array
) -> tuple[EmbbDecoded, Feedback]:
    """What was received, and how each user's blocks fared.

    The MCS is chosen at the reported SINR times `trust`, [users]. Receivers see the true SINR times
    `efficiency`.
    """
    users, real, ttis = len(trust), sent.sinr.dtype, len(sent.punctured)
    order, _, beta = (jnp.asarray(column.astype(real)) for column in mcs_table(tables.table))
    length = in_frame(tables.length_at, slot)[:, None]
    groups = total_by_user(sent.owner, jnp.ones_like(sent.reported_sinr), users).astype(jnp.int32)

    believed = sent.reported_sinr * of_owner(trust[:, None], sent.owner) * efficiency
    terms = jnp.exp(-believed[:, None] / beta)
    sums = jnp.matmul(held_by(sent.owner, users).astype(real), terms, precision="highest")
    each_length = length if len(tables.uses_a_group) > 1 else length[:1]
    meets = sums <= tables.bound[each_length, groups]
    mcs = jnp.max(jnp.where(meets, jnp.arange(len(beta), dtype=real), 0), axis=-1).astype(jnp.int32)
    block = jnp.asarray(tables.blocks.astype(real))[each_length, groups, mcs]
    bits, parts, each = jnp.unstack(block, axis=-1)

    kept = 1 - sent.punctured
    exponent = sent.sinr * efficiency / beta[mcs][:, jnp.maximum(sent.owner, 0)]
    terms = kept * jnp.exp(-jnp.minimum(exponent, LARGEST_EXPONENT))
    width, summed = total_by_user(sent.owner, jnp.stack([kept, terms])[:, :, None], users)
    sinr = -beta[mcs] * jnp.log(jnp.maximum(summed, 1e-37) / jnp.maximum(width, 1e-6))
    uses = width * jnp.asarray(tables.uses_a_group.astype(real))[length] / parts
    error = errors.transport_block_error(jnp.maximum(sinr, 0), each, uses, order[mcs], parts)
    is_sent = jnp.broadcast_to(bits > 0, error.shape)
    failed = is_sent & (draws.uniform(key, ttis, users) < error)
    rate_mbps = jnp.where(failed, 0, bits * ttis / 1000)
    decoded = EmbbDecoded(rate_mbps, is_sent.sum(), failed.sum())
    at_highest = jnp.any(is_sent & (mcs == len(beta) - 1), axis=0)
    return decoded, Feedback(is_sent.sum(axis=0), failed.sum(axis=0), at_highest)
