"""How the best slice config and the URLLC loss move under each model.

python eval/sensitivity.py      # writes docs/sensitivity.md
"""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import jaxran
from jaxran import Metrics, Scenario, radio
from jaxran.cell import summary
from jaxran.cell.batch import cells_per_device, simulate_configs
from jaxran.io import files
from jaxran.io.traces import load_trace
from jaxran.ric.reward import Reward
from jaxran.run.intervals import Interval, mean_interval
from jaxran.slices import shape_of

ROOT = Path(__file__).parent.parent
CONFIGS = jaxran.config_grid()
BASE = Scenario(radius_m=250)

PAGE = """\
# Does a result survive other conditions?

`python eval/sensitivity.py` writes this page. The base case is the default scenario with
`radius_m = {base.radius_m:g}`. Each row changes one [model](conditions.md), whose fields are at
their defaults unless stated. The trace is the synthetic `examples/drive.csv`.

A config is written as eMBB's and URLLC's numerologies, the eMBB : shared : URLLC blocks, and eMBB's
share of the power. The best one has the highest mean of the controller's \
[reward](environment.md#the-reward):

    {reward.efficiency_weight:g} x Mbit/s for each MHz - {reward.embb_weight:g} x \
max({reward.embb_target:g} - eMBB SSR, 0) - {reward.loss_weight:g} x log10(1 + URLLC loss / \
{reward.loss_target:g})

| Conditions | Best config | Its eMBB SSR | Its URLLC loss | URLLC loss if the base case's \
config is kept | Reward gained by changing |
|---|---|---|---|---|---|
{rows}

Brackets hold 95 % intervals. Where the gain's interval includes 0, the two configs are as good as
this study can tell.

## Method

All {configs} standard configs run on {study.screening_cells} cells, and the best \
{study.finalists} of them on {study.final_cells} other cells. The winner
and the base case's winner are then measured on the same {study.cells} fresh cells, so the choice
does not flatter the figures. Each cell runs for {study.slots} slots under `guarantee` and
`serve_first`, with seed {study.seed}. The search samples, so it can miss a slightly better config.
"""


def conditions() -> dict[str, dict[str, Any]]:
    """Each row's changes to the base case."""
    return {
        "Base case": {},
        "Urban macro": {"channel": radio.UrbanMacro()},
        "Urban micro": {"channel": radio.UrbanMicro()},
        "Trace": {"channel": load_trace(ROOT / "examples" / "drive.csv")},
        "Multipath, 300 ns": {"fading": radio.Multipath()},
        "Multipath, 30 ns": {"fading": radio.Multipath(delay_spread_ns=30)},
        "Periodic": {"traffic": radio.Periodic()},
        "Periodic, all together": {"traffic": radio.Periodic(together_share=1)},
        "Bursts": {"traffic": radio.Bursts()},
        "Bursts, all together": {"traffic": radio.Bursts(together_share=1)},
        "Waiting": {"urllc_wait": True},
        "Convex harm": {"harm": radio.Convex()},
        "Threshold harm": {"harm": radio.Threshold()},
    }


@dataclasses.dataclass
class Study:
    """Find the best config under each model, and write the page."""

    screening_cells: int = 8
    finalists: int = 8
    final_cells: int = 128
    cells: int = 256
    slots: int = 50
    seed: int = 0
    page: Path = ROOT / "docs" / "sensitivity.md"

    def run(self) -> None:
        """Run every row."""
        rows, base_best = [], None
        for name, changes in conditions().items():
            scenario = BASE.replace(**changes)
            best = self._best(scenario)
            base_best = best if base_best is None else base_best
            both = self._play(scenario, np.array([best, base_best]), self.cells, stage=2)
            rows.append(_row(name, best, best != base_best, both))
            print(rows[-1], file=sys.stderr, flush=True)
        facts = {"base": BASE, "reward": Reward(), "configs": len(CONFIGS.embb_blocks)}
        files.write_text(self.page, PAGE.format(study=self, rows="\n".join(rows), **facts))

    def _best(self, scenario: Scenario) -> int:
        left = np.arange(len(CONFIGS.embb_blocks))
        for stage, cells in enumerate((self.screening_cells, self.final_cells)):
            rewards = _rewards(self._play(scenario, left, cells, stage)).mean(axis=1)
            left = left[np.argsort(-rewards, kind="stable")[: self.finalists]]
        return int(left[0])

    def _play(self, scenario: Scenario, configs: np.ndarray, cells: int, stage: int) -> Metrics:
        """[configs, cells] results. Stages share one shape and chunk size, so one compilation."""
        key, shape = (
            jax.random.fold_in(jax.random.key(self.seed), stage),
            shape_of(CONFIGS, scenario),
        )
        sizes = {"shape": shape, "per_device": min(cells_per_device(scenario, shape), 1024)}
        chosen = jaxran.pick(CONFIGS, configs)
        return simulate_configs(key, scenario, chosen, range(cells), self.slots, **sizes)


def _rewards(metrics: Metrics) -> np.ndarray:
    return np.asarray(Reward().of(metrics, BASE))


def _row(name: str, best: int, differs: bool, both: Metrics) -> str:
    config = jaxran.pick(CONFIGS, best)
    chosen, kept = (summary.estimates(jaxran.pick(both, i), BASE.block_error) for i in (0, 1))
    gain = mean_interval(np.subtract(*_rewards(both)))
    cells = (
        name,
        f"{config.embb_numerology}/{config.urllc_numerology}, {config.embb_blocks}:"
        f"{config.shared_blocks}:{config.urllc_blocks}, {config.embb_power_share:g}",
        f"{chosen['embb_ssr'].mean:.3f}",
        _loss(chosen["urllc_loss"], both.urllc_lost[0]),
        _loss(kept["urllc_loss"], both.urllc_lost[1]) if differs else "same config",
        f"{gain.mean:.3f} ({gain.low:.3f} to {gain.high:.3f})" if differs else "",
    )
    return f"| {' | '.join(cells)} |"


def _loss(loss: Interval, lost: np.ndarray) -> str:
    mean, low, high = (f"{100 * share:.2g}" for share in loss)
    return f"{mean} % ({low} to {high})" if lost.any() else f"under {high} %"


if __name__ == "__main__":
    jaxran.use_every_core()
    tyro.cli(Study).run()
