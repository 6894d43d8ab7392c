"""The settings that a run cannot change, because its drop or its state depends on them."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxran import checks
from jaxran.cell.lanes import structure_of
from jaxran.flows import LISTED
from jaxran.radio import GaussMarkov
from jaxran.scenario import Scenario

_OF_THE_DROP = (
    *("radius_m", "min_distance_m", "pathloss_db_at_1km", "pathloss_exponent", "shadowing_db"),
    "layout",
)
_OF_THE_STATE = ("embb_users", "urllc_users", "antennas", "ages", "rate_window_ms")
_MODELS = ("channel", "fading", "blockage", "traffic", "phy", "interferers", "meter")
_SPELLED = {"ages": "deadline_ms or urllc_wait", "interferers": "interference"}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fixed:
    """Those settings, by name."""

    numbers: dict[str, Any]  # what the users were dropped from
    others: tuple[tuple[str, Any], ...] = dataclasses.field(metadata={"static": True})


def fixed_of(scenario: Scenario) -> Fixed:
    """What `check_unchanged` compares."""
    drop = {name: getattr(scenario, name) for name in _OF_THE_DROP} | scenario.listed_distances_m()
    for name, flow in scenario.all_flows().items():
        if flow.network_users is not None:
            drop |= {f"{name}: {field}": flow.value(field) for field in (*LISTED, "active_users")}
    drop["the channel's carrier_ghz"] = getattr(scenario.channel, "carrier_ghz", None)
    others = {name: getattr(scenario, name) for name in _OF_THE_STATE}
    keeps_prbs = scenario.draws_errors or isinstance(scenario.fading, GaussMarkov)
    others |= {"blocks": scenario.blocks * keeps_prbs, "the phy's timing": scenario.phy.timing()}
    others |= {name: type(getattr(scenario, name)).__name__ for name in _MODELS}
    others |= {name: str(jax.tree.structure(value)) for name, value in drop.items()}
    others["flows"] = (
        structure_of(scenario),
        *(type(f.model) for f in scenario.all_flows().values()),
    )
    return Fixed(
        {name: jax.tree.leaves(value) for name, value in drop.items()}, tuple(others.items())
    )


def check_unchanged(kept: Fixed, scenario: Scenario) -> checks.Flag:
    """Raise if a scenario is known to differ from that of `init`; flag a traced one that does."""
    now = fixed_of(scenario)
    before, after = dict(kept.others), dict(now.others)
    for name in after | before:
        _require(before.get(name) == after.get(name), name)
    flags = []
    for name, values in now.numbers.items():
        for old, new in zip(kept.numbers[name], values, strict=True):
            xp = jnp if checks.is_traced([old, new]) else np
            _require(old.shape[old.ndim - np.ndim(new) :] == np.shape(new), name)
            flags.append(_require(xp.isclose(old, new, atol=0), name))
    return checks.all_hold(flags)


def _require(holds: Any, name: str) -> checks.Flag:
    return checks.require(
        holds,
        f"{_SPELLED.get(name, name)} differs from the scenario that init was given, and "
        "cannot change during a run: call init again",
    )
