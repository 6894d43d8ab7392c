"""A smooth form of NR's downlink, through which gradients reach powers, margins and shares.

The users, the fading, the late reports and the packets are the real slot's. Each step that picks
one of several values takes their weighted mean in its place, and PRBs flow like a fluid. Arrays end
in an axis of cells.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran import checks
from jaxran.cell import fluid_queue, shares, slot
from jaxran.cell.draw import draw, keys_of
from jaxran.cell.lanes import Structure, structure_of
from jaxran.cell.setup import LaneSetup, Setup, set_up
from jaxran.cell.state import Dynamics
from jaxran.cell.timeline import MAX_SLOTS, Inputs, Program, checked, init, on_network
from jaxran.ops.cells import on_cells, shared, take, widened, width
from jaxran.radio import Nr
from jaxran.radio.grid import MINI_SLOTS, Shape
from jaxran.scenario import Scenario
from jaxran.slices import SliceConfig

_HALVINGS = 24  # of the range in which a level of shares is sought


class SmoothFlow(NamedTuple):
    """One flow's results. Every field is [users]."""

    throughput_mbps: Array
    loss: Array
    prb_share: Array


def simulate_smooth(
    key: Array, scenario: Scenario, config: SliceConfig, slots: int = 100
) -> dict[str, SmoothFlow]:
    """`simulate` on a smooth form of the NR link, for `jax.grad`. It takes no scheduler.

    Args:
        key: As for `simulate`, whose users, fading and packets it meets.
        scenario: With an `Nr` link and flows in the downlink. Its cells must not be coupled.
        config: How the band is sliced.
        slots: The length of the run, in slots of 1 ms.

    Returns:
        For each flow that has users, by its name, the [users] arrays `throughput_mbps`, `loss` and
        `prb_share`.

    Example:
        def loss(margin_db):
            changed = scenario.replace(**{"phy.urllc_margin_db": margin_db})
            return simulate_smooth(key, changed, config)["urllc"].loss.mean()

        jax.grad(loss)(2.0)
    """
    slots, structure = checks.size("slots", slots, 1, MAX_SLOTS), structure_of(scenario)
    checks.require(
        isinstance(scenario.phy, Nr), "phy must be nr: the papers' link is smooth as it is"
    )
    checks.require(
        not scenario.is_coupled, "interference must not be coupled: give neighbours a set load"
    )
    checks.require(not any(x.up for x in structure.lanes), "every flow must be in the downlink")
    exact = scenario.replace(**{"phy.cqi": "exact"})  # reports are quantised softly, later
    state, inputs, shape = checked(init(key, exact), exact, config, None, ())
    program = _program(structure_of(exact), shape, slots, scenario.phy.way("cqi"))  # type: ignore[attr-defined]
    lanes = checks.nan_unless(state.valid, on_network(program, exact, inputs, state.dynamics))
    return {
        member.name: SmoothFlow(*(values[lane.span(member.name)] for values in lanes[lane.name]))
        for lane in structure.lanes
        for member in lane.members
    }


