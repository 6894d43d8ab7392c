"""The claims of Zhang's Figs. 12 to 17, on the three schemes. Differences are paired by repeat.

Each is judged at the weights that EI finds, as in the paper, and again at the exact optimum.
"""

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
)
from eval.papers.study import Study
from jaxran import queue
from jaxran.run.intervals import Interval, mean_interval

_RIVALS: dict[str, queue.Scheme] = {"Benchmark 1": "none", "Benchmark 2": "per-channel"}
_EVERYONE: dict[str, queue.Scheme] = {"shared": "shared", **_RIVALS}
_SEARCH = Cause(Whose.OURS, "Our search stops short: it holds at the exact optimum.")
_EQUATIONS = Cause(Whose.PAPER, "The exact optimum of eqs. 6 to 8 does not show it either.")
_OFFERS = "Benchmark 1 charged for each mini-slot that it offers, used or not"
_STALLED = "a search that never improves on the best of its five random starts"
_QUOTED_RATE = 0.02


class _Schemes:
    """Each scheme's performance at EI's weights, or at the optimum."""

    def __init__(self, study: Study, is_exact: bool, pays_for_offers: bool = False) -> None:
        self.study, self.is_exact, self.pays_for_offers = study, is_exact, pays_for_offers
        self.few, self.many = study.sizes.channels[0], study.sizes.channels[-1]

    def of(
        self, metric: str, scheme: queue.Scheme, channels: int, success: float = 0.9
    ) -> pd.DataFrame:
        """[repeats, rates]. An exact figure comes twice, which gives it an interval of no width."""
        system = self.study, scheme, channels, success
        if self.pays_for_offers and (metric, scheme) == ("embb_utility", "none"):
            metric = "not_offered"
        if not self.is_exact:
            return runs.optimised(*system).pivot(index="repeat", columns="rate", values=metric)
        row = runs.optimum(*system, self.study.sizes.rates).set_index("rate")[metric]
        return pd.DataFrame([row, row], index=[0, 1])

    def lead(self, metric: str, first: queue.Scheme, second: queue.Scheme) -> Interval:
        """The mean over loads and channels."""
        ends = self.few, self.many
        return _overall(*(self.of(metric, first, b) - self.of(metric, second, b) for b in ends))

    def fall(self, metric: str, scheme: queue.Scheme) -> pd.Series:
        """[repeats] from the least load to the most, on the fewest channels."""
        table = self.of(metric, scheme, self.few)
        return table.iloc[:, 0] - table.iloc[:, -1]

    def widened(self, metric: str, scheme: queue.Scheme) -> pd.DataFrame:
        """The change from the fewest channels to the most."""
        return self.of(metric, scheme, self.many) - self.of(metric, scheme, self.few)

    def worse_link(self, metric: str, scheme: queue.Scheme = "shared") -> Interval:
        """The mean change from a link success of 0.9 to 0.8."""
        ends = self.few, self.many
        return _overall(
            *(self.of(metric, scheme, b, 0.8) - self.of(metric, scheme, b) for b in ends)
        )


class _Stalled(_Schemes):
    """The performance at the quoted load after a search that gets nowhere."""

    def of(
        self, metric: str, scheme: queue.Scheme, channels: int, success: float = 0.9
    ) -> pd.DataFrame:
        samples = runs.stalled(self.study, scheme, channels, _QUOTED_RATE)
        return samples.pivot(index="repeat", columns="rate", values=metric)


Judge = Callable[[_Schemes], Finding]


def _overall(*differences: pd.DataFrame) -> Interval:
    """Their mean. A difference that is only float64's rounding counts as none."""
    return mean_interval(pd.concat(differences, axis=1).mean(axis=1).round(14) + 0.0)


def _leads(metric: str, s: _Schemes) -> Finding:
    return all_of((n, above(s.lead(metric, "shared", r), digits=2)) for n, r in _RIVALS.items())


def _widened(metric: str, side: Callable[..., Finding], s: _Schemes) -> Finding:
    return all_of((n, side(_overall(s.widened(metric, e)), digits=2)) for n, e in _EVERYONE.items())


def _falls_further(s: _Schemes) -> Finding:
    fall = partial(s.fall, "embb_utility")
    others = {name: scheme for name, scheme in _EVERYONE.items() if scheme != "none"}
    return all_of(
        (n, above(mean_interval(fall("none") - fall(o)), digits=2)) for n, o in others.items()
    )


def _gains_more(s: _Schemes) -> Finding:
    gain = partial(s.widened, "embb_utility")
    return above(_overall(gain("none") - gain("shared")), digits=2)


def _utility_falls(s: _Schemes) -> Finding:
    falls = {name: mean_interval(s.fall("urllc_utility", e)) for name, e in _EVERYONE.items()}
    return all_of((name, above(fall, digits=2)) for name, fall in falls.items())


