"""More packets at once: tilts of Poisson and bursty traffic."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxran.ops import draws
from jaxran.radio.grid import MINI_SLOTS
from jaxran.radio.model import Link
from jaxran.radio.traffic import leaders
from jaxran.radio.traffic.poisson import inverted, upper_tails
from jaxran.rare import tilts
from jaxran.rare.tilts import Aim, Tilt
from jaxran.scenario import Scenario

# Kullback and Leibler's, in nats: about minus the log of the chance of what an option brings about
_DIVERGENCES = np.array([1.5, 2.7, 3.9, 5.0, 6.0, 7.0, 8.2, 11.0]) ** 2 / 2
_LENGTHS, _SHORT = 10, 5  # of windows; the short ones end at every mini-slot
_HIGHEST_MEAN = 45.0  # packets of a user in a mini-slot, within `upper_tails`
_PUSHES = np.array([0.1, 0.3, 0.6, 0.9])  # the share of silent sources that is switched on


class Counted(NamedTuple):
    """The packets in each window, and the law of the episode's own."""

    arrived: Array  # [users, windows]
    expected: Array  # [users, windows] under the plain law
    raised: tuple[Array, Array]  # `upper_tails` at the tilted load


class PoissonTilt(Tilt):
    """The load of a user or a cell is multiplied in a window of mini-slots.

    With N packets where the plain law expects m, a factor k has the ratio k^N exp(-(k - 1) m).
    Each window has a ladder of factors, at the divergences m (k ln k - k + 1) of `_DIVERGENCES`.
    """

    def __init__(self, model: Any, link: Link, slots: Array) -> None:
        super().__init__(model, link, slots)
        scenario: Any = link.scenario
        self.ends, rung = _windows(scenario)
        longest = jnp.maximum(MINI_SLOTS * (slots - 1) - scenario.ages + 2, 1)
        self.lengths = jnp.maximum(jnp.round(longest ** (rung / (_LENGTHS - 1))), rung + 1)
        peak = getattr(model, "peak_to_mean", 1.0)
        self.mean = jnp.asarray(link.load_per_ms * peak / MINI_SLOTS)  # [] or [users]
        cell = jnp.full_like(self.mean, link.users * self.mean.mean() * jnp.maximum(1 / peak, 0.5))
        expected = jnp.stack([self.mean, cell], axis=-1)[..., None, None] * self.lengths[:, None]
        most = _HIGHEST_MEAN / jnp.maximum(self.mean.max(), 1e-12)
        self.factors = jnp.minimum(_factors(expected), most)  # [..., scopes, windows, ladder]

    @staticmethod
    def families(scenario: Scenario) -> dict[str, int]:
        return {"packets": 2 * len(_windows(scenario)[0]) * len(_DIVERGENCES)}

    def start(self, key: Array, aim: Aim) -> Any:
        nothing = jnp.zeros((self.link.users, len(self.ends)))
        _, option = aim.choice("packets", *self.factors.shape[-3:])
        return Counted(nothing, nothing, upper_tails(self.mean * self.factors[..., *option]))

    def step(self, key: Array, state: Any, aim: Aim, left: Array) -> tuple[Any, Any]:
        return self.count(key, state, aim, left, jnp.ones((MINI_SLOTS, self.link.users), bool))

    def count(
        self, key: Array, counted: Counted, aim: Aim, left: Array, sending: Array
    ) -> tuple[Counted, Array]:
        """[7, users] the packets of the sources that are `sending`."""
        is_tilted, (scope, window, _) = aim.choice("packets", *self.factors.shape[-3:])
        before_end = MINI_SLOTS * left + np.arange(MINI_SLOTS)[::-1, None] - self.ends
        inside = (before_end >= 0) & (before_end < self.lengths)  # [7, windows]
        laws = self.link.tables, counted.raised
        plain, more = (inverted(key, law, self.link.users) for law in laws)
        packets = jnp.where(is_tilted & inside[:, window, None] & aim.users(scope), more, plain)
        packets = jnp.where(sending & (self.mean > 0), packets, 0)
        both = jnp.stack([packets, sending * self.mean])
        arrived, expected = jnp.einsum("kmu,mw->kuw", both, inside * 1.0, precision="highest")
        return Counted(
            counted.arrived + arrived, counted.expected + expected, counted.raised
        ), packets

    def log_ratios(self, state: Any) -> dict[str, Array]:
        arrived, expected = (tilts.by_scope(x)[..., None] for x in (state.arrived, state.expected))
        log_ratio = arrived * jnp.log(self.factors) - (self.factors - 1) * expected
        return {"packets": tilts.flat(log_ratio)}


class Bursting(NamedTuple):
    """The state of bursty sources."""

    on: Array  # [users]
    anchor: Array  # [users] whether each will be on when the window opens
    log_ratio: Array  # [users, windows, pushes] of each source's switching
    counted: Counted


