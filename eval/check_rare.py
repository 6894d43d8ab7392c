"""Check the estimator of rare losses against exact values near 1e-9, over many seeds.

python eval/check_rare.py
"""

import jax
import numpy as np
import tyro
from rare_cases import CASES

import jaxran
from jaxran.rare.results import PRECISION

TARGET = 1e-2  # which a short count decides, so that the slots go to the estimate
QUICK = ("bursts", "queue", "fades", "harq")  # `slow_fades` takes minutes a seed


def main(seeds: int = 100, only: tuple[str, ...] = QUICK) -> None:
    """Print a row of the manual's table for each case.

    Args:
        seeds: For each case.
        only: Some of bursts, queue, fades, slow_fades and harq.
    """
    jaxran.use_every_core()
    print(
        "| Limited by | Exact | Seed 0 | Within 25 % | Covered | Most tilted slots | By counting |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, make in CASES.items():
        if make.__name__ not in only:
            continue
        scenario, config, urllc, truth = make()
        runs = [
            jaxran.estimate_losses(jax.random.key(seed), scenario, config, 1, TARGET, urllc=urllc)
            for seed in range(seeds)
        ]
        mean, low, high, _ = np.transpose([run.estimate or (np.nan,) * 4 for run in runs])
        near, covered = np.abs(mean / truth - 1) <= PRECISION, (low <= truth) & (truth <= high)
        counting = (1.96 / PRECISION) ** 2 / (truth * scenario.total_load_per_ms())
        print(
            f"| {name} | {truth:.2e} | {mean[0]:.2e} | {near.sum()} | {covered.sum()} |",
            f"{max(run.slots_run - run.counted.slots for run in runs):,} | {counting:.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    tyro.cli(main)
