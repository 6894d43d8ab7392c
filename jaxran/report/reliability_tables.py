"""A study of rare losses as JSON, as CSV tables and in words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxran.cell.delivery import CAUSES
from jaxran.radio.nr.errors import LOWEST_MEASURED
from jaxran.rare.evidence import NOTHING, Estimates
from jaxran.rare.results import (
    COUNTED,
    PRECISION,
    TOO_CLOSE,
    Losses,
    users_meeting_targets,
)
from jaxran.rare.study import MAX_BUDGET
from jaxran.report import console
from jaxran.report.console import Blocks, Grid

_VERDICTS = ("meet", "miss", "undecided")


def describe(losses: Losses) -> dict[str, Any]:
    """The verdicts on all users, each flow's results, and those of URLLC under their own names."""
    every = list(losses.flows.values())
    flows = {each.flow: _describe_flow(each) for each in every}
    budgets = [each["budget_to_decide"] for each in flows.values() if each["budget_to_decide"]]
    result = {
        "users_meeting_target": users_meeting_targets(every),
        "users": {name: sum(x["users"][name] for x in flows.values()) for name in _VERDICTS},
        "budget_to_decide": max(budgets, default=None),
        "flows": flows,
        "cells_with_runs_too_short": np.any([each.too_short for each in every], axis=0).sum(),
        "slots_run": losses.slots_run,
    }
    if (urllc := flows.get("urllc")) is None:
        return result
    named = ("loss", "loss_by_cause", "worst_users", "loss_by_deadline")
    return {
        **{name: urllc[name] for name in ("target", "estimate", "estimate_disagrees")},
        **{f"urllc_{name}": urllc[name] for name in named},
        "counted": describe_count(losses),
        "longest_episode_slots": losses.episode_slots,
        **result,
    }


def _describe_flow(losses: Losses) -> dict[str, Any]:
    worst = [
        {"cell": cell, "user": user, **losses.users.at((cell, user))._asdict()}
        | {"method": str(losses.method[cell, user])}
        | {"cause": _main_cause(losses.user_causes[cell, user], losses.users.settled[cell, user])}
        for cell, user in losses.worst()
    ]
    verdicts = zip(_VERDICTS, (losses.meets, losses.misses, losses.undecided), strict=True)
    return {
        "target": losses.target,
        "users_meeting_target": losses.users_meeting_target(),
        "users": {name: np.sum(flags & losses.sends) for name, flags in verdicts},
        "budget_to_decide": losses.budget_for(1),
        "loss": losses.mean._asdict()
        | {"known": losses.mean_is_known(), "method": losses.mean_method},
        "unavailability": (losses.unavailability or NOTHING)._asdict()
        | {"method": losses.outages.mean_method if losses.outages else COUNTED},
        "extrapolated_share": extrapolated_share(losses),
        "counted": describe_count(losses, "loss"),
        "estimate": losses.estimate,
        "estimate_disagrees": losses.estimate_disagrees,
        "loss_by_cause": dict(zip(CAUSES, losses.by_cause, strict=True)),
        "worst_users": worst,
        "loss_by_deadline": deadlines_table(losses),
    }


def describe_count(losses: Losses, loss_name: str = "urllc_loss") -> dict[str, Any]:
    """What the plain runs measured, over all cells."""
    counted = losses.counted
    return {
        "slots": counted.slots,
        "runs": counted.runs.sum() // losses.network_cells,
        "longest_run_slots": counted.run_slots.max(),
        "packets": int(counted.packets.sum()),
        "lost": counted.lost.sum(),
        loss_name: counted.mean,
    }


def extrapolated_share(losses: Losses) -> float | None:
    """The share of the mean loss that rests on error curves below what was measured."""
    return min(losses.extrapolated / losses.mean.mean, 1) if losses.mean.mean > 0 else None


