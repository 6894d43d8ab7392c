"""The recipe of the shipped controller: recurrent PPO. Copy it and edit.

python train/ric.py      # run it again to resume
"""

import jax

import jaxran
from jaxran import PPO, ppo_trainer, train_in_folder

jaxran.use_every_core()

SEED = 0
SIZES = {"slots": 24, "intervals": 80}  # short intervals are noisier, and far cheaper
scenario, load = jaxran.Scenario(), jaxran.LoadChanges(load_change_probability=0.003)
# An action changes nothing but what the controller learns, so a short horizon loses little and
# removes most of the noise in the returns. The network is small so that its file is.
recipe = PPO(steps=1600, epochs=2, learning_rate=4e-3, discount=0.7, units=64, hidden=96)

env = jaxran.SlicingEnv(scenario, load=load, reward=jaxran.Reward.paper(), **SIZES)
settings = {"recipe": recipe, "seed": SEED, "scenario": scenario, "load": load, **SIZES}
train_in_folder(ppo_trainer(env, recipe), jax.random.key(SEED), "results/ric", settings)
