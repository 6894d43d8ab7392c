"""`jaxran plan`."""

import dataclasses
import operator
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
from jaxran.plan.capacity import Capacity, climb
from jaxran.plan.ladder import ladder
from jaxran.plan.measure import changes_slowly
from jaxran.plan.runner import candidates, link_setting
from jaxran.plan.search import Planner, planner
from jaxran.plan.sla import Sla
from jaxran.plan.user_search import UserPlan
from jaxran.plan.user_sla import UserSla
from jaxran.rare.study import BUDGET
from jaxran.report import console, plan_tables, plan_user_tables
from jaxran.scenario import Scenario
from jaxran.slices import POWER_SHARES, SliceConfig

FORMAT_VERSION = 2
FILES = ("scenario.toml", "configs.csv", "configs.png", "capacity.csv", "capacity.png")
SlaFlags = flags_for({"by cells": Sla, "by users": UserSla})
_NUMEROLOGIES = ("embb_numerology", "urllc_numerology")


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Find the slice config with the most eMBB throughput among those that meet an SLA."""

    sla: SlaFlags = SlaFlags()  # type: ignore[valid-type]
    """The service-level agreement. It is by users if a share of users is given, else by cells."""
    capacity: bool = False
    """Find the highest URLLC load at which the SLA is met, and the config that bears it."""
    capacity_of: Literal["load", "users"] | None = None
    """Find that capacity as a load for each user, or as the most URLLC users."""
    cells: int | None = None
    """Cells to search on. The winner is confirmed on four times as many fresh ones. By default 256,
    or by users enough to show the shares."""
    slots: int | None = None
    """Slots of 1 ms in each cell. By default 100, or by cells up to 1000 if the loss needs them."""
    power_shares: tuple[float, ...] = POWER_SHARES
    """eMBB's shares of the power to try, with each of 12 splits and 6 pairs of numerologies."""
    link_db: tuple[float, ...] | None = None
    """By users: the values of urllc_margin_db, or of snr_threshold_db, to try. By default three,
    unless a file or a flag gives one."""
    budget: float = BUDGET
    """The most slots that a confirmation spends on counting and estimating losses."""
    exhaustive: bool = False
    """Run every config on every cell, which takes about five times as long."""


def run(args: Args) -> None:
    """Plan, save and print."""
    (scenario, own), sla = args.load(), _sla(given(args.sla))
    embb, urllc = args.schedulers()
    options = {name: getattr(args, name) for name in ("cells", "slots", "budget", "exhaustive")}
    searched = _configs(args, scenario, own), _link_db(args, scenario, sla)
    steps = planner(args.key(), scenario, sla, *searched, embb, urllc, **options)
    if others := [name for name, flow in scenario.all_flows().items() if flow.is_up]:
        args.note(
            f"The SLA does not cover the uplink ({', '.join(others)}), which takes the same "
            "config. Judge it by giving the saved scenario to reliability."
        )
    if isinstance(steps, Planner) and args.budget != BUDGET:
        is_slow = changes_slowly(scenario, steps.slots_for(scenario))
        if not is_slow:
            args.note("--budget has no effect on an SLA by cells that do not change slowly")
    of = args.capacity_of or ("load" if args.capacity else None)
    rungs = ladder(of, scenario, urllc) if of else None
    args.claim(*FILES, *reliability.FILES[1:])

    began, cells = time.perf_counter(), steps.cells * cells_per_sample(scenario)
    if isinstance(steps, Planner):
        expected = (
            (1.0 if args.exhaustive else 0.16) * steps.runner.size * steps.slots_for(scenario)
        )
    else:
        expected = steps.rough_slots(scenario)
    expected *= cells * (3 if rungs else 1)
    with console.progress_bar("Planning", expected) as steps.runner.progress:
        capacity = climb(steps, rungs) if rungs else None
        plan: Any = capacity.plan if capacity else steps.decide(scenario, steps.race(scenario))  # type: ignore[arg-type]
        steps.runner.progress(expected)
    seconds = time.perf_counter() - began

    tables: Any = plan_user_tables if isinstance(sla, UserSla) else plan_tables
    settings = {"seed": args.seed, **args.scheduler_names(), **options}
    settings |= {"cells": cells, "slots": plan.slots}
    settings |= scenario_file.describe(plan.scenario, plan.config)
    result = tables.describe(plan, sla) | {"settings": settings}
    if capacity:
        result["capacity"] = {capacity.of: capacity.load, "missed_at": capacity.missed_at}
    if args.out is not None:
        _save(args.out, args, tables, plan, capacity, sla)

    def show() -> None:
        console.say(f"SLA: {tables.wording(sla)}")
        console.say(
            f"{plan.slots_run:,} slots, seed {args.seed}: {seconds:.1f} s with compilation\n"
        )
        tables.show(plan, sla)
        if capacity:
            plan_tables.show_capacity(capacity)
        if args.out is None:
            console.say("Add --out DIR to keep the config as a scenario file, with plots.")

    args.finish(result | files.provenance("plan", FORMAT_VERSION), show)


def _sla(flags: dict[str, Any]) -> Sla | UserSla:
    of_cells, of_users = (
        sorted(flags.keys() - other().values().keys()) for other in (UserSla, Sla)
    )
    checks.require(
        not (of_cells and of_users),
        f"an SLA is by cells ({', '.join(of_cells)}) or by users ({', '.join(of_users)}), not both",
    )
    return UserSla(**flags) if of_users else Sla(**flags)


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
    return candidates(scenario, args.power_shares, *others, **kept)


def _link_db(args: Args, scenario: Scenario, sla: Sla | UserSla) -> tuple[float, ...] | None:
    name = link_setting(scenario)
    if args.link_db is not None or isinstance(sla, Sla) or name is None:
        return args.link_db
    table, _, key = name.rpartition(".")
    is_flagged = key in given(args.scenario) | given(args.nr)
    is_fixed = is_flagged or _is_given(args, table or "scenario", key)
    return (operator.attrgetter(name)(scenario),) if is_fixed else None


def _is_given(args: Args, table: str, key: str) -> bool:
    return any(key in layer.get(table, {}) for layer in args.layers)


def _save(
    folder: Path, args: Args, tables: Any, plan: Any, capacity: Capacity | None, sla: Any
) -> None:
    from jaxran.report import plan_plots

    heading = f"# SLA: {tables.wording(sla)}\n# Verdict: {plan.verdict}\n"
    text = scenario_file.to_toml(plan.scenario, plan.config, folder, args.scheduler_names())
    files.write_text(folder / "scenario.toml", heading + text)
    files.write_csv(folder / "configs.csv", pd.DataFrame(tables.rows(plan)))
    if isinstance(plan, UserPlan):
        plan_plots.plot_user_candidates(folder / "configs.png", plan, sla)
        reliability.save(folder, plan.losses)
    else:
        plan_plots.plot_candidates(folder / "configs.png", plan, sla)
    if capacity and capacity.curve:
        name = "urllc_users_a_cell" if capacity.of == "users" else "urllc_packets_per_ms"
        rows = [{name: value} | plan_tables.row(score) for value, score in capacity.curve.items()]
        files.write_csv(folder / "capacity.csv", pd.DataFrame(rows))
        plan_plots.plot_capacity(folder / "capacity.png", capacity, sla)
