"""Slices' shares of the PRBs, as the PRBs that each slice may use in a tick.

The free PRBs stand in a circle that turns a little in every tick, so a share that is no whole
number of PRBs is met on average. Each slice first gets what is reserved for it. The rest is a pool,
in which schedulers choose among the slices; a capped slice sees only a part of it. Arrays end in an
axis of cells.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.lanes import Lane
from jaxran.flows import Slice
from jaxran.ops.cells import shared, widened, width
from jaxran.ops.sums import add_up, running_count, running_sum

_GOLDEN = 40503  # 2^16 over the golden ratio: steps of it fill a circle evenly


class Shares(NamedTuple):
    """Each is [slices]. The last slice holds the flows that name none."""

    dedicated: Array
    least: Array
    most: Array


class Regions(NamedTuple):
    """Each is [slices, prbs]."""

    allowed: Array
    reserved: Array  # for that slice alone


def shares_of(named: Mapping[str, Slice]) -> Shares:
    """The shares of slices whose arrays end in an axis of cells."""
    slices = [*named.values(), jax.tree.map(shared, Slice())]
    values = [Shares(each.dedicated_share, each.least(), each.max_share) for each in slices]
    return jax.tree.map(lambda *each: jnp.stack(each), *widened(values, width(values)))


def by_slice(lane: Lane, values: Array, slices: int) -> Array:
    """[slices, ...] the sum of [rows, ...] values over each slice's rows."""
    member = (lane.by_row("slice") == np.arange(slices)[:, None]).astype(jnp.result_type(float))
    return jnp.tensordot(member, values.astype(float), 1, precision="highest")


def regions(floor: Array, ceiling: Array, demand: Array, free: Array, tick: Array) -> Regions:
    """Divide the [prbs] free PRBs.

    `floor` is how many to reserve for each slice, `ceiling` how many it may use, and `demand` how
    many it would.
    """
    rank = running_count(widened(free, width(tick)))
    prbs = jnp.maximum(rank[-1], 1)
    place = (rank + ((tick * _GOLDEN) & 0xFFFF) / 2**16 * prbs) % prbs
    floor = jnp.clip(floor, 0, jnp.maximum(ceiling, 0))
    floor *= jnp.minimum(prbs / jnp.maximum(add_up(floor), 1e-6), 1)
    ends = running_sum(floor)
    reserved = free & (place >= (ends - floor)[:, None]) & (place < ends[:, None])
    pool, reach = jnp.maximum(prbs - ends[-1], 1e-6), ceiling - floor
    wanted = jnp.clip(demand - floor, 0, jnp.maximum(reach, 0))
    offset = (place - ends[-1] - (running_sum(wanted) - wanted)[:, None]) % pool
    return Regions(reserved | free & (place >= ends[-1]) & (offset < reach[:, None]), reserved)
