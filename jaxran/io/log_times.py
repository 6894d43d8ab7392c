"""The times of a drive-test log, and how long each of its rows lasts.

Only the time of day is read from a date. Long gaps are cut out anyway, so the spelling of the
date, and whether the day or the month comes first, never matter.
"""

import re

import numpy as np

from jaxran.errors import InputError
from jaxran.io.delimited import number
from jaxran.io.log_columns import SECONDS

_HALF_DAY_S = 43200
_EPOCH_FROM = {"ns": 1e17, "us": 1e14, "ms": 1e11, "s": 1e8}  # a time since 1970, by its size
_CLOCKS = (
    re.compile(r"(?:.*\D)?(\d\d?):([0-5]\d):([0-6]\d)(?:[.,:](\d+))?(?:[^\d:].*)?"),
    re.compile(r"(?:.*[\s_T])?(\d\d?)[.-]([0-5]\d)[.-]([0-6]\d)(?:[.,](\d+))?\s*(?:[AaPpZ][Mm]?)?"),
    re.compile(r"(?:19|20)\d{6}[\s_T]?(\d\d)([0-5]\d)([0-6]\d)(?:[.,](\d+))?Z?"),
)
CLOCK = "clock"  # the unit of times that have hours, minutes and seconds


def read_time(text: str) -> tuple[float, bool]:
    """A plain number, or a clock's reading in seconds, and which it is. NaN if it is neither."""
    for clock in _CLOCKS if len(text) < 64 else ():
        if match := clock.fullmatch(text):
            hours, minutes, seconds, fraction = match.groups("0")
            return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), True
    return number(text), False


def epoch_unit(time: float) -> str | None:
    """The unit of a number that is large enough to be a time since 1970."""
    return next((unit for unit, least in _EPOCH_FROM.items() if time >= least), None)


def steps_s(times: np.ndarray, unit: str | None) -> np.ndarray:
    """The seconds from each row to the next. Numbers with no unit are taken as seconds."""
    steps = np.diff(times)
    if unit == CLOCK:  # modulo 12 hours, so that midnight, AM and PM need no care
        return (steps + _HALF_DAY_S / 2) % _HALF_DAY_S - _HALF_DAY_S / 2
    return steps * SECONDS[unit or "s"]


def usual_step_s(steps: np.ndarray, max_gap_s: float, unit: str | None) -> float:
    """The median step forward. Steps that cannot be a log's are refused."""
    moved_s = steps[steps != 0]
    if len(steps) and not len(moved_s):
        raise InputError("every row has the same time: were the times rounded when it was saved?")
    if np.sum(moved_s < 0) > 0.1 * len(moved_s):
        raise InputError("the times run backwards: sort the rows by time, oldest first")
    usual_s = float(np.median(moved_s[moved_s > 0])) if len(moved_s) else min(1.0, max_gap_s)
    if usual_s > max_gap_s and unit is None:
        raise InputError(
            f"the times move in steps of {usual_s:.4g}, and nothing says in what unit: "
            f"set time_unit to one of {', '.join(SECONDS)}"
        )
    if usual_s > max_gap_s:
        raise InputError(
            f"the times move in steps of {usual_s:.4g} s, more than max_gap_s = {max_gap_s:g}: "
            "keep the seconds when saving, or raise max_gap_s"
        )
    if usual_s < 0.9e-3:
        raise InputError(
            f"the times move in steps of {usual_s:.4g} s, less than a slot: set time_unit "
            "(days, for a spreadsheet's date numbers), or average the rows over 1 ms"
        )
    return usual_s


def durations_ms(steps: np.ndarray, usual_s: float, max_gap_s: float) -> tuple[np.ndarray, int]:
    """Each row's milliseconds, and the gaps cut. Rows with one time share what follows it."""
    moves = np.flatnonzero(steps)
    moved_s = steps[moves]
    cut = (moved_s < 0) | (moved_s > max_gap_s + 1e-6)
    held_s = np.append(np.where(cut, usual_s, moved_s), usual_s)
    rows = np.diff(moves, prepend=-1, append=len(steps))
    ends_ms = np.floor(np.cumsum(np.repeat(1000 * held_s / rows, rows)) + 0.501)
    return np.diff(ends_ms, prepend=0).astype(int), int(cut.sum())
