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
USUAL = ("bursts", "queue", "fades", "harq", "crawl", "outages")


def main(seeds: int = 10, only: tuple[str, ...] = USUAL) -> None:
    """Print a row of the manual's table for each case.

    Args:
        seeds: For each case.
        only: Some of bursts, queue, fades, slow_fades, harq, crawl and outages.
    """
    jaxran.use_every_core()
    print(
        "| Limited by | Exact | Within 25 % | Within 2 times | Covered | Most slots | By counting |"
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
        runs = [run.outages or run for run in runs]
        mean, low, high, _ = np.transpose([run.estimate or (np.nan,) * 4 for run in runs])
        near, covered = np.abs(mean / truth - 1) <= PRECISION, (low <= truth) & (truth <= high)
        counting = (1.96 / PRECISION) ** 2 / (truth * runs[0].loads_per_ms.sum())
        print(
            f"| {name} | {truth:.2e} | {near.sum()} | {np.sum(abs(np.log2(mean / truth)) <= 1)} |",
            f"{covered.sum()} | {max(run.slots_run - run.counted.slots for run in runs):,} |",
            f"{counting:.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    tyro.cli(main)
