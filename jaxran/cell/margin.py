"""How much of a shared PRB's rate eMBB should set aside for punctures."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from jaxran.cell.state import reader
from jaxran.flows import Flow
from jaxran.ops import draws
from jaxran.radio import Linear, Poisson
from jaxran.radio.grid import MINI_SLOTS, Grid
from jaxran.radio.model import init_state
from jaxran.radio.phy.shannon import packet_link
from jaxran.scenario import Scenario

_QUANTILES = ndtri((np.arange(32) + 0.5) / 32)
_SAMPLED_SLOTS = 128
# Deviations of one mini-slot's loss. A larger reserve admits fewer users; a smaller one risks their
# rates. This suits every length of TTI, at loads of 0.3 to 4 packets per ms.
_RESERVE = 0.7
_LARGEST, _SHUNNED = 0.9, 0.99
_AVOIDABLE = 0.4  # of the slice. Shunning a larger part of it lowers the SSR.


def puncture_margin(scenario: Scenario, grid: Grid, min_rate_mbps: Array) -> Array:
    """[embb prbs] the mean share of a TTI that punctures cost a user, plus a reserve.

    What exceeds URLLC's own PRBs in a mini-slot lands on random shared ones. The margin depends on
    the scenario and the config alone, so slots stay independent.
    """
    urllc = grid.urllc
    shared = jnp.maximum(urllc.shared.sum(), 1)
    own = jnp.sum(urllc.usable & ~urllc.shared)
    packets = packet_link(scenario, urllc.numerology, mean_packet_bytes(scenario))
    prbs_per_packet = packets.prbs_needed(jnp.int32(1))
    share = jnp.clip((prbs_per_packet * packet_totals(scenario) - own) / shared, 0, 1)
    users: Any = scenario.users_by(mini_slots=False)
    if min_rate_mbps.ndim:  # a user with no minimum is given no PRBs of its own
        users = jnp.count_nonzero(min_rate_mbps)
    held = jnp.maximum(shared / (2 * jnp.maximum(users, 1)), 1)
    variance = share.var() + jnp.mean(share * (1 - share)) / held
    punctured = share.mean() + _RESERVE * jnp.sqrt(variance + 1e-30)
    can_send = (urllc.budget_w > 0) & (prbs_per_packet <= urllc.usable.sum())
    return jnp.where(grid.embb.shared & can_send, _harmed(scenario, grid, punctured), 0)


def packet_totals(scenario: Scenario) -> Array:
    """Equally likely totals of a mini-slot's packets.

    They are a fixed sample of one flow's traffic, or else Poisson's as a normal.
    """
    flows, loads = _in_mini_slots(scenario)
    if (
        len(flows) != 1
        or isinstance(flows[0].model, Poisson)
        or flows[0].cell_load_factors is not None
    ):
        mean = jnp.asarray(sum(loads) / MINI_SLOTS, float)
        return mean + jnp.sqrt(mean + 1e-30) * _QUANTILES.astype(mean.dtype)
    read = reader(scenario)
    lane: Any = read.structure.lane("urllc")
    ((model, link, _),) = read.sources(lane, read.link("urllc", lane.rows))
    present = jnp.arange(lane.rows) < _or(flows[0].active_users, lane.rows)

    def sample(key: Array) -> Array:
        start_key, slot_key = draws.slot_keys(key, jnp.int32(0), 2)
        packets = model(slot_key, init_state(model, start_key, link), link)[1]
        return jnp.sum(packets * present, axis=-1).astype(float)

    key = jax.random.key(0, impl="threefry2x32")
    return jax.vmap(sample)(draws.slot_keys(key, jnp.int32(0), _SAMPLED_SLOTS)).ravel()


def mean_packet_bytes(scenario: Scenario) -> Any:
    """The mean size of the packets that go by mini-slot."""
    flows, loads = _in_mini_slots(scenario)
    if len(flows) < 2:
        return flows[0].mean_bytes() if flows else scenario.packet_bytes
    sent = sum(flow.mean_bytes() * load for flow, load in zip(flows, loads, strict=True))
    return jnp.maximum(sent / (sum(loads) + 1e-20), 1)


def _in_mini_slots(scenario: Scenario) -> tuple[list[Flow], list[Any]]:
    """Those flows, and the packets per ms of each in a cell."""
    flows, loads = [], []
    for name, flow in scenario.all_flows().items():
        if flow.mini_slots and not flow.is_up and scenario.rows()[name]:
            flows.append(flow)
            loads.append(flow.load_per_ms() * scenario.weighted_users(name))
    return flows, loads


def _or(value: Any, otherwise: Any) -> Any:
    return otherwise if value is None else value


def _harmed(scenario: Scenario, grid: Grid, punctured: Array) -> Array:
    """The share of the rate that goes when the share `punctured` is covered.

    No spare rate saves a TTI that is lost whole. Then the only help is to keep users off the
    shared PRBs, which pays if most of the slice is eMBB's own.
    """
    if isinstance(scenario.harm, Linear):
        return jnp.minimum(punctured, _LARGEST)
    spared = 1 - jnp.minimum(punctured, _LARGEST)
    lost = 1 - scenario.harm(jnp.ones(1), spared.reshape(1, 1))[0, 0]
    can_avoid = grid.embb.shared.sum() <= _AVOIDABLE * grid.embb.usable.sum()
    return jnp.where(lost <= _LARGEST, jnp.maximum(lost, 0), can_avoid * _SHUNNED)
