"""Drive-test and simulator logs, read as rows of SNR that each last some milliseconds.

It needs no JAX. A file with several users gives one log for each.

A row counts as not attached if `is_attached` is 0, or if its SNR and its signal level both are. A
skipped row leaves a gap. The rows before a gap that is cut out last one usual step.
"""

import csv
import itertools
import math
import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxran.errors import InputError, unknown
from jaxran.io import log_columns, log_snr, log_times, log_users
from jaxran.io.delimited import Table, find_table, number, read_text
from jaxran.io.log_columns import SECONDS, SNR_UNITS, Columns

MAX_BYTES = 500_000_000
MAX_LINES = 2_000_000

_ROWS_SEARCHED_FOR_USERS = 2000
# What became of a row. The first is that it is used.
_CAUSES = ("", "no SNR", "no time", "not attached", "SNR out of range", "under 1 ms")
_USED, _NO_SNR, _NO_TIME, _NOT_ATTACHED, _OUT_OF_RANGE, _TOO_SHORT = range(len(_CAUSES))


class Reading(NamedTuple):
    """How to read logs. Whatever is unset is found from the file."""

    snr_column: str | None = None
    time_column: str | None = None
    time_unit: str | None = None  # of times that are plain numbers
    max_gap_s: float = 10.0  # a shorter gap holds the last value, and a longer one is cut out
    snr_unit: str | None = None
    user_column: str | None = None  # "none" reads every row as one user's


class Report(NamedTuple):
    """What was made of one log."""

    file: str
    snr_column: str
    time_column: str
    rows: int
    used: int
    skipped: tuple[tuple[str, int], ...]  # each cause, and its rows
    mean_snr_db: float  # of the rows used
    seconds: float  # of replay
    gaps_cut: int
    snr_unit: str = "db"  # in the file
    user: str = ""  # such as "imsi 2", if the file has several


class Log(NamedTuple):
    """One log, ready to replay."""

    snr_db: np.ndarray  # [rows used]
    row_ms: np.ndarray  # [rows used]
    report: Report


class _Rows(NamedTuple):
    """The rows of a file. The arrays are [rows]."""

    snr: np.ndarray  # in the file's unit
    time: np.ndarray
    level: np.ndarray
    cause: np.ndarray  # an index into `_CAUSES`
    sender: np.ndarray  # an index into `senders`
    senders: list[log_users.Sender]
    is_clock: bool
    says_db: bool  # whether values have "dB" after them


def read_logs(path: Path, reading: Reading | None = None, max_lines: int = MAX_LINES) -> list[Log]:
    """Read a file as one log for each user, in order of appearance.

    Rows without an SNR or a time are skipped and counted.
    """
    reading = _checked(reading or Reading())

    def columns_found(names: list[str]) -> int:
        options = ("snr_column", "time_column")
        return sum(bool(log_columns.matches(names, key, getattr(reading, key))) for key in options)

    try:
        text = read_text(path, MAX_BYTES)
        if max(text.count("\n"), text.count("\r")) > max_lines:
            raise InputError(f"it passes the limit of {MAX_LINES:,} lines in all logs together")
        return _logs(str(path), find_table(text, columns_found), reading)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _checked(reading: Reading) -> Reading:
    for name, value in reading._asdict().items():
        if name != "max_gap_s" and not isinstance(value, str | None):
            raise InputError(f"{name} must be text, got {value!r}")
    reading = reading._replace(snr_unit=reading.snr_unit and reading.snr_unit.lower())
    if reading.time_unit not in (None, *SECONDS):
        raise unknown("time_unit", reading.time_unit, SECONDS)
    if reading.snr_unit not in (None, *SNR_UNITS):
        raise unknown("snr_unit", reading.snr_unit, SNR_UNITS)
    gap = reading.max_gap_s
    if isinstance(gap, bool) or not isinstance(gap, int | float) or not 1e-3 <= gap <= 3600:
        raise InputError(f"max_gap_s must be a number from 0.001 to 3600, got {gap!r}")
    return reading


