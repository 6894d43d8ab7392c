"""Drive-test logs in CSV, read as rows of SNR that each last some milliseconds. Needs no JAX.

Only the time of day is read from a date. Long gaps are cut out anyway, so the spelling of the
date, and whether the day or the month comes first, never matter.
"""

import csv
import itertools
import json
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxran.errors import InputError, unknown

MAX_BYTES = 500_000_000
MAX_LINES = 2_000_000
SNR_LIMIT_DB = 60  # beyond this, a value is a logger's code for "unknown"
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "days": 86400.0}

_HEADER_LINES = 100  # a header must be this near the top
_LONGEST_LINE = 100_000
_HALF_DAY_S = 43200
_OBVIOUS = {
    "snr_column": re.compile(r"(nr|lte|5g)?(ss|rs)?(snr|sinr|cinr)(db)?"),
    "time_column": re.compile(
        r"(date|elapsed|unix|epoch|utc|local)?(?:time|timestamp|t|seconds)(utc|(?P<unit>[mun]?s))?"
    ),
}
_MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_CLOCKS = (
    re.compile(r"(?:.*\D)?(\d\d?):([0-5]\d):([0-6]\d)(?:[.,:](\d+))?(?:[^\d:].*)?"),
    re.compile(r"(?:.*[\s_T])?(\d\d?)[.-]([0-5]\d)[.-]([0-6]\d)(?:[.,](\d+))?\s*(?:[AaPpZ][Mm]?)?"),
    re.compile(r"(?:19|20)\d{6}[\s_T]?(\d\d)([0-5]\d)([0-6]\d)(?:[.,](\d+))?Z?"),
)


class Reading(NamedTuple):
    """How to read logs. Whatever is unset is found from the file."""

    snr_column: str | None = None
    time_column: str | None = None
    time_unit: str | None = None  # of times that are plain numbers
    max_gap_s: float = 10.0  # a shorter gap holds the last value, and a longer one is cut out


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


class Log(NamedTuple):
    """One log, ready to replay."""

    snr_db: np.ndarray  # [rows used]
    row_ms: np.ndarray  # [rows used]
    report: Report


def read_log(path: Path, reading: Reading | None = None, max_lines: int = MAX_LINES) -> Log:
    """Read one log. Rows without an SNR or a time are skipped and counted."""
    reading = _checked(reading or Reading())
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
        blocks = iter(lambda: file.read(2**20), b"")
        if sum(max(block.count(b"\n"), block.count(b"\r")) for block in blocks) > max_lines:
            raise InputError(f"{path} passes the limit of {MAX_LINES:,} lines in all logs together")
    try:
        with path.open(encoding=encoding, errors="replace", newline="") as text:
            lines = iter(lambda: text.readline(_LONGEST_LINE), "")
            names, cells = _two_columns(lines, reading)
            unit = reading.time_unit or _unit_in(names[1])
            snr_db, times, is_clock, skipped = _values(cells, names, unit)
        row_ms, gaps = _durations(_steps_s(times, is_clock, unit), reading.max_gap_s)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
    kept = row_ms > 0
    skipped["under 1 ms"] = int(np.sum(~kept))
    used, causes = int(kept.sum()), tuple(sorted((+skipped).items()))
    mean_db, seconds = float(snr_db[kept].mean()), int(row_ms.sum()) / 1000
    report = Report(str(path), *names, used + skipped.total(), used, causes, mean_db, seconds, gaps)
    return Log(snr_db[kept], row_ms[kept], report)


def _checked(reading: Reading) -> Reading:
    for name in ("snr_column", "time_column", "time_unit"):
        if not isinstance(value := getattr(reading, name), str | None):
            raise InputError(f"{name} must be text, got {value!r}")
    if reading.time_unit not in (None, *SECONDS):
        raise unknown("time_unit", reading.time_unit, SECONDS)
    gap = reading.max_gap_s
    if isinstance(gap, bool) or not isinstance(gap, int | float) or not 1e-3 <= gap <= 3600:
        raise InputError(f"max_gap_s must be a number from 0.001 to 3600, got {gap!r}")
    return reading


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _matches(header: Sequence[str], option: str, wanted: str | None) -> list[int]:
    if wanted is None:
        return [at for at, name in enumerate(header) if _OBVIOUS[option].fullmatch(_plain(name))]
    exact = [at for at, name in enumerate(header) if name == wanted]
    return exact or [at for at, name in enumerate(header) if _plain(name) == _plain(wanted)]


def _two_columns(
    lines: Iterator[str], reading: Reading
) -> tuple[tuple[str, str], Iterator[tuple[int, str, str]]]:
    """The names of the SNR and time columns, and each row's line number and those two cells."""
    top = list(itertools.islice(lines, _HEADER_LINES))
    if not "".join(top).strip() or "\0" in top[0]:
        raise InputError("it is not a CSV file with rows in it: save the log as CSV")
    wanted = {option: getattr(reading, option) for option in _OBVIOUS}
    candidates = [
        (at, delimiter, [name.strip() for name in next(csv.reader([line], delimiter=delimiter))])
        for at, line in enumerate(top)
        for delimiter in ",;\t|"
    ]

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        found = sum(bool(_matches(candidate[2], *option)) for option in wanted.items())
        return found, sum(map(bool, candidate[2]))

    at, delimiter, header = max(candidates, key=merit)
    snr, time = (_column(header, *option) for option in wanted.items())
    if snr == time:
        raise InputError(f"snr_column and time_column are both {header[snr]!r}")
    rest = itertools.chain(top[at + 1 :], lines)
    rows = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)

    def cells() -> Iterator[tuple[int, str, str]]:
        for row in rows:
            line = at + 1 + rows.line_num
            if "".join(row[len(header) :]).strip():
                raise InputError(
                    f"line {line} has {len(row)} fields and the header has {len(header)}; "
                    "decimal commas need quotes or another separator"
                )
            if "".join(row).strip():
                row += [""] * (len(header) - len(row))
                yield line, row[snr].strip(), row[time].strip()

    return (header[snr], header[time]), cells()


