"""The measurements behind Setayesh's Figs. 6 to 11. Every policy meets the same trials.

The printed system is Algorithm 1 over attention schedulers that were trained on eqs. 13 and 20 by
train/paper.py. jaxran's is a controller trained by PPO over the default schedulers. RP runs beside
each, with that system's eMBB scheduler. The other policies are experiments on these.
"""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from eval.papers import algorithm_1
from eval.papers.study import Sizes, Study
from jaxran import Controller, Reward, Scenario, SliceConfig, SlicingEnv, schedulers
from jaxran.cell.batch import cell_keys
from jaxran.ric import contest
from jaxran.ric.contest import CONTROLLER, Contest, Episodes
from jaxran.ric.episodes import FIXED, following
from jaxran.ric.ppo import PPO, ppo_trainer
from jaxran.schedulers import EmbbAllocation, EmbbProblem

PRINTED, BEST_CONFIG, RP_PRINTED = "printed", "best_config", "rp_printed"
NO_MARGIN, RP_NO_MARGIN, LONG = "no_margin", "rp_no_margin", "long_interval"
LIVE, HURRIED, HANDED_ON = "algorithm_1_live", "hurried", "handed_on"
UNTUNED = {name: f"{name}_untuned" for name in contest.BASELINES}
DRAWN = (PRINTED, BEST_CONFIG, CONTROLLER, RP_PRINTED, *contest.BASELINES)
EMBB_WEIGHTS = (0.01, 5)
THROUGHPUT, EMBB_SSR, URLLC_SSR = "embb_throughput_mbps", "embb_ssr", "urllc_ssr"
METRICS = (THROUGHPUT, EMBB_SSR, URLLC_SSR, "embb_jain", "urllc_lost", "urllc_arrived")
WEIGHTS = Path(__file__).with_name("weights")
_FINALISTS = 4  # of a trial's configs, which are rehearsed for longer
_LIKELIEST = 32  # of Algorithm 1's configs, from which the rewards that it met pick the finalists
_shipped = functools.cache(Controller.paper)  # a newly loaded one would compile again


class Point(NamedTuple):
    """A scenario of the figures, and the weights of eq. 7 in it."""

    load: float = 1.5
    min_rate: float = 4
    users: int = 4
    shadowing: float = 10
    noise: float = -110  # dBm on a PRB
    embb_weight: float = 5
    urllc_weight: float = 5

    def __str__(self) -> str:
        named = self._asdict().items()
        shown = [(k, v) for at, (k, v) in enumerate(named) if at < 3 or v != Point()[at]]
        return "-".join(f"{name}-{value:g}" for name, value in shown).replace("_", "-")

    def scenario(self) -> Scenario:
        """The paper's cell with these demands."""
        return Scenario.paper(
            urllc_users=self.users,
            urllc_packets_per_ms=float(self.load),
            min_rate_mbps=float(self.min_rate),
            shadowing_db=float(self.shadowing),
            noise_dbm_per_prb=float(self.noise),
        )

    def reward(self) -> Reward:
        """Eq. 7."""
        weights = {name: float(getattr(self, name)) for name in ("embb_weight", "urllc_weight")}
        return Reward.paper(**weights)


def points(sizes: Sizes, figure: int) -> dict[float, Point]:
    """The scenarios of Fig. 6, 7 or 10, by the value on its axis."""
    return {
        6: {x: Point(load=x) for x in sizes.loads},
        7: {x: Point(min_rate=x) for x in sizes.min_rates},
        10: {x: Point(min_rate=6, users=x) for x in sizes.urllc_users},
    }[figure]


def weights_point(sizes: Sizes, embb: float, urllc: float) -> Point:
    """A scenario of Fig. 11."""
    return Point(min_rate=6, users=sizes.weights_users, embb_weight=embb, urllc_weight=urllc)


def by_point(study: Study, figure: int) -> pd.DataFrame:
    """Each metric by `x`, `policy` and `trial`, for both systems and the baselines."""
    return pd.concat(
        played(study, point, policy).assign(x=x)
        for policy in DRAWN  # outermost, so that dropping compiled code costs little
        for x, point in points(study.sizes, figure).items()
    )


