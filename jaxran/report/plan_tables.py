"""A plan as JSON, as a CSV table and in words."""

from typing import Any

from jaxran.plan.capacity import Capacity
from jaxran.plan.race import FINALISTS
from jaxran.plan.search import MAX_CELLS, Candidate, CellPlan
from jaxran.plan.sla import FRESH, Score, Sla
from jaxran.report import console
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

_CAUSES = {
    "power": "The limit is power.",
    "bandwidth": "The limit is bandwidth.",
    "coverage": "The limit is coverage: too many users are out of reach, whatever the demand.",
    "unclear": "The trials do not show what the limit is; more --cells or --slots may.",
}


def describe(plan: CellPlan, sla: Sla) -> dict[str, Any]:
    """The verdict, the config and the best few of the search."""
    return {
        "verdict": plan.verdict,
        "sla": sla.numbers(),
        "config": plan.config.values(),
        "confirmed": plan.confirmed,
        "limit": plan.limit,
        "best": [{"config": config.values(), **score._asdict()} for config, score in _best(plan)],
        "candidates": len(plan.entries),
        "slots_needed": sla.slots_needed(plan.scenario),
        "budget_to_decide": plan.budget_needed,
        "slots_run": plan.slots_run,
        "slots_exhaustive": plan.slots_exhaustive,
    }


def rows(plan: CellPlan) -> list[dict[str, Any]]:
    """Every candidate, with its score in the race."""
    return [config.values() | row(score) for config, score in plan.entries]


def row(score: Any) -> dict[str, Any]:
    """A score as flat columns."""
    columns: dict[str, Any] = {}
    for name, value in score._asdict().items():
        parts = value._asdict() if isinstance(value, tuple) else {"mean": value}  # type: ignore[attr-defined]
        columns |= {f"{name}_{part}".removesuffix("_mean"): parts[part] for part in parts}
    return columns


def name_of(config: SliceConfig, scenario: Scenario) -> str:
    """A config in a few characters, less what the scenario's link decides."""
    blocks = f"{config.embb_blocks}:{config.shared_blocks}:{config.urllc_blocks}"
    if scenario.phy.fixed_numerology() is not None:
        return blocks
    numerologies = f"{config.embb_numerology}/{config.urllc_numerology}"
    return f"{blocks}, {numerologies}, {config.embb_power_share:g}"


def legend(scenario: Scenario) -> str:
    """How to read `name_of`."""
    is_fixed = scenario.phy.fixed_numerology() is not None
    rest = "" if is_fixed else ", its numerologies and eMBB's power share"
    return f"A config is its eMBB:shared:URLLC blocks{rest}."


def show(plan: CellPlan, sla: Sla) -> None:
    """Print the best few, the confirmation and the verdict."""
    header = ("Cells that comply", "eMBB Mbit/s", "eMBB SSR", "URLLC loss")
    best = _best(plan)
    console.show_table(
        ("Config", *header),
        [(name_of(config, plan.scenario), *_cells(score)) for config, score in best],
        f"The best of {len(plan.entries)} configs, on the same {best[0].score.cells:,} cells",
    )
    console.show_table(
        ("Config", *header),
        [(name_of(plan.config, plan.scenario), *_cells(plan.confirmed))],
        f"On {plan.confirmed.cells:,} fresh cells of {plan.slots:,} slots",
    )
    console.say(legend(plan.scenario))
    console.say(
        "In brackets are 95 % intervals. Throughput, SSR and loss are over all the cells.\n"
    )
    if plan.config != plan.entries[0].config:
        winner = name_of(plan.entries[0].config, plan.scenario)
        console.say(
            f"The race's winner, {winner}, was passed over: fresh cells did not confirm it."
        )
    console.say(_verdict(plan, sla))
    if plan.limit:
        embb, urllc = plan.confirmed.embb_cell_share, plan.confirmed.urllc_cell_share
        console.say(
            f"{_percent(embb)} of cells meet the eMBB target, and {_percent(urllc)} URLLC's."
        )
        console.say(_CAUSES[plan.limit.cause])
        for change, share in plan.limit.intervals.items():
            mean, low, high = map(_percent, share)
            console.say(f"  With {change}, {mean} of cells comply ({low} to {high}).")
    elif plan.verdict == "not met":
        flag = f"--slots {sla.slots_needed(plan.scenario)}"
        flag = f"--budget {plan.budget_needed:.0f}" if plan.budget_needed else flag
        console.say(f"To see what limits the cell, use {flag}.")


def show_capacity(capacity: Capacity) -> None:
    """Print the highest load, or the most users."""
    scenario, by_users = capacity.plan.scenario, capacity.of == "users"
    unit = "URLLC users a cell" if by_users else "URLLC packets per ms a user"
    if capacity.load is None:
        value = scenario.urllc_users if by_users else scenario.urllc_packets_per_ms
        console.say(f"No capacity was found. The above is at {value:g} {unit}.")
        return
    console.say(f"Capacity: {capacity.load:g} {unit}.")
    if capacity.missed_at is None:
        console.say("The SLA is not clearly missed at any demand that was tried.")
    else:
        console.say(f"At {capacity.missed_at:g} it is clearly missed; more --cells narrow the gap.")


def wording(sla: Sla) -> str:
    """An SLA in a line."""
    return (
        f"eMBB SSR of at least {sla.embb_ssr:g} and URLLC loss of at most {sla.urllc_loss:g},"
        f" in {100 * sla.cell_share:g} % of cells"
    )


def _verdict(plan: CellPlan, sla: Sla) -> str:
    name, share = name_of(plan.config, plan.scenario), plan.confirmed.cell_share
    if plan.verdict == "met":
        return f"The SLA is met by {name}."
    if plan.verdict == "not met":
        return f"No config meets the SLA. The nearest is {name}."
    if plan.verdict == "too few slots" and plan.budget_needed:
        return (
            f"The count is too short to tell: these cells change slowly, and need --budget "
            f"{plan.budget_needed:.0f} to show a loss of {sla.urllc_loss:g}."
        )
    if plan.verdict == "too few slots":
        return (
            f"The run is too short to tell: a cell needs --slots {sla.slots_needed(plan.scenario)}"
            f" to show a loss of {sla.urllc_loss:g}. With --urllc-user-share, any loss is judged."
        )
    gap = max(abs(share.mean - sla.cell_share), 1e-9)
    side = share.mean - share.low if share.mean > sla.cell_share else share.high - share.mean
    cells = 2 * plan.confirmed.cells // FRESH * (side / gap) ** 2
    advice = f"try --cells {cells:.0f}" if cells <= MAX_CELLS else "it is too close to call"
    return f"The run is too short to tell: the target lies inside the interval of {name}; {advice}."


def _best(plan: CellPlan) -> list[Candidate]:
    return plan.entries[:FINALISTS]


def _cells(score: Score) -> list[str]:
    def spanned(interval: Interval) -> str:
        return "{:.3g} ({:.3g} to {:.3g})".format(*interval)

    loss = spanned(score.urllc_loss) if score.loss_seen else console.bound(score.urllc_loss.high)
    return [*map(spanned, (score.cell_share, score.embb_throughput_mbps, score.embb_ssr)), loss]


def _percent(share: float) -> str:
    return f"{100 * share:.0f} %"
