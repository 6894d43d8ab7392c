"""`sample`: weighted sums over the episodes of one drop, as a pure function."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran import checks
from jaxran.cell import timeline
from jaxran.cell.timeline import CellState
from jaxran.ops import draws
from jaxran.radio.grid import Shape
from jaxran.rare.episode import Episodes, Outcome, shortest
from jaxran.rare.mixture import Mixture, untuned
from jaxran.rare.tilts import over_network
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, guarantee, serve_first
from jaxran.settings import as_pytree
from jaxran.slices import SliceConfig

MAX_EPISODES, MAX_EPISODE_SLOTS = 1_000_000, 100_000
_A_REAL_LOSS = 0.1  # packets, before the weight


class Sums(NamedTuple):
    """Sums of weighted packets over episodes or runs: y for those lost in each, and n for all."""

    lost: Array  # y
    packets: Array  # n
    lost_squared: Array
    product: Array
    packets_squared: Array
    hits: Array  # those in which a packet was lost, or may well have been
    largest: Array  # y, in any one

    @classmethod
    def of(cls, lost: Array, packets: Array, weight: Any = 1.0) -> "Sums":
        """Those of one episode or run."""
        y, n = weight * lost, jnp.broadcast_to(weight * packets, lost.shape)
        return cls(y, n, y * y, y * n, n * n, (lost >= _A_REAL_LOSS) * 1.0, y)

    @classmethod
    def zeros(cls, shape: Any) -> "Sums":
        """Those of none, on the host."""
        return cls(*(np.zeros(shape) for _ in cls._fields))  # type: ignore[arg-type]

    def plus(self, other: "Sums") -> "Sums":
        """The sums of both sets of episodes."""
        larger = jnp.maximum if isinstance(self.largest, Array) else np.maximum
        both = Sums(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))
        return both._replace(largest=larger(self.largest, other.largest))


def added(first: Any, second: Any) -> Any:
    """Two like trees of `Sums` and of plain totals, together."""

    def add(mine: Any, theirs: Any) -> Any:
        return mine.plus(theirs) if isinstance(mine, Sums) else mine + theirs

    return jax.tree.map(add, first, second, is_leaf=lambda node: isinstance(node, Sums))


class Tally(NamedTuple):
    """What a drop's episodes showed. Coupled cells have a leading axis."""

    users: Sums  # [users]
    late: Sums  # [ages] of the whole drop, counting as lost what waited 1, 2 ... mini-slots or more
    causes: Array  # [causes, users] weighted packets lost
    long_climbs: Sums  # [] the cell's overflows, counting only those that took most of an episode
    still_climbing: Array  # [] weighted episodes that ended in a long backlog with no loss
    credit: Mixture  # each choice's part in the losses, for tuning

    def loss(self, scenario: Scenario) -> Array:
        """[users] the share of each user's packets that is lost; 0 if it had none."""
        lost, packets = self.users.lost, self.users.packets
        return (lost + scenario.undrawn_error() * (packets - lost)) / (packets + (packets == 0))


def sample(
    key: Array,
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    episodes: Any = 1000,
    *,
    embb: EmbbScheduler = guarantee,
    urllc: UrllcScheduler = serve_first,
    slots: Any = None,
    mixture: Mixture | None = None,
    importance: Any = 1.0,
    first: Any = 0,
    shape: Shape | None = None,
) -> Tally:
    """Sample the losses of one drop's users. This is a pure function, for `jit` and `vmap`.

    `users.lost / episodes` is an unbiased estimate of the packets that each user loses in the last
    slot of an episode, and `users.packets / episodes` of those that are delivered or lost in it.

    Args:
        key: A JAX key for the fading, the packets and the tilts.
        state: The drop, from `init`.
        scenario: The users, radio conditions and demands.
        config: How the band and the power are sliced.
        episodes: How many to play.
        embb: The eMBB scheduler.
        urllc: The URLLC scheduler.
        slots: The length of an episode. By default enough for late reports and a short queue.
        mixture: The chance of each tilt. By default all are tried alike.
        importance: [users] what each user's losses count for in `credit`.
        first: The number of the first episode, to go on from an earlier call with this key.
        shape: As in `advance`.

    Example:
        tally = sample(jax.random.key(1), init(jax.random.key(0), scenario), scenario, config)
        tally.loss(scenario)
    """
    checks.require(scenario.urllc_users > 0, "urllc_users is 0, so there is no loss to sample")
    slots = shortest(scenario, embb, urllc) if slots is None else slots
    valid = checks.in_range("episodes", episodes, 0, MAX_EPISODES, whole=True)
    valid &= checks.in_range("slots", slots, shortest(scenario), MAX_EPISODE_SLOTS, whole=True)
    state = state._replace(valid=state.valid & valid)
    state, config, shape = timeline.checked(state, scenario, config, shape)
    mixture = untuned(scenario) if mixture is None else mixture
    importance = jnp.broadcast_to(jnp.asarray(importance, float), mixture.aims.shape[:-1])
    numbers = jnp.int32(first), jnp.int32(episodes), jnp.int32(slots)
    schedulers = as_pytree(embb), as_pytree(urllc)
    return _sample(key, state, scenario, config, schedulers, mixture, importance, numbers, shape)


@functools.partial(jax.jit, static_argnames="shape")
def _sample(
    key: Array,
    state: CellState,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: tuple[Any, Any],
    mixture: Mixture,
    importance: Array,
    numbers: tuple[Array, Array, Array],
    shape: Shape,
) -> Tally:
    first, episodes, slots = numbers

    def one_cell(config: SliceConfig, state: CellState, mixture: Mixture, worth: Array) -> Tally:
        drop, setup, valid = timeline.prepare(state.dynamics, scenario, config, shape, *schedulers)
        player = Episodes(drop, setup, slots)
        mixture = jax.tree.map(lambda chances: chances.astype(float), mixture)

        @jax.jit
        def tally(number: Array) -> Tally:
            played = player.play(draws.slot_keys(key, number, 1)[0], mixture)
            return _tally(*played, worth, slots, scenario)

        nothing = jax.tree.map(jnp.zeros_like, tally.eval_shape(first))
        total = lax.fori_loop(0, episodes, lambda i, total: added(total, tally(first + i)), nothing)
        return checks.nan_unless(state.valid & valid, total)

    return timeline.each_cell(one_cell, scenario, config, state, mixture, importance)


def _tally(
    outcome: Outcome, weight: Array, drawn_by: Mixture, worth: Array, slots: Array, scenario: Any
) -> Tally:
    lost, overflow = outcome.lost.sum(axis=0), outcome.overflow()
    late = lost.sum() + jnp.append(outcome.delivered[1:], 0)
    late, packets, score = over_network((late, outcome.packets.sum(), worth * lost), scenario)
    return Tally(
        users=Sums.of(lost, outcome.packets, weight),
        late=Sums.of(late, packets, weight),
        causes=weight * outcome.lost,
        long_climbs=Sums.of(overflow * outcome.climbed_long(slots), overflow, weight),
        still_climbing=weight * outcome.still_climbing(slots),
        credit=jax.tree.map(lambda chance: weight * score.sum() * chance, drawn_by),
    )
