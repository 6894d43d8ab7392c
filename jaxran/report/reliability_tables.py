"""A study of rare losses as JSON, as CSV tables and in words."""

from typing import Any

import numpy as np

from jaxran.cell.mini_slots import CAUSES
from jaxran.rare.evidence import Estimates
from jaxran.rare.results import PRECISION, Losses
from jaxran.report import console


def describe(losses: Losses) -> dict[str, Any]:
    """The shares of users, the mean and worst losses, the causes, and what it took."""
    worst = [
        {"cell": cell, "user": user, **losses.users.at((cell, user))._asdict()}
        | {"cause": _main_cause(losses.user_causes[cell, user], losses.users.settled[cell, user])}
        for cell, user in losses.worst()
    ]
    verdicts = {"meet": losses.meets, "miss": losses.misses, "undecided": losses.undecided}
    return {
        "target": losses.target,
        "users_meeting_target": losses.users_meeting_target(),
        "users": {name: np.sum(flags & losses.sends) for name, flags in verdicts.items()},
        "urllc_loss": losses.mean._asdict() | {"known": losses.mean_is_known()},
        "urllc_loss_by_cause": dict(zip(CAUSES, losses.by_cause, strict=True)),
        "urllc_worst_users": worst,
        "urllc_loss_by_deadline": deadlines_table(losses),
        "untilted": losses.untilted,
        "longest_episode_slots": losses.episode_slots.max(),
        "cells_with_episodes_too_short": losses.too_short.sum(),
        "slots_run": losses.slots_run,
        "slots_by_counting": losses.slots_by_counting(),
    }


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
    columns["episodes"] = losses.episodes[cell]
    return {name: np.ravel(values) for name, values in columns.items()}


def deadlines_table(losses: Losses) -> dict[str, Any]:
    """Columns with the share of all packets that is not delivered within each deadline."""
    mean, low, high, settled = losses.by_deadline
    loss = np.where(settled, mean, np.nan)
    return {"deadline_ms": losses.deadlines_ms, "loss": loss, "loss_low": low, "loss_high": high}


def show(losses: Losses) -> None:
    """Print the verdicts, the losses and the cost."""
    if losses.mean.high == 0:
        console.say("No URLLC packet arrives, so none is lost.")
        return
    share, low, high = map(percent, losses.users_meeting_target())
    drops = "networks" if losses.network_cells > 1 else "cells"
    console.say(
        f"{share} of users meet the target of {losses.target:g} ({low} to {high} across {drops})."
    )
    console.say(
        f"{np.sum(losses.meets & losses.sends):,} meet it, {losses.misses.sum():,} miss it, and "
        f"{losses.undecided.sum():,} are undecided.\n"
    )
    rows = [
        ("All packets", *_cells(losses.mean), _main_cause(losses.by_cause, losses.mean.settled))
    ]
    for user in describe(losses)["urllc_worst_users"]:
        loss = Estimates(*(user[name] for name in Estimates._fields))
        rows.append((f"Cell {user['cell']}, user {user['user']}", *_cells(loss), user["cause"]))
    header = ("", "Loss", "95 % interval", "Main cause")
    rows = [(*row[:-1], row[-1] or "") for row in rows]
    console.show_table(header, rows, "The mean loss and the worst users")
    if losses.mean.settled:
        parts = zip(CAUSES, losses.by_cause / losses.mean.mean, strict=True)
        console.say(f"Causes: {', '.join(f'{cause} {percent(part)}' for cause, part in parts)}.")
    for line in (_cost(losses), *caveats(losses)):
        console.say(line)
    if not losses.mean_is_known():
        console.say(
            f"The mean loss is not known to {percent(PRECISION)}. A larger --budget may help."
        )


def caveats(losses: Losses) -> list[str]:
    """What limits the study's upper limits, in sentences."""
    lines = []
    if losses.untilted:
        lines.append(
            f"The {' and '.join(losses.untilted)} cannot be tilted, so the upper limits are "
            "those of counting."
        )
    if losses.too_short.any():
        lines.append(
            f"In {losses.too_short.sum():,} cells a queue was still filling when episodes ended, "
            "so losses there have no upper limit. Raise --episode-slots or --budget."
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


def _cost(losses: Losses) -> str:
    line, counting = f"{losses.slots_run:,} slots were run.", losses.slots_by_counting()
    if counting < 2 * losses.slots_run:
        return line
    saving = float(f"{counting / losses.slots_run:.2g}")
    return f"{line} Plain counting would need {counting:.1e} or more, {saving:,.0f} times as many."
