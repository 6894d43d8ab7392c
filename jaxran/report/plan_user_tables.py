"""A plan for an SLA by users as JSON and in words."""

from typing import Any

from jaxran.cell.delivery import CAUSES
from jaxran.plan.choices import is_static
from jaxran.plan.remedies import Remedy
from jaxran.plan.search import Entry, Plan
from jaxran.plan.targets import FlowScore, Target, UserScore, UserSla
from jaxran.rare.results import Losses
from jaxran.report import plan_tables, reliability_tables
from jaxran.report.console import Blocks, Grid
from jaxran.report.plan_tables import name_of
from jaxran.report.reliability_tables import advice, basis, percent, spanned
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario

_CAUSES = {
    "rate": "they do not get their rate",
    "prbs": "their packets find no free PRBs in time",
    "power": "their packets need more power than there is",
    "decoding": "their packets fail their last attempt",
    "timing": "their packets meet no symbols of their direction before the deadline",
    "buffer": "their packets find the buffer full",
    "request": "their packets wait too long for a grant",
    "cces": "their grants find no CCEs",
    "grant": "they miss the grant of a last attempt",
    "feedback": "their packets fail with the feedback misread",
}


def describe(plan: Plan, sla: UserSla) -> dict[str, Any]:
    """`describe_any`, with each flow's verdict and study, and the remedy."""
    studied = reliability_tables.describe(plan.losses) if plan.losses else {"flows": {}}
    targets, result = sla.targets(plan.scenario), plan_tables.describe_any(plan)
    urllc, embb = targets.get("urllc"), targets.get("embb")
    pair = {"urllc_loss": urllc.loss, "urllc_user_share": urllc.user_share} if urllc else {}
    flows = {
        name: studied["flows"].get(name, {})
        | {"verdict": flow.verdict, "targets": flow.target, "users_meeting_targets": flow.users}
        | {"throughput_mbps": flow.throughput_mbps, "cause": flow.cause}
        for name, flow in plan.confirmed.flows.items()
    }
    return result | {
        "sla": pair | ({"embb_user_share": embb.user_share} if embb else {}) | sla.numbers(),
        "link": plan.link,
        "best": [
            each | {"link": {k: each["choices"][k] for k in plan.link}} for each in result["best"]
        ],
        "flows": flows,
        "remedy": plan.remedy,
        "urllc_loss_by_cause": studied.get("urllc_loss_by_cause", dict.fromkeys(CAUSES, 0.0)),
        "budget_to_decide": studied.get("budget_to_decide"),
    }


def wording(sla: UserSla, scenario: Scenario) -> str:
    """An SLA in a line."""
    each = sla.targets(scenario).items()
    return "; ".join(f"{percent(x.user_share)} of {name}: {target_of(x)}" for name, x in each)


def target_of(target: Target) -> str:
    """What each user of a flow must get."""
    within = f" within {target.deadline_ms:g} ms" if target.deadline_ms else ""
    parts = [
        target.rate_mbps and f"{target.rate_mbps:g} Mbit/s",
        target.loss and f"a loss of {target.loss:g}{within}",
        target.availability and f"an availability of {100 * target.availability:.12g} %",
    ]
    return ", ".join(part for part in parts if part) or "no target"


def flows_table(score: UserScore) -> Grid:
    """Each flow's verdict on the fresh cells."""
    header = ("Flow", "Verdict", "Users who meet their targets", "Loss", "Mbit/s a cell")
    rows = [
        (
            name,
            flow.verdict,
            _users(flow),
            f"{spanned(flow.loss)}, {flow.method}" if flow.loss else "",
            "{:.3g} ({:.3g} to {:.3g})".format(*flow.throughput_mbps),
        )
        for name, flow in score.flows.items()
    ]
    return Grid(header, rows, f"On {score.cells:,} fresh cells, with 95 % intervals")


