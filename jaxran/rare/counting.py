"""`count`: sums over plain runs of one drop's timeline, as a pure function.

A run restarts the drop at another time, warms up, and is then measured in two halves. Runs are
independent of each other, whatever happens within one.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.cell.meters import Field, Meter
from jaxran.cell.timeline import CellState, advance, init
from jaxran.ops import draws
from jaxran.radio.grid import Shape
from jaxran.rare.episode import departures, restart
from jaxran.rare.sampling import Sums, added
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

HALF = 3  # the slots of each measured half, for each slot of the warm-up
RUN = 1 + 2 * HALF  # and those of the whole run


class Departures(Meter):
    """The packets that leave their queues, with each last attempt's chance of failing as a loss."""

    fields: ClassVar = {
        "lost": Field("packets", "Packets lost in a slot", axes=("cause", "urllc_user")),
        "packets": Field("packets", "Packets delivered or lost in a slot", axes=("urllc_user",)),
        "delivered": Field("packets", "Packets delivered at this age or later", axes=("age",)),
    }

    def tally(self, slot: Any) -> dict[str, Any]:
        return dict(zip(self.fields, departures(slot), strict=True))


class Drift(NamedTuple):
    """How the second halves of runs differ from the first. Fields are [2]: losses, then waits."""

    rise: Array
    rise_squared: Array
    total: Array  # of both halves


class Count(NamedTuple):
    """What a drop's runs showed. A cell that stands alone has an axis of cells too."""

    users: Sums  # [cells, users]
    late: Sums  # [ages] of the whole drop, counting as lost what waited 1, 2 ... mini-slots or more
    causes: Array  # [cells, causes, users] packets lost
    drift: Drift


def count(
    key: Array,
    drop_key: Array,
    scenario: Scenario,
    config: SliceConfig,
    numbers: tuple[Array, Array, Array],
    shape: Shape,
    **schedulers: Any,
) -> Count:
    """Play runs of the drop that `init` makes of `drop_key`. Call this under `jit`.

    `numbers` are that of the first run, how many to play, and the slots of each, a multiple of
    `RUN`.
    """
    first, runs, slots = numbers
    scenario = scenario.replace(meter=Departures())
    drop, stretches = (
        init(drop_key, scenario, **schedulers),
        slots // RUN * jnp.int32([1, HALF, HALF]),
    )

    def stretch(state: CellState, length: Array) -> tuple[CellState, dict[str, Array]]:
        state = advance(state.clear_metrics(), scenario, config, length, shape=shape, **schedulers)
        by_cell: Any = ... if scenario.network_cells else None
        return state, {name: length * mean[by_cell] for name, mean in state.metrics().extra.items()}

    @jax.jit
    def run(number: Array) -> Count:
        start = restart(drop, draws.slot_keys(key, number, 1)[0], scenario)
        _, totals = lax.scan(stretch, start, stretches)
        return _count(**{name: values[1:] for name, values in totals.items()})

    nothing = jax.tree.map(jnp.zeros_like, run.eval_shape(first))
    return lax.fori_loop(0, runs, lambda i, total: added(total, run(first + i)), nothing)


def _count(lost: Array, packets: Array, delivered: Array) -> Count:
    """One run, from the [halves, cells, ...] totals of `Departures`."""
    halves = jnp.stack([lost.sum(axis=(1, 2, 3)), delivered[..., 1:].sum(axis=(1, 2))], axis=1)
    lost, packets, rise = lost.sum(axis=0), jnp.round(packets.sum(axis=0)), halves[1] - halves[0]
    late = lost.sum() + jnp.append(delivered.sum(axis=(0, 1))[1:], 0)
    return Count(
        users=Sums.of(lost.sum(axis=1), packets),
        late=Sums.of(late, packets.sum()),
        causes=lost,
        drift=Drift(rise, rise**2, halves.sum(axis=0)),
    )
