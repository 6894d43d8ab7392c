"""Which tilt each of a scenario's models gets, and which models are left to plain sampling."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import partial_eval

from jaxran.cell import slot
from jaxran.cell.state import link_of, start
from jaxran.ops import draws
from jaxran.radio import Bursts, GaussMarkov, Loaded, Poisson, Rayleigh
from jaxran.radio.model import hook, init_state
from jaxran.rare.tilts import Tilt, arrivals, fades, neighbours, own, retries
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig, shape_of

# By exact type: a subclass may draw in any other way.
_BUILT_IN: dict[type, type[Tilt]] = {
    Poisson: arrivals.PoissonTilt,
    Bursts: arrivals.BurstsTilt,
    Rayleigh: fades.RayleighTilt,
    GaussMarkov: fades.GaussMarkovTilt,
    Loaded: neighbours.LoadedTilt,
}
_OWN = {"traffic": own.OwnTraffic, "fading": own.OwnFading, "interference": own.OwnInterference}


def tilts_of(scenario: Scenario) -> dict[str, tuple[type[Tilt], Any]]:
    """The kind of tilt and the model, for traffic, fading and any interference."""
    models = {"traffic": scenario.traffic, "fading": scenario.fading}
    if scenario.interferers is not None:
        models["interference"] = scenario.interferers

    def kind(name: str, model: Any) -> type[Tilt]:
        if type(model) in _BUILT_IN:
            return _BUILT_IN[type(model)]
        if hook(model, "tilted") and not hook(model, "coupled"):
            return _OWN[name]
        return own.PlainFading if name == "fading" else Tilt

    return {name: (kind(name, model), model) for name, model in models.items()}


def families(scenario: Scenario) -> dict[str, int]:
    """The number of options in each family of tilts, in alphabetical order."""
    sizes = retries.families(scenario)
    for kind, model in tilts_of(scenario).values():
        sizes |= kind.families(model, scenario)
    return dict(sorted(sizes.items()))


@functools.lru_cache(maxsize=16)
def untilted(scenario: Scenario, config: SliceConfig) -> tuple[str, ...]:
    """The models that draw at random where no tilt reaches. The scenario must be concrete."""
    plain = {
        name: model
        for name, (kind, model) in tilts_of(scenario).items()
        if not kind.covers(model, scenario)
    }
    if scenario.layout is None:
        plain["channel"] = scenario.channel
    read = {name: reads(name, model, scenario, config) for name, model in plain.items()}
    return tuple(name for name, inputs in read.items() if inputs.key or inputs.slot)


class Reads(NamedTuple):
    """What a model's values depend on."""

    key: bool  # its draws. Those of a channel's `init` are the drop, and do not count.
    slot: bool  # the slot's number
    past: bool  # a state that changes


def reads(name: str, model: Any, scenario: Scenario, config: SliceConfig) -> Reads:
    """What the traced program of one of a concrete scenario's models shows."""
    moved: list[bool] = []
    config = config.fitted(scenario)

    def values(key: Array, number: Array, drop_key: Array) -> Any:
        setup = slot.set_up(scenario.as_floats(), config, shape_of(config, scenario))
        now, _ = start(drop_key, setup.scenario)
        if scenario.network_cells:
            now = jax.tree.map(lambda leaf: leaf[0], now)
        link = link_of(setup.scenario, "urllc")._replace(channel=now.urllc.channel)
        first, *later = draws.slot_keys(key, jnp.int32(0), 3)
        state = now.urllc.channel if name == "channel" else init_state(model, first, link)
        _, link = slot.links_of(now._replace(slot=number, sent_w=None), setup)
        if scenario.is_coupled:
            shape = max(scenario.network_cells, 1), len(link.band.usable)
            link = link._replace(power_w=jnp.ones(shape))
        for key in later:
            before, (state, value) = jax.tree.leaves(state), model(key, state, link)
            moved.extend(a is not b for a, b in zip(before, jax.tree.leaves(state), strict=True))
        return value

    key = jax.random.key(0, impl="threefry2x32")
    jaxpr = jax.make_jaxpr(values)(key, jnp.int32(0), key).jaxpr
    _, (by_key, by_slot, _) = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return Reads(by_key, by_slot, any(moved))
