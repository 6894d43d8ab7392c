"""Subset simulation (Au and Beck, 2001) on several scores at once, on the host.

A level keeps the samples that are nearest to a loss by any score, and runs a Markov chain from each
within the set that they mark out. Every sample that is not kept stands for its level's probability
over the level's size, so no loss depends on a score having led to it. Each score keeps its own
share of the samples, so one that leads nowhere costs time and hides nothing.

A level keeps a twelfth of its samples, and levels go on until one more loss would hardly change the
total. Every sample descends from one of the first level. The sums of these families are nearly
independent, and give the variance (Chan and Lai, 2013).
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

DEEPEST = 1e-18  # the probability at which a climb that has found nothing ends

_KEPT = 1 / 12  # of a level's samples
_ENOUGH = 0.7  # events at the last level, for each root of its samples
_WIDEST_TIE = 1 / 2  # of them, that a score keeps when they share its highest value
_LEAST_FAVOUR = 1 / 8  # the share that any score keeps, over that of the most favoured
_ACCEPTED = 0.45  # of the moves, at the step that is aimed for
_SPREAD, _LARGEST = 0.7, 1.5  # of the steps' binary logarithms: their deviation, and highest centre
_EXPLORED = 0.15  # of the moves are of any kind, whatever has helped so far


class Samples(NamedTuple):
    """Every array has a leading axis of samples."""

    state: Any  # what a move starts from
    scores: np.ndarray  # [scores]
    value: np.ndarray  # whose mean is wanted. An event is worth about 1.
    results: Any


class Stratum(NamedTuple):
    """The samples of a level that go no further."""

    weight: float  # of each, where one of the first level has 1
    family: np.ndarray  # the first samples from which they descend
    results: Any
    credit: (
        np.ndarray
    )  # [scores] their value, times the levels in which a score kept their ancestors
    open_weight: float  # of a sample, if the climb ends here with losses that it may have missed


Mover = Callable[[Any, np.ndarray, np.ndarray], Samples]  # of states, by their kinds and angles


class Steps:
    """For the moves that each score leads: which kinds of move help, and how far they go."""

    def __init__(self, scores: int, promise: np.ndarray) -> None:
        self.promise, self.centres = promise, np.full((scores, len(promise)), -0.5)
        self.gain, self.tries = np.zeros((2, *self.centres.shape))

    def choose(self, leads: np.ndarray, random: np.random.Generator) -> tuple[Any, Any]:
        """Each sample's kind of move, and the binary logarithm of its step."""
        below = np.cumsum(self._chances(), axis=1)[leads, :-1] < random.random((len(leads), 1))
        kinds = below.sum(axis=1)
        return kinds, random.normal(self.centres[leads, kinds], _SPREAD)

    def density(self, inside: np.ndarray, kinds: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Of that choice, up to a constant, where any of [samples, scores] may have led."""
        away = (steps[:, None] - self.centres[:, kinds].T) / _SPREAD
        each = self._chances()[:, kinds].T * np.exp(-(away**2) / 2)
        return np.sum(each, axis=1, where=inside) / np.maximum(inside.sum(axis=1), 1)

    def learn(self, leads: np.ndarray, kinds: np.ndarray, accepted: Any, gain: Any) -> None:
        """Enter some moves, with how far each has taken its sample's rank."""
        tries, taken, gained = np.zeros((3, *self.gain.shape))
        for total, values in ((tries, 1), (taken, accepted), (gained, gain)):
            np.add.at(total, (leads, kinds), values)
        self.centres += 2 * (taken - _ACCEPTED * tries) / (tries + 4)
        self.centres = np.minimum(self.centres, _LARGEST)
        self.gain, self.tries = 0.9 * self.gain + gained, 0.9 * self.tries + tries

    def _chances(self) -> np.ndarray:
        worth = (self.gain + self.promise) / (self.tries + 4)
        return (1 - _EXPLORED) * worth / worth.sum(axis=1)[:, None] + _EXPLORED / worth.shape[1]


def climb(
    level: Samples,
    move: Mover,
    kinds: np.ndarray,
    most_moves: float,
    credit: Any,
    random: np.random.Generator,
) -> Iterator[Stratum]:
    """The strata of a climb from independent samples, within so many moves.

    `kinds` has how much each kind of move is expected to help, up to 1.
    It ends when all that is left could no longer outweigh what was found. Scores with more `credit`
    from earlier climbs keep more samples; with none yet, those that foretell the value do.
    """
    size, steps = len(level.value), Steps(level.scores.shape[1], kinds)
    family, weight, found = np.arange(size), 1.0, 0.0
    thresholds = np.full(level.scores.shape[1], -np.inf)
    led, earlier = np.zeros(level.scores.shape), credit + np.zeros(len(thresholds))
    while True:
        tails = _Tails(level.scores, thresholds, earlier if earlier.any() else _foretold(level))
        thresholds = tails.next_thresholds()
        kept = (level.scores > thresholds).any(axis=1)
        seeds = max(kept.sum(), 1)
        length = int(min(max(round(size / seeds), 2), 1 + most_moves / seeds))
        left, total = weight * kept.sum(), found + weight * level.value.sum()
        is_done = min(left, weight * _ENOUGH * math.sqrt(size)) * max(level.value.max(), 1) <= total
        most_moves -= seeds * (length - 1)
        if is_done or not kept.any() or length < 2 or left < DEEPEST * size:
            credit = weight * level.value @ led
            yield Stratum(weight, family, level.results, credit, 0.0 if is_done else weight)
            return
        credit = weight * level.value[~kept] @ led[~kept]
        yield Stratum(weight, family[~kept], _at(level.results, ~kept), credit, 0.0)
        led = np.tile(led[kept] + (level.scores[kept] > thresholds), (length, 1))
        found += weight * level.value[~kept].sum()
        chain = [_at(level, kept)]
        for _ in range(length - 1):
            chain.append(_stepped(chain[-1], move, steps, tails, thresholds, random))
        level = jax.tree.map(lambda *each: np.concatenate(each), *chain)
        family, weight = np.tile(family[kept], length), weight / length


class _Tails:
    """A level's samples in the order of each score."""

    def __init__(self, scores: np.ndarray, thresholds: np.ndarray, credit: np.ndarray) -> None:
        self.scores, self.thresholds, self.sorted = scores, thresholds, np.sort(scores.T.copy())
        self.favour = np.maximum((credit / credit.max()) ** 2, _LEAST_FAVOUR)

    def shares(self, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """[samples, scores] of the level that are as high, over the score's favour.

        It is inf at or under the thresholds.
        """
        lower = [np.searchsorted(*both) for both in zip(self.sorted, scores.T, strict=True)]
        shares = 1 - (np.transpose(lower) - 0.5) / len(self.scores)
        return np.where(scores > thresholds, shares / self.favour, np.inf)

    def next_thresholds(self) -> np.ndarray:
        """[scores] above which each keeps its share, or else those that tie at its top."""
        shares = self.shares(self.scores, self.thresholds)
        share = min(np.quantile(shares.min(axis=1), _KEPT, method="lower"), _KEPT)
        is_kept = shares <= np.clip(shares.min(axis=0), share, _WIDEST_TIE / self.favour)
        return np.maximum(self.thresholds, np.where(is_kept, -np.inf, self.scores).max(axis=0))


def _foretold(level: Samples) -> np.ndarray:
    """[scores] how much of a level's value, evened out, lies among the highest of each."""
    is_high = level.scores > np.quantile(level.scores, 1 - _KEPT, axis=0)
    evened = np.float64(level.value) ** 0.25
    return evened @ is_high + 3 * evened.max() + 1e-300  # a few samples say little


def _stepped(
    old: Samples,
    move: Mover,
    steps: Steps,
    tails: _Tails,
    thresholds: np.ndarray,
    random: np.random.Generator,
) -> Samples:
    """A step of each chain, led by any score that keeps it. Hastings's ratio undoes that choice."""
    before, rows = tails.shares(old.scores, thresholds), np.arange(len(old.value))
    leads = np.argmax(np.isfinite(before) * (1 + random.random(before.shape)), axis=1)
    kinds, sizes = steps.choose(leads, random)
    new = move(old.state, kinds, np.minimum(2**sizes, np.pi / 2))
    after = tails.shares(new.scores, thresholds)
    back, forth = (steps.density(np.isfinite(each), kinds, sizes) for each in (after, before))
    accepted, stays = random.random(len(rows)) * forth < back, np.isfinite(after[rows, leads])
    gain = np.minimum(np.log(after[rows, leads] / before[rows, leads]) ** 2, 1)
    steps.learn(leads, kinds, stays, accepted * stays * gain)

    def chosen(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        new[~accepted] = old[~accepted]
        return new

    return jax.tree.map(chosen, new, old)


def _at(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)
