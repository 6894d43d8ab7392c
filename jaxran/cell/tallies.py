"""What each slot adds to a lane's totals. Arrays end in an axis of cells."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell import delivery
from jaxran.cell.delivery import CAUSES, LONGEST_RUN
from jaxran.cell.lanes import EXACT_AGES, Lane, by_lane
from jaxran.cell.queues import YOUNG, is_long
from jaxran.cell.setup import LaneSetup, Setup
from jaxran.cell.slot import Played, seen_one_way
from jaxran.cell.state import Dynamics, LaneState
from jaxran.cell.ticks import Attempts, Packets
from jaxran.ops.cells import shared
from jaxran.ops.sums import (
    add_up,
    count_by_user,
    greatest,
    least,
    running_sum,
    total,
    total_by_user,
)
from jaxran.radio.grid import MINI_SLOTS
from jaxran.schedulers.problems import SATISFIED_AT


class Quantity(NamedTuple):
    """A total. A "peak" is the greatest of any slot, and an "end" is read when a run stops.

    A "rare" one is a count whose value in a slot is a `Rare`.
    """

    kind: Literal["mean", "count", "sum", "peak", "end", "rare"]
    shape: tuple[int, ...]


class Rare(NamedTuple):
    """A large array that is all zeros in most slots, which then need not work it out."""

    needed: Array
    value: Callable[[], Array]


def quantities(lane: Lane) -> dict[str, Quantity]:
    """What is kept of a lane."""
    rows = (lane.rows,)
    kinds: dict[str, Any] = {"prbs": "mean", "present": "end"}
    others = {"violations": Quantity("count", ()), "time": Quantity("mean", ())}
    if lane.mini_slots:
        others["power_w"] = Quantity("mean", ())
    else:
        kinds |= {"rate_mbps": "mean", "short": "mean", "surplus_mbps": "mean"}
        others |= dict.fromkeys(("blocks", "failed"), Quantity("count", ()))
        others["punctured"] = Quantity("mean", ())
        others |= {name: Quantity("count", (length,)) for name, length in _codings(lane).items()}
    if lane.some("has_packets"):
        kinds |= {"arrived": "count", "unserved": "mean", "backlog": "mean"}
        kinds |= {"chance": "sum", "drawn": "count"}
        kinds |= dict.fromkeys(("waiting", "waiting_bits", "packet_bits", "loss_target"), "end")
        others["lost"] = Quantity("count", (len(CAUSES), *rows))
        if lane.draws_errors:
            kinds["extrapolated"] = "sum"
        if lane.rules.cces:
            others["control_chance"] = Quantity("sum", (2, *rows))
        others["later"] = Quantity("count", (_young_bins(lane), *rows))
        if lane.is_segmented:
            kinds |= {"progress_bits": "sum", "unfinished_mbps": "end"}
        if lane.some("sizes_vary"):
            kinds |= dict.fromkeys(("arrived_bits", "delivered_bits", "lost_bits"), "sum")
        if is_long(lane):
            kinds |= {"excess_age": "sum", "excess_pace": "sum", "oldest": "peak"}
            others["much_later"] = Quantity("rare", (len(lane.bins) - 1 - YOUNG, *rows))
        if lane.some("survives"):
            kinds["down"] = "sum"
            others["runs"] = Quantity("count", (LONGEST_RUN, *rows))
    return {name: Quantity(kind, rows) for name, kind in kinds.items()} | others


def tally(
    begun: dict[str, Array], after: Dynamics, played: Played, setup: Setup
) -> dict[str, dict[str, Any]]:
    """One slot's values, by lane. `begun` is what was `under_way` before it."""
    values: dict[str, dict[str, Any]] = {}
    for up, own in ((False, played), (True, played.up)):
        if own is not None:
            values |= by_lane(_of_one_way(seen_one_way(after, up), own, setup.one_way(up)), up)
    for name, bits in under_way(after, setup).items():
        values[name]["progress_bits"] = bits - begun[name]
    return values


