"""A race between candidates on the same drops, in up to six rounds that each double the drops.

Candidates that show every share of the SLA rank first, by throughput. The others follow, by how
near they come. After each round, a multiplier bootstrap of the drops so far draws 400 rankings that
the full run might end with. It keeps the pairing, so it sees differences far smaller than the
spread between drops.

A candidate stays if it is among the first five, by rank or by share, in at least 2 % of those. It
also stays if none with as much room has more throughput, and its shares could still reach their
targets. If more are left than the budget can carry, those with the best chances go on, and two
finalists at the least.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

FINALISTS = 5
_FIRST_DROPS, _ROUNDS = 8, 6
_DRAWS, _LUCKIEST = 400, 0.02
_BAD_LUCK, _SPARED = 1e-3, 0.1  # see `_unbeaten`, and what that adds to a chance of winning
_TIE = 1e-4  # the weight of what only breaks ties

# From candidates and drops to [shares + 2, candidates, drops]: each share that the SLA asks for,
# then the closeness to it from 0 to 1, then the throughput
Measure = Callable[[np.ndarray, range], np.ndarray]


class Standings(NamedTuple):
    """How a race ended."""

    ranked: list[int]  # the candidates that ran every drop, best first
    safest: list[int]  # the same, by their shares
    is_promising: bool  # whether the first has shown every share


def race(
    measure: Measure,
    alive: np.ndarray,
    drops: int,
    needed: np.ndarray,
    budget: float | None,
    *,
    by_share: bool = False,
) -> Standings:
    """Race within `budget` runs of a drop, if the first round and the finalists fit in that.

    `needed` is what each share must reach. With no budget every candidate runs every drop.
    `by_share` leaves throughput out of the ranking.
    """
    first = min(_FIRST_DROPS, max(drops // 16, 2), drops)
    ends = sorted({max(drops >> back, first) for back in range(_ROUNDS)})
    ends = ends if budget is not None else [drops]
    finalists = int(np.clip((budget or 0) / drops / 3, 2, FINALISTS))
    seen, left = measure(alive, range(ends[0])), (budget or 0) - len(alive) * ends[0]
    for number, (done, end) in enumerate(itertools.pairwise(ends)):
        room = int(left / (len(ends) - 1 - number) / (end - done))
        kept = _survivors(seen, drops, needed, by_share, max(room, finalists))
        alive, left = alive[kept], left - len(kept) * (end - done)
        seen = np.concatenate([seen[:, kept], measure(alive, range(done, end))], axis=-1)
    ranked, safest = _orders(means := seen.mean(axis=-1), needed, by_share)
    return Standings(
        alive[ranked].tolist(), alive[safest].tolist(), slack(means, needed).max() >= 0
    )


def slack(means: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """[...] the least by which a share passes what is needed, from [shares + 2, ...] means."""
    return np.min(np.moveaxis(means[:-2], 0, -1) - needed, axis=-1)


def _orders(means: np.ndarray, needed: np.ndarray, by_share: bool) -> tuple[np.ndarray, np.ndarray]:
    """From [shares + 2, ..., candidates] means, the candidates best first, and safest first."""
    room, closeness, throughput_mbps = slack(means, needed), *means[-2:]
    safety = room + _TIE * closeness + _TIE**3 * throughput_mbps
    merit = np.where((room >= 0) & (not by_share), 10 + throughput_mbps + _TIE * safety, safety)
    return np.argsort(-merit, kind="stable"), np.argsort(-safety, kind="stable")


def _survivors(
    values: np.ndarray, drops: int, needed: np.ndarray, by_share: bool, room: int
) -> np.ndarray:
    """The rows of `values` that go on to the next round."""
    _, candidates, done = values.shape
    random, mean = np.random.default_rng(done), values.mean(axis=-1, keepdims=True)
    doubt = np.sqrt(1 - done / drops) / done
    draws = (mean + doubt * (values - mean) @ random.normal(size=(done, _DRAWS))).swapaxes(1, 2)
    if values[:-2].any():  # a drop that has not come up yet could part those that agree so far
        size = np.abs(values[:-2] - mean[:-2]).max(axis=(1, 2), keepdims=True)
        draws[:-2] += doubt * np.ceil(20 * size) / 20 * random.normal(size=(_DRAWS, candidates))
    by_merit, by_safety = (np.argsort(order) for order in _orders(draws, needed, by_share))
    chance = (0.5**by_merit).mean(axis=0) + (0.5**by_safety).mean(axis=0) / 2
    luckiest = np.quantile(np.minimum(by_merit, by_safety), _LUCKIEST, axis=0)
    spared = _unbeaten(values, needed) & (not by_share)
    order = np.argsort(-(chance + _SPARED * spared), kind="stable")
    hopeful = ((luckiest < FINALISTS) | spared)[order] | (np.arange(candidates) < FINALISTS)
    return np.sort(order[hopeful][:room])


def _unbeaten(values: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Whether each has the most throughput for its shares, and could still reach those needed.

    A run of hard drops lowers every share at once, and must not cost the race its likely winner.
    """
    room, throughput_mbps = slack(values.mean(axis=-1), needed), values[-1].mean(axis=-1)
    order = np.argsort(-throughput_mbps, kind="stable")
    best_so_far = np.maximum.accumulate(np.append(-np.inf, room[order]))[:-1]
    on_front = (room[order] > best_so_far)[np.argsort(order)]
    complying = np.ceil(values[:-2].sum(axis=-1).clip(0))
    luck = special.bdtr(complying, values.shape[-1], np.minimum(needed, 1)[:, None])
    return on_front & (luck > _BAD_LUCK).all(axis=0)
