"""The algorithms that train a controller, by their names in commands and sweep files."""

from collections.abc import Callable
from typing import NamedTuple

from jaxran.ric.online import Online, online_trainer
from jaxran.ric.ppo import PPO, ppo_trainer
from jaxran.run.training import Trainer
from jaxran.settings import Settings


class Algorithm(NamedTuple):
    """A class of settings, and the function that makes a trainer from an environment and one."""

    recipe: type[Settings]
    trainer: Callable[..., Trainer]


ALGORITHMS = {"ppo": Algorithm(PPO, ppo_trainer), "online": Algorithm(Online, online_trainer)}
