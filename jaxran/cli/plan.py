"""`jaxran plan`."""

import dataclasses
import time
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from jaxran import checks
from jaxran.cell.batch import cells_per_sample
from jaxran.cli import reliability
from jaxran.cli.cell_options import WithSchedulers
from jaxran.cli.flags import flags_for, given
from jaxran.io import files, scenario_file
from jaxran.plan.by_cells import changes_slowly
from jaxran.plan.capacity import Capacity, climb, rungs_for
from jaxran.plan.choices import Choices, link_setting, usual_configs
from jaxran.plan.search import Plan, Planner, planner
from jaxran.plan.sla import Sla
from jaxran.plan.targets import UserSla
from jaxran.rare.study import BUDGET
from jaxran.report import console, figures, plan_tables, plan_user_tables, sign_off
from jaxran.scenario import Scenario
from jaxran.slices import POWER_SHARES, SliceConfig

FORMAT_VERSION = 2
FILES = ("scenario.toml", "configs.csv", "configs.png", "capacity.csv", "capacity.png")
SlaFlags = flags_for({"by cells": Sla, "by users": UserSla})
_NUMEROLOGIES = ("embb_numerology", "urllc_numerology")


@dataclasses.dataclass(frozen=True)
class ChoiceFlags:
    """What the plan may choose. These override the [plan] table of a scenario file."""

    search: tuple[Literal["stations", "tdd_patterns", "repetitions"], ...] | None = None
    """Try the usual values of these: 1, 2, 4, 6, 8, 12, 18 ... stations, up to twice a hall's own;
    DDDSU, DDSUU and DSUUU; 1 and 2 repetitions. Otherwise the scenario's are kept."""
    station_counts: tuple[int, ...] | None = None
    """Numbers of stations to try: on a grid in a hall, or among the points of --stations."""
    tdd_patterns: tuple[str, ...] | None = None
    """TDD patterns to try."""
    repetition_counts: tuple[int, ...] | None = None
    """Repetitions of an uplink block to try."""
    link_db: tuple[float, ...] | None = None
    """By users: the values of urllc_margin_db, or of snr_threshold_db, to try. By default 0, 2 and
    5 under NR and otherwise 0, 5 and 10, unless a file or a flag gives one."""
    min_shares: tuple[float, ...] | None = None
    """Minimum shares to try for each named slice. By default 0, 0.25 and 0.5, where it has none."""
    max_power_w: float | None = None
    """A cap on a station's power, which the plan may use in full."""


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Find the fewest stations, and then the most throughput, that meet an SLA."""

    sla: SlaFlags = SlaFlags()  # type: ignore[valid-type]
    """The service-level agreement. By default it is the flows' own targets, or without [flows] one
    by cells. A share of users makes it by users, and --embb-ssr or --cell-share by cells."""
    choices: ChoiceFlags = ChoiceFlags()
    capacity: bool = False
    """Find the highest load of a flow at which the SLA is met, and the settings that bear it."""
    capacity_of: Literal["load", "users"] | None = None
    """Find that capacity as a load for each user, or as the most users."""
    flow: str | None = None
    """The flow whose capacity is wanted. By default urllc."""
    cells: int | None = None
    """Cells to search on. The winner is confirmed on four times as many fresh ones. By default 256,
    or by users 2.5 / (1 - the largest share) drops. Coupled cells round up to whole networks."""
    slots: int | None = None
    """Slots of 1 ms in each plain run, after the warm-up. By users the default is 100, or 400 with
    other flows than eMBB and URLLC. By cells it is 100, or up to 1000 if the loss target needs."""
    power_shares: tuple[float, ...] = POWER_SHARES
    """eMBB's shares of the power to try, with each of 12 splits and 6 pairs of numerologies. NR
    has only the splits."""
    budget: float = BUDGET
    """The most slots that a confirmation spends on counting and estimating losses. By cells, it
    serves only those that change slowly."""
    exhaustive: bool = False
    """Run every candidate on every cell, which takes about five times as long."""


def run(args: Args) -> None:
    """Plan, save and print."""
    scenario, own = args.load()
    sla, (embb, urllc) = _sla(given(args.sla), scenario), args.schedulers()
    options = {name: getattr(args, name) for name in ("cells", "slots", "budget", "exhaustive")}
    searched = {"configs": _configs(args, scenario, own), "choices": _choices(args, scenario, sla)}
    steps = planner(args.key(), scenario, sla, embb=embb, urllc=urllc, **searched, **options)  # type: ignore[arg-type]
    for line in _notes(args, steps):
        args.note(line)
    of = args.capacity_of or ("load" if args.capacity else None)
    checks.require(bool(of) or args.flow is None, "--flow needs --capacity or --capacity-of")
    rungs = rungs_for(steps, of, args.flow) if of else None
    args.claim(*FILES, *reliability.FILES[1:], *reliability.SIGN_OFF)

    began, expected = time.perf_counter(), steps.rough_slots() * (3 if rungs else 1)
    with console.progress_bar("Planning", expected) as steps.runner.progress:
        capacity = climb(steps, rungs) if rungs else None
        plan = capacity.plan if capacity else steps.plan()
        steps.runner.progress(expected)
    seconds = time.perf_counter() - began

    tables: Any = plan_user_tables if isinstance(sla, UserSla) else plan_tables
    settings = {"seed": args.seed, **args.scheduler_names(), **options, "slots": plan.slots}
    settings["cells"] = steps.judge.drops * cells_per_sample(plan.scenario)
    settings |= scenario_file.describe(plan.scenario, plan.config)
    result = tables.describe(plan, sla) | {"settings": settings}
    if capacity:
        found = {capacity.of: capacity.load, "missed_at": capacity.missed_at}
        result["capacity"] = found | {"flow": capacity.flow, "unit": capacity.unit}
    wording = f"SLA: {tables.wording(sla, plan.scenario)}"
    said, more = tables.blocks(plan, sla), plan_tables.capacity_lines(capacity) if capacity else []
    if args.out is not None:
        text = scenario_file.to_toml(plan.scenario, plan.config, args.out, args.scheduler_names())
        heading = f"# {wording}\n# Verdict: {plan.verdict}\n"
        files.write_text(args.out / "scenario.toml", heading + text)
        with figures.kept() as pictures:
            _save(args.out, plan, capacity, sla)
            reliability.save(args.out, args.key(), plan.scenario, plan.losses)
        page = _page(plan, [*tables.verdict(plan, sla).split("\n"), *more], wording, said)
        sign_off.write(
            args.out / "report.html",
            page,
            plan.losses,
            pictures,
            plan.scenario,
            settings,
            args.command,
        )

    def show() -> None:
        cost = f"{plan.slots_run:,} slots, seed {args.seed}: {seconds:.1f} s with compilation\n"
        console.show([wording, cost, *said, *more])
        if args.out is None:
            console.say("Add --out DIR to keep the plan as a scenario file, with a report.")

    args.finish(result | files.provenance("plan", FORMAT_VERSION), show)


def _sla(flags: dict[str, Any], scenario: Scenario) -> Sla | UserSla:
    of_cells, of_users = (
        sorted(flags.keys() - other().values().keys()) for other in (UserSla, Sla)
    )
    checks.require(
        not (of_cells and of_users),
        f"an SLA is by cells ({', '.join(of_cells)}) or by users ({', '.join(of_users)}), not both",
    )
    is_by_cells = of_cells or not (of_users or scenario.flows)
    return Sla(**flags) if is_by_cells else UserSla(**flags)


def _configs(args: Args, scenario: Scenario, own: SliceConfig) -> SliceConfig:
    """The standard ones with the numerologies that a file gives, and the file's own config."""
    if args.power_shares != POWER_SHARES and scenario.phy.fixed_numerology() is not None:
        args.note("--power-shares has no effect under this link, which spreads its power evenly")
    own = own.fitted(scenario)
    fits = own.embb_blocks + own.shared_blocks + own.urllc_blocks <= scenario.blocks
    others = [own] if args.layers and fits else []  # --blocks may have shrunk the file's band
    if (numerology := scenario.phy.fixed_numerology()) is not None:  # as the standard ones have it
        unused = dict.fromkeys(_NUMEROLOGIES, numerology)
        others = [
            c.replace(**unused, embb_power_share=SliceConfig.embb_power_share) for c in others
        ]
    kept = {name: getattr(own, name) for name in _NUMEROLOGIES if _is_given(args, "slices", name)}
    return usual_configs(scenario, args.power_shares, *others, **kept)


