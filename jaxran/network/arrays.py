"""Stations' antenna arrays, and their grids of beams.

An array has rows x columns x polarisations elements. A port drives some elements of one column at a
fixed tilt, and a beam steers the ports of one polarisation. For n elements x turns of phase apart,

    D(n, x) = sin^2(pi n x) / (n sin^2(pi x)).

A link is a direct ray, if it is in sight, and rays that are scattered around it. Its gain is their
mean. Arrays by cell are on the last axis.
"""

import functools
import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import InputError
from jaxran.ops.circle import unit_circle
from jaxran.ops.compiler import kernel
from jaxran.radio.nr.layers import MAX_LAYERS

MAX_SIDE, MAX_PORTS = 32, 128
OVERSAMPLING = 4  # of the grid from which a user picks, as in TS 38.214, table 5.2.2.2.1-2
_RAYS = 24
_PHASING, _SELECTION = 0.12, 0.53  # for `precoded`; fitted to full channel matrices
_SPELLING = re.compile(r"(\d{1,4})x(\d{1,4})(?:x([12]))?(?:/(\d{1,4}))?")


class Element(NamedTuple):
    """The pattern of one antenna (TR 38.901, table 7.3-1)."""

    peak_dbi: Any
    width_deg: Any
    floor_db: Any  # below the peak


SECTOR, CEILING, ISOTROPIC = Element(8, 65, 30), Element(5, 90, 25), Element(0, 90, 0)


class Panel(NamedTuple):
    """The size of an array."""

    rows: Any
    columns: Any
    polarisations: Any
    port_rows: Any

    @property
    def ports(self) -> Any:
        """Each has a radio of its own."""
        return self.port_rows * self.columns * self.polarisations


class Arrays(NamedTuple):
    """A layout's arrays, and how its signals scatter. Each of the first four goes by cell."""

    panel: Panel
    element: Element
    tilt_deg: Array
    row_spacing: Array  # in wavelengths; columns are half of one apart
    spread_deg: tuple[float, float]  # RMS, in azimuth and in elevation
    direct_share: float  # of the power, in line of sight
    faces_down: bool
    grid: tuple[int, int]  # the most rows and columns of ports

    def of(self, cell: Array) -> "Arrays":
        """Those of some cells."""
        return Arrays(*jax.tree.map(lambda values: values[cell], self[:4]), *self[4:])


class Beams(NamedTuple):
    """What the arrays give some users. Gains are linear, and the first ones are over a port's."""

    best: Array  # [users] the number of the orthogonal beam that is nearest to the user's own
    gain: Array  # [users] of its own beam
    ports: Array  # [users] of its station, which combines them all in the uplink
    shares: Array  # [users, ranks] the geometric mean of that many layers' gains, over the first's
    direct: Array  # [users] the share of the power that keeps two polarisations apart
    heard: Any = None  # [users, cells, beams + 1] from each other cell's beams, then from its port


class _Rays(NamedTuple):
    power: Array  # [rays, ...] as a port sends it
    down: Array  # turns of phase from one row of ports to the next
    across: Array  # likewise for columns


@functools.cache
def panels_of(text: str) -> Panel:
    """[arrays] from spellings such as "8x8x2/32", with commas between them."""
    return Panel(*np.transpose([panel_of(each) for each in text.split(",")]))


