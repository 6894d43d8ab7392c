"""One slot as a pipeline: draw, report, schedule, referee, interfere, decode and queue.

Each step is done by a part of the scenario or by a scheduler; this module only hands values on.
Arrays end in an axis of cells.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import air, mini_slots, mini_turns, reception, shares, ttis, uplink
from jaxran.cell.draw import Drawn, Keys, draw, keys_of, listener
from jaxran.cell.exposure import Exposure, exposure
from jaxran.cell.lanes import by_lane, one_way
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.state import Dynamics, LaneState
from jaxran.ops.cells import MaybeNone, each_cell, on_cells, take, widened, width
from jaxran.ops.sums import add_up, greatest, held_by, row_of
from jaxran.radio.model import Link
from jaxran.radio.phy import Grants
from jaxran.radio.timing import in_frame
from jaxran.schedulers.calling import does_without
from jaxran.schedulers.problems import NOBODY


class BySlot(NamedTuple):
    """What the lane of slots did."""

    ttis: ttis.Tti  # [ticks]
    received: reception.Received  # [ticks], but the rates are [ttis, rows]
    sinr: Array  # [ttis or 1, prbs] at each PRB's owner, before punctures
    punctured: Array  # [ttis, prbs] share of the TTI


class Played(NamedTuple):
    """Everything that happened in a slot. A lane with no users has None."""

    embb: BySlot | MaybeNone
    urllc: mini_slots.MiniSlot | MaybeNone  # [7]
    time: Array  # [ttis] the share of the slot in which the lane of slots can send
    overlap: Array  # [ttis, 7] the share of that time which each mini-slot's blocks cover
    up: Any = None  # the uplink's `Played`, if it has users


class Way(NamedTuple):
    """One direction, part of the way through a slot. Its lanes go by their clocks."""

    now: Dynamics
    drawn: dict[str, Drawn]
    keys: dict[str, Keys]
    offers: dict[str, Any]  # what the phy makes of the reports
    grants: dict[str, Grants]
    reported: Array | MaybeNone  # [rows, prbs] SINR per watt, in the lane of slots
    turns: ttis.Turn | MaybeNone  # [ticks] of that lane
    sent: ttis.Tti | MaybeNone = None  # [ticks] once that lane has sent
    beneath_w: Array | MaybeNone = None  # [ticks, subbands] what a coupled cell passes on of it
    beneath: mini_turns.Beneath | MaybeNone = None
    minis: mini_slots.MiniSlot | MaybeNone = None  # [7] once the lane of mini-slots has sent

    def with_lane(self, clock: str, state: LaneState) -> "Way":
        """The same, with a lane's new state."""
        return self._replace(now=self.now._replace(lanes=self.now.lanes | {clock: state}))


def step(now: Dynamics, setup: Setup) -> tuple[Dynamics, Played]:
    """Play one slot."""
    keys = keys_of(now)
    return play(*draw(now, keys, setup), keys, setup)


def play(
    now: Dynamics,
    drawn: dict[str, Drawn],
    keys: dict[str, Keys],
    setup: Setup,
    ready: Mapping[bool, Way] = {},
) -> tuple[Dynamics, Played]:
    """The rest of a slot, once its channel and its packets are drawn.

    `ready` has the directions whose lanes have already sent, by whether they are the uplink.
    """
    after, played = now._replace(slot=now.slot + 1), {}
    for up in (False, True)[: 1 + (setup.uplink_grid is not None)]:
        own = setup.one_way(up)
        way = ready.get(up) or by_mini_slot(by_slot(reported(now, drawn, keys, own, up), own), own)
        lanes, sent_w, played[up] = _received(way, own, up)
        changes = {
            "lanes": after.lanes | by_lane(lanes, up),
            "reached_w" if up else "sent_w": sent_w,
        }
        after = after._replace(**changes)
    return after, played[False]._replace(up=played.get(True))


def seen_one_way(now: Dynamics, up: bool) -> Dynamics:
    """The state of one direction, with its lanes by their clocks."""
    return now._replace(lanes=one_way(now.lanes, up), sent_w=now.sent_by(up))


