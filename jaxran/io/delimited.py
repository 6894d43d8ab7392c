"""Tables in text files as spreadsheets and loggers save them. Needs no JAX."""

import csv
import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jaxran.errors import InputError

_HEADER_LINES = 100  # a header must be this near the top
_DELIMITERS = ",;\t|"


class Table(NamedTuple):
    """A header, and the rows under it that are not empty."""

    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # the line number, and a field for each header name


def find_table(lines: Iterator[str], columns_found: Callable[[list[str]], int]) -> Table:
    """Find the header and the separator, skipping any title rows.

    `columns_found` counts the wanted columns among some names. The header is the line near the top
    that has the most, and then the most names.
    """
    top = list(itertools.islice(lines, _HEADER_LINES))
    if not "".join(top).strip() or "\0" in top[0]:
        raise InputError("it is not a CSV file with rows in it: save it as CSV in UTF-8")
    candidates = [
        (at, delimiter, [name.strip() for name in next(csv.reader([line], delimiter=delimiter))])
        for at, line in enumerate(top)
        for delimiter in _DELIMITERS
    ]
    if not any(map(set(_DELIMITERS).intersection, top[-2:])):  # columns parted by spaces
        spaced = [(at, " ", line.lstrip("#%").split()) for at, line in enumerate(top)]
        widths = {len(line.split()) for line in top[-2:]}
        candidates += [(at, " ", names) for at, _, names in spaced if len(names) in widths]

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        *_, names = candidate
        return columns_found(names), sum(map(bool, names))

    at, delimiter, header = max(candidates, key=merit)
    rest = itertools.chain(top[at + 1 :], lines)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[tuple[int, list[str]]]:
        for row in reader:
            line = at + 1 + reader.line_num
            if "".join(row[len(header) :]).strip():
                raise InputError(
                    f"line {line} has {len(row)} fields and the header has {len(header)}; "
                    "decimal commas need quotes or another separator"
                )
            if "".join(row).strip():
                yield line, row + [""] * (len(header) - len(row))

    return Table(header, rows())


def plain(name: str) -> str:
    """A column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def number(text: str) -> float:
    """A number with a decimal point or comma, or NaN if the text is none."""
    try:
        return float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan
