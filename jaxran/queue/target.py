"""The least eMBB cost that meets a loss target, for random offers and backlog-aware policies.

Both put a price on a lost packet, which splits the problem state by state, and search for the
lowest price that meets the target. This runs on the host and in float64, whatever JAX's default.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import brentq

from jaxran import checks
from jaxran.errors import InputError
from jaxran.queue import offers
from jaxran.queue.chain import MAX_CHANNELS, analyze, check_rate
from jaxran.queue.dynamic import priced_policy
from jaxran.queue.policy import BacklogPolicy, TradeOff, trade_off
from jaxran.queue.states import States, check_states
from jaxran.queue.utility import puncture_cost
from jaxran.run.chunks import Progress, no_progress

MIN_LOSS = 1e-30
MAX_TABLE_ENTRIES = 20_000_000
_BISECTIONS = 24
_SAME_COST = 1e-6  # relative; among policies this close, the one that loses least wins


class Plan(NamedTuple):
    """One kind of policy at its best.

    Attributes:
        policy: Weights [states, channels], or a BacklogPolicy.
        loss: The share of URLLC packets dropped.
        embb_cost: The share of eMBB throughput punctured.
        cost_bound: No policy of this kind meets the target for less.
        frontier: [points] the best policies at a range of prices, by falling loss.
    """

    policy: Any
    loss: float
    embb_cost: float
    cost_bound: float
    frontier: TradeOff


class Design(NamedTuple):
    """The answer to a target. If it is out of reach, both plans lose the least they can.

    Attributes:
        reachable: Whether any policy meets the target.
        lowest_loss: With every channel always on offer.
        channels_needed: The fewest that can meet the target; None if 64 cannot.
        offers: The best random offers.
        aware: The best backlog-aware policy.
    """

    reachable: bool
    lowest_loss: float
    channels_needed: int | None
    offers: Plan
    aware: Plan


def design(
    max_loss: float, arrival_rate: float, states: States, progress: Progress = no_progress
) -> Design:
    """The cheapest random offers and backlog-aware policy for a loss target. Call it from the host.

    A loose target is met by dropping packets where channels are dearest. Among backlog-aware
    policies whose costs agree to a millionth, the one that loses least is chosen. A plan's
    `cost_bound` is by Lagrangian duality. For offers it holds over the 80 weights per channel that
    are searched.

    Args:
        max_loss: The most for the mean over `states` of the share of packets dropped from the
            shared queue. Link failures do not count.
        arrival_rate: Mean packets per mini-slot.
        states: From `channel_states`.
        progress: Told shares of the work, which add up to 1.

    Example:
        plan = queue.design(1e-3, 0.1, queue.channel_states(2)).aware
    """
    check_design(max_loss, arrival_rate, states)
    with jax.enable_x64(True):
        rate, probability = float(arrival_rate), np.asarray(states.probability, float)
        rates = np.asarray(states.embb_rate_mbps, float)
        states = States(rates, states.urllc_success, probability / probability.sum())
        lowest = _lowest_loss(rate, states.shape[1], states.shape[1])
        target = max(max_loss, lowest * (1 + 1e-9))
        cost = np.asarray(puncture_cost(jax.numpy.asarray(rates)))
        prices = _prices(cost)
        with_offers = _plan_offers(target, rate, states, cost, prices)
        progress(0.1)
        aware = _plan_aware(target, rate, states, cost, prices, lambda done: progress(0.9 * done))
        return Design(
            lowest <= max_loss, lowest, _channels_needed(max_loss, rate), with_offers, aware
        )


def check_design(max_loss: float, arrival_rate: float, states: States) -> None:
    """Refuse what `design` cannot do, before any work."""
    if checks.is_traced((max_loss, arrival_rate, states)):
        raise InputError("design searches on the host, so it cannot run under jit or vmap")
    checks.in_range("max_loss", max_loss, MIN_LOSS, 1)
    check_rate(arrival_rate)
    check_states(states)
    count, channels = states.shape
    if (entries := count * (channels + 1) * (2 * channels + 1)) > MAX_TABLE_ENTRIES:
        raise InputError(
            f"the state space is too large: a policy for {count:,} states of {channels} channels"
            f" has {entries:,} entries, and the limit is {MAX_TABLE_ENTRIES:,}"
        )


def _plan_offers(
    target: float, rate: float, states: States, cost: np.ndarray, prices: np.ndarray
) -> Plan:
    menu = offers.make_menu(rate, cost, np.asarray(states.probability))

    def at(price: float) -> TradeOff:
        return TradeOff(*menu.totals(menu.priced(price)))

    frontier, _, price = _search(at, prices, target)
    weights = offers.cheapest_weights(menu, cost, menu.priced(price), price, target)
    loss, embb_cost = map(float, trade_off(weights, rate, states))
    bound = min(_bound(at(price), price, rate, target), embb_cost)
    return Plan(weights, loss, embb_cost, bound, frontier)


def _plan_aware(
    target: float,
    rate: float,
    states: States,
    cost: np.ndarray,
    prices: np.ndarray,
    progress: Progress,
) -> Plan:
    def table(price: float) -> np.ndarray:
        return np.asarray(priced_policy(price, rate, cost).send)

    def judge(send: np.ndarray) -> TradeOff:
        return TradeOff(*map(float, trade_off(BacklogPolicy(send), rate, states)))

    def at(price: float) -> TradeOff:
        progress(1 / (prices.size + _BISECTIONS))
        return judge(table(price))

    frontier, too_low, price = _search(at, prices, target)
    send, lean = table(price), table(too_low)
    safe = judge(send)
    budget = target * (1 - 1e-9)
    if safe.loss < budget < judge(lean).loss:
        # Both are optimal at this price, and so is tossing a coin wherever they differ.
        step = lean - send
        send = send + step * brentq(
            lambda share: judge(send + share * step).loss / budget - 1, 0, 1, xtol=1e-15, rtol=1e-11
        )
    found = judge(send)
    as_cheap = (frontier.loss < found.loss) & (
        frontier.embb_cost <= found.embb_cost * (1 + _SAME_COST)
    )
    if as_cheap.any() or found.loss > target:
        send = table(prices[as_cheap][-1] if as_cheap.any() else price)
        found = judge(send)
    bound = min(_bound(safe, price, rate, target), found.embb_cost)
    return Plan(BacklogPolicy(send), *found, bound, frontier)


def _prices(cost: np.ndarray) -> np.ndarray:
    """From a price at which nothing is sent to one at which everything is sent at once."""
    cheapest = cost[cost > 0].min(initial=1.0)
    powers = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 50, 300])
    return np.append(np.geomspace(cheapest / 2, 2, 18), 10.0**powers)


def _search(
    at: Callable[[float], TradeOff], prices: np.ndarray, target: float
) -> tuple[TradeOff, float, float]:
    """The frontier, and two prices that nearly meet: one misses the target and one does not."""
    frontier = TradeOff(*np.array([at(price) for price in prices]).T)
    enough = min(np.sum(frontier.loss > target), prices.size - 1)
    low, high = prices[max(enough - 1, 0)], prices[enough]
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if at(middle).loss > target else (low, middle)
    return frontier, low, high


def _bound(best: TradeOff, price: float, rate: float, target: float) -> float:
    """Lagrangian duality: `best` minimises cost + price x drops, so no policy beats this."""
    return max(0.0, float(best.embb_cost - price * rate * max(target - best.loss, 0)))


def _lowest_loss(rate: float, channels: int, slots: int) -> float:
    """The loss with `channels` always offered. Padding to `slots` saves compiling each count."""
    return float(analyze((np.arange(slots) < channels).astype(float), rate).loss)


def _channels_needed(max_loss: float, rate: float) -> int | None:
    counts = range(1, MAX_CHANNELS + 1)
    return next((n for n in counts if _lowest_loss(rate, n, MAX_CHANNELS) <= max_loss), None)
