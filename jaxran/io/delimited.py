"""Tables in text files as spreadsheets and loggers save them. Needs no JAX."""

import csv
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_path

from jaxran.errors import InputError

_HEADER_LINES = 100  # a header must be this near the top
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_LINE = re.compile(r"[^\r\n]{1,100000}(?:\r\n?|\n)?|\r\n?|\n")
_ANOTHER_FORMAT = re.compile(
    r"(?is)[^\r\n]{0,200}\0|.{0,200}[\1-\x08]|\s*(<\?xml|<html|<!doc|%pdf)"
)
_MOST_SPANS = 200  # of line numbers in a message


class Table(NamedTuple):
    """A header, and the rows under it that are not empty."""

    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # the line number, and a field for each header name


class Faults:
    """The lines that cannot be read, by cause, so that one message names them all."""

    def __init__(self, noun: str = "line") -> None:
        self.noun = noun
        self.causes: dict[str, tuple[str, list[int]]] = {}  # the first one's words, and the lines

    def add(self, line: int, cause: str, words: str) -> None:
        """Note a fault. Its `words` follow the line's number."""
        self.causes.setdefault(cause, (words, []))[1].append(line)

    def lines(self) -> set[int]:
        """Every line with a fault."""
        return {line for _, lines in self.causes.values() for line in lines}

    def sentences(self) -> list[str]:
        """Each cause's first line in full, and the others by number."""
        return [
            f"{self.noun} {first}{words}" + (f" (likewise {self.named(rest)})" if rest else "")
            for words, (first, *rest) in sorted(self.causes.values(), key=lambda each: each[1][0])
        ]

    def named(self, lines: Sequence[int]) -> str:
        """Rising line numbers in words, such as "lines 3, 7-9"."""
        runs = itertools.groupby(enumerate(lines), lambda pair: pair[1] - pair[0])
        spans = [[line for _, line in run] for _, run in itertools.islice(runs, _MOST_SPANS)]
        text = ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
        more = len(lines) - sum(map(len, spans))
        return f"{self.noun}{'s' * (len(lines) > 1)} {text}{f' and {more:,} more' * bool(more)}"


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file that is within a size limit."""
    if path.stat().st_size > max_bytes:
        raise InputError(f"it is larger than the limit of {max_bytes:,} bytes")
    # With no sample to rate, the first encoding that fits is taken. A table is not prose.
    found = from_path(path, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS)
    return str(found.best())


def find_table(
    text: str, columns_found: Callable[[list[str]], int], faults: Faults | None = None
) -> Table:
    """Find the header and the separator, skipping any title rows.

    `columns_found` counts the wanted columns among some names. The header is the line near the top
    that has the most, and then the most names. Rows that do not fit it go to `faults`, or without
    that are refused together after the last row.
    """
    lines = (match[0] for match in _LINE.finditer(text))
    top = list(itertools.islice(lines, _HEADER_LINES))
    if not "".join(top).strip() or _ANOTHER_FORMAT.match(text):
        raise InputError("it is not a CSV file with rows in it: save it as CSV in UTF-8")
    candidates = [
        (at, delimiter, [name.strip() for name in next(csv.reader([line], delimiter=delimiter))])
        for at, line in enumerate(top)
        for delimiter in _DELIMITERS
    ]
    last = [line for line in top if line.strip()][-2:]
    if not any(map(set(_DELIMITERS).intersection, last)):  # columns parted by spaces
        candidates += [(at, " ", line.lstrip("#%").split()) for at, line in enumerate(top)]
    widths = {len(line.split()) for line in last}

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int]:
        _, delimiter, names = candidate
        fits = delimiter != " " or len(names) in widths
        return columns_found(names), fits, sum(map(bool, names))

    at, delimiter, header = max(candidates, key=merit)
    rest = itertools.chain(top[at + 1 :], lines)
    if delimiter == " ":
        rest = (line.strip() for line in rest)  # type: ignore[assignment]
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[tuple[int, list[str]]]:
        misfits, width = faults or Faults(), len(header)
        try:
            for row in reader:
                line = at + 1 + reader.line_num
                if not any(map(str.strip, row)) or (delimiter == " " and row[0][:1] in ("#", "%")):
                    continue
                if len(row) != width and (advice := _misfit(row, width, delimiter)):
                    count = f" has {len(row)} fields and the header has {width}"
                    misfits.add(line, advice, f"{count}; {advice}")
                else:
                    yield line, row + [""] * (width - len(row))
        except csv.Error as error:
            raise InputError(f"line {at + 1 + reader.line_num}: {error}") from error
        if faults is None and misfits.causes:
            raise InputError("\n".join(misfits.sentences()))

    return Table(header, rows())


def _misfit(row: list[str], width: int, delimiter: str) -> str | None:
    """What to do about a row whose fields may not be under their own names."""
    if "".join(row[width:]).strip():
        commas = "; decimal commas need quotes or another separator" * (delimiter == ",")
        return f"name every column{commas}"
    if delimiter == " " and 1 < len(row) < width:
        return "spaces do not show which is empty, so write - in its place, or use commas"
    return None


def plain(name: str) -> str:
    """A column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def number(text: str) -> float:
    """A number with a decimal point or comma, or NaN if the text is none."""
    try:
        return float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan
