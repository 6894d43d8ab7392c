"""URLLC's seven mini-slots: packets go at once or never, or else may wait for one mini-slot."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell.referee import UrllcVerdict, judge_urllc
from jaxran.ops import draws
from jaxran.schedulers.problems import NOBODY, UrllcProblem, UrllcScheduler

Pose = Callable[[Array], UrllcProblem]  # the complete problem of sending [users] packets


class MiniSlots(NamedTuple):
    """What became of the packets. Every array has a leading axis of 7."""

    problem: UrllcProblem
    sent: UrllcVerdict
    lost: Array  # [7, users]
    waited: Array  # [7, users] delivered a mini-slot after they arrived


def at_once(
    keys: Array, pose: Pose, urllc: UrllcScheduler, backlog: Array, arrived: Array
) -> tuple[Array, MiniSlots]:
    """Packets that do not fit are lost. The mini-slots are independent, and share their work."""

    def mini_slot(key: Array, packets: Array) -> MiniSlots:
        problem = pose(packets)
        sent = judge_urllc(problem, urllc(key, problem))
        lost = jnp.maximum(packets - problem.packets_carried[sent.prbs_held], 0)
        return MiniSlots(problem, sent, lost, jnp.zeros_like(lost))

    return backlog, jax.vmap(mini_slot)(keys, arrived)


def with_waiting(
    keys: Array, pose: Pose, urllc: UrllcScheduler, backlog: Array, arrived: Array
) -> tuple[Array, MiniSlots]:
    """Zhang's queue in the cell: with room for C packets, a user loses (backlog - C)+.

    The oldest go first across all users, whatever the scheduler: it is asked to place the backlog,
    and then the new packets on the PRBs and the power that are left.
    """

    def mini_slot(backlog: Array, inputs: tuple[Array, Array]) -> tuple[Array, MiniSlots]:
        key, fresh = inputs
        whole = pose(backlog + fresh)

        def add_round(sent: UrllcVerdict, inputs: tuple[Array, Array]) -> tuple[UrllcVerdict, None]:
            rest = _what_is_left(pose(inputs[1]), sent)
            more = judge_urllc(rest, urllc(inputs[0], rest))
            joined = jax.tree.map(jnp.add, sent, more)
            return joined._replace(owner=jnp.maximum(sent.owner, more.owner)), None

        nothing = UrllcVerdict(
            owner=jnp.full(whole.usable.shape, NOBODY, jnp.int32),
            prbs_held=jnp.zeros_like(backlog),
            power_w=jnp.zeros_like(whole.budget_w),
            violation=jnp.int32(0),
        )
        rounds = (draws.slot_keys(key, jnp.int32(0), 2), jnp.stack([backlog, whole.packets]))
        sent, _ = lax.scan(add_round, nothing, rounds)
        room = whole.packets_carried[sent.prbs_held]
        waited = jnp.minimum(backlog, room)
        return jnp.clip(whole.packets - room, 0, fresh), MiniSlots(
            whole, sent, backlog - waited, waited
        )

    return lax.scan(mini_slot, backlog, (keys, arrived))


def _what_is_left(problem: UrllcProblem, sent: UrllcVerdict) -> UrllcProblem:
    return problem._replace(
        prbs_needed=jnp.maximum(problem.prbs_needed - sent.prbs_held, 0),
        packets=jnp.maximum(problem.packets - problem.packets_carried[sent.prbs_held], 0),
        budget_w=jnp.maximum(problem.budget_w - sent.power_w, 0),
        usable=problem.usable & (sent.owner == NOBODY),
    )
