"""From flows' settings to arrays with a row for each user, and to what each model is told.

These functions serve one cell, or a scenario whose arrays end in an axis of cells.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.cell.lanes import Home, Lane, Member, Structure, clock_of, is_up
from jaxran.flows import Flow, owner_of
from jaxran.ops.cells import MaybeNone
from jaxran.radio.model import Link
from jaxran.radio.traffic import Traffic
from jaxran.scenario import Scenario

_SEGMENT_BITS = 512  # at most. In mini-slots a longer packet is cut into equal segments.


class Rows(NamedTuple):
    """What a lane's flows need. Each is [rows], or [] if the lane has one flow."""

    packet_bits: Array  # the mean
    unit_bits: Array  # of what a mini-slot's scheduler counts: a packet, or a segment of one
    buffer_bits: Array | MaybeNone
    min_rate_mbps: Array
    loss_target: Array
    priority: Array
    survived: Array | MaybeNone  # packets in a row that may be lost
    present: Array | MaybeNone  # false for a row that holds no user


class Source(NamedTuple):
    """One call of a traffic model, for all the flows of a lane that have its kind."""

    model: Any
    link: Link
    rows: np.ndarray  # in the lane


class Reader(NamedTuple):
    """Reads a scenario's flows."""

    scenario: Scenario
    structure: Structure

    def link(self, name: str, users: int, **fields: Any) -> Link:
        """What all models of the lane or the home of that name are told."""
        clock, up, zero = clock_of(name), is_up(name), self._like(0, jnp.int32)
        timing = self.scenario.timing(clock == "urllc", up)
        link = Link(self.scenario, clock, users, zero, tick=zero, cells=self.structure.cells)
        link = link._replace(ticks=timing.ticks, lead_ms=timing.lead_ms, up=up)
        return link._replace(most_prbs=self.most_prbs(name))._replace(**fields)

    def most_prbs(self, name: str) -> int:
        """The most PRBs that any config gives a lane."""
        return getattr(self.scenario.phy.largest_shape(self.scenario), f"{clock_of(name)}_prbs")

    def of_home(self, home: Home, channel: Any = None) -> Link:
        """For the models of channel and fading."""
        before = self.structure.homes[: self.structure.homes.index(home)]
        return self.link(
            home.name,
            home.users,
            channel=channel,
            distances_m=self.optional(home.flows, lambda flow: flow.distances_m, np.nan),
            speed_kmh=self.optional(home.flows, lambda flow: flow.speed_kmh, np.nan),
            most_prbs=sum(map(self.most_prbs, home.read)),
            first_user=sum(other.users for other in before),
        )

    def of_lane(self, lane: Lane, channels: dict[str, Any]) -> Link:
        """For the phy, the model of interference and the scheduler."""
        channel = channels.get(lane.name)
        if self.scenario.layout is not None:
            rows = {name: placed._replace(cell=None) for name, placed in channels.items()}
            channel = gathered(lane, rows)._replace(cell=next(iter(channels.values())).cell)
        unit_bytes = self.by_row(_counts(lane.members), _unit_bits) / 8
        told = {"channel": channel, "packet_bytes": unit_bytes, "cces": lane.rules.cces}
        return self.link(lane.name, lane.rows, **told)

    def rows(self, lane: Lane, link: Link) -> Rows:
        """A lane's needs, given its link."""
        counts, flows = _counts(lane.members), self.scenario.all_flows()
        present = getattr(link.channel, "present", None) if self.structure.cells else None
        owners = [(owner_of(name, flows), rows) for name, rows in counts]
        if (active := self.optional(owners, lambda flow: flow.active_users, np.inf)) is not None:
            place = np.concatenate([np.arange(rows) for _, rows in counts])
            is_active = place.reshape(-1, *[1] * self._axes()) < active
            present = is_active if present is None else present & is_active
        least_mbps = self.by_row(counts, lambda f: _times(f.min_rate_mbps, f.min_rate_factors))

        def survived(flow: Flow) -> Any:
            return None if flow.survival_ms is None else flow.survival_ms * self._load(flow, link)

        return Rows(
            packet_bits=self.by_row(counts, _packet_bits),
            unit_bits=8 * link.packet_bytes,
            buffer_bits=self.optional(counts, lambda f: _times(f.buffer_bytes, 8, None), np.inf),
            min_rate_mbps=least_mbps if present is None else least_mbps * present,
            loss_target=self.by_row(counts, Flow.target),
            priority=self.by_row(counts, Flow.rank),
            survived=self.optional(counts, survived, np.inf),
            present=present,
        )

    def sources(self, lane: Lane, link: Link) -> list[Source]:
        """The calls that bring a lane's packets, given its link."""
        flows = self.scenario.all_flows()
        kinds: dict[Any, list[Member]] = {}
        for member in (member for member in lane.members if member.has_packets):
            model = flows[member.name].model
            is_ours = isinstance(model, Traffic) and type(model).__module__.startswith("jaxran.")
            kinds.setdefault(jax.tree.structure(model) if is_ours else member.name, []).append(
                member
            )

        def source(members: list[Member]) -> Source:
            counts, models = _counts(members), [flows[member.name].model for member in members]
            users, load = (
                sum(x.rows for x in members),
                self.by_row(counts, lambda f: self._load(f, link)),
            )
            model, scenario = models[0], self.scenario
            if len(members) > 1:
                model = jax.tree.map(lambda *values: self._joined(counts, values), *models)
            elif scenario.flows is not None:  # a model may ask the scenario for URLLC's loads
                factors = jnp.broadcast_to(load, (users, *load.shape[load.ndim - self._axes() :]))
                own = {"urllc_packets_per_ms": self._like(1.0), "load_factors": factors}
                scenario = scenario.unchecked(urllc_users=users, **own)
            flow_users = tuple(member.rows for member in members)
            told = link._replace(
                scenario=scenario, users=users, load_per_ms=load, flow_users=flow_users
            )
            rows = np.concatenate([np.arange(lane.rows)[lane.span(x.name)] for x in members])
            return Source(model, told, rows)

        return [source(members) for members in kinds.values()]

    def loads_per_ms(self, lane: Lane, sources: Sequence[Source]) -> Array:
        """[rows] each user's mean packets a ms, from the lane's sources; 0 for a full buffer."""
        each = [source.link.load_per_ms for source in sources]
        loads = jnp.zeros((lane.rows, *self._cells([self._like(0), *each])))
        for source in sources:
            loads = loads.at[source.rows].set(source.link.load_per_ms)
        return loads

    def by_row(self, counts: Sequence[tuple[str, int]], value: Callable[[Flow], Any]) -> Array:
        """[rows] a value of each of these flows, or [] if one flow has one value."""
        flows = self.scenario.all_flows()
        return self._joined(counts, [value(flows[name]) for name, _ in counts])

    def optional(self, counts: Sequence[tuple[str, int]], value: Any, unset: float) -> Array | None:
        """`by_row` for a value that a flow may leave unset, or None if all do."""
        flows = self.scenario.all_flows()
        values = [value(flows[name]) for name, _ in counts]
        if all(each is None for each in values):
            return None
        return self._joined(counts, [unset if each is None else each for each in values])

    def _joined(self, counts: Sequence[tuple[str, int]], values: Sequence[Any]) -> Array:
        arrays = [
            self._like(x) if isinstance(x, int | float) else jnp.asarray(x, float) for x in values
        ]
        if len(arrays) == 1:
            return arrays[0]
        cells, each = self._cells(arrays), zip(arrays, counts, strict=True)
        return jnp.concatenate([jnp.broadcast_to(x, (rows, *cells)) for x, (_, rows) in each])

    def _load(self, flow: Flow, link: Link) -> Any:
        load = _times(flow.load_per_ms(), flow.load_factors)
        if flow.cell_load_factors is None:
            return load
        return load * jnp.take_along_axis(flow.cell_load_factors, link.channel.cell[None], 0)[0]

    def _cells(self, arrays: Sequence[Array]) -> tuple[int, ...]:
        return jnp.broadcast_shapes(*(x.shape[x.ndim - self._axes() :] for x in arrays))

    def _axes(self) -> int:
        return jnp.ndim(self.scenario.power_w)

    def _like(self, value: float, dtype: Any = float) -> Array:
        return jnp.full((1,) * self._axes(), value, dtype)


