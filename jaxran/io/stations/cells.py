"""The text of a station list's cells, read as numbers in their columns' units."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from jaxran.io.delimited import Faults, number
from jaxran.io.stations.columns import QUANTITIES, Columns

Value = TypeVar("Value")

MISSING = frozenset(("", "-", "--", "na", "n/a", "#n/a", "nan", "none", "null"))
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"\D?\d{1,3}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_GAP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)")
_UNIT = re.compile(r"(.*\d)\s*([a-z]*)[\u00b0\u00ba]?")


class Row(NamedTuple):
    """A row of the list."""

    line: int
    fields: list[str]


class CellError(Exception):
    """Why a cell cannot be read. The words follow its column's name and its text."""

    def __init__(self, quantity: str, words: str) -> None:
        super().__init__(quantity, words)
        self.quantity, self.words = quantity, words


class Cells:
    """Reads the cells of one list, and gathers their faults."""

    def __init__(self, columns: Columns, sample: list[Row], faults: Faults) -> None:
        self.columns, self.faults = columns, faults
        numeric = columns.keys() & {"x", "y", "height", "bearing", "tilt", "power", "frequency"}
        marks = {
            mark
            for quantity in numeric
            for row in sample
            for mark in self._decimal_marks(quantity, self.text(row, quantity))
        }
        self.decimal_mark = marks.pop() if len(marks) == 1 else None

    def text(self, row: Row, quantity: str) -> str:
        """A cell's text; empty if it says that it has no value, or the list has no such column."""
        text = row.fields[self.columns[quantity].at].strip() if quantity in self.columns else ""
        return "" if text.lower() in MISSING else text

    def has(self, rows: Iterable[Row], quantity: str) -> bool:
        """Whether any of the rows gives a quantity."""
        return quantity in self.columns and any(self.text(row, quantity) for row in rows)

    def measure(self, row: Row, quantity: str) -> tuple[float, str]:
        """A cell's number, and its unit: the cell's own, or the row's, or the column's."""
        text, units = self.text(row, quantity).lower(), QUANTITIES[quantity].units
        unit = self.text(row, f"{quantity} unit").lower() or self.columns[quantity].unit
        if not text.replace(".", "", 1).isdigit() and (match := _UNIT.fullmatch(text[:100])):
            if match[2] and match[2] not in units:
                raise CellError(quantity, ", not a number")
            text, unit = _GAP.sub("", match[1]), match[2] or unit
            if (grouped := _GROUPED.fullmatch(text)) and (grouped[2] or grouped[3]):
                text = text.replace(grouped[1], "")
                return self._finite(quantity, text), unit
        if self._can_hold_thousands(quantity, unit) and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            if self.decimal_mark is None:
                raise CellError(
                    quantity,
                    ", which could hold thousands or decimals; save it without a thousands mark, "
                    "or with two or four decimals",
                )
            text = text if text[-4] == self.decimal_mark else text.replace(text[-4], "")
        return self._finite(quantity, text), unit

    def value(self, row: Row, quantity: str) -> float:
        """A length in metres, or an angle in degrees."""
        value, unit = self.measure(row, quantity)
        return value * QUANTITIES[quantity].units.get(unit, 1.0)

    def tried(self, row: Row, read: Callable[[Row], Value]) -> Value | None:
        """What `read` makes of a row, or None after noting its fault."""
        try:
            return read(row)
        except CellError as error:
            self.refuse(row, error)
            return None

    def refuse(self, row: Row, error: CellError, faults: Faults | None = None) -> None:
        """Note a cell's fault."""
        column = self.columns[error.quantity]
        text = row.fields[column.at].strip()
        words = f": {column.name} is {repr(text[:40]) if text else 'empty'}{error.words}"
        (faults or self.faults).add(row.line, error.quantity + error.words, words)

    def _finite(self, quantity: str, text: str) -> float:
        if not math.isfinite(value := number(text)):
            raise CellError(quantity, ", not a number")
        return value

    def _can_hold_thousands(self, quantity: str, unit: str) -> bool:
        if quantity in ("x", "y"):
            return unit != "km"
        return quantity in ("power", "eirp", "erp") and not unit.startswith(("db", "k"))

    def _decimal_marks(self, quantity: str, text: str) -> list[str]:
        if _THOUSANDS_OR_DECIMALS.fullmatch(text):
            unit = self.columns[quantity].unit
            unsure = quantity == "frequency" or self._can_hold_thousands(quantity, unit)
            return [] if unsure else [text[-4]]
        if (grouped := _GROUPED.fullmatch(text)) and (grouped[2] or grouped[3]):
            return ["." if grouped[1] == "," else ","]
        return re.findall(r"(?<=\d)[.,](?=\d)", text)
