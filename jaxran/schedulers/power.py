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

from jaxran.ops import ranking, water
from jaxran.ops.cells import cells_last, widened, width
from jaxran.ops.sums import add_up, in_order, least, of_owner, total_by_user
from jaxran.schedulers.problems import NOBODY, EmbbAllocation, EmbbProblem

FAR = 1e15  # a floor or a level that no budget reaches, and whose sums stay finite
SHORTFALL_PRICE = 100.0  # of a squared shortfall in Setayesh's eq. 13, per Mbit/s


class Prbs(NamedTuple):
    """The PRBs of an assignment, as water-filling sees them."""

    owner: Array  # [prbs]
    weight: Array  # [prbs] 0 for a PRB that nobody can use
    floor: Array  # [prbs] the level at which the PRB starts to get power


class Minimums(NamedTuple):
    """What brings the admitted users to their minimum rates on the PRBs that they hold."""

    admitted: Array  # [users]
    level: Array  # [users] 0 for the others
    cost_w: Array  # [users] likewise


def water_fill(problem: EmbbProblem, owner: Array, weight: Array | float = 1.0) -> EmbbAllocation:
    """The powers that maximise the sum of the PRBs' rates, each times its `weight`.

    Args:
        problem: The slot.
        owner: [prbs] the user of each PRB, or -1.
        weight: [prbs] or one number for all.

    Example:
        `water_fill(problem, jnp.argmax(problem.gain, axis=0))`
    """
    return _water_fill(_essentials(problem), jnp.asarray(owner), jnp.asarray(weight))


def water_filled(problem: EmbbProblem, owner: Array, weight: Array | float) -> EmbbAllocation:
    """`water_fill` for a complete problem, whose arrays may end in an axis of cells."""
    prbs = assigned(problem, owner, weight)
    power_w = _trimmed(_pour(prbs.weight, prbs.floor, problem.budget_w), problem.budget_w)
    return allocation(prbs.owner, power_w)


def admit_power(problem: EmbbProblem, owner: Array) -> EmbbAllocation:
    """Bring as many users as possible to their minimum, cheapest first; then the best sum rate.

    Args:
        problem: The slot. Only 1 - `margin` of each PRB's rate is counted on.
        owner: [prbs] the user of each PRB, or -1.

    Example:
        `admit_power(problem, jnp.argmax(problem.gain, axis=0))`
    """
    return _admit_power(_essentials(problem), jnp.asarray(owner))


def admitted(problem: EmbbProblem, owner: Array) -> EmbbAllocation:
    """`admit_power` for a complete problem, whose arrays may end in an axis of cells."""
    prbs = assigned(problem, owner, 1 - problem.margin)
    needs = minimums(prbs, nats_needed(problem), problem.budget_w)
    return allocation(prbs.owner, fill_above(prbs, needs, problem.budget_w))


def penalty_power(
    problem: EmbbProblem, owner: Array, penalty: float = SHORTFALL_PRICE, headroom_mbps: float = 0.1
) -> EmbbAllocation:
    """Maximise sum rate - `penalty` x the sum of squared shortfalls (Setayesh, eq. 13).

    A user's level is the common one times 1 + 2 penalty shortfall. Both levels are found by
    bisection on their logarithms.

    Args:
        problem: The slot. Only 1 - `margin` of each PRB's rate is counted on.
        owner: [prbs] the user of each PRB, or -1.
        penalty: The price of a squared shortfall, per Mbit/s.
        headroom_mbps: The optimum leaves every constrained user just short, so shortfalls are
            measured from this far above the minimum. 0 gives the paper's rule.

    Example:
        `penalty_power(problem, jnp.argmax(problem.gain, axis=0), headroom_mbps=0)`
    """
    problem = problem.complete()
    prbs = assigned(problem, owner, 1 - problem.margin)
    log_floor = jnp.log(prbs.floor)
    target_mbps = problem.min_rate_mbps + headroom_mbps
    most = jnp.log1p(2 * penalty * target_mbps)

    def powers(common: Array) -> Array:
        def excess(raised: Array) -> Array:
            log_level = common + in_order(raised, prbs.owner)
            nats = prbs.weight * jnp.maximum(log_level - log_floor, 0)
            rate_mbps = total_by_user(prbs.owner, nats, len(most)) * problem.prb_mhz / math.log(2)
            return jnp.expm1(raised) - 2 * penalty * jnp.maximum(target_mbps - rate_mbps, 0)

        raised = _root(excess, jnp.zeros_like(most), most)
        level = jnp.exp(common + in_order(raised, prbs.owner))
        return prbs.weight * jnp.maximum(level - prbs.floor, 0)

    low = log_floor.min() - most.max()
    high = jnp.log(jnp.min(prbs.floor + problem.budget_w / jnp.maximum(prbs.weight, 1 / FAR)))
    common = _root(lambda level: powers(level).sum() - problem.budget_w, low, high)
    return allocation(prbs.owner, _trimmed(powers(common), problem.budget_w))


