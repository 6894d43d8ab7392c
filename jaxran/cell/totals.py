"""The running totals of a cell's meters, in one vector that stays exact over any run."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxran import checks
from jaxran.cell.meters import Field, Meter, Standard
from jaxran.cell.mini_slots import CAUSES
from jaxran.cell.slot import Slot
from jaxran.ops.compensated import add
from jaxran.radio.timing import Timing
from jaxran.scenario import Scenario
from jaxran.schedulers.problems import SATISFIED_AT


class Entry(NamedTuple):
    """Where one field of one meter is in the vector."""

    meter: type[Meter]
    name: str
    shape: tuple[int, ...]


class Contents(NamedTuple):
    """What the totals hold, and what else it takes to turn them into results."""

    entries: tuple[Entry, ...]
    timing: Timing
    rate_window: int | None  # slots over which an eMBB user's rate is judged
    draws_errors: bool
    network_cells: int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Totals:
    """The slots played and then each entry, as an unevaluated sum of two floats: 48 bits."""

    high: Array
    low: Array
    surplus_mbps: Array | None  # [embb users] summed over the open window of rates
    window_slots: Array | None  # [] in that window
    contents: Contents = dataclasses.field(metadata={"static": True})

    @classmethod
    def zero(cls, scenario: Scenario) -> Self:
        """The totals before any slot."""
        entries = tuple(
            Entry(type(meter), name, _shape(name, field, scenario))
            for meter in _meters(scenario)
            for name, field in meter.fields.items()
            if field.kind != "share"
        )
        timing = scenario.phy.timing()
        window = scenario.rate_window_ms or timing.rate_window_ms
        contents = Contents(entries, timing, window, scenario.draws_errors, scenario.network_cells)
        zeros = jnp.zeros(1 + sum(math.prod(entry.shape) for entry in entries), float)
        if window is None:
            return cls(zeros, zeros, None, None, contents)
        return cls(zeros, zeros, jnp.zeros(scenario.embb_users, float), jnp.int32(0), contents)

    def plus(self, tally: "Tally") -> Self:
        """The totals with one more slot."""
        changes: dict[str, Any] = {}
        values = tally.values
        if (window := self.contents.rate_window) is not None:
            surplus, slots = self.surplus_mbps + tally.surplus_mbps, self.window_slots + 1  # type: ignore[operator]
            closes = slots >= window
            short = window * (closes & (surplus < 0))
            values = [values[0] | {"short": short}, *values[1:]]
            changes = {"surplus_mbps": surplus * ~closes, "window_slots": slots * ~closes}
        parts = [jnp.ones(1, self.high.dtype)]
        for meter, name, shape in self.contents.entries:
            value = jnp.asarray(values[meter is not Standard][name], self.high.dtype)
            checks.require(
                value.shape == shape, f"the meter's {name} has shape {value.shape}, not {shape}"
            )
            parts.append(value.ravel())
        high, low = add(self.high, self.low, jnp.concatenate(parts))
        return dataclasses.replace(self, high=high, low=low, **changes)

    def read(self, meter: type[Meter]) -> dict[str, Array]:
        """A meter's means and counts, over any leading axes. A count too large to hold is -1."""
        high, low = jnp.asarray(self.high, float), jnp.asarray(self.low, float)
        total, start, results = high + low, 1, {}
        counts = jnp.where(total < count_limit(), high.astype(int) + low.astype(int), -1)
        means = total / jnp.maximum(total[..., :1], 1)
        for owner, name, shape in self.contents.entries:
            end = start + math.prod(shape)
            if owner is meter:
                source = counts if meter.fields[name].kind == "count" else means
                results[name] = source[..., start:end].reshape(*total.shape[:-1], *shape)
            start = end
        if meter is Standard and self.window_slots is not None:  # judge the open window as it is
            share = self.window_slots / jnp.maximum(total[..., 0], 1)
            results["short"] += share[..., None] * (self.surplus_mbps < 0)  # type: ignore[operator]
        return results

    def own_meter(self) -> type[Meter] | None:
        """The class of the scenario's meter, if it has one."""
        last = self.contents.entries[-1].meter
        return None if last is Standard else last


class Tally(NamedTuple):
    """What one slot adds."""

    values: list[dict[str, Any]]  # of each meter
    surplus_mbps: Array  # [embb users] over the rate that satisfies each


def tally(slot: Slot, scenario: Scenario) -> Tally:
    """Run the scenario's meters on a slot."""
    values = [meter.tally(slot) for meter in _meters(scenario)]
    wanted_mbps = SATISFIED_AT * slot.embb_problem.min_rate_mbps
    return Tally(values, values[0]["rate_mbps"] - wanted_mbps)


def count_limit() -> float:
    """The largest count that JAX's integers hold: 2^31 outside 64-bit mode."""
    return float(jnp.iinfo(jnp.result_type(int)).max)


def _meters(scenario: Scenario) -> list[Meter]:
    if scenario.meter is None:
        return [Standard()]
    checks.require(isinstance(scenario.meter, Meter), "meter must be a subclass of jaxran.Meter")
    return [Standard(), scenario.meter]


def _shape(name: str, field: Field, scenario: Scenario) -> tuple[int, ...]:
    sizes = {"embb_user": scenario.embb_users, "urllc_user": scenario.urllc_users}
    sizes |= {"age": scenario.ages, "cause": len(CAUSES)}
    for axis in field.axes:
        checks.require(
            isinstance(axis, int) or axis in sizes,
            f"the axis {axis!r} of {name} must be a length or one of {', '.join(sizes)}",
        )
    return tuple(axis if isinstance(axis, int) else sizes[axis] for axis in field.axes)
