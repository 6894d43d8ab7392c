"""What punctures would do to eMBB in one cell's slot, as URLLC schedulers are told.

Rates are those that the base station expects from its own allocation. Under the papers' link in a
lone cell they are the true ones.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell.referee import EmbbVerdict
from jaxran.radio import Linear
from jaxran.radio.grid import Grid
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import SATISFIED_AT, EmbbProblem

_HALVINGS = 20


class Exposure(NamedTuple):
    """eMBB's transmission as seen from URLLC's PRBs, for each of eMBB's decisions in the slot."""

    beneath: Array  # [ticks, embb users, urllc prbs] true where the user sends beneath the PRB
    rate_mbps: Array  # [ticks, embb users, urllc prbs] what it carries there
    slack_mbps: Array  # [ticks, embb users] before any puncture


def exposure(scenario: Scenario, grid: Grid, problem: EmbbProblem, sent: EmbbVerdict) -> Exposure:
    """The exposure of one decision."""
    holds = sent.owner == jnp.arange(len(problem.gain))[:, None]
    mbps_per_nat = problem.prb_mhz / math.log(2)
    rate_mbps = jnp.where(holds, jnp.log1p(sent.power_w * problem.gain) * mbps_per_nat, 0)
    parts = grid.embb_beneath
    beneath = (holds & grid.embb.shared)[:, parts] & grid.urllc.shared
    width = grid.urllc.prb_mhz / grid.embb.prb_mhz  # eMBB PRBs beneath one of URLLC's
    return Exposure(
        beneath=beneath.any(axis=1),
        rate_mbps=width * jnp.where(beneath, rate_mbps[:, parts], 0).mean(axis=1),
        slack_mbps=_slack(scenario, rate_mbps.sum(axis=1), SATISFIED_AT * problem.min_rate_mbps),
    )


def _slack(scenario: Scenario, sent_mbps: Array, wanted_mbps: Any) -> Array:
    """[users] the most that may be punctured under the harm model, or else the shortfall."""
    surplus_mbps = sent_mbps - wanted_mbps
    if isinstance(scenario.harm, Linear) or "harm" in getattr(scenario.phy, "ignores", ()):
        return surplus_mbps

    def refine(halving: Array, share: Array) -> Array:
        more = share + 0.5 ** (halving + 1.0).astype(share.dtype)
        received_mbps = scenario.harm(sent_mbps, ((1 - more) * sent_mbps)[None])[0]
        return jnp.where(received_mbps >= wanted_mbps, more, share)

    share = lax.fori_loop(jnp.int32(0), jnp.int32(_HALVINGS), refine, jnp.zeros_like(sent_mbps))
    return jnp.where(surplus_mbps >= 0, share * sent_mbps, surplus_mbps)
