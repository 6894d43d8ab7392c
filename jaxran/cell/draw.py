"""The first step of a slot: everything that chance decides before any scheduler acts.

Arrays end in an axis of cells.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell import air, uplink
from jaxran.cell.lanes import Home, Lane, clock_of
from jaxran.cell.links import Source, gathered
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.state import Dynamics, LaneState, Users, apart_antennas, by_antenna, each_its_own
from jaxran.ops import draws
from jaxran.ops.cells import MaybeNone, on_cells, widened, width
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import add_up
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import hook


class Keys(NamedTuple):
    """A slot's keys for one lane and its home. They depend on the cell's key and the slot alone."""

    channel: Any
    fading: Any
    interference: Any
    scheduler: Any  # [7] in mini-slots
    decoding: Any
    traffic: Any
    sizes: Any
    blockage: Any


# The place of each among a slot's keys. It fixes what a seed draws.
_PLACES = {
    "embb": Keys(0, 1, 13, 5, 14, 17, 18, 40),
    "urllc": Keys(2, 3, 15, [*range(6, 6 + MINI_SLOTS)], 16, 4, 19, 41),
}
_PLACES |= {f"{name}_up": jax.tree.map(lambda x: x + 20, own) for name, own in _PLACES.items()}


class Drawn(NamedTuple):
    """What chance decided for one lane in one slot."""

    gain: Array  # [rows, prbs] SNR per watt
    interference_w: Array | MaybeNone  # [rows, prbs]; under coupling, from the last slot's powers
    arrived: Array | MaybeNone  # [ticks, rows]
    sizes: Array | MaybeNone = None  # [ticks, rows] of those packets over the mean, where they vary
    luck: Array | MaybeNone = None  # [7, rows + 1] as in a mini-slot's `Turn`; 7 more for control
    headroom: uplink.Headroom | MaybeNone = None  # in the uplink
    grant_sinr: Array | MaybeNone = None  # [rows, prbs] there, in the downlink that has its grants
    usual_w: Array | MaybeNone = None  # [rows, prbs] the interference in reports, if it differs


def keys_of(now: Dynamics) -> dict[str, Keys]:
    """The keys of the coming slot, by lane."""

    def of_lane(name: str, state: LaneState) -> Keys:
        places = (
            _PLACES[name]._replace(sizes=None)
            if state.queue is None or state.queue.starts is None
            else _PLACES[name]
        )
        places = places if state.queue else places._replace(traffic=None)
        if name not in now.users or now.users[name].blockage is None:
            places = places._replace(blockage=None)
        flat, structure = jax.tree.flatten(places)
        keys = jax.tree.unflatten(structure, list(_keys(tuple(flat))(now.key, now.slot)))
        return (
            keys._replace(scheduler=jnp.stack(keys.scheduler))
            if clock_of(name) == "urllc"
            else keys
        )

    return {name: of_lane(name, state) for name, state in now.lanes.items()}


def draw(now: Dynamics, keys: dict[str, Keys], setup: Setup) -> tuple[Dynamics, dict[str, Drawn]]:
    """Step each of the scenario's models."""
    users, means_db, fades = {}, {}, {}
    for home in setup.structure.homes:
        channel, means_db[home.name] = mean_gain_db(now, keys[home.name].channel, home, setup)
        fading, fades[home.name] = _fading(now, keys[home.name].fading, home, setup)
        blockage, clear = _blockage(now, keys[home.name].blockage, home, setup)
        if clear is not None:
            fades[home.name] = {k: _gain(clear, x) for k, x in fades[home.name].items()}
        users[home.name] = Users(channel, fading, blockage)
    lanes, drawn = {}, {}
    for name, own in setup.lanes.items():
        fast = gathered(own.lane, {home: by_lane.get(name) for home, by_lane in fades.items()})
        mean_db, room, grant_sinr = gathered(own.lane, means_db), None, None
        if own.lane.up:
            if own.lane.rules.cces:
                grant_sinr = _gain(uplink.grant_sinr(mean_db, own, setup.grid.embb), fast)
            room = uplink.headroom(mean_db := mean_db - own.power_offset_db, own)
        gain = _gain(
            per_watt(mean_db, own) if room is None else per_watt(mean_db, own) * room.scale, fast
        )
        others, heard_w, usual_w = _interference(now, keys[name].interference, own, room, setup)
        traffic, arrived, sizes = _arrivals(now, keys[name], own)
        lanes[name] = now.lanes[name]._replace(interference=others, traffic=traffic)
        luck = _luck(keys[name].decoding, own.lane)
        drawn[name] = Drawn(gain, heard_w, arrived, sizes, luck, room, grant_sinr, usual_w)
    return now._replace(users=users, lanes=lanes), drawn


