"""A learned scheduler by slot: a small network corrects each user's weight in `mlwdf`.

The network is the same for every user, and sees the others only through a mean. Its inputs are
shares of the band and of a deadline. So one set of weights serves any number of users and PRBs.
"""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxran import checks
from jaxran.ops import ranking
from jaxran.ops.cells import cells_last, offered_as, widened, width
from jaxran.ops.compiler import kernel
from jaxran.ops.fold import fold
from jaxran.ops.sums import add_up, count, total
from jaxran.run import store
from jaxran.schedulers.backlog import even_rates_mbps, weighted
from jaxran.schedulers.nr_fair import mlwdf_weights
from jaxran.schedulers.problems import EmbbAllocation, EmbbProblem, idle

KIND = "scheduler"
MAX_WIDTH = 256
_INPUTS = 18
_GAIN, _MOST_NATS = 4.0, 20.0  # of the correction to the logarithm of a weight
_LONG_MS = 1000.0  # stands for no deadline, and for the time to empty a full buffer


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Learned:
    """The scheduler. It is a pytree, so new weights need no compilation."""

    own: Array  # [inputs, width] from a user's inputs, of which the last is 1
    mixed: Array  # [2 x width + 1, width] from its hidden values, their mean over users, and 1
    out: Array  # [width + inputs, 1]

    @classmethod
    def untrained(cls, key: Array, width: int = 16) -> "Learned":
        """A scheduler that decides as `mlwdf` does."""
        shapes = (_INPUTS, checks.size("width", width, 1, MAX_WIDTH)), (2 * width + 1, width)
        own, mixed = map(jax.nn.initializers.lecun_normal(), jax.random.split(key), shapes)
        return cls(own, mixed, jnp.zeros((width + _INPUTS, 1)))

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> "Learned":
        """The weights in `path`, or those that ship with jaxran."""

        def like(settings: dict[str, Any]) -> Learned:
            return jax.eval_shape(lambda: cls.untrained(jax.random.key(0), settings["width"]))

        return store.load(store.shipped(KIND) if path is None else Path(path), KIND, like)[0]

    @property
    def width(self) -> int:
        """Of the hidden layers."""
        return self.own.shape[1]

    def save(self, path: str | PathLike[str], notes: Mapping[str, Any] | None = None) -> None:
        """Write the weights, with `notes` on how they were made."""
        store.save(Path(path), KIND, self, {**(notes or {}), "width": self.width})

    def __call__(self, key: Array, problem: EmbbProblem) -> EmbbAllocation:
        checks.require(isinstance(problem, EmbbProblem), "these weights need an EmbbProblem")
        problem = problem.complete()
        return _one_cell(self, key, problem) if problem.gain.size else idle(problem)


def _schedule(network: Learned, key: Array, problem: EmbbProblem) -> EmbbAllocation:
    network, seen = lax.stop_gradient((network, problem))
    weights, (inputs, is_waiting) = mlwdf_weights(seen), _inputs(seen)
    hidden = _squashed(_layer(inputs, network.own))
    mean = total(is_waiting, hidden, 1) / jnp.maximum(count(is_waiting, 0), 1)
    own, others, bias = jnp.split(network.mixed, [len(hidden), 2 * len(hidden)])
    hidden = _squashed(_layer(hidden, own) + _layer(mean[:, None], others) + bias[0, :, None])
    nats = _layer(jnp.concatenate([hidden, inputs]), network.out)[0]
    nats = jnp.clip(_GAIN * nats, -_MOST_NATS, _MOST_NATS)
    return weighted(problem, (weights * jnp.exp(nats)).astype(problem.gain.dtype))


_one_cell = jax.jit(cells_last(_schedule))
offered_as(Learned.__call__, _schedule)


def _inputs(problem: EmbbProblem) -> tuple[Array, Array]:
    """[inputs, users] about from -2 to 2, and [users] who can be sent to."""
    whole_mbps = total(problem.usable, even_rates_mbps(problem), 1)
    is_waiting, whole_mbps = whole_mbps > 0, jnp.maximum(whole_mbps, 1e-3)
    band_mhz = jnp.maximum(count(problem.usable, 0), 1) * problem.prb_mhz
    bits, oldest_ms, deadline_ms = jnp.array([jnp.inf, 0, _LONG_MS])
    if problem.backlog_bits is not None:
        bits, oldest_ms = problem.backlog_bits, problem.oldest_ms
        deadline_ms = jnp.minimum(problem.deadline_ms, _LONG_MS)
    is_full = jnp.isinf(bits)
    sending_ms = jnp.where(is_full, 0, jnp.minimum(bits / (1000 * whole_mbps), _LONG_MS))
    left_ms = jnp.maximum(deadline_ms - oldest_ms, 0.5)
    guaranteed = problem.min_rate_mbps / whole_mbps
    need = jnp.where(
        is_waiting, jnp.minimum(jnp.maximum(guaranteed, sending_ms / deadline_ms), 3), 0
    )
    load_mbps = 0.0 if problem.load_mbps is None else problem.load_mbps
    wanted_mbps = jnp.maximum(problem.min_rate_mbps, load_mbps)
    cost = jnp.where(is_waiting, jnp.minimum(wanted_mbps / whole_mbps, 3), 0)  # in the long run
    behind = 1 - problem.mean_rate_mbps / jnp.maximum(problem.min_rate_mbps, 1e-6)

    def share(values: Array) -> Array:
        return jnp.log(jnp.minimum(values, 10) + 0.02) / 1.5 + 1.2

    values = (
        jnp.log(whole_mbps / band_mhz + 0.05) - 0.7,
        2.0 * is_full - 1,
        share(guaranteed),
        2 * _squashed(jnp.maximum(6 * behind, -10)),
        share(problem.mean_rate_mbps / whole_mbps),
        share(sending_ms / deadline_ms),
        share(sending_ms / left_ms),
        3 * jnp.minimum(oldest_ms / deadline_ms, 1) - 1,
        jnp.log(left_ms) / 2 - 1.7,
        jnp.log(sending_ms + 0.1) / 1.5,
        jnp.log(jnp.maximum(problem.loss_target, 1e-5)) / 2 + 2.3,
        share(ranking.sum_up_to(need, need)),
        share(add_up(need)) - 1,
        1.5 * share(cost),
        2 * jnp.minimum(ranking.sum_up_to(cost, cost), 2) - 1.5,
        2 * jnp.clip(1 - problem.mean_rate_mbps / jnp.maximum(wanted_mbps, 1e-6), -0.5, 1),
        jnp.log1p(1.0 * count(is_waiting, 0)) - 1.5,
        1.0,
    )
    shape = len(whole_mbps), width((problem, need))
    return jnp.stack([jnp.broadcast_to(x, shape) for x in values]), widened(is_waiting, shape[1])


@kernel
def _layer(inputs: Array, matrix: Array) -> Array:
    """[outputs, users] from [inputs, users]. In training each cell has a matrix of its own."""
    return fold(lax.add, lax.mul, inputs[:, None], matrix[:, :, None].astype(inputs.dtype))


def _squashed(values: Array) -> Array:
    return values * lax.rsqrt(1 + values**2)
