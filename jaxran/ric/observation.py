"""What a base station knows between two intervals, as a vector and as a network's inputs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.lanes import CLOCKS, Lane, clock_of
from jaxran.cell.links import Reader, gathered
from jaxran.cell.margin import packet_totals
from jaxran.cell.metrics import Metrics, urllc_loss
from jaxran.cell.record import CAUSES
from jaxran.cell.state import Dynamics, reader
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, Grid, noise_dbw
from jaxran.radio.model import Link
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

_STRENGTHS = ("weakest", "second", "third", "p25", "p50", "p75", "strongest")
_LOWEST_DB, _SPAN_DB = -50.0, 150.0
_REGULAR = np.log1p(0.8)  # a burstiness below this is periodic: a packet a user at most
# Each entry's name and highest value. The lowest is 0.
_OUTCOME = {
    "efficiency": 10.0,
    "demand": 20.0,
    **dict.fromkeys(("embb_ssr", "urllc_ssr", *SliceConfig().values(), "urllc_loss"), 1.0),
    **{f"urllc_loss_{cause}": 1.0 for cause in CAUSES},
}
_CONTEXT = {
    **dict.fromkeys(("embb_users", "urllc_users", "embb_demand", "urllc_demand"), 20.0),
    "burstiness": 20.0,
    "fixed_noise": 1.0,
    **{f"{name}_sinr_{which}": 1.0 for name in CLOCKS for which in _STRENGTHS},
}
NAMES = (*_OUTCOME, *_CONTEXT)
HIGH = np.array([*_OUTCOME.values(), *_CONTEXT.values()], np.float32)
OUTCOMES = len(_OUTCOME)  # the entries that the last interval decides; they come first
PAPERS = 10  # the entries that Setayesh et al. observe


def outcome(metrics: Metrics, config: SliceConfig, scenario: Scenario, slots: int) -> Array:
    """[..., OUTCOMES] what an interval of `slots` slots under `config` gave, in pooled metrics."""
    blocks = scenario.blocks
    by_cause = metrics.urllc_lost_by_cause / jnp.maximum(metrics.urllc_arrived, 1)[..., None]
    values = (
        metrics.embb_throughput_mbps / (10 * BLOCK_MHZ * blocks),
        jnp.log1p(metrics.urllc_arrived / (MINI_SLOTS * slots)),
        metrics.embb_ssr,
        metrics.urllc_ssr,
        config.embb_numerology / 2,
        config.urllc_numerology / 2,
        config.embb_blocks / blocks,
        config.shared_blocks / blocks,
        config.urllc_blocks / blocks,
        config.embb_power_share,
        urllc_loss(metrics, scenario.block_error),
        *jnp.unstack(by_cause, axis=-1),
    )
    return _vector(values, HIGH[:OUTCOMES])


def context(now: Dynamics, scenario: Scenario, grid: Grid) -> Array:
    """The other entries: each lane's users, demand and mean signal strengths, in each cell."""
    scenario = scenario.as_floats()
    read, totals = reader(scenario), packet_totals(scenario)

    def one_cell(now: Dynamics) -> Array:
        lanes = {
            lane.name: _of_lane(now, lane, read, grid)
            for lane in read.structure.lanes
            if not lane.up
        }
        embb, urllc = (lanes.get(name, _Users()) for name in CLOCKS)
        demands = (
            jnp.log1p(embb.count),
            jnp.log1p(urllc.count),
            jnp.log1p(embb.wanted_mbps / (BLOCK_MHZ * scenario.blocks)),
            jnp.log1p(urllc.packets_per_ms / MINI_SLOTS),
            jnp.log1p(totals.var() / jnp.maximum(totals.mean(), 1e-9)),
            float(scenario.noise_dbm_per_prb is not None),
        )
        return _vector((*demands, *embb.strengths, *urllc.strengths), HIGH[OUTCOMES:])

    return (jax.vmap(one_cell) if scenario.network_cells else one_cell)(now)


def features(observation: Array, count: int) -> Array:
    """[..., inputs] the first `count` entries, `PAPERS` or all, centred and spread for a network.

    Shortfalls and losses go on a log scale, so that small ones show. The last action is left out.
    """
    seen = dict(zip(NAMES, jnp.unstack(jnp.asarray(observation), axis=-1), strict=False))
    embb_gap, urllc_gap = 1 - seen["embb_ssr"], 1 - seen["urllc_ssr"]
    has_played = observation[..., :PAPERS].any(axis=-1)
    last: list[Any] = [
        4 * seen["efficiency"] - 2.5,
        2 * seen["demand"] - 1,
        6 * embb_gap - 1,
        30 * jnp.minimum(urllc_gap, 0.2) - 1,
        jnp.log(embb_gap + 0.03) + 2,
        jnp.log(urllc_gap + 0.005) + 4,
        1,
    ]
    known = []
    if count > PAPERS:
        last += [jnp.log10(1 + 1e3 * seen[name]) for name in NAMES[PAPERS:OUTCOMES]]
        known = _known_features(seen, jnp.where(has_played, seen["demand"], seen["urllc_demand"]))
    return jnp.stack([*(jnp.where(has_played, value, 0) for value in last), *known], axis=-1)


