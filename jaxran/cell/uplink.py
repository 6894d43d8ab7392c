"""Users' powers in the uplink, and what stations hear of other cells' users.

An uplink lane runs the downlink's steps on a nominal even power. Each user's true power over that
one is part of its gain, and a grant too wide for a user gets a share of it. Arrays end in an axis
of cells.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import air
from jaxran.cell.setup import LaneSetup
from jaxran.ops.cells import widened
from jaxran.ops.sums import add_up, count_by_user, of_owner
from jaxran.radio.grid import BLOCK_MHZ

_REMEMBERED_SLOTS = 16  # that have an uplink, over which a station measures interference


class Headroom(NamedTuple):
    """What power control gives a lane's users. Both fields are [rows]."""

    scale: Array  # a user's power on a PRB, over the nominal one
    prbs: Array  # on which it can keep that up; at least 1

    def share(self, owner: Array) -> Array:
        """[prbs] of each owner's usual power, when it spreads all that it has over its grant."""
        held = jnp.maximum(count_by_user(owner, len(self.prbs)), 1)
        return of_owner(jnp.minimum(self.prbs / held, 1)[:, None], owner)


def headroom(gain_db: Array, own: LaneSetup) -> Headroom:
    """From the [rows] mean gains to the users' own station."""
    scenario = own.link.scenario
    uplink, width_mhz = scenario.uplink, own.link.band.prb_mhz
    each_dbm = uplink.power_dbm(-gain_db, width_mhz)
    nominal_w = width_mhz / (scenario.blocks * BLOCK_MHZ)
    spare_db = jnp.minimum(uplink.user_power_dbm - each_dbm, 60)
    return Headroom(10 ** ((each_dbm - 30) / 10) / nominal_w, 10 ** (spare_db / 10))


def emitted(own: LaneSetup, room: Headroom | None, owner: Array, power_w: Array) -> Array:
    """What coupled cells hear of a lane's [prbs] powers.

    A station's is its [subbands] power. Users stand apart, so theirs is the
    [stations x subbands] power that reaches each other station.
    """
    if room is None:
        return air.on_carrier(own.link.band, power_w)

    def at_station(gain: Array) -> Array:
        return air.on_carrier(own.link.band, power_w * of_owner(gain[:, None], owner))

    reach = jax.vmap(at_station, 1)(own.gains * room.scale[:, None])
    return reach.reshape(-1, reach.shape[-1])


def remembered(before_w: Array, now_w: Array) -> Array:
    """[2, ...] a moving mean and a fading peak. Users come and go, so one slot would mislead."""
    mean_w = before_w[0] + (now_w[0] - before_w[0]) / _REMEMBERED_SLOTS
    return jnp.stack([mean_w, jnp.maximum(now_w[1], before_w[1] * (1 - 1 / _REMEMBERED_SLOTS))])


class Station(NamedTuple):
    """An `air.Listener` for the uplink, in which all of a lane's users meet the same noise."""

    own: LaneSetup
    cells: int

    def __call__(self, reach_w: Array) -> Array:
        """[users, prbs] watts, from what `emitted` gave for each cell."""
        lanes = self.own.gains.shape[-1]
        by_sender = widened(reach_w, lanes).reshape(self.cells, -1, self.cells, lanes // self.cells)
        heard_w = add_up(by_sender, 2).swapaxes(0, 1).reshape(-1, lanes)
        heard_w = air.on_band(self.own.link.band, heard_w)
        return jnp.broadcast_to(heard_w, (self.own.lane.rows, *heard_w.shape))

    def is_light(self) -> bool:
        """As for `air.Listener`."""
        return False
