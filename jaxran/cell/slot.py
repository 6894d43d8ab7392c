"""One slot: draw the channel, schedule eMBB, then URLLC in seven mini-slots, and judge it all."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import mini_slots, referee
from jaxran.cell.margin import puncture_margin
from jaxran.ops import draws
from jaxran.radio.grid import MINI_SLOTS, Band, Grid, Shape, make_grid
from jaxran.radio.model import Link, init_state
from jaxran.radio.phy.short_packets import PacketLink
from jaxran.scenario import Scenario, SliceConfig
from jaxran.schedulers.problems import (
    NOBODY,
    EmbbProblem,
    EmbbScheduler,
    UrllcProblem,
    UrllcScheduler,
    idle,
)

MEAN_RATE_SLOTS = 100  # the window of the mean rates that eMBB schedulers see


class Setup(NamedTuple):
    """What stays fixed while one config is in force."""

    scenario: Scenario
    grid: Grid
    link: PacketLink
    margin: Array  # [embb prbs]
    packets_carried: Array  # [urllc prbs + 1]


class Radio(NamedTuple):
    """The states of one slice's channel and fading models."""

    channel: Any
    fading: Any


class Dynamics(NamedTuple):
    """What one slot hands to the next."""

    key: Array
    slot: Array  # []
    embb: Radio
    urllc: Radio
    traffic: Any
    mean_rate_mbps: Array  # [embb users]
    backlog: Array  # [urllc users] packets that are waiting


class Slot(NamedTuple):
    """Everything that happened in a slot."""

    embb_problem: EmbbProblem
    embb: referee.EmbbVerdict
    urllc_problem: UrllcProblem  # every field has a leading axis of 7
    urllc: referee.UrllcVerdict  # likewise
    arrived: Array  # [7, urllc users]
    lost: Array  # [7, urllc users]
    punctured: Array  # [ttis, embb prbs] share of the TTI
    rate_mbps: Array  # [ttis, embb users]
    waited: Array  # [7, urllc users] packets delivered a mini-slot after they arrived


def set_up(scenario: Scenario, config: SliceConfig, shape: Shape) -> Setup:
    """Derive the grid and the link tables of a config."""
    grid = make_grid(scenario, config, shape)
    link = PacketLink(
        config.urllc_numerology,
        scenario.snr_threshold_db,
        scenario.block_error,
        scenario.packet_bytes,
    )
    carried = link.packets_carried(jnp.arange(shape.urllc_prbs + 1))
    return Setup(scenario, grid, link, puncture_margin(scenario, grid, link), carried)


def start(key: Array, scenario: Scenario) -> Dynamics:
    """Drop the users. Each slice draws apart, so the size of one never moves the other."""
    threefry_key = jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl="threefry2x32")
    keys = draws.slot_keys(threefry_key, jnp.int32(0), 6)
    embb, urllc = _links(scenario, 0)

    def radio(link: Link, first: int) -> Radio:
        return Radio(
            init_state(scenario.channel, keys[first], link),
            init_state(scenario.fading, keys[first + 1], link),
        )

    return Dynamics(
        key=keys[0],
        slot=jnp.int32(0),
        embb=radio(embb, 1),
        urllc=radio(urllc, 3),
        traffic=init_state(scenario.traffic, keys[5], urllc),
        mean_rate_mbps=jnp.ones(scenario.embb_users, float),
        backlog=jnp.zeros(scenario.urllc_users, jnp.int32),
    )


