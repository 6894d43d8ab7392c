"""A race between configs on the same cells, in rounds that each double the cells.

Configs that show the SLA's share of cells rank first, by eMBB throughput. The others follow, by
their share. After each round, a multiplier bootstrap of the cells so far draws the ranking that
the full run might end with. It keeps the pairing, so it sees differences far smaller than the
spread between cells. A config that is almost never near the top, by rank or by share, is dropped.
If more are left than the budget can carry, those with the best chances go on.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from jaxran.cell.metrics import Metrics
from jaxran.cell.summary import by_network
from jaxran.plan.sla import Sla

FINALISTS = 5
_FIRST_CELLS, _ROUNDS = 8, 6
_DRAWS, _LUCKIEST = 400, 0.02
_BAD_LUCK, _SPARED = 1e-3, 0.1  # see `_unbeaten`, and what that adds to a chance of winning
_TIE = 1e-4  # the weight of what only breaks ties

Measure = Callable[[np.ndarray, range], Metrics]  # configs and cells -> [configs, cells]


class Standings(NamedTuple):
    """How a race ended."""

    ranked: list[int]  # the configs that ran every cell, best first
    safest: list[int]  # the same, by their share of cells
    metrics: list[Metrics]  # for every config, of the cells that it ran


def race(
    measure: Measure,
    configs: int,
    cells: int,
    sla: Sla,
    block_error: float,
    budget: float | None,
    *,
    by_share: bool = False,
) -> Standings:
    """Race within `budget` runs of a cell, if the first round and the finalists fit in that.

    With no budget every config runs every cell. `by_share` leaves throughput out of the ranking.
    """
    ends = sorted({max(cells >> back, min(_FIRST_CELLS, cells)) for back in range(_ROUNDS)})
    ends = ends if budget is not None else [cells]
    alive = np.arange(configs)
    seen = measure(alive, range(ends[0]))
    total = cells * int(np.max(seen.network_cells))
    needed = np.inf if by_share else (sla.cells_needed(total) - 0.5) / total
    left = (budget or 0) - configs * ends[0]
    rows = dict(zip(alive, _rows(seen), strict=True))
    for number, (done, end) in enumerate(itertools.pairwise(ends)):
        room = int(left / (len(ends) - 1 - number) / (end - done))
        kept = _survivors(_values(seen, sla, block_error), cells, needed, max(room, FINALISTS))
        alive, left = alive[kept], left - len(kept) * (end - done)
        more = measure(alive, range(done, end))
        seen = jax.tree.map(lambda old, new, kept=kept: np.hstack([old[kept], new]), seen, more)
        rows |= zip(alive, _rows(seen), strict=True)
    orders = _orders(_values(seen, sla, block_error).mean(axis=-1), needed)
    ranked, safest = (alive[order].tolist() for order in orders)
    return Standings(ranked, safest, list(rows.values()))


def _values(seen: Metrics, sla: Sla, block_error: float) -> np.ndarray:
    """[3, configs, cells] compliance, closeness to it, and throughput. A network counts as one."""
    throughput_mbps = np.nan_to_num(seen.embb_throughput_mbps)
    both = sla.complies(seen, block_error), sla.closeness(seen, block_error)
    return by_network(np.array([*both, throughput_mbps], np.float64), seen).mean(axis=-1)


def _orders(means: np.ndarray, needed: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """From [3, ..., configs] means, the configs best first, and safest first."""
    share, closeness, throughput_mbps = means
    safety = share + _TIE * closeness + _TIE**3 * throughput_mbps
    merit = np.where(share >= needed, 10 + throughput_mbps + _TIE * share, safety)
    return np.argsort(-merit, kind="stable"), np.argsort(-safety, kind="stable")


def _survivors(values: np.ndarray, cells: int, needed: float, room: int) -> np.ndarray:
    """The rows of `values` that go on to the next round."""
    _, configs, done = values.shape
    random, mean = np.random.default_rng(done), values.mean(axis=-1, keepdims=True)
    doubt = np.sqrt(1 - done / cells) / done
    draws = (mean + doubt * (values - mean) @ random.normal(size=(done, _DRAWS))).swapaxes(1, 2)
    if values[0].any():  # a cell that has not come up yet could part configs that agree so far
        draws[0] += doubt * random.normal(size=(_DRAWS, configs))
    by_merit, by_safety = (np.argsort(order) for order in _orders(draws, needed))
    chance = (0.5**by_merit).mean(axis=0) + (0.5**by_safety).mean(axis=0) / 2
    luckiest = np.quantile(np.minimum(by_merit, by_safety), _LUCKIEST, axis=0)
    spared = _unbeaten(values, needed)
    order = np.argsort(-(chance + _SPARED * spared), kind="stable")
    hopeful = ((luckiest < FINALISTS) | spared)[order] | (np.arange(configs) < FINALISTS)
    return np.sort(order[hopeful][:room])


def _unbeaten(values: np.ndarray, needed: float) -> np.ndarray:
    """Whether each config has the most throughput for its share, and could still reach `needed`.

    A run of hard cells lowers every share at once, and must not cost the race its likely winner.
    """
    complying, throughput_mbps = values[0].sum(axis=-1), values[2].mean(axis=-1)
    order = np.argsort(-throughput_mbps, kind="stable")
    best_so_far = np.maximum.accumulate(np.append(-1, complying[order]))[:-1]
    on_front = (complying[order] > best_so_far)[np.argsort(order)]
    return on_front & (
        special.bdtr(np.ceil(complying), values.shape[-1], min(needed, 1)) > _BAD_LUCK
    )


def _rows(metrics: Metrics) -> list[Metrics]:
    return [jax.tree.map(lambda leaf, i=i: leaf[i], metrics) for i in range(len(metrics.embb_ssr))]
