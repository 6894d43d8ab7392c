"""Stations' antenna arrays, and their grids of beams.

An array has rows x columns x polarisations elements. A port drives some elements of one column at a
fixed tilt, and a beam steers the ports of one polarisation. For n elements x turns of phase apart,

    D(n, x) = sin^2(pi n x) / (n sin^2(pi x)).

A link is a direct ray, if it is in sight, and rays that are scattered around it. Its gain is their
mean. Arrays by cell are on the last axis.

Sectors have TR 38.901's element, of 8 dBi and 65 degrees. Indoor arrays with no bearing face down.
Their element has 5 dBi and 90 degrees in an office, and is isotropic in a factory. Columns are half
a wavelength apart. With two polarisations, each of a user's antennas gets half of a port's power.

A link has 24 scattered rays. Their spreads in azimuth and elevation are each model's `spread_deg`,
about the medians out of sight in TR 38.901, tables 7.5-6 to 7.5-11.

A drop's `gain_db` is that of one port. A user takes the best beam of a grid that is four times
finer than the orthogonal beams. Other cells' users hear it as the nearest orthogonal one, and a
block of a whole TTI hears a neighbour's punctures on the beam beneath them.
"""

import functools
import re
from collections.abc import Callable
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
DRAWS = 2 * _RAYS + 1  # uniform ones for a user's own link
_PHASING, _SELECTION = 0.12, 0.53  # for `precoded`; fitted to full channel matrices
_SPELLING = re.compile(r"(\d{1,4})x(\d{1,4})(?:x([12]))?(?:/(\d{1,4}))?")


class Element(NamedTuple):
    """The pattern of one antenna (TR 38.901, table 7.3-1)."""

    peak_dbi: Any
    width_deg: Any
    floor_db: Any  # below the peak

    def gain_db(self, off_deg: Array, below_deg: Array) -> Array:
        """In dBi, at angles off its bearing and below its horizon."""
        squares = (off_deg - 360 * jnp.round(off_deg / 360)) ** 2 + below_deg**2
        return self.peak_dbi - jnp.minimum(12 * squares / self.width_deg**2, self.floor_db)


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
        by_cell = dict(zip(self._fields[:4], self, strict=False))
        return self._replace(**jax.tree.map(lambda values: values[cell], by_cell))


class Beams(NamedTuple):
    """What the arrays give some users. Gains are linear, and the first ones are over a port's."""

    best: Array  # [users] the number of the orthogonal beam that is nearest to the user's own
    gain: Array  # [users] of its own beam
    ports: Array  # [users] of its station, which combines them all in the uplink
    shares: Array  # [users, ranks] the geometric mean of that many layers' gains, over the first's
    direct: Array  # [users] the share of the power that keeps two polarisations apart
    heard: Any = None  # [users, cells, beams + 1] from each other cell's beams, then from its port


class _Links(NamedTuple):
    direction_deg: Array  # [..., 2] off the bearing, and below the horizon
    in_sight: Array


class _Ray(NamedTuple):
    power: Array  # as a port sends it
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
    return 10 * jnp.log10(_summed(lambda ray: ray.power, arrays, _Links(direction_deg, in_sight)))


def own_beams(uniform: Array, arrays: Arrays, direction_deg: Array, in_sight: Array) -> Beams:
    """Each user's best beam, given its own station's array and its link to it.

    Its scattered rays get random powers, as the clusters of TR 38.901 (7.5, step 6) do.
    `uniform` is [DRAWS - 1, users].
    """
    panel, (rows, columns), users = arrays.panel, arrays.grid, len(in_sight)
    delay, shadow = uniform.reshape(2, _RAYS, users)
    nats = 1.3 * jnp.log(delay) + 0.69 * np.sqrt(2) * jax.lax.erf_inv(2 * shadow - 1)
    weights = jax.nn.softmax(nats, axis=0)
    gains = _beam_gains(arrays, _Links(direction_deg, in_sight), OVERSAMPLING, _RAYS * weights)
    row, column = jnp.divmod(jax.lax.collapse(gains, 1).argmax(axis=1), gains.shape[2])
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


def precoded(uniform: Array, beams: Beams, arrays: Arrays, in_sight: Array, antennas: int) -> Beams:
    """With what users gain by picking precoders for their fades of the moment, over the whole band.

    The best of several beams is above its mean, the less so with more antennas. A single layer also
    goes on both polarisations, in the better phase.
    """
    panel, scattered = arrays.panel, 1 - arrays.direct_share * in_sight
    picked = 1 + _SELECTION * scattered / antennas * (1 - 1 / (panel.port_rows * panel.columns))
    luck = -jnp.log(uniform)
    phased = 1 + _PHASING * scattered * luck * (panel.polarisations > 1)
    shares = (beams.shares / phased[:, None]).at[:, 0].set(1)
    return beams._replace(gain=beams.gain * picked * phased, shares=shares)


