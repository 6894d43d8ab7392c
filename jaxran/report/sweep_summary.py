"""A sweep's results over its seeds, and what the command says about them."""

import collections
import itertools
import json
from typing import Any

import numpy as np
import xarray as xr

from jaxran.cell.flow_summary import lost_behind
from jaxran.cell.summary import UNITS
from jaxran.report import console
from jaxran.run.intervals import mean_limits, pooled_limits

_MOST_ROWS, _MOST_ERRORS = 24, 5
_SIGNED = ("score", "reward", "td_error", "log_likelihood")


def over_seeds(results: xr.Dataset, metric: str) -> xr.Dataset:
    """A metric's `mean`, `low` and `high`: across seeds if there are several, else as stored.

    A mean over seeds is NaN if any of them failed, since the others would flatter the point.
    Where `bound` is true no loss was seen, or too few to settle it, and `mean` is the upper limit.
    """
    values = results[metric]
    limits = {end: results.get(f"{metric}_{end}", values * np.nan) for end in ("low", "high")}
    unseen = values.isnull() & limits["high"].notnull()
    values = values.where(~unseen, limits["low"])
    if (lost := lost_behind(metric)) and lost in results:
        unseen = results[lost] == 0
    found = xr.Dataset({"mean": values, **limits, "bound": unseen})
    if "seed" in baseline_of(results):
        found = found.rename(seed="seed ")
    elif results.sizes.get("seed", 1) == 1:
        found = found.isel(seed=0, drop=True, missing_dims="ignore")
    else:
        found = _pooled(found.transpose(..., "seed"), metric)
    return found.assign(mean=found["high"].where(found["bound"], found["mean"]))


def baseline_of(results: xr.Dataset) -> dict[str, Any]:
    """The value along each axis that a sweep's differences are taken from, if it has any."""
    return json.loads(results.attrs.get("baseline", "{}"))


def is_loss(metric: str) -> bool:
    """Whether a metric is a share of packets lost."""
    if metric.startswith("flows."):
        return metric.rpartition(".")[2].startswith(("loss", "unavailability"))
    return metric == "loss" or metric.startswith("urllc_loss")


def _pooled(seeds: xr.Dataset, metric: str) -> xr.Dataset:
    """Student's limits across seeds, or the seeds' own limits pooled where those would mislead."""
    mean, low, high = mean_limits(seeds["mean"].values)
    if metric.endswith("_difference"):  # a seed that saw no loss has no limits, and adds no spread
        fill = seeds["mean"].where(seeds["high"].notnull().any("seed"))
        seeds = seeds.assign(low=seeds["low"].fillna(fill), high=seeds["high"].fillna(fill))
    _, own_low, own_high = pooled_limits(*(seeds[end].values for end in ("mean", "low", "high")))
    # A few seeds can all miss the rare cells that lose most, and equal seeds show no spread.
    use_own = (is_loss(metric) | (high == low)) & ~np.isnan(own_high)
    use_own |= metric == "urllc_loss_difference" and high == low
    low, high = np.where(use_own, [own_low, own_high], [low, high])
    is_signed = metric.removesuffix("_curve") in _SIGNED or metric.endswith("_difference")
    if not (is_signed or (seeds["mean"] < 0).any()):
        is_share = UNITS.get(metric.removesuffix("_curve")) == "1"
        is_share |= metric.startswith("flows.") and seeds["mean"].attrs.get("units") == "1"
        low, high = np.maximum(low, 0), np.minimum(high, 1 if is_share else np.inf)
    bound = seeds["bound"].all("seed")
    ends = {"mean": mean, "low": low, "high": high}
    return xr.Dataset({end: bound.copy(data=data) for end, data in ends.items()} | {"bound": bound})


def errors(results: xr.Dataset) -> list[dict[str, Any]]:
    """The commonest errors, each with its count and its first point."""
    flat = results["error"].values.ravel()
    found = []
    for message, count in collections.Counter(flat[flat != ""]).most_common(_MOST_ERRORS):
        first = np.unravel_index(np.argmax(flat == message), results["error"].shape)
        found.append({"error": message, "points": count, "first": _where(results["error"][first])})
    return found


def best_trials(results: xr.Dataset) -> list[dict[str, Any]]:
    """For each search of a tuned sweep, the settings with the highest score."""
    scores = over_seeds(results, "score")["mean"]
    searches = (scores[index] for index in np.ndindex(scores.shape[:-1]))
    bests = (each[int(np.nanargmax(each.values))] for each in searches if each.notnull().any())
    return [_where(best) | {"score": best.item()} for best in bests]


