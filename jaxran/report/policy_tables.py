"""The tables, files and plots of `jaxran evaluate policies`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxran.cell.summary import LABELS
from jaxran.io import files
from jaxran.report import console
from jaxran.report.figures import figure
from jaxran.ric import contest
from jaxran.scenario import pick

NAMES = {
    contest.CONTROLLER: "Controller",
    contest.HIERARCHY: "Controller over attention",
    contest.BEST_SINGLE: "Best single config",
    contest.ORACLE: "Oracle",
    "rp": "RP",
    "drra": "DRRA-style",
    "dbo_admm": "DBO-ADMM-style",
}
_HEADER = ("Reward", "Mbit/s", "eMBB SSR", "URLLC SSR", "URLLC loss", "Jain")

Table = dict[str, dict[str, Any]]


def show(table: Table) -> None:
    """Print the means, then the paired differences."""

    def loss(row: dict[str, Any]) -> Any:
        return row["urllc_loss"].mean if row["loss_seen"] else f"< {row['urllc_loss'].high:.2g}"

    means = [
        (
            NAMES[name],
            row["cells"],
            *(loss(row) if m == "urllc_loss" else row[m].mean for m in contest.METRICS),
        )
        for name, row in table.items()
    ]
    console.show_table(("Policy", "Cells", *_HEADER), means)
    differences = [
        (
            NAMES[name],
            *(f"{d.mean:+.3g} ± {d.high - d.mean:.2g}" for d in row["difference"].values()),
        )
        for name, row in table.items()
        if name != contest.BEST_SINGLE
    ]
    title = "Less the best single config on the same cells, with paired 95 % intervals"
    console.show_table(("Policy", *_HEADER), differences, title)
    config = table[contest.BEST_SINGLE]["commonest_config"]
    console.say(f"Best single config: {', '.join(f'{k} {v}' for k, v in config.items())}")
    gap = console.digits(100 * contest.gap_closed(table))
    console.say(f"The controller closes {gap} % of the gap in reward from there to the oracle.")


def save(folder: Path, entries: dict[str, contest.Entry], table: Table, block_error: float) -> None:
    """Write each cell's results, the differences and one episode."""
    cells = {name: contest.per_cell(entry.record, block_error) for name, entry in entries.items()}
    counts = [len(values["reward"]) for values in cells.values()]
    columns = {
        "policy": np.repeat(list(cells), counts),
        "cell": np.hstack([*map(np.arange, counts)]),
    }
    columns |= {m: np.hstack([values[m] for values in cells.values()]) for m in contest.METRICS}
    files.write_csv(folder / "cells.csv", columns)
    _plot_differences(folder / "policies.png", table)
    _plot_episode(folder / "episode.png", entries)


def _plot_differences(path: Path, table: Table) -> None:
    rivals = [name for name in table if name != contest.BEST_SINGLE]
    with figure(path, 2, 3, panel_inches=(3.6, 2.3)) as panels:
        for index, (axes, metric) in enumerate(zip(panels, contest.METRICS, strict=True)):
            mean, _, high = np.transpose([table[name]["difference"][metric] for name in rivals])
            axes.errorbar(mean, range(len(rivals)), xerr=high - mean, fmt="o")
            axes.axvline(0, color="black", lw=0.8)
            axes.set_yticks(range(len(rivals)), ["" if index % 3 else NAMES[n] for n in rivals])
            axes.set_xlabel(LABELS.get(metric, "Reward"))
            axes.invert_yaxis()
        panels[0].figure.suptitle(
            "Difference from the best single config, with paired 95 % intervals"
        )


def _plot_episode(path: Path, entries: dict[str, contest.Entry]) -> None:
    record, configs = entries[contest.CONTROLLER]
    taken = pick(configs, record["action"][0])
    interval = np.arange(1, 1 + len(record["action"][0]))
    with figure(path, 4, 1, panel_inches=(8, 1.7)) as (rewards, blocks, choices, load):
        for name in (contest.CONTROLLER, contest.BEST_SINGLE, contest.ORACLE):
            rewards.plot(interval, entries[name].record["reward"][0], label=NAMES[name])
        rewards.set(title="The controller's episode in cell 0", ylabel="Reward")
        parts = (taken.embb_blocks, taken.shared_blocks, taken.urllc_blocks)
        blocks.stackplot(interval, parts, labels=("eMBB", "shared", "URLLC"), step="mid")
        blocks.set_ylabel("Blocks")
        for field in ("embb_numerology", "urllc_numerology", "embb_power_share"):
            choices.step(interval, getattr(taken, field), where="mid", label=field)
        load.step(interval, record["urllc_packets_per_ms"][0], where="mid", label="URLLC load")
        load.set(xlabel="Interval", ylabel="Packets per ms")
        for axes in (rewards, blocks, choices, load):
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
