"""Frozen dataclasses whose fields carry their own range and meaning, registered as pytrees.

One declaration serves the checks, the scenario file, the flags and the saved results.
"""

import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.errors import InputError, unknown

if TYPE_CHECKING:

    class Real:
        """A field that takes a number, an array or a tracer, and reads as whichever it is."""

        def __get__(self, instance: object, owner: type | None = None) -> Any: ...
        def __set__(self, instance: object, value: ArrayLike | None) -> None: ...
else:
    Real = ArrayLike

# A new value of one of these means a new compilation.
STATIC_KINDS = ("size", "extent", "flag", "choice", "text", "label")


def number(default: Any, low: float = -math.inf, high: float = math.inf, *, doc: str) -> Any:
    """A real-valued field. It can be traced."""
    return _field(default, "number", doc, low=low, high=high)


def whole(default: Any, low: int, high: int, *, doc: str) -> Any:
    """An integer field. It can be traced."""
    return _field(default, "whole", doc, low=low, high=high, whole=True)


def size(default: Any, low: int, high: int, *, doc: str) -> Any:
    """An integer field that sets array shapes. A new value means a new compilation."""
    return _field(default, "size", doc, low=low, high=high)


def extent(default: Any, low: float, high: float, *, doc: str) -> Any:
    """A real-valued field that sets array shapes. A new value means a new compilation."""
    return _field(default, "extent", doc, low=low, high=high)


def derived(*, doc: str) -> Any:
    """An optional integer that the class works out itself, and that no file, flag or axis sets."""
    return _field(None, "derived", doc)


def series(low: float, high: float, *, default: Any = None, whole: bool = False, doc: str) -> Any:
    """A list of numbers, such as one a user, on the last axis. It can be traced."""
    return _field(default, "series", doc, low=low, high=high, whole=whole)


def flag(default: bool, *, doc: str) -> Any:
    """A static choice between true and false."""
    return _field(default, "flag", doc)


def choice(default: Any, options: Collection[Any], *, doc: str) -> Any:
    """A static choice among some words or numbers. Words match in any letter case."""
    return _field(default, "choice", doc, options=tuple(options))


def text(default: str | None, *, doc: str) -> Any:
    """Static text, which the class's own `check` judges."""
    return _field(default, "text", doc)


def label(*, doc: str) -> Any:
    """An optional hashable note that the computation ignores."""
    return _field(None, "label", doc)


def part(default: Any, *, doc: str) -> Any:
    """A field that holds a swappable callable, such as a channel model."""
    return _field(default, "part", doc)


def table(kind: type["Settings"], *, doc: str) -> Any:
    """An optional field that holds settings of one class by name, as a `Named`."""
    return _field(None, "table", doc, of=kind)


