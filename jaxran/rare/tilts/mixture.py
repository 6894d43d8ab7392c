"""The mixture of tilts that a drop's episodes are drawn from, and the weights that undo it.

An episode picks a user and a set of families, then one option of each family in the set. With
L(f, u, a) the likelihood ratio of family f's option a aimed at user u, its weight is one over

    sum over u and sets S of aims(u, S) x product over f in S of sum over a of options(f, u, a) L

whichever choice it was drawn under (Veach and Guibas's balance heuristic, 1995). The empty set is
the plain law, so no weight passes one over its share (Hesterberg's defensive mixture, 1995). That
share is a tenth at the least.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from jaxran.ops import draws
from jaxran.rare.tilts import Aim, catalog
from jaxran.scenario import Scenario

PLAIN_SHARE = 1 / 3  # before tuning
_JOINT = 0.4  # how much less often a set with one more family is tried, before tuning
_OWN, _POOLED = 0.35, 0.35  # the shares that tuning sets; the rest stays as it started
_LARGEST_LOG = 1e4


class Mixture(NamedTuple):
    """The chance of each choice."""

    aims: Array  # [users, sets] bit f of a set's number says whether it holds family f
    options: dict[str, Array]  # [users, options] for each family, in alphabetical order


def untuned(scenario: Scenario) -> Mixture:
    """A mixture that tries every user and every option alike."""
    sizes, users = catalog.families(scenario), scenario.urllc_users
    sets = _JOINT ** _members(len(sizes)).sum(axis=1)
    sets = np.append(PLAIN_SHARE, (1 - PLAIN_SHARE) * sets[1:] / sets[1:].sum())
    return Mixture(
        np.full((users, len(sets)), sets / users, np.float32),  # type: ignore[arg-type]
        {name: np.full((users, size), 1 / size, np.float32) for name, size in sizes.items()},  # type: ignore[misc]
    )


def choose(key: Array, mixture: Mixture) -> Aim:
    """One episode's law."""
    names, (users, sets) = sorted(mixture.options), mixture.aims.shape
    aim_draw, *option_draws = draws.uniform(key, 1, 1 + len(names))[0]
    user, members = jnp.divmod(_pick(mixture.aims.ravel(), aim_draw), sets)
    options = {
        name: jnp.where(members >> bit & 1, _pick(mixture.options[name][user], draw), -1)
        for bit, (name, draw) in enumerate(zip(names, option_draws, strict=True))
    }
    return Aim(options, jnp.arange(users) == user)


def weigh(mixture: Mixture, log_ratios: dict[str, Array]) -> tuple[Array, Mixture]:
    """An episode's weight, and the chance that each choice was the one that drew it."""
    names = sorted(mixture.options)
    members, terms = _members(len(names)), jnp.log(mixture.aims)
    shares = {}
    for name, member in zip(names, members.T, strict=True):
        log_ratio = jnp.clip(log_ratios[name], -_LARGEST_LOG, _LARGEST_LOG)
        top = log_ratio.max(axis=1, keepdims=True)
        share = mixture.options[name] * jnp.exp(log_ratio - top)
        total = share.sum(axis=1, keepdims=True)
        shares[name], terms = share / total, terms + member * (top + jnp.log(total))
    log_total = logsumexp(terms)
    aims = jnp.exp(terms - log_total)
    options = {
        name: shares[name] * jnp.sum(aims * member, axis=1, keepdims=True)
        for name, member in zip(names, members.T, strict=True)
    }
    return jnp.exp(-log_total), Mixture(aims, options)


def tuned(start: Mixture, credit: Mixture) -> Mixture:
    """[drops, ...] mixtures that follow each choice's credit for the losses seen, on the host.

    This is a step of the cross-entropy method. A drop sees few losses, so its own credit is blended
    with that of all drops, and with `start`, so that no cause is ever given up.
    """

    def blend(start: np.ndarray, own: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        def shares(credit: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
            total = credit.sum(axis=axes, keepdims=True)
            return np.where(total > 0, credit / np.where(total > 0, total, 1), otherwise)

        summed = own.sum(axis=tuple(range(own.ndim - 1)), dtype=np.float64)
        pooled = shares(np.broadcast_to(summed, (1, *start.shape)), start)
        mixed = (1 - _OWN - _POOLED) * start + _POOLED * pooled + _OWN * shares(own, pooled)
        return mixed.astype(np.float32)

    return Mixture(
        blend(start.aims, credit.aims, tuple(range(1, credit.aims.ndim))),  # type: ignore[arg-type]
        jax.tree.map(lambda a, b: blend(a, b, (-1,)), start.options, credit.options),
    )


def _members(families: int) -> np.ndarray:
    """[sets, families] 1 where a set holds a family."""
    return np.arange(2**families)[:, None] >> np.arange(families) & 1


def _pick(chances: Array, draw: Array) -> Array:
    ends = jnp.cumsum(chances)
    return jnp.sum(ends[:-1] <= draw * ends[-1], dtype=jnp.int32)