def panel_of(text: str) -> Panel:
    """From rows x columns x polarisations / ports. With no ports, each element has its own."""
    plain = re.sub(r"\s", "", text[:100].lower()).replace("\u00d7", "x").replace("*", "x")
    if not (match := _SPELLING.fullmatch(plain)):
        raise InputError(
            f"array must be rows x columns x polarisations / ports, such as 8x8x2/32 or 1x2x2, "
            f"got {text!r:.60}"
        )
    rows, columns = (
        checks.size(f"an array's {name}", int(match[at]), 1, MAX_SIDE)
        for at, name in ((1, "rows"), (2, "columns"))
    )
    each_row = columns * (polarisations := int(match[3] or 1))
    ports = checks.size(
        f"the ports of array {plain}", int(match[4] or rows * each_row), 1, MAX_PORTS
    )
    checks.require(
        ports % each_row == 0 and rows % (ports // each_row) == 0,
        f"the ports of {plain} must be {each_row} times a number that divides its {rows} rows",
    )
    return Panel(rows, columns, polarisations, ports // each_row)


def port_gain_db(arrays: Arrays, direction_deg: Array, in_sight: Array) -> Array:
    """The gain of one port, given [..., 2] angles off the bearing and below the horizon."""
    return 10 * jnp.log10(_rays(arrays, direction_deg, in_sight).power.sum(axis=0))


def own_beams(key: Array, arrays: Arrays, direction_deg: Array, in_sight: Array) -> Beams:
    """Each user's best beam, given its own station's array and its link to it.

    Its scattered rays get random powers, as the clusters of TR 38.901 (7.5, step 6) do.
    """
    panel, (rows, columns), users = arrays.panel, arrays.grid, len(in_sight)
    delay_key, shadow_key = jax.random.split(key)
    nats = 0.69 * jax.random.normal(shadow_key, (_RAYS, users))
    weights = jax.nn.softmax(nats - 1.3 * jax.random.exponential(delay_key, nats.shape), axis=0)
    rays = _rays(arrays, direction_deg, in_sight)
    rays = rays._replace(power=rays.power.at[1:].multiply(_RAYS * weights))
    gains = _beam_gains(arrays, rays, OVERSAMPLING)
    row, column = jnp.divmod(
        gains.reshape(users, -1 if users else 1).argmax(axis=1), gains.shape[2]
    )
    by_turn = gains.reshape(users, rows, OVERSAMPLING, columns, OVERSAMPLING)
    apart = by_turn[jnp.arange(users), :, row % OVERSAMPLING, :, column % OVERSAMPLING]
    exists = (np.arange(rows)[:, None] < panel.port_rows[:, None, None]) & (
        np.arange(columns) < panel.columns[:, None, None]
    )
    apart = jnp.pad((apart * exists).reshape(users, rows * columns), [(0, 0), (0, MAX_LAYERS)])
    strongest = jax.lax.top_k(apart, MAX_LAYERS)[0]
    # Each beam carries a layer on each polarisation.
    layers = jnp.take_along_axis(
        strongest, np.arange(MAX_LAYERS) // panel.polarisations[:, None], 1
    )
    shares = jnp.cumprod(layers / layers[:, :1], axis=1) ** (1 / np.arange(1, MAX_LAYERS + 1))
    row, column = ((at + OVERSAMPLING // 2) // OVERSAMPLING for at in (row, column))
    best = row % panel.port_rows * columns + column % panel.columns
    direct = arrays.direct_share * in_sight * (panel.polarisations > 1)
    return Beams(best.astype(jnp.int32), strongest[:, 0], 1.0 * panel.ports, shares, direct)


def precoded(key: Array, beams: Beams, arrays: Arrays, in_sight: Array, antennas: int) -> Beams:
    """With what users gain by picking precoders for their fades of the moment, over the whole band.

    The best of several beams is above its mean, the less so with more antennas. A single layer also
    goes on both polarisations, in the better phase.
    """
    panel, scattered = arrays.panel, 1 - arrays.direct_share * in_sight
    picked = 1 + _SELECTION * scattered / antennas * (1 - 1 / (panel.port_rows * panel.columns))
    luck = jax.random.exponential(key, in_sight.shape)
    phased = 1 + _PHASING * scattered * luck * (panel.polarisations > 1)
    shares = (beams.shares / phased[:, None]).at[:, 0].set(1)
    return beams._replace(gain=beams.gain * picked * phased, shares=shares)


def every_beam(arrays: Arrays, direction_deg: Array, in_sight: Array) -> Array:
    """[users, cells, beams + 1] the gain of each orthogonal beam over a port's, and then 1."""
    gains = _beam_gains(arrays, _rays(arrays, direction_deg, in_sight), 1)
    gains = gains.reshape(*in_sight.shape, arrays.grid[0] * arrays.grid[1])
    return jnp.pad(gains, [(0, 0), (0, 0), (0, 1)], constant_values=1)


def scattered_rays() -> np.ndarray:
    """[2, rays] in spreads: equal shares of a Laplacian in azimuth, and in elevation."""
    share = 2 * (np.arange(_RAYS) + 0.5) / _RAYS - 1
    offsets = -np.sign(share) * np.log(1 - abs(share))
    return np.stack([offsets, offsets[(7 * np.arange(_RAYS) + 10) % _RAYS]]) / offsets.std()


def _rays(arrays: Arrays, direction_deg: Array, in_sight: Array) -> _Rays:
    offsets_deg = np.pad(scattered_rays(), [(0, 0), (1, 0)]) * np.array(arrays.spread_deg)[:, None]
    by_ray = -1, *[1] * in_sight.ndim
    off_deg, below_deg = (direction_deg[..., n] + offsets_deg[n].reshape(by_ray) for n in (0, 1))
    (cos_off, sin_off), (level, down) = unit_circle(off_deg / 360), unit_circle(below_deg / 360)
    across = level * sin_off
    if arrays.faces_down:
        outwards, down = down, level * cos_off
        off_deg = jnp.degrees(jnp.arctan2(across, outwards))
        below_deg = jnp.degrees(jnp.arcsin(jnp.clip(down, -1, 1)))
    element, panel = arrays.element, arrays.panel
    squares = (off_deg - 360 * jnp.round(off_deg / 360)) ** 2 + below_deg**2
    element_db = element.peak_dbi - jnp.minimum(
        12 * squares / element.width_deg**2, element.floor_db
    )
    driven, tilt = panel.rows // panel.port_rows, jnp.sin(jnp.radians(arrays.tilt_deg))
    port = _factor(driven, arrays.row_spacing * (down - tilt)) * jnp.exp(
        element_db * (np.log(10) / 10)
    )
    direct = arrays.direct_share * in_sight
    share = jnp.where(np.arange(_RAYS + 1).reshape(by_ray) == 0, direct, (1 - direct) / _RAYS)
    # A slanted element gives each of a user's antennas half of its power.
    power = share * port / panel.polarisations
    return kernel(_Rays)(power, driven * arrays.row_spacing * down, across / 2)


def _beam_gains(arrays: Arrays, rays: _Rays, oversampling: int) -> Array:
    """[..., beams down, beams across] over a port's gain. A smaller array repeats its beams."""

    def factors(most: int, ports: Array, turns: Array) -> Array:
        steps = np.arange(most * oversampling).reshape(-1, *[1] * turns.ndim)
        return kernel(_factor)(ports, turns - steps / (oversampling * ports))

    down = factors(arrays.grid[0], arrays.panel.port_rows, rays.down)
    across = factors(arrays.grid[1], arrays.panel.columns, rays.across)
    weighted = down * (rays.power / rays.power.sum(axis=0))
    gains = sum(weighted[:, None, ray] * across[None, :, ray] for ray in range(_RAYS + 1))
    return jnp.moveaxis(gains, (0, 1), (-2, -1))  # type: ignore[arg-type]


def _factor(count: Array, turns: Array) -> Array:
    half = jnp.maximum(jnp.abs(turns - jnp.round(turns)), 1e-4) / 2
    return jnp.maximum((unit_circle(count * half)[1] / unit_circle(half)[1]) ** 2 / count, 1e-10)
