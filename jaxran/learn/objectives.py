"""What an allocation is worth, as the referee sees it: the figures, and the rewards on them."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.cell import referee
from jaxran.ops.sums import count, of_owner
from jaxran.radio.harm import Harm
from jaxran.radio.harm.linear import Linear
from jaxran.radio.phy import EmbbSent
from jaxran.radio.phy.shannon import user_rates_mbps
from jaxran.schedulers import EmbbAllocation, EmbbProblem, UrllcAllocation, UrllcProblem
from jaxran.schedulers.power import SHORTFALL_PRICE
from jaxran.schedulers.problems import PUNCTURE_PRICE, SATISFIED_AT, UNSERVED_PRICE


class Punctures(NamedTuple):
    """What URLLC takes from a slot."""

    share: Array  # [ttis, prbs]
    tti_weight: Array  # [ttis] 0 for padding
    harm: Harm


class EmbbOutcome(NamedTuple):
    """Means over a slot's TTIs."""

    satisfied: Array  # users
    rate_mbps: Array
    squared_shortfall: Array  # (Mbit/s)^2, summed over users and TTIs
    violation: Array

    def reward(self, problem: EmbbProblem, paper: bool) -> Array:
        """Ours is users satisfied + 1.5 x the sum rate's share of the highest possible.

        The paper's is the sum rate - 100 x squared shortfalls (eq. 13).
        """
        if paper:
            return self.rate_mbps - SHORTFALL_PRICE * self.squared_shortfall
        snr = problem.gain.max(axis=0) * problem.budget_w / jnp.maximum(problem.usable.sum(), 1)
        top_mbps = jnp.sum(jnp.log1p(snr), where=problem.usable) * problem.prb_mhz / math.log(2)
        return self.satisfied + 1.5 * self.rate_mbps / jnp.maximum(top_mbps, 1e-3)


class UrllcOutcome(NamedTuple):
    """One mini-slot. Users with no packets count neither as served nor as unserved."""

    served: Array
    unserved: Array
    packets: Array
    punctures: Array
    power_w: Array
    violation: Array

    def reward(self, problem: UrllcProblem, paper: bool) -> Array:
        """Ours puts users served first, then packets, punctures and power.

        The paper's is -(watts + 2 x punctures + 10 x unserved users), which would rather drop a
        packet than puncture seven narrow PRBs.
        """
        if paper:
            return -(
                self.power_w + PUNCTURE_PRICE * self.punctures + UNSERVED_PRICE * self.unserved
            )
        packets_worth = self.punctures / count(problem.packets_carried < 1)
        power = self.power_w / jnp.maximum(problem.budget_w, 1e-30)
        return self.served + 0.15 * self.packets - 0.12 * packets_worth - 0.01 * power


def embb_outcome(
    problem: EmbbProblem, allocation: EmbbAllocation, punctures: Punctures | None = None
) -> EmbbOutcome:
    """Judge an allocation, after the punctures if there are any."""
    verdict = referee.judge_embb(problem, allocation)
    share, weight, harm = punctures or (jnp.zeros((1, len(verdict.owner))), jnp.ones(1), Linear())
    snr = verdict.power_w * of_owner(problem.gain, verdict.owner)
    sent = EmbbSent(verdict.owner, snr, snr[None], share)
    rates_mbps = user_rates_mbps(sent, problem.prb_mhz, len(problem.gain), harm)
    present = problem.gain.max(axis=1) > 0
    shortfall = jnp.where(present, jnp.maximum(problem.min_rate_mbps - rates_mbps, 0), 0)
    is_met = rates_mbps >= SATISFIED_AT * problem.min_rate_mbps
    if problem.allowed is not None:  # a row with no user is allowed nothing, and wants nothing
        is_met &= problem.allowed.any(axis=1)
    return EmbbOutcome(
        satisfied=jnp.sum(weight[:, None] * is_met),
        rate_mbps=jnp.sum(weight[:, None] * rates_mbps),
        squared_shortfall=jnp.sum((weight[:, None] > 0) * shortfall**2),
        violation=verdict.violation,
    )


def urllc_outcome(problem: UrllcProblem, allocation: UrllcAllocation) -> UrllcOutcome:
    """Judge an allocation."""
    verdict = referee.judge_urllc(problem, allocation)
    enough = verdict.prbs_held >= problem.prbs_needed
    packets = jnp.where(enough, problem.packets, problem.packets_carried[verdict.prbs_held])
    return UrllcOutcome(
        served=jnp.sum(enough & (problem.prbs_needed > 0)),
        unserved=jnp.sum(~enough),
        packets=packets.sum(),
        punctures=jnp.sum((verdict.owner >= 0) & problem.occupied),
        power_w=verdict.power_w,
        violation=verdict.violation,
    )
