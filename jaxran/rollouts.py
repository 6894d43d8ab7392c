"""A run slot by slot, as an xarray dataset. Quantities have O-RAN's names where there are any."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.batch import MAX_CELLS, Batch, cell_keys, samples_for
from jaxran.cell.delivery import CAUSES
from jaxran.cell.flow_metrics import FlowMetrics, Flows
from jaxran.cell.lanes import Lane, clock_of, structure_of
from jaxran.cell.setup import Setup
from jaxran.cell.slot import Played
from jaxran.errors import unknown
from jaxran.ops.cells import widened, width
from jaxran.ops.sums import of_owner
from jaxran.radio.grid import MINI_SLOTS, Band
from jaxran.ric.arguments import Preset, unpacked
from jaxran.run.chunks import Progress, no_progress
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

if TYPE_CHECKING:
    import xarray as xr

MAX_VALUES = 10**9
GRID = "grid"  # stands for each lane's owners, retransmissions and punctures
_PRB_MHZ = 0.18  # at numerology 0


class Quantity(NamedTuple):
    """Something of each user, or their sum."""

    unit: str
    of: Callable[[FlowMetrics, Band], Array]
    up: bool | None = None  # the direction whose users have it; by default both
    dims: tuple[str, ...] = ("user",)


def _field(name: str, unit: str, *dims: str) -> Quantity:
    return Quantity(unit, lambda flow, _: getattr(flow, name), dims=(*dims, "user"))


def _both_ways(names: tuple[str, str], *fields: Any, **more: Any) -> dict[str, Quantity]:
    return {name: Quantity(*fields, up=bool(up), **more) for up, name in enumerate(names)}  # type: ignore[misc]


def _kbit(flow: FlowMetrics, _: Band) -> Array:
    return 1000 * flow.throughput_mbps


def _prbs(flow: FlowMetrics, band: Band) -> Array:
    return flow.prb_share * band.prb_mhz / band.portion / (_PRB_MHZ * 2**band.numerology)


def _delay(flow: FlowMetrics, _: Band) -> Array:
    return jnp.where(flow.delivered > 0, 10 * flow.mean_latency_ms, jnp.nan)


# The names and the units of TS 28.552 and O-RAN's E2SM-KPM, for a period of one slot
QUANTITIES = {
    **_both_ways(("DRB.UEThpDl", "DRB.UEThpUl"), "kbit/s", _kbit),
    **_both_ways(
        ("DRB.RlcSduTransmittedVolumeDL", "DRB.RlcSduTransmittedVolumeUL"),
        "kbit",
        lambda flow, _: flow.throughput_mbps,
    ),
    **_both_ways(("DRB.RlcSduDelayDl", "DRB.RlcDelayUl"), "0.1 ms", _delay),
    **_both_ways(("RRU.PrbUsedDl", "RRU.PrbUsedUl"), "PRBs", _prbs),
    **_both_ways(("RRU.PrbTotDl", "RRU.PrbTotUl"), "%", lambda x, _: 100 * x.prb_share, dims=()),
    **{name: _field(name, "packets") for name in ("arrived", "delivered", "lost", "waiting")},
    **{
        f"{name}_bits": _field(f"{name}_bits", "bit")
        for name in ("arrived", "delivered", "waiting")
    },
    "lost_by_cause": _field("lost_by_cause", "packets", "cause"),
    "max_latency_ms": _field("max_latency_ms", "ms"),
    "present": _field("present", "1"),
}
USUAL = ("DRB.UEThpDl", "DRB.UEThpUl", "RRU.PrbTotDl", "RRU.PrbTotUl", "arrived", "lost", GRID)


def rollout(
    key: Array,
    scenario: Scenario | Preset,
    quantities: Sequence[str] = USUAL,
    *,
    slots: int = 100,
    cells: int = 1,
    config: SliceConfig | None = None,
    progress: Progress = no_progress,
    **schedulers: Any,
) -> "xr.Dataset":
    """Record the slots that `simulate_cells` counts after its warm-up. Call it from the host.

    Args:
        key: As for `simulate_cells`.
        scenario: A `Scenario`, or what `jaxran.preset` or `jaxran.load` gives.
        quantities: Names from `jaxran.rollouts.QUANTITIES`, and "grid" for who had each PRB.
        slots: How many slots of 1 ms to record.
        cells: How many. Coupled cells round up to whole networks.
        config: By default the preset's, or else `SliceConfig()`.
        progress: Told the cell-slots done.
        **schedulers: `embb`, `urllc`, `embb_up` and `urllc_up`, each a scheduler or its name.

    Returns:
        A dataset with a variable for each quantity, whose attribute `units` gives its unit. The
        dimensions are `cell`, `slot` and mostly `user`, which has the labels `flow` and `lane`.

    Example:
        data = rollout(key, jaxran.preset("factory"), ["DRB.UEThpDl", "grid"], slots=20)
    """
    import xarray as xr

    scenario, config, schedulers = unpacked(scenario, config, schedulers)
    names = tuple(dict.fromkeys([quantities] if isinstance(quantities, str) else quantities))
    for name in set(names) - {*QUANTITIES, GRID}:
        raise unknown("quantity", name, [*QUANTITIES, GRID])
    lanes, shape = structure_of(scenario).lanes, scenario.phy.largest_shape(scenario)
    checks.require(bool(names and lanes), "there must be a quantity to record, and a user")
    each = sum(lane.rows for lane in lanes) * (
        len(names) + len(CAUSES) * ("lost_by_cause" in names)
    )
    each += (GRID in names) * len(lanes) * MINI_SLOTS * 2 * max(shape.embb_prbs, shape.urllc_prbs)
    cells = checks.size("cells", cells, 1, MAX_CELLS)
    checks.size(
        "cells x slots", cells * checks.size("slots", slots, 1, MAX_VALUES), 1, MAX_VALUES // each
    )

    batch = Batch(cell_keys(key, 0, samples_for(cells, scenario)), scenario, config, **schedulers)
    _, kept = batch.record(slots, _Keep(names), progress)
    variables = {
        name: (
            ("cell", "slot", *QUANTITIES[name].dims),
            kept[name],
            {"units": QUANTITIES[name].unit},
        )
        for name in names
        if name != GRID
    }
    labels: dict[str, Any] = {
        "slot": np.arange(slots),
        "cell": np.arange(len(next(iter(kept.values())))),
    }
    labels |= {"cause": list(CAUSES)} if "lost_by_cause" in names else {}
    labels["flow"] = "user", np.concatenate([lane.by_row("name") for lane in lanes])
    labels["lane"] = "user", np.repeat([x.name for x in lanes], [x.rows for x in lanes])
    grid = scenario.phy.grid(scenario.as_floats(), config.fitted(scenario), batch.shape)
    for lane in (lane for lane in lanes if GRID in names):
        tick, prb = "mini_slot" if lane.mini_slots else "tti", f"{lane.name}_prb"
        for name in (f"{lane.name}_{what}" for what in ("owner", "retransmission", "punctured")):
            if name in kept:
                variables[name] = ("cell", "slot", tick, prb), kept[name], {}
        band = getattr(grid, clock_of(lane.name))
        widths = np.ones(len(band.usable)) if band.widths is None else np.asarray(band.widths)
        mhz = float(band.prb_mhz)  # a wider last group reaches further up
        labels[f"{lane.name}_center_mhz"] = (
            prb,
            np.asarray(band.center_mhz) + (widths - 1) * mhz / 2,
        )
        labels[f"{lane.name}_width_mhz"] = prb, widths * mhz
    return xr.Dataset(variables, labels)


@dataclasses.dataclass(frozen=True)
class _Keep:
    names: tuple[str, ...]

    def __call__(self, flows: Flows, played: Played, setup: Setup) -> dict[str, Array]:
        lanes, kept, first = setup.structure.lanes, {}, 0
        for name in (name for name in self.names if name != GRID):
            quantity, parts = QUANTITIES[name], []
            for lane in lanes:
                values = quantity.of(flows.lanes[lane.name], setup.band(lane.name))
                absent = jnp.nan if quantity.of is _delay else 0
                parts.append(
                    values if quantity.up in (None, lane.up) else jnp.full_like(values, absent)
                )
            joined = jnp.concatenate(widened(parts, width(parts)), axis=-2)
            kept[name] = joined if quantity.dims else joined.sum(axis=0)
        for lane in (lane for lane in lanes if GRID in self.names):
            grid = _grid(lane, played.up if lane.up else played, first)
            kept |= {f"{lane.name}_{what}": values for what, values in grid.items()}
            first += lane.rows
        return kept


def _grid(lane: Lane, played: Played, first: int) -> dict[str, Array]:
    """[ticks, prbs] of a lane whose first row is that user."""
    grid, ticks = {}, MINI_SLOTS if lane.mini_slots else len(played.time)
    if lane.mini_slots:
        owner, resent = played.urllc.sent.owner, played.urllc.resent
    else:
        sent, grid["punctured"] = played.embb.ttis, played.embb.punctured
        owner, resent = sent.sent.owner, sent.blocks and sent.blocks.attempts > 0
    again = jnp.zeros(owner.shape, bool)
    if resent is not None:
        again = (
            jnp.stack(
                [of_owner(jnp.int32(x)[:, None], y) for x, y in zip(resent, owner, strict=True)]
            )
            > 0
        )
    grid |= {
        "owner": jnp.where(owner >= 0, owner + first, -1).astype(jnp.int16),
        "retransmission": again,
    }
    return {name: jnp.broadcast_to(x, (ticks, *x.shape[1:])) for name, x in grid.items()}
