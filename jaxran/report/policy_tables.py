"""The tables of `jaxran evaluate policies`."""

from typing import Any

import numpy as np

from jaxran.report import console
from jaxran.ric import contest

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
        return row["urllc_loss"].mean if row["loss_seen"] else console.bound(row["urllc_loss"].high)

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
    console.say(f"Best single config: {', '.join(f'{k} {v:g}' for k, v in config.items())}")
    if contest.CONTROLLER in table:
        console.say(_gap(table))


def _gap(table: Table) -> str:
    """What the run shows of the way from the best single config to the oracle."""
    gain, percent = (
        table[contest.CONTROLLER]["difference"]["reward"],
        100 * contest.gap_closed(table),
    )
    if gain.high < 0:
        return "The controller does worse than that config here. 'jaxran train ric' trains another."
    if np.isnan(percent):
        return "The oracle is not clearly better than that config, so there may be no gap to close."
    if gain.low <= 0:
        return "The oracle does better than that config. The controller is not shown to."
    return f"The controller closes {percent:.0f} % of the gap in reward from there to the oracle."


def by_cell(entries: dict[str, contest.Episodes], block_error: float) -> dict[str, np.ndarray]:
    """Columns with a row for each policy and cell."""
    cells = {name: contest.per_cell(entry.record, block_error) for name, entry in entries.items()}
    counts = [len(values["reward"]) for values in cells.values()]
    columns = {
        "policy": np.repeat(list(cells), counts),
        "cell": np.hstack([*map(np.arange, counts)]),
    }
    columns |= {m: np.hstack([values[m] for values in cells.values()]) for m in contest.METRICS}
    lost = [entry.record["urllc_lost"].any(axis=1) for entry in entries.values()]
    return columns | {"loss_seen": np.hstack(lost)}
