"""More packets at once: tilts of Poisson, bursty and periodic traffic."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxran.ops import draws
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.radio.traffic.periodic import Clock
from jaxran.radio.traffic.poisson import leaders, poisson_counts
from jaxran.rare import tilts
from jaxran.rare.tilts import DIVERGENCES, Aim, Tilt
from jaxran.scenario import Scenario

_LENGTHS, _SHORT = 10, 5  # of windows; the short ones end at every mini-slot
_HIGHEST_MEAN = 45.0  # packets of a user in a mini-slot, for `poisson_counts`
_PUSHES = np.array([0.1, 0.3, 0.6, 0.9])  # the share of silent sources that is switched on
_ARCS, _GATHERED = np.array([1, 2, 4]), np.array([0.3, 0.6, 0.9])  # mini-slots; shares of users


class Counted(NamedTuple):
    """The packets in each window. Both fields are [users, windows]."""

    arrived: Array
    expected: Array  # under the plain law


class PoissonTilt(Tilt):
    """The load of a user, a cell or a network is multiplied in a window of mini-slots.

    With N packets where the plain law expects m, a factor k has the ratio k^N exp(-(k - 1) m).
    Each window has a ladder of factors, at the divergences m (k ln k - k + 1) of `DIVERGENCES`.
    """

    def __init__(self, model: Any, link: Link, slots: Array) -> None:
        super().__init__(model, link, slots)
        scenario = link.scenario
        self.ends, rung = _windows(scenario)
        longest = jnp.maximum(MINI_SLOTS * (slots - 1) - scenario.ages + 2, 1)
        self.lengths = jnp.maximum(jnp.round(longest ** (rung / (_LENGTHS - 1))), rung + 1)
        peak = getattr(model, "peak_to_mean", 1.0)
        self.mean = jnp.broadcast_to(scenario.loads_per_ms() * peak / MINI_SLOTS, link.users)
        cell = jnp.full_like(self.mean, self.mean.sum() * jnp.maximum(1 / peak, 0.5))
        scopes = [self.mean, cell] + [cell * scenario.network_cells] * bool(scenario.network_cells)
        expected = jnp.stack(scopes, axis=1)[..., None, None] * self.lengths[:, None]
        most = _HIGHEST_MEAN / jnp.maximum(self.mean.max(), 1e-12)
        self.factors = jnp.minimum(_factors(expected), most)  # [users, scopes, windows, ladder]

    @staticmethod
    def families(model: Any, scenario: Scenario) -> dict[str, int]:
        scopes = 2 + bool(scenario.network_cells)
        return {"packets": scopes * len(_windows(scenario)[0]) * len(DIVERGENCES)}

    @staticmethod
    def covers(model: Any, scenario: Scenario) -> bool:
        return True

    def start(self, key: Array, state: Any, aim: Aim) -> Any:
        nothing = jnp.zeros((self.link.users, len(self.ends)))
        return Counted(nothing, nothing)

    def step(self, key: Array, state: Any, aim: Aim, link: Link, left: Array) -> tuple[Any, Any]:
        return self.count(key, state, aim, left, jnp.ones((MINI_SLOTS, link.users), bool))

    def count(
        self, key: Array, counted: Counted, aim: Aim, left: Array, sending: Array
    ) -> tuple[Counted, Array]:
        """[7, users] the packets of the sources that are `sending`."""
        is_tilted, (scope, window, rung) = aim.choice("packets", *self.factors.shape[1:])
        before_end = MINI_SLOTS * left + np.arange(MINI_SLOTS)[::-1, None] - self.ends
        inside = (before_end >= 0) & (before_end < self.lengths)  # [7, windows]
        raised = self.mean * self.factors[:, scope, window, rung]
        plain, more = (poisson_counts(key, mean, self.link.users) for mean in (self.mean, raised))
        packets = jnp.where(is_tilted & inside[:, window, None] & aim.users(scope), more, plain)
        packets = jnp.where(sending, packets, 0)
        both = jnp.stack([packets, sending * self.mean])
        arrived, expected = jnp.einsum("kmu,mw->kuw", both, inside * 1.0, precision="highest")
        return Counted(counted.arrived + arrived, counted.expected + expected), packets

    def log_ratios(self, state: Any) -> dict[str, Array]:
        def scoped(values: Array) -> Array:
            values, scenario = tilts.by_scope(values), self.link.scenario
            if scenario.network_cells:
                values = jnp.hstack([values, tilts.over_network(values[:, 1:], scenario)])
            return values[..., None]

        arrived, expected = map(scoped, state)
        log_ratio = arrived * jnp.log(self.factors) - (self.factors - 1) * expected
        return {"packets": tilts.flat(log_ratio)}


class Bursting(NamedTuple):
    """The state of bursty sources."""

    on: Array  # [users]
    log_ratio: Array  # [users, windows, pushes] of each source's switching
    counted: Counted


class BurstsTilt(PoissonTilt):
    """Poisson's tilt, and one that switches sources on at the start of a window and keeps them on.

    A push r switches a silent source on with that chance, and then raises the share of time that
    it is on from p to p + r (1 - p).
    """

    @staticmethod
    def families(model: Any, scenario: Scenario) -> dict[str, int]:
        bursts = 2 * tilts.stretch_count(scenario) * len(_PUSHES)
        return PoissonTilt.families(model, scenario) | {"bursts": bursts}

    def start(self, key: Array, state: Any, aim: Aim) -> Any:
        shape = self.link.users, tilts.stretch_count(self.link.scenario), len(_PUSHES)
        return Bursting(state, jnp.zeros(shape), super().start(key, state, aim))

    def step(self, key: Array, state: Any, aim: Aim, link: Link, left: Array) -> tuple[Any, Any]:
        (on, log_ratio, counted), model = state, self.model
        switch_key, count_key = draws.slot_keys(key, jnp.int32(0), 2)
        forgotten = -jnp.expm1(-1 / (MINI_SLOTS * model.burst_ms * (1 - model.on_share)))
        starts, stops = forgotten * model.on_share, forgotten * (1 - model.on_share)
        windows, leader = tilts.stretches(link.scenario, self.slots)[:, None], self._leaders()
        pushes = jnp.where(left < windows, jnp.asarray(_PUSHES, float), 0)
        is_tilted, (scope, window, push) = aim.choice("bursts", 2, *pushes.shape)
        led = (leader == np.arange(link.users)[:, None]) & aim.users(scope)
        is_tilted &= led.any(axis=1)
        history = []
        for mini, draw in enumerate(draws.fine_uniform(switch_key, MINI_SLOTS, link.users)):
            room = jnp.where((left == windows - 1) & (mini == 0), 1 - starts, stops)
            plain = jnp.where(on, stops, starts)[:, None, None]  # the chance of switching
            tilted = jnp.where(on[:, None, None], stops * (1 - pushes), starts + pushes * room)
            switches = draw <= jnp.where(is_tilted, tilted[:, window, push], plain[:, 0, 0])
            kept = jnp.log1p(-tilted) - jnp.log1p(-plain)
            log_ratio += jnp.where(switches[:, None, None], jnp.log(tilted / plain), kept)
            on ^= switches
            history.append(on)
        counted, packets = self.count(count_key, counted, aim, left, jnp.stack(history)[:, leader])
        return Bursting(on, log_ratio, counted), packets

    def log_ratios(self, state: Any) -> dict[str, Array]:
        leader = self._leaders()
        leads = (leader == np.arange(len(leader)))[:, None, None]
        log_ratio = tilts.by_scope(jnp.where(leads, state.log_ratio, 0))[leader]
        return super().log_ratios(state.counted) | {"bursts": tilts.flat(log_ratio)}

    def _leaders(self) -> Array:
        return leaders(self.link.users, self.model.together_share)


class PeriodicTilt(Tilt):
    """A share of the cell's users get phases at which their cycles start in one short window."""

    @staticmethod
    def families(model: Any, scenario: Scenario) -> dict[str, int]:
        return {"phases": MINI_SLOTS * len(_ARCS) * len(_GATHERED)}

    @staticmethod
    def covers(model: Any, scenario: Scenario) -> bool:
        """A long jitter scatters the packets that the phases gathered."""
        return bool(model.jitter_ms * MINI_SLOTS <= max(scenario.ages / 2, 1))

    def start(self, key: Array, state: Any, aim: Aim) -> Any:
        link, clock, shares = self.link, state, jnp.asarray(_GATHERED, float)
        load = jnp.broadcast_to(link.scenario.loads_per_ms(), link.users)[:, None, None]
        ends = link.scenario.ages - 1 + np.arange(MINI_SLOTS)[:, None]
        opens = (self.slots - (ends + _ARCS) / MINI_SLOTS) * load % 1  # [users, ends, arcs] cycles
        width = jnp.where(load > 0, jnp.minimum(_ARCS * load / MINI_SLOTS, 1), 1)
        is_tilted, (end, arc, share) = aim.choice("phases", MINI_SLOTS, len(_ARCS), len(shares))
        joins, within = draws.uniform(key, 2, link.users)
        gathered = -(opens[:, end, arc] + within * width[:, 0, arc]) % 1
        phase = jnp.where(
            is_tilted & aim.user.any() & (joins < shares[share]), gathered, clock.phase
        )
        leader = leaders(link.users, self.model.together_share)
        phase = phase[leader]

        density = ((-phase[:, None, None] - opens) % 1 < width) / width
        log_ratio = jnp.log(1 - shares + shares * density[..., None])
        leads = (leader == np.arange(link.users))[:, None, None, None]
        sent = self.model.has_arrived(clock.key, clock.cycle, phase, link)
        return Clock(clock.key, clock.cycle, phase, sent), jnp.sum(leads * log_ratio, axis=0)

    def step(self, key: Array, state: Any, aim: Aim, link: Link, left: Array) -> tuple[Any, Any]:
        clock, log_ratio = state
        clock, packets = self.model(key, clock, link)
        return (clock, log_ratio), packets

    def log_ratios(self, state: Any) -> dict[str, Array]:
        _, log_ratio = state
        return {"phases": jnp.broadcast_to(log_ratio.ravel(), (self.link.users, log_ratio.size))}


def _windows(scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """Each window's end, in mini-slots before the episode's, and the rung of its length.

    A packet is lost a deadline after it arrives, so most windows end that much earlier.
    """
    lag = scenario.ages - 1
    if not lag:
        return np.arange(MINI_SLOTS), np.zeros(MINI_SLOTS, int)
    short = sorted({*range(lag, lag + MINI_SLOTS), *range(0, lag, -(-lag // 3))})
    long = sorted({0, lag, lag + 3, lag + 6})
    pairs = [(end, rung) for rung in range(_LENGTHS) for end in (short if rung < _SHORT else long)]
    ends, rungs = np.transpose(pairs)
    return ends, rungs


def _factors(expected: Array) -> Array:
    """[..., ladder] the k > 1 at which expected x (k ln k - k + 1) is each of `DIVERGENCES`."""
    wanted = jnp.asarray(DIVERGENCES, float) / jnp.maximum(expected, 1e-12)
    excess = jnp.sqrt(2 * wanted) + wanted
    for _ in range(tilts.NEWTON_STEPS):
        slope = jnp.log1p(excess)
        excess -= ((1 + excess) * slope - excess - wanted) / slope
    return 1 + excess
