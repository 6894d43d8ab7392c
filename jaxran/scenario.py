"""What is simulated: a cell's users, radio conditions and demands."""

import functools
from typing import Any, Self

import jax
import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.flows import (
    MAX_DEADLINE_MS,
    MAX_FLOWS,
    MAX_NETWORK_USERS,
    MAX_USERS,
    Flow,
    Slice,
    owner_of,
    rows_of,
)
from jaxran.placing import with_room
from jaxran.radio.channel.log_distance import LogDistance
from jaxran.radio.harm import Harm
from jaxran.radio.harm.linear import Linear
from jaxran.radio.interference.coupled import Coupled
from jaxran.radio.model import Model, hook
from jaxran.radio.phy.base import Phy
from jaxran.radio.phy.nr import Nr
from jaxran.radio.phy.shannon import Shannon
from jaxran.radio.queueing import Fifo
from jaxran.radio.timing import Timing
from jaxran.radio.traffic import MAX_PACKETS_PER_MS, FullBuffer
from jaxran.radio.traffic.poisson import Poisson
from jaxran.radio.traffic.xr import Xr
from jaxran.radio.uplink import Uplink
from jaxran.settings import (
    Real,
    Settings,
    choice,
    extent,
    flag,
    naming,
    number,
    part,
    series,
    size,
    table,
    tidied,
    whole,
)
from jaxran.slices import MAX_BLOCKS

# The fields that describe the flows named embb and urllc, with each one's flow and field
OF_THE_PAIR = {
    "embb_users": ("embb", "users"),
    "min_rate_mbps": ("embb", "min_rate_mbps"),
    "min_rate_factors": ("embb", "min_rate_factors"),
    "embb_distances_m": ("embb", "distances_m"),
    "embb_active_users": ("embb", "active_users"),
    "urllc_users": ("urllc", "users"),
    "urllc_packets_per_ms": ("urllc", "packets_per_ms"),
    "packet_bytes": ("urllc", "packet_bytes"),
    "deadline_ms": ("urllc", "deadline_ms"),
    "load_factors": ("urllc", "load_factors"),
    "urllc_distances_m": ("urllc", "distances_m"),
    "urllc_active_users": ("urllc", "active_users"),
    "traffic": ("urllc", "traffic"),
}
# Each list of one value a user, and the field that counts those users
PER_USER = {
    "embb_distances_m": "embb_users",
    "urllc_distances_m": "urllc_users",
    "min_rate_factors": "embb_users",
    "load_factors": "urllc_users",
}
_OF_URLLC = ("urllc_packets_per_ms", "packet_bytes", "urllc_wait", "deadline_ms", "traffic")
_OF_MINI_SLOTS = ("block_error", "snr_threshold_db", "harm", "queue")
_OF_THE_RING = (
    *("channel", "radius_m", "min_distance_m", "embb_distances_m", "urllc_distances_m"),
    *("pathloss_db_at_1km", "pathloss_exponent", "shadowing_db"),
)


class _Unset(int):
    """A default that can be told from the same number when it is given."""


