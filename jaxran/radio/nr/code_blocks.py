"""Punctures by code block, and HARQ by code block group (TS 38.214, 5.1.7; TS 38.213, 11.2).

A block is mapped to frequency first, so its code blocks follow each other in time. A puncture takes
the share e of those that lie beneath it, and a group fares as its worst code block does. A user who
erases what the indication marks keeps 1 - e of the resource elements. One who ignores it decodes
another's symbols there, which leaves a nearest-neighbour decoder (Lapidoth, 1996) the SINR

    (1 - e)^2 s / (1 + e (2 - e) s).

The groups that failed go again, spread over a whole TTI, and the SINRs of their attempts add up.
Arrays end in an axis of cells.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops.cells import shared
from jaxran.ops.compiler import kernel
from jaxran.ops.sums import add_up, greatest, running_sum, total_by_user
from jaxran.radio.nr import errors
from jaxran.radio.nr.embb import Reception
from jaxran.radio.phy import Cuts


class Decoded(NamedTuple):
    """An attempt at each user's block. All but the first field are [users]."""

    groups: Array  # as in `EmbbBlocks`
    error: Array  # the chance that some group fails, given the earlier attempts
    failed: Array
    is_blamed: Array  # whether the outer loop counts a failure
    resent: Array  # the share of the code blocks that go again


def marked(hit: Array, owner: Array) -> Array:
    """[7, prbs] 1 on each half of the band in which a mini-slot punctured any user."""
    is_upper = shared(np.arange(len(owner)) >= len(owner) // 2)
    lower, upper = (
        greatest(jnp.where((owner >= 0) & half, hit, 0), 1)[:, None]
        for half in (~is_upper, is_upper)
    )
    return (jnp.where(is_upper, upper, lower) > 0).astype(hit.dtype)


def shares_by_user(hit: Array, owner: Array, widths: Array | None, seen: Reception) -> Array:
    """[7, users] the share of each user's PRBs that each mini-slot takes."""
    taken = total_by_user(owner, (hit if widths is None else hit * widths)[:, None], len(seen.sinr))
    return jnp.minimum(taken / jnp.maximum(seen.width, 1e-6), 1)


def decoded(
    groups: Array, seen: Reception, taken: Array, cuts: Cuts, luck: Array, erases: bool
) -> Decoded:
    """Decode the groups that are still open. `luck` is [groups, users] uniform draws."""
    energy, erased, before = jnp.unstack(groups)
    each, more = jnp.divmod(seen.code_blocks, len(before))
    blocks = jnp.where(before > 0, each + (shared(np.arange(len(before))[:, None]) < more), 0)
    lost, sinr = _worst_share(blocks, taken, cuts.spans), seen.sinr
    if erases:
        kept = cuts.repeated * (1 - lost)
    else:
        kept, sinr = cuts.repeated, (1 - lost) ** 2 * sinr / (1 + lost * (2 - lost) * sinr)
    energy, erased = energy + kept * sinr, erased * (1 - kept)
    error = jnp.where(blocks > 0, jnp.minimum(_error(energy, erased, blocks, seen), before), 0)
    chance = error / jnp.maximum(before, 1e-37)
    fails, is_spared = luck < chance, (blocks > 0) & (lost == 0)
    resent = add_up(jnp.where(fails, blocks, 0)) / seen.code_blocks
    # The station knows what it punctured, so it judges the channel by the rest, if there is any.
    is_judged = is_spared | (add_up(jnp.int32(is_spared)) == 0)
    return Decoded(
        groups=jnp.stack(jnp.broadcast_arrays(energy, erased, jnp.where(fails, error, 0))),
        error=errors.failing(add_up(errors.hazard(chance))),
        failed=resent > 0,
        is_blamed=add_up(jnp.int32(fails & is_judged)) > 0,
        resent=resent,
    )


@kernel
def _worst_share(blocks: Array, taken: Array, spans: Array) -> Array:
    """[groups, users] the punctured share of each group's worst code block."""
    ends = running_sum(blocks)
    opens, closes = (edge[:, None, None] * ends[-1] for edge in spans)
    overlap = jnp.minimum(ends, closes) - jnp.maximum(ends - blocks, opens)
    taken = jnp.where(overlap > 1e-4, taken[:, None], 0)
    return jnp.minimum(add_up(taken * jnp.clip(overlap, 0, 1)), greatest(taken))


@kernel
def _error(energy: Array, erased: Array, blocks: Array, seen: Reception) -> Array:
    sinr, uses = energy / jnp.maximum(1 - erased, 1e-6), seen.uses * (1 - erased)
    return errors.any_fails(errors.code_block_error(sinr, seen.bits, uses, seen.order), blocks)
