"""Picking user-PRB pairs one at a time: greedily in use, and by sampling in training."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.errors import InputError
from jaxran.ops import draws
from jaxran.schedulers.attention.network import MASKED, Decoder, Encoder, Encoding, View
from jaxran.schedulers.problems import NOBODY

MAX_BYTES = 64_000_000  # of working memory for one problem
_COPIES = 8  # arrays of [users, prbs, width] that the encoder holds at once


class Rules(Protocol):
    """What a slice tells the network. `Picks.notes` is whatever it needs to remember."""

    def features(self, problem: Any) -> tuple[Array, Array]:
        """[users, prbs, features] for the encoder, and the mask of pairs that exist."""

    def start(self, problem: Any) -> Any:
        """The notes before the first pick."""

    def view(self, problem: Any, picks: "Picks") -> View:
        """Remaining demand, remaining resources and the pairs allowed next."""

    def note(self, problem: Any, notes: Any, pair: Array) -> Any:
        """The notes after the pair that is true in `pair` [users, prbs], if any, is picked."""


class Picks(NamedTuple):
    """The decoder's state."""

    owner: Array  # [prbs]
    last: Array  # [width] the embedding of the pair picked last
    notes: Any


@dataclasses.dataclass(frozen=True)
class Network:
    """A network of some size, applied to one slice's rules."""

    rules: Rules
    width: int
    layers: int

    def init(self, key: Array, problem: Any) -> Any:
        """Random weights. They do not depend on the size of `problem`."""
        encoder_key, decoder_key = jax.random.split(key)
        encoder = Encoder(self.width, self.layers)
        encoding, weights = encoder.init_with_output(encoder_key, *self.rules.features(problem))
        picks = self._start(problem, encoding)
        decoder = Decoder().init(decoder_key, encoding, self.rules.view(problem, picks), picks.last)
        return {"encoder": weights["params"], "decoder": decoder["params"]}

    def encode(self, weights: Any, problem: Any) -> Encoding:
        """Run the encoder, once a problem."""
        users, prbs = problem[0].shape
        needed = users * prbs * self.width * _COPIES * problem[0].dtype.itemsize
        if needed > MAX_BYTES:
            raise InputError(
                f"{users} users x {prbs} PRBs would need {needed / 1e6:,.0f} MB of memory a "
                f"decision in the attention scheduler; its limit is {MAX_BYTES / 1e6:.0f} MB"
            )
        encoder = Encoder(self.width, self.layers)
        encoding: Any = encoder.apply({"params": weights["encoder"]}, *self.rules.features(problem))
        return encoding

    def greedy(self, weights: Any, problem: Any) -> Picks:
        """Take the likeliest pair until none is allowed."""
        encoding = self.encode(weights, problem)

        def step(carry: tuple[Picks, View]) -> tuple[Picks, View]:
            picks, view = carry
            logits = self._logits(weights, encoding, view, picks.last)
            logits = jnp.where(view.allowed, jnp.fmax(logits, MASKED / 2), MASKED)  # even if NaN
            user = jnp.argmax(logits.max(axis=1))
            picks = self._pick(problem, encoding, picks, user, jnp.argmax(logits[user]), True)
            return picks, self.rules.view(problem, picks)

        start = self._start(problem, encoding)
        return lax.while_loop(
            lambda c: c[1].allowed.any(), step, (start, self.rules.view(problem, start))
        )[0]

    def sample(
        self, weights: Any, key: Array, problem: Any, encoding: Encoding, guide: Array | None = None
    ) -> tuple[Picks, Array]:
        """Draw the picks, and return their log-probability.

        With a `guide` [users, prbs], only its pairs are drawn, in an order that the network
        chooses, and the log-probability is that of staying within it.
        """
        users, prbs = problem[0].shape
        fixed_weights, fixed_encoding = lax.stop_gradient((weights, encoding))

        def step(picks: Picks, noise: Array) -> tuple[Picks, tuple[View, Array, Array]]:
            view = self.rules.view(problem, picks)
            open_ = view.allowed if guide is None else view.allowed & guide
            logits = self._logits(fixed_weights, fixed_encoding, view, picks.last)
            logits = jnp.where(open_, logits, MASKED)
            user = jnp.argmax(jax.nn.logsumexp(logits, axis=1) + noise[:users])
            prb = jnp.argmax(logits[user] + noise[users:])
            credited = open_ & _pair(logits, user, prb) if guide is None else open_
            after = self._pick(problem, fixed_encoding, picks, user, prb, open_.any())
            return after, (view, picks.last, credited)

        def log_probability(view: View, last: Array, credited: Array) -> Array:
            logits = self._logits(weights, encoding, view, last)
            within = jax.nn.logsumexp(jnp.where(credited, logits, MASKED))
            return jnp.where(credited.any(), within - jax.nn.logsumexp(logits), 0)

        # Sampling is sequential. Gradients are taken afterwards, for all the steps at once.
        gumbel = -jnp.log(-jnp.log(draws.uniform(key, prbs, users + prbs)))
        picks, steps = lax.scan(step, self._start(problem, fixed_encoding), gumbel)
        return picks, jax.vmap(log_probability)(*steps).sum()

    def _start(self, problem: Any, encoding: Encoding) -> Picks:
        nobody = jnp.full(problem.usable.shape, NOBODY, jnp.int32)
        return Picks(nobody, jnp.zeros_like(encoding.mean), self.rules.start(problem))

    def _logits(self, weights: Any, encoding: Encoding, view: View, last: Array) -> Any:
        return Decoder().apply({"params": weights["decoder"]}, encoding, view, last)

    def _pick(
        self, problem: Any, encoding: Encoding, picks: Picks, user: Array, prb: Array, real: Any
    ) -> Picks:
        pair = _pair(problem[0], user, prb) & real
        return Picks(
            owner=jnp.where(pair.any(axis=0), user.astype(jnp.int32), picks.owner),
            last=encoding.pairs[user, prb],
            notes=self.rules.note(problem, picks.notes, pair),
        )


def _pair(matrix: Array, user: Array, prb: Array) -> Array:
    users, prbs = matrix.shape
    return (jnp.arange(users) == user)[:, None] & (jnp.arange(prbs) == prb)


def log_feature(value: Array, limit: float = 9.0) -> Array:
    """A ratio on a log scale of order one, whatever it is."""
    return jnp.clip(jnp.log(jnp.maximum(value, 1e-30)), -limit, limit) / 3
