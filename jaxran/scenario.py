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
from jaxran.settings import Settings, derived, flag, number, part, series, size, whole

MAX_USERS = 256
MAX_BLOCKS = 275
# Each list of one value a user, and the field that counts those users
PER_USER = {
    "embb_distances_m": "embb_users",
    "urllc_distances_m": "urllc_users",
    "min_rate_factors": "embb_users",
    "load_factors": "urllc_users",
}
_OF_URLLC = (
    *("urllc_packets_per_ms", "packet_bytes", "block_error", "snr_threshold_db", "urllc_wait"),
    *("traffic", "harm"),
)
COUNTS = {"embb_blocks": 8, "shared_blocks": 2, "urllc_blocks": 2}  # the default proportions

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

    def total_load_per_ms(self) -> Real:
        """The mean load of all URLLC users together."""
        factors = self.urllc_users if self.load_factors is None else self.load_factors.sum(axis=-1)
        return self.urllc_packets_per_ms * factors

    def without_effect(self) -> dict[str, str]:
        """The settings that cannot change this scenario's results, each with the reason.

        Names are those of `Scenario` and `SliceConfig`, or dotted ones of a model.
        """
        reasons: dict[str, str] = {}

        def note(reason: str, *names: str) -> None:
            for name in names:
                reasons.setdefault(name, reason)
                if isinstance(model := getattr(self, name, None), Settings):
                    reasons.update({f"{name}.{field}": reason for field in model.values()})

        for name, model in self.models().items():
            note(f"under this {name} model", *getattr(model, "ignores", ()))
        if self.noise_dbm_per_prb is not None:
            note("while noise_dbm_per_prb is set", "noise_figure_db")
        placed = [
            getattr(self, f"{name}_distances_m") is not None or not getattr(self, f"{name}_users")
            for name in ("embb", "urllc")
        ]
        if all(placed):
            note("when every user's distance is listed", "radius_m", "min_distance_m")
        if not self.embb_users:
            note("with no eMBB users", "min_rate_mbps", "harm")
        if not self.urllc_users:
            note("with no URLLC users", *_OF_URLLC)
        return reasons

    def models(self) -> dict[str, Any]:
        """The swappable parts that are set, by field."""
        parts = (name for name in self.values() if self.field(name).metadata["kind"] == "part")
        return {name: getattr(self, name) for name in parts if getattr(self, name) is not None}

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
        for model in self.models().values():
            if hasattr(model, "check_in"):
                valid &= model.check_in(self)
        return valid


def _scaled(value: Real, factors: Real) -> Real:
    if factors is None:
        return value
    return (value[..., None] if np.ndim(value) else value) * factors


