"""Zhang's Figs. 3 to 17."""

from functools import partial

import pandas as pd

from eval.papers import zhang_runs as runs
from eval.papers.plots import Figure, Panel, means
from eval.papers.study import Study
from jaxran import queue

SCHEMES: dict[queue.Scheme, str] = {
    "shared": "One shared queue",
    "none": "No queue (Benchmark 1)",
    "per-channel": "A queue a channel (Benchmark 2)",
}
METHODS = {"ei": "EI", "pi": "PI", "ucb": "UCB", "random": "Random search"}
XIS = (0.001, 0.01, 0.3, 3)
_SMALLEST_GAP = 1e-7  # that is drawn
_OBJECTIVE = "Objective (sum of utilities)"
_LABELS = {
    "waited_share": "Share of served packets that waited",
    "waited": "Served after waiting (packets a mini-slot)",
    "dropped": "Dropped (packets a mini-slot)",
    "backlog": "Queued (packets)",
    "embb_utility": "eMBB throughput (share of full)",
    "outage": "Outage probability",
    "drop_probability": "Probability of a drop",
    "urllc_utility": "URLLC utility",
}


def _by_weight(metric: str, study: Study) -> list[Panel]:
    samples, lines = runs.curves(study), []
    for colour, (channels, own) in enumerate(samples.groupby("channels")):
        own = own.assign(analysis=f"B = {channels}, analysis", run=f"B = {channels}, simulation")
        exact = means(own[own["repeat"] == 0], "analysis", "weight", f"exact_{metric}")
        simulated = means(own, "run", "weight", metric, lowest=0).assign(style="none")
        lines += [exact.assign(colour=colour), simulated.assign(colour=colour)]
    return [Panel("Puncturing weight w of every channel", _LABELS[metric], pd.concat(lines))]


def _convergence(
    study: Study, searches: dict[str, tuple[int, str, float]], marked: float | None = None
) -> list[Panel]:
    def both(process: str) -> pd.DataFrame:
        return pd.concat(
            runs.search(study, *search, "each" if search[1] == "random" else process).assign(
                line=name
            )
            for name, search in searches.items()
        )

    def gap(process: str, title: str) -> Panel:
        points = means(both(process), "line", "iteration", "gap")
        points[["mean", "low", "high"]] = points[["mean", "low", "high"]].clip(lower=_SMALLEST_GAP)
        return Panel("Iteration", "Gap from the optimum", points, title, log="y")

    samples, title = both("each"), "A process for each state"
    best = means(samples, "line", "iteration", "objective")
    if marked is not None:
        level = {"line": "Grid search", "x": [0, best["x"].max()], "mean": marked, "style": "--"}
        best = pd.concat([best, pd.DataFrame(level)])
    first = Panel("Iteration", _OBJECTIVE, best, title)
    return [first, gap("each", title), gap("additive", "One additive process")]


def _by_method(channels: int, study: Study) -> list[Panel]:
    return _convergence(study, {name: (channels, m, 0.01) for m, name in METHODS.items()})


def _by_xi(study: Study) -> list[Panel]:
    return _convergence(study, {f"xi = {xi:g}": (2, "ei", xi) for xi in XIS})


def _against_grid(study: Study) -> list[Panel]:
    searches = {METHODS[m]: (1, m, 0.01) for m in ("ei", "random")}
    return _convergence(study, searches, runs.grid_maximum(study))


def _by_rate(study: Study) -> list[Panel]:
    def panel(channels: int) -> Panel:
        samples = pd.concat(
            runs.optimised(study, "shared", channels, 0.9, m).assign(line=METHODS[m])
            for m in ("ei", "random")
        )
        points = means(samples, "line", "rate", "recorded")
        return Panel("Arrivals (packets a mini-slot)", _OBJECTIVE, points, f"B = {channels}")

    return [panel(channels) for channels in study.sizes.channels]


def _by_scheme(metrics: tuple[str, ...], success: float, study: Study) -> list[Panel]:
    def panel(metric: str, channels: int) -> Panel:
        samples = pd.concat(
            runs.optimised(study, scheme, channels, success).assign(line=name)
            for scheme, name in SCHEMES.items()
        )
        samples["x"] = samples.groupby(["line", "rate"])["served"].transform("mean")
        points = means(samples, "line", "x", metric, lowest=0)
        log = "y" if metric == "drop_probability" else ""
        return Panel(
            "Served (packets a mini-slot)", _LABELS[metric], points, f"B = {channels}", log
        )

    return [panel(metric, channels) for metric in metrics for channels in study.sizes.channels]


def _scheme_figures(first: int, success: float) -> dict[int, Figure]:
    shown = {
        "eMBB throughput": ("embb_utility",),
        "Outage (eq. 47) and drops alone": ("outage", "drop_probability"),
        "URLLC utility": ("urllc_utility",),
    }
    return {
        first + offset: Figure(
            f"{what} of the three schemes at link success {success}, each optimised by EI",
            partial(_by_scheme, metrics, success),
        )
        for offset, (what, metrics) in enumerate(shown.items())
    }


FIGURES = {
    3: Figure("Alpha at 0.5 packets a mini-slot", partial(_by_weight, "waited_share")),
    4: Figure("Beta at 0.5 packets a mini-slot", partial(_by_weight, "waited")),
    5: Figure("Drops at 0.5 packets a mini-slot", partial(_by_weight, "dropped")),
    6: Figure("The backlog at 0.5 packets a mini-slot", partial(_by_weight, "backlog")),
    7: Figure("Convergence on 2 channels at 0.1 packets a mini-slot", partial(_by_method, 2)),
    8: Figure("Convergence on 4 channels", partial(_by_method, 4)),
    9: Figure("EI's convergence by its trade-off xi, on 2 channels", _by_xi),
    10: Figure("EI against random and grid search, on 1 channel", _against_grid),
    11: Figure("The best objective found, by load", _by_rate),
    **_scheme_figures(12, 0.9),
    **_scheme_figures(15, 0.8),
}
