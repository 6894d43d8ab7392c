"""Schedulers: callables `(key, problem) -> allocation`."""

from os import PathLike

from jaxran.schedulers.backlog import by_weights
from jaxran.schedulers.calling import Stateful
from jaxran.schedulers.classic import max_rate, proportional_fair, round_robin
from jaxran.schedulers.earliest_deadline import earliest_deadline
from jaxran.schedulers.guarantee import guarantee
from jaxran.schedulers.learned_weights import Learned
from jaxran.schedulers.nr_fair import mlwdf, nr_fair, nr_guarantee
from jaxran.schedulers.power import admit_power, penalty_power, water_fill
from jaxran.schedulers.problems import (
    EmbbAllocation,
    EmbbProblem,
    EmbbScheduler,
    UrllcAllocation,
    UrllcProblem,
    UrllcScheduler,
)
from jaxran.schedulers.serve_first import serve_first
from jaxran.schedulers.slack_first import slack_first

__all__ = [
    "EmbbAllocation",
    "EmbbProblem",
    "EmbbScheduler",
    "Stateful",
    "UrllcAllocation",
    "UrllcProblem",
    "UrllcScheduler",
    "admit_power",
    "attention_embb",
    "attention_urllc",
    "by_weights",
    "earliest_deadline",
    "guarantee",
    "learned",
    "max_rate",
    "mlwdf",
    "nr_fair",
    "nr_guarantee",
    "penalty_power",
    "proportional_fair",
    "round_robin",
    "serve_first",
    "slack_first",
    "water_fill",
]


def learned(path: str | PathLike[str] | None = None) -> EmbbScheduler:
    """The learned scheduler by slot, in which a small network corrects the weights of `mlwdf`.

    Args:
        path: Weights from `jaxran train scheduler`. By default they are the shipped ones.

    Returns:
        A scheduler `(key, problem) -> allocation`, for any number of users and PRBs.

    Example:
        allocation = learned()(key, problem)
    """
    return Learned.load(path)


def attention_embb(path: str | PathLike[str] | None = None) -> EmbbScheduler:
    """Setayesh et al.'s attention scheduler for eMBB.

    Args:
        path: Weights from `jaxran train embb`. By default they are the shipped ones.

    Returns:
        A scheduler `(key, problem) -> allocation`, for any number of users and PRBs.

    Example:
        allocation = attention_embb()(key, problem)
    """
    from jaxran.schedulers.attention import Attention  # Flax is slow to import

    return Attention.load("embb", path)


def attention_urllc(path: str | PathLike[str] | None = None) -> UrllcScheduler:
    """Setayesh et al.'s attention scheduler for URLLC.

    Args:
        path: Weights from `jaxran train urllc`. By default they are the shipped ones.

    Returns:
        A scheduler `(key, problem) -> allocation`, for any number of users and PRBs.

    Example:
        allocation = attention_urllc()(key, problem)
    """
    from jaxran.schedulers.attention import Attention

    return Attention.load("urllc", path)
