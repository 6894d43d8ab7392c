"""Training the attention schedulers by REINFORCE (Setayesh, Algorithms 2 and 3) or imitation."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxran import checks
from jaxran.learn import draw
from jaxran.learn.objectives import Punctures, embb_outcome, urllc_outcome
from jaxran.ops.compiler import on_cpu
from jaxran.ops.sums import held_by
from jaxran.run.chunks import mean_over_devices
from jaxran.run.training import MAX_STEPS, PEAK_RATE_DOC, Pace, Trainer
from jaxran.scenario import Scenario
from jaxran.schedulers import UrllcScheduler, guarantee, serve_first
from jaxran.schedulers.attention import Attention, Slice
from jaxran.schedulers.attention.decoding import Steps
from jaxran.schedulers.attention.network import Encoding
from jaxran.settings import Settings, choice, number, size

MAX_BATCH = 100_000_000
# Decoder steps x pairs in flight on a device; each holds about 100 bytes for the backward pass.
_WORK_ON_GPU = 2**25
_DRAWN_ON_CPU = 16  # problems at once
_MAX_WORK = 2**25
_LEAST_SPREAD = 0.01  # of rewards; keeps their rounding from being scaled up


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
    advantage: str = choice(
        "difference",
        ("difference", "scaled"),
        doc="A decoding's credit is its lead over the others. `scaled` divides that by their"
        " spread, so that a problem with huge penalties counts no more than any other",
    )
    learning_rate: ArrayLike = number(2e-3, 0, 1, doc=PEAK_RATE_DOC)
    width: int = size(32, 4, 512, doc="Size of the embeddings, a multiple of 4")
    layers: int = size(2, 1, 8, doc="Encoder layers")

    def check(self) -> checks.Flag:
        checks.require(self.width % 4 == 0, f"width must be a multiple of 4, got {self.width}")
        is_compared = self.advantage != "scaled" or self.samples > 1
        checks.require(is_compared, "advantage = scaled needs samples of 2 or more, got 1")
        return super().check()


class Lesson(NamedTuple):
    """A problem to learn from."""

    problem: Any
    punctures: Punctures | None  # eMBB's
    guide: Array | None  # [users, prbs] the teacher's answer, in imitation
    key: Array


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
    curve = ["log_likelihood"] if recipe.objective == "imitate" else ["reward", "users"]
    pace = Pace(recipe.learning_rate, recipe.steps)

    def init(key: Array) -> State:
        weights_key, key = jax.random.split(key)
        if start is None:
            scheduler = Attention.untrained(weights_key, slice, recipe.width, recipe.layers, power)
        else:
            scheduler = Attention(start.weights, slice, start.width, start.layers, power)
        return State(scheduler, pace.adam().init(scheduler), key, jnp.int32(0))

    def step(pace: Pace, state: State) -> tuple[State, dict[str, Array]]:
        def gradients(state: State, numbers: Array) -> Any:
            def keys(index: Array) -> Array:
                key = jax.random.fold_in(jax.random.fold_in(state.key, state.step), index)
                return jax.random.split(key, 3)

            def drawn(index: Array) -> Any:
                return _lesson(keys(index), slice, scenario, recipe, urllc)

            def summed(rows: tuple[Lesson, Array]) -> Any:
                each = jax.vmap(functools.partial(_gradient, state.scheduler, recipe))(rows[0])
                return jax.tree.map(lambda x: jnp.tensordot(rows[1], x, 1), each)

            def add(total: Any, row: Any) -> tuple[Any, None]:
                return jax.tree.map(jnp.add, total, summed(row)), None

            rows = jax.vmap(drawn)(numbers), numbers < recipe.batch
            if not on_cpu():
                return summed(rows)
            # One problem at a time, so that the decoder stops at that problem's last step.
            zeros = jax.tree.map(jnp.zeros_like, (state.scheduler, dict.fromkeys(curve, 0.0)))
            return lax.scan(add, zeros, jax.tree.map(lambda x: x[:, None], rows))[0]

        own_gradient = optax.tree.size(state.scheduler) // 25
        at_once = _DRAWN_ON_CPU if on_cpu() else max(_WORK_ON_GPU // (work + own_gradient), 1)
        gradient, scalars = mean_over_devices(gradients, state, recipe.batch, at_once)
        updates, moments = pace.adam().update(gradient, state.optimizer)
        scheduler: Any = optax.apply_updates(state.scheduler, updates)
        return State(scheduler, moments, state.key, state.step + 1), scalars

    def save(path: Path, state: State, notes: Mapping[str, Any]) -> None:
        state.scheduler.save(path, notes)

    settings = {"slice": slice, "recipe": recipe, "scenario": scenario, "start": start}
    under = functools.partial(scheduler_trainer, slice, recipe=recipe, urllc=urllc, start=start)
    return Trainer(
        init, Partial(step, pace), recipe.steps, save, settings | {"urllc": urllc}, under=under
    )


def _lesson(
    keys: Array, slice: Slice, scenario: Scenario, recipe: Recipe, urllc: UrllcScheduler
) -> Lesson:
    problem_key, teacher_key, sample_key = keys
    problem: Any
    if slice == "embb":
        problem, punctures = draw.embb_problem(problem_key, scenario, urllc, True)
    else:
        problem, punctures = draw.urllc_problem(problem_key, scenario, True), None
    guide = None
    if recipe.objective == "imitate":
        teacher: Any = guarantee if slice == "embb" else serve_first
        guide = held_by(teacher(teacher_key, problem).owner, len(problem[0]))
    return Lesson(problem, punctures, guide, sample_key)


def _gradient(
    scheduler: Attention, recipe: Recipe, lesson: Lesson
) -> tuple[Attention, dict[str, Array]]:
    """One problem's estimate of the loss's gradient, and its entries in the curve."""
    (problem, punctures, guide, key), policy = lesson, scheduler.policy

    def encode(weights: Any) -> tuple[Encoding, Encoding]:
        encoding = policy.encode({"encoder": weights}, problem)
        return encoding._replace(present=None), encoding

    def decode(key: Array) -> tuple[Steps, Array, Array]:
        picks, steps = policy.sample(scheduler.weights, key, problem, encoding, guide)
        allocation = scheduler.allocation(problem, picks)
        outcome: Any = (
            embb_outcome(problem, allocation, punctures)
            if scheduler.slice == "embb"
            else urllc_outcome(problem, allocation)
        )
        return steps, outcome.reward(problem, recipe.objective == "paper"), outcome[0]

    _, backwards, encoding = jax.vjp(encode, scheduler.weights["encoder"], has_aux=True)
    steps, reward, users = jax.vmap(decode)(jax.random.split(key, recipe.samples))
    credit = advantages(reward, recipe.advantage) if guide is None else jnp.ones(recipe.samples)
    loss, (decoder, of_encoding) = policy.score(
        scheduler.weights, encoding, steps, -credit / recipe.samples
    )
    gradient = scheduler.with_weights({"encoder": backwards(of_encoding)[0], "decoder": decoder})
    if guide is not None:
        return gradient, {"log_likelihood": -loss}
    return gradient, {"reward": reward.mean(), "users": users.mean()}


def advantages(reward: Array, rule: str) -> Array:
    """[samples] how much better each decoding of a problem is than the others."""
    lead = reward - (reward.sum() - reward) / max(len(reward) - 1, 1)
    return lead / (lead.std() + _LEAST_SPREAD) if rule == "scaled" else lead
