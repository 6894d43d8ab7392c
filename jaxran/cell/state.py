"""What a cell carries from slot to slot, and how it starts: the drop, then everything else."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import delivery, harq, queues, requests
from jaxran.cell.lanes import LANES, Home, Lane, structure_of
from jaxran.cell.links import Reader
from jaxran.network.arrays import Beams, every_beam
from jaxran.ops import draws
from jaxran.ops.cells import MaybeNone
from jaxran.placing import listed
from jaxran.radio.model import Link, hook, init_state
from jaxran.scenario import Scenario

# The place of each key among those that a cell starts with. It fixes what a seed draws.
_RUN, _CELLS, _KEYS = 0, 6, 26
_PLACES = {
    "embb": {"channel": 1, "fading": 2, "others": 7, "traffic": 9, "blockage": 18},
    "urllc": {"channel": 3, "fading": 4, "others": 8, "traffic": 5, "blockage": 19},
    "embb_up": {"channel": 10, "fading": 11, "others": 12, "traffic": 13, "blockage": 20},
    "urllc_up": {"channel": 14, "fading": 15, "others": 16, "traffic": 17, "blockage": 21},
}
_PLACES = {name: own | {"beams": 22 + n} for n, (name, own) in enumerate(_PLACES.items())}


class Placement(NamedTuple):
    """Where some users stand in a layout. It takes the place of the channel's state."""

    cell: Any  # [] the cell that serves them
    gain_db: Array  # [users] from that cell
    neighbours: Array  # [users, cells] linear gain from each other cell; 0 from their own
    position_m: Array  # [users, 2]
    in_sight: Array  # [users] of their own cell
    present: Array | MaybeNone  # [users] false for a row that holds nobody, if there can be one
    beams: Beams | MaybeNone = None  # if stations have arrays. The gains above are of one port.


class Users(NamedTuple):
    """The channel of one home's users."""

    channel: Any
    fading: Any  # with a leading axis if users have several antennas
    blockage: Any = None


class LaneState(NamedTuple):
    """The states of the parts that serve one lane."""

    interference: Any
    phy: Any
    scheduler: Any
    traffic: tuple[Any, ...]  # of each source
    queue: queues.Queue | MaybeNone  # if some flow has packets
    ledger: delivery.Ledger | MaybeNone
    pending: harq.Blocks | MaybeNone  # failed blocks that will be sent again
    mean_rate_mbps: Array | MaybeNone  # [rows] in a lane that goes by slot
    reports: Array | MaybeNone = None  # of buffers, if users request their grants


class Dynamics(NamedTuple):
    """What one slot hands to the next."""

    key: Array
    slot: Array  # []
    warm_slots: Array  # [] the slots of the warm-up, in which the mean channel stands still
    users: dict[str, Users]  # by home
    lanes: dict[str, LaneState]
    sent_w: Array | MaybeNone  # [2, subbands] a coupled cell's recent mean and peak power
    reached_w: Array | MaybeNone = None  # [2, subbands] likewise, what its station recalls hearing

    def sent_by(self, up: bool) -> Array | MaybeNone:
        """`reached_w` for the uplink, and else `sent_w`."""
        return self.reached_w if up else self.sent_w

    def channels(self) -> dict[str, Any]:
        """The drop: the state of each home's mean channel."""
        return {name: users.channel for name, users in self.users.items()}


