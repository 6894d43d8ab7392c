"""Climbs towards the losses of some users, and the sums of their families of episodes."""

import operator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxran.rare import subsets, tapes
from jaxran.rare.counting import PARTS
from jaxran.rare.episode import FILLING, Lengths
from jaxran.rare.flows import Question
from jaxran.rare.nearness import Scores
from jaxran.rare.runner import Runner
from jaxran.rare.subsets import Samples
from jaxran.rare.sums import repeated
from jaxran.rare.tapes import Chance, Move

_STRIDES = (4, 16)  # for tapes with at least twice as many columns
_FEWEST_FILLING = 5  # episodes


class Tally(NamedTuple):
    """Sums over families. A leading axis of 3 holds the sum, the sum of squares and the largest."""

    families: int
    users: np.ndarray  # [3, drops, cells, users] packets lost
    together: np.ndarray  # [3] the same over all users, each divided by its load
    late: np.ndarray  # [3, deadlines] of all the users, whoever was aimed at
    parts: np.ndarray  # [drops, cells, parts, users]
    drift: np.ndarray  # [3, 2] as the fields of `counting.Drift`
    sent: np.ndarray  # [2] the packets of the first episodes, and what their loads promised
    open_weight: float  # as in `subsets.Stratum`

    def plus(self, other: "Tally") -> "Tally":
        """Those of two climbs."""
        both = Tally._make(map(operator.add, self, other))
        for name in ("users", "together", "late"):
            getattr(both, name)[2] = np.maximum(getattr(self, name)[2], getattr(other, name)[2])
        return both


class _Kind(NamedTuple):
    """A kind of move; or with a leading axis, several."""

    parts: Any  # [PARTS]
    promise: Any = 0.2  # as `subsets.climb` takes it
    stride: Any = 1
    starts_late: Any = False  # whether its `span` starts at a random slot
    ends_early: Any = False  # and whether it ends there


