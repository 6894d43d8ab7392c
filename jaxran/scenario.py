"""What is simulated: a cell's users, radio conditions and demands."""

import functools
from typing import Any, Self

import jax
import numpy as np

from jaxran import checks
from jaxran.radio.channel.log_distance import LogDistance
from jaxran.radio.fading.rayleigh import Rayleigh
from jaxran.radio.harm import Harm
from jaxran.radio.harm.linear import Linear
from jaxran.radio.interference.coupled import Coupled
from jaxran.radio.model import Model, hook
from jaxran.radio.phy.shannon import Shannon
from jaxran.radio.queueing import Fifo
from jaxran.radio.traffic.poisson import MAX_PACKETS_PER_MS, Poisson
from jaxran.settings import Real, Settings, choice, extent, flag, number, part, series, size
from jaxran.slices import MAX_BLOCKS

MAX_USERS = 256
MAX_DEADLINE_MS = 100
# Each list of one value a user, and the field that counts those users
PER_USER = {
    "embb_distances_m": "embb_users",
    "urllc_distances_m": "urllc_users",
    "min_rate_factors": "embb_users",
    "load_factors": "urllc_users",
}
_OF_URLLC = (
    *("urllc_packets_per_ms", "packet_bytes", "block_error", "snr_threshold_db", "urllc_wait"),
    *("deadline_ms", "traffic", "harm", "queue"),
)
_OF_THE_RING = (
    *("channel", "radius_m", "min_distance_m", "embb_distances_m", "urllc_distances_m"),
    *("pathloss_db_at_1km", "pathloss_exponent", "shadowing_db"),
)


class _Unset(int):
    """A default that can be told from the same number when it is given."""