def as_pytree(function: Any) -> Any:
    """Make a plain callable fit for `jit` arguments; one that is a pytree already is kept."""
    is_leaf = jax.tree_util.all_leaves([function])
    return jax.tree_util.Partial(function) if is_leaf else function


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Base class: a subclass becomes a frozen, keyword-only dataclass and a pytree.

    Declare each field with `number`, `whole`, `size`, `series`, `flag` or `choice`. Their `doc` is
    the field's meaning, and values from `low` to `high` are allowed, both included.

    Example:
        class Jammer(Settings):
            power_w: float = number(1.0, 0, 100, doc="What it sends")

        Jammer().replace(power_w=2)
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)
        fields = dataclasses.fields(cls)
        static = [field.name for field in fields if field.metadata["kind"] in STATIC_KINDS]
        leaves = [field.name for field in fields if field.name not in static]

        def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
            keyed = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in leaves]
            return keyed, tuple(getattr(self, name) for name in static)

        def unflatten(sizes: tuple[Any, ...], values: Any) -> Any:
            # JAX rebuilds pytrees around placeholders, which the checks would refuse.
            self = object.__new__(cls)
            vars(self).update(zip(static + leaves, (*sizes, *values), strict=True))
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            vars(self)[field.name] = tidied(field, getattr(self, field.name))
        self.check()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _contents(self) == _contents(other)

    def __hash__(self) -> int:
        return hash(_contents(self))

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed. A name like `fading.speed_kmh` is a part's.

        Example:
            Scenario(fading=radio.Tdl()).replace(power_w=2, **{"fading.speed_kmh": 30})
        """
        own = {name: value for name, value in changes.items() if "." not in name}
        for name in own:
            self.field(name)
        inner: dict[str, dict[str, Any]] = {}
        for name in (name for name in changes if name not in own):
            home, _, rest = name.partition(".")
            _part_field(home, own.get(home, getattr(self, self.field(home).name)), rest)
            inner.setdefault(home, {})[rest] = changes[name]
        for home, fields in inner.items():
            own[home] = own.get(home, getattr(self, home)).replace(**fields)
        return self._rebuilt(own)

    def unchecked(self, **changes: Any) -> Self:
        """A copy with some fields changed to values that are known to be good."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self) | changes)
        return copy

    def _rebuilt(self, changes: dict[str, Any]) -> Self:
        return dataclasses.replace(self, **changes)

    def field(self, name: str) -> dataclasses.Field[Any]:
        """The declaration of a field, with its kind, range and meaning. The name may be dotted."""
        home, dot, rest = name.partition(".")
        fields = {field.name: field for field in dataclasses.fields(self)}
        if home not in fields:
            raise unknown(f"field of {type(self).__name__}", home, fields)
        return _part_field(home, getattr(self, home), rest) if dot else fields[home]

    def value(self, name: str) -> Any:
        """What a field holds. The name may be dotted."""
        found: Any = self
        for step in name.split("."):
            found = found[step] if isinstance(found, Named) else getattr(found, step)
        return found

    def values(self) -> dict[str, Any]:
        """The fields that a user can set, by name."""
        names = [f.name for f in dataclasses.fields(self) if f.metadata["kind"] != "derived"]
        return {name: getattr(self, name) for name in names}

    def numbers(self) -> dict[str, Any]:
        """The real-valued fields that are set, by name."""
        names = [f.name for f in dataclasses.fields(self) if f.metadata["kind"] == "number"]
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def as_floats(self) -> Self:
        """A copy whose real values, those of its parts too, are arrays of JAX's default float."""
        changes: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            spec, value = field.metadata, getattr(self, field.name)
            if isinstance(value, Settings | Named):
                changes[field.name] = value.as_floats()
            elif spec["kind"] in ("number", "series") and not (value is None or spec.get("whole")):
                changes[field.name] = jnp.asarray(value, float)
        return self.unchecked(**changes)

    def check(self) -> checks.Flag:
        """Raise for a concrete value out of range; return whether the traced ones are in range."""
        valid: checks.Flag = True
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Settings | Named):
                valid &= value.check()
            elif field.metadata["kind"] in ("number", "whole", "series") and value is not None:
                valid &= _in_range(field, value)
        return valid