class SliceConfig(Settings):
    """The band, laid out as eMBB | shared | URLLC, and the power split. All can be traced.

    Counts of blocks that are left out share the rest of the band as 8 : 2 : 2. They read as those
    proportions until `fitted` puts them in a band.
    """

    embb_numerology: Real = whole(1, 0, 2, doc="eMBB's PRBs are 180, 360 or 720 kHz wide")
    urllc_numerology: Real = whole(2, 0, 2, doc="URLLC's numerology, no less than eMBB's")
    embb_blocks: Real = whole(None, 0, MAX_BLOCKS, doc="Blocks for eMBB alone")
    shared_blocks: Real = whole(None, 0, MAX_BLOCKS, doc="Blocks where URLLC may puncture eMBB")
    urllc_blocks: Real = whole(None, 0, MAX_BLOCKS, doc="Blocks for URLLC alone")
    embb_power_share: Real = number(0.75, 0, 1, doc="eMBB's share of the power; URLLC has the rest")
    left_out: Real = derived(doc="One bit for each count of blocks that was not given")

    def __post_init__(self) -> None:
        bits = 0 if self.left_out is None else self.left_out
        for bit, (name, share) in enumerate(COUNTS.items()):
            if getattr(self, name) is None:
                vars(self)[name], bits = share, bits | 1 << bit
        vars(self)["left_out"] = bits if checks.is_traced(bits) or np.any(bits) else None
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        given = sum(1 << bit for bit, name in enumerate(COUNTS) if name in changes)
        bits = None if self.left_out is None or given == 7 else self.left_out & (7 - given)
        return super().replace(**{"left_out": bits, **changes})

    def fitted(self, scenario: Scenario) -> Self:
        """The same config with every count given: those left out fill the scenario's band."""
        if self.left_out is None:
            return self
        counts = _counts(self)
        xp = jax.numpy if checks.is_traced([counts, self.left_out]) else np
        is_open = (xp.asarray(self.left_out)[..., None] >> np.arange(3)) & 1 > 0
        given = xp.where(is_open, 0, counts)
        rest = xp.maximum(scenario.blocks - given.sum(axis=-1, keepdims=True), 0)
        return self._with(given + _apportion(xp.where(is_open, counts, 0), rest))

    def rescaled(self, old_blocks: int, new_blocks: int) -> Self:
        """The same proportions in another band, if the counts fill the old one."""
        counts = _counts(self)
        fills = counts.sum(axis=-1) == old_blocks
        fills &= self.left_out is None or self.left_out == 0
        scaled = np.where(fills[..., None], _apportion(counts, new_blocks), counts)
        return self._with(scaled).replace(left_out=self.left_out)

    def _with(self, counts: Any) -> Self:
        return self.replace(**{name: counts[..., i] for i, name in enumerate(COUNTS)})

    def check(self) -> checks.Flag:
        return super().check() & checks.at_most(
            "embb_numerology", self.embb_numerology, "urllc_numerology", self.urllc_numerology
        )

    def check_fits(self, scenario: Scenario) -> checks.Flag:
        """Like `check`, for the rule that the three parts fit in the scenario's band."""
        used = _counts(self.fitted(scenario)).sum(axis=-1)
        names = "embb_blocks + shared_blocks + urllc_blocks"
        return checks.at_most(names, used, "blocks", scenario.blocks)


def _counts(config: SliceConfig) -> Any:
    """[..., 3] the config's counts of blocks."""
    counts = [getattr(config, name) for name in COUNTS]
    xp = jax.numpy if checks.is_traced(counts) else np
    return xp.stack(xp.broadcast_arrays(*counts), axis=-1).astype(int)


def _apportion(shares: Any, total: Any) -> Any:
    """[..., 3] whole numbers that sum to `total`, by largest remainders. No shares get nothing."""
    whole = shares.sum(axis=-1, keepdims=True)
    counts, remainders = divmod(shares * total, whole + (whole == 0))
    claim = 3 * remainders - np.arange(3)  # ties go to the first
    place = (claim[..., None, :] > claim[..., None]).sum(axis=-1)
    return counts + ((place < total - counts.sum(axis=-1, keepdims=True)) & (whole > 0))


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
    return tuple(_apportion(np.array(split), blocks).tolist())


def stack(trees: Sequence[checks.Tree]) -> checks.Tree:
    """Stack configs, or scenarios of equal sizes, along a new leading axis."""

    def join(*leaves: Any) -> Any:
        if all(leaf is None for leaf in leaves):
            return None
        if isinstance(trees[0], SliceConfig):  # only some of them may have left counts out
            return np.stack([0 if leaf is None else leaf for leaf in leaves])
        checks.require(
            all(leaf is not None for leaf in leaves), "a field that one entry sets, all must set"
        )
        return np.stack(leaves)

    return jax.tree.map(join, *trees, is_leaf=lambda node: node is None)


def pick(stacked: checks.Tree, index: Any) -> checks.Tree:
    """One entry, or several, of what `stack` or `config_grid` made."""
    convert = jax.numpy.asarray if checks.is_traced(index) else np.asarray
    return jax.tree.map(lambda leaf: convert(leaf)[index], stacked)
