"""A run that stops at each decision of one lane. Arrays end in an axis of cells.

The slot's own steps do all the work, in their usual order. What they hand each other is kept in a
`Paused`, so that whoever decides can stand outside. Cells that are played together share a tick.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxran.cell import loops, mini_slots, mini_turns, slot, tallies, ttis
from jaxran.cell.draw import Drawn, Keys, draw, keys_of
from jaxran.cell.flow_metrics import Flows, of_slot
from jaxran.cell.lanes import Lane, Structure, by_lane, clock_of, is_up
from jaxran.cell.metrics import summarise
from jaxran.cell.setup import Setup, set_up
from jaxran.cell.state import Dynamics
from jaxran.cell.timeline import Inputs, Program
from jaxran.cell.totals import Totals
from jaxran.ops.cells import MaybeNone, each_cell, under_vmap, widened, width
from jaxran.ops.compiler import only_if
from jaxran.radio.grid import Shape
from jaxran.schedulers import projection
from jaxran.schedulers.calling import does_without
from jaxran.schedulers.problems import idle


class Paused(NamedTuple):
    """Cells that wait for a decision."""

    now: Dynamics
    totals: Totals  # of the slots that are over
    tick: Array  # []
    begun: dict[str, Array]  # as `tallies.tally` takes it
    other_way: tuple[dict[str, Drawn], dict[str, Keys]]  # which is played at the slot's end
    way: slot.Way  # less its `now`
    carried: Any  # the slot's first mean rates, or a `mini_slots.Carried` less its state
    admitted: Any = None  # in mini-slots
    seen: Any = None
    records: Any = None  # [ticks] of which those before this one count
    in_step: Any = None  # [] false once it was played with cells that were at another tick


class Answer(NamedTuple):
    """What the lane's own scheduler decided."""

    allocation: Any
    memory: Any  # its next state
    blocked: Array | MaybeNone = None  # [rows] whom it was asked to leave out for want of CCEs


class Programs(NamedTuple):
    """Each takes a state, the `Inputs`, and for `step` an `Answer` or an allocation."""

    begin: Program  # from `Dynamics` and `Totals` to a `Paused`
    ask: Program  # to an `Answer`
    step: Program  # to the next `Paused`, and the `Flows` of a slot that this ended, or zeros


@functools.lru_cache(maxsize=64)
def programs(structure: Structure, shape: Shape, lane: str) -> Programs:
    """The compiled steps for the lane of that name."""

    def stepper(now: Dynamics, inputs: Inputs) -> _Stepper:
        has_meter = inputs.scenario.meter is not None
        setup = set_up(now, *inputs, structure, shape, keeps_record=has_meter)
        kind = _ByMiniSlot if clock_of(lane) == "urllc" else _BySlot
        return kind(setup, setup.lanes[lane].lane)

    @jax.jit
    def begin(state: loops.Carry, inputs: Inputs) -> Paused:
        now, totals = widened(state, cells := width((state, inputs)))
        own = stepper(now, inputs)
        paused = own.observed(own.opened(loops.opened(now, own.setup), totals))
        like = jax.eval_shape(
            lambda: widened(own.commit(paused, idle(paused.seen.problem))[1], cells)
        )
        ticks = own.lane.timing.ticks
        records = jax.tree.map(lambda x: jnp.zeros((ticks, *x.shape), x.dtype), like)
        return _stored(paused._replace(records=records, in_step=jnp.ones(1, bool)), cells)

    @jax.jit
    def ask(paused: Paused, inputs: Inputs) -> Answer:
        paused = _in_use(widened(paused, cells := width((paused, inputs))))
        return widened(stepper(paused.now, inputs).ask(paused), cells)

    @jax.jit
    def step(paused: Paused, inputs: Inputs, answer: Any) -> tuple[Paused, Flows]:
        cells = width((paused, inputs, answer))
        clocks = jnp.stack([x for path, x in jax.tree.leaves_with_path(paused) if _is_clock(path)])
        in_step = paused.in_step & jnp.all(clocks == clocks[:, :1], axis=0)
        paused, nothing = _in_use(widened(paused, cells)), widened(_no_flows(paused), cells)
        own = stepper(paused.now, inputs)
        paused, record = own.commit(paused, answer)

        def written(every: Array, one: Array) -> Array:
            return lax.dynamic_update_index_in_dim(every, one, paused.tick, 0)

        def next_slot(carry: tuple[Paused, Flows]) -> tuple[Paused, Flows]:
            after, totals, flows = own.closed(carry[0])
            paused = own.opened(after, totals)._replace(records=carry[0].records)
            return _whole(paused, cells), widened(flows, cells)

        records = jax.tree.map(written, paused.records, widened(record, cells))
        paused = paused._replace(records=records, tick=paused.tick + 1)
        paused = paused._replace(seen=None, admitted=None, in_step=None)
        carry, ticks = (_whole(paused, cells), nothing), own.lane.timing.ticks
        paused, flows = (
            next_slot(carry) if ticks == 1 else only_if(paused.tick == ticks, next_slot, carry)
        )
        return _stored(own.observed(paused)._replace(in_step=in_step), cells), flows

    def like_step(paused: Paused, *_: Any) -> tuple[Paused, Flows]:
        return paused, _no_flows(paused)

    return Programs(
        Program(begin, under_vmap(begin)),
        Program(ask, under_vmap(ask)),
        Program(step, under_vmap(step, like=like_step)),
    )


