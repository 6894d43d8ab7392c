"""The claims of Setayesh's section V. Differences are paired by trial.

Each claim is a function of a `System`. It is judged on the printed one and on jaxran's variant. If
it fails as printed, it is judged again under one change after another, until it appears.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from eval.papers import setayesh_runs as runs
from eval.papers.claims import (
    Claim,
    Experiment,
    Finding,
    Whose,
    above,
    all_of,
    below,
    by_experiment,
    gains,
    relative_gain,
)
from eval.papers.setayesh_figures import ccdf
from eval.papers.setayesh_runs import BEST_CONFIG, EMBB_SSR, PRINTED, THROUGHPUT, URLLC_SSR, Point
from eval.papers.study import Study
from jaxran import Scenario
from jaxran.radio.grid import BLOCK_MHZ, noise_dbw
from jaxran.ric.contest import CONTROLLER
from jaxran.run.intervals import mean_interval

_BASELINES = ("RP", "DRRA-style", "DBO-ADMM-style")
_WORDS = {THROUGHPUT: "Throughput", EMBB_SSR: "eMBB SSR", URLLC_SSR: "URLLC SSR"}


@dataclasses.dataclass(frozen=True)
class System:
    """A policy, the baselines that it meets, and the channel that they all have."""

    study: Study
    policy: str = PRINTED
    rp: str = runs.RP_PRINTED
    drra: str = "drra"
    dbo_admm: str = "dbo_admm"
    shadowing: float = Point().shadowing
    noise: float = Point().noise
    is_thermal: bool = False  # Fig. 8 alone, where both slices have PRBs of one width

    def of(self, metric: str, points: Iterable[Point], baseline: str = "") -> pd.Series:
        """By trial, the mean over `points`: the system's own, or a baseline's."""
        rivals = dict(zip(_BASELINES, (self.rp, self.drra, self.dbo_admm), strict=True))
        policy = rivals.get(baseline, self.policy)
        here = [point._replace(shadowing=self.shadowing, noise=self.noise) for point in points]
        return sum(runs.played(self.study, point, policy)[metric] for point in here) / len(here)

    def fall(self, metric: str, points: list[Point], baseline: str = "") -> pd.Series:
        """By trial, the first point's value less the last one's."""
        return self.of(metric, points[:1], baseline) - self.of(metric, points[-1:], baseline)

    def by_numerology(self) -> pd.DataFrame:
        """The samples of Fig. 8."""
        policy = CONTROLLER if self.policy == CONTROLLER else PRINTED

        def samples(numerology: int) -> pd.DataFrame:
            point = Point(load=2.5, shadowing=self.shadowing)
            if self.is_thermal:
                dbw = noise_dbw(Scenario(), BLOCK_MHZ / 4 * 2**numerology)
                point = point._replace(noise=round(float(dbw) + 30, 2))
            return runs.in_numerology(self.study, point, policy, numerology)

        return pd.concat(map(samples, range(3)))


Judge = Callable[[System], Finding]
Change = tuple[Whose, str, dict[str, object]]

# They start from each trial's best config, which is quicker than learning it.
BEST: Change = Whose.OURS, "each trial's best config", {}
MARGIN: Change = Whose.OURS, "no margin", {"policy": runs.NO_MARGIN, "rp": runs.RP_NO_MARGIN}
LONG: Change = Whose.OURS, "one long interval", {"policy": runs.LONG}
UNTUNED: Change = Whose.READING, "untuned baselines", dict(runs.UNTUNED)
QUIET: Change = Whose.READING, "the band's noise shared out", {"noise": -121.4}
THERMAL: Change = Whose.READING, "thermal noise", {"is_thermal": True}
SHADOW: Change = Whose.CHANNEL, "no shadowing", {"shadowing": 0}


def _both(first: Change, second: Change) -> Change:
    return second[0], f"{first[1]} and {second[1]}", first[2] | second[2]


_USUAL = (BEST, SHADOW, UNTUNED, MARGIN, QUIET, _both(UNTUNED, QUIET))
_ALONE = (BEST, SHADOW, QUIET, _both(QUIET, SHADOW), MARGIN)  # where no baseline has a part


def claims(study: Study) -> list[Claim]:
    """Every claim, in the paper's order."""
    parts = (_load, _min_rate, _numerology, _time, _users, _weights)
    return [claim for part in parts for claim in part(study)]


