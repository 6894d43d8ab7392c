"""The plots of `jaxran evaluate policies`."""

from pathlib import Path

import numpy as np

from jaxran.cell.summary import LABELS
from jaxran.report.figures import figure, in_words
from jaxran.report.policy_tables import NAMES, Table
from jaxran.ric import contest
from jaxran.slices import ShareConfig, pick


def plot_differences(path: Path, table: Table) -> None:
    """Each policy's metrics, less those of the best single config."""
    rivals = [name for name in table if name != contest.BEST_SINGLE]
    limits = {
        x: np.array([table[name]["difference"][x] for name in rivals]) for x in contest.METRICS
    }
    plot_paired(path, limits, [NAMES[name] for name in rivals], "the best single config")


def plot_paired(path: Path, limits: dict[str, np.ndarray], names: list[str], baseline: str) -> None:
    """A panel for each metric, from the [policies, 3] differences and their limits."""
    columns = len(limits) if len(limits) < 5 else 3
    inches = 3.6, 1.5 + 0.15 * len(names)
    with figure(path, -(-len(limits) // columns), columns, panel_inches=inches) as panels:
        for index, (axes, (metric, rows)) in enumerate(zip(panels, limits.items(), strict=False)):
            mean, _, high = rows.T
            axes.errorbar(mean, range(len(names)), xerr=high - mean, fmt="o")
            axes.axvline(0, color="black", lw=0.8)
            axes.set_yticks(range(len(names)), ["" if index % columns else x for x in names])
            words = in_words(metric, "Mbit/s") + " (Mbit/s)" * metric.endswith("_mbps")
            axes.set(xlabel=LABELS.get(metric, words), ylim=(len(names) - 0.5, -0.5))
        for axes in panels[len(limits) :]:
            axes.remove()
        panels[0].figure.suptitle(f"Difference from {baseline}, with paired 95 % intervals")


def plot_episode(path: Path, entries: dict[str, contest.Episodes]) -> None:
    """The controller's rewards, choices and load in the first cell."""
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
        fields = ("embb_numerology", "urllc_numerology", "embb_power_share")
        lines = {in_words(field): getattr(taken, field) for field in fields}
        if isinstance(taken, ShareConfig):
            lines = {f"Minimum of {name}": each.least() for name, each in taken.slices.items()}
        for label, values in lines.items():
            choices.step(interval, values, where="mid", label=label)
        load.step(interval, record["load_factor"][0], where="mid", label="Load")
        load.set(xlabel="Interval", ylabel="x the scenario's")
        for axes in (rewards, blocks, choices, load):
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