def users_table(losses: Losses) -> dict[str, Any]:
    """Columns with a row for each user. A loss that is not settled has only its limits."""
    cell, user = np.indices(losses.meets.shape)
    settled = losses.users.settled
    columns: dict[str, Any] = {
        "cell": cell,
        "user": user,
        "verdict": np.select([losses.meets, losses.misses], ["meets", "misses"], "undecided"),
        "loss": np.where(settled, losses.users.mean, np.nan),
        "loss_low": losses.users.low,
        "loss_high": losses.users.high,
    }
    for number, cause in enumerate(CAUSES):
        columns[f"loss_{cause}"] = np.where(settled, losses.user_causes[..., number], np.nan)
    columns |= {
        "method": losses.method,
        "runs": losses.counted.runs[cell],
        "packets_counted": losses.counted.packets.astype(int),
        "lost_counted": losses.counted.lost,
        "budget_to_decide": np.ceil(losses.budget_to_decide),
        "x_m": losses.position_m[..., 0],
        "y_m": losses.position_m[..., 1],
    }
    outages = losses.outages.users if losses.outages else Estimates._make([np.nan * cell] * 4)
    columns["unavailability"] = np.where(outages.settled == 1, outages.mean, np.nan)
    columns |= {"unavailability_low": outages.low, "unavailability_high": outages.high}
    return {name: values[losses.present] for name, values in columns.items()}


def deadlines_table(losses: Losses) -> dict[str, Any]:
    """Columns with the share of all packets that is not delivered within each deadline."""
    mean, low, high, settled = losses.by_deadline
    loss = np.where(settled, mean, np.nan)
    columns = {"deadline_ms": losses.deadlines_ms, "loss": loss, "loss_low": low, "loss_high": high}
    return columns | {"method": losses.deadline_method.tolist()}


def of_all_flows(table: Callable[[Losses], dict[str, Any]], losses: Losses) -> dict[str, Any]:
    """A table's rows for one flow after another, with a column that names the flow."""
    tables = {name: table(each) for name, each in losses.flows.items()}
    columns = {k: np.concatenate([x[k] for x in tables.values()]) for k in tables[losses.flow]}
    return columns | {"flow": np.repeat([*tables], [len(x["loss"]) for x in tables.values()])}


def blocks(losses: Losses, by_flow: bool = False) -> Blocks:
    """The verdicts, the losses and the cost, `by_flow` under each flow's name."""
    said: Blocks = []
    for number, each in enumerate(losses.flows.values()):
        said += ["\n" * bool(number) + f"Flow {each.flow}"] * by_flow + _of_flow(each)
    return said


def _of_flow(losses: Losses) -> Blocks:
    if losses.mean.high == 0:
        return ["No packet arrives, so none is lost."]
    share, low, high = map(percent, losses.users_meeting_target())
    drops = "networks" if losses.network_cells > 1 else "cells"
    meet, miss = np.sum(losses.meets & losses.sends), losses.misses.sum()
    target = f"the target of {losses.target:g}"
    if losses.outages and losses.outages.target < 1:
        target += f" and an unavailability of {losses.outages.target:.3g}"
    limits = f" ({low} to {high} across {drops})" * (len(losses.meets) > losses.network_cells)
    said: Blocks = [
        f"{share} of users meet {target}{limits}."
        if meet or not losses.undecided.any()
        else f"No user is shown to meet {target}.",
        f"{meet:,} meet it, {miss:,} miss it, and {losses.undecided.sum():,} are undecided.\n",
    ]
    cause = _main_cause(losses.by_cause, losses.mean.settled)
    rows = [("All packets", *_cells(losses.mean), losses.mean_method, cause or "")]
    for user in _describe_flow(losses)["worst_users"]:
        loss = Estimates(*(user[name] for name in Estimates._fields))
        name = f"Cell {user['cell']}, user {user['user']}"
        rows.append((name, *_cells(loss), user["method"], user["cause"] or ""))
    header = ("", "Loss", "95 % interval", "Method", "Main cause")
    said.append(Grid(header, rows, "The mean loss and the worst users"))
    if losses.mean.settled:
        parts = zip(CAUSES, losses.by_cause / losses.mean.mean, strict=True)
        said.append(f"Causes: {', '.join(f'{name} {percent(x)}' for name, x in parts if x)}.")
    said += [*basis(losses), *advice(losses)]
    if losses.mean.settled and not (losses.mean_is_known() or losses.starts_alike):
        said.append(f"The mean is not known to {percent(PRECISION)}. A larger --budget may help.")
    return said