def show_estimate(estimate: Any, lengths: dict[str, int]) -> None:
    """Print a sweep's `Estimate`."""
    rows = [
        ("Points", f"{estimate.points:,}"),
        *((f"  {name}", f"{length:,}") for name, length in lengths.items()),
        ("Shards", f"{estimate.shards:,}"),
        ("Compilations", f"{estimate.compilations:,}"),
        ("Memory for results", f"{console.digits(estimate.result_bytes / 1e6)} MB"),
        ("Memory a device, roughly", f"{estimate.device_bytes / 1e6:,.1f} MB"),
    ]
    if estimate.timed:
        rows.append(("Time on this machine", _duration(estimate.seconds)))
    else:
        rows.append(("Time on one CPU core, guessed", _duration(estimate.core_seconds)))
    console.show_table(("Sweep", ""), rows)
    console.say("Memory and time leave out JAX itself and compiling.")
    if 0 < estimate.timed < estimate.compilations:
        console.say(f"The time is from {estimate.timed} of the compilations.")
    if estimate.refused:
        console.say(
            f"{estimate.refused} of the {estimate.checked} points checked will fail, for example:"
            f" {estimate.first_error}"
        )


def show_results(results: xr.Dataset, metrics: tuple[str, ...]) -> None:
    """Print the first points of a grid or a random sweep, or the best trials of a tuned one."""
    if "score" in results:
        if bests := best_trials(results):
            rows = [list(map(as_text, best.values())) for best in bests[:_MOST_ROWS]]
            console.show_table(list(bests[0]), rows, "The best trial of each search")
        return
    pooled = {name: over_seeds(results, name) for name in metrics if name in results}
    if not pooled:
        return
    baseline = baseline_of(results)
    for _, group in itertools.groupby(pooled, lambda name: name.rpartition(".")[0]):  # by flow
        _show_points(own := {name: pooled[name] for name in group})
        if baseline:
            differences = {name: over_seeds(results, f"{name}_difference") for name in own}
            named = ", ".join(f"{axis} = {as_text(value)}" for axis, value in baseline.items())
            _show_points(differences, f"Paired differences from {named}", leave_out=baseline)
    if any(each["low"].notnull().any() for each in pooled.values()):
        across = "networks" if np.any(results.get("network_cells", 1) > 1) else "cells"
        across = "seeds" if results.sizes.get("seed", 1) > 1 and "seed" not in baseline else across
        console.say(f"In brackets are 95 % intervals across {across}.")
    if any(each["bound"].any() for each in pooled.values()):
        why = "no packet was lost there. More cells tighten it"
        if "slots_counted" in results:
            why = "too few packets were lost there to settle the loss. A larger budget tightens it"
        console.say(f"After < is an upper bound: {why}.")


def _show_points(
    pooled: dict[str, xr.Dataset], title: str = "", leave_out: dict[str, Any] | None = None
) -> None:
    like = next(iter(pooled.values()))["mean"]
    shown = xr.full_like(like, not leave_out, bool)
    for axis, value in (leave_out or {}).items():
        shown = shown | (like["seed " if axis == "seed" else axis] != value)
    rows = []
    for at in map(tuple, np.argwhere(shown.values)[:_MOST_ROWS]):
        cells = (_with_limits(*(each[key].values[at] for key in each)) for each in pooled.values())
        rows.append([*map(as_text, _where(like[at]).values()), *cells])
    console.show_table([*map(str, like.coords), *pooled], rows, title)
    if (count := int(shown.sum())) > _MOST_ROWS:
        console.say(f"These are the first {_MOST_ROWS} rows of {count:,}.")


def as_text(value: Any) -> str:
    """A value along an axis, for a table or a legend."""
    return console.digits(value) if isinstance(value, float) else str(value)


def _where(point: xr.DataArray) -> dict[str, Any]:
    return {str(name): value.item() for name, value in point.coords.items()}


def _with_limits(mean: float, low: float, high: float, bound: bool) -> str:
    if np.isnan(mean):
        return "failed"
    if bound:
        return console.bound(high)
    return console.with_limits(mean, low, high)


def _duration(seconds: float) -> str:
    size, unit = next(
        pair
        for pair in ((86_400, "days"), (3600, "hours"), (60, "min"), (1, "s"))
        if seconds >= 2 * pair[0] or pair[0] == 1
    )
    return f"{np.ceil(seconds / size):,.0f} {unit}"
