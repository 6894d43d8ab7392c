"""The attention encoder-decoder that both slices use (after Setayesh, section IV-B).

Attention is factored, so the cost is linear in the user-PRB pairs. In the encoder each user
attends over its PRBs, each PRB over its users, and the users to each other. The decoder takes a
glimpse of all users, and each then points at its own pairs. Nothing depends on an index.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

_HEADS = 4
MASKED = -1e9  # finite, so that a row with nothing in it has finite gradients


class Encoding(NamedTuple):
    """What the decoder reuses at every step."""

    pairs: Array  # [users, prbs, width]
    users: Array  # [users, width]
    mean: Array  # [width]
    present: Any  # [users]


class View(NamedTuple):
    """What the decoder sees of the picks so far."""

    users: Array  # [users, features] remaining demand
    pairs: Array  # [features, users, prbs]
    left: Array  # [features] remaining resources
    allowed: Array  # [users, prbs]


def attend(values: Array, scores: Array, mask: Array, axis: int) -> Array:
    """Softmax pooling along `axis`. Each channel of `scores` weighs that channel of `values`."""
    weights = jnp.where(mask[..., None], jnp.exp(5 * jnp.tanh(scores / 5)), 0)
    return jnp.sum(weights * values, axis=axis) / (jnp.sum(weights, axis=axis) + 1e-6)


class UserAttention(nn.Module):
    """Multi-head self-attention among the users, then a feed-forward layer."""

    @nn.compact
    def __call__(self, users: Array, present: Array) -> Array:
        width = users.shape[-1]
        parts = nn.Dense(3 * width)(nn.LayerNorm()(users)).reshape(-1, 3, _HEADS, width // _HEADS)
        query, key, value = jnp.unstack(parts, axis=1)
        scores = jnp.einsum("uhd,vhd->huv", query, key) / (width // _HEADS) ** 0.5
        weights = nn.softmax(jnp.where(present, scores, MASKED))
        mixed = jnp.einsum("huv,vhd->uhd", weights, value).reshape(users.shape)
        hidden = nn.relu(nn.Dense(2 * width)(jnp.concatenate([users, mixed], axis=-1)))
        return users + nn.Dense(width)(hidden)


class Encoder(nn.Module):
    """Embeds every user-PRB pair in the light of the others."""

    width: int
    layers: int

    @nn.compact
    def __call__(self, features: Array, mask: Array) -> Encoding:
        """`features` is [users, prbs, features]; `mask` marks the pairs that exist."""
        width, present = self.width, mask.any(axis=1)
        pairs = nn.Dense(width)(jnp.where(mask[..., None], features, 0))
        users = jnp.zeros((len(mask), width), pairs.dtype)
        for _ in range(self.layers):
            hidden = nn.relu(nn.Dense(width)(pairs))
            users += attend(hidden, nn.Dense(width)(hidden), mask, axis=1)
            users = UserAttention()(users, present)
            prbs = attend(hidden, nn.Dense(width)(hidden), mask, axis=0)
            mixed = hidden + nn.Dense(width)(users)[:, None] + nn.Dense(width)(prbs)
            pairs = nn.LayerNorm()(pairs + nn.Dense(width)(nn.relu(mixed)))
        users = nn.LayerNorm()(users)
        mean = jnp.sum(users, axis=0, where=present[:, None]) / jnp.maximum(present.sum(), 1)
        return Encoding(pairs, users, mean, present)


class Decoder(nn.Module):
    """Scores the pairs for one step, from the paper's context and the remaining demand."""

    @nn.compact
    def __call__(self, encoding: Encoding, view: View, last: Array) -> Array:
        """[users, prbs] logits. `last` is the embedding of the pair picked last."""
        width = len(last)
        context = nn.Dense(width)(jnp.concatenate([encoding.mean, last, view.left]))
        users = nn.relu(encoding.users + context + nn.Dense(width)(view.users))
        glimpse = attend(users, nn.Dense(width)(users), encoding.present, axis=0)
        users += nn.relu(nn.Dense(width)(users) + nn.Dense(width)(glimpse))
        head = nn.Dense(width + len(view.pairs) + 1, kernel_init=nn.initializers.normal(0.02))
        query, gates, bias = jnp.split(head(users), [width, width + len(view.pairs)], axis=-1)
        logits = jnp.einsum("ukw,uw->uk", encoding.pairs, query) / width**0.5 + 2 * bias
        logits += sum(
            gate[:, None] * pairs for gate, pairs in zip(gates.T, view.pairs, strict=True)
        )
        return jnp.where(view.allowed, logits, MASKED)
