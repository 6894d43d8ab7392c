"""What is simulated (`Scenario`) and how the band and the power are sliced (`SliceConfig`)."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import numpy as np

from jaxran import checks
from jaxran.radio.channel.log_distance import LogDistance
from jaxran.radio.fading.rayleigh import Rayleigh
from jaxran.radio.harm import Harm
from jaxran.radio.harm.linear import Linear
from jaxran.radio.model import Model
from jaxran.radio.traffic.poisson import MAX_PACKETS_PER_MS, Poisson
from jaxran.settings import Settings, flag, number, part, series, size, whole

MAX_USERS = 256
MAX_BLOCKS = 275
# Each list of one value a user, and the field that counts those users
PER_USER = {
    "embb_distances_m": "embb_users",
    "urllc_distances_m": "urllc_users",
    "min_rate_factors": "embb_users",
    "load_factors": "urllc_users",
}

Real = Any  # a Python number, an array or a tracer


class Scenario(Settings):
    """One cell's users, radio conditions and demands. Every real-valued field can be traced."""

    embb_users: int = size(6, 0, MAX_USERS, doc="Full-buffer eMBB users")
    urllc_users: int = size(4, 0, MAX_USERS, doc="URLLC users")
    blocks: int = size(12, 1, MAX_BLOCKS, doc="Bandwidth in blocks of 720 kHz")
    power_w: Real = number(1.0, 0, 1e4, doc="The base station's total power")
    radius_m: Real = number(500.0, 1, 1e5, doc="Outer radius of the ring of users")
    min_distance_m: Real = number(35.0, 1, 1e5, doc="Inner radius of the ring of users")
    pathloss_db_at_1km: Real = number(128.1, 0, 300, doc="Path loss at 1 km")
    pathloss_exponent: Real = number(3.76, 0, 10, doc="Path loss exponent")
    shadowing_db: Real = number(10.0, 0, 30, doc="Standard deviation of the shadowing")
    noise_figure_db: Real = number(9.0, 0, 100, doc="Added to thermal noise of -174 dBm/Hz")
    noise_dbm_per_prb: Real = number(None, -200, 0, doc="If set, the noise on a PRB of any width")
    min_rate_mbps: Real = number(4.0, 0, 1e5, doc="The rate that satisfies an eMBB user")
    urllc_packets_per_ms: Real = number(1.5, 0, MAX_PACKETS_PER_MS, doc="Load of one URLLC user")
    packet_bytes: Real = number(32.0, 1, 1e5, doc="Size of a URLLC packet")
    block_error: Real = number(1e-6, 1e-30, 0.5, doc="Decoding error of a URLLC packet")
    snr_threshold_db: Real = number(5.0, -30, 60, doc="The SNR at which URLLC PRBs are sent")
    urllc_wait: bool = flag(False, doc="Let a URLLC packet wait one mini-slot before it is lost")
    embb_distances_m: Real = series(1, 1e5, doc="Each eMBB user's distance, in place of the ring")
    urllc_distances_m: Real = series(1, 1e5, doc="Each URLLC user's distance, likewise")
    min_rate_factors: Real = series(0, 1e6, doc="Each eMBB user's multiple of min_rate_mbps")
    load_factors: Real = series(0, 1e6, doc="Each URLLC user's multiple of urllc_packets_per_ms")
    channel: Model = part(LogDistance(), doc="Each user's mean gain")
    fading: Model = part(Rayleigh(), doc="Fast fading by user and PRB")
    traffic: Model = part(Poisson(), doc="URLLC packets by mini-slot and user")
    harm: Harm = part(Linear(), doc="What punctures cost an eMBB user")

    @classmethod
    def paper(cls, **fields: Any) -> Self:
        """Setayesh et al.'s setting: -110 dBm of noise on every PRB, whatever its width."""
        return cls(**{"noise_dbm_per_prb": -110.0, **fields})

    def min_rates_mbps(self) -> Real:
        """[eMBB users] each user's minimum rate, or [] if they are all the same."""
        return _scaled(self.min_rate_mbps, self.min_rate_factors)

    def loads_per_ms(self) -> Real:
        """[URLLC users] each user's mean load, or [] if they are all the same."""
        return _scaled(self.urllc_packets_per_ms, self.load_factors)

    def highest_load(self) -> Real:
        """The `urllc_packets_per_ms` at which the busiest user's bursts reach the limit."""
        peak = getattr(self.traffic, "peak_to_mean", 1.0)
        if self.load_factors is not None:
            peak = peak * self.load_factors.max(axis=-1, initial=0)
        return MAX_PACKETS_PER_MS / (jax.numpy if checks.is_traced(peak) else np).maximum(peak, 1)

    def with_load_times(self, factor: Real) -> Self:
        """The scenario with `factor` times its URLLC load, up to the highest allowed."""
        load = jax.numpy.minimum(self.urllc_packets_per_ms * factor, self.highest_load())
        return self.replace(urllc_packets_per_ms=load)

    def check(self) -> checks.Flag:
        for name, counter in PER_USER.items():
            if (values := getattr(self, name)) is not None:
                count, users = values.shape[-1], getattr(self, counter)
                checks.require(count == users, f"{name} has {count} values for {users} {counter}")
        valid = super().check()
        valid &= checks.at_most("min_distance_m", self.min_distance_m, "radius_m", self.radius_m)
        valid &= checks.require(
            self.urllc_packets_per_ms <= self.highest_load() * (1 + 1e-6),
            f"urllc_packets_per_ms is too high: with load_factors and in a burst, no user may pass "
            f"{MAX_PACKETS_PER_MS} packets per ms",
        )
        for model in (self.channel, self.fading, self.traffic, self.harm):
            if hasattr(model, "check_in"):
                valid &= model.check_in(self)
        return valid


