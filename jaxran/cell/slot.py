"""One slot as a pipeline: draw, report, schedule, referee, interfere, decode and queue.

Each step is done by a part of the scenario or by a scheduler; this module only hands values on.
Arrays end in an axis of cells.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import air, mini_slots, mini_turns, reception, shares, ttis, uplink
from jaxran.cell.draw import Drawn, Keys, draw, keys_of, listener
from jaxran.cell.exposure import Exposure, exposure
from jaxran.cell.lanes import by_lane, one_way
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.state import Dynamics
from jaxran.ops.cells import MaybeNone, each_cell, on_cells, take, widened, width
from jaxran.ops.sums import add_up, greatest, held_by, row_of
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


def step(now: Dynamics, setup: Setup) -> tuple[Dynamics, Played]:
    """Play one slot."""
    keys = keys_of(now)
    return play(*draw(now, keys, setup), keys, setup)


def play(
    now: Dynamics, drawn: dict[str, Drawn], keys: dict[str, Keys], setup: Setup
) -> tuple[Dynamics, Played]:
    """The rest of a slot, once its channel and its packets are drawn."""
    after, played = now._replace(slot=now.slot + 1), {}
    for up in (False, True)[: 1 + (setup.uplink_grid is not None)]:
        lanes, sent_w, played[up] = _play_one_way(
            seen_one_way(now, up), one_way(drawn, up), one_way(keys, up), setup.one_way(up), up
        )
        changes = {
            "lanes": after.lanes | by_lane(lanes, up),
            "reached_w" if up else "sent_w": sent_w,
        }
        after = after._replace(**changes)
    return after, played[False]._replace(up=played.get(True))


def seen_one_way(now: Dynamics, up: bool) -> Dynamics:
    """The state of one direction, with its lanes by their clocks."""
    return now._replace(lanes=one_way(now.lanes, up), sent_w=now.sent_by(up))


def _play_one_way(
    now: Dynamics, drawn: dict[str, Drawn], keys: dict[str, Keys], setup: Setup, up: bool
) -> tuple[dict[str, Any], Any, Played]:
    """One direction's lanes after the slot, what other cells heard of them, and what they did."""
    grid, (now, reported, grants) = setup.grid, _report(now, drawn, setup)
    lanes, sent, minis, by_slot = dict(now.lanes), None, None, None
    time, overlap = in_frame(grid.embb_time, now.slot), in_frame(grid.overlap, now.slot)
    if "embb" in lanes:
        known = reported["embb"], grants.get("embb"), drawn["embb"]
        given = ttis.given_in(lanes["embb"], *known, now.slot, setup)
        turns = ttis.turns(keys["embb"], drawn["embb"], given)
        lanes["embb"], sent = ttis.schedule(lanes["embb"], turns, given)
    emitted_w, beneath_w = _on_carrier(now, sent, keys, drawn, setup)
    if "urllc" in lanes:
        link = setup.lanes["urllc"].link._replace(slot=now.slot)
        if (room := drawn["urllc"].headroom) is not None:
            link = link._replace(full_power_prbs=room.prbs)
        beneath = _by_block(_beneath(sent, emitted_w, setup), now.slot, setup)
        beneath = beneath._replace(cces=sent and sent.spare_cces)
        in_minis = mini_turns.Given(
            own=setup.lanes["urllc"],
            setup=setup,
            link=link,
            drawn=drawn["urllc"],
            offer=mini_turns.offer_of(reported["urllc"], link),
            beneath=beneath,
            overlap=overlap,
            listen=_listener(now, keys, "urllc", setup),
            grants=grants.get("urllc"),
        )
        lanes["urllc"], minis = mini_slots.play(
            lanes["urllc"], mini_turns.turns(keys["urllc"], in_minis), in_minis
        )
    memory = setup.scenario.phy.remembered_slots(up)
    carrier_w, sent_w = _coupled(now, beneath_w, minis, time, overlap, memory)
    if sent is not None:
        owner, hit = sent.sent.owner, None
        punctured = jnp.zeros((len(overlap), *owner.shape[1:]))
        if minis is not None:
            hit = air.hit_shares(grid, minis.sent.owner)
            punctured = air.punctured_shares(hit, overlap, owner)
        others = [(drawn["embb"].interference_w, None, None)]
        if listen := _listener(now, keys, "embb", setup):
            others = _heard(listen, carrier_w, beneath_w, minis, overlap, setup)
        sinr = _sinr(sent, drawn["embb"].gain, others, setup)
        met = reception.Air(sinr, punctured, hit)
        lanes["embb"], received = reception.receive(
            lanes["embb"], sent, turns, keys["embb"].decoding, met, given
        )
        by_slot = BySlot(sent, received, sinr, punctured)
    return lanes, sent_w, Played(by_slot, minis, time, overlap)


def _report(
    now: Dynamics, drawn: dict[str, Drawn], setup: Setup
) -> tuple[Dynamics, dict[str, Array], dict[str, Grants]]:
    """The state with the slot's reports, and each lane's reported SINRs per watt and its grants."""
    lanes, reported, grants = {}, {}, {}
    for name, own in setup.lanes.items():
        state, link = now.lanes[name], own.link._replace(slot=now.slot)
        measured = true = _sinr_per_watt(drawn[name].gain, drawn[name].interference_w, own, now)
        if drawn[name].usual_w is not None:
            measured = _sinr_per_watt(drawn[name].gain, drawn[name].usual_w, own, now)
        phy, reported[name] = on_cells(setup.scenario.phy, "report", state.phy, measured, link)
        lanes[name] = state._replace(phy=phy)
        if own.lane.rules.cces:
            sinrs = [None, drawn[name].grant_sinr]
            if not own.lane.up:
                sinrs = [each * link.tables.even_w for each in (reported[name], true)]
            grants[name] = on_cells(setup.scenario.phy, "grants", *sinrs, link)
    return now._replace(lanes=lanes), reported, grants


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
