"""What punctures would do to eMBB in a slot, as URLLC schedulers are told.

Rates are those that the base station expects from its own allocation. Under the papers' link in a
lone cell they are the true ones. Whatever a scheduler does not read is dropped by the compiler.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import partial_eval

from jaxran.cell.referee import EmbbVerdict
from jaxran.radio import Linear
from jaxran.radio.grid import Grid
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import SATISFIED_AT, EmbbProblem, UrllcProblem, call

_HALVINGS = 20


class Exposure(NamedTuple):
    """eMBB's transmission as seen from URLLC's PRBs."""

    beneath: Array  # [embb users, urllc prbs] true where the user sends beneath the PRB
    rate_mbps: Array  # [embb users, urllc prbs] what it carries there
    overlap: Array  # [ttis, 7] the share of a TTI that a mini-slot punctures
    slack_mbps: Array  # [ttis, embb users] before any puncture

    def puncture_mbps(self, mini_slot: Any) -> Array:
        """[ttis, embb users, urllc prbs] what sending in a mini-slot takes from each rate."""
        return self.overlap[:, mini_slot, None, None] * self.rate_mbps


def exposure(
    scenario: Scenario, grid: Grid, overlap: Array, problem: EmbbProblem, sent: EmbbVerdict
) -> Exposure:
    """The exposure of a slot's eMBB allocation."""
    holds = sent.owner == jnp.arange(len(problem.gain))[:, None]
    mbps_a_nat = problem.prb_mhz / math.log(2)
    rate_mbps = jnp.where(holds, jnp.log1p(sent.power_w * problem.gain) * mbps_a_nat, 0)
    parts = grid.embb_beneath
    beneath = (holds & grid.embb.shared)[:, parts] & grid.urllc.shared
    width = grid.urllc.prb_mhz / grid.embb.prb_mhz  # eMBB PRBs beneath one of URLLC's
    slack_mbps = _slack(scenario, rate_mbps.sum(axis=1), SATISFIED_AT * problem.min_rate_mbps)
    return Exposure(
        beneath=beneath.any(axis=1),
        rate_mbps=width * jnp.where(beneath, rate_mbps[:, parts], 0).mean(axis=1),
        overlap=overlap,
        slack_mbps=jnp.broadcast_to(slack_mbps, (len(overlap), len(slack_mbps))),
    )


def _slack(scenario: Scenario, sent_mbps: Array, wanted_mbps: Array) -> Array:
    """[users] the most that may be punctured under the harm model, or else the shortfall."""
    surplus_mbps = sent_mbps - wanted_mbps
    if isinstance(scenario.harm, Linear) or "harm" in scenario.without_effect():
        return surplus_mbps

    def refine(halving: Array, share: Array) -> Array:
        more = share + 0.5 ** (halving + 1.0).astype(share.dtype)
        received_mbps = scenario.harm(sent_mbps, ((1 - more) * sent_mbps)[None])[0]
        return jnp.where(received_mbps >= wanted_mbps, more, share)

    share = lax.fori_loop(jnp.int32(0), jnp.int32(_HALVINGS), refine, jnp.zeros_like(sent_mbps))
    return jnp.where(surplus_mbps >= 0, share * sent_mbps, surplus_mbps)


def reads_slack(scheduler: Callable[..., Any], key: Array, problem: UrllcProblem) -> bool:
    """Whether a stateless scheduler's answer depends on the slack, as its traced program shows."""

    def owner(slack_mbps: Array) -> Array:
        return call(scheduler, key, problem._replace(slack_mbps=slack_mbps), ())[1].owner

    jaxpr = jax.make_jaxpr(owner)(problem.slack_mbps).jaxpr
    return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][0]


def with_running_slack(problems: UrllcProblem, owners: Array) -> UrllcProblem:
    """Seven problems that were solved side by side, with the slack that each would have seen."""
    left_mbps = jax.vmap(UrllcProblem.slack_after)(problems, owners)
    taken_mbps = problems.slack_mbps - left_mbps
    return problems._replace(slack_mbps=problems.slack_mbps - (taken_mbps.cumsum(0) - taken_mbps))
