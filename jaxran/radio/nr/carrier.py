"""NR in frequency: a carrier's groups of PRBs, and which of them a config gives each slice.

Both slices count their groups from the lower edge of the carrier, and mask those that are not
theirs. So every config has arrays of one shape. A subband is a URLLC group. A short last RBG is
always granted with the one before it, so eMBB's last group may be wider than the others.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.radio.grid import BLOCK_MHZ, Band, Grid, Shape, noise_dbw
from jaxran.radio.nr.frame import Frame
from jaxran.radio.site import Site, Split


class Carrier(NamedTuple):
    """Sizes in PRBs."""

    prbs: int
    in_blocks: int  # those that whole blocks cover
    embb_group: int
    urllc_group: int

    def shape(self, frame: Frame) -> Shape:
        """Each slice's groups over the whole carrier."""
        groups = (self.in_blocks // size for size in (self.embb_group, self.urllc_group))
        return Shape(*groups, frame.ttis)  # type: ignore[call-arg]

    @property
    def tail(self) -> int:
        """The PRBs past eMBB's last whole group."""
        return self.prbs - self.in_blocks // self.embb_group * self.embb_group


def lay_out(carrier: Carrier, frame: Frame, scenario: Site, config: Split) -> Grid:
    """Each slice gets the whole groups within its blocks, and the carrier's even power on them."""
    shape, in_block = carrier.shape(frame), 4 >> frame.numerology
    shared_from = jnp.int32(config.embb_blocks) * in_block
    shared_to = shared_from + jnp.int32(config.shared_blocks) * in_block
    end = shared_to + jnp.int32(config.urllc_blocks) * in_block
    parts, has_tail = carrier.embb_group // carrier.urllc_group, shared_to >= carrier.in_blocks
    subband, group = np.arange(shape.urllc_prbs), np.arange(shape.embb_prbs)
    beneath, in_tail = np.minimum(subband // parts, group[-1]), subband >= len(group) * parts
    above = np.arange(parts + in_tail.sum())[:, None] + parts * group
    is_above = (above // parts == group) | (group == group[-1]) & has_tail
    widths = 1 + (group == group[-1]) * has_tail * (carrier.tail / carrier.embb_group)

    embb = (group + 1) * carrier.embb_group <= shared_to
    lowest = subband * carrier.urllc_group
    urllc = (lowest >= shared_from) & (lowest + carrier.urllc_group <= end)

    def band(size: int, usable: Array, shared: Array, prb_at: np.ndarray, on: np.ndarray) -> Band:
        prb_mhz = BLOCK_MHZ / in_block
        return Band(
            usable=usable,
            shared=usable & shared,
            center_mhz=jnp.asarray((np.arange(len(usable)) + 0.5) * size * prb_mhz, float),
            prb_mhz=jnp.asarray(size * prb_mhz, float),
            noise_dbw=noise_dbw(scenario, prb_mhz) + float(10 * np.log10(size)),
            budget_w=jnp.asarray(scenario.power_w * size / carrier.prbs * usable.sum(), float),
            numerology=jnp.int32(frame.numerology),
            prb_at=jnp.int32(prb_at),
            subbands=jnp.int32(on),
            width=jnp.int32(len(on)),
            portion=jnp.asarray(size / carrier.prbs, float),
        )

    is_shared = (urllc[above] & is_above).any(axis=0)
    by_slot = band(carrier.embb_group, embb, is_shared, beneath, above[:parts])
    is_shared = embb[beneath] & (has_tail | ~in_tail)
    return Grid(
        embb=by_slot._replace(widths=widths.astype(float) if carrier.tail else None),
        urllc=band(carrier.urllc_group, urllc, is_shared, subband, subband[None]),
        urllc_above=jnp.int32(above),
        above_share=(is_above / (parts * widths)).astype(float),
        embb_beneath=jnp.int32(beneath[None]),
        tti_weight=jnp.full(frame.ttis, 1 / frame.ttis, float),
        overlap=jnp.asarray(frame.overlap(), float),
        embb_time=jnp.asarray(frame.embb_mask().mean(axis=-1) / frame.ttis, float),
        urllc_time=jnp.asarray(frame.block_symbols / frame.mini_slot_symbols, float),
        spans=jnp.asarray(frame.spans(frame.marked_symbols), float),
    )
