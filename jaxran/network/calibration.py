"""The metrics of 3GPP's large-scale calibration: TR 38.901, clauses 7.8.1 and 7.8.4."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.network.arrays import every_beam
from jaxran.network.drop import Drop
from jaxran.network.layout import Layout
from jaxran.network.layouts import LAYOUTS
from jaxran.network.propagation import PROPAGATION

MAX_GEOMETRY_USERS = 10_000_000
NOISE_DBM_PER_HZ = -174.0
# The antennas with which ITU-R M.2412's layouts were calibrated (3GPP RP-180524)
_ARRAYS = {"inh": "1x1x2", "dense_urban": "4x8x2", "rma": "8x1x2/2"}
_USERS_AT_ONCE = 2048


class Geometry(NamedTuple):
    """Each user's link to its strongest cell, with every other cell at full power."""

    coupling_gain_db: Array  # [users] antenna gain less all losses
    sinr_db: Array  # [users]
    sir_db: Array  # [users] without noise; infinite if there is one cell
    position_m: Array  # [users, 2]


def geometry(
    key: Array,
    layout: str | Layout,
    *,
    users: int = 10_000,
    carrier_ghz: Any = None,
    power_dbm: Any = None,
    bandwidth_mhz: Any = None,
) -> Geometry:
    """Coupling gain, SINR and SIR of users spread evenly over a layout, without fast fading.

    With arrays, a user has its best beam and every other cell uses a random one.

    The calibration has 6 GHz and 20 MHz for "uma" (49 dBm) and "umi" (44 dBm), and 3.5 GHz and
    100 MHz for the factories (30 dBm), all with a noise figure of 9 dB. The layouts of ITU-R M.2412
    have 10 MHz and 7 dB.

    Args:
        key: A random key.
        layout: A layout, or the name of a standard one as 3GPP calibrated it.
        users: Users in the whole network.
        carrier_ghz: Unset, a layout's own. For a name, the calibration's.
        power_dbm: Each cell's power, or the strongest's if they have their own. Unset, that own
            power, or else the calibration's, such as 49 for UMa and 30 in a factory.
        bandwidth_mhz: The band that noise fills. Unset, the calibration's.

    Returns:
        Each user's values in dB, as [users], and its position.

    Example:
        median_db = jnp.median(geometry(jax.random.key(0), "uma", users=20_000).sinr_db)
    """
    if isinstance(layout, str):
        name = layout.strip().lower().replace("-", "_")
        if name not in PROPAGATION:
            raise unknown("standard layout", layout, PROPAGATION)
        layout = LAYOUTS[name](carrier_ghz=PROPAGATION[name].carrier_ghz, array=_ARRAYS.get(name))
    if not isinstance(layout, Layout):
        raise InputError(f"layout must be a layout or its name, got {layout!r}")
    if carrier_ghz is not None:
        layout = layout.replace(carrier_ghz=carrier_ghz)
    if power_dbm is None and layout.power_w is not None:
        power_dbm = 30 + 10 * jnp.log10(layout.power_w)
    power_dbm = layout.propagation.power_dbm if power_dbm is None else power_dbm
    bandwidth_mhz = layout.propagation.bandwidth_mhz if bandwidth_mhz is None else bandwidth_mhz
    users = checks.size("users", users, 1, MAX_GEOMETRY_USERS)
    valid = checks.in_range("power_dbm", power_dbm, -50, 100)
    valid &= checks.in_range("bandwidth_mhz", bandwidth_mhz, 0.01, 10_000)
    noise_dbm = NOISE_DBM_PER_HZ + 10 * jnp.log10(1e6 * bandwidth_mhz)
    noise_dbm += layout.propagation.noise_figure_db
    result = _geometry(key, layout, users, noise_dbm - power_dbm)
    if not checks.is_traced(result) and jnp.isnan(result.coupling_gain_db).any():
        raise InputError("the layout leaves users hardly any room: widen its area")
    return checks.nan_unless(valid, result)


def geometry_of(key: Array, layout: Layout, drop: Drop, noise_gain_db: Any) -> Geometry:
    """That of one group of users, where the noise equals a cell's signal at that gain."""
    own_db, cell, gain_db = drop.gain_db.max(axis=1), drop.gain_db.argmax(axis=1), drop.gain_db
    if (arrays := layout.steered()) is not None:
        own_db += 10 * jnp.log10(layout.beams(jax.random.fold_in(key, 2), drop, cell).gain)
        gains, panel = every_beam(arrays, drop.direction_deg, drop.in_sight), arrays.panel
        row, column = (
            jax.random.randint(jax.random.fold_in(key, n), gain_db.shape, 0, most)
            for n, most in enumerate((panel.port_rows, panel.columns), 3)
        )
        beam = (row * arrays.grid[1] + column)[..., None]
        gain_db += 10 * jnp.log10(jnp.take_along_axis(gains, beam, axis=-1)[..., 0])
    is_own = cell[:, None] == jnp.arange(layout.cells)
    others = jnp.where(is_own, 0, 10 ** ((gain_db - own_db[:, None]) / 10)).sum(axis=1)
    noise = 10 ** ((noise_gain_db - own_db) / 10)
    sinr_db, sir_db = -10 * jnp.log10(others + noise), -10 * jnp.log10(others)
    return Geometry(own_db, sinr_db, sir_db, drop.position_m)


@functools.partial(jax.jit, static_argnames="users")
def _geometry(key: Array, layout: Layout, users: int, noise_gain_db: Array) -> Geometry:
    at_once = min(users, _USERS_AT_ONCE)

    def some_users(key: Array) -> Geometry:
        return geometry_of(key, layout, layout.anywhere(key, at_once), noise_gain_db)

    def step(previous: Geometry, key: Array) -> tuple[Geometry, Geometry]:
        no_room = jnp.isnan(previous.coupling_gain_db).any()  # so do not wait for more users
        piece = lax.cond(no_room, lambda _: previous, some_users, key)
        return piece, piece

    start = jax.tree.map(jnp.zeros_like, jax.eval_shape(some_users, key))
    _, pieces = lax.scan(step, start, jax.random.split(key, -(-users // at_once)))
    return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:])[:users], pieces)