def basis(losses: Losses) -> list[str]:
    """What was counted, estimated and extrapolated, in sentences."""
    count, lines = describe_count(losses), []
    if (outages := losses.outages) is not None:
        lines.append(f"Unavailability: {spanned(outages.mean)}, {outages.mean_method}.")
    lost = console.digits(round(count["lost"], 2))
    lines.append(
        f"Counted: {lost} of {count['packets']:,} packets lost, in {count['runs']:,} independent "
        f"runs and {count['slots']:,} slots."
    )
    episodes = f"{losses.episodes:,} episodes"
    if losses.estimate is not None:
        mean, low, high, _ = losses.estimate
        lines.append(f"Estimated: {mean:.2g} ({low:.2g} to {high:.2g}) from {episodes}.")
    elif losses.estimate_disagrees:
        lines.append(f"An estimate from {episodes} disagrees with the count, and is not used.")
    elif losses.starts_alike:
        lines.append(
            "The channel changes in time, and runs met only its first slots, so no user is judged. "
            "Give it a method later(key, state, link) that moves its state to a random time."
        )
    elif losses.episodes:
        lines.append(f"A further {episodes} gave no estimate of the mean.")
    if passed := np.sum(losses.meets & losses.sends & (losses.method != COUNTED)):
        lines.append(f"{passed:,} of the users who meet the target have an estimated loss.")
    if (share := extrapolated_share(losses)) and share >= 5e-4:
        lines.append(
            f"Extrapolated: {percent(share)} of that loss rests on error curves below "
            f"{LOWEST_MEASURED:g}, where measurements end, or on that of grants, which has none."
        )
    if losses.too_short.any():
        lines.append(
            f"In {losses.too_short.sum():,} cells a queue was still filling when runs ended, "
            "so losses there have no upper limit."
        )
    return lines


def advice(losses: Losses) -> list[str]:
    """The budget that would decide the undecided users, in sentences."""
    undecided, cells = losses.undecided, len(losses.meets)
    half, every = losses.budget_for(0.5), losses.budget_for(1)
    lines = []
    if half is not None and every is not None:
        rest = f", and {every:.2g} all of them" if every > 1.5 * half else ""
        first = f"{half:.2g} would decide half of" if rest else f"{every:.2g} would decide"
        lines.append(
            f"In these {cells:,} cells, --budget {first} the undecided users{rest} by counting, if "
            "losses go on as counted. The estimator may need far less."
        )
        if losses.undeclared:
            lines.append(
                f"The {' and the '.join(losses.undeclared)} may stay alike for a whole run. "
                "A model that declares a shorter memory_ms needs less."
            )
        if losses.mean.low > losses.target:
            lines.append("The mean loss is above the target, so far less may show many to miss it.")
        if every > MAX_BUDGET:
            lines.append(f"The largest budget is {MAX_BUDGET:.0e}; fewer cells need less.")
    if close := np.sum(undecided & np.isinf(losses.budget_to_decide)):
        lines.append(
            f"{close:,} users are within {percent(TOO_CLOSE)} of the target: too close to call."
        )
    return lines


def spanned(loss: Estimates) -> str:
    """One loss with its limits, or only the upper one if it is not settled."""
    return "{} ({})".format(*_cells(loss)) if loss.settled else f"< {loss.high:.2g}"


def percent(share: float) -> str:
    """A share, with a decimal unless it is a whole percentage."""
    return f"{round(100 * share, 1):g} %"


def _cells(loss: Estimates) -> tuple[str, str]:
    shown = f"{loss.mean:.2g}" if loss.settled else "not settled"
    return shown, f"{loss.low:.2g} to {loss.high:.2g}"


def _main_cause(parts: np.ndarray, settled: Any) -> str | None:
    return CAUSES[int(np.argmax(parts))] if settled and parts.any() else None
