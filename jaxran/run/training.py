"""The loop around every training: steps, a learning curve, checkpoints and resuming."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array, lax

from jaxran.errors import InputError
from jaxran.run import store
from jaxran.run.chunks import Progress, mesh, no_progress

CHECKPOINT = "checkpoint.safetensors"
MAX_STEPS = 10_000_000

Curve = dict[str, Any]  # name -> [steps]


class Trainer(NamedTuple):
    """A training as pure functions. Its state is a pytree of arrays, so it can be stored."""

    init: Callable[[Array], Any]  # key -> state
    step: Callable[[Any], tuple[Any, dict[str, Array]]]  # state -> state, scalars for the curve
    steps: int
    save: Callable[[Path, Any, Mapping[str, Any]], None]  # writes a state's weights, with notes

    def run(self, key: Array) -> tuple[Any, Curve]:
        """The whole training as one pure function, for `jit` and `vmap`."""
        return lax.scan(lambda state, _: self.step(state), self.init(key), length=self.steps)


def static(default: Any) -> Any:
    """A recipe's field that cannot be traced."""
    return struct.field(pytree_node=False, default=default)


def adam(peak_rate: Any, updates: int) -> optax.GradientTransformation:
    """Adam with clipped gradients. The rate rises for 5 % of the updates, then falls to 2 %."""
    shape = optax.warmup_cosine_decay_schedule(0.1, 1, updates // 20, updates, 0.02)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(lambda n: peak_rate * shape(n)))


def fit(
    trainer: Trainer,
    key: Array,
    folder: Path | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    checkpoint_s: float = 30.0,
    progress: Progress = no_progress,
    on_checkpoint: Callable[[Any, Curve], None] = lambda state, curve: None,
) -> tuple[Any, Curve]:
    """Train to the end, from the checkpoint in `folder` if there is one.

    A checkpoint made with other `settings` or another key is refused. A resumed run ends with
    the same state as an unbroken one on the same devices.
    """
    identity = json.loads(
        json.dumps({**(settings or {}), "key": jax.random.key_data(key).tolist()})
    )
    everywhere = jax.NamedSharding(mesh(), jax.P())
    step = jax.jit(trainer.step, out_shardings=everywhere)
    # Fresh, resumed and later states all get one type and placement, and so one compilation.
    state = jax.device_put(jax.jit(trainer.init)(key), everywhere)
    curve = {name: np.zeros(trainer.steps, np.float32) for name in step.eval_shape(state)[1]}

    def like(stored: dict[str, Any]) -> Any:
        changed = _differences(stored["run"], identity)
        if changed:
            raise InputError(f"{folder} holds another training, with {', '.join(changed)}")
        return state, {name: values[: stored["done"]] for name, values in curve.items()}

    done = 0
    if folder is not None and (folder / CHECKPOINT).exists():
        (state, past), stored = store.load(folder / CHECKPOINT, "checkpoint", like)
        done = stored["done"]
        for name, values in past.items():
            curve[name][:done] = values
        state = jax.device_put(state, everywhere)
        progress(done)

    saved_at = time.monotonic()
    while done < trainer.steps:
        state, scalars = step(state)
        for name, value in jax.device_get(scalars).items():
            curve[name][done] = value
        done += 1
        progress(1)
        if done == trainer.steps or time.monotonic() - saved_at >= checkpoint_s:
            if not _finite(state):
                raise InputError(f"training diverged by step {done}: lower the learning rate")
            so_far = {name: values[:done] for name, values in curve.items()}
            if folder is not None:
                folder.mkdir(parents=True, exist_ok=True)
                notes = {"run": identity, "done": done}
                store.save(folder / CHECKPOINT, "checkpoint", (state, so_far), notes)
            on_checkpoint(state, so_far)
            saved_at = time.monotonic()
    return state, curve


@jax.jit
def _finite(state: Any) -> Array:
    reals = [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return ~jnp.any(jnp.array([jnp.isnan(leaf).any() for leaf in reals]))


def _differences(old: Any, new: Any, name: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [d for key in old for d in _differences(old[key], new.get(key), key)]
    return [] if old == new else [f"{name} = {old} rather than {new}"]
