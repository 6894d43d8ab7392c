"""Results for each user of a run, and where the users of a layout stand."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.batch import cell_keys, samples_for
from jaxran.cell.flow_metrics import FlowMetrics
from jaxran.cell.flow_summary import is_loaded
from jaxran.cell.lanes import Member, structure_of
from jaxran.cell.metrics import Metrics
from jaxran.cell.state import start
from jaxran.radio.grid import BLOCK_MHZ, noise_dbw
from jaxran.scenario import Scenario

_MAPPED_CELLS = 64  # of those that stand alone
_COLUMNS = (
    *("cell", "slice", "flow", "user", "rate_mbps", "ssr", "arrived", "lost", "loss"),
    *("throughput_mbps", "prb_share", "satisfied", "mean_latency_ms", "max_latency_ms"),
    *("perceived_mbps", "unavailability"),
)


class Placed(NamedTuple):
    """One flow's users in the first cells of a run. Every field leads with [cells, users]."""

    position_m: np.ndarray
    sinr_db: np.ndarray  # with no fading, and every cell at full power


def table(metrics: Metrics, scenario: Scenario) -> dict[str, np.ndarray]:
    """Columns with a row for each user of each flow. What does not apply is NaN.

    So is the loss of a user who lost nothing, which is only known to be small.
    """
    flows, parts = scenario.all_flows(), []
    for name, each in metrics.flows.items():
        flow, is_present = flows[name], each.present != 0
        values = {"throughput_mbps": each.throughput_mbps, "prb_share": each.prb_share}
        values["satisfied"] = each.satisfied
        if not flow.mini_slots:
            values |= {"rate_mbps": each.throughput_mbps, "ssr": each.ssr}
        if flow.has_packets:
            values |= {"arrived": each.arrived, "lost": each.lost}
            values["loss"] = np.where(each.lost > 0, _loss(each), np.nan)
            for key in ("mean_latency_ms", "max_latency_ms"):
                values[key] = np.where(each.delivered > 0, getattr(each, key), np.nan)
            values["perceived_mbps"] = np.where(is_loaded(each), each.perceived_mbps, np.nan)
        if flow.survival_ms is not None:
            values["unavailability"] = each.unavailability
        cell, user = np.nonzero(is_present)
        labels = {"flow": name, "slice": name if scenario.flows is None else flow.slice or ""}
        part = {key: np.full(len(cell), label, object) for key, label in labels.items()}
        part |= {key: np.full(len(cell), np.nan) for key in _COLUMNS[4:]}
        parts.append(
            part | {"cell": cell, "user": user} | {k: values[k][is_present] for k in values}
        )
    return {key: np.concatenate([part[key] for part in parts] or [[]]) for key in _COLUMNS}


def worst(metrics: Metrics, name: str, most: int = 5) -> list[dict[str, Any]]:
    """A flow's users who lost the largest shares of their packets, of those who lost any."""
    flow = metrics.flow(name)
    arrived, lost, loss = flow.arrived, flow.lost, _loss(flow)
    order = np.argsort(-loss, axis=None, kind="stable")[:most]
    places = zip(*np.unravel_index(order, loss.shape), strict=True)
    return [
        {"cell": at[0], "user": at[1], "arrived": arrived[at], "lost": lost[at], "loss": loss[at]}
        for at in places
        if lost[at]
    ]


def _loss(flow: FlowMetrics) -> np.ndarray:
    return np.minimum(flow.lost / np.maximum(flow.arrived, 1), 1)


def placed(key: Array, scenario: Scenario, cells: int) -> dict[str, Placed]:
    """Each flow's users in the first network of `simulate_cells`, or in its first cells."""
    count = 1 if scenario.network_cells else samples_for(min(cells, _MAPPED_CELLS), scenario)
    users = jax.device_get(_placed(cell_keys(key, 0, count), scenario))
    return jax.tree.map(lambda values: values[0], users) if scenario.network_cells else users


@jax.jit
def _placed(keys: Array, scenario: Scenario) -> dict[str, Placed]:
    cells, _ = jax.vmap(start, (0, None))(keys, scenario.as_floats())
    noise_w = 10 ** (noise_dbw(scenario, BLOCK_MHZ / 4) / 10) * 4 * scenario.blocks

    def users(flow: Member) -> Placed:
        where = cells.users[flow.home].channel
        unwanted = where.neighbours.sum(axis=-1) + noise_w / scenario.power_w
        sinr_db, rows = where.gain_db - 10 * jnp.log10(unwanted), np.arange(flow.rows) + flow.first
        sinr_db += 0 if where.beams is None else 10 * jnp.log10(where.beams.gain)
        return Placed(where.position_m[..., rows, :], sinr_db[..., rows])

    return {x.name: users(x) for lane in structure_of(scenario).lanes for x in lane.members}
