"""What an action stands for: the usual ones, and when two are the same one in a scenario."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.errors import unknown
from jaxran.flows import Slice
from jaxran.ric import observation as observed
from jaxran.scenario import Scenario
from jaxran.slices import (
    COUNTS,
    MAX_BLOCKS,
    ShareConfig,
    SliceConfig,
    apportion,
    pick,
    stack,
    standard_configs,
)

Action = SliceConfig | Mapping[str, Slice]
MAX_ACTIONS = 10_000
NO_ACTION = -1
_MOST_STEPS, _MOST_DIVISIONS = 10, 36  # of the band, among the usual actions on slices
_WIDTHS = np.arange(1, MAX_BLOCKS + 1)[:, None]
_ROUNDING = 1e-5


def stacked(given: SliceConfig | Sequence[Action] | None, scenario: Scenario) -> SliceConfig:
    """An environment's `configs` as a stack. Counts of blocks may still be left out."""
    given = _usual(scenario) if given is None else given
    if not isinstance(given, SliceConfig):
        checks.size("the number of configs", len(given), 1, MAX_ACTIONS)
        checks.require(
            all(isinstance(each, SliceConfig | Mapping) for each in given),
            "each entry of configs must be a SliceConfig, or map names of slices to Slices",
        )
        has_shares = any(type(each) is not SliceConfig for each in given)
        given = stack([_with_shares(x, scenario) for x in given] if has_shares else given)  # type: ignore[assignment]
    assert isinstance(given, SliceConfig)
    shapes = {np.shape(leaf) for leaf in jax.tree.leaves(given)}
    is_stack = len(shapes) == 1 and np.ndim(given.embb_blocks) == 1
    checks.require(is_stack, "configs must be a list of configs, or a stack of them")
    checks.size("the number of configs", shapes.pop()[0], 1, MAX_ACTIONS)
    return given


def as_config(action: Action, scenario: Scenario) -> SliceConfig:
    """One action as a whole config."""
    checks.require(
        isinstance(action, SliceConfig | Mapping),
        "action must return a SliceConfig, or map names of slices to Slices",
    )
    config = action if type(action) is SliceConfig else _with_shares(action, scenario)
    return config.fitted(scenario)


def columns(configs: SliceConfig) -> dict[str, Any]:
    """Every setting of a config or a stack. A share has a name like `slices.video.min_share`."""
    values = configs.values()
    for name, each in sorted(values.pop("slices", {}).items()):
        values |= {f"slices.{name}.{field}": value for field, value in each.values().items()}
    return values


def from_columns(values: Mapping[str, Any]) -> SliceConfig:
    """The reverse of `columns`."""
    own = {name: value for name, value in values.items() if "." not in name}
    shares: dict[str, dict[str, Any]] = {}
    for dotted in (name for name in values if name not in own):
        _, name, field = dotted.split(".")
        shares.setdefault(name, {})[field] = values[dotted]
    if not shares:
        return SliceConfig(**own)
    return ShareConfig(**own, slices={name: Slice(**fields) for name, fields in shares.items()})


def distinct(configs: SliceConfig, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of configs that act alike, and each config's place among those."""
    rows = _rows(configs)[:, _has_effect(configs, scenario)]
    _, firsts, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[places.ravel()]


def matching(wanted: SliceConfig, offered: SliceConfig, scenario: Scenario) -> np.ndarray:
    """[wanted] the place of each config among those `offered`, or `NO_ACTION`.

    Settings with no effect may differ, and counts of blocks by less than the link can tell apart.
    """
    if columns(wanted).keys() != columns(offered).keys():
        return np.full(len(wanted.embb_blocks), NO_ACTION)
    step, has_effect = scenario.phy.blocks_per_step(scenario.blocks), _has_effect(wanted, scenario)
    slack = np.array([2 * step - 1 if name in COUNTS else _ROUNDING for name in columns(wanted)])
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


def _usual(scenario: Scenario) -> SliceConfig | list[Action]:
    if scenario.slices:
        return _divisions(scenario)
    if scenario.is_pair or (scenario.users_by(True) and scenario.users_by(False)):
        return standard_configs(scenario)
    return standard_configs(  # on one clock, any other split only leaves blocks idle
        scenario,
        numerology_pairs=[(number, number) for number in range(3)],
        splits=[(0, 1, 0)],
        power_shares=[SliceConfig.embb_power_share],
    )


def _divisions(scenario: Scenario) -> list[Action]:
    """The scenario's own shares, and each way to deal out what is not dedicated as minimums."""
    checks.require(
        not checks.is_traced(scenario.slices),
        "the usual actions follow from the slices' shares, which are traced here: give configs",
    )
    own = dict(scenario.slices)
    parties = len(own) + any(flow.slice is None for flow in scenario.flows.values())
    parties = max(parties, 2)
    fits = (
        n for n in range(_MOST_STEPS, 1, -1) if math.comb(n + parties - 1, n) <= _MOST_DIVISIONS
    )
    steps = next(fits, 1)
    step = max(1 - sum(each.dedicated_share for each in own.values()), 0) / steps
    found = {tuple(own.values()): None}
    for takers in itertools.combinations_with_replacement(range(parties), steps):
        dealt = (
            each.replace(
                min_share=min(each.dedicated_share + step * takers.count(n), each.max_share)
            )
            for n, each in enumerate(own.values())
        )
        found[tuple(dealt)] = None
    return [dict(zip(own, each, strict=True)) for each in found]


def _with_shares(action: Action, scenario: Scenario) -> ShareConfig:
    """What an action leaves out is as in the scenario."""
    fields = dict(vars(action)) if isinstance(action, SliceConfig) else {"slices": action}
    own, given = dict(scenario.slices or {}), dict(fields.pop("slices", {}))
    checks.require(bool(own), "shares in configs need a scenario with slices")
    for name in given.keys() - own.keys():
        raise unknown("slice in configs", name, own)
    return ShareConfig(**fields, slices=own | given)


def _rows(configs: SliceConfig) -> np.ndarray:
    return np.column_stack(list(columns(configs).values()))


def _has_effect(configs: SliceConfig, scenario: Scenario) -> np.ndarray:
    return ~np.isin(list(columns(configs)), list(scenario.without_effect()))
