"""NR in frequency: a carrier's groups of PRBs, and which of them a config gives each slice.

Both slices count their groups from the lower edge of the carrier, and mask those that are not
theirs. So every config has arrays of one shape. A subband is a URLLC group.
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
    embb_group: int
    urllc_group: int

    def shape(self, frame: Frame) -> Shape:
        """Each slice's groups over the whole carrier."""
        return Shape(self.prbs // self.embb_group, self.prbs // self.urllc_group, frame.ttis)


def lay_out(carrier: Carrier, frame: Frame, scenario: Site, config: Split) -> Grid:
    """Each slice gets the whole groups within its blocks, and the carrier's even power on them."""
    shape, in_block = carrier.shape(frame), 4 >> frame.numerology
    shared_from = jnp.int32(config.embb_blocks) * in_block
    shared_to = shared_from + jnp.int32(config.shared_blocks) * in_block
    end = shared_to + jnp.int32(config.urllc_blocks) * in_block
    parts = carrier.embb_group // carrier.urllc_group
    subband = np.arange(shape.urllc_prbs)
    above = np.arange(shape.embb_prbs * parts).reshape(-1, parts).T
    beneath = np.minimum(subband // parts, shape.embb_prbs - 1)
    covered = subband < shape.embb_prbs * parts

    embb = (np.arange(shape.embb_prbs) + 1) * carrier.embb_group <= shared_to
    lowest = subband * carrier.urllc_group
    urllc = (lowest >= shared_from) & (lowest + carrier.urllc_group <= end)

    def band(group: int, usable: Array, shared: Array, prb_at: np.ndarray, on: np.ndarray) -> Band:
        prb_mhz = BLOCK_MHZ / in_block
        return Band(
            usable=usable,
            shared=usable & shared,
            center_mhz=jnp.asarray((np.arange(len(usable)) + 0.5) * group * prb_mhz, float),
            prb_mhz=jnp.asarray(group * prb_mhz, float),
            noise_dbw=noise_dbw(scenario, prb_mhz) + float(10 * np.log10(group)),
            budget_w=jnp.asarray(scenario.power_w * group / carrier.prbs * usable.sum(), float),
            numerology=jnp.int32(frame.numerology),
            prb_at=jnp.int32(prb_at),
            subbands=jnp.int32(on),
            width=jnp.int32(len(on)),
        )

    embb_at = np.where(covered, beneath, -1)
    return Grid(
        embb=band(carrier.embb_group, embb, urllc[above].any(axis=0), embb_at, above),
        urllc=band(carrier.urllc_group, urllc, embb[beneath] & covered, subband, subband[None]),
        urllc_above=jnp.int32(above),
        embb_beneath=jnp.int32(beneath[None]),
        tti_weight=jnp.full(frame.ttis, 1 / frame.ttis, float),
        overlap=jnp.asarray(frame.overlap(), float),
        embb_time=jnp.asarray(frame.embb_mask().mean(axis=-1) / frame.ttis, float),
        urllc_time=jnp.asarray(frame.urllc_symbols / frame.mini_slot_symbols, float),
    )