class _Stepper:
    """What the two clocks have in common. `one_way` is the setup of the lane's direction."""

    def __init__(self, setup: Setup, lane: Lane) -> None:
        self.setup, self.lane, self.one_way = setup, lane, setup.one_way(lane.up)

    def opened(self, now: Dynamics, totals: Totals) -> Paused:
        """From between two slots, up to the lane's first tick."""
        begun, keys, up = tallies.under_way(now, self.setup), keys_of(now), self.lane.up
        now, drawn = draw(now, keys, self.setup)
        way, carried = self.before(slot.reported(now, drawn, keys, self.one_way, up))
        other: Any = tuple({k: v for k, v in x.items() if is_up(k) != up} for x in (drawn, keys))
        return self.with_way(Paused(now, totals, jnp.int32(0), begun, other, way, carried), way)

    def closed(self, paused: Paused) -> tuple[Dynamics, Totals, Flows]:
        """From after the lane's last tick, to the end of the slot."""
        ready = {self.lane.up: self.after(self.way(paused), paused)}
        after, played = slot.play(paused.now, *paused.other_way, self.setup, ready)
        values = loops.measured(paused.begun, after, played, self.setup)
        totals = paused.totals.plus(values).ended(tallies.endings(after, self.setup))
        return after, totals, of_slot(values, after, self.setup)

    def way(self, paused: Paused) -> slot.Way:
        return paused.way._replace(now=slot.seen_one_way(paused.now, self.lane.up))

    def with_way(self, paused: Paused, way: slot.Way) -> Paused:
        now = paused.now._replace(lanes=paused.now.lanes | by_lane(way.now.lanes, self.lane.up))
        return paused._replace(now=now, way=way._replace(now=None))  # type: ignore[arg-type]

    def with_state(self, paused: Paused, state: Any) -> Paused:
        return self.with_way(paused, self.way(paused).with_lane(clock_of(self.lane.name), state))

    def state(self, paused: Paused) -> Any:
        return paused.now.lanes[self.lane.name]

    before: Any  # from a reported `Way` to that of the first tick, and what ticks carry
    after: Any  # from that of the last tick to one that is ready to be received
    observed: Any
    ask: Any
    commit: Any


class _BySlot(_Stepper):
    def before(self, way: slot.Way) -> tuple[slot.Way, Any]:
        return way, way.now.lanes["embb"].mean_rate_mbps

    def after(self, way: slot.Way, paused: Paused) -> slot.Way:
        way = way.with_lane("embb", self.state(paused)._replace(mean_rate_mbps=paused.carried))
        return slot.by_mini_slot(slot.with_sent(way, paused.records, self.one_way), self.one_way)

    def observed(self, paused: Paused) -> Paused:
        state, seen = ttis.observe(self.state(paused), *self._now(paused))
        return self.with_state(paused, state)._replace(seen=seen)

    def ask(self, paused: Paused) -> Answer:
        memory, allocation, seen = ttis.decide(self.state(paused), paused.seen, *self._now(paused))
        return Answer(allocation, memory, seen.blocked)

    def commit(self, paused: Paused, answer: Any) -> tuple[Paused, ttis.Tti]:
        state, seen = self.state(paused), paused.seen
        if isinstance(answer, Answer):
            state = state._replace(scheduler=answer.memory)
            allocation, seen = answer.allocation, seen._replace(blocked=answer.blocked)
        else:
            allocation = projection.projected(seen.problem, answer)
        state, record = ttis.commit(state, seen, allocation, *self._now(paused))
        minis = self.one_way.lanes.get("urllc")
        is_read = self.setup.keeps_record or (minis and not does_without(minis.scheduler, "slack"))
        kept = record.seen._replace(problem=seen.problem if is_read else None, due=None)
        return self.with_state(paused, state), record._replace(seen=kept)

    def _now(self, paused: Paused) -> tuple[ttis.Turn, ttis.Given]:
        return _at(paused.way.turns, paused.tick), slot.in_slot(self.way(paused), self.one_way)