def _column(header: list[str], option: str, wanted: str | None) -> int:
    found = _matches(header, option, wanted)
    if len(found) == 1:
        return found[0]
    what = "SNR" if option == "snr_column" else "time"
    names = ", ".join(repr(header[at][:30]) for at in (found or range(len(header)))[:40])
    if found:
        raise InputError(f"several columns could be the {what} ({names}): set {option} to one")
    cause = f"no {what} column found; set {option}" if wanted is None else f"no column {wanted!r}"
    raise InputError(f"{cause}: the columns are {names}")


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def _time(text: str) -> tuple[float, bool]:
    """A plain number, or a clock's reading in seconds, and which it is. NaN if it is neither."""
    for clock in _CLOCKS if len(text) < 64 else ():
        if match := clock.fullmatch(text):
            hours, minutes, seconds, fraction = match.groups("0")
            return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), True
    return _number(text), False


def _values(
    cells: Iterator[tuple[int, str, str]], names: tuple[str, str], unit: str | None
) -> tuple[np.ndarray, np.ndarray, bool, Counter[str]]:
    """The SNRs and times of the rows that have both, whether those are clock times, and skips."""
    snrs, times, clock = array("d"), array("d"), None
    skipped: Counter[str] = Counter()
    for line, snr_text, time_text in cells:
        if unit in ("ms", "us", "ns") and re.fullmatch(r"[1-9]\d{0,2},\d{3}", time_text):
            raise InputError(
                f"line {line}: the comma in {time_text!r} could mark thousands or decimals; "
                f"save {names[1]} without it"
            )
        snr_db = _number(snr_text.lower().removesuffix("db"))
        time, is_clock = _time(time_text)
        if math.isnan(snr_db):
            if math.isfinite(time) and snr_text.lower() not in _MISSING:
                raise InputError(f"line {line}: {names[0]} is {snr_text[:40]!r}, not a number")
            skipped["no SNR"] += 1
        elif abs(snr_db) > SNR_LIMIT_DB:
            skipped[f"SNR beyond {SNR_LIMIT_DB} dB"] += 1
        elif math.isfinite(time) and clock in (None, is_clock):
            snrs.append(snr_db)
            times.append(time)
            clock = is_clock
        elif re.search(r"\d", time_text):
            raise InputError(
                f"line {line}: {names[1]} is {time_text[:40]!r}; times must all be numbers, or all "
                "have hours, minutes and seconds, as in 2020-01-16 12:10:03"
            )
        else:
            skipped["no time"] += 1
    if not snrs:
        causes = ", ".join(f"{cause}: {rows}" for cause, rows in skipped.items()) or "no rows"
        raise InputError(f"no row has both an SNR in {names[0]!r} and a time ({causes})")
    return np.array(snrs), np.array(times), bool(clock), skipped


def _unit_in(name: str) -> str | None:
    named = _OBVIOUS["time_column"].fullmatch(_plain(name))
    return named["unit"] if named else None


def _steps_s(times: np.ndarray, is_clock: bool, unit: str | None) -> np.ndarray:
    """The seconds from each row to the next."""
    steps = np.diff(times)
    if is_clock:  # modulo 12 hours, so that midnight, AM and PM need no care
        return (steps + _HALF_DAY_S / 2) % _HALF_DAY_S - _HALF_DAY_S / 2
    if not unit:  # a time since 1970 shows its unit by its size
        unit = ("s", "ms", "us", "ns")[np.searchsorted([1e11, 1e14, 1e17], times[0])]
    return steps * SECONDS[unit]


def _durations(steps_s: np.ndarray, max_gap_s: float) -> tuple[np.ndarray, int]:
    """Each row's milliseconds, and the gaps cut. Rows with one time share what follows it."""
    moves = np.flatnonzero(steps_s)
    moved_s = steps_s[moves]
    if len(steps_s) and not len(moves):
        raise InputError("every row has the same time: were the times rounded when it was saved?")
    if np.sum(moved_s < 0) > 0.1 * len(moves):
        raise InputError("the times run backwards: sort the rows by time, oldest first")
    usual_s = float(np.median(moved_s[moved_s > 0])) if len(moves) else min(1.0, max_gap_s)
    if usual_s > max_gap_s:
        raise InputError(
            f"the times move in steps of {usual_s:.4g} s, more than max_gap_s = {max_gap_s:g}: "
            "keep the seconds when saving, or set time_unit or max_gap_s"
        )
    if usual_s < 0.9e-3:
        raise InputError(
            f"the times move in steps of {usual_s:.4g} s, less than a slot: set time_unit "
            "(days, for a spreadsheet's date numbers), or average the rows over 1 ms"
        )
    cut = (moved_s < 0) | (moved_s > max_gap_s + 1e-6)
    held_s = np.append(np.where(cut, usual_s, moved_s), usual_s)
    rows = np.diff(moves, prepend=-1, append=len(steps_s))
    ends_ms = np.floor(np.cumsum(np.repeat(1000 * held_s / rows, rows)) + 0.501)
    return np.diff(ends_ms, prepend=0).astype(int), int(cut.sum())