def blocks(plan: Plan, sla: UserSla) -> Blocks:
    """The race, what was passed over, the confirmation and the verdict."""
    best, scenario = plan_tables.best_of(plan), plan.scenario
    said: Blocks = [
        Grid(
            ("Candidate", *best[0].score.flows, "Full buffers, Mbit/s"),
            [
                (
                    name_of(x, scenario),
                    *map(percent, x.score.flows.values()),
                    x.score.embb_throughput_mbps,
                )
                for x in [*best, *_other_sites(plan)]
            ],
            f"The best of {len(plan.entries)} candidates: users who seem to meet their targets",
        ),
        *plan_tables.legend(scenario),
    ]
    for entry, found in plan.passed_over:
        why = " ".join(_reasons(found.score, None))
        said.append(f"{name_of(entry, scenario)} was passed over on fresh cells. {why}")
    said += [flows_table(plan.confirmed), *verdict(plan, sla).split("\n")]
    for losses in (plan.losses.flows if plan.losses else {}).values():
        said += [f"\nFlow {losses.flow}", *basis(losses)] * bool(losses.sends.any())
    return said


def verdict(plan: Plan, sla: UserSla) -> str:
    """The verdict, and on lines of their own its reasons and any remedy."""
    name = name_of(plan, plan.scenario)
    first = {
        "met": f"The SLA is met by {name}.",
        "not met": f"No candidate meets the SLA. The nearest is {name}.",
    }.get(plan.verdict, f"It is not shown whether {name} meets the SLA.")
    remedy = _remedy(plan.remedy) if plan.remedy else []
    return "\n".join([first, *_reasons(plan.confirmed, plan.losses), *remedy])


def _other_sites(plan: Plan) -> list[Entry]:
    """The candidate that came nearest with each other number of stations, pattern and so on."""

    def site(entry: Entry) -> tuple[Any, ...]:
        return tuple(x for name, x in entry.choices.items() if is_static(plan.scenario, name))

    rising = sorted(plan.entries, key=lambda x: (x.score.cells, min(x.score.flows.values())))
    nearest, shown = {site(x): x for x in rising}, {*map(site, plan_tables.best_of(plan))}
    return [nearest[each] for each in sorted(nearest.keys() - shown)]


def _reasons(score: UserScore, losses: Losses | None) -> list[str]:
    """Why fresh cells did not confirm a candidate, and what would settle it."""
    is_missed, lines = any(x.verdict == "not met" for x in score.flows.values()), []
    for name, flow in score.flows.items():
        if flow.verdict == "not met":
            cause = f": mostly, {_CAUSES[flow.cause]}" if flow.cause else ""
            lines.append(f"Too many users of {name} miss their targets{cause}.")
        elif flow.verdict == "too few cells" and not is_missed:
            lines.append(
                f"The share of {name} needs more --cells: on these, its target would lie inside "
                "its interval whatever the budget."
            )
        elif flow.verdict == "too few slots" and not is_missed:
            lines.append(f"{percent(flow.undecided)} of the users of {name} are undecided.")
            lines += advice(losses.flows[name]) if losses else []
    return lines


def _remedy(remedy: Remedy) -> list[str]:
    tried = (f"{trial.change} ({percent(trial.share)})" for trial in remedy.trials)
    lines = [
        f"In short runs, {percent(remedy.share)} of the users of {remedy.flow} meet their targets. "
        f"Changes tried, from the cheapest: {', '.join(tried) or 'none'}."
    ]
    if (best := remedy.cheapest) is None:
        return [*lines, "None of them clearly helps."]
    effect = "seems to meet the SLA" if best.is_enough else "helps, though it is not enough"
    return [*lines, f"The cheapest change that {effect}: {best.change}."]


def _users(flow: FlowScore) -> str:
    undecided = f"{percent(flow.undecided)} undecided"
    if flow.undecided and not flow.users.mean:
        return undecided
    return share_of(flow.users) + f", {undecided}" * bool(flow.undecided)


def share_of(interval: Interval) -> str:
    """A share with its limits."""
    return "{:.1f} % ({:.1f} to {:.1f})".format(*(100 * share for share in interval))
