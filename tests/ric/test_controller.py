"""A controller's action means the config that it chose, in any environment, or is refused."""

import jax
import numpy as np
import pytest

import jaxran
from jaxran import Controller, InputError, Scenario, SliceConfig, SlicingEnv, pick
from jaxran.cell.batch import cell_keys
from jaxran.ric.episodes import FIXED, EpisodeRunner, following
from jaxran.ric.observation import HIGH

SHIPPED = Controller.load()
CHOICES = np.array(SHIPPED.agent.shortlist)
SEEN = np.float32(np.random.default_rng(0).uniform(size=(40, len(HIGH))))
FACTORY = SlicingEnv(jaxran.preset("factory"))
REVERSED = SlicingEnv(configs=pick(SHIPPED.configs, np.arange(216)[::-1]))


def shares(configs):
    counts = np.stack([configs.embb_blocks, configs.shared_blocks, configs.urllc_blocks], axis=-1)
    return counts / counts.sum(axis=-1, keepdims=True)


def after(env, action):
    """The observations, showing the configs that `env` plays for `action`."""
    played, seen = pick(env.configs, action), SEEN.copy()
    seen[:, 4:6] = np.transpose([played.embb_numerology, played.urllc_numerology]) / 2
    seen[:, 6:9], seen[:, 9] = shares(played), played.embb_power_share
    return seen


def test_for_env_finds_the_same_configs_elsewhere():
    own = SHIPPED(SHIPPED.start(), SEEN)[1]
    assert len(np.unique(own)) > 1
    np.testing.assert_array_equal(SHIPPED.for_env(REVERSED)(SHIPPED.start(), SEEN)[1], 215 - own)
    mapped = np.array(SHIPPED.for_env(FACTORY).env_actions)
    np.testing.assert_array_equal(mapped[CHOICES], CHOICES // 3 % 12)  # the splits' order
    np.testing.assert_allclose(shares(FACTORY.configs)[mapped], shares(SHIPPED.configs), atol=0.11)


def test_an_environment_without_its_configs_is_refused():
    with pytest.raises(InputError, match=r"lacks .*configs_for"):
        SHIPPED.for_env(SlicingEnv(configs=[SliceConfig()]))
    with pytest.raises(InputError, match="trained for other configs"):
        jaxran.ppo_trainer(REVERSED, jaxran.PPO(), start=SHIPPED)


def test_without_for_env_other_configs_are_refused():
    memory, action = SHIPPED(SHIPPED.start(), SEEN)
    for seen in (after(REVERSED, action), after(FACTORY, action % 12)):
        with pytest.raises(InputError, match="for_env"):
            SHIPPED(memory, seen)
        assert np.all(jax.jit(Controller.__call__)(SHIPPED, memory, seen)[1] == -1)
    with pytest.raises(InputError, match="for_env"):
        FACTORY.check_action(CHOICES.max())


@pytest.mark.parametrize("blocks", [2, 12, 135])
def test_its_own_configs_play_in_any_band_and_across_a_reset(blocks):
    memory, action = SHIPPED(SHIPPED.start(), SEEN)
    seen = after(SlicingEnv(Scenario(blocks=blocks)), action)
    seen[0, :15] = 0
    assert np.isin(SHIPPED(memory, seen)[1], CHOICES).all()


def test_the_shipped_controller_beats_the_best_single_configs():
    """Of all that it can choose, these two do best on these cells: the whole band shared."""
    env, keys = SlicingEnv(slots=16), cell_keys(jax.random.key(1), 0, 48)
    runner, params = EpisodeRunner(env, len(keys)), env.default_params
    own = runner.play(following(SHIPPED.for_env(env)), params, keys, 0, 2)["reward"].mean()
    fixed = [runner.play(FIXED, params, keys, each, 2)["reward"].mean() for each in (10, 11)]
    assert own > max(fixed) + 0.1


def test_a_training_can_start_from_a_traced_controller():
    def first_actor(start):
        trainer = jaxran.online_trainer(SlicingEnv(slots=1), jaxran.Online(), start=start)
        return trainer.init(jax.random.key(0)).weights.actor

    shapes = jax.tree.map(np.shape, (jax.eval_shape(first_actor, SHIPPED), SHIPPED.actor))
    assert shapes[0] == shapes[1]


def test_a_controller_exports_with_its_weights():
    controller = jaxran.Controller.load()
    given = controller.start(), np.linspace(0, 1, 35, dtype=np.float32) * (np.arange(35) > 14)
    exported = jax.export.export(jax.jit(controller.__call__))(*given)
    assert jax.export.deserialize(exported.serialize()).call(*given)[1] == controller(*given)[1]
