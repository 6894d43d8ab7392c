"""Where a mini-slot's grants go, on a link where each must be one run of interleaved PRBs.

The lane's own PRBs come first in the order, and then the shared ones. Blocks that go again take the
first places, and new ones follow each other from a start that is chosen once for each slot. Arrays
end in an axis of cells.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.cell.referee import UrllcVerdict
from jaxran.ops.cells import shared, take, widened, width
from jaxran.ops.search import entries_above
from jaxran.ops.sums import count, greatest, held_by, least, running_count
from jaxran.radio.grid import Band
from jaxran.schedulers.problems import NOBODY, UrllcProblem
from jaxran.schedulers.runs import Runs, in_runs, interleaved

_WINDOWS = 8  # in the band: a start is judged by the PRBs of one


class Order(NamedTuple):
    """That of a whole band."""

    place: Array  # [prbs] of each PRB; those that are not usable come last
    prb: Array  # [prbs] at each place
    end: Array  # [] of the lane's own PRBs, or of all if it has none

    @classmethod
    def of(cls, band: Band, bundle: int) -> "Order":
        """A band's order."""
        own = band.usable & ~band.shared
        first, prbs = count(own, 0), count(band.usable, 0)
        place = jnp.where(own, interleaved(own, bundle), first + interleaved(band.shared, bundle))
        place = jnp.where(band.usable, place, prbs + running_count(~band.usable) - 1)
        return cls(place, jnp.argsort(place, 0).astype(jnp.int32), jnp.where(first, first, prbs))

    def start(self, occupied: Array, usable: Array, luck: Array) -> Array:
        """[] the place from which the fewest PRBs are occupied, the first after a random one."""
        prbs, window = len(usable), max(len(usable) // _WINDOWS, 1)
        cost = take(jnp.where(usable, jnp.float32(occupied), 2 * window), self.prb)
        cost = jnp.pad(cost, [(0, window - 1), (0, 0)], constant_values=2 * window)
        cost = functools.reduce(jnp.add, (cost[step : step + prbs] for step in range(window)))
        point = jnp.floor(luck * jnp.maximum(self.end - window, 0)).astype(jnp.float32)
        ahead = shared(range(prbs), jnp.float32) - point
        best = least(cost * prbs + jnp.where(ahead < 0, ahead + prbs, ahead))
        return (best + point).astype(jnp.int32) % prbs

    def after(self, resent: Any, start: Array) -> Runs:
        """What is left once so many PRBs have gone to blocks that go again."""
        return Runs(self.place - resent, start - resent, self.end - resent)

    def packed(self, due: Any) -> Any:
        """`harq.Blocks`, moved to the first places with their PRBs in the same order."""
        taken = running_count(take(due.owner, self.prb) >= 0)
        before = len(taken) - entries_above(taken, widened(self.place, width(taken)))
        source = take(self.prb, jnp.minimum(before, len(taken) - 1))
        owner = jnp.where(self.place < taken[-1], take(due.owner, source), NOBODY)
        return due._replace(owner=owner, sinr=take(due.sinr, source))


def within(runs: Runs | None, usable: Array) -> Runs | None:
    """The runs of a slice, whose PRBs are interleaved among themselves."""
    return runs and Runs(interleaved(usable), runs.start, count(usable, 0))


def enforced(sent: UrllcVerdict, problem: UrllcProblem) -> UrllcVerdict:
    """An allocation as it is if every grant is a run, and else runs of the same lengths."""
    holds, place = held_by(sent.owner, len(sent.prbs_held)), problem.runs.place
    span = greatest(jnp.where(holds, place, -1), 1) - least(jnp.where(holds, place, len(place)), 1)
    is_legal = count(span >= sent.prbs_held, 0) == 0
    moved = in_runs(sent.prbs_held, problem.usable, problem.runs)
    return sent._replace(owner=jnp.where(is_legal, sent.owner, moved))
