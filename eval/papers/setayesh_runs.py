"""The measurements behind Setayesh's Figs. 6 to 11. Every policy meets the same trials."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import pandas as pd

from eval.papers.study import Sizes, Study
from jaxran import Controller, Reward, Scenario, SliceConfig, SlicingEnv
from jaxran.cell.batch import cell_keys
from jaxran.ric import contest
from jaxran.ric.contest import BASELINES, CONTROLLER, HIERARCHY, ORACLE, Contest, Episodes
from jaxran.ric.episodes import FIXED, following
from jaxran.ric.online import Online, online_trainer
from jaxran.ric.ppo import PPO, ppo_trainer
from jaxran.run.chunks import on_devices

ALGORITHM_1 = "algorithm_1"
EMBB_WEIGHTS = (0.01, 5)
THROUGHPUT, EMBB_SSR, URLLC_SSR = "embb_throughput_mbps", "embb_ssr", "urllc_ssr"
_BY_INTERVAL = ("reward", THROUGHPUT, EMBB_SSR, URLLC_SSR, "urllc_lost", "urllc_arrived")
_shipped = functools.cache(Controller.paper)  # a newly loaded one would compile again


def by_load(study: Study) -> pd.DataFrame:
    """Fig. 6: each metric by `x`, `policy` and `trial`."""
    return pd.concat(_point(study, load=x).assign(x=x) for x in study.sizes.loads)


def by_min_rate(study: Study) -> pd.DataFrame:
    """Fig. 7, likewise."""
    return pd.concat(_point(study, min_rate=x).assign(x=x) for x in study.sizes.min_rates)


def by_users(study: Study) -> pd.DataFrame:
    """Fig. 10, likewise."""
    users = study.sizes.urllc_users
    return pd.concat(_point(study, min_rate=6, users=x).assign(x=x) for x in users)


def by_weight(study: Study) -> pd.DataFrame:
    """Fig. 11, where `x` is URLLC's weight, and by `embb_weight` too."""

    scenario = _scenario(min_rate=6, users=study.sizes.weights_users)

    def point(embb: float, urllc: float) -> pd.DataFrame:
        reward = Reward.paper(embb_weight=float(embb), urllc_weight=float(urllc))
        return study.samples(
            f"cell-weights-{embb:g}-{urllc:g}",
            lambda: _by_trial(_entries(study, scenario, (ORACLE,), reward=reward)),
        ).assign(embb_weight=embb, x=urllc)

    return pd.concat(point(e, u) for e in EMBB_WEIGHTS for u in study.sizes.urllc_weights)


def by_numerology(study: Study) -> pd.DataFrame:
    """Fig. 8: each metric by `numerology`, `policy`, `trial` and `interval`, with no controller."""

    def measure(numerology: int) -> pd.DataFrame:
        rivals = _contest(study.sizes).under(scenario=_scenario(load=2.5))
        config = SliceConfig(
            embb_numerology=numerology, urllc_numerology=numerology, shared_blocks=0, urllc_blocks=4
        )
        configs = pd.DataFrame(rivals.env.configs.values())
        (action,) = np.flatnonzero((configs == pd.Series(config.values())).all(axis=1))
        learned = rivals.play_over_attention(FIXED, study.sizes.trials, action)
        entries = {HIERARCHY: learned, CONTROLLER: rivals.play(FIXED, action)}
        return _by_interval({name: entry.record for name, entry in entries.items()})

    return pd.concat(
        study.samples(f"cell-numerology-{n}", functools.partial(measure, n)).assign(numerology=n)
        for n in range(3)
    )


def by_numerology_and_trial(study: Study) -> pd.DataFrame:
    """The same over whole trials, with the share of packets that were never sent."""
    trials = by_numerology(study).groupby(["policy", "numerology", "trial"], as_index=False).mean()
    return trials.assign(urllc_loss=trials["urllc_lost"] / trials["urllc_arrived"])


