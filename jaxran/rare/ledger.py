"""What the rounds of a study have shown so far."""

from typing import Any

import jax
import numpy as np

from jaxran.cell.mini_slots import CAUSES
from jaxran.rare.evidence import Estimates, Evidence
from jaxran.rare.results import Losses
from jaxran.rare.runner import Runner
from jaxran.rare.sampling import Sums, Tally
from jaxran.rare.tilts import catalog

_EPISODES_A_USER, _FEWEST_EPISODES = 50, 500
_MOST_FOR_LIGHT_LOADS = 25  # times as many
_DECODING = CAUSES.index("decoding")


def episodes_to_rely_on(users: int) -> int:
    """The episodes after which the tilts have been aimed at each of a drop's users often enough."""
    return max(_EPISODES_A_USER * users, _FEWEST_EPISODES)


class Ledger:
    """Each drop's sums over its episodes, and the evidence on the mean loss.

    How many episodes a drop gets depends on what it has shown, so the mean of the drops' own
    estimates would lean low. The mean rests on the rounds in which every drop ran, each with a
    weight that was fixed before it.
    """

    mean: Evidence  # [ages]
    causes: np.ndarray  # [causes] the packets that it counts as lost
    weight: float  # of its rounds together

    def __init__(self, runner: Runner, target: float) -> None:
        self.runner, self.target, scenario = runner, target, runner.scenario
        self.untilted = catalog.untilted(scenario, runner.config)
        self.shape = runner.drops, runner.cells, scenario.urllc_users
        by_user = runner.drops, scenario.urllc_users
        loads = np.asarray(runner.scenarios.loads_per_ms())
        loads = loads[..., None] if scenario.load_factors is None else loads
        self.loads = np.broadcast_to(np.broadcast_to(loads, by_user)[:, None], self.shape)
        self.enough = episodes_to_rely_on(int(np.count_nonzero(self.loads, axis=(1, 2)).max()))
        if {"packets", "fades"} <= catalog.families(scenario).keys():
            # A fade harms only a user with a packet, and under a light load few episodes have both.
            lightest = self.loads.min(where=self.loads > 0, initial=1)
            self.enough = round(self.enough * min(1 / lightest, _MOST_FOR_LIGHT_LOADS))
        self.undrawn = np.broadcast_to(runner.scenarios.undrawn_error(), runner.drops)
        self.episodes, self.heaviest = np.zeros(runner.drops, int), np.ones(runner.drops)
        self.tally = Tally(
            users=_no_sums(self.shape),
            late=_no_sums((runner.drops, scenario.ages)),
            causes=np.zeros((*self.shape[:2], len(CAUSES), scenario.urllc_users)),  # type: ignore[arg-type]
            long_climbs=_no_sums(self.shape[:2]),
            still_climbing=np.zeros(self.shape[:2]),  # type: ignore[arg-type]
            credit=None,  # type: ignore[arg-type]
        )
        self.forget(np.ones(runner.drops, bool))

    def add(self, tally: Tally, episodes: np.ndarray, heaviest: np.ndarray, weight: float) -> None:
        """Enter a round. It counts for the mean with that `weight`, which may be 0."""
        if self.runner.scenario.network_cells:  # every cell holds the network's
            tally = tally._replace(late=Sums(*(field[:, 0] for field in tally.late)))
        tally = tally._replace(credit=None)  # type: ignore[arg-type]
        tally = jax.tree.map(lambda new, old: new.reshape(old.shape), tally, self.tally)
        self.tally, self.episodes = self.tally.plus(tally), self.episodes + episodes
        self.heaviest = np.where(episodes > 0, np.maximum(self.heaviest, heaviest), self.heaviest)
        if weight:
            scale = weight / episodes[:, None]
            evidence = Evidence.of(tally.late, episodes[:, None], heaviest[:, None], scale)
            self.mean, self.weight = self.mean.plus(evidence.pooled()), self.weight + weight
            self.causes += np.sum(scale * tally.causes.sum(axis=(1, 3)), axis=0)

    def forget(self, drops: np.ndarray) -> None:
        """Drop what is known of these drops, and so of the mean."""
        for leaf in (*jax.tree.leaves(self.tally), self.episodes):
            leaf[drops] = 0
        self.mean = Evidence.of(_no_sums(self.runner.scenario.ages), 0, 0)
        self.causes, self.weight = np.zeros(len(CAUSES)), 0.0

    def losses(self, slots: np.ndarray, too_short: np.ndarray) -> Losses:
        """The results so far, given each drop's length of episode."""
        scenario, cells, tally = self.runner.scenario, self.runner.cells, self.tally
        each: Any = np.s_[:, None, None]
        reach = self.episodes / self.enough * (not self.untilted)
        evidence = Evidence.of(tally.users, self.episodes[each], self.heaviest[each])
        users = evidence.estimates(reach[each], self.undrawn[each])
        late = self.mean.estimates(reach.min(), self.undrawn.mean())
        is_idle = (self.loads == 0) & (tally.users.packets == 0)
        users = _exact_zero(_unbounded(users, too_short[each]), is_idle)
        late = _exact_zero(_unbounded(late, too_short.any()), is_idle.all())
        always_misses = ~is_idle & (self.undrawn[each] >= self.target)

        def by_cell(values: np.ndarray) -> np.ndarray:
            return values.reshape(len(values) * cells, *values.shape[2:])

        user_causes = _parts(np.swapaxes(tally.causes, 2, 3), tally.users.packets, users.mean)
        return Losses(
            target=self.target,
            users=Estimates(*map(by_cell, users)),
            meets=by_cell((users.high <= self.target) & ~always_misses),
            misses=by_cell((users.low > self.target) | always_misses),
            mean=late.at(-1),
            by_cause=_parts(self.causes, self.mean.packets[-1], late.mean[-1]),
            user_causes=by_cell(user_causes),
            by_deadline=late,
            deadlines_ms=scenario.phy.timing().latency_ms(scenario.ages),
            loads_per_ms=by_cell(self.loads),
            episodes=np.repeat(self.episodes, cells),
            episode_slots=np.repeat(slots, cells),
            too_short=np.repeat(too_short, cells),
            network_cells=cells,
            untilted=self.untilted,
            slots_run=self.runner.slots_run,
        )


def _no_sums(shape: Any) -> Sums:
    return Sums(*(np.zeros(shape) for _ in Sums._fields))  # type: ignore[arg-type]


def _unbounded(losses: Estimates, where: Any) -> Estimates:
    return losses._replace(high=np.where(where, 1, losses.high), settled=losses.settled & ~where)


def _exact_zero(losses: Estimates, where: Any) -> Estimates:
    exact = Estimates(0.0, 0.0, 0.0, True)  # type: ignore[arg-type]
    return Estimates(*(np.where(where, *both) for both in zip(exact, losses, strict=True)))


def _parts(lost: np.ndarray, packets: Any, loss: Any) -> np.ndarray:
    """[..., causes] a loss by cause. What the packets lost leave of it is the undrawn error."""
    parts = lost / np.where(packets > 0, packets, np.inf)[..., None]
    rest = loss - parts.sum(axis=-1)
    parts[..., _DECODING] += np.where(rest > 1e-5 * loss, rest, 0)
    return parts
