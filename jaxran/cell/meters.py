"""Meters add up what happens in the slots. `Standard` always runs; `Scenario.meter` adds one."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.cell.slot import Slot, over_ttis
from jaxran.ops.sums import add_up
from jaxran.radio.grid import MINI_SLOTS
from jaxran.schedulers.problems import SATISFIED_AT
from jaxran.settings import Settings


class Field(NamedTuple):
    """One result of a meter.

    `kind` says how slots and cells are combined. A "mean" is averaged over a cell's slots and a
    "count" is summed; both get Student's interval across cells, and a mean is weighted by the
    count that `of` names, if any. A "share" is not tallied: it is one count over another, both
    named in `of` and pooled over cells, with an interval that suits rare events.
    """

    unit: str
    label: str
    kind: Literal["mean", "count", "share"] = "mean"
    axes: tuple[str | int, ...] = ()  # "embb_user", "urllc_user", "age", "cause", or a length
    of: tuple[str, ...] = ()


class Meter(Settings):
    """Base class of meters. A subclass lists its `fields` and gives `tally`."""

    fields: ClassVar[Mapping[str, Field]]

    def tally(self, slot: Slot) -> dict[str, Any]:
        """One slot's value of each field that is a mean or a count."""
        raise NotImplementedError

    @staticmethod
    def finish(totals: dict[str, Array]) -> dict[str, Array]:
        """The results, from each field's mean or sum over the slots. Cells may lead the axes."""
        return totals


class Standard(Meter):
    """What `Metrics` is made from."""

    fields: ClassVar = {
        "rate_mbps": Field("Mbit/s", "Rate", axes=("embb_user",)),
        "short": Field("1", "Time below the minimum rate", axes=("embb_user",)),
        "blocks": Field("blocks", "eMBB blocks sent", "count"),
        "failed": Field("blocks", "eMBB blocks that failed", "count"),
        "punctured": Field("1", "Time in which eMBB was punctured"),
        "embb_time": Field("1", "Time in which eMBB could send"),
        "arrived": Field("packets", "Packets arrived", "count", ("urllc_user",)),
        "lost": Field("packets", "Packets lost", "count", ("urllc_user",)),
        "causes": Field("packets", "Packets lost by cause", "count", ("cause",)),
        "delivered": Field("packets", "Packets delivered at this age or later", "count", ("age",)),
        "unserved": Field("1", "Users and mini-slots with a loss"),
        "power_w": Field("W", "URLLC power"),
        "violations": Field("allocations", "Violations", "count"),
    }

    def tally(self, slot: Slot) -> dict[str, Any]:
        grid = slot.grid
        surplus_mbps = slot.rate_mbps - SATISFIED_AT * slot.embb_problem.min_rate_mbps
        prbs = jnp.maximum(grid.embb.usable.sum(), 1)
        return {
            "rate_mbps": over_ttis(grid, slot.rate_mbps),
            "short": over_ttis(grid, surplus_mbps < 0),
            "blocks": slot.embb_blocks,
            "failed": slot.embb_failed,
            "punctured": jnp.sum(slot.embb_time[:, None] * slot.punctured) / prbs,
            "embb_time": slot.embb_time.sum(),
            "arrived": add_up(slot.arrived),
            "lost": add_up(slot.lost),
            "causes": add_up(slot.lost_by_cause).sum(axis=-1),
            "delivered": add_up(slot.delivered).sum(axis=-1),
            "unserved": add_up(jnp.int32(slot.lost > 0)).sum() / max(slot.lost.size, 1),
            "power_w": sum(jnp.unstack(slot.urllc.power_w)) * grid.urllc_time / MINI_SLOTS,
            "violations": sum(jnp.unstack(slot.urllc.violation), jnp.int32(slot.embb.violation)),
        }
