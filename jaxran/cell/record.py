"""A slot as meters, plots and `next_slot` see it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import delivery, mini_slots, rounds, tallies
from jaxran.cell.referee import EmbbVerdict, UrllcVerdict
from jaxran.cell.setup import Setup
from jaxran.cell.slot import Played, exposure_of, seen_one_way
from jaxran.cell.state import Dynamics
from jaxran.cell.ticks import Attempts
from jaxran.ops.cells import each_cell
from jaxran.radio.grid import MINI_SLOTS, Grid
from jaxran.schedulers.calling import spelled_out
from jaxran.schedulers.problems import NOBODY, EmbbProblem, UrllcProblem

CAUSES = delivery.CAUSES[:4]  # of the flow named urllc
_COUNTED_AS = {"buffer": "prbs", "cces": "prbs", "request": "timing"}
_COUNTED_AS |= dict.fromkeys(("grant", "feedback"), "decoding")


class Slot(NamedTuple):
    """Everything that happened in a slot.

    eMBB's users are those of all the flows that go by slot, and URLLC's those of the others.
    """

    grid: Grid
    embb_problem: EmbbProblem  # the slot's first
    embb: EmbbVerdict  # likewise, with retransmissions
    embb_sinr: Array  # [ttis or 1, embb prbs] at each PRB's owner, before punctures
    punctured: Array  # [ttis, embb prbs] share of the TTI
    embb_time: Array  # [ttis] the share of the slot in which eMBB can send
    rate_mbps: Array  # [ttis, embb users] received
    embb_blocks: Array  # [] transport blocks first sent, under a link where they can fail
    embb_failed: Array  # []
    urllc_problem: UrllcProblem  # every field has a leading axis of 7
    urllc: UrllcVerdict  # likewise
    attempts: Attempts | None  # likewise
    arrived: Array  # [7, urllc users]
    delivered: Array  # [7, ages, urllc users] after waiting at least 0, 1, 2 ... mini-slots
    lost_by_cause: Array  # [7, causes, urllc users]
    lost: Array  # [7, urllc users]
    waited: Array  # [7, urllc users] delivered later than the mini-slot of their arrival
    embb_by_tti: EmbbVerdict  # with a leading axis of the slot's decisions: under NR, its TTIs
    up: Any = None  # the uplink's `Slot`, if it has users. Its powers and gains are nominal.


def in_four(lost: Array, axis: int) -> Array:
    """Packets by `CAUSES`, from packets by all the causes."""
    each = dict(zip(delivery.CAUSES, jnp.unstack(lost, axis=axis), strict=True))
    for cause, other in _COUNTED_AS.items():
        each[other] += each.pop(cause)
    return jnp.stack([each[cause] for cause in CAUSES], axis)


def recorded(after: Dynamics, played: Played, setup: Setup) -> Slot:
    """The record of the slot that led to `after`. Arrays end in an axis of cells."""
    ages = np.arange(setup.scenario.ages)
    up = played.up and recorded(seen_one_way(after, True), played.up, setup.one_way(True))
    return Slot(
        grid=setup.grid,
        embb_time=played.time,
        **_by_slot(played, setup),
        **_by_mini_slot(after, played, setup, ages),
        up=up,
    )


def _by_slot(played: Played, setup: Setup) -> dict[str, Any]:
    band, ttis = setup.grid.embb, len(played.time)
    if played.embb is None:
        none, nothing = jnp.zeros(1, jnp.int32), jnp.zeros((ttis, len(band.usable), 1))
        problem = EmbbProblem(
            nothing[:0], band.prb_mhz, band.budget_w, 0 * band.budget_w, band.usable
        )
        sent = EmbbVerdict(
            NOBODY + nothing[:1].astype(jnp.int32), nothing[:1], jnp.zeros((1, 1), bool)
        )
        values: Any = nothing, nothing, nothing[:, :0], none, none
    else:
        (tti, received, sinr, punctured), sent = played.embb, played.embb.ttis.sent
        problem = jax.tree.map(lambda leaf: leaf[0], tti.seen.problem)
        values = sinr, punctured, received.rate_mbps, received.blocks.sum(0), received.failed.sum(0)
    return {
        "embb_problem": each_cell(lambda own: spelled_out(own, len(own.gain)), problem),
        "embb": jax.tree.map(lambda leaf: leaf[0], sent),
        "embb_by_tti": sent,
        **dict(
            zip(
                ("embb_sinr", "punctured", "rate_mbps", "embb_blocks", "embb_failed"),
                values,
                strict=True,
            )
        ),
    }


def _by_mini_slot(
    after: Dynamics, played: Played, setup: Setup, ages: np.ndarray
) -> dict[str, Any]:
    minis, band = played.urllc, setup.grid.urllc
    if minis is None:
        arrived, attempts = jnp.zeros((MINI_SLOTS, 0, 1), jnp.int32), None
        delivered, lost = (
            jnp.zeros((MINI_SLOTS, n, 0, 1), jnp.int32) for n in (len(ages), len(CAUSES))
        )
        nobody = jnp.full((MINI_SLOTS, len(band.usable), 1), NOBODY, jnp.int32)
        sent = UrllcVerdict(
            nobody, arrived, jnp.zeros((MINI_SLOTS, 1)), jnp.zeros((MINI_SLOTS, 1), bool)
        )
        blank = UrllcProblem(
            0.0 * nobody[:0], arrived[0], nobody[0] >= 0, band.budget_w, band.usable
        )
        one = each_cell(UrllcProblem.complete, blank)
        problems = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (MINI_SLOTS, *leaf.shape)), one)
    else:
        own, packets, sent, attempts = (
            setup.lanes["urllc"],
            minis.packets,
            minis.sent,
            minis.attempts,
        )
        arrived, lost = packets.arrived, in_four(tallies.by_cause(packets, axis=1), 1)
        delivered = tallies.delivered_by_age(packets, ages, own, after.lanes["urllc"].queue)
        problems = _with_slack(minis, played, setup)
        problems = each_cell(
            jax.vmap(lambda own_problem: spelled_out(own_problem, own.lane.rows)), problems
        )
    return {
        "urllc_problem": problems,
        "urllc": sent,
        "attempts": attempts,
        "arrived": arrived,
        "delivered": delivered,
        "lost_by_cause": lost,
        "lost": lost.sum(axis=1, dtype=jnp.int32),
        "waited": delivered[:, 1:2].sum(axis=1, dtype=jnp.int32),
    }


def _with_slack(minis: mini_slots.MiniSlot, played: Played, setup: Setup) -> UrllcProblem:
    """The seven problems, with the slack that a scheduler which did without would have seen."""
    problems: Any = minis.problem
    if problems.slack_mbps is not None:
        return problems
    exposure = exposure_of(played.embb and played.embb.ttis, setup)

    def exposed(problem: UrllcProblem, tick: Array, owner: Array) -> tuple[Any, ...]:
        problem = mini_slots.with_exposure(problem, exposure, played.overlap, tick)
        problem = problem._replace(
            slack_mbps=jnp.zeros((len(played.overlap), *exposure.slack_mbps.shape[1:]))
        )
        return problem, *(
            rounds.slack_after(problem, x)
            for x in (owner, jnp.where(problem.usable, NOBODY, owner))
        )

    problems, by_all, by_resent = jax.vmap(exposed)(
        problems, jnp.arange(MINI_SLOTS), minis.sent.owner
    )
    return problems._replace(
        slack_mbps=exposure.slack_mbps + by_all.cumsum(axis=0) - by_all + by_resent
    )
