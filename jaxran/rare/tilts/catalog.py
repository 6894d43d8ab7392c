"""Which tilt each of URLLC's models gets, and which models are left to plain sampling."""

from typing import Any

from jaxran import radio
from jaxran.cell.lanes import structure_of
from jaxran.rare.tilts import Tilt, arrivals, fades, neighbours, retries
from jaxran.scenario import Scenario

# By exact type: a subclass may draw in any other way.
_TILTS: dict[type, type[Tilt]] = {
    radio.Poisson: arrivals.PoissonTilt,
    radio.Files: arrivals.PoissonTilt,
    radio.Bursts: arrivals.BurstsTilt,
    radio.Rayleigh: fades.RayleighTilt,
    radio.GaussMarkov: fades.GaussMarkovTilt,
    radio.Loaded: neighbours.LoadedTilt,
}
_DRAW_NOTHING = (radio.Coupled, radio.LogDistance, radio.UrbanMacro, radio.UrbanMicro, radio.Trace)


def tilts_of(scenario: Scenario) -> dict[str, type[Tilt]]:
    """The kind of tilt of each part that has one: traffic, fading or interference."""
    kinds = {name: _TILTS[type(x)] for name, x in _models(scenario).items() if type(x) in _TILTS}
    if not any(home.lanes == ("urllc",) for home in structure_of(scenario).homes):
        kinds.pop("fading", None)  # flows by slot share these users' channel
    if scenario.blockage is not None:
        kinds.pop("fading", None)  # its gains would take the place of those that are blocked
    return kinds


def families(scenario: Scenario) -> dict[str, int]:
    """The number of options in each family of tilts, in alphabetical order."""
    sizes = retries.families(scenario)
    for kind in tilts_of(scenario).values():
        sizes |= kind.families(scenario)
    return dict(sorted(sizes.items()))


def untilted(scenario: Scenario) -> tuple[str, ...]:
    """The models that may draw at random where no tilt reaches."""
    models, tilted = _models(scenario), tilts_of(scenario)
    return tuple(k for k, x in models.items() if k not in tilted and type(x) not in _DRAW_NOTHING)


def _models(scenario: Scenario) -> dict[str, Any]:
    models = {
        "traffic": scenario.all_flows()["urllc"].model,
        "fading": scenario.fading,
        "blockage": scenario.blockage,
        "interference": scenario.interferers,
        "channel": scenario.channel if scenario.layout is None else None,
    }
    return {name: model for name, model in models.items() if model is not None}
