"""The recipe of the weights in eval/papers: REINFORCE from scratch on Setayesh's eqs. 20 and 13.

python train/paper.py      # run it again to resume
"""

import jax

import jaxran
from jaxran import Recipe, Scenario, scheduler_trainer, train_in_folder

jaxran.use_every_core()

SEED = 0
key = jax.random.key(SEED)
base = Recipe(objective="paper", advantage="scaled", samples=8, learning_rate=3e-3)

scenario = Scenario.paper(urllc_users=8)
recipe = base.replace(steps=4000, batch=16, width=16, layers=1)  # it runs 7 times a slot
trainer = scheduler_trainer("urllc", scenario, recipe)
notes = {"recipe": recipe, "seed": SEED, "scenario": scenario}
urllc = train_in_folder(trainer, key, "results/paper-urllc", notes)[0].scheduler

scenario = Scenario.paper(embb_users=7)  # each problem has four to seven of them
recipe = base.replace(steps=16_000, batch=8)
trainer = scheduler_trainer("embb", scenario, recipe, urllc=urllc)
notes = {"recipe": recipe, "seed": SEED, "scenario": scenario}
train_in_folder(trainer, key, "results/paper-embb", notes)
