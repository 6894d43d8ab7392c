import datetime

import numpy as np
import pytest

from jaxran import InputError
from jaxran.io import drive_log
from jaxran.io.drive_log import Reading, read_logs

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
def read_all(tmp_path):
    def run(content, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_text(content, encoding, newline="")
        return read_logs(tmp_path / "log.csv", Reading(**options))

    return run


@pytest.fixture
def read(read_all):
    def run(*args, **options):
        (log,) = read_all(*args, **options)
        return log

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
        text(lambda s: 1000 * s, header="elapsed_ms,cqi,dl_snr"),
        text(lambda s: 1000 * s, header="Time (msec),cqi,SINR_dB"),
        text(lambda s: 10**6 * s, header="simTime [\u00b5s],cqi,snr"),
        text(lambda s: s / 60, header="Time (min),cqi,snr"),
        text(lambda s: 1_580_000_000_000 + 1000 * s, header="timestamps,cqi,snr"),
        "% " + text(lambda s: s, sep="  ") + "#eof\n",
        text().replace(",-\n", ",Not available\n"),
        text(lambda s: 1_580_000_000_000 + 1000 * s),
        "SNR along route 7\n\n" + text().replace("\n", ",,\r\n,,,,\r\n").replace(",-,", ",#N/A,"),
        text().replace("-9", "\u22129").replace("\n", "\r"),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(read, content):
    log = read(content)
    assert (log.snr_db.tolist(), log.row_ms.tolist()) == (SNR_DB, ROW_MS)
    assert log.report[3:9] == (8, 7, (("no SNR", 1),), pytest.approx(np.mean(SNR_DB)), 8, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_log_from_windows(read, encoding):
    assert read(text(header="Time,Höhe,SNR"), encoding).snr_db.tolist() == SNR_DB


def test_options_name_the_columns_the_unit_and_the_gap(read):
    content = text(lambda s: 43861 + s / 86400, header="when,snr,Quality")
    log = read(content, snr_column="quality", time_column="when", time_unit="days", max_gap_s=600)
    assert log.snr_db.tolist() == SNR_DB and log.row_ms.tolist()[4:] == [595_000, 1000, 1000]


def test_every_skipped_row_is_counted_with_its_cause(read):
    log = read("t,snr\n0,1\n0.0001,2\n1,2147483647\n,5\n2,3\n4,4\nmean,3\n")
    assert dict(log.report.skipped) == {"SNR out of range": 1, "no time": 2, "under 1 ms": 1}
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
        ("PK\3\4\n\0\0time,snr\n0,1\n", "not a CSV"),
        ("<?xml version='1.0'?>\n<Workbook>\n", "not a CSV"),
        ("t cell snr rsrp\n0 A 12 -80\n1  0 0\n2  0 0\n3 B 9 -70\n", "line 3 has 3 .* line 4"),
        ("t snr\n0 8 -90\n1 9 -90\n2 9 -90\n", "line 2 has 3 fields .* lines 3-4"),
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
        ("time,snr\n0,1\n250,2\n500,3\n", "in what unit: set time_unit"),
        ("time,sinr\n0,3.2\n1,40\n2,250\n", "reaches 250.*set snr_unit"),
        ("time,rssnr\n0,-35\n1,112\n2,154\n3,201\n", "set snr_unit"),
        ("time,sinr_linear\n0,-3\n1,-2\n2,-1\n", "no ratio"),
        ("time,rsrp,snr\n0,-70,0\n1,-85,0\n2,-99,0\n", "never changes from 0 dB while rsrp"),
        ("t,car,snr\n" + "".join(f"{n // 2},{n % 2},{n}\n" for n in range(8)), "'car'.*user_col"),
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


@pytest.mark.parametrize(
    ("header", "level", "values", "options"),
    [
        ("time,rsrp,sinrLinear", -80, (0.5, 10, 1e7), {}),
        ("% time,rsrp,sinr", 3e-13, (0.5, 10, 1e7), {}),  # ns-3's LTE module
        ("time,rsrp,sinr", -80, (0.5, 10, 1e7), {"snr_unit": "linear"}),
        ("time,rsrp,rssnr", -80, (-30, 100, 2**31 - 1), {"snr_unit": "0.1dB"}),
        ("time,rsrp,SINR(dB)", 3e-13, (-3, 10, 255), {}),
    ],
)
def test_the_unit_of_the_snr_is_given_named_or_shown_by_the_level(
    read, header, level, values, options
):
    rows = "".join(f"{time},{level},{value}\n" for time, value in enumerate(values))
    expected = [-3, 10, 70] if values[2] == 1e7 else [-3, 10]
    assert read(f"{header}\n{rows}", **options).snr_db == pytest.approx(expected, abs=0.011)


def test_strong_signals_are_kept_and_codes_are_not(read):
    assert read("t,snr_db\n0,61\n1,99\n2,64.5\n3,70\n").snr_db.tolist() == [61, 64.5, 70]
    assert read("t,snr\n0,6\n1,99\n2,7\n3,32767\n").snr_db.tolist() == [6, 7]


def test_a_constant_snr_is_fine_with_nothing_against_it(read):
    assert read("t,rsrp,snr\n0,-80,9\n1,-81,9\n2,-80,9\n").snr_db.tolist() == [9, 9, 9]


@pytest.mark.parametrize(
    ("column", "options"), [("IMSI", {}), ("rnti", {}), ("cc", {}), ("car", {"user_column": "car"})]
)
@pytest.mark.parametrize("by_user", [False, True])
def test_each_user_of_a_file_is_a_log(read_all, column, options, by_user):
    rows = [(ms, user, 10 * user + ms) for ms in range(4) for user in (2, 1, 3)]
    rows = sorted(rows, key=lambda row: row[1] % 2 * row[1]) if by_user else rows
    lines = "".join(f"{ms / 1000},{user},{snr}\n" for ms, user, snr in rows)
    logs = read_all(f"time,{column},snr\n{lines}", **options)
    assert [log.report.user for log in logs] == [f"{column} {user}" for user in (2, 1, 3)]
    assert [log.snr_db.tolist() for log in logs] == [[*range(n, n + 4)] for n in (20, 10, 30)]
    assert all(log.row_ms.tolist() == [1] * 4 for log in logs)


def test_a_new_rnti_after_a_handover_is_the_same_user(read):
    assert read("t,rnti,snr\n0,7,1\n1,7,2\n2,9,3\n3,9,4\n").snr_db.tolist() == [1, 2, 3, 4]


def test_srsrans_metrics_are_in_ms_and_start_before_attaching(read):
    rows = ["100;0.0;0.0;0.0", "200;-75;3;0.0", "300;-75;21;1.0", "400;-76;23;1.0", "#eof"]
    log = read("\n".join(["time;rsrp;dl_snr;is_attached", *rows]))
    assert (log.snr_db.tolist(), log.row_ms.tolist()) == ([21, 23], [100, 100])
    assert log.report.skipped == (("not attached", 2),)


def test_a_unit_is_read_from_any_time_column_and_an_unknown_one_is_refused(read):
    assert read("ageMillis,snr\n0,1\n5,2\n", time_column="ageMillis").row_ms.tolist() == [5, 5]
    with pytest.raises(InputError, match="in 'ticks': set time_unit"):
        read("Time (ticks),snr\n0,1\n5,2\n", time_column="Time (ticks)")
