"""The time-frequency grid that a `SliceConfig` gives each slice.

eMBB counts its PRBs from the lower edge of the band and URLLC from the start of the shared part.
A traced config gets arrays for the finest numerology over the whole band, with the PRBs it does
not have masked at the end.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks

if TYPE_CHECKING:
    from jaxran.scenario import Scenario, SliceConfig

MINI_SLOTS = 7
BLOCK_MHZ = 0.72
THERMAL_DBM_PER_MHZ = -114.0


class Shape(NamedTuple):
    """The static sizes of a slot's arrays."""

    embb_prbs: int
    urllc_prbs: int
    ttis: int

    def holds(self, config: "SliceConfig") -> Array:
        """Whether arrays of this shape have room for `config`."""
        return jnp.all(jnp.array(_sizes(config)) <= jnp.array(self))


class Band(NamedTuple):
    """One slice's part of the grid."""

    usable: Array  # [prbs]
    shared: Array  # [prbs]
    center_mhz: Array  # [prbs]
    prb_mhz: Array  # []
    noise_dbw: Array  # [] on one PRB
    budget_w: Array  # []


class Grid(NamedTuple):
    """Both slices' bands and how they overlap."""

    embb: Band
    urllc: Band
    urllc_above: Array  # [embb prbs] the URLLC PRB that covers each shared eMBB PRB
    embb_beneath: Array  # [4, urllc prbs] the eMBB PRB under each quarter of a shared URLLC PRB
    tti_weight: Array  # [ttis] a TTI's share of the slot; 0 for padding
    overlap: Array  # [ttis, 7] the share of each TTI that each mini-slot covers


def shape_of(config: "SliceConfig", scenario: "Scenario") -> Shape:
    """The smallest arrays that hold `config`, or every config of a stack."""
    config = config.fitted(scenario)
    if checks.is_traced([v for name, v in vars(config).items() if name != "embb_power_share"]):
        return Shape(4 * scenario.blocks, 4 * scenario.blocks, 4)
    return Shape(*(int(np.max(np.asarray(size), initial=1)) for size in _sizes(config)))


def _sizes(config: "SliceConfig") -> tuple[Any, Any, Any]:
    """The eMBB PRBs, URLLC PRBs and TTIs that a config has."""
    layout = [config.embb_blocks, config.shared_blocks, config.urllc_blocks]
    layout += [config.embb_numerology, config.urllc_numerology]
    xp = jnp if checks.is_traced(layout) else np
    embb, shared, urllc, embb_mu, urllc_mu = (xp.asarray(x).astype(int) for x in layout)
    return (embb + shared) * (4 >> embb_mu), (urllc + shared) * (4 >> urllc_mu), 1 << embb_mu


def noise_dbw(scenario: "Scenario", prb_mhz: Array | float) -> Array:
    """The noise on one PRB."""
    noise_dbm = scenario.noise_dbm_per_prb
    if noise_dbm is None:
        noise_dbm = THERMAL_DBM_PER_MHZ + scenario.noise_figure_db + 10 * jnp.log10(prb_mhz)
    return jnp.asarray(noise_dbm - 30, float)


def make_grid(scenario: "Scenario", config: "SliceConfig", shape: Shape) -> Grid:
    """Lay out both slices in arrays of the given shape."""
    config = config.fitted(scenario)
    start, shared = jnp.int32(config.embb_blocks), jnp.int32(config.shared_blocks)
    end = start + shared + jnp.int32(config.urllc_blocks)
    embb_mu, urllc_mu = jnp.int32(config.embb_numerology), jnp.int32(config.urllc_numerology)

    def band(prbs: int, numerology: Array, first: Array | int, last: Array, share: Array) -> Band:
        index = jnp.arange(prbs)
        block = first + (index >> (2 - numerology))
        prb_mhz = BLOCK_MHZ / (4 >> numerology).astype(float)
        return Band(
            usable=block < last,
            shared=(block >= start) & (block < start + shared),
            center_mhz=first * BLOCK_MHZ + (index + 0.5) * prb_mhz,
            prb_mhz=prb_mhz,
            noise_dbw=noise_dbw(scenario, prb_mhz),
            budget_w=jnp.asarray(share * scenario.power_w, float),
        )

    quarter_block = (jnp.arange(shape.embb_prbs) << embb_mu) - 4 * start
    sixteenth_block = 16 * start + (
        (4 * jnp.arange(shape.urllc_prbs) + jnp.arange(4)[:, None]) << urllc_mu
    )
    ttis = 1 << embb_mu
    tti, mini = jnp.arange(shape.ttis)[:, None], jnp.arange(MINI_SLOTS)
    # In ticks of 1 / (7 ttis) of a slot, a TTI lasts 7 and a mini-slot lasts `ttis`.
    ticks = jnp.minimum((tti + 1) * MINI_SLOTS, (mini + 1) * ttis) - jnp.maximum(
        tti * MINI_SLOTS, mini * ttis
    )
    return Grid(
        embb=band(shape.embb_prbs, embb_mu, 0, start + shared, config.embb_power_share),
        urllc=band(shape.urllc_prbs, urllc_mu, start, end, 1 - config.embb_power_share),
        urllc_above=jnp.clip(quarter_block >> urllc_mu, 0, shape.urllc_prbs - 1),
        embb_beneath=jnp.minimum(sixteenth_block >> (embb_mu + 2), shape.embb_prbs - 1),
        tti_weight=(tti[:, 0] < ttis) / ttis.astype(float),
        overlap=jnp.maximum(ticks, 0).astype(float) / MINI_SLOTS,
    )
