"""Control that is limited and can fail: the CCEs that grants take, and what is misheard.

A block that goes again takes its CCEs first. An attempt whose grant is missed leaves nothing to
combine, and a failure that is read as a success ends the attempts. The first attempt on a
configured grant needs no grant at all. Arrays end in an axis of cells.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.cell.lanes import Lane
from jaxran.ops import ranking
from jaxran.ops.cells import shared, widened, width
from jaxran.ops.compiler import rarely
from jaxran.ops.sums import add_up
from jaxran.radio.model import Link
from jaxran.radio.phy import Grants


class Room(NamedTuple):
    """What a tick has for new grants."""

    cces: Array  # [rows] that each would take
    spare: Array  # []
    missing: Array  # [rows] the chance that each user misses the grant of its block


class Heard(NamedTuple):
    """What became of the control around each user's attempt. Every field is [rows]."""

    missing: Array  # the chance that its grant is missed
    missed: Array
    misreading: Array  # the chance that it fails and is taken for a success
    misread: Array  # whether a failure would be


def room(grants: Grants, lane: Lane, spare: Any, due: Any) -> Room:
    """What `spare` CCEs leave after the blocks that are due. One that finds none is missed."""
    is_free, missing = shared(lane.by_row("is_configured")), grants.missing
    cces = jnp.where(is_free, 0, grants.cces)
    if due is None:
        return Room(cces, spare + 0 * cces[0], jnp.where(is_free, 0, missing))
    again = jnp.where(due.prbs > 0, grants.cces, 0)
    is_unsent = refused(again, again, spare)
    missing = jnp.where(is_unsent, 1, jnp.where(is_free & (again == 0), 0, missing))
    return Room(cces, spare - add_up(jnp.where(is_unsent, 0, again)), missing)


def refused(cces: Array, rank: Array, spare: Any) -> Array:
    """[rows] the grants that do not fit, when those of the least `rank` go first."""
    cces = widened(cces, width((cces, rank, jnp.atleast_1d(spare))))

    def beyond() -> Array:
        return (cces > 0) & (ranking.sum_up_to(jnp.broadcast_to(rank, cces.shape), cces) > spare)

    return rarely(add_up(cces) > spare, beyond, lambda: jnp.zeros(cces.shape, bool))


def heard(missing: Array, error: Array, luck: Array, link: Link) -> Heard:
    """From the chance that the data fails, and a uniform draw. A station needs no feedback."""
    phy, missed = link.scenario.phy, luck < missing
    silence, nack = (0.0, 0.0) if link.up else (phy.silence_error, phy.nack_error)
    misread = jnp.where(missed, luck < missing * silence, 1 - luck < (1 - missing) * nack)
    return Heard(missing, missed, missing * silence + ~missed * error * nack, misread)
