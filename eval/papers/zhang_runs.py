"""The measurements behind Zhang's Figs. 3 to 17."""

import dataclasses
import itertools
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
import pandas as pd

from eval.papers.study import Study
from jaxran import bo, queue
from jaxran.bo import gp
from jaxran.bo.acquisition import ACQUISITIONS
from jaxran.bo.ascent import ascend
from jaxran.bo.guided import Belief
from jaxran.queue.utility import puncture_cost

CURVE_RATE, CURVE_CHANNELS = 0.5, (2, 5, 8)
SEARCH_RATE, STARTS = 0.1, 5
in_float64 = jax.enable_x64(True)  # the differences between schemes are near float32's jitter
_WEIGHTS = np.arange(1, 21) / 20


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _LocalGP(bo.FixedGP):
    """Algorithm 1 with the acquisition climbed only from beside the best point."""

    def most_promising(self, key: jax.Array, model: Belief) -> jax.Array:
        def score(point: jax.Array) -> jax.Array:
            belief = gp.predict(model.posterior, point)
            return ACQUISITIONS[self.acquisition](*belief, model.incumbent, self.xi)

        start = model.incumbent_x + 0.01 * jax.random.normal(key, model.incumbent_x.shape)
        return ascend(score, start.clip(0, 1), 0, 1, evaluations=8, radius=0.1)[0]


PROCESSES = {"each": bo.FixedGP, "additive": bo.AdditiveGP, "local": _LocalGP}


def curves(study: Study) -> pd.DataFrame:
    """Each metric by `channels`, `weight` and `repeat`: simulated, and as `exact_...`."""

    def measure(channels: int) -> pd.DataFrame:
        states, sizes = queue.channel_states(channels, [1.0]), study.sizes
        weights = np.repeat(_WEIGHTS, sizes.repeats)

        def both(key: jax.Array, weight: jax.Array) -> dict[str, jax.Array]:
            same = weight * np.ones(channels)
            run = queue.simulate(key, same, CURVE_RATE, states, mini_slots=sizes.mini_slots)
            exact = queue.analyze(same, CURVE_RATE)._asdict()
            seen = {name: getattr(run, name) for name in exact}
            return seen | {f"exact_{name}": value for name, value in exact.items()}

        keys = jax.random.split(study.key(channels), len(weights))
        where = {"channels": channels, "weight": weights}
        where["repeat"] = np.arange(len(weights)) % sizes.repeats
        return pd.DataFrame(where | jax.device_get(jax.jit(jax.vmap(both))(keys, weights)))

    return pd.concat(
        study.samples(f"queue-{channels}-channels", lambda channels=channels: measure(channels))
        for channels in CURVE_CHANNELS
    )


@in_float64
def search(
    study: Study, channels: int, method: str, xi: float = 0.01, process: str = "each"
) -> pd.DataFrame:
    """By `repeat` and `iteration`, the best `objective` that Algorithm 1 has recorded.

    `gap` is its distance from the optimum. `gap_by_state` puts together each state's best weights,
    which need not have been tried in the same iteration.
    """

    def measure() -> pd.DataFrame:
        states, sizes = queue.channel_states(channels), study.sizes
        repeats = sizes.additive_repeats if process == "additive" else sizes.repeats
        found = _optimize(
            study, SEARCH_RATE, states, "shared", _method(method, xi, process), repeats
        )
        best = np.maximum.accumulate(found.values, axis=1)[:, STARTS - 1 :]
        repeat, iteration = np.indices(best.shape).reshape(2, -1)
        top = optimum(study, "shared", channels, 0.9, (SEARCH_RATE,))["objective"].item()
        by_state = top - found.best_so_far[:, STARTS - 1 :]
        values = {"objective": best, "gap": top - best, "gap_by_state": by_state}
        where = {"repeat": repeat, "iteration": iteration}
        return pd.DataFrame(where | {name: table.ravel() for name, table in values.items()})

    name = f"search-{channels}-channels-{process}-{method}-xi-{xi:g}"
    return study.samples(name, measure)