class _ByMiniSlot(_Stepper):
    def before(self, way: slot.Way) -> tuple[slot.Way, Any]:
        way = slot.by_slot(way, self.one_way)
        if way.sent is not None and not self.setup.keeps_record:
            way = way._replace(sent=way.sent._replace(seen=way.sent.seen._replace(problem=None)))
        return way, mini_slots.opening(None, slot.in_mini_slots(way, self.one_way))  # type: ignore[arg-type]

    def after(self, way: slot.Way, paused: Paused) -> slot.Way:
        return way._replace(minis=mini_slots.completed(paused.records, *self._all(paused)))

    def observed(self, paused: Paused) -> Paused:
        carried, admitted = mini_slots.arrive(self._carried(paused), *self._now(paused))
        carried, seen = mini_slots.observe(carried, *self._now(paused), is_shown=True)
        return self._carrying(paused, carried)._replace(seen=seen, admitted=admitted)

    def ask(self, paused: Paused) -> Answer:
        (turn, given), seen, state = self._now(paused), paused.seen, self.state(paused)
        shared = mini_slots.prepared(mini_slots.opening(state, given), given)
        seen = seen._replace(problem=seen.problem._replace(prepared=shared))
        memory, verdict = mini_slots.decide(given.own.scheduler, state.scheduler, seen, turn, given)
        return Answer(verdict, memory)

    def commit(self, paused: Paused, answer: Any) -> tuple[Paused, mini_slots.MiniSlot]:
        now, seen, state = self._now(paused), paused.seen, self.state(paused)
        if not isinstance(answer, Answer):
            _, verdict = mini_slots.decide(Partial(projection.repeat, answer), (), seen, *now)
            answer = Answer(verdict, state.scheduler)
        carried = paused.carried._replace(state=state._replace(scheduler=answer.memory))
        carried, sent = mini_slots.commit(carried, seen, answer.allocation, *now)
        carried, record = mini_slots.settle(carried, paused.admitted, sent, *now)
        return self._carrying(paused, carried), record

    def _carried(self, paused: Paused) -> mini_slots.Carried:
        return paused.carried._replace(state=self.state(paused))

    def _carrying(self, paused: Paused, carried: mini_slots.Carried) -> Paused:
        rest = carried._replace(state=None)  # type: ignore[arg-type]
        return self.with_state(paused, carried.state)._replace(carried=rest)

    def _all(self, paused: Paused) -> tuple[mini_turns.Turn, mini_turns.Given]:
        given = slot.in_mini_slots(self.way(paused), self.one_way)
        return mini_turns.turns(paused.way.keys["urllc"], given), given

    def _now(self, paused: Paused) -> tuple[mini_turns.Turn, mini_turns.Given]:
        turns, given = self._all(paused)
        return _at(turns, paused.tick), given


def _at(turns: Any, tick: Array) -> Any:
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, tick, keepdims=False), turns)


def _no_flows(paused: Paused) -> Flows:
    like = jax.eval_shape(functools.partial(each_cell, lambda x: summarise(x, True)), paused.totals)
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), like.flows)


def _is_clock(path: Any) -> bool:
    """The tick and the places of the rings, which have no axis of cells while slots are played."""
    name = getattr(path[-1], "name", None)
    return name == "newest" or (name == "tick" and len(path) == 1)


def _stored(paused: Paused, cells: int) -> Paused:
    return widened(
        jax.tree.map_with_path(lambda path, x: x[None] if _is_clock(path) else x, paused), cells
    )


def _in_use(paused: Paused) -> Paused:
    return jax.tree.map_with_path(lambda path, x: x[0] if _is_clock(path) else x, paused)


def _whole(paused: Paused, cells: int) -> Paused:
    return _in_use(_stored(paused, cells))
