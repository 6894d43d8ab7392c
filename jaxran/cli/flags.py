"""Flags made from the declarations of a `Settings` class."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import tyro

from jaxran.settings import Settings

_TYPES: dict[str, tuple[Any, str]] = {
    "number": (float, "X"),
    "extent": (float, "X"),
    "whole": (int, "N"),
    "size": (int, "N"),
    "text": (str, "TEXT"),
    "series": (tuple[float, ...], "X [X ...]"),
}


def flags_for(
    settings: type[Settings] | Mapping[str, type[Settings]], **aliases: tuple[str, ...]
) -> Any:
    """A dataclass with an optional flag for each field of `settings`, apart from its models.

    Given several classes by name, of which a command uses one, it has the flags of all of them.
    `aliases` gives a field more spellings, as in `arrival_rate=("--rate",)`.
    """
    classes = settings if isinstance(settings, Mapping) else {"default": settings}
    declared: dict[str, dict[str, dataclasses.Field[Any]]] = {}
    for owner, kind in classes.items():
        for field in dataclasses.fields(kind):
            if field.metadata["kind"] in (*_TYPES, "choice", "flag"):
                declared.setdefault(field.name, {})[owner] = field
    flags = [_flag(name, fields, aliases.get(name)) for name, fields in declared.items()]
    return dataclasses.make_dataclass("Flags", flags, namespace={"__doc__": " "}, frozen=True)


def given(flags: Any) -> dict[str, Any]:
    """The flags of a `flags_for` dataclass that the user set."""
    values = {field: getattr(flags, field.name) for field in dataclasses.fields(flags)}
    return {
        field.name: list(value) if isinstance(value, tuple) else value
        for field, value in values.items()
        if value is not field.default
    }


def _flag(
    name: str, fields: Mapping[str, dataclasses.Field[Any]], aliases: tuple[str, ...] | None
) -> tuple[str, Any, Any]:
    first = next(iter(fields.values()))
    spec, doc = first.metadata, first.metadata["doc"] + "."
    if spec["kind"] == "flag":
        switch = tyro.conf.arg(help=doc, help_behavior_hint="")
        return name, Annotated[bool | None, tyro.conf.DisallowNone, switch], None
    if spec["kind"] == "choice":
        kind, metavar = type(spec["options"][0]), f"{{{','.join(map(str, spec['options']))}}}"
    else:
        kind, metavar = _TYPES[spec["kind"]]
    defaults = ", ".join(
        f"{owner}: {'unset' if field.default is None else field.default}"
        for owner, field in fields.items()
    )
    option = tyro.conf.arg(
        help=doc, metavar=metavar, help_behavior_hint=f"({defaults})", aliases=aliases
    )
    return name, Annotated[kind | None, option], None