@functools.lru_cache(maxsize=64)
def _program(structure: Structure, shape: Shape, slots: int, cqi: str) -> Program:
    @jax.jit
    def run(now: Dynamics, inputs: Inputs) -> dict[str, SmoothFlow]:
        now = widened(now, cells := width((now, inputs)))
        setup = set_up(now, *inputs, structure, shape)

        @jax.checkpoint
        def one_slot(carry: tuple[Dynamics, Any], unused: None) -> tuple[Any, dict[str, Any]]:
            now, drawn = draw(carry[0], keys_of(carry[0]), setup)
            (now, reported, _), waiting = slot.report(now, drawn, setup), carry[1]
            values: dict[str, Any] = {}
            if own := setup.lanes.get("urllc"):
                given = reported["urllc"], drawn["urllc"], now.slot, own, setup, cqi
                waiting, values["urllc"] = fluid_queue.play(waiting, *given)
            if own := setup.lanes.get("embb"):
                values["embb"] = _whole_band_mbps(now, reported["embb"], own)
            return (now._replace(slot=now.slot + 1), waiting), widened(values, cells)

        minis = structure.lane("urllc")
        values = lax.scan(one_slot, (now, minis and fluid_queue.empty(minis, cells)), length=slots)[
            1
        ]
        means, results, left = jax.tree.map(lambda x: x.mean(axis=0), values), {}, jnp.ones(1)
        if own := setup.lanes.get("urllc"):
            arrived, lost, used = means["urllc"]
            loss, band = jnp.minimum(lost / jnp.maximum(arrived, 1e-9), 1), own.link.band
            share = used * band.portion / (MINI_SLOTS * np.mean(own.lane.timing.can_send))
            results["urllc"] = SmoothFlow(
                arrived * (1 - loss) * own.rows.packet_bits / 1000, loss, share
            )
            apart = jnp.sum(band.usable & ~band.shared, axis=0) * band.portion
            beneath = setup.grid.embb.usable.sum(axis=0) * setup.grid.embb.portion
            left -= jnp.clip((share.sum(axis=0) - apart) / jnp.maximum(beneath, 1e-9), 0, 1)
        if own := setup.lanes.get("embb"):
            results["embb"] = _by_slot(means["embb"], left, own, setup)
        return widened(results, cells)

    return Program(run, run)  # `under_vmap` would differentiate the tables, which hold infinities


def _whole_band_mbps(now: Dynamics, reported: Array, own: LaneSetup) -> Array:
    """[rows] the rate that each user's report promises, were it alone."""
    link, phy = own.link._replace(slot=now.slot), own.link.scenario.phy
    offer = on_cells(phy, "embb_offer", now.lanes["embb"].phy, reported, link)
    widths = link.band.usable * (1.0 if link.band.widths is None else link.band.widths)
    return offer.prb_mhz * jnp.sum(widths * jnp.log2(1 + offer.gain * link.tables.even_w), axis=1)


def _by_slot(whole_mbps: Array, left: Array, own: LaneSetup, setup: Setup) -> SmoothFlow:
    """Users get equal shares of what is `left` of the band, as far as loads and slices allow."""
    lane, band, cells = own.lane, own.link.band, width(whole_mbps)
    present = 1 if own.rows.present is None else own.rows.present
    load_mbps = jnp.where(shared(lane.by_row("has_packets")), own.load_mbps, 1e9 * present)
    whole_mbps *= left
    wanted = jnp.minimum(load_mbps / jnp.maximum(whole_mbps, 1e-6), 1)
    limits = setup.shares or shares.Shares(*map(shared, ([0.0], [0.0], [1.0])))

    def taken(level: Array) -> Array:
        """[slices] by users who each take up to their slice's level."""
        own_level = take(level, shared(lane.by_row("slice")))
        return shares.by_slice(lane, jnp.minimum(wanted, own_level), len(level))

    everything = jnp.ones((len(limits.most), cells))
    floor = jnp.clip(taken(everything), limits.dedicated, limits.least)

    def granted(level: Array) -> Array:
        return jnp.clip(taken(level * everything), floor, limits.most)

    by_slice = granted(_level(lambda level: granted(level).sum(axis=0) - 1, jnp.ones(cells)))
    level = _level(lambda level: taken(level) - by_slice, everything)
    share = jnp.minimum(wanted, take(level, shared(lane.by_row("slice"))))
    loss = jnp.maximum(1 - share * whole_mbps / jnp.maximum(load_mbps, 1e-9), 0)
    is_loaded = shared(lane.by_row("has_packets")) & (load_mbps > 0)
    portion = band.usable.sum(axis=0) * band.portion * left
    return SmoothFlow(share * whole_mbps, jnp.where(is_loaded, loss, 0), share * portion)


def _level(excess: Any, ones: Array) -> Array:
    """Where a function that rises entry by entry passes 0, or else 1, with a true slope."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        is_over = lax.stop_gradient(excess(middle)) > 0
        return jnp.where(is_over, ends[0], middle), jnp.where(is_over, middle, ends[1])

    level = lax.fori_loop(0, _HALVINGS, halve, (0 * ones, ones))[1]
    value, slope = jax.jvp(excess, (level,), (ones,))
    slope = lax.stop_gradient(slope)
    return level - jnp.where((slope > 0) & (level < 1), value / jnp.maximum(slope, 1e-6), 0)
