"""A flow's users at listed places, and the room that a cell needs for them."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxran import checks
from jaxran.flows import Flow
from jaxran.network.candidates import Listed
from jaxran.network.hall import Hall
from jaxran.network.layout import Layout
from jaxran.radio.channel.urban import FARTHEST_M
from jaxran.settings import Named, naming

_BEYOND_A_WALL_M = 1.0


def listed(flow: Flow) -> Listed | None:
    """The users whose places a flow gives, if any."""
    if flow.x_m is None:
        return None
    gain_db = None if flow.gains_db is None else flow.gains_db.reshape(len(flow.x_m), -1)
    return Listed(jnp.stack([flow.x_m, flow.y_m], axis=-1), flow.height_m, gain_db)


def with_room(flows: Named, layout: Any) -> Named:
    """The flows with their `room` for this layout. What is traced keeps the room that it had."""

    def roomy(name: str, flow: Flow) -> Flow:
        places = flow.x_m, flow.y_m, flow.gains_db
        if flow.x_m is None or not isinstance(layout, Layout):
            return flow.unchecked(room=None)
        if checks.is_traced((layout, places)) or any(map(np.ndim, layout.numbers().values())):
            return flow
        bare = Flow(network_users=1, x_m=flow.x_m, y_m=flow.y_m, gains_db=flow.gains_db)
        with naming(name):
            return flow.unchecked(room=(len(flow.x_m), _room(bare, layout)))

    return Named({name: roomy(name, flow) for name, flow in flows.items()})


@functools.lru_cache(maxsize=256)
def _room(flow: Flow, layout: Layout) -> int:
    """For the most that one mast seems to serve, and for those whom shadowing brings to it."""
    with jax.ensure_compile_time_eval():
        station_m = np.asarray(layout.stations().position_m)
    place_m = np.column_stack([flow.x_m, flow.y_m])
    apart_m = np.linalg.norm(place_m[:, None] - station_m, axis=-1)
    is_outside, where = (
        apart_m.min(axis=1) > FARTHEST_M,
        f"over {FARTHEST_M:g} m from every station",
    )
    if isinstance(layout, Hall):
        size_m = np.array([layout.length_m, layout.width_m])
        is_outside = (abs(place_m - size_m / 2) > size_m / 2 + _BEYOND_A_WALL_M).any(axis=1)
        where = "outside the hall, which reaches from 0, 0 to {:g}, {:g} m".format(*size_m)
    east_m, north_m = place_m[is_outside.argmax()]
    checks.require(not is_outside.any(), f"the user at {east_m:g}, {north_m:g} m is {where}")
    cell = apart_m.argmin(axis=1)
    if flow.gains_db is not None:
        checks.require(
            flow.gains_db.size == apart_m.size,
            f"gains_db has {flow.gains_db.size} values for {len(place_m)} users and "
            f"{layout.cells} stations",
        )
        gain_db = flow.gains_db.reshape(apart_m.shape)
        strongest = np.where(gain_db < 0, gain_db, -np.inf).argmax(axis=1)
        cell = np.where((gain_db < 0).any(axis=1), strongest, cell)
    most = np.bincount(cell).max()
    return math.ceil(1.1 * most + 3 * math.sqrt(most))
