"""The state of a drop's channel and traffic at another time.

A user keeps what is fixed in real life: its place, its log, and its phase against the frame.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxran.radio import Periodic, Trace
from jaxran.radio.channel.trace import Cursor
from jaxran.radio.model import Link, hook

_SECOND = 1000


def channel_later(state: Any, key: Array, time: Array, link: Link) -> Any:
    """The drop's channel after `time` slots, an unsigned integer."""
    model = link.scenario.channel
    if link.scenario.layout is not None:
        return state
    if isinstance(model, Trace):
        return _cursor_later(model, state, time)
    return later(key, state, link) if (later := hook(model, "later")) else state


def traffic_later(state: Any, fresh: Any, key: Array, link: Link) -> Any:
    """The traffic in slot `link.slot`, given its state in the drop and one drawn afresh."""
    model = link.scenario.traffic
    if not isinstance(model, Periodic):
        return later(key, state, link) if (later := hook(model, "later")) else fresh
    phase = (state.phase + _turns(link.scenario.loads_per_ms(), link.slot)) % 1
    return fresh._replace(phase=phase, sent=model.has_arrived(fresh.key, fresh.cycle, phase, link))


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
