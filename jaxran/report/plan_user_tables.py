"""A plan for an SLA by users as JSON, as a CSV table and in words."""

from typing import Any

import numpy as np

from jaxran.cell.mini_slots import CAUSES
from jaxran.plan.user_search import FINALISTS, UserPlan
from jaxran.plan.user_sla import UserSla
from jaxran.report import console, plan_tables
from jaxran.report.reliability_tables import caveats, percent, spanned
from jaxran.run.intervals import Interval
from jaxran.slices import SliceConfig

_LINKS = {"phy.urllc_margin_db": "margin", "snr_threshold_db": "threshold"}
_CAUSES = {
    "prbs": "find no free PRBs in time",
    "power": "need more power than URLLC has",
    "decoding": "fail their last attempt",
    "timing": "meet no downlink before their deadline",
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
        "untilted": plan.losses.untilted,
        "best": [
            {"config": config.values(), "link": link, **score._asdict()}
            for config, link, score in plan.entries[:FINALISTS]
        ],
        "candidates": len(plan.entries),
        "slots_run": plan.slots_run,
    }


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
    throughput = "{:.3g} ({:.3g} to {:.3g})".format(*score.embb_throughput_mbps)
    shares = _share(score.urllc_users), _share(score.embb_users)
    row = name_of(plan, plan.config, plan.link), *shares, throughput, spanned(score.urllc_loss)
    console.show_table(_HEADER, [row], f"On {score.cells:,} fresh cells")
    console.say(plan_tables.legend(plan.scenario))
    console.say("The shares are of users who meet their target. In brackets are 95 % intervals.\n")
    for line in (*_verdict(plan, sla), *caveats(plan.losses)):
        console.say(line)


def _verdict(plan: UserPlan, sla: UserSla) -> list[str]:
    name, score = name_of(plan, plan.config, plan.link), plan.confirmed
    if plan.verdict == "met":
        return [f"The SLA is met by {name}."]
    if plan.verdict == "too few slots":
        share = percent(score.undecided)
        return [f"Under {name}, {share} of URLLC users are undecided. Try a larger --budget."]
    if plan.verdict == "too few cells":
        return [f"Under {name}, a target lies inside its interval. Try more --cells."]
    lines = [f"No config meets the SLA. The nearest is {name}."]
    if score.embb_users.high < sla.embb_user_share:
        lines.append("Too few eMBB users get their rate.")
    if score.urllc_users.high < sla.urllc_user_share:
        cause = _CAUSES[CAUSES[int(np.argmax(plan.losses.by_cause))]]
        lines.append(f"Too many URLLC users pass the loss. Most lost packets {cause}.")
    return lines


def _share(interval: Interval) -> str:
    return "{:.1f} % ({:.1f} to {:.1f})".format(*(100 * share for share in interval))
