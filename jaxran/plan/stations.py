"""A site with another number of stations: a grid in a hall, or the best of a list's mounts.

A hall gets the squarest grid. Mounts are chosen for the least path loss to the users, and the floor
stays that of the whole list.
"""

import contextlib
import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from jaxran import checks
from jaxran.errors import InputError
from jaxran.flows import owner_of
from jaxran.network import OwnStations
from jaxran.network.hall import Hall
from jaxran.network.layout import MAX_CELLS
from jaxran.placing import listed
from jaxran.scenario import Scenario

_USUAL = (1, 2, 4, 6, 8, 12, 18, 24, 32, 48, 64, 96, 128, 192)
_POINTS = 2000  # of the floor, for which mounts are chosen


def check_can_vary(scenario: Scenario) -> None:
    """Refuse a site whose demand would follow its stations."""
    checks.require(
        isinstance(scenario.layout, Hall | OwnStations),
        "stations can vary only in a hall, or among the mounting points of a station list",
    )
    flows = scenario.all_flows()
    for name, flow in flows.items():
        checks.require(
            flows[owner_of(name, flows)].network_users is not None or not scenario.rows()[name],
            f"{name} has users in each cell, so more stations would bring more of them: give it "
            "network_users, or list its devices",
        )
        checks.require(
            flow.cell_load_factors is None, f"{name}: cell_load_factors fix the stations"
        )
        is_listed = isinstance(scenario.layout, OwnStations) or flow.gains_db is None
        checks.require(
            is_listed, f"{name}: measured gains fix a hall's stations; list them instead"
        )


def can_grow(scenario: Scenario) -> bool:
    """Whether the site is a hall that can have more stations for the same users."""
    with contextlib.suppress(InputError):
        check_can_vary(scenario)
        return isinstance(scenario.layout, Hall)
    return False


def usual_counts(scenario: Scenario) -> list[int]:
    """Up to all of a list's mounts, or twice a hall's own stations."""
    most = scenario.layout.cells * (2 if isinstance(scenario.layout, Hall) else 1)
    return sorted({min(count, most, MAX_CELLS) for count in _USUAL})


def changes_for(scenario: Scenario, count: int) -> dict[str, Any]:
    """The settings that give the site so many stations. Its floor and its users stay."""
    layout = scenario.layout
    checks.size("stations", count, 1, MAX_CELLS if isinstance(layout, Hall) else layout.cells)
    if isinstance(layout, Hall):
        rows = [rows for rows in range(1, count + 1) if count % rows == 0]
        aspect = layout.length_m / layout.width_m / count
        squarest = min(rows, key=lambda rows: abs(math.log(aspect * rows**2)))
        return {"layout": layout.replace(columns=count // squarest, rows=squarest)}
    kept = _best_mounts(_losses(scenario), count)
    series = (x.name for x in dataclasses.fields(layout) if x.metadata["kind"] == "series")
    own = {
        k: layout.value(k)[kept] for k in series if k != "floor_m" and layout.value(k) is not None
    }
    if "," in (layout.array or ""):
        own["array"] = ",".join(np.array(layout.array.split(","))[kept])
    floor_m = layout.around() if layout.floor() is None else layout.floor()
    return {"layout": layout.replace(**own, floor_m=np.ravel(floor_m))} | {
        f"flows.{name}.gains_db": flow.gains_db.reshape(len(flow.x_m), -1)[:, kept].ravel()
        for name, flow in scenario.all_flows().items()
        if flow.gains_db is not None
    }


@functools.lru_cache(maxsize=4)
def _losses(scenario: Scenario) -> np.ndarray:
    """[points, mounts] amplitudes lost, to the listed devices and, if others are not, the floor."""
    key, layout = jax.random.key(0), scenario.layout
    flows = [flow for flow in scenario.all_flows().values() if flow.network_users]
    known = [each for each in map(listed, flows) if each is not None]
    repeats = [-(-_POINTS // len(each.position_m) // len(known)) for each in known]
    drops = [
        layout.at(key, jax.tree.map(lambda x, n=n: np.repeat(x, n, axis=0), each))
        for each, n in zip(known, repeats, strict=True)
    ]
    if sum(len(each.position_m) for each in known) < sum(flow.network_users or 0 for flow in flows):
        drops.append(layout.anywhere(key, _POINTS))
    return 10 ** (-np.concatenate([np.float64(drop.gain_db) for drop in drops]) / 20)


def _best_mounts(losses: np.ndarray, count: int) -> list[int]:
    """Those with the least sum of each point's least loss: greedily, and then by swaps."""

    def best_beside(others: list[int]) -> int:
        so_far = losses[:, others].min(axis=1, initial=np.inf, keepdims=True)
        totals = np.minimum(losses, so_far).sum(axis=0)
        totals[others] = np.inf
        return int(totals.argmin())

    kept: list[int] = []
    for _ in range(count):
        kept.append(best_beside(kept))
    for _ in range(3 * count):
        kept = [*kept[1:], best_beside(kept[1:])]
    return sorted(kept)
