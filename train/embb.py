"""The recipe of the shipped eMBB weights: imitate `guarantee`, then REINFORCE. Copy it and edit.

python train/embb.py      # run it again to resume
"""

import jax

import jaxran
from jaxran import Recipe, scheduler_trainer, train_in_folder

jaxran.use_every_core()

SEED = 0
scenario = jaxran.Scenario(embb_users=8)  # each problem has four to eight of them
stages = {
    "embb-warm": Recipe(objective="imitate", steps=2000, batch=32, samples=1, learning_rate=5e-3),
    "embb": Recipe(steps=2000, batch=16, samples=6, learning_rate=6e-4),
}

scheduler, settings = None, {"seed": SEED, "scenario": scenario}
for stage, (name, recipe) in enumerate(stages.items()):
    trainer = scheduler_trainer(
        "embb", scenario, recipe, urllc=jaxran.schedulers.serve_first, start=scheduler
    )
    settings = settings | {name: recipe}
    key = jax.random.fold_in(jax.random.key(SEED), stage)
    scheduler = train_in_folder(trainer, key, f"results/{name}", settings)[0].scheduler
