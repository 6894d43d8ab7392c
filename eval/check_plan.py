"""Does `plan` pick what an exhaustive search picks, and with what share of the slots?

    python eval/check_plan.py

For each seed, every standard config runs on every cell once. Both searches then read their cells
from that table, and are charged the slots that they read. Confirmations are simulated.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import tyro

import jaxran
from jaxran.cell.batch import simulate_configs
from jaxran.cell.metrics import Metrics
from jaxran.plan.by_cells import ByCells
from jaxran.plan.choices import Choices, candidates, usual_configs
from jaxran.plan.runner import CandidateRunner
from jaxran.plan.search import CELLS, Plan, Planner
from jaxran.run.chunks import no_progress

SCENARIO = jaxran.Scenario()
CONFIGS = usual_configs(SCENARIO)
CANDIDATES, _ = candidates(SCENARIO, CONFIGS, Choices(), searches_link=False)
SCHEDULERS = (jaxran.schedulers.guarantee, jaxran.schedulers.serve_first)
SLAS = (
    jaxran.Sla(urllc_loss=0.05),
    jaxran.Sla(embb_ssr=0.5, urllc_loss=0.1, cell_share=0.75),
    jaxran.Sla(embb_ssr=0.8, urllc_loss=0.05, cell_share=0.5),
    jaxran.Sla(embb_ssr=0.9, urllc_loss=0.05, cell_share=0.9),
)


@dataclasses.dataclass
class Recorded(CandidateRunner):
    """A runner that reads the cells of the search from a table, and simulates others once."""

    table: Metrics | None = None
    others: dict = dataclasses.field(default_factory=dict)

    def run(
        self,
        scenario: jaxran.Scenario,
        chosen: Sequence[int],
        cells: range,
        slots: int,
        widen: int = 1,
    ) -> Metrics:
        self.slots_run += len(chosen) * len(cells) * slots
        if scenario == SCENARIO and cells.stop <= self.table.violations.shape[1]:
            return jaxran.pick(self.table, np.ix_(chosen, cells))
        job = (scenario, tuple(chosen), cells, slots, widen)
        if job not in self.others:
            self.others[job] = CandidateRunner(self.key, CANDIDATES, *SCHEDULERS, no_progress).run(
                *job
            )
        return self.others[job]


def every_config(key: jax.Array, cells: int, slots: int) -> Metrics:
    """[configs, cells]. The configs of one numerology pair run together, on arrays their size."""
    pair = 3 * CONFIGS.embb_numerology + CONFIGS.urllc_numerology
    parts = [
        simulate_configs(key, SCENARIO, jaxran.pick(CONFIGS, rows), range(cells), slots)
        for rows in np.split(np.arange(len(pair)), np.flatnonzero(np.diff(pair)) + 1)
    ]
    parts = [part._replace(flows=None) for part in parts]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def within_interval(raced: Plan, full: Plan) -> bool:
    """Whether the verdicts agree, and what was maximised lies in the exhaustive pick's interval."""
    scores = {entry.config: entry.score for entry in full.entries}
    name = "embb_throughput_mbps" if full.verdict == "met" else "cell_share"
    ours, theirs = (getattr(scores[plan.config], name) for plan in (raced, full))
    return raced.verdict == full.verdict and theirs.low <= ours.mean <= theirs.high


def main(seeds: int = 20, cells: int = CELLS, slots: int = 12, tables: Path | None = None) -> None:
    """Print a line for each SLA. With --tables DIR, the exhaustive runs are kept for next time."""
    jaxran.use_every_core()
    rows = {sla: [] for sla in SLAS}
    for seed in range(seeds):
        key, path = jax.random.key(seed), tables and tables / f"{seed}-{cells}-{slots}.npz"
        table = (
            Metrics(**np.load(path)) if path and path.exists() else every_config(key, cells, slots)
        )
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, **{name: v for name, v in table._asdict().items() if v is not None})
        others = {}
        for sla, results in rows.items():
            plans = []
            for exhaustive in (False, True):
                runner = Recorded(
                    key, CANDIDATES, *SCHEDULERS, no_progress, table=table, others=others
                )
                judge = ByCells(runner, sla, cells, slots, budget=2e7)
                plans.append(Planner(SCENARIO, judge, exhaustive, []).plan())
            raced, full = plans
            share = raced.slots_run / raced.slots_exhaustive
            results.append(
                (
                    raced.config == full.config,
                    within_interval(*plans),
                    raced.verdict == "met",
                    share,
                )
            )
    print(f"{'SSR, loss, share of cells':28}  same  within   met  most slots")
    for sla, results in rows.items():
        same, within, met, _ = np.sum(results, axis=0)
        name = ", ".join(f"{value:g}" for value in sla.numbers().values())
        most = max(result[-1] for result in results)
        print(f"{name:28}{same:6.0f}{within:8.0f}{met:6.0f}{most:12.1%}")


if __name__ == "__main__":
    tyro.cli(main)
