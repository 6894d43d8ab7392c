"""`sample`: weighted sums over the episodes of one drop, as a pure function."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.cell.lanes import LANES, structure_of
from jaxran.cell.timeline import CellState, checked, on_network
from jaxran.ops import draws
from jaxran.radio.grid import Shape
from jaxran.rare.episode import Outcome, player
from jaxran.rare.mixture import Mixture, choose, weigh
from jaxran.rare.restarts import in_each_cell, restart
from jaxran.rare.sums import Sums, lost_or_late, summed
from jaxran.rare.tilts import catalog, over_network
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig


class Tally(NamedTuple):
    """What a drop's episodes showed. Coupled cells have a leading axis."""

    users: Sums  # [users]
    late: Sums  # [deadlines] of the whole drop, counting as lost what came after each
    causes: Array  # [causes, users] weighted packets lost
    long_climbs: Sums  # [] the cell's overflows, counting only those that took most of an episode
    still_climbing: Array  # [] weighted episodes that ended in a long backlog with no loss
    credit: Mixture  # each choice's part in the losses, for tuning


def sample(
    key: Array,
    drop: CellState,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: Mapping[str, Any],
    shape: Shape,
    numbers: tuple[Array, Array, Array],
    mixture: Mixture,
    importance: Array,
) -> Tally:
    """Play episodes of a drop from `init`, for the flow named urllc. Call this under `jit`.

    `users.lost` over the episodes is an unbiased estimate of the packets that each user loses in an
    episode's last slot, and `users.packets` likewise of those that are delivered or lost in it.

    `numbers` are that of the first episode, how many to play, and the slots of each. `importance`
    is [users] what each user's losses count for in `credit`.
    """
    (first, episodes, slots), is_coupled = numbers, bool(scenario.network_cells)
    drop, inputs, shape = checked(drop, scenario, config, shape, tuple(map(schedulers.get, LANES)))
    kinds, mixture = catalog.tilts_of(scenario), jax.tree.map(lambda x: x.astype(float), mixture)
    play = player(structure_of(scenario), shape, tuple(kinds.items()))  # type: ignore[arg-type]

    def weighed(outcome: Outcome, log_ratios: Any, mixture: Mixture, worth: Array) -> Tally:
        for kind in kinds.values():
            log_ratios = kind.in_network(log_ratios) if is_coupled else log_ratios
        return _tally(outcome, *weigh(mixture, log_ratios, is_coupled), worth, slots, scenario)

    def episode(number: Array) -> Tally:
        aim_key, restart_key = draws.slot_keys(key, number, 2)
        aim = in_each_cell(lambda own: choose(aim_key, own, is_coupled), scenario)(mixture)
        now = restart(drop.dynamics, restart_key, scenario, inputs.schedulers)
        played = on_network(play, scenario, inputs, (now, aim), slots)
        return in_each_cell(weighed, scenario)(*played, mixture, importance.astype(float))

    return checks.nan_unless(jnp.all(drop.valid), summed(episode, first, episodes))


def _tally(
    outcome: Outcome, weight: Array, drawn_by: Mixture, worth: Array, slots: Array, scenario: Any
) -> Tally:
    lost, overflow = outcome.lost.sum(axis=0), outcome.overflow()
    late = lost_or_late(lost.sum(), outcome.later)
    late, packets, score = over_network((late, outcome.packets.sum(), worth * lost), scenario)
    return Tally(
        users=Sums.of(lost, outcome.packets, weight),
        late=Sums.of(late, packets, weight),
        causes=weight * outcome.lost,
        long_climbs=Sums.of(overflow * outcome.climbed_long(slots), overflow, weight),
        still_climbing=weight * outcome.still_climbing(slots),
        credit=jax.tree.map(lambda chance: weight * score.sum() * chance, drawn_by),
    )
