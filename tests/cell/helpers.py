"""Stand-ins that compile quickly."""

import jax.numpy as jnp

from jaxran.schedulers import UrllcAllocation


def first_come(key, problem):
    """PRBs in order, to users in order, whatever they cost."""
    owner = jnp.sum(jnp.cumsum(problem.usable)[:, None] > jnp.cumsum(problem.prbs_needed), axis=1)
    return UrllcAllocation(jnp.where(problem.usable & (owner < len(problem.packets)), owner, -1))


def replay(table, key, state, link):
    """A model that plays back `table[slice][slot]`."""
    return state, table[link.slice][link.slot]


def flat(key, state, link):
    """No fading."""
    return state, jnp.ones((link.users, len(link.prb_center_mhz)))


def at_snr(snr_db, key, state, link):
    """A channel with this SNR on every PRB when the power is spread over the whole band."""
    scenario = link.scenario
    noise_dbw = -144 + scenario.noise_figure_db + 10 * jnp.log10(0.72 * scenario.blocks)
    return state, jnp.broadcast_to(
        snr_db + noise_dbw - 10 * jnp.log10(scenario.power_w), link.users
    )