class BurstsTilt(PoissonTilt):
    """Poisson's tilt, and one under which sources are on more of the time in a window.

    A push r raises the share of time from p to p + r (1 - p). The state in which the window opens
    is drawn first, and the mini-slots before it follow their plain law given that state.
    """

    def __init__(self, model: Any, link: Link, slots: Array) -> None:
        super().__init__(model, link, slots)
        self.windows = MINI_SLOTS * jnp.minimum(tilts.stretches(link.scenario, slots), slots)
        self.nats = jnp.minimum(1 / (MINI_SLOTS * model.burst_ms * (1 - model.on_share)), 80)
        pushes = jnp.asarray(np.append(0, _PUSHES), float)
        silent = (1 - model.on_share) * (1 - pushes)
        self.shares = jnp.stack([silent, model.on_share + pushes * (1 - model.on_share)])

    @staticmethod
    def families(scenario: Scenario) -> dict[str, int]:
        bursts = 2 * tilts.stretch_count(scenario) * len(_PUSHES)
        return PoissonTilt.families(scenario) | {"bursts": bursts}

    def start(self, key: Array, aim: Aim) -> Any:
        (window, push), (first, second) = self._chosen(aim), draws.uniform(key, 2, self.link.users)
        anchor = first < self.shares[1, push]
        kept = jnp.exp(-self.nats * (MINI_SLOTS * self.slots - window + 1))
        on = second < kept * anchor + (1 - kept) * self.model.on_share  # the chain is reversible
        log_ratio = jnp.zeros((self.link.users, len(self.windows), len(_PUSHES)))
        return Bursting(on, anchor, log_ratio, super().start(key, aim))

    def step(self, key: Array, state: Any, aim: Aim, left: Array) -> tuple[Any, Any]:
        (on, anchor, log_ratio, counted), (window, push) = state, self._chosen(aim)
        switch_key, count_key = draws.slot_keys(key, jnp.int32(0), 2)
        remaining = MINI_SLOTS * (left + 1) - np.arange(MINI_SLOTS)  # this mini-slot included
        switching = -jnp.expm1(-self.nats) * self.shares[::-1]  # [off or on, plain and pushes]

        def turn(on: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            draw, ahead = inputs  # mini-slots until the anchor
            nats = self.nats * jnp.maximum(ahead, 0)
            afresh = -jnp.expm1(-nats) * self.shares[jnp.int32(anchor), 0]
            plain = switching[jnp.int32(on), 0]
            switch = plain * (afresh + jnp.exp(-nats) * (on != anchor))
            stay = (1 - plain) * (afresh + jnp.exp(-nats) * (on == anchor))
            chance = jnp.where(ahead < 0, switching[jnp.int32(on), push], switch / (switch + stay))
            return (on ^ (draw <= chance),) * 2

        luck = draws.fine_uniform(switch_key, MINI_SLOTS, self.link.users)
        _, history = lax.scan(turn, on, (luck, remaining - window))
        before = jnp.int32(jnp.concatenate([on[None], history[:-1]]))
        moves = _log_ratio(jnp.stack([1 - switching, switching]))[before ^ history, before]
        opens = left + 1 == self.windows // MINI_SLOTS
        inside = (remaining[:, None] < self.windows) * 1.0
        log_ratio += jnp.einsum("mup,mw->uwp", moves, inside, precision="highest")
        log_ratio += opens[:, None] * _log_ratio(self.shares)[jnp.int32(history[0])][:, None]
        counted, packets = self.count(count_key, counted, aim, left, history[:, self._leaders()])
        return Bursting(history[-1], anchor, log_ratio, counted), packets

    def _chosen(self, aim: Aim) -> tuple[Array, Array]:
        """The episode's window in mini-slots, and [users] each source's push, from 1; 0 is none."""
        is_tilted, (scope, window, push) = aim.choice("bursts", 2, len(self.windows), len(_PUSHES))
        led = (self._leaders() == np.arange(self.link.users)[:, None]) & aim.users(scope)
        return self.windows[window], jnp.where(is_tilted & led.any(axis=1), push + 1, 0)

    def log_ratios(self, state: Any) -> dict[str, Array]:
        leader = self._leaders()
        leads = (leader == np.arange(len(leader)))[:, None, None]
        log_ratio = tilts.by_scope(jnp.where(leads, state.log_ratio, 0))[leader]
        return super().log_ratios(state.counted) | {"bursts": tilts.flat(log_ratio)}

    def _leaders(self) -> Array:
        return leaders(self.link, self.model.together_share)


def _log_ratio(chances: Array) -> Array:
    """[..., pushes] from [..., plain and pushes] chances. What cannot happen gets 0."""
    plain = chances[..., :1]
    return jnp.where(plain > 0, jnp.log(jnp.maximum(chances[..., 1:], 1e-37) / plain), 0)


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
    """[..., ladder] the k > 1 at which expected x (k ln k - k + 1) is each of `_DIVERGENCES`."""
    wanted = jnp.asarray(_DIVERGENCES, float) / jnp.maximum(expected, 1e-12)
    excess = jnp.sqrt(2 * wanted) + wanted
    for _ in range(tilts.NEWTON_STEPS):
        slope = jnp.log1p(excess)
        excess -= ((1 + excess) * slope - excess - wanted) / slope
    return 1 + excess
