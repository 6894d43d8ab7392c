"""Blocks of a TTI on NR: one for each user, with link adaptation.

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
from jaxran.ops.sums import count_by_user, held_by, of_owner, total_by_user
from jaxran.radio.model import Link
from jaxran.radio.nr import errors
from jaxran.radio.nr.carrier import Carrier
from jaxran.radio.nr.frame import Frame
from jaxran.radio.nr.sizes import SUBCARRIERS, SYMBOLS_PER_SLOT, block_of, data_elements
from jaxran.radio.nr.tables import mcs_table
from jaxran.radio.phy import EmbbBlocks, EmbbSent

LARGEST_EXPONENT = 80.0  # of EESM, within float32. A block this far above beta never fails.


class Sizes(NamedTuple):
    """The blocks of every kind, number of groups and MCS, known before a run.

    A kind is a length of TTI. Where the last group can be wider, blocks that hold it follow as
    further kinds. Then all of those come again for each further rank.
    """

    table: int
    kinds: int  # of each rank
    length_at: np.ndarray  # [slots in the frame, ttis] an index into the lengths
    data_share: float  # of all resource elements
    bits: np.ndarray  # [kinds, groups + 1, mcs]
    code_blocks: np.ndarray  # likewise
    code_block_bits: np.ndarray
    uses: np.ndarray  # resource elements of each code block
    width: np.ndarray  # [kinds, groups + 1, 1] in groups of the usual size

    def rank(self, blocks: EmbbBlocks) -> Array:
        """[users] the layers of each block."""
        return 1 + blocks.mcs // (self.kinds * self.bits.shape[-1])

    def entry(self, blocks: EmbbBlocks) -> Array:
        """[users] where each block is in the flattened tables."""
        _, sizes, entries = self.bits.shape
        return (blocks.mcs // entries * sizes + blocks.prbs) * entries + blocks.mcs % entries


class EmbbTables(NamedTuple):
    """What follows from the error target."""

    bound: Array  # [kinds x (groups + 1), mcs] the sum of EESM's terms that meets it
    lowest_sinr: Array  # [] that the lowest MCS needs over the whole band. Below it a CQI is 0.


class Reception(NamedTuple):
    """How each user's block is coded and heard. Every field is [users]."""

    sinr: Array  # effective
    width: Array  # in groups of the usual size, less what is erased
    code_blocks: Array
    bits: Array  # of each
    uses: Array  # of each, with nothing erased
    order: Array
    whole_width: Array


@functools.cache
def sizes(carrier: Carrier, frame: Frame, table: int, pilots: int, layers: int = 1) -> Sizes:
    """The sizes on a carrier."""
    symbols, tails = frame.embb_mask().sum(axis=-1), np.unique([0, carrier.tail])
    lengths, length_at = np.unique(symbols, return_inverse=True)
    elements = np.maximum(SUBCARRIERS * np.tile(lengths, len(tails)) - pilots, 0)[:, None, None]
    prbs = np.arange(carrier.shape(frame).embb_prbs + 1)[:, None] * carrier.embb_group
    prbs = prbs + (prbs > 0) * np.repeat(tails, len(lengths))[:, None, None]
    mcs = np.arange(len(mcs_table(table).beta))
    kinds, ranks = len(prbs), np.arange(1, layers + 1).repeat(len(prbs))[:, None, None]
    prbs, elements = (np.tile(each, (layers, 1, 1)) for each in (prbs, elements))
    bits, parts, each = block_of(table, mcs, ranks * prbs * data_elements(elements))
    share = float(elements.ravel()[length_at].mean() / (SUBCARRIERS * SYMBOLS_PER_SLOT))
    length_at, uses = length_at.reshape(symbols.shape), ranks * prbs * elements / parts
    width = prbs / carrier.embb_group
    return Sizes(table, kinds, length_at, share, bits * (uses > 0), parts, each, uses, width)