def _logs(file: str, table: Table, reading: Reading) -> list[Log]:
    header = table.header
    columns = log_columns.find_columns(
        header, reading.snr_column, reading.time_column, reading.user_column
    )
    snr_name, time_name = header[columns.snr], header[columns.time]
    top = list(itertools.islice(table.rows, _ROWS_SEARCHED_FOR_USERS))
    if reading.user_column is None:
        log_users.refuse_unnamed_users(header, [row for _, row in top], columns)
    time_unit = reading.time_unit or log_columns.time_unit_of(header, columns)
    rows = _parse(Table(header, itertools.chain(top, table.rows)), columns, time_unit)

    cause, whole = rows.cause, rows.cause == _USED
    snr_unit = reading.snr_unit or log_columns.snr_unit_of(snr_name) or "db" * rows.says_db
    snr_unit = snr_unit or log_snr.find_unit(rows.snr[whole], rows.level[whole], snr_name)
    snr_db = log_snr.in_db(np.where(whole, rows.snr, np.nan), snr_unit, snr_name)
    cause[whole & np.isnan(snr_db)] = _OUT_OF_RANGE
    used = cause == _USED
    if not used.any():
        causes = ", ".join(f"{why}: {count}" for why, count in _skipped(cause)) or "no rows"
        raise InputError(f"no row has both an SNR in {snr_name!r} and a time ({causes})")
    if rows.is_clock:
        time_unit = log_times.CLOCK
    time_unit = time_unit or log_times.epoch_unit(rows.time[used][0])
    if time_unit is None and (stated := log_columns.unknown_time_unit(time_name)):
        raise InputError(
            f"the times are in {stated!r}: set time_unit to one of {', '.join(SECONDS)}"
        )

    elapsed_s = np.full(len(used), np.nan)
    elapsed_s[used] = np.cumsum(np.append(0, log_times.steps_s(rows.time[used], time_unit)))
    users = log_users.split(header, columns, rows.senders, rows.sender, elapsed_s)
    steps = {
        user: log_times.steps_s(rows.time[at[used[at]]], time_unit) for user, at in users.items()
    }
    usual_s = log_times.usual_step_s(np.hstack([*steps.values()]), reading.max_gap_s, time_unit)

    def log(user: str, at: np.ndarray) -> Log:
        own = at[used[at]]
        if columns.level is not None:
            log_snr.refuse_stuck(snr_db[own], rows.level[own], (snr_name, header[columns.level]))
        forward = steps[user][(steps[user] > 0) & (steps[user] <= reading.max_gap_s)]
        own_usual_s = np.median(forward) if len(users) > 1 and len(forward) else usual_s
        row_ms, gaps = log_times.durations_ms(steps[user], own_usual_s, reading.max_gap_s)
        row_ms[-1] += not row_ms.any()
        cause[own[row_ms == 0]] = _TOO_SHORT
        kept_db, row_ms = snr_db[own[row_ms > 0]], row_ms[row_ms > 0]
        counts = (len(at), len(kept_db), _skipped(cause[at]))
        replay = (float(kept_db.mean()), int(row_ms.sum()) / 1000, gaps)
        return Log(
            kept_db, row_ms, Report(file, snr_name, time_name, *counts, *replay, snr_unit, user)
        )

    return [log(user, at) for user, at in users.items()]


def _parse(table: Table, columns: Columns, time_unit: str | None) -> _Rows:
    """Every row's numbers. Text that is neither a number nor a word for "missing" is refused."""
    snr_name, time_name = table.header[columns.snr], table.header[columns.time]
    snrs, times, levels, causes, sender = array("d"), array("d"), array("d"), array("b"), array("i")
    senders: dict[log_users.Sender, int] = {}
    clock, says_db = None, False
    for line, row in table.rows:
        if row[0].startswith(("#", "%")) and not any(row[1:]):
            continue  # a comment
        snr_text, time_text = row[columns.snr].strip().lower(), row[columns.time].strip()
        if time_unit in ("ms", "us", "ns") and re.fullmatch(r"[1-9]\d{0,2},\d{3}", time_text):
            raise InputError(
                f"line {line}: the comma in {time_text!r} could mark thousands or decimals; "
                f"save {time_name} without it"
            )
        snr, (time, is_clock) = number(snr_text.removesuffix("db")), log_times.read_time(time_text)
        level = math.nan if columns.level is None else number(row[columns.level])
        if math.isnan(snr):
            if math.isfinite(time) and not log_snr.is_missing(snr_text):
                raise InputError(f"line {line}: {snr_name} is {snr_text[:40]!r}, not a number")
            cause = _NO_SNR
        elif snr == level == 0 or (columns.attached is not None and _is_no(row[columns.attached])):
            cause = _NOT_ATTACHED
        elif math.isfinite(time) and clock in (None, is_clock):
            cause, clock, says_db = _USED, is_clock, says_db or snr_text.endswith("db")
        elif re.search(r"\d", time_text) and not time_text.startswith("#"):
            raise InputError(
                f"line {line}: {time_name} is {time_text[:40]!r}; times must all be numbers, or "
                "all have hours, minutes and seconds, as in 2020-01-16 12:10:03"
            )
        else:
            cause = _NO_TIME
        snrs.append(snr)
        times.append(time)
        levels.append(level)
        causes.append(cause)
        sender.append(senders.setdefault(log_users.sender_of(row, columns), len(senders)))
    arrays = map(np.array, (snrs, times, levels, causes, sender))
    return _Rows._make([*arrays, list(senders), bool(clock), says_db])


def _is_no(text: str) -> bool:
    return number(text) == 0 or text.strip().lower() in ("false", "no")


def _skipped(causes: np.ndarray) -> tuple[tuple[str, int], ...]:
    counts = np.bincount(causes, minlength=len(_CAUSES)).tolist()
    return tuple(sorted(pair for pair in zip(_CAUSES, counts, strict=True) if all(pair)))
