"""What a slot's seven mini-slots are given. Arrays end in an axis of cells."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import air, ticks
from jaxran.cell.draw import Drawn, Keys
from jaxran.cell.exposure import Exposure
from jaxran.cell.lanes import Lane
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.ops.cells import MaybeNone, each_cell, for_all_cells, shared
from jaxran.ops.sums import greatest, row_of
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.radio.phy import Grants, Sizing, UrllcOffer


class Beneath(NamedTuple):
    """What the lane of slots sends. Each array has a leading axis of that lane's ticks."""

    owner: Array  # [prbs] one of its users beneath each PRB, or -1
    power_w: Array | MaybeNone  # what `uplink.emitted` gives, for coupled cells
    exposure: Exposure | MaybeNone  # unless the scheduler does without
    reserved: Array | MaybeNone  # [slices, prbs]
    held: Array | MaybeNone  # [slices, prbs] where each slice sends
    cces: Array | MaybeNone = None  # [ttis] that it left of its own
    beam: Array | MaybeNone = None  # [prbs] on which it sends, where neighbours hear that


class Given(NamedTuple):
    """What a slot's mini-slots have in common."""

    own: LaneSetup
    setup: Setup
    link: Link
    drawn: Drawn
    offer: UrllcOffer
    beneath: Beneath
    overlap: Array  # [ttis, 7] the share of a TTI that a mini-slot punctures
    listen: air.Listener | MaybeNone
    grants: Grants | MaybeNone = None  # if control is not free
    prepared: Any = None


class Turn(NamedTuple):
    """What differs between a slot's mini-slots."""

    key: Array
    tick: Array  # with no axis of cells
    arrived: Array  # [rows]
    sizes: Array | MaybeNone  # [rows]
    luck: Array | MaybeNone  # [rows + 1] uniform draws: to decode each block, then for HARQ's hop
    clock: dict[str, Array]
    start: Array | MaybeNone = None  # [] of the runs, if each grant must be one
    control_luck: Array | MaybeNone = None  # [rows] uniform draws, if control is not free
    cces: Array | MaybeNone = None  # [] of its TTI if it is the first there, and else -1


def offer_of(reported: Array, link: Link) -> UrllcOffer:
    """What the phy makes of the reports."""

    def arrays(phy: Any, *args: Any) -> UrllcOffer:
        return phy.urllc_offer(*args)._replace(prbs_needed=None, packets_on=None)

    phy = link.scenario.phy
    direct = for_all_cells(phy.urllc_offer)
    offer = direct(reported, link) if direct else each_cell(arrays, phy, reported, link)
    sizing = Sizing.of(offer.capacity)
    return offer._replace(
        prbs_needed=offer.prbs_needed or sizing.prbs_needed,
        packets_on=offer.packets_on or sizing.packets_on,
    )


def turns(keys: Keys, given: Given) -> Turn:
    """[7] the slot's turns."""
    own, drawn, beneath = given.own, given.drawn, given.beneath
    lane, luck = own.lane, drawn.luck
    tick, clocks = jnp.arange(MINI_SLOTS, dtype=jnp.int32), ticks.clocks(lane, given.link.slot)
    turn = Turn(keys.scheduler, tick, drawn.arrived, drawn.sizes, luck, clocks)
    if own.order is not None:
        start = own.order.start(greatest(beneath.owner) >= 0, given.link.band.usable, luck[0, -1])
        turn = turn._replace(start=jnp.stack([start] * MINI_SLOTS))
    if lane.rules.cces:
        tti = ttis_of(lane, given.link.slot, len(given.overlap))
        is_first = jnp.diff(tti, axis=0, prepend=-1) > 0
        left = 0 if beneath.cces is None else row_of(beneath.cces[:, None], tti)
        cces = jnp.where(is_first, lane.rules.cces + left, -1)
        turn = turn._replace(luck=luck[:MINI_SLOTS], control_luck=luck[MINI_SLOTS:, :-1], cces=cces)
    return turn


def tti_of(tick: Any, ttis: int) -> Any:
    """The decision of the lane of slots that is in force when a mini-slot starts."""
    return tick * ttis // MINI_SLOTS if ttis > 1 else 0


def ttis_of(lane: Lane, slot: Array, ttis: int) -> Array:
    """[7] the TTI in which each mini-slot's block lies."""
    tti = shared(np.arange(MINI_SLOTS) * ttis // MINI_SLOTS)
    is_later = lane.timing.in_next_tti
    return tti + lane.timing.in_slot(is_later, slot) if any(is_later) else tti