def by_weight(study: Study) -> pd.DataFrame:
    """Fig. 11, where `x` is URLLC's weight, and by `embb_weight` too."""
    return pd.concat(
        played(study, weights_point(study.sizes, embb, x), policy).assign(embb_weight=embb, x=x)
        for embb in EMBB_WEIGHTS
        for x in study.sizes.urllc_weights
        for policy in (PRINTED, CONTROLLER)
    )


def played(study: Study, point: Point, policy: str) -> pd.DataFrame:
    """One policy's metrics by `trial`, after the first quarter of its episode."""

    def measure() -> pd.DataFrame:
        record = _players(study, point)[policy]().record
        settled = {field: values[:, values.shape[1] // 4 :] for field, values in record.items()}
        metrics = contest.per_cell(settled, Scenario().block_error)
        metrics |= {field: settled[field].sum(axis=1) for field in ("urllc_lost", "urllc_arrived")}
        return pd.DataFrame(metrics).reset_index(names="trial")

    return study.samples(f"{policy}-{point}", measure).assign(policy=policy)


def in_numerology(study: Study, point: Point, policy: str, numerology: int) -> pd.DataFrame:
    """Fig. 8: each metric by `trial` and `interval`, in one config for a system's schedulers."""

    def measure() -> pd.DataFrame:
        player = getattr(_contests(study.sizes).at(point), policy)
        config = SliceConfig(
            embb_numerology=numerology, urllc_numerology=numerology, shared_blocks=0, urllc_blocks=4
        ).fitted(point.scenario())
        configs = pd.DataFrame(player.env.configs.values())
        (action,) = np.flatnonzero((configs == pd.Series(config.values())).all(axis=1))
        return _by_interval(player.play(FIXED, action).record)

    samples = study.samples(f"numerology-{numerology}-{policy}-{point}", measure)
    return samples.assign(policy=policy, numerology=numerology)


def by_numerology(study: Study) -> pd.DataFrame:
    """The same for both systems, by `policy` and `numerology` too."""
    each = [(policy, n) for policy in (PRINTED, CONTROLLER) for n in range(3)]
    return pd.concat(in_numerology(study, Point(load=2.5), *which) for which in each)


def over_time(study: Study) -> pd.DataFrame:
    """Fig. 9: Algorithm 1 exactly as printed, by `trial` and `interval`."""

    def measure() -> pd.DataFrame:
        steps = study.sizes.long_intervals
        printed = _contests(study.sizes).printed.under(intervals=steps + 1)
        return _by_interval(algorithm_1.live(printed.keys, printed.env, steps))

    return study.samples("algorithm-1", measure).assign(policy=LIVE)


class _Contests(NamedTuple):
    """The trials under each pair of schedulers."""

    controller: Contest  # jaxran's defaults
    printed: Contest
    no_margin: Contest

    def at(self, point: Point) -> "_Contests":
        return _Contests(*(c.under(scenario=point.scenario(), reward=point.reward()) for c in self))


@functools.cache
def _contests(sizes: Sizes) -> _Contests:
    scenario = Scenario.paper()
    env = SlicingEnv(scenario, slots=sizes.slots, intervals=sizes.intervals, reward=Reward.paper())
    default = Contest(env, cell_keys(jax.random.key(sizes.seed), 100, sizes.trials))
    embb = schedulers.attention_embb(WEIGHTS / "embb.safetensors")
    printed = default.under(
        embb=embb,
        urllc=schedulers.attention_urllc(WEIGHTS / "urllc.safetensors"),
        slots=sizes.printed_slots,
        intervals=sizes.intervals * sizes.slots // sizes.printed_slots,
    )

    def unaware(key: jax.Array, problem: EmbbProblem) -> EmbbAllocation:
        return embb(key, problem._replace(margin=0 * problem.margin))

    return _Contests(default, printed, printed.under(embb=unaware))


def _players(study: Study, point: Point) -> dict[str, Callable[[], Episodes]]:
    sizes, contests = study.sizes, _contests(study.sizes).at(point)
    default, printed = contests.controller, contests.printed

    def settled(player: Contest, ranking: np.ndarray) -> np.ndarray:
        return player.best_of(ranking[:, :_FINALISTS], sizes.intervals, round=2)

    def learned() -> Episodes:
        table = _tables(study, point, PRINTED)
        likeliest = algorithm_1.converged(printed.keys, table, sizes.learning_steps)[:, :_LIKELIEST]
        met = np.take_along_axis(table.reward, likeliest, axis=1)
        ranking = np.take_along_axis(likeliest, np.argsort(-met), axis=1)
        return printed.play(FIXED, settled(printed, ranking))

    def in_time(learn: Callable[..., np.ndarray]) -> Episodes:
        ranking = learn(printed.keys, _tables(study, point, PRINTED), sizes.long_intervals)
        return printed.play(FIXED, ranking[:, 0])

    def best(player: Contest, **scored: int) -> Episodes:
        # No figure needs attention's table on another channel, and the defaults' is far quicker.
        is_drawn = (point.shadowing, point.noise) == (Point().shadowing, Point().noise)
        table = _tables(study, point, PRINTED if is_drawn else CONTROLLER)
        return player.under(**scored).play(FIXED, settled(player, np.argsort(-table.reward)))

    def ours() -> Episodes:
        actor = _train_further(sizes, study.key(1), _shipped().actor, default.env.default_params)
        return default.play(following(dataclasses.replace(_shipped(), actor=jax.device_get(actor))))

    rivals = {name: printed if name == "rp" else default for name in contest.BASELINES}
    return {
        PRINTED: learned,
        HURRIED: lambda: in_time(algorithm_1.hurried),
        HANDED_ON: lambda: in_time(algorithm_1.handed_on),
        BEST_CONFIG: lambda: best(printed),
        LONG: lambda: best(printed, slots=sizes.intervals * sizes.slots, intervals=1),
        NO_MARGIN: lambda: best(contests.no_margin),
        CONTROLLER: ours,
        RP_PRINTED: lambda: printed.baseline("rp"),
        RP_NO_MARGIN: lambda: contests.no_margin.baseline("rp"),
        **{name: functools.partial(default.baseline, name) for name in contest.BASELINES},
        **{UNTUNED[k]: functools.partial(v.baseline, k, tuned=False) for k, v in rivals.items()},
    }


def _tables(study: Study, point: Point, kind: str) -> algorithm_1.Table:
    """What one interval of each config gives in each trial."""
    cell, sizes = Point(*point[:-2]), study.sizes  # the reward's weights change no metric

    def measure() -> pd.DataFrame:
        record = getattr(_contests(sizes).at(cell), kind).each_config()
        trial, config = np.indices(record["reward"].shape).reshape(2, -1)
        metrics = {name: record[name].ravel() for name in METRICS}
        return pd.DataFrame({"trial": trial, "config": config, **metrics})

    table = study.samples(f"configs-{kind}-{cell}", measure)
    results = {name: table[name].to_numpy().reshape(sizes.trials, -1) for name in METRICS}
    slots = sizes.printed_slots if kind == PRINTED else sizes.slots
    return algorithm_1.Table.of(results, slots, point.reward())


@functools.partial(jax.jit, static_argnums=0)
def _train_further(sizes: Sizes, key: jax.Array, actor: Any, params: Any) -> Any:
    """The actor for eq. 7 after more PPO, on other cells, under one point's scenario and reward."""
    recipe = PPO(
        steps=sizes.training_steps,
        cells=sizes.training_cells,
        horizon=8,
        learning_rate=4e-3,
        epochs=2,
        discount=0.5,
    )
    start, env = dataclasses.replace(_shipped(), actor=actor), _contests(sizes).controller.env
    return ppo_trainer(env, recipe, params, start=start).run(key)[0].weights.actor


def _by_interval(record: dict[str, np.ndarray]) -> pd.DataFrame:
    trial, interval = np.indices(record["reward"].shape).reshape(2, -1)
    wanted = [field for field in ("reward", "entropy", *METRICS) if field in record]
    metrics = {field: record[field].ravel() for field in wanted}
    return pd.DataFrame({"trial": trial, "interval": interval + 1, **metrics})
