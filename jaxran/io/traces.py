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

    Args:
        files: One CSV file or several.
        options: How to read them (`snr_column`, `snr_unit`, `time_column`, `time_unit`,
            `user_column`, `max_gap_s`) and how to replay them (`offset_db`, `in_order`).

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
    """What was made of each log; nothing for a channel that came from no file."""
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
