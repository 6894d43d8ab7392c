"""Bayesian optimisation of the ranges: one search for each combination of the listed axes."""

from collections.abc import Callable, Iterable

import jax
import numpy as np

from jaxran import bo
from jaxran.sweep.results import Results
from jaxran.sweep.shards import Shard

MAX_BUDGET, MAX_SEARCHES = 500, 256


def tune(results: Results, finish: Callable[[Iterable[Shard]], None]) -> None:
    """Propose each trial, have `finish` run it, and learn from its mean score over the seeds.

    The searches are told what `results` hold, so a resumed run passes through its old trials.
    """
    sweep = results.sweep
    assert sweep.tuning
    ranges, budget = sweep.tuning.ranges, sweep.shape[-1]
    names = tuple(span.name for span in ranges)
    points = _by_search(results)
    search_of = np.empty(sweep.size // budget, int)
    search_of[points // budget] = np.arange(len(points))[:, None]

    def start(key: jax.Array) -> bo.Search:
        first = min(max(5, len(ranges) + 1), budget)
        return bo.start(key, np.zeros(len(ranges)), 1.0, initial_points=first, room=budget)

    keys = jax.random.split(jax.random.key(sweep.tuning.seed), len(points))
    searches = jax.jit(jax.vmap(start))(keys)
    for trial in range(budget):
        shares = np.asarray(_ask(searches))

        def proposed(shard: Shard, shares: np.ndarray = shares) -> Shard:
            own = shares[search_of[shard.points // budget]]
            values = {span.name: span.at(own[:, i]) for i, span in enumerate(ranges)}
            return shard._replace(columns=shard.columns | values, tuned=names)

        finish(map(proposed, sweep.shards(trial)))
        tried = [
            span.fraction_at(results.values[span.name][points[:, 0] + trial]) for span in ranges
        ]
        searches = _tell(searches, np.stack(tried, -1), results.score(points + trial).mean(axis=1))


def _by_search(results: Results) -> np.ndarray:
    """[searches, seeds] the flat position of each first trial."""
    sweep = results.sweep
    first = np.arange(0, sweep.size, sweep.shape[-1]).reshape(sweep.shape[:-1])
    names = [axis.name for axis in sweep.axes]
    if "seed" not in names:
        return first.reshape(-1, 1)
    seed = names.index("seed")
    return np.moveaxis(first, seed, -1).reshape(-1, sweep.shape[seed])


_ask, _tell = jax.jit(jax.vmap(bo.ask)), jax.jit(jax.vmap(bo.tell))