def every_beam(arrays: Arrays, direction_deg: Array, in_sight: Array) -> Array:
    """[users, cells, beams + 1] the gain of each orthogonal beam over a port's, and then 1."""
    gains = _beam_gains(arrays, _Links(direction_deg, in_sight), 1)
    gains = gains.reshape(*in_sight.shape, arrays.grid[0] * arrays.grid[1])
    return jnp.pad(gains, [(0, 0), (0, 0), (0, 1)], constant_values=1)


def scattered_rays() -> np.ndarray:
    """[2, rays] in spreads: equal shares of a Laplacian in azimuth, and in elevation."""
    share = 2 * (np.arange(_RAYS) + 0.5) / _RAYS - 1
    offsets = -np.sign(share) * np.log(1 - abs(share))
    return np.stack([offsets, offsets[(7 * np.arange(_RAYS) + 10) % _RAYS]]) / offsets.std()


def _summed(term: Callable[[_Ray], Any], arrays: Arrays, links: _Links, weights: Any = 1.0) -> Any:
    """The sum of a term over the links' rays, one at a time so that the work stays in the cache."""
    offsets_deg = np.pad(scattered_rays(), [(0, 0), (1, 0)]) * np.array(arrays.spread_deg)[:, None]
    weights = jnp.ones((_RAYS, 1)) * weights / _RAYS
    direct = arrays.direct_share * links.in_sight
    angles_deg = jnp.unstack(links.direction_deg, axis=-1)

    def of_ray(ray: Any) -> Any:
        offset_deg, weight, is_direct = ray
        share = jnp.where(is_direct, direct, (1 - direct) * weight)
        return term(_ray(arrays, share, *map(jnp.add, angles_deg, offset_deg)))

    def add(total: Any, ray: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, of_ray(ray)), None

    rays = offsets_deg.T, jnp.pad(weights, [(1, 0), (0, 0)]), np.arange(_RAYS + 1) == 0
    like = jax.eval_shape(of_ray, jax.tree.map(lambda values: values[0], rays))
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, like), rays)[0]


def _ray(arrays: Arrays, share: Array, off_deg: Array, below_deg: Array) -> _Ray:
    (cos_off, sin_off), (level, down) = (kernel(unit_circle)(x / 360) for x in (off_deg, below_deg))
    across = level * sin_off
    if arrays.faces_down:
        outwards, down = down, level * cos_off
        off_deg = jnp.degrees(jnp.arctan2(across, outwards))
        below_deg = jnp.degrees(jnp.arcsin(jnp.clip(down, -1, 1)))
    element_db, panel = arrays.element.gain_db(off_deg, below_deg), arrays.panel
    driven, tilt = panel.rows // panel.port_rows, jnp.sin(jnp.radians(arrays.tilt_deg))
    phases = (_phases(driven, arrays.row_spacing * sine) for sine in (down, tilt))
    port = _factor_between(driven, *phases) * jnp.exp(element_db * (np.log(10) / 10))
    # A slanted element gives each of a user's antennas half of its power.
    return _Ray(share * port / panel.polarisations, driven * arrays.row_spacing * down, across / 2)


def _beam_gains(arrays: Arrays, links: _Links, oversampling: int, weights: Any = 1.0) -> Array:
    """[..., beams down, beams across] over a port's gain. A smaller array repeats its beams."""
    by_beam = -1, *[1] * links.in_sight.ndim
    sizes = arrays.panel.port_rows, arrays.panel.columns
    steered = [
        _phases(ports, np.arange(most * oversampling).reshape(by_beam) / (oversampling * ports))
        for most, ports in zip(arrays.grid, sizes, strict=True)
    ]

    def term(ray: _Ray) -> tuple[Array, Array]:
        down, across = map(_factor_between, sizes, map(_phases, sizes, ray[1:]), steered)
        return ray.power, kernel(jnp.multiply)(ray.power, down)[:, None] * across

    port, gains = _summed(term, arrays, links, weights)
    return jnp.moveaxis(gains / port, (0, 1), (-2, -1))


@kernel
def _phases(count: Array, turns: Array) -> tuple[Array, ...]:
    """The cosines and sines of pi x and of pi n x."""
    return *unit_circle(turns / 2), *unit_circle(count * turns / 2)


@kernel
def _factor_between(count: Array, ray: tuple[Array, ...], beam: tuple[Array, ...]) -> Array:
    """D, from the `_phases` of a ray and of a beam."""
    one, all_n = (ray[n + 1] * beam[n] - ray[n] * beam[n + 1] for n in (0, 2))
    is_peak = jnp.abs(one) < 2e-3
    return jnp.where(is_peak, count, (all_n / jnp.where(is_peak, 1, one)) ** 2 / count + 1e-10)