def _choices(args: Args, scenario: Scenario, sla: Sla | UserSla) -> Choices:
    """Those of the flags, over those of the file. A flag that sets a value fixes it."""
    values, flags = (
        scenario_file.run_table("plan", *args.layers),
        given(args.scenario) | given(args.nr),
    )
    lists = {
        "tdd_pattern": "tdd_patterns",
        "repetitions": "repetitions",
        "urllc_margin_db": "link_db",
    }
    fixed = {lists[name]: None for name in lists.keys() & (flags | given(args.up))}
    values = values | fixed | {"search": [x for x in values.get("search", ()) if x not in fixed]}
    keys = {"station_counts": "stations", "repetition_counts": "repetitions"}
    values |= {keys.get(name, name): value for name, value in given(args.choices).items()}
    if (
        values.get("link_db") is None
        and isinstance(sla, UserSla)
        and (name := link_setting(scenario))
    ):
        table, _, key = name.rpartition(".")
        if key in flags or _is_given(args, table or "scenario", key):
            values["link_db"] = [scenario.value(name)]
    return Choices(**values)


def _is_given(args: Args, table: str, key: str) -> bool:
    return any(key in layer.get(table, {}) for layer in args.layers)


def _notes(args: Args, steps: Planner) -> list[str]:
    scenario, notes = steps.scenario, [f"Not tried: {note}" for note in steps.notes]
    if isinstance(steps.judge.sla, UserSla):
        return notes
    if others := [name for name, flow in scenario.all_flows().items() if flow.is_up]:
        notes.append(f"An SLA by cells does not cover the uplink ({', '.join(others)}).")
    if args.budget != BUDGET and not changes_slowly(scenario, steps.judge.slots_for(scenario)):
        notes.append("--budget has no effect on an SLA by cells that do not change slowly")
    return notes


