"""The flows that a study judges, and what is known of them before any run."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran import checks
from jaxran.cell.lanes import structure_of
from jaxran.cell.state import Dynamics, reader
from jaxran.scenario import Scenario


class Question(NamedTuple):
    """A flow's loss, or its unavailability: the losses in runs that outlast its survival time."""

    flow: str
    of_outages: bool = False


class Senders(NamedTuple):
    """One flow's users in some drops. The fields are [drops, cells, users]."""

    loads: np.ndarray  # packets per ms
    present: np.ndarray  # false for a row that holds no user
    position_m: np.ndarray  # with a last axis of 2; NaN without a layout


def with_packets(scenario: Scenario) -> list[str]:
    """The flows that have packets, and room for users."""
    rows = scenario.rows()
    return [name for name, flow in scenario.all_flows().items() if flow.has_packets and rows[name]]


def judged(scenario: Scenario) -> list[str]:
    """`with_packets`, the flow named urllc first. If none has users, it is one that has none."""
    names = with_packets(scenario)
    names = names or [name for name, flow in scenario.all_flows().items() if flow.has_packets][:1]
    checks.require(bool(names), "every flow is a full buffer, so there is no loss to judge")
    return sorted(names, key=lambda name: name != "urllc")


def questions(scenario: Scenario) -> list[Question]:
    """Each judged flow's loss, and then the outages of those that have a survival time."""
    names, flows = judged(scenario), scenario.all_flows()
    surviving = (name for name in names if flows[name].survival_ms is not None)
    return [*map(Question, names), *(Question(name, True) for name in surviving)]


def undrawn(scenario: Scenario, name: str) -> Any:
    """`FlowMetrics.undrawn` for each packet delivered: a loss that no config goes below."""
    return scenario.undrawn_error() * scenario.all_flows()[name].mini_slots


def deadlines_ms(scenario: Scenario, question: Question) -> np.ndarray:
    """The end of each of a flow's bins of latencies, up to its deadline. Outages have the last."""
    name = question.flow
    if question.of_outages:
        return deadlines_ms(scenario, Question(name))[-1:]
    if (lane := structure_of(scenario).lane_of(name)) is None:
        return np.array([scenario.phy.timing().first_ms])
    life = lane.by_row("life")[lane.span(name)][0] or lane.bins[-1]
    return lane.timing.latency_ms(np.minimum(lane.bins[1:], life)[lane.bins[:-1] < life] - 1)


def senders(drop: Dynamics, scenario: Scenario) -> dict[str, tuple[Array, ...]]:
    """The fields of `Senders` in one cell, for each flow that has packets."""
    read, found = reader(scenario.as_floats()), dict[str, tuple[Array, ...]]()
    for lane in read.structure.lanes:
        link = read.of_lane(lane, drop.channels())
        present, loads = read.rows(lane, link).present, jnp.zeros(lane.rows)
        present = jnp.broadcast_to(True if present is None else present, lane.rows)
        for source in read.sources(lane, link):
            loads = loads.at[source.rows].set(source.link.load_per_ms)
        spans = {m.name: lane.span(m.name) for m in lane.members if m.has_packets}
        place_m = link.channel.position_m if scenario.layout else jnp.full((lane.rows, 2), jnp.nan)
        found |= {k: ((loads * present)[at], present[at], place_m[at]) for k, at in spans.items()}
    return found