def _known_features(seen: dict[str, Array], demand: Array) -> list[Array]:
    """The context, with rough estimates of URLLC's peak and of the band that minimum rates take."""
    sinr_db = {name: _LOWEST_DB + _SPAN_DB * seen[name] for name in NAMES if "_sinr_" in name}
    packets, wanted = jnp.expm1(demand), jnp.expm1(seen["embb_demand"])
    peak = packets + 3 * jnp.sqrt(packets * jnp.expm1(seen["burstiness"]))
    peak = jnp.where(
        seen["burstiness"] < _REGULAR, jnp.minimum(peak, jnp.expm1(seen["urllc_users"])), peak
    )
    each = wanted / jnp.maximum(jnp.expm1(seen["embb_users"]), 1)
    # The band that a bit/s/Hz takes, were the user to get three times the even power
    band = {w: 1 / jnp.log2(1.01 + 3 * 10 ** (sinr_db[f"embb_sinr_{w}"] / 10)) for w in _STRENGTHS}
    typical = (band["p25"] + band["p50"] + band["p75"]) / 3
    return [
        *(2 * seen[f"{name}_users"] - 4 for name in CLOCKS),
        1.5 * jnp.log(wanted + 0.1) - 1.5,
        jnp.log(jnp.expm1(seen["urllc_demand"]) + 0.03),
        jnp.log(packets + 0.03),
        2 * jnp.log(peak + 0.1) - 2.5,
        jnp.log(each * band["weakest"] + 0.01) + 2,
        jnp.log(each * band["second"] + 0.01) + 2,
        2 * jnp.log(wanted * typical + 0.05) + 1,
        2 * seen["burstiness"] - 1.5,
        2 * seen["fixed_noise"] - 1,
        *((value - 20) / 12 for value in sinr_db.values()),
    ]


class _Users(NamedTuple):
    """Those of a lane who are present."""

    count: Any = 0
    wanted_mbps: Any = 0.0  # the sum of each one's minimum rate, or of its load if that is more
    packets_per_ms: Any = 0.0
    strengths: Any = (0.0,) * len(_STRENGTHS)


def _of_lane(now: Dynamics, lane: Lane, read: Reader, grid: Grid) -> _Users:
    link = read.of_lane(lane, now.channels())
    rows, load = read.rows(lane, link), read.loads_per_ms(lane, read.sources(lane, link))
    present = jnp.broadcast_to(True if rows.present is None else rows.present, lane.rows)
    wanted_mbps = jnp.maximum(rows.min_rate_mbps, load * rows.packet_bits / 1000)
    levels = (_sinr_db(now, lane, link, read, grid) - _LOWEST_DB) / _SPAN_DB
    ordered, last = jnp.sort(jnp.where(present, levels, 1e3)), present.sum() - 1
    places = jnp.minimum(jnp.array([0, 1, 2, last / 4, last / 2, 3 * last / 4, last]), last)
    strengths = jnp.interp(places, jnp.arange(lane.rows), ordered) * present.any()
    return _Users(last + 1, wanted_mbps.sum(where=present), load.sum(where=present), strengths)


def _sinr_db(now: Dynamics, lane: Lane, link: Link, read: Reader, grid: Grid) -> Array:
    """[rows] mean SINRs if every cell spread its power over the whole band."""
    scenario = read.scenario
    noise = 10 ** (noise_dbw(scenario, BLOCK_MHZ) / 10) * scenario.blocks
    noise /= jnp.maximum(scenario.power_w, 1e-12)
    if scenario.layout is not None:
        return link.channel.gain_db - 10 * jnp.log10(noise + link.channel.neighbours.sum(axis=-1))
    gains_db = {}
    for home in (home for home in read.structure.homes if lane.name in home.lanes):
        band, channel = getattr(grid, clock_of(home.name)), now.users[home.name].channel
        told = read.of_home(home, channel)._replace(
            slot=now.slot - now.warm_slots, prb_center_mhz=band.center_mhz, band=band
        )
        gains_db[home.name] = scenario.channel(now.key, channel, told)[1]
    return gathered(lane, gains_db) - 10 * jnp.log10(noise)


def _vector(values: tuple[Any, ...], high: np.ndarray) -> Array:
    stacked = jnp.stack(jnp.broadcast_arrays(*values), axis=-1)
    return jnp.clip(stacked, 0, high).astype(jnp.float32)
