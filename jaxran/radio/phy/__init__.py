"""Models of the link: what schedulers are told of the channel, and what users decode.

`Shannon` is the default. A phy of your own subclasses it or `Nr`, and overrides the methods that
differ. These are the values that pass between a phy and the slot.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxran.ops.cells import take_each
from jaxran.ops.search import entries_above


class EmbbOffer(NamedTuple):
    """What eMBB schedulers are told: a PRB carries prb_mhz x log2(1 + power x gain) Mbit/s."""

    gain: Array  # [users, prbs] SINR per watt
    prb_mhz: Array  # []


class EmbbBlocks(NamedTuple):
    """One TTI's transport blocks, at most one for each user. Every field is [users]."""

    bits: Array  # 0 with no block
    prbs: Array
    mcs: Array  # a whole number that says how the block is coded
    attempts: Array  # before this one
    error: Array  # the chance that all those failed
    # [3, groups, users] where HARQ goes by code block group: each one's SINR summed over its
    # attempts, the share that all of them erased, and its `error`, which is 0 once it is decoded
    groups: Any = None


class Cuts(NamedTuple):
    """Where mini-slots lie in a TTI, for a link that decodes by code block."""

    hit: Array  # [7, prbs] the share of each PRB's width that each mini-slot takes
    spans: Array  # [2, 7] the shares of the TTI before the start and the end of what is lost
    repeated: Any  # [users] the share of a block that this TTI has room for


class EmbbSent(NamedTuple):
    """What one decision of an eMBB scheduler sent.

    A block's attempts are already combined, unless there are `cuts`.
    """

    owner: Array  # [prbs] -1 where nothing is sent
    reported_sinr: Array  # [prbs] at the owner, as the base station believed
    sinr: Array  # [ttis or 1, prbs] at the owner, in truth
    punctured: Array  # [ttis, prbs] the share that URLLC took
    blocks: EmbbBlocks | None = None  # what the phy's `embb_blocks` chose
    cuts: Cuts | None = None


class EmbbDecoded(NamedTuple):
    """What eMBB users received of it."""

    rate_mbps: Array  # [ttis, users]
    blocks: Any = 0  # [] first attempts at transport blocks, under a link where they can fail
    failed: Any = 0  # [] of those
    undecoded: Any = None  # [users] true where this attempt failed
    error: Any = None  # [users] the chance that it and all earlier ones fail
    groups: Any = None  # as in `EmbbBlocks`, after this attempt
    resent: Any = None  # [users] the share of a failed block that goes again, if not all of it
    mcs: Any = None  # [users] the index of a first attempt's, and else -1
    rank: Any = None  # [users] its layers, and else 0


class Rules(NamedTuple):
    """What a link asks of one lane, beyond the ideal. All of it is known before a run."""

    bundle: int = 0  # PRBs that are interleaved together, if a grant must be one run
    code_block_groups: int = 0  # in a block, if punctures go by code block
    cces: int = 0  # that the lane is sure of in each TTI; 0 if control is free
    mcs_entries: int = 0  # in the table of a lane that goes by slot, if it has one
    layers: int = 1  # the most in a block


class Grants(NamedTuple):
    """What it takes to reach each user with a grant in a slot. Both fields are [users]."""

    cces: Array
    missing: Array  # the chance that the user misses it


class UrllcOffer(NamedTuple):
    """What URLLC schedulers are told, for all the mini-slots of a slot."""

    power_w: Array  # [users or 1, prbs or 1] what each PRB costs each user
    capacity: Array  # [users or 1, prbs + 1] packets that 0, 1, 2 ... PRBs carry
    prbs_needed: Callable[[Array], Array]  # [..., users] packets to the PRBs that carry them
    mcs: Array  # [users] a whole number that comes back in `UrllcSent`
    packets_on: Any = None  # `capacity` as a function of [users] PRBs, where that is quicker


class UrllcSent(NamedTuple):
    """URLLC's transmission in one mini-slot: at most one block for each user."""

    owner: Array  # [prbs] -1 where nothing is sent
    sinr: Array  # [prbs] at the owner, summed over the block's attempts
    prbs: Array  # [users] in the block
    packets: Array  # [users] in the block
    mcs: Array  # [users]


class Sizing(NamedTuple):
    """The two ways between [..., users] packets and PRBs, as pytrees."""

    prbs_needed: Callable[[Array], Array]
    packets_on: Callable[[Array], Array]

    @classmethod
    def of(cls, capacity: Array) -> "Sizing":
        """From a table whose last axis is the cells. Packets that never fit need a PRB too many."""
        return cls(
            Partial(_fewest_prbs, -jnp.swapaxes(capacity, 0, 1)), Partial(_carried, capacity)
        )


def _fewest_prbs(less_capacity: Array, packets: Array) -> Array:
    return entries_above(less_capacity, -packets)


def _carried(capacity: Array, prbs: Array) -> Array:
    return take_each(capacity, jnp.clip(prbs, 0, capacity.shape[1] - 1))
