"""Dropping users until each group has its share, in arrays of fixed shapes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


class Drop(NamedTuple):
    """The users of each cell. Where there is one group of users, the first axis is absent."""

    gain_db: Array  # [cells, users, cells] coupling gain from every cell to each user
    position_m: Array  # [cells, users, 2] east and north
    indoors: Array  # [cells, users]
    filled: Array  # [cells] false if users are missing; their gains and positions are NaN
    in_sight: Array  # [cells, users, cells] whether the path from each cell is direct
    direction_deg: Any = None  # [cells, users, cells, 2] off each array's bearing, and downwards


class Candidates(NamedTuple):
    """Users dropped at random, before any is kept."""

    gain_db: Array  # [candidates, cells]
    position_m: Array  # [candidates, 2]
    indoors: Array  # [candidates]
    allowed: Array  # [candidates] inside the area, and not too near a mast
    in_sight: Array  # [candidates, cells]
    direction_deg: Any = None  # [candidates, cells, 2] if there are arrays


def collect(
    draw: Callable[[Array], Candidates],
    group_of: Callable[[Array], Array],
    *,
    groups: int,
    users: int,
    batch: int,
    tries: int,
) -> Drop:
    """The first `users` allowed candidates of each group, among about `tries` at most.

    `draw` gives the candidates with some serial numbers, `batch` at a time. `group_of` maps each
    one's strongest cell to its group; a group past the last is discarded.
    """
    serials, draw = lax.iota(jnp.uint32, batch), jax.jit(draw)  # traced once for both uses
    like = jax.eval_shape(draw, serials)

    def blank(like: Array) -> Array:
        nothing = False if like.dtype == bool else jnp.nan
        return jnp.full((groups, users, *like.shape[1:]), nothing, like.dtype)

    empty = Drop(*jax.tree.map(blank, like))._replace(filled=jnp.full(groups, users == 0))
    if users == 0:
        return empty

    def unfinished(state: tuple[Array, Array, Drop]) -> Array:
        tried, _, drop = state
        return (tried < tries) & ~drop.filled.all()

    def add_batch(state: tuple[Array, Array, Drop]) -> tuple[Array, Array, Drop]:
        tried, counts, drop = state
        new = draw(tried + serials)
        group = jnp.where(new.allowed, group_of(jnp.argmax(new.gain_db, axis=1)), groups)
        member = group[:, None] == jnp.arange(groups)
        running = counts + jnp.cumsum(member, axis=0, dtype=counts.dtype)
        place = group, jnp.sum(member * (running - 1), axis=1)
        kept, added = drop._replace(filled=None), Drop(*new)._replace(filled=None)  # type: ignore[arg-type]
        drop = jax.tree.map(lambda old, more: old.at[place].set(more, mode="drop"), kept, added)
        drop = drop._replace(filled=running[-1] >= users)
        return tried + batch, running[-1], drop

    start = jnp.uint32(0), jnp.zeros(groups, jnp.int32), empty
    *_, drop = lax.while_loop(unfinished, add_batch, start)
    return drop
