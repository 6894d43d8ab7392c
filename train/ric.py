"""The recipe of the shipped controller. Copy it, and edit it for a distribution of your own.

python train/ric.py      # run it again to resume
"""

import jax

import jaxran
from jaxran import radio
from jaxran.report.console import progress_bar

jaxran.use_every_core()

SEED, SLOTS = 0, 32  # short intervals are noisier, and far cheaper
CELLS, CORNERS = 2304, 1728  # for each traffic model under each noise rule
SCREENING = [(24, 64), (128, 24)]  # 24 such cells keep 64 of the configs, and 128 more keep 24
distribution = jaxran.Distribution(
    ranges={
        "embb_users": (2, 12),
        "urllc_users": (2, 12),
        "radius_m": (100, 600),
        "urllc_packets_per_ms": (0.25, 4),
        "min_rate_mbps": (1, 10),
    },
    choices={
        "traffic": [radio.Poisson(), radio.Periodic(), radio.Bursts()],
        "noise_dbm_per_prb": [None, -110.0],
    },
)
load = jaxran.LoadChanges(load_change_probability=0.1)
env = jaxran.SlicingEnv(jaxran.Scenario(), slots=SLOTS, load=load)
recipe, key = jaxran.Replay(steps=20_000), jax.random.key(SEED)

with progress_bar("Simulating", 1) as done:
    options = {"screening": SCREENING, "folder": "results/ric-outcomes", "progress": done}
    outcomes = jaxran.record_outcomes(key, env, distribution, CELLS, corners=CORNERS, **options)
notes = {"recipe": recipe, "seed": SEED, "slots": SLOTS, "cells": len(outcomes.first), "load": load}
jaxran.train_in_folder(jaxran.replay_trainer(env, outcomes, recipe), key, "results/ric", notes)
