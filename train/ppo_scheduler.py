"""PPO on `SchedulingEnv` in one file, to copy and edit.

python train/ppo_scheduler.py
jaxran simulate --phy nr --embb results/ppo-scheduler.safetensors

One small network scores each pair of a user and a PRB. With the usual reward, which is the bits
delivered, it should learn to give each PRB to the user who is strongest there.
"""

from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxran

UPDATES, CELLS, HORIZON, EPOCHS = 100, 32, 40, 4
DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY_WEIGHT, REWARD_SCALE = 0.8, 0.8, 0.2, 0.01, 10.0
env = jaxran.SchedulingEnv(jaxran.Scenario(phy=jaxran.radio.Nr()), slots=200)
cells = env.batched()


class Network(nn.Module):
    """The log-probability of each choice for each PRB, and the value. Any axes may lead."""

    @nn.compact
    def __call__(self, seen: dict[str, Any]) -> tuple[Any, Any]:
        rate = seen["efficiency"].mT / 4
        users = [seen[name][..., None, :] for name in ("backlog", "waited", "mean_rate")]
        pairs = jnp.stack(jnp.broadcast_arrays(rate, rate - rate.max(-1)[..., None], *users), -1)
        scores = nn.Dense(1)(nn.tanh(nn.Dense(16)(pairs)))[..., 0]
        scores = jnp.append(scores, jnp.full_like(scores[..., :1], -5), axis=-1)  # for nobody
        value = nn.Dense(1)(nn.tanh(nn.Dense(32)(pairs.max(axis=-2).mean(axis=-2))))[..., 0]
        return nn.log_softmax(jnp.where(seen["legal"], scores, -1e9)), value


def taken(logits: Any, action: Any) -> Any:
    return jnp.take_along_axis(logits, action[..., None], -1).sum(axis=(-1, -2))


def loss(weights: Any, seen: Any, action: Any, old: Any, advantage: Any, target: Any) -> Any:
    logits, value = network.apply(weights, seen)
    ratio = jnp.exp(taken(logits, action) - old)
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantage)
    entropy = -jnp.sum(jnp.exp(logits) * logits, axis=-1).mean()
    return jnp.mean((value - target) ** 2 - gain) - ENTROPY_WEIGHT * entropy


@jax.jit
def update(weights: Any, moments: Any, at: Any, key: Any) -> Any:
    def act(at: Any, key: Any) -> Any:
        (seen, state), keys = at, jax.random.split(key, CELLS + 1)
        logits, value = network.apply(weights, seen)
        action = jax.random.categorical(keys[0], logits)
        *at, reward, _, ended, info = cells.step(keys[1:], state, action)
        later = network.apply(weights, info["final_observation"])[1]
        error = REWARD_SCALE * reward + DISCOUNT * later - value
        return tuple(at), (seen, action, taken(logits, action), value, error, ended, reward)

    def back(later: Any, now: Any) -> Any:
        return (now[0] + jnp.where(now[1], 0, DISCOUNT * GAE_LAMBDA * later),) * 2

    at, (*batch, value, error, ended, reward) = jax.lax.scan(
        act, at, jax.random.split(key, HORIZON)
    )
    advantage = jax.lax.scan(back, jnp.zeros(CELLS), (error, ended), reverse=True)[1]
    batch += [jax.nn.standardize(advantage, axis=None), value + advantage]

    def epoch(_: Any, learned: Any) -> Any:
        changes, moments = optimizer.update(jax.grad(loss)(learned[0], *batch), learned[1])
        return optax.apply_updates(learned[0], changes), moments

    return *jax.lax.fori_loop(0, EPOCHS, epoch, (weights, moments)), at, reward.mean()


network, optimizer, key = Network(), optax.adam(0.01), jax.random.key(0)
at = cells.reset(jax.random.split(key, CELLS))
weights = network.init(key, at[0])
moments = optimizer.init(weights)
for number in range(1, UPDATES + 1):
    weights, moments, at, reward = update(weights, moments, at, jax.random.fold_in(key, number))
    if number % 10 == 0:
        print(f"update {number}: {reward:.4f} Mbit a step")


def policy(key: Any, seen: dict[str, Any]) -> Any:
    return network.apply(weights, seen)[0].argmax(axis=-1)


Path("results").mkdir(exist_ok=True)
env.export(policy, "results/ppo-scheduler.safetensors")
rivals = {"round robin": "round_robin", "max rate": "max_rate", "PPO": env.scheduler(policy)}
print(jaxran.compare(jax.random.key(1), env, rivals).table.loc["reward"])
