import datetime

import numpy as np
import pytest

from jaxran import InputError
from jaxran.io import drive_log
from jaxran.io.drive_log import Reading, read_log

# Across midnight and a month's end: a repeated second, a skipped one, a missing SNR, a long gap
START = datetime.datetime(2020, 1, 31, 23, 59, 58)
ROWS = [(0, "-9.5"), (0, "3"), (1, "4.25"), (3, "-"), (4, "7"), (5, "8"), (600, "1"), (601, "2")]
SNR_DB, ROW_MS = [-9.5, 3, 4.25, 7, 8, 1, 2], [500, 500, 3000, 1000, 1000, 1000, 1000]


def text(spelling="%Y.%m.%d_%H.%M.%S", header="Timestamp,CQI,SNR", sep=",", point="."):
    def time(seconds):
        if callable(spelling):
            return str(spelling(seconds))
        return (START + datetime.timedelta(seconds=seconds)).strftime(spelling)

    rows = [sep.join([time(s), "9", snr.replace(".", point)]) for s, snr in ROWS]
    return "\n".join([header.replace(",", sep), *rows]) + "\n"


@pytest.fixture
def read(tmp_path):
    def run(content, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_text(content, encoding, newline="")
        return read_log(tmp_path / "log.csv", Reading(**options))

    return run


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text("%Y-%m-%dT%H:%M:%S.000+01:00"),
        text("%d/%m/%Y %H:%M:%S", sep=";", point=","),
        text("%m/%d/%y %I:%M:%S %p", sep="\t"),
        text("%d.%m.%Y %H.%M.%S", header="TIME,cqi,SS-SINR (dB)"),
        text("%a %b %d %H:%M:%S %Y"),
        text("%Y%m%d%H%M%S"),
        text(lambda s: s),
        text(lambda s: 1000 * s, header="time_ms,cqi,snr"),
        text(lambda s: 1_580_000_000_000 + 1000 * s),
        "SNR along route 7\n\n" + text().replace("\n", ",,\r\n,,,,\r\n").replace(",-,", ",#N/A,"),
        text().replace("-9", "\u22129").replace("\n", "\r"),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(read, content):
    log = read(content)
    assert (log.snr_db.tolist(), log.row_ms.tolist()) == (SNR_DB, ROW_MS)
    assert log.report[3:] == (8, 7, (("no SNR", 1),), pytest.approx(np.mean(SNR_DB)), 8, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_log_from_windows(read, encoding):
    assert read(text(header="Time,Höhe,SNR"), encoding).snr_db.tolist() == SNR_DB


def test_options_name_the_columns_the_unit_and_the_gap(read):
    content = text(lambda s: 43861 + s / 86400, header="when,snr,Quality")
    log = read(content, snr_column="quality", time_column="when", time_unit="days", max_gap_s=600)
    assert log.snr_db.tolist() == SNR_DB and log.row_ms.tolist()[4:] == [595_000, 1000, 1000]


def test_every_skipped_row_is_counted_with_its_cause(read):
    log = read("t,snr\n0,1\n0.0001,2\n1,2147483647\n,5\n2,3\n4,4\nmean,3\n")
    assert dict(log.report.skipped) == {"SNR beyond 60 dB": 1, "no time": 2, "under 1 ms": 1}
    assert (log.report.rows, log.snr_db.tolist()) == (7, [2, 3, 4])


def test_durations_match_a_replay_by_the_clock(read):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.integers(1, 900, 200))
    log = read("time_ms,snr\n" + "".join(f"{t},{i % 50}\n" for i, t in enumerate(times)))
    latest = np.searchsorted(times, np.arange(times[0], times[-1]), side="right") - 1
    assert np.repeat(log.snr_db, log.row_ms)[: len(latest)].tolist() == (latest % 50).tolist()


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("", "not a CSV"),
        ("PK\3\4\0\0", "not a CSV"),
        ("time,snr\n0,-\n1,-\n", "no row has both an SNR"),
        ("time,rsrp\n0,-90\n", "set snr_column: the columns are 'time', 'rsrp'"),
        ("when,snr\n0,1\n", "set time_column"),
        ("time,snr,sinr\n0,1,2\n", "several columns"),
        ("time,snr\n0,1\n1,good\n", "line 3: snr is 'good'"),
        ('time,snr\n0,"1\n1,2\n', "unexpected end"),
        (text(point=","), "line 2 has 4 fields"),
        (text("%Y-%m-%d %H:%M"), "hours, minutes and seconds"),
        (text("%Y-%m-%d %H:%M:00"), "keep the seconds"),
        (text(lambda s: "1.58E+12"), "same time"),
        (text(lambda s: 43861 + s / 86400), "time_unit"),
        (text(lambda s: 700 - s), "oldest first"),
        (text(lambda s: f"{1000 * s:,}", header="time_ms,cqi,snr", sep=";"), "thousands"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused_with_the_cause(read, content, named):
    with pytest.raises(InputError, match=f"log.csv: .*{named}"):
        read(content)


def test_a_log_past_the_limit_is_refused_before_it_is_parsed(read):
    with pytest.raises(InputError, match="limit of 2,000,000 lines"):
        read("?\n" * (drive_log.MAX_LINES + 9))
