"""The best eMBB powers for a given assignment of PRBs.

All rules are water-filling: a PRB gets weight x (level - floor) watts, or none, where its floor
is 1 / (weight x gain) and its weight is the share of its rate that counts, 1 - margin. They
differ in how far each user's level is raised above the common one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxran.ops import ranking, sums
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import held_by, of_owner
from jaxran.schedulers.problems import NOBODY, EmbbAllocation, EmbbProblem

FAR = 1e15  # a floor or a level that no budget reaches, and whose sums stay finite
_lowest = kernel(jnp.min)  # fused with what uses it, it is ten times slower


class Prbs(NamedTuple):
    """The PRBs of an assignment, as water-filling sees them."""

    owner: Array  # [prbs]
    weight: Array  # [prbs] 0 for a PRB that nobody can use
    floor: Array  # [prbs] the level at which the PRB starts to get power


def water_fill(problem: EmbbProblem, owner: Array, weight: Array | float = 1.0) -> EmbbAllocation:
    """The powers that maximise the sum of the PRBs' rates, each times its `weight`."""
    problem = problem.complete()
    prbs = _prbs(problem, owner, weight)
    return _allocation(problem, prbs, _pour(prbs.weight, prbs.floor, problem.budget_w))


def admit_power(problem: EmbbProblem, owner: Array) -> EmbbAllocation:
    """Bring as many users as possible to their minimum, cheapest first; then the best sum rate."""
    problem = problem.complete()
    prbs = _prbs(problem, owner, 1 - problem.margin)
    held = held_by(prbs.owner, len(problem.gain))
    level = _levels(prbs, held, nats_needed(problem))
    held_w = prbs.weight * jnp.maximum(level - prbs.floor, 0)
    cost_w = sums.total(held, held_w)
    admitted = ranking.sum_up_to(ranking.order_keys(cost_w), cost_w) <= problem.budget_w
    held_w = jnp.where(jnp.any(held & admitted[:, None], axis=0), held_w, 0)
    floor = jnp.where(held_w > 0, level, prbs.floor)
    spare_w = jnp.maximum(problem.budget_w - held_w.sum(), 0)
    return _allocation(problem, prbs, held_w + _pour(prbs.weight, floor, spare_w))


def penalty_power(
    problem: EmbbProblem, owner: Array, penalty: float = 100.0, headroom_mbps: float = 0.1
) -> EmbbAllocation:
    """Maximise sum rate - `penalty` x the sum of squared shortfalls (Setayesh, eq. 13).

    The optimum leaves every constrained user just short, so shortfalls are measured from
    `headroom_mbps` above the minimum; 0 gives the paper's rule. A user's level is the common one
    times 1 + 2 penalty shortfall. Both levels are found by bisection on their logarithms.
    """
    problem = problem.complete()
    prbs = _prbs(problem, owner, 1 - problem.margin)
    held = held_by(prbs.owner, len(problem.gain))
    log_floor = jnp.log(prbs.floor)
    target_mbps = problem.min_rate_mbps + headroom_mbps
    most = jnp.log1p(2 * penalty * target_mbps)

    def powers(common: Array) -> Array:
        def too_high(raised: Array) -> Array:
            nats = prbs.weight * jnp.maximum(common + raised[:, None] - log_floor, 0)
            rate_mbps = sums.total(held, nats) * problem.prb_mhz / math.log(2)
            return jnp.expm1(raised) > 2 * penalty * (target_mbps - rate_mbps)

        raised = _bisect(too_high, jnp.zeros_like(most), most)
        level = jnp.exp(common + of_owner(raised[:, None], prbs.owner))
        return prbs.weight * jnp.maximum(level - prbs.floor, 0)

    low = log_floor.min() - most.max()
    high = jnp.log(jnp.min(prbs.floor + problem.budget_w / jnp.maximum(prbs.weight, 1 / FAR)))
    common = _bisect(lambda level: powers(level).sum() > problem.budget_w, low, high)
    return _allocation(problem, prbs, powers(common))


def nats_needed(problem: EmbbProblem) -> Array:
    """[users] the sum of ln(1 + SNR) over a user's PRBs that gives its minimum rate."""
    return problem.min_rate_mbps * math.log(2) / problem.prb_mhz


def _prbs(problem: EmbbProblem, owner: Array, weight: Array | float) -> Prbs:
    owner = jnp.where(problem.usable, jnp.asarray(owner, jnp.int32), NOBODY)
    gain = weight * of_owner(problem.gain, owner)
    live = gain > 1 / FAR
    weight = jnp.where(live, weight, 0).astype(gain.dtype)
    return Prbs(owner, weight, 1 / jnp.clip(gain, 1 / FAR, FAR))


def _levels(prbs: Prbs, held: Array, nats: Array) -> Array:
    """[prbs] the level at which each PRB's owner gets `nats`.

    Using exactly the PRBs at least as good as PRB k gives a closed-form level. Every such level
    is an upper bound and the right set attains it, so the answer is their minimum.
    """
    keys = ranking.group_keys(prbs.owner, prbs.floor)
    width = ranking.sum_in_group(keys, prbs.weight)
    logs = ranking.sum_in_group(keys, prbs.weight * jnp.log(prbs.floor))
    top = math.log(FAR)
    log_level = (of_owner(nats[:, None], prbs.owner) + logs) / jnp.maximum(width, 1 / FAR)
    lowest = jnp.min(jnp.where(held & (prbs.weight > 0), jnp.minimum(log_level, top), top), axis=-1)
    return of_owner(jnp.exp(lowest)[:, None], prbs.owner)


def _pour(weight: Array, floor: Array, budget_w: Array) -> Array:
    """[prbs] spread `budget_w` to one level: the lowest of the levels that each cut-off gives."""
    depth = floor - _lowest(floor)  # keeps digits when gains are tiny
    width, volume = ranking.sum_up_to(depth, weight), ranking.sum_up_to(depth, weight * depth)
    level = _lowest((budget_w + volume) / jnp.maximum(width, 1 / FAR))
    return weight * jnp.maximum(level - depth, 0)


def _bisect(too_high: Callable[[Array], Array], low: Array, high: Array) -> Array:
    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) / 2
        above = too_high(middle)
        return jnp.where(above, low, middle), jnp.where(above, middle, high)

    return lax.fori_loop(0, jnp.finfo(low.dtype).nmant + 3, halve, (low, high))[0]


def _allocation(problem: EmbbProblem, prbs: Prbs, power_w: Array) -> EmbbAllocation:
    """Trim what rounding put over the budget, and free the PRBs left without power."""
    total_w = power_w.sum()
    power_w *= jnp.where(total_w > problem.budget_w, problem.budget_w / total_w, 1)
    return EmbbAllocation(jnp.where(power_w > 0, prbs.owner, NOBODY), power_w)
