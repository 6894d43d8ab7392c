"""The DBO-ADMM-style baseline, written from the summary in Setayesh's section V.

Nothing is shared. URLLC's slice must be wide enough for its bursts, by the targets in the reward.
Before each interval, each of several sampled channels has its own cost to eMBB for every width of
that slice, and consensus ADMM makes them agree on one that is wide enough.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxran.cell.margin import packet_totals
from jaxran.cell.timeline import next_slot, redraw
from jaxran.learn.objectives import embb_outcome
from jaxran.radio import Poisson
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS
from jaxran.radio.phy.shannon import packet_link
from jaxran.ric.env import SlicingEnv
from jaxran.ric.episodes import Policy, PolicyInput
from jaxran.ric.reward import Reward
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig, pick, standard_configs

SAMPLES = 6
MOST_WIDTHS = 13
_ROUNDS = 60
_SAMPLE_STREAM = 2**29  # folded into the key, clear of the episode's own splits of it


def orthogonal_configs(scenario: Scenario) -> SliceConfig:
    """[variants x widths] for each numerology pair and power share, splits with nothing shared."""
    blocks, variants = scenario.blocks, standard_configs(scenario, splits=[(1, 0, 0)])
    count, widths = len(variants.embb_blocks), np.array(_widths(blocks))
    own = np.tile(widths, count)
    configs = pick(variants, np.repeat(np.arange(count), len(widths)))
    return configs.replace(embb_blocks=blocks - own, urllc_blocks=own)


def dbo_admm(env: SlicingEnv) -> Policy:
    """The policy for an environment over `orthogonal_configs`. Its choice is the variant."""

    def act(memory: tuple[()], seen: PolicyInput) -> tuple[tuple[()], Array]:
        scenario, configs = _choices(env, seen)
        width = consensus(sampled_costs(env, seen), reserved(scenario, configs, seen.params.reward))
        return memory, (seen.choice * len(configs.urllc_blocks) + width).astype(jnp.int32)

    return Policy(Partial(act))


def reserved(scenario: Scenario, configs: SliceConfig, reward: Reward) -> Array:
    """The first of some ever wider slices in which URLLC's bursts keep to the reward's targets.

    A target counts if the reward prices it. If no slice is enough, it is the last but one.
    """
    users, packets = jax.vmap(_crowded_out, (None, 0))(scenario, configs)
    is_short = (reward.urllc_weight > 0) & (users > 1 - reward.urllc_target)
    is_short |= (reward.loss_weight > 0) & (packets > reward.loss_target)
    return jnp.minimum(is_short.sum(), max(len(users) - 2, 1))


def sampled_costs(env: SlicingEnv, seen: PolicyInput) -> Array:
    """[samples, widths] minus eMBB's part of the reward, when it is scheduled on each sample."""
    scenario, configs = _choices(env, seen)

    def cost(key: Array, config: SliceConfig) -> Array:
        cell = redraw(seen.state.cell, key, scenario)
        problem = next_slot(cell, scenario, config, embb=env.embb, shape=env.shape).embb_problem
        outcome = embb_outcome(problem, env.embb(seen.key, problem))
        embb_ssr = outcome.satisfied / scenario.embb_users if scenario.embb_users else 1
        return -seen.params.reward(outcome.rate_mbps, embb_ssr, 1, 0, BLOCK_MHZ * scenario.blocks)

    keys = jax.random.split(jax.random.fold_in(seen.key, _SAMPLE_STREAM), SAMPLES)
    return lax.map(lambda key: jax.vmap(cost, (None, 0))(key, configs), keys)


def consensus(costs: Array, first: Any = 0) -> Array:
    """The column from `first` on that ADMM agrees on, for costs [samples, widths] interpolated."""
    last = costs.shape[1] - 1
    places = jnp.maximum(jnp.linspace(0, last, 8 * last + 1), first)
    fine = jax.vmap(lambda row: jnp.interp(places, jnp.arange(last + 1), row))(costs)
    scale = jnp.ptp(costs) / last**2 + 1e-9

    def round_(carry: tuple[Array, Array], penalty: Array) -> tuple[tuple[Array, Array], None]:
        agreed, prices = carry
        apart = places - agreed
        own = places[jnp.argmin(fine + prices[:, None] * apart + penalty / 2 * apart**2, axis=1)]
        return (own.mean(), prices + penalty * (own - own.mean())), None

    start = (places.mean(), jnp.zeros(len(costs), places.dtype))
    agreed = lax.scan(round_, start, scale * jnp.geomspace(0.05, 20, _ROUNDS))[0][0]
    return jnp.round(agreed).astype(jnp.int32)


def _choices(env: SlicingEnv, seen: PolicyInput) -> tuple[Scenario, SliceConfig]:
    """The scenario under its present load, and [widths] the configs of the chosen variant."""
    scenario = seen.params.scenario.with_load_times(seen.state.load_factor)
    widths = len(_widths(scenario.blocks))
    return scenario, pick(env.configs, seen.choice * widths + jnp.arange(widths))


def _crowded_out(scenario: Scenario, config: SliceConfig) -> tuple[Array, Array]:
    """The expected shares of URLLC's users, and of its packets, that find no room."""
    link = packet_link(scenario, config.urllc_numerology, scenario.packet_bytes)
    room = config.urllc_blocks * (4 >> config.urllc_numerology) // link.prbs_needed(jnp.int32(1))
    mean = jnp.maximum(scenario.total_load_per_ms() / MINI_SLOTS, 1e-9)

    def at_least(packets: Array) -> Array:
        return jnp.where(
            packets > 0, jax.scipy.special.gammainc(jnp.maximum(packets, 1.0), mean), 1
        )

    if isinstance(scenario.traffic, Poisson):
        excess = mean * at_least(room) - room * at_least(room + 1)  # E[(packets - room)+]
    else:
        excess = jnp.maximum(packet_totals(scenario) - room, 0).mean()
    excess *= scenario.total_load_per_ms() > 0
    return jnp.clip(excess / max(scenario.urllc_users, 1), 0, 1), jnp.clip(excess / mean, 0, 1)


def _widths(blocks: int) -> list[int]:
    steps = min(blocks, MOST_WIDTHS - 1)
    return [round(step * blocks / steps) for step in range(steps + 1)]
