"""The judge of an SLA by users.

The race takes each user's expected loss in a short plain run, and where tilts apply, in a few
episodes too. Candidates that fail at most half of the users that the SLA allows rank first, by the
throughput of the full buffers, or else by their room.

A short run misses rare fades, so the race only proposes. The fresh drops get a whole study, until
every flow's verdict is clear. A flow that counting cannot pass within half of the budget goes to
the estimator after one round of runs, and the count has what that leaves.

A share needs no verdict on every user. If the users' losses add up to at most n targets, then at
most n users miss the target. So only that many of the undecided count as missing.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from jaxran.cell.delivery import CAUSES
from jaxran.cell.metrics import Metrics
from jaxran.cell.summary import by_network
from jaxran.plan.judge import Confirmation, Judge
from jaxran.plan.remedies import find_remedy
from jaxran.plan.sla import USUAL_SLOTS
from jaxran.plan.targets import (
    FlowScore,
    RoughScore,
    Target,
    UserScore,
    rate_share,
    verdict_on,
    worst_of,
)
from jaxran.rare import flows, study
from jaxran.rare.episode import shortest
from jaxran.rare.evidence import NOTHING
from jaxran.rare.memory import UNSEEN_EVENTS
from jaxran.rare.results import Losses, user_share
from jaxran.rare.sums import repeated
from jaxran.rare.tilts import catalog, mixture
from jaxran.run.intervals import Interval, mean_interval
from jaxran.scenario import Scenario
from jaxran.slices import pick

_SLOTS_FOR_FLOWS = 400  # which hold two dozen frames of video
_TILTED_SLOTS = 256  # for each drop of the race
_GLANCE = 1 / 8  # of the budget, for the first round of a count
_DECADES = 6  # on either side of a target, over which losses differ in closeness


@dataclasses.dataclass
class ByUsers(Judge):
    """Its `sla` is a `UserSla`."""

    max_power_w: float | None = None  # that a remedy may have

    def slots_for(self, scenario: Scenario) -> int:
        return self.slots or (USUAL_SLOTS if scenario.is_pair else _SLOTS_FOR_FLOWS)

    def needed(self, scenario: Scenario) -> np.ndarray:
        """Half of the failures that the SLA allows, or fewer if the fresh drops are few."""
        shares = np.array([each.user_share for each in self.sla.targets(scenario).values()])
        needed = np.maximum((1 + shares) / 2, shares + UNSEEN_EVENTS / len(self.fresh))
        return np.minimum(needed, 1) - 1e-9

    def measure(
        self, scenario: Scenario, chosen: Sequence[int], drops: range
    ) -> tuple[np.ndarray, Metrics]:
        metrics = self.runner.run(scenario, chosen, drops, self.slots_for(scenario))
        shares, closeness = [], []
        for name, target in self.sla.targets(scenario).items():
            own, flow = metrics.flows[name], scenario.all_flows()[name]
            fails, near = (rate := rate_share(own, flow)) < 1, rate / 2
            if target.loss is not None:
                loss = self._rough_loss(scenario, chosen, drops, name, metrics, target)
                decades = np.log10(np.maximum(loss / target.loss, 1e-30)) / _DECADES
                fails, near = fails | (loss > target.loss), near * (1 - decades.clip(-1, 1)) / 2
            users, failing, close = (
                by_network(np.sum(own.present * x, axis=-1), metrics).sum(axis=-1)
                for x in (1, fails, near)
            )
            usual = np.maximum(users.mean(axis=-1, keepdims=True), 1e-9)
            shares.append(1 - failing / usual)
            closeness.append(close / usual)
        spare_mbps = by_network(_spare_mbps(metrics, scenario), metrics).mean(axis=-1)
        return np.array([*shares, np.mean(closeness, axis=0), spare_mbps], np.float64), metrics

    def score(self, scenario: Scenario, values: np.ndarray, metrics: Metrics) -> RoughScore:
        *shares, _, spare_mbps = values.mean(axis=-1).tolist()
        flows = dict(zip(self.sla.targets(scenario), shares, strict=True))
        loss = np.sum(metrics.urllc_lost) / max(np.sum(metrics.urllc_arrived), 1)
        pair = flows.get("urllc", 1.0), flows.get("embb", 1.0)
        return RoughScore(len(metrics.violations), flows, *pair, spare_mbps, float(loss))

    def confirm(self, scenario: Scenario, index: int) -> Confirmation:
        runner, targets = self.runner, self.sla.targets(scenario)
        metrics = pick(runner.run(scenario, [index], self.fresh, self.slots_for(scenario)), 0)
        has_rate = {k: rate_share(metrics.flows[k], scenario.all_flows()[k]) >= 1 for k in targets}

        def with_rate(losses: Losses) -> Losses:
            is_short = ~has_rate[losses.flow] & losses.sends
            return losses._replace(meets=losses.meets & ~is_short, misses=losses.misses | is_short)

        def scored(name: str, losses: Losses | None) -> FlowScore:
            return _flow_score(
                metrics, name, targets[name], has_rate[name], losses and with_rate(losses)
            )

        def is_clear(losses: Losses) -> bool:
            verdict = scored(losses.flow, losses).verdict
            return not losses.pursued().any() if verdict == "too few slots" else True

        def is_ruled_out(by_flow: Mapping[str, Losses]) -> bool:
            each = [scored(name, by_flow.get(name)) for name in targets]
            return any(
                x.verdict == "not met" or (x.verdict == "too few cells" and x.cause) for x in each
            )

        losses, by_flow = None, {}
        if flows.with_packets(scenario):
            of_loss = {k: float(x.loss) for k, x in targets.items() if x.loss is not None}
            made = study.Study(runner.sampler(scenario, [index], self.fresh), of_loss, self.budget)
            losses = made.run(False, is_clear, _GLANCE * self.budget, is_ruled_out)
            by_flow = losses.flows
        each = {name: scored(name, by_flow.get(name)) for name in targets}
        urllc, embb, everyone = each.get("urllc"), each.get("embb"), Interval(1.0, 1.0, 1.0)
        score = UserScore(
            cells=len(metrics.violations),
            flows=each,
            urllc_users=urllc.users if urllc else everyone,
            undecided=urllc.undecided if urllc else 0.0,
            embb_users=embb.users if embb else everyone,
            embb_throughput_mbps=_mean(_spare_mbps(metrics, scenario), metrics),
            urllc_loss=(urllc and urllc.loss) or NOTHING,
        )
        return Confirmation(worst_of(flow.verdict for flow in each.values()), score, losses)

    def is_final(self, found: Confirmation) -> bool:
        """If nobody has missed a target, only more cells or slots can show more."""
        return not any(flow.cause for flow in found.score.flows.values())

    def explain(
        self, scenario: Scenario, nearest: Sequence[int], found: Confirmation
    ) -> dict[str, Any]:
        each: dict[str, FlowScore] = found.score.flows
        gaps = {k: x.users.mean + x.undecided - x.target.user_share for k, x in each.items()}
        if gaps[worst := min(gaps, key=gaps.__getitem__)] >= 0:
            return {}
        return {
            "remedy": find_remedy(
                self, scenario, nearest[0], worst, each[worst].cause, self.max_power_w
            )
        }

    def _rough_loss(
        self,
        scenario: Scenario,
        chosen: Sequence[int],
        drops: range,
        name: str,
        metrics: Metrics,
        target: Any,
    ) -> np.ndarray:
        """[chosen, cells, users]. Whole packets that the target may well lose count as on it."""
        own = metrics.flows[name]
        loss = own.expected_lost / np.maximum(own.arrived, 1)
        by_chance = (
            special.gammainc(np.maximum(own.expected_lost, 1), target.loss * own.arrived) > 0.025
        )
        loss = np.where(by_chance, np.minimum(loss, target.loss), loss)
        is_rare = target.loss * own.arrived.max(initial=0) < 1
        if name != "urllc" or not is_rare or not catalog.can_tilt(scenario):
            return loss
        sampler = self.runner.sampler(scenario, chosen, drops)
        length = shortest(sampler.scenario, self.runner.embb, self.runner.urllc)
        episodes = max(_TILTED_SLOTS // length, 8)
        law = repeated(mixture.untuned(sampler.scenario), sampler.drops)
        causes = sampler.tilted(law, 0, episodes, length).parts[:, :-1] / episodes
        loads = sampler.senders[name].loads[:, 0]
        # Few users are seen in a cell's few overflows, though all but perhaps the worst share them.
        overflows = np.sort(causes[:, CAUSES.index("prbs")])[:, :-1].sum(axis=-1, keepdims=True)
        shared = overflows / np.maximum(loads.sum(axis=-1, keepdims=True), 1e-30)
        rare = np.maximum(causes.sum(axis=1) / np.where(loads > 0, loads, np.inf), shared)
        return np.maximum(loss, rare.reshape(loss.shape) * (own.arrived > 0))


def _flow_score(
    metrics: Metrics, name: str, target: Target, has_rate: np.ndarray, losses: Losses | None
) -> FlowScore:
    own, cause = metrics.flows[name], None
    is_short = ~has_rate & (own.present > 0)
    if losses is None:
        users, undecided = (
            user_share(has_rate, int(np.max(metrics.network_cells)), own.present > 0),
            0.0,
        )
    else:
        users = losses.share_meeting()
        undecided = 1 - users.mean - losses.misses.sum() / max(losses.sends.sum(), 1)
        if (is_lossy := losses.misses & ~is_short).sum() > is_short.sum():
            parts = losses.user_causes[is_lossy] / losses.users.high[is_lossy][:, None]
            cause = CAUSES[int(parts.sum(axis=0).argmax())]
    return FlowScore(
        verdict=verdict_on(users, target.user_share, losses),
        target=target,
        users=users,
        undecided=round(float(undecided), 12) + 0.0,
        throughput_mbps=_mean(own.throughput_mbps.sum(axis=-1), metrics),
        loss=losses and losses.mean,
        method=losses and losses.mean_method,
        cause=cause or ("rate" if is_short.any() else None),
    )


def _spare_mbps(metrics: Metrics, scenario: Scenario) -> np.ndarray:
    """[..., cells] what the full buffers carry, which a plan makes the most of."""
    full = (x for k, x in metrics.flows.items() if not scenario.all_flows()[k].has_packets)
    return np.sum([0.0 * metrics.violations, *(x.throughput_mbps.sum(axis=-1) for x in full)], 0)


def _mean(values: np.ndarray, metrics: Metrics) -> Interval:
    return mean_interval(by_network(values, metrics).mean(axis=-1), lowest=0)
