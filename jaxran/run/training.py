"""The loop around every training: steps, a learning curve, checkpoints and resuming."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.tree_util import Partial

from jaxran.errors import InputError
from jaxran.run import store
from jaxran.run.chunks import Progress, mesh, no_progress

MAX_STEPS = 10_000_000
PEAK_RATE_DOC = "Adam's peak rate. It rises over the first 5 % of the steps and falls as a cosine"

Curve = dict[str, Any]  # name -> [steps]
Callback = Callable[[int, dict[str, float]], Any]  # told the steps done, and the last one's values


class Trainer(NamedTuple):
    """A training as pure functions. Its state is a pytree of arrays, so it can be stored.

    Each `*_trainer` function gives one. Run it with `run`, or with `train_in_folder` for progress
    and checkpoints. A training of your own needs only the first four fields.

    Attributes:
        init: `(key) -> state`.
        step: `(state) -> (state, numbers by name)`. The numbers make the learning curve.
        steps: How many steps there are.
        save: `(path, state, notes)`, which writes a state's weights.
        settings: All that it was made from, by name. A folder resumes only under the same ones.
        as_released: From the notes in a checkpoint of 0.1.0 to the training that they stood for.
        under: Gives the same training with another `scenario` or `reward`, so that a checkpoint of
            0.2.0 resumes under that release's defaults.

    Example:
        halving = Trainer(
            init=jax.random.normal,
            step=lambda x: (x / 2, {"size": abs(x)}),
            steps=10,
            save=save_weights,
        )
        state, curve = halving.run(key)
    """

    init: Callable[[Array], Any]
    step: Callable[[Any], tuple[Any, dict[str, Array]]]
    steps: int
    save: Callable[[Path, Any, Mapping[str, Any]], None]
    settings: Mapping[str, Any] = MappingProxyType({})
    as_released: Callable[[Mapping[str, Any]], "Trainer"] | None = None
    under: Callable[..., "Trainer"] | None = None

    def run(self, key: Array) -> tuple[Any, Curve]:
        """The whole training as one pure function, for `jit` and `vmap`.

        Returns:
            The last state, and the learning curve as arrays of [steps] by name.
        """
        return lax.scan(lambda state, _: self.step(state), self.init(key), length=self.steps)


class Pace(NamedTuple):
    """A training's peak rate and length.

    A step that has it bound by `jax.tree_util.Partial` is given it by `fit` as an argument. So a
    short trial and the full training share one compiled program.
    """

    peak_rate: Any
    steps: Any

    def adam(self, updates_a_step: int = 1) -> optax.GradientTransformation:
        """Adam with clipped gradients. The rate rises for 5 % of the updates, then falls to 2 %."""
        updates = self.steps * float(updates_a_step)
        rising = updates // 20

        def rate(done: Any) -> Array:  # optax's schedules cannot take a traced length
            cosine = jnp.cos(jnp.pi * jnp.minimum((done - rising) / (updates - rising), 1))
            early = 0.1 + 0.9 * done / jnp.maximum(rising, 1)
            return self.peak_rate * jnp.where(done < rising, early, 0.51 + 0.49 * cosine)

        return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))


def fit(
    trainer: Trainer,
    key: Array,
    checkpoint: Path | None = None,
    notes: Mapping[str, Any] | None = None,
    *,
    checkpoint_s: float = 30.0,
    progress: Progress = no_progress,
    on_checkpoint: Callable[[Any, Curve], None] = lambda state, curve: None,
    callback: Callback | None = None,
) -> tuple[Any, Curve]:
    """Train to the end, from the `checkpoint` file if it exists. `notes` are saved in it.

    A resumed run ends with the same state as an unbroken one on the same devices.
    """
    everywhere = jax.NamedSharding(mesh(), jax.P())
    bound = trainer.step if isinstance(trainer.step, Partial) else Partial(trainer.step)
    step = jax.jit(lambda bound, state: bound(state), out_shardings=everywhere)
    # Fresh, resumed and later states all get one type and placement, and so one compilation.
    state = jax.device_put(jax.jit(trainer.init)(key), everywhere)
    # An entry stays NaN for the steps of a release that did not record it.
    names = step.eval_shape(bound, state)[1]
    curve = {name: np.full(trainer.steps, np.nan, np.float32) for name in names}

    def like(stored: dict[str, Any]) -> Any:
        return state, {name: values[: stored["done"]] for name, values in curve.items()}

    done = 0
    if checkpoint is not None and checkpoint.exists():
        (state, past), stored = store.load(checkpoint, "checkpoint", like)
        done = stored["done"]
        for name, values in past.items():
            curve[name][:done] = values
        state = jax.device_put(state, everywhere)
        progress(done)

    saved_at = time.monotonic()
    while done < trainer.steps:
        state, scalars = step(bound, state)
        for name, value in jax.device_get(scalars).items():
            curve[name][done] = value
        done += 1
        progress(1)
        if callback is not None:
            callback(done, {name: float(values[done - 1]) for name, values in curve.items()})
        if done == trainer.steps or time.monotonic() - saved_at >= checkpoint_s:
            if not _finite(state):
                raise InputError(f"training diverged by step {done}: lower the learning rate")
            so_far = {name: values[:done] for name, values in curve.items()}
            if checkpoint is not None:
                settings = {**(notes or {}), "done": done}
                store.save(checkpoint, "checkpoint", (state, so_far), settings)
            on_checkpoint(state, so_far)
            saved_at = time.monotonic()
    return state, curve


@jax.jit
def _finite(state: Any) -> Array:
    reals = [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return ~jnp.any(jnp.array([jnp.isnan(leaf).any() for leaf in reals]))
