"""The layouts by their names in scenario files and flags."""

from jaxran.network.hall import FactoryDH, FactoryDL, FactorySH, FactorySL, IndoorHotspot
from jaxran.network.hexagonal import DenseUrban, MacroSites, MicroSites, RuralSites
from jaxran.network.layout import Layout
from jaxran.network.own_stations import OwnStations

LAYOUTS: dict[str, type[Layout]] = {
    "uma": MacroSites,
    "umi": MicroSites,
    "dense_urban": DenseUrban,
    "rma": RuralSites,
    "inh": IndoorHotspot,
    "inf_sl": FactorySL,
    "inf_dl": FactoryDL,
    "inf_sh": FactorySH,
    "inf_dh": FactoryDH,
    "stations": OwnStations,
}