class Climber:
    """Plays the climbs of one question, with episodes of some lengths."""

    def __init__(self, runner: Runner, question: Question, lengths: Lengths, taped: int) -> None:
        self.runner, self.question, self.lengths = runner, question, lengths
        self.blank, self.loads = runner.blank(taped), runner.senders[question.flow].loads
        self.credit, self.kinds = 0.0, _kinds(self.blank)

    def episode_bytes(self) -> int:
        """What a climb holds for each of its samples."""
        results = 4 * self.loads[0].size * (len(PARTS) + 3)
        return results + sum(leaf.nbytes for leaf in jax.tree.leaves(self.blank))

    def climb(
        self,
        aimed: np.ndarray,
        size: int,
        most_episodes: float,
        random: np.random.Generator,
        may_fill: bool = False,
    ) -> Tally | None:
        """One climb of `size` families, towards the losses of the [drops, cells, users] aimed.

        If a cause `may_fill` queues for longer than an episode, it gives up once it finds more
        episodes in which they are still filling than half the packets lost.
        """
        drops = np.resize(random.permutation(np.flatnonzero(aimed.any(axis=(1, 2)))), size)
        slots = self.lengths.slots

        def played(state: Any, angle: Any, parts: Any, span: Any, stride: Any) -> Samples:
            words = random.integers(2**32, size=(len(angle), 2), dtype=np.uint32)
            move = Move(words, np.float32(angle), parts, np.int32(span), np.int32(stride))
            return self._played(state[0], state[1], move, aimed)

        def moved(state: Any, chosen: np.ndarray, angle: np.ndarray) -> Samples:
            cut, own = (
                random.integers(slots, size=len(chosen)),
                _Kind(*(x[chosen] for x in self.kinds)),
            )
            span = np.where(own.starts_late, cut, 0), np.where(own.ends_early, cut + 1, slots)
            return played(state, angle, own.parts, np.stack(span, axis=1), own.stride)

        blank = repeated(self.blank, size)
        every, ones = np.ones((size, len(tapes.PARTS)), bool), np.ones(size)
        level = played((drops, blank), ones * np.pi / 2, every, [[0, slots]] * size, ones)
        (first, _), moves = level.results, most_episodes - size
        strata = subsets.climb(level, moved, self.kinds.promise, moves, self.credit, random)
        del level  # its tapes are most of the memory
        sums, filling, examples = jax.tree.map(lambda x: np.zeros(x.shape), first), 0.0, 0
        for last in strata:
            measured, is_filling = last.results
            self.credit, filling = (
                self.credit + last.credit,
                filling + last.weight * is_filling.sum(),
            )
            for total, values in zip(sums, measured, strict=True):
                np.add.at(total, last.family, last.weight * np.float64(values))
            examples += is_filling.sum()
            if may_fill and examples >= _FEWEST_FILLING and filling > sums.lost.sum() / 2:
                return None
        tally = self._tally(sums._replace(packets=first.packets, waits=first.waits), drops, aimed)
        return tally._replace(open_weight=last.open_weight)

    def _played(
        self, drops: np.ndarray, chances: Chance, moves: Move, aimed: np.ndarray
    ) -> Samples:
        chances, outcome = self.runner.episodes(drops, chances, moves, self.lengths)
        own, measured = aimed[drops], outcome.measured[self.question]
        lost, parts, waits = measured.lost * own[:, None], measured.parts, measured.waits
        measured = measured._replace(lost=lost, parts=parts * own[:, :, None])
        value = np.asarray(measured.lost).sum(axis=(1, 2, 3))
        scores = np.nan_to_num(outcome.scores[self.question.flow] * own[:, :, None]).max((1, 3))
        is_long = Scores(*scores.T).busy > FILLING * self.lengths.slots
        results = measured, is_long & (waits[:, 1] > waits[:, 0]) & (value < 1)
        return Samples((drops, chances), np.column_stack([value, scores]), value, results)

    def _tally(self, families: Any, drops: np.ndarray, aimed: np.ndarray) -> Tally:
        """From a `Measured` of each family's weighted sums."""
        lost, loads = families.lost.sum(axis=1), self.loads[drops]
        users = np.zeros((3, *aimed.shape))
        parts = np.zeros((len(aimed), *families.parts.shape[1:]))
        for total, values in ((users[0], lost), (users[1], lost**2), (parts, families.parts)):
            np.add.at(total, drops, values)
        np.maximum.at(users[2], drops, lost)
        halves = np.stack([families.lost.sum(axis=(2, 3)), families.waits], axis=-1)
        rise = halves[:, 1] - halves[:, 0]
        return Tally(
            families=len(drops),
            users=users,
            together=_sums(np.sum(lost / np.where(loads > 0, loads, np.inf), axis=(1, 2))),
            late=_sums(families.late),
            parts=parts,
            drift=np.array([rise.sum(axis=0), np.sum(rise**2, axis=0), halves.sum(axis=(0, 1))]),
            sent=np.array([families.packets.sum(), 2 * self.lengths.half * loads.sum()]),
            open_weight=0.0,
        )


def _kinds(blank: Chance) -> _Kind:
    """Each part alone; all tapes, whole or by columns; and all from some slot on, or in one."""
    taped = {part for _, part in blank.slots} | ({"start"} if blank.start else set())
    columns = max((x.shape[-1] for x in jax.tree.leaves((blank.start, blank.slots))), default=0)

    def parts(*names: str) -> np.ndarray:
        return np.isin(tapes.PARTS, names)

    later = parts(*taped - {"start"}, "keys")
    kinds = [
        *(_Kind(parts(name)) for name in sorted({*taped, "keys"})),
        *[_Kind(parts(*taped), 1.0)] * bool(taped),
        *(_Kind(parts(*taped), 0.5, stride) for stride in _STRIDES if 2 * stride <= columns),
        _Kind(later, ends_early=True),
        _Kind(later, starts_late=True, ends_early=True),
    ]
    return _Kind(*map(np.array, zip(*kinds, strict=True)))


def _sums(values: np.ndarray) -> np.ndarray:
    return np.array([values.sum(axis=0), np.sum(values**2, axis=0), values.max(axis=0)])
