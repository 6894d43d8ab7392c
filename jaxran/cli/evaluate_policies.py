"""`jaxran evaluate policies`."""

import dataclasses
from pathlib import Path

from jaxran import checks
from jaxran.cell.batch import cell_keys, samples_for
from jaxran.cli.env_options import WithEnv
from jaxran.io import files
from jaxran.report import console, policy_tables
from jaxran.ric import contest
from jaxran.ric.controller import Controller
from jaxran.ric.env import EnvParams
from jaxran.ric.reward import Reward
from jaxran.training import described

FORMAT_VERSION = 1
MAX_INTERVALS = 10_000_000  # cells x intervals, all of which are kept


@dataclasses.dataclass(kw_only=True)
class Args(WithEnv):
    """Compare the controller, three baselines and two yardsticks on the same cells."""

    controller: Path | None = None
    """Weights from `jaxran train ric`; they bring their own reward. By default the shipped ones
    play where they were trained, and `shipped` makes them play anywhere."""
    cells: int = 256
    """Cells, each with one episode. Coupled cells round up to whole networks."""
    hierarchy_cells: int = 8
    """Cells for the controller over both attention schedulers, which are far slower."""
    no_baselines: bool = False
    """Leave out RP, DRRA and DBO-ADMM."""


def run(args: Args) -> None:
    """Play, save and print."""
    named = Controller.named(args.controller or "shipped")
    env, settings = args.env(named.reward)
    scenario = env.default_params.scenario
    checks.size("cells", args.cells, 1, MAX_INTERVALS // max(args.intervals, env.num_actions))
    checks.size("hierarchy_cells", args.hierarchy_cells, 0, MAX_INTERVALS)
    controller = named if args.controller else _shipped_for(env.default_params, named, args)
    if controller is not None:
        env = env.but(configs=controller.configs_for(scenario))
    keys = cell_keys(args.key(), 0, samples_for(args.cells, scenario))
    args.claim("cells.csv", "policies.png", "episode.png")

    rivals, parts = contest.Contest(env, keys), (not args.no_baselines, args.hierarchy_cells)
    for name, reason in rivals.left_out().items():
        is_wanted = not args.no_baselines if name in contest.BASELINES else args.hierarchy_cells
        if is_wanted:
            args.note(f"{policy_tables.NAMES[name]} is left out: it is {reason}")
    total = rivals.intervals_to_play(rivals.players(controller, *parts), args.hierarchy_cells)
    with console.progress_bar("Playing", total) as done:
        entries = dict(contest.Contest(env, keys, done).entries(controller, *parts))
    table = contest.standings(entries, scenario.block_error)
    if args.out is not None:
        from jaxran.report.policy_plots import plot_differences, plot_episode

        files.write_csv(
            args.out / "cells.csv", policy_tables.by_cell(entries, scenario.block_error)
        )
        plot_differences(args.out / "policies.png", table)
        if controller is not None:
            plot_episode(args.out / "episode.png", entries)

    settings |= {
        "seed": args.seed,
        "cells": rivals.cells,
        "controller": controller and str(args.controller or "shipped"),
    }
    settings |= {"scenario": described(scenario)}
    result = {"policies": table, "gap_closed": contest.gap_closed(table), "settings": settings}
    result["gain_over_best_single"] = (
        controller and table[contest.CONTROLLER]["difference"]["reward"]
    )
    origin = files.provenance("evaluate_policies", FORMAT_VERSION)
    args.finish(result | origin, lambda: policy_tables.show(table))


def _shipped_for(params: EnvParams, default: Controller, args: Args) -> Controller | None:
    """The shipped controller that was trained for this reward and scenario, if there is one."""
    controller = Controller.paper() if params.reward == Reward.paper() else default
    differences = controller.coverage.excludes(params.scenario)
    if controller.reward != params.reward:
        differences = "this reward"
    if not differences:
        return controller
    args.note(
        f"The shipped controller is left out: it was not trained for {differences}. Train one with "
        "'jaxran train ric', or add '--controller shipped' to play it all the same."
    )
    return None
