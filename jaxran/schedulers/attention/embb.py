"""What the network sees of an eMBB slot. Every PRB is given out; powers come afterwards.

Powers are in equal shares of the budget. A user's remaining demand is the power that its minimum
rate would take on the PRBs it holds, which running sums give in closed form.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxran.ops.sums import total
from jaxran.schedulers.attention.decoding import Picks, log_feature
from jaxran.schedulers.attention.network import View
from jaxran.schedulers.power import nats_needed
from jaxran.schedulers.problems import NOBODY, EmbbProblem

_LOOKAHEAD = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # further shares of the band that a user might get
_LARGEST_LOG = 25.0


class Held(NamedTuple):
    """Sums over the PRBs that help each user towards its minimum."""

    width: Array  # [users] of 1 - margin
    log_snr: Array  # [users] of (1 - margin) ln SNR
    floor: Array  # [users] of (1 - margin) / SNR

    def plus(self, width: Array, log_snr: Array) -> "Held":
        """With `width` more PRBs at `log_snr`, both [users, any]."""
        more = (width, width * log_snr, width * jnp.exp(-log_snr))
        return Held(*(old[:, None] + new for old, new in zip(self, more, strict=True)))

    def log_level(self, nats: Array) -> Array:
        """The log of the water level that gives `nats`."""
        return jnp.minimum((nats - self.log_snr) / jnp.maximum(self.width, 1e-6), _LARGEST_LOG)

    def power(self, nats: Array) -> Array:
        """The power that gives `nats`."""
        power = jnp.maximum(self.width, 1e-6) * jnp.exp(self.log_level(nats)) - self.floor
        return jnp.where(nats > 0, jnp.maximum(power, 0), 0)


def features(problem: EmbbProblem) -> tuple[Array, Array]:
    """See `decoding.Rules`."""
    log_snr, exists, prbs = _scaled(problem)
    nats = nats_needed(problem)[:, None] / prbs
    columns = (
        log_snr / 4 - 1,
        *_comparisons(log_snr, exists),
        problem.margin,
        problem.shared,
        log_feature(nats),
        log_feature(jnp.expm1(jnp.minimum(6 * nats, _LARGEST_LOG)) * jnp.exp(-log_snr)),
    )
    return jnp.stack(jnp.broadcast_arrays(*columns), axis=-1), exists


def start(problem: EmbbProblem) -> Held:
    """See `decoding.Rules`."""
    zeros = jnp.zeros_like(problem.min_rate_mbps)
    return Held(zeros, zeros, zeros)


def view(problem: EmbbProblem, picks: Picks) -> View:
    """See `decoding.Rules`."""
    log_snr, exists, prbs = _scaled(problem)
    held: Held = picks.notes
    nats, weight = nats_needed(problem), 1 - problem.margin
    free = problem.usable & (picks.owner == NOBODY)
    allowed, left = exists & free, free.sum().astype(nats.dtype)

    now = held.power(nats)
    helps = held.log_level(nats)[:, None] > -log_snr
    after = jnp.where(helps, held.plus(weight, log_snr).power(nats[:, None]), now[:, None])
    saving = jnp.minimum(now[:, None], 30 * prbs) - after

    typical = total(allowed, log_snr) / jnp.maximum(left, 1)
    best = jnp.max(jnp.where(allowed, log_snr, -_LARGEST_LOG), axis=1)
    more = jnp.minimum(jnp.ceil(jnp.array(_LOOKAHEAD, nats.dtype) * prbs), left)
    more_width = more * total(free, weight) / jnp.maximum(left, 1)
    more_snr = typical[:, None] + (best - typical)[:, None] * (1 - more / (left + 1)) ** 2
    ahead = held.plus(more_width, more_snr).power(nats[:, None])
    next_best = jnp.min(jnp.where(allowed, after, now[:, None]), axis=1)

    affordable = exists.any(axis=1) & (now <= prbs)
    committed = total(affordable, now) / prbs
    users = (
        *(log_feature(power / prbs, 6) for power in (now, next_best, *ahead.T)),
        *(jnp.minimum(power / prbs, 2) for power in (now, next_best, *ahead.T)),
        log_feature(now - next_best, 6),
        4 * held.width / prbs,
        held.width > 0,
        affordable,
        typical / 4 - 1,
        (typical - typical.max()) / 4,
    )
    resources = (
        2 * left / prbs,
        log_feature(left + 1),
        log_feature(prbs),
        jnp.minimum(committed, 2),
    )
    return View(
        users=jnp.stack(users, axis=-1),
        pairs=jnp.stack([log_feature(saving, 4), *_comparisons(log_snr, exists)]),
        left=jnp.stack(
            [
                *resources,
                log_feature(1 - committed, 4),
                log_feature(left / jnp.maximum(exists.any(axis=1).sum(), 1)),
            ]
        ),
        allowed=allowed,
    )


def note(problem: EmbbProblem, held: Held, pair: Array) -> Held:
    """See `decoding.Rules`."""
    log_snr = total(pair, _scaled(problem)[0])
    helps = held.log_level(nats_needed(problem)) > -log_snr
    width = jnp.where(helps, total(pair, 1 - problem.margin), 0)
    return Held(*(part[:, 0] for part in held.plus(width[:, None], log_snr[:, None])))


def _scaled(problem: EmbbProblem) -> tuple[Array, Array, Array]:
    """ln SNR at an equal share of the power, the pairs that exist, and the number of PRBs."""
    prbs = jnp.maximum(problem.usable.sum(), 1).astype(problem.gain.dtype)
    snr = (1 - problem.margin) * problem.gain * problem.budget_w / prbs
    log_snr = jnp.clip(jnp.log(jnp.maximum(snr, 1e-30)), -_LARGEST_LOG, _LARGEST_LOG)
    return log_snr, problem.usable & (snr > 0), prbs


def _comparisons(log_snr: Array, exists: Array) -> tuple[Array, Array]:
    """A pair against its user's other PRBs, and against its PRB's strongest user."""
    mean = total(exists, log_snr) / jnp.maximum(exists.sum(axis=1), 1)
    return jnp.maximum(log_snr - mean[:, None], -5), jnp.maximum(
        log_snr - log_snr.max(axis=0), -9
    ) / 2