@in_float64
def grid_maximum(study: Study) -> float:
    """The best of all 1331 ways to give one channel's three states a weight in steps of 0.1."""

    def measure() -> pd.DataFrame:
        weights = np.array(list(itertools.product(np.arange(11) / 10, repeat=3)))
        values = jax.vmap(lambda w: queue.objective(w[:, None], SEARCH_RATE))(weights)
        return pd.DataFrame(weights, columns=["w1", "w2", "w3"]).assign(objective=values)

    return study.samples("grid", measure)["objective"].max()


@in_float64
def optimised(
    study: Study, scheme: queue.Scheme, channels: int, success: float, method: str = "ei"
) -> pd.DataFrame:
    """By `rate` and `repeat`, the metrics of each state's best weights, and the best `recorded`."""

    def at_rate(rate: float) -> pd.DataFrame:
        states = queue.channel_states(channels, urllc_successes=[success])
        found = _optimize(study, rate, states, scheme, _method(method), study.sizes.scheme_repeats)
        table = _performance(found.weights, rate, states, scheme)
        return table.assign(recorded=found.values.max(axis=1))

    return study.samples(
        f"{scheme}-{channels}-channels-success-{success:g}-{method}",
        lambda: pd.concat(map(at_rate, study.sizes.rates)),
    )


@in_float64
def stalled(study: Study, scheme: queue.Scheme, channels: int, rate: float) -> pd.DataFrame:
    """By `repeat`, the metrics of the best of the random starts, as line 13 would record it."""

    def measure() -> pd.DataFrame:
        states, whole = queue.channel_states(channels), _method("ei", process="additive")
        found = _optimize(study, rate, states, scheme, whole, study.sizes.scheme_repeats, steps=0)
        return _performance(found.weights, rate, states, scheme)

    return study.samples(f"stalled-{scheme}-{channels}-channels-rate-{rate:g}", measure)


@in_float64
def optimum(
    study: Study, scheme: queue.Scheme, channels: int, success: float, rates: Sequence[float]
) -> pd.DataFrame:
    """The performance at the optimum, by `rate`."""

    def measure(rate: float) -> pd.DataFrame:
        states = queue.channel_states(channels, urllc_successes=[success])
        weights = queue.optimal_weights(study.key(), rate, states, scheme)
        return _performance(weights[None], rate, states, scheme)

    name = f"optimum-{scheme}-{channels}-channels-success-{success:g}"
    return pd.concat(
        study.samples(f"{name}-rate-{rate:g}", partial(measure, rate)) for rate in rates
    )


def _performance(
    weights: np.ndarray, rate: float, states: queue.States, scheme: queue.Scheme
) -> pd.DataFrame:
    """`not_offered` is eMBB's throughput if it loses each mini-slot offered, used or not."""
    rows = [jax.device_get(queue.evaluate(own, rate, states, scheme)) for own in weights]
    offered = (weights * np.asarray(puncture_cost(states.embb_rate_mbps))).sum(axis=-1)
    table = pd.DataFrame(rows).astype(float).reset_index(names="repeat")
    return table.assign(rate=rate, not_offered=1 - offered @ np.asarray(states.probability))


def _method(name: str, xi: float = 0.01, process: str = "each") -> bo.Method:
    """As printed, so nothing keeps a search from trying a point again."""
    if name == "random":
        return bo.RandomSearch()
    return PROCESSES[process](name, float(xi), revisits=True)


def _optimize(
    study: Study,
    rate: float,
    states: queue.States,
    scheme: queue.Scheme,
    method: bo.Method,
    repeats: int,
    steps: int | None = None,
) -> queue.Searched:
    """One key serves all methods and schemes, so that a repeat's runs share their first points."""
    steps = study.sizes.iterations if steps is None else steps
    sizes = {"steps": steps, "initial_points": STARTS, "repeats": repeats}
    return queue.optimize(study.key(), rate, states, scheme, method=method, **sizes)
