"""How much of a shared PRB's rate eMBB should set aside for punctures."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from jaxran.radio.grid import MINI_SLOTS, Grid
from jaxran.radio.phy.short_packets import PacketLink
from jaxran.scenario import Scenario

_QUANTILES = ndtri((np.arange(32) + 0.5) / 32)
# Deviations of one mini-slot's loss. More admits fewer users and less lets punctures fail them;
# this gave about the best SSR at every TTI length, over loads of 0.3 to 4 packets per ms.
_RESERVE = 0.7
_LARGEST = 0.9


def puncture_margin(scenario: Scenario, grid: Grid, link: PacketLink) -> Array:
    """[embb prbs] the mean share of a TTI that punctures take from a user, plus a reserve.

    URLLC's demand in a mini-slot is taken as normal with the moments of Poisson arrivals, and
    what exceeds URLLC's own PRBs lands on random shared ones. The margin depends on the scenario
    and the config alone, so slots stay independent. It is the same under every model of traffic
    and of harm.
    """
    urllc = grid.urllc
    shared = jnp.maximum(urllc.shared.sum(), 1)
    own = jnp.sum(urllc.usable & ~urllc.shared)
    packets = jnp.sum(scenario.loads_per_ms() * jnp.ones(scenario.urllc_users)) / MINI_SLOTS
    prbs_a_packet = link.prbs_needed(jnp.int32(1))
    demand = prbs_a_packet * (packets + jnp.sqrt(packets) * _QUANTILES.astype(packets.dtype))
    share = jnp.clip((demand - own) / shared, 0, 1)
    mean = share.mean()
    held = jnp.maximum(shared / (2 * max(scenario.embb_users, 1)), 1)
    variance = share.var() + jnp.mean(share * (1 - share)) / held
    margin = jnp.minimum(mean + _RESERVE * jnp.sqrt(variance), _LARGEST)
    can_send = (urllc.budget_w > 0) & (prbs_a_packet <= urllc.usable.sum())
    return jnp.where(grid.embb.shared & can_send, margin, 0)
