"""The shape of a cell: its lanes, and which rows of their arrays are which flow's users.

A lane is a clock in one direction, with a scheduler. Each of its rows is one user of one flow, so
more kinds of flow add rows and no code. A user's channel is drawn in its home: the lane of the flow
that places it. Everything here is known before a run.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxran import checks
from jaxran.flows import Flow, owner_of
from jaxran.radio import Fifo
from jaxran.radio.model import hook
from jaxran.radio.phy import Rules
from jaxran.radio.timing import Timing
from jaxran.scenario import Scenario

CLOCKS = ("embb", "urllc")  # by slot and by mini-slot, each named for the papers' flow on it
LANES = (*CLOCKS, "embb_up", "urllc_up")
EXACT_AGES = 32  # ticks of waiting that results tell apart. Past them an octave has 8 bins.
FEW_AGES = 16  # rows of `waiting` for a scheduler that does without exact ages
_REMEMBERED, _LONGEST = 2048, 2**17  # ticks, with no deadline: in the history, and in the bins
_MOST_HISTORY = 2**24  # ticks x rows of one cell


class Member(NamedTuple):
    """One flow in its lane."""

    name: str
    rows: int
    home: str
    first: int  # the row of its first user in that home
    life: int  # the ticks in which a packet can be sent; 0 with no deadline
    slice: int
    has_packets: bool
    whole_packets: bool
    sizes_vary: bool
    survives: bool  # whether it has a survival time
    asks: bool  # whether its users request their grants
    is_configured: bool  # whether they have standing ones


@dataclasses.dataclass(frozen=True)
class Lane:
    """The flows that share a clock and a scheduler."""

    name: str
    members: tuple[Member, ...]
    timing: Timing
    own_queue: bool  # whether a user's rule orders its queues
    draws_errors: bool
    rules: Rules

    @property
    def mini_slots(self) -> bool:
        """Whether its ticks are mini-slots."""
        return clock_of(self.name) == "urllc"

    @property
    def up(self) -> bool:
        """Whether its users send."""
        return is_up(self.name)

    @property
    def rows(self) -> int:
        """Users of all its flows."""
        return sum(member.rows for member in self.members)

    def by_row(self, field: str) -> np.ndarray:
        """[rows] a field of `Member`."""
        values = [getattr(member, field) for member in self.members]
        return np.repeat(values, [member.rows for member in self.members])

    def some(self, field: str) -> bool:
        """Whether a field of `Member` holds for any of its flows."""
        return any(getattr(member, field) for member in self.members)

    def span(self, flow: str) -> slice:
        """A flow's rows."""
        ends = np.cumsum([0, *(member.rows for member in self.members)]).tolist()
        number = [member.name for member in self.members].index(flow)
        return slice(ends[number], ends[number + 1])

    @property
    def is_segmented(self) -> bool:
        """Whether a packet may span several blocks."""
        return not all(member.whole_packets for member in self.members)

    @property
    def longest(self) -> int:
        """The ticks for which a packet's age is known exactly."""
        return max(m.life or _REMEMBERED if m.has_packets else 0 for m in self.members)

    @property
    def is_endless(self) -> bool:
        """Whether some packets have no deadline."""
        return any(member.has_packets and not member.life for member in self.members)

    @property
    def retry_rows(self) -> int:
        """How many ticks back a block can lie that will go again; 0 if none ever does."""
        timing, last = self.timing, max(member.life or np.inf for member in self.members)
        if not self.draws_errors or timing.attempts == 1 or min(timing.retry_after) >= last:
            return 0
        return int(
            max(min(timing.longest_retry(), last - 1), 0 if self.mini_slots else timing.ticks)
        )

    @functools.cached_property
    def bins(self) -> np.ndarray:
        """The least age in each bin of latencies, and then the end of the last."""
        end = max(self.longest, _LONGEST * self.is_endless, 1)
        octaves = [np.arange(2**n, 2 ** (n + 1), 2 ** (n - 3)) for n in range(5, end.bit_length())]
        starts = np.concatenate([np.arange(EXACT_AGES), *octaves])
        return np.append(starts[starts < end], end)

    def marks(self, exact: bool) -> np.ndarray:
        """[marks, rows] the ages from which each row of a problem's `waiting` counts packets.

        A flow with a shorter deadline counts as older by the difference.
        """
        ahead = self.longest - np.where(self.by_row("life") > 0, self.by_row("life"), self.longest)
        ages = np.arange(self.longest)
        if not exact and self.longest > FEW_AGES:
            spread = np.geomspace(FEW_AGES / 2, self.longest, FEW_AGES // 2, endpoint=False)
            edges = np.unique(ahead)[::-1][: FEW_AGES // 4]
            ages = np.unique(np.r_[: FEW_AGES // 2, edges, spread[len(edges) - 1 :].astype(int)])
        return np.maximum(ages[:, None] - ahead, 0)


class Home(NamedTuple):
    """The users whom one lane's flows place."""

    name: str
    flows: tuple[tuple[str, int], ...]  # each with its rows
    lanes: tuple[str, ...]  # in which they have flows, this one first
    like: tuple[str, ...]  # for each of those, the first that has the same frequencies

    @property
    def read(self) -> tuple[str, ...]:
        """The lanes on whose PRBs the fading is worked out."""
        return tuple(dict.fromkeys(self.like))

    @property
    def users(self) -> int:
        """How many there is room for."""
        return sum(rows for _, rows in self.flows)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Structure:
    """All that sets the shapes and the steps of a scenario's slot."""

    lanes: tuple[Lane, ...]  # those that have rows
    homes: tuple[Home, ...]
    flows: tuple[str, ...]
    cells: int  # in the layout
    network_cells: int
    is_coupled: bool
    slices: int  # with one more for the flows that name none; 0 if there are none

    def lane(self, name: str) -> Lane | None:
        """The lane of that name, if it has rows."""
        return next((lane for lane in self.lanes if lane.name == name), None)

    def lane_of(self, flow: str) -> Lane | None:
        """The lane of a flow, if the flow has rows."""
        return next((x for x in self.lanes if any(m.name == flow for m in x.members)), None)


def clock_of(lane: str) -> str:
    """The one of `CLOCKS` by which the lane of that name goes."""
    return lane.removesuffix("_up")


def is_up(lane: str) -> bool:
    """Whether the lane of that name is in the uplink."""
    return lane not in CLOCKS


def one_way(by_lane: Mapping[str, Any], up: bool) -> dict[str, Any]:
    """One direction's values, by clock."""
    return {clock_of(name): value for name, value in by_lane.items() if is_up(name) == up}


def by_lane(by_clock: Mapping[str, Any], up: bool) -> dict[str, Any]:
    """The reverse of `one_way`."""
    return {name + "_up" * up: value for name, value in by_clock.items()}


def structure_of(scenario: Scenario) -> Structure:
    """Sort a scenario's flows into lanes."""
    flows, rows, slices = scenario.all_flows(), scenario.rows(), list(scenario.slices or ())
    lane_of = {
        name: LANES[flow.mini_slots + 2 * flow.is_up] for name, flow in flows.items() if rows[name]
    }
    owner = {name: owner_of(name, flows) for name in lane_of}

    def those(wanted: Callable[[str], Any]) -> list[str]:
        return [name for name in lane_of if wanted(name)]

    def placed_in(lane: str) -> list[str]:
        return those(lambda name: lane_of[name] == lane and owner[name] == name)

    def member(name: str, flow: Flow, timing: Timing) -> Member:
        home = lane_of[owner[name]]
        before = placed_in(home)[: placed_in(home).index(owner[name])]
        return Member(
            name=name,
            rows=rows[name],
            home=home,
            first=sum(rows[other] for other in before),
            life=0 if flow.longest_ms is None else timing.ages(flow.longest_ms),
            slice=len(slices) if flow.slice is None else slices.index(flow.slice),
            has_packets=flow.has_packets,
            whole_packets=flow.whole_packets,
            sizes_vary=bool(hook(flow.model, "sizes")),
            survives=flow.survival_ms is not None,
            asks=flow.asks,
            is_configured=flow.grant == "configured",
        )

    def lane(name: str) -> Lane:
        timing = scenario.timing(is_mini := clock_of(name) == "urllc", is_up(name))
        members = tuple(member(x, flows[x], timing) for x in those(lambda x: lane_of[x] == name))
        own_queue = name == "urllc" and type(scenario.queue) is not Fifo
        draws = scenario.draws_errors if is_mini else timing.attempts > 1
        kinds = {(flows[x].mini_slots, flows[x].is_up) for x in lane_of}
        rules = scenario.phy.rules(scenario, (is_mini, is_up(name)), kinds)
        made = Lane(name, members, timing, own_queue, draws, rules)
        checks.require(
            made.longest * made.rows <= _MOST_HISTORY,
            f"deadline_ms is too long for {made.rows} users: "
            f"they may have {_MOST_HISTORY // made.rows // timing.ticks} ms at most",
        )
        return made

    def home(name: str) -> Home:
        used = {lane_of[x] for x in those(lambda x: lane_of[owner[x]] == name)}
        lanes, band_of = (name, *sorted(used - {name})), clock_of if scenario.phy.is_tdd() else str
        like = tuple(next(x for x in lanes if band_of(x) == band_of(lane)) for lane in lanes)
        return Home(name, tuple((x, rows[x]) for x in placed_in(name)), lanes, like)

    return Structure(
        lanes=tuple(lane(name) for name in LANES if name in lane_of.values()),
        homes=tuple(home(name) for name in LANES if placed_in(name)),
        flows=tuple(flows),
        cells=0 if scenario.layout is None else scenario.layout.cells,
        network_cells=scenario.network_cells,
        is_coupled=scenario.is_coupled,
        slices=len(slices) + 1 if slices else 0,
    )