def mean_gain_db(now: Dynamics, key: Array, home: Home, setup: Setup) -> tuple[Any, Array]:
    """The next state of a home's mean channel, and [users] its gain. A warm-up does not move it."""
    state = now.users[home.name].channel
    if setup.scenario.layout is not None:
        return state, state.gain_db
    played = now.slot - now.warm_slots
    link = setup.homes[home.name]._replace(slot=jnp.maximum(played, 0), channel=state, tables=None)
    new, gain_db = on_cells(setup.scenario.channel, "__call__", key, state, link)
    if new is not state:
        state = jax.tree.map(lambda new, old: jnp.where(played < 0, old, new), new, state)
    return state, gain_db


def listener(now: Dynamics, key: Array, own: LaneSetup, setup: Setup) -> Any:
    """What tells a lane of coupled cells the interference that it meets."""
    cells, link = max(setup.structure.network_cells, 1), own.link._replace(slot=now.slot)
    if own.lane.up:
        return uplink.Station(own)
    state = now.lanes[own.lane.name].interference
    return air.Listener(key, state, link._replace(tables=None), own.gains, cells)


def per_watt(gain_db: Array, own: LaneSetup) -> Array:
    """[rows] mean SNR per watt. The clip keeps float32 finite, far outside any real link."""
    gain = 10 ** (jnp.clip(gain_db - own.link.band.noise_dbw, -200, 200) / 10)
    if own.link.scenario.layout is None or (beams := own.link.channel.beams) is None:
        return gain
    # The fades are summed over the user's antennas, and in the uplink the station's ports count.
    return gain * (beams.ports / own.link.scenario.antennas if own.lane.up else beams.gain)


@functools.cache
def _keys(places: tuple[int, ...]) -> Any:
    return kernel(functools.partial(draws.keys_at, places=places))


@kernel
def _gain(mean: Array, fast: Array) -> Array:
    return mean[:, None] * fast


def _luck(key: Array, lane: Lane) -> Array | None:
    if not (lane.mini_slots and lane.draws_errors):
        return None
    return draws.fine_uniform(key, MINI_SLOTS * (1 + bool(lane.rules.cces)), lane.rows + 1)


def _fading(now: Dynamics, key: Array, home: Home, setup: Setup) -> tuple[Any, dict[str, Array]]:
    """The next state, and the [users, prbs] power on each lane in which the users have flows."""
    link, users = setup.homes[home.name], now.users[home.name]
    link, model = link._replace(slot=now.slot, channel=users.channel), setup.scenario.fading
    state, fast = by_antenna(
        lambda key, state: on_cells(model, "__call__", key, state, link), key, link, users.fading
    )
    if apart_antennas(setup.scenario):  # maximum-ratio combining
        fast = add_up(fast)
    ends = np.cumsum([len(setup.band(name).usable) for name in home.read])
    fades = dict(zip(home.read, jnp.split(fast, ends[:-1], axis=1), strict=True))
    return state, dict(zip(home.lanes, (fades[name] for name in home.like), strict=True))


