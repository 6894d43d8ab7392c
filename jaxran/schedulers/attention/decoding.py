"""Picking user-PRB pairs one at a time: greedily in use, and by sampling in training."""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran.errors import InputError
from jaxran.ops import draws
from jaxran.ops.compiler import anywhere
from jaxran.schedulers.attention.network import MASKED, Decoder, Encoder, Encoding, View
from jaxran.schedulers.problems import NOBODY

MAX_BYTES = 64_000_000  # of working memory for one problem
_COPIES = 8  # arrays of [users, prbs, width] that the encoder holds at once
_BLOCK = 4  # steps whose gradients are taken together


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


class Steps(NamedTuple):
    """What the decoder saw and did at each step. The steps after the last credit nothing."""

    view: View
    last: Array  # [steps, width]
    credited: Array  # [steps, users, prbs] the pairs whose probability counts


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
    ) -> tuple[Picks, Steps]:
        """Draw the picks until none is allowed, and return the steps that led to them.

        With a `guide` [users, prbs], only its pairs are drawn, in an order that the network
        chooses, and a step's probability is that of staying within it.
        """
        users, prbs = problem[0].shape
        gumbel = -jnp.log(-jnp.log(draws.uniform(key, prbs, users + prbs)))

        def open_(view: View) -> Array:
            return view.allowed if guide is None else view.allowed & guide

        def step(carry: tuple[Array, Picks, View, Steps]) -> tuple[Array, Picks, View, Steps]:
            turn, picks, view, steps = carry
            logits = self._logits(weights, encoding, view, picks.last)
            logits = jnp.where(open_(view), logits, MASKED)
            user = jnp.argmax(jax.nn.logsumexp(logits, axis=1) + gumbel[turn, :users])
            prb = jnp.argmax(logits[user] + gumbel[turn, users:])
            credited = open_(view) & _pair(logits, user, prb) if guide is None else open_(view)
            steps = jax.tree.map(
                lambda rows, row: lax.dynamic_update_index_in_dim(rows, row, turn, 0),
                steps,
                Steps(view, picks.last, credited),
            )
            picks = self._pick(problem, encoding, picks, user, prb, credited.any())
            return turn + 1, picks, self.rules.view(problem, picks), steps

        picks, room = self._start(problem, encoding), -(-prbs // _BLOCK) * _BLOCK
        view = self.rules.view(problem, picks)
        steps = jax.tree.map(
            lambda row: jnp.zeros((room, *row.shape), row.dtype),
            Steps(view, picks.last, view.allowed),
        )
        start = jnp.int32(0), picks, view, steps
        _, picks, _, steps = lax.while_loop(lambda c: anywhere(open_(c[2]).any()), step, start)
        return picks, steps

    def score(
        self, weights: Any, encoding: Encoding, steps: Steps, credit: Array
    ) -> tuple[Array, tuple[Any, Encoding]]:
        """The sum of `credit` [samples] x the log-probability of `steps` [samples, ...].

        It also gives that sum's gradients in the decoder's weights and in the encoding. They are
        added up a block of steps at a time, which stays in the cache and skips the unused steps.
        """

        def of_step(decoder: Any, encoding: Encoding, step: Steps) -> Array:
            logits = self._logits({"decoder": decoder}, encoding, step.view, step.last)
            within = jax.nn.logsumexp(jnp.where(step.credited, logits, MASKED))
            return jnp.where(step.credited.any(), within - jax.nn.logsumexp(logits), 0)

        def of_block(inputs: tuple[Any, Encoding], block: Steps) -> Array:
            decoder, own = inputs
            each = functools.partial(of_step, decoder, own._replace(present=encoding.present))
            return credit @ jax.vmap(jax.vmap(each))(block).sum(axis=1)

        def add(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            first, total = carry
            block = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, first, _BLOCK, 1), steps)
            more = jax.value_and_grad(of_block)(inputs, block)
            return first + _BLOCK, jax.tree.map(jnp.add, total, more)

        inputs, used = (weights["decoder"], encoding._replace(present=None)), steps.credited
        taken = used.any(axis=(0, 2, 3)).sum()
        start = jnp.int32(0), jax.tree.map(jnp.zeros_like, (credit.sum(), inputs))
        return lax.while_loop(lambda carry: anywhere(carry[0] < taken), add, start)[1]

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
