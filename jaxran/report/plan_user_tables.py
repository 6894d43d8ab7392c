"""A plan for an SLA by users as JSON, as a CSV table and in words."""

from typing import Any

import numpy as np

from jaxran.cell.delivery import CAUSES
from jaxran.plan.user_search import FINALISTS, Confirmation, UserPlan
from jaxran.plan.user_sla import UserScore, UserSla
from jaxran.report import console, plan_tables
from jaxran.report.reliability_tables import advice, basis, describe_count, percent, spanned
from jaxran.run.intervals import Interval
from jaxran.slices import SliceConfig

_LINKS = {"phy.urllc_margin_db": "margin", "snr_threshold_db": "threshold"}
_CAUSES = {
    "prbs": "find no free PRBs in time",
    "power": "need more power than URLLC has",
    "decoding": "fail their last attempt",
    "timing": "meet no downlink before their deadline",
    "buffer": "find their buffer full",
    "request": "wait too long for a grant",
    "cces": "find no CCEs for their grant",
    "grant": "miss the grant of their last attempt",
    "feedback": "fail with their feedback misread",
}
_HEADER = ("Config", "URLLC users", "eMBB users", "eMBB Mbit/s", "URLLC loss")


def describe(plan: UserPlan, sla: UserSla) -> dict[str, Any]:
    """The verdict, the config and the best few of the race."""
    return {
        "verdict": plan.verdict,
        "sla": sla.numbers(),
        "config": plan.config.values(),
        "link": plan.link,
        "confirmed": plan.confirmed,
        "urllc_loss_by_cause": dict(zip(CAUSES, plan.losses.by_cause, strict=True)),
        "urllc_loss_method": plan.losses.mean_method,
        "counted": describe_count(plan.losses),
        "budget_to_decide": plan.losses.budget_for(1),
        "passed_over": plan.passed_over and _passed_over(plan, plan.passed_over),
        "untilted": plan.losses.untilted,
        "best": [
            {"config": config.values(), "link": link, **score._asdict()}
            for config, link, score in plan.entries[:FINALISTS]
        ],
        "candidates": len(plan.entries),
        "slots_run": plan.slots_run,
    }


def _passed_over(plan: UserPlan, found: Confirmation) -> dict[str, Any]:
    config, link, _ = plan.entries[0]
    named = {"config": config.values(), "link": link}
    return named | {"verdict": found.verdict, "confirmed": found.score}


def rows(plan: UserPlan) -> list[dict[str, Any]]:
    """Every candidate, with its score in the race."""
    return [config.values() | link | score._asdict() for config, link, score in plan.entries]


def wording(sla: UserSla) -> str:
    """An SLA in a line."""
    return (
        f"{percent(sla.urllc_user_share)} of URLLC users lose at most {sla.urllc_loss:g}, and "
        f"{percent(sla.embb_user_share)} of eMBB users get their rate"
    )


def name_of(plan: UserPlan, config: SliceConfig, link: dict[str, float]) -> str:
    """A candidate in a few characters."""
    settings = (f"{_LINKS[name]} {value:g} dB" for name, value in link.items())
    return ", ".join([plan_tables.name_of(config, plan.scenario), *settings])


def show(plan: UserPlan, sla: UserSla) -> None:
    """Print the best few, the confirmation and the verdict."""
    best, score = plan.entries[:FINALISTS], plan.confirmed
    raced = [
        (
            name_of(plan, config, link),
            *map(percent, (s.urllc_users, s.embb_users)),
            s.embb_throughput_mbps,
        )
        for config, link, s in best
    ]
    title = f"The best of {len(plan.entries)} configs, roughly, on {best[0].score.cells:,} cells"
    console.show_table(_HEADER[:-1], raced, title)
    tried = [_row(name_of(plan, plan.config, plan.link), score, plan.losses.mean_method)]
    if (winner := plan.passed_over) is not None:
        tried.insert(0, _row(name_of(plan, *best[0][:2]), winner.score, winner.losses.mean_method))
    console.show_table(_HEADER, tried, f"On {score.cells:,} fresh cells")
    console.say(plan_tables.legend(plan.scenario))
    console.say("The shares are of users who meet their target. In brackets are 95 % intervals.\n")
    if winner is not None:
        reasons = " ".join(_reasons(winner, sla))
        console.say(f"The race's winner, {tried[0][0]}, was passed over. {reasons}")
    for line in _verdict(plan, sla):
        console.say(line)
    if plan.losses.sends.any():
        console.say("\n".join(basis(plan.losses)))


def _row(name: str, score: UserScore, method: str) -> tuple[str, ...]:
    urllc = _share(score.urllc_users)
    if score.undecided:
        undecided = f"{percent(score.undecided)} undecided"
        urllc = f"{urllc}, {undecided}" if score.urllc_users.mean else undecided
    throughput = "{:.3g} ({:.3g} to {:.3g})".format(*score.embb_throughput_mbps)
    loss = f"{spanned(score.urllc_loss)}, {method}"
    return name, urllc, _share(score.embb_users), throughput, loss


def _verdict(plan: UserPlan, sla: UserSla) -> list[str]:
    name = name_of(plan, plan.config, plan.link)
    if plan.verdict == "met":
        return [f"The SLA is met by {name}."]
    reasons = _reasons(Confirmation(plan.verdict, plan.confirmed, plan.losses), sla)
    if plan.verdict == "not met":
        return [f"No config meets the SLA. The nearest is {name}.", *reasons]
    return [f"It is not shown whether {name} meets the SLA.", *reasons]


def _reasons(found: Confirmation, sla: UserSla) -> list[str]:
    """Why fresh cells did not confirm a candidate, and what would settle it."""
    verdict, score, losses = found
    lines = []
    if verdict == "not met":
        if score.embb_users.high < sla.embb_user_share:
            lines.append("Too few eMBB users get their rate.")
        if score.urllc_users.high < sla.urllc_user_share:
            cause = _CAUSES[CAUSES[int(np.argmax(losses.by_cause))]]
            lines.append(f"Too many URLLC users pass the loss. Most lost packets {cause}.")
        return lines
    if verdict == "too few cells":
        slice_ = "eMBB" if score.embb_users.low < sla.embb_user_share else "URLLC"
        lines.append(
            f"The share of {slice_} users needs more --cells: on these, its target would lie "
            "inside its interval whatever the budget."
        )
    if score.undecided:
        lines += [f"{percent(score.undecided)} of URLLC users are undecided.", *advice(losses)]
    return lines


def _share(interval: Interval) -> str:
    return "{:.1f} % ({:.1f} to {:.1f})".format(*(100 * share for share in interval))
