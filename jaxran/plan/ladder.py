"""The loads, or the numbers of URLLC users, that a search for capacity climbs."""

import bisect
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from jaxran import checks
from jaxran.radio import Bursts, Periodic, Poisson
from jaxran.scenario import MAX_USERS, Scenario
from jaxran.schedulers import earliest_deadline, serve_first
from jaxran.settings import chosen

Demand = Literal["load", "users"]
_ROOM = 3.5  # times the first number of users, in the arrays that one compilation serves


class Loads:
    """Values of `urllc_packets_per_ms`, 4.4 % apart. Rung 0 is the scenario's."""

    of: Demand = "load"
    rungs_per_doubling = 16

    def __init__(self, scenario: Scenario, urllc: Any) -> None:
        loaded = scenario.urllc_users and scenario.weighted_users("urllc")
        checks.require(
            loaded > 0, "capacity is a URLLC load, so it needs urllc_users with some load"
        )
        self.highest = float(scenario.highest_load())
        self.scenario, self.first = scenario, scenario.urllc_packets_per_ms or min(1, self.highest)
        self.bottom = -8 * self.rungs_per_doubling
        self.top = math.ceil(self.rungs_per_doubling * math.log2(self.highest / self.first))

    def value(self, rung: int) -> float:
        """The load or the number of users."""
        load = self.first * 2 ** (rung / self.rungs_per_doubling)
        return min(float(f"{load:.3g}") if rung else load, self.highest)

    def exact(self, rung: int) -> Scenario:
        """The scenario at a rung."""
        return self.scenario.replace(urllc_packets_per_ms=self.value(rung))

    def at(self, rung: int) -> Scenario:
        """A scenario that gives the results of `exact`, and is cheaper to compile."""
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


class Users(Loads):
    """Values of `urllc_users`: every one up to 12, and then about 9 % apart.

    Where absent users change nothing, many counts share a compilation with rows to spare.
    """

    of = "users"
    rungs_per_doubling = 8

    def __init__(self, scenario: Scenario, urllc: Any) -> None:
        for name in ("load_factors", "urllc_distances_m"):
            checks.require(
                getattr(scenario, name) is None,
                f"{name} lists the URLLC users, so their number cannot be searched",
            )
        checks.require(
            scenario.urllc_active_users is None,
            "urllc_active_users fixes the number of URLLC users, so it cannot be searched",
        )
        checks.require(
            all(flow.devices is None or flow.is_up for flow in scenario.all_flows().values()),
            "with devices, both flows have the same users, so URLLC's cannot be searched alone",
        )
        checks.require(
            scenario.urllc_packets_per_ms > 0,
            "capacity in users needs urllc_packets_per_ms above 0",
        )
        self.scenario, self.first = scenario, max(scenario.urllc_users, 1)
        spaced = np.round(self.first * 2 ** (np.arange(-64, 65) / self.rungs_per_doubling))
        self.counts = np.unique(np.clip(spaced, 1, MAX_USERS)).astype(int).tolist()
        self.bottom = -self.counts.index(self.first)
        self.top = self.bottom + len(self.counts) - 1
        is_known = type(scenario.traffic) in (Poisson, Bursts, Periodic)
        self.can_idle = is_known and urllc in (None, earliest_deadline, serve_first)

    def value(self, rung: int) -> int:
        return self.counts[rung - self.bottom]

    def exact(self, rung: int) -> Scenario:
        return self.scenario.replace(urllc_users=self.value(rung))

    def at(self, rung: int) -> Scenario:
        if not self.can_idle:
            return self.exact(rung)
        users, room = self.value(rung), self._room(rung)
        changes: dict[str, Any] = {"urllc_users": room, "urllc_active_users": users}
        if (together := getattr(self.scenario.traffic, "together_share", None)) is not None:
            changes["traffic.together_share"] = together * users / room  # it is a share of the rows
        return self.scenario.replace(**changes)

    def _last_alike(self, rung: int) -> int:
        return self.bottom + bisect.bisect(self.counts, self._room(rung)) - 1

    def _room(self, rung: int) -> int:
        room = round(_ROOM * self.first)
        return min(room << max(math.ceil(math.log2(self.value(rung) / room)), 0), MAX_USERS)


def ladder(of: str, scenario: Scenario, urllc: Any) -> Loads:
    """The ladder of "load" or of "users", under a URLLC scheduler. It refuses what cannot rise."""
    return {"load": Loads, "users": Users}[chosen("of", of, ("load", "users"))](scenario, urllc)


def last_true(holds: Callable[[int], Any], guess: int, lowest: int, highest: int) -> int:
    """The last integer of a range at which `holds`, given that it holds up to some point only.

    It is `lowest - 1` if there is none. Steps from `guess` double, and then the gap is halved.
    """
    true, false, step, probe = lowest - 1, highest + 1, 2, guess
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
