"""How much of a shared PRB's rate eMBB should set aside for punctures."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from jaxran.cell.state import link_of
from jaxran.ops import draws
from jaxran.radio import Linear, Poisson
from jaxran.radio.grid import MINI_SLOTS, Grid
from jaxran.radio.model import init_state
from jaxran.radio.phy.shannon import packet_link
from jaxran.scenario import Scenario

_QUANTILES = ndtri((np.arange(32) + 0.5) / 32)
_SAMPLED_SLOTS = 128
# Deviations of one mini-slot's loss. More admits fewer users and less lets punctures fail them;
# this gave about the best SSR at every TTI length, over loads of 0.3 to 4 packets per ms.
_RESERVE = 0.7
_LARGEST, _SHUNNED = 0.9, 0.99
_AVOIDABLE = 0.4  # of the slice. Shunning a third of it raised the SSR, and a half lowered it.


def puncture_margin(scenario: Scenario, grid: Grid) -> Array:
    """[embb prbs] the mean share of a TTI that punctures cost a user, plus a reserve.

    What exceeds URLLC's own PRBs in a mini-slot lands on random shared ones. The margin depends on
    the scenario and the config alone, so slots stay independent. It is 0 under a link to which no
    harm model applies, whose own adaptation allows for punctures.
    """
    if "harm" in scenario.without_effect():
        return jnp.zeros_like(grid.embb.center_mhz)
    urllc = grid.urllc
    shared = jnp.maximum(urllc.shared.sum(), 1)
    own = jnp.sum(urllc.usable & ~urllc.shared)
    prbs_a_packet = packet_link(scenario, urllc.numerology).prbs_needed(jnp.int32(1))
    share = jnp.clip((prbs_a_packet * packet_totals(scenario) - own) / shared, 0, 1)
    factors = scenario.min_rate_factors  # a user with no minimum is given no PRBs of its own
    users = scenario.embb_users if factors is None else jnp.count_nonzero(factors)
    held = jnp.maximum(shared / (2 * jnp.maximum(users, 1)), 1)
    variance = share.var() + jnp.mean(share * (1 - share)) / held
    punctured = share.mean() + _RESERVE * jnp.sqrt(variance + 1e-30)
    can_send = (urllc.budget_w > 0) & (prbs_a_packet <= urllc.usable.sum())
    return jnp.where(grid.embb.shared & can_send, _harmed(scenario, grid, punctured), 0)


def packet_totals(scenario: Scenario) -> Array:
    """Equally likely totals of a mini-slot's packets: a fixed sample, or Poisson's as a normal."""
    if isinstance(scenario.traffic, Poisson):
        mean = jnp.asarray(scenario.total_load_per_ms() / MINI_SLOTS, float)
        return mean + jnp.sqrt(mean + 1e-30) * _QUANTILES.astype(mean.dtype)
    link = link_of(scenario, "urllc")

    def sample(key: Array) -> Array:
        start_key, slot_key = draws.slot_keys(key, jnp.int32(0), 2)
        state = init_state(scenario.traffic, start_key, link)
        return scenario.traffic(slot_key, state, link)[1].sum(axis=-1).astype(float)

    key = jax.random.key(0, impl="threefry2x32")
    return jax.vmap(sample)(draws.slot_keys(key, jnp.int32(0), _SAMPLED_SLOTS)).ravel()


def _harmed(scenario: Scenario, grid: Grid, punctured: Array) -> Array:
    """The share of the rate that goes when the share `punctured` is covered.

    No spare rate saves a TTI that is lost whole. Then the only help is to keep users off the
    shared PRBs, which pays if most of the slice is eMBB's own.
    """
    if isinstance(scenario.harm, Linear):
        return jnp.minimum(punctured, _LARGEST)
    spared = 1 - jnp.minimum(punctured, _LARGEST)
    lost = 1 - scenario.harm(jnp.ones(1), spared.reshape(1, 1))[0, 0]
    can_avoid = grid.embb.shared.sum() <= _AVOIDABLE * grid.embb.usable.sum()
    return jnp.where(lost <= _LARGEST, jnp.maximum(lost, 0), can_avoid * _SHUNNED)
