"""A MkDocs hook that writes the manual's reference, from the docstrings and the settings."""

import dataclasses
import inspect
from typing import Any

from mkdocs.structure.files import File

import jaxran
from jaxran.settings import Settings


def on_files(files: Any, config: Any) -> Any:
    """Add the two generated pages."""
    homes = jaxran, jaxran.radio, jaxran.network, jaxran.schedulers
    public = [getattr(home, name) for home in homes for name in home.__all__]
    settings = [x for x in public if inspect.isclass(x) and issubclass(x, Settings)]
    named = [x for x in public if inspect.isfunction(x) or inspect.isclass(x)]
    others = [f"::: {x.__module__}.{x.__name__}" for x in named if x not in settings]
    pages = {
        "functions.md": ["# Functions and classes", *others],
        "settings.md": ["# Settings", *map(_table, settings)],
    }
    for name, parts in pages.items():
        files.append(File.generated(config, name, content="\n\n".join(parts)))
    return files


def _table(kind: type[Settings]) -> str:
    summary = (inspect.getdoc(kind) or "").partition("\n\n")[0]
    rows = [f"## {kind.__name__}\n\n{summary}\n"]
    fields = [x for x in dataclasses.fields(kind) if x.metadata["kind"] not in ("label", "derived")]
    rows += ["| Field | Default | Values | Meaning |", "|---|---|---|---|"] * bool(fields)
    for field in fields:
        spec, default = field.metadata, field.default
        values = ", ".join(map(str, spec.get("options", ())))
        values = f"{spec['low']:g} to {spec['high']:g}" if "low" in spec else values
        shown = f"{type(default).__name__}()" if isinstance(default, Settings) else repr(default)
        rows.append(f"| `{field.name}` | `{shown}` | {values} | {spec['doc']} |")
    return "\n".join(rows)
