"""The manual's reference, from the docstrings, the settings and the commands' own definitions.

Run as a script, it writes docs/settings.md and docs/commands.md. As a MkDocs hook, it adds
functions.md to the site.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import pkgutil
import re
import types
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tyro
from mkdocs.structure.files import File

import jaxran
from jaxran.cli.main import COMMANDS
from jaxran.models import MODELS
from jaxran.settings import Settings

DOCS = Path(__file__).parent.parent / "docs"
COMMAND = "python scripts/reference.py"
NOTICE = f"This page is generated from the code by `{COMMAND}`. Do not edit it."

# The modules whose `__all__` is public, and the public names of modules that have none.
PACKAGES = ["", ".radio", ".radio.nr", ".network", ".schedulers", ".rare", ".queue", ".bo"]
PACKAGES += [".bounds"]
NAMES = {
    "gym": ["SlicingGym", "SlicingVectorGym", "SchedulingGym", "SchedulingVectorGym"],
    "ric.contest": ["Contest"],
    "run.intervals": ["mean_interval", "share_interval", "Interval"],
    "io.stations": ["load_stations", "read_stations"],
    "io.traces": ["load_trace", "reports"],
    "settings": ["Settings", "number", "whole", "size", "series", "flag", "choice"],
}
BASES = {"Hall", "NrSettings", "Traffic"}  # users meet only their subclasses

# The heading of each group of flags that commands share, by its class or its field.
GROUPS = {
    "Output": "Output flags",
    "Seeded": "Seed flag",
    "WithScenario": "Scenario file flags",
    "WithSchedulers": "Scheduler flags",
    "WithEnv": "Episode flags",
    "WithTraining": "Training flags",
    "SchedulerTraining": "Starting weights flag",
    "CheckedQueueFlags": "Queue check flags",
    "models": "Model flags",
    "nr": "NR flags",
    "up": "Uplink flags",
    "slices": "Slice flags",
    "system_flags": "Queue flags",
    "load_changes": "Load change flags",
}
METAVARS = {int: "N", float: "X", str: "TEXT", Path: "PATH"}


def on_files(files: Any, config: Any) -> Any:
    """Add the page of functions and classes to the site."""
    parts = ["# Functions and classes", "[Settings](settings.md) lists the fields of each class."]
    for package in PACKAGES:
        home = importlib.import_module(f"jaxran{package}")
        public = [getattr(home, name) for name in home.__all__]
        named = [x for x in public if getattr(x, "__module__", "").startswith("jaxran")]
        parts += [f"## {home.__name__}", *map(_entry, named)]
    for module, names in NAMES.items():
        parts += [f"## jaxran.{module}", *(f"::: jaxran.{module}.{name}" for name in names)]
    files.append(File.generated(config, "functions.md", content="\n\n".join(parts)))
    return files


def _entry(named: Any) -> str:
    """A named tuple shows its source, whose comments give each field's unit and shape."""
    source = "\n    options: { show_source: true }" * hasattr(named, "_fields")
    return f"::: {named.__module__}.{named.__name__}{source}"


def pages() -> dict[str, str]:
    """The text of each generated page that is kept in docs/, by its file's name."""
    parts = {"settings.md": _settings_page(), "commands.md": _commands_page()}
    return {name: "\n\n".join(filter(None, page)) + "\n" for name, page in parts.items()}


def _settings_page() -> Iterator[str]:
    yield from ("# Settings", NOTICE)
    yield (
        "Each field is a keyword in Python. Most are also [flags](commands.md), or keys in a"
        "\n[scenario file](simulate.md#scenario-files). A default of `None` means unset."
    )
    kinds = sorted(_settings_classes(), key=lambda kind: kind.__name__.lower())
    yield ", ".join(_link(kind.__name__) for kind in kinds)
    for kind in kinds:
        yield f"## {kind.__name__}"
        names = [(t, n) for t, models in MODELS.items() for n, x in models.items() if x is kind]
        in_files = "".join(f', or `model = "{name}"` under `[{table}]`' for table, name in names)
        yield f"`{_import_path(kind)}`{in_files}."
        yield re.sub(r"^(\w+:)\n", r"\1\n\n", inspect.getdoc(kind) or "", flags=re.MULTILINE)
        fields = dataclasses.fields(kind)
        rows = [_field_row(x) for x in fields if x.metadata["kind"] not in ("label", "derived")]
        yield _table(("Field", "Default", "Values", "Meaning"), rows)


def _settings_classes() -> Iterator[type[Settings]]:
    for module in pkgutil.walk_packages(jaxran.__path__, "jaxran."):
        if module.name.split(".")[1] not in ("__main__", "cli", "gym", "settings"):
            for name, kind in inspect.getmembers(importlib.import_module(module.name)):
                is_own = inspect.isclass(kind) and kind.__module__ == module.name
                if is_own and issubclass(kind, Settings) and name[0] != "_" and name not in BASES:
                    yield kind


def _import_path(kind: type) -> str:
    homes = [f"jaxran{package}" for package in PACKAGES] + [kind.__module__]
    name = kind.__name__
    return next(
        f"{home}.{name}"
        for home in homes
        if getattr(importlib.import_module(home), name, None) is kind
    )


