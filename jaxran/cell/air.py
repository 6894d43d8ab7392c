"""What is on the air: punctures within the cell, and interference between cells."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxran.radio.grid import MINI_SLOTS, Band, Grid
from jaxran.radio.model import CELLS_AXIS, Link
from jaxran.schedulers.problems import NOBODY


def owner_beneath(grid: Grid, embb_owner: Array) -> Array:
    """[urllc prbs] the highest-numbered eMBB user sending beneath each URLLC PRB, or -1."""
    owners = embb_owner[grid.embb_beneath].max(axis=0)
    return jnp.where(grid.urllc.shared, owners, NOBODY)


def punctured_shares(grid: Grid, overlap: Array, embb_owner: Array, urllc_owner: Array) -> Array:
    """[ttis, embb prbs] the share of each TTI that URLLC, [7, urllc prbs], took from each PRB."""
    minis = range(MINI_SLOTS)
    pattern = jnp.asarray(sum((urllc_owner[mini] >= 0) * (1 << mini) for mini in minis))
    pattern = jnp.where(grid.embb.shared & (embb_owner >= 0), pattern[grid.urllc_above], 0)
    shares = (jnp.where(pattern & (1 << mini), overlap[:, mini, None, None], 0) for mini in minis)
    return jnp.minimum(sum(shares), 1).mean(axis=1)


def on_carrier(band: Band, power_w: Array) -> Array:
    """[subbands] a slice's power by PRB, laid on the carrier."""
    return jnp.where(band.prb_at >= 0, power_w[band.prb_at], 0) / band.width


def of_every_cell(band: Band, carrier_w: Array) -> Array:
    """[cells, ..., prbs] each cell's power on a slice's PRBs, given this one's [..., subbands]."""
    return lax.all_gather(carrier_w, CELLS_AXIS)[..., band.subbands].mean(axis=-2) * band.width


def listener(key: Array, state: Any, link: Link) -> Callable[[Array], Array]:
    """From every cell's [cells, prbs] power to the [users, prbs] interference, within a slot."""
    model: Any = link.scenario.interferers
    return lambda power_w: model(key, state, link._replace(power_w=power_w))[1]


def with_interference(snr: Array, interference_w: Array | None, band: Band) -> Array:
    """An SNR, or an SNR per watt, as an SINR."""
    if interference_w is None:
        return snr
    return snr / (1 + interference_w * 10 ** (-band.noise_dbw / 10))