def over_time(study: Study) -> pd.DataFrame:
    """Fig. 9: each metric by `policy`, `trial` and `interval`, from an episode's start."""

    def measure() -> pd.DataFrame:
        intervals = study.sizes.long_intervals
        entries = _entries(study, _scenario(), BASELINES, intervals=intervals)
        return _by_interval({name: entry.record for name, entry in entries.items()})

    def learn_online() -> pd.DataFrame:
        rivals = _contest(study.sizes).under(intervals=study.sizes.long_intervals)
        trainer = online_trainer(rivals.env, Online(steps=study.sizes.long_intervals))

        def learn(key: jax.Array, _: Any) -> dict[str, jax.Array]:
            state = trainer.init(jax.random.fold_in(key, 1))
            state = state._replace(at=state.at._replace(env_state=rivals.env.reset(key)[1]))
            return trainer._replace(init=lambda _: state).run(key)[1]

        return _by_interval({ALGORITHM_1: jax.device_get(on_devices(learn)(rivals.keys, ()))})

    parts = {"cell-over-time": measure, "cell-algorithm-1": learn_online}
    return pd.concat(study.samples(name, part) for name, part in parts.items())


def _scenario(load: float = 1.5, min_rate: float = 4, users: int = 4) -> Scenario:
    demands = {"urllc_packets_per_ms": float(load), "min_rate_mbps": float(min_rate)}
    return Scenario.paper(urllc_users=users, **demands)


def _point(study: Study, load: float = 1.5, min_rate: float = 4, users: int = 4) -> pd.DataFrame:
    return study.samples(
        f"cell-load-{load:g}-min-rate-{min_rate:g}-users-{users}",
        lambda: _by_trial(_entries(study, _scenario(load, min_rate, users), (ORACLE, *BASELINES))),
    )


def _entries(
    study: Study, scenario: Scenario, others: Iterable[str], **changes: Any
) -> dict[str, Episodes]:
    rivals = _contest(study.sizes).under(scenario=scenario, **changes)
    shipped = _shipped()
    actor = _train_further(study.sizes, study.key(1), shipped.actor, rivals.env.default_params)
    policy = following(dataclasses.replace(shipped, actor=jax.device_get(actor)))
    return {
        HIERARCHY: rivals.play_over_attention(policy, study.sizes.trials),
        CONTROLLER: rivals.play(policy),
    } | {
        name: rivals.yardsticks()[name] if name == ORACLE else rivals.baseline(name)
        for name in others
    }


@functools.cache
def _contest(sizes: Sizes) -> Contest:
    env = SlicingEnv(
        _scenario(), slots=sizes.slots, intervals=sizes.intervals, reward=Reward.paper()
    )
    return Contest(env, cell_keys(jax.random.key(sizes.seed), 100, sizes.trials))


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
    start = dataclasses.replace(_shipped(), actor=actor)
    return ppo_trainer(_contest(sizes).env, recipe, params, start=start).run(key)[0].weights.actor


def _by_trial(entries: dict[str, Episodes]) -> pd.DataFrame:
    def table(name: str, record: dict[str, np.ndarray]) -> pd.DataFrame:
        settled = {field: values[:, values.shape[1] // 2 :] for field, values in record.items()}
        metrics = pd.DataFrame(contest.per_cell(settled, Scenario().block_error))
        return metrics.reset_index(names="trial").assign(policy=name)

    return pd.concat(table(name, entry.record) for name, entry in entries.items())


def _by_interval(records: dict[str, dict[str, np.ndarray]]) -> pd.DataFrame:
    def table(name: str, record: dict[str, np.ndarray]) -> pd.DataFrame:
        trial, interval = np.indices(record["reward"].shape).reshape(2, -1)
        metrics = {field: record[field].ravel() for field in _BY_INTERVAL if field in record}
        return pd.DataFrame({"policy": name, "trial": trial, "interval": interval + 1, **metrics})

    return pd.concat(table(name, record) for name, record in records.items())
