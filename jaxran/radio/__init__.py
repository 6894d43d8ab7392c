"""The air interface: the PRB grid, the short-packet link, and the models that a scenario holds."""

from jaxran.radio import nr
from jaxran.radio.channel.log_distance import LogDistance
from jaxran.radio.channel.trace import Trace
from jaxran.radio.channel.urban import UrbanMacro, UrbanMicro
from jaxran.radio.fading.gauss_markov import GaussMarkov
from jaxran.radio.fading.multipath import Multipath
from jaxran.radio.fading.rayleigh import Rayleigh
from jaxran.radio.harm.convex import Convex
from jaxran.radio.harm.linear import Linear
from jaxran.radio.harm.threshold import Threshold
from jaxran.radio.interference.coupled import Coupled
from jaxran.radio.interference.loaded import Loaded
from jaxran.radio.model import Link
from jaxran.radio.phy.nr import Nr
from jaxran.radio.phy.shannon import Shannon
from jaxran.radio.queueing import Fifo
from jaxran.radio.traffic.bursts import Bursts
from jaxran.radio.traffic.periodic import Periodic
from jaxran.radio.traffic.poisson import Poisson
from jaxran.settings import Settings

# The names in scenario files and flags, for each field of `Scenario`. The default comes first.
MODELS: dict[str, dict[str, type[Settings]]] = {
    "channel": {"log_distance": LogDistance, "uma": UrbanMacro, "umi": UrbanMicro, "trace": Trace},
    "fading": {"rayleigh": Rayleigh, "multipath": Multipath, "gauss_markov": GaussMarkov},
    "traffic": {"poisson": Poisson, "periodic": Periodic, "bursts": Bursts},
    "harm": {"linear": Linear, "convex": Convex, "threshold": Threshold},
    "phy": {"shannon": Shannon, "nr": Nr},
}

__all__ = [
    "MODELS",
    "Bursts",
    "Convex",
    "Coupled",
    "Fifo",
    "GaussMarkov",
    "Linear",
    "Link",
    "Loaded",
    "LogDistance",
    "Multipath",
    "Nr",
    "Periodic",
    "Poisson",
    "Rayleigh",
    "Shannon",
    "Threshold",
    "Trace",
    "UrbanMacro",
    "UrbanMicro",
    "nr",
]
