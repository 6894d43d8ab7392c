"""The plot of `jaxran evaluate schedulers`."""

from pathlib import Path
from typing import Any

from jaxran.report import console
from jaxran.report.figures import figure
from jaxran.report.scheduler_tables import SECOND_AIM, TITLES


def plot_scores(path: Path, results: dict[Any, dict[str, dict[str, Any]]]) -> None:
    """Each scheduler's two aims as shares of the bound's, and its speed."""
    with figure(path, len(results), 3, panel_inches=(3.6, 2.4)) as panels:
        for row, (slice, table) in enumerate(results.items()):
            columns = {
                "users_of_bound": f"{TITLES[slice]} / bound's",
                f"{SECOND_AIM[slice][0]}_of_bound": f"{SECOND_AIM[slice][1]} / bound's, if matched",
                "decisions_per_s": "Decisions per second",
            }
            for column, (name, label) in enumerate(columns.items()):
                axes = panels[3 * row + column]
                bars = axes.barh(range(len(table)), [figures[name] for figures in table.values()])
                axes.bar_label(bars, fmt=console.digits, padding=2)
                axes.set_yticks(range(len(table)), table if column == 0 else [""] * len(table))
                axes.set(xlabel=label, xscale="log" if column == 2 else "linear")
                axes.margins(x=0.25)
                axes.invert_yaxis()
