"""The time-frequency grid that a `SliceConfig` gives each clock. The scenario's phy lays it out.

A "PRB" here is what schedulers hand out: one PRB under the papers' link, and a group under NR.
Subbands are a finer axis over the whole carrier, on which cells with different configs meet.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.radio.site import Site

MINI_SLOTS = 7
BLOCK_MHZ = 0.72
THERMAL_DBM_PER_MHZ = -114.0


class Shape(NamedTuple):
    """The static sizes of a slot's arrays."""

    embb_prbs: int
    urllc_prbs: int
    ttis: int


class Band(NamedTuple):
    """The part of the grid on which a lane sends."""

    usable: Array  # [prbs]
    shared: Array  # [prbs]
    center_mhz: Array  # [prbs]
    prb_mhz: Array  # []
    noise_dbw: Array  # [] on one PRB
    budget_w: Array  # []
    numerology: Array  # []
    prb_at: Array  # [subbands] the usable PRB that covers each subband, or -1
    subbands: Array  # [parts, prbs] the subband under each equal part of a PRB
    width: Array  # [] subbands in a PRB
    portion: Array  # [] a PRB's share of the carrier
    widths: Any = None  # [prbs] each over the usual, if the last can be wider


class Grid(NamedTuple):
    """The bands of both clocks, and how they overlap."""

    embb: Band
    urllc: Band
    urllc_above: Array  # [parts, embb prbs] the URLLC PRB over each part of a shared eMBB PRB
    above_share: Array  # [parts, embb prbs] how much of that eMBB PRB each part is
    embb_beneath: Array  # [parts, urllc prbs] the eMBB PRB under each part of a shared URLLC PRB
    tti_weight: Array  # [ttis] a TTI's share of the slot; 0 for padding
    overlap: Array  # [slots in the frame, ttis, 7] the share of a TTI that a mini-slot punctures
    embb_time: Array  # [slots in the frame, ttis] the share of the slot in which eMBB can send
    urllc_time: Array  # [] the share of its mini-slot that a URLLC block lasts
    spans: Any = None  # [slots in the frame, ttis, 2, 7] under NR, those of `phy.Cuts`


def noise_dbw(scenario: Site, prb_mhz: Array | float) -> Array:
    """The noise on one PRB."""
    noise_dbm = scenario.noise_dbm_per_prb
    if noise_dbm is None:
        noise_dbm = THERMAL_DBM_PER_MHZ + scenario.noise_figure_db + 10 * jnp.log10(prb_mhz)
    return jnp.asarray(noise_dbm - 30, float)