class Scenario(Settings):
    """One cell's users, radio conditions and demands. Real-valued fields can be traced.

    The eMBB and URLLC fields describe two flows, named `embb` and `urllc`. With `flows` there are
    no users but theirs, and those fields set and show the flows of these names.

    Users are uniform over the area of a ring, and equal radii fix their distance. A list has one
    value a user on its last axis.

    Example:
        Scenario(urllc_users=10, deadline_ms=1.0, phy=radio.Nr(bandwidth_mhz=20))
    """

    embb_users: int = size(6, 0, MAX_USERS, doc="Full-buffer eMBB users")
    urllc_users: int = size(4, 0, MAX_USERS, doc="URLLC users")
    blocks: int = size(
        _Unset(12),
        1,
        MAX_BLOCKS,
        doc="Bandwidth in blocks of 720 kHz; 12 make a carrier of 10 MHz, and 135 one of 100 MHz",
    )
    power_w: Real = number(1.0, 0, 1e4, doc="The base station's total power")
    radius_m: Real = number(500.0, 1, 1e5, doc="Outer radius of the ring of users")
    min_distance_m: Real = number(35.0, 1, 1e5, doc="Inner radius of the ring of users")
    pathloss_db_at_1km: Real = number(128.1, 0, 300, doc="Path loss at 1 km")
    pathloss_exponent: Real = number(3.76, 0, 10, doc="Path loss exponent")
    shadowing_db: Real = number(
        10.0, 0, 30, doc="Standard deviation of the log-normal shadowing, drawn once a user"
    )
    noise_figure_db: Real = number(9.0, 0, 100, doc="Added to thermal noise of -174 dBm/Hz")
    noise_dbm_per_prb: Real = number(None, -200, 0, doc="If set, the noise on a PRB of any width")
    min_rate_mbps: Real = number(4.0, 0, 1e5, doc="The rate that satisfies an eMBB user")
    urllc_packets_per_ms: Real = number(
        1.5, 0, MAX_PACKETS_PER_MS, doc="Mean load of one URLLC user"
    )
    packet_bytes: Real = number(32.0, 1, 1e8, doc="Size of a URLLC packet")
    block_error: Real = number(
        1e-6,
        1e-30,
        0.5,
        doc="Decoding error of a URLLC packet; under nr, the target of a first attempt",
    )
    snr_threshold_db: Real = number(5.0, -30, 60, doc="The SNR at which URLLC PRBs are sent")
    urllc_wait: bool = flag(False, doc="Let a URLLC packet wait one mini-slot before it is lost")
    deadline_ms: float | None = extent(
        None, 0, MAX_DEADLINE_MS, doc="A URLLC packet's deadline; one mini-slot, or 1 ms under nr"
    )
    rate_window_ms: int | None = size(
        None, 1, 10_000, doc="Over which an eMBB user's rate is judged; a TTI, or 100 ms under nr"
    )
    antennas: int = choice(
        1,
        (1, 2, 4),
        doc="At each user. They fade apart and are combined by maximum ratio. With an array at "
        "the station they also carry layers",
    )
    embb_distances_m: Any = series(1, 1e5, doc="Each eMBB user's distance, in place of the ring")
    urllc_distances_m: Any = series(1, 1e5, doc="Each URLLC user's distance, likewise")
    min_rate_factors: Any = series(0, 1e6, doc="Each eMBB user's multiple of min_rate_mbps")
    load_factors: Any = series(0, 1e6, doc="Each URLLC user's multiple of urllc_packets_per_ms")
    embb_active_users: Real = whole(
        None,
        0,
        MAX_NETWORK_USERS,
        doc="How many eMBB users are present; all if unset. It can be traced",
    )
    urllc_active_users: Real = whole(
        None, 0, MAX_NETWORK_USERS, doc="How many URLLC users are present, likewise"
    )
    channel: Model = part(LogDistance(), doc="Each user's mean gain")
    fading: Model = part(None, doc="Fast fading by user and PRB; under nr, tdl by default")
    blockage: Model | None = part(None, doc="What passes between a user and its station")
    traffic: Model = part(Poisson(), doc="URLLC packets by mini-slot and user")
    harm: Harm = part(Linear(), doc="What punctures cost an eMBB user")
    phy: Phy = part(Shannon(), doc="What schedulers are told, and what users decode")
    uplink: Any = part(None, doc="A `radio.Uplink`: power control and grants, for flows that go up")
    queue: Fifo = part(Fifo(), doc="How a URLLC user's packets wait")
    layout: Any = part(None, doc="A network's stations, in place of the ring and the channel")
    interference: Model | None = part(None, doc="What other cells send; coupled under a layout")
    meter: Any = part(None, doc="A `Meter` whose results come as `Metrics.extra`")
    flows: Any = table(Flow, doc="Kinds of flow by name, in place of eMBB's and URLLC's users")
    slices: Any = table(Slice, doc="The slices that flows name, with their shares of the PRBs")

    def __new__(cls, **fields: Any) -> Self:
        self = super().__new__(cls)
        if fields.get("flows") is not None:  # there a default differs from the same value, given
            vars(self)["_given"] = {name: fields[name] for name in OF_THE_PAIR if name in fields}
        return self

    def __post_init__(self) -> None:
        is_phy = isinstance(self.phy, Phy)
        checks.require(is_phy, f"phy must be a radio.Shannon or radio.Nr, got {self.phy!r}")
        if self.fading is None:
            vars(self)["fading"] = self.phy.usual_fading()
        if self.flows is not None:
            self._set_the_pair(vars(self).pop("_given"))
            if self.uplink is None and any(flow.is_up for flow in self.flows.values()):
                vars(self)["uplink"] = Uplink()
        checks.require(isinstance(self.uplink, Uplink | None), "uplink must be a radio.Uplink")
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
        if isinstance(phy, Phy) and (phy.replace(**of_phy) if of_phy else phy).fixed_blocks():
            changes = {"blocks": Scenario.blocks, **changes}  # the carrier decides them
        is_usual = not checks.is_traced(self.fading) and self.fading == self.phy.usual_fading()
        if isinstance(phy, Phy) and is_usual:
            changes = {"fading": phy.usual_fading(), **changes}
        return super().replace(**changes)

    def _rebuilt(self, changes: dict[str, Any]) -> Self:
        has_flows = changes.get("flows", self.flows) is not None
        kept = {k: v for k, v in self.values().items() if not (has_flows and k in OF_THE_PAIR)}
        return type(self)(**kept | changes)

    def _set_the_pair(self, given: dict[str, Any]) -> None:
        """Hand the eMBB and URLLC fields that were given to their flows, and show those flows."""
        flows = tidied(self.field("flows"), self.flows)
        changes: dict[str, Any] = {}
        for name, value in given.items():
            flow, field = OF_THE_PAIR[name]
            checks.require(
                flow in flows or (field == "users" and value == 0),
                f"{name} sets the flow named {flow}, and the flows are {', '.join(flows)}",
            )
            changes |= {f"{flow}.{field}": value} if flow in flows else {}
        vars(self)["flows"] = flows = with_room(flows.replace(**changes), self.layout)
        shown = {name: self.field(name).default for name in OF_THE_PAIR}
        for name in ("embb", "urllc"):
            shown[f"{name}_users"] = self.rows().get(name, 0)
            if (each := flows.get(name)) is not None:
                own = {k: getattr(each, f) for k, (flow, f) in OF_THE_PAIR.items() if flow == name}
                shown |= {k: v for k, v in own.items() if v is not None and k != f"{name}_users"}
        if (urllc := flows.get("urllc")) is not None and urllc.mini_slots:
            shown |= {"urllc_packets_per_ms": urllc.load_per_ms(), "deadline_ms": urllc.longest_ms}
        if "embb" in flows and flows["embb"].min_rate_mbps is None:
            shown["min_rate_mbps"] = 0.0
        vars(self).update(shown)

    def all_flows(self) -> dict[str, Flow]:
        """`flows`, or else the two that the eMBB and URLLC fields describe."""
        if self.flows is not None:
            return dict(self.flows)
        pair = {"embb": _EMBB, "urllc": _URLLC}
        for name, (flow, field) in OF_THE_PAIR.items():
            pair[flow] = pair[flow].unchecked(**{field: getattr(self, name)})
        if self.deadline_ms is None:
            timing = self.phy.timing()
            waiting_ms = self.urllc_wait / timing.ticks
            pair["urllc"] = pair["urllc"].unchecked(deadline_ms=timing.deadline_ms + waiting_ms)
        return pair

    def rows(self) -> dict[str, int]:
        """The users that a cell has room for, by flow."""
        flows, cells = self.all_flows(), 0 if self.layout is None else self.layout.cells
        return {name: rows_of(name, flows, cells) for name in flows}

    def users_by(self, mini_slots: bool, up: bool = False) -> int:
        """The rows of all the flows on one clock, in one direction."""
        each = zip(self.all_flows().values(), self.rows().values(), strict=True)
        return sum(n for flow, n in each if (flow.mini_slots, flow.is_up) == (mini_slots, up))

    def timing(self, mini_slots: bool, up: bool = False) -> Timing:
        """That clock."""
        phy: Any = self.phy
        return phy.uplink_timing(mini_slots, self.uplink) if up else phy.timing(mini_slots)

    def unloaded_latency_ms(self, name: str) -> np.ndarray:
        """[ticks of the frame] the latency of a flow's packets in an empty cell, by their arrival.

        Example:
            Scenario(phy=radio.Nr(tdd_pattern="DDDSU")).unloaded_latency_ms("urllc").max()
        """
        flow = self.all_flows()[name]
        timing = self.timing(flow.mini_slots, flow.is_up)
        return timing.latency_ms(timing.waits(flow.asks))

    def weighted_users(self, name: str) -> Any:
        """A flow's users in a mean cell, each counted by its multiple of the load."""
        flows = self.all_flows()
        flow, owner = flows[name], flows[owner_of(name, flows)]
        users: Any = self.rows()[name]
        if owner.network_users is not None:
            users = owner.network_users if owner.active_users is None else owner.active_users
            users = users / self.layout.cells
        elif flow.load_factors is not None or owner.active_users is not None:
            active = users if owner.active_users is None else owner.active_users
            users = (_scaled(1.0, flow.load_factors) * (np.arange(users) < _column(active))).sum(-1)
        return users if flow.cell_load_factors is None else users * flow.cell_load_factors.mean(-1)

    @property
    def is_pair(self) -> bool:
        """Whether its flows are the papers': a full buffer by slot, and packets by mini-slot."""
        usual = {"embb": (False, False, False), "urllc": (True, True, False)}
        kinds = {k: (f.mini_slots, f.has_packets, f.is_up) for k, f in self.all_flows().items()}
        return self.slices is None and kinds.items() <= usual.items()

    def listed_distances_m(self) -> dict[str, Any]:
        """The lists of users' distances that are given, by the name of their field."""
        spelled = "{}_distances_m" if self.flows is None else "{}: distances_m"
        flows = self.all_flows().items()
        return {spelled.format(k): f.distances_m for k, f in flows if f.distances_m is not None}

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
        """Whether errors in mini-slots are drawn. If not, they are `block_error` for sure."""
        return not self.phy.errs_at_target() or self.is_coupled

    def undrawn_error(self) -> Any:
        """The share of delivered packets that is lost in decoding on top of those counted."""
        return self.block_error * (not self.draws_errors)

    def check_coverage(self) -> None:
        """Refuse a layout with a cell that hardly any user would choose."""
        if self.layout is not None:
            _check_coverage(self.layout)

    @classmethod
    def paper(cls, **fields: Any) -> Self:
        """Setayesh et al.'s setting: -110 dBm of noise on every PRB, whatever its width.

        That gives a PRB of 720 kHz 6 dB over one of 180 kHz that physics does not. So it is for
        reproducing the paper, and is not the default.

        Example:
            Scenario.paper(urllc_packets_per_ms=4)
        """
        return cls(**{"noise_dbm_per_prb": -110.0, **fields})

    def min_rates_mbps(self) -> Any:
        """[eMBB users] each user's minimum rate, or [] if they are all the same."""
        return _scaled(self.min_rate_mbps, self.min_rate_factors)

    def loads_per_ms(self) -> Any:
        """[URLLC users] each user's mean load, or [] if they are all the same."""
        return _scaled(self.urllc_packets_per_ms, self.load_factors)

    def total_load_per_ms(self) -> Any:
        """The mean load of all URLLC users together."""
        return self.urllc_packets_per_ms * (self.urllc_users and self.weighted_users("urllc"))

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

        for name, reason in self.phy.without_effect().items():
            note(reason, f"phy.{name}")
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
        if all(placed) and self.flows is None:
            note("when every user's distance is listed", "radius_m", "min_distance_m")
        if self.flows is None and not self.embb_users:
            note("with no eMBB users", "min_rate_mbps")
        if self.flows is None and not self.urllc_users:
            note("with no URLLC users", *_OF_URLLC)
        if not any(self.users_by(False, up) for up in (False, True)):
            note("with no eMBB users", "rate_window_ms", "harm")
        if not any(self.users_by(True, up) for up in (False, True)):
            note("with no URLLC users", *_OF_MINI_SLOTS)
        ways = {flow.direction for flow in self.all_flows().values()}
        if self.uplink is not None and "up" not in ways:
            note("with no flow in the uplink", "uplink")
        if "down" not in ways and self.phy.has_free_control() and self.layout is not None:
            note("with no flow in the downlink", "power_w", "noise_figure_db")
        if not (self.is_pair or (self.users_by(True) and self.users_by(False))):
            note("when all flows are on one clock", "embb_power_share")
        for name, flow in (self.flows or {}).items():
            if self.layout is not None:
                note("under a layout", f"flows.{name}.distances_m")
            if not hasattr(self.fading, "speed_kmh"):
                note("under this fading model", f"flows.{name}.speed_kmh")
            if not flow.is_up and self.phy.has_free_control():
                note("in the downlink, while control is free", f"flows.{name}.grant")
            if flow.mini_slots:
                note("in mini-slots, which go by deadline", f"flows.{name}.priority")
        return reasons

    def models(self) -> dict[str, Any]:
        """The swappable parts that are set, by field."""
        parts = (name for name in self.values() if self.field(name).metadata["kind"] == "part")
        return {name: getattr(self, name) for name in parts if getattr(self, name) is not None}

    def parts(self) -> list[Any]:
        """Those parts, and every flow's traffic."""
        return [*self.models().values(), *(flow.model for flow in self.all_flows().values())]

    def highest_load(self) -> Any:
        """The `urllc_packets_per_ms` at which the busiest user's bursts reach the limit."""
        peak = getattr(self.traffic, "peak_to_mean", 1.0)
        if self.load_factors is not None:
            peak = peak * self.load_factors.max(axis=-1, initial=0)
        return MAX_PACKETS_PER_MS / (jax.numpy if checks.is_traced(peak) else np).maximum(peak, 1)

    def with_load_times(self, factor: Any) -> Self:
        """The scenario with `factor` times the load of each flow, up to the highest allowed."""
        if self.flows is None:
            load = jax.numpy.minimum(self.urllc_packets_per_ms * factor, self.highest_load())
            return self.replace(urllc_packets_per_ms=load)
        changes = {}
        for name, flow in self.flows.items():
            if flow.has_packets:
                field = "packets_per_ms" if flow.rate_mbps is None else "rate_mbps"
                peak = jax.numpy.maximum(flow.load_per_ms() * flow.peak_factor(), 1e-9)
                bounded = jax.numpy.minimum(factor, MAX_PACKETS_PER_MS / peak)
                changes[f"flows.{name}.{field}"] = getattr(flow, field) * bounded
        return self.replace(**changes)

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
        for name in ("embb", "urllc"):
            if (active := getattr(self, f"{name}_active_users")) is not None and self.flows is None:
                users = getattr(self, f"{name}_users")
                valid &= checks.at_most(f"{name}_active_users", active, f"{name}_users", users)
        if self.flows is None:
            checks.require(self.slices is None, "slices need flows that name them: add [flows]")
            checks.require(
                not isinstance(self.traffic, Xr | FullBuffer),
                "the traffic xr or full_buffer needs a flow of its own: add [flows]",
            )
            self._check_deadline()
            return valid
        return valid & self._check_flows()

    def _check_flows(self) -> checks.Flag:
        checks.require(0 < len(self.flows) <= MAX_FLOWS, f"flows must have 1 to {MAX_FLOWS} names")
        checks.require(not self.urllc_wait, "with flows, set deadline_ms in place of urllc_wait")
        rows, slices = self.rows(), self.slices or {}
        for name, flow in self.flows.items():
            with naming(name):
                self._check_flow(flow, rows[name])
        for mini_slots, clock in enumerate(("slot", "mini-slot")):
            users = max(self.users_by(bool(mini_slots), up) for up in (False, True))
            checks.at_most(f"the users of a cell's flows by {clock}", users, "the limit", MAX_USERS)
        checks.require(
            type(self.queue) is Fifo
            or all(f.whole_packets for f in self.flows.values() if f.mini_slots and not f.is_up),
            "a queue of your own counts packets: set whole_packets for each flow in mini-slots",
        )
        least = sum(each.least() for each in slices.values())
        return checks.require(
            least <= 1 + 1e-6, "the slices' minimum and dedicated shares add up to more than 1"
        )

    def _check_flow(self, flow: Flow, rows: int) -> None:
        if flow.slice is not None and flow.slice not in (self.slices or ()):
            raise unknown("slice", flow.slice, self.slices or ())
        for name in ("network_users", "cell_load_factors"):
            is_met = getattr(flow, name) is None or self.layout is not None
            checks.require(is_met, f"{name} needs a layout, such as uma")
        lengths = dict.fromkeys(
            ("distances_m", "load_factors", "min_rate_factors"), (rows, "users")
        )
        lengths["cell_load_factors"] = (self.layout and self.layout.cells, "cells")
        for name, (wanted, noun) in lengths.items():
            if (values := getattr(flow, name)) is not None:
                count = values.shape[-1]
                checks.require(count == wanted, f"{name} has {count} values for {wanted} {noun}")
        if flow.is_up:
            self._check_uplink(flow)
        if flow.longest_ms is not None:
            _check_reach(flow.longest_ms, self.timing(flow.mini_slots, flow.is_up), flow.asks)

    def _check_uplink(self, flow: Flow) -> None:
        if not isinstance(self.phy, Nr):
            raise InputError('direction = "up" needs the NR link: set model = "nr" under [phy]')
        self.phy.check_uplink(flow.mini_slots, self.uplink)
        checks.require(
            not self.is_coupled or type(self.interferers) is Coupled,
            'direction = "up" cannot run under a coupled model of interference of your own',
        )

    def _check_deadline(self) -> None:
        timing = self.phy.timing()
        checks.require(
            self.deadline_ms is None or not self.urllc_wait,
            "urllc_wait is a deadline of two mini-slots: set it or deadline_ms, not both",
        )
        _check_reach(timing.deadline_ms if self.deadline_ms is None else self.deadline_ms, timing)


_EMBB = Flow(users=0)
_URLLC = Flow(users=0, packets_per_ms=0, mini_slots=True, whole_packets=True)


def _check_reach(deadline_ms: float, timing: Timing, asks: bool = False) -> None:
    wait = timing.waits(asks).min()
    checks.require(
        timing.ages(deadline_ms) > wait,
        f"deadline_ms = {deadline_ms:g} cannot be met: this link takes up to "
        f"{timing.latency_ms(wait):.3f} ms with no waiting"
        + ' but for a requested grant; try grant = "configured"'
        * asks,
    )


@functools.lru_cache(maxsize=32)
def _check_coverage(layout: Any) -> None:
    layout.check_coverage()


def _scaled(value: Any, factors: Any) -> Any:
    if factors is None:
        return value
    return _column(value) * factors


def _column(value: Any) -> Any:
    return value[..., None] if np.ndim(value) else value
