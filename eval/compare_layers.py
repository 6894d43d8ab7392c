"""Beams and layers against a twin in NumPy that has full channel matrices.

python eval/compare_layers.py

The twin draws clusters of rays as TR 38.901 (7.5) does, each ray with its own polarisations, and
forms the matrix from every element to every antenna on each subband. It tries every wideband
precoder of a type I codebook, and decodes by MMSE. Both sides turn a layer's SINR into
min(log2(1 + SINR / 2 dB), 7.4) bit/s/Hz, and take the rank with the highest sum.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tyro

from jaxran.network import IndoorHotspot, Layout, MacroSites, MicroSites, arrays
from jaxran.radio.nr import layers

SNRS_DB = np.arange(-5, 31, 5)  # at one antenna, on the median user's beam
GAP, TOP = 10**0.2, 2**7.4 - 1
SUBBANDS, CLUSTERS, RAYS, XPR_DB = 17, 20, 20, 8.0
LAYOUTS = {  # the constants were fitted to the first two, with seed 0
    "urban": MacroSites(array="8x8x2/32"),
    "indoor": IndoorHotspot(array="4x4x2"),
    "street": MicroSites(array="4x4x2/16"),
}


class Result(NamedTuple):
    """Means over users, by SNR."""

    bits: np.ndarray  # a second and hertz
    rank: np.ndarray


def matrices(
    rng: np.random.Generator,
    site: arrays.Arrays,
    direction_deg: np.ndarray,
    in_sight: bool,
    antennas: int,
) -> np.ndarray:
    """[subbands, antennas, polarisations, port rows, columns] one user's channel."""
    rows, columns, _, port_rows = (int(each[0]) for each in site.panel)
    delay = rng.exponential(2.3, CLUSTERS)
    power = np.exp(-delay * 1.3 / 2.3) * 10 ** (0.3 * rng.normal(size=CLUSTERS))
    centres = rng.laplace(size=(2, CLUSTERS, 1)) * 0.9**0.5
    offsets = (centres + rng.laplace(size=(2, CLUSTERS, RAYS)) * 0.1**0.5) / 2**0.5
    offsets = np.pad(offsets.reshape(2, -1), [(0, 0), (1, 0)])  # the direct ray comes first
    off, below = np.radians(direction_deg[:, None] + offsets * np.array(site.spread_deg)[:, None])
    direct = site.direct_share * in_sight
    power = np.append(direct, (1 - direct) * np.repeat(power / power.sum() / RAYS, RAYS))
    delay = np.append(0, np.repeat(delay, RAYS))

    ahead, across, down = np.cos(below) * np.cos(off), np.cos(below) * np.sin(off), np.sin(below)
    if site.faces_down:
        ahead, down = down, ahead
    squares = np.degrees(np.arctan2(across, ahead)) ** 2 + np.degrees(np.arcsin(down)) ** 2
    peak, width, floor = (float(each[0]) for each in site.element)
    power *= 10 ** ((peak - np.minimum(12 * squares / width**2, floor)) / 10)
    spacing, driven = float(site.row_spacing[0]), rows // port_rows
    by_row = np.exp(2j * np.pi * spacing * down[:, None] * np.arange(rows))
    tilt = np.exp(-2j * np.pi * spacing * np.sin(np.radians(site.tilt_deg[0])) * np.arange(driven))
    by_port = by_row.reshape(-1, port_rows, driven) @ np.asarray(tilt) / driven**0.5
    by_column = np.exp(1j * np.pi * across[:, None] * np.arange(columns))

    leak = 10 ** (-XPR_DB / 10)
    mixing = np.exp(2j * np.pi * rng.random((len(power), 2, 2)))
    mixing *= np.sqrt(np.array([[1, leak], [leak, 1]]) / (1 + leak))
    mixing[0] = np.diag([1, -1])
    slanted = mixing @ (np.array([[1, 1], [1, -1]]) / 2**0.5)  # from +-45 degrees to 0 and 90
    arrival = np.sin(rng.uniform(0, 2 * np.pi, len(power)))
    by_pair = np.exp(1j * np.pi * arrival[:, None] * np.arange(antennas // 2))
    heard = np.einsum("r,ra,rqp->raqp", power**0.5, by_pair, slanted).reshape(len(power), -1, 2)
    by_ray = heard[..., None, None] * (by_port[:, :, None] * by_column[:, None])[:, None, None]
    return np.tensordot(np.exp(-2j * np.pi * np.arange(SUBBANDS)[:, None] * delay), by_ray, 1)


def with_matrices(channel: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """[ranks, powers] the best rates. Beams are of an oversampled DFT, and two are orthogonal."""
    _, antennas, _, rows, columns = channel.shape
    beams = np.fft.fft2(channel, (4 * rows, 4 * columns)) / (rows * columns) ** 0.5
    strength = (abs(beams) ** 2).sum(axis=(0, 1, 2))
    best = np.zeros((antennas, len(powers)))
    for first in np.argsort(-strength, axis=None)[:8]:
        row, column = np.unravel_index(first, strength.shape)
        apart = beams[..., row % 4 :: 4, column % 4 :: 4].reshape(*beams.shape[:3], -1)
        order = np.argsort(-strength[row % 4 :: 4, column % 4 :: 4], axis=None)
        others = order[order != row // 4 * columns + column // 4][:3]
        for second, phase in itertools.product(others, (1, 1j, -1, -1j)):
            one, two = beams[..., row, column], apart[..., second]
            columns_of = [x @ [1, sign * phase] for x in (one, two) for sign in (1, -1)]
            sent = np.stack(columns_of, axis=-1) / 2**0.5
            for rank in range(1, antennas + 1):
                gram = sent[..., :rank].conj().swapaxes(1, 2) @ sent[..., :rank]
                errors = np.linalg.inv(np.eye(rank) + powers[:, None, None, None] / rank * gram)
                sinr = 1 / np.diagonal(errors, axis1=2, axis2=3).real - 1
                best[rank - 1] = np.maximum(best[rank - 1], _bits(sinr).sum(axis=2).mean(axis=1))
    return best


def compare(
    layout: Layout, in_sight: bool, antennas: int, users: int, seed: int = 0
) -> tuple[Result, Result]:
    """The twin's results and jaxran's, for the same users and powers."""
    rng, drop = np.random.default_rng(seed), layout.one_cell(jax.random.key(seed), users, 0)
    drop = drop._replace(in_sight=jnp.full_like(drop.in_sight, in_sight))
    site, beams = (
        layout.steered(),
        layout.beams(jax.random.key(seed + 1), drop, jnp.int32(0), antennas),
    )
    gain = 10 ** (arrays.port_gain_db(site, drop.direction_deg, drop.in_sight)[:, 0] / 10)
    snr = 10 ** (SNRS_DB / 10) / float(np.median(beams.gain))  # from one port
    each = zip(np.asarray(drop.direction_deg[:, 0]), np.asarray(gain), strict=True)
    site = jax.device_get(site)
    rates = np.array(
        [with_matrices(matrices(rng, site, at, in_sight, antennas), snr / own) for at, own in each]
    )

    direct = site.direct_share * in_sight
    scattered = (
        rng.normal(size=(antennas, users, SUBBANDS, 2)) @ [1, 1j] * ((1 - direct) / 2) ** 0.5
    )
    sinr = jnp.asarray((abs(direct**0.5 + scattered) ** 2).sum(axis=0)[..., None] * snr)
    sinr *= beams.gain[:, None, None]
    ranks = layers.by_rank(beams.shares[..., None], beams.direct[:, None], antennas, antennas)
    rank = layers.best_rank(ranks, sinr, jnp.ones((SUBBANDS, 1), bool), GAP, TOP)
    bits = rank * _bits(ranks.at(rank).each(sinr))
    twin = Result(rates.max(axis=1).mean(axis=0), 1 + rates.argmax(axis=1).mean(axis=0))
    return twin, Result(np.mean(bits, axis=(0, 1)), np.mean(rank, axis=(0, 1)))


def _bits(sinr: Any) -> np.ndarray:
    return np.log2(1 + np.minimum(sinr / GAP, TOP))


def main(users: int = 200, seed: int = 1) -> None:
    """Print jaxran's throughput over the twin's, and both mean ranks, from -5 to 30 dB."""
    np.set_printoptions(precision=2, suppress=True, floatmode="fixed")
    for name, antennas, in_sight in itertools.product(LAYOUTS, (2, 4), (False, True)):
        twin, ours = compare(LAYOUTS[name], in_sight, antennas, users, seed)
        print(f"{name}, {antennas} antennas, {'in' if in_sight else 'out of'} sight")
        print(f"  throughput {ours.bits / twin.bits}\n  rank       {ours.rank}")
        print(f"  twin's     {twin.rank}")


if __name__ == "__main__":
    tyro.cli(main)
