"""`jaxran evaluate schedulers`."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxran import bounds, checks
from jaxran.cli.cell_options import WithScenario
from jaxran.io import files, scenario_file
from jaxran.learn import draw, scoring
from jaxran.report import console
from jaxran.report.scheduler_tables import SECOND_AIM, show
from jaxran.schedulers import catalog
from jaxran.schedulers.attention import Attention, Slice

FORMAT_VERSION = 1


@dataclasses.dataclass(kw_only=True)
class Args(WithScenario):
    """Score every scheduler against the optimum, on the same fresh problems."""

    embb: tuple[str, ...] = ()
    """More eMBB schedulers, each a module:function or a weights file."""
    urllc: tuple[str, ...] = ()
    """More URLLC schedulers."""
    embb_problems: int = 24
    """eMBB problems; 0 leaves the slice out. Bounding one takes a few seconds."""
    urllc_problems: int = 240
    """URLLC problems; 0 leaves the slice out."""
    bound_s: float = 5.0
    """Seconds that the solver may spend on a problem."""


def run(args: Args) -> None:
    """Draw, bound, score and report."""
    scenario, config = args.load()
    checks.in_range("bound_s", args.bound_s, 0)
    draw_key, run_key = jax.random.split(args.key())
    jobs: dict[Slice, dict[str, Any]] = {}
    counts = {"embb": args.embb_problems, "urllc": args.urllc_problems}
    slice: Slice
    for slice in ("embb", "urllc"):
        count = checks.size(f"{slice}_problems", counts[slice], 0, scoring.MAX_PROBLEMS)
        if users := count and draw.users_in(scenario, slice):
            pairs = users * 4 * scenario.blocks
            checks.at_most(f"{slice}_users x PRBs", pairs, "the limit for bounds", bounds.MAX_PAIRS)
            found = {name: catalog.find(slice, name) for name in catalog.NAMES[slice]}
            found["attention, untrained"] = Attention.untrained(run_key, slice)
            jobs[slice] = found | {name: catalog.find(slice, name) for name in getattr(args, slice)}
    checks.require(bool(jobs), "nothing to score: no slice has both users and problems")
    args.claim("schedulers.png", *(f"{slice}.csv" for slice in jobs))

    results: dict[str, Any] = {}
    for slice, schedulers in jobs.items():
        problems = scoring.draw_problems(draw_key, slice, scenario, counts[slice])
        with console.progress_bar(f"Scoring {slice}", counts[slice] + len(schedulers)) as done:
            scores = {}
            for name, scheduler in schedulers.items():
                scores[name] = scoring.score_scheduler(run_key, scheduler, problems)
                done(1)
            bound = scoring.score_bound(problems, args.bound_s, done)
        results[slice] = {
            name: _renamed(figures, slice, "unproved" if name == "bound" else "violations")
            for name, figures in scoring.compare(scores, bound).items()
        }
        if args.out is not None:
            _save_problems(args.out / f"{slice}.csv", slice, scores | {"bound": bound})
    if args.out is not None:
        from jaxran.report.scheduler_plots import plot_scores

        plot_scores(args.out / "schedulers.png", results)

    settings = {"seed": args.seed, "problems": counts, "bound_s": args.bound_s}
    settings |= scenario_file.describe(scenario, config)
    origin = files.provenance("evaluate_schedulers", FORMAT_VERSION)
    args.finish({**results, "settings": settings, **origin}, lambda: show(results, counts))


def _renamed(figures: dict[str, Any], slice: str, flagged: str) -> dict[str, Any]:
    return {
        name.replace("second", SECOND_AIM[slice][0]).replace("flagged", flagged): value
        for name, value in figures.items()
    }


def _save_problems(path: Path, slice: str, scores: dict[str, scoring.Scores]) -> None:
    count = len(scores["bound"].users)
    columns = {
        "scheduler": np.repeat(list(scores), count),
        "problem": np.tile(range(count), len(scores)),
    }
    for index, name in enumerate(("users", SECOND_AIM[slice][0], "flagged")):
        columns[name] = np.concatenate([own[index] for own in scores.values()])
    files.write_csv(path, columns)
