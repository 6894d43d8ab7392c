"""Users' powers in the uplink, and what stations hear of other cells' users.

An uplink lane runs the downlink's steps on a nominal even power. Each user's true power over that
one is part of its gain, and a grant too wide for a user gets a share of it. Arrays end in an axis
of cells.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import air
from jaxran.cell.setup import LaneSetup
from jaxran.ops.cells import shared, widened
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import add_up, count_by_user, held_by, of_owner, selected
from jaxran.radio.grid import Band
from jaxran.radio.model import Link


class Headroom(NamedTuple):
    """What power control gives a lane's users. Both fields are [rows]."""

    scale: Array  # a user's power on a PRB, over the nominal one
    prbs: Array  # on which it can keep that up; at least 1

    def share(self, owner: Array, widths: Array | None = None) -> Array:
        """[prbs] of each owner's usual power, when it spreads all that it has over its grant."""
        held = jnp.maximum(count_by_user(owner, len(self.prbs)), 1)
        if widths is not None:
            held += held_by(owner[-1], len(held)) * (widths[-1] - 1)
        return of_owner(jnp.minimum(self.prbs / held, 1)[:, None], owner)


def headroom(gain_db: Array, own: LaneSetup) -> Headroom:
    """From the [rows] mean gains to the users' own station."""
    uplink, band = own.link.scenario.uplink, own.link.band
    each_dbm = uplink.power_dbm(-gain_db, band.prb_mhz)
    spare_db = jnp.minimum(uplink.user_power_dbm - each_dbm, 60)
    return Headroom(10 ** ((each_dbm - 30) / 10) / band.portion, 10 ** (spare_db / 10))


def grant_sinr(gain_db: Array, own: LaneSetup, downlink: Band) -> Array:
    """[rows] the mean SINR at which users hear their grants, with every station at full power."""
    unwanted = 10 ** (downlink.noise_dbw / 10) / (downlink.portion * own.link.scenario.power_w)
    if own.gains is not None:
        unwanted += add_up(own.link.channel.neighbours, 1)
        unwanted /= 1 if own.link.channel.beams is None else own.link.channel.beams.gain
    return 10 ** (jnp.clip(gain_db, -300, 100) / 10) / unwanted


def mirrored(link: Link, own: LaneSetup, room: Headroom) -> Link:
    """For cells that are not simulated: their users reach this station as its own reach theirs."""
    if own.gains is None:
        return link
    present = shared(np.ones(link.users)) if own.rows.present is None else own.rows.present
    weight = present * room.scale / (jnp.maximum(add_up(1.0 * present), 1) * link.scenario.power_w)
    reach = jnp.broadcast_to(add_up(own.gains * weight[:, None]), own.gains.shape)
    return link._replace(channel=link.channel._replace(neighbours=reach))


def emitted(own: LaneSetup, room: Headroom | None, owner: Array, power_w: Array) -> Array:
    """What coupled cells hear of a lane's [prbs] powers.

    A station's is its [subbands] power. Users stand apart, so theirs is the
    [stations, subbands] power that reaches each other station.
    """
    if room is None:
        return air.on_carrier(own.link.band, power_w)

    reach = _reach(own.gains * room.scale[:, None], owner, power_w)
    return jax.vmap(air.on_carrier, (None, 0))(own.link.band, reach)


@kernel
def _reach(gains: Array, owner: Array, power_w: Array) -> Array:
    return power_w * selected(gains[:, :, None], owner[None])


class Station(NamedTuple):
    """An `air.Listener` for the uplink, in which all of a lane's users meet the same noise."""

    own: LaneSetup

    def passed_on(self, reach_w: Array) -> Array:
        """[subbands] what each station gets, from what `emitted` gave for each cell."""
        return _arriving(widened(reach_w, self.own.gains.shape[-1]))

    def __call__(self, arriving_w: Array) -> Array:
        """[1, prbs] watts, from what `passed_on` gave."""
        return air.on_band(self.own.link.band, arriving_w)[None]

    def heard(self, arriving_w: Array) -> tuple[tuple[()], Array]:
        """As for `air.Listener`."""
        return (), self(arriving_w)

    def is_light(self) -> bool:
        """As for `air.Listener`."""
        return False


@kernel
def _arriving(reach_w: Array) -> Array:
    cells, subbands, lanes = reach_w.shape
    by_sender = reach_w.reshape(cells, subbands, cells, lanes // cells)
    return add_up(by_sender, 2).swapaxes(0, 1).reshape(subbands, lanes)
