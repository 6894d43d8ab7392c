"""What a cell carries from slot to slot, and how it starts: the drop, then everything else."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import harq
from jaxran.ops import draws
from jaxran.radio.model import Link, hook, init_state
from jaxran.scenario import Scenario

SLICES = ("embb", "urllc")


class Placement(NamedTuple):
    """Where a slice's users stand in a layout. It takes the place of the channel's state."""

    cell: Array  # [] the cell that serves them
    gain_db: Array  # [users] from that cell
    neighbours: Array  # [users, cells] linear gain from each other cell; 0 from their own
    position_m: Array  # [users, 2]


class Radio(NamedTuple):
    """The states of the parts that serve one slice."""

    channel: Any
    fading: Any  # with a leading axis if users have several antennas
    interference: Any
    phy: Any
    scheduler: Any


class Dynamics(NamedTuple):
    """What one slot hands to the next."""

    key: Array
    slot: Array  # []
    embb: Radio
    urllc: Radio
    traffic: Any
    mean_rate_mbps: Array  # [embb users]
    waiting: Array  # [ages, urllc users] packets that have waited at least 0, 1, 2 ... mini-slots
    pending: harq.Blocks | None  # failed blocks that will be sent again
    sent_w: Array | None  # [2, subbands] a coupled cell's mean and peak power in the last slot


class _Keys(NamedTuple):
    run: Array
    embb_channel: Array
    embb_fading: Array
    urllc_channel: Array
    urllc_fading: Array
    traffic: Array
    cells: Array
    embb_others: Array
    urllc_others: Array


def start(key: Array, scenario: Scenario) -> tuple[Dynamics, Array]:
    """Drop the users, and say whether all found a place. Coupled cells have a leading axis.

    Each slice draws apart, so the size of one never moves the other.
    """
    keys, layout = _keys(key), scenario.layout
    drops = {"embb": keys.embb_channel, "urllc": keys.urllc_channel}
    links = {name: link_of(scenario, name) for name in SLICES}
    if layout is None:
        channels = {name: init_state(scenario.channel, drops[name], links[name]) for name in SLICES}
        return fresh(key, scenario, channels), jnp.bool_(True)

    def place(key: Array, cell: Array, users: dict[str, Any]) -> tuple[Dynamics, Array]:
        channels = {name: _placement(cell, drop) for name, drop in users.items()}
        return fresh(key, scenario, channels), users["embb"].filled & users["urllc"].filled

    if scenario.network_cells:
        users = {name: layout(drops[name], links[name].users) for name in SLICES}
        return jax.vmap(place)(keys_by_cell(key, scenario), jnp.arange(layout.cells), users)
    cell = (draws.uniform(keys.cells, 1, 1)[0, 0] * layout.cells).astype(jnp.int32)
    users = {name: layout.one_cell(drops[name], links[name].users, cell) for name in SLICES}
    return place(key, cell, users)


def fresh(key: Array, scenario: Scenario, channels: dict[str, Any]) -> Dynamics:
    """One cell before its first slot, around users who are already dropped."""
    keys = _keys(key)

    def radio(name: str, fading_key: Array, others_key: Array) -> Radio:
        link = link_of(scenario, name)._replace(channel=channels[name])
        interference_key, phy_key = draws.slot_keys(others_key, jnp.int32(0), 2)
        return Radio(
            channel=channels[name],
            fading=by_antenna(lambda own: init_state(scenario.fading, own, link), fading_key, link),
            interference=init_state(scenario.interferers, interference_key, link),
            phy=init_state(scenario.phy, phy_key, link),
            scheduler=(),
        )

    urllc, sent_w = link_of(scenario, "urllc")._replace(channel=channels["urllc"]), None
    if scenario.is_coupled:  # the first reports are made as if every cell were at full power
        sent_w = jnp.full((2, urllc.most_prbs), scenario.power_w / urllc.most_prbs, float)
    return Dynamics(
        key=keys.run,
        slot=jnp.int32(0),
        embb=radio("embb", keys.embb_fading, keys.embb_others),
        urllc=radio("urllc", keys.urllc_fading, keys.urllc_others),
        traffic=init_state(scenario.traffic, keys.traffic, urllc),
        mean_rate_mbps=jnp.ones(scenario.embb_users, float),
        waiting=jnp.zeros((scenario.ages, scenario.urllc_users), jnp.int32),
        pending=harq.none_pending(scenario, urllc.most_prbs),
        sent_w=sent_w,
    )


def with_schedulers(now: Dynamics, scenario: Scenario, schedulers: dict[str, Any]) -> Dynamics:
    """Start the state of each scheduler that has one and has not run yet."""
    keys = draws.slot_keys(now.key, jnp.int32(-1), len(SLICES))
    for key, name in zip(keys, SLICES, strict=True):
        radio = getattr(now, name)
        if hook(schedulers[name], "init") and not jax.tree.leaves(radio.scheduler):
            state = init_state(schedulers[name], key, link_of(scenario, name))
            now = now._replace(**{name: radio._replace(scheduler=state)})
    return now


def link_of(scenario: Scenario, name: Any) -> Link:
    """What a slice's models are told before the first slot."""
    return Link(scenario, name, getattr(scenario, f"{name}_users"))


def keys_by_cell(key: Array, scenario: Scenario) -> Array:
    """[cells] a key for each cell of a network."""
    return draws.slot_keys(_keys(key).cells, jnp.int32(0), scenario.network_cells)


def by_antenna(function: Any, key: Array, link: Link, *states: Any) -> Any:
    """`function(key, *states)`, on a leading axis with a key each if there are several antennas."""
    antennas = link.scenario.antennas
    if antennas == 1:
        return function(key, *states)
    return jax.vmap(function)(draws.slot_keys(key, jnp.int32(0), antennas), *states)


def _keys(key: Array) -> _Keys:
    threefry_key = jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl="threefry2x32")
    return _Keys(*draws.slot_keys(threefry_key, jnp.int32(0), len(_Keys._fields)))


def _placement(cell: Array, drop: Any) -> Placement:
    own = jnp.arange(drop.gain_db.shape[-1]) == cell
    neighbours = jnp.where(own, 0, 10 ** (drop.gain_db / 10))
    return Placement(cell.astype(jnp.int32), drop.gain_db[:, cell], neighbours, drop.position_m)
