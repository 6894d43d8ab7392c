"""Kinds of flow, and the slices that share the band among them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jaxran import checks
from jaxran.errors import unknown
from jaxran.radio import Bursts, Files, FullBuffer, Periodic, Poisson, Xr
from jaxran.radio.model import hook
from jaxran.radio.traffic import MAX_PACKETS_PER_MS
from jaxran.run import user_code
from jaxran.settings import (
    Real,
    Settings,
    choice,
    extent,
    flag,
    label,
    number,
    part,
    series,
    size,
    text,
    whole,
)

MAX_USERS = 256  # of a cell, on one clock and in one direction
MAX_NETWORK_USERS = 10_000
MAX_FLOWS = 64
MAX_DEADLINE_MS = 60_000
TRAFFIC: dict[str, Any] = {
    "poisson": Poisson,
    "periodic": Periodic,
    "bursts": Bursts,
    "xr": Xr,
    "files": Files,
    "full_buffer": FullBuffer,
}
USUAL_PRIORITY = 90.0  # that of 5QI 9, a phone's default bearer
PLACINGS = ("users", "network_users", "devices")
LISTED = ("x_m", "y_m", "height_m", "gains_db")
LOADS = ("rate_mbps", "packets_per_ms")
_OF_PACKETS = (
    *(*LOADS, "packet_bytes", "deadline_ms", "buffer_bytes"),
    *("loss_target", "survival_ms", "availability"),
)


class Quality(NamedTuple):
    """A class of service."""

    priority: float
    deadline_ms: float  # the radio's: the standard's budget less the core network's share
    loss_target: float


# TS 23.501, table 5.7.4-1
FIVE_QI = {
    1: Quality(20, 80, 1e-2),
    2: Quality(40, 130, 1e-3),
    3: Quality(30, 30, 1e-3),
    5: Quality(10, 80, 1e-6),
    7: Quality(70, 80, 1e-3),
    8: Quality(80, 280, 1e-6),
    9: Quality(90, 280, 1e-6),
    80: Quality(68, 8, 1e-6),
    82: Quality(19, 9, 1e-4),
    83: Quality(22, 9, 1e-4),
    84: Quality(24, 25, 1e-5),
    85: Quality(21, 3, 1e-5),
    86: Quality(18, 3, 1e-4),
    87: Quality(25, 4, 1e-3),
    88: Quality(25, 9, 1e-3),
    89: Quality(25, 14, 1e-4),
    90: Quality(25, 19, 1e-4),
}


class Flow(Settings):
    """One kind of flow: its users, their traffic, and what they need. Each user has its own queue.

    Example:
        Flow(users=10, traffic="xr", rate_mbps=30, deadline_ms=10, loss_target=0.01)
    """

    users: int | None = size(
        None, 0, MAX_USERS, doc="Users in each cell. Give this, network_users or devices"
    )
    network_users: int | None = size(
        None,
        0,
        MAX_NETWORK_USERS,
        doc="Users over the whole layout, each in its strongest cell. A cell has room for twice "
        "an even share and four deviations more",
    )
    devices: str | None = text(
        None, doc="Another flow, whose users have this one too, on the same channel"
    )
    direction: str = choice("down", ("down", "up"), doc="From the station to the users, or back")
    grant: str = choice(
        "dynamic",
        ("dynamic", "configured"),
        doc="One for each block, or a standing one, whose first attempts take no CCEs in either "
        "direction",
    )
    traffic: Any = part(
        None, doc="How packets arrive: Poisson if there is a load, or a full buffer"
    )
    rate_mbps: Real = number(
        None, 0, 1e5, doc="A user's mean load. No user may pass 200 packets per ms"
    )
    packets_per_ms: Real = number(None, 0, MAX_PACKETS_PER_MS, doc="Or that load in packets")
    packet_bytes: Real = number(
        None, 1, 1e8, doc="A packet's size; if unset, 1500, or 32 in mini-slots"
    )
    deadline_ms: float | None = extent(
        None, 0, MAX_DEADLINE_MS, doc="After which a packet is lost; none if unset"
    )
    buffer_bytes: Real = number(
        None, 1, 1e12, doc="A packet that would overfill a user's buffer is lost; no limit if unset"
    )
    min_rate_mbps: Real = number(
        None, 0, 1e5, doc="The rate that satisfies a user of a flow by slot"
    )
    loss_target: Real = number(
        None,
        1e-30,
        1,
        doc="The share of its packets that a user may lose; if unset, 0.01, or 1e-5 in mini-slots",
    )
    survival_ms: Real = number(None, 0, 1e6, doc="How long the service survives a run of losses")
    availability: Real = number(
        None,
        0,
        1 - 1e-12,
        doc="The share of time that a user must be up, given survival_ms. The commands "
        "reliability and plan judge it",
    )
    user_share: Real = number(
        None,
        0.01,
        0.999,
        doc="The share of users who must meet the flow's targets in a plan; 0.95 if unset",
    )
    priority: Real = number(
        None,
        1,
        127,
        doc="A lower number goes first; 90 if unset. mlwdf weighs a user by 90 / priority, and "
        "the other built-in schedulers ignore it",
    )
    fiveqi: int | None = choice(
        None,
        FIVE_QI,
        doc="A 5QI of TS 23.501. It gives the priority, the radio's deadline and the loss target, "
        "unless they are set",
    )
    speed_kmh: Real = number(None, 0, 500, doc="Of these users; if unset, the fading model's")
    mini_slots: bool = flag(False, doc="Schedule by mini-slot, which may pre-empt other flows")
    whole_packets: bool = flag(
        False, doc="In mini-slots, never cut a packet into equal segments of up to 64 bytes"
    )
    slice: str | None = text(None, doc="The slice that holds it")
    active_users: Real = whole(
        None,
        0,
        MAX_NETWORK_USERS,
        doc="How many of users or network_users are present. It can be traced",
    )
    distances_m: Any = series(1, 1e5, doc="Each user's distance, in place of the ring")
    x_m: Any = series(-1e5, 1e5, doc="Where the first of network_users stand, towards the east")
    y_m: Any = series(-1e5, 1e5, doc="Likewise, towards the north")
    height_m: Any = series(0, 200, doc="Their heights; if unset, the model's own")
    gains_db: Any = series(
        -300, 0, doc="Their measured gains to each station, user by user; 0 keeps the model's"
    )
    room: Any = label(doc="The users listed, and the rows of a cell for them. A scenario sets it.")
    load_factors: Any = series(0, 1e6, doc="Each user's multiple of the load")
    min_rate_factors: Any = series(0, 1e6, doc="Each user's multiple of min_rate_mbps")
    cell_load_factors: Any = series(0, 1e6, doc="Each cell's multiple of the load, under a layout")

    def __post_init__(self) -> None:
        if isinstance(self.traffic, str):
            found = find_traffic(self.traffic)
            vars(self)["traffic"] = found() if isinstance(found, type) else found
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        """As for any settings. A new way to place the users or give the load replaces the old."""
        for rivals in (PLACINGS, LOADS):
            if any(changes.get(name) is not None for name in rivals):
                changes = dict.fromkeys(rivals) | changes
        return super().replace(**{self._path(name): changes[name] for name in changes})

    def field(self, name: str) -> dataclasses.Field[Any]:
        return super().field(self._path(name))

    def _path(self, name: str) -> str:
        """A field of the traffic may go by its bare name, as in a scenario file."""
        is_traffics = isinstance(self.traffic, Settings) and name in self.traffic.values()
        return f"traffic.{name}" if is_traffics and name not in self.values() else name

    @property
    def model(self) -> Any:
        """The model of traffic in force."""
        if self.traffic is not None:
            return self.traffic
        return _FULL if self.rate_mbps is None and self.packets_per_ms is None else _POISSON

    @property
    def has_packets(self) -> bool:
        """Whether it has queues, and is no full buffer."""
        return not isinstance(self.model, FullBuffer)

    @property
    def is_up(self) -> bool:
        """Whether the users send."""
        return self.direction == "up"

    @property
    def asks(self) -> bool:
        """Whether its users must request their grants."""
        return self.is_up and self.grant == "dynamic" and self.has_packets

    @property
    def longest_ms(self) -> float | None:
        """The deadline in force, if any."""
        return self._or_class("deadline_ms") if self.has_packets else None

    def target(self) -> Any:
        """The loss target in force."""
        target = self._or_class("loss_target")
        return (1e-5 if self.mini_slots else 1e-2) if target is None else target

    def rank(self) -> Any:
        """The priority in force."""
        priority = self._or_class("priority")
        return USUAL_PRIORITY if priority is None else priority

    def mean_bytes(self) -> Any:
        """The mean size of a packet."""
        if isinstance(self.model, Xr):
            return self.rate_mbps * (1e6 / 8) / self.model.frames_per_s
        usual = getattr(self.model, "packet_bytes", None) or (32.0 if self.mini_slots else 1500.0)
        return usual if self.packet_bytes is None else self.packet_bytes

    def load_per_ms(self) -> Any:
        """A user's mean packets per ms, before any factor."""
        if isinstance(self.model, Xr):
            return self.model.frames_per_s / 1000 * (self.rate_mbps > 0)
        if self.rate_mbps is not None:
            return self.rate_mbps * (1e3 / 8) / self.mean_bytes()
        return 0.0 if self.packets_per_ms is None else self.packets_per_ms

    def peak_factor(self) -> Any:
        """The busiest user's load in a burst, over `load_per_ms`."""
        peak = hook(self.model, "peak_to_mean", 1.0)
        for factors in (self.load_factors, self.cell_load_factors):
            peak = peak if factors is None else peak * factors.max(axis=-1, initial=0)
        return peak

    def check(self) -> checks.Flag:
        given = [name for name in PLACINGS if getattr(self, name) is not None]
        checks.require(
            len(given) == 1, f"give one of users, network_users and devices, got {given or 'none'}"
        )
        for name in ("distances_m", "speed_kmh", "active_users"):
            checks.require(
                self.devices is None or getattr(self, name) is None,
                f"{name} belongs to the flow whose devices these are",
            )
        for name in ("distances_m", "load_factors", "min_rate_factors"):
            is_given = getattr(self, name) is not None
            checks.require(
                not is_given or self.network_users is None, f"{name} needs users, not network_users"
            )
        self._check_listed()
        valid = super().check()
        if self.active_users is not None:
            valid &= checks.at_most(
                "active_users", self.active_users, given[0], self.value(given[0])
            )
        return valid & (self._check_packets() if self.has_packets else self._check_full_buffer())

    def _check_listed(self) -> None:
        for name in (name for name in LISTED if getattr(self, name) is not None):
            checks.require(self.network_users is not None, f"{name} needs network_users")
            checks.require(
                self.x_m is not None and self.y_m is not None, f"{name} needs x_m and y_m"
            )
            count, wanted = getattr(self, name).shape[-1], self.x_m.shape[-1]
            is_alike = count == wanted or name == "gains_db"
            checks.require(
                is_alike and count > 0, f"{name} has {count} values, and x_m has {wanted}"
            )

    def _check_full_buffer(self) -> checks.Flag:
        for name in (*_OF_PACKETS, "load_factors", "cell_load_factors"):
            checks.require(
                getattr(self, name) is None,
                f"{name} needs packets, and this flow is a full buffer: "
                "give it rate_mbps or packets_per_ms, and a traffic other than full_buffer",
            )
        return checks.require(not self.mini_slots, "mini_slots needs rate_mbps or packets_per_ms")

    def _check_packets(self) -> checks.Flag:
        loads = [name for name in LOADS if getattr(self, name) is not None]
        checks.require(len(loads) == 1, "give this traffic one of rate_mbps and packets_per_ms")
        if isinstance(self.model, Xr):
            checks.require(
                self.rate_mbps is not None and self.packet_bytes is None,
                "xr takes rate_mbps and frames_per_s, which fix packets_per_ms and packet_bytes",
            )
        checks.require(
            not self.whole_packets or (self.mini_slots and not hook(self.model, "sizes")),
            "whole_packets needs mini_slots, and packets of one size",
        )
        checks.require(
            not self.mini_slots or self.min_rate_mbps is None,
            "min_rate_mbps is for flows that are scheduled by slot: in mini-slots, set loss_target",
        )
        valid = checks.require(
            self.load_per_ms() * self.peak_factor() <= MAX_PACKETS_PER_MS * (1 + 1e-6),
            f"{loads[0]} is too high: with its factors and in a burst, no user may pass "
            f"{MAX_PACKETS_PER_MS} packets per ms"
            + "; raise packet_bytes"
            * (loads[0] == "rate_mbps"),
        )
        checks.require(
            self.availability is None or self.survival_ms is not None,
            "availability needs survival_ms, the time for which the service survives losses",
        )
        if self.buffer_bytes is not None:
            valid &= checks.at_most(
                "a packet", self.mean_bytes(), "buffer_bytes", self.buffer_bytes
            )
        return valid

    def _or_class(self, name: str) -> Any:
        value = getattr(self, name)
        return getattr(FIVE_QI[self.fiveqi], name) if value is None and self.fiveqi else value


