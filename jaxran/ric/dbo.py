"""The DBO-ADMM-style baseline, written from the summary in Setayesh's section V.

Nothing is shared. Before each interval, each of several sampled channels has its own cost for every
width of the URLLC slice, and consensus ADMM makes them agree on one. The cost is minus the
environment's reward, so the baseline aims at what it is scored on.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxran.cell.timeline import next_slot, redraw
from jaxran.learn.objectives import embb_outcome
from jaxran.radio.grid import BLOCK_MHZ, MINI_SLOTS
from jaxran.radio.phy.short_packets import PacketLink
from jaxran.ric.env import SlicingEnv
from jaxran.ric.episodes import Policy, PolicyInput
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
        costs = sampled_costs(env, seen)
        return memory, (seen.choice * costs.shape[1] + consensus(costs)).astype(jnp.int32)

    return Policy(Partial(act))


def sampled_costs(env: SlicingEnv, seen: PolicyInput) -> Array:
    """[samples, widths] eMBB is scheduled on each sample; URLLC's bursts enter by expectation."""
    params, widths = seen.params, len(_widths(seen.params.scenario.blocks))
    scenario = params.scenario.with_load_times(seen.state.load_factor)
    configs = pick(env.configs, seen.choice * widths + jnp.arange(widths))

    def cost(key: Array, config: SliceConfig) -> Array:
        cell = redraw(seen.state.cell, key, scenario)
        problem = next_slot(cell, scenario, config, embb=env.embb, shape=env.shape).embb_problem
        outcome = embb_outcome(problem, env.embb(seen.key, problem))
        embb_ssr = outcome.satisfied / scenario.embb_users if scenario.embb_users else 1
        # A shortfall that power causes is the same at any width, so all of this one is charged.
        users, loss = _crowded_out(scenario, config)
        urllc_ssr, mhz = params.reward.urllc_target - users, BLOCK_MHZ * scenario.blocks
        return -params.reward(outcome.rate_mbps, embb_ssr, urllc_ssr, loss, mhz)

    keys = jax.random.split(jax.random.fold_in(seen.key, _SAMPLE_STREAM), SAMPLES)
    return lax.map(lambda key: jax.vmap(cost, (None, 0))(key, configs), keys)


def consensus(costs: Array) -> Array:
    """The column that ADMM agrees on, for costs [samples, widths] interpolated between columns."""
    last = costs.shape[1] - 1
    places = jnp.linspace(0, last, 8 * last + 1)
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


def _crowded_out(scenario: Scenario, config: SliceConfig) -> tuple[Array, Array]:
    """The expected shares of URLLC's users, and of its packets, that find no room."""
    link = PacketLink(
        config.urllc_numerology,
        scenario.snr_threshold_db,
        scenario.block_error,
        scenario.packet_bytes,
    )
    room = config.urllc_blocks * (4 >> config.urllc_numerology) // link.prbs_needed(jnp.int32(1))
    mean = jnp.maximum(scenario.total_load_per_ms() / MINI_SLOTS, 1e-9)

    def at_least(packets: Array) -> Array:
        return jnp.where(
            packets > 0, jax.scipy.special.gammainc(jnp.maximum(packets, 1.0), mean), 1
        )

    excess = mean * at_least(room) - room * at_least(room + 1)  # E[(Poisson - room)+]
    return jnp.clip(excess / max(scenario.urllc_users, 1), 0, 1), jnp.clip(excess / mean, 0, 1)


def _widths(blocks: int) -> list[int]:
    steps = min(blocks, MOST_WIDTHS - 1)
    return [round(step * blocks / steps) for step in range(steps + 1)]