def under_way(now: Dynamics, setup: Setup) -> dict[str, Array]:
    """[rows] the bits that are sent of packets not yet settled, in each lane that cuts packets."""

    def bits(state: LaneState, own: LaneSetup) -> Array:
        first, queue = delivery.first_alive(state.ledger), state.queue
        return own.queues.bits_between(queue, first, queue.head) + queue.sent_bits

    cutting = {k: x for k, x in setup.lanes.items() if x.lane.is_segmented and x.sources}
    return {name: bits(now.lanes[name], own) for name, own in cutting.items()}


def _of_one_way(after: Dynamics, played: Played, setup: Setup) -> dict[str, Any]:
    values: dict[str, dict[str, Any]] = {}
    for name, own in setup.lanes.items():
        packets: Any
        if own.lane.mini_slots:
            values[name], minis = _of_mini_slots(played, setup), played.urllc
            packets, attempts = minis.packets, minis.attempts
        else:
            values[name], received = (
                _of_slots(played, after.lanes[name], own, setup),
                played.embb.received,
            )
            packets, attempts = received.packets, received.attempts
        if packets is not None:
            values[name] |= _of_packets(packets, attempts, after.lanes[name], own)
    return values


def endings(now: Dynamics, setup: Setup) -> dict[str, dict[str, Any]]:
    """The values of the kind "end", by lane."""
    return {name: _ending(now.lanes[name], own) for name, own in setup.lanes.items()}


def _ending(state: LaneState, own: LaneSetup) -> dict[str, Any]:
    values = {"present": shared(1.0) if own.rows.present is None else own.rows.present}
    queue, ledger, queues = state.queue, state.ledger, own.queues
    if queue is None or ledger is None:
        return values
    end = queues.length(queue, 0)
    values["waiting"] = _in_system(state, own)
    values["waiting_bits"] = queues.bits_between(queue, ledger.settled, end)
    if queue.starts is None:
        values["waiting_bits"] = values["waiting"] * own.rows.packet_bits
    if queue.sent_bits is not None:
        age = queues.age(queue, queue.head) if ledger.oldest is None else ledger.oldest
        values["unfinished_mbps"] = queue.sent_bits * _pace(own.lane, jnp.maximum(age, 0)) / 1000
    return values | {"packet_bits": own.rows.packet_bits, "loss_target": own.rows.loss_target}


def by_cause(packets: Packets, axis: int) -> Array:
    """The packets lost in each tick, with a new axis of `CAUSES`."""
    fate = packets.fate
    grant, feedback = (
        (0, 0) if packets.to_control is None else jnp.unstack(packets.to_control, axis=axis)
    )
    unsent = {
        cause: 0 if (lost := getattr(packets, f"for_{cause}")) is None else lost
        for cause in ("power", "timing", "request", "cces")
    }
    each = unsent | {
        "prbs": fate.expired - sum(unsent.values()),
        "buffer": packets.admitted.refused,
    }
    each |= {"decoding": fate.undecoded - grant - feedback, "grant": grant, "feedback": feedback}
    return jnp.stack(jnp.broadcast_arrays(*(each[cause] for cause in CAUSES)), axis)


def expected_by_cause(total: dict[str, Array], axis: int) -> Array:
    """A lane's packets lost by cause, with the chances of failures in place of their draws."""
    each = dict(zip(CAUSES, jnp.unstack(total["lost"], axis=axis), strict=True))
    each["decoding"] = each["decoding"] - total["drawn"] + total["chance"]
    if "control_chance" in total:
        each["grant"], each["feedback"] = jnp.unstack(total["control_chance"], axis=axis)
    return jnp.stack([*each.values()], axis)


