"""Models of the link: what schedulers are told of the channel, and what users decode.

`Shannon` is the default and the base class. A phy of your own overrides the methods that differ.
These are the values that pass between a phy and the slot.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array


class EmbbOffer(NamedTuple):
    """What eMBB schedulers are told: a PRB carries prb_mhz x log2(1 + power x gain) Mbit/s."""

    gain: Array  # [users, prbs] SINR per watt
    prb_mhz: Array  # []


class EmbbSent(NamedTuple):
    """eMBB's transmission in one slot."""

    owner: Array  # [prbs] -1 where nothing is sent
    reported_sinr: Array  # [prbs] at the owner, as the base station believed
    sinr: Array  # [ttis or 1, prbs] at the owner, in truth
    punctured: Array  # [ttis, prbs] the share that URLLC took


class EmbbDecoded(NamedTuple):
    """What eMBB users received in one slot."""

    rate_mbps: Array  # [ttis, users]
    blocks: Any = 0  # [] transport blocks sent, under a link where they can fail
    failed: Any = 0  # []


class UrllcOffer(NamedTuple):
    """What URLLC schedulers are told, for all the mini-slots of a slot."""

    power_w: Array  # [users, prbs] what each PRB costs each user
    capacity: Array  # [users or 1, prbs + 1] packets that 0, 1, 2 ... PRBs carry
    prbs_needed: Callable[[Array], Array]  # [..., users] packets to the PRBs that carry them
    mcs: Array  # [users] a whole number that comes back in `UrllcSent`


class UrllcSent(NamedTuple):
    """URLLC's transmission in one mini-slot: at most one block for each user."""

    owner: Array  # [prbs] -1 where nothing is sent
    sinr: Array  # [prbs] at the owner, summed over the block's attempts
    prbs: Array  # [users] in the block
    packets: Array  # [users] in the block
    mcs: Array  # [users]
