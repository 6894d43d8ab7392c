"""The time from a new process to its result, for each command and library entry point.

    python eval/timings.py
    python eval/timings.py simulate SlicingEnv

Each entry runs three times with a compilation cache of its own: small with that cache empty, small
again, and then large. The cell is one that no speed was tuned on.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

FIELDS = {"embb_users": 5, "urllc_users": 3, "blocks": 10, "radius_m": 220, "min_rate_mbps": 3}
CELL = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in FIELDS.items())
SWEEP = """cells = 32
slots = 100
[scenario]
embb_users = 5
urllc_users = 3
[axes]
radius_m = {{ from = 100, to = 600, count = {0} }}
"""
SETUP = f"""import jax, jaxran
jaxran.use_every_core()
key, cell, config = jax.random.key(1), jaxran.Scenario(**{FIELDS}), jaxran.SliceConfig()
"""
STEPS = """env = jaxran.SlicingEnv(cell, slots=10)
keys, step = jax.random.split(key, 64), jax.jit(jax.vmap(env.step, (0, 0, None)))
state = jax.jit(jax.vmap(env.reset))(keys)[1]
for action in range({0}): state = step(keys, state, action % env.num_actions)[1]
jax.block_until_ready(state)"""
GYMNASIUM = """import gymnasium
env = gymnasium.make_vec("jaxran.gym:Slicing-v0", 64, scenario=cell, slots=10)
env.reset(seed=1)
for _ in range({0}): env.step(env.action_space.sample())"""

# Each is a command or a program with {0} for its size, that size's unit, and a small and large one.
COMMANDS = {
    "simulate": (f"{CELL} --slots 200 --cells {{0}}", "cells x 200 slots", 16, 8192),
    "reliability": (f"{CELL} --target 1e-3 --cells {{0}}", "cells", 8, 1024),
    "plan": (f"{CELL} --slots 20 --cells {{0}}", "cells x 20 slots", 32, 256),
    "sweep": ("sweep-{0}.toml", "points", 4, 400),
    "train urllc": (f"{CELL} --steps {{0}}", "steps", 2, 50),
    "train embb": (f"{CELL} --steps {{0}}", "steps", 2, 50),
    "train ric": (f"{CELL} --slots 10 --steps {{0}}", "steps", 2, 50),
    "evaluate policies": (
        f"{CELL} --slots 4 --no-baselines --cells 16 --intervals {{0}}",
        "intervals",
        4,
        40,
    ),
    "evaluate schedulers": (
        f"{CELL} --embb-problems 0 --urllc-problems {{0}}",
        "problems",
        16,
        160,
    ),
    "queue analyze": ("--weights 1 0.7 0.2 --rate {0}", "packets a mini-slot", 0.3, 20),
    "queue optimize": ("--methods ei --repeats {0}", "searches", 1, 4),
    "queue design": ("--rate 0.2 --max-loss 1e-6 --channels {0}", "channels", 5, 8),
}
PROGRAMS = {
    "jaxran.simulate": (
        "float(jaxran.simulate(key, cell, config, {0}).embb_ssr)",
        "slots",
        100,
        20_000,
    ),
    "simulate_cells": (
        "jaxran.simulate_cells(key, cell, config, {0}, 200)",
        "cells x 200 slots",
        16,
        8192,
    ),
    "estimate_losses": ("jaxran.estimate_losses(key, cell, config, {0}, 1e-3)", "cells", 8, 1024),
    "plan_cell": ("jaxran.plan_cell(key, cell, cells={0}, slots=20)", "cells x 20 slots", 32, 256),
    "run_sweep": ("jaxran.run_sweep('sweep-{0}.toml')", "points", 4, 400),
    "SlicingEnv": (STEPS, "steps of 64 cells", 2, 500),
    "gymnasium.make_vec": (GYMNASIUM, "steps of 64 cells", 2, 500),
}


def seconds(words: list[str], folder: str) -> float:
    """Run Python in a folder that also holds its cache."""
    began, told = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=told, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - began


def timed(name: str, size: float, folder: str) -> float:
    """One run of an entry."""
    Path(folder, f"sweep-{size}.toml").write_text(SWEEP.format(size))
    if name in PROGRAMS:
        return seconds(["-c", SETUP + PROGRAMS[name][0].format(size)], folder)
    out = ["--out", tempfile.mkdtemp(dir=folder)] if name.startswith("train") else []
    return seconds(
        ["-m", "jaxran", *f"{name} {COMMANDS[name][0].format(size)}".split(), *out], folder
    )


def main(names: tuple[str, ...] = (*COMMANDS, *PROGRAMS), /) -> None:
    """Print a row of a Markdown table for each entry."""
    print(
        "| Entry | Small, large | Small, first, s | Small, again, s | Large, s |\n"
        + "|---" * 5
        + "|"
    )
    for name in names:
        _, unit, small, large = (COMMANDS | PROGRAMS)[name]
        with tempfile.TemporaryDirectory() as folder:
            times = " | ".join(f"{timed(name, size, folder):.1f}" for size in (small, small, large))
        print(f"| `{name}` | {small:,}, {large:,} {unit} | {times} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
