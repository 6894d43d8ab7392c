"""Drive-test logs as a channel, and the account of the rows that went into it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxran import checks
from jaxran.io.drive_log import MAX_LINES, Log, Reading, Report, read_logs
from jaxran.radio.channel.trace import Trace

MAX_FILES = 10_000


class Source(NamedTuple):
    """Where a trace came from: enough to read it again."""

    reading: Reading
    reports: tuple[Report, ...]  # one for each user of each file
    files: tuple[str, ...]


def load_trace(files: str | Path | Iterable[str | Path], **options: Any) -> Trace:
    """The channel that replays logs, one for each user of each file.

    Unless it is given, a unit is the one in the column's name. Failing that, times are seconds, but
    milliseconds in srsRAN's UE metrics, and times since 1970 go by their size. SNRs are in dB, or
    are ratios if RSRP is in watts, as in ns-3's LTE module. Values above 60 that suggest a ratio or
    tenths of a dB are refused. In dB, those from 60 to 100 count only if they vary.

    A file is refused if some unknown column repeats the same values at every time, as a list of
    users would, until `user_column` names it or is "none". So are rows with more fields than the
    header and, between spaces, rows with fewer.

    Args:
        files: One CSV file or several.
        **options: How to read them (`snr_column`, `snr_unit`, `time_column`, `time_unit`,
            `user_column`, `max_gap_s`) and how to replay them (`offset_db`, `in_order`).

    Returns:
        A `Trace`, whose `snr_db` and `row_ms` are [rows used] of all the logs in turn.

    Example:
        scenario = jaxran.Scenario(channel=load_trace("drive.csv", offset_db=-3))
    """
    paths = [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
    paths = [path.absolute() for path in paths]
    checks.size("the number of trace files", len(paths), 1, MAX_FILES)
    reading = Reading(**{name: options.pop(name) for name in Reading._fields if name in options})
    logs: list[Log] = []
    room = MAX_LINES
    for path in paths:
        found = read_logs(path, reading, room)
        room -= sum(log.report.rows for log in found)
        logs += found
    return Trace(
        snr_db=np.concatenate([log.snr_db for log in logs]),
        row_ms=np.concatenate([log.row_ms for log in logs]),
        log_rows=[log.report.used for log in logs],
        source=Source(reading, tuple(log.report for log in logs), tuple(map(str, paths))),
        **options,
    )


def reports(channel: Any) -> tuple[Report, ...]:
    """What was made of each log; nothing for a channel that came from no file.

    Returns:
        For each log, its `rows`, those `used` and `skipped`, its `mean_snr_db` and its `seconds`.

    Example:
        reports(load_trace("examples/drive.csv"))[0].used
    """
    source = getattr(channel, "source", None)
    return source.reports if isinstance(source, Source) else ()


def files(channel: Any) -> tuple[str, ...]:
    """The files that a channel was read from, if any."""
    source = getattr(channel, "source", None)
    return source.files if isinstance(source, Source) else ()


def describe(report: Report) -> dict[str, Any]:
    """A report as a JSON object."""
    skipped = {"skipped": report.rows - report.used, "skipped_for": dict(report.skipped)}
    return report._asdict() | skipped


def sentence(report: Report) -> str:
    """A report as a line of text."""
    causes = ", ".join(f"{cause}: {rows:,}" for cause, rows in report.skipped)
    user = f", {report.user}" if report.user else ""
    unit = "" if report.snr_unit == "db" else f" (read as {report.snr_unit})"
    return (
        f"{Path(report.file).name}{user}: {report.used:,} of {report.rows:,} rows used, "
        f"{report.rows - report.used:,} skipped{f' ({causes})' if causes else ''}; "
        f"mean {report.snr_column} {report.mean_snr_db:.3f} dB{unit}; "
        f"{report.seconds:,.6g} s to replay, long gaps cut: {report.gaps_cut}"
    )