def _claim(
    study: Study,
    figure: int,
    text: str,
    paper: str,
    judge: Judge,
    changes: Iterable[Change] = _USUAL,
) -> Claim:
    printed, best = judge(System(study)), System(study, BEST_CONFIG)
    experiments = (
        Experiment(whose, words, partial(judge, dataclasses.replace(best, **change)))
        for whose, words, change in changes
    )
    variant = judge(System(study, CONTROLLER, "rp"))
    return Claim(str(figure), text, paper, printed, by_experiment(printed, experiments), variant)


def _gains(
    study: Study, figure: int, metric: str, points: list[Point], *percents: float
) -> Iterator[Claim]:
    def judge(baseline: str, paper: float, s: System) -> Finding:
        gain = relative_gain(s.of(metric, points), s.of(metric, points, baseline))
        return gains(gain, paper / 100)

    where = "mean over loads" if figure == 6 else f"at {points[0].min_rate:g} Mbit/s"
    for name, paper in zip(_BASELINES, percents, strict=True):
        text = f"{_WORDS[metric]} over {name}, {where}"
        yield _claim(study, figure, text, f"+{paper} %", partial(judge, name, paper))


def _over_each(lead: Callable[[str], pd.Series]) -> Finding:
    return all_of((name, above(mean_interval(lead(name)), digits=2)) for name in _BASELINES)


def _leads(metric: str, points: list[Point], s: System) -> Finding:
    return _over_each(lambda name: s.of(metric, points) - s.of(metric, points, name))


def _least(metric: str, points: list[Point], limit: float, s: System) -> Finding:
    """An experiment begins at the last point, and stops at one that fails."""
    values = []
    for point in reversed(points):
        values.append(mean_interval(s.of(metric, [point])))
        if s.policy not in (PRINTED, CONTROLLER) and values[-1].high <= limit:
            break
    return above(min(values), limit)


def _load(study: Study) -> Iterator[Claim]:
    points = list(runs.points(study.sizes, 6).values())

    def falls_less(s: System) -> Finding:
        fall = partial(s.fall, THROUGHPUT, points)
        return _over_each(lambda name: fall(name) - fall())

    yield from _gains(study, 6, THROUGHPUT, points, 9.03, 29.29, 75.21)
    text = "Throughput falls less with load: a baseline's fall less the system's, in Mbit/s"
    yield _claim(study, 6, text, "above 0", falls_less)
    for metric, limit in ((EMBB_SSR, 0.95), (URLLC_SSR, 0.99)):
        text, least = (
            f"The least {_WORDS[metric]} at any load",
            partial(_least, metric, points, limit),
        )
        yield _claim(study, 6, text, f"over {limit}", least, _ALONE)
    yield from _gains(study, 6, EMBB_SSR, points, 1.34, 8.26, 15.64)


def _min_rate(study: Study) -> Iterator[Claim]:
    points, highest = list(runs.points(study.sizes, 7).values()), [Point(min_rate=10)]

    def all_fall(s: System) -> Finding:
        falls = (s.fall(EMBB_SSR, points, name) for name in ("", *_BASELINES))
        return above(min(map(mean_interval, falls)), digits=2)

    yield from _gains(study, 7, THROUGHPUT, highest, 9.03, 18.57, 34.6)
    text = "Every eMBB SSR falls as the minimum rises: the least fall"
    yield _claim(study, 7, text, "above 0", all_fall)
    yield from _gains(study, 7, EMBB_SSR, highest, 17.38, 10.81, 33)


def _numerology(study: Study) -> Iterator[Claim]:
    def claim(text: str, metric: str, winner: int) -> Claim:
        def judge(s: System) -> Finding:
            samples = s.by_numerology()
            samples = ccdf(samples, np.arange(31, 92, 5)) if metric == "share" else samples
            table = samples.pivot_table(metric, "trial", "numerology")
            return all_of(
                (f"over {other}", above(mean_interval(table[winner] - table[other]), digits=2))
                for other in table.columns.drop(winner)
            )

        return _claim(study, 8, text, "above 0", judge, (THERMAL, SHADOW, _both(THERMAL, SHADOW)))

    yield claim("Numerology 1 has the highest CCDF from 31 to 91 Mbit/s: its mean lead", "share", 1)
    yield claim("Numerology 1 has the highest eMBB SSR: its lead", EMBB_SSR, 1)
    yield claim("Numerology 2 has the highest URLLC SSR: its lead", URLLC_SSR, 2)


