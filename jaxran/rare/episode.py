"""One episode: a restart of a drop, a warm-up, and one slot that is measured.

The slot is the simulator's own. Only its draws come from the tilts, so any scheduler runs in it.
Arrays end in an axis of cells, and the tilts, which serve one cell, are mapped over it.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell import loops, slot, tallies, ticks
from jaxran.cell.delivery import CAUSES
from jaxran.cell.draw import draw, keys_of, mean_gain_db, per_watt
from jaxran.cell.lanes import Structure
from jaxran.cell.setup import Setup, set_up
from jaxran.cell.state import Dynamics
from jaxran.cell.timeline import Inputs, Program
from jaxran.ops import draws
from jaxran.ops.cells import each_cell, under_vmap, widened, width
from jaxran.radio.grid import MINI_SLOTS, Shape
from jaxran.radio.model import hook
from jaxran.rare.tilts import Aim, Tilt, recent_slots, retries
from jaxran.scenario import Scenario

_DEADLINES_OF_HISTORY = 3
_SLOTS_FOR_STATE = 16
_LONG_CLIMB = 2 / 3  # of the episode
_OVERFLOWS = [CAUSES.index(cause) for cause in ("prbs", "power", "buffer", "cces")]


class Outcome(NamedTuple):
    """An episode's last slot, before any weight."""

    lost: Array  # [causes, users] with last attempts' chances of failing in place of their draws
    packets: Array  # [users] delivered or lost
    later: Array  # [bins] delivered in this bin of latencies or a later one
    backlog: Array  # [] mini-slots since the last one in which no packet that had waited was sent
    climb: Array  # [] that count when this backlog first overflowed; 0 if it has not

    def overflow(self) -> Array:
        """The packets lost for want of PRBs, power, room or CCEs."""
        return jnp.sum(self.lost[_OVERFLOWS, :])

    def climbed_long(self, slots: Array) -> Array:
        """Whether the backlog took most of the episode to overflow."""
        return self.climb > _LONG_CLIMB * MINI_SLOTS * slots

    def still_climbing(self, slots: Array) -> Array:
        """Whether a backlog has lasted most of the episode, and has yet to overflow."""
        return (self.climb == 0) & (self.backlog > _LONG_CLIMB * MINI_SLOTS * slots)


def shortest(scenario: Scenario, *schedulers: Any) -> int:
    """The slots that an episode needs for late reports, a packet's life and a short queue."""
    phy, life = scenario.phy, int(recent_slots(scenario)[-1])
    reports = getattr(phy, "report_period_ms", 1) + getattr(phy, "report_delay_ms", 0) - 1
    queue = 1 + math.ceil(_DEADLINES_OF_HISTORY * (scenario.ages - 1) / MINI_SLOTS)
    states = _SLOTS_FOR_STATE * any(hook(scheduler, "init") for scheduler in schedulers)
    return max(scenario.is_coupled + reports + life, queue, states + life)


@functools.lru_cache(maxsize=64)
def player(
    structure: Structure, shape: Shape, kinds: tuple[tuple[str, type[Tilt]], ...]
) -> Program:
    """For `on_network`: from a restart and an aim to the outcome and each family's log ratios."""

    @jax.jit
    def episode(state: tuple[Dynamics, Aim], inputs: Inputs, slots: Array) -> Any:
        now, aim = widened(state, cells := width((state, inputs)))
        setup = set_up(now, *inputs, structure, shape)
        return widened(_Episode(setup, dict(kinds), aim, slots).play(now), cells)

    return Program(episode, under_vmap(episode))


