"""`jaxran plan`."""

import dataclasses
import time
from pathlib import Path

import pandas as pd

from jaxran.cli.cell_options import WithSchedulers
from jaxran.cli.flags import flags_for, given
from jaxran.io import files, scenario_file
from jaxran.plan.capacity import Capacity, check_loaded, search_loads
from jaxran.plan.runner import candidates
from jaxran.plan.search import CELLS, CellPlan, planner
from jaxran.plan.sla import Sla
from jaxran.report import console, plan_tables
from jaxran.slices import POWER_SHARES

FORMAT_VERSION = 1
SlaFlags = flags_for(Sla)


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Find the slice config with the most eMBB throughput among those that meet an SLA."""

    sla: SlaFlags = SlaFlags()  # type: ignore[valid-type]
    """The service-level agreement."""
    capacity: bool = False
    """Find the highest URLLC load at which the SLA is met, and the config that bears it."""
    cells: int = CELLS
    """Cells to search on. The winner is confirmed on four times as many fresh ones."""
    slots: int | None = None
    """Slots of 1 ms in each cell. By default 100, or up to 1000 if the loss target needs them."""
    power_shares: tuple[float, ...] = POWER_SHARES
    """eMBB's shares of the power to try, with each of 12 splits and 6 pairs of numerologies."""
    exhaustive: bool = False
    """Run every config on every cell, which takes five times as long."""


def run(args: Args) -> None:
    """Plan, save and print."""
    (scenario, own), sla = args.load(), Sla(**given(args.sla))
    embb, urllc = args.schedulers()
    own = own.fitted(scenario)
    fits = own.embb_blocks + own.shared_blocks + own.urllc_blocks <= scenario.blocks
    others = [own] if args.layers and fits else []  # --blocks may have shrunk the file's band
    if args.power_shares != POWER_SHARES and scenario.phy.fixed_numerology() is not None:
        args.note("--power-shares has no effect under this link, which spreads its power evenly")
    options = {name: getattr(args, name) for name in ("cells", "slots", "exhaustive")}
    configs = candidates(scenario, args.power_shares, *others)
    steps = planner(args.key(), scenario, sla, configs, embb=embb, urllc=urllc, **options)
    if args.capacity:
        check_loaded(scenario)
    args.claim("scenario.toml", "configs.csv", "configs.png", "capacity.csv", "capacity.png")

    began = time.perf_counter()
    rough_share = (1.0 if args.exhaustive else 0.16) * (3 if args.capacity else 1)
    expected = rough_share * steps.runner.size * args.cells * steps.slots_for(scenario)
    with console.progress_bar("Planning", expected) as steps.runner.progress:
        capacity = search_loads(steps, scenario) if args.capacity else None
        plan = capacity.plan if capacity else steps.decide(scenario, steps.race(scenario))
        steps.runner.progress(expected)
    seconds = time.perf_counter() - began

    settings = {name: getattr(args, name) for name in ("seed", "embb", "urllc")} | options
    settings |= {"slots": plan.slots} | scenario_file.describe(plan.scenario, plan.config)
    result = plan_tables.describe(plan, sla) | {"settings": settings}
    if capacity:
        result["capacity"] = {"load": capacity.load, "missed_at": capacity.missed_at}
    if args.out is not None:
        _save(args.out, args, plan, capacity, sla)

    def show() -> None:
        console.say(f"SLA: {plan_tables.wording(sla)}")
        console.say(
            f"{plan.slots_run:,} slots, seed {args.seed}: {seconds:.1f} s with compilation\n"
        )
        plan_tables.show(plan, sla)
        if capacity:
            plan_tables.show_capacity(capacity)
        if args.out is None:
            console.say("Add --out DIR to keep the config as a scenario file, with plots.")

    args.finish(result | files.provenance("plan", FORMAT_VERSION), show)


def _save(folder: Path, args: Args, plan: CellPlan, capacity: Capacity | None, sla: Sla) -> None:
    from jaxran.report.plan_plots import plot_candidates, plot_capacity

    heading = f"# SLA: {plan_tables.wording(sla)}\n# Verdict: {plan.verdict}\n"
    text = heading + scenario_file.to_toml(
        plan.scenario, plan.config, folder, args.scheduler_names()
    )
    files.write_text(folder / "scenario.toml", text)
    rows = [config.values() | plan_tables.row(score) for config, score in plan.entries]
    files.write_csv(folder / "configs.csv", pd.DataFrame(rows))
    plot_candidates(folder / "configs.png", plan, sla)
    if capacity and capacity.curve:
        rows = [{"urllc_packets_per_ms": x} | plan_tables.row(s) for x, s in capacity.curve.items()]
        files.write_csv(folder / "capacity.csv", pd.DataFrame(rows))
        plot_capacity(folder / "capacity.png", capacity, sla)
