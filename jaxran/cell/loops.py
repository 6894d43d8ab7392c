"""Ways to loop over slots: in turn, side by side, or so that reverse-mode gradients fit."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import partial_eval

from jaxran.cell import slot
from jaxran.cell.state import Dynamics
from jaxran.cell.totals import Tally, Totals, tally

Carry = tuple[Dynamics, Totals]
_ONE_LEVEL = 256  # slots whose states a gradient may all keep


def run(carry: Carry, setup: slot.Setup, slots: Array | int, at_once: int) -> Carry:
    """Play `slots` slots. A plain integer gives a loop that `jax.grad` can go back through.

    `at_once` slots run side by side like cells, if none of them depends on an earlier one.
    """

    def play(now: Dynamics) -> tuple[Dynamics, Tally]:
        now, played = slot.step(now, setup)
        return now, tally(played, setup.scenario)

    def in_turn(_: Array, carry: Carry) -> Carry:
        now, added = play(carry[0])
        return now, carry[1].plus(added)

    def side_by_side(turn: Array, carry: Carry) -> Carry:
        first, offsets = carry[0], jnp.arange(at_once, dtype=jnp.int32)
        added = jax.vmap(lambda offset: play(first._replace(slot=first.slot + offset))[1])(offsets)

        def add(carry: Carry, inputs: tuple[Tally, Array]) -> tuple[Carry, None]:
            (now, totals), (one, counts) = carry, inputs
            mean_mbps = slot.moving_average(now, one.values[0]["rate_mbps"])
            new = now.slot + 1, mean_mbps, totals.plus(one)
            old = now.slot, now.mean_rate_mbps, totals
            number, mean_mbps, totals = jax.tree.map(lambda a, b: jnp.where(counts, a, b), new, old)
            return (now._replace(slot=number, mean_rate_mbps=mean_mbps), totals), None

        return lax.scan(add, carry, (added, turn * at_once + offsets < slots), unroll=True)[0]

    if at_once > 1 and _independent(play, carry[0]):
        return _repeat(side_by_side, carry, -(-slots // at_once))
    return _repeat(in_turn, carry, slots)


def _repeat(body: Callable[[Array, Carry], Carry], carry: Carry, turns: Array | int) -> Carry:
    """A gradient keeps about 2 sqrt(turns) states, and plays the slots again from them."""
    if not isinstance(turns, int):
        return lax.fori_loop(0, turns, body, carry)
    body = jax.checkpoint(body, prevent_cse=False)
    if turns <= _ONE_LEVEL:
        return lax.fori_loop(0, turns, body, carry)
    length = math.isqrt(turns)

    def stretch(number: Array, carry: Carry) -> Carry:
        def unless_done(offset: Array, carry: Carry) -> Carry:
            turn = number * length + offset
            return lax.cond(turn < turns, body, lambda _, carry: carry, turn, carry)

        return lax.fori_loop(0, length, unless_done, carry)

    return lax.fori_loop(0, -(-turns // length), jax.checkpoint(stretch, prevent_cse=False), carry)


def _independent(play: Callable[[Dynamics], Any], now: Dynamics) -> bool:
    """Whether a slot changes only its number and the mean rates, and nothing reads those rates."""
    if now.sent_w is not None or len(now.waiting) > 1:
        return False
    jaxpr = jax.make_jaxpr(play)(now).jaxpr
    names = [path[0].name for path, _ in jax.tree.leaves_with_path(now)]
    pairs = zip(names, jaxpr.invars, jaxpr.outvars, strict=False)
    if {name for name, old, new in pairs if old is not new} - {"slot", "mean_rate_mbps"}:
        return False
    _, read = partial_eval.dce_jaxpr(jaxpr, [i >= len(names) for i in range(len(jaxpr.outvars))])
    return not read[names.index("mean_rate_mbps")]
