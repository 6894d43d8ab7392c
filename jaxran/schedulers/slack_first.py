"""A URLLC scheduler that punctures the eMBB users who can spare it.

`serve_first` decides how many PRBs each user gets, so the same packets are sent. Each of those PRBs
then moves to where it does eMBB the least harm, as far as the spare power pays for the move.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxran.schedulers.calling import scheduler
from jaxran.schedulers.problems import NOBODY, UrllcAllocation, UrllcProblem
from jaxran.schedulers.serve_first import serve_first

_FAILING = 2.0  # the harm of taking more than a user's slack; taking all of it counts as 1
_RATE_WEIGHT, _POWER_WEIGHT = 0.02, 0.05  # of the dearest puncture, and of the whole budget
_ROUNDING = 1e-5  # of the budget, left unspent


class Moves(NamedTuple):
    """An allocation whose PRBs are being moved."""

    owner: Array  # [prbs]
    to_move: Array  # [prbs] held, and still where `serve_first` put them
    slack_mbps: Array  # [ttis, embb users] after the PRBs that were moved
    spare_w: Array  # []


@scheduler
def slack_first(key: Array, problem: UrllcProblem) -> UrllcAllocation:
    """Serve as `serve_first` does, on the PRBs that take the least share of eMBB's slack.

    Args:
        key: It is not used.
        problem: Its `slack_mbps` and `puncture_mbps` say what eMBB can spare and would lose.

    Returns:
        [prbs] each PRB's `owner`, or -1 for nobody.

    Example:
        owner = slack_first(key, problem).owner
    """
    problem = lax.stop_gradient(problem)
    owner = serve_first(key, problem).owner
    prb, cost_mbps = jnp.arange(len(owner)), problem.puncture_mbps
    budget_w = jnp.maximum(problem.budget_w, 1e-30)
    lost_mbps = cost_mbps.sum(axis=(0, 1))
    rate_harm = _RATE_WEIGHT * (problem.occupied + lost_mbps / jnp.maximum(lost_mbps.max(), 1e-9))

    def move(now: Moves) -> Moves:
        old = jnp.argmax(now.to_move)
        user = now.owner[old]
        extra_w = problem.power_w[user] - problem.power_w[user, old]
        is_open = problem.usable & (now.owner == NOBODY) & (extra_w <= now.spare_w)
        harm = _harm(now.slack_mbps, cost_mbps) + rate_harm + _POWER_WEIGHT * extra_w / budget_w
        new = jnp.argmin(jnp.where(is_open | (prb == old), harm, jnp.inf))
        return Moves(
            owner=jnp.where(prb == new, user, jnp.where(prb == old, NOBODY, now.owner)),
            to_move=now.to_move & (prb != old),
            slack_mbps=now.slack_mbps - cost_mbps[..., new],
            spare_w=now.spare_w - extra_w[new],
        )

    spent_w = jnp.sum(jnp.where(owner >= 0, problem.power_w[owner, prb], 0))
    spare_w = jnp.maximum(problem.budget_w * (1 - _ROUNDING) - spent_w, 0)
    start = Moves(owner, owner >= 0, problem.slack_mbps, spare_w)
    return UrllcAllocation(lax.while_loop(lambda now: now.to_move.any(), move, start).owner)


slack_first.prepare = serve_first.prepare  # type: ignore[attr-defined]
slack_first.does_without = ("exact_ages",)  # type: ignore[attr-defined]


def _harm(slack_mbps: Array, cost_mbps: Array) -> Array:
    """[prbs] the shares of their slack that users would lose. One that is short already adds 0."""
    slack_mbps = slack_mbps[..., None]
    share = jnp.where(cost_mbps > slack_mbps, _FAILING, cost_mbps / jnp.maximum(slack_mbps, 1e-9))
    return jnp.where(slack_mbps >= 0, share, 0).sum(axis=(0, 1))
