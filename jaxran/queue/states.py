"""The channel states: an eMBB rate and a URLLC success probability on each channel.

Channels are alike, so states that are permutations of each other are one problem. Only one of
each is kept, with its channels in rising order of eMBB rate and the probability of them all.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.typing import ArrayLike
from scipy.special import gammaln, xlogy

from jaxran import checks
from jaxran.errors import InputError
from jaxran.queue.chain import MAX_ARRIVAL_RATE, MAX_CHANNELS, SCHEMES
from jaxran.settings import Real, Settings, choice, number, series, size

MAX_STATES = 100_000
MAX_LEVELS = 256  # kinds of channel: eMBB rates x success probabilities


class States(NamedTuple):
    """The distinct states. It is a pytree, so any field can be traced.

    Attributes:
        embb_rate_mbps: [states, channels] in rising order.
        urllc_success: [states, channels] the chance that a packet sent there arrives.
        probability: [states] that of all the orders of its channels together.
    """

    embb_rate_mbps: ArrayLike
    urllc_success: ArrayLike
    probability: ArrayLike

    @property
    def shape(self) -> tuple[int, ...]:
        """(states, channels)."""
        return np.shape(self.embb_rate_mbps)


class System(Settings):
    """The URLLC load, and the channels that it may puncture."""

    channels: int = size(4, 1, MAX_CHANNELS, doc="eMBB channels that URLLC may puncture")
    arrival_rate: Real = number(0.1, 0, MAX_ARRIVAL_RATE, doc="Mean URLLC packets per mini-slot")
    embb_rates_mbps: Any = series(
        0, 1e9, default=(0.1, 0.5, 1.0), doc="The eMBB rates that a channel can have"
    )
    embb_probabilities: Any = series(0, 1, doc="The probability of each rate; equal if unset")
    urllc_successes: Any = series(
        0, 1, default=(0.9,), doc="The URLLC success probabilities that a channel can have"
    )
    urllc_probabilities: Any = series(0, 1, doc="The probability of each of those; equal if unset")

    def states(self) -> States:
        """Every distinct state of the channels."""
        return channel_states(
            self.channels,
            self.embb_rates_mbps,
            self.embb_probabilities,
            self.urllc_successes,
            self.urllc_probabilities,
        )


class SystemWithScheme(System):
    """A system whose packets wait in a given way."""

    scheme: Any = choice(
        "shared", SCHEMES, doc="One queue for all channels, no queue, or a queue for each channel"
    )


def channel_states(
    channels: int,
    embb_rates_mbps: Sequence[float] = System.embb_rates_mbps,
    embb_probabilities: Sequence[float] | None = None,
    urllc_successes: Sequence[float] = System.urllc_successes,
    urllc_probabilities: Sequence[float] | None = None,
) -> States:
    """Every distinct state of independent channels, each listed from the lowest eMBB rate up.

    Args:
        channels: How many.
        embb_rates_mbps: The eMBB rates that a channel can have.
        embb_probabilities: Of those rates. By default they are equal.
        urllc_successes: The URLLC success probabilities that a channel can have.
        urllc_probabilities: Of those, likewise.

    Returns:
        The rates and the successes as [states, channels], and each state's probability.

    Example:
        states = queue.channel_states(4, embb_rates_mbps=[0.5, 1])
    """
    channels = checks.size("channels", channels, 1, MAX_CHANNELS)
    checks.in_range("embb_rates_mbps", embb_rates_mbps, 0, 1e9)
    checks.in_range("urllc_successes", urllc_successes, 0, 1)
    rates, p_rate = _levels("embb_rates_mbps", embb_rates_mbps, "embb", embb_probabilities)
    successes, p_success = _levels("urllc_successes", urllc_successes, "urllc", urllc_probabilities)

    kinds = rates.size * successes.size
    checks.size("embb_rates_mbps x urllc_successes (kinds of channel)", kinds, 1, MAX_LEVELS)
    count = math.comb(channels + kinds - 1, channels)
    if count > MAX_STATES:
        raise InputError(
            f"the state space is too large: {channels} channels of {kinds} kinds make {count:.3g}"
            f" distinct states, and the limit is {MAX_STATES:,}. Use fewer channels,"
            " embb_rates_mbps or urllc_successes"
        )
    kind = np.array(list(itertools.combinations_with_replacement(range(kinds), channels)))
    of_kind = np.zeros((count, kinds), np.uint8)
    np.add.at(of_kind, (np.arange(count)[:, None], kind), 1)
    log_terms = xlogy(of_kind, np.outer(p_rate, p_success).ravel()) - gammaln(of_kind + 1.0)
    multinomial = np.exp(gammaln(channels + 1) + log_terms.sum(axis=1))
    return States(rates[kind // successes.size], successes[kind % successes.size], multinomial)


def check_states(states: States) -> checks.Flag:
    """Refuse states, perhaps built by hand, whose shapes or values make no sense."""
    shapes = [np.shape(field) for field in states]
    if len(shapes[0]) != 2 or shapes[1:] != [shapes[0], shapes[0][:1]]:
        raise InputError(
            f"states must have the shapes [states, channels] twice, then [states]; got {shapes}"
        )
    checks.size("channels", states.shape[1], 1, MAX_CHANNELS)
    return (
        checks.in_range("embb_rate_mbps", states.embb_rate_mbps, 0)
        & checks.in_range("urllc_success", states.urllc_success, 0, 1)
        & _check_probabilities("the states' probability", states.probability, 1e-4)
    )


def _levels(
    name: str, values: Sequence[float], prefix: str, probabilities: Sequence[float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values that can occur, in rising order, and the probability of each."""
    listed = np.ravel(values).astype(float)
    if not listed.size:
        raise InputError(f"{name} must hold at least one value")
    chances = np.full(listed.size, 1 / listed.size)
    if probabilities is not None:
        chances = np.ravel(probabilities)
        if chances.size != listed.size:
            raise InputError(
                f"{prefix}_probabilities must hold one value for each of the {listed.size}"
                f" in {name}, got {chances.size}"
            )
        _check_probabilities(f"{prefix}_probabilities", chances, 1e-6)
    distinct, which = np.unique(listed[chances > 0], return_inverse=True)
    return distinct, np.bincount(which, chances[chances > 0]) / chances.sum()


def _check_probabilities(name: str, chances: ArrayLike, tolerance: float) -> checks.Flag:
    valid = checks.in_range(name, chances, 0, 1 + tolerance)
    total = chances.sum() if hasattr(chances, "sum") else np.sum(chances)
    got = "" if checks.is_traced(total) else f", got {total:.7g}"
    return valid & checks.require(abs(total - 1) <= tolerance, f"{name} must sum to 1{got}")
