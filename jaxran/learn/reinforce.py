"""Training the attention schedulers by REINFORCE (Setayesh, Algorithms 2 and 3) or imitation."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.learn import draw
from jaxran.learn.objectives import embb_outcome, urllc_outcome
from jaxran.ops.compiler import on_cpu
from jaxran.ops.sums import held_by
from jaxran.run.chunks import mean_over_devices
from jaxran.run.training import MAX_STEPS, PEAK_RATE_DOC, Trainer, adam
from jaxran.scenario import Scenario
from jaxran.schedulers import UrllcScheduler, guarantee, serve_first
from jaxran.schedulers.attention import Attention, Slice
from jaxran.settings import Settings, choice, number, size

MAX_BATCH = 100_000_000
# Decoder steps x pairs in flight on a device; each holds about 100 bytes for the backward pass.
_WORK_ON_CPU, _WORK_ON_GPU = 2**19, 2**25
_MAX_WORK = 2**25


class Recipe(Settings):
    """How to train a scheduler. The learning rate can be traced."""

    objective: str = choice(
        "ours",
        ("ours", "paper", "imitate"),
        doc="Our reward, the paper's, or copying the default scheduler as a warm start",
    )
    steps: int = size(1000, 1, MAX_STEPS, doc="Updates")
    batch: int = size(48, 1, MAX_BATCH, doc="Fresh problems an update")
    samples: int = size(
        4, 1, 256, doc="Decodings of each problem. Each has the others' mean as its baseline"
    )
    learning_rate: ArrayLike = number(2e-3, 0, 1, doc=PEAK_RATE_DOC)
    width: int = size(32, 4, 512, doc="Size of the embeddings, a multiple of 4")
    layers: int = size(2, 1, 8, doc="Encoder layers")

    def check(self) -> checks.Flag:
        checks.require(self.width % 4 == 0, f"width must be a multiple of 4, got {self.width}")
        return super().check()


class State(NamedTuple):
    """A scheduler in training."""

    scheduler: Attention
    optimizer: Any
    key: Array
    step: Array


def scheduler_trainer(
    slice: Slice,
    scenario: Scenario,
    recipe: Recipe,
    *,
    urllc: UrllcScheduler = serve_first,
    start: Attention | None = None,
) -> Trainer:
    """A `Trainer` of one slice's attention scheduler.

    Its curve has the sampled decodings' mean `reward`, and `users` satisfied or served.

    Args:
        slice: "embb" or "urllc".
        scenario: The problems are drawn from variations of it.
        recipe: The sizes and rates of the training.
        urllc: eMBB's reward is taken after the punctures of this scheduler.
        start: Weights to begin from, in place of random ones. They set the network's size.

    Example:
        trainer = scheduler_trainer("urllc", Scenario(), Recipe(steps=100))
        scheduler = jax.jit(trainer.run)(jax.random.key(0))[0].scheduler
    """
    for name in ("width", "layers") if start else ():
        asked, own = getattr(recipe, name), getattr(start, name)
        message = f"{name} is {asked}, but the weights to start from have {own}"
        checks.require(asked in (own, getattr(Recipe, name)), message)
    users = draw.users_in(scenario, slice)
    checks.require(users > 0, f"{slice}_users must be at least 1 to train its scheduler")
    work = users * (4 * scenario.blocks) ** 2 * recipe.samples
    checks.require(
        work <= _MAX_WORK,
        f"{slice}_users, blocks and samples would need {work / 1e7:.1f} GB of memory a problem "
        f"in training; the limit is {_MAX_WORK / 1e7:.1f} GB",
    )
    power = "penalty" if recipe.objective == "paper" else "admit"
    optimizer = adam(recipe.learning_rate, recipe.steps)

    def init(key: Array) -> State:
        weights_key, key = jax.random.split(key)
        if start is None:
            scheduler = Attention.untrained(weights_key, slice, recipe.width, recipe.layers, power)
        else:
            scheduler = Attention(start.weights, slice, start.width, start.layers, power)
        return State(scheduler, optimizer.init(scheduler), key, jnp.int32(0))

    def step(state: State) -> tuple[State, dict[str, Array]]:
        def losses(
            scheduler: Attention, key: Array, numbers: Array
        ) -> tuple[Array, dict[str, Array]]:
            def row(index: Array) -> Any:
                parts = _loss(scheduler, jax.random.fold_in(key, index), scenario, recipe, urllc)
                return jax.tree.map(lambda part: part * (index < recipe.batch), parts)

            return jax.tree.map(jnp.sum, jax.vmap(row)(numbers))

        def gradients(state: State, numbers: Array) -> Any:
            key = jax.random.fold_in(state.key, state.step)
            return jax.grad(losses, has_aux=True)(state.scheduler, key, numbers)

        room = _WORK_ON_CPU if on_cpu() else _WORK_ON_GPU
        gradient, scalars = mean_over_devices(gradients, state, recipe.batch, max(room // work, 1))
        updates, moments = optimizer.update(gradient, state.optimizer)
        scheduler: Any = optax.apply_updates(state.scheduler, updates)
        return State(scheduler, moments, state.key, state.step + 1), scalars

    def save(path: Path, state: State, notes: Mapping[str, Any]) -> None:
        state.scheduler.save(path, notes)

    settings = {"slice": slice, "recipe": recipe, "scenario": scenario, "start": start}
    under = functools.partial(scheduler_trainer, slice, recipe=recipe, urllc=urllc, start=start)
    return Trainer(init, step, recipe.steps, save, settings | {"urllc": urllc}, under=under)


def _loss(
    scheduler: Attention,
    key: Array,
    scenario: Scenario,
    recipe: Recipe,
    urllc: UrllcScheduler,
) -> tuple[Array, dict[str, Array]]:
    """One problem's loss, whose gradient is the estimate, and its entries in the curve."""
    problem_key, teacher_key, sample_key = jax.random.split(key, 3)
    problem: Any
    if scheduler.slice == "embb":
        problem, punctures = draw.embb_problem(problem_key, scenario, urllc, True)
    else:
        problem = draw.urllc_problem(problem_key, scenario, True)
    guide = None
    if recipe.objective == "imitate":
        teacher: Any = guarantee if scheduler.slice == "embb" else serve_first
        guide = held_by(teacher(teacher_key, problem).owner, len(problem[0]))
    encoding = scheduler.policy.encode(scheduler.weights, problem)

    def decode(key: Array) -> tuple[Array, Array, Array]:
        picks, log_probability = scheduler.policy.sample(
            scheduler.weights, key, problem, encoding, guide
        )
        allocation = scheduler.allocation(problem, picks)
        outcome: Any = (
            embb_outcome(problem, allocation, punctures)
            if scheduler.slice == "embb"
            else urllc_outcome(problem, allocation)
        )
        return log_probability, outcome.reward(problem, recipe.objective == "paper"), outcome[0]

    log_probability, reward, users = jax.vmap(decode)(jax.random.split(sample_key, recipe.samples))
    if guide is not None:
        return -log_probability.mean(), {"log_likelihood": log_probability.mean()}
    baseline = (reward.sum() - reward) / max(recipe.samples - 1, 1)
    loss = -jnp.mean((reward - baseline) * log_probability)
    return loss, {"reward": reward.mean(), "users": users.mean()}
