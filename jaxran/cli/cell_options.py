"""The scenario file, the flags that override it, and the choice of schedulers."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import tyro

from jaxran.cli.flags import flags_for, given
from jaxran.cli.options import Seeded
from jaxran.io import traces
from jaxran.io.drive_log import Reading
from jaxran.io.scenario_file import build, read_toml, without_effect
from jaxran.radio import MODELS
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.slices import SliceConfig

ScenarioFlags, SliceFlags = flags_for(Scenario), flags_for(SliceConfig)


def _text(metavar: str) -> Any:
    return tyro.conf.arg(metavar=metavar, help_behavior_hint="")


def _model_flag(table: str) -> tuple[str, Any, None]:
    field = Scenario().field(table)
    names = [
        name + " (default)" * isinstance(field.default, model)
        for name, model in MODELS[table].items()
    ]
    option = tyro.conf.arg(
        metavar="NAME", help=f"{field.metadata['doc']}: {', '.join(names)}.", help_behavior_hint=""
    )
    return table, Annotated[str | None, option], None


_ModelNames: Any = dataclasses.make_dataclass("ModelNames", map(_model_flag, MODELS), frozen=True)


@dataclasses.dataclass(frozen=True)
class ModelFlags(_ModelNames):
    """Models by name, or your own as module:name. A scenario file sets their fields."""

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
    models: ModelFlags = ModelFlags()

    def load(self, slices: dict[str, Any] | None = None) -> tuple[Scenario, SliceConfig]:
        """The scenario and the config. Flags override the file, which overrides the preset."""
        tables = read_toml(self.file) if self.file else {}
        flags = {"scenario": given(self.scenario), "slices": slices or {}, **self.models.tables()}
        scenario, config = build(tables, flags, paper=self.paper)
        for name, reason in without_effect(scenario, config).items():
            self.note(f"{name} has no effect {reason}")
        for report in traces.reports(scenario.channel):
            self.note(traces.sentence(report))
            self.files_read.append(Path(report.file))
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

    def load(self, slices: dict[str, Any] | None = None) -> tuple[Scenario, SliceConfig]:
        scenario, config = super().load(slices)
        for name, label in (("embb", "eMBB"), ("urllc", "URLLC")):
            is_chosen = getattr(self, name) != getattr(WithSchedulers, name)
            if is_chosen and not getattr(scenario, f"{name}_users"):
                self.note(f"--{name} has no effect with no {label} users")
        return scenario, config

    def schedulers(self) -> tuple[EmbbScheduler, UrllcScheduler]:
        """The two schedulers named."""
        return catalog.find("embb", self.embb), catalog.find("urllc", self.urllc)