def step(
    now: Dynamics, setup: Setup, embb: EmbbScheduler, urllc: UrllcScheduler
) -> tuple[Dynamics, Slot]:
    """Play one slot."""
    scenario, grid = setup.scenario, setup.grid
    keys = draws.slot_keys(now.key, now.slot, 6 + MINI_SLOTS)
    embb_link, urllc_link = _links(scenario, now.slot)
    embb_radio, embb_gain = _gains(keys[0:2], now.embb, embb_link, grid.embb)
    urllc_radio, urllc_gain = _gains(keys[2:4], now.urllc, urllc_link, grid.urllc)
    traffic, arrived = scenario.traffic(keys[4], now.traffic, urllc_link)

    problem = EmbbProblem(
        gain=embb_gain,
        prb_mhz=grid.embb.prb_mhz,
        budget_w=grid.embb.budget_w,
        min_rate_mbps=scenario.min_rates_mbps(),
        usable=grid.embb.usable,
        shared=grid.embb.shared,
        margin=setup.margin,
        mean_rate_mbps=now.mean_rate_mbps,
        slot=now.slot,
    ).complete()
    allocation = embb(keys[5], problem) if scenario.embb_users else idle(problem)
    sent = referee.judge_embb(problem, allocation)

    serve = mini_slots.with_waiting if scenario.urllc_wait else mini_slots.at_once
    backlog, (urllc_problem, urllc_sent, lost, waited) = serve(
        keys[6:],
        _urllc_problems(setup, urllc_gain, sent.owner),
        urllc if scenario.urllc_users else lambda _, problem: idle(problem),
        now.backlog,
        arrived.astype(jnp.int32),
    )
    punctured = referee.punctured_shares(grid, sent.owner, urllc_sent.owner)
    if not scenario.urllc_users:  # lets XLA drop the work
        punctured = jnp.zeros_like(punctured)
    rate_mbps = referee.user_rates(sent, punctured, scenario.embb_users, scenario.harm)

    slot_mbps = jnp.sum(grid.tti_weight[:, None] * rate_mbps, axis=0)
    window = jnp.minimum(now.slot + 2, MEAN_RATE_SLOTS)
    mean_rate_mbps = now.mean_rate_mbps + (slot_mbps - now.mean_rate_mbps) / window
    return (
        Dynamics(now.key, now.slot + 1, embb_radio, urllc_radio, traffic, mean_rate_mbps, backlog),
        Slot(problem, sent, urllc_problem, urllc_sent, arrived, lost, punctured, rate_mbps, waited),
    )


def _links(scenario: Scenario, slot: Any) -> tuple[Link, Link]:
    return (
        Link(scenario, "embb", scenario.embb_users, slot),
        Link(scenario, "urllc", scenario.urllc_users, slot),
    )


def _gains(keys: Array, radio: Radio, link: Link, band: Band) -> tuple[Radio, Array]:
    """[users, prbs] SNR per watt. The clip keeps float32 finite, far outside any real link."""
    link = link._replace(prb_center_mhz=band.center_mhz)
    channel, gain_db = link.scenario.channel(keys[0], radio.channel, link)
    fading, fast = link.scenario.fading(keys[1], radio.fading, link)
    mean = 10 ** (jnp.clip(gain_db - band.noise_dbw, -200, 200) / 10)
    return Radio(channel, fading), mean[:, None] * fast


def _urllc_problems(setup: Setup, gain: Array, embb_owner: Array) -> mini_slots.Pose:
    scenario, grid = setup.scenario, setup.grid
    beneath = _owner_beneath(grid, embb_owner)
    power_w = 10 ** (scenario.snr_threshold_db / 10) / gain

    def pose(packets: Array) -> UrllcProblem:
        return UrllcProblem(
            power_w=power_w,
            prbs_needed=setup.link.prbs_needed(packets),
            occupied=beneath != NOBODY,
            budget_w=grid.urllc.budget_w,
            usable=grid.urllc.usable,
            packets=packets,
            packets_carried=setup.packets_carried,
            embb_owner=beneath,
        ).complete()

    return pose


def _owner_beneath(grid: Grid, embb_owner: Array) -> Array:
    """[urllc prbs] the highest-numbered eMBB user sending beneath each URLLC PRB, or -1."""
    owners = embb_owner[grid.embb_beneath].max(axis=0)
    return jnp.where(grid.urllc.shared, owners, NOBODY)
