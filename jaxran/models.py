"""The built-in models by their names in scenario files and flags, for each field of `Scenario`."""

from typing import Any

from jaxran import radio
from jaxran.flows import TRAFFIC
from jaxran.network import LAYOUTS

# The first of each is taken when a table names none, but the link chooses the fading.
# None leaves the field unset.
MODELS: dict[str, dict[str, Any]] = {
    "channel": {
        "log_distance": radio.LogDistance,
        "uma": radio.UrbanMacro,
        "umi": radio.UrbanMicro,
        "trace": radio.Trace,
    },
    "fading": {
        "rayleigh": radio.Rayleigh,
        "multipath": radio.Multipath,
        "gauss_markov": radio.GaussMarkov,
        "tdl": radio.Tdl,
    },
    "blockage": {"none": None, "random": radio.Blockage},
    "traffic": TRAFFIC,
    "harm": {"linear": radio.Linear, "convex": radio.Convex, "threshold": radio.Threshold},
    "phy": {"shannon": radio.Shannon, "nr": radio.Nr},
    "uplink": {"fractional": radio.Uplink},
    "queue": {"fifo": radio.Fifo},
    "layout": {"none": None, **LAYOUTS},
    "interference": {"auto": None, "coupled": radio.Coupled, "loaded": radio.Loaded},
    "meter": {"none": None},
}
