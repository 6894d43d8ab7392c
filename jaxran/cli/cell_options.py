"""The scenario file, the flags that override it, and the choice of schedulers."""

import dataclasses
import functools
import sys
from pathlib import Path
from typing import Annotated, Any

import tyro

from jaxran import checks
from jaxran.cli.flags import flags_for, given
from jaxran.cli.options import Seeded
from jaxran.io import devices, model_tables, presets, traces
from jaxran.io.drive_log import Reading
from jaxran.io.scenario_file import Tables, build, files_named, notices, read_toml, without_effect
from jaxran.io.stations import Picking
from jaxran.models import MODELS
from jaxran.network.propagation import PROPAGATION
from jaxran.radio import Nr, Uplink
from jaxran.report import advice
from jaxran.scenario import Scenario
from jaxran.schedulers import EmbbScheduler, UrllcScheduler, catalog
from jaxran.slices import SliceConfig

ScenarioFlags, SliceFlags, NrFlags = flags_for(Scenario), flags_for(SliceConfig), flags_for(Nr)
UplinkFlags = flags_for(Uplink)


def _text(metavar: str) -> Any:
    return tyro.conf.arg(metavar=metavar, help_behavior_hint="")


def _pairs(flag: str, words: tuple[str, ...]) -> dict[str, list[str]]:
    """The values that words of the form NAME=VALUE give each name."""
    values: dict[str, list[str]] = {}
    for word in words:
        name, equals, value = word.partition("=")
        checks.require(bool(name and equals), f"{flag} takes NAME=VALUE, got {word!r}")
        values.setdefault(name, []).append(value)
    return values


def _model_flag(table: str) -> tuple[str, Any, None]:
    field = Scenario().field(table)
    names = [name + " (default)" * (number == 0) for number, name in enumerate(MODELS[table])]
    option = tyro.conf.arg(
        metavar="NAME", help=f"{field.metadata['doc']}: {', '.join(names)}.", help_behavior_hint=""
    )
    return table, Annotated[str | None, option], None


_ModelNames: Any = dataclasses.make_dataclass("ModelNames", map(_model_flag, MODELS), frozen=True)


@dataclasses.dataclass(frozen=True)
class ModelFlags(_ModelNames):
    """Models by name, or your own as module:name. A scenario file sets their fields."""

    stations: Annotated[Path | None, _text("FILE")] = None
    """Your own layout: a list of stations in CSV or GeoJSON."""
    devices: Annotated[Path | None, _text("FILE")] = None
    """Your own devices: a list of their flows and positions, in CSV or GeoJSON."""
    array: Annotated[str | None, _text("SIZE")] = None
    """Each station's rows x columns x polarisations / ports, as 8x8x2/32; or none."""
    near: Annotated[tuple[float, float] | None, _text("LAT LON")] = None
    """Take the stations around this place; X Y if the list has no degrees."""
    within_m: Annotated[float | None, _text("X")] = None
    """The radius of that area (default: 1000)."""
    band_mhz: Annotated[tuple[float, ...] | None, _text("X [X]")] = None
    """Take the stations on this carrier, or on those in this range."""
    where: Annotated[tuple[str, ...] | None, _text("COLUMN=VALUE [...]")] = None
    """Take the stations with these values, in which * stands for any text."""
    column_names: Annotated[tuple[str, ...] | None, _text("QUANTITY=NAME [...]")] = None
    """The list's columns whose names are not obvious, as in bearing=Dir or power=none."""
    power_unit: Annotated[str | None, _text("UNIT")] = None
    """The unit of the list's powers, if it states none: W, mW, kW, dBm or dBW."""
    skip_faulty: Annotated[bool, tyro.conf.FlagCreatePairsOff] = False
    """Leave out the list's rows that cannot be read, and name them."""
    neighbour_load: Annotated[float | None, _text("X")] = None
    """Simulate cells one by one, among neighbours that use this share of their PRBs."""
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
        if self.stations is not None:
            tables["layout"] = {"model": self.layout or "stations", "file": str(self.stations)}
            if (name := (self.layout or "").lower().replace("-", "_")) in PROPAGATION:
                tables["layout"] |= {"model": "stations", "environment": name}
        tables["layout"] |= {
            name: flags[name] for name in ("array", *Picking._fields) if name in flags
        }
        if self.devices is not None:
            tables["devices"] = {"file": str(self.devices)}
        if self.where is not None:
            tables["layout"]["where"] = _pairs("--where", self.where)
        if self.column_names is not None:
            named = _pairs("--column-names", self.column_names)
            tables["layout"]["column_names"] = {key: names[-1] for key, names in named.items()}
        if self.neighbour_load is not None:
            model = self.interference or "loaded"
            tables["interference"] = {"model": model, "load": self.neighbour_load}
        tables["channel"] |= {name: flags[name] for name in Reading._fields if name in flags}
        return tables


