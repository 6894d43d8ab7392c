"""`sample`: weighted sums over the tilted episodes of one drop, as a pure function.

An episode restarts the drop, warms up, and has its last slot measured. The slot is the simulator's
own. Its arrays end in an axis of cells, and the tilts, which serve one cell, are mapped over it.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell import loops, slot, tallies, ticks
from jaxran.cell.delivery import CAUSES
from jaxran.cell.draw import draw, keys_of, mean_gain_db, per_watt
from jaxran.cell.lanes import LANES, Structure, structure_of
from jaxran.cell.setup import Setup, set_up
from jaxran.cell.state import Dynamics
from jaxran.cell.timeline import CellState, Inputs, Program, checked, on_network
from jaxran.ops import draws
from jaxran.ops.cells import each_cell, under_vmap, widened, width
from jaxran.radio.grid import MINI_SLOTS, Shape
from jaxran.rare.episode import FILLING
from jaxran.rare.restarts import restart
from jaxran.rare.sums import Sums, lost_or_late, summed
from jaxran.rare.tilts import Aim, Tilt, catalog
from jaxran.rare.tilts.mixture import Mixture, choose, weigh
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

OVERFLOWS = ("prbs", "power", "buffer", "cces")
_OVERFLOWS = [CAUSES.index(cause) for cause in OVERFLOWS]


class Tilted(NamedTuple):
    """What a drop's episodes showed."""

    late: Sums  # [deadlines] counting as lost what came after each
    parts: Array  # [parts, users] weighted packets lost, as in `counting.PARTS`
    slow_overflows: Sums  # [] among the overflows, those that took most of an episode
    still_filling: Array  # [] weighted episodes that ended in a long backlog with no loss
    credit: Mixture  # each choice's part in the losses, for tuning


class _Outcome(NamedTuple):
    """An episode's last slot, before any weight."""

    lost: Array  # [parts, users] with last attempts' chances of failing in place of their draws
    packets: Array  # [] delivered or lost
    later: Array  # [bins] delivered in this bin of latencies or a later one
    backlog: Array  # [] mini-slots since the last one in which no packet that had waited was sent
    filled_in: Array  # [] that count when this backlog first overflowed; 0 if it has not


def sample(
    key: Array,
    drop: CellState,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: Mapping[str, Any],
    shape: Shape,
    numbers: tuple[Array, Array, Array],
    mixture: Mixture,
) -> Tilted:
    """Play episodes of a drop from `init`, for the flow named urllc. Call this under `jit`.

    `numbers` are that of the first episode, how many to play, and the slots of each.
    """
    first, episodes, slots = numbers
    drop, inputs, shape = checked(drop, scenario, config, shape, tuple(map(schedulers.get, LANES)))
    kinds, mixture = catalog.tilts_of(scenario), jax.tree.map(lambda x: x.astype(float), mixture)
    play = _player(structure_of(scenario), shape, tuple(kinds.items()))  # type: ignore[arg-type]

    def episode(number: Array) -> Tilted:
        aim_key, restart_key = draws.slot_keys(key, number, 2)
        # Only the last slot is measured, so it must be any of the frame's.
        now = restart(drop.dynamics, restart_key, scenario, inputs.schedulers, in_step=False)
        state = now, choose(aim_key, mixture)
        outcome, log_ratios = on_network(play, scenario, inputs, state, slots)
        weight, drawn_by = weigh(mixture, log_ratios)
        lost, overflow = outcome.lost[:-1].sum(), outcome.lost[jnp.array(_OVERFLOWS)].sum()
        long = FILLING * MINI_SLOTS * slots
        return Tilted(
            late=Sums.of(lost_or_late(lost, outcome.later), outcome.packets, weight),
            parts=weight * outcome.lost,
            slow_overflows=Sums.of(overflow * (outcome.filled_in > long), overflow, weight),
            still_filling=weight * ((outcome.filled_in == 0) & (outcome.backlog > long)),
            credit=jax.tree.map(lambda chance: weight * lost * chance, drawn_by),
        )

    return summed(episode, first, episodes)


