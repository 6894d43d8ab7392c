"""What a base station knows between two intervals, as a vector and as a network's inputs."""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.margin import packet_totals
from jaxran.cell.metrics import Metrics, urllc_loss
from jaxran.cell.record import CAUSES
from jaxran.cell.state import SLICES, Dynamics, link_of
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS, Grid, noise_dbw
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
    **{f"{name}_sinr_{which}": 1.0 for name in SLICES for which in _STRENGTHS},
}
NAMES = (*_OUTCOME, *_CONTEXT)
HIGH = np.array([*_OUTCOME.values(), *_CONTEXT.values()], np.float32)
OUTCOMES = len(_OUTCOME)  # the entries that the last interval decides; they come first
PAPERS = 10  # the entries that Setayesh et al. observe


def outcome(metrics: Metrics, config: SliceConfig, scenario: Scenario, slots: int) -> Array:
    """[..., OUTCOMES] what an interval of `slots` slots under `config` gave."""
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


def context(
    now: Dynamics, scenario: Scenario, grid: Grid, counts: Mapping[str, Array] | None = None
) -> Array:
    """The other entries: the users' numbers, demands and mean signal strengths, in each cell.

    `counts` has the traced `embb_users` or `urllc_users` of a padded scenario.
    """
    users = {
        name: (counts or {}).get(f"{name}_users", link_of(scenario, name).users) for name in SLICES
    }
    scenario = scenario.as_floats()
    totals = packet_totals(scenario)
    wanted_mbps = jnp.broadcast_to(scenario.min_rates_mbps(), scenario.embb_users).sum()
    demands = (
        *map(jnp.log1p, users.values()),
        jnp.log1p(wanted_mbps / (BLOCK_MHZ * scenario.blocks)),
        jnp.log1p(scenario.total_load_per_ms() / MINI_SLOTS),
        jnp.log1p(totals.var() / jnp.maximum(totals.mean(), 1e-9)),
        float(scenario.noise_dbm_per_prb is not None),
    )

    def one_cell(now: Dynamics) -> Array:
        strengths = (_strengths(now, scenario, grid, name, users[name]) for name in SLICES)
        return _vector((*demands, *itertools.chain(*strengths)), HIGH[OUTCOMES:])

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
        *(2 * seen[f"{name}_users"] - 4 for name in SLICES),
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


def _strengths(now: Dynamics, scenario: Scenario, grid: Grid, name: str, users: Any) -> list[Any]:
    """One slice's `_STRENGTHS`: mean SINRs if every cell spread its power over the whole band."""
    link, band = link_of(scenario, name), getattr(grid, name)
    if not link.users:
        return [0.0] * len(_STRENGTHS)
    channel = getattr(now, name).channel
    noise = 10 ** (noise_dbw(scenario, BLOCK_MHZ) / 10) * scenario.blocks
    noise /= jnp.maximum(scenario.power_w, 1e-12)
    if scenario.layout is None:
        link = link._replace(
            slot=now.slot, prb_center_mhz=band.center_mhz, band=band, channel=channel
        )
        gain_db = scenario.channel(now.key, channel, link)[1]
    else:
        gain_db, noise = channel.gain_db, noise + channel.neighbours.sum(axis=-1)
    levels = (gain_db - 10 * jnp.log10(noise) - _LOWEST_DB) / _SPAN_DB
    ordered, last = jnp.sort(jnp.where(jnp.arange(link.users) < users, levels, 1e3)), users - 1
    places = jnp.minimum(jnp.array([0, 1, 2, last / 4, last / 2, 3 * last / 4, last]), last)
    return list(jnp.interp(places, jnp.arange(link.users), ordered) * (users > 0))


def _vector(values: tuple[Any, ...], high: np.ndarray) -> Array:
    stacked = jnp.stack(jnp.broadcast_arrays(*values), axis=-1)
    return jnp.clip(stacked, 0, high).astype(jnp.float32)