def start(key: Array, scenario: Scenario) -> tuple[Dynamics, Array]:
    """Drop the users, and say whether all found a place. Coupled cells have a leading axis.

    Each home draws apart, so the size of one never moves the other.
    """
    keys, layout, read = _keys(key), scenario.layout, reader(scenario)
    drops = {home: keys[_PLACES[home.name]["channel"]] for home in read.structure.homes}
    if layout is None:
        channels = {
            h.name: init_state(scenario.channel, k, read.of_home(h)) for h, k in drops.items()
        }
        return fresh(key, scenario, channels), jnp.bool_(True)

    def place(key: Array, cell: Array, users: dict[str, Any]) -> tuple[Dynamics, Array]:
        own = {name: _keys(key)[_PLACES[name]["beams"]] for name in users}
        channels = {k: _placement(own[k], scenario, cell, *each) for k, each in users.items()}
        filled = jnp.array([True, *(drop.filled for drop, _ in users.values())]).all()
        return fresh(key, scenario, channels), filled

    if scenario.network_cells:
        users = {home.name: _dropped(key, scenario, home) for home, key in drops.items()}
        return jax.vmap(place)(keys_by_cell(key, scenario), jnp.arange(layout.cells), users)
    cell = (draws.uniform(keys[_CELLS], 1, 1)[0, 0] * layout.cells).astype(jnp.int32)
    return place(key, cell, {h.name: _dropped(key, scenario, h, cell) for h, key in drops.items()})


def fresh(
    key: Array,
    scenario: Scenario,
    channels: dict[str, Any],
    slot: Any = 0,
    tapes: Mapping[tuple[str, str], draws.Tape] = {},
) -> Dynamics:
    """One cell before the slot of that number, around users who are already dropped.

    `tapes` stand in for the keys of a lane's "fading", "blockage" or "traffic".
    """
    keys, read, slot = _keys(key), reader(scenario), jnp.int32(slot)

    def key_of(name: str, part: str) -> Any:
        return tapes.get((name, part), keys[_PLACES[name][part]])

    def users(home: Home) -> Users:
        link, key = read.of_home(home, channels[home.name]), key_of(home.name, "fading")
        fading = by_antenna(lambda own: init_state(scenario.fading, own, link), key, link)
        key, model = key_of(home.name, "blockage"), scenario.blockage
        blockage = None if model is None else init_state(model, key, link)
        return Users(channels[home.name], fading, blockage)

    def lane_state(lane: Lane) -> LaneState:
        link = read.of_lane(lane, channels)._replace(slot=slot)
        interference_key, phy_key = draws.slot_keys(key_of(lane.name, "others"), jnp.int32(0), 2)
        sources = read.sources(lane, link)
        traffic_keys = each_its_own(key_of(lane.name, "traffic"), len(sources))
        return LaneState(
            interference=init_state(scenario.interferers, interference_key, link),
            phy=init_state(scenario.phy, phy_key, link),
            scheduler=(),
            traffic=tuple(
                init_state(s.model, k, s.link) for s, k in zip(sources, traffic_keys, strict=True)
            ),
            queue=queues.empty(lane),
            ledger=delivery.opening(lane),
            pending=harq.none_pending(lane, link.most_prbs),
            mean_rate_mbps=None if lane.mini_slots else jnp.ones(lane.rows, float),
            reports=requests.none_yet(lane),
        )

    subbands, sent_w, reached_w = read.most_prbs("urllc"), None, None
    if scenario.is_coupled:  # the first reports are made as if every cell were at full power
        sent_w = jnp.full((2, subbands), scenario.power_w / subbands, float)
        if any(lane.up for lane in read.structure.lanes):
            reached_w = jnp.zeros_like(sent_w)
    return Dynamics(
        key=keys[_RUN],
        slot=slot,
        warm_slots=jnp.int32(0),
        users={home.name: users(home) for home in read.structure.homes},
        lanes={lane.name: lane_state(lane) for lane in read.structure.lanes},
        sent_w=sent_w,
        reached_w=reached_w,
    )


def with_schedulers(now: Dynamics, scenario: Scenario, schedulers: Mapping[str, Any]) -> Dynamics:
    """One cell with the state started of each scheduler that has one and has not run yet."""
    read, lanes = reader(scenario), dict(now.lanes)
    for lane in read.structure.lanes:
        if is_unstarted(now, lane.name, schedulers[lane.name]):
            key = draws.slot_keys(now.key, jnp.int32(-1), len(LANES))[LANES.index(lane.name)]
            state = init_state(schedulers[lane.name], key, read.of_lane(lane, now.channels()))
            lanes[lane.name] = lanes[lane.name]._replace(scheduler=jax.tree.map(jnp.asarray, state))
    return now._replace(lanes=lanes)


