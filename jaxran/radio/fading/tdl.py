"""Gaussian fading that is correlated in time and in frequency: a tapped delay line.

    h(t, f) = direct path + sum over N taps of tap(t) exp(-2 pi i delay f) / sqrt(N)

The taps have equal power, at delays that stand for equal shares of an exponential profile. So the
power |h|^2 at two frequencies has a correlation of about 1 / (1 + (2 pi delay_spread df)^2).

Each tap is a damped oscillator near the Doppler shift over sqrt(2), driven by noise w:

    push = kept rate + sqrt(1 - kept^2) w
    tap' = rho tap + s push,   rate' = rho push - s tap

where rho = J0(2 pi doppler x 1 ms) and s = sqrt(1 - rho^2). The correlation after one slot is
Jakes's exactly, and later ones follow J0 to about 0.01 until it has fallen to 0.5. A rotation keeps
both parts at unit power, in float32 and at any speed.
"""

import math
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import draws
from jaxran.ops.cells import cells_last, shared
from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold
from jaxran.radio.fading import doppler_hz, one_slot_later
from jaxran.radio.model import Link
from jaxran.settings import Real, Settings, number, size

DEFAULT_SPREAD_NS = 300.0
_DAMPING = 0.09  # of the oscillator. Less follows J0 no better, and more overshoots it near 0.5.


class Taps(NamedTuple):
    """Standard normal values. Both fields are [2, taps, antennas, users]."""

    value: Array  # real and imaginary parts
    rate: Array


class Tables(NamedTuple):
    """What follows from the settings and the grid."""

    turn: tuple[Array, Array]  # [users] rho and s
    drive: tuple[Array, Array]  # [users] the shares of the push that are kept and that are new
    steering: Array  # from the taps to the PRBs
    direct: Array | None  # [users] the direct path's amplitude over the scattered one's


