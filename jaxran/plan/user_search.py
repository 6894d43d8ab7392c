"""Find the best config for a `UserSla`: race on cheap estimates, and confirm on fresh drops.

In the race a user's loss is the larger of what a plain run counts and what a few untuned episodes
of `jaxran.rare` estimate. Each round doubles the cells and the episodes. Only a count of plain runs
on fresh drops gives a verdict.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from jaxran.cell.batch import cells_per_sample
from jaxran.cell.delivery import CAUSES
from jaxran.cell.metrics import Metrics
from jaxran.plan.runner import ConfigRunner
from jaxran.plan.sla import FRESH, Verdict
from jaxran.plan.user_sla import RoughScore, UserScore, UserSla, gets_rate, rate_shares
from jaxran.rare import counter, mixture, study
from jaxran.rare.episode import shortest
from jaxran.rare.results import Losses, user_share
from jaxran.run.intervals import Interval, mean_interval
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig, pick

FINALISTS = 4
_ROUNDS, _KEPT = 3, 4  # a round keeps one candidate in `_KEPT`
_FEWEST_DROPS = 3
_RARE_SLOTS = 128  # of episodes, for each cell of the first round
_SHORT_STUDY = 32  # runs that a budget holds for each fresh drop, where the verdict cannot be "met"
_SAFE_SLACK = 0.5  # prefer configs that use at most half the allowed failures
_TIE = 1e-3
_PROMISE = {"met": 2, "too few slots": 1, "too few cells": 1, "not met": 0}


class UserCandidate(NamedTuple):
    """A config with a value of the link's setting, and its score in the race."""

    config: SliceConfig
    link: dict[str, float]  # the margin or the threshold, by name, if it was searched
    score: RoughScore


class Confirmation(NamedTuple):
    """One candidate on fresh cells."""

    verdict: Verdict
    score: UserScore
    losses: Losses


class UserPlan(NamedTuple):
    """The answer. Unless the verdict is "met", `config` is only the nearest to meeting the SLA."""

    verdict: Verdict
    scenario: Scenario  # with the link's margin or threshold as chosen
    config: SliceConfig
    link: dict[str, float]  # that choice
    confirmed: UserScore  # on fresh cells
    losses: Losses  # of their URLLC users
    entries: list[UserCandidate]  # every candidate: the finalists in order, then the rest
    slots: int  # in each cell's plain run
    slots_run: int
    passed_over: Confirmation | None = None  # the race's winner on fresh cells, if `config` is not


class UserStandings(NamedTuple):
    """How a race ended."""

    ranked: list[int]  # every candidate, best first
    safest: list[int]  # the finalists, by their room inside the SLA
    scores: dict[int, RoughScore]


