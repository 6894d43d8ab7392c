"""The loads, or the numbers of users, that a search for a flow's capacity climbs."""

import bisect
import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.flows import MAX_NETWORK_USERS, owner_of
from jaxran.radio.traffic import MAX_PACKETS_PER_MS
from jaxran.scenario import MAX_USERS, OF_THE_PAIR, Scenario
from jaxran.schedulers import catalog
from jaxran.settings import chosen

Demand = Literal["load", "users"]
_COUNT_ROWS = ("attention", "rp", "drra")  # schedulers to which an absent user may matter
_FEW, _ROOM_FOR_FEW, _ROOM = 12, 3.5, 2  # times the first number of users, that compiles as one


class Ladder:
    """Values of one flow's load, or of a full buffer's minimum rate, 4.4 % apart.

    Rung 0 is the scenario's. Loads that differ by user keep their proportions.
    """

    of: Demand = "load"
    rungs_per_doubling = 16

    def __init__(self, scenario: Scenario, name: str, schedulers: Sequence[Any]) -> None:
        self.scenario, self.flow, flow = scenario, name, scenario.all_flows()[name]
        is_loaded = scenario.rows()[name] and scenario.weighted_users(name) > 0
        checks.require(is_loaded, f"a capacity in load needs {self.named('users')} with some load")
        self.field, self.unit, self.highest = "min_rate_mbps", "Mbit/s a user", 1e5
        if flow.has_packets:
            self.field = "packets_per_ms" if flow.rate_mbps is None else "rate_mbps"
            self.unit = "packets per ms a user" if flow.rate_mbps is None else self.unit
            each = flow.replace(**{self.field: 1e-9})
            packets = 1e9 * each.load_per_ms() * each.peak_factor()
            self.highest = min(float(MAX_PACKETS_PER_MS / packets), 1e5)
            self.highest = 1e5 if each.load_per_ms() == flow.load_per_ms() else self.highest
        self.first = flow.value(self.field) or min(1, self.highest)
        self.bottom = -8 * self.rungs_per_doubling
        self.top = math.ceil(self.rungs_per_doubling * math.log2(self.highest / self.first))

    def named(self, field: str) -> str:
        """The scenario's name for a field of the flow."""
        of_pair = {
            place: name for name, place in OF_THE_PAIR.items() if self.scenario.flows is None
        }
        return of_pair.get((self.flow, field), f"flows.{self.flow}.{field}")

    def value(self, rung: int) -> Any:
        """The load or the number of users."""
        load = self.first * 2 ** (rung / self.rungs_per_doubling)
        return min(float(f"{load:.3g}") if rung else load, self.highest)

    def exact(self, rung: int) -> Scenario:
        """The scenario at a rung."""
        return self.scenario.replace(**{self.named(self.field): self.value(rung)})

    def at(self, rung: int) -> Scenario:
        """A scenario that stands for `exact`, and is cheaper to compile."""
        return self.exact(rung)

    def last_where(self, holds: Callable[[int], Any], guess: int, lowest: int) -> int:
        """`last_true` over the rungs from `lowest` up. It compiles for no more than it must."""
        while (top := self._last_alike(guess)) < self.top:
            if (found := last_true(holds, guess, lowest, top)) < top:
                return found
            lowest = guess = top + 1
        return last_true(holds, guess, lowest, self.top)

    def _last_alike(self, rung: int) -> int:
        """The highest rung to try before any with larger arrays than this one's."""
        return self.top


