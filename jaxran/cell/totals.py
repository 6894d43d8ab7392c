"""The running totals of a cell, in a few vectors that stay exact over any run."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.cell.lanes import Lane, Structure
from jaxran.cell.meters import Field, Meter
from jaxran.cell.record import CAUSES
from jaxran.cell.tallies import Quantity, quantities
from jaxran.ops.cells import widened
from jaxran.ops.compensated import add
from jaxran.ops.compiler import rarely
from jaxran.scenario import Scenario

METER = ""  # stands for a lane's name, for the fields of the scenario's own meter
Values = dict[str, dict[str, Any]]  # by lane, then by name
_VECTORS = {
    "mean": "high",
    "count": "high",
    "sum": "high",
    "peak": "peak",
    "end": "end",
    "rare": "rare",
}


class Entry(NamedTuple):
    """One quantity of one lane."""

    lane: str
    name: str
    quantity: Quantity


class Contents(NamedTuple):
    """What the totals hold, and what else it takes to turn them into results."""

    entries: tuple[Entry, ...]
    structure: Structure
    meter: type[Meter] | None
    rate_window: int | None  # slots over which a user's rate is judged
    draws_errors: bool
    ages: int  # of the flow named urllc

    def within(self, vector: str) -> list[Entry]:
        """The entries of one of the vectors, in their order."""
        return [entry for entry in self.entries if _VECTORS[entry.quantity.kind] == vector]

    def window_rows(self) -> dict[str, slice]:
        """The rows of `Totals.surplus_mbps`, by lane."""
        lanes = _by_slot(self.structure)
        ends = itertools.accumulate(lane.rows for lane in lanes)
        return {x.name: slice(end - x.rows, end) for x, end in zip(lanes, ends, strict=True)}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Totals:
    """Sums are kept as unevaluated pairs of floats: 48 bits. The first counts the slots."""

    high: Array
    low: Array
    peak: Array
    end: Array
    rare: tuple[Array, Array] | None  # another pair
    surplus_mbps: Array | None  # [rows] summed over the open window of rates
    window_slots: Array | None  # [] in that window
    contents: Contents = dataclasses.field(metadata={"static": True})

    @classmethod
    def zero(cls, scenario: Scenario, structure: Structure) -> Self:
        """One cell's totals before any slot."""
        meter, by_slot = scenario.meter, _by_slot(structure)
        entries = [Entry(x.name, *each) for x in structure.lanes for each in quantities(x).items()]
        if meter is not None:
            checks.require(isinstance(meter, Meter), "meter must be a subclass of jaxran.Meter")
            kept = {name: field for name, field in meter.fields.items() if field.kind != "share"}
            entries += [Entry(METER, k, _quantity(k, field, scenario)) for k, field in kept.items()]
        window = (scenario.rate_window_ms or by_slot[0].timing.rate_window_ms) if by_slot else None
        kind = meter and type(meter)
        contents = Contents(
            tuple(entries), structure, kind, window, scenario.draws_errors, scenario.ages
        )
        sums, peak, end, counts = (
            jnp.zeros(1 + sum(math.prod(x.quantity.shape) for x in contents.within(vector)), float)
            for vector in ("high", "peak", "end", "rare")
        )
        vectors = sums, sums, peak, end, (counts, counts) if len(counts) > 1 else None
        if window is None:
            return cls(*vectors, None, None, contents)
        return cls(*vectors, jnp.zeros(sum(x.rows for x in by_slot), float), jnp.int32(0), contents)

    def plus(self, values: Values) -> Self:
        """The totals with one more slot. Arrays end in an axis of cells."""
        changes: dict[str, Any] = {}
        if (window := self.contents.rate_window) is not None:
            spans, cells = self.contents.window_rows(), self.high.shape[-1]
            added = widened([values[lane]["surplus_mbps"] for lane in spans], cells)
            surplus = jnp.concatenate(added) + self.surplus_mbps  # type: ignore[operator]
            slots = self.window_slots + 1  # type: ignore[operator]
            closes = slots >= window
            short = window * (closes & (surplus < 0))
            values = values | {k: values[k] | {"short": short[rows]} for k, rows in spans.items()}
            changes = {"surplus_mbps": surplus * ~closes, "window_slots": slots * ~closes}
        if len(self.peak) > 1:
            changes["peak"] = jnp.maximum(self.peak, self._joined("peak", values))
        if (pair := self.rare) is not None:
            changes["rare"] = self._with_rare(pair, values)
        high, low = add(self.high, self.low, self._joined("high", values))
        return dataclasses.replace(self, high=high, low=low, **changes)

    def ended(self, values: Values) -> Self:
        """The totals of a run that stops here. Arrays end in an axis of cells."""
        return dataclasses.replace(self, end=self._joined("end", values))

    def cleared(self) -> Self:
        """The totals of no slots, from where these end."""
        return dataclasses.replace(jax.tree.map(jnp.zeros_like, self), end=self.end)

    def read(self) -> tuple[Array, Values]:
        """The slots, and the values over any leading axes. A count too large to hold is -1."""
        total = jnp.asarray(self.high, float) + jnp.asarray(self.low, float)
        results = dict[str, dict[str, Any]]()
        by_kind: dict[str, Any] = {
            "count": _as_count(self.high, self.low),
            "rare": self.rare and _as_count(*self.rare),
            "mean": total / jnp.maximum(total[..., :1], 1),
            "sum": total,
            "peak": jnp.asarray(self.peak, float),
            "end": jnp.asarray(self.end, float),
        }
        starts = dict.fromkeys(_VECTORS.values(), 1)
        for lane, name, (kind, shape) in self.contents.entries:
            start = starts[_VECTORS[kind]]
            starts[_VECTORS[kind]] = end = start + math.prod(shape)
            values = jax.lax.slice_in_dim(by_kind[kind], start, end, axis=-1)
            results.setdefault(lane, {})[name] = values.reshape(*total.shape[:-1], *shape)
        if self.window_slots is not None:  # judge the open window as it is
            share = self.window_slots / jnp.maximum(total[..., 0], 1)
            short = share[..., None] * (self.surplus_mbps < 0)  # type: ignore[operator]
            for lane, rows in self.contents.window_rows().items():
                results[lane]["short"] += short[..., rows]
        return total[..., 0], results

    def _with_rare(self, pair: tuple[Array, Array], values: Values) -> tuple[Array, Array]:
        rare = {(x.lane, x.name): values[x.lane][x.name] for x in self.contents.within("rare")}

        def added() -> tuple[Array, Array]:
            found: Values = {}
            for (lane, name), each in rare.items():
                found.setdefault(lane, {})[name] = each.value()
            return add(*pair, self._joined("rare", found))

        return rarely(jnp.stack([each.needed.any() for each in rare.values()]), added, lambda: pair)

    def _joined(self, vector: str, values: Values) -> Array:
        real, cells = self.high.dtype, self.high.shape[-1]
        parts = [jnp.ones((1, cells), real)]
        for lane, name, (_, shape) in self.contents.within(vector):
            value = jnp.asarray(values[lane][name], real)
            checks.require(
                lane != METER or value.shape[:-1] == shape,
                f"the meter's {name} has shape {value.shape[:-1]}, not {shape}",
            )
            parts.append(jnp.broadcast_to(value, (*shape, cells)).reshape(math.prod(shape), cells))
        return jnp.concatenate(parts)


def count_limit() -> float:
    """The largest count that JAX's integers hold: 2^31 outside 64-bit mode."""
    return float(jnp.iinfo(jnp.result_type(int)).max)


def _by_slot(structure: Structure) -> list[Lane]:
    return [lane for lane in structure.lanes if not lane.mini_slots]


def _as_count(high: Array, low: Array) -> Array:
    high, low = jnp.asarray(high, float), jnp.asarray(low, float)
    return jnp.where(high + low < count_limit(), high.astype(int) + low.astype(int), -1)


def _quantity(name: str, field: Field, scenario: Scenario) -> Quantity:
    sizes = {"embb_user": scenario.users_by(False), "urllc_user": scenario.users_by(True)}
    sizes |= {"age": scenario.ages, "cause": len(CAUSES)}
    for axis in field.axes:
        checks.require(
            isinstance(axis, int) or axis in sizes,
            f"the axis {axis!r} of {name} must be a length or one of {', '.join(sizes)}",
        )
    shape = tuple(axis if isinstance(axis, int) else sizes[axis] for axis in field.axes)
    return Quantity(field.kind, shape)  # type: ignore[arg-type]
