"""The uplink's settings, and fractional power control (TS 38.213, 7.1.1)."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.settings import Real, Settings, choice, number, size, text

_P0_MHZ = 0.18  # the width to which P0 refers


class Uplink(Settings):
    """How users send. It holds for every flow whose direction is "up".

    A station hears the users that the other cells really schedule. For link adaptation it keeps a
    mean of that interference over about 16 ms of uplink, and for mini-slots a peak that fades as
    fast. Among loaded neighbours, their users are taken to reach it as its own users reach them.

    An uplink TTI ends in the link's `control_symbols`, and carries data only if four symbols are
    left. Grants take CCEs in the downlink, where users hear them with every station at full power.

    Example:
        Scenario(phy=Nr(), flows=flows, uplink=Uplink(p0_dbm=-60, alpha=0.6))
    """

    user_power_dbm: Real = number(23.0, -40, 40, doc="The most that a user sends with")
    p0_dbm: Real = number(
        -80.0,
        -202,
        24,
        doc="Power control's target in each 180 kHz. TR 38.858 has -80 in a city and -60 indoors",
    )
    alpha: Real = number(
        0.8,
        0,
        1,
        doc="The share of the path loss, in dB, that a user makes up. TR 38.858 has 0.8 in a city "
        "and 0.6 indoors",
    )
    station_noise_figure_db: Real = number(
        5.0,
        0,
        100,
        doc="Of the station's receiver, which combines its array's ports, or else as many "
        "antennas as a user has",
    )
    request_period_ms: int | None = size(
        None, 1, 80, doc="Between chances to request a grant; if unset, at every allowed start"
    )
    first_grant_bytes: Real = number(36.0, 1, 1e6, doc="What a request is taken to ask for")
    repetitions: int = choice(
        1,
        (1, 2, 3, 4, 7),
        doc="How often a mini-slot's block is sent back to back, within one slot. The SINRs add up",
    )
    embb_up: str | None = text(
        None, doc="The scheduler by slot, as a name or module:function; mlwdf if unset"
    )
    urllc_up: str | None = text(None, doc="The one by mini-slot; earliest_deadline if unset")

    def power_dbm(self, loss_db: Any, width_mhz: Any) -> Array:
        """A user's whole power on a grant of that width, at that coupling loss."""
        wanted_dbm = self.p0_dbm + 10 * jnp.log10(width_mhz / _P0_MHZ) + self.alpha * loss_db
        return jnp.minimum(wanted_dbm, self.user_power_dbm)