def _scaled(value: Real, factors: Real) -> Real:
    if factors is None:
        return value
    return (value[..., None] if np.ndim(value) else value) * factors


class SliceConfig(Settings):
    """The band, laid out as eMBB | shared | URLLC, and the power split. All can be traced."""

    embb_numerology: Real = whole(1, 0, 2, doc="eMBB's PRBs are 180, 360 or 720 kHz wide")
    urllc_numerology: Real = whole(2, 0, 2, doc="URLLC's numerology, no less than eMBB's")
    embb_blocks: Real = whole(8, 0, MAX_BLOCKS, doc="Blocks for eMBB alone")
    shared_blocks: Real = whole(2, 0, MAX_BLOCKS, doc="Blocks where URLLC may puncture eMBB")
    urllc_blocks: Real = whole(2, 0, MAX_BLOCKS, doc="Blocks for URLLC alone")
    embb_power_share: Real = number(0.75, 0, 1, doc="eMBB's share of the power; URLLC has the rest")

    def check(self) -> checks.Flag:
        return super().check() & checks.at_most(
            "embb_numerology", self.embb_numerology, "urllc_numerology", self.urllc_numerology
        )

    def check_fits(self, scenario: Scenario) -> checks.Flag:
        """Like `check`, for the rule that the three parts fit in the scenario's band."""
        used = self.embb_blocks + self.shared_blocks + self.urllc_blocks
        names = "embb_blocks + shared_blocks + urllc_blocks"
        return checks.at_most(names, used, "blocks", scenario.blocks)


NUMEROLOGY_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
POWER_SHARES = (0.25, 0.5, 0.75)
SPLITS = (
    *((6, 0, 6), (8, 0, 4), (4, 0, 8), (0, 12, 0), (4, 8, 0), (0, 8, 4)),
    *((0, 4, 8), (8, 2, 2), (2, 8, 2), (2, 2, 8), (8, 4, 0), (4, 4, 4)),
)


def config_grid(
    blocks: int = 12,
    *,
    numerology_pairs: Iterable[tuple[int, int]] = NUMEROLOGY_PAIRS,
    splits: Iterable[tuple[int, int, int]] = SPLITS,
    power_shares: Iterable[float] = POWER_SHARES,
) -> SliceConfig:
    """Every combination of the choices, stacked for `vmap`: 216 configs by default.

    A split gives the proportions eMBB : shared : URLLC, and is scaled to fill `blocks`.
    """
    scaled = [scale_split(split, blocks) for split in splits]
    return stack(
        [
            SliceConfig(
                embb_numerology=pair[0],
                urllc_numerology=pair[1],
                embb_blocks=split[0],
                shared_blocks=split[1],
                urllc_blocks=split[2],
                embb_power_share=share,
            )
            for pair, split, share in itertools.product(numerology_pairs, scaled, power_shares)
        ]
    )


def scale_split(split: Sequence[int], blocks: int) -> tuple[int, ...]:
    """Whole numbers of blocks in the proportions of `split`, by largest remainders."""
    checks.require(sum(split) > 0, f"a split must have some blocks, got {tuple(split)}")
    counts, remainders = np.divmod(np.array(split) * blocks, sum(split))
    counts[np.argsort(-remainders, kind="stable")[: blocks - counts.sum()]] += 1
    return tuple(counts.tolist())


def stack(trees: Sequence[checks.Tree]) -> checks.Tree:
    """Stack configs, or scenarios of equal sizes, along a new leading axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def pick(stacked: checks.Tree, index: Any) -> checks.Tree:
    """One entry, or several, of what `stack` or `config_grid` made."""
    convert = jax.numpy.asarray if checks.is_traced(index) else np.asarray
    return jax.tree.map(lambda leaf: convert(leaf)[index], stacked)
