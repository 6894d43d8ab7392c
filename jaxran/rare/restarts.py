"""A drop at another time, where every run and every episode starts.

A user keeps what is fixed in real life: its place, its log, and its phase against the frame.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell.lanes import clock_of
from jaxran.cell.state import Dynamics, each_its_own, fresh, reader, start, with_schedulers
from jaxran.ops import draws
from jaxran.radio import Periodic, Trace
from jaxran.radio.channel.trace import Cursor
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import CELLS_AXIS, Link, hook
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig, shape_of

_SECOND = 1000
_SMALL_PERIODS = 720_720  # a multiple of every period up to 16 slots


def in_each_cell(function: Callable[..., Any], scenario: Scenario) -> Callable[..., Any]:
    """A function of one cell, mapped over a network's cells if they are coupled."""
    return jax.vmap(function, axis_name=CELLS_AXIS) if scenario.network_cells else function


def restart(
    drop: Dynamics,
    key: Array,
    scenario: Scenario,
    schedulers: Mapping[str, Any],
    tapes: Mapping[tuple[str, str], draws.Tape] = {},
    in_step: bool = True,
) -> Dynamics:
    """A drop from `init` at a random time, with empty queues and all that is random drawn anew.

    `in_step`, it starts with a TDD frame, so that a batch can skip the ticks that go the other
    way. `tapes` are those of `fresh`.
    """
    scenario, (cells_key, time_key) = scenario.as_floats(), draws.slot_keys(key, jnp.int32(0), 2)
    step = frame_slots(scenario) if in_step else 1
    time, _ = draws.threefry(time_key, jnp.uint32(0), jnp.uint32(0))

    def one_cell(drop: Dynamics, tapes: Any) -> Dynamics:
        cell = jax.lax.axis_index(CELLS_AXIS) if scenario.network_cells else jnp.int32(0)
        now = fresh(draws.slot_keys(cells_key, cell, 1)[0], scenario, drop.channels(), 0, tapes)
        return _moved(drop, with_schedulers(now, scenario, schedulers), time, step, scenario)

    return in_each_cell(one_cell, scenario)(drop, tapes)


@functools.lru_cache(maxsize=16)
def starts_alike(scenario: Scenario, config: SliceConfig) -> bool:
    """Whether the channel's state moves on, and has no `later` to take it to another time."""
    model, moves = scenario.channel, list[bool]()
    is_known = isinstance(model, Trace) or type(model).__module__.startswith("jaxran.")
    if scenario.layout is not None or is_known or hook(model, "later") or not hook(model, "init"):
        return False
    floats, config = scenario.as_floats(), config.fitted(scenario)

    def call_once(key: Array) -> None:
        grid = floats.phy.grid(floats, config, shape_of(config, scenario))
        read, channels = reader(floats), start(key, floats)[0].channels()
        for home in read.structure.homes:
            state, band = channels[home.name], getattr(grid, clock_of(home.name))
            link = read.of_home(home, state)._replace(band=band, prb_center_mhz=band.center_mhz)
            new, _ = floats.channel(key, state, link)
            moves.extend(jax.tree.leaves(jax.tree.map(lambda a, b: a is not b, new, state)))

    jax.eval_shape(call_once, jax.random.key(0, impl="threefry2x32"))
    return any(moves)


def frame_slots(scenario: Scenario) -> int:
    """The slots after which the TDD pattern repeats."""
    return len(scenario.phy.timing().can_send) // MINI_SLOTS


def _moved(drop: Dynamics, now: Dynamics, time: Array, step: int, scenario: Scenario) -> Dynamics:
    """A fresh state of one cell, after `time` slots, an unsigned integer."""
    read, slot = reader(scenario), (time % _cycle(scenario)).astype(jnp.int32) // step * step
    users, lanes = dict(now.users), dict(now.lanes)
    keys = iter(draws.slot_keys(now.key, jnp.int32(-2), len(users) + len(lanes)))
    for home in read.structure.homes:
        old = users[home.name]
        link = read.of_home(home, old.channel)._replace(slot=slot)
        users[home.name] = old._replace(channel=_channel(old.channel, next(keys), time, link))
    now = now._replace(slot=slot, users=users)
    for lane in read.structure.lanes:
        sources = read.sources(lane, read.of_lane(lane, now.channels())._replace(slot=slot))
        states = drop.lanes[lane.name].traffic, lanes[lane.name].traffic
        each = zip(sources, *states, each_its_own(next(keys), len(sources)), strict=True)
        traffic = tuple(_traffic(s.model, old, new, key, s.link) for s, old, new, key in each)
        lanes[lane.name] = lanes[lane.name]._replace(traffic=traffic)
    return now._replace(lanes=lanes)


def _cycle(scenario: Scenario) -> int:
    """Slots that hold whole cycles of the reports, the TDD frame and any short one of a model."""
    cycle = math.lcm(frame_slots(scenario), getattr(scenario.phy, "report_period_ms", 1))
    longer = math.lcm(cycle, _SMALL_PERIODS)
    return longer if longer < 2**24 else cycle


def _channel(state: Any, key: Array, time: Array, link: Link) -> Any:
    model = link.scenario.channel
    if link.scenario.layout is not None:
        return state
    if isinstance(model, Trace):
        return _cursor_later(model, state, time)
    return later(key, state, link) if (later := hook(model, "later")) else state


def _traffic(model: Any, state: Any, new: Any, key: Array, link: Link) -> Any:
    """The traffic in slot `link.slot`, given its state in the drop and one drawn afresh."""
    if not isinstance(model, Periodic):
        return later(key, state, link) if (later := hook(model, "later")) else new
    phase = (state.phase + _turns(link.load_per_ms, link.slot)) % 1
    return new._replace(phase=phase, sent=model.has_arrived(new.key, new.cycle, phase, link))


def _turns(per_ms: Any, slots: Array) -> Array:
    """The part of a cycle that `slots` add. Rounding must not move a cycle that fits a second."""
    seconds, rest = jnp.divmod(slots, _SECOND)
    per_second = jnp.asarray(per_ms, float) * _SECOND
    excess = per_second - jnp.round(per_second)
    excess = jnp.where(jnp.abs(excess) <= 3e-7 * per_second, 0, excess)
    return (seconds * excess % 1 + rest * per_ms % 1) % 1


def _cursor_later(trace: Trace, at: Cursor, time: Array) -> Cursor:
    """Every user moves on by the same time, around its own log."""
    row_ms = jnp.asarray(trace.row_ms, jnp.uint32)
    ends = jnp.cumsum(row_ms)
    starts = ends - row_ms
    opens, length = starts[at.first], ends[at.last] - starts[at.first]
    played = starts[at.row] + at.played_ms.astype(jnp.uint32) - opens
    now = opens + (played + time % length) % length
    row = jnp.searchsorted(ends, now, side="right").astype(jnp.int32)
    return at._replace(row=row, played_ms=(now - starts[row]).astype(jnp.int32))