def _page(plan: Plan, verdict: list[str], wording: str, said: console.Blocks) -> sign_off.Page:
    flows: console.Blocks = [wording]
    if hasattr(plan.confirmed, "flows"):
        each = plan.confirmed.flows.items()
        rows = [
            (k, plan_user_tables.target_of(x.target), f"{100 * x.target.user_share:g} %")
            for k, x in each
        ]
        flows = [console.Grid(("Flow", "Each user needs", "Share of users"), rows, "The targets")]
        flows.append(plan_user_tables.flows_table(plan.confirmed))
    is_met = {"met": True, "not met": False}.get(plan.verdict)
    details = [block for block in said if block not in (*flows, *verdict)]
    return sign_off.Page("Site plan", verdict, is_met, flows, details)


def _save(folder: Path, plan: Plan, capacity: Capacity | None, sla: Any) -> None:
    from jaxran.report import plan_plots

    files.write_csv(folder / "configs.csv", pd.DataFrame(plan_tables.rows(plan)))
    is_by_cells = isinstance(sla, Sla)
    plot = plan_plots.plot_candidates if is_by_cells else plan_plots.plot_user_candidates
    plot(folder / "configs.png", plan, sla)
    if capacity:
        name = capacity.unit.replace(" a user", "").replace(" ", "_").replace("Mbit/s", "mbps")
        name = f"{capacity.flow}_{name}"
        rows = [{name: value} | plan_tables.row(score) for value, score in capacity.curve.items()]
        files.write_csv(folder / "capacity.csv", pd.DataFrame(rows))
        plan_plots.plot_capacity(folder / "capacity.png", capacity, sla)
