"""Which column of a drive-test log holds what, and in which unit, going by the names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxran.errors import InputError
from jaxran.io.delimited import plain

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": 86400.0}
SNR_UNITS = ("db", "linear", "0.1db")
NO_COLUMN = "none"

_TIME_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|millisecs?|milliseconds?",
    "us": "[u\u03bc]s|[u\u03bc]secs?|micros|microsecs?|microseconds?",
    "ns": "ns|nsecs?|nanos|nanosecs?|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "days": "d|days?",
}
_ANY_UNIT = "|".join(_TIME_UNITS.values())
_CLOCK = r"(?:date|elapsed|unix|epoch|utc|local|sim|simulation|rel|relative|system|up)?"
_TIME = rf"{_CLOCK}(?:time|timestamp|elapsed|epoch|t){_CLOCK}"
_RADIO = r"(nr|lte|5g|4g|ss|rs|csi|dl|downlink|pdsch|pcell|serving|avg|average|mean)*"

# For each option, the usual names, and then those to fall back on.
_NAMES = {
    "snr_column": (
        r"(nr|lte|5g)?(ss|rs)?(snr|sinr|cinr)(db)?",
        rf"(lin|linear)?{_RADIO}(snr|sinr|cinr){_RADIO}(in)?(db|01db|lin|linear|ratio)?",
    ),
    "time_column": (
        r"(date|elapsed|unix|epoch|utc|local)?(time|timestamp|t|seconds)(utc|[mun]?s)?",
        rf"{_TIME}(in)?({_ANY_UNIT}|hhmmss)?|millis|milliseconds|minutes",
    ),
    "user_column": (r"imsi|supi", r"imei|(ue|user|device|terminal)(id|idx|index|no|number|name)?"),
}
_LEVELS = (rf"{_RADIO}rsrp(dbm|w)?", r"(rx|signal)?(level|lev|strength)(dbm)?|rssi(dbm)?")
_CARRIERS = r"cc|ccid|componentcarrier(id)?|bwpid|streamid"


class Columns(NamedTuple):
    """Positions in the header, or None for a column that the log lacks."""

    snr: int
    time: int
    user: int | None
    links: tuple[int, ...]  # RNTI with its cell, and carrier: they part rows that overlap in time
    level: int | None  # received power, which the SNR is checked against
    attached: int | None


def matches(header: Sequence[str], option: str, wanted: str | None) -> list[int]:
    """The columns that could be the one for `option`: by the name `wanted`, or by usual names."""
    if wanted is None:
        return _first_named(header, *_NAMES[option])
    exact = [at for at, name in enumerate(header) if name == wanted]
    return exact or [at for at, name in enumerate(header) if plain(name) == plain(wanted)]


def find_columns(
    header: Sequence[str], snr_column: str | None, time_column: str | None, user_column: str | None
) -> Columns:
    """The columns of a log. A name that is given overrides the search for that column."""
    snr, time = _one(header, "snr_column", snr_column), _one(header, "time_column", time_column)
    if snr == time:
        raise InputError(f"snr_column and time_column are both {header[snr]!r}")

    def first(*patterns: str) -> int | None:
        return next((at for at in _first_named(header, *patterns) if at not in (snr, time)), None)

    user, links = None, []
    if user_column != NO_COLUMN:
        user = _one(header, "user_column", user_column) if user_column else None
        user = first(*_NAMES["user_column"]) if user is None else user
        links = _first_named(header, _CARRIERS)
        if user is None and (rnti := first("c?rnti")) is not None:
            links += [*_first_named(header, "cellid", "pci")[:1], rnti]
    return Columns(snr, time, user, tuple(links), first(*_LEVELS), first("(is)?attached"))


def time_unit_of(header: Sequence[str], columns: Columns) -> str | None:
    """The unit that the time column's name states, or that the logger is known to use."""
    name = header[columns.time]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())
    if joined := re.fullmatch(rf"{_TIME}(?:in)?(?!s$)({_ANY_UNIT})", plain(name)):
        words.append(joined[1])
    for word in reversed(words):
        for unit, spellings in _TIME_UNITS.items():
            if re.fullmatch(spellings, word):
                return unit
    is_srsran = {"time", "dlsnr", "isattached"} <= set(map(plain, header))
    return "ms" if is_srsran and plain(name) == "time" else None


def unknown_time_unit(name: str) -> str | None:
    """What a time column's name has in brackets, unless that only names a clock."""
    found = re.search(r"[(\[](.+)[)\]]", name)
    return found[1] if found and not re.search("utc|gmt|unix|epoch|local", plain(name)) else None


def snr_unit_of(name: str) -> str | None:
    """The unit that the SNR column's name states."""
    letters = plain(name)
    if re.search(r"linear|^lin(?!k)|lin$|(snr|inr)ratio$", letters):
        return "linear"
    if letters.endswith("01db"):
        return "0.1db"
    return "db" if letters.endswith("db") else None


def _first_named(header: Sequence[str], *patterns: str) -> list[int]:
    """The columns whose names match the first of the patterns that any name matches."""
    names = [plain(name[:100]) for name in header]
    for pattern in patterns:
        if found := [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return found
    return []


def _one(header: Sequence[str], option: str, wanted: str | None) -> int:
    found = matches(header, option, wanted)
    if len(found) == 1:
        return found[0]
    what = option.removesuffix("_column").replace("snr", "SNR")
    names = ", ".join(repr(header[at][:30]) for at in (found or range(len(header)))[:40])
    if found:
        raise InputError(f"several columns could be the {what} ({names}): set {option} to one")
    cause = f"no {what} column found; set {option}" if wanted is None else f"no column {wanted!r}"
    raise InputError(f"{cause}: the columns are {names}")
