"""What makes two runs the same: every setting, every input's contents and the user's own code.

An identity is derived from the objects that the run is given, so it covers a new field with no
change here. It holds no path, so a folder can move.
"""

import dataclasses
import functools
import hashlib
import inspect
import json
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxran.run import migrations, user_code
from jaxran.settings import Settings

_LONGEST_LIST, _MOST_NAMED = 8, 5
_DIGEST = "#"


class Identity(NamedTuple):
    """JSON values by dotted name, such as `scenario.fading.speed_kmh`. Large ones are digests."""

    values: dict[str, Any]
    defaults: dict[str, Any]  # what a record counts as if it was made before a setting existed

    def digest(self) -> str:
        """A short text that differs between any two runs."""
        return _digest(self.values)

    def changes(self, stored: Mapping[str, Any]) -> str:
        """How an earlier run's `values` differ from these, in words; empty if they do not."""
        found = {}
        for name in {**stored, **self.values}:
            old, new = stored.get(name, self.defaults.get(name)), self.values.get(name)
            if old != new and name.rpartition(".")[0] not in found:
                hidden = _DIGEST in str([old, new])
                found[name] = f"another {name}" if hidden else f"{name} = {old} rather than {new}"
        more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
        return ", ".join(list(found.values())[:_MOST_NAMED]) + more


def identify(*runs: Mapping[str, Any]) -> Identity:
    """The identity of a run's settings by name, or of several set-ups that make up one run.

    A setting may be a plain value, an array, a `Settings`, a function or any object made of those.
    """
    reader = _Reader()
    each = [dict(reader.entries("", run)) for run in runs]
    values = {}
    for name in {name: None for entries in each for name in entries}:
        column = [entries[name] for entries in each if name in entries]
        is_shared = all(value == column[0] for value in column)
        values[name] = column[0] if is_shared else _digest([e.get(name) for e in each])
    return Identity(values, reader.defaults)


class _Reader:
    """Takes settings apart. An array or a module that several of them share is read once."""

    def __init__(self) -> None:
        self.defaults: dict[str, Any] = {}
        self.known: dict[int, tuple[Any, Any]] = {}  # by id: the object, kept alive, and its value
        self.sources = functools.cache(user_code.sources)

    def entries(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Settings):
            yield name, self.value(type(value))
            for field in _fields(value):
                inner = f"{name}.{field.name}"
                self.defaults.update(list(self.entries(inner, _formerly(value, field))))
                yield from self.entries(inner, getattr(value, field.name))
        elif isinstance(value, Mapping):
            for key, item in value.items():
                yield from self.entries(f"{name}.{key}" if name else str(key), item)
        else:
            yield name, self.value(value)

    def value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if np.isfinite(value) else str(value)
        if id(value) not in self.known:
            self.known[id(value)] = (value, "itself")  # ends a cycle
            self.known[id(value)] = (value, self._compound(value))
        return self.known[id(value)][1]

    def _compound(self, value: Any) -> Any:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        if isinstance(value, np.ndarray | jax.Array):
            array = np.asarray(value)
            if array.size <= _LONGEST_LIST or array.dtype == object:
                return self.value(array.tolist())
            return _digest([array.shape, str(array.dtype)], array.tobytes())
        if isinstance(value, list | tuple | range | set | frozenset):
            items = [self.value(item) for item in value]
            items = sorted(items, key=repr) if isinstance(value, set | frozenset) else items
            return items if len(items) <= _LONGEST_LIST else _digest(items)
        if isinstance(value, Mapping):
            return _digest({str(key): self.value(item) for key, item in value.items()})
        if isinstance(value, functools.partial):
            if not (value.args or value.keywords):
                return self.value(value.func)
            return _digest(self.value([value.func, value.args, value.keywords]))
        if isinstance(value, types.MethodType):
            return _digest(self.value([value.__func__, value.__self__]))
        if isinstance(value, types.CodeType):
            return _digest(self.value([value.co_consts, value.co_names]), value.co_code)
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, bytes):
            return _digest(None, value)
        if hasattr(value, "__qualname__"):
            return self._code(value)
        return self._object(value)

    def _object(self, value: Any) -> str:
        if isinstance(value, Settings):
            state = {field.name: getattr(value, field.name) for field in _fields(value)}
        elif dataclasses.is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif hasattr(value, "__dict__"):
            state = vars(value)
        elif type(value).__repr__ is not object.__repr__:  # which would show its address
            return repr(value)
        else:
            state = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        return f"{self.value(type(value))} {self.value(state)}"

    def _code(self, named: Any) -> str:
        """A built-in function or class by its name, and a user's by its code too."""
        module = getattr(named, "__module__", None) or ""
        function = inspect.unwrap(named)
        parts: list[Any] = []
        if isinstance(function, types.FunctionType) and function.__closure__:
            parts.append([cell.cell_contents for cell in function.__closure__])
        if user_code.is_users(module):
            parts.append(source := self.sources(module))
            if isinstance(function, types.FunctionType):
                # A notebook has no source, and a module may have read its arrays from a file.
                used = {name: function.__globals__.get(name) for name in _names(function.__code__)}
                used = {k: v for k, v in used.items() if not source or hasattr(v, "dtype")}
                parts += [function.__code__, function.__defaults__, function.__kwdefaults__, used]
            elif isinstance(function, type):
                parts.append([m for m in vars(function).values() if _is_written_in(m, module)])
        return f"{named.__qualname__} {_digest(self.value(parts))}" if parts else named.__qualname__


def as_formerly(settings: Settings) -> Any:
    """What 0.2.0 meant by these settings: a field at today's default takes its former value."""
    fields = dataclasses.fields(settings)
    moved = [field for field in fields if _formerly(settings, field) is not field.default]
    unset = (field for field in moved if getattr(settings, field.name) == field.default)
    return settings.replace(**{field.name: _formerly(settings, field) for field in unset})


def _fields(settings: Settings) -> list[dataclasses.Field[Any]]:
    kinds = (kind.__name__ for kind in type(settings).__mro__)
    later = {name for kind in kinds for name in migrations.LATER_SETTINGS.get(kind, ())}
    fields = [field for field in dataclasses.fields(settings) if field.metadata["kind"] != "label"]
    return [f for f in fields if f.name not in later or not _is_as_formerly(settings, f)]


def _formerly(settings: Settings, field: dataclasses.Field[Any]) -> Any:
    owners = ((kind.__name__, field.name) for kind in type(settings).__mro__)
    return next((migrations.FORMERLY[x] for x in owners if x in migrations.FORMERLY), field.default)


def _is_as_formerly(settings: Settings, field: dataclasses.Field[Any]) -> bool:
    value, former = getattr(settings, field.name), _formerly(settings, field)
    return value is former or (isinstance(value, int | float) and value == former)


def _is_written_in(member: Any, module: str) -> bool:
    """Whether a member of a class is a method of the user's, and not one that a dataclass made."""
    is_function = isinstance(member, types.FunctionType) and member.__module__ == module
    return is_function and (member.__name__ == "__call__" or not member.__name__.startswith("__"))


def _names(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _digest(value: Any, raw: bytes = b"") -> str:
    text = json.dumps(value, sort_keys=True).encode()
    return _DIGEST + hashlib.sha256(text + raw).hexdigest()[:24]