def delivered_by_age(packets: Packets, ages: np.ndarray, own: LaneSetup, queue: Any) -> Array:
    """[ticks, ages, rows] the packets delivered at these ages or later."""
    later = delivery.by_age(packets.fate, ages, own.queues, queue)
    if packets.by_age is None:
        return later
    as_sent = packets.by_age[:, ages]  # a rule of one's own may send any packet first
    return jnp.where(as_sent[:, :1] == packets.fate.delivered[:, None], as_sent, later)


def middle_age(age: Any) -> Any:
    """The mean of the ages in the bin of each age."""
    xp: Any = np if isinstance(age, np.ndarray) else jnp
    width = xp.where(age < EXACT_AGES, 1, 2.0 ** (xp.frexp(1.0 * age)[1] - 4))
    return xp.floor(age / width) * width + (width - 1) / 2


def _of_slots(played: Played, after: LaneState, own: LaneSetup, setup: Setup) -> dict[str, Any]:
    assert played.embb is not None
    ttis, received, _, punctured = played.embb
    weight, time = setup.grid.tti_weight[:, None], played.time[:, None]
    band = own.link.band
    widths = 1.0 if band.widths is None else band.widths
    prbs = jnp.maximum(total(band.usable, widths, 0), 1)
    surplus_mbps = received.rate_mbps - SATISFIED_AT * own.rows.min_rate_mbps
    if received.packets is not None:  # a user whose queue ran dry wanted no more
        is_dry = shared(own.lane.by_row("has_packets")) & (
            least(backlogs(received.packets, after, own)[1]) == 0
        )
        surplus_mbps = jnp.where(is_dry, jnp.maximum(surplus_mbps, 0), surplus_mbps)
    kept = time * (1 - punctured) * widths
    if len(ttis.sent.owner) == 1:
        kept = add_up(kept)[None]
    each = zip(ttis.sent.owner, kept, strict=True)
    held = sum(total_by_user(owner, share, own.lane.rows) for owner, share in each)
    codes = {
        "by_mcs": received.mcs,
        "by_rank": None if received.rank is None else received.rank - 1,
    }
    return {
        **{name: _counts(codes[name], length) for name, length in _codings(own.lane).items()},
        "prbs": held * band.portion,
        "violations": add_up(jnp.int32(ttis.sent.violation)),
        "time": add_up(played.time),
        "rate_mbps": add_up(weight * received.rate_mbps),
        "short": add_up(weight * (surplus_mbps < 0)),
        "surplus_mbps": add_up(weight * surplus_mbps),
        "blocks": add_up(received.blocks),
        "failed": add_up(received.failed),
        "punctured": add_up(add_up(time * punctured) * widths) / prbs,
    }


def _codings(lane: Lane) -> dict[str, int]:
    """The lengths of the counts of first attempts."""
    lengths = {"by_mcs": lane.rules.mcs_entries, "by_rank": lane.rules.layers}
    return {name: length for name, length in lengths.items() if length > 1}


def _counts(codes: Array | None, length: int) -> Array:
    """[length] of each of [ticks, rows] codes. A link of one's own may give none."""
    return shared(0) if codes is None else count_by_user(jax.lax.collapse(codes, 0, 2), length)


def _in_system(state: LaneState, own: LaneSetup) -> Array:
    """[rows] the packets that are neither delivered nor lost."""
    ledger = state.ledger
    return own.queues.length(state.queue, ledger.settled) - (
        0 if ledger.gone is None else ledger.gone
    )


def backlogs(packets: Packets, after: LaneState, own: LaneSetup) -> tuple[Array, Array]:
    """[ticks, rows] the packets in the system after each tick's arrivals, and at its end.

    They are counted back from the slot's end. To read the earlier history would copy all of it.
    """
    fate, end = packets.fate, _in_system(after, own)
    gone = fate.delivered + fate.undecoded + fate.expired
    grown = running_sum(packets.arrived - packets.admitted.refused - gone)
    left = end - grown[-1] + grown
    return left + gone, left


