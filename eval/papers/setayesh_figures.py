"""Setayesh's Figs. 6 to 11."""

from functools import partial

import numpy as np
import pandas as pd

from eval.papers import setayesh_runs as runs
from eval.papers.plots import Figure, Panel, losses, means
from eval.papers.setayesh_runs import EMBB_SSR, PRINTED, THROUGHPUT, URLLC_SSR
from eval.papers.study import Study
from jaxran.cell.summary import LABELS
from jaxran.ric.contest import CONTROLLER

NAMES = {
    PRINTED: "As printed",
    CONTROLLER: "jaxran's variant",
    runs.RP_PRINTED: "RP",
    "drra": "DRRA-style",
    "dbo_admm": "DBO-ADMM-style",
    "rp": "RP beside jaxran's variant",
    runs.BEST_CONFIG: "As printed, in each trial's best config",
    runs.LIVE: "Algorithm 1 at the printed step sizes",
}
_DOTTED = ("rp", runs.BEST_CONFIG)
_SYSTEMS = {PRINTED: ("as printed", "-"), CONTROLLER: ("jaxran's variant", "--")}
_LOSS = "urllc_loss"


def ccdf(samples: pd.DataFrame, thresholds: np.ndarray) -> pd.DataFrame:
    """The `share` of each trial's intervals whose throughput is above each threshold `x`."""
    trials = samples.groupby(["policy", "numerology", "trial"], sort=False)
    above = trials[THROUGHPUT].apply(
        lambda mbps: pd.Series((mbps.to_numpy()[:, None] > thresholds).mean(axis=0), thresholds)
    )
    return above.rename_axis([*above.index.names[:3], "x"]).reset_index(name="share")


def _points(samples: pd.DataFrame, line: str, x: str, metric: str) -> pd.DataFrame:
    if metric == _LOSS:
        return losses(samples, line, x)
    return means(samples, line, x, metric, lowest=0, highest=np.inf if metric == THROUGHPUT else 1)


def _by_policy(samples: pd.DataFrame, x: str, metric: str) -> pd.DataFrame:
    points = _points(samples, "policy", x, metric)
    points["colour"] = points["line"].map(list(NAMES).index)
    points["style"] = np.where(points["line"].isin(_DOTTED), ":", "-")
    return points.assign(line=points["line"].map(NAMES)).sort_values(["colour", "x"])


def _comparison(figure: int, x_label: str, first: str, study: Study) -> list[Panel]:
    """The paper's two panels, and below them what URLLC gets."""
    samples = runs.by_point(study, figure)
    metrics = first, EMBB_SSR, URLLC_SSR, _LOSS
    return [Panel(x_label, LABELS[m], _by_policy(samples, "x", m)) for m in metrics]


def _numerologies(study: Study) -> list[Panel]:
    samples = runs.by_numerology(study)
    trials = samples.groupby(["policy", "numerology", "trial"], as_index=False).mean()
    shares, curves = ccdf(samples, np.arange(0, 141, 4)), []
    for (policy, numerology), own in shares.groupby(["policy", "numerology"]):
        name, style = _SYSTEMS[policy]
        points = _points(own.assign(line=f"Numerology {numerology}, {name}"), "line", "x", "share")
        curves.append(points.assign(colour=numerology, style=style))

    def panel(metric: str) -> Panel:
        points = _points(trials, "policy", "numerology", metric)
        names, styles = zip(*points["line"].map(_SYSTEMS), strict=True)
        lines = [f"By numerology, {name}" for name in names]
        return Panel(
            "Numerology", LABELS[metric], points.assign(line=lines, style=styles, colour=7)
        )

    above = Panel(LABELS[THROUGHPUT], "Share of intervals above it", pd.concat(curves))
    return [above, *map(panel, (EMBB_SSR, URLLC_SSR, _LOSS))]


def _convergence(study: Study) -> list[Panel]:
    samples, policies = runs.over_time(study), [x for x in runs.DRAWN if x not in _DOTTED]
    settled = pd.concat(runs.played(study, runs.Point(), policy) for policy in policies)
    ends = pd.concat(settled.assign(interval=end) for end in (1, study.sizes.long_intervals))

    def panel(metric: str) -> Panel:
        live, by_interval = (
            _by_policy(samples, "interval", metric),
            samples.groupby("interval")[metric],
        )
        extremes = [
            pd.DataFrame({"line": name, "x": values.index, "mean": values, "style": style})
            for name, values, style in (
                ("Its best trial", by_interval.max(), "--"),
                ("Its worst trial", by_interval.min(), ":"),
            )
        ]
        region = pd.concat(extremes).assign(colour=live["colour"].iloc[0])
        lines = pd.concat([live, region, _by_policy(ends, "interval", metric)])
        return Panel("Interval (long time slot)", LABELS[metric], lines)

    return [panel(THROUGHPUT), panel(EMBB_SSR)]


def _weights(study: Study) -> list[Panel]:
    samples = runs.by_weight(study)

    def panel(metric: str) -> Panel:
        lines = []
        for (weight, policy), own in samples.groupby(["embb_weight", "policy"], sort=False):
            name, style = _SYSTEMS[policy]
            points = _points(
                own.assign(line=f"eMBB weight {weight:g}, {name}"), "line", "x", metric
            )
            lines.append(points.assign(colour=runs.EMBB_WEIGHTS.index(weight), style=style))
        return Panel("URLLC's weight in the reward", LABELS[metric], pd.concat(lines), log="x")

    return [panel(metric) for metric in (EMBB_SSR, URLLC_SSR, _LOSS)]


FIGURES = {
    6: Figure(
        "Throughput and eMBB SSR by URLLC load, at a minimum rate of 4 Mbit/s",
        partial(_comparison, 6, "Load of a URLLC user (packets a ms)", THROUGHPUT),
    ),
    7: Figure(
        "Throughput and eMBB SSR by minimum rate, at 1.5 packets a ms",
        partial(_comparison, 7, "Minimum rate (Mbit/s)", THROUGHPUT),
    ),
    8: Figure(
        "One numerology for both slices, split 8:0:4, power share 0.75, 2.5 packets a ms",
        _numerologies,
    ),
    9: Figure("Algorithm 1 from its first interval, beside the settled systems", _convergence),
    10: Figure(
        "Fairness and eMBB SSR by URLLC users, at a minimum rate of 6 Mbit/s",
        partial(_comparison, 10, "URLLC users", "embb_jain"),
    ),
    11: Figure("The SSRs by the reward's weights, with 8 URLLC users and 6 Mbit/s", _weights),
}