def reported(
    now: Dynamics, drawn: dict[str, Drawn], keys: dict[str, Keys], setup: Setup, up: bool
) -> Way:
    """A direction once the slot's reports are in. From here on, `setup` is that direction's."""
    now, drawn, keys = seen_one_way(now, up), one_way(drawn, up), one_way(keys, up)
    now, known, grants = report(now, drawn, setup)
    way = Way(now, drawn, keys, {}, grants, known.get("embb"), None)
    if "embb" in known:
        given = now.lanes["embb"].phy, known["embb"], _link("embb", way, setup)
        way.offers["embb"] = on_cells(setup.scenario.phy, "embb_offer", *given)
        way = way._replace(turns=ttis.turns(keys["embb"], drawn["embb"], in_slot(way, setup)))
    if "urllc" in known:
        way.offers["urllc"] = mini_turns.offer_of(known["urllc"], _link("urllc", way, setup))
    return way


def by_slot(way: Way, setup: Setup) -> Way:
    """The direction once its lane of slots has sent."""
    if "embb" not in setup.lanes:
        return with_sent(way, None, setup)
    state, sent = ttis.schedule(way.now.lanes["embb"], way.turns, in_slot(way, setup))
    return with_sent(way.with_lane("embb", state), sent, setup)


def with_sent(way: Way, sent: ttis.Tti | None, setup: Setup) -> Way:
    """The direction with what its lane of slots sent, and how mini-slots find that."""
    emitted_w, beneath_w = _on_carrier(way.now, sent, way.keys, way.drawn, setup)
    way = way._replace(sent=sent, beneath_w=beneath_w)
    if "urllc" not in setup.lanes:
        return way
    beneath = _by_block(_beneath(sent, emitted_w, setup), way.now.slot, setup)
    return way._replace(beneath=beneath._replace(cces=sent and sent.spare_cces))


def by_mini_slot(way: Way, setup: Setup) -> Way:
    """The direction once its lane of mini-slots has sent too."""
    if "urllc" not in setup.lanes:
        return way
    given = in_mini_slots(way, setup)
    turns = mini_turns.turns(way.keys["urllc"], given)
    state, minis = mini_slots.play(way.now.lanes["urllc"], turns, given)
    return way.with_lane("urllc", state)._replace(minis=minis)


def in_slot(way: Way, setup: Setup) -> ttis.Given:
    """What the ticks of the lane of slots have in common."""
    known = way.reported, way.offers["embb"], way.drawn["embb"].headroom, way.grants.get("embb")
    return ttis.Given(setup.lanes["embb"], setup, _link("embb", way, setup), *known)


def in_mini_slots(way: Way, setup: Setup) -> mini_turns.Given:
    """What the mini-slots have in common."""
    return mini_turns.Given(
        own=setup.lanes["urllc"],
        setup=setup,
        link=_link("urllc", way, setup),
        drawn=way.drawn["urllc"],
        offer=way.offers["urllc"],
        beneath=way.beneath,
        overlap=in_frame(setup.grid.overlap, way.now.slot),
        listen=_listener(way.now, way.keys, "urllc", setup),
        grants=way.grants.get("urllc"),
    )


def report(
    now: Dynamics, drawn: dict[str, Drawn], setup: Setup
) -> tuple[Dynamics, dict[str, Array], dict[str, Grants]]:
    """The state with the slot's reports, and each lane's reported SINRs per watt and its grants."""
    lanes, known, grants = {}, {}, {}
    for name, own in setup.lanes.items():
        state, link = now.lanes[name], own.link._replace(slot=now.slot)
        measured = true = _sinr_per_watt(drawn[name].gain, drawn[name].interference_w, own, now)
        if drawn[name].usual_w is not None:
            measured = _sinr_per_watt(drawn[name].gain, drawn[name].usual_w, own, now)
        phy, known[name] = on_cells(setup.scenario.phy, "report", state.phy, measured, link)
        lanes[name] = state._replace(phy=phy)
        if own.lane.rules.cces:
            sinrs = [None, drawn[name].grant_sinr]
            if not own.lane.up:
                sinrs = [each * link.tables.even_w for each in (known[name], true)]
            grants[name] = on_cells(setup.scenario.phy, "grants", *sinrs, link)
    return now._replace(lanes=lanes), known, grants