@jax.tree_util.register_pytree_with_keys_class
class Named(Mapping[str, Any]):
    """Settings by name, in the order given. A dotted name reaches a field of one of them."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = dict(entries)

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[str, ...]]:
        return [(jax.tree_util.DictKey(name), value) for name, value in self.items()], tuple(self)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: Any) -> Self:
        return cls(dict(zip(names, values, strict=True)))

    def field(self, name: str) -> dataclasses.Field[Any]:
        """As `Settings.field`."""
        home, _, rest = name.partition(".")
        if home not in self:
            raise unknown("name", home, self)
        checks.require(bool(rest), f"name a field of {home}, such as {home}.users")
        return self[home].field(rest)

    def replace(self, **changes: Any) -> Self:
        """As `Settings.replace`."""
        inner: dict[str, dict[str, Any]] = {}
        for name, value in changes.items():
            home, _, rest = name.partition(".")
            inner.setdefault(home, {})[rest] = value
        entries = dict(self)
        for home, fields in inner.items():
            with naming(home):
                entries[home] = self[home].replace(**fields)
        return type(self)(entries)

    def as_floats(self) -> Self:
        """As `Settings.as_floats`."""
        return type(self)({name: value.as_floats() for name, value in self.items()})

    def check(self) -> checks.Flag:
        """As `Settings.check`."""
        return checks.all_hold(value.check() for value in self.values())


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the name of a flow or a slice before what is said of its fields."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _field(default: Any, kind: str, doc: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"kind": kind, "doc": doc, **limits})


def _part_field(home: str, part: Any, name: str) -> dataclasses.Field[Any]:
    if not (isinstance(part, Named) or (isinstance(part, Settings) and dataclasses.fields(part))):
        kind = type(part).__name__
        raise InputError(f"{home}.{name} does not exist: {home} is {kind}, which has no fields")
    return part.field(name)


def _contents(settings: Any) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(settings)
    return structure, *((np.shape(leaf), np.asarray(leaf, float).tobytes()) for leaf in leaves)


def _in_range(field: dataclasses.Field[Any], value: Any) -> checks.Flag:
    spec = field.metadata
    is_whole = spec.get("whole", False)
    return checks.in_range(field.name, value, spec["low"], spec["high"], whole=is_whole)


def tidied(field: dataclasses.Field[Any], value: Any) -> Any:
    """Give each kind one Python type, so that `1` and `1.0` share a compilation."""
    spec = field.metadata
    if value is None and field.default is None:
        return None
    if spec["kind"] == "choice":
        return chosen(field.name, value, spec["options"])
    if spec["kind"] == "text":
        checks.require(isinstance(value, str), f"{field.name} must be text, got {value!r}")
        return value
    if spec["kind"] == "size":
        return checks.size(field.name, value, spec["low"], spec["high"])
    if spec["kind"] == "extent":
        is_plain = not (checks.is_traced(value) or np.ndim(value))
        checks.require(is_plain, f"{field.name} sets array shapes, so it must be one plain number")
    if spec["kind"] == "part":
        is_model = callable(value) or isinstance(value, Settings)
        checks.require(is_model, f"{field.name} must be callable, got {value!r}")
        return as_pytree(value)
    if spec["kind"] == "table":
        kind = spec["of"]
        fits = isinstance(value, Mapping) and all(isinstance(x, kind) for x in value.values())
        checks.require(fits, f"{field.name} must map names to values of {kind.__name__}")
        for name in value:
            is_word = isinstance(name, str) and 0 < len(name) <= 64 and name.isprintable()
            checks.require(
                is_word and "." not in name,
                f"a name in {field.name} must have 1 to 64 characters and no dot, got {name!r:.80}",
            )
        return Named(value)
    if spec["kind"] == "flag":
        is_flag = np.ndim(value) == 0 and not checks.is_traced(value) and value in (False, True)
        checks.require(is_flag, f"{field.name} must be true or false, got {value!r}")
        return bool(value)
    if spec["kind"] in ("label", "derived"):
        return value
    if spec["kind"] == "series":
        value = (jnp if checks.is_traced(value) else np).asarray(value)
        checks.require(value.ndim > 0, f"{field.name} must be a list of numbers")
    if checks.is_traced(value):
        return value
    _in_range(field, value)
    kind = int if spec.get("whole") else float
    return kind(value) if np.ndim(value) == 0 else np.asarray(value, kind)


def chosen(name: str, value: Any, options: tuple[Any, ...]) -> Any:
    """The one of `options` that `value` spells."""
    if isinstance(value, str):
        value = value.strip().lower().replace("-", "_")
    if np.ndim(value) or checks.is_traced(value) or isinstance(value, bool) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(str, options))}; got {value!r}")
    return options[options.index(value)]