@dataclasses.dataclass(kw_only=True)
class WithScenario(Seeded):
    """Base of the commands that take a scenario."""

    file: tyro.conf.Positional[Path | None] = None
    """A scenario file (TOML). Flags override it."""
    preset: Annotated[str | None, _text("NAME")] = None
    """Start from a built-in scenario file: factory, urban, xr or paper. See `jaxran preset`."""
    paper: bool = False
    """Start from Setayesh et al.'s noise: -110 dBm of noise on every PRB."""
    scenario: ScenarioFlags = ScenarioFlags()  # type: ignore[valid-type]
    """The cell's users, radio conditions and demands."""
    models: ModelFlags = ModelFlags()
    nr: NrFlags = NrFlags()  # type: ignore[valid-type]
    """The NR link, under --phy nr."""
    up: UplinkFlags = UplinkFlags()  # type: ignore[valid-type]
    """The uplink, for flows whose direction is up."""

    @functools.cached_property
    def layers(self) -> list[Tables]:
        """The tables of the preset and of the file, where given."""
        preset = [presets.tables(self.preset)] if self.preset is not None else []
        return [*preset, *([read_toml(self.file)] if self.file else [])]

    def load(self, slices: dict[str, Any] | None = None) -> tuple[Scenario, SliceConfig]:
        """The scenario and the config. Flags override the file, which overrides the preset."""
        flags = {"scenario": given(self.scenario), "slices": slices or {}, **self.models.tables()}
        flags["phy"] |= given(self.nr)
        flags["uplink"] |= given(self.up)
        logs: dict[str, Any] = {}
        scenario, config = build(*self.layers, flags, paper=self.paper, logs=logs)
        for found in model_tables.station_lists(logs):
            self.note("\n".join(found.sentences()))
        for listed in devices.lists(logs):
            self.note("\n".join(listed.sentences))
        scenario.check_coverage()
        self.files_read += files_named(*self.layers)
        flagged = {*flags["scenario"], *flags["slices"], *given(self.models)}
        for name, reason in without_effect(scenario, config, flagged).items():
            self.note(f"{name} has no effect {reason}")
        for line in (*notices(scenario, *self.layers, flags), *advice.beyond_reach(scenario)):
            self.note(line)
        for report in traces.reports(scenario.channel):
            self.note(traces.sentence(report))
            self.files_read.append(Path(report.file))
        return scenario, config

    def note(self, line: str) -> None:
        """Tell the user how the input was taken, on stderr if stdout is for JSON."""
        print(line, file=sys.stderr if self.json else sys.stdout, flush=True)


def _scheduler_flag(slice_name: str, label: str) -> Any:
    default, *others = catalog.NAMES[slice_name]
    names = f"{default} (default), {', '.join(others)}, a weights file or module:function"
    if slice_name == "embb":
        names += ". When a flow by slot has a deadline, the default is mlwdf"
    return tyro.conf.arg(metavar="NAME", help=f"{label} scheduler: {names}.", help_behavior_hint="")


@dataclasses.dataclass(kw_only=True)
class WithSchedulers(WithScenario):
    """Base of the commands that run cells. After `load`, both are named."""

    embb: Annotated[str, _scheduler_flag("embb", "eMBB")] = ""
    urllc: Annotated[str, _scheduler_flag("urllc", "URLLC")] = ""

    def load(self, slices: dict[str, Any] | None = None) -> tuple[Scenario, SliceConfig]:
        scenario, config = super().load(slices)
        usual = presets.scheduler_names(scenario, *self.layers)
        self.embb, self.urllc = self.embb or usual["embb"], self.urllc or usual["urllc"]
        for name, label in (("embb", "eMBB"), ("urllc", "URLLC")):
            if getattr(self, name) != usual[name] and not scenario.users_by(name == "urllc"):
                self.note(f"--{name} has no effect with no {label} users")
        is_built_in = self.embb.lower().replace("-", "_") in set(catalog.NAMES["embb"]) - {"mlwdf"}
        for name, flow in scenario.all_flows().items():
            if is_built_in and flow.priority is not None and not (flow.mini_slots or flow.is_up):
                self.note(f"flows.{name}.priority has no effect under {self.embb}: use mlwdf")
        return scenario, config

    def scheduler_names(self) -> dict[str, str]:
        """The schedulers that the flags name, or else the file, the preset or the defaults."""
        return {"embb": self.embb, "urllc": self.urllc}

    def schedulers(self) -> tuple[EmbbScheduler, UrllcScheduler]:
        """The two schedulers named."""
        embb, urllc = (catalog.find(*named) for named in self.scheduler_names().items())
        return embb, urllc
