"""`jaxran evaluate policies`."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from jaxran import checks
from jaxran.cell.batch import cell_keys
from jaxran.cli.env_options import WithEnv
from jaxran.io import files
from jaxran.report import console, policy_tables
from jaxran.ric import contest
from jaxran.ric.agent import Controller
from jaxran.slices import SliceConfig, config_grid
from jaxran.training import described

FORMAT_VERSION = 1
MAX_INTERVALS = 10_000_000  # cells x intervals, all of which are kept


@dataclasses.dataclass(kw_only=True)
class Args(WithEnv):
    """Compare the controller, three baselines and two yardsticks on the same cells."""

    controller: Path | None = None
    """Weights from `jaxran train ric`, in place of the shipped ones."""
    cells: int = 256
    """Cells, each with one episode."""
    hierarchy_cells: int = 8
    """Cells for the controller over both attention schedulers, which are far slower."""
    no_baselines: bool = False
    """Leave out RP, DRRA and DBO-ADMM."""


def run(args: Args) -> None:
    """Play, save and print."""
    env, settings = args.env()
    scenario = env.default_params.scenario
    checks.size("cells", args.cells, 1, MAX_INTERVALS // max(args.intervals, env.num_actions))
    checks.size("hierarchy_cells", args.hierarchy_cells, 0, MAX_INTERVALS)
    controller = Controller.load(args.controller)
    env = env.but(configs=_configs_for(controller.configs, scenario.blocks))
    keys = cell_keys(args.key(), 0, args.cells)
    args.claim("cells.csv", "policies.png", "episode.png")

    parts = (not args.no_baselines, args.hierarchy_cells)
    total = contest.Contest(env, keys).intervals_to_play(*parts)
    with console.progress_bar("Playing", total) as done:
        entries = dict(contest.Contest(env, keys, done).entries(controller, *parts))
    table = contest.standings(entries, scenario.block_error)
    if args.out is not None:
        from jaxran.report.policy_plots import plot_differences, plot_episode

        files.write_csv(
            args.out / "cells.csv", policy_tables.by_cell(entries, scenario.block_error)
        )
        plot_differences(args.out / "policies.png", table)
        plot_episode(args.out / "episode.png", entries)

    settings |= {
        "seed": args.seed,
        "cells": args.cells,
        "controller": str(args.controller or "shipped"),
    }
    settings |= {"scenario": described(scenario)}
    result = {"policies": table, "gap_closed": contest.gap_closed(table), "settings": settings}
    result["gain_over_best_single"] = table[contest.CONTROLLER]["difference"]["reward"]
    origin = files.provenance("evaluate_policies", FORMAT_VERSION)
    args.finish(result | origin, lambda: policy_tables.show(table))


def _configs_for(trained: SliceConfig, blocks: int) -> SliceConfig:
    """A controller's actions keep their proportions in a band of any width."""
    width = int(np.max(trained.embb_blocks + trained.shared_blocks + trained.urllc_blocks))
    same = jax.tree.map(np.array_equal, trained, config_grid(width))
    return config_grid(blocks) if jax.tree.all(same) else trained.rescaled(width, blocks)