def _blockage(now: Dynamics, key: Array, home: Home, setup: Setup) -> tuple[Any, Array | None]:
    """The next state, and [users] the share of the power that gets through."""
    if (model := setup.scenario.blockage) is None:
        return None, None
    users = now.users[home.name]
    link = setup.homes[home.name]._replace(slot=now.slot, channel=users.channel, tables=None)
    state, loss_db = on_cells(model, "__call__", key, users.blockage, link)
    return state, 10 ** (-loss_db / 10)


def _interference(
    now: Dynamics, key: Array, own: LaneSetup, room: Any, setup: Setup
) -> tuple[Any, ...]:
    """The model's next state, and `interference_w` and `usual_w`.

    Under coupling, users measure the recent mean power, or in mini-slots its peak.
    """
    model, state = setup.scenario.interferers, now.lanes[own.lane.name].interference
    if model is None:
        return state, None, None
    link, sent_w = own.link._replace(slot=now.slot, tables=None), now.sent_by(own.lane.up)
    if sent_w is not None:
        return *listener(now, key, own, setup).heard(sent_w[int(own.lane.mini_slots)]), None
    link = link if room is None else uplink.mirrored(link, own, room)
    averages = hook(model, "usual_w") and setup.scenario.phy.remembered_slots(own.lane.up) > 1
    usual_w = on_cells(model, "usual_w", link) if averages else None
    return *on_cells(model, "__call__", key, state, link), usual_w


def _arrivals(now: Dynamics, keys: Keys, own: LaneSetup) -> tuple[Any, Any, Any]:
    """The sources' next states, and [ticks, rows] the packets and their sizes."""
    lane, sources, cells = own.lane, own.sources, width(now.slot)
    if not sources:
        return (), None, None
    states, packets, sizes = [], [], []
    own_keys = (
        each_its_own(key, len(sources))
        for key in (keys.traffic, keys.traffic if keys.sizes is None else keys.sizes)
    )
    for source, state, key, size_key in zip(
        sources, now.lanes[lane.name].traffic, *own_keys, strict=True
    ):
        link = source.link._replace(slot=now.slot)
        state, arrived = on_cells(source.model, "__call__", key, state, link)
        states.append(state)
        packets.append(_by_tick(arrived.astype(jnp.int32), source))
        is_sized = hook(source.model, "sizes")
        sizes.append(
            on_cells(source.model, "sizes", size_key, link) if is_sized else 1.0 + 0 * packets[-1]
        )

    def in_rows(parts: list[Array]) -> Array:
        rows, joined = (
            np.concatenate([s.rows for s in sources]),
            jnp.concatenate(widened(parts, cells), 1),
        )
        if np.array_equal(rows, np.arange(lane.rows)):
            return joined
        place = np.full(lane.rows, len(rows))
        place[rows] = np.arange(len(rows))
        return jnp.pad(joined, [(0, 0), (0, 1), (0, 0)], constant_values=joined.dtype.kind == "f")[
            :, place
        ]

    arrived = in_rows(packets) if own.rows.present is None else in_rows(packets) * own.rows.present
    return tuple(states), arrived, in_rows(sizes) if lane.some("sizes_vary") else None


def _by_tick(arrived: Array, source: Source) -> Array:
    """Packets by tick, from a model that may count them by mini-slot."""
    ticks, users = source.link.ticks, source.link.users
    checks.require(
        arrived.shape[:-1] in ((ticks, users), (MINI_SLOTS, users)),
        f"the traffic model must give packets of shape {(ticks, users)}, got {arrived.shape[:-1]}",
    )
    if len(arrived) == ticks:
        return arrived
    tick = (np.arange(MINI_SLOTS) + 0.5) * ticks // MINI_SLOTS
    return jnp.stack(
        [arrived[tick == number].sum(axis=0, dtype=jnp.int32) for number in range(ticks)]
    )
