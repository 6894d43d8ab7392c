"""Scores of how near each user came to losing a packet. Arrays end in an axis of cells.

A score only steers the search, and only its order among episodes counts. No loss depends on it.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.cell import air, tallies
from jaxran.cell.draw import Drawn
from jaxran.cell.lanes import Lane, clock_of
from jaxran.cell.setup import LaneSetup
from jaxran.cell.slot import Played
from jaxran.cell.state import LaneState
from jaxran.ops.cells import widened
from jaxran.ops.sums import add_up, count, greatest, least, total
from jaxran.radio.grid import MINI_SLOTS

_LONGEST_FADE = 8  # slots over which a user's SINR is added up, if a packet lives that long


class Scores(NamedTuple):
    """Every field is [rows], and higher is nearer."""

    lost: Array  # packets, with last attempts' chances in place of draws
    errors: Array  # each attempt adds up to 1, which it does by failing
    wait: Array  # the user's largest backlog, smoothed over a packet's life
    crowd: Array  # the most packets that the lane had in any tick
    prbs: Array  # each mini-slot adds up to 1, which it does by using all of them
    power: Array  # likewise, and each packet that is lost adds 1
    fade: Array  # 1 over the least SINR, over the band and a packet's life
    busy: Array  # slots since the user's queue was last empty


class Nearness(NamedTuple):
    """A lane's scores so far, and what they are worked out from."""

    scores: Scores
    backlog: Array  # [rows] smoothed
    sinrs: Array  # [slots, rows] the latest


def opening(lane: Lane, cells: int) -> Nearness:
    """Before any slot."""
    none = jnp.zeros((lane.rows, cells))
    sinrs = jnp.full((min(_life_slots(lane), _LONGEST_FADE), *none.shape), 1e30)
    return Nearness(Scores(*[none] * len(Scores._fields)), none, sinrs)


def after(
    near: Nearness,
    own: LaneSetup,
    state: LaneState,
    drawn: Drawn,
    played: Played,
    tally: dict[str, Any],
    counts: Any,
) -> Nearness:
    """With one more slot, which enters most scores only if it `counts`."""
    lane, band, old = own.lane, own.link.band, near.scores
    record = getattr(played.up if lane.up else played, clock_of(lane.name))
    lost = add_up(tallies.expected_by_cause(tally, 0) if lane.draws_errors else tally["lost"]) * 1.0
    ticks = record if lane.mini_slots else record.received
    attempts, (waiting, left) = ticks.attempts, tallies.backlogs(ticks.packets, state, own)
    prbs = jnp.maximum(count(band.usable, 0), 1)
    errors: Any = 0.0
    if attempts is not None:
        luck = 1.0 if drawn.luck is None else drawn.luck[:MINI_SLOTS, :-1]
        errors = add_up(
            jnp.where(attempts.failed, 1, jnp.minimum(attempts.error / luck, 1) ** 0.25)
        )
    filled: Any = 0.0
    spent: Any = 0.0
    if lane.mini_slots:
        filled = add_up((add_up(record.sent.prbs_held, 1) / prbs) ** 4)
        spent = add_up((record.sent.power_w / jnp.maximum(band.budget_w, 1e-30)) ** 2)
    backlog = near.backlog * (1 - 1 / _life_slots(lane)) + tally["backlog"]
    sinr = air.with_interference(drawn.gain, drawn.interference_w, own.per_noise_w)
    nats = total(band.usable, jnp.log1p(sinr * band.budget_w / prbs), 1) / prbs
    sinrs = jnp.concatenate([widened(jnp.expm1(nats), backlog.shape[-1])[None], near.sinrs[:-1]])
    new = Scores(
        lost=old.lost + lost,
        errors=old.errors + errors,
        wait=jnp.maximum(old.wait, backlog),
        crowd=jnp.maximum(old.crowd, greatest(add_up(waiting, 1))),
        prbs=old.prbs + filled,
        power=old.power + spent + add_up(tally["lost"]),
        fade=jnp.maximum(old.fade, 1 / (add_up(sinrs) + 1e-30)),
        busy=(least(left) > 0) * (old.busy + 1),
    )
    scores = Scores(*(jnp.where(counts, *both) for both in zip(new, old, strict=True)))
    return Nearness(scores._replace(busy=new.busy), backlog, sinrs)


def _life_slots(lane: Lane) -> int:
    return max(lane.longest // lane.timing.ticks, 1)
