"""The shipped controller against the best single config and the oracle, across its range.

python eval/check_controller.py      # prints the table of docs/benchmarks.md
"""

from pathlib import Path

import jax
import numpy as np
import tyro

import jaxran
from jaxran import LoadChanges, Scenario, radio
from jaxran.cell.batch import cell_keys
from jaxran.ric import contest
from jaxran.run.intervals import Interval

HEADER = """\
| Users | Traffic | Noise | Radius (m) | Packets per ms | Minimum (Mbit/s) | Controller's gain | \
Oracle's gain | Loss: controller, best single config |
|---|---|---|---|---|---|---|---|---|"""


def drawn(random: np.random.Generator) -> tuple[Scenario, LoadChanges]:
    """Any scenario in the shipped controller's range. The load changes in one of four."""
    embb, urllc = random.integers(2, 13, 2).tolist()
    packets, minimum = np.exp(random.uniform(np.log([0.25, 1]), np.log([4, 10]))).round(2).tolist()
    scenario = Scenario(
        embb_users=embb,
        urllc_users=urllc,
        radius_m=round(random.uniform(100, 600)),
        urllc_packets_per_ms=packets,
        min_rate_mbps=minimum,
        traffic=[radio.Poisson(), radio.Periodic(), radio.Bursts()][random.integers(3)],
        noise_dbm_per_prb=[None, -110.0][random.integers(2)],
    )
    return scenario, LoadChanges(load_change_probability=0.1 * (random.random() < 0.25))


def main(
    controller: Path | None = None,
    scenarios: int = 16,
    cells: int = 64,
    slots: int = 32,
    intervals: int = 20,
    seed: int = 26,
) -> None:
    """Play each scenario, and print the paired gains in reward over its best single config."""
    jaxran.use_every_core()
    trained, gains, worse = jaxran.Controller.load(controller), [], 0
    env = jaxran.SlicingEnv(slots=slots, intervals=intervals, reward=trained.reward)
    print(HEADER)
    for number in range(scenarios):
        scenario, load = drawn(random := np.random.default_rng([seed, number]))
        keys = cell_keys(jax.random.key(random.integers(2**31)), 0, cells)
        rivals = contest.Contest(env.but(scenario=scenario, load=load), keys)
        table = contest.standings(dict(rivals.entries(trained, False, 0)), scenario.block_error)
        own, single, oracle = table.values()
        gains.append([row["difference"]["reward"].mean for row in (own, oracle)])
        misses = own["urllc_loss"].mean > trained.reward.loss_target
        worse += (is_worse := bool(misses and own["difference"]["urllc_loss"].low > 0))
        row = (
            f"{scenario.embb_users} + {scenario.urllc_users}",
            type(scenario.traffic).__name__,
            "thermal" if scenario.noise_dbm_per_prb is None else "paper",
            f"{scenario.radius_m:.0f}",
            f"{scenario.urllc_packets_per_ms}{', changing' * (load != LoadChanges())}",
            f"{scenario.min_rate_mbps}",
            *(_gain(row["difference"]["reward"]) for row in (own, oracle)),
            ", ".join(f"{100 * row['urllc_loss'].mean:.2g} %" for row in (own, single))
            + " (more)" * is_worse,
        )
        print(f"| {' | '.join(row)} |", flush=True)
    gain, possible = np.mean(gains, axis=0)
    print(f"\nMean gains: {gain:.3f} and {possible:.3f}, so {gain / possible:.0%} of the gap.")
    print(f"It clearly loses more packets, and misses its target, in {worse} of {scenarios}.")


def _gain(gain: Interval) -> str:
    return f"{gain.mean:+.3f} ± {gain.high - gain.mean:.3f}"


if __name__ == "__main__":
    tyro.cli(main)
