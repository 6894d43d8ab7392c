"""A mini-slot's blocks on the air, and their decoding. Arrays end in an axis of cells."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.cell import air, control, harq, ticks, uplink
from jaxran.cell.mini_turns import Given, Turn, tti_of
from jaxran.ops.cells import on_cells
from jaxran.ops.compiler import rarely
from jaxran.ops.sums import of_holder, of_owner
from jaxran.radio.phy import UrllcSent


def powers_w(owner: Array, given: Given) -> Array:
    """[prbs] of the blocks. In the uplink, a user's power may be spread."""
    power_w, room = of_holder(given.offer.power_w, owner), given.drawn.headroom
    return power_w if room is None else power_w * room.share(owner)


def passed_on(owner: Array, power_w: Array, tick: Array, given: Given) -> Array:
    """[subbands] of all that a coupled cell sends. A puncture replaces what lies beneath."""
    own_w, beneath_w = (
        uplink.emitted(given.own, given.drawn.headroom, owner, power_w),
        given.beneath.power_w,
    )
    sent_w = jnp.where(own_w > 0, own_w, beneath_w[tti_of(tick, len(beneath_w))])
    return given.listen.passed_on(sent_w)


def on_air(owner: Array, tick: Array, given: Given) -> tuple[Array, Any]:
    """[prbs] the SINR at each PRB's owner, and what a coupled cell passes on."""
    power_w, drawn = powers_w(owner, given), given.drawn
    sent_w = given.listen and passed_on(owner, power_w, tick, given)
    others = drawn.interference_w, given.listen, sent_w
    beneath = None if (beams := given.beneath.beam) is None else beams[tti_of(tick, len(beams))]
    return air.sinr_at(owner, power_w, drawn.gain, *others, given.own, beneath), sent_w


def decode(
    before: harq.Blocks, sinr: Array, turn: Turn, room: Any, books: tuple[Any, Any], given: Given
) -> Any:
    """The phy's error is that of still failing, so this attempt's is its ratio to the last one.

    `books` are the ledger, and the first packets that another attempt could still save.
    """
    lane, link, heard = given.own.lane, given.link, None
    blocks = before._replace(sinr=before.sinr + sinr, attempts=before.attempts + 1)
    sent = UrllcSent(blocks.owner, blocks.sinr, blocks.prbs, blocks.size, blocks.mcs)
    error = jnp.minimum(on_cells(link.scenario.phy, "urllc_error", sent, link), blocks.error)
    chance = jnp.where(blocks.size > 0, error / jnp.maximum(blocks.error, 1e-37), 0)
    blocks = blocks._replace(error=error)
    if room is not None:
        missing = jnp.where(blocks.size > 0, room.missing, 0)
        heard = control.heard(missing, chance, turn.control_luck, link)
        is_missed = functools.partial(of_owner, jnp.int32(heard.missed)[:, None], blocks.owner)
        summed = rarely(
            heard.missed, lambda: jnp.where(is_missed(), before.sinr, sent.sinr), lambda: sent.sinr
        )
        blocks = blocks._replace(sinr=summed, error=jnp.where(heard.missed, before.error, error))
    return ticks.after_decoding(blocks, chance, turn.luck[:-1] <= chance, lane, *books, heard)