def _received(way: Way, setup: Setup, up: bool) -> tuple[dict[str, Any], Any, Played]:
    """One direction's lanes after the slot, what other cells heard of them, and what they did."""
    now, grid, sent, minis = way.now, setup.grid, way.sent, way.minis
    time, overlap = in_frame(grid.embb_time, now.slot), in_frame(grid.overlap, now.slot)
    memory = setup.scenario.phy.remembered_slots(up)
    carrier_w, sent_w = _coupled(now, way.beneath_w, minis, time, overlap, memory)
    if sent is None:
        return now.lanes, sent_w, Played(None, minis, time, overlap)
    owner, hit, drawn = sent.sent.owner, None, way.drawn["embb"]
    punctured = jnp.zeros((len(overlap), *owner.shape[1:]))
    if minis is not None:
        hit = air.hit_shares(grid, minis.sent.owner)
        punctured = air.punctured_shares(hit, overlap, owner)
    others = [(drawn.interference_w, None, None)]
    if listen := _listener(now, way.keys, "embb", setup):
        others = _heard(listen, carrier_w, way.beneath_w, minis, overlap, setup)
    sinr = _sinr(sent, drawn.gain, others, setup)
    met, key = reception.Air(sinr, punctured, hit), way.keys["embb"].decoding
    state, received = reception.receive(
        now.lanes["embb"], sent, way.turns, key, met, in_slot(way, setup)
    )
    played = Played(BySlot(sent, received, sinr, punctured), minis, time, overlap)
    return now.lanes | {"embb": state}, sent_w, played


def _link(clock: str, way: Way, setup: Setup) -> Link:
    link, room = setup.lanes[clock].link._replace(slot=way.now.slot), way.drawn[clock].headroom
    return link if clock == "embb" or room is None else link._replace(full_power_prbs=room.prbs)


def _sinr_per_watt(gain: Array, heard_w: Any, own: LaneSetup, now: Dynamics) -> Array:
    return widened(air.with_interference(gain, heard_w, own.per_noise_w), width(now.slot))


def exposure_of(sent: ttis.Tti | None, setup: Setup) -> Exposure:
    """[ticks] what punctures would cost the lane of slots."""
    if sent is None:
        shape = 1, 0, len(setup.grid.urllc.usable), 1
        return Exposure(jnp.zeros(shape, bool), jnp.zeros(shape), jnp.zeros((1, 0, 1)))
    by_tick = jax.vmap(exposure, (None, None, 0, 0))
    return each_cell(by_tick, setup.scenario, setup.grid, sent.seen.problem, sent.sent)


def _on_carrier(
    now: Dynamics, sent: ttis.Tti | None, keys: Any, drawn: dict[str, Drawn], setup: Setup
) -> tuple[Any, Any]:
    """[ticks, ...] what a coupled cell's lane of slots emits, and what that passes on."""
    if now.sent_w is None:
        return None, None
    if sent is None:
        return (jnp.zeros_like(now.sent_w[:1]),) * 2
    own, each = setup.lanes["embb"], zip(sent.sent.owner, sent.sent.power_w, strict=True)
    emitted_w = [uplink.emitted(own, drawn["embb"].headroom, *tick) for tick in each]
    passed_on = _listener(now, keys, "embb", setup).passed_on
    return jnp.stack(emitted_w), jnp.stack([*map(passed_on, emitted_w)])


def _by_block(beneath: mini_turns.Beneath, slot: Array, setup: Setup) -> mini_turns.Beneath:
    """What lies beneath each mini-slot's block, if some block is not in the TTI of its start."""
    lane, decisions = setup.lanes["urllc"].lane, len(beneath.owner)
    if decisions == 1 or not any(lane.timing.in_next_tti):
        return beneath
    tti = mini_turns.ttis_of(lane, slot, decisions)

    def by_block(values: Array) -> Array:
        return jnp.stack([row_of(values, each) for each in tti])

    moved = jax.tree.map(by_block, beneath._replace(exposure=None))
    if (exposed := beneath.exposure) is None:
        return moved
    return moved._replace(exposure=exposed._replace(beneath=by_block(exposed.beneath)))