class Slice(Settings):
    """A slice's shares of the PRBs, as TS 28.541 defines them. All can be traced.

    Example:
        Slice(min_share=0.3, max_share=0.6)
    """

    dedicated_share: Real = number(0.0, 0, 1, doc="Never lent, even when the slice is idle")
    min_share: Real = number(
        0.0,
        0,
        1,
        doc="The slice's on demand, and lent when it is not needed. It includes the dedicated "
        "share",
    )
    max_share: Real = number(1.0, 0, 1, doc="The most that the slice may use")

    def least(self) -> Any:
        """The minimum share, which includes the dedicated one."""
        return (
            self.min_share + self.dedicated_share + abs(self.min_share - self.dedicated_share)
        ) / 2

    def check(self) -> checks.Flag:
        valid = super().check()
        for name in ("dedicated_share", "min_share"):
            valid &= checks.at_most(name, getattr(self, name), "max_share", self.max_share)
        return valid


def find_traffic(name: str) -> Any:
    """A built-in model's class, or `module:name`."""
    if ":" in name:
        return user_code.load("traffic model", name)
    spelled = name.strip().lower().replace("-", "_")
    if spelled not in TRAFFIC:
        raise unknown("traffic", name, TRAFFIC)
    return TRAFFIC[spelled]


def owner_of(name: str, flows: Mapping[str, Flow]) -> str:
    """The flow that places the users of that one."""
    seen = [name]
    while (devices := flows[seen[-1]].devices) is not None:
        if devices not in flows:
            raise unknown(f"flow in the devices of {seen[-1]}", devices, flows)
        checks.require(devices not in seen, f"the devices of {' and '.join(seen)} go in a circle")
        seen.append(devices)
    return seen[-1]


def rows_of(name: str, flows: Mapping[str, Flow], cells: int) -> int:
    """The users of a flow that a cell has room for.

    Of `network_users` that are not listed, that is twice an even share and four deviations more.
    """
    flow = flows[owner_of(name, flows)]
    if flow.network_users is None:
        return flow.users or 0
    listed, room = flow.room or (0, 0)
    even = max(flow.network_users - listed, 0) / max(cells, 1)
    room += math.ceil(2 * even + 4 * np.sqrt(even))
    return min(flow.network_users, room, max(MAX_USERS, -(-flow.network_users // max(cells, 1))))


_FULL, _POISSON = FullBuffer(), Poisson()
