"""What the rounds of tilted episodes have shown so far."""

from typing import Any

import jax
import numpy as np

from jaxran.cell.delivery import CAUSES
from jaxran.rare.evidence import Estimates, Evidence, Findings, by_cause
from jaxran.rare.flows import ESTIMATED_FLOW, deadlines_ms
from jaxran.rare.runner import Runner
from jaxran.rare.sampling import Tally
from jaxran.rare.sums import Sums, added
from jaxran.rare.tilts import catalog

SMALLEST_LOSS = 1e-13  # that is estimated, since the ladders of tilts end about here
_EPISODES_PER_USER, _FEWEST_EPISODES = 50, 500
_MOST_FOR_LIGHT_LOADS = 25  # times as many
_TAIL = 0.0125  # half of a 95 % interval's, since the rounds stop when they like what they see


def _episodes_to_reach(users: int) -> int:
    """The episodes after which the tilts have been aimed at each of a drop's users often enough."""
    return max(_EPISODES_PER_USER * users, _FEWEST_EPISODES)


class Ledger:
    """Each drop's sums over its episodes, and the evidence on the mean loss.

    How many episodes a drop gets depends on what it has shown, so the mean of the drops' own
    estimates would lean low. The mean rests on the rounds in which every drop ran, each with a
    weight that was fixed before it.
    """

    mean: Evidence  # [deadlines]
    causes: np.ndarray  # [causes] the packets that it counts as lost
    weight: float  # of its rounds together

    def __init__(self, runner: Runner) -> None:
        self.runner, scenario = runner, runner.scenario
        self.loads = runner.senders[ESTIMATED_FLOW].loads
        self.shape, self.deadlines = self.loads.shape, len(deadlines_ms(scenario, ESTIMATED_FLOW))
        self.enough = _episodes_to_reach(int(np.count_nonzero(self.loads, axis=(1, 2)).max()))
        if {"packets", "fades"} <= catalog.families(scenario).keys():
            # A fade harms only a user with a packet, and under a light load few episodes have both.
            lightest = self.loads.min(where=self.loads > 0, initial=1)
            self.enough = round(self.enough * min(1 / lightest, _MOST_FOR_LIGHT_LOADS))
        self.episodes = np.zeros(runner.drops, int)
        self.tally = Tally(
            users=Sums.zeros(self.shape),
            late=Sums.zeros((runner.drops, self.deadlines)),
            causes=np.zeros((*self.shape[:2], len(CAUSES), scenario.urllc_users)),  # type: ignore[arg-type]
            long_climbs=Sums.zeros(self.shape[:2]),
            still_climbing=np.zeros(self.shape[:2]),  # type: ignore[arg-type]
            credit=None,  # type: ignore[arg-type]
        )
        self.forget(np.ones(runner.drops, bool))

    def add(self, tally: Tally, episodes: np.ndarray, weight: float) -> None:
        """Enter a round. It counts for the mean with that `weight`, which may be 0."""
        if self.runner.scenario.network_cells:  # every cell holds the network's
            tally = tally._replace(late=Sums(*(field[:, 0] for field in tally.late)))
        tally = tally._replace(credit=None)  # type: ignore[arg-type]
        tally = jax.tree.map(lambda new, old: new.reshape(old.shape), tally, self.tally)
        self.tally, self.episodes = added(self.tally, tally), self.episodes + episodes
        if weight:
            scale = weight / episodes[:, None]
            evidence = Evidence.of(tally.late, episodes[:, None], scale=scale)
            self.mean, self.weight = self.mean.plus(evidence.pooled()), self.weight + weight
            self.causes += np.sum(scale * tally.causes.sum(axis=(1, 3)), axis=0)

    def forget(self, drops: np.ndarray) -> None:
        """Drop what is known of these drops, and so of the mean."""
        for leaf in (*jax.tree.leaves(self.tally), self.episodes):
            leaf[drops] = 0
        self.mean = Evidence.of(Sums.zeros(self.deadlines), 0)
        self.causes, self.weight = np.zeros(len(CAUSES)), 0.0

    def findings(self, too_short: np.ndarray) -> Findings:
        """The estimates so far. None is settled in the drops whose episodes are `too_short`."""
        tally, undrawn = self.tally, self.runner.undrawn(ESTIMATED_FLOW)
        each: Any = np.s_[:, None, None]
        users = _found(
            Evidence.of(tally.users, self.episodes[each]), undrawn[each], too_short[each]
        )
        late = _found(self.mean, undrawn.mean(), too_short.any())
        return Findings(
            users,
            late,
            by_cause(np.swapaxes(tally.causes, 2, 3), tally.users.packets, users.mean),
            by_cause(self.causes, self.mean.packets[-1], late.mean[-1]),
        )


def _found(evidence: Evidence, undrawn: Any, too_short: Any) -> Estimates:
    loss = evidence.estimates(undrawn, (_TAIL, _TAIL))
    is_found = evidence.lost > SMALLEST_LOSS * evidence.packets
    return loss._replace(settled=loss.settled & is_found & ~too_short)