def _quoted(metric: str, values: tuple[float, float], rounding: float, s: _Schemes) -> Finding:
    """Benchmark 1's figures on the fewest channels and on the most."""
    unit, digits = ("%", 3) if metric == "embb_utility" else ("", 4)
    ours = {b: mean_interval(s.of(metric, "none", b)[_QUOTED_RATE]) for b in (s.few, s.many)}
    return all_of(
        (f"B = {b}", equals(ours[b], value, rounding, unit, digits))
        for b, value in zip((s.few, s.many), values, strict=True)
    )


def _exactly(judge: Judge, best: _Schemes) -> Experiment:
    return Experiment(Whose.OURS, "the exact optimum in place of our search", partial(judge, best))


def scheme_claims(study: Study) -> Iterator[Claim]:
    """In the paper's order. The second finding is at the exact optimum."""
    found, best = _Schemes(study, False), _Schemes(study, True)
    wider = f"from B = {found.few} to {found.many}"

    def claim(
        figure: str, text: str, paper: str, judge: Judge, cause: Cause | None = None
    ) -> Claim:
        offers = Experiment(Whose.READING, _OFFERS, partial(judge, _Schemes(study, False, True)))
        first, second = judge(found), judge(best)
        cause = cause or by_experiment(first, [_exactly(judge, best), offers])
        return Claim(figure, text, paper, first, _SEARCH if second.holds else cause, second)

    def least(s: _Schemes) -> Finding:
        return above(mean_interval(s.of("embb_utility", "shared", s.few).min(axis=1)), 0.8, "%")

    def order(s: _Schemes) -> Finding:
        return above(s.lead("embb_utility", "per-channel", "none"), digits=2)

    def change(metric: str, side: Callable[..., Finding]) -> Judge:
        return lambda s: side(s.worse_link(metric), digits=2)

    text = "The shared queue leaves eMBB most: its lead"
    yield claim("12", text, "above 0", partial(_leads, "embb_utility"))
    yield claim(
        "12", f"Its least eMBB throughput, at B = {found.few}", "over 80 %", least, _EQUATIONS
    )
    yield claim("12", "Benchmark 2 leaves eMBB more than Benchmark 1", "above 0", order)
    text = "Benchmark 1's eMBB throughput falls further with load than the others'"
    yield claim("12", text, "above 0", _falls_further)
    yield claim("12", f"eMBB gains {wider}", "above 0", partial(_widened, "embb_utility", above))
    yield claim(
        "12", "Benchmark 1 gains more from that than the shared queue", "above 0", _gains_more
    )

    where = f"Benchmark 1 at {_QUOTED_RATE} packets a mini-slot, with the two labels swapped"
    served = partial(_quoted, "served", (0.01631, 0.01981), 5e-6)
    unswapped = partial(_quoted, "served", (0.01981, 0.01631), 5e-6, found)
    tries = [
        Experiment(Whose.READING, "the labels as printed", unswapped),
        _exactly(served, best),
        Experiment(Whose.READING, _STALLED, partial(served, _Stalled(study, False))),
    ]
    cause = by_experiment(served(found), tries)
    yield claim("12", f"{where}: packets served", "0.01631; 0.01981", served, cause)
    broken = (
        f"Eq. 8 takes at most the {_QUOTED_RATE} packets that arrive, so it gives 98 % or more."
    )
    kept = partial(_quoted, "embb_utility", (0.77, 0.86), 0.005)
    yield claim("12", "The same: eMBB throughput", "77 %; 86 %", kept, Cause(Whose.PAPER, broken))

    yield claim("13", f"Outage falls {wider}", "below 0", partial(_widened, "outage", below))
    yield claim("13", "And more packets are served", "above 0", partial(_widened, "served", above))
    text = "The shared queue has the least outage, and so the most URLLC utility: its lead"
    yield claim("13, 14", text, "above 0", partial(_leads, "urllc_utility"))
    yield claim("14", "URLLC utility falls with load", "above 0", _utility_falls)

    text = "From a link success of 0.9 to 0.8, the shared queue's eMBB throughput"
    yield claim("15", text, "falls", change("embb_utility", below), _EQUATIONS)
    yield claim("15", "Its packets served", "rise", change("served", above), _EQUATIONS)
    evidence = (
        "By eq. 47 outage is 1 less the utility, which Fig. 17 has falling too. The chance of a"
        f" drop alone changes by {change('drop_probability', below)(best).ours} at the optimum."
    )
    yield claim("16", "Its outage", "falls", change("outage", below), Cause(Whose.PAPER, evidence))
    yield claim("17", "Its URLLC utility", "falls", change("urllc_utility", below), _EQUATIONS)

    def steady(s: _Schemes) -> Finding:
        return equals(s.worse_link("drop_probability"), 0, 1e-3, digits=2)

    yield claim("17", "Its chance of a drop", "steady, read as within 0.001", steady, _EQUATIONS)