def gathered(lane: Lane, by_home: dict[str, Any]) -> Any:
    """The rows of a lane, from trees that have a row for each user of a home."""
    runs: list[list[Any]] = []
    for member in lane.members:
        if runs and runs[-1][0] == member.home and runs[-1][2] == member.first:
            runs[-1][2] += member.rows
        else:
            runs.append([member.home, member.first, member.first + member.rows])
    parts = [jax.tree.map(lambda x, a=a, b=b: x[a:b], by_home[home]) for home, a, b in runs]
    return jax.tree.map(lambda *each: jnp.concatenate(each), *parts)


def _counts(members: Sequence[Member]) -> list[tuple[str, int]]:
    return [(member.name, member.rows) for member in members]


def _times(value: Any, factors: Any, unset: Any = 0.0) -> Any:
    if value is None:
        return unset
    return value if factors is None else value * factors


def _packet_bits(flow: Flow) -> Any:
    bits = 8 * flow.mean_bytes()
    return bits if flow.whole_packets or not flow.has_packets else _rounded(jnp.round, bits)


def _unit_bits(flow: Flow) -> Any:
    bits = _packet_bits(flow)
    if flow.whole_packets or not flow.mini_slots:
        return bits
    return _rounded(jnp.ceil, bits / _rounded(jnp.ceil, bits / _SEGMENT_BITS))


def _rounded(how: Callable[[Any], Any], value: Any) -> Any:
    """A whole number of at least 1. A default is a plain number, and stays one."""
    if isinstance(value, float):
        return max(float(getattr(np, how.__name__)(value)), 1.0)
    return jnp.maximum(how(value), 1)
