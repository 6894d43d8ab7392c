"""What an action stands for: when two configs are the same one in a scenario."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ric import observation as observed
from jaxran.scenario import Scenario
from jaxran.slices import COUNTS, MAX_BLOCKS, SliceConfig, apportion, pick

NO_ACTION = -1
_WIDTHS = np.arange(1, MAX_BLOCKS + 1)[:, None]
_ROUNDING = 1e-5


def distinct(configs: SliceConfig, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of configs that act alike, and each config's place among those."""
    rows = _rows(configs)[:, _has_effect(scenario)]
    _, firsts, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[places.ravel()]


def matching(wanted: SliceConfig, offered: SliceConfig, scenario: Scenario) -> np.ndarray:
    """[wanted] the place of each config among those `offered`, or `NO_ACTION`.

    Settings with no effect may differ, and counts of blocks by less than the link can tell apart.
    """
    step, has_effect = scenario.phy.blocks_per_step(scenario.blocks), _has_effect(scenario)
    slack = np.array([2 * step - 1 if name in COUNTS else _ROUNDING for name in wanted.values()])
    rows, found = _rows(offered), []
    for own, row in enumerate(_rows(wanted)):
        apart = np.abs(rows - row)
        same_slices = (rows == 0) == (row == 0)
        fits = ((apart < slack) & same_slices)[:, has_effect].all(axis=1)
        order = np.arange(len(rows)) != own, apart.sum(axis=1), apart[:, has_effect].sum(axis=1)
        best = np.lexsort((*order, ~fits))[0]
        found.append(best if fits[best] else NO_ACTION)
    return np.array(found)


def was_played(configs: SliceConfig, action: Array, observation: Array) -> Array:
    """Whether `observation` shows the config of `action`, in a band of any width, or no config."""
    seen = dict(zip(observed.NAMES, jnp.unstack(observation, axis=-1), strict=False))
    config = pick(configs, action)
    shares = jnp.stack([seen[name] for name in COUNTS], axis=-1)[..., None, :]
    counts = jnp.stack([getattr(config, name) for name in COUNTS], axis=-1)[..., None, :]
    same = jnp.zeros(action.shape, bool)
    for blocks in (counts, apportion(counts, _WIDTHS)):
        same |= (abs(shares - blocks / _WIDTHS) < _ROUNDING).all(axis=-1).any(axis=-1)
    for name, scale in (("embb_numerology", 2), ("urllc_numerology", 2), ("embb_power_share", 1)):
        same &= abs(scale * seen[name] - getattr(config, name)) < _ROUNDING
    return same | ~shares.any(axis=(-2, -1))


def _rows(configs: SliceConfig) -> np.ndarray:
    return np.column_stack(list(configs.values().values()))


def _has_effect(scenario: Scenario) -> np.ndarray:
    return ~np.isin(list(SliceConfig().values()), list(scenario.without_effect()))
