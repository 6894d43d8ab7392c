"""Models of fast fading."""

from typing import Any

from jaxran.radio.model import Link

DEFAULT_CARRIER_GHZ = 3.5
_LIGHT_M_PER_NS = 0.299792458


def doppler_hz(speed_kmh: Any, carrier_ghz: Any, link: Link) -> Any:
    """The largest Doppler shift. A carrier of None is the layout's or the channel's."""
    if carrier_ghz is None:
        home = link.scenario.layout or link.scenario.channel
        carrier_ghz = getattr(home, "carrier_ghz", DEFAULT_CARRIER_GHZ)
    return speed_kmh / 3.6 * carrier_ghz / _LIGHT_M_PER_NS
