"""The estimator: one climb after another, for what a count left open.

The climbs of all drops share one population, so they find the worst users first. Once those carry
most of what is found and need no more, the next climbs aim at the others alone. Episodes double in
length, up to 32 times, if losses or waits rise from one half to the next, or if a slow cause is
still filling a queue.

Each user's upper limit allows for one more family, as large as the largest that any user had. Until
the users' losses together are settled, it allows for one 100 times as large, and needs a climb of
1,000 families. So a site that is far inside its target passes early. Unless all packets are
periodic, it takes 10,000 families in any case, since each further packet is a steep step. Where a
cause that nothing warns of outlasts an episode, such as blockage or a slow fade outside NR, only a
settled estimate may pass a user.

Tilts sharpen the mean of the flow named urllc, where it is alone in mini-slots, the cell is not
coupled, and its packets are random or the first climb finds mostly overflows. Their mean is set
aside if the climbs find a larger one, and the climbs' limits if the tilts do.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxran.rare import flows
from jaxran.rare.climbs import Climber, Tally
from jaxran.rare.counter import run_slots, warm_up_slots
from jaxran.rare.counting import PARTS
from jaxran.rare.episode import DEADLINES_OF_HISTORY, LONGEST, Lengths
from jaxran.rare.evidence import TAILS, Estimates, Evidence, by_part, nothing_found
from jaxran.rare.flow_count import FlowCount
from jaxran.rare.flows import Question
from jaxran.rare.memory import comes_in_bursts
from jaxran.rare.restarts import frame_slots
from jaxran.rare.results import PRECISION
from jaxran.rare.runner import Runner
from jaxran.rare.tilts import rounds
from jaxran.rare.tilts.catalog import can_tilt
from jaxran.rare.tilts.sampling import OVERFLOWS

_FEWEST_FAMILIES, _FIRST_FAMILIES = 32, 2048
_WORTHWHILE = 20_000  # episodes
_FAMILIES_TO_VOUCH, _FAMILIES_FOR_BURSTS, _DOUBT = 1000, 10_000, 100  # see `_enter`
_MOST_BYTES = 2**29  # of one level's samples
_MOST_TAPED = 64  # slots
_SURE, _RISING = 3.0, (0.1, 0.05)  # standard errors, and shares of the losses and of the waits


class Estimator:
    """The climbs of one question. `least` is the shortest warm-up of an episode."""

    def __init__(self, runner: Runner, question: Question, count: FlowCount, least: int) -> None:
        self.runner, self.question, self.count, self.least = runner, question, count, least
        self.findings = nothing_found(count.loads.shape, count.deadlines_ms)
        self.sums: list[tuple[np.ndarray, float]] = []  # users, and the most that they lose in all
        self.episodes, self.disagrees = 0, False
        self.lengths = self._lengths(count.flow.mini_slots, 1)
        self.random = np.random.default_rng([*runner.batch.rows[0][0], *str(question).encode()])
        self.has_bursts = comes_in_bursts(runner.scenario, question.flow)
        self.climbed = self.findings.late  # the mean by the climbs alone
        self.tilted: tuple[Estimates, np.ndarray] | None = None  # and by the tilts, with its parts

    @property
    def mean(self) -> Estimates:
        """The mean loss with the limits of the method that gave it."""
        return (self.tilted[0] if self._prefers_tilts() else self.climbed).at(-1)  # type: ignore[index]

    def is_worth(self, budget: float) -> bool:
        """Whether so many slots hold enough episodes to do better than a count."""
        return budget >= _WORTHWHILE * self.lengths.slots * self.runner.cells

    def run(self, budget: float, mean_budget: float, open_users: Callable[[], np.ndarray]) -> None:
        """Play up to `budget` slots, or `mean_budget` while only the mean is open.

        `open_users` gives the [drops, cells, users] who still want a verdict.
        """
        runner, began, senders = self.runner, self.runner.slots_run, self.count.loads > 0
        # Where the count needed longer runs, so do the episodes.
        times = int(self.count.played.slots.max() // run_slots(runner.scenario, self.least))
        aimed, tally, climber, levels = senders, None, None, 0.0
        may_tilt = self.question == Question("urllc") and can_tilt(runner.scenario)
        if self.count.too_short.any() or not senders.any():
            return
        while True:
            used, is_open = runner.slots_run - began, open_users()
            for_mean = used < mean_budget and aimed is senders and not self.mean.within(PRECISION)
            if not (for_mean or is_open.any()) or self.disagrees:
                return
            if not for_mean and (wanted := self._aim(is_open, aimed, tally)) is not aimed:
                aimed, tally = wanted, None
            if tally is None:
                before, earlier_sums = self.findings, self.sums
            self.lengths = self._lengths(self.count.flow.mini_slots, times)
            end = began + (budget if is_open.any() else min(budget, mean_budget))
            left = (end - runner.slots_run) / (self.lengths.slots * runner.cells)
            if may_tilt and self.has_bursts:
                left /= 2  # the rest is for the tilts
            # At first, for a loss that as many plain episodes would only just show
            size = left / (levels or math.log(max(left, 12), 12))
            if size > 2 * _FIRST_FAMILIES:
                size = min(size, 2 * tally.families if tally else _FIRST_FAMILIES)
            if size < max(_FEWEST_FAMILIES, tally.families / 16 if tally else 0):
                return
            if climber is None:
                climber = Climber(runner, self.question, self.lengths, self._taped(times))
            size = int(min(size, max(_MOST_BYTES / climber.episode_bytes(), _FEWEST_FAMILIES)))
            slots_before = runner.slots_run
            new = climber.climb(aimed, size, left, self.random, self._may_fill())
            if new is not None and tally is not None:
                if new.open_weight > tally.open_weight + tally.users[2].max():
                    return  # it ran out of slots on its way
                new = tally.plus(new)
            self.findings, self.sums, tally = before, earlier_sums, new
            played = (runner.slots_run - slots_before) // (self.lengths.slots * runner.cells)
            self.episodes, levels = self.episodes + played, 1.2 * played / size
            if tally is None or _rises(tally):
                times, tally, climber, levels = 2 * times, None, None, 0.0
                if times > LONGEST:
                    return
                continue
            self._enter(tally, aimed, aimed is senders)
            if may_tilt and (self.has_bursts or (for_mean and self._suits_tilts())):
                most = min(end - runner.slots_run, (end - slots_before) / 2)
                self.tilted, may_tilt = rounds.estimate(runner, self.least, most), False
            self._choose_mean(aimed is senders)
            if not tally.users[0].any() and tally.families >= _FIRST_FAMILIES:
                return  # no score leads to a loss

    def _may_fill(self) -> bool:
        """Whether some cause of loss outlasts an episode."""
        return self.count.memory.longest > self.lengths.slots and not self.question.of_outages

    def _suits_tilts(self) -> bool:
        """Whether the mean is open, and may come of bursts or of one slot's fades."""
        parts = dict(zip(PARTS, self.findings.parts, strict=True))
        overflows = sum(parts[cause] for cause in OVERFLOWS) + self.count.undrawn.mean()
        return not self.mean.within(PRECISION) and overflows >= self.mean.mean / 2

    def _prefers_tilts(self) -> bool:
        """Whether they have found a loss, and the climbs neither a larger one nor a surer one."""
        if self.tilted is None:
            return False
        tilted, climbed = self.tilted[0].at(-1), self.climbed.at(-1)
        return bool(tilted.settled & (climbed.low <= tilted.high) & ~climbed.within(PRECISION))

    def _choose_mean(self, is_everyone: bool) -> None:
        """Tilts reach only the causes that they list, so they never lower an upper limit.

        Where they find more than the climbs' limit allows, the climbs have missed a cause.
        """
        if self.tilted is None or not self._prefers_tilts():
            return
        (late, parts), found = self.tilted, self.findings
        if is_everyone and late.low[-1] > found.late.high[-1]:
            found, self.sums = nothing_found(self.count.loads.shape, self.count.deadlines_ms), []
        high = np.minimum(found.late.high, self.count.findings.late.high)
        self.findings = found._replace(
            late=late._replace(high=np.maximum(late.high, high)), parts=parts
        )

    def _aim(self, is_open: np.ndarray, aimed: np.ndarray, tally: Tally | None) -> np.ndarray:
        """`aimed`, unless most of what it finds is of no use. Users who seem to pass go first."""
        seem_to_pass = is_open & (self.findings.users.mean <= self.count.target)
        wanted = seem_to_pass if seem_to_pass.any() else is_open
        if tally is None or (wanted & ~aimed).any():
            return aimed if np.array_equal(wanted, aimed) else wanted
        return wanted if tally.users[0][wanted].sum() < tally.users[0].sum() / 2 else aimed

    def _enter(self, tally: Tally, aimed: np.ndarray, is_everyone: bool) -> None:
        """The findings, with those of some climbs.

        A loss that is not settled may be far too low. If it rests on losses that a large climb
        found, its limit allows for a far larger family, and else it has no limit of its own.
        Whole packets are steep steps, which a small climb can fail to take, so bursts need more.
        """
        loads, old, undrawn = self.count.loads, self.findings, self.count.undrawn
        slots = 2 * self.lengths.half * tally.families / aimed.any(axis=(1, 2)).sum()
        slots *= tally.sent[0] / tally.sent[1]  # a model may send other than its load
        event = max(2 * self.lengths.half * loads.max(), 1)
        missed = tally.open_weight * event
        is_large = not self.has_bursts or tally.families >= _FAMILIES_FOR_BURSTS
        # A cause that outlasts an episode can put a loss that is not settled beyond any allowance.
        may_vouch = is_large and self.count.memory.sudden <= self.lengths.slots
        is_found = (
            may_vouch and tally.families >= _FAMILIES_TO_VOUCH and tally.users[0].sum() > missed
        )

        def limits(sums: np.ndarray, packets: Any, unseen: Any, undrawn: Any = 0.0) -> Estimates:
            return Evidence.of_families(sums, packets, unseen).estimates(undrawn, TAILS)

        if is_everyone:
            given = tally.late, slots * loads.sum()
            is_settled = limits(*given, missed).settled
            doubt = (
                np.minimum(_DOUBT * np.maximum(tally.late[2], missed), event) if is_found else event
            )
            self.climbed = late = limits(
                *given, np.where(is_settled, missed, doubt), undrawn.mean()
            )
            parts = by_part(tally.parts.sum(axis=(0, 1, 3)), given[1], late.mean[-1])
            late = late._replace(high=np.where(is_large & is_settled | is_found, late.high, 1))
            old = old._replace(late=late, parts=parts)

        # Over all users, as a share of a sum that none can reach
        given, unmet = (tally.together, 2 * slots * aimed.sum()), missed / loads[aimed].min()
        is_settled = limits(*given, unmet).settled
        times = 1 if is_settled else _DOUBT
        most = 2 * aimed.sum() * float(limits(*given, times * max(tally.together[2], unmet)).high)
        is_sound = bool((is_large and is_settled) or is_found)
        self.disagrees = is_sound and most < self.count.least_sum(aimed)
        # Any user may have a family as large as the largest, which no climb has met.
        unseen = times * max(tally.users[2].max(), missed)
        own = limits(tally.users, slots * loads, unseen, undrawn[:, None, None])
        own = own._replace(low=own.low * own.settled)
        if is_sound and not self.disagrees:
            self.sums = [*self.sums, (aimed, most + np.sum(aimed * undrawn[:, None, None]))]
        else:
            own = nothing_found(loads.shape, self.count.deadlines_ms).users._replace(mean=own.mean)
        is_new = aimed & (own.settled | (own.high <= old.users.high))
        parts = by_part(np.swapaxes(tally.parts, 2, 3), slots * loads, own.mean)
        self.findings = old._replace(
            users=own.where(is_new, old.users),
            user_parts=np.where(is_new[..., None], parts, old.user_parts),
        )

    def _lengths(self, mini_slots: bool, times: int) -> Lengths:
        """Alike for all the flows on one clock, which then share a compilation."""
        scenario, frame = self.runner.scenario, frame_slots(self.runner.scenario)
        own = {k: scenario.all_flows()[k] for k in flows.judged(scenario)}
        own = {name: flow for name, flow in own.items() if flow.mini_slots == mini_slots}
        filling = max(warm_up_slots(scenario, name, 0, DEADLINES_OF_HISTORY) for name in own)
        life = max(warm_up_slots(scenario, name, 0, 1) for name in own)
        survival = max(flow.survival_ms or 0 for flow in own.values())
        warm_up = times * math.ceil(max(self.least + survival, filling) - 1e-9)
        half = frame * math.ceil(warm_up / 3 / frame)
        return Lengths(warm_up, half, min(math.ceil(life - 1e-9), warm_up))

    def _taped(self, times: int) -> int:
        flows_ = self.runner.scenario.all_flows()
        mini_slots = any(flows_[name].mini_slots for name in flows.judged(self.runner.scenario))
        return min(self._lengths(mini_slots, times).slots, _MOST_TAPED)


def _rises(tally: Tally) -> bool:
    """Whether losses or waits are higher in the second halves of episodes than in the first."""
    rise, squared, total = tally.drift
    return bool(np.any((rise > _SURE * np.sqrt(squared)) & (rise > np.multiply(_RISING, total))))