def _time(study: Study) -> Iterator[Claim]:
    live, points = runs.over_time(study), [Point()]

    def near_settled(throughput: pd.Series) -> Finding:
        return above(relative_gain(throughput, System(study).of(THROUGHPUT, points)), -0.05, "%")

    late = live[live["interval"] > 0.9 * study.sizes.long_intervals]
    printed = near_settled(late.groupby("trial")[THROUGHPUT].mean())

    def in_time(policy: str) -> Finding:
        return near_settled(System(study, policy).of(THROUGHPUT, points))

    readings = {
        "steps 200 times as large": runs.HURRIED,
        "those steps and weights handed on from trial to trial": runs.HANDED_ON,
    }
    tries = (Experiment(Whose.READING, k, partial(in_time, v)) for k, v in readings.items())
    cause, entropy = by_experiment(printed, tries), live.groupby("interval")["entropy"].mean()
    evidence = (
        f"{cause.evidence} As printed, the policy's entropy goes from {entropy.iloc[0]:.4f} to"
        f" {entropy.iloc[-1]:.4f}, and a blind choice has {math.log(216):.4f}."
    )
    text = "Algorithm 1 converges in 100 intervals: its throughput then, against the settled one"
    yield Claim("9", text, "read as within 5 %", printed, cause._replace(evidence=evidence))
    for metric in (THROUGHPUT, EMBB_SSR):
        text = f"{_WORDS[metric]} settles above every baseline's: its lead"
        yield _claim(study, 9, text, "above 0", partial(_leads, metric, points))


def _users(study: Study) -> Iterator[Claim]:
    points = list(runs.points(study.sizes, 10).values())

    def in_range(s: System) -> Finding:
        lowest = min((s.of("embb_jain", points, name) for name in _BASELINES), key=pd.Series.mean)
        return above(mean_interval(s.of("embb_jain", points) - lowest), digits=2)

    text, least = (
        "The least Jain index for any number of users",
        partial(_least, "embb_jain", points, 0.9),
    )
    changes = BEST, LONG, SHADOW, _both(LONG, SHADOW), QUIET
    yield _claim(study, 10, text, "over 0.9", least, changes)
    text = "It is within the baselines' range: its lead over the lowest"
    yield _claim(study, 10, text, "0 or more", in_range)
    text = "eMBB SSR is above every baseline's: its lead"
    yield _claim(study, 10, text, "above 0", partial(_leads, EMBB_SSR, points))


def _weights(study: Study) -> Iterator[Claim]:
    (little, much), xs = runs.EMBB_WEIGHTS, study.sizes.urllc_weights
    small, embb_alone, large = (
        [runs.weights_point(study.sizes, *weights)]
        for weights in ((little, xs[0]), (much, xs[0]), (much, xs[-1]))
    )

    def throughput_first(s: System) -> Finding:
        return above(mean_interval(s.fall(THROUGHPUT, small + large)), unit="Mbit/s", digits=2)

    def embb_gains(s: System) -> Finding:
        return above(mean_interval(s.fall(EMBB_SSR, embb_alone + small)), digits=2)

    def urllc_misses(s: System) -> Finding:
        return below(mean_interval(s.of(URLLC_SSR, embb_alone), highest=1), 0.99)

    def both_met(s: System) -> Finding:
        return all_of(
            (name, above(mean_interval(s.of(metric, large), highest=1), target))
            for name, metric, target in (("eMBB", EMBB_SSR, 0.9), ("URLLC", URLLC_SSR, 0.99))
        )

    claim = partial(_claim, study, 11, changes=_ALONE)
    yield claim("Small weights give more throughput than large ones", "above 0", throughput_first)
    yield claim("A large eMBB weight alone raises eMBB's SSR", "above 0", embb_gains)
    yield claim("And URLLC's SSR then misses its target", "under 0.99", urllc_misses)
    text = f"Large weights meet both targets, read as 5 for eMBB and {xs[-1]:g} for URLLC"
    yield claim(text, "over 0.9 and 0.99", both_met)