@functools.lru_cache(maxsize=64)
def _player(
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
        self.own = setup.lanes["urllc"]
        (source,), present = self.own.sources, self.own.rows.present
        load = source.link.load_per_ms if present is None else source.link.load_per_ms * present
        self.models = {
            "traffic": (source.model, source.link._replace(load_per_ms=load)),
            "fading": (setup.scenario.fading, setup.homes.get("urllc")),
        }

    def play(self, now: Dynamics) -> tuple[_Outcome, dict[str, Array]]:
        """The outcome, and [users, options] the log ratios by family."""
        cells, keys = width(now.slot), draws.slot_keys(now.key, jnp.int32(-3), len(self.kinds))
        each, lane = zip(self.kinds, keys, strict=True), self.own.lane
        states = {name: self._tilt(name, "start", key, self.aim) for name, key in each}
        shapes, none = [(len(CAUSES) + 1, lane.rows), (), (len(lane.bins) - 1,)], jnp.zeros(1, int)
        nothing = _Outcome._make([*(jnp.zeros((*shape, 1)) for shape in shapes), none, none])

        def turn(done: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            before, states, outcome = carry
            now, states, played = self._step(before, states, self.slots - 1 - done)
            return now, *widened((states, self._outcome(before, now, played, outcome)), cells)

        start = loops.opened(now, self.setup), *widened((states, nothing), cells)
        _, states, outcome = lax.fori_loop(0, self.slots[0], turn, start)
        ratios = (self._tilt(name, "log_ratios", states[name]) for name in self.kinds)
        return outcome, {name: value for each in ratios for name, value in each.items()}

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
        if "fading" in values:
            home = next(home for home in setup.structure.homes if home.name == "urllc")
            _, mean_db = mean_gain_db(before, keys["urllc"].channel, home, setup)
            changes["gain"] = per_watt(mean_db, self.own)[:, None] * values["fading"]
        drawn["urllc"] = drawn["urllc"]._replace(**changes)
        now, played = slot.play(now, drawn, keys, setup)
        return now, states, played

    def _outcome(
        self, before: Dynamics, after: Dynamics, played: slot.Played, last: _Outcome
    ) -> _Outcome:
        begun = tallies.under_way(before, self.setup)
        lane, total = self.own.lane, tallies.tally(begun, after, played, self.setup)["urllc"]
        lost = (tallies.expected_by_cause(total, 0) if lane.draws_errors else total["lost"]) * 1.0
        lost = jnp.concatenate([lost, total.get("extrapolated", 0 * lost[0])[None]])
        backlog, filled_in = last.backlog, last.filled_in
        if lane.longest > 1 and played.urllc is not None:
            packets, queue = played.urllc.packets, after.lanes["urllc"].queue
            waited = tallies.delivered_by_age(packets, lane.bins[:2], self.own, queue)[:, 1]
            is_calm = ticks.clocks(lane, before.slot).get("can_send", True) & ~waited.any(axis=1)
            overflows = tallies.by_cause(packets, axis=1)[:, _OVERFLOWS].any(axis=(1, 2))
            for mini in range(MINI_SLOTS):
                backlog = jnp.where(is_calm[mini], 0, backlog + 1)
                filled_in += (filled_in == 0) * overflows[mini] * backlog
                filled_in = jnp.where(is_calm[mini], 0, filled_in)
        departed = (total["later"][0] + total["lost"].sum(axis=0)).sum(axis=0)
        later = total["later"].sum(axis=1)
        if (rest := total.get("much_later")) is not None:
            later = jnp.concatenate([later, rest.value().sum(axis=1)])
        return _Outcome(lost, 1.0 * departed, later.astype(float), backlog, filled_in)
