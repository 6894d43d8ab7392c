"""`jaxran queue optimize`."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from jaxran import bo, queue
from jaxran.cli.queue_options import QueueFlags
from jaxran.errors import InputError
from jaxran.io import files
from jaxran.queue.search import check_search
from jaxran.report import console, queue_tables
from jaxran.run.intervals import Interval, mean_interval

FORMAT_VERSION = 1


@dataclasses.dataclass(kw_only=True)
class Args(QueueFlags):
    """Find the weights that maximise eMBB utility + URLLC utility (Zhang's Algorithm 1)."""

    scheme: queue.Scheme = "shared"
    """One queue for all channels, no queue, or a queue for each channel."""
    methods: tuple[Literal["ei", "pi", "ucb", "fitted", "random", "grid"], ...] = (
        "ei",
        "pi",
        "ucb",
        "random",
    )
    """ei, pi and ucb use the paper's fixed kernel; fitted learns its lengthscales."""
    steps: int = 200
    """Iterations of each search, after the random starts."""
    initial_points: int = 5
    """Random starts."""
    repeats: int = 5
    """Independent repeats; the paper has 30."""
    xi: float = 0.01
    """How far ei, pi and ucb lean towards exploring."""
    grid_points: int | None = None
    """Points along each weight for grid: the paper has 11. By default, as many as fit."""

    def method(self, name: str) -> bo.Method:
        """The search method of that name."""
        others: dict[str, bo.Method] = {
            "fitted": bo.FittedGP(),
            "random": bo.RandomSearch(),
            "grid": bo.GridSearch(self.grid_points),
        }
        return others.get(name, bo.FixedGP(name, self.xi))


def run(args: Args) -> None:
    """Search, save and print. Searches run in float32, and their answers are scored in float64."""
    states, key = args.states(), args.key()
    methods: dict[str, bo.Method] = {name: args.method(name) for name in args.methods}
    if not methods:
        raise InputError("methods must name at least one method")
    effort = {name: getattr(args, name) for name in ("steps", "initial_points", "repeats")}
    for method in methods.values():
        check_search(states, method, **effort)
    tables_of_methods = (f"weights-{name}.csv" for name in methods)
    args.claim("weights.csv", "convergence.csv", "convergence.png", *tables_of_methods)

    system = (args.arrival_rate, states, args.scheme)
    searches = states.shape[0] * (1 + args.repeats * len(methods))
    with console.progress_bar("Searching", searches) as done:
        found = {
            name: queue.optimize(key, *system, method=method, progress=done, **effort)
            for name, method in methods.items()
        }
        with jax.enable_x64(True):
            best_weights = queue.optimal_weights(key, *system, progress=done)
            optimum = console.plain(queue.evaluate(best_weights, *system))
            scores = {
                name: np.array([queue.objective(w.astype(float), *system) for w in runs.weights])
                for name, runs in found.items()
            }

    summary = {name: _judge(values, optimum["objective"]) for name, values in scores.items()}
    if args.out is not None:
        tables = {name: found[name].weights[np.argmax(scores[name])] for name in found}
        _save_weights(args.out, states, {"optimum": best_weights} | tables)
        _save_convergence(args.out, args, found, optimum["objective"], args.headline(states))

    def show() -> None:
        console.say(f"{args.headline(states)}, scheme {args.scheme}\n")
        console.say(f"Optimum by gradient ascent: {optimum['objective']:.7f}\n")
        queue_tables.show_regrets(summary, args.steps, args.repeats)
        queue_tables.show_performance(optimum, "At the optimum")
        queue_tables.show_weights(states, best_weights)
        console.say("This objective puts no bound on loss; 'jaxran queue design' does.")

    result = {"optimum": optimum, "methods": summary, "settings": args.settings()}
    args.finish(result | files.provenance("queue-optimize", FORMAT_VERSION), show)


def _judge(objectives: np.ndarray, optimum: float) -> dict[str, Interval]:
    """Intervals over repeats. They pass the optimum only if a repeat did."""
    highest = max(optimum, objectives.max())
    return {
        "objective": mean_interval(objectives, highest=highest),
        "regret": mean_interval(optimum - objectives, lowest=optimum - highest),
    }


def _save_weights(folder: Path, states: queue.States, tables: dict[str, Any]) -> None:
    for name, weights in tables.items():
        file = "weights.csv" if name == "optimum" else f"weights-{name}.csv"
        files.write_csv(folder / file, queue_tables.weights_table(states, weights))


def _save_convergence(
    folder: Path, args: Args, found: dict[str, queue.Searched], optimum: float, title: str
) -> None:
    from jaxran.report.queue_plots import plot_convergence

    curves = {name: runs.best_so_far[:, args.initial_points - 1 :] for name, runs in found.items()}
    means = {name: curve.mean(axis=0) for name, curve in curves.items()}
    files.write_csv(folder / "convergence.csv", {"iteration": np.arange(args.steps + 1)} | means)
    plot_convergence(folder / "convergence.png", curves, optimum, title)
