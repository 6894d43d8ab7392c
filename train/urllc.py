"""The recipe of the shipped URLLC weights: REINFORCE from scratch. Copy it and edit.

python train/urllc.py      # run it again to resume
"""

import jax

import jaxran
from jaxran import Recipe, scheduler_trainer, train_in_folder

jaxran.use_every_core()

SEED = 0
scenario = jaxran.Scenario(urllc_users=8)
recipe = Recipe(steps=1500, batch=16, samples=4, learning_rate=3e-3)

trainer = scheduler_trainer("urllc", scenario, recipe)
settings = {"recipe": recipe, "seed": SEED, "scenario": scenario}
train_in_folder(trainer, jax.random.key(SEED), "results/urllc", settings)
