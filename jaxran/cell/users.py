"""Results for each user of a run, and where the users of a layout stand."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.batch import cell_keys, samples_for
from jaxran.cell.metrics import Metrics
from jaxran.cell.state import start
from jaxran.radio.grid import BLOCK_MHZ, noise_dbw
from jaxran.scenario import Scenario

_MAPPED_CELLS = 64  # of those that stand alone


class Placed(NamedTuple):
    """One slice's users in the first cells of a run. Every field leads with [cells, users]."""

    position_m: np.ndarray
    sinr_db: np.ndarray  # with no fading, and every cell at full power


def table(metrics: Metrics) -> dict[str, np.ndarray]:
    """Columns with a row for each user, eMBB's first. What does not apply is NaN.

    So is the loss of a user who lost nothing, which is only known to be small.
    """
    arrived, lost = np.asarray(metrics.urllc_user_arrived), np.asarray(metrics.urllc_user_lost)
    slices = {
        "embb": {"rate_mbps": metrics.embb_user_mbps, "ssr": metrics.embb_user_ssr},
        "urllc": {
            "arrived": arrived,
            "lost": lost,
            "loss": np.where(lost > 0, lost / np.maximum(arrived, 1), np.nan),
        },
    }
    names = [name for values in slices.values() for name in values]
    parts = []
    for slice_name, values in slices.items():
        shape = np.shape(next(iter(values.values())))
        cell, user = np.indices(shape)
        own = {"cell": cell, "slice": np.full(shape, slice_name), "user": user}
        parts.append(own | {name: values.get(name, np.full(shape, np.nan)) for name in names})
    return {name: np.concatenate([np.ravel(part[name]) for part in parts]) for name in parts[0]}


def worst(metrics: Metrics, most: int = 5) -> list[dict[str, Any]]:
    """The URLLC users who lost the largest shares of their packets, of those who lost any."""
    arrived, lost = np.asarray(metrics.urllc_user_arrived), np.asarray(metrics.urllc_user_lost)
    loss = lost / np.maximum(arrived, 1)
    order = np.argsort(-loss, axis=None, kind="stable")[:most]
    places = zip(*np.unravel_index(order, loss.shape), strict=True)
    return [
        {"cell": at[0], "user": at[1], "arrived": arrived[at], "lost": lost[at], "loss": loss[at]}
        for at in places
        if lost[at]
    ]


def placed(key: Array, scenario: Scenario, cells: int) -> dict[str, Placed]:
    """Each slice's users in the first network of `simulate_cells`, or in its first cells."""
    count = 1 if scenario.network_cells else samples_for(min(cells, _MAPPED_CELLS), scenario)
    users = jax.device_get(_placed(cell_keys(key, 0, count), scenario))
    return jax.tree.map(lambda values: values[0], users) if scenario.network_cells else users


@jax.jit
def _placed(keys: Array, scenario: Scenario) -> dict[str, Placed]:
    cells, _ = jax.vmap(start, (0, None))(keys, scenario.as_floats())
    noise_w = 10 ** (noise_dbw(scenario, BLOCK_MHZ / 4) / 10) * 4 * scenario.blocks

    def users(name: str) -> Placed:
        where = cells.users[name].channel
        unwanted = where.neighbours.sum(axis=-1) + noise_w / scenario.power_w
        return Placed(where.position_m, where.gain_db - 10 * jnp.log10(unwanted))

    return {name: users(name) for name in cells.users}
