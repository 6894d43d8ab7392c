"""The scenario file, the flags that override it, and the choice of schedulers."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro

from jaxran.cli.options import Seeded
from jaxran.io import traces
from jaxran.io.drive_log import Reading
from jaxran.io.scenario_file import build, read_toml
from jaxran.radio import MODELS
from jaxran.scenario import Scenario, SliceConfig
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.settings import Settings

_FLAG_TYPES: dict[str, tuple[Any, str]] = {
    "number": (float, "X"),
    "whole": (int, "N"),
    "size": (int, "N"),
}


def flags_for(settings: type[Settings]) -> Any:
    """A dataclass with an optional flag for each number of `settings`."""

    def flag(field: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
        kind, metavar = _FLAG_TYPES[field.metadata["kind"]]
        option = tyro.conf.arg(
            help=field.metadata["doc"] + ".",
            metavar=metavar,
            help_behavior_hint=f"(default: {'unset' if field.default is None else field.default})",
        )
        return field.name, Annotated[kind | None, option], None

    fields = [flag(f) for f in dataclasses.fields(settings) if f.metadata["kind"] in _FLAG_TYPES]
    return dataclasses.make_dataclass(
        f"{settings.__name__}Flags", fields, namespace={"__doc__": " "}, frozen=True
    )


def given(flags: Any) -> dict[str, Any]:
    """The flags of a `flags_for` dataclass that the user set."""
    return {name: value for name, value in vars(flags).items() if value is not None}


ScenarioFlags, SliceFlags = flags_for(Scenario), flags_for(SliceConfig)


def _text(metavar: str) -> Any:
    return tyro.conf.arg(metavar=metavar, help_behavior_hint="")


@dataclasses.dataclass(frozen=True)
class ModelFlags:
    """Models by name, or your own as module:name. A scenario file sets their fields."""

    channel: Annotated[str | None, _text("NAME")] = None
    """log_distance (default), or 3GPP's uma or umi."""
    fading: Annotated[str | None, _text("NAME")] = None
    """rayleigh (default), or multipath, which is correlated in time and frequency."""
    traffic: Annotated[str | None, _text("NAME")] = None
    """poisson (default), periodic or bursts."""
    harm: Annotated[str | None, _text("NAME")] = None
    """What punctures cost eMBB: linear (default), convex or threshold."""
    trace: Annotated[tuple[Path, ...] | None, _text("FILE [FILE ...]")] = None
    """Drive-test logs in CSV, replayed as the users' mean SNR."""
    snr_column: Annotated[str | None, _text("NAME")] = None
    """The logs' column of SNR, if its name is not obvious."""
    snr_unit: Annotated[str | None, _text("UNIT")] = None
    """The unit of that column: db, linear (a ratio) or 0.1db."""
    user_column: Annotated[str | None, _text("NAME")] = None
    """The logs' column that names the users, if its name is not obvious, or none."""
    time_column: Annotated[str | None, _text("NAME")] = None
    """The logs' column of times, if its name is not obvious."""
    time_unit: Annotated[str | None, _text("UNIT")] = None
    """The unit of times that are plain numbers: s, ms, us, ns, min, h or days."""
    max_gap_s: Annotated[float | None, _text("X")] = None
    """A longer gap in a log is cut out, and a shorter one holds the last SNR (default: 10)."""

    def tables(self) -> dict[str, dict[str, Any]]:
        """The flags that are set, as tables of a scenario file."""
        flags = given(self)
        tables = {name: {"model": flags[name]} if name in flags else {} for name in MODELS}
        if self.trace is not None:
            files = list(map(str, self.trace))
            tables["channel"] = {"model": self.channel or "trace", "files": files}
        tables["channel"] |= {name: flags[name] for name in Reading._fields if name in flags}
        return tables


@dataclasses.dataclass(kw_only=True)
class WithScenario(Seeded):
    """Base of the commands that take a scenario."""

    file: tyro.conf.Positional[Path | None] = None
    """A scenario file (TOML). Flags override it."""
    paper: bool = False
    """Start from Setayesh et al.'s preset: -110 dBm of noise on every PRB."""
    scenario: ScenarioFlags = ScenarioFlags()  # type: ignore[valid-type]
    """The cell's users, radio conditions and demands."""
    urllc_wait: bool = False
    """Let a URLLC packet wait one mini-slot before it is lost."""
    models: ModelFlags = ModelFlags()

    def load(self, slices: dict[str, Any] | None = None) -> tuple[Scenario, SliceConfig]:
        """The defaults, under the preset, under the file, under the flags."""
        tables = read_toml(self.file) if self.file else {}
        fields = given(self.scenario) | ({"urllc_wait": True} if self.urllc_wait else {})
        overrides = {"scenario": fields, "slices": slices or {}, **self.models.tables()}
        scenario, config = build(tables, overrides, paper=self.paper)
        for name in getattr(scenario.channel, "ignores", ()):
            if not np.array_equal(getattr(scenario, name), getattr(Scenario, name)):
                self.note(f"{name} has no effect under this channel model")
        for report in traces.reports(scenario.channel):
            self.note(traces.sentence(report))
        return scenario, config

    def note(self, line: str) -> None:
        """Tell the user how the input was taken, on stderr if stdout is for JSON."""
        print(line, file=sys.stderr if self.json else sys.stdout, flush=True)


@dataclasses.dataclass(kw_only=True)
class WithSchedulers(WithScenario):
    """Base of the commands that run cells."""

    embb: str = "guarantee"
    """eMBB scheduler: guarantee, attention, proportional_fair, round_robin, max_rate or
    module:function."""
    urllc: str = "serve_first"
    """URLLC scheduler: serve_first, attention or module:function."""

    def schedulers(self) -> tuple[EmbbScheduler, UrllcScheduler]:
        """The two schedulers named."""
        return catalog.find("embb", self.embb), catalog.find("urllc", self.urllc)
