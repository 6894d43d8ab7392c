"""Blocks of a TTI on NR: one for each user, with link adaptation and punctures as erasures.

A block's effective SINR is EESM's, -beta ln(mean(exp(-sinr / beta))) over its resource elements.
Arrays end in an axis of cells.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.cells import shared, take
from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold
from jaxran.ops.sums import count_by_user, of_owner, total_by_user
from jaxran.radio.nr import errors
from jaxran.radio.nr.carrier import Carrier
from jaxran.radio.nr.frame import Frame
from jaxran.radio.nr.sizes import SUBCARRIERS, SYMBOLS_PER_SLOT, block_of, data_elements
from jaxran.radio.nr.tables import mcs_table
from jaxran.radio.phy import EmbbBlocks, EmbbSent

LARGEST_EXPONENT = 80.0  # of EESM, within float32. A block this far above beta never fails.


class Sizes(NamedTuple):
    """The blocks of every length of TTI, number of groups and MCS, known before a run."""

    table: int
    length_at: np.ndarray  # [slots in the frame, ttis] an index into the lengths
    data_share: float  # of all resource elements
    bits: np.ndarray  # [lengths, groups + 1, mcs]
    code_blocks: np.ndarray  # likewise
    code_block_bits: np.ndarray
    uses: np.ndarray  # resource elements of each code block

    def entry(self, blocks: EmbbBlocks) -> Array:
        """[users] where each block is in the flattened tables."""
        _, sizes, entries = self.bits.shape
        return (blocks.mcs // entries * sizes + blocks.prbs) * entries + blocks.mcs % entries


class EmbbTables(NamedTuple):
    """What follows from the error target."""

    bound: Array  # [lengths x (groups + 1), mcs] the sum of EESM's terms that meets it
    lowest_sinr: Array  # [] that the lowest MCS needs over the whole band. Below it a CQI is 0.


@functools.cache
def sizes(carrier: Carrier, frame: Frame, table: int, pilots: int) -> Sizes:
    """The sizes on a carrier."""
    symbols = frame.embb_mask().sum(axis=-1)
    lengths, length_at = np.unique(symbols, return_inverse=True)
    elements = np.maximum(SUBCARRIERS * lengths - pilots, 0)[:, None, None]
    prbs = np.arange(carrier.shape(frame).embb_prbs + 1)[:, None] * carrier.embb_group
    mcs = np.arange(len(mcs_table(table).beta))
    bits, parts, each = block_of(table, mcs, prbs * data_elements(elements))
    share = float(elements.ravel()[length_at].mean() / (SUBCARRIERS * SYMBOLS_PER_SLOT))
    length_at, uses = length_at.reshape(symbols.shape), prbs * elements / parts
    return Sizes(table, length_at, share, bits * (uses > 0), parts, each, uses)


def tables(sizes: Sizes, target: Array) -> EmbbTables:
    """The bounds for an error target."""
    order, _, beta = (shared(column, float) for column in mcs_table(sizes.table))
    parts, each, uses = (
        shared(x, float) for x in (sizes.code_blocks, sizes.code_block_bits, sizes.uses)
    )
    sinr = errors.required_sinr(target, parts, each, uses, order)
    groups = shared(np.arange(sinr.shape[1])[:, None], float)
    bound = jnp.where(jnp.isfinite(sinr), groups * jnp.exp(-sinr / beta), -1)
    return EmbbTables(bound.reshape(-1, *bound.shape[2:]), sinr[-1, -1, 0])


def chosen(
    owner: Array, believed: Array, users: int, length: Array, sizes: Sizes, tables: EmbbTables
) -> EmbbBlocks:
    """Each user's block at the highest MCS that meets the target at the [prbs] believed SINRs."""
    beta = shared(mcs_table(sizes.table).beta, believed.dtype)
    groups = count_by_user(owner, users)
    sums = total_by_user(owner, _terms(believed, beta), users)
    row = length * sizes.bits.shape[1] + groups
    mcs = _highest(sums, jnp.swapaxes(take(tables.bound, row), 0, 1))
    bits = take(shared(sizes.bits.ravel(), believed.dtype), row * len(beta) + mcs)
    return EmbbBlocks(bits, groups, length * len(beta) + mcs, 0 * groups, jnp.ones_like(bits))


def error(sent: EmbbSent, blocks: EmbbBlocks, efficiency: Any, sizes: Sizes) -> Array:
    """[users] the chance that each block fails. Receivers see the true SINR times `efficiency`."""
    real, mcs = sent.sinr.dtype, mcs_table(sizes.table)
    columns = np.broadcast_arrays(
        sizes.code_blocks, sizes.code_block_bits, sizes.uses, mcs.modulation_order, mcs.beta
    )
    table = shared(np.stack(columns, axis=-1).reshape(-1, len(columns)), real)
    parts, each, uses, order, beta = jnp.unstack(kernel(take)(table, sizes.entry(blocks)), axis=1)
    kept = 1 - sent.punctured[0]
    exponent = sent.sinr[0] * efficiency / jnp.maximum(of_owner(beta[:, None], sent.owner), 1)
    terms = kept * jnp.exp(-jnp.minimum(exponent, LARGEST_EXPONENT))
    width, summed = total_by_user(sent.owner, jnp.stack([kept, terms])[:, None], len(beta))
    sinr = -beta * jnp.log(jnp.maximum(summed, 1e-37) / jnp.maximum(width, 1e-6))
    uses *= width / jnp.maximum(blocks.prbs, 1)
    return errors.any_fails(errors.code_block_error(jnp.maximum(sinr, 0), each, uses, order), parts)


@kernel
def _terms(sinr: Array, beta: Array) -> Array:
    """[mcs, 1, prbs] of EESM."""
    return jnp.exp(-sinr / beta[:, None, None])


@kernel
def _highest(sums: Array, bounds: Array) -> Array:
    mcs = shared(np.arange(len(sums))[:, None])
    return fold(lax.max, lambda x, bound, mcs: jnp.where(x <= bound, mcs, 0), sums, bounds, mcs)
