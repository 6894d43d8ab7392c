"""Which tilt each of URLLC's models gets."""

from jaxran import radio
from jaxran.cell.lanes import structure_of
from jaxran.rare.tilts import Tilt, arrivals, fades
from jaxran.scenario import Scenario

# By exact type: a subclass may draw in any other way.
_TILTS: dict[type, type[Tilt]] = {
    radio.Poisson: arrivals.PoissonTilt,
    radio.Files: arrivals.PoissonTilt,
    radio.Bursts: arrivals.BurstsTilt,
    radio.Rayleigh: fades.RayleighTilt,
}


def can_tilt(scenario: Scenario) -> bool:
    """Whether a cell stands alone, and the flow named urllc has its mini-slots and a tilt."""
    lane = structure_of(scenario).lane("urllc")
    is_alone = lane is not None and [member.name for member in lane.members] == ["urllc"]
    return is_alone and not scenario.is_coupled and bool(tilts_of(scenario))


def tilts_of(scenario: Scenario) -> dict[str, type[Tilt]]:
    """The kind of tilt of each part that has one: traffic or fading."""
    models = {"traffic": scenario.all_flows()["urllc"].model, "fading": scenario.fading}
    kinds = {name: _TILTS[type(x)] for name, x in models.items() if type(x) in _TILTS}
    if not any(home.lanes == ("urllc",) for home in structure_of(scenario).homes):
        kinds.pop("fading", None)  # other flows share these users' channel
    if scenario.blockage is not None:
        kinds.pop("fading", None)  # its gains would take the place of those that are blocked
    return kinds


def families(scenario: Scenario) -> dict[str, int]:
    """The number of options in each family of tilts, in alphabetical order."""
    each = (kind.families(scenario).items() for kind in tilts_of(scenario).values())
    return dict(sorted(item for items in each for item in items))
