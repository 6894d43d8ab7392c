"""Grants that can be signalled: each is one run of interleaved PRBs (TS 38.211, 7.3.1.6).

Interleaving takes PRBs from the two halves of a band in turn. So a run of them is two stretches of
neighbours, half the band apart. Arrays end in an axis of cells.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops.cells import shared
from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold
from jaxran.ops.sums import count, running_count
from jaxran.schedulers.problems import NOBODY


class Runs(NamedTuple):
    """The order in which a user's PRBs must follow each other."""

    place: Array  # [prbs] of each usable PRB in that order, from 0
    start: Array  # [] a place from which runs puncture little
    end: Array  # [] the place before which they should stay, if they fit


def interleaved(among: Array, bundle: int = 1) -> Array:
    """[prbs] the place of each of the PRBs in a mask, when bundles of them are interleaved."""
    number, within = jnp.divmod(running_count(among) - 1, bundle)
    half = -(-count(among, 0) // bundle) // 2
    number = jnp.where(number < 2 * half, 2 * number - (number >= half) * (2 * half - 1), number)
    return number * bundle + within


def in_runs(granted: Array, usable: Array, runs: Runs) -> Array:
    """[prbs] the owners, when each user's run of [users] PRBs follows that of the one before."""
    ends = ends_of(granted)
    first = jnp.maximum(jnp.minimum(runs.start, runs.end - ends[-1]), 0)
    return _in_runs(ends, usable, runs.place, first)


def holders(ends: Array, place: Array, usable: Array) -> Array:
    """[prbs] the user among whose places each PRB's lies, given `ends_of` their grants."""
    owner = fold(lax.add, lambda end, place: jnp.int32(end <= place), ends[:, None], place[None])
    return jnp.where(usable & (owner < len(ends)), owner, NOBODY)


@kernel
def ends_of(granted: Array) -> Array:
    """[users] where each user's places end, when they take their PRBs one after another."""
    earlier = shared(np.tri(len(granted), dtype=bool).T)
    return fold(lax.add, lambda counts, prbs: jnp.where(counts, prbs, 0), earlier, granted[:, None])


@kernel
def _in_runs(ends: Array, usable: Array, place: Array, first: Array) -> Array:
    return holders(ends, place - first, usable & (place >= first))
