"""Margins by gradient descent through the smooth link, against a grid on the real one.

python eval/check_smooth.py      # prints the table of docs/smooth.md
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro

import jaxran
from jaxran import radio
from jaxran.cell.batch import Batch, cell_keys
from jaxran.run.intervals import share_interval

CONFIG = jaxran.SliceConfig(embb_blocks=0, urllc_blocks=0)
MARGIN = "phy.urllc_margin_db"
GRID = np.arange(-6.0, 15.0)


def drawn(random: np.random.Generator) -> jaxran.Scenario:
    """A busy cell, in which a wide margin leaves packets no room."""
    pattern = [None, "DDDSU"][random.integers(2)]
    return jaxran.Scenario(
        phy=radio.Nr(bandwidth_mhz=int(random.choice([10, 20])), tdd_pattern=pattern),
        fading=radio.Tdl(speed_kmh=round(random.uniform(10, 60))),
        embb_users=0,
        urllc_users=int(random.integers(4, 9)),
        urllc_packets_per_ms=round(random.uniform(0.5, 2), 1),
        deadline_ms=float(random.choice([0.5, 1]) + bool(pattern)),
        radius_m=round(random.uniform(200, 400)),
        antennas=int(random.choice([1, 2])),
    )


def descended(keys: Any, scenario: jaxran.Scenario, slots: int, steps: int) -> float:
    """The margin that Adam reaches from the default one."""

    def log_loss(margin_db: Any) -> Any:
        def one_cell(key: Any) -> Any:
            changed = scenario.replace(**{MARGIN: margin_db})
            return jaxran.simulate_smooth(key, changed, CONFIG, slots)["urllc"].loss

        return jnp.log(jax.vmap(one_cell)(keys).mean())

    adam = optax.adam(optax.cosine_decay_schedule(1.0, steps), b1=0.5)
    margin_db, slope = jnp.float32(scenario.value(MARGIN)), jax.jit(jax.jacfwd(log_loss))
    moments = adam.init(margin_db)
    for _ in range(steps):
        change, moments = adam.update(slope(margin_db), moments)
        margin_db += change
    return float(margin_db)


def main(seed: int = 1, scenarios: int = 4, cells: int = 64, slots: int = 1000) -> None:
    """Print a row for each scenario. The descent sees the first 100 slots of the same cells."""
    jaxran.use_every_core()
    print("| Cell | Descent (dB) | Its real loss | Grid's best (dB) | Its loss | Loss at 2 dB |")
    print("|---|---|---|---|---|---|")
    for number in range(scenarios):
        scenario = drawn(random := np.random.default_rng([seed, number]))
        keys = cell_keys(jax.random.key(random.integers(2**31)), 0, cells)
        found, losses = descended(keys, scenario, 100, 20), []
        for margin_db in (found, *GRID):
            changed, urllc = (
                scenario.replace(**{MARGIN: margin_db}),
                jaxran.schedulers.earliest_deadline,
            )
            metrics = Batch(keys, changed, CONFIG, urllc=urllc).simulate(slots, warm_up=True)
            losses.append(share_interval(metrics.urllc_lost, metrics.urllc_arrived))
        own, *grid = losses
        best, phy = np.argmin([each.mean for each in grid]), scenario.phy
        row = (
            f"{phy.bandwidth_mhz} MHz, {phy.tdd_pattern or 'FDD'}, {scenario.urllc_users} users",
            f"{found:.1f} | {own.mean:.2e} | {GRID[best]:.0f}",
            "{:.2e} ({:.1e} to {:.1e})".format(*grid[best]),
            f"{grid[np.searchsorted(GRID, 2)].mean:.2e}",
        )
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