def _beneath(sent: ttis.Tti | None, power_w: Array | None, setup: Setup) -> mini_turns.Beneath:
    grid, is_told = setup.grid, not does_without(setup.lanes["urllc"].scheduler, "slack")
    exposed = exposure_of(sent, setup) if is_told else None
    if sent is None:
        nobody = jnp.full((1, len(grid.urllc.usable), 1), NOBODY, jnp.int32)
        return mini_turns.Beneath(nobody, power_w, exposed, None, None)
    owner = jnp.stack([air.owner_beneath(grid, each) for each in sent.sent.owner])
    steering = setup.lanes["embb"].steering
    beam = steering and jnp.stack([steering.used(each) for each in owner])
    if sent.seen.reserved is None:
        return mini_turns.Beneath(owner, power_w, exposed, None, None, beam=beam)

    def by_slice(reserved: Array, owner: Array) -> tuple[Array, Array]:
        lane = setup.lanes["embb"].lane
        under = take(reserved.swapaxes(0, 1), grid.embb_beneath[0]).swapaxes(0, 1)
        return under & grid.urllc.shared, shares.by_slice(
            lane, held_by(owner, lane.rows), len(under)
        ) > 0

    return mini_turns.Beneath(
        owner, power_w, exposed, *jax.vmap(by_slice)(sent.seen.reserved, owner), beam=beam
    )


def _listener(now: Dynamics, keys: dict[str, Keys], name: str, setup: Setup) -> Any:
    if now.sent_w is None:
        return None
    return listener(now, keys[name].interference, setup.lanes[name], setup)


def _coupled(
    now: Dynamics, beneath_w: Any, minis: Any, time: Array, overlap: Array, memory: int
) -> tuple[Any, Any]:
    """[ttis or 1, subbands] what a coupled cell passes on, and [2, subbands] its mean and peak."""
    if beneath_w is None:
        return None, None
    carrier_w, peak_w = beneath_w, greatest(beneath_w)
    if minis is not None:
        changes_w = minis.carrier_w - beneath_w[:, None]
        carrier_w = jnp.maximum(beneath_w + add_up(overlap[:, :, None] * changes_w, 1), 0)
        peak_w = jnp.maximum(peak_w, greatest(minis.carrier_w))
    sending = add_up(time)
    mean_w = add_up(time[:, None] * carrier_w) / jnp.maximum(sending, 1e-9)
    measured_w = air.remembered(now.sent_w, jnp.stack([mean_w, peak_w]), memory)
    return carrier_w, jnp.where(sending > 0, measured_w, now.sent_w)


def _heard(
    listen: air.Listener, carrier_w: Array, beneath_w: Any, minis: Any, overlap: Array, setup: Setup
) -> list[Any]:
    """[ttis or 1] the coupled cells' interference, in the three arguments of `air.sinr_at`."""
    if minis is None or len(beneath_w) > 1 or width(setup.grid.overlap) == 1:
        return [(None, listen, sent_w) for sent_w in carrier_w]
    # Cells may differ in numerology, so a sender's TTIs need not be the listener's.
    shares = jnp.concatenate([1 - add_up(overlap, 1)[:, None], overlap], axis=1)
    sent_w = jnp.concatenate([beneath_w, minis.carrier_w])
    return [(heard_w, None, None) for heard_w in listen.over_time(sent_w, shares)]


def _sinr(sent: ttis.Tti, gain: Array, others: list[Any], setup: Setup) -> Array:
    """[ttis or 1, prbs] the true SINR at each PRB's owner."""
    owners, powers_w = sent.sent.owner, sent.sent.power_w

    def in_tti(tti: int) -> Array:
        owner, power_w = owners[tti % len(owners)], powers_w[tti % len(owners)]
        heard_w, listen, sent_w = others[tti % len(others)]
        return air.sinr_at(owner, power_w, gain, heard_w, listen, sent_w, setup.lanes["embb"])

    return jnp.stack([in_tti(tti) for tti in range(max(len(owners), len(others)))])
