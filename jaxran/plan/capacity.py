"""The most load or users of a flow with which some candidate still meets an SLA."""

import functools
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxran import checks
from jaxran.plan.choices import applied
from jaxran.plan.judge import Confirmation
from jaxran.plan.ladder import Demand, Ladder, ladder, last_true
from jaxran.plan.race import slack
from jaxran.plan.search import Plan, Planner, planner
from jaxran.plan.sla import Sla
from jaxran.plan.targets import UserSla
from jaxran.scenario import Scenario

_CONTENDERS = 2


class Capacity(NamedTuple):
    """The values are in the `unit`: each user's load, or a number of users."""

    load: float | None  # the highest at which the plan was shown to meet the SLA
    missed_at: float | None  # the lowest at which it was shown to miss it
    plan: Plan  # at `load` or, if there is none, at the value that came nearest
    curve: dict[float, Any]  # its score on fresh cells at each value tried
    of: Demand
    flow: str
    unit: str
    given: float  # the scenario's own


def find_capacity(
    key: Array,
    scenario: Scenario = Scenario(),
    sla: Sla | UserSla | None = None,
    *,
    of: Demand = "load",
    flow: str | None = None,
    **how: Any,
) -> Capacity:
    """Find the most demand of one flow under which some candidate meets `sla`, and that candidate.

    The search takes it that more demand never helps. What it returns is confirmed on fresh cells
    either way.

    Args:
        key: As for `plan_cell`.
        scenario: The cell or the site, whose stations stay as they are.
        sla: As for `plan_cell`.
        of: "load" for each user's traffic, or a full buffer's minimum rate; or "users".
        flow: By default the one named urllc.
        **how: As for `plan_cell`.

    Returns:
        The highest `load` that is confirmed and the lowest that is `missed_at`, in its `unit`. The
        `plan` is the one at that load, and `curve` has its score at each value tried.

    Example:
        capacity = find_capacity(jax.random.key(0), Scenario(radius_m=250))
        print(capacity.load, capacity.plan.config)
    """
    steps = planner(key, scenario, sla, **how)
    return climb(steps, rungs_for(steps, of, flow))


def rungs_for(steps: Planner, of: str, flow: str | None) -> Ladder:
    """The ladder of a planner's scenario. It refuses what cannot rise."""
    checks.require(
        len(steps.by_stations()) == 1,
        "a capacity is that of one number of stations: plan first, then give its scenario.toml",
    )
    return ladder(of, steps.scenario, flow, (steps.runner.embb, steps.runner.urllc))


def climb(steps: Planner, rungs: Ladder) -> Capacity:
    """Race at one rung, move to the highest that the best seem to bear, and race there again.

    Then find the last rung that fresh cells confirm, and the first that they rule out.
    """
    judge, at, (everyone,) = steps.judge, rungs.at, steps.by_stations()
    standings, rung = steps.race(at(0), everyone, by_share=True), 0
    usable = [rung for rung in range(rungs.bottom, 1) if judge.can_judge(rungs.exact(rung))]
    bottom, tried = min(usable, default=0), dict[int, Confirmation]()

    @functools.cache
    def seems_met(rung: int, chosen: tuple[int, ...]) -> bool:
        groups = steps.runner.alike(at(rung), sorted(chosen))
        values = [judge.measure(at(rung), group, range(judge.drops))[0] for group in groups]
        return (
            slack(np.concatenate(values, axis=1).mean(axis=-1), judge.needed(at(rung))).max() >= 0
        )

    def verdict(rung: int) -> str:
        if rung not in tried:
            tried[rung] = judge.confirm(at(rung), standings.safest[0])
        return tried[rung].verdict

    def highest(chosen: list[int], guess: int) -> int:
        holds = functools.partial(seems_met, chosen=tuple(chosen))
        return max(rungs.last_where(holds, guess, bottom), bottom)

    met, missed = bottom - 1, rungs.top + 1
    if usable:
        rung = highest(standings.safest[:_CONTENDERS], 0)
        if abs(rung) > rungs.rungs_per_doubling // 4 and len(everyone) > 1:
            standings = steps.race(at(rung), everyone, by_share=True)
        rung = highest(standings.safest[:1], rung)
        # Within two doublings: a search that ends on its budget may never show a miss.
        far = min(rung + 2 * rungs.rungs_per_doubling, rungs.top)
        met = last_true(lambda rung: verdict(rung) == "met", rung, bottom, far, step=1)
        start = min(max(met + 1, bottom), far)
        missed = 1 + last_true(lambda rung: verdict(rung) != "not met", start, start, far, step=1)
        missed = missed if missed <= far else rungs.top + 1
    verdict(rung := max(met, bottom))
    plan = steps.conclude(
        at(rung), standings, standings.safest[0], {standings.safest[0]: tried[rung]}
    )
    return Capacity(
        rungs.value(met) if met >= bottom else None,
        rungs.value(missed) if missed <= rungs.top else None,
        plan._replace(scenario=applied(rungs.exact(rung), plan.choices)),
        {rungs.value(rung): tried[rung].score for rung in sorted(tried)},
        rungs.of,
        rungs.flow,
        rungs.unit,
        rungs.value(0),
    )
