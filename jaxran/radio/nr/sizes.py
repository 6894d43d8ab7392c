"""Transport block sizes (TS 38.214, 5.1.3.2) and their code blocks (TS 38.212, 5.2.2 and 7.2.1)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxran import checks
from jaxran.radio.nr.tables import MCS, SMALL_SIZES, mcs_table

SUBCARRIERS, SYMBOLS_PER_SLOT = 12, 14
_MOST_COUNTED = 156  # resource elements of a PRB
_LARGEST_SMALL = SMALL_SIZES[-1]


class Block(NamedTuple):
    """A transport block."""

    bits: Any
    code_blocks: Any
    code_block_bits: Any  # with the checksums


def transport_block_bits(
    *,
    table: int,
    mcs: Any,
    prbs: Any,
    symbols: Any = SYMBOLS_PER_SLOT,
    dmrs_per_prb: Any = 12,
    overhead_per_prb: Any = 0,
    layers: Any = 1,
) -> Any:
    """The size of a transport block. All but `table` may be arrays, which broadcast, or traced.

    Args:
        table: The MCS table: 1 (64-QAM), 2 (256-QAM) or 3 (low rates).
        mcs: An index of that table.
        prbs: PRBs in the allocation, up to 275.
        symbols: OFDM symbols in it, up to 14.
        dmrs_per_prb: Resource elements of a PRB that pilots take.
        overhead_per_prb: Resource elements of a PRB that other signals take.
        layers: Spatial layers, up to 4.

    Returns:
        Bits. A traced argument out of range gives -1.

    Example:
        transport_block_bits(table=2, mcs=27, prbs=273, symbols=13)  # 295176
    """
    table = checks.size("table", table, 1, len(MCS))
    valid = checks.in_range("mcs", mcs, 0, len(mcs_table(table).beta) - 1, whole=True)
    valid &= checks.in_range("prbs", prbs, 1, 275, whole=True)
    valid &= checks.in_range("symbols", symbols, 1, SYMBOLS_PER_SLOT, whole=True)
    valid &= checks.in_range("dmrs_per_prb", dmrs_per_prb, 0, whole=True)
    valid &= checks.in_range("overhead_per_prb", overhead_per_prb, 0, whole=True)
    valid &= checks.in_range("layers", layers, 1, 4, whole=True)
    given = mcs, prbs, symbols, dmrs_per_prb, overhead_per_prb, layers
    xp = jnp if checks.is_traced(given) else np
    mcs, prbs, symbols, dmrs, overhead, layers = (xp.asarray(x).astype(int) for x in given)
    elements = SUBCARRIERS * symbols - dmrs - overhead
    valid &= checks.require(
        elements > 0, "dmrs_per_prb and overhead_per_prb leave no resource element for data"
    )
    bits = block_of(table, mcs, prbs * data_elements(elements) * layers).bits
    return xp.where(valid, bits, -1)[()]


def data_elements(elements: Any) -> Any:
    """The resource elements of a PRB that count towards a block's size."""
    return (jnp if checks.is_traced(elements) else np).clip(elements, 0, _MOST_COUNTED)


def block_of(table: int, mcs: Any, elements: Any) -> Block:
    """The block on `elements` resource elements in all. The arithmetic is exact in 32 bits."""
    xp = jnp if checks.is_traced([mcs, elements]) else np
    rate_x2048 = xp.asarray((2 * mcs_table(table).rate_x1024).astype(int))[mcs]
    high, low = xp.divmod(elements * xp.asarray(mcs_table(table).modulation_order)[mcs], 2048)
    whole, fraction = xp.divmod(low * rate_x2048, 2048)
    whole += high * rate_x2048

    def log2(value: Any) -> Any:
        return xp.sum(xp.asarray(value)[..., None] >= 2 ** np.arange(1, 24), axis=-1)

    step = 1 << xp.maximum(log2(whole) - 6, 3)
    sizes = xp.asarray(SMALL_SIZES)
    small = sizes[xp.searchsorted(sizes, xp.minimum(whole // step * step, _LARGEST_SMALL))]

    step = 1 << xp.maximum(log2(whole - 24) - 5, 1)
    rounded = xp.maximum((whole - 24 + step // 2) // step * step, 3840) + 24  # halves round up
    parts = xp.where(rounded - 24 > 8424, -(-rounded // 8424), 1)
    parts = xp.where(rate_x2048 <= 512, -(-rounded // 3816), parts)
    large = 8 * parts * -(-rounded // (8 * parts)) - 24

    is_small = whole + (fraction > 0) <= _LARGEST_SMALL
    bits, parts = xp.where(is_small, small, large), xp.where(is_small, 1, parts)
    return Block(bits, parts, (bits + xp.where(is_small, 16, 24)) // parts + 24 * (parts > 1))
