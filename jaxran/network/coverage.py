"""The SINR all over a layout's floor, in both directions, without fast fading."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.network.calibration import NOISE_DBM_PER_HZ, geometry_of
from jaxran.network.candidates import Listed
from jaxran.network.layout import Layout
from jaxran.radio.uplink import Uplink

_POINTS, _DROPS = 1800, 64  # on the floor, and of the shadowing at each
_PRB_MHZ = 0.36  # on which a user sends. Power control gives any width that it can fill the same.


class Coverage(NamedTuple):
    """Medians over the shadowing. Maps are [rows, columns], from the south-west."""

    x_m: np.ndarray  # [columns]
    y_m: np.ndarray  # [rows]
    downlink_db: np.ndarray  # with every other cell at full power
    uplink_db: np.ndarray  # under power control, with a user sending in every other cell


def coverage(
    key: Array, layout: Layout, noise_gain_db: float, uplink: Uplink, also_m: np.ndarray
) -> Coverage:
    """The map of a layout's floor, or of where its users stand, and of the [n, 2] points `also_m`.

    In the downlink, the noise equals a cell's signal at `noise_gain_db`.
    """
    corners = layout.floor()
    corners = layout.anywhere(key, 1000).position_m if corners is None else corners
    low_m, high_m = (f(np.concatenate([corners, also_m]), axis=0) for f in (np.min, np.max))
    step_m = np.sqrt(np.prod(high_m - low_m) / _POINTS)
    counts = np.clip(np.round((high_m - low_m) / step_m), 1, _POINTS).astype(int)
    x_m, y_m = (
        a + (np.arange(n) + 0.5) * (b - a) / n
        for a, b, n in zip(low_m, high_m, counts, strict=True)
    )
    points_m = np.stack(np.meshgrid(x_m, y_m), axis=-1).reshape(-1, 2)
    both = _sinrs_db(jax.random.split(key, _DROPS), layout, points_m, noise_gain_db, uplink)
    return Coverage(x_m, y_m, *np.median(both, axis=0).reshape(2, len(y_m), len(x_m)))


@jax.jit
def _sinrs_db(keys: Array, layout: Layout, points_m: Array, noise_db: Any, uplink: Uplink) -> Array:
    return jax.lax.map(functools.partial(_one_drop, layout, points_m, noise_db, uplink), keys)


def _one_drop(layout: Layout, points_m: Array, noise_db: Any, uplink: Uplink, key: Array) -> Array:
    drop = layout.at(key, Listed(points_m))
    cell, offsets_db = drop.gain_db.argmax(axis=1), layout.power_offsets_db()
    gain_db = drop.gain_db - (0 if offsets_db is None else offsets_db)
    is_own = cell[:, None] == jnp.arange(layout.cells)
    own_db = jnp.sum(is_own * gain_db, axis=1)
    power_dbm = uplink.power_dbm(-own_db, _PRB_MHZ)
    reach_mw = 10 ** ((power_dbm[:, None] + gain_db) / 10) * ~is_own
    noise_dbm = NOISE_DBM_PER_HZ + 10 * np.log10(1e6 * _PRB_MHZ) + uplink.station_noise_figure_db
    heard_mw = jnp.sum(reach_mw / is_own.sum(axis=0)[cell, None], axis=0) + 10 ** (noise_dbm / 10)
    beams = layout.beams(key, drop, cell)
    uplink_db = power_dbm + own_db + 10 * jnp.log10((beams.ports if beams else 1) / heard_mw[cell])
    return jnp.stack([geometry_of(key, layout, drop, noise_db).sinr_db, uplink_db])
