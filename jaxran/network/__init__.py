"""Many cells: where stations and users stand, and the gain between each pair."""

from jaxran.network.calibration import Geometry, geometry
from jaxran.network.drop import Drop
from jaxran.network.hall import FactoryDH, FactoryDL, FactorySH, FactorySL, IndoorHotspot
from jaxran.network.hexagonal import DenseUrban, MacroSites, MicroSites, RuralSites
from jaxran.network.layout import MAX_CELLS, Layout, Stations
from jaxran.network.layouts import LAYOUTS
from jaxran.network.own_stations import OwnStations

__all__ = [
    "LAYOUTS",
    "MAX_CELLS",
    "DenseUrban",
    "Drop",
    "FactoryDH",
    "FactoryDL",
    "FactorySH",
    "FactorySL",
    "Geometry",
    "IndoorHotspot",
    "Layout",
    "MacroSites",
    "MicroSites",
    "OwnStations",
    "RuralSites",
    "Stations",
    "geometry",
]
