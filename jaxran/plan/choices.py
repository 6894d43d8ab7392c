"""What a planner can choose, and the candidates that follow from it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError
from jaxran.plan import stations
from jaxran.plan.sla import has_pair
from jaxran.radio import Nr, Shannon
from jaxran.scenario import Scenario
from jaxran.settings import STATIC_KINDS, chosen
from jaxran.slices import (
    NUMEROLOGY_PAIRS,
    POWER_SHARES,
    SliceConfig,
    pick,
    stack,
    standard_configs,
)

MAX_CONFIGS = 5_000
STATIONS, PATTERN, REPETITIONS = "stations", "phy.tdd_pattern", "uplink.repetitions"
USUAL_PATTERNS, USUAL_REPETITIONS, USUAL_SHARES = (
    ("DDDSU", "DDSUU", "DSUUU"),
    (1, 2),
    (0, 0.25, 0.5),
)
# What trades reliability in mini-slots for PRBs or power under each link, and the values to try
_LINK_SETTINGS = {
    Nr: ("phy.urllc_margin_db", (0.0, 2.0, 5.0)),
    Shannon: ("snr_threshold_db", (0.0, 5.0, 10.0)),
}
_COMPILED = ("stations", "tdd_patterns", "repetitions")
_MOST_SLICES_TOGETHER = 3  # of more, one at a time gets a share


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """The values that a plan may try. What is unset keeps the scenario's, unless it says otherwise.

    Args:
        stations: Numbers of stations: on a grid in a hall, or else among the layout's own.
        tdd_patterns: Such as "DDDSU".
        repetitions: Of an uplink block in a mini-slot.
        search: Those of the three above whose usual values are to be tried. Each value compiles.
            They are 1, 2, 4, 6, 8, 12, 18 ... stations, up to twice a hall's own; DDDSU, DDSUU and
            DSUUU; and 1 and 2 repetitions.
        link_db: Values of NR's margin (by default 0, 2 and 5) or of the threshold (0, 5 and 10).
            The scenario's own is kept if that is not the link's default.
        min_shares: For each named slice. By default 0, 0.25 and 0.5, for those that set no share.
            Of more than three slices, one at a time gets a share.
        max_power_w: A station's power is cut to this, and may rise to it.

    Example:
        Choices(stations=[2, 4, 6], search=["tdd_patterns"], max_power_w=1)
    """

    stations: Sequence[int] | None = None
    tdd_patterns: Sequence[str] | None = None
    repetitions: Sequence[int] | None = None
    search: Sequence[str] = ()
    link_db: Sequence[float] | None = None
    min_shares: Sequence[float] | None = None
    max_power_w: float | None = None

    def __post_init__(self) -> None:
        kinds = dict.fromkeys(("stations", "repetitions"), (int | np.integer, "whole numbers"))
        kinds |= dict.fromkeys(("link_db", "min_shares"), (int | float | np.number, "numbers"))
        for name, (kind, noun) in (kinds | {"tdd_patterns": (str, "text")}).items():
            if (values := getattr(self, name)) is not None:
                fits = np.ndim(values) == 1 and all(isinstance(each, kind) for each in values)
                checks.require(
                    fits and len(values) > 0, f"{name} must be a list of {noun}, got {values!r:.80}"
                )
        vars(self)["search"] = tuple(chosen("search", name, _COMPILED) for name in self.search)
        if self.min_shares is not None:
            checks.in_range("min_shares", self.min_shares, 0, 1)
        if self.max_power_w is not None:
            checks.in_range("max_power_w", self.max_power_w, 1e-6, 1e4)


class Candidate(NamedTuple):
    """A config, and the values of whatever else is searched."""

    config: SliceConfig
    choices: dict[str, Any]  # `STATIONS`, and settings of the scenario by their dotted names


def applied(scenario: Scenario, choices: Mapping[str, Any]) -> Scenario:
    """The scenario with these choices made."""
    changes = dict(choices)
    if STATIONS in changes:
        changes |= stations.changes_for(scenario, changes.pop(STATIONS))
    return scenario.replace(**changes)


def is_static(scenario: Scenario, name: str) -> bool:
    """Whether each value of a choice needs a compilation."""
    return name == STATIONS or scenario.field(name).metadata["kind"] in STATIC_KINDS


def capped(scenario: Scenario, max_power_w: float | None) -> Scenario:
    """The scenario with no station above that power."""
    if max_power_w is None or scenario.power_w <= max_power_w:
        return scenario
    if (powers_w := getattr(scenario.layout, "powers_w", None)) is not None:
        return scenario.replace(**{"layout.powers_w": np.minimum(powers_w, max_power_w)})
    return scenario.replace(power_w=max_power_w)


def candidates(
    scenario: Scenario, configs: SliceConfig, choices: Choices, searches_link: bool
) -> tuple[list[Candidate], list[str]]:
    """Every combination that can be run, fewest stations first, and why the others cannot."""
    compiled, notes = _compiled(scenario, choices), []
    traced = _product(_traced(scenario, choices, searches_link))
    traced = [each | shares for each in traced for shares in _shares(scenario, choices)]
    count = len(configs.embb_blocks)
    checks.size(
        "the number of candidates", count * len(traced) * len(_product(compiled)), 1, MAX_CONFIGS
    )
    scenario.replace(**{name: np.array([each[name] for each in traced]) for name in traced[0]})
    possible = []
    for each in _product(compiled):
        try:
            applied(scenario, each).check_coverage()
            possible.append(each)
        except InputError as error:
            notes.append(f"{', '.join(map(worded, each.items()))}: {error}")
    checks.require(bool(possible), f"no choice can be run. {' '.join(notes[:1])}")
    plain = [pick(configs, index).replace() for index in range(count)]
    both = itertools.product(possible, plain, traced)
    return [Candidate(config, first | second) for first, config, second in both], notes


def worded(choice: tuple[str, Any]) -> str:
    """One choice in a few characters."""
    name, value = choice
    if name.startswith("slices."):
        return f"{name.split('.')[1]} at least {100 * value:g} %"
    return {
        STATIONS: "{} station" + "s" * (value != 1),
        PATTERN: "{}",
        REPETITIONS: "{} repetition" + "s" * (value != 1),
        "phy.urllc_margin_db": "margin {:g} dB",
        "snr_threshold_db": "threshold {:g} dB",
        "power_w": "{:g} W",
    }[name].format(value)


def usual_configs(
    scenario: Scenario,
    power_shares: Iterable[float] = POWER_SHARES,
    *others: SliceConfig,
    embb_numerology: int | None = None,
    urllc_numerology: int | None = None,
) -> SliceConfig:
    """The standard configs for the band and any `others`, each once. A numerology given is kept.

    If one slice has no users, giving the other all the power is tried too. Beyond the papers' two
    flows, named slices share the band, and the config is the first of the `others`.
    """
    if not has_pair(scenario):
        return stack([(*others, SliceConfig())[0].fitted(scenario)])
    shares = [
        *power_shares,
        *[1.0] * (not scenario.urllc_users),
        *[0.0] * (not scenario.embb_users),
    ]
    checks.size("the number of power_shares", len(shares), 1, MAX_CONFIGS // 72 - 1)
    pairs = [
        (embb, urllc)
        for embb, urllc in NUMEROLOGY_PAIRS
        if embb_numerology in (None, embb) and urllc_numerology in (None, urllc)
    ]
    grid = standard_configs(scenario, numerology_pairs=pairs, power_shares=shares)
    standard = (pick(grid, index) for index in range(len(grid.embb_blocks)))
    return stack(list(dict.fromkeys([*standard, *(other.fitted(scenario) for other in others)])))


def link_setting(scenario: Scenario) -> str | None:
    """The name of the link's margin or threshold. A link of the user's own has none."""
    name, _ = _LINK_SETTINGS.get(type(scenario.phy), (None, ()))
    return name if scenario.users_by(True) + scenario.users_by(True, up=True) else None


def _compiled(scenario: Scenario, choices: Choices) -> dict[str, Sequence[Any]]:
    axes: dict[str, Sequence[Any]] = {}
    if choices.stations is not None or "stations" in choices.search:
        stations.check_can_vary(scenario)
        axes[STATIONS] = sorted(map(int, choices.stations or stations.usual_counts(scenario)))
    if choices.tdd_patterns is not None or "tdd_patterns" in choices.search:
        checks.require(isinstance(scenario.phy, Nr), "tdd_patterns need the NR link")
        axes[PATTERN] = choices.tdd_patterns or USUAL_PATTERNS
    if choices.repetitions is not None or "repetitions" in choices.search:
        has_blocks = scenario.users_by(True, up=True) > 0
        checks.require(has_blocks, "repetitions need a flow in the uplink's mini-slots")
        axes[REPETITIONS] = choices.repetitions or USUAL_REPETITIONS
    return axes


def _traced(scenario: Scenario, choices: Choices, searches_link: bool) -> dict[str, Sequence[Any]]:
    axes: dict[str, Sequence[Any]] = {}
    if not searches_link:
        checks.require(choices.link_db is None, "link_db is searched only for an SLA by users")
    elif (name := link_setting(scenario)) is None:
        checks.require(choices.link_db is None, "link_db needs URLLC users and a built-in link")
    elif choices.link_db is not None:
        axes[name] = sorted(map(float, choices.link_db))
    else:
        own, (_, usual) = scenario.value(name), _LINK_SETTINGS[type(scenario.phy)]
        axes[name] = usual if own == scenario.field(name).default else (own,)
    if (choices.max_power_w or 0) > scenario.power_w and "power_w" not in scenario.without_effect():
        axes["power_w"] = scenario.power_w, choices.max_power_w
    return axes


def _shares(scenario: Scenario, choices: Choices) -> list[dict[str, float]]:
    """The minimum shares that fit together."""
    slices, values = scenario.slices or {}, choices.min_shares or USUAL_SHARES
    checks.require(bool(slices) or choices.min_shares is None, "min_shares need named slices")
    is_open = {k: choices.min_shares is not None or not x.least() for k, x in slices.items()}
    names = [f"slices.{name}.min_share" for name in slices if is_open[name]]
    if len(names) <= _MOST_SLICES_TOGETHER:
        every = _product(dict.fromkeys(names, values))
    else:
        least = dict.fromkeys(names, min(values))
        every = [least, *(least | {k: x} for k in names for x in values if x > min(values))]
    fitting = []
    for each in every:
        with contextlib.suppress(InputError):
            scenario.replace(**each)
            fitting.append(each)
    checks.require(bool(fitting), "no min_shares fit: they pass a max_share, or add up to over 1")
    return fitting


def _product(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    values = itertools.product(*map(dict.fromkeys, axes.values()))
    return [dict(zip(axes, each, strict=True)) for each in values]
