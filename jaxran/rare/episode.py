"""One episode: a restart of a drop, a warm-up, and one slot that is measured.

The slot is the simulator's own. Only its draws come from the tilts, so any scheduler runs in it.
Plain runs restart and are measured in the same way, by `restart` and `departures`.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell import slot
from jaxran.cell.draw import Channel, Draws, draw_channel, keys_of, mean_gain
from jaxran.cell.record import CAUSES
from jaxran.cell.state import SLICES, Dynamics, fresh, link_of, with_schedulers
from jaxran.cell.timeline import CellState, redraw
from jaxran.ops import draws
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import CELLS_AXIS, hook
from jaxran.rare import clocks
from jaxran.rare.mixture import Mixture, choose, weigh
from jaxran.rare.tilts import Aim, Tilt, catalog, recent_slots, retries
from jaxran.scenario import Scenario

_DEADLINES_OF_HISTORY = 3
_SLOTS_FOR_A_STATE = 16
_SMALL_PERIODS = 720_720  # a multiple of every period up to 16 slots
_LONG_CLIMB = 2 / 3  # of the episode
_PRBS, _POWER, _DECODING = map(CAUSES.index, ("prbs", "power", "decoding"))


class Outcome(NamedTuple):
    """An episode's last slot, before any weight."""

    lost: Array  # [causes, users] with last attempts' chances of failing in place of their draws
    packets: Array  # [users] delivered or lost
    delivered: Array  # [ages] after waiting at least 0, 1, 2 ... mini-slots
    backlog: Array  # [] mini-slots since the last one in which no packet that had waited was sent
    climb: Array  # [] that count when this backlog first overflowed; 0 if it has not

    def overflow(self) -> Array:
        """The packets lost for want of PRBs or power."""
        return jnp.sum(self.lost[_PRBS] + self.lost[_POWER])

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
    states = _SLOTS_FOR_A_STATE * any(hook(scheduler, "init") for scheduler in schedulers)
    return max(scenario.is_coupled + reports + life, queue, states + life)


def restart(drop: CellState, key: Array, scenario: Scenario) -> CellState:
    """A state from `init` at a random time, with empty queues and all that is random drawn anew."""
    fresh_key, time_key = draws.slot_keys(key, jnp.int32(0), 2)
    state, floats = redraw(drop, fresh_key, scenario), scenario.as_floats()

    def moved(drop: Dynamics, now: Dynamics) -> Dynamics:
        return _at_another_time(drop, now, time_key, floats)

    move = jax.vmap(moved) if scenario.network_cells else moved
    return state._replace(dynamics=move(drop.dynamics, state.dynamics))


def departures(played: slot.Slot) -> tuple[Array, Array, Array]:
    """The first three fields of a slot's `Outcome`."""
    lost, attempts = played.lost_by_cause.astype(float), played.attempts
    if attempts is not None:
        certain = lost[:, _DECODING] - attempts.failed * attempts.last
        lost = lost.at[:, _DECODING].set(certain + attempts.error * attempts.last)
    packets = (played.delivered[:, 0] + played.lost).sum(axis=0)
    delivered = played.delivered.sum(axis=(0, 2))
    return lost.sum(axis=0), packets.astype(float), delivered.astype(float)


