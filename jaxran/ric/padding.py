"""Scenarios that differ in their counts of users or their traffic, under one compilation.

A cell has room for the most users. A URLLC user who is absent sends nothing. An eMBB user who is
absent has no signal and no minimum rate, so `guarantee` gives it nothing. That scheduler's rough
estimates still count it, so a padded cell is close to the real one and not equal to it.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array, lax

from jaxran.radio.model import Link, hook, init_state
from jaxran.ric import observation as observed
from jaxran.ric.env import SlicingEnv
from jaxran.scenario import Scenario
from jaxran.schedulers import guarantee

_NO_SIGNAL_DB = -300.0


def paddable(env: SlicingEnv) -> tuple[str, ...]:
    """The counts that can be padded. Other eMBB schedulers may give an absent user PRBs."""
    hides_embb = env.embb is guarantee and env.default_params.scenario.layout is None
    return ("embb_users", "urllc_users") if hides_embb else ("urllc_users",)


def with_users(scenario: Scenario, counts: Mapping[str, Array]) -> Scenario:
    """The scenario in which only the first users of each slice in `counts` are present."""
    present = {name: jnp.arange(getattr(scenario, name)) < count for name, count in counts.items()}
    changes: dict[str, Any] = {}
    if "embb_users" in present:
        changes["channel"] = _Hiding(scenario.channel, present["embb_users"])
        changes["min_rate_factors"] = present["embb_users"].astype(float)
    if "urllc_users" in present:
        changes["load_factors"] = present["urllc_users"].astype(float)
    return scenario.replace(**changes)


def among_present(outcome: Array, scenario: Scenario, counts: Mapping[str, Array]) -> Array:
    """An interval's observation, with its SSRs taken over the users who are present."""
    for name, count in counts.items():
        entry = observed.NAMES.index(name.replace("users", "ssr"))
        short = (1 - outcome[entry]) * getattr(scenario, name) / jnp.maximum(count, 1)
        outcome = outcome.at[entry].set(jnp.maximum(1 - short, 0).astype(outcome.dtype))
    return outcome


@struct.dataclass
class OneOf:
    """The traffic model at `index`. Only that one runs, unless `vmap` maps over the index."""

    models: Sequence[Any]
    index: Any

    @property
    def peak_to_mean(self) -> Array:
        """That model's load in a burst over its mean load."""
        return jnp.array([hook(model, "peak_to_mean", 1.0) for model in self.models])[self.index]

    def init(self, key: Array, link: Link) -> tuple[Any, ...]:
        return tuple(init_state(model, key, link) for model in self.models)

    def __call__(self, key: Array, states: Any, link: Link) -> tuple[Any, Array]:
        def step(number: int) -> tuple[Any, Array]:
            state, packets = self.models[number](key, states[number], link)
            return (*states[:number], state, *states[number + 1 :]), packets.astype(jnp.int32)

        return lax.switch(self.index, [functools.partial(step, n) for n in range(len(states))])


@struct.dataclass
class _Hiding:
    """A channel model under which the eMBB users who are not `present` have no signal."""

    channel: Any
    present: Array

    def init(self, key: Array, link: Link) -> Any:
        return init_state(self.channel, key, link)

    def __call__(self, key: Array, state: Any, link: Link) -> tuple[Any, Array]:
        state, gain_db = self.channel(key, state, link)
        return state, jnp.where(link.slice != "embb" or self.present, gain_db, _NO_SIGNAL_DB)
