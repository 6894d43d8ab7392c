"""`jaxran reliability`."""

import dataclasses
import time
from pathlib import Path

from jax import Array

from jaxran import checks
from jaxran.cell.batch import Batch, cell_keys
from jaxran.cli.cell_options import SliceFlags, WithSchedulers
from jaxran.cli.flags import given
from jaxran.io import files, scenario_file
from jaxran.rare.results import Losses
from jaxran.rare.runner import Runner
from jaxran.rare.study import BUDGET, MAX_BUDGET, Study, drops_for
from jaxran.report import console, figures, reliability_tables, sign_off
from jaxran.scenario import Scenario

FORMAT_VERSION = 2
FILES = ("scenario.toml", "users.csv", "deadlines.csv", "users.png", "deadlines.png")
SIGN_OFF = ("report.html", "coverage.csv", "coverage.png")


@dataclasses.dataclass(kw_only=True)
class Args(WithSchedulers):
    """Count each user's loss, estimate what is rarer, and say who meets a target."""

    target: float | None = None
    """The share of its packets that a user may lose, from 1e-12. It replaces each flow's
    loss_target, which is 1e-5 for URLLC."""
    cells: int | None = None
    """Cells, each with its own users; coupled ones round up to whole networks. By default enough
    for 512 users with packets, or fewer if the budget can then decide them. A seed gives the users
    that it gives `simulate`."""
    budget: float = BUDGET
    """The most slots to run, over all cells."""
    slots: int | None = None
    """The budget as slots for each cell, if that is less."""
    episode_slots: int | None = None
    """The least warm-up of an episode; plain runs warm up for twice as long. Raise it for a
    scheduler with a long memory."""
    slices: SliceFlags = SliceFlags()
    """How the band and the power are sliced."""


def run(args: Args) -> None:
    """Count, estimate, save and print."""
    scenario, config = args.load(given(args.slices))
    schedulers, question = args.schedulers(), (scenario, args.target, args.budget)
    drops = drops_for(args.cells, *question, *schedulers, slots=args.episode_slots)
    runner = Runner(Batch(cell_keys(args.key(), 0, drops), scenario, config, *schedulers))
    cells, budget = runner.drops * runner.cells, args.budget
    if args.slots is not None:
        budget = min(budget, cells * checks.size("slots", args.slots, 1, MAX_BUDGET))
    study = Study(runner, args.target, budget, args.episode_slots)
    args.claim(*FILES, *SIGN_OFF)

    began = time.perf_counter()
    with console.progress_bar("Running, of the budget", budget) as runner.progress:
        losses = study.run()
    seconds = time.perf_counter() - began

    settings = {"seed": args.seed, "cells": cells, "budget": budget, **args.scheduler_names()}
    settings |= {"episode_slots": args.episode_slots} | scenario_file.describe(scenario, config)
    said = reliability_tables.blocks(losses, by_flow=scenario.flows is not None)
    if args.out is not None:
        text = scenario_file.to_toml(scenario, config, args.out, args.scheduler_names())
        files.write_text(args.out / "scenario.toml", text)
        with figures.kept() as pictures:
            save(args.out, args.key(), scenario, losses)
        page = sign_off.of_study(losses)._replace(details=said)
        sign_off.write(
            args.out / "report.html", page, losses, pictures, scenario, settings, args.command
        )

    def show() -> None:
        users = sum(each.present.sum() for each in losses.flows.values())
        kind = "URLLC users" if scenario.flows is None else "users with packets"
        console.say(
            f"{users:,} {kind} in {cells:,} cells, {args.embb} and {args.urllc}, "
            f"seed {args.seed}: {seconds:.1f} s with compilation\n"
        )
        console.show(said)

    result = reliability_tables.describe(losses) | {"settings": settings}
    args.finish(result | files.provenance("reliability", FORMAT_VERSION), show)


def save(folder: Path, key: Array, scenario: Scenario, losses: Losses | None) -> None:
    """Write the map of any layout, and the tables and plots of any users and deadlines."""
    from jaxran.report.coverage import save_coverage
    from jaxran.report.reliability_plots import plot_deadlines, plot_users

    if scenario.layout is not None:
        save_coverage(folder, key, scenario, losses)
    if losses is None:
        return
    for name in ("users", "deadlines"):
        table = getattr(reliability_tables, f"{name}_table")
        files.write_csv(folder / f"{name}.csv", reliability_tables.of_all_flows(table, losses))
    plot_users(folder / "users.png", losses)
    plot_deadlines(folder / "deadlines.png", losses)