class Episodes:
    """Plays episodes of `slots` slots around the users of `drop`, one cell's state."""

    def __init__(self, drop: Dynamics, setup: slot.Setup, slots: Array) -> None:
        self.drop, self.setup, self.slots, self.scenario = drop, setup, slots, setup.scenario
        _, link = slot.links_of(drop, setup)
        self.tilts: dict[str, Tilt] = {
            name: kind(model, link, slots)
            for name, (kind, model) in catalog.tilts_of(setup.scenario).items()
        }
        self.has_retries = bool(retries.families(setup.scenario))

    def play(self, key: Array, mixture: Mixture) -> tuple[Outcome, Array, Mixture]:
        """The outcome, its weight, and the chance that each choice of the mixture drew it.

        The cells of a network must be given the same key.
        """
        scenario, is_coupled = self.scenario, bool(self.scenario.network_cells)
        aim_key, time_key, cells_key = draws.slot_keys(key, jnp.int32(0), 3)
        aim = choose(aim_key, mixture, is_coupled)
        cell = lax.axis_index(CELLS_AXIS) if is_coupled else jnp.int32(0)
        fresh_key, *tilt_keys = draws.slot_keys(cells_key, cell, 1 + len(self.tilts))
        now = fresh(
            fresh_key, scenario, {name: getattr(self.drop, name).channel for name in SLICES}
        )
        now = with_schedulers(now, scenario, {"embb": self.setup.embb, "urllc": self.setup.urllc})
        now = _at_another_time(self.drop, now, time_key, scenario)
        plain = {
            "traffic": now.traffic,
            "fading": now.urllc.fading,
            "interference": now.urllc.interference,
        }
        states = {
            name: tilt.start(key, plain[name], aim)
            for key, (name, tilt) in zip(tilt_keys, self.tilts.items(), strict=True)
        }
        if self.has_retries:
            states["retries"] = retries.start(scenario)
        now = now._replace(traffic=(), urllc=now.urllc._replace(fading=()))
        users, none = scenario.urllc_users, jnp.int32(0)
        nothing = Outcome(
            jnp.zeros((len(CAUSES), users)), jnp.zeros(users), jnp.zeros(scenario.ages), none, none
        )

        def turn(done: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            now, states, outcome = carry
            now, states, played = self._step(now, states, aim, self.slots - 1 - done)
            return now, states, _outcome(played, outcome)

        _, states, outcome = lax.fori_loop(0, self.slots, turn, (now, states, nothing))
        log_ratios = retries.log_ratios(states["retries"]) if self.has_retries else {}
        for name, tilt in self.tilts.items():
            log_ratios |= tilt.log_ratios(states[name])
        return outcome, *weigh(mixture, log_ratios, is_coupled)

    def _step(
        self, now: Dynamics, states: dict[str, Any], aim: Aim, left: Array
    ) -> tuple[Dynamics, dict[str, Any], slot.Slot]:
        """`slot.step`, with URLLC's draws from the tilts."""
        keys, (embb_link, link) = keys_of(now), slot.links_of(now, self.setup)
        embb, embb_channel = draw_channel(now.embb, keys.embb, embb_link)
        channel, mean = mean_gain(now.urllc.channel, keys.urllc.channel, link)
        own_keys = {
            "traffic": keys.traffic,
            "fading": keys.urllc.fading,
            "interference": keys.urllc.interference,
        }
        states, values = dict(states), {}
        for name, tilt in self.tilts.items():
            states[name], values[name] = tilt.step(own_keys[name], states[name], aim, link, left)
        urllc = now.urllc._replace(channel=channel)
        if self.scenario.is_coupled:  # the slot calls that model again
            urllc = urllc._replace(interference=states["interference"])
        drawn = Draws(
            embb=embb_channel,
            urllc=Channel(mean[:, None] * values["fading"], values.get("interference")),
            arrived=values["traffic"].astype(jnp.int32),
            failure_floor=retries.floor(aim, self.scenario, left) if self.has_retries else None,
        )
        now = now._replace(embb=embb, urllc=urllc)
        now, played = slot.play(now, drawn, keys, (embb_link, link), self.setup)
        if self.has_retries and played.attempts is not None:
            states["retries"] = retries.recorded(
                states["retries"], played.attempts, self.scenario, left
            )
        return now, states, played


def _at_another_time(drop: Dynamics, now: Dynamics, key: Array, scenario: Scenario) -> Dynamics:
    """A fresh state of one cell, moved to a random time. A network's cells share `key`."""
    time, _ = draws.threefry(key, jnp.uint32(0), jnp.uint32(0))
    number = (time % _cycle(scenario)).astype(jnp.int32)
    traffic_key, *keys = draws.slot_keys(now.key, jnp.int32(-2), 1 + len(SLICES))
    for name, own in zip(SLICES, keys, strict=True):
        radio, link = getattr(now, name), link_of(scenario, name)._replace(slot=number)
        channel = clocks.channel_later(radio.channel, own, time, link)
        now = now._replace(**{name: radio._replace(channel=channel)})
    link = link_of(scenario, "urllc")._replace(slot=number, channel=now.urllc.channel)
    traffic = clocks.traffic_later(drop.traffic, now.traffic, traffic_key, link)
    return now._replace(slot=number, traffic=traffic)


def _cycle(scenario: Scenario) -> int:
    """Slots that hold whole cycles of the reports, the TDD frame and any short one of a model."""
    frame = len(scenario.phy.timing().downlink) // MINI_SLOTS
    cycle = math.lcm(frame, getattr(scenario.phy, "report_period_ms", 1))
    longer = math.lcm(cycle, _SMALL_PERIODS)
    return longer if longer < 2**24 else cycle


def _outcome(played: slot.Slot, before: Outcome) -> Outcome:
    backlog, climb = before.backlog, before.climb
    if played.delivered.shape[1] > 1:
        is_calm = played.urllc_problem.usable.any(axis=1) & ~played.waited.any(axis=1)
        overflows = (played.lost_by_cause[:, _PRBS] + played.lost_by_cause[:, _POWER]).any(axis=1)
        for mini in range(MINI_SLOTS):
            backlog = jnp.where(is_calm[mini], 0, backlog + 1)
            climb = jnp.where(is_calm[mini], 0, climb + (climb == 0) * overflows[mini] * backlog)
    return Outcome(*departures(played), backlog, climb)