def tables(sizes: Sizes, target: Array, fixed_mcs: int | None) -> EmbbTables:
    """The bounds for an error target. Under a fixed MCS, every SINR meets that one's alone."""
    order, _, beta = (shared(column, float) for column in mcs_table(sizes.table))
    parts, each, uses = (
        shared(x, float) for x in (sizes.code_blocks, sizes.code_block_bits, sizes.uses)
    )
    sinr = errors.required_sinr(target, parts, each, uses, order)
    bound = jnp.where(jnp.isfinite(sinr), shared(sizes.width) * jnp.exp(-sinr / beta), -1)
    if fixed_mcs is not None:
        bound = jnp.where(shared(np.arange(len(beta)) == fixed_mcs), jnp.inf, 0 * bound - 1)
    return EmbbTables(bound.reshape(-1, *bound.shape[2:]), sinr[sizes.kinds - 1, -1, 0])


def chosen(
    owner: Array, believed: Array, kind: Array, link: Link, sizes: Sizes, tables: EmbbTables
) -> EmbbBlocks:
    """Each user's block at the highest MCS that meets the target at the [prbs] believed SINRs.

    `kind` is that of each user's block if it does not hold a wider group.
    """
    beta, widths = shared(mcs_table(sizes.table).beta, believed.dtype), link.band.widths
    groups = count_by_user(owner, link.users)
    sums = total_by_user(owner, _terms(believed, beta, widths), link.users)
    if widths is not None:
        kind += (held_by(owner[-1], link.users) & (widths[-1] > 1)) * (sizes.kinds // 2)
    row = kind * sizes.bits.shape[1] + groups
    mcs = _highest(sums, jnp.swapaxes(take(tables.bound, row), 0, 1))
    bits = take(shared(sizes.bits.ravel(), believed.dtype), row * len(beta) + mcs)
    return EmbbBlocks(bits, groups, kind * len(beta) + mcs, 0 * groups, jnp.ones_like(bits))


def reception(sinr: Array, kept: Any, sent: EmbbSent, link: Link, sizes: Sizes) -> Reception:
    """From each PRB's SINR in the receiver, and the share of it that is not erased."""
    mcs, blocks = mcs_table(sizes.table), sent.blocks
    assert blocks is not None
    columns = np.broadcast_arrays(
        *(sizes.code_blocks, sizes.code_block_bits, sizes.uses, mcs.modulation_order),
        *(sizes.width, mcs.beta),
    )
    table = shared(np.stack(columns, axis=-1).reshape(-1, len(columns)), sinr.dtype)
    *code, beta = jnp.unstack(kernel(take)(table, sizes.entry(blocks)), axis=1)
    kept = kept if link.band.widths is None else kept * link.band.widths
    exponent = sinr / jnp.maximum(of_owner(beta[:, None], sent.owner), 1)
    terms = kept * jnp.exp(-jnp.minimum(exponent, LARGEST_EXPONENT))
    both = jnp.stack(jnp.broadcast_arrays(kept, terms))
    width, summed = total_by_user(sent.owner, both[:, None], len(beta))
    effective = -beta * jnp.log(jnp.maximum(summed, 1e-37) / jnp.maximum(width, 1e-37))
    return Reception(jnp.maximum(effective, 0), width, *code)


def error(seen: Reception) -> Array:
    """[users] the chance that each block fails, with its erasures spread over its code blocks."""
    uses = seen.uses * seen.width / jnp.maximum(seen.whole_width, 1)
    each = errors.code_block_error(seen.sinr, seen.bits, uses, seen.order)
    return errors.any_fails(each, seen.code_blocks)


@kernel
def _terms(sinr: Array, beta: Array, widths: Array | None) -> Array:
    """[mcs, 1, prbs] of EESM."""
    terms = jnp.exp(-sinr / beta[:, None, None])
    return terms if widths is None else terms * widths


@kernel
def _highest(sums: Array, bounds: Array) -> Array:
    mcs = shared(np.arange(len(sums))[:, None])
    return fold(lax.max, lambda x, bound, mcs: jnp.where(x <= bound, mcs, 0), sums, bounds, mcs)