def _of_mini_slots(played: Played, setup: Setup) -> dict[str, Any]:
    sent: Any = played.urllc.sent
    covered = add_up(played.time[:, None] * played.overlap)
    return {
        "prbs": add_up(covered[:, None] * sent.prbs_held) * setup.grid.urllc.portion,
        "violations": add_up(jnp.int32(sent.violation)),
        "time": add_up(played.time),
        "power_w": add_up(sent.power_w) * setup.grid.urllc_time / MINI_SLOTS,
    }


def _of_packets(
    packets: Packets, attempts: Attempts | None, after: LaneState, own: LaneSetup
) -> dict[str, Any]:
    lane, fate = own.lane, packets.fate

    def later(ages: np.ndarray) -> Array:
        return add_up(delivered_by_age(packets, ages, own, after.queue))

    values = {
        "arrived": add_up(packets.arrived),
        "lost": by_cause(jax.tree.map(add_up, packets._replace(by_age=None)), axis=0),
        "unserved": add_up(jnp.int32(fate.expired + fate.undecoded + packets.admitted.refused > 0))
        / lane.timing.ticks,
        "backlog": add_up(backlogs(packets, after, own)[0]) / lane.timing.ticks,
        "later": later(lane.bins[: _young_bins(lane)]),
        "chance": add_up(fate.delivered) * (own.link.scenario.block_error * lane.mini_slots),
        "drawn": 0 * packets.arrived[0],
    }
    if attempts is not None:
        values["chance"] = add_up(attempts.error * attempts.last)
        values["drawn"] = add_up(attempts.failed * attempts.last)
        values["extrapolated"] = add_up(_extrapolated(attempts))
    if attempts is not None and attempts.to_control is not None:
        values["drawn"] -= add_up(attempts.to_control[:, 0])
        values["control_chance"] = add_up(attempts.control_chance)
    if fate.delivered_bits is not None:
        lost_bits = fate.passed_bits - fate.delivered_bits + packets.admitted.refused_bits
        values["arrived_bits"] = add_up(packets.admitted.bits)
        values |= {"delivered_bits": add_up(fate.delivered_bits), "lost_bits": add_up(lost_bits)}
    if fate.oldest is not None:  # the first packet of each tick counts at its exact age
        age = jnp.where(fate.delivered > 0, fate.oldest, 0)
        middle = middle_age(age)
        values["excess_age"] = add_up(age - middle)
        values["excess_pace"] = add_up(_pace(lane, age) - _pace(lane, middle))
        values["oldest"] = greatest(age)
        is_old = (age >= YOUNG) | lane.own_queue
        values["much_later"] = Rare(is_old, lambda: later(lane.bins[YOUNG:-1]))
    if fate.down is not None:
        lengths = shared(np.arange(1, LONGEST_RUN + 1)[:, None])
        values["down"] = add_up(fate.down)
        values["runs"] = add_up(
            jnp.int32(jnp.minimum(fate.ended_run, LONGEST_RUN)[:, None] == lengths)
        )
    return values


def _extrapolated(attempts: Attempts) -> Array:
    """[ticks, rows] the expected losses that no measured curve covers. None covers a grant."""
    on_the_curve, missed = attempts.error * attempts.last, jnp.zeros(())
    if attempts.control_chance is not None:
        missed, misread = jnp.unstack(attempts.control_chance, axis=1)
        on_the_curve += misread
    return missed + jnp.where(attempts.is_extrapolated, on_the_curve, 0)


def _young_bins(lane: Lane) -> int:
    """The bins of "later", which counts the packets delivered in each bin or a later one."""
    return YOUNG if is_long(lane) else len(lane.bins) - 1


def _pace(lane: Lane, age: Any) -> Any:
    """1 over the mean latency at that age."""
    return 1 / (lane.timing.latency_ms(age) - lane.timing.spread_ms / 2)