def _field_row(field: dataclasses.Field[Any]) -> tuple[str, ...]:
    spec, default = field.metadata, field.default
    values = ", ".join(map(str, spec.get("options", ())))
    if "low" in spec:
        values = f"{spec['low']:.10g} to {spec['high']:.10g}".replace("to inf", "or more")
        values = "a list, each " * (spec["kind"] == "series") + values
    if "of" in spec:
        values = f"{_link(spec['of'].__name__)} by name"
    shown = f"{type(default).__name__}()" if isinstance(default, Settings) else repr(default)
    return f"`{field.name}`", f"`{shown}`", values, spec["doc"]


class _Group(NamedTuple):
    """Flags that one class or one field of a command's `Args` declares."""

    name: str
    summary: str
    rows: tuple[tuple[str, ...], ...]

    @property
    def title(self) -> str:
        return GROUPS.get(self.name, f"{self.name.capitalize()} flags")

    def text(self) -> Iterable[str]:
        return self.summary, _table(("Flag", "Default", "Meaning"), self.rows)


def _commands_page() -> Iterator[str]:
    yield from ("# Commands", NOTICE)
    yield (
        "`jaxran COMMAND --help` prints the same flags. Those that several commands take are listed"
        "\nonce, under [Shared flags](#shared-flags). Where a flag appears twice for a command,"
        "\nthe first entry holds. [Settings](settings.md) gives the ranges."
    )
    yield _table(("Command", "Purpose"), [(_link(f"jaxran {x}"), y) for x, y in COMMANDS.items()])
    modules = {name: f"jaxran.cli.{name.replace(' ', '_')}" for name in COMMANDS}
    args = {name: importlib.import_module(module).Args for name, module in modules.items()}
    groups = {name: _groups(kind) for name, kind in args.items()}
    every = [group for found in groups.values() for group in found]
    shared = [x for x in dict.fromkeys(every) if every.count(x) > 1 and x.name != "Args"]
    for name, found in groups.items():
        yield from (f"## jaxran {name}", inspect.getdoc(args[name]) or "")
        for group in found:
            if group not in shared:
                yield from group.text()
        if links := [_link(group.title) for group in found if group in shared]:
            yield f"It also takes: {', '.join(links)}."
    yield "## Shared flags"
    for group in shared:
        yield from (f"### {group.title}", *group.text())


def _groups(args: Any) -> list[_Group]:
    """A command's flags: its own, those of each base class, and those of each nested class."""
    groups, nested = [], {}
    for base in filter(dataclasses.is_dataclass, args.__mro__):
        rows = []
        for field, doc in _declared(base):
            if dataclasses.is_dataclass(kind := type(field.default)):
                owners = filter(dataclasses.is_dataclass, reversed(kind.__mro__))
                inner = tuple(_flag_row(*x) for owner in owners for x in _declared(owner))
                summary = " ".join((doc or kind.__doc__).split())
                nested.setdefault(field.name, _Group(field.name, summary, inner))
            else:
                rows.append(_flag_row(field, doc))
        groups += [_Group(base.__name__, "", tuple(rows))] * bool(rows)
    return [*groups, *nested.values()]


def _declared(kind: Any) -> list[tuple[dataclasses.Field[Any], str]]:
    """The fields that a class itself declares, each with the docstring under it."""
    docs, own = _field_docs(kind), inspect.get_annotations(kind)
    return [(x, docs.get(x.name, "")) for x in dataclasses.fields(kind) if x.name in own]


@functools.cache
def _field_docs(kind: type) -> dict[str, str]:
    if kind.__name__ in ("Flags", "ModelNames"):
        return {}  # `make_dataclass` made it, so it has no source
    body = ast.parse(inspect.getsource(kind)).body[0].body  # type: ignore[attr-defined]
    return {
        ast.unparse(field.target): ast.literal_eval(doc.value)
        for field, doc in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(doc, ast.Expr)
    }


def _flag_row(field: dataclasses.Field[Any], doc: str) -> tuple[str, ...]:
    notes = getattr(field.type, "__metadata__", ())
    plain = tyro.conf.arg()
    option = next((note for note in notes if type(note) is type(plain)), plain)
    name = (option.name or field.name).replace("_", "-")
    spellings = ", ".join([f"--{name}", *(option.aliases or ())])
    usage = f"{spellings} {option.metavar or _metavar(field.type)}".strip()
    if tyro.conf.Positional in notes:
        usage = name.upper()
    default = field.default
    shown = " ".join(map(str, default)) if isinstance(default, tuple) else str(default)
    if default is dataclasses.MISSING:
        shown = "required"
    elif option.help_behavior_hint is not None:
        shown = option.help_behavior_hint[1:-1].removeprefix("default: ")
    elif default is None or default is False:
        shown = ""
    return f"`{usage}`", shown, option.help or doc


def _metavar(kind: Any) -> str:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return _metavar(parts[0])
    if origin is Literal:
        return f"{{{','.join(map(str, parts))}}}"
    if origin is tuple:
        return " ".join("[...]" if part is ... else _metavar(part) for part in parts)
    return "" if kind is bool else METAVARS[kind]


def _link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [header, ["---"] * len(header), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    for name, page in pages().items():
        (DOCS / name).write_text(page, "utf-8")
