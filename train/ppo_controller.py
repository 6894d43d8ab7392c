"""PPO on `SlicingEnv` in one file, to copy and edit.

python train/ppo_controller.py

The action is the share of the band that video may take. Its frames wait in queues, so an action
has an effect on later intervals too, which the discount credits it with.
"""

from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxran
from jaxran import Flow, Slice

UPDATES, CELLS, HORIZON, EPOCHS = 100, 64, 10, 4
DISCOUNT, GAE_LAMBDA, CLIP = 0.7, 0.5, 0.2
flows = {
    "video": Flow(users=3, traffic="xr", rate_mbps=8, deadline_ms=30, slice="video"),
    "phones": Flow(users=6),
}
phy, slices = jaxran.radio.Nr(bandwidth_mhz=20), {"video": Slice()}
cell = jaxran.Scenario(flows=flows, slices=slices, phy=phy, radius_m=150, shadowing_db=3)


def observation(usual: Any, metrics: jaxran.Metrics) -> Any:
    video = metrics.flows["video"]
    return jnp.append(usual, jnp.log1p(jnp.array([video.waiting.sum(), video.lost.sum()])))


def reward(metrics: jaxran.Metrics, scenario: jaxran.Scenario) -> Any:
    return metrics.flows["phones"].throughput_mbps.sum() / 100 - metrics.flows["video"].lost.sum()


env = jaxran.SlicingEnv(
    cell,
    slots=10,
    intervals=50,
    embb=jaxran.schedulers.nr_fair,
    distribution=jaxran.Distribution({"flows.video.rate_mbps": (3, 20)}),
    observation=observation,
    action=lambda share: {"video": Slice(min_share=share[0], max_share=share[0])},
    action_bounds=([0.0], [1.0]),
    reward=reward,
)


class Network(nn.Module):
    """The mean and the standard deviation of the action, and the value."""

    @nn.compact
    def __call__(self, seen: Any) -> tuple[Any, Any, Any]:
        mean, value = (nn.Dense(1)(nn.tanh(nn.Dense(64)(seen))) for _ in range(2))
        spread = 0.2 * jnp.exp(self.param("log_spread", nn.initializers.zeros, ()))
        return 0.3 + 0.2 * mean, spread, value[..., 0]


def loss(weights: Any, seen: Any, action: Any, old: Any, advantage: Any, target: Any) -> Any:
    mean, spread, value = network.apply(weights, seen)
    ratio = jnp.exp(jax.scipy.stats.norm.logpdf(action, mean, spread).sum(axis=-1) - old)
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantage)
    return jnp.mean((value - target) ** 2 - gain)


@jax.jit
def update(weights: Any, moments: Any, at: Any, key: Any) -> Any:
    def act(at: Any, key: Any) -> Any:
        (seen, state), keys = at, jax.random.split(key, CELLS + 1)
        mean, spread, value = network.apply(weights, seen)
        action = mean + spread * jax.random.normal(keys[0], mean.shape)
        *at, reward, _, ended, info = jax.vmap(env.step)(keys[1:], state, action)
        error = reward + DISCOUNT * network.apply(weights, info["final_observation"])[2] - value
        old = jax.scipy.stats.norm.logpdf(action, mean, spread).sum(axis=-1)
        return tuple(at), (seen, action, old, value, error, ended, reward)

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


network, optimizer, key = Network(), optax.adam(3e-3), jax.random.key(0)
at = jax.jit(jax.vmap(env.reset))(jax.random.split(key, CELLS))
weights = network.init(key, at[0])
moments = optimizer.init(weights)
for number in range(1, UPDATES + 1):
    weights, moments, at, mean = update(weights, moments, at, jax.random.fold_in(key, number))
    if number % 10 == 0:
        print(f"update {number}: reward {mean:.3f}")

Path("results").mkdir(exist_ok=True)
jaxran.save_weights("results/ppo-controller.safetensors", weights)
rivals: dict[str, Any] = {f"share {share}": share for share in (0.4, 0.2, 0.6, 0.8)}
rivals["PPO"] = lambda key, seen: network.apply(weights, seen)[0]
print(jaxran.compare(jax.random.key(1), env, rivals).table.loc["reward"])
