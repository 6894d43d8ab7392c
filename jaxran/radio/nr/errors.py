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
from jax import Array
from jax.scipy.special import erfc, ndtri
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.ops.compiler import batch_last

HIGHEST_RATE, _LOWEST_RATE = 0.95, 0.2
_FEWEST_BITS = 24
_ITERATIONS = 12


class _Code(NamedTuple):
    decodable: Array
    scale: Array  # from the SINR to y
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
    code = _code(bits, uses, order)
    nats = jnp.log1p(sinr * code.scale)
    deviation = code.width * jnp.sqrt(code.uses * -jnp.expm1(-2 * nats) + 1e-20)
    error = erfc((code.uses * nats - code.nats) / (deviation * math.sqrt(2))) / 2
    return jnp.where(code.decodable, error, 1)


def any_fails(error: Array, code_blocks: Any) -> Array:
    """The error of a transport block whose code blocks each have `error`."""
    return -jnp.expm1(code_blocks * jnp.log1p(-jnp.minimum(error, 1 - 1e-7)))


@batch_last
def transport_block_error(
    sinr: Array, bits: Array, uses: Array, order: Array, parts: Array
) -> Array:
    """`any_fails` for `parts` code blocks, each of `bits` on `uses` channel uses."""
    return any_fails(code_block_error(sinr, bits, uses, order), parts)


def required_sinr(error: Any, code_blocks: Any, bits: Any, uses: Any, order: Any) -> Array:
    """The linear SINR at which a transport block has `error`; infinite if there is none."""
    code = _code(bits, uses, order)
    deviations = -ndtri(-jnp.expm1(jnp.log1p(-error) / code_blocks)) * code.width
    dispersion: Any = 1.0
    for _ in range(_ITERATIONS):  # each more than halves the distance to the answer
        nats = (code.nats + deviations * jnp.sqrt(code.uses * dispersion)) / code.uses
        dispersion = -jnp.expm1(-2 * nats)
    return jnp.where(code.decodable, jnp.expm1(nats) / code.scale, jnp.inf)


def _code(bits: Any, uses: Any, order: Any) -> _Code:
    bits, uses = jnp.asarray(bits, float), jnp.maximum(jnp.asarray(uses, float), 1e-3)
    true_rate = bits / (uses * order)
    rate = jnp.clip(true_rate, _LOWEST_RATE, HIGHEST_RATE)
    repeats = jnp.maximum(_LOWEST_RATE / true_rate, 1)
    gap_db = 0.85 + 0.47 * (order - 2) * (1 - rate) + rate**4 * (2.2 - 42 / bits)
    return _Code(
        decodable=true_rate <= HIGHEST_RATE,
        scale=repeats * jnp.exp(gap_db * (-math.log(10) / 10)),
        uses=uses / repeats,
        width=1.33 - 9.2 * rate / bits,
        nats=bits * math.log(2),
    )