def nats_needed(problem: EmbbProblem) -> Array:
    """[users] the sum of ln(1 + SNR) over a user's PRBs that gives its minimum rate."""
    return problem.min_rate_mbps * math.log(2) / problem.prb_mhz


def assigned(problem: EmbbProblem, owner: Array, weight: Array | float) -> Prbs:
    """The PRBs of a complete problem in the hands of `owner`."""
    owner = jnp.where(problem.usable, jnp.asarray(owner, jnp.int32), NOBODY)
    gain = weight * of_owner(problem.gain, owner)
    weight = jnp.where(gain > 1 / FAR, weight, 0).astype(gain.dtype)
    return Prbs(owner, weight, 1 / jnp.clip(gain, 1 / FAR, FAR))


def allocation(owner: Array, power_w: Array) -> EmbbAllocation:
    """The allocation in which the PRBs left without power have no owner."""
    return EmbbAllocation(jnp.where(power_w > 0, owner, NOBODY), power_w)


def minimums(prbs: Prbs, nats: Array, budget_w: Array, rounds: int | None = None) -> Minimums:
    """Admit the users whose `nats` cost least. With few `rounds` some may get more than that."""
    top = math.log(FAR)
    log_level = water.level(jnp.log(prbs.floor), prbs.weight, nats, prbs.owner, rounds)
    level = jnp.where(nats > 0, jnp.exp(jnp.minimum(log_level, top)), 0)
    power_w = prbs.weight * jnp.maximum(in_order(level, prbs.owner) - prbs.floor, 0)
    cost_w = jnp.where(level < FAR / 2, total_by_user(prbs.owner, power_w, len(nats)), FAR)
    admitted = cheapest_first(cost_w, budget_w)
    return Minimums(admitted, jnp.where(admitted, level, 0), jnp.where(admitted, cost_w, 0))


def fill_above(prbs: Prbs, needs: Minimums, budget_w: Array) -> Array:
    """[prbs] powers that give the admitted users their minimum, and water-fill what is left."""
    floor = jnp.maximum(in_order(needs.level, prbs.owner), prbs.floor)
    spare_w = jnp.maximum(budget_w - add_up(needs.cost_w), 0)
    power_w = prbs.weight * (floor - prbs.floor) + _pour(prbs.weight, floor, spare_w)
    return _trimmed(power_w, budget_w)


def cheapest_first(cost_w: Array, budget_w: Array) -> Array:
    """[users] true for the most users that the budget pays for."""
    return ranking.sum_up_to(cost_w, cost_w) <= budget_w


def _essentials(problem: EmbbProblem) -> EmbbProblem:
    fields = EmbbProblem._fields.index("margin") + 1
    return EmbbProblem(*EmbbProblem(*problem[:fields]).complete()[:fields])


def _for_one_cell(rule: Callable[..., EmbbAllocation]) -> Callable[..., EmbbAllocation]:
    @cells_last
    def powers(problem: EmbbProblem, owner: Array, *weight: Array) -> EmbbAllocation:
        return rule(problem, widened(owner, width((problem, owner, weight))), *weight)

    return powers


_water_fill, _admit_power = _for_one_cell(water_filled), _for_one_cell(admitted)


def _pour(weight: Array, floor: Array, budget_w: Array) -> Array:
    """[prbs] spread `budget_w` to one level."""
    depth = floor - lax.stop_gradient(least(floor))  # keeps digits when gains are tiny
    return weight * jnp.maximum(water.level(depth, weight, budget_w) - depth, 0)


def _root(rising: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where each entry of `rising` crosses zero, by bisection, with the root's own gradient."""

    def bisect(rising: Callable[[Array], Array], low: Array) -> Array:
        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            above = rising(middle) > 0
            return jnp.where(above, low, middle), jnp.where(above, middle, high)

        return lax.fori_loop(0, jnp.finfo(low.dtype).nmant + 3, halve, (low, high))[0]

    def divide(linear: Callable[[Array], Array], change: Array) -> Array:
        slope = linear(jnp.ones_like(change))
        return change / jnp.where(slope > 0, slope, jnp.inf)

    low, high = lax.stop_gradient((low, high))
    return lax.custom_root(rising, low, bisect, divide)


def _trimmed(power_w: Array, budget_w: Array) -> Array:
    """Scale away what rounding put over the budget."""
    total_w = add_up(power_w)
    return power_w * lax.stop_gradient(jnp.where(total_w > budget_w, budget_w / total_w, 1))
