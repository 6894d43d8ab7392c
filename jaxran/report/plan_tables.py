"""A plan as JSON, as a CSV table and in words: what any has, and one by cells."""

from typing import Any

from jaxran.plan.capacity import Capacity
from jaxran.plan.choices import worded
from jaxran.plan.race import FINALISTS
from jaxran.plan.search import MAX_CELLS, Entry, Plan
from jaxran.plan.sla import FRESH, Score, Sla, has_pair
from jaxran.report import console
from jaxran.report.console import Blocks, Grid
from jaxran.run.intervals import Interval
from jaxran.scenario import Scenario

_CAUSES = {
    "power": "The limit is power.",
    "bandwidth": "The limit is bandwidth.",
    "coverage": "The limit is coverage: too many users are out of reach, whatever the demand.",
    "unclear": "The trials do not show what the limit is; more --cells or --slots may.",
}


def describe_any(plan: Plan) -> dict[str, Any]:
    """The verdict, the choice and the best few of the search."""

    def named(entry: Entry) -> dict[str, Any]:
        return {"config": entry.config.values(), "choices": entry.choices}

    return {
        "verdict": plan.verdict,
        "config": plan.config.values(),
        "choices": plan.choices,
        "confirmed": plan.confirmed,
        "best": [named(entry) | entry.score._asdict() for entry in best_of(plan)],
        "passed_over": [
            named(entry) | {"verdict": found.verdict, "confirmed": found.score}
            for entry, found in plan.passed_over
        ],
        "candidates": len(plan.entries),
        "slots_run": plan.slots_run,
        "slots_exhaustive": plan.slots_exhaustive,
    }


def describe(plan: Plan, sla: Sla) -> dict[str, Any]:
    """`describe_any`, with the limit and what would decide the rest."""
    return describe_any(plan) | {
        "sla": sla.numbers(),
        "limit": plan.limit,
        "slots_needed": sla.slots_needed(plan.scenario),
        "budget_to_decide": plan.budget_needed,
    }


def rows(plan: Plan) -> list[dict[str, Any]]:
    """Every candidate that was raced, with its score."""
    return [config.values() | choices | row(score) for config, choices, score in plan.entries]


def row(score: Any, name: str = "") -> dict[str, Any]:
    """A score as flat columns."""
    if not isinstance(score, tuple | dict):
        return {name: score}
    columns: dict[str, Any] = {}
    for key, value in (score if isinstance(score, dict) else score._asdict()).items():  # type: ignore[attr-defined]
        joint = "." if name.startswith("flows") and name.count(".") < 2 else "_"
        columns |= row(value, name if key == "mean" else f"{name}{joint}{key}" if name else key)
    return columns


def name_of(chosen: Entry | Plan, scenario: Scenario) -> str:
    """A candidate in a few characters, less what the scenario decides."""
    config, words = chosen.config, [*map(worded, chosen.choices.items())]
    split = [f"{config.embb_blocks}:{config.shared_blocks}:{config.urllc_blocks}"]
    if scenario.phy.fixed_numerology() is None:
        split += (
            f"{config.embb_numerology}/{config.urllc_numerology}",
            f"{config.embb_power_share:g}",
        )
    return ", ".join([*split * has_pair(scenario), *words]) or "the scenario as it is"


def legend(scenario: Scenario) -> list[str]:
    """How to read `name_of`."""
    is_fixed = scenario.phy.fixed_numerology() is not None
    rest = "" if is_fixed else ", its numerologies and eMBB's power share"
    return [f"A config is its eMBB:shared:URLLC blocks{rest}."] * has_pair(scenario)


def best_of(plan: Plan) -> list[Entry]:
    """The finalists."""
    return [x for x in plan.entries[:FINALISTS] if x.score.cells == plan.entries[0].score.cells]


def blocks(plan: Plan, sla: Sla) -> Blocks:
    """The best few, the confirmation and the verdict."""
    header = ("Config", "Cells that comply", "eMBB Mbit/s", "eMBB SSR", "URLLC loss")
    best, scenario = best_of(plan), plan.scenario
    said: Blocks = [
        Grid(
            header,
            [(name_of(entry, scenario), *_cells(entry.score)) for entry in best],
            f"The best of {len(plan.entries)} configs, on the same {best[0].score.cells:,} cells",
        ),
        Grid(
            header,
            [(name_of(plan, scenario), *_cells(plan.confirmed))],
            f"On {plan.confirmed.cells:,} fresh cells of {plan.slots:,} slots",
        ),
        *legend(scenario),
        "In brackets are 95 % intervals. Throughput, SSR and loss are over all the cells.\n",
        *(
            f"{name_of(entry, scenario)} was passed over: fresh cells did not confirm it."
            for entry, _ in plan.passed_over
        ),
        verdict(plan, sla),
    ]
    if plan.limit:
        embb, urllc = plan.confirmed.embb_cell_share, plan.confirmed.urllc_cell_share
        said.append(
            f"{_percent(embb)} of cells meet the eMBB target, and {_percent(urllc)} URLLC's."
        )
        said.append(_CAUSES[plan.limit.cause])
        for change, share in plan.limit.intervals.items():
            mean, low, high = map(_percent, share)
            said.append(f"  With {change}, {mean} of cells comply ({low} to {high}).")
    elif plan.verdict == "not met":
        flag = f"--slots {sla.slots_needed(scenario)}"
        flag = f"--budget {plan.budget_needed:.0f}" if plan.budget_needed else flag
        said.append(f"To see what limits the cell, use {flag}.")
    return said


def unit_of(capacity: Capacity) -> str:
    """Of its values, with the flow."""
    if capacity.plan.scenario.flows is None:
        return f"{ {'urllc': 'URLLC', 'embb': 'eMBB'}[capacity.flow] } {capacity.unit}"
    return f"{capacity.unit} of {capacity.flow}"


def capacity_lines(capacity: Capacity) -> list[str]:
    """The highest load, or the most users."""
    if capacity.load is None:
        value = min(capacity.curve)
        return [f"No capacity was found. The above is at {value:g} {unit_of(capacity)}."]
    return [
        f"Capacity: {capacity.load:g} {unit_of(capacity)}. The scenario has {capacity.given:g}.",
        "The SLA is not clearly missed at any demand that was tried."
        if capacity.missed_at is None
        else f"At {capacity.missed_at:g} it is clearly missed; more --cells narrow the gap.",
    ]


def wording(sla: Sla, scenario: Scenario) -> str:
    """An SLA in a line."""
    return (
        f"eMBB SSR of at least {sla.embb_ssr:g} and URLLC loss of at most {sla.urllc_loss:g},"
        f" in {100 * sla.cell_share:g} % of cells"
    )


def verdict(plan: Plan, sla: Sla) -> str:
    """In a sentence or two."""
    name, share = name_of(plan, plan.scenario), plan.confirmed.cell_share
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


def _cells(score: Score) -> list[str]:
    def spanned(interval: Interval) -> str:
        return "{:.3g} ({:.3g} to {:.3g})".format(*interval)

    loss = spanned(score.urllc_loss) if score.loss_seen else console.bound(score.urllc_loss.high)
    return [*map(spanned, (score.cell_share, score.embb_throughput_mbps, score.embb_ssr)), loss]


def _percent(share: float) -> str:
    return f"{100 * share:.0f} %"
