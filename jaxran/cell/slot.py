"""One slot as a pipeline: draw, report, schedule, referee, interfere, decode and queue.

Each step is done by a part of the scenario or by a scheduler; this module only hands values on.
`meters` adds up the `Slot` that comes out.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import air, mini_slots, referee
from jaxran.cell.draw import Channel, Draws, Keys, draw, keys_of
from jaxran.cell.exposure import exposure
from jaxran.cell.margin import puncture_margin
from jaxran.cell.state import SLICES, Dynamics, Radio, link_of
from jaxran.ops.sums import add_up, of_owner
from jaxran.radio.grid import Grid, Shape, make_grid
from jaxran.radio.model import Link
from jaxran.radio.phy import EmbbSent
from jaxran.radio.timing import in_frame
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import MEAN_RATE_SLOTS, EmbbProblem, UrllcProblem, call
from jaxran.slices import SliceConfig


class Setup(NamedTuple):
    """What stays fixed while one config is in force."""

    scenario: Scenario
    grid: Grid
    tables: Any  # the phy's
    margin: Array  # [embb prbs]
    embb: Any  # the schedulers
    urllc: Any


class Slot(NamedTuple):
    """Everything that happened in a slot."""

    grid: Grid
    embb_problem: EmbbProblem
    embb: referee.EmbbVerdict
    embb_sinr: Array  # [ttis or 1, embb prbs] at each PRB's owner, before punctures
    punctured: Array  # [ttis, embb prbs] share of the TTI
    embb_time: Array  # [ttis] the share of the slot in which eMBB can send
    rate_mbps: Array  # [ttis, embb users] received
    embb_blocks: Array  # [] transport blocks sent, under a link where they can fail
    embb_failed: Array  # []
    urllc_problem: UrllcProblem  # every field has a leading axis of 7
    urllc: referee.UrllcVerdict  # likewise
    attempts: mini_slots.Attempts | None  # likewise
    arrived: Array  # [7, urllc users]
    delivered: Array  # [7, ages, urllc users] after waiting at least 0, 1, 2 ... mini-slots
    lost_by_cause: Array  # [7, causes, urllc users]
    lost: Array  # [7, urllc users]
    waited: Array  # [7, urllc users] delivered later than the mini-slot of their arrival


def set_up(
    scenario: Scenario, config: SliceConfig, shape: Shape, embb: Any = None, urllc: Any = None
) -> Setup:
    """Derive the grid and the link's tables for a config."""
    grid = make_grid(scenario, config, shape)
    tables = scenario.phy.tables(scenario, grid)
    return Setup(scenario, grid, tables, puncture_margin(scenario, grid), embb, urllc)


def step(now: Dynamics, setup: Setup) -> tuple[Dynamics, Slot]:
    """Play one slot."""
    keys, links = keys_of(now), links_of(now, setup)
    now, drawn = draw(now, keys, *links)
    return play(now, drawn, keys, links, setup)


def links_of(now: Dynamics, setup: Setup) -> tuple[Link, Link]:
    """What each slice's models are told in the coming slot.

    Under coupling, eMBB users measure the last slot's mean interference, and URLLC users its peak.
    """

    def link(name: str, row: int) -> Link:
        band = getattr(setup.grid, name)
        return link_of(setup.scenario, name)._replace(
            slot=now.slot,
            prb_center_mhz=band.center_mhz,
            band=band,
            channel=getattr(now, name).channel,
            power_w=None if now.sent_w is None else air.of_every_cell(band, now.sent_w[row]),
            tables=setup.tables,
        )

    embb, urllc = (link(name, row) for row, name in enumerate(SLICES))
    return embb, urllc