@dataclasses.dataclass
class UserPlanner:
    """The steps of a plan, for any scenario that the runner's configs fit."""

    runner: ConfigRunner
    sla: UserSla
    cells: int  # or whole networks, if cells are coupled
    slots: int
    budget: float  # of each confirmation
    exhaustive: bool

    def race(self, scenario: Scenario, by_share: bool = False) -> UserStandings:
        """Race the candidates on the first `cells` cells. `by_share` leaves throughput out."""
        alive, scores, dropped = list(range(self.runner.size)), dict[int, RoughScore](), list[int]()
        for number in range(_ROUNDS - 1 if self.exhaustive else 0, _ROUNDS):
            drops = max(self.cells >> (_ROUNDS - 1 - number), min(_FEWEST_DROPS, self.cells))
            rough, safety = self._rough(scenario, alive, range(drops), _RARE_SLOTS << number)
            scores |= zip(alive, rough, strict=True)
            throughput_mbps = np.array([score.embb_throughput_mbps for score in rough])
            is_safe = (safety >= _SAFE_SLACK - _TIE) & (not by_share)
            merit = np.where(is_safe, 10 + throughput_mbps, safety)
            ranked, safest = (
                [alive[i] for i in np.argsort(-x, stable=True)] for x in (merit, safety)
            )
            room = max(len(alive) // _KEPT, FINALISTS)
            alive = list(dict.fromkeys([*safest[: room // 4], *ranked]))[:room]
            dropped = [*ranked, *dropped]
        return UserStandings(list(dict.fromkeys(dropped)), safest, scores)

    def rough_slots(self, scenario: Scenario) -> float:
        """About the slots that a plan takes for each cell of its race."""
        raced = self.runner.size * (self.slots + _RARE_SLOTS) * (3 if self.exhaustive else 0.7)
        if not scenario.urllc_users:
            return raced
        needed = self._study(scenario, 0, self.budget).counter.budget_to_pass()
        return raced + min(needed, self.budget) / (self.cells * cells_per_sample(scenario))

    def seems_met(self, scenario: Scenario, chosen: Sequence[int]) -> bool:
        """Whether any of some candidates seems to meet the SLA on the cells of the race."""
        _, safety = self._rough(scenario, chosen, range(self.cells), _RARE_SLOTS)
        return bool(safety.max() >= _SAFE_SLACK - _TIE)

    def may_pass(self, scenario: Scenario, index: int) -> bool:
        """Whether the fresh cells show eMBB's share under a candidate, and roughly URLLC's."""
        if self._embb(scenario, index)[1].low < self.sla.embb_user_share:
            return False
        (score,), _ = self._rough(scenario, [index], self._fresh(), _RARE_SLOTS)
        return score.urllc_users >= self.sla.urllc_user_share

    def confirm(self, scenario: Scenario, index: int) -> Confirmation:
        """Judge one candidate on fresh cells.

        If eMBB's share is not shown, the verdict cannot be "met", so a short study of URLLC's loss
        comes first. The whole budget follows only if that loss may rule the candidate out.
        """
        sla, fresh, together = self.sla, self._fresh(), cells_per_sample(scenario)
        metrics, embb = self._embb(scenario, index)

        def verdict_on(losses: Losses) -> Verdict:
            urllc = losses.users_meeting_target()
            if urllc.high < sla.urllc_user_share or embb.high < sla.embb_user_share:
                return "not met"
            if embb.low < sla.embb_user_share:
                return "too few cells"
            if urllc.low >= sla.urllc_user_share:
                return "met"
            # The undecided may yet tip the share either way.
            hoped = user_share(~losses.misses, together, losses.sends).low
            feared = user_share(losses.meets, together, losses.sends).high
            is_open = hoped >= sla.urllc_user_share or feared < sla.urllc_user_share
            return "too few slots" if is_open else "too few cells"

        def is_clear(losses: Losses) -> bool:
            verdict = verdict_on(losses)
            if verdict == "too few slots":
                return not losses.pursued().any()
            return verdict in ("met", "not met") or study.answered(losses)

        def estimate(budget: float) -> Losses:
            losses = self._study(scenario, index, budget).run(False, is_clear)
            self.runner.slots_run += losses.slots_run
            return losses

        if embb.low < sla.embb_user_share:
            episode = shortest(scenario, self.runner.embb, self.runner.urllc)
            run = counter.run_slots(scenario, episode) * len(fresh) * together
            losses = estimate(min(_SHORT_STUDY * run, self.budget))
            seems_lossy = losses.users.mean.sum() > sla.urllc_loss * losses.sends.sum()
            if seems_lossy and verdict_on(losses) != "not met":
                losses = estimate(self.budget)
        else:
            losses = estimate(self.budget)
        throughput_mbps = np.reshape(metrics.embb_throughput_mbps, (-1, together)).mean(axis=1)
        score = UserScore(
            cells=len(fresh) * together,
            urllc_users=losses.users_meeting_target(),
            undecided=float(losses.undecided.sum() / max(losses.sends.sum(), 1)),
            embb_users=embb,
            embb_throughput_mbps=mean_interval(throughput_mbps, lowest=0),
            urllc_loss=losses.mean,
        )
        return Confirmation(verdict_on(losses), score, losses)

    def decide(self, scenario: Scenario, standings: UserStandings) -> UserPlan:
        """Confirm the winner or, failing that, the finalist with the most room.

        The winner stays unless the other fares better, or both clearly miss the SLA.
        """
        winner, safest = standings.ranked[0], standings.safest[0]
        first = self.confirm(scenario, winner)
        # No other candidate can be shown to meet a target that the budget cannot count down to.
        can_pass = (
            self._study(scenario, winner, self.budget).counter.budget_to_pass() <= self.budget
        )
        is_open = first.verdict != "met" and (can_pass or first.verdict == "not met")
        if is_open and safest != winner:
            second = self.confirm(scenario, safest)
            if _PROMISE[second.verdict] > _PROMISE[first.verdict] or first.verdict == "not met":
                return self.conclude(scenario, standings, safest, second)._replace(
                    passed_over=first
                )
        return self.conclude(scenario, standings, winner, first)

    def conclude(
        self, scenario: Scenario, standings: UserStandings, index: int, found: Confirmation
    ) -> UserPlan:
        """Put a plan together."""
        runner = self.runner
        return UserPlan(
            verdict=found.verdict,
            scenario=scenario.replace(**runner.link(index)),
            config=runner.config(index),
            link=runner.link(index),
            confirmed=found.score,
            losses=found.losses.first_users(scenario.urllc_users),
            entries=[
                UserCandidate(runner.config(i), runner.link(i), standings.scores[i])
                for i in standings.ranked
            ],
            slots=self.slots,
            slots_run=runner.slots_run,
        )

    def _study(self, scenario: Scenario, index: int, budget: float) -> study.Study:
        sampler = self.runner.sampler(scenario, [index], self._fresh())
        return study.Study(sampler, self.sla.urllc_loss, budget, downlink_only=True)

    def _fresh(self) -> range:
        return range(self.cells, (1 + FRESH) * self.cells)

    def _embb(self, scenario: Scenario, index: int) -> tuple[Metrics, Interval]:
        """A plain run of the fresh cells, and the share of eMBB users who get their rate in it."""
        metrics = pick(self.runner.run(scenario, [index], self._fresh(), self.slots), 0)
        return metrics, user_share(gets_rate(metrics, scenario), cells_per_sample(scenario))

    def _rough(
        self, scenario: Scenario, chosen: Sequence[int], drops: range, rare_slots: int
    ) -> tuple[list[RoughScore], np.ndarray]:
        """Each candidate's score, and its slack, with ties broken by the room its users have."""
        metrics, target = self.runner.run(scenario, chosen, drops, self.slots), self.sla.urllc_loss
        sends = np.broadcast_to(scenario.loads_per_ms(), scenario.urllc_users) > 0
        if scenario.urllc_active_users is not None:
            sends[scenario.urllc_active_users :] = False
        lost, arrived = (
            x[..., sends] for x in (metrics.urllc_user_lost, metrics.urllc_user_arrived)
        )
        by_chance = special.gammainc(np.maximum(lost, 1), target * arrived) > 0.025
        loss = np.where(by_chance, 0, lost / np.maximum(arrived, 1))
        embb = _share(gets_rate(metrics, scenario))
        slack = self.sla.slack(_share(loss <= target), embb)
        if sends.any():  # those that counting leaves no hope for need no episodes
            hopeful = np.flatnonzero(slack >= min(np.sort(slack)[-FINALISTS:][0], 0))
            rare = self._rare(scenario, np.asarray(chosen)[hopeful], drops, rare_slots)
            loss[hopeful] = np.maximum(loss[hopeful], rare[..., sends])
        urllc = _share(loss <= target)
        decades = np.clip(np.log10(np.maximum(loss / target, 1e-3)), -3, 12) + 3
        spare = rate_shares(metrics, scenario)
        ties = (_share(spare, 2) / 2 - _share(decades, 0)) / 16
        throughput_mbps = np.nan_to_num(metrics.embb_throughput_mbps).mean(axis=1)
        columns = np.transpose([urllc, embb, throughput_mbps, _share(loss, 0)]).tolist()
        scores = [RoughScore(loss.shape[1], *row) for row in columns]
        return scores, self.sla.slack(urllc, embb) + _TIE * ties

    def _rare(self, scenario: Scenario, chosen: Any, drops: range, slots: int) -> np.ndarray:
        """[chosen, cells, users] losses from about `slots` slots of untuned episodes in each."""
        sampler = self.runner.sampler(scenario, chosen, drops)
        each, length = (
            np.ones(sampler.drops, int),
            shortest(scenario, self.runner.embb, self.runner.urllc),
        )
        start = jax.tree.map(
            lambda x: np.broadcast_to(x, (sampler.drops, *x.shape)), mixture.untuned(scenario)
        )
        episodes, unweighted = each * max(slots // length, 8), np.zeros(start.aims.shape[:-1])
        tally = sampler.sample(start, unweighted, 0 * each, episodes, each * length)
        self.runner.slots_run += sampler.slots_run
        # Few users are seen in a cell's few overflows, though all but perhaps the worst share them.
        overflows = np.sort(tally.causes[..., CAUSES.index("prbs"), :])[..., :-1].sum(axis=-1)
        shared = overflows / np.maximum(tally.users.packets.sum(axis=-1), 1)
        own = tally.users.lost / np.where(tally.users.packets > 0, tally.users.packets, np.inf)
        loss = np.maximum(own, shared[..., None]).reshape(sampler.drops, -1)
        loss += sampler.undrawn("urllc")[:, None] * (1 - loss)
        return loss.reshape(len(chosen), -1, scenario.urllc_users)


def _share(values: np.ndarray, of_none: float = 1) -> np.ndarray:
    """[candidates] the mean over cells and users, or `of_none` if there are no users."""
    return values.mean(axis=(1, 2)) if values.size else np.full(len(values), float(of_none))
