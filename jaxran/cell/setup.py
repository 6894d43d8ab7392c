"""What stays fixed while one config is in force. Arrays end in an axis of cells."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxran.cell import air
from jaxran.cell.beams import Steering
from jaxran.cell.lanes import Lane, Structure, clock_of, is_up, one_way
from jaxran.cell.links import Reader, Rows, Source
from jaxran.cell.margin import puncture_margin
from jaxran.cell.placing import Order
from jaxran.cell.queues import Queues
from jaxran.cell.shares import Shares, shares_of
from jaxran.cell.state import Dynamics
from jaxran.ops.cells import MaybeNone, each_cell, on_cells, take, widened, width
from jaxran.radio.grid import Band, Grid, Shape
from jaxran.radio.model import Link, hook
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig


class LaneSetup(NamedTuple):
    """One lane's part of it."""

    lane: Lane
    link: Link  # with the phy's tables
    rows: Rows
    queues: Queues
    sources: list[Source]  # each link has its model's tables
    load_mbps: Array  # [rows] the mean rate of each user's packets; 0 for a full buffer
    scheduler: Any
    per_noise_w: Array  # [] 1 over the noise on a PRB
    margin: Array  # [prbs] to set aside for punctures
    gains: Array | MaybeNone  # from the other cells, as `air.Listener` or the uplink takes them
    power_offset_db: Any = 0.0  # [] in the uplink, what the station's own power adds to its gains
    order: Order | MaybeNone = None  # if each grant must be one run
    steering: Steering | MaybeNone = None  # if its users hear coupled cells through their beams


class Setup(NamedTuple):
    """The grid, and every table."""

    structure: Structure
    scenario: Scenario
    grid: Grid
    homes: dict[str, Link]  # each with the fading's tables
    lanes: dict[str, LaneSetup]
    shares: Shares | MaybeNone
    keeps_record: bool  # whether a `Slot` will be made of each slot
    uplink_grid: Grid | MaybeNone = None

    def one_way(self, up: bool) -> "Setup":
        """One direction's grid, and its lanes by their clocks."""
        return self._replace(
            grid=self.uplink_grid if up else self.grid, lanes=one_way(self.lanes, up)
        )

    def band(self, lane: str) -> Band:
        """The band of the lane of that name."""
        return getattr(self.uplink_grid if is_up(lane) else self.grid, clock_of(lane))


def set_up(
    now: Dynamics,
    scenario: Scenario,
    config: SliceConfig,
    schedulers: Mapping[str, Any],
    structure: Structure,
    shape: Shape,
    keeps_record: bool = False,
) -> Setup:
    """Derive the grid and the tables, from a scenario of floats and a fitted config."""
    read, channels = Reader(scenario, structure), now.channels()
    grid = _grid(lambda site, split: site.phy.grid(site, split, shape), scenario, config)
    shares = shares_of(config.slices_in(scenario)) if structure.slices else None
    setup = Setup(structure, scenario, grid, {}, {}, shares, keeps_record)
    if any(lane.up for lane in structure.lanes):
        back = _grid(lambda site, split: site.phy.uplink_grid(site, split), scenario, config)
        setup = setup._replace(uplink_grid=back)

    def on(band: Band, link: Link, model: Any, centers: Array | None = None) -> Link:
        link = link._replace(
            band=band, prb_center_mhz=band.center_mhz if centers is None else centers
        )
        return (
            link._replace(tables=on_cells(model, "tables", link)) if hook(model, "tables") else link
        )

    def home_link(home: Any) -> Link:
        by_lane = [setup.band(name).center_mhz for name in home.read]
        centers = jnp.concatenate(widened(by_lane, width(by_lane)))
        link = read.of_home(home, channels[home.name])
        return on(setup.band(home.name), link, scenario.fading, centers)

    def lane_setup(lane: Lane) -> LaneSetup:
        band, plain = setup.band(lane.name), read.of_lane(lane, channels)
        rows, margin, gains = read.rows(lane, plain), jnp.zeros_like(band.center_mhz[:, :1]), None
        is_harmed = "harm" not in getattr(scenario.phy, "ignores", ()) and structure.lane("urllc")
        if is_harmed and not lane.mini_slots:
            margin = each_cell(puncture_margin, scenario, grid, rows.min_rate_mbps)
        offset_db: Any = 0.0
        steering = None
        if structure.cells and lane.up:
            gains = plain.channel.neighbours
            offsets_db = each_cell(lambda layout: layout.power_offsets_db(), scenario.layout)
            if offsets_db is not None:
                gains, offset_db = (
                    gains / 10 ** (offsets_db / 10),
                    take(offsets_db, plain.channel.cell),
                )
        elif structure.network_cells:
            gains = air.arranged(plain.channel.neighbours, structure.network_cells)
            if plain.channel.beams is not None and air.is_plain(scenario, band):
                steering = Steering.of(plain.channel.beams)
        sources, present = read.sources(lane, plain), 1 if rows.present is None else rows.present
        return LaneSetup(
            lane=lane,
            link=on(band, plain, scenario.phy),
            rows=rows,
            queues=Queues(lane, rows, scenario.queue),
            sources=[s._replace(link=on(band, s.link, s.model)) for s in sources],
            load_mbps=read.loads_per_ms(lane, sources) * rows.packet_bits / 1000 * present,
            scheduler=schedulers[lane.name],
            per_noise_w=10 ** (-band.noise_dbw / 10),
            margin=margin,
            gains=gains,
            power_offset_db=offset_db,
            order=Order.of(band, lane.rules.bundle) if lane.rules.bundle else None,
            steering=steering,
        )

    return setup._replace(
        homes={home.name: home_link(home) for home in structure.homes},
        lanes={lane.name: lane_setup(lane) for lane in structure.lanes},
    )


def _grid(lay_out: Callable[..., Grid], scenario: Scenario, config: SliceConfig) -> Grid:
    """The grid, in which what no cell's setting can change is shared among the cells."""
    grid = each_cell(lay_out, scenario, config)
    is_fixed = width(config) == 1 or scenario.phy.fixed_numerology() is not None
    varying = {"noise_dbw", "budget_w"}
    if width(config) > 1:
        varying |= {"usable", "shared", "widths", "above_share"}

    def narrowed(path: Any, values: Array) -> Array:
        return values[..., :1] if is_fixed and path[-1].name not in varying else values

    return jax.tree.map_with_path(narrowed, grid)
