"""The axes of a sweep: a list of values, a range, or labelled cases."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.errors import InputError, unknown
from jaxran.io.scenario_file import NAMED, TABLES
from jaxran.models import MODELS
from jaxran.sweep.parameters import Parameter

MAX_POINTS = 5_000_000
MAX_VARIANTS = 2_000  # combinations of the settings that cannot be traced
_RANGE_KEYS = ("from", "to", "count", "log")


class Axis(NamedTuple):
    """One dimension of the results, and what each position along it sets."""

    name: str
    coordinates: dict[str, np.ndarray]  # [positions] its own labels, and any others
    traced: dict[str, np.ndarray]  # [positions]
    variants: list[dict[str, Any]]  # the distinct choices of the other settings
    variant: np.ndarray  # [positions] which of those

    @property
    def length(self) -> int:
        """The number of positions."""
        return len(self.variant)

    def settings(self) -> set[str]:
        """The names of everything that it sets."""
        return {*self.traced, *(name for variant in self.variants for name in variant)}

    def varies(self, setting: str) -> bool:
        """Whether it gives one of its settings more than one value."""
        if setting in self.traced:
            return bool(np.ptp(self.traced[setting]))
        return len({repr(variant.get(setting)) for variant in self.variants}) > 1


class Range(NamedTuple):
    """Real values with no count, to be drawn or tuned."""

    name: str
    start: float
    stop: float
    log: bool

    def at(self, fraction: Any) -> np.ndarray:
        """The value a `fraction` of the way along, to 12 digits so that 0.3 is exactly 0.3."""
        start, stop = self._ends()
        value = start + np.asarray(fraction, np.float64) * (stop - start)
        value = np.exp(value) if self.log else value
        size = value if self.log else max(abs(start), abs(stop))
        scale = 10.0 ** np.clip(11 - np.floor(np.log10(size)), 0, 300)
        low, high = sorted((self.start, self.stop))
        return np.clip(np.round(value * scale) / scale, low, high)

    def fraction_at(self, value: np.ndarray) -> np.ndarray:
        """The inverse of `at`."""
        start, stop = self._ends()
        return np.clip(((np.log(value) if self.log else value) - start) / (stop - start), 0, 1)

    def _ends(self) -> tuple[float, float]:
        return (np.log(self.start), np.log(self.stop)) if self.log else (self.start, self.stop)


def parse(table: Mapping[str, Any], find: Callable[[str], Parameter]) -> Iterator[Axis | Range]:
    """The axes that an [axes] table describes. `find` knows the settings by name."""
    for name, spec in table.items():
        is_table = isinstance(spec, Mapping) and spec
        if is_table and name in NAMED and (dotted := _of_named(name, spec)):
            rest = {key: item for key, item in spec.items() if not _is_named(name, item)}
            yield from parse(dotted | ({name: rest} if rest else {}), find)
        elif is_table and name in (*MODELS, *TABLES, "embb", "urllc"):
            if all(_is_case(item) for item in spec.values()):
                yield _cases(name, spec, find)
            else:  # TOML turns an unquoted fading.speed_kmh into a table
                yield from parse({_joined(name, key): item for key, item in spec.items()}, find)
        elif is_table and all(isinstance(item, Mapping) for item in spec.values()):
            yield _cases(name, spec, find)
        elif is_table:
            yield _range(name, spec, find(name))
        elif isinstance(spec, list | tuple | range | np.ndarray):
            yield _listed(name, spec, find(name))
        else:
            find(name)
            raise InputError(
                f"axis {name} must be a list, or a range such as {{from = 1, to = 2, count = 5}};"
                f" got {spec!r:.80}"
            )


def counted(name: str, length: int, **traced: np.ndarray) -> Axis:
    """An axis whose positions are numbered from 0."""
    return Axis(name, {name: np.arange(length)}, traced, [{}], np.zeros(length, int))


def drawn(axes: Sequence[Axis | Range], count: int, seed: int) -> Axis:
    """One axis, `point`, of independent uniform draws from all of `axes`."""
    point, picks = counted("point", count), []
    for number, axis in enumerate(axes):
        share = np.random.default_rng([seed, number]).random(count)
        if isinstance(axis, Range):
            point.coordinates[axis.name] = point.traced[axis.name] = axis.at(share)
            continue
        position = (share * axis.length).astype(int)
        point.coordinates[axis.name] = axis.coordinates[axis.name][position]
        point.traced.update({name: values[position] for name, values in axis.traced.items()})
        picks.append((axis.variants, axis.variant[position]))
    for variants, picked in picks:
        pairs, variant = np.unique(point.variant * len(variants) + picked, return_inverse=True)
        check_variants(len(pairs))
        olds, news = np.divmod(pairs, len(variants))
        both = [point.variants[old] | variants[new] for old, new in zip(olds, news, strict=True)]
        point = point._replace(variants=both, variant=variant)
    return point


def check_variants(count: int) -> None:
    """Refuse more set-ups than can be compiled in reasonable time."""
    checks.require(
        count <= MAX_VARIANTS,
        f"the axes over sizes, schedulers and models have {count:,} combinations, and each may"
        f" need compiling; the limit is {MAX_VARIANTS:,}",
    )


def _listed(name: str, values: Any, parameter: Parameter) -> Axis:
    checks.size(f"the number of values of axis {name}", len(values), 1, MAX_POINTS)
    if not parameter.traced:
        check_variants(len(values))
    if isinstance(values, np.ndarray) and values.ndim == 1 and parameter.traced:
        checks.in_range(name, values, parameter.low, parameter.high, whole=parameter.kind is int)
        labels: np.ndarray = values.astype(parameter.kind)
    else:
        values = [parameter.checked(name, value) for value in values]
        is_plain = parameter.kind not in (list, object)
        labels = np.array(values if is_plain else [as_label(value) for value in values])
    distinct, counts = np.unique(labels, return_counts=True)
    checks.require(counts.max() == 1, f"axis {name} has {distinct[counts.argmax()]} twice")
    if parameter.traced:
        return Axis(name, {name: labels}, {name: labels}, [{}], np.zeros(len(labels), int))
    values = [parameter.checked(name, value) for value in values]
    return Axis(name, {name: labels}, {}, [{name: v} for v in values], np.arange(len(labels)))


def _range(name: str, spec: Mapping[str, Any], parameter: Parameter) -> Axis | Range:
    for key in spec:
        if key not in _RANGE_KEYS:
            raise unknown(f"key in the range of {name}", key, _RANGE_KEYS)
    checks.require(parameter.kind in (int, float), f"{name} is not a number, so list its values")
    checks.require({"from", "to"} <= spec.keys(), f"the range of {name} needs both from and to")
    start, stop = parameter.checked(name, spec["from"]), parameter.checked(name, spec["to"])
    log = Parameter(bool).checked(f"log in the range of {name}", spec.get("log", False))
    checks.require(start != stop, f"the range of {name} starts where it ends: write [{start}]")
    checks.require(not log or min(start, stop) > 0, f"the log range of {name} must be above 0")
    span = Range(name, start, stop, log)
    if parameter.kind is float and "count" not in spec:
        checks.require(parameter.traced, f"{name} sets array shapes, so its range needs a count")
        return span
    checks.require(not log or "count" in spec, f"the log range of {name} needs a count")
    count = spec.get("count", abs(stop - start) + 1)
    count = Parameter(int, low=2, high=MAX_POINTS).checked(f"the count of axis {name}", count)
    values = span.at(np.linspace(0, 1, count))
    return _listed(name, values.round() if parameter.kind is int else values, parameter)


def _cases(name: str, spec: Mapping[str, Any], find: Callable[[str], Parameter]) -> Axis:
    checks.require(name.isidentifier(), f"name the axis {name!r} with letters, digits and _ only")
    check_variants(len(spec))
    cases = []
    for label, case in spec.items():
        is_text = isinstance(label, str) and label.isprintable()
        checks.require(is_text, f"the label {label!r} of axis {name} must be printable text")
        cases.append({key: find(key).checked(key, value) for key, value in flat(case).items()})
    shared = [key for key in cases[0] if find(key).traced and all(key in case for case in cases)]
    traced = {key: np.array([case.pop(key) for case in cases]) for key in shared}
    texts = [json.dumps(case, sort_keys=True, default=str) for case in cases]
    _, first, variant = np.unique(texts, return_index=True, return_inverse=True)
    return Axis(name, {name: np.array(list(spec))}, traced, [cases[i] for i in first], variant)


def _is_case(spec: Any) -> bool:
    return isinstance(spec, Mapping) and not spec.keys() & _RANGE_KEYS


def flat(case: Mapping[str, Any]) -> dict[str, Any]:
    """Settings by their dotted names, which TOML turns into tables unless they are quoted."""
    values: dict[str, Any] = {}
    for name, value in case.items():
        is_table = isinstance(value, Mapping)
        if is_table and name in NAMED:
            values |= _of_named(name, value)
            value = {key: item for key, item in value.items() if not _is_named(name, item)}
        values |= {_joined(name, k): v for k, v in value.items()} if is_table else {name: value}
    return values


def _is_named(table: str, item: Any) -> bool:
    """Whether an entry of [flows] or [slices] holds the fields of one flow or one named slice."""
    fields = NAMED[table].__dataclass_fields__.keys()
    is_table = isinstance(item, Mapping)
    checks.require(is_table or table != "flows", "name a flow's axis flows.NAME.FIELD")
    return is_table and (table == "flows" or bool(item.keys() & fields))


def _of_named(table: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of those entries, by their dotted names."""
    values: dict[str, Any] = {}
    for name, fields in entries.items():
        for key, item in fields.items() if _is_named(table, fields) else ():
            inner = flat({key: item}) if key == "traffic" else {key: item}
            values |= {f"{table}.{name}.{path}": value for path, value in inner.items()}
    return values


def _joined(table: str, key: str) -> str:
    return key if table in TABLES else f"{table}.{key}"


def as_label(value: Any) -> str:
    """The label of a value that is no plain number."""
    return value if isinstance(value, str) else json.dumps(value, default=str)