class Scenario(Settings):
    """One cell's users, radio conditions and demands. Real-valued fields can be traced.

    The manual's page on the model lists every field with its default and its range.

    Example:
        Scenario(urllc_users=10, deadline_ms=1.0, phy=radio.Nr(bandwidth_mhz=20))
    """

    embb_users: int = size(6, 0, MAX_USERS, doc="Full-buffer eMBB users")
    urllc_users: int = size(4, 0, MAX_USERS, doc="URLLC users")
    blocks: int = size(_Unset(12), 1, MAX_BLOCKS, doc="Bandwidth in blocks of 720 kHz")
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
    deadline_ms: float | None = extent(
        None, 0, MAX_DEADLINE_MS, doc="A URLLC packet's deadline; one mini-slot, or 1 under nr"
    )
    rate_window_ms: int | None = size(
        None, 1, 10_000, doc="Over which an eMBB user's rate is judged; a TTI, or 100 under nr"
    )
    antennas: int = choice(1, (1, 2, 4), doc="At each user, combined by maximum ratio")
    embb_distances_m: Any = series(1, 1e5, doc="Each eMBB user's distance, in place of the ring")
    urllc_distances_m: Any = series(1, 1e5, doc="Each URLLC user's distance, likewise")
    min_rate_factors: Any = series(0, 1e6, doc="Each eMBB user's multiple of min_rate_mbps")
    load_factors: Any = series(0, 1e6, doc="Each URLLC user's multiple of urllc_packets_per_ms")
    channel: Model = part(LogDistance(), doc="Each user's mean gain")
    fading: Model = part(Rayleigh(), doc="Fast fading by user and PRB")
    traffic: Model = part(Poisson(), doc="URLLC packets by mini-slot and user")
    harm: Harm = part(Linear(), doc="What punctures cost an eMBB user")
    phy: Shannon = part(Shannon(), doc="What schedulers are told, and what users decode")
    queue: Fifo = part(Fifo(), doc="How a URLLC user's packets wait")
    layout: Any = part(None, doc="A network's stations, in place of the ring and the channel")
    interference: Model | None = part(None, doc="What other cells send; coupled under a layout")
    meter: Any = part(None, doc="A `Meter` whose results come as `Metrics.extra`")

    def __post_init__(self) -> None:
        is_phy = isinstance(self.phy, Shannon)
        checks.require(is_phy, f"phy must be a radio.Shannon or a subclass, got {self.phy!r}")
        checks.require(isinstance(self.queue, Fifo), "queue must be a radio.Fifo or a subclass")
        if (blocks := self.phy.fixed_blocks()) is not None:
            checks.require(
                self.blocks == blocks or isinstance(self.blocks, _Unset),
                f"blocks = {self.blocks} contradicts the phy's bandwidth_mhz, which gives {blocks}",
            )
            vars(self)["blocks"] = blocks
        if (strongest_w := getattr(self.layout, "power_w", None)) is not None:
            vars(self)["power_w"] = strongest_w
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        of_phy = {name[4:]: value for name, value in changes.items() if name.startswith("phy.")}
        phy = changes.get("phy", self.phy)
        if isinstance(phy, Shannon) and (phy.replace(**of_phy) if of_phy else phy).fixed_blocks():
            changes = {"blocks": Scenario.blocks, **changes}  # the carrier decides them
        return super().replace(**changes)

    @property
    def ages(self) -> int:
        """The mini-slots in which a URLLC packet can be sent, that of its arrival included."""
        timing = self.phy.timing()
        if self.deadline_ms is None:
            return timing.ages(timing.deadline_ms) + self.urllc_wait
        return timing.ages(self.deadline_ms)

    @property
    def interferers(self) -> Model | None:
        """The model of interference in force."""
        if self.interference is None and self.layout is not None:
            return Coupled()
        return self.interference

    @property
    def is_coupled(self) -> bool:
        """Whether interference depends on what cells really send."""
        return hook(self.interferers, "coupled", False)

    @property
    def network_cells(self) -> int:
        """The cells that are simulated together, or 0 if each cell stands alone."""
        return self.layout.cells if self.is_coupled and self.layout is not None else 0

    @property
    def draws_errors(self) -> bool:
        """Whether URLLC's decoding errors are drawn. If not, they are `block_error` for sure."""
        return type(self.phy) is not Shannon or self.is_coupled

    def undrawn_error(self) -> Any:
        """The share of delivered packets that is lost in decoding on top of those counted."""
        return self.block_error * (not self.draws_errors)

    def check_coverage(self) -> None:
        """Refuse a layout with a cell that hardly any user would choose."""
        if self.layout is not None:
            _check_coverage(self.layout)

    @classmethod
    def paper(cls, **fields: Any) -> Self:
        """Setayesh et al.'s setting: -110 dBm of noise on every PRB, whatever its width."""
        return cls(**{"noise_dbm_per_prb": -110.0, **fields})

    def min_rates_mbps(self) -> Any:
        """[eMBB users] each user's minimum rate, or [] if they are all the same."""
        return _scaled(self.min_rate_mbps, self.min_rate_factors)

    def loads_per_ms(self) -> Any:
        """[URLLC users] each user's mean load, or [] if they are all the same."""
        return _scaled(self.urllc_packets_per_ms, self.load_factors)

    def total_load_per_ms(self) -> Any:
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
        if self.layout is not None:
            note("under a layout", *_OF_THE_RING)
            for name, reason in getattr(self.layout, "without_effect", dict)().items():
                note(reason, f"layout.{name}")
        if getattr(self.layout, "power_w", None) is not None:
            note("while each station has its own power", "power_w")
        if self.noise_dbm_per_prb is not None:
            note("while noise_dbm_per_prb is set", "noise_figure_db")
        placed = [
            getattr(self, f"{name}_distances_m") is not None or not getattr(self, f"{name}_users")
            for name in ("embb", "urllc")
        ]
        if all(placed):
            note("when every user's distance is listed", "radius_m", "min_distance_m")
        if not self.embb_users:
            note("with no eMBB users", "min_rate_mbps", "rate_window_ms", "harm")
        if not self.urllc_users:
            note("with no URLLC users", *_OF_URLLC)
        return reasons

    def models(self) -> dict[str, Any]:
        """The swappable parts that are set, by field."""
        parts = (name for name in self.values() if self.field(name).metadata["kind"] == "part")
        return {name: getattr(self, name) for name in parts if getattr(self, name) is not None}

    def highest_load(self) -> Any:
        """The `urllc_packets_per_ms` at which the busiest user's bursts reach the limit."""
        peak = getattr(self.traffic, "peak_to_mean", 1.0)
        if self.load_factors is not None:
            peak = peak * self.load_factors.max(axis=-1, initial=0)
        return MAX_PACKETS_PER_MS / (jax.numpy if checks.is_traced(peak) else np).maximum(peak, 1)

    def with_load_times(self, factor: Any) -> Self:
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
        self._check_deadline()
        return valid

    def _check_deadline(self) -> None:
        timing = self.phy.timing()
        checks.require(
            self.deadline_ms is None or not self.urllc_wait,
            "urllc_wait is a deadline of two mini-slots: set it or deadline_ms, not both",
        )
        deadline_ms = timing.deadline_ms if self.deadline_ms is None else self.deadline_ms
        checks.require(
            self.ages >= 1,
            f"deadline_ms = {deadline_ms:g} cannot be met: this link takes up to "
            f"{timing.first_ms:.3f} ms with no waiting",
        )


@functools.lru_cache(maxsize=32)
def _check_coverage(layout: Any) -> None:
    with jax.ensure_compile_time_eval():  # the layout is concrete, but a caller may be tracing
        layout.check_coverage()


def _scaled(value: Any, factors: Any) -> Any:
    if factors is None:
        return value
    return (value[..., None] if np.ndim(value) else value) * factors
