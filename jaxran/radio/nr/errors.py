"""Block errors: the normal approximation with an SNR gap and a wider waterfall.

For k bits on n channel uses of modulation order m, at the code rate R = k / (n m) and the SINR s:

    gap   = 0.85 + 0.47 (m - 2)(1 - R) + R^4 (2.2 - 42 / k)  dB,   y = s / gap
    error = Q((n ln(1 + y) - k ln 2) / ((1.33 - 9.2 R / k) sqrt(n (1 - (1 + y)^-2))))

A rate above 0.95 is never decoded, and one below 0.2 counts as repeats of the rate-1/5 code. The
constants are a fit to Sionna's LDPC curves, which end at errors of about 1e-4.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erfc, ndtri
from jax.typing import ArrayLike

from jaxran import checks

HIGHEST_RATE, _LOWEST_RATE = 0.95, 0.2
LOWEST_MEASURED = 1e-4
_FEWEST_BITS = 24
_ITERATIONS = 12
_SMALL = 2e-3  # below this, two terms of a series beat float32's logarithm and exponential


class Code(NamedTuple):
    """What the error of a code block depends on, besides the SINR."""

    scale: Array  # from the SINR to y; 0 for a rate that is never decoded
    uses: Array
    width: Array
    nats: Array


def block_error(
    snr_db: ArrayLike, bits: ArrayLike, channel_uses: ArrayLike, modulation_order: ArrayLike
) -> Array:
    """The chance that one LDPC code block fails on a flat channel. The arguments broadcast.

    Args:
        snr_db: The SNR, or the effective SINR.
        bits: In the block, with its checksum; 24 or more.
        channel_uses: Resource elements that carry it.
        modulation_order: Bits a symbol: 2, 4, 6 or 8.

    Example:
        block_error(3.02, bits=272, channel_uses=288, modulation_order=2)  # about 1e-5
    """
    valid = checks.in_range("bits", bits, _FEWEST_BITS)
    valid &= checks.in_range("channel_uses", channel_uses, 1)
    valid &= checks.in_range("modulation_order", modulation_order, 2, 10, whole=True)
    valid &= checks.require(snr_db == snr_db, "snr_db must be a number, got NaN")
    snr = 10 ** (jnp.minimum(jnp.asarray(snr_db, float), 200) / 10)
    return checks.nan_unless(valid, code_block_error(snr, bits, channel_uses, modulation_order))


def code_block_error(sinr: Array, bits: Any, uses: Any, order: Any) -> Array:
    """`block_error` at a linear SINR, unchecked. It keeps its digits far into the tail."""
    return coded_error(sinr, code_of(bits, uses, order))


def coded_error(sinr: Array, code: Code) -> Array:
    """`code_block_error`, for a code that is worked out already."""
    y = jnp.minimum(sinr * code.scale, 1e15)
    deviation = code.width * jnp.sqrt(2 * code.uses * y * (2 + y) + 1e-20) / (1 + y)
    return erfc((code.uses * jnp.log(1 + y) - code.nats) / deviation) / 2


def any_fails(error: Array, code_blocks: Any) -> Array:
    """The error of a transport block whose code blocks each have `error`."""
    return failing(code_blocks * hazard(error))


def hazard(error: Array) -> Array:
    """-ln(1 - error), which adds up over independent blocks."""
    return jnp.where(error < _SMALL, error + error**2 / 2, -jnp.log(jnp.maximum(1 - error, 1e-30)))


def failing(nats: Array) -> Array:
    """The reverse of `hazard`."""
    return jnp.where(nats < _SMALL, nats - nats**2 / 2, 1 - jnp.exp(-nats))


def required_sinr(error: Any, code_blocks: Any, bits: Any, uses: Any, order: Any) -> Array:
    """The linear SINR at which a transport block has `error`; infinite if there is none."""
    code = code_of(bits, uses, order)
    deviations = -ndtri(-jnp.expm1(jnp.log1p(-error) / code_blocks)) * code.width

    def refined(_: Array, nats: Array) -> Array:  # more than halves the distance to the answer
        return (code.nats + deviations * jnp.sqrt(code.uses * -jnp.expm1(-2 * nats))) / code.uses

    first = (code.nats + deviations * jnp.sqrt(code.uses)) / code.uses
    nats = lax.fori_loop(1, _ITERATIONS, refined, first)
    return jnp.where(code.scale > 0, jnp.expm1(nats) / jnp.maximum(code.scale, 1e-9), jnp.inf)


def code_of(bits: Any, uses: Any, order: Any) -> Code:
    """The constants of a code block. NumPy arrays give NumPy arrays."""
    xp: Any = np if isinstance(uses, np.ndarray) and not checks.is_traced([bits, order]) else jnp
    bits, uses = xp.asarray(bits, float), xp.maximum(xp.asarray(uses, float), 1e-3)
    true_rate = bits / (uses * order)
    rate = xp.clip(true_rate, _LOWEST_RATE, HIGHEST_RATE)
    repeats = xp.maximum(_LOWEST_RATE / true_rate, 1)
    gap_db = 0.85 + 0.47 * (order - 2) * (1 - rate) + rate**4 * (2.2 - 42 / bits)
    scale = repeats * xp.exp(gap_db * (-math.log(10) / 10)) * (true_rate <= HIGHEST_RATE)
    return Code(scale, uses / repeats, 1.33 - 9.2 * rate / bits, bits * math.log(2))
