"""How near each recipe brings the attention schedulers to the optimum of Setayesh's objectives.

python eval/check_attention.py      # prints the table of docs/training.md; run it again to resume

Each recipe gets the same number of decodings. The last ones are the weights of the papers' study.
"""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro

import jaxran
from jaxran import Recipe, Scenario, bounds, scheduler_trainer, schedulers, train_in_folder
from jaxran.learn.objectives import embb_outcome, urllc_outcome
from jaxran.learn.scoring import draw_problems
from jaxran.ops.sums import count, held_by, total
from jaxran.schedulers.attention import Attention, Slice
from jaxran.schedulers.problems import PUNCTURE_PRICE, UNSERVED_PRICE
from jaxran.slices import pick

SEED = 1  # of the problems, which no training or choice of recipe has met
SAMPLES, MOVES = 64, 4
WEIGHTS = Path(__file__).parent / "papers" / "weights"
RECIPES = {
    "printed": Recipe(samples=1, batch=64),
    "baseline": Recipe(samples=8, batch=8),
    "scaled": Recipe(samples=8, batch=8, advantage="scaled"),
}


def trained(slice: Slice, steps: int, out: Path) -> dict[str, Attention]:
    """A scheduler from each recipe, and the study's."""
    study = Attention.load(slice, WEIGHTS / f"{slice}.safetensors")
    sizes = {"width": study.width, "layers": study.layers, "steps": steps, "learning_rate": 3e-3}
    own = {}
    for name, recipe in RECIPES.items():
        recipe = recipe.replace(objective="paper", **sizes)
        trainer = scheduler_trainer(slice, Scenario.paper(), recipe)
        state, _ = train_in_folder(trainer, jax.random.key(0), out / f"{slice}-{name}")
        own[name] = state.scheduler
    return own | {"converged": study}


def eq_13(problem: Any, owner: jax.Array) -> jax.Array:
    """The objective of an assignment, with the paper's own powers."""
    allocation = schedulers.penalty_power(problem, owner, headroom_mbps=0)
    return embb_outcome(problem, allocation).reward(problem, paper=True)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0))
def on_eq_13(scheduler: Attention, problem: Any) -> tuple[jax.Array, jax.Array]:
    """The objective and the owners."""
    problem = problem.complete()
    owner = scheduler.policy.greedy(scheduler.weights, problem).owner
    return eq_13(problem, owner), owner


@jax.jit
def best_sampled(scheduler: Attention, key: jax.Array, problem: Any) -> jax.Array:
    """The best objective among decodings drawn as in training."""
    problem, policy = problem.complete(), scheduler.policy
    encoding = policy.encode(scheduler.weights, problem)

    def sampled(key: jax.Array) -> jax.Array:
        return eq_13(problem, policy.sample(scheduler.weights, key, problem, encoding)[0].owner)

    return jax.vmap(sampled)(jax.random.split(key, SAMPLES)).max()


@jax.jit
def after_a_move(problem: Any, owner: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The best objective and owners that giving one PRB to another user can reach."""
    problem = problem.complete()
    user, prb = np.indices(problem.gain.shape).reshape(2, -1, 1)
    owners = jnp.where(prb == np.arange(len(owner)), user, owner)
    scores = jax.vmap(eq_13, (None, 0))(problem, owners)
    return scores.max(), owners[scores.argmax()]


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0))
def on_eq_20(scheduler: Attention, problem: Any) -> tuple[jax.Array, ...]:
    """The objective, and what it becomes if a user that costs more than its penalty is let go."""
    problem = problem.complete()
    owner = scheduler(jax.random.key(0), problem).owner
    holds = held_by(owner, len(problem.power_w))
    cost = total(holds, problem.power_w + PUNCTURE_PRICE * problem.occupied)
    pays = (count(holds) >= problem.prbs_needed) & (cost < UNSERVED_PRICE)
    answers = (schedulers.UrllcAllocation(x) for x in (owner, jnp.where(pays[owner], owner, -1)))
    return tuple(urllc_outcome(problem, answer).reward(problem, paper=True) for answer in answers)


def show(name: str, limit: np.ndarray, scores: dict[str, Any], among: np.ndarray) -> None:
    """A row of gaps: the total shortfall over the total size of the optima."""
    gaps = (
        f"{k} {np.sum((limit - v)[among]) / abs(limit[among]).sum():.1%}" for k, v in scores.items()
    )
    print(f"{name} ({among.sum()} problems):", ", ".join(gaps), flush=True)


def main(
    steps: int = 500,
    embb_problems: int = 100,
    urllc_problems: int = 500,
    out: Path = Path("results/check-attention"),
) -> None:
    """Train, solve and compare."""
    key = jax.random.key(SEED)
    problems = draw_problems(key, "urllc", Scenario.paper(), urllc_problems)
    scores, each = {}, [pick(problems, index) for index in range(urllc_problems)]
    for name, scheduler in trained("urllc", steps, out).items():
        scores[name], released = jax.device_get(on_eq_20(scheduler, problems))
    best = [bounds.urllc_penalty_bound(problem) for problem in each]
    served = np.array([len(set(bound.owner) - {-1}) for bound in best])
    keeps_all = served == [bounds.urllc_optimum(problem).served for problem in each]
    limit, scores = np.array([bound.limit for bound in best]), scores | {"released": released}
    show("URLLC", limit, scores, np.ones(urllc_problems, bool))
    show("  the optimum serves all that it can", limit, scores, keeps_all)
    show("  it drops a user by choice", limit, scores, ~keeps_all)

    problems = draw_problems(key, "embb", Scenario.paper(), embb_problems)
    scores = {}
    for name, scheduler in trained("embb", steps, out).items():
        scores[name], owners = jax.device_get(on_eq_13(scheduler, problems))
    each = [pick(problems, index) for index in range(embb_problems)]
    keys = jax.random.split(jax.random.fold_in(key, 1), embb_problems)
    scores["its best sample"] = np.array([*map(best_sampled, [scheduler] * len(keys), keys, each)])
    for moves in range(1, MOVES + 1):
        moved, owners = zip(*map(after_a_move, each, owners), strict=True)
        scores[f"{moves} moved"] = np.array(moved)
    best = [
        bounds.embb_penalty_bound(problem, 8, 0.2 + 0.002 * abs(float(score)), start=owner)
        for problem, score, owner in zip(each, moved, owners, strict=True)
    ]
    found, limit = np.array([bound[:2] for bound in best]).T
    scores |= {"the solver's best": found}
    is_narrow = np.array(problems.usable.sum(axis=1) < problems.gain.shape[1])
    show("eMBB", limit, scores, np.ones(embb_problems, bool))
    show("  the optimum is above 0", limit, scores, found > 0)
    show("  it is not", limit, scores, (found <= 0) & ~is_narrow)
    show("  there are fewer PRBs than users", limit, scores, is_narrow)


if __name__ == "__main__":
    jaxran.use_every_core()
    tyro.cli(main)