class _Episode:
    """The slots of an episode under one aim."""

    def __init__(self, setup: Setup, kinds: dict[str, type[Tilt]], aim: Aim, slots: Array) -> None:
        self.setup, self.kinds, self.aim, self.slots = setup, kinds, aim, slots
        self.own, scenario = setup.lanes["urllc"], setup.scenario
        (source,), present = self.own.sources, self.own.rows.present
        load = source.link.load_per_ms if present is None else source.link.load_per_ms * present
        self.models = {
            "traffic": (source.model, source.link._replace(load_per_ms=load)),
            "fading": (scenario.fading, setup.homes.get("urllc")),
            "interference": (scenario.interference, self.own.link),
        }
        self.has_retries = "retries" in aim.options

    def play(self, now: Dynamics) -> tuple[Outcome, dict[str, Array]]:
        """The outcome, and [users, options] the log ratios by family."""
        scenario, lane, cells = self.setup.scenario, self.own.lane, width(now.slot)
        keys = draws.slot_keys(now.key, jnp.int32(-3), len(self.models))
        states = {
            name: self._tilt(name, "start", key, self.aim)
            for name, key in zip(self.models, keys, strict=True)
            if name in self.kinds
        }
        if self.has_retries:
            states["retries"] = retries.start(scenario)[..., None]
        shapes = (len(CAUSES), lane.rows), (lane.rows,), (len(lane.bins) - 1,)
        none = jnp.zeros(1, jnp.int32)
        nothing = Outcome._make([*(jnp.zeros((*shape, 1)) for shape in shapes), none, none])

        def turn(done: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            before, states, outcome = carry
            now, states, played = self._step(before, states, self.slots - 1 - done)
            return now, *widened((states, self._outcome(before, now, played, outcome)), cells)

        start = loops.opened(now, self.setup), *widened((states, nothing), cells)
        _, states, outcome = lax.fori_loop(0, self.slots[0], turn, start)
        log_ratios = each_cell(retries.log_ratios, states["retries"]) if self.has_retries else {}
        for name in self.kinds:
            log_ratios |= self._tilt(name, "log_ratios", states[name])
        return outcome, log_ratios

    def _tilt(self, name: str, method: str, *args: Any) -> Any:
        def one_cell(model: Any, link: Any, slots: Array, *args: Any) -> Any:
            return getattr(self.kinds[name](model, link, slots), method)(*args)

        return each_cell(one_cell, *self.models[name], self.slots, *args)

    def _step(
        self, before: Dynamics, states: dict[str, Any], left: Array
    ) -> tuple[Dynamics, dict[str, Any], slot.Played]:
        """`slot.step`, with the tilts' draws in place of the models'. `left` slots are to come."""
        setup, keys, states, values = self.setup, keys_of(before), dict(states), {}
        for name in self.kinds:
            key = getattr(keys["urllc"], name)
            states[name], values[name] = self._tilt(name, "step", key, states[name], self.aim, left)
        now, drawn = draw(before, keys, setup)
        changes = {}
        if "traffic" in values:
            changes["arrived"] = values["traffic"].astype(jnp.int32)
        if "interference" in values:
            changes["interference_w"] = values["interference"]
        if "fading" in values:
            home = next(home for home in setup.structure.homes if home.name == "urllc")
            _, mean_db = mean_gain_db(before, keys["urllc"].channel, home, setup)
            changes["gain"] = per_watt(mean_db, self.own)[:, None] * values["fading"]
            still = now.users["urllc"]._replace(fading=before.users["urllc"].fading)
            now = now._replace(users=now.users | {"urllc": still})  # so its draws are not compiled
        if self.has_retries:
            floor = functools.partial(retries.floor, setup.scenario)
            changes["failure_floor"] = each_cell(floor, self.aim, left)
        drawn["urllc"] = drawn["urllc"]._replace(**changes)
        now, played = slot.play(now, drawn, keys, setup)
        if self.has_retries and played.urllc is not None:
            record = functools.partial(retries.recorded, setup.scenario)
            states["retries"] = each_cell(record, states["retries"], played.urllc.attempts, left)
        return now, states, played

    def _outcome(
        self, before: Dynamics, after: Dynamics, played: slot.Played, last: Outcome
    ) -> Outcome:
        lane, total = self.own.lane, tallies.tally(before, after, played, self.setup)["urllc"]
        lost = (tallies.expected_by_cause(total, 0) if lane.draws_errors else total["lost"]) * 1.0
        backlog, climb = last.backlog, last.climb
        if lane.longest > 1 and played.urllc is not None:
            packets, queue = played.urllc.packets, after.lanes["urllc"].queue
            waited = tallies.delivered_by_age(packets, lane.bins[:2], self.own, queue)[:, 1]
            is_calm = ticks.clocks(lane, before.slot).get("can_send", True) & ~waited.any(axis=1)
            overflows = tallies.by_cause(packets, axis=1)[:, _OVERFLOWS].any(axis=(1, 2))
            for mini in range(MINI_SLOTS):
                backlog = jnp.where(is_calm[mini], 0, backlog + 1)
                climb += (climb == 0) * overflows[mini] * backlog
                climb = jnp.where(is_calm[mini], 0, climb)
        departed = total["later"][0] + total["lost"].sum(axis=0)
        later = total["later"].sum(axis=1)
        if (rest := total.get("much_later")) is not None:
            later = jnp.concatenate([later, rest.value().sum(axis=1)])
        return Outcome(lost, departed.astype(float), later.astype(float), backlog, climb)
