"""The air interface: the PRB grid, and the models that a scenario holds."""

from jaxran.radio import nr
from jaxran.radio.blockage import Blockage
from jaxran.radio.channel.log_distance import LogDistance
from jaxran.radio.channel.trace import Trace
from jaxran.radio.channel.urban import UrbanMacro, UrbanMicro
from jaxran.radio.fading.gauss_markov import GaussMarkov
from jaxran.radio.fading.multipath import Multipath
from jaxran.radio.fading.rayleigh import Rayleigh
from jaxran.radio.fading.tdl import Tdl
from jaxran.radio.harm.convex import Convex
from jaxran.radio.harm.linear import Linear
from jaxran.radio.harm.threshold import Threshold
from jaxran.radio.interference.coupled import Coupled
from jaxran.radio.interference.loaded import Loaded
from jaxran.radio.model import Link
from jaxran.radio.phy.base import Phy
from jaxran.radio.phy.nr import Nr
from jaxran.radio.phy.shannon import Shannon
from jaxran.radio.queueing import Fifo
from jaxran.radio.traffic import FullBuffer
from jaxran.radio.traffic.bursts import Bursts
from jaxran.radio.traffic.periodic import Periodic
from jaxran.radio.traffic.poisson import Files, Poisson
from jaxran.radio.traffic.xr import Xr
from jaxran.radio.uplink import Uplink

__all__ = [
    "Blockage",
    "Bursts",
    "Convex",
    "Coupled",
    "Fifo",
    "Files",
    "FullBuffer",
    "GaussMarkov",
    "Linear",
    "Link",
    "Loaded",
    "LogDistance",
    "Multipath",
    "Nr",
    "Periodic",
    "Phy",
    "Poisson",
    "Rayleigh",
    "Shannon",
    "Tdl",
    "Threshold",
    "Trace",
    "Uplink",
    "UrbanMacro",
    "UrbanMicro",
    "Xr",
    "nr",
]