def is_unstarted(now: Dynamics, name: str, scheduler: Any) -> bool:
    """Whether a lane's scheduler needs a state that it does not have yet."""
    return bool(hook(scheduler, "init")) and not jax.tree.leaves(now.lanes[name].scheduler)


def reader(scenario: Scenario) -> Reader:
    """The reader of one cell's scenario."""
    return Reader(scenario, structure_of(scenario))


def keys_by_cell(key: Array, scenario: Scenario) -> Array:
    """[cells] a key for each cell of a network."""
    return draws.slot_keys(_keys(key)[_CELLS], jnp.int32(0), scenario.network_cells)


def each_its_own(key: Array | draws.Tape, count: int) -> list[Any]:
    """`count` independent keys, of which the first is `key` itself; or the parts of a tape."""
    if isinstance(key, draws.Tape):
        return [key.split(count)[number] for number in range(count)]
    others = draws.slot_keys(key, jnp.int32(-1), count - 1) if count > 1 else ()
    return [key, *others][:count]


def by_antenna(function: Any, key: Array, link: Link, *states: Any) -> Any:
    """`function(key, *states)`, on a leading axis with a key for each antenna that needs one."""
    if not apart_antennas(link.scenario):
        return function(key, *states)
    return jax.vmap(function)(draws.slot_keys(key, jnp.int32(0), link.scenario.antennas), *states)


def apart_antennas(scenario: Any) -> bool:
    """Whether the fading model is called once for each of several antennas."""
    return scenario.antennas > 1 and not hook(scenario.fading, "combines_antennas")


def _keys(key: Array) -> Array:
    threefry_key = jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl="threefry2x32")
    return draws.slot_keys(threefry_key, jnp.int32(0), _KEYS)


def _dropped(key: Array, scenario: Scenario, home: Home, cell: Any = None) -> tuple[Any, Any]:
    """A home's users in every cell or in one, and which rows hold a user."""
    layout, flows = scenario.layout, scenario.all_flows()

    def in_each_cell(key: Array, users: int) -> Any:
        return layout(key, users) if cell is None else layout.one_cell(key, users, cell)

    if all(flow.network_users is None for flow in flows.values()):
        return in_each_cell(key, home.users), None

    def part(key: Array, name: str, rows: int) -> tuple[Any, Any]:
        if flows[name].network_users is None:
            drop = in_each_cell(key, rows)
            return drop, jnp.ones_like(drop.indoors)
        flow = flows[name]
        both = layout.scattered(key, flow.network_users, rows, listed(flow), flow.active_users)
        return both if cell is None else jax.tree.map(lambda values: values[cell], both)

    def joined(*values: Array) -> Array:
        axis = int(cell is None)
        return jnp.concatenate(values, axis) if values[0].ndim > axis else jnp.stack(values).all(0)

    keys = each_its_own(key, len(home.flows))
    return jax.tree.map(joined, *(part(k, *flow) for k, flow in zip(keys, home.flows, strict=True)))


def _placement(
    key: Array, scenario: Scenario, cell: Array, drop: Any, present: Array | None
) -> Placement:
    own = jnp.arange(drop.gain_db.shape[-1]) == cell
    neighbours = jnp.where(own, 0, 10 ** (drop.gain_db / 10))
    served = drop.gain_db[:, cell], neighbours, drop.position_m, drop.in_sight[:, cell]
    beams = scenario.layout.beams(key, drop, cell, scenario.antennas)
    if beams is not None and scenario.network_cells:
        gains = every_beam(scenario.layout.steered(), drop.direction_deg, drop.in_sight)
        beams = beams._replace(heard=neighbours[..., None] * gains)
    return Placement(cell.astype(jnp.int32), *served, present, beams)
