"""The claims of Zhang's Figs. 3 to 11, on the queue and the searches. They are paired by repeat."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from eval.papers import zhang_runs as runs
from eval.papers.claims import (
    Cause,
    Claim,
    Experiment,
    Finding,
    Whose,
    above,
    all_of,
    below,
    by_experiment,
    equals,
    exact,
    shown,
)
from eval.papers.study import Study
from eval.papers.zhang_figures import METHODS
from jaxran import queue
from jaxran.run.intervals import Interval, mean_interval

REACHED = 1e-4  # a search has converged when it is this near the optimum
NEGLIGIBLE = 0.005  # packets or a share that the paper's linear axes would show as zero
_UNSTATED = "the paper does not say how it maximises the acquisition."


def queue_claims(study: Study) -> Iterator[Claim]:
    """Figs. 3 to 6."""
    table = runs.curves(study).groupby(["channels", "weight"]).mean()
    exactly = Cause(Whose.PAPER, "The figure is the exact solution of eqs. 3 to 5.")

    def at(metric: str, channels: int, weight: float) -> Interval:
        return exact(table.loc[(channels, weight), f"exact_{metric}"])

    def misquoted(metric: str, weight: float) -> Cause:
        doubled = getattr(queue.analyze([weight] * 2, 2 * runs.CURVE_RATE), metric)
        return Cause(
            Whose.PAPER,
            f"Simulating eqs. 3 to 5 gives {table.loc[(2, weight), metric]:.3g} too.",
            f"the plot has twice the stated load, at which they give {doubled:.3g}.",
        )

    errors = (
        table[m] - table[f"exact_{m}"] for m in ("waited_share", "waited", "dropped", "backlog")
    )
    worst = below(exact(max((error**2).mean() for error in errors)), 1e-3, digits=2)
    text = "Analysis matches simulation: the worst mean square error"
    short = Cause(Whose.OURS, f"Our runs have only {study.sizes.mini_slots:,} mini-slots.")
    yield Claim("3-6", text, "under 0.001", worst, short)
    alpha = equals(at("waited_share", 2, 1), 0.18, 0.005)
    yield Claim("3", "Alpha at B = 2, w = 1", "0.18", alpha, misquoted("waited_share", 1.0))
    zero = all_of((f"B = {b}", below(at("waited_share", b, 1), NEGLIGIBLE, "", 2)) for b in (5, 8))
    yield Claim("3", "Alpha at w = 1 with more channels", "0", zero, exactly)
    beta = equals(at("waited", 2, 0.5), 0.351, 0.0005)
    yield Claim("4", "Beta at B = 2, w = 0.5", "0.351", beta, misquoted("waited", 0.5))
    peak = table["exact_waited"].groupby("channels").max()
    rise = all_of((f"w = {w}", above(exact(peak[2] - at("waited", 2, w).mean))) for w in (0.05, 1))
    yield Claim(
        "4", "Beta at B = 2 rises, then falls: its peak less its ends", "above 0", rise, exactly
    )
    lower = below(exact(peak[8] - peak[2]))
    yield Claim("4", "Beta's peak at B = 8 less that at B = 2", "below 0", lower, exactly)
    gone = all_of((m, below(at(m, 8, 0.7), NEGLIGIBLE, digits=2)) for m in ("dropped", "backlog"))
    yield Claim("5, 6", "Drops and backlog at B = 8, w = 0.7", "0", gone, exactly)
    left = above(at("backlog", 2, 1), NEGLIGIBLE)
    yield Claim("6", "The backlog at B = 2, w = 1", "above 0", left, exactly)


class _Searches:
    """The searches of one reading of Algorithm 1, scored by one column of their samples."""

    def __init__(self, study: Study, process: str = "each", score: str = "gap") -> None:
        self.study, self.process, self.score = study, process, score
        self.repeats = (
            study.sizes.additive_repeats if process == "additive" else study.sizes.repeats
        )

    def gaps(self, channels: int, method: str = "ei", xi: float = 0.01) -> pd.DataFrame:
        """[repeats, iterations]"""
        process = "each" if method == "random" else self.process
        table = runs.search(self.study, channels, method, xi, process)
        gaps = table.pivot(index="repeat", columns="iteration", values=self.score)
        return gaps.clip(lower=0).iloc[: self.repeats]

    def last(self, *search: object) -> pd.Series:
        """[repeats] the gap at the end."""
        return self.gaps(*search).iloc[:, -1]

    def regret(self, *search: object) -> Interval:
        """Its mean."""
        return mean_interval(self.last(*search), lowest=0)

    def lag(self, search: tuple[object, ...], rival: tuple[object, ...]) -> Finding:
        """The claim that a search is behind its rival, in the mean gap over a run."""
        return above(mean_interval((self.gaps(*search) - self.gaps(*rival)).mean(axis=1)), digits=2)


def search_claims(study: Study) -> Iterator[Claim]:
    """Figs. 7 to 11. The second finding is the additive process's."""
    printed, additive = _Searches(study), _Searches(study, "additive")
    readings = {
        "one additive process": additive,
        "each state's best weights kept, which line 13 does not do": _Searches(
            study, score="gap_by_state"
        ),
        "the acquisition climbed from the best point alone": _Searches(study, "local"),
    }

    def claim(figure: str, text: str, paper: str, judge: Callable[[_Searches], Finding]) -> Claim:
        tries = [Experiment(Whose.READING, k, partial(judge, v)) for k, v in readings.items()]
        cause = by_experiment(judge(printed), tries, _UNSTATED)
        return Claim(figure, text, paper, judge(printed), cause, judge(additive))

    def beats_random(channels: int, method: str, s: _Searches) -> Finding:
        return above(mean_interval(s.last(channels, "random") - s.last(channels, method)), digits=2)

    def ei_leads(s: _Searches) -> Finding:
        return all_of((METHODS[m], s.lag((4, m), (4,))) for m in ("pi", "ucb"))

    def needed(s: _Searches, channels: int, within: float = REACHED) -> pd.Series:
        return (s.gaps(channels) > within).sum(axis=1)

    def takes_longer(s: _Searches) -> Finding:
        return above(mean_interval(needed(s, 4) - needed(s, 2)), unit="iterations")

    def is_quick(s: _Searches) -> Finding:
        first = s.gaps(2).iloc[:, 0].mean()
        return below(mean_interval(needed(s, 2, first / 10)), 20, "iterations")

    def ends_behind(xi: float, s: _Searches) -> Finding:
        return above(mean_interval(s.last(2, "ei", xi) - s.last(2)), digits=2)

    def from_grid(method: str, s: _Searches) -> Interval:
        top = runs.optimum(study, "shared", 1, 0.9, (runs.SEARCH_RATE,))["objective"].item()
        return mean_interval(s.last(1, method) - (top - runs.grid_maximum(study)))

    for figure, channels in (("7", 2), ("8", 4)):
        for method in ("ei", "pi", "ucb"):
            text = f"{METHODS[method]} ends above random search at B = {channels}: its lead"
            yield claim(figure, text, "above 0", partial(beats_random, channels, method))
    yield claim("8", "EI converges best: its mean lead over the run", "above 0", ei_leads)
    yield claim("7, 8", "EI needs longer at B = 4 than at B = 2", "above 0", takes_longer)
    text = "xi = 0.01 converges in a few iterations: those to close 90 % of the gap"
    yield claim("9", text, "read as under 20", is_quick)
    for xi in (0.001, 3):
        text = f"xi = {xi:g} ends below xi = 0.01: its lag"
        yield claim("9", text, "above 0", partial(ends_behind, xi))
    text = "xi = 0.3 converges more slowly than 0.01: its mean lag over the run"
    yield claim("9", text, "above 0", lambda s: s.lag((2, "ei", 0.3), (2,)))
    text = "EI reaches the grid's best at B = 1: its gap"
    yield claim("10", text, "0", lambda s: below(from_grid("ei", s), REACHED, digits=2))
    text = "Random search does not: its gap"
    yield claim("10", text, "above 0", lambda s: above(from_grid("random", s), REACHED, digits=2))

    many = study.sizes.channels[-1]
    ei, random = (
        runs.optimised(study, "shared", many, 0.9, method).pivot_table("recorded", "repeat", "rate")
        for method in ("ei", "random")
    )
    grows = above(mean_interval((ei - random).iloc[:, -1] - (ei - random).iloc[:, 0]), digits=2)
    text = f"EI's lead over random search grows from the least load to the most, at B = {many}"
    cause = Cause(Whose.UNKNOWN, "No experiment here explains it.", _UNSTATED)
    yield Claim("11", text, "above 0", grows, cause)


def regrets(study: Study) -> Iterator[list[str]]:
    """The rows of a table of each method's gap at the end, under both readings."""
    readings = (
        _Searches(study, score="gap_by_state"),
        _Searches(study),
        _Searches(study, "additive"),
    )
    for channels in (2, 4):
        for method, name in METHODS.items():
            own = readings[:2] if method == "random" else readings
            gaps = [shown(reading.regret(channels, method), digits=2) for reading in own]
            yield [str(channels), name, *gaps, *[""] * (len(readings) - len(own))]
