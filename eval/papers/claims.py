"""A claim, and the rules that turn an interval into a verdict."""

import enum
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxran.run.intervals import Interval, mean_interval


class Verdict(enum.Enum):
    """From best to worst."""

    HOLDS = "holds"
    DIRECTION = "holds in direction"
    UNTESTED = "cannot be tested"
    FAILS = "does not hold"


class Finding(NamedTuple):
    """Our figure as text, and what it says of a claim."""

    ours: str
    verdict: Verdict

    def __str__(self) -> str:
        return f"{self.ours}: {self.verdict.value}"

    @property
    def holds(self) -> bool:
        """Whether the claim holds in full."""
        return self.verdict is Verdict.HOLDS


class Whose(enum.Enum):
    """Who answers for a claim that does not hold."""

    PAPER = "the paper's"
    OURS = "ours"
    READING = "a reading"
    CHANNEL = "the channel"
    UNKNOWN = "unknown"


class Cause(NamedTuple):
    """The evidence is what the study measured. Whatever it did not test is a guess."""

    whose: Whose
    evidence: str
    guess: str = ""

    def __str__(self) -> str:
        guess = f" A guess: {self.guess}" if self.guess else ""
        return f"**{self.whose.value.capitalize()}.** {self.evidence}{guess}"


class Experiment(NamedTuple):
    """One change that may explain a failure. It is measured only when it is judged."""

    whose: Whose
    change: str  # words that follow "with"
    judge: Callable[[], Finding]


def by_experiment(finding: Finding, experiments: Iterable[Experiment], guess: str = "") -> Cause:
    """The first experiment under which a failed claim appears, and those tried before it."""
    tried: dict[str, str] = {}
    for whose, change, judge in experiments if finding.verdict is Verdict.FAILS else ():
        result = judge()
        if result.verdict in (Verdict.HOLDS, Verdict.DIRECTION):
            before = f" Not with {'; '.join(tried)}." * bool(tried)
            return Cause(whose, f"With {change}: {result.ours}.{before}")
        tried[change] = result.ours
    evidence = " ".join(f"With {change}: {ours}." for change, ours in tried.items())
    return Cause(Whose.UNKNOWN, evidence, guess)


class Claim(NamedTuple):
    """A row of the page. The cause is shown if the claim fails."""

    figure: str
    text: str
    paper: str
    finding: Finding
    cause: Cause
    second: Finding | None = None  # of the variant in the next column


def exact(value: float) -> Interval:
    """A figure that was computed, not sampled."""
    return Interval(float(value), float(value), float(value))


def shown(value: Interval, unit: str = "", digits: int = 3, sign: str = "") -> str:
    """A figure with its interval. With the unit "%", it is a share."""
    scale, form = 100 if unit == "%" else 1, f"{sign}.{digits}g"
    mean, low, high = (format(scale * part, form) for part in value)
    return f"{mean} {unit}".strip() + ("" if low == high else f" ({low} to {high})")


def above(value: Interval, limit: float = 0, unit: str = "", digits: int = 3) -> Finding:
    """The claim that the value exceeds `limit`."""
    verdict = Verdict.FAILS if value.high <= limit else Verdict.UNTESTED
    text = shown(value, unit, digits, "" if limit else "+")
    return Finding(text, Verdict.HOLDS if value.low > limit else verdict)


def below(value: Interval, limit: float = 0, unit: str = "", digits: int = 3) -> Finding:
    """The claim that the value is under `limit`."""
    mirrored = above(Interval(-value.mean, -value.high, -value.low), -limit)
    return above(value, limit, unit, digits)._replace(verdict=mirrored.verdict)


def equals(
    value: Interval, paper: float, rounding: float, unit: str = "", digits: int = 3
) -> Finding:
    """The claim that the value is the paper's, to within the paper's rounding."""
    near = value.low - rounding <= paper <= value.high + rounding
    return Finding(shown(value, unit, digits), Verdict.HOLDS if near else Verdict.FAILS)


def gains(value: Interval, paper: float) -> Finding:
    """The claim of a relative gain of `paper`."""
    inside = value.low <= paper <= value.high
    if value.low > 0:
        verdict = Verdict.HOLDS if inside else Verdict.DIRECTION
    else:
        verdict = Verdict.FAILS if value.high < paper else Verdict.UNTESTED
    return Finding(shown(value, "%", 3, "+"), verdict)


def all_of(parts: Iterable[tuple[str, Finding]]) -> Finding:
    """A claim of several labelled parts, which is as good as the worst of them."""
    labels, findings = zip(*parts, strict=True)
    text = "; ".join(f"{label}: {part.ours}" for label, part in zip(labels, findings, strict=True))
    return Finding(text, max((part.verdict for part in findings), key=list(Verdict).index))


def relative_gain(ours: pd.Series, theirs: pd.Series) -> Interval:
    """mean(ours) / mean(theirs) - 1 for paired samples, by the ratio estimator's variance."""
    ratio = ours.mean() / theirs.mean()
    residual = mean_interval((ours - ratio * theirs) / theirs.mean())
    return Interval(*(ratio - 1 + np.array(residual)))
