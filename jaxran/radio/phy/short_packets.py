"""The URLLC link: how many short packets fit on some PRBs."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

SYMBOLS_AT_NUMEROLOGY_0 = 24  # a PRB's 12 subcarriers over a mini-slot's 2 OFDM symbols


def short_packet_bits(symbols: ArrayLike, snr_db: ArrayLike, block_error: ArrayLike) -> Array:
    """Bits that `symbols` channel uses carry, by the normal approximation (Setayesh, eq. 16).

    n log2(1 + s) - sqrt(n V) Qinv(error) / ln 2 with V = 1 - (1 + s)^-2, and never below 0.
    """
    capacity, backoff = _coefficients(snr_db, block_error)
    return jnp.maximum(symbols * capacity - jnp.sqrt(symbols) * backoff, 0)


class PacketLink(NamedTuple):
    """Converts between PRBs and packets at one numerology."""

    numerology: ArrayLike
    snr_db: ArrayLike
    block_error: ArrayLike
    packet_bytes: ArrayLike

    def packets_carried(self, prbs: Array) -> Array:
        """Whole packets that fit on `prbs` PRBs."""
        bits = short_packet_bits(prbs * self.symbols_per_prb(), self.snr_db, self.block_error)
        return jnp.floor(bits / (8 * self.packet_bytes)).astype(jnp.int32)

    def prbs_needed(self, packets: Array) -> Array:
        """The fewest PRBs that carry `packets`. The bits are a quadratic in sqrt(symbols)."""
        capacity, backoff = _coefficients(self.snr_db, self.block_error)
        bits = packets * (8.0 * self.packet_bytes)
        root = (backoff + jnp.sqrt(backoff**2 + 4 * capacity * bits)) / (2 * capacity)
        nearest = jnp.round(jnp.minimum(root**2 / self.symbols_per_prb(), 2**20)).astype(jnp.int32)
        return jnp.where(packets > 0, nearest + (self.packets_carried(nearest) < packets), 0)

    def symbols_per_prb(self) -> Array:
        """The channel uses of one PRB in one mini-slot."""
        return (SYMBOLS_AT_NUMEROLOGY_0 << jnp.int32(self.numerology)).astype(float)


def _coefficients(snr_db: ArrayLike, block_error: ArrayLike) -> tuple[Array, Array]:
    nats = jnp.log1p(10 ** (jnp.asarray(snr_db, float) / 10))
    dispersion = -jnp.expm1(-2 * nats)
    q_inverse = -ndtri(jnp.asarray(block_error, float))  # 1 - error would round to 1
    return nats / math.log(2), jnp.sqrt(dispersion) * q_inverse / math.log(2)
