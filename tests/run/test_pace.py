import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxran import Scenario, SlicingEnv
from jaxran.learn.reinforce import Recipe, scheduler_trainer
from jaxran.ric.ppo import PPO, ppo_trainer
from jaxran.run.training import Pace

CELL = Scenario(embb_users=2, urllc_users=1)


@pytest.mark.parametrize(("steps", "each"), [(1, 1), (7, 2), (45, 3)])
def test_a_traced_pace_gives_optaxs_warm_up_and_cosine(steps, each):
    updates = steps * each

    @jax.jit
    def moves(pace):
        adam = pace.adam(each)
        return jax.lax.scan(
            lambda moments, _: adam.update(jnp.ones(1), moments)[::-1],
            adam.init(jnp.ones(1)),
            length=updates,
        )[1]

    shape = optax.warmup_cosine_decay_schedule(0.1, 1, updates // 20, updates, 0.02)
    expected = -0.3 * shape(np.arange(updates))
    np.testing.assert_allclose(moves(Pace(0.3, steps))[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    "trainer",
    [
        lambda **pace: ppo_trainer(SlicingEnv(CELL, slots=1), PPO(cells=2, units=2, **pace)),
        lambda **pace: scheduler_trainer("urllc", CELL, Recipe(batch=2, layers=1, **pace)),
    ],
    ids=["ppo", "reinforce"],
)
def test_a_short_trial_and_a_long_training_share_a_program(trainer):
    def program(trainer):
        state = jax.eval_shape(trainer.init, jax.random.key(0))
        return jax.jit(lambda step, state: step(state)).lower(trainer.step, state).as_text()

    short, long = trainer(steps=2, learning_rate=0.01), trainer(steps=500, learning_rate=0.003)
    assert program(short) == program(long)