def play(
    now: Dynamics, drawn: Draws, keys: Keys, links: tuple[Link, Link], setup: Setup
) -> tuple[Dynamics, Slot]:
    """The rest of a slot, once its channel and its packets are drawn."""
    (embb_link, urllc_link), grid, phy = links, setup.grid, setup.scenario.phy
    embb, embb_reported = _report(now.embb, drawn.embb, embb_link)
    urllc, urllc_reported = _report(now.urllc, drawn.urllc, urllc_link)

    problem = _embb_problem(now, phy.embb_offer(embb.phy, embb_reported, embb_link), setup)
    embb_state, allocation = call(setup.embb, keys.embb.scheduler, problem, embb.scheduler)
    sent = referee.judge_embb(problem, allocation)

    embb_w = None if now.sent_w is None else air.on_carrier(grid.embb, sent.power_w)
    overlap = in_frame(grid.overlap, now.slot)
    conditions = mini_slots.Conditions(
        link=urllc_link,
        channel=drawn.urllc,
        offer=phy.urllc_offer(urllc_reported, urllc_link),
        embb_owner=air.owner_beneath(grid, sent.owner),
        embb_w=embb_w,
        listen=air.listener(keys.urllc.interference, urllc.interference, urllc_link),
        failure_floor=drawn.failure_floor,
        exposure=exposure(setup.scenario, grid, overlap, problem, sent),
    )
    carried = mini_slots.Carried(now.waiting, now.pending, urllc.scheduler)
    carried, minis = mini_slots.play(carried, keys.urllc, drawn.arrived, setup.urllc, conditions)

    punctured = air.punctured_shares(grid, overlap, sent.owner, minis.sent.owner)
    if not urllc_link.users:  # lets XLA drop the work
        punctured = jnp.zeros_like(punctured)
    heard_w, sent_w = drawn.embb.interference_w, None
    if embb_w is not None:
        listen = air.listener(keys.embb.interference, embb.interference, embb_link)
        heard_w, sent_w = _coupled(embb_w, minis.carrier_w, overlap, grid, listen, urllc_link.users)
    sinr = _sinr_at_owners(sent, drawn.embb.gain, heard_w, grid)
    on_air = EmbbSent(
        sent.owner, sent.power_w * of_owner(embb_reported, sent.owner), sinr, punctured
    )
    embb_phy, decoded = phy.decode_embb(keys.embb.decoding, embb.phy, on_air, embb_link)

    now = now._replace(
        slot=now.slot + 1,
        embb=embb._replace(phy=embb_phy, scheduler=embb_state),
        urllc=urllc._replace(scheduler=carried.scheduler),
        mean_rate_mbps=moving_average(now, over_ttis(grid, decoded.rate_mbps)),
        waiting=carried.waiting,
        pending=carried.pending,
        sent_w=sent_w,
    )
    return (
        now,
        Slot(
            grid=grid,
            embb_problem=problem,
            embb=sent,
            embb_sinr=sinr,
            punctured=punctured,
            embb_time=in_frame(grid.embb_time, now.slot - 1),
            rate_mbps=decoded.rate_mbps,
            embb_blocks=jnp.asarray(decoded.blocks),
            embb_failed=jnp.asarray(decoded.failed),
            urllc_problem=minis.problem,
            urllc=minis.sent,
            attempts=minis.attempts,
            arrived=drawn.arrived,
            delivered=minis.delivered,
            lost_by_cause=minis.lost,
            lost=sum(jnp.unstack(minis.lost, axis=1)),  # type: ignore[arg-type]
            waited=minis.delivered[:, 1:2].sum(axis=1),
        ),
    )


def over_ttis(grid: Grid, values: Array) -> Array:
    """The mean over a slot's TTIs of [ttis, ...] values."""
    return add_up(grid.tti_weight[:, None] * values)


def moving_average(now: Dynamics, slot_mbps: Array) -> Array:
    """[embb users] the mean rates after a slot with these."""
    window = jnp.minimum(now.slot + 2, MEAN_RATE_SLOTS)
    return now.mean_rate_mbps + (slot_mbps - now.mean_rate_mbps) / window


def _report(radio: Radio, channel: Channel, link: Link) -> tuple[Radio, Array]:
    measured = air.with_interference(channel.gain, channel.interference_w, link.band)
    state, reported = link.scenario.phy.report(radio.phy, measured, link)
    return radio._replace(phy=state), reported


def _embb_problem(now: Dynamics, offer: Any, setup: Setup) -> EmbbProblem:
    band, frame = setup.grid.embb, len(setup.grid.overlap)
    return EmbbProblem(
        gain=offer.gain,
        prb_mhz=offer.prb_mhz,
        budget_w=band.budget_w,
        min_rate_mbps=setup.scenario.min_rates_mbps(),
        usable=band.usable,
        shared=band.shared,
        margin=setup.margin,
        mean_rate_mbps=now.mean_rate_mbps,
        slot=now.slot,
        turn=now.slot // frame + now.slot % frame,
    ).complete()


def _coupled(
    embb_w: Array, carrier_w: Any, overlap: Array, grid: Grid, listen: Any, urllc_users: int
) -> tuple[Array, Array]:
    """[ttis or 1, users, prbs] what eMBB hears, and [2, subbands] its mean and peak power."""
    every_w = air.of_every_cell(grid.embb, embb_w)[None]
    if not urllc_users:
        return jax.vmap(listen)(every_w), jnp.stack([embb_w, embb_w])
    changes_w = carrier_w - embb_w
    every_change_w = air.of_every_cell(grid.embb, changes_w)
    every_w += jnp.einsum("tm,cmp->tcp", overlap, every_change_w, precision="highest")
    mean_w = embb_w + jnp.sum(over_ttis(grid, overlap)[:, None] * changes_w, axis=0)
    sent_w = jnp.stack([jnp.maximum(mean_w, 0), jnp.maximum(carrier_w.max(axis=0), embb_w)])
    return jax.vmap(listen)(jnp.maximum(every_w, 0)), sent_w


def _sinr_at_owners(
    sent: referee.EmbbVerdict, gain: Array, heard_w: Array | None, grid: Grid
) -> Array:
    snr = (sent.power_w * of_owner(gain, sent.owner))[None]
    if heard_w is not None:
        by_tti = heard_w if heard_w.ndim == 3 else heard_w[None]
        heard_w = jax.vmap(of_owner, (0, None))(by_tti, sent.owner)
    return air.with_interference(snr, heard_w, grid.embb)