class Tdl(Settings):
    """Fading of moving users, with one channel for each user whatever its flows.

    The taps have equal power, and their delays stand for equal shares of an exponential profile.
    With no direct path, the power is correlated as under `Multipath`. In time that holds until the
    correlation has fallen to about 0.5, and then it dies away without J0's echoes.

    Under a layout, the delay spread is the median out of sight in TR 38.901's table 7.5-6. A user
    in line of sight also has a direct path, at that table's mean K factor: 9 dB in a city, and 7 dB
    elsewhere. The direct path is the same at each antenna, and does not fade.

    Example:
        Scenario(fading=Tdl(speed_kmh=30, delay_spread_ns=100))
    """

    speed_kmh: Real = number(3.0, 0, 500, doc="The users' speed")
    carrier_ghz: Real = number(
        None, 0.1, 100, doc="If unset, the layout's or the channel's, or else 3.5"
    )
    delay_spread_ns: Real = number(
        None, 0, 1e4, doc="RMS delay spread; if unset, the layout's, or else 300"
    )
    k_factor_db: Real = number(
        None,
        -30,
        40,
        doc="Direct over scattered power, in line of sight; if unset, the layout's, or else there "
        "is no direct path",
    )
    taps: int = size(12, 12, 64, doc="Taps of the delay line")

    combines_antennas: ClassVar = True

    def init(self, key: Array, link: Link) -> Taps:
        shape = self.taps, link.scenario.antennas, link.users
        both = math.sqrt(2) * draws.complex_normal(key, 2 * math.prod(shape[:2]), link.users)
        return Taps(*jnp.unstack(both.reshape(2, 2, *shape), axis=1))

    @cells_last
    def tables(self, link: Link) -> Tables:
        return self._tables(link)

    @cells_last
    def __call__(self, key: Array, taps: Taps, link: Link) -> tuple[Taps, Array]:
        tables = link.tables if isinstance(link.tables, Tables) else self._tables(link)
        rows = self.taps * link.scenario.antennas
        noise = draws.coarse_normal(key, -(-rows // 2), link.users)
        noise = noise.reshape(-1, *noise.shape[2:])[: 2 * rows].reshape(*taps.rate.shape[:-1], -1)
        (kept, new), (rho, s) = tables.drive, tables.turn
        push = _push(kept, taps.rate, new, noise)
        taps = Taps(rho * taps.value + s * push, rho * push - s * taps.value)
        if tables.direct is None:
            return taps, _power(taps.value, tables.steering)
        is_first = shared(np.arange(2 * self.taps).reshape(2, -1, 1, 1) == 0)
        with_direct = taps.value + jnp.where(is_first, math.sqrt(2 * self.taps) * tables.direct, 0)
        return taps, _power(with_direct * lax.rsqrt(1 + tables.direct**2), tables.steering)

    def _tables(self, link: Link) -> Tables:
        layout, doppler = link.scenario.layout, doppler_hz(self.speed_kmh, self.carrier_ghz, link)
        spread_ns, k_db = self.delay_spread_ns, self.k_factor_db
        if spread_ns is None:
            spread_ns = DEFAULT_SPREAD_NS if layout is None else layout.delay_spread_ns()
        direct = None if k_db is None else 10 ** (k_db / 20)
        if layout is not None:
            usual = 10 ** (layout.propagation.k_factor_db / 20)
            direct = jnp.where(link.channel.in_sight, usual if direct is None else direct, 0)
        delays_us = shared(delays(self.taps)) * (spread_ns / 1000)
        steering = _steering(link.prb_center_mhz, delays_us, link.scenario.antennas)
        nats = 2 * _DAMPING * math.sqrt(2) * math.pi * doppler / 1000
        drive = jnp.exp(-nats), jnp.sqrt(-jnp.expm1(-2 * nats) + 1e-30)
        return Tables(one_slot_later(doppler), drive, steering, direct)


def delays(taps: int) -> np.ndarray:
    """In delay spreads: the mean of each equal share of an exponential profile, to an RMS of 1."""
    beyond = 1 - np.arange(taps + 1) / taps
    moment = beyond * (1 - np.log(np.maximum(beyond, 1e-300)))
    means = -taps * np.diff(moment)
    means[-1] += _stretch(means)
    return means - means[0]


def _stretch(means: np.ndarray) -> float:
    """What the last delay needs to make up the variance within the shares."""
    taps, offset = len(means), means[-1] - means.mean()
    return float(np.roots([(taps - 1) / taps**2, 2 * offset / taps, means.var() - 1]).max())


def _steering(center_mhz: Array, delays_us: Array, antennas: int) -> Array:
    """The matrix that `_power` applies: to the taps, or to their products in pairs."""
    taps = len(delays_us)
    if _by_pairs(taps, antennas):
        delays_us = (delays_us[:, None] - delays_us).reshape(taps**2, -1)
    phase = 2 * math.pi * ((center_mhz[:, None] * delays_us) % 1)
    cosine, sine = jnp.cos(phase), jnp.sin(phase)
    if _by_pairs(taps, antennas):
        return (cosine + sine) / (2 * taps)
    both = jnp.concatenate([jnp.hstack([cosine, sine]), jnp.hstack([-sine, cosine])])
    return both / math.sqrt(2 * taps)


def _by_pairs(taps: int, antennas: int) -> bool:
    """Whether it is cheaper to add up the antennas before the PRBs are read."""
    return taps < 4 * antennas


def _power(h: Array, steering: Array) -> Array:
    """[users, prbs] summed over the antennas, from [2, taps, antennas, users]."""
    _, taps, antennas, *_ = h.shape
    terms = _pairs(h) if _by_pairs(taps, antennas) else h
    terms = terms.reshape(-1, *terms.shape[2:])
    if steering.shape[-1] == 1:
        read = jnp.tensordot(steering[..., 0], terms, 1, precision="highest")
    else:
        read = jnp.einsum("ptc,t...c->p...c", steering, terms, precision="highest")
    if not _by_pairs(taps, antennas):
        real, imaginary = read.reshape(2, -1, *read.shape[1:])
        read = fold(lax.add, lambda a, b: a * a + b * b, real, imaginary, axis=1)
    # Rounding in the products of pairs hides fades below about -60 dB.
    return jnp.maximum(jnp.swapaxes(read, 0, 1), 1e-7 if _by_pairs(taps, antennas) else 1e-20)


@kernel
def _pairs(h: Array) -> Array:
    """[taps, taps, users] real plus imaginary part of each tap times another's conjugate."""

    def one_antenna(real: Array, imaginary: Array, other_real: Array, other: Array) -> Array:
        return (real + imaginary) * other_real + (imaginary - real) * other

    return fold(lax.add, one_antenna, h[0, :, None], h[1, :, None], h[0, None], h[1, None], axis=2)


@kernel
def _push(kept: Array, rate: Array, new: Array, noise: Array) -> Array:
    return kept * rate + new * noise