class Users(Ladder):
    """Numbers of a flow's users: every one up to 12, and then about 9 % apart.

    Where absent users change nothing, many counts share a compilation with rows to spare: those up
    to twice the scenario's, or 3.5 times for 12 users or fewer. That needs built-in traffic and
    schedulers. Users beyond a list of devices stand at random.
    """

    of = "users"
    rungs_per_doubling = 8

    def __init__(self, scenario: Scenario, name: str, schedulers: Sequence[Any]) -> None:
        flows = scenario.all_flows()
        self.scenario, self.flow = scenario, owner_of(name, flows)
        sharing = {k: x for k, x in flows.items() if owner_of(k, flows) == self.flow}
        flow = flows[self.flow]
        for field in ("load_factors", "min_rate_factors", "distances_m"):
            checks.require(
                all(each.value(field) is None for each in sharing.values()),
                f"{self.named(field)} lists the users, so their number cannot be searched",
            )
        checks.require(
            flow.active_users is None,
            f"{self.named('active_users')} fixes the number of users, so it cannot be searched",
        )
        has_demand = any(x.load_per_ms() or x.min_rate_mbps for x in sharing.values())
        checks.require(has_demand, f"a capacity in users needs a load or a minimum rate for {name}")
        is_network = flow.network_users is not None
        self.field, self.unit = (
            ("network_users", "users") if is_network else ("users", "users a cell")
        )
        self.first = max(flow.value(self.field), 1)
        spaced = np.round(self.first * 2 ** (np.arange(-64, 65) / self.rungs_per_doubling))
        self.counts = (
            np.unique(spaced.clip(1, MAX_NETWORK_USERS if is_network else MAX_USERS))
            .astype(int)
            .tolist()
        )
        self.bottom = -self.counts.index(self.first)
        self.top = last_true(self._fits, 0, 0, self.bottom + len(self.counts) - 1)
        names = ((lane, x) for lane, each in catalog.NAMES.items() for x in each)
        known = [None, *(catalog.find(lane, x) for lane, x in names if x not in _COUNT_ROWS)]
        self.can_idle = all(each in known for each in schedulers) and all(
            type(x.model).__module__.startswith("jaxran.")
            and not getattr(x.model, "together_share", 0)
            for x in sharing.values()
        )

    def value(self, rung: int) -> int:
        return self.counts[rung - self.bottom]

    def at(self, rung: int) -> Scenario:
        if not self.can_idle:
            return self.exact(rung)
        sizes = {self.field: self._room(rung), "active_users": self.value(rung)}
        return self.scenario.replace(**{self.named(field): x for field, x in sizes.items()})

    def _fits(self, rung: int) -> bool:
        with contextlib.suppress(InputError):
            return bool(self.exact(rung))
        return False

    def _last_alike(self, rung: int) -> int:
        return self.bottom + bisect.bisect(self.counts, self._room(rung)) - 1

    def _room(self, rung: int) -> int:
        room = round(self.first * (_ROOM_FOR_FEW if self.first <= _FEW else _ROOM))
        room <<= max(math.ceil(math.log2(self.value(rung) / room)), 0)
        return min(room, self.value(self.top))


def ladder(of: str, scenario: Scenario, flow: str | None, schedulers: Sequence[Any]) -> Ladder:
    """The ladder of a flow's "load" or "users". By default the flow is urllc, or the only one."""
    names = list(scenario.all_flows())
    if flow is None:
        is_clear = "urllc" in names or len(names) == 1
        checks.require(is_clear, f"name the flow whose capacity is wanted: {', '.join(names)}")
        flow = "urllc" if "urllc" in names else names[0]
    if flow not in names:
        raise unknown("flow", flow, names)
    kind = {"load": Ladder, "users": Users}[chosen("of", of, ("load", "users"))]
    return kind(scenario, flow, schedulers)


def last_true(
    holds: Callable[[int], Any], guess: int, lowest: int, highest: int, step: int = 2
) -> int:
    """The last integer of a range at which `holds`, given that it holds up to some point only.

    It is `lowest - 1` if there is none. Steps from `guess` double, and then the gap is halved.
    """
    true, false, probe = lowest - 1, highest + 1, guess
    while false - true > 1:
        true, false = (probe, false) if holds(probe) else (true, probe)
        if false > highest:
            probe = min(true + step, highest)
        elif true < lowest:
            probe = max(false - step, lowest)
        else:
            probe = (true + false) // 2
        step *= 2
    return true
