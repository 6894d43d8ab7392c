"""`SchedulingEnv` beside `advance`, over whole episodes with their drops and warm-ups.

python eval/benchmark_env.py      # prints the table of docs/benchmarks.md
"""

import functools
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import jaxran
from jaxran import Flow, radio

FLOWS = {
    "video": Flow(users=5, traffic="xr", rate_mbps=8, deadline_ms=15),
    "phones": Flow(users=5, min_rate_mbps=2),
}
CASES = {
    "paper": jaxran.SchedulingEnv,
    "queues": lambda: jaxran.SchedulingEnv(
        jaxran.Scenario(flows=FLOWS, phy=radio.Nr(bandwidth_mhz=40), radius_m=300)
    ),
    "hall": lambda: jaxran.SchedulingEnv(
        jaxran.load(Path(__file__).parent.parent / "examples/downlink.toml")
    ),
    "mini-slots": lambda: jaxran.SchedulingEnv(lane="urllc"),
}


def plain(env: jaxran.SchedulingEnv, keys: Any) -> Any:
    """The metrics of an episode for each key, with no environment."""
    params = env.default_params
    given, how = (params.scenario, params.config), params.schedulers

    def one(key: Any) -> Any:
        warm = jaxran.warm_up(jaxran.init(key, params.scenario), *given, **how)
        return jaxran.advance(warm, *given, env.slots, **how).metrics()

    return jax.vmap(one)(keys)


def stepped(env: jaxran.SchedulingEnv, ask: Any, step: Any, keys: Any, state: Any) -> Any:
    """An episode under the lane's own scheduler. Its last step drops and warms up the next."""

    def one(state: Any, number: Any) -> Any:
        own = jax.vmap(jax.random.fold_in, (0, None))(keys, number)
        return step(own, state, ask(state))[1:3]

    return jax.lax.scan(one, state, np.arange(env.default_params.max_steps_in_episode))


def main(only: tuple[str, ...] = tuple(CASES), cells: int = 192, vmap: bool = False) -> None:
    """Print the slots a second on one device, the best of three turns. `vmap` adds that form."""
    print("| Case | `advance` | `env.batched()` |" + " `vmap(env.step)` |" * vmap)
    print("|---|---|---|" + "---|" * vmap)
    for name in only:
        env = CASES[name]()
        together, batch = max(env.cell_axes, default=1), env.batched()
        keys = jax.random.split(jax.random.key(0), cells // together)
        state = batch.reset(keys)[1]
        runs = [(plain, (), (keys,)), (stepped, (batch.ask, batch.step), (keys, state))]
        if vmap:
            first = jax.tree.map(lambda x: jax.numpy.moveaxis(x, -1, 0), state)
            runs.append((stepped, (jax.vmap(env.ask), jax.vmap(env.step)), (keys, first)))
        calls = [
            functools.partial(jax.jit(functools.partial(f, env, *how)).lower(*x).compile(), *x)
            for f, how, x in runs
        ]
        seconds = np.min([[_seconds(call) for call in calls] for _ in range(3)], axis=0)
        rate = len(keys) * together * env.slots / seconds[0]
        shares = (f"{100 * seconds[0] / each:.0f} %" for each in seconds[1:])
        print(f"| {name} | {rate:,.0f} | {' | '.join(shares)} |", flush=True)


def _seconds(call: Any) -> float:
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


if __name__ == "__main__":
    tyro.cli(main)
